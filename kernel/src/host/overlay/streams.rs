//! The standard streams of one of several runs: each reads the same input, and its output is kept apart.

use std::cell::RefCell;
use std::rc::Rc;

use super::Below;
use crate::Errno;
use crate::errno::{Result, require};
use crate::host::{Bytes, Handle, Host, Redirection, Reply, Request, Stream, ask};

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

/// As much of the real piped input as any run has asked for.
#[derive(Default)]
pub(super) struct RecordedInput {
    bytes: Vec<u8>,
    has_ended: bool,
}

pub(super) struct Streams {
    below: Below,
    input: Rc<RefCell<RecordedInput>>,
    /// Standard input, if it is a regular file. Its real offset never moves.
    input_file: Option<Handle>,
    input_offset: u64,
    captured: Rc<RefCell<Captured>>,
}

impl Streams {
    pub fn new(below: Below, input: Rc<RefCell<RecordedInput>>, captured: Rc<RefCell<Captured>>) -> Streams {
        Streams { below, input, input_file: None, input_offset: 0, captured }
    }

    fn open_input(&mut self) -> Result<Reply> {
        let found = ask!(self.below, Request::OpenStream(Stream::Input), Reply::Redirected(found) => found)?;
        self.input_offset = ask!(self.below, Request::Seek(Stream::Input, None), Reply::Number(offset) => offset)?;
        self.input_file = Some(found.file);
        Ok(Reply::Redirected(Redirection { write: false, ..found }))
    }

    fn read_input(&mut self, length: usize) -> Result<Bytes> {
        let offset = self.input_offset;
        if let Some(file) = self.input_file {
            return ask!(self.below, Request::Read { file, offset, length }, Reply::Bytes(bytes) => bytes);
        }
        if !self.has_recorded_input() {
            let bytes = ask!(self.below, Request::ReadInput(length), Reply::Bytes(bytes) => bytes)?;
            let input = &mut *self.input.borrow_mut();
            input.has_ended = bytes.is_empty();
            input.bytes.extend(&*bytes);
        }
        let rest = &self.input.borrow().bytes[offset as usize..];
        Ok(Bytes::copy(&rest[..length.min(rest.len())]))
    }

    fn has_recorded_input(&self) -> bool {
        let input = self.input.borrow();
        self.input_offset < input.bytes.len() as u64 || input.has_ended
    }

    fn write_output(&mut self, stream: Stream, bytes: &[u8]) -> Result<Reply> {
        let Captured { output, error } = &mut *self.captured.borrow_mut();
        let kept = if stream == Stream::Error { error } else { output };
        require(kept.len() + bytes.len() <= LONGEST_OUTPUT, Errno::ENOSPC)?;
        kept.extend(bytes);
        Ok(Reply::Number(bytes.len() as u64))
    }
}

impl Host for Streams {
    fn call(&mut self, request: Request) -> Result<Reply> {
        match request {
            Request::OpenStream(Stream::Input) => self.open_input(),
            Request::OpenStream(_) => Err(Errno::ESPIPE),
            Request::Seek(_, offset) => {
                self.input_offset = offset.unwrap_or(self.input_offset);
                Ok(Reply::Number(self.input_offset))
            }
            Request::ReadInput(length) => {
                let bytes = self.read_input(length)?;
                self.input_offset += bytes.len() as u64;
                Ok(Reply::Bytes(bytes))
            }
            Request::WriteOutput(stream, bytes) => self.write_output(stream, bytes),
            Request::Wait { input: true, .. } if self.has_recorded_input() => {
                Ok(Reply::Woken { input: true, waited: 0 })
            }
            // No signal will come to end this wait.
            Request::Wait { input: false, sockets: [], nanoseconds: None } => Err(Errno::EDEADLK),
            Request::TakeSignals => Ok(Reply::Signals(Vec::new())),
            Request::Window(_) | Request::SetTerminalMode(..) => Err(Errno::ENOTTY),
            Request::Lock { .. } | Request::CloseOutput | Request::Suspend | Request::Finish => Ok(Reply::Done),
            _ => self.below.call(request),
        }
    }
}
