//! Hosts for running a guest several times over. Each run finds the same files and input, and leaves no trace.

mod files;

use std::cell::RefCell;
use std::rc::Rc;

use self::files::Files;
use super::{Bytes, Host, Reply, Request, Stream, ask};
use crate::Errno;
use crate::errno::{Result, require};

/// A guest that writes more than this to one stream finds it full.
const LONGEST_OUTPUT: usize = 1 << 30;

/// What one run wrote to its standard output and standard error.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Captured {
    /// Standard output.
    pub output: Vec<u8>,
    /// Standard error.
    pub error: Vec<u8>,
}

/// What all runs share.
struct Base {
    host: Box<dyn Host>,
    /// As much of the real input as any run has asked for.
    input: Vec<u8>,
    has_input_ended: bool,
}

/// Makes throw-away hosts that lie over a real one.
///
/// Each reads the real files, but keeps its own changes to them in memory. Each gets the same standard input, which
/// is read from the real host when the first asks for it. None of the streams is a terminal, and no signals come.
pub struct Overlay(Rc<RefCell<Base>>);

impl Overlay {
    /// `host` is never asked to change a file or to write to a stream.
    pub fn new(host: Box<dyn Host>) -> Overlay {
        Overlay(Rc::new(RefCell::new(Base { host, input: Vec::new(), has_input_ended: false })))
    }

    /// The host for one more run, and the place where that run's output will collect.
    pub fn host(&self) -> (Box<dyn Host>, Rc<RefCell<Captured>>) {
        let (files, captured) = (Files::new(Below(self.0.clone())), Rc::default());
        (Box::new(Run { base: self.0.clone(), files, input_taken: 0, captured: Rc::clone(&captured) }), captured)
    }
}

/// The real host.
struct Below(Rc<RefCell<Base>>);

impl Below {
    fn call(&self, request: Request) -> Result<Reply> {
        self.0.borrow_mut().host.call(request)
    }
}

struct Run {
    base: Rc<RefCell<Base>>,
    files: Files,
    input_taken: usize,
    captured: Rc<RefCell<Captured>>,
}

impl Run {
    fn read_input(&mut self, length: usize) -> Result<Reply> {
        let base = &mut *self.base.borrow_mut();
        if self.input_taken == base.input.len() && !base.has_input_ended {
            let bytes = ask!(base.host, Request::ReadInput(length), Reply::Bytes(bytes) => bytes)?;
            base.has_input_ended = bytes.is_empty();
            base.input.extend(&*bytes);
        }
        let bytes = &base.input[self.input_taken..base.input.len().min(self.input_taken + length)];
        self.input_taken += bytes.len();
        Ok(Reply::Bytes(Bytes::copy(bytes)))
    }

    fn write_output(&mut self, stream: Stream, bytes: &[u8]) -> Result<Reply> {
        let Captured { output, error } = &mut *self.captured.borrow_mut();
        let kept = if stream == Stream::Error { error } else { output };
        require(kept.len() + bytes.len() <= LONGEST_OUTPUT, Errno::ENOSPC)?;
        kept.extend(bytes);
        Ok(Reply::Number(bytes.len() as u64))
    }
}

impl Host for Run {
    fn call(&mut self, request: Request) -> Result<Reply> {
        let (files, done) = (&mut self.files, |()| Reply::Done);
        match request {
            Request::Metadata(target) => files.metadata(target).map(Reply::Metadata),
            Request::ReadLink(path) => files.read_link(path),
            Request::List(path) => files.list(path).map(|entries| Reply::Entries(entries.into())),
            Request::Open { path, create, .. } => files.open(path, create),
            Request::Read { file, offset, length } => files.read(file, offset, length),
            Request::Contents(file) => files.contents(file),
            Request::Write { file, offset, bytes } => files.write(file, offset, bytes).map(Reply::Number),
            Request::Resize { file, length } => files.resize(file, length).map(done),
            Request::Close(file) => files.close(file).map(done),
            Request::SetMode(target, mode) => files.set_mode(target, mode).map(done),
            Request::MakeDirectory { path, mode } => files.make_directory(path, mode).map(done),
            Request::MakeSymlink { path, text } => files.make_symlink(path, text).map(done),
            Request::Link { from, to } => files.link(from, to).map(done),
            Request::Rename { from, to } => files.rename(from, to).map(done),
            Request::Remove { path, .. } => files.remove(path).map(done),
            Request::MakeTemporaryFolder => files.make_temporary_folder().map(Reply::Path),
            Request::MakeNamelessFile => Ok(files.make_nameless_file()),
            Request::ReadInput(length) => self.read_input(length),
            Request::WriteOutput(stream, bytes) => self.write_output(stream, bytes),
            Request::Window(_) | Request::SetTerminalMode(..) => Err(Errno::ENOTTY),
            Request::FindLock { .. } => Ok(Reply::Lock(None)),
            Request::TakeSignals => Ok(Reply::Signals(Vec::new())),
            // No signal will come to end this wait.
            Request::Wait { input: false, sockets: [], nanoseconds: None } => Err(Errno::EDEADLK),
            // The kernel remembers the times that the guest sets, and nobody else can see these files.
            Request::SetTimes { .. }
            | Request::Sync(_)
            | Request::Lock { .. }
            | Request::CloseOutput
            | Request::Suspend
            | Request::Finish => Ok(Reply::Done),
            Request::RealPath(_)
            | Request::Wait { .. }
            | Request::Entropy
            | Request::Now
            | Request::MakeSocket { .. }
            | Request::Socket(..) => self.base.borrow_mut().host.call(request),
        }
    }
}
