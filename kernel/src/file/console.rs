//! The standard streams. To the guest each is a terminal or else a pipe, whatever it is on the host.
//!
//! Piped input must not depend on how the other side happened to split its writes. So a read takes exactly one line,
//! or less if that is all that was asked for or all that there is, and the guest's time stands still while it waits.

use std::collections::VecDeque;

use super::flags::{O_RDONLY, O_WRONLY};
use super::{FileKind, OpenFile, events, pipe};
use crate::Errno;
use crate::clock::SECOND;
use crate::errno::Result;
use crate::host::{Reply, Request, Stream, TerminalMode, ask};
use crate::kernel::Kernel;
use crate::wait::{Outcome, Wait};

/// How long a line `poll` waits for.
const POLLED_LINE: usize = 4096;

/// A terminal's settings: Linux's `struct termios2`, whose start is `struct termios`.
#[derive(Clone, Copy)]
pub(crate) struct Settings(pub [u8; 44]);

impl Settings {
    const INPUT_FLAGS: usize = 0;
    const OUTPUT_FLAGS: usize = 4;
    const LOCAL_FLAGS: usize = 12;
    const CONTROL_CHARACTERS: usize = 17;
    const VTIME: usize = Self::CONTROL_CHARACTERS + 5;
    const VMIN: usize = Self::CONTROL_CHARACTERS + 6;

    fn mode(&self) -> TerminalMode {
        let has = |field: usize, bit: u16| u16::from_le_bytes([self.0[field], self.0[field + 1]]) & bit != 0;
        TerminalMode {
            signals: has(Self::LOCAL_FLAGS, 0x1),
            lines: has(Self::LOCAL_FLAGS, 0x2),
            echo: has(Self::LOCAL_FLAGS, 0x8),
            translate_input: has(Self::INPUT_FLAGS, 0x100),
            flow_control: has(Self::INPUT_FLAGS, 0x400),
            translate_output: has(Self::OUTPUT_FLAGS, 0x1),
        }
    }

    /// How long a read waits before it returns nothing, if it ever does.
    fn patience(&self) -> Option<u64> {
        (!self.mode().lines && self.0[Self::VMIN] == 0).then(|| u64::from(self.0[Self::VTIME]) * (SECOND / 10))
    }
}

impl Default for Settings {
    /// Those of a new Linux terminal: lines are edited and echoed, at 38,400 baud.
    fn default() -> Settings {
        let (flags, speeds) = ([0x500u32, 0x5, 0xbf, 0x8a3b].map(u32::to_le_bytes), [38_400u32.to_le_bytes(); 2]);
        let characters = b"\0\x03\x1c\x7f\x15\x04\0\x01\0\x11\x13\x1a\0\x12\x0f\x17\x16\0\0\0";
        let bytes = [flags.as_flattened(), characters, speeds.as_flattened()].concat();
        Settings(std::array::from_fn(|index| bytes[index]))
    }
}

#[derive(Clone, Default)]
pub(crate) struct Console {
    /// For each stream, once the host has been asked.
    is_terminal: [Option<bool>; 3],
    pub settings: Settings,
    /// Piped input that has come from the host and not yet gone to the guest.
    unread: VecDeque<u8>,
    ended: bool,
}

impl Kernel {
    /// Gives the current process its descriptors 0, 1 and 2.
    pub fn open_streams(&mut self) {
        let streams = [
            (Stream::Input, O_RDONLY, "stdin"),
            (Stream::Output, O_WRONLY, "stdout"),
            (Stream::Error, O_WRONLY, "stderr"),
        ];
        for (stream, access, name) in streams {
            let file = self.files.insert(OpenFile::new(FileKind::Stream(stream), access, None, pipe::status(name)));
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

    pub fn change_terminal(&mut self, stream: Stream, settings: Settings) -> Result<()> {
        self.console.settings = settings;
        self.host.perform(Request::SetTerminalMode(stream, settings.mode()))
    }

    pub(super) fn read_input(&mut self, length: usize, may_wait: bool) -> Outcome<Vec<u8>> {
        if !self.is_terminal(Stream::Input) {
            let count = self.await_line(length)?;
            return Ok(self.console.unread.drain(..count).collect());
        }
        if self.is_anything_typed()? {
            return Ok(self.wait_on_host(|host| host.bytes(Request::ReadInput(length)))?.to_vec());
        }
        let until = self.console.settings.patience().map(|patience| self.call_started() + patience);
        match until {
            Some(until) if until <= self.clock.now() => Ok(Vec::new()),
            _ if may_wait => Err(self.block(Wait { until, terminal: true, ..Wait::RESTARTING })),
            _ => Err(Errno::EAGAIN.into()),
        }
    }

    pub(super) fn write_output(&mut self, stream: Stream, bytes: &[u8]) -> Outcome<usize> {
        let stream = match stream {
            // This is `/dev/tty`, or else a pipe's wrong end.
            Stream::Input if !self.has_terminal() => return Err(Errno::EBADF.into()),
            Stream::Input if self.is_terminal(Stream::Error) => Stream::Error,
            Stream::Input => Stream::Output,
            stream => stream,
        };
        Ok(self.wait_on_host(|host| host.number(Request::WriteOutput(stream, bytes)))? as usize)
    }

    /// Closes the host's standard output once no open file leads to it. A terminal is still needed for `/dev/tty`.
    pub(super) fn leave_output(&mut self) -> Result<()> {
        let is_open = self.files.values().any(|file| matches!(file.kind, FileKind::Stream(Stream::Output)));
        if is_open || self.is_terminal(Stream::Output) { Ok(()) } else { self.host.perform(Request::CloseOutput) }
    }

    /// What `poll` reports for standard input.
    pub(super) fn input_events(&mut self) -> Outcome<u16> {
        Ok(match self.is_terminal(Stream::Input) {
            true => events::WRITABLE | (u16::from(self.is_anything_typed()?) * events::READABLE),
            false if self.await_line(POLLED_LINE)? > 0 => events::READABLE,
            false => events::HUNG_UP,
        })
    }

    /// How many bytes of input the next read would take.
    pub fn waiting_input(&mut self) -> Outcome<usize> {
        if self.is_terminal(Stream::Input) {
            Ok(self.is_anything_typed()?.into())
        } else {
            self.await_line(POLLED_LINE)
        }
    }

    fn is_anything_typed(&mut self) -> Result<bool> {
        ask!(self.host, Request::Wait { input: true, nanoseconds: Some(0) }, Reply::Woken { input, .. } => input)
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
