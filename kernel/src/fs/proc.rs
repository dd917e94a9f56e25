//! `/proc`: the kernel's state, written as Linux writes it.

use mini64_cpu::{PAGE_SIZE, Region, Rights};

use super::Node;
use super::simulated::{Listing, listing, text};
use crate::clock::SECOND;
use crate::file::{FileKind, OpenFile};
use crate::kernel::Kernel;
use crate::memory::{Memory, as_bytes};
use crate::path::names;
use crate::process::{KERNEL_RELEASE, MAX_PID, Process, Settings, State, TOTAL_MEMORY, Thread};
use crate::table::Id;

/// `/proc` counts time in these.
const TICK: u64 = SECOND / 100;

/// A process, seen through one of its threads unless it has ended.
#[derive(Clone, Copy)]
struct Task<'a> {
    kernel: &'a Kernel,
    process: &'a Process,
    thread: Option<&'a Thread>,
}

impl Kernel {
    pub(super) fn proc_folder(&self, path: &[u8]) -> Listing {
        let task = |name: &[u8]| self.task_ids(str::from_utf8(name).ok()?.parse().ok()?);
        let found = match *names(path).collect::<Vec<_>>() {
            [b"proc"] => Some(self.proc_root()),
            [b"proc", b"sys"] => Some(listing([("kernel", Node::Folder), ("vm", Node::Folder)])),
            [b"proc", b"sys", b"kernel"] => Some(listing([
                ("osrelease", text(|_| format!("{KERNEL_RELEASE}\n").into())),
                ("pid_max", text(|_| format!("{MAX_PID}\n").into())),
            ])),
            [b"proc", b"sys", b"vm"] => Some(listing([("overcommit_memory", text(|_| "0\n".into()))])),
            [b"proc", id] | [b"proc", _, b"task", id] => task(id).map(|ids| self.task_folder(ids)),
            [b"proc", id, b"task"] => task(id).map(|(process, _)| {
                let threads = self.threads.values().filter(|thread| thread.process == process);
                threads.map(|thread| (thread.tid.to_string(), Node::Folder)).collect()
            }),
            [b"proc", id, b"fd"] | [b"proc", _, b"task", id, b"fd"] => task(id).map(|(process, _)| {
                let open = self.processes[process].descriptors.iter();
                open.map(|(fd, file)| (fd.to_string(), self.descriptor_node(file))).collect()
            }),
            _ => None,
        };
        found.unwrap_or_default()
    }

    fn task_ids(&self, id: i32) -> Option<(Id<Process>, Option<Id<Thread>>)> {
        let process = self.process_or_own(id).ok().filter(|_| id != 0)?;
        let any_thread = || self.threads.find(|thread| thread.process == process);
        Some((process, self.find_thread(id).ok().or_else(any_thread)))
    }

    fn proc_root(&self) -> Listing {
        let (pid, tid) = (self.process().pid, self.thread().tid);
        let mut entries = listing([
            (
                "cpuinfo",
                text(|_| "processor\t: 0\nmodel name\t: mini64\ncpu MHz\t\t: 1000.000\ncpu cores\t: 1\n\n".into()),
            ),
            ("filesystems", text(|_| "nodev\tmini64\n".into())),
            ("loadavg", text(|kernel| format!("0.00 0.00 0.00 1/1 {}\n", kernel.last_id).into())),
            ("meminfo", text(meminfo)),
            ("mounts", text(mounts)),
            ("self", Node::Link(pid.to_string().into())),
            ("stat", text(machine_stat)),
            ("sys", Node::Folder),
            ("thread-self", Node::Link(format!("{pid}/task/{tid}").into())),
            ("uptime", text(uptime)),
            ("version", text(|_| format!("Linux version {KERNEL_RELEASE} (mini64)\n").into())),
        ]);
        entries.extend(self.processes.values().map(|process| (process.pid.to_string(), Node::Folder)));
        entries
    }

    fn task_folder(&self, (process, thread): (Id<Process>, Option<Id<Thread>>)) -> Listing {
        // A node is used up within one system call, so the ids still hold when it is read.
        let file = |write: fn(Task) -> Vec<u8>| {
            text(move |kernel| {
                write(Task {
                    kernel,
                    process: &kernel.processes[process],
                    thread: thread.map(|id| &kernel.threads[id]),
                })
            })
        };
        let Process { directory, program, .. } = &self.processes[process];
        listing([
            ("auxv", file(|task| as_bytes(&task.process.program.auxiliary_vector))),
            ("cmdline", file(|task| zero_terminated(&task.process.program.arguments))),
            ("comm", file(|task| format!("{}\n", task.name()).into())),
            ("cwd", Node::Link(directory.as_bytes().into())),
            ("environ", file(|task| zero_terminated(&task.process.program.environment))),
            ("exe", Node::Link(program.path.as_bytes().into())),
            ("fd", Node::Folder),
            ("maps", file(maps)),
            ("mounts", text(mounts)),
            ("root", Node::Link("/".into())),
            ("stat", file(stat)),
            ("statm", file(statm)),
            ("status", file(status)),
            ("task", Node::Folder),
        ])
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
            return b"/dev/console".into();
        }
        let file = &self.files[id];
        match &file.path {
            Some(path) => [path.as_bytes(), b" (deleted)"].concat(),
            None => match file.kind {
                FileKind::Pipe(_) | FileKind::Stream(_) => format!("pipe:[{}]", file.status.inode).into(),
                FileKind::Regular(_) => b"/redirected (deleted)".into(),
                FileKind::Socket(_) => format!("socket:[{}]", file.status.inode).into(),
                FileKind::Counter { .. } => "anon_inode:[eventfd]".into(),
                FileKind::Timer(_) => "anon_inode:[timerfd]".into(),
                FileKind::Signals(_) => "anon_inode:[signalfd]".into(),
                FileKind::Epoll(_) => "anon_inode:[eventpoll]".into(),
                _ => "anon_inode:[pidfd]".into(),
            },
        }
    }
}

