//! Open files. A descriptor is a process's number for one; `dup` makes two descriptors share it, offset and all.

mod console;
mod descriptors;
mod epoll;
pub(crate) mod events;
mod locks;
mod notifiers;
mod open;
mod pipe;
mod piped_input;
mod readiness;
mod regular;
mod transfer;

use std::rc::Rc;

pub(crate) use console::Console;
pub(crate) use descriptors::Descriptors;
pub(crate) use epoll::Epoll;
pub(crate) use locks::{FileLock, Owner, WHOLE_FILE};
pub(crate) use pipe::Pipe;
pub(crate) use readiness::Watched;
pub(crate) use transfer::CHUNK;

use crate::errno::Result;
use crate::fs::{Device, DirectoryEntry, Status};
use crate::host::{Handle, Identity, Metadata, Request, Stream, Target};
use crate::kernel::Kernel;
use crate::signal::SignalSet;
use crate::socket::Socket;
use crate::table::Id;
use crate::terminal::Terminal;
use crate::timers::Timer;
use crate::{Errno, Path, Timestamp};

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

/// A file that the host holds open.
#[derive(Clone, Copy)]
pub(crate) struct HostFile {
    pub handle: Handle,
    pub identity: Identity,
    /// The standard stream that is redirected to it, if its offset is that stream's.
    pub stream: Option<Stream>,
}

impl HostFile {
    pub fn new(handle: Handle, metadata: &Metadata) -> HostFile {
        HostFile { handle, identity: metadata.identity, stream: None }
    }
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
    Socket(Id<Socket>),
    /// The two ends of a pseudo-terminal.
    Master(Id<Terminal>),
    Pseudo(Id<Terminal>),
    Epoll(Id<Epoll>),
    /// An `eventfd`.
    Counter {
        count: u64,
        is_semaphore: bool,
    },
    /// A `timerfd`.
    Timer(Timer),
    /// A `signalfd`.
    Signals(SignalSet),
    /// A `pidfd`.
    Process(i32),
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
    /// For a directory, the host's, once something has needed that open.
    host_folder: Option<HostFile>,
    /// How many descriptors, mappings and messages keep it open.
    users: u32,
}

impl OpenFile {
    pub fn new(kind: FileKind, flags: u32, path: Option<Path>, status: Status) -> OpenFile {
        OpenFile { kind, flags, offset: 0, path, removed: false, status, host_folder: None, users: 0 }
    }

    pub fn is_seekable(&self) -> bool {
        use FileKind::*;
        matches!(self.kind, Regular(_) | Directory(_) | Text(_) | Device(_) | Place)
    }

    fn has_handle(&self, handle: Handle) -> bool {
        matches!(self.kind, FileKind::Regular(file) if file.handle == handle)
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
        // A socket can hold other files in its inbox, and they in theirs, to any depth.
        let (mut dropped, mut result) = (vec![id], Ok(()));
        while let Some(id) = dropped.pop() {
            self.files[id].users -= 1;
            if self.files[id].users == 0 {
                result = result.and(self.close_file(id, &mut dropped));
            }
        }
        result
    }

    fn close_file(&mut self, id: Id<OpenFile>, dropped: &mut Vec<Id<OpenFile>>) -> Result<()> {
        let unlocked = self.drop_locks(id, Owner::File(id)).and(self.drop_locks(id, Owner::Flock(id)));
        self.epolls.values_mut().for_each(|epoll| epoll.0.retain(|interest| interest.file != id));
        let OpenFile { kind, flags, path, removed, host_folder, .. } = self.files.remove(id);
        host_folder.map_or(Ok(()), |folder| self.host.perform(Request::Close(folder.handle)))?;
        let is_nameless = removed || path.is_none();
        match kind {
            // A file that has no name is reopened by sharing its handle.
            FileKind::Regular(file)
                if is_nameless && self.files.values().any(|other| other.has_handle(file.handle)) => {}
            FileKind::Regular(file) => self.close_on_host(file.handle, file.identity)?,
            FileKind::Pipe(pipe) => self.leave_pipe(pipe, flags),
            FileKind::Socket(socket) => self.close_socket(socket, dropped)?,
            FileKind::Master(terminal) => self.close_pseudo(terminal, true),
            FileKind::Pseudo(terminal) => self.close_pseudo(terminal, false),
            FileKind::Epoll(epoll) => drop(self.epolls.remove(epoll)),
            FileKind::Stream(Stream::Output) => self.leave_output()?,
            _ => {}
        }
        unlocked
    }

    /// The host's handle for a regular file or a directory. A simulated or removed directory has none.
    pub fn open_on_host(&mut self, id: Id<OpenFile>) -> Result<Option<Handle>> {
        let file = &self.files[id];
        if let Some(known) = file.host_file(Errno::EINVAL).ok().or(file.host_folder) {
            return Ok(Some(known.handle));
        }
        let is_folder = matches!(file.kind, FileKind::Directory(_)) && !file.removed;
        let Some(path) = file.path.as_ref().filter(|_| is_folder).and_then(|path| self.host_path(path)) else {
            return Ok(None);
        };
        match self.host.open(Request::OpenFolder(&path)) {
            Ok((handle, metadata)) => self.files[id].host_folder = Some(HostFile::new(handle, &metadata)),
            Err(Errno::ENOENT) => {}
            Err(error) => return Err(error),
        }
        Ok(self.files[id].host_folder.map(|folder| folder.handle))
    }

    pub fn file_status(&mut self, id: Id<OpenFile>) -> Result<Status> {
        let OpenFile { kind, flags, path, removed, status, .. } = self.files[id].clone();
        match (kind, path) {
            (FileKind::Regular(file), path) => {
                let metadata = self.host.metadata(Target::Open(file.handle))?;
                let status = self.fs.host_status(&path.unwrap_or_default(), &metadata);
                // C libraries look at their output before they print, which must not make each run differ.
                let time = Timestamp::LONG_AGO;
                let is_output = file.stream.is_some() && flags::writes(flags);
                Ok(if is_output { Status { accessed: time, modified: time, changed: time, ..status } } else { status })
            }
            (FileKind::Stream(stream), _) if self.is_terminal(stream) => {
                self.entry_at(Path::new("/dev/console")).and_then(|entry| self.status(&entry))
            }
            _ if removed => Ok(Status { links: 0, ..status }),
            (_, Some(path)) => Ok(self.entry_at(path).and_then(|entry| self.status(&entry)).unwrap_or(status)),
            (_, None) => Ok(status),
        }
    }
}
