//! The host memory behind regions: private blocks that are copied on write, and shared memory.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use super::MapError;
use super::host_pages::HostPages;

/// One address space's view of a block of host memory. Neighbouring regions share a backing, which
/// makes them contiguous on the host too.
#[derive(Debug)]
pub(super) struct Backing {
    /// The guest address of the block's first byte. It wraps for shared memory mapped at an offset.
    pub origin: u64,
    /// After a fork, several backings hold the same private pages until one of them writes.
    pub pages: RefCell<Rc<HostPages>>,
    /// Whether writes are meant to be seen through every other view of the pages.
    pub shared: bool,
    /// Whether all bytes outside the regions are zero, so that new regions can move in.
    pub has_room: Cell<bool>,
}

impl Backing {
    pub fn new(origin: u64, pages: Rc<HostPages>, shared: bool, has_room: bool) -> Rc<Self> {
        Rc::new(Self { origin, pages: RefCell::new(pages), shared, has_room: Cell::new(has_room) })
    }

    pub fn size(&self) -> u64 {
        self.pages.borrow().len() as u64
    }

    pub fn offset(&self, address: u64) -> usize {
        address.wrapping_sub(self.origin) as usize
    }

    pub fn offsets(&self, range: &Range<u64>) -> Range<usize> {
        self.offset(range.start)..self.offset(range.end)
    }

    /// Whether a write would be seen by an address space that must not see it.
    pub fn needs_copy(&self) -> bool {
        !self.shared && Rc::strong_count(&self.pages.borrow()) > 1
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
        copy.0.copy_from(0, &original.0, 0..original.0.len());
        self.0.insert(key, copy.clone());
        Ok(copy)
    }
}
