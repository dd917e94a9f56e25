//! The host memory behind regions: private blocks that are copied on write, and shared memory.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use super::host_pages::HostPages;
use super::{FileBytes, MapError};

/// What holds the bytes of a block.
#[derive(Clone, Debug)]
pub(super) enum Pages {
    /// After a fork, several backings hold the same private pages until one of them writes.
    Host(Rc<HostPages>),
    /// Whole pages of a file. They are copied before the first write.
    File { file: FileBytes, offset: u64, length: u64 },
}

/// One address space's view of a block of host memory. Neighbouring regions share a backing, which
/// makes them contiguous on the host too.
#[derive(Debug)]
pub(super) struct Backing {
    /// The guest address of the block's first byte. It wraps for shared memory mapped at an offset.
    pub origin: u64,
    pub pages: RefCell<Pages>,
    /// Whether writes are meant to be seen through every other view of the pages.
    pub shared: bool,
    /// Whether all bytes outside the regions are zero, so that new regions can move in.
    pub has_room: Cell<bool>,
}

impl Backing {
    pub fn new(origin: u64, pages: Pages, shared: bool, has_room: bool) -> Rc<Self> {
        Rc::new(Self { origin, pages: RefCell::new(pages), shared, has_room: Cell::new(has_room) })
    }

    /// A private block of zeros.
    pub fn zeros(origin: u64, size: u64, has_room: bool) -> Result<Rc<Self>, MapError> {
        Ok(Self::new(origin, Pages::Host(Rc::new(HostPages::new(size)?)), false, has_room))
    }

    pub fn size(&self) -> u64 {
        match &*self.pages.borrow() {
            Pages::Host(pages) => pages.len() as u64,
            Pages::File { length, .. } => *length,
        }
    }

    /// The pages, unless they are still a file's.
    pub fn host_pages(&self) -> Option<Rc<HostPages>> {
        if let Pages::Host(pages) = &*self.pages.borrow() { Some(pages.clone()) } else { None }
    }

    /// Where the bytes for some guest addresses are. They may be written only if the block needs no copy.
    pub fn pointer(&self, range: &Range<u64>) -> *mut u8 {
        match &*self.pages.borrow() {
            Pages::Host(pages) => pages.pointer(self.offsets(range)),
            Pages::File { file, offset, length } => {
                file.part(*offset, *length)[self.offsets(range)].as_ptr().cast_mut()
            }
        }
    }

    pub fn read(&self, address: u64, buffer: &mut [u8]) {
        let at = self.offset(address);
        match &*self.pages.borrow() {
            Pages::Host(pages) => pages.read(at, buffer),
            Pages::File { file, offset, length } => {
                buffer.copy_from_slice(&file.part(*offset, *length)[at..][..buffer.len()])
            }
        }
    }

    /// The block must need no copy.
    pub fn write(&self, address: u64, bytes: &[u8]) {
        self.host_pages().expect("a file's pages are copied first").write(self.offset(address), bytes);
    }

    /// The block must need no copy.
    pub fn zero(&self, range: &Range<u64>) {
        self.host_pages().expect("a file's pages are copied first").zero(self.offsets(range));
    }

    pub fn offset(&self, address: u64) -> usize {
        address.wrapping_sub(self.origin) as usize
    }

    pub fn offsets(&self, range: &Range<u64>) -> Range<usize> {
        self.offset(range.start)..self.offset(range.end)
    }

    /// Whether a write would be seen by a file or an address space that must not see it.
    pub fn needs_copy(&self) -> bool {
        match &*self.pages.borrow() {
            Pages::Host(pages) => !self.shared && Rc::strong_count(pages) > 1,
            Pages::File { .. } => true,
        }
    }

    pub fn has_room_for(&self, range: &Range<u64>) -> bool {
        self.has_room.get()
            && !self.needs_copy()
            && self.origin <= range.start
            && range.end - self.origin <= self.size()
    }
}

/// Memory that can be mapped several times, in one address space or many. A clone is another handle
/// to the same bytes.
#[derive(Clone, Debug)]
pub struct SharedMemory(pub(super) Rc<HostPages>);

impl SharedMemory {
    /// At least `size` bytes of zeros, which cost nothing until they are touched.
    pub fn new(size: u64) -> Result<Self, MapError> {
        Ok(Self(Rc::new(HostPages::new(size.max(1))?)))
    }

    /// The number of bytes.
    pub fn size(&self) -> u64 {
        self.0.len() as u64
    }

    /// Fills `buffer` from `offset`. Panics past [`size`](Self::size).
    pub fn read(&self, offset: u64, buffer: &mut [u8]) {
        self.0.read(offset as usize, buffer);
    }

    /// Stores `bytes` at `offset`. Panics past [`size`](Self::size).
    pub fn write(&self, offset: u64, bytes: &[u8]) {
        self.0.write(offset as usize, bytes);
    }

    /// Whether both handles name the same bytes.
    pub fn is_same(&self, other: &SharedMemory) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

/// The copies made during one snapshot of a machine: whatever shared memory before, shares the same
/// copy afterwards.
#[derive(Default)]
pub struct SharedCopies(HashMap<*const HostPages, SharedMemory>);

impl SharedCopies {
    /// The copy of `original`, made on first request.
    pub fn copy_of(&mut self, original: &SharedMemory) -> Result<SharedMemory, MapError> {
        let key = Rc::as_ptr(&original.0);
        if let Some(copy) = self.0.get(&key) {
            return Ok(copy.clone());
        }
        let copy = SharedMemory::new(original.size())?;
        copy.0.fill_from(0..original.0.len(), |at, page| original.0.read(at, page));
        self.0.insert(key, copy.clone());
        Ok(copy)
    }
}
