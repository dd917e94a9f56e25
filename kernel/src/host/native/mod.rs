//! The [`Host`] for Linux and macOS: real files, and this process's standard streams.

mod files;
mod locks;
mod mapping;
mod signals;
mod sockets;
mod streams;

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;

use super::{Bytes, Host, Reply, Request, Stream};
use crate::errno::Result;
use crate::{Errno, Path, Signal, Timestamp};

/// Serves a guest from the computer that mini64 runs on.
#[derive(Default)]
pub struct NativeHost {
    files: files::Files,
    sockets: sockets::Sockets,
    terminal: streams::Terminal,
    closes_output: bool,
    closed_streams: Vec<Stream>,
}

impl NativeHost {
    /// From now on, signals such as Ctrl-C's go to the guest instead of ending this process.
    ///
    /// This sets signal handlers for the whole process, so it suits a program that does nothing but run one guest.
    pub fn forward_signals(self) -> NativeHost {
        signals::catch();
        self
    }

    /// Whether this process loses its standard output when the guest closes it, so that a pipe's reader sees the end.
    pub fn forward_closing(self, closes_output: bool) -> NativeHost {
        NativeHost { closes_output, ..self }
    }

    /// The guest starts with these streams closed.
    pub fn without_streams(self, closed_streams: Vec<Stream>) -> NativeHost {
        NativeHost { closed_streams, ..self }
    }

    /// Ends this process with the host's form of `signal`, and leaves no core file. It returns if there is no such form.
    pub fn die_of(signal: Signal) {
        signals::die_of(signal);
    }
}

impl Host for NativeHost {
    fn call(&mut self, request: Request) -> Result<Reply> {
        let done = |()| Reply::Done;
        let files = &mut self.files;
        match request {
            Request::RealPath(text) => real_path(OsStr::from_bytes(text)),
            Request::Metadata(target) => files.metadata(target).map(Reply::Metadata),
            Request::ReadLink(path) => files::read_link(path).map(Reply::Bytes),
            Request::List(path) => files::list(path).map(|entries| Reply::Entries(entries.into())),
            Request::Open { path, read, write, create } => files.open(path, read, write, create),
            Request::OpenFolder(path) => files.open_folder(path),
            Request::Read { file, offset, length } => files.read(file, offset, length).map(Reply::Bytes),
            Request::Contents(file) => files.contents(file).map(Reply::Bytes),
            Request::Map { file, length, writable } => {
                mapping::map(files.get(file)?, length, writable).map(Reply::Mapped)
            }
            Request::Write { file, offset, bytes } => files.write(file, offset, bytes).map(Reply::Number),
            Request::Resize { file, length } => Ok(done(files.get(file)?.set_len(length)?)),
            Request::Allocate { file, offset, length, keep_size } => {
                files.allocate(file, offset, length, keep_size).map(done)
            }
            Request::Sync(file) => Ok(done(files.get(file)?.sync_all()?)),
            #[cfg(target_os = "linux")]
            Request::SyncFileSystem(Some(file)) => Ok(done(rustix::fs::syncfs(files.get(file)?)?)),
            Request::SyncFileSystem(_) => {
                rustix::fs::sync();
                Ok(Reply::Done)
            }
            Request::Lock { file, lock, wait } => locks::set(files.get(file)?, lock, wait).map(done),
            Request::FindLock { file, lock } => locks::find(files.get(file)?, lock).map(Reply::Lock),
            Request::Close(file) => files.close(file).map(done),
            Request::SetMode(target, mode) => files.set_mode(target, mode).map(done),
            Request::SetTimes { target, accessed, modified } => files.set_times(target, accessed, modified).map(done),
            Request::MakeDirectory { path, mode } => files::make_directory(path, mode).map(done),
            Request::MakeSymlink { path, text } => files::make_symlink(path, text).map(done),
            Request::Link { from, to } => files::link(from, to).map(done),
            Request::Rename { from, to } => files::rename(from, to).map(done),
            Request::Remove { path, directory } => files::remove(path, directory).map(done),
            Request::MakeTemporaryFolder => {
                let private = std::fs::Permissions::from_mode(0o700);
                real_path(tempfile::Builder::new().prefix("mini64-").permissions(private).tempdir()?.keep().as_os_str())
            }
            Request::MakeNamelessFile => files.adopt(tempfile::tempfile()?.into()),
            Request::OpenStream(stream) if self.closed_streams.contains(&stream) => Err(Errno::EBADF),
            Request::OpenStream(stream) => files.open_stream(streams::descriptor(stream)).map(Reply::Redirected),
            Request::Seek(stream, offset) => streams::seek(stream, offset).map(Reply::Number),
            Request::ReadInput(length) => streams::read(length).map(Reply::Bytes),
            Request::WriteOutput(stream, bytes) => streams::write(stream, bytes).map(Reply::Number),
            Request::CloseOutput if self.closes_output => streams::close_output().map(done),
            Request::CloseOutput => Ok(Reply::Done),
            Request::Window(stream) => streams::window(stream),
            Request::SetTerminalMode(stream, mode) => self.terminal.set_mode(stream, mode).map(done),
            Request::Wait { input, sockets, nanoseconds } => {
                streams::wait(input, self.sockets.watch(sockets), nanoseconds)
            }
            Request::Suspend => self.terminal.while_restored(signals::stop_this_process).map(done),
            Request::Now => {
                let time = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
                Ok(Reply::Time(Timestamp { seconds: time.as_secs() as i64, nanoseconds: time.subsec_nanos() }))
            }
            Request::MakeSocket { is_version_6, is_stream } => self.sockets.make(is_version_6, is_stream),
            Request::Socket(socket, request) => self.sockets.serve(socket, request),
            Request::TakeSignals => Ok(Reply::Signals(signals::take())),
            Request::Entropy => {
                let mut key = [0; 32];
                std::fs::File::open("/dev/urandom")?.read_exact(&mut key)?;
                Ok(Reply::Bytes(Bytes::new(key)))
            }
            Request::Finish => self.terminal.restore().map(done),
        }
    }
}

fn real_path(path: &OsStr) -> Result<Reply> {
    Ok(Reply::Path(Path::new(std::fs::canonicalize(path)?.as_os_str().as_bytes())))
}

impl From<rustix::io::Errno> for Errno {
    fn from(error: rustix::io::Errno) -> Errno {
        Errno::from_host(error.raw_os_error())
    }
}

impl From<std::io::Error> for Errno {
    fn from(error: std::io::Error) -> Errno {
        error.raw_os_error().map_or(Errno::EIO, Errno::from_host)
    }
}
