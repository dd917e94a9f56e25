//! Calls that open, make, move and remove names.

use super::attributes::Subject;
use super::{require, zero};
use crate::errno::Result;
use crate::file::flags::*;
use crate::file::{FileKind, OpenFile};
use crate::fs::{Entry, Follow, mode};
use crate::kernel::Kernel;
use crate::table::Id;
use crate::wait::{Call, Channel, Outcome, Wait};
use crate::{Errno, Path};

/// In place of a descriptor: the current directory.
pub(super) const AT_FDCWD: i32 = -100;
pub(super) const AT_SYMLINK_NOFOLLOW: u32 = 0x100;
pub(super) const AT_REMOVEDIR: u32 = 0x200;
const AT_SYMLINK_FOLLOW: u32 = 0x400;
pub(super) const AT_EMPTY_PATH: u32 = 0x1000;
const RENAME_NOREPLACE: u32 = 1;

/// A directory's descriptor, and the address of a path that starts there.
type Place = (i32, u64);

impl Kernel {
    /// The directory from which a path starts, and its text.
    fn load_place(&mut self, (at, address): Place) -> Result<(Path, Vec<u8>)> {
        let text = self.load_path(address)?;
        if at == AT_FDCWD || text.starts_with(b"/") {
            return Ok((self.process().directory.clone(), text));
        }
        let id = self.any_file(at)?;
        let file = &self.files[id];
        require(file.status.mode & mode::TYPE == mode::DIRECTORY, Errno::ENOTDIR)?;
        Ok((file.path.clone().filter(|_| !file.removed).ok_or(Errno::ENOENT)?, text))
    }

    /// Resolves the path at `address`, which must exist.
    pub(super) fn find(&mut self, at: i32, address: u64, follow: Follow) -> Result<Entry> {
        let (start, text) = self.load_place((at, address))?;
        self.resolve(&start, &text, follow)?.existing()
    }

    /// Resolves a path that is to be created, replaced or removed. Also returns its text.
    pub(super) fn find_to_change(&mut self, place: Place, follow: Follow) -> Result<(Entry, Vec<u8>)> {
        let (start, text) = self.load_place(place)?;
        Ok((self.resolve_to_write(&start, &text, follow)?, text))
    }

