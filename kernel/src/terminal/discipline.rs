//! The line discipline: what a terminal does between the keys and the program. It edits lines, echoes them, and turns
//! some keys into signals.

use std::collections::VecDeque;

use super::settings::{Flag, Key, Settings};
use crate::Signal;

/// A line can have this many bytes before its end, and this many more can wait to be read.
const INPUT_CAPACITY: usize = 4095;
const OUTPUT_CAPACITY: usize = 64 << 10;

const SIGNAL_KEYS: [(Key, Signal); 3] =
    [(Key::Interrupt, Signal::SIGINT), (Key::Quit, Signal::SIGQUIT), (Key::Suspend, Signal::SIGTSTP)];

#[derive(Clone, Default)]
pub(crate) struct Discipline {
    /// The line that is being edited.
    line: Vec<u8>,
    /// Finished lines, or raw keys. An empty one is an end of file.
    input: VecDeque<Vec<u8>>,
    unread: usize,
    /// What is to be shown.
    pub output: VecDeque<u8>,
}

impl Discipline {
    pub fn has_room_for_keys(&self) -> bool {
        self.unread < INPUT_CAPACITY
    }

    pub fn has_room_for_output(&self) -> bool {
        self.output.len() < OUTPUT_CAPACITY
    }

    pub fn has_input(&self) -> bool {
        !self.input.is_empty()
    }

    pub fn unread(&self) -> usize {
        self.input.iter().map(Vec::len).sum()
    }

    pub fn discard_input(&mut self) {
        (self.line, self.input, self.unread) = Default::default();
    }

    /// Follows a change of settings: without line editing, an unfinished line can be read.
    pub fn adapt(&mut self, settings: &Settings) {
        if !settings.has(Flag::LINES) && !self.line.is_empty() {
            self.finish_line();
        }
    }

    pub fn show(&mut self, byte: u8, settings: &Settings) {
        if byte == b'\n' && settings.has(Flag::PROCESS_OUTPUT) && settings.has(Flag::NEWLINE_RETURNS) {
            self.output.push_back(b'\r');
        }
        self.output.push_back(byte);
    }

    /// Takes one key, and returns the signal that it stands for.
    pub fn press(&mut self, byte: u8, settings: &Settings) -> Option<Signal> {
        let byte = match byte {
            b'\r' if settings.has(Flag::IGNORE_RETURN) => return None,
            b'\r' if settings.has(Flag::RETURN_TO_NEWLINE) => b'\n',
            b'\n' if settings.has(Flag::NEWLINE_TO_RETURN) => b'\r',
            _ => byte,
        };
        let signal = SIGNAL_KEYS.iter().find(|&&(key, _)| settings.has(Flag::SIGNALS) && settings.is_key(key, byte));
        if signal.is_some() && !settings.has(Flag::KEEP_INPUT_ON_SIGNAL) {
            self.discard_input();
        }
        if signal.is_some() {
            self.echo(byte, settings);
        } else if settings.has(Flag::LINES) {
            self.edit(byte, settings);
        } else {
            self.echo(byte, settings);
            self.line.push(byte);
            self.finish_line();
        }
        signal.map(|&(_, signal)| signal)
    }

    fn edit(&mut self, byte: u8, settings: &Settings) {
        let is = |key| settings.is_key(key, byte);
        let ends_line = byte == b'\n' || is(Key::EndOfLine);
        if is(Key::Erase) {
            self.erase(self.line.len().saturating_sub(1), settings);
        } else if is(Key::EraseWord) {
            let space = self.line.trim_ascii_end().iter().rposition(u8::is_ascii_whitespace);
            self.erase(space.map_or(0, |space| space + 1), settings);
        } else if is(Key::Kill) {
            self.erase(0, settings);
        } else if is(Key::EndOfFile) {
            self.finish_line();
        } else if ends_line || self.line.len() < INPUT_CAPACITY {
            self.echo(byte, settings);
            self.line.push(byte);
            if ends_line {
                self.finish_line();
            }
        }
    }

    fn erase(&mut self, kept: usize, settings: &Settings) {
        let erased = self.line.drain(kept..).count();
        if settings.has(Flag::ECHO) && self.has_room_for_output() {
            self.output.extend(b"\x08 \x08".repeat(erased));
        }
    }

    fn echo(&mut self, byte: u8, settings: &Settings) {
        let is_shown = settings.has(Flag::ECHO) || byte == b'\n' && settings.has(Flag::ECHO_NEWLINE);
        if !is_shown || !self.has_room_for_output() {
            return;
        }
        if byte.is_ascii_control() && !b"\t\n".contains(&byte) && settings.has(Flag::ECHO_CONTROL_KEYS) {
            self.output.extend([b'^', byte ^ 0x40]);
        } else {
            self.show(byte, settings);
        }
    }

    fn finish_line(&mut self) {
        self.unread += self.line.len().max(1);
        self.input.push_back(std::mem::take(&mut self.line));
    }

    /// Up to `length` bytes, but no more than one line if lines are being edited.
    pub fn read(&mut self, length: usize, settings: &Settings) -> Vec<u8> {
        let mut bytes = Vec::new();
        while let Some(next) = self.input.front_mut().filter(|_| bytes.len() < length) {
            let count = next.len().min(length - bytes.len());
            bytes.extend(next.drain(..count));
            self.unread -= count.max(1);
            if next.is_empty() {
                self.input.pop_front();
            }
            if settings.has(Flag::LINES) {
                break;
            }
        }
        bytes
    }
}
