//! The standard streams. To the guest each is a terminal or else a pipe, whatever it is on the host.
//!
//! Piped input must not depend on how the other side happened to split its writes. So a read takes exactly one line,
//! or less if that is all that was asked for or all that there is, and the guest's time stands still while it waits.
//! So do all its threads. They get to finish what they can first, since the other side may be waiting for their answer.

use std::collections::VecDeque;

use super::flags::{O_RDONLY, O_WRONLY};
use super::{FileKind, OpenFile, events};
use crate::clock::SECOND;
use crate::errno::Result;
use crate::host::{Reply, Request, Stream, ask};
use crate::kernel::Kernel;
use crate::process::Thread;
use crate::table::Id;
use crate::terminal::Terminal;
use crate::wait::{Channel, Outcome, Wait};
use crate::{Errno, Signal};

/// How long a line `poll` waits for.
const POLLED_LINE: usize = 4096;

/// How long a reader of piped input waits for the other threads to fall asleep. Some never do, so each time that
/// it gives up it is half as patient, and below the minimum it does not wait at all.
const PATIENCE: u64 = SECOND;
const LEAST_PATIENCE: u64 = SECOND / 50;

/// Runtimes such as Go's take short sleeps while they hand work from thread to thread, so a reader waits out those
/// that end this soon after it began. This too is halved for threads that go on doing that.
const SLEEP_ALLOWED: u64 = SECOND / 8;

#[derive(Clone)]
pub(crate) struct Console {
    pub terminal: Id<Terminal>,
    /// For each stream, once the host has been asked.
    is_terminal: [Option<bool>; 3],
    /// Whether even piped input is taken as it comes.
    is_live: bool,
    /// Whether the user has asked to suspend the run.
    pub was_told_to_stop: bool,
    /// Whether a signal that usually ends a program has come from outside.
    pub was_told_to_end: bool,
    /// How many bytes have been written to standard output and standard error.
    pub output_length: u64,
    /// Piped input that has come from the host and not yet gone to the guest.
    unread: VecDeque<u8>,
    ended: bool,
    /// Whether the guest has seen a part of the next line, or the end of the input, so that more needs no waiting.
    pub(super) is_line_begun: bool,
    patience: u64,
    sleep_allowed: u64,
}

impl Console {
    pub fn new(terminal: Id<Terminal>, is_live: bool) -> Console {
        Console {
            terminal,
            is_terminal: [None; 3],
            is_live,
            was_told_to_stop: false,
            output_length: 0,
            unread: VecDeque::new(),
            ended: false,
            is_line_begun: false,
            patience: PATIENCE,
            sleep_allowed: SLEEP_ALLOWED,
            was_told_to_end: false,
        }
    }

    pub fn is_known_terminal(&self, stream: Stream) -> bool {
        self.is_terminal[stream as usize] == Some(true)
    }

    pub fn is_known_to_be_timed(&self) -> bool {
        self.is_live || self.is_known_terminal(Stream::Input)
    }
}

const FOR_INPUT: Wait = Wait { input: true, ..Wait::on(Channel::Nothing) };

impl Kernel {
    /// Gives the current process its descriptors 0, 1 and 2.
    pub fn open_streams(&mut self) {
        let streams = [
            (Stream::Input, O_RDONLY, "stdin"),
            (Stream::Output, O_WRONLY, "stdout"),
            (Stream::Error, O_WRONLY, "stderr"),
        ];
        for (stream, access, name) in streams {
            let file = self.files.insert(OpenFile::new(FileKind::Stream(stream), access, None, self.pipe_status(name)));
            self.install(stream as i32, file, false);
        }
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
        self.console.is_live || self.is_terminal(Stream::Input)
    }

    /// Whether the current call may stop the machine until a line of piped input comes.
    pub(super) fn may_await_input(&mut self) -> bool {
        let is_alone = !self.scheduler.has_others_ready() && self.scheduler.asleep.is_empty();
        let is_due = is_alone || self.thread().call.has_input_turn || self.console.patience < LEAST_PATIENCE;
        self.console.is_line_begun || is_due && self.first_exit.is_none()
    }

    fn first_reader(&self) -> Option<Id<Thread>> {
        self.scheduler.asleep.iter().copied().find(|&thread| self.wait_of(thread).is_some_and(|wait| wait.input))
    }

