//! What `stat` and directory listings tell a guest.
//!
//! Contents, permission bits and modification times are the host's. Everything else that a host would report varies
//! from one copy of a folder to the next, so it is derived here instead.

use std::collections::BTreeSet;

use xxhash_rust::xxh3::xxh3_64;

use super::{Entry, FileSystem, Node};
use crate::errno::Result;
use crate::host::{Identity, Kind, Metadata, Reply, Request, ask};
use crate::kernel::Kernel;
use crate::{Errno, Path, Timestamp};

/// The parts of `st_mode`.
pub(crate) mod mode {
    pub const TYPE: u32 = 0o170000;
    pub const PIPE: u32 = 0o010000;
    pub const DEVICE: u32 = 0o020000;
    pub const DIRECTORY: u32 = 0o040000;
    pub const FILE: u32 = 0o100000;
    pub const LINK: u32 = 0o120000;
    pub const SOCKET: u32 = 0o140000;
    pub const SET_GROUP: u32 = 0o2000;
    pub const READ: u32 = 4;
    pub const WRITE: u32 = 2;
    pub const EXECUTE: u32 = 1;
}

const SIMULATED_DEVICE: u64 = 1;
const HOST_DEVICE: u64 = 2;
const DIRECTORY_SIZE: u64 = 4096;

#[derive(Clone, Copy)]
pub(crate) struct Status {
    pub device: u64,
    pub inode: u64,
    pub mode: u32,
    pub links: u64,
    /// The user, and the group too.
    pub owner: u32,
    /// Whether the guest is the owner.
    pub is_own: bool,
    pub size: u64,
    /// For a device, its major and minor numbers.
    pub represents: (u32, u32),
    pub accessed: Timestamp,
    pub modified: Timestamp,
    pub changed: Timestamp,
}

impl Status {
    /// The status of something that only the guest has. `name` gives it its inode number.
    /// It belongs to the guest `user`, or else to root.
    pub fn simulated(name: &[u8], mode: u32, user: Option<u32>) -> Status {
        let (inode, time) = (xxh3_64(name) >> 33 | 1, Timestamp::LONG_AGO);
        let (accessed, modified, changed) = (time, time, time);
        Status {
            device: SIMULATED_DEVICE,
            inode,
            mode,
            links: 1,
            owner: user.unwrap_or(0),
            is_own: user.is_some(),
            size: 0,
            represents: (0, 0),
            accessed,
            modified,
            changed,
        }
    }

    /// Checks the guest's rights. The host checks its own too, but mini64 may be running as root.
    pub fn require(&self, rights: u32) -> Result<()> {
        let granted = if self.is_own { self.mode >> 6 } else { self.mode };
        if granted & rights == rights { Ok(()) } else { Err(Errno::EACCES) }
    }
}

/// What the kernel remembers about a host file that the guest has met.
#[derive(Clone, Default)]
pub(crate) struct Inode {
    /// Files are numbered in the order in which the guest meets them.
    number: u64,
    /// These replace the host's values once the guest has changed the file.
    pub mode: Option<u32>,
    pub accessed: Option<Timestamp>,
    pub modified: Option<Timestamp>,
    pub changed: Option<Timestamp>,
}

#[derive(Clone)]
pub(crate) struct DirectoryEntry {
    pub name: Vec<u8>,
    pub inode: u64,
    pub mode: u32,
}

impl FileSystem {
    pub(super) fn inode(&mut self, identity: Identity) -> &mut Inode {
        self.inodes.entry(identity).or_insert_with(|| {
            self.last_inode_number += 1;
            Inode { number: self.last_inode_number, ..Inode::default() }
        })
    }

    /// Notes that the guest changed a file's contents at its own time `now`.
    pub fn note_written(&mut self, identity: Identity, now: Timestamp) {
        let inode = self.inode(identity);
        (inode.modified, inode.changed) = (Some(now), Some(now));
    }

