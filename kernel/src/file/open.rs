//! From a directory entry to an open file.

use super::flags::*;
use super::{FileKind, HostFile, OpenFile};
use crate::errno::{Result, require};
use crate::fs::{Device, Entry, Node, Status, mode};
use crate::host::{Kind, Request, Stream};
use crate::kernel::Kernel;
use crate::table::Id;
use crate::{Errno, Path};

impl Kernel {
    /// Opens `entry`, creating it with `permissions` if the flags ask for that. The file has no user yet.
    pub fn open_entry(&mut self, entry: Entry, flags: u32, permissions: u32) -> Result<Id<OpenFile>> {
        let kept_flags = flags & !(O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC | O_CLOEXEC);
        let (kind, status) = if flags & O_CREAT != 0 && !entry.exists() {
            let (handle, metadata) = self.create_file(&entry.path, reads(flags), writes(flags), permissions)?;
            (FileKind::Regular(HostFile::new(handle, &metadata)), self.fs.host_status(&entry.path, &metadata))
        } else if flags & (O_CREAT | O_EXCL) == O_CREAT | O_EXCL {
            return Err(Errno::EEXIST);
        } else if let Node::Unnamed(original) = entry.node {
            return self.reopen(original, kept_flags, flags & O_TRUNC != 0);
        } else {
            let status = self.status(&entry)?;
            (self.open_existing(&entry, flags)?, status)
        };
        Ok(self.files.insert(OpenFile::new(kind, kept_flags, Some(entry.path), status)))
    }

    fn open_existing(&mut self, entry: &Entry, flags: u32) -> Result<FileKind> {
        let (read, write) = (reads(flags), writes(flags) || flags & O_TRUNC != 0);
        match &entry.node {
            _ if flags & O_DIRECTORY != 0 && !entry.is_directory() => return Err(Errno::ENOTDIR),
            _ if flags & O_PATH != 0 => return Ok(FileKind::Place),
            _ if entry.is_link() => return Err(Errno::ELOOP),
            _ if entry.is_directory() && (write || flags & O_CREAT != 0) => return Err(Errno::EISDIR),
            Node::Host(_, metadata) if self.fs.special_type(metadata.identity).is_some() => {}
            Node::Host(_, metadata) if write && self.fs.known_files.mapped_by_host.contains(&metadata.identity) => {
                return self.require_writable(&entry.path).and(Err(Errno::ETXTBSY));
            }
            Node::Host(..) | Node::Text(_) if write => self.require_writable(&entry.path)?,
            _ => {}
        }
        self.status(entry)?.require((u32::from(read) * mode::READ) | (u32::from(write) * mode::WRITE))?;
        match &entry.node {
            _ if entry.is_directory() => Ok(FileKind::Directory([].into())),
            Node::Text(write) => Ok(FileKind::Text(write(self).into())),
            Node::Device(device) => self.open_device(*device, flags),
            Node::Host(_, metadata) if self.fs.special_type(metadata.identity) == Some(mode::PIPE) => {
                self.open_named_pipe(metadata.identity, flags).map(FileKind::Pipe)
            }
            Node::Host(_, metadata) if self.fs.special_type(metadata.identity).is_some() => Err(Errno::ENXIO),
            Node::Host(path, metadata) if metadata.kind == Kind::File => {
                let (handle, found) = self.host.open(Request::Open { path, read, write, create: None })?;
                let file = HostFile::new(handle, &found);
                if flags & O_TRUNC != 0
                    && let Err(error) = self.resize(file, 0)
                {
                    return self.close_on_host(handle, file.identity).and(Err(error));
                }
                Ok(FileKind::Regular(file))
            }
            _ => Err(Errno::EACCES),
        }
    }

    fn open_device(&mut self, device: Device, flags: u32) -> Result<FileKind> {
        match device {
            Device::Terminal => match self.controlling_terminal().ok_or(Errno::ENXIO)? {
                terminal if terminal == self.console.terminal => self.open_device(Device::Console, flags),
                terminal => self.open_pseudo(terminal, flags),
            },
            Device::Console => require(self.has_terminal(), Errno::ENXIO).and(Ok(FileKind::Stream(Stream::Input))),
            Device::PseudoMaster => Ok(self.open_master()),
            Device::Pseudo(terminal) => self.open_pseudo(terminal, flags),
            _ => Ok(FileKind::Device(device)),
        }
    }

    /// Gives a descriptor to something that has no path. `flags` may have `O_CLOEXEC` and `O_NONBLOCK`.
    pub fn open_anonymous(&mut self, kind: FileKind, flags: u32) -> Result<u64> {
        require(flags & !(O_CLOEXEC | O_NONBLOCK) == 0, Errno::EINVAL)?;
        let mode = if matches!(kind, FileKind::Socket(_)) { mode::SOCKET | 0o777 } else { 0o600 };
        let fd = self.free_descriptor(0)?;
        let status = Status::simulated(format!("{} {fd}", self.system_calls).as_bytes(), mode, Some(self.user));
        let file = self.files.insert(OpenFile::new(kind, O_RDWR | flags & O_NONBLOCK, None, status));
        Ok(self.install(fd, file, flags & O_CLOEXEC != 0))
    }

    /// A new regular file that is in no directory. It appears to have been removed from `path`.
    pub fn open_nameless_file(&mut self, path: Path, flags: u32, permissions: u32) -> Result<Id<OpenFile>> {
        let (handle, metadata) = self.host.open(Request::MakeNamelessFile)?;
        self.note_created(&metadata, permissions);
        let file = HostFile::new(handle, &metadata);
        let status = self.fs.host_status(&path, &metadata);
        Ok(self
            .files
            .insert(OpenFile { removed: true, ..OpenFile::new(FileKind::Regular(file), flags, Some(path), status) }))
    }

    /// Opens a file through `/proc/self/fd`, as `/dev/stdout` does.
    fn reopen(&mut self, original: Id<OpenFile>, flags: u32, truncates: bool) -> Result<Id<OpenFile>> {
        let OpenFile { mut kind, status, path, removed, flags: allowed, .. } = self.files[original].clone();
        match kind {
            _ if flags & O_DIRECTORY != 0 => return Err(Errno::ENOTDIR),
            FileKind::Stream(_) => {}
            FileKind::Pipe(pipe) => self.join_pipe(pipe, flags),
            FileKind::Regular(ref mut file) => {
                require(writes(allowed) || !(writes(flags) || truncates), Errno::EACCES)?;
                require(reads(allowed) || !reads(flags) || path.is_some(), Errno::EACCES)?;
                file.stream = None;
                if truncates {
                    self.resize(*file, 0)?;
                }
            }
            FileKind::Directory(_) | FileKind::Place => return Err(Errno::ENOENT),
            _ => return Err(Errno::ENXIO),
        }
        Ok(self.files.insert(OpenFile { removed, ..OpenFile::new(kind, flags, path, status) }))
    }
}