    /// All threads are asleep, and one of them wants piped input.
    pub fn serve_idle_reader(&mut self) {
        let started = self.first_reader().map_or(0, |reader| self.threads[reader].call.started);
        self.console.patience = PATIENCE;
        match self.next_wake_up() {
            Some(time) if time <= started + self.console.sleep_allowed => return self.clock.skip_to(time),
            Some(time) if time <= self.clock.now() + self.console.sleep_allowed => self.console.sleep_allowed /= 2,
            _ => {}
        }
        self.give_input_turn();
    }

    /// Wakes the thread that has waited longest to read piped input.
    fn give_input_turn(&mut self) {
        if let Some(reader) = self.first_reader() {
            self.threads[reader].call.has_input_turn = true;
            self.wake_if(|thread| thread.call.has_input_turn);
        }
    }

    pub fn serve_starved_reader(&mut self) {
        let deadline = self.first_reader().map(|reader| self.threads[reader].call.started + self.console.patience);
        if self.is_past(deadline) && !self.console.is_known_to_be_timed() {
            self.console.patience /= 2;
            self.give_input_turn();
        }
    }

    pub(super) fn read_input(&mut self, length: usize, flags: u32) -> Outcome<Vec<u8>> {
        if !self.is_input_timed() {
            if !self.may_await_input() {
                return Err(self.block(FOR_INPUT));
            }
            let count = self.await_line(length)?;
            let bytes: Vec<u8> = self.console.unread.drain(..count).collect();
            self.console.is_line_begun = !bytes.ends_with(b"\n");
            return Ok(bytes);
        }
        if self.is_terminal(Stream::Input) {
            self.require_foreground(self.console.terminal, Signal::SIGTTIN)?;
        }
        if self.is_anything_typed()? {
            return Ok(self.wait_on_host(|host| host.bytes(Request::ReadInput(length)))?.to_vec());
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
        let count = self.wait_on_host(|host| host.number(Request::WriteOutput(stream, bytes)))?;
        self.console.output_length += count;
        Ok(count as usize)
    }

    /// Closes the host's standard output once no open file leads to it. A terminal is still needed for `/dev/tty`.
    pub(super) fn leave_output(&mut self) -> Result<()> {
        let is_open = self.files.values().any(|file| matches!(file.kind, FileKind::Stream(Stream::Output)));
        if is_open || self.is_terminal(Stream::Output) { Ok(()) } else { self.host.perform(Request::CloseOutput) }
    }

    /// What `poll` reports for standard input. Piped input shows only once it has been waited for.
    pub(super) fn input_events(&mut self, wait: &mut Wait) -> Outcome<u16> {
        if self.is_input_timed() {
            wait.input = true;
            let writable = self.is_terminal(Stream::Input);
            return Ok(events::those([(events::WRITABLE, writable), (events::READABLE, self.is_anything_typed()?)]));
        }
        wait.input = !self.console.is_line_begun;
        if wait.input {
            return Ok(0);
        }
        Ok(if self.await_line(POLLED_LINE)? > 0 { events::READABLE } else { events::HUNG_UP })
    }

    /// How many bytes of input the next read would take.
    pub fn waiting_input(&mut self) -> Outcome<usize> {
        if self.is_input_timed() { Ok(self.is_anything_typed()?.into()) } else { self.await_line(POLLED_LINE) }
    }

    fn is_anything_typed(&mut self) -> Result<bool> {
        let request = Request::Wait { input: true, sockets: &[], nanoseconds: Some(0) };
        ask!(self.host, request, Reply::Woken { input, .. } => input)
    }

    /// Waits for a newline, `limit` bytes or the end of the input, and returns how many bytes that is.
    fn await_line(&mut self, limit: usize) -> Outcome<usize> {
        let mut searched = 0;
        loop {
            let Console { unread, ended, .. } = &self.console;
            let available = unread.len().min(limit);
            if let Some(index) = unread.range(searched..available).position(|&byte| byte == b'\n') {
                return Ok(searched + index + 1);
            }
            if available == limit || *ended {
                return Ok(available);
            }
            searched = available;
            // Never more than was asked for: the rest may be meant for whoever reads the stream after mini64.
            let bytes = self.wait_on_host(|host| host.bytes(Request::ReadInput(limit - available)))?;
            self.console.ended = bytes.is_empty();
            self.console.unread.extend(&*bytes);
        }
    }
}
