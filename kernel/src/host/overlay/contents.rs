//! The bytes of a file in the overlay: the real file's, apart from the chunks that have been written or mapped.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use mini64_cpu::{FilePages, Window};

use super::Below;
use crate::errno::{Result, require};
use crate::host::{Reply, Request, ask};
use crate::{Errno, Path};

const CHUNK: usize = 64 << 10;
/// A file that has this many chunks in memory, 2 GiB, takes no write that needs another.
const MOST_CHUNKS: usize = 1 << 15;

/// Cells, because a guest that has mapped the file changes them through pointers of its own.
#[repr(align(16))]
struct Chunk([Cell<u8>; CHUNK]);

impl Chunk {
    fn zeros() -> Rc<Chunk> {
        // SAFETY: zeros are valid bytes. Asking the allocator for them leaves a small file's spare pages untouched.
        unsafe { Rc::new_zeroed().assume_init() }
    }

    fn write(&self, start: usize, bytes: &[u8]) {
        self.0[start..].iter().zip(bytes).for_each(|(cell, &byte)| cell.set(byte));
    }
}

/// Cuts `length` bytes at `offset` into chunks: each one's index, where the bytes start in it, and which they are.
fn pieces(offset: u64, length: usize) -> impl Iterator<Item = (u64, usize, Range<usize>)> {
    let end = offset + length as u64;
    (offset / CHUNK as u64..end.div_ceil(CHUNK as u64)).map(move |index| {
        let chunk_start = index * CHUNK as u64;
        let part = chunk_start.max(offset)..end.min(chunk_start + CHUNK as u64);
        (index, (part.start - chunk_start) as usize, (part.start - offset) as usize..(part.end - offset) as usize)
    })
}

pub(super) struct Contents {
    below: Below,
    origin: Option<Path>,
    /// How much of the real file has not been cut off.
    real_size: Cell<u64>,
    chunks: RefCell<BTreeMap<u64, Rc<Chunk>>>,
}

impl Contents {
    /// The first `real_size` bytes of the real file at `origin`, followed by zeros.
    pub fn new(below: Below, origin: Option<Path>, real_size: u64) -> Contents {
        Contents { below, origin, real_size: Cell::new(real_size), chunks: RefCell::default() }
    }

    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        for (index, start, part) in pieces(offset, buffer.len()) {
            let at = offset + part.start as u64;
            let target = &mut buffer[part];
            match self.chunks.borrow().get(&index) {
                Some(chunk) => target.iter_mut().zip(&chunk.0[start..]).for_each(|(byte, cell)| *byte = cell.get()),
                None => {
                    let real = self.read_real(at, target.len())?;
                    target[..real.len()].copy_from_slice(&real);
                    target[real.len()..].fill(0);
                }
            }
        }
        Ok(())
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        for (index, start, part) in pieces(offset, bytes.len()) {
            let has_room = self.chunks.borrow().len() < MOST_CHUNKS || self.chunks.borrow().contains_key(&index);
            require(has_room, Errno::EFBIG)?;
            self.chunk(index)?.write(start, &bytes[part]);
        }
        Ok(())
    }

    /// Makes everything from `size` on zeros. Chunks that the guest may have mapped stay where they are.
    pub fn truncate(&self, size: u64, is_mapped: bool) {
        self.real_size.update(|real_size| real_size.min(size));
        let mut chunks = self.chunks.borrow_mut();
        if !is_mapped {
            chunks.split_off(&size.div_ceil(CHUNK as u64));
        }
        for (index, chunk) in chunks.range(size / CHUNK as u64..) {
            let kept = size.saturating_sub(index * CHUNK as u64) as usize;
            chunk.0[kept..].iter().filter(|cell| cell.get() != 0).for_each(|cell| cell.set(0));
        }
    }

    fn chunk(&self, index: u64) -> Result<Rc<Chunk>> {
        if let Some(chunk) = self.chunks.borrow().get(&index) {
            return Ok(chunk.clone());
        }
        let chunk = Chunk::zeros();
        chunk.write(0, &self.read_real(index * CHUNK as u64, CHUNK)?);
        self.chunks.borrow_mut().insert(index, chunk.clone());
        Ok(chunk)
    }

    /// The file is opened afresh each time, since a guest may change more files than the host lets us keep open.
    fn read_real(&self, offset: u64, length: usize) -> Result<Vec<u8>> {
        let length = self.real_size.get().saturating_sub(offset).min(length as u64) as usize;
        let Some(path) = self.origin.as_ref().filter(|_| length > 0) else { return Ok(Vec::new()) };
        let request = Request::Open { path, read: true, write: false, create: None };
        let file = ask!(self.below, request, Reply::Opened(file, _) => file)?;
        let bytes = ask!(self.below, Request::Read { file, offset, length }, Reply::Bytes(bytes) => bytes.to_vec());
        self.below.call(Request::Close(file)).and(bytes)
    }
}

/// A mapping of a file in the overlay.
pub(super) struct Mapping {
    pub contents: Rc<Contents>,
    pub length: u64,
    pub is_writable: bool,
    /// Set if the real file could not be read, for which Linux raises `SIGBUS`.
    pub has_failed: Rc<Cell<bool>>,
}

// SAFETY: each window is an aligned chunk of cells. `Contents` keeps its chunks for as long as it has a mapping.
unsafe impl FilePages for Mapping {
    fn length(&self) -> u64 {
        self.length
    }

    fn is_writable(&self) -> bool {
        self.is_writable
    }

    fn window(&self, offset: u64) -> Window {
        let index = offset / CHUNK as u64;
        let chunk = self.contents.chunk(index).unwrap_or_else(|_| {
            self.has_failed.set(true);
            self.contents.chunks.borrow_mut().entry(index).or_insert_with(Chunk::zeros).clone()
        });
        let start = index * CHUNK as u64;
        Window { offsets: start..start + CHUNK as u64, start: chunk.0.as_ptr().cast_mut().cast() }
    }

    fn peek(&self, offset: u64, buffer: &mut [u8]) {
        if self.contents.read(offset, buffer).is_err() {
            buffer.fill(0);
        }
    }
}
