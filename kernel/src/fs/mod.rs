//! The file system as the guest sees it: a few host folders mounted into a simulated tree.
//!
//! The kernel walks every path itself, name by name, so `..` and symbolic links are followed inside the guest's tree
//! and cannot lead out of it. The host only ever gets finished paths that lie in a mount.

mod change;
mod mounts;
mod proc;
mod refusal;
mod resolve;
mod simulated;
mod special;
mod status;

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashSet;

use mounts::Mounts;
pub use mounts::PROJECT;
pub use refusal::Refusal;
pub(crate) use resolve::Follow;
pub(crate) use simulated::Device;
pub(crate) use status::{DirectoryEntry, Status, mode};

use crate::file::OpenFile;
use crate::host::{Identity, Metadata};
use crate::kernel::Kernel;
use crate::memory::KnownFiles;
use crate::table::Id;
use crate::{Config, Path};

/// The longest path that a guest may use, with its final zero byte.
pub(crate) const PATH_MAX: usize = 4096;

type Writer = Rc<dyn Fn(&Kernel) -> Vec<u8>>;

/// What a path names.
#[derive(Clone)]
pub(crate) enum Node {
    /// Something on the host, at that host path.
    Host(Path, Metadata),
    /// A simulated directory.
    Folder,
    /// A simulated file, written afresh each time that it is opened.
    Text(Writer),
    Device(Device),
    /// A simulated symbolic link.
    Link(Vec<u8>),
    /// An entry of `/proc/self/fd` for a file that has no path, such as a pipe.
    Unnamed(Id<OpenFile>),
    /// Nothing yet, in a directory that exists.
    Missing,
}

/// A path with its symbolic links resolved, and what is there.
#[derive(Clone)]
pub(crate) struct Entry {
    pub path: Path,
    pub node: Node,
}

#[derive(Clone)]
pub(crate) struct FileSystem {
    pub mounts: Mounts,
    /// Where the guest finds the user's current folder.
    pub start: Path,
    /// Who owns the files that are not the system's.
    user: u32,
    pub known_files: KnownFiles,
    /// The empty host files that stand in for named pipes and sockets, by identity.
    stand_ins: BTreeMap<Identity, special::StandIn>,
    /// The host folder behind `/tmp`, made when the guest first writes there.
    pub temporary: Option<Path>,
    inodes: BTreeMap<Identity, status::Inode>,
    last_inode_number: u64,
    /// Directories that walks have passed through, so that the next one need not ask the host.
    searchable: FxHashSet<Path>,
    attempts: refusal::Attempts,
}

impl FileSystem {
    pub fn new(config: &Config) -> FileSystem {
        FileSystem {
            mounts: Mounts::new(config),
            start: config.project.clone().filter(|_| config.live).unwrap_or_else(|| Path::new(PROJECT)),
            user: config.user,
            known_files: KnownFiles::default(),
            stand_ins: BTreeMap::new(),
            temporary: None,
            inodes: BTreeMap::new(),
            last_inode_number: 1,
            searchable: FxHashSet::default(),
            attempts: refusal::Attempts::default(),
        }
    }
}
