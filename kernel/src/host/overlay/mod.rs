//! Throw-away hosts. Each lies over a real one, reads its files, and keeps its own changes to them in memory.

mod contents;
mod files;
mod streams;

use std::cell::RefCell;
use std::rc::Rc;

use self::files::Files;
pub use self::streams::Captured;
use self::streams::{RecordedInput, Streams};
use super::{Host, Reply, Request, Target};
use crate::errno::Result;

/// Makes hosts for running a guest several times over.
///
/// Each reads the real files, but keeps its own changes to them in memory. Each gets the same standard input, which
/// is read from the real host when the first asks for it. None of the streams is a terminal, and no signals come.
pub struct Overlay {
    below: Below,
    input: Rc<RefCell<RecordedInput>>,
}

impl Overlay {
    /// `host` is never asked to change a file or to write to a stream.
    pub fn new(host: Box<dyn Host>) -> Overlay {
        Overlay { below: Below::new(host), input: Rc::default() }
    }

    /// The host for one more run, and the place where that run's output will collect.
    pub fn host(&self) -> (Box<dyn Host>, Rc<RefCell<Captured>>) {
        let captured = Rc::default();
        let streams = Streams::new(self.below.clone(), self.input.clone(), Rc::clone(&captured));
        (over_files(Box::new(streams)), captured)
    }
}

/// A host that changes none of `host`'s files, but shares its streams, signals and network.
pub(crate) fn over_files(host: Box<dyn Host>) -> Box<dyn Host> {
    Box::new(Files::new(Below::new(host)))
}

/// The host underneath.
#[derive(Clone)]
struct Below(Rc<RefCell<Box<dyn Host>>>);

impl Below {
    fn new(host: Box<dyn Host>) -> Below {
        Below(Rc::new(RefCell::new(host)))
    }

    fn call(&self, request: Request) -> Result<Reply> {
        self.0.borrow_mut().call(request)
    }
}

impl Host for Files {
    fn call(&mut self, request: Request) -> Result<Reply> {
        let done = |()| Reply::Done;
        match request {
            // Only a redirected standard stream has a handle from below.
            _ if request.file().is_some_and(|file| !self.is_own(file)) => self.below.call(request),
            Request::Metadata(target) => self.metadata(target).map(Reply::Metadata),
            Request::ReadLink(path) => self.read_link(path),
            Request::List(path) => self.list(path).map(|entries| Reply::Entries(entries.into())),
            Request::Open { path, create, .. } => self.open(path, create),
            Request::OpenFolder(path) => self.open(path, None),
            Request::Read { file, offset, length } => self.read(file, offset, length),
            Request::Contents(file) => self.read_whole(file),
            Request::Map { file, length, writable } => self.map(file, length, writable).map(Reply::Mapped),
            Request::Write { file, offset, bytes } => self.write(file, offset, bytes).map(Reply::Number),
            Request::Resize { file, length } => self.resize(file, length).map(done),
            Request::Allocate { file, offset, length, keep_size: false } => {
                let size = self.metadata(Target::Open(file))?.size;
                self.resize(file, size.max(offset + length)).map(done)
            }
            Request::Close(file) => self.close(file).map(done),
            Request::SetMode(target, mode) => self.set_mode(target, mode).map(done),
            Request::MakeDirectory { path, mode } => self.make_directory(path, mode).map(done),
            Request::MakeSymlink { path, text } => self.make_symlink(path, text).map(done),
            Request::Link { from, to } => self.link(from, to).map(done),
            Request::Rename { from, to } => self.rename(from, to).map(done),
            Request::Remove { path, .. } => self.remove(path).map(done),
            Request::MakeTemporaryFolder => self.make_temporary_folder().map(Reply::Path),
            Request::MakeNamelessFile => Ok(self.make_nameless_file()),
            Request::FindLock { .. } => Ok(Reply::Lock(None)),
            Request::TakeSignals if self.has_failed_mapping.take() => Ok(Reply::Signals(vec![crate::Signal::SIGBUS])),
            // The kernel remembers the times that the guest sets, nobody else can see these files, and they are on no disk.
            Request::SetTimes { .. }
            | Request::Lock { .. }
            | Request::Allocate { keep_size: true, .. }
            | Request::Sync(_)
            | Request::SyncFileSystem(_) => Ok(Reply::Done),
            Request::RealPath(_)
            | Request::OpenStream(_)
            | Request::Seek(..)
            | Request::ReadInput(_)
            | Request::WriteOutput(..)
            | Request::CloseOutput
            | Request::Window(_)
            | Request::SetTerminalMode(..)
            | Request::Wait { .. }
            | Request::TakeSignals
            | Request::Suspend
            | Request::Now
            | Request::MakeSocket { .. }
            | Request::Socket(..)
            | Request::Entropy
            | Request::Finish => self.below.call(request),
        }
    }
}
