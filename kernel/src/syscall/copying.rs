//! Calls that move bytes from one file to another, without passing them through the guest's memory.

use super::io::LARGEST_TRANSFER;
use super::require;
use crate::Errno;
use crate::errno::Result;
use crate::file::flags::{O_APPEND, reads, writes};
use crate::file::{CHUNK, FileKind, OpenFile};
use crate::kernel::Kernel;
use crate::table::Id;
use crate::wait::{Channel, Outcome, Unfinished, Wait};

/// One side of a copy between files.
struct CopyEnd {
    file: Id<OpenFile>,
    /// Where the guest keeps the offset, or null to use the file's own.
    pointer: u64,
    start: u64,
}

impl Kernel {
    pub(super) fn send_file(&mut self, to: i32, from: i32, offset: u64, size: u64) -> Outcome {
        let (from, to) = (self.copy_end((from, offset), reads)?, self.copy_end((to, 0), writes)?);
        require(self.files[to.file].flags & O_APPEND == 0, Errno::EINVAL)?;
        self.copy(from, to, size)
    }

    pub(super) fn copy_file_range(&mut self, from: (i32, u64), to: (i32, u64), size: u64, flags: u32) -> Outcome {
        let (from, to) = (self.copy_end(from, reads)?, self.copy_end(to, writes)?);
        let (source, target) =
            (self.files[from.file].host_file(Errno::EINVAL)?, self.files[to.file].host_file(Errno::EINVAL)?);
        require(self.files[to.file].flags & O_APPEND == 0, Errno::EBADF)?;
        let size = size.min(self.file_status(from.file)?.size.saturating_sub(from.start));
        let overlaps = source.identity == target.identity && from.start.abs_diff(to.start) < size;
        require(flags == 0 && !overlaps, Errno::EINVAL)?;
        self.copy(from, to, size)
    }

    fn copy_end(&mut self, (fd, pointer): (i32, u64), allowed: fn(u32) -> bool) -> Result<CopyEnd> {
        let at = self.load_optional(pointer)?.map(|[at]| at as i64);
        let (file, at) = self.file_to_transfer(fd, allowed, at)?;
        Ok(CopyEnd { file, pointer, start: at.map_or_else(|| self.offset_of(file), Ok)? })
    }

    fn copy(&mut self, from: CopyEnd, to: CopyEnd, size: u64) -> Outcome {
        self.files[from.file].host_file(Errno::EINVAL)?;
        let mut done = 0;
        while done < size.min(LARGEST_TRANSFER) {
            let bytes =
                self.read_regular(from.file, Some(from.start + done), (size - done).min(CHUNK as u64) as usize)?;
            let at = (to.pointer != 0).then_some(to.start + done);
            match (!bytes.is_empty()).then(|| self.write_chunk(to.file, at, &bytes)) {
                Some(Ok(count)) => done += count as u64,
                Some(Err(unfinished)) if done == 0 => return Err(unfinished),
                _ => break,
            }
        }
        if from.pointer == 0 {
            self.set_offset(from.file, from.start + done)?;
        }
        self.store_optional(from.pointer, &[from.start + done])?;
        self.store_optional(to.pointer, &[to.start + done])?;
        Ok(done)
    }

    /// One side must be a pipe.
    pub(super) fn splice(&mut self, from: (i32, u64), to: (i32, u64), size: u64, flags: u32) -> Outcome {
        const NONBLOCK: u32 = 2;
        let (from, to) = (self.copy_end(from, reads)?, self.copy_end(to, writes)?);
        let is_pipe = |end: &CopyEnd| matches!(self.files[end.file].kind, FileKind::Pipe(_) | FileKind::Stream(_));
        require((is_pipe(&from) || is_pipe(&to)) && self.files[to.file].flags & O_APPEND == 0, Errno::EINVAL)?;
        let outcome = match self.files[from.file].kind {
            _ if size == 0 => Ok(0),
            FileKind::Regular(_) => self.copy(from, to, size),
            _ => self.splice_stream(from.file, to, size.min(CHUNK as u64) as usize),
        };
        match outcome {
            Err(Unfinished::Blocked(wait)) if flags & NONBLOCK != 0 && matches!(wait.channel, Channel::Pipe(_)) => {
                Err(Errno::EAGAIN.into())
            }
            outcome => outcome,
        }
    }

    /// What is read from a stream cannot be put back, so nothing is taken that the other side has no room for.
    fn splice_stream(&mut self, from: Id<OpenFile>, to: CopyEnd, length: usize) -> Outcome {
        let at = (to.pointer != 0).then_some(to.start);
        let count = match (self.files[from].kind.clone(), self.files[to.file].kind.clone()) {
            (FileKind::Pipe(source), FileKind::Pipe(target)) if source == target => return Err(Errno::EINVAL.into()),
            (FileKind::Pipe(pipe), _) if self.pipes[pipe].waiting_bytes() > 0 => {
                let count = self.write_chunk(to.file, at, &self.pipes[pipe].peek(length))?;
                self.read_chunk(from, None, count)?.len()
            }
            // It is empty, so this waits or finds the end.
            (FileKind::Pipe(_), _) => self.read_chunk(from, None, length)?.len(),
            (FileKind::Stream(_), FileKind::Socket(_) | FileKind::Master(_) | FileKind::Pseudo(_)) => {
                return Err(Errno::EINVAL.into());
            }
            (_, FileKind::Pipe(pipe)) if self.pipes[pipe].room() == 0 && self.pipes[pipe].has_readers() => {
                return Err(self.block_file(self.files[to.file].flags, Wait::on(Channel::Pipe(pipe))));
            }
            (_, kind) => {
                let room = if let FileKind::Pipe(pipe) = kind { self.pipes[pipe].room().max(1) } else { length };
                let bytes = self.read_chunk(from, None, length.min(room))?;
                if bytes.is_empty() { 0 } else { self.write_chunk(to.file, at, &bytes)? }
            }
        };
        self.store_optional(to.pointer, &[to.start + count as u64])?;
        Ok(count as u64)
    }
}
