//! `/etc` and `/dev`, which are the same on every host.

use std::rc::Rc;

use super::Node;
use crate::Path;
use crate::kernel::Kernel;
use crate::process::{HOME, HOST_NAME, USER_NAME};
use crate::table::Id;
use crate::terminal::Terminal;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Device {
    Null,
    Zero,
    Full,
    Random,
    /// `/dev/tty`: whichever terminal controls the process.
    Terminal,
    /// The user's own terminal.
    Console,
    /// Each time that this is opened, it makes a pseudo-terminal.
    PseudoMaster,
    Pseudo(Id<Terminal>),
}

impl Device {
    /// Linux's major and minor numbers.
    pub fn numbers(self) -> (u32, u32) {
        match self {
            Device::Null => (1, 3),
            Device::Zero => (1, 5),
            Device::Full => (1, 7),
            Device::Random => (1, 9),
            Device::Terminal => (5, 0),
            Device::Console => (5, 1),
            Device::PseudoMaster => (5, 2),
            Device::Pseudo(terminal) => (136, terminal.number()),
        }
    }
}

/// The contents of a simulated directory.
pub(super) type Listing = Vec<(String, Node)>;

pub(super) fn text(write: impl Fn(&Kernel) -> Vec<u8> + 'static) -> Node {
    Node::Text(Rc::new(write))
}

pub(super) fn listing<const N: usize>(entries: [(&str, Node); N]) -> Listing {
    entries.into_iter().map(|(name, node)| (name.into(), node)).collect()
}

impl Kernel {
    pub(super) fn simulated_node(&self, path: &Path) -> Node {
        if self.fs.mounts.find(path).0 == path {
            return Node::Folder;
        }
        let found = self.simulated_folder(&path.parent()).into_iter().find(|(name, _)| name.as_bytes() == path.name());
        found.map_or(Node::Missing, |(_, node)| node)
    }

    pub(super) fn simulated_names(&self, folder: &Path) -> impl Iterator<Item = Vec<u8>> + use<> {
        self.simulated_folder(folder).into_iter().map(|(name, _)| name.into_bytes())
    }

    fn simulated_folder(&self, folder: &Path) -> Listing {
        match folder.as_bytes() {
            b"/etc" => etc(),
            b"/dev" => dev(),
            b"/dev/pts" => {
                let open = self.terminals.iter().filter(|(_, terminal)| terminal.has_master());
                open.map(|(id, _)| (id.number().to_string(), Node::Device(Device::Pseudo(id)))).collect()
            }
            path => self.proc_folder(path),
        }
    }
}

fn etc() -> Listing {
    listing([
        ("group", text(|Kernel { user, .. }| format!("root:x:0:\n{USER_NAME}:x:{user}:\n").into())),
        ("hostname", text(|_| format!("{HOST_NAME}\n").into())),
        ("hosts", text(|_| format!("127.0.0.1 localhost {HOST_NAME}\n::1 localhost\n").into())),
        ("localtime", text(|_| universal_time_zone())),
        ("mtab", Node::Link("/proc/mounts".into())),
        ("nsswitch.conf", text(|_| "passwd: files\ngroup: files\nhosts: files dns\n".into())),
        ("os-release", text(|_| "NAME=mini64\nID=mini64\nPRETTY_NAME=mini64\n".into())),
        (
            "passwd",
            text(|Kernel { user, .. }| {
                format!("root:x:0:0::/root:/bin/sh\n{USER_NAME}:x:{user}:{user}::{HOME}:/bin/sh\n").into()
            }),
        ),
    ])
}

/// A zone file (RFC 8536) with no transitions and one type of time. Version 2 holds its data twice.
fn universal_time_zone() -> Vec<u8> {
    let counts = [0u32, 0, 0, 0, 1, 4].map(u32::to_be_bytes);
    let part = [&b"TZif2"[..], &[0; 15], counts.as_flattened(), &[0; 6], b"UTC\0"].concat();
    [&part[..], &part, b"\nUTC0\n"].concat()
}

fn dev() -> Listing {
    listing([
        ("console", Node::Device(Device::Console)),
        ("fd", Node::Link("/proc/self/fd".into())),
        ("full", Node::Device(Device::Full)),
        ("null", Node::Device(Device::Null)),
        ("ptmx", Node::Device(Device::PseudoMaster)),
        ("pts", Node::Folder),
        ("random", Node::Device(Device::Random)),
        ("shm", Node::Link("/tmp".into())),
        ("stderr", Node::Link("/proc/self/fd/2".into())),
        ("stdin", Node::Link("/proc/self/fd/0".into())),
        ("stdout", Node::Link("/proc/self/fd/1".into())),
        ("tty", Node::Device(Device::Terminal)),
        ("urandom", Node::Device(Device::Random)),
        ("zero", Node::Device(Device::Zero)),
    ])
}