    pub(super) fn open(&mut self, at: i32, path: u64, flags: u32, mode: u32) -> Outcome {
        let flags = if flags & O_PATH != 0 {
            flags & (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
        } else {
            flags | O_LARGEFILE
        };
        // A file without a name could not be given one later. Callers fall back on one that they remove themselves.
        require(flags & O_TMPFILE == 0, Errno::EOPNOTSUPP)?;
        require(flags & (O_CREAT | O_DIRECTORY) != O_CREAT | O_DIRECTORY, Errno::EINVAL)?;
        let fd = self.free_descriptor(0)?;
        if let Some(file) = self.thread().call.opened {
            return self.await_other_end(fd, file, flags);
        }
        let is_exclusive = flags & (O_CREAT | O_EXCL) == O_CREAT | O_EXCL;
        let follow = if flags & O_NOFOLLOW != 0 || is_exclusive { Follow::AllButLast } else { Follow::All };
        let entry = if flags & O_CREAT == 0 {
            self.find(at, path, follow)?
        } else {
            let (entry, text) = self.find_to_change((at, path), follow)?;
            require(!text.ends_with(b"/"), Errno::EISDIR)?;
            entry
        };
        let file = self.open_entry(entry, flags, mode & 0o7777 & !self.process().umask)?;
        if let FileKind::Pipe(pipe) = self.files[file].kind
            && self.files[file].path.is_some()
            && flags & O_NONBLOCK == 0
        {
            self.hold(file);
            let call = Call {
                opened: Some(file),
                progress: self.pipes[pipe].openings_of_other_end(flags),
                ..self.thread().call
            };
            self.thread_mut().call = call;
            return self.await_other_end(fd, file, flags);
        }
        Ok(self.install(fd, file, flags & O_CLOEXEC != 0))
    }

    /// Opening a named pipe waits until its other end is open, or has been meanwhile.
    fn await_other_end(&mut self, fd: i32, file: Id<OpenFile>, flags: u32) -> Outcome {
        match self.files[file].kind {
            FileKind::Pipe(pipe) if !self.pipes[pipe].has_met(flags, self.thread().call.progress) => {
                Err(self.block(Wait::on(Channel::Pipe(pipe))))
            }
            _ => Ok(self.install(fd, file, flags & O_CLOEXEC != 0)),
        }
    }

    pub(super) fn make_node(&mut self, at: i32, path: u64, mode: u32) -> Outcome {
        let file_type = match mode & mode::TYPE {
            0 | mode::FILE => None,
            file_type @ (mode::PIPE | mode::SOCKET) => Some(file_type),
            _ => return Err(Errno::EPERM.into()),
        };
        let (entry, _) = self.find_to_change((at, path), Follow::Parents)?;
        zero(self.create_node(&entry, file_type, mode & 0o777 & !self.process().umask).map(drop))
    }

    pub(super) fn make_directory(&mut self, at: i32, path: u64, mode: u32) -> Outcome {
        let (entry, _) = self.find_to_change((at, path), Follow::Parents)?;
        zero(self.create_entry(&entry, None, mode & 0o1777 & !self.process().umask))
    }

    pub(super) fn make_symlink(&mut self, target: u64, at: i32, path: u64) -> Outcome {
        let (target, (entry, text)) = (self.load_path(target)?, self.find_to_change((at, path), Follow::Parents)?);
        require(!target.is_empty() && (entry.exists() || !text.ends_with(b"/")), Errno::ENOENT)?;
        zero(self.create_entry(&entry, Some(&target), 0o777))
    }

    pub(super) fn link(&mut self, (at, from): Place, to: Place, flags: u32) -> Outcome {
        require(flags & !(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH) == 0, Errno::EINVAL)?;
        let from =
            self.find(at, from, if flags & AT_SYMLINK_FOLLOW != 0 { Follow::All } else { Follow::AllButLast })?;
        let (to, _) = self.find_to_change(to, Follow::Parents)?;
        zero(self.link_entry(&from, &to))
    }

    pub(super) fn remove(&mut self, at: i32, path: u64, flags: u32) -> Outcome {
        require(flags & !AT_REMOVEDIR == 0, Errno::EINVAL)?;
        let (entry, text) = self.find_to_change((at, path), Follow::Parents)?;
        match last_name(&text) {
            b"." if flags == AT_REMOVEDIR => Err(Errno::EINVAL.into()),
            b".." if flags == AT_REMOVEDIR => Err(Errno::ENOTEMPTY.into()),
            _ => zero(self.remove_entry(&entry.existing()?, flags == AT_REMOVEDIR)),
        }
    }

    pub(super) fn rename(&mut self, from: Place, to: Place, flags: u32) -> Outcome {
        require(flags & !RENAME_NOREPLACE == 0, Errno::EINVAL)?;
        let (from, from_text) = self.find_to_change(from, Follow::Parents)?;
        let (from, (to, to_text)) = (from.existing()?, self.find_to_change(to, Follow::Parents)?);
        require([&from_text, &to_text].iter().all(|text| !matches!(last_name(text), b"." | b"..")), Errno::EBUSY)?;
        require(flags == 0 || !to.exists(), Errno::EEXIST)?;
        require(from.is_directory() || !to_text.ends_with(b"/"), Errno::ENOTDIR)?;
        zero(self.rename_entry(&from, &to))
    }

    pub(super) fn read_link(&mut self, at: i32, path: u64, buffer: u64, size: i32) -> Outcome {
        require(size > 0, Errno::EINVAL)?;
        let entry = self.find(at, path, Follow::AllButLast)?;
        let mut text = self.link_text(&entry)?;
        text.truncate(size as usize);
        self.store_bytes(buffer, &text)?;
        Ok(text.len() as u64)
    }

    pub(super) fn current_directory(&mut self, buffer: u64, size: u64) -> Outcome {
        let text = [self.process().directory.as_bytes(), b"\0"].concat();
        require(text.len() as u64 <= size, Errno::ERANGE)?;
        self.store_bytes(buffer, &text)?;
        Ok(text.len() as u64)
    }

    pub(super) fn change_directory(&mut self, subject: Subject) -> Outcome {
        let entry = self.locate(subject)?.existing()?;
        require(entry.is_directory(), Errno::ENOTDIR)?;
        self.status(&entry)?.require(mode::EXECUTE)?;
        self.process_mut().directory = entry.path;
        Ok(0)
    }
}

fn last_name(text: &[u8]) -> &[u8] {
    crate::path::names(text).next_back().unwrap_or_default()
}