    /// The status of the host file that the guest knows as `path`.
    pub fn host_status(&mut self, path: &Path, metadata: &Metadata) -> Status {
        let is_own = !self.mounts.is_system(path);
        let owner = if is_own { self.user } else { 0 };
        let file_type = self.special_type(metadata.identity).unwrap_or(mode::FILE);
        let inode = self.inode(metadata.identity);
        let permissions = inode.mode.unwrap_or(metadata.mode);
        let (mode, size, links) = match metadata.kind {
            Kind::File => (file_type | permissions, metadata.size, metadata.links),
            // One link tells `find` not to count on the number of subdirectories.
            Kind::Directory => (mode::DIRECTORY | permissions, DIRECTORY_SIZE, 1),
            Kind::Symlink => (mode::LINK | 0o777, metadata.size, 1),
            Kind::Special => (mode::SOCKET, 0, 1),
        };
        let modified = inode.modified.unwrap_or(metadata.modified);
        let (accessed, changed) = (inode.accessed.unwrap_or(modified), inode.changed.unwrap_or(modified));
        Status {
            device: HOST_DEVICE,
            inode: inode.number,
            mode,
            links,
            owner,
            is_own,
            size,
            represents: (0, 0),
            accessed,
            modified,
            changed,
        }
    }
}

impl Kernel {
    pub fn status(&mut self, entry: &Entry) -> Result<Status> {
        let simulated = |mode| Status::simulated(entry.path.as_bytes(), mode, None);
        Ok(match &entry.node {
            Node::Host(_, metadata) => self.fs.host_status(&entry.path, metadata),
            Node::Folder => {
                let permissions = if entry.path.as_bytes() == b"/tmp" { 0o1777 } else { 0o755 };
                Status { size: DIRECTORY_SIZE, ..simulated(mode::DIRECTORY | permissions) }
            }
            // As on Linux, the files of /proc have no size until they are read.
            Node::Text(_) if entry.path.within(&Path::new("/proc")).is_some() => simulated(mode::FILE | 0o444),
            Node::Text(write) => Status { size: write(self).len() as u64, ..simulated(mode::FILE | 0o444) },
            Node::Device(device) => Status { represents: device.numbers(), ..simulated(mode::DEVICE | 0o666) },
            Node::Link(text) => Status { size: text.len() as u64, ..simulated(mode::LINK | 0o777) },
            Node::Unnamed(file) => self.file_status(*file)?,
            Node::Missing => return Err(Errno::ENOENT),
        })
    }

    pub fn entry_at(&mut self, path: Path) -> Result<Entry> {
        Ok(Entry { node: self.node_at(&path)?, path })
    }

    /// The entries of a directory: `.` and `..`, then the rest in the order of their names' bytes.
    pub fn list(&mut self, folder: &Path) -> Result<Vec<DirectoryEntry>> {
        let mut added: BTreeSet<Vec<u8>> = self.fs.mounts.names_in(folder).into_iter().collect();
        let mut found: Vec<(Vec<u8>, Option<Metadata>)> = Vec::new();
        match self.host_path(folder) {
            Some(host) => match ask!(self.host, Request::List(&host), Reply::Entries(entries) => entries) {
                Ok(entries) => {
                    let uncovered = entries.iter().filter(|(name, _)| !added.contains(name));
                    found.extend(uncovered.map(|(name, metadata)| (name.clone(), Some(*metadata))));
                }
                Err(Errno::ENOENT) if self.fs.mounts.is_passage(folder) => {}
                Err(error) => return Err(error),
            },
            None => added.extend(self.simulated_names(folder)),
        }
        found.extend(added.into_iter().map(|name| (name, None)));
        found.sort_by(|a, b| a.0.cmp(&b.0));

        let mut listing = Vec::new();
        for (name, metadata) in [(b".".to_vec(), None), (b"..".to_vec(), None)].into_iter().chain(found) {
            let path = folder.join(&name);
            let status = match metadata {
                Some(metadata) => Ok(self.fs.host_status(&path, &metadata)),
                None => self.entry_at(path).and_then(|entry| self.status(&entry)),
            };
            listing.extend(status.ok().map(|status| DirectoryEntry { name, inode: status.inode, mode: status.mode }));
        }
        Ok(listing)
    }
}
