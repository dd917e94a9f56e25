//! `/proc`: the kernel's state, written as Linux writes it.

use mini64_cpu::{PAGE_SIZE, Region, Rights};

use super::Node;
use super::simulated::{Listing, listing};
use crate::clock::SECOND;
use crate::file::{FileKind, OpenFile};
use crate::kernel::Kernel;
use crate::process::{KERNEL_RELEASE, PARENT_PID, TOTAL_MEMORY, USER};
use crate::table::Id;

impl Kernel {
    pub(super) fn proc_folder(&self, path: &[u8]) -> Listing {
        let process = self.process();
        let pid = process.pid.to_string();
        match path.strip_prefix(b"/proc").map(|rest| (rest, rest.strip_prefix(format!("/{pid}").as_bytes()))) {
            Some((b"", _)) => listing([
                (&pid, Node::Folder),
                (
                    "cpuinfo",
                    Node::Text(|_| {
                        "processor\t: 0\nmodel name\t: mini64\ncpu MHz\t\t: 1000.000\ncpu cores\t: 1\n\n".into()
                    }),
                ),
                ("loadavg", Node::Text(|kernel| format!("0.00 0.00 0.00 1/1 {}\n", kernel.process().pid).into())),
                ("meminfo", Node::Text(meminfo)),
                ("mounts", Node::Text(mounts)),
                ("self", Node::Link(pid.clone().into())),
                ("uptime", Node::Text(uptime)),
                ("version", Node::Text(|_| format!("Linux version {KERNEL_RELEASE} (mini64)\n").into())),
            ]),
            Some((_, Some(b""))) => listing([
                ("cmdline", Node::Text(|kernel| zero_terminated(&kernel.process().arguments))),
                ("comm", Node::Text(|kernel| [&kernel.thread().name[..], b"\n"].concat())),
                ("cwd", Node::Link(process.directory.as_bytes().into())),
                ("environ", Node::Text(|kernel| zero_terminated(&kernel.process().environment))),
                ("exe", Node::Link(process.executable.as_bytes().into())),
                ("fd", Node::Folder),
                ("maps", Node::Text(maps)),
                ("mounts", Node::Text(mounts)),
                ("stat", Node::Text(stat)),
                ("statm", Node::Text(statm)),
                ("status", Node::Text(status)),
            ]),
            Some((_, Some(b"/fd"))) => {
                process.descriptors.iter().map(|(fd, file)| (fd.to_string(), self.descriptor_node(file))).collect()
            }
            _ => Listing::new(),
        }
    }

    fn descriptor_node(&self, id: Id<OpenFile>) -> Node {
        match &self.files[id] {
            OpenFile { path: Some(path), removed: false, .. } => Node::Link(path.as_bytes().into()),
            _ => Node::Unnamed(id),
        }
    }

    pub(super) fn unnamed_link_text(&mut self, id: Id<OpenFile>) -> Vec<u8> {
        if let FileKind::Stream(stream) = self.files[id].kind
            && self.is_terminal(stream)
        {
            return b"/dev/tty".into();
        }
        let file = &self.files[id];
        match &file.path {
            Some(path) => [path.as_bytes(), b" (deleted)"].concat(),
            None => format!("pipe:[{}]", file.status.inode).into(),
        }
    }
}

fn zero_terminated(strings: &[Vec<u8>]) -> Vec<u8> {
    strings.iter().flat_map(|string| string.iter().copied().chain([0])).collect()
}

fn maps(kernel: &Kernel) -> Vec<u8> {
    kernel.memory().space.regions().flat_map(|region| map_line(kernel, region)).collect()
}

fn map_line(kernel: &Kernel, region: Region) -> Vec<u8> {
    let rights = kernel.memory().asked_rights(&region);
    let letter = |right, letter| if rights.contains(right) { letter } else { '-' };
    let (read, write, execute) = (letter(Rights::READ, 'r'), letter(Rights::WRITE, 'w'), letter(Rights::EXECUTE, 'x'));
    let sharing = if region.shared_memory().is_some() { 's' } else { 'p' };
    let (start, end, offset) = (region.start, region.end, region.offset.unwrap_or(0));
    let columns = format!("{start:08x}-{end:08x} {read}{write}{execute}{sharing} {offset:08x} 00:00 0 ");
    if region.label.is_empty() { columns + "\n" } else { format!("{columns:73}{}\n", region.label) }.into()
}

fn mounts(kernel: &Kernel) -> Vec<u8> {
    let lines = kernel.fs.mounts.points().map(|(point, writable)| {
        format!(
            "mini64 {} mini64 {} 0 0\n",
            point.to_string().replace(' ', "\\040"),
            if writable { "rw" } else { "ro" }
        )
    });
    lines.collect::<String>().into()
}

fn meminfo(_: &Kernel) -> Vec<u8> {
    let total = TOTAL_MEMORY >> 10;
    let full = ["MemTotal:", "MemFree:", "MemAvailable:"].map(|name| format!("{name:16}{total:8} kB\n"));
    let empty = ["Buffers:", "Cached:", "SwapTotal:", "SwapFree:"].map(|name| format!("{name:16}{:8} kB\n", 0));
    (full.concat() + &empty.concat()).into()
}

fn uptime(kernel: &Kernel) -> Vec<u8> {
    let hundredths = kernel.clock.now() / (SECOND / 100);
    format!("{}.{:02} 0.00\n", hundredths / 100, hundredths % 100).into()
}

fn stat(kernel: &Kernel) -> Vec<u8> {
    let (pid, name, memory) = (kernel.process().pid, String::from_utf8_lossy(&kernel.thread().name), kernel.memory());
    let (ticks, size, pages) =
        (kernel.clock.instructions / (SECOND / 100), memory.space.mapped_size(), memory.used / PAGE_SIZE);
    let rest = " 0".repeat(28);
    format!("{pid} ({name}) R {PARENT_PID} {pid} {pid} 0 -1 0 0 0 0 0 {ticks} 0 0 0 20 0 1 0 0 {size} {pages}{rest}\n")
        .into()
}

fn statm(kernel: &Kernel) -> Vec<u8> {
    let memory = kernel.memory();
    format!("{} {} 0 0 0 0 0\n", memory.space.mapped_size() / PAGE_SIZE, memory.used / PAGE_SIZE).into()
}

fn status(kernel: &Kernel) -> Vec<u8> {
    let (pid, name, memory) = (kernel.process().pid, String::from_utf8_lossy(&kernel.thread().name), kernel.memory());
    let (ids, size, used) = (format!("\t{USER}").repeat(4), memory.space.mapped_size() >> 10, memory.used >> 10);
    let identity =
        format!("Name:\t{name}\nState:\tR (running)\nTgid:\t{pid}\nPid:\t{pid}\nPPid:\t{PARENT_PID}\nTracerPid:\t0\n");
    format!("{identity}Uid:{ids}\nGid:{ids}\nVmSize:\t{size:8} kB\nVmRSS:\t{used:8} kB\nThreads:\t1\n").into()
}
