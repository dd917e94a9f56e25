//! Calls that read and change what is known about a file.

use mini64_cpu::PAGE_SIZE;

use super::paths::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW};
use super::time::Unit;
use super::{require, zero};
use crate::errno::Result;
use crate::file::flags::writes;
use crate::file::{FileKind, HostFile};
use crate::fs::{Device, Entry, Follow, Node, Status, mode};
use crate::host::{Identity, Kind, NewTime, Target};
use crate::kernel::Kernel;
use crate::memory::pair;
use crate::wait::Outcome;
use crate::{Errno, Path, Timestamp};

/// The file that a call is about.
#[derive(Clone, Copy)]
pub(super) enum Subject {
    /// A descriptor.
    Open(i32),
    /// A directory's descriptor, the address of a path from there, and `AT_` flags.
    Named(i32, u64, u32),
}

const BLOCK_SIZE: u64 = PAGE_SIZE;

/// In units of 512 bytes. What the file really takes on the host is no business of the guest's.
fn blocks(status: &Status) -> u64 {
    if status.mode & mode::TYPE == mode::LINK { 0 } else { status.size.div_ceil(BLOCK_SIZE) * (BLOCK_SIZE / 512) }
}

impl Kernel {
    /// An open regular file, pipe or stream comes back as [`Node::Unnamed`], since its name may be gone.
    pub(super) fn locate(&mut self, subject: Subject) -> Result<Entry> {
        match subject {
            Subject::Named(at, path, flags)
                if flags & AT_EMPTY_PATH != 0 && (path == 0 || self.load_bytes(path)? == [0]) =>
            {
                if at == AT_FDCWD {
                    self.entry_at(self.process().directory.clone())
                } else {
                    self.locate(Subject::Open(at))
                }
            }
            Subject::Named(at, path, flags) => {
                self.find(at, path, if flags & AT_SYMLINK_NOFOLLOW != 0 { Follow::AllButLast } else { Follow::All })
            }
            Subject::Open(fd) => {
                let id = self.any_file(fd)?;
                let (file, path) = (&self.files[id], self.files[id].path.clone().unwrap_or(Path::ROOT));
                match file.kind {
                    FileKind::Directory(_) | FileKind::Place if !file.removed => self.entry_at(path),
                    _ => Ok(Entry { path, node: Node::Unnamed(id) }),
                }
            }
        }
    }

    fn status_of(&mut self, subject: Subject) -> Result<Status> {
        let status = self.locate(subject).and_then(|entry| self.status(&entry))?;
        [status.accessed, status.modified, status.changed].into_iter().for_each(|time| self.clock.reveal(time));
        Ok(status)
    }

    pub(super) fn stat(&mut self, subject: Subject, out: u64) -> Outcome {
        let status = self.status_of(subject)?;
        let Status { device, inode, links, mode, owner, size, represents: (major, minor), .. } = status;
        let numbers = [device, inode, links, pair(mode, owner), owner.into(), (major << 8 | minor).into(), size];
        let times = [status.accessed, status.modified, status.changed].map(Timestamp::words);
        zero(
            self.store_words(
                out,
                &[&numbers[..], &[BLOCK_SIZE, blocks(&status)], times.as_flattened(), &[0; 3]].concat(),
            ),
        )
    }

    pub(super) fn statx(&mut self, subject: Subject, out: u64) -> Outcome {
        const BASIC_FIELDS: u32 = 0x7ff;
        let status = self.status_of(subject)?;
        let Status { device, inode, links, mode, owner, size, represents: (major, minor), .. } = status;
        let words = [
            &[pair(BASIC_FIELDS, BLOCK_SIZE as u32), 0, pair(links as u32, owner), pair(owner, mode)][..],
            &[inode, size, blocks(&status), 0],
            [status.accessed.words(), [0; 2], status.changed.words(), status.modified.words()].as_flattened(),
            &[pair(major, minor), pair(0, device as u32)],
            &[0; 14],
        ]
        .concat();
        zero(self.store_words(out, &words))
    }

    /// Every mount looks like an empty `tmpfs` of 1 TiB.
    pub(super) fn statfs(&mut self, subject: Subject, out: u64) -> Outcome {
        const TMPFS_MAGIC: u64 = 0x0102_1994;
        const FLAGS_ARE_VALID: u64 = 0x20;
        let path = self.locate(subject)?.path;
        let (count, flags) = ((1 << 40) / BLOCK_SIZE, FLAGS_ARE_VALID | u64::from(!self.is_writable(&path)));
        let words = [TMPFS_MAGIC, BLOCK_SIZE, count, count, count, count, count, 0, 255, BLOCK_SIZE, flags, 0, 0, 0, 0];
        zero(self.store_words(out, &words))
    }

    /// Files have no extended attributes.
    pub(super) fn list_attributes(&mut self, subject: Subject) -> Outcome {
        zero(self.locate(subject).map(drop))
    }

