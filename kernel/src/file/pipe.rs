//! Pipes: a bounded queue of bytes inside the kernel.

use std::collections::VecDeque;
use std::io::Read;

use super::flags::{O_NONBLOCK, O_RDONLY, O_WRONLY, reads, writes};
use super::{FileKind, OpenFile, events};
use crate::Errno;
use crate::errno::{Result, require};
use crate::fs::{Status, mode};
use crate::host::Identity;
use crate::kernel::Kernel;
use crate::table::Id;
use crate::wait::{Channel, Outcome, Wait};

/// A write of up to this many bytes is never split.
const ATOMIC_SIZE: usize = 4096;

#[derive(Clone)]
pub(crate) struct Pipe {
    bytes: VecDeque<u8>,
    pub capacity: usize,
    readers: u32,
    writers: u32,
    /// How often it has been opened for reading, and for writing.
    openings: [u64; 2],
    /// The file that is its name, if it has one.
    name: Option<Identity>,
}

impl Pipe {
    pub const DEFAULT_CAPACITY: usize = 64 << 10;

    fn new(name: Option<Identity>) -> Pipe {
        Pipe {
            bytes: VecDeque::new(),
            capacity: Pipe::DEFAULT_CAPACITY,
            readers: 0,
            writers: 0,
            openings: [0; 2],
            name,
        }
    }

    pub fn openings_of_other_end(&self, flags: u32) -> u64 {
        self.openings[usize::from(reads(flags))]
    }

    /// Whether the other end is open, or has been opened more than `openings` times.
    pub fn has_met(&self, flags: u32, openings: u64) -> bool {
        self.readers > 0 && self.writers > 0 || self.openings_of_other_end(flags) > openings
    }

    pub fn waiting_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// What `poll` reports for an end that was opened with `flags`.
    pub(super) fn events(&self, flags: u32) -> u16 {
        events::those([
            (events::READABLE, reads(flags) && !self.bytes.is_empty()),
            (events::HUNG_UP, reads(flags) && self.writers == 0 && self.openings[1] > 0),
            (events::WRITABLE, writes(flags) && self.room() >= ATOMIC_SIZE),
            (events::ERROR, writes(flags) && self.readers == 0),
        ])
    }

    pub fn has_readers(&self) -> bool {
        self.readers > 0
    }

    pub fn peek(&self, length: usize) -> Vec<u8> {
        self.bytes.iter().copied().take(length).collect()
    }

    pub fn room(&self) -> usize {
        self.capacity.saturating_sub(self.bytes.len())
    }
}

impl Kernel {
    /// The status of the pipe that is called `name`.
    pub(super) fn pipe_status(&self, name: &str) -> Status {
        Status::simulated(name.as_bytes(), mode::PIPE | 0o600, Some(self.user))
    }

    /// A new pipe's two ends, the reading one first.
    pub fn new_pipe(&mut self, flags: u32) -> [Id<OpenFile>; 2] {
        let (id, status) = (self.pipes.insert(Pipe::new(None)), self.pipe_status(&self.system_calls.to_string()));
        [O_RDONLY, O_WRONLY].map(|access| {
            self.join_pipe(id, access);
            self.files.insert(OpenFile::new(FileKind::Pipe(id), access | flags, None, status))
        })
    }

    pub(super) fn open_named_pipe(&mut self, name: Identity, flags: u32) -> Result<Id<Pipe>> {
        let found = self.pipes.find(|pipe| pipe.name == Some(name));
        require(reads(flags) || writes(flags), Errno::EINVAL)?;
        let has_reader = reads(flags) || found.is_some_and(|pipe| self.pipes[pipe].readers > 0);
        require(has_reader || flags & O_NONBLOCK == 0, Errno::ENXIO)?;
        let id = found.unwrap_or_else(|| self.pipes.insert(Pipe::new(Some(name))));
        self.join_pipe(id, flags);
        Ok(id)
    }

    /// Counts a file that was opened on a pipe with `flags`.
    pub(super) fn join_pipe(&mut self, id: Id<Pipe>, flags: u32) {
        let pipe = &mut self.pipes[id];
        pipe.readers += u32::from(reads(flags));
        pipe.writers += u32::from(writes(flags));
        pipe.openings[0] += u64::from(reads(flags));
        pipe.openings[1] += u64::from(writes(flags));
        self.notify(Channel::Pipe(id), 0);
    }

    pub(super) fn leave_pipe(&mut self, id: Id<Pipe>, flags: u32) {
        let pipe = &mut self.pipes[id];
        pipe.readers -= u32::from(reads(flags));
        pipe.writers -= u32::from(writes(flags));
        if !self.files.values().any(|file| matches!(file.kind, FileKind::Pipe(other) if other == id)) {
            self.pipes.remove(id);
        }
        self.notify(Channel::Pipe(id), events::HUNG_UP | events::ERROR);
    }

    pub(super) fn read_pipe(&mut self, id: Id<Pipe>, length: usize, flags: u32) -> Outcome<Vec<u8>> {
        let Pipe { bytes, writers, .. } = &mut self.pipes[id];
        if bytes.is_empty() && *writers > 0 {
            return Err(self.block_file(flags, Wait::on(Channel::Pipe(id))));
        }
        let mut taken = vec![0; length.min(bytes.len())];
        bytes.read_exact(&mut taken).map_err(|_| Errno::EIO)?;
        self.notify(Channel::Pipe(id), events::WRITABLE);
        Ok(taken)
    }

    /// Takes as much as fits.
    pub(super) fn write_pipe(&mut self, id: Id<Pipe>, bytes: &[u8], flags: u32) -> Outcome<usize> {
        let pipe = &mut self.pipes[id];
        let count = bytes.len().min(pipe.room());
        require(pipe.readers > 0, Errno::EPIPE)?;
        if count == 0 || count < bytes.len() && bytes.len() <= ATOMIC_SIZE {
            return Err(self.block_file(flags, Wait::on(Channel::Pipe(id))));
        }
        pipe.bytes.extend(&bytes[..count]);
        self.notify(Channel::Pipe(id), events::READABLE);
        Ok(count)
    }
}