fn zero_terminated(strings: &[Vec<u8>]) -> Vec<u8> {
    strings.iter().flat_map(|string| string.iter().copied().chain([0])).collect()
}

impl<'a> Task<'a> {
    fn name(self) -> String {
        String::from_utf8_lossy(self.thread.map_or(self.process.program.path.name(), |thread| &thread.name)).into()
    }

    fn id(self) -> i32 {
        self.thread.map_or(self.process.pid, |thread| thread.tid)
    }

    fn memory(self) -> Option<&'a Memory> {
        self.thread.map(|_| &self.kernel.memories[self.process.memory])
    }

    /// The bytes that are mapped, and those that count against the limit.
    fn sizes(self) -> (u64, u64) {
        self.memory().map_or((0, 0), |memory| (memory.space.mapped_size(), memory.used))
    }

    fn state(self) -> &'static str {
        match self.thread.map(|thread| thread.state) {
            None | Some(State::Exited) => "Z (zombie)",
            _ if self.process.is_stopped => "T (stopped)",
            Some(State::Asleep) => "S (sleeping)",
            Some(State::Running | State::Ready) => "R (running)",
        }
    }

    fn thread_count(self) -> usize {
        let threads = self.kernel.threads.values();
        threads.filter(|thread| self.kernel.processes[thread.process].pid == self.process.pid).count().max(1)
    }
}

fn maps(task: Task) -> Vec<u8> {
    let lines = |memory: &Memory| memory.space.regions().flat_map(|region| map_line(memory, region)).collect();
    task.memory().map(lines).unwrap_or_default()
}

fn map_line(memory: &Memory, region: Region) -> Vec<u8> {
    let rights = memory.asked_rights(&region);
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
    let hundredths = kernel.clock.now() / TICK;
    format!("{}.{:02} 0.00\n", hundredths / 100, hundredths % 100).into()
}

fn machine_stat(kernel: &Kernel) -> Vec<u8> {
    let (busy, boot) = (kernel.clock.instructions, kernel.clock.read_origin().seconds);
    let times = format!("{} 0 0 {} 0 0 0 0 0 0", busy / TICK, kernel.clock.now().saturating_sub(busy) / TICK);
    format!("cpu  {times}\ncpu0 {times}\nbtime {boot}\n").into()
}

fn stat(task: Task) -> Vec<u8> {
    let Process { parent, group, session, time, children_time, settings: Settings { niceness, .. }, .. } =
        *task.process;
    let (size, used) = task.sizes();
    let who = format!("{} ({}) {} {parent} {group} {session} 0 -1", task.id(), task.name(), &task.state()[..1]);
    let times = format!("{} 0 {} 0 {} {niceness}", time / TICK, children_time / TICK, 20 + niceness);
    format!("{who} 0 0 0 0 0 {times} {} 0 0 {size} {}{}\n", task.thread_count(), used / PAGE_SIZE, " 0".repeat(28))
        .into()
}

fn statm(task: Task) -> Vec<u8> {
    let (size, used) = task.sizes();
    format!("{} {} 0 0 0 0 0\n", size / PAGE_SIZE, used / PAGE_SIZE).into()
}

fn status(task: Task) -> Vec<u8> {
    let (ids, (size, used)) = (vec![task.kernel.user.to_string(); 4].join("\t"), task.sizes());
    let fields = [
        ("Name", task.name()),
        ("State", task.state().into()),
        ("Tgid", task.process.pid.to_string()),
        ("Pid", task.id().to_string()),
        ("PPid", task.process.parent.to_string()),
        ("TracerPid", "0".into()),
        ("Uid", ids.clone()),
        ("Gid", ids),
        ("VmSize", format!("{:8} kB", size >> 10)),
        ("VmRSS", format!("{:8} kB", used >> 10)),
        ("Threads", task.thread_count().to_string()),
        ("SigBlk", format!("{:016x}", task.thread.map_or(0, |thread| thread.mask.0))),
    ];
    fields.map(|(name, value)| format!("{name}:\t{value}\n")).concat().into()
}
