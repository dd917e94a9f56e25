//! Reading and writing, for each kind of open file.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::flags::O_NONBLOCK;
use super::{FileKind, OpenFile, events};
use crate::fs::Device;
use crate::host::{Bytes, Stream};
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
            FileKind::Regular(_) => return self.read_regular(id, at, length),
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
        let flags = self.files[id].flags;
        let result = match self.files[id].kind {
            FileKind::Regular(_) => self.write_regular(id, at, bytes),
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
}
