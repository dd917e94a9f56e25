//! `/etc` and `/dev`, which are the same on every host.

use super::Node;
use crate::Path;
use crate::kernel::Kernel;
use crate::process::{HOME, HOST_NAME, USER, USER_NAME};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Device {
    Null,
    Zero,
    Full,
    Random,
    Terminal,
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
        }
    }
}

/// The contents of a simulated directory.
pub(super) type Listing = Vec<(String, Node)>;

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
            path => self.proc_folder(path),
        }
    }
}

fn etc() -> Listing {
    listing([
        ("group", Node::Text(|_| format!("root:x:0:\n{USER_NAME}:x:{USER}:\n").into())),
        ("hostname", Node::Text(|_| format!("{HOST_NAME}\n").into())),
        ("hosts", Node::Text(|_| format!("127.0.0.1 localhost {HOST_NAME}\n::1 localhost\n").into())),
        ("localtime", Node::Text(|_| universal_time_zone())),
        ("mtab", Node::Link("/proc/mounts".into())),
        ("nsswitch.conf", Node::Text(|_| "passwd: files\ngroup: files\nhosts: files\n".into())),
        ("os-release", Node::Text(|_| "NAME=mini64\nID=mini64\nPRETTY_NAME=mini64\n".into())),
        (
            "passwd",
            Node::Text(|_| format!("root:x:0:0::/root:/bin/sh\n{USER_NAME}:x:{USER}:{USER}::{HOME}:/bin/sh\n").into()),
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
        ("fd", Node::Link("/proc/self/fd".into())),
        ("full", Node::Device(Device::Full)),
        ("null", Node::Device(Device::Null)),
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
