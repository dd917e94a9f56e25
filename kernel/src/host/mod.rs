//! The only door between a guest and the world outside.
//!
//! The kernel asks with a [`Request`] and the [`Host`] answers with a [`Reply`]. Both are plain data that belong to no
//! operating system, so the replies can be recorded and replayed, and a host can be anything from Unix to a web page.

mod journal;
#[cfg(unix)]
mod native;
mod network;
mod overlay;

use std::net::SocketAddr;
use std::ops::Deref;
use std::rc::Rc;

use mini64_cpu::HostMapping;

pub(crate) use journal::HostLink;
pub use journal::ReplayError;
#[cfg(unix)]
pub use native::NativeHost;
pub use network::{Awaited, Readiness, SocketOption, SocketRequest};
pub(crate) use overlay::over_files;
pub use overlay::{Captured, Overlay};

use crate::{Errno, Path, Signal, Timestamp};

/// The world outside the machine.
pub trait Host {
    /// Does one thing for the kernel. Each [`Request`] names its [`Reply`]; the others get [`Reply::Done`].
    fn call(&mut self, request: Request) -> Result<Reply, Errno>;
}

/// What the kernel can ask of a host.
///
/// The kernel has already resolved every [`Path`] and checked it against the mounts. A host must follow no symbolic
/// link in it, so that a link made since then cannot lead elsewhere.
#[derive(Clone, Copy, Debug, Hash)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Request<'a> {
    /// Where a path typed by the user really leads, through any links: [`Reply::Path`].
    RealPath(&'a [u8]),
    /// Describes a file: [`Reply::Metadata`].
    Metadata(Target<'a>),
    /// A symbolic link's text: [`Reply::Bytes`].
    ReadLink(&'a Path),
    /// A directory's entries in any order, without `.` and `..`: [`Reply::Entries`].
    List(&'a Path),
    /// Opens a regular file, after creating it with the mode in `create` if there is one: [`Reply::Opened`].
    Open { path: &'a Path, read: bool, write: bool, create: Option<u32> },
    /// Opens a directory, to sync or lock it: [`Reply::Opened`].
    OpenFolder(&'a Path),
    /// Reads `length` bytes, or fewer at the end of the file: [`Reply::Bytes`].
    Read { file: Handle, offset: u64, length: usize },
    /// The whole of a file that is not going to change, without a copy if the host can map it: [`Reply::Bytes`].
    Contents(Handle),
    /// Puts a file's first `length` bytes in memory, even if it is shorter so far: [`Reply::Mapped`].
    Map { file: Handle, length: u64, writable: bool },
    /// Writes all the bytes at `offset`, or else at the file's end. Where they ended: [`Reply::Number`].
    Write { file: Handle, offset: Option<u64>, bytes: &'a [u8] },
    /// Changes a file's length.
    Resize { file: Handle, length: u64 },
    /// Reserves room on the disk for a part of a file, which grows to hold it unless it is to `keep_size`.
    Allocate { file: Handle, offset: u64, length: u64, keep_size: bool },
    /// Waits until a file has reached the disk, with what was stored in its mappings.
    Sync(Handle),
    /// The same for all files on the file system that holds this one, or else on every file system.
    SyncFileSystem(Option<Handle>),
    /// Takes or drops an advisory lock, which other programs on the host respect. `EAGAIN` if one of them holds it.
    Lock { file: Handle, lock: Lock, wait: bool },
    /// Finds another program's lock that stands in the way of this one: [`Reply::Lock`].
    FindLock { file: Handle, lock: Lock },
    /// Closes a file.
    Close(Handle),
    /// Sets a file's permission bits.
    SetMode(Target<'a>, u32),
    /// Sets a file's times.
    SetTimes { target: Target<'a>, accessed: NewTime, modified: NewTime },
    /// Creates a directory.
    MakeDirectory { path: &'a Path, mode: u32 },
    /// Creates a symbolic link that holds `text`.
    MakeSymlink { path: &'a Path, text: &'a [u8] },
    /// Gives a file a second name.
    Link { from: &'a Path, to: &'a Path },
    /// Moves a file or directory, replacing what is at `to`.
    Rename { from: &'a Path, to: &'a Path },
    /// Removes a file's name, or an empty directory.
    Remove { path: &'a Path, directory: bool },
    /// Creates a fresh private directory: [`Reply::Path`].
    MakeTemporaryFolder,
    /// Creates and opens a file that has no name: [`Reply::Opened`].
    MakeNamelessFile,
    /// The regular file that a stream is redirected to: [`Reply::Redirected`]. `EBADF` if the stream is closed; any
    /// other error makes it a terminal or a pipe.
    OpenStream(Stream),
    /// Moves such a stream's offset, if a new one is given. Where it is: [`Reply::Number`].
    Seek(Stream, Option<u64>),
    /// Waits for input and takes up to this many bytes, none at its end: [`Reply::Bytes`]. `EINTR` if a signal came.
    ReadInput(usize),
    /// Writes to a stream. How many bytes went, which is all unless a signal came: [`Reply::Number`].
    WriteOutput(Stream, &'a [u8]),
    /// The guest has closed standard output, so whoever reads it can be shown its end.
    CloseOutput,
    /// The size of a stream's terminal: [`Reply::Window`]. `ENOTTY` if it is no terminal.
    Window(Stream),
    /// Changes how a stream's terminal behaves, until the run ends.
    SetTerminalMode(Stream, TerminalMode),
    /// Lets real time pass, until a signal comes, one of the `sockets` is ready or, with `input`, there is input:
    /// [`Reply::Woken`].
    Wait { input: bool, sockets: &'a [Awaited], nanoseconds: Option<u64> },
    /// The signals sent from outside since the last such request: [`Reply::Signals`].
    TakeSignals,
    /// The guest has been stopped, as by Ctrl-Z: stops the host's own job, until the user continues it.
    Suspend,
    /// The real date: [`Reply::Time`].
    Now,
    /// Creates a TCP or UDP socket that never blocks: [`Reply::Socket`].
    MakeSocket { is_version_6: bool, is_stream: bool },
    /// Uses such a socket.
    Socket(Handle, SocketRequest<'a>),
    /// 32 unpredictable bytes: [`Reply::Bytes`].
    Entropy,
    /// The guest has ended: puts the terminal back as it was.
    Finish,
}

impl Request<'_> {
    /// The open file that it is about, if any.
    pub fn file(&self) -> Option<Handle> {
        use Request::*;
        match *self {
            Read { file, .. } | Write { file, .. } | Resize { file, .. } | Allocate { file, .. } => Some(file),
            Map { file, .. } | Lock { file, .. } | FindLock { file, .. } => Some(file),
            Contents(file) | Sync(file) | SyncFileSystem(Some(file)) | Close(file) => Some(file),
            Metadata(Target::Open(file)) | SetMode(Target::Open(file), _) => Some(file),
            SetTimes { target: Target::Open(file), .. } => Some(file),
            _ => None,
        }
    }
}

/// What a host answers.
#[derive(Clone, Debug)]
pub enum Reply {
    /// It worked, and there is nothing to tell.
    Done,
    /// A count or an offset.
    Number(u64),
    /// Data.
    Bytes(Bytes),
    /// A path on the host.
    Path(Path),
    /// A file's description.
    Metadata(Metadata),
    /// A newly opened file.
    Opened(Handle, Metadata),
    /// The file behind a standard stream.
    Redirected(Redirection),
    /// A file in memory.
    Mapped(HostMapping),
    /// The names in a directory.
    Entries(Rc<[(Vec<u8>, Metadata)]>),
    /// The lock in the way, if any.
    Lock(Option<Lock>),
    /// A terminal's rows and columns.
    Window(u16, u16),
    /// The end of a wait.
    Woken {
        /// Whether there is input to read.
        input: bool,
        /// The nanoseconds that passed: exactly as many as were asked for, if the time was up.
        waited: u64,
    },
    /// Signals, in order of number.
    Signals(Vec<Signal>),
    /// A date.
    Time(Timestamp),
    /// A new socket.
    Socket(Handle),
    /// One end of a connection.
    Address(SocketAddr),
    /// Data from a socket, and who sent it if it is a datagram.
    Received(Bytes, Option<SocketAddr>),
    /// The state of a socket.
    Readiness(Readiness),
}

/// A file or socket that the host holds open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle(pub u32);

/// A regular file that is one of the standard streams.
#[derive(Clone, Copy, Debug)]
pub struct Redirection {
    /// For requests that name their own offset. The others use the stream's.
    pub file: Handle,
    /// Its description.
    pub metadata: Metadata,
    /// Whether it is open for reading.
    pub read: bool,
    /// Whether it is open for writing.
    pub write: bool,
    /// Whether each write goes to its end.
    pub append: bool,
}

/// A file, by name or by handle.
#[derive(Clone, Copy, Debug, Hash)]
pub enum Target<'a> {
    /// The file with this name.
    Path(&'a Path),
    /// This open file.
    Open(Handle),
}

/// What a host knows about a file.
#[derive(Clone, Copy, Debug)]
pub struct Metadata {
    /// What sort of file it is.
    pub kind: Kind,
    /// Equal for two names of one file. It never reaches the guest.
    pub identity: Identity,
    /// The twelve permission bits.
    pub mode: u32,
    /// The length in bytes.
    pub size: u64,
    /// How many names it has.
    pub links: u64,
    /// When it was last written.
    pub modified: Timestamp,
}

/// Tells host files apart: on Unix, a device and an inode number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity(pub u64, pub u64);

/// The sorts of host file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Ordinary bytes.
    File,
    /// A directory.
    Directory,
    /// A symbolic link.
    Symlink,
    /// A device, socket or named pipe. A guest can see its name but cannot open it.
    Special,
}

/// A new value for one of a file's times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NewTime {
    /// Leave it.
    Keep,
    /// The present.
    Now,
    /// This moment.
    At(Timestamp),
}

/// An advisory lock.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Lock {
    /// Who else may hold it.
    pub kind: LockKind,
    /// A start and a length (0: to the end), as `fcntl` locks. Without them, the whole file as `flock` locks it.
    pub range: Option<(i64, i64)>,
}

/// The states of a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LockKind {
    /// Held beside other readers.
    Shared,
    /// Held alone.
    Exclusive,
    /// Not held.
    Unlocked,
}

/// The three standard streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stream {
    /// Standard input.
    Input,
    /// Standard output.
    Output,
    /// Standard error.
    Error,
}

/// The terminal settings that programs change.
#[derive(Clone, Copy, Debug, Hash)]
pub struct TerminalMode {
    /// Input is edited and delivered a line at a time.
    pub lines: bool,
    /// What is typed is shown.
    pub echo: bool,
    /// Keys such as Ctrl-C send signals.
    pub signals: bool,
    /// Ctrl-S and Ctrl-Q stop and start output.
    pub flow_control: bool,
    /// The Enter key arrives as a newline.
    pub translate_input: bool,
    /// A newline also returns the cursor to the left.
    pub translate_output: bool,
}

/// Immutable bytes that the kernel and the journal share without a copy.
#[derive(Clone)]
pub struct Bytes(Rc<dyn AsRef<[u8]>>);

impl Bytes {
    /// Takes over any owner of bytes, such as a `Vec` or a mapped file.
    pub fn new(owner: impl AsRef<[u8]> + 'static) -> Bytes {
        Bytes(Rc::new(owner))
    }

    /// A copy of `bytes`.
    pub fn copy(bytes: &[u8]) -> Bytes {
        Bytes::new(Vec::from(bytes))
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        (*self.0).as_ref()
    }
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl std::fmt::Debug for Bytes {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} bytes", self.len())
    }
}

/// Asks the host, and takes apart the reply that the request calls for. Any other reply is an I/O error.
macro_rules! ask {
    ($host:expr, $request:expr, $reply:pat => $value:expr) => {
        $host.call($request).and_then(|reply| match reply {
            $reply => Ok($value),
            _ => Err($crate::Errno::EIO),
        })
    };
}
pub(crate) use ask;

impl HostLink {
    pub fn metadata(&mut self, target: Target) -> Result<Metadata, Errno> {
        ask!(self, Request::Metadata(target), Reply::Metadata(metadata) => metadata)
    }

    pub fn bytes(&mut self, request: Request) -> Result<Bytes, Errno> {
        ask!(self, request, Reply::Bytes(bytes) => bytes)
    }

    pub fn number(&mut self, request: Request) -> Result<u64, Errno> {
        ask!(self, request, Reply::Number(number) => number)
    }

    pub fn path(&mut self, request: Request) -> Result<Path, Errno> {
        ask!(self, request, Reply::Path(path) => path)
    }

    pub fn open(&mut self, request: Request) -> Result<(Handle, Metadata), Errno> {
        ask!(self, request, Reply::Opened(handle, metadata) => (handle, metadata))
    }

    pub fn map(&mut self, file: Handle, length: u64, writable: bool) -> Result<HostMapping, Errno> {
        ask!(self, Request::Map { file, length, writable }, Reply::Mapped(mapping) => mapping)
    }

    pub fn now(&mut self) -> Result<Timestamp, Errno> {
        ask!(self, Request::Now, Reply::Time(date) => date)
    }

    pub fn perform(&mut self, request: Request) -> Result<(), Errno> {
        self.call(request).map(drop)
    }
}
