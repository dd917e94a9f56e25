//! Open files. A descriptor is a process's number for one; `dup` makes two descriptors share it, offset and all.

mod console;
mod descriptors;
mod open;
mod pipe;
mod transfer;

use std::rc::Rc;

pub(crate) use console::{Console, Settings};
pub(crate) use descriptors::Descriptors;
pub(crate) use pipe::Pipe;
pub(crate) use transfer::CHUNK;

use crate::errno::Result;
use crate::fs::{Device, DirectoryEntry, Status};
use crate::host::{Handle, Identity, Request, Stream, Target};
use crate::kernel::Kernel;
use crate::table::Id;
use crate::{Errno, Path};

/// The flags of `open`.
pub(crate) mod flags {
    pub const O_RDONLY: u32 = 0;
    pub const O_WRONLY: u32 = 1;
    pub const O_RDWR: u32 = 2;
    pub const O_ACCMODE: u32 = 3;
    pub const O_CREAT: u32 = 0o100;
    pub const O_EXCL: u32 = 0o200;
    pub const O_NOCTTY: u32 = 0o400;
    pub const O_TRUNC: u32 = 0o1000;
    pub const O_APPEND: u32 = 0o2000;
    pub const O_NONBLOCK: u32 = 0o4000;
    pub const O_DSYNC: u32 = 0o10000;
    pub const O_LARGEFILE: u32 = 0o100000;
    pub const O_DIRECTORY: u32 = 0o200000;
    pub const O_NOFOLLOW: u32 = 0o400000;
    pub const O_CLOEXEC: u32 = 0o2000000;
    pub const O_PATH: u32 = 0o10000000;
    pub const O_TMPFILE: u32 = 0o20000000;

    pub fn reads(flags: u32) -> bool {
        flags & O_PATH == 0 && matches!(flags & O_ACCMODE, O_RDONLY | O_RDWR)
    }

    pub fn writes(flags: u32) -> bool {
        flags & O_PATH == 0 && matches!(flags & O_ACCMODE, O_WRONLY | O_RDWR)
    }
}

/// The events of `poll`.
pub(crate) mod events {
    pub const READABLE: u16 = 0x1 | 0x40;
    pub const WRITABLE: u16 = 0x4 | 0x100;
    pub const ERROR: u16 = 0x8;
    pub const HUNG_UP: u16 = 0x10;
    pub const INVALID: u16 = 0x20;
}

/// A regular file on the host.
#[derive(Clone, Copy)]
pub(crate) struct HostFile {
    pub handle: Handle,
    pub identity: Identity,
}

#[derive(Clone)]
pub(crate) enum FileKind {
    Regular(HostFile),
    /// Its entries are listed at the first read, and again after a rewind.
    Directory(Rc<[DirectoryEntry]>),
    /// A simulated file, as it was when it was opened.
    Text(Rc<[u8]>),
    Device(Device),
    /// One of mini64's own standard streams.
    Stream(Stream),
    Pipe(Id<Pipe>),
    /// Opened with `O_PATH`: it only names a place.
    Place,
}

#[derive(Clone)]
pub(crate) struct OpenFile {
    pub kind: FileKind,
    pub flags: u32,
    pub offset: u64,
    pub path: Option<Path>,
    /// Whether `path` no longer names it.
    pub removed: bool,
    /// As it was when it was opened.
    pub status: Status,
    /// How many descriptors and mappings keep it open.
    users: u32,
}

impl OpenFile {
    pub fn new(kind: FileKind, flags: u32, path: Option<Path>, status: Status) -> OpenFile {
        OpenFile { kind, flags, offset: 0, path, removed: false, status, users: 0 }
    }

    pub fn is_seekable(&self) -> bool {
        !matches!(self.kind, FileKind::Stream(_) | FileKind::Pipe(_))
    }

    /// The regular file behind it, or `error`.
    pub fn host_file(&self, error: Errno) -> Result<HostFile> {
        if let FileKind::Regular(file) = self.kind { Ok(file) } else { Err(error) }
    }
}

impl Kernel {
    /// Adds a user to an open file.
    pub fn hold(&mut self, id: Id<OpenFile>) {
        self.files[id].users += 1;
    }

    /// Takes a user away, and closes the file if that was the last.
    pub fn release(&mut self, id: Id<OpenFile>) -> Result<()> {
        self.files[id].users -= 1;
        if self.files[id].users > 0 {
            return Ok(());
        }
        let file = self.files.remove(id);
        match file.kind {
            FileKind::Regular(file) => self.host.perform(Request::Close(file.handle))?,
            FileKind::Pipe(pipe) => self.leave_pipe(pipe, file.flags),
            FileKind::Stream(Stream::Output) => self.leave_output()?,
            _ => {}
        }
        Ok(())
    }

    pub fn file_status(&mut self, id: Id<OpenFile>) -> Result<Status> {
        let OpenFile { kind, path, removed, status, .. } = self.files[id].clone();
        match (kind, path) {
            (FileKind::Regular(file), Some(path)) => {
                let metadata = self.host.metadata(Target::Open(file.handle))?;
                Ok(self.fs.host_status(&path, &metadata))
            }
            (FileKind::Stream(stream), _) if self.is_terminal(stream) => {
                self.entry_at(Path::new("/dev/tty")).and_then(|entry| self.status(&entry))
            }
            _ if removed => Ok(Status { links: 0, ..status }),
            (_, Some(path)) => Ok(self.entry_at(path).and_then(|entry| self.status(&entry)).unwrap_or(status)),
            (_, None) => Ok(status),
        }
    }
}
