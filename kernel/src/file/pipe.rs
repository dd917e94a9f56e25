//! Pipes: a bounded queue of bytes inside the kernel.

use std::collections::VecDeque;

use super::flags::{O_RDONLY, O_WRONLY, reads, writes};
use super::{FileKind, OpenFile, events};
use crate::Errno;
use crate::errno::Result;
use crate::fs::{Status, mode};
use crate::kernel::Kernel;
use crate::process::USER;
use crate::table::Id;

/// A write of up to this many bytes is never split.
const ATOMIC_SIZE: usize = 4096;

#[derive(Clone)]
pub(crate) struct Pipe {
    bytes: VecDeque<u8>,
    pub capacity: usize,
    readers: u32,
    writers: u32,
}

impl Pipe {
    pub const DEFAULT_CAPACITY: usize = 64 << 10;

    /// Counts a file that was opened on this pipe with `flags`.
    pub(super) fn join(&mut self, flags: u32) {
        self.readers += u32::from(reads(flags));
        self.writers += u32::from(writes(flags));
    }

    pub fn waiting_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// `EAGAIN` means that the reader must wait.
    pub(super) fn read(&mut self, length: usize) -> Result<Vec<u8>> {
        if self.bytes.is_empty() && self.writers > 0 {
            return Err(Errno::EAGAIN);
        }
        Ok(self.bytes.drain(..length.min(self.bytes.len())).collect())
    }

    /// Takes as much as fits. `EAGAIN` means that the writer must wait.
    pub(super) fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        let count = bytes.len().min(self.room());
        if self.readers == 0 {
            return Err(Errno::EPIPE);
        }
        if count == 0 || count < bytes.len() && bytes.len() <= ATOMIC_SIZE {
            return Err(Errno::EAGAIN);
        }
        self.bytes.extend(&bytes[..count]);
        Ok(count)
    }

    /// What `poll` reports for an end that was opened with `flags`.
    pub(super) fn events(&self, flags: u32) -> u16 {
        let conditions = [
            (events::READABLE, reads(flags) && !self.bytes.is_empty()),
            (events::HUNG_UP, reads(flags) && self.writers == 0),
            (events::WRITABLE, writes(flags) && self.room() >= ATOMIC_SIZE),
            (events::ERROR, writes(flags) && self.readers == 0),
        ];
        conditions.into_iter().filter(|&(_, holds)| holds).map(|(event, _)| event).sum()
    }

    fn room(&self) -> usize {
        self.capacity.saturating_sub(self.bytes.len())
    }
}

/// The status of the pipe that is called `name`.
pub(super) fn status(name: &str) -> Status {
    Status::simulated(name.as_bytes(), mode::PIPE | 0o600, USER)
}

impl Kernel {
    /// A new pipe's two ends, the reading one first.
    pub fn new_pipe(&mut self, flags: u32) -> [Id<OpenFile>; 2] {
        let id = self.pipes.insert(Pipe {
            bytes: VecDeque::new(),
            capacity: Pipe::DEFAULT_CAPACITY,
            readers: 1,
            writers: 1,
        });
        let status = status(&id.number().to_string());
        [O_RDONLY, O_WRONLY]
            .map(|access| self.files.insert(OpenFile::new(FileKind::Pipe(id), access | flags, None, status)))
    }

    pub(super) fn leave_pipe(&mut self, id: Id<Pipe>, flags: u32) {
        let pipe = &mut self.pipes[id];
        pipe.readers -= u32::from(reads(flags));
        pipe.writers -= u32::from(writes(flags));
        if pipe.readers + pipe.writers == 0 {
            self.pipes.remove(id);
        }
    }
}