    pub(super) fn use_attribute(&mut self, subject: Subject) -> Outcome {
        self.list_attributes(subject).and(Err(Errno::EOPNOTSUPP.into()))
    }

    pub(super) fn access(&mut self, subject: Subject, rights: u32) -> Outcome {
        require(rights <= 7, Errno::EINVAL)?;
        let entry = self.locate(subject)?;
        if rights & mode::WRITE != 0 && !matches!(entry.node, Node::Device(_) | Node::Unnamed(_)) {
            self.require_writable(&entry.path)?;
        }
        zero(self.status(&entry)?.require(rights))
    }

    /// Lets `change` act on the host file behind `subject`, if the guest may change that.
    fn change_attributes(
        &mut self,
        subject: Subject,
        change: impl FnOnce(&mut Kernel, Target, Identity) -> Result<()>,
    ) -> Outcome {
        let entry = self.locate(subject)?.existing()?;
        let (path, target, identity) = match &entry.node {
            Node::Host(host, metadata) if metadata.kind != Kind::Special => {
                (entry.path.clone(), Target::Path(host), metadata.identity)
            }
            &Node::Unnamed(id) => match (&self.files[id].kind, self.files[id].path.clone()) {
                (FileKind::Regular(file), Some(path)) => (path, Target::Open(file.handle), file.identity),
                // Whoever redirected a stream has chosen what the guest may do to that file.
                (FileKind::Regular(file), None) if writes(self.files[id].flags) => {
                    let HostFile { handle, identity, .. } = *file;
                    return zero(change(self, Target::Open(handle), identity));
                }
                // Compressors copy their input's attributes to their output, even if that is a pipe.
                _ if !self.files[id].is_seekable() => return Ok(0),
                _ => return Err(Errno::EPERM.into()),
            },
            // `grantpt` and `login_tty` try to hand over a terminal, which is the guest's already.
            Node::Device(Device::Pseudo(_)) => return Ok(0),
            _ => return Err(Errno::EPERM.into()),
        };
        if !matches!(entry.node, Node::Unnamed(id) if self.files[id].removed) {
            self.require_writable(&path)?;
        }
        zero(change(self, target, identity))
    }

    pub(super) fn chmod(&mut self, subject: Subject, mode: u32) -> Outcome {
        let entry = self.locate(subject)?;
        require(!entry.is_link(), Errno::EOPNOTSUPP)?;
        if let Node::Unnamed(id) = entry.node
            && !self.files[id].is_seekable()
        {
            let status = &mut self.files[id].status;
            status.mode = status.mode & mode::TYPE | mode & 0o7777;
        }
        self.change_attributes(subject, |kernel, target, identity| kernel.set_mode(target, identity, mode & 0o7777))
    }

    /// The guest owns all that it can change, and cannot give it away.
    pub(super) fn chown(&mut self, subject: Subject, ids: [i32; 2]) -> Outcome {
        self.change_attributes(subject, |kernel, _, _| kernel.keep_ids(&ids))
    }

    pub(super) fn utime(&mut self, path: u64, times: u64) -> Outcome {
        let times = self.load_optional(times)?.map(|[accessed, modified]| [accessed, 0, modified, 0]);
        self.change_times(Subject::Named(AT_FDCWD, path, 0), times, Unit::Nanoseconds)
    }

    pub(super) fn utimes(&mut self, at: i32, path: u64, times: u64) -> Outcome {
        self.change_times(named_or_open(at, path, 0), self.load_optional(times)?, Unit::Microseconds)
    }

    pub(super) fn utimensat(&mut self, at: i32, path: u64, times: u64, flags: u32) -> Outcome {
        self.change_times(named_or_open(at, path, flags), self.load_optional(times)?, Unit::Nanoseconds)
    }

    fn change_times(&mut self, subject: Subject, times: Option<[u64; 4]>, unit: Unit) -> Outcome {
        const UTIME_NOW: u64 = (1 << 30) - 1;
        const UTIME_OMIT: u64 = (1 << 30) - 2;
        let convert = |seconds, fraction| match fraction {
            UTIME_NOW => Ok(NewTime::Now),
            UTIME_OMIT => Ok(NewTime::Keep),
            _ => unit.timestamp([seconds, fraction]).map(NewTime::At),
        };
        let words = times.unwrap_or([0, UTIME_NOW, 0, UTIME_NOW]);
        let times = [convert(words[0], words[1])?, convert(words[2], words[3])?];
        self.change_attributes(subject, |kernel, target, identity| kernel.set_times(target, identity, times))
    }
}

/// In the calls that set times, a null path means the descriptor itself.
fn named_or_open(at: i32, path: u64, flags: u32) -> Subject {
    if path == 0 { Subject::Open(at) } else { Subject::Named(at, path, flags) }
}
