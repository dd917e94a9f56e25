//! Regular files, whose bytes are the host's.

use std::ops::Range;

use super::flags::{O_APPEND, O_DSYNC};
use super::{FileKind, HostFile, OpenFile};
use crate::errno::{Result, require};
use crate::host::{Bytes, Request, Stream, Target};
use crate::kernel::Kernel;
use crate::process::RLIMIT_FSIZE;
use crate::table::Id;
use crate::wait::Outcome;
use crate::{Errno, Signal};

impl Kernel {
    /// Where the next read or write goes. A redirected stream's offset is the host's, since other programs share it.
    pub fn offset_of(&mut self, id: Id<OpenFile>) -> Result<u64> {
        match self.files[id].kind {
            FileKind::Regular(HostFile { stream: Some(stream), .. }) => self.host.number(Request::Seek(stream, None)),
            _ => Ok(self.files[id].offset),
        }
    }

    pub fn set_offset(&mut self, id: Id<OpenFile>, offset: u64) -> Result<()> {
        if let FileKind::Regular(HostFile { stream: Some(stream), .. }) = self.files[id].kind {
            self.host.perform(Request::Seek(stream, Some(offset)))?;
        }
        self.files[id].offset = offset;
        Ok(())
    }

    /// Reads at `at`, or else at the file's own offset.
    pub fn read_regular(&mut self, id: Id<OpenFile>, at: Option<u64>, length: usize) -> Outcome<Bytes> {
        let file = self.files[id].host_file(Errno::EINVAL)?;
        let offset = match at {
            Some(offset) => offset,
            None if file.stream == Some(Stream::Input) => {
                return self.ask_interruptibly(|host| host.bytes(Request::ReadInput(length)));
            }
            None => self.offset_of(id)?,
        };
        let bytes = self.host.bytes(Request::Read { file: file.handle, offset, length })?;
        if at.is_none() {
            self.set_offset(id, offset + bytes.len() as u64)?;
        }
        Ok(bytes)
    }

    /// Writes at `at`, or else at the file's own offset. Returns how many bytes went.
    pub(super) fn write_regular(&mut self, id: Id<OpenFile>, at: Option<u64>, bytes: &[u8]) -> Outcome<usize> {
        let file = self.files[id].host_file(Errno::EINVAL)?;
        let flags = self.files[id].flags;
        let appends = flags & O_APPEND != 0;
        // Finding out where a write goes may cost a request, and seldom matters.
        let is_watched = self.file_size_limit() != u64::MAX || self.is_mapped(file);
        let start = match at {
            _ if appends && is_watched => self.host.metadata(Target::Open(file.handle))?.size,
            Some(at) => at,
            None if is_watched => self.offset_of(id)?,
            None => self.files[id].offset,
        };
        require(start + bytes.len() as u64 <= i64::MAX as u64, Errno::EINVAL)?;
        // A write that the limit cuts short brings no signal. Only the next one does.
        require(start < self.file_size_limit() || self.thread().call.progress == 0, Errno::EFBIG)?;
        self.require_size_allowed(start + 1)?;
        let bytes = &bytes[..(self.file_size_limit() - start).min(bytes.len() as u64) as usize];
        let range = start..start + bytes.len() as u64;

        self.before_change(file, &range);
        let count = match file.stream.filter(|_| at.is_none()) {
            Some(stream) => self.write_stream(stream, bytes)?,
            None => {
                let request = Request::Write { file: file.handle, offset: (!appends).then_some(start), bytes };
                let end = self.host.number(request)?;
                if at.is_none() {
                    self.files[id].offset = end;
                }
                bytes.len()
            }
        };
        self.after_change(file, &range, range.end)?;
        if flags & O_DSYNC != 0 {
            self.host.perform(Request::Sync(file.handle))?;
        }
        Ok(count)
    }

    pub fn resize(&mut self, file: HostFile, length: u64) -> Result<()> {
        if length > self.file_size_limit() && length > self.host.metadata(Target::Open(file.handle))?.size {
            self.require_size_allowed(length)?;
        }
        self.before_change(file, &(length..u64::MAX));
        self.host.perform(Request::Resize { file: file.handle, length })?;
        self.after_change(file, &(length..length), length)
    }

    /// Reserves room on the disk for `range`.
    pub fn allocate(&mut self, file: HostFile, range: Range<u64>, keep_size: bool) -> Result<()> {
        if !keep_size {
            self.require_size_allowed(range.end)?;
        }
        let length = range.end - range.start;
        self.host.perform(Request::Allocate { file: file.handle, offset: range.start, length, keep_size })?;
        self.after_change(file, &(0..0), if keep_size { 0 } else { range.end })
    }

    fn file_size_limit(&self) -> u64 {
        self.process().limits[RLIMIT_FSIZE].soft
    }

    fn require_size_allowed(&mut self, size: u64) -> Result<()> {
        require(size <= self.file_size_limit(), Errno::EFBIG).inspect_err(|_| self.raise(Signal::SIGXFSZ))
    }

    fn is_mapped(&self, file: HostFile) -> bool {
        self.mapped_files.contains_key(&file.identity) || self.fs.known_files.is_privately_mapped(file.identity)
    }

    fn before_change(&mut self, file: HostFile, range: &Range<u64>) {
        self.preserve_private_mappings(file.identity, range);
        self.look_at_mapped(file.identity, range);
    }

    /// The bytes in `range` have changed, and the file has at least `size` of them.
    fn after_change(&mut self, file: HostFile, range: &Range<u64>, size: u64) -> Result<()> {
        self.fs.note_written(file.identity, self.clock.date());
        self.reload_length(file.identity)?;
        self.look_at_mapped(file.identity, range);
        self.open_reached_pages(file.identity, size)
    }
}
