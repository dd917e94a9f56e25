//! Reading and writing, for each kind of open file.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::flags::{O_APPEND, O_DSYNC, O_NONBLOCK};
use super::{FileKind, HostFile, OpenFile, events};
use crate::errno::Result;
use crate::fs::Device;
use crate::host::{Bytes, Request, Stream};
use crate::kernel::Kernel;
use crate::socket::{Message, Reading};
use crate::table::Id;
use crate::wait::{Outcome, Unfinished, Wait};
use crate::{Errno, Signal};

/// Large transfers go in pieces of this size, so that no size that a guest names is ever allocated.
pub(crate) const CHUNK: usize = 128 << 10;

impl Kernel {
    /// Reads up to `length` bytes, which is at least one, at `at` or else at the file's own offset.
    pub fn read_chunk(&mut self, id: Id<OpenFile>, at: Option<u64>, length: usize) -> Outcome<Bytes> {
        let OpenFile { flags, offset, .. } = self.files[id];
        let start = at.unwrap_or(offset);
        let bytes = match self.files[id].kind {
            FileKind::Regular(file) => self.read_host_file(file, start, length)?,
            FileKind::Text(ref text) => {
                let rest = &text[start.min(text.len() as u64) as usize..];
                Bytes::copy(&rest[..length.min(rest.len())])
            }
            FileKind::Directory(_) => return Err(Errno::EISDIR.into()),
            FileKind::Device(device) => {
                let mut bytes = vec![0; if device == Device::Null { 0 } else { length }];
                if device == Device::Random {
                    self.random.fill_secret(&mut self.host, &mut bytes)?;
                }
                return Ok(Bytes::new(bytes));
            }
            FileKind::Stream(Stream::Input) => return self.read_input(length, flags).map(Bytes::new),
            FileKind::Pipe(pipe) => return self.read_pipe(pipe, length, flags).map(Bytes::new),
            FileKind::Socket(socket) => {
                let message = self.receive_message(socket, Reading { length, peek: false });
                let Message { mut bytes, files, .. } = message
                    .map_err(|error| self.block_on_socket(socket, error, flags & O_NONBLOCK == 0, events::READABLE))?;
                files.into_iter().try_for_each(|file| self.release(file))?;
                bytes.truncate(length);
                return Ok(Bytes::new(bytes));
            }
            FileKind::Master(terminal) => return self.read_master(terminal, length, flags).map(Bytes::new),
            FileKind::Pseudo(terminal) => return self.read_pseudo(terminal, length, flags).map(Bytes::new),
            FileKind::Stream(_) | FileKind::Place => return Err(Errno::EBADF.into()),
            _ => return self.read_notifier(id, length).map(Bytes::new),
        };
        if at.is_none() {
            self.files[id].offset += bytes.len() as u64;
        }
        Ok(bytes)
    }

    /// Writes at least one of `bytes`, at `at` or else at the file's own offset, and returns how many.
    pub fn write_chunk(&mut self, id: Id<OpenFile>, at: Option<u64>, bytes: &[u8]) -> Outcome<usize> {
        let OpenFile { flags, offset, .. } = self.files[id];
        let result = match self.files[id].kind {
            FileKind::Regular(file) => {
                let end = self.write_host_file(file, (flags & O_APPEND == 0).then_some(at.unwrap_or(offset)), bytes)?;
                if flags & O_DSYNC != 0 {
                    self.host.perform(Request::Sync(file.handle))?;
                }
                self.files[id].offset = if at.is_none() { end } else { offset };
                Ok(bytes.len())
            }
            FileKind::Device(Device::Full) => Err(Errno::ENOSPC.into()),
            FileKind::Device(_) => Ok(bytes.len()),
            FileKind::Stream(stream) => self.write_output(stream, bytes),
            FileKind::Pipe(pipe) => self.write_pipe(pipe, bytes, flags),
            FileKind::Socket(socket) => self
                .send_message(socket, bytes, None, &[])
                .map_err(|error| self.block_on_socket(socket, error, flags & O_NONBLOCK == 0, events::WRITABLE)),
            FileKind::Master(terminal) => self.write_master(terminal, bytes, flags),
            FileKind::Pseudo(terminal) => self.write_pseudo(terminal, bytes, flags),
            _ => self.write_counter(id, bytes),
        };
        match result {
            Ok(count) => self.note_output(&bytes[..count]),
            Err(Unfinished::Failed(Errno::EPIPE)) => self.raise(Signal::SIGPIPE),
            Err(_) => {}
        }
        result
    }

    pub fn note_output(&mut self, bytes: &[u8]) {
        self.digest = xxh3_64_with_seed(bytes, self.digest);
    }

    /// Blocks the current call, unless its file was opened with `flags` that say never to wait.
    pub fn block_file(&self, flags: u32, wait: Wait) -> Unfinished {
        if flags & O_NONBLOCK == 0 { self.block(wait) } else { Errno::EAGAIN.into() }
    }

    // A file that is also mapped as shared memory has two copies, which these three keep in step.

    pub fn read_host_file(&mut self, file: HostFile, offset: u64, length: usize) -> Result<Bytes> {
        self.write_back(file.identity, offset..offset + length as u64)?;
        self.host.bytes(Request::Read { file: file.handle, offset, length })
    }

    fn write_host_file(&mut self, file: HostFile, offset: Option<u64>, bytes: &[u8]) -> Result<u64> {
        if offset.is_some_and(|offset| offset + bytes.len() as u64 > i64::MAX as u64) {
            return Err(Errno::EINVAL);
        }
        self.write_back(file.identity, offset.map_or(0..u64::MAX, |offset| offset..offset + bytes.len() as u64))?;
        let end = self.host.number(Request::Write { file: file.handle, offset, bytes })?;
        self.fs.note_written(file.identity, self.clock.date());
        self.reload_mapped(file.identity, end.saturating_sub(bytes.len() as u64)..end)?;
        self.open_reached_pages(file.identity, end)?;
        Ok(end)
    }

    pub fn resize(&mut self, file: HostFile, length: u64) -> Result<()> {
        self.write_back(file.identity, 0..u64::MAX)?;
        self.host.perform(Request::Resize { file: file.handle, length })?;
        self.fs.note_written(file.identity, self.clock.date());
        self.reload_mapped(file.identity, length..length)?;
        self.open_reached_pages(file.identity, length)
    }
}
