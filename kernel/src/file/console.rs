//! The standard streams. To the guest each is a terminal, a regular file or closed if it is so on the host, and else
//! a pipe.

use super::flags::{O_APPEND, O_LARGEFILE, O_RDONLY, O_RDWR, O_WRONLY};
use super::piped_input::PipedInput;
use super::{FileKind, HostFile, OpenFile, events};
use crate::errno::Result;
use crate::host::{Redirection, Reply, Request, Stream, ask};
use crate::kernel::Kernel;
use crate::table::Id;
use crate::terminal::Terminal;
use crate::wait::{Channel, Outcome, Wait};
use crate::{Config, Errno, Path, Signal};

#[derive(Clone)]
pub(crate) struct Console {
    pub terminal: Id<Terminal>,
    /// For each stream, once the host has been asked.
    is_terminal: [Option<bool>; 3],
    /// Whether the user has asked to suspend the run.
    pub was_told_to_stop: bool,
    /// Whether a signal that usually ends a program has come from outside.
    pub was_told_to_end: bool,
    /// How many bytes have been written to standard output and standard error.
    pub output_length: u64,
    pub(super) piped: PipedInput,
}

impl Console {
    pub fn new(terminal: Id<Terminal>, config: &Config) -> Console {
        Console {
            terminal,
            is_terminal: [None; 3],
            was_told_to_stop: false,
            was_told_to_end: false,
            output_length: 0,
            piped: PipedInput::new(config),
        }
    }

    pub fn is_known_terminal(&self, stream: Stream) -> bool {
        self.is_terminal[stream as usize] == Some(true)
    }

    pub fn is_known_to_be_timed(&self) -> bool {
        self.piped.is_timed() || self.is_known_terminal(Stream::Input)
    }
}

pub(super) const FOR_INPUT: Wait = Wait { input: true, ..Wait::on(Channel::Nothing) };

impl Kernel {
    /// Gives the current process its descriptors 0, 1 and 2.
    pub fn open_streams(&mut self) {
        let streams = [
            (Stream::Input, O_RDONLY, "stdin"),
            (Stream::Output, O_WRONLY, "stdout"),
            (Stream::Error, O_WRONLY, "stderr"),
        ];
        for (stream, access, name) in streams {
            let file = match ask!(self.host, Request::OpenStream(stream), Reply::Redirected(found) => found) {
                Ok(redirection) => self.redirected_file(stream, redirection),
                Err(Errno::EBADF) => continue,
                Err(_) => OpenFile::new(FileKind::Stream(stream), access, None, self.pipe_status(name)),
            };
            let id = self.files.insert(file);
            self.install(stream as i32, id, false);
        }
    }

    fn redirected_file(&mut self, stream: Stream, redirection: Redirection) -> OpenFile {
        let Redirection { file: handle, metadata, read, write, append } = redirection;
        let access = match (read, write) {
            (true, true) => O_RDWR,
            (false, true) => O_WRONLY,
            (_, false) => O_RDONLY,
        };
        let flags = access | O_LARGEFILE | if append { O_APPEND } else { 0 };
        let file = HostFile { handle, identity: metadata.identity, stream: Some(stream) };
        OpenFile::new(FileKind::Regular(file), flags, None, self.fs.host_status(&Path::ROOT, &metadata))
    }

    pub fn is_terminal(&mut self, stream: Stream) -> bool {
        *self.console.is_terminal[stream as usize]
            .get_or_insert_with(|| self.host.call(Request::Window(stream)).is_ok())
    }

    /// Whether `/dev/tty` can be opened.
    pub(super) fn has_terminal(&mut self) -> bool {
        self.is_terminal(Stream::Input) && (self.is_terminal(Stream::Output) || self.is_terminal(Stream::Error))
    }

    /// Whether the guest's time goes on while it waits for input, and it can tell when the input comes.
    pub fn is_input_timed(&mut self) -> bool {
        self.console.piped.is_timed() || self.is_terminal(Stream::Input)
    }

    pub(super) fn read_input(&mut self, length: usize, flags: u32) -> Outcome<Vec<u8>> {
        if !self.is_terminal(Stream::Input) {
            return self.read_piped(length, flags);
        }
        self.require_foreground(self.console.terminal, Signal::SIGTTIN)?;
        if self.has_input_arrived()? {
            return Ok(self.ask_interruptibly(|host| host.bytes(Request::ReadInput(length)))?.to_vec());
        }
        self.await_typing(self.terminals[self.console.terminal].settings.patience(), flags, FOR_INPUT)
    }

    pub(super) fn write_output(&mut self, stream: Stream, bytes: &[u8]) -> Outcome<usize> {
        let stream = match stream {
            // This is `/dev/tty`, or else a pipe's wrong end.
            Stream::Input if !self.has_terminal() => return Err(Errno::EBADF.into()),
            Stream::Input if self.is_terminal(Stream::Error) => Stream::Error,
            Stream::Input => Stream::Output,
            stream => stream,
        };
        if self.console.is_known_terminal(stream) {
            self.require_right_to_write(self.console.terminal)?;
        }
        self.write_stream(stream, bytes)
    }

    pub(super) fn write_stream(&mut self, stream: Stream, bytes: &[u8]) -> Outcome<usize> {
        let count = self.ask_interruptibly(|host| host.number(Request::WriteOutput(stream, bytes)))?;
        self.console.output_length += count;
        Ok(count as usize)
    }

    /// Closes the host's standard output once no open file leads to it. A terminal is still needed for `/dev/tty`.
    pub(super) fn leave_output(&mut self) -> Result<()> {
        let is_open = self.files.values().any(|file| matches!(file.kind, FileKind::Stream(Stream::Output)));
        if is_open || self.is_terminal(Stream::Output) { Ok(()) } else { self.host.perform(Request::CloseOutput) }
    }

    /// What `poll` reports for standard input.
    pub(super) fn input_events(&mut self, wait: &mut Wait) -> Outcome<u16> {
        if !self.is_terminal(Stream::Input) {
            return self.piped_events(wait);
        }
        wait.input = true;
        Ok(events::those([(events::WRITABLE, true), (events::READABLE, self.has_input_arrived()?)]))
    }

    /// How many bytes of input the next read would take.
    pub fn waiting_input(&mut self) -> Outcome<usize> {
        if self.is_terminal(Stream::Input) { Ok(self.has_input_arrived()?.into()) } else { self.waiting_piped() }
    }

    pub(super) fn has_input_arrived(&mut self) -> Result<bool> {
        let request = Request::Wait { input: true, sockets: &[], nanoseconds: Some(0) };
        ask!(self.host, request, Reply::Woken { input, .. } => input)
    }
}
