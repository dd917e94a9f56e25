//! The host memory behind regions: private blocks that are copied on write, and shared memory.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use super::host_pages::HostPages;
use super::{Access, FileBytes, MapError, SharedFile, Window};

/// What holds the bytes of a block.
#[derive(Clone, Debug)]
pub(super) enum Pages {
    /// After a fork, several backings hold the same private pages until one of them writes.
    Host(Rc<HostPages>),
    /// Whole pages of a file. They are copied before the first write.
    File { file: FileBytes, offset: u64, length: u64 },
    /// A file that stores go to.
    SharedFile(Rc<SharedFile>),
}

impl Pages {
    fn size(&self) -> u64 {
        match self {
            Pages::Host(pages) => pages.len() as u64,
            Pages::File { length, .. } => *length,
            Pages::SharedFile(file) => file.pages().length(),
        }
    }

    /// Reads without its being a part of the run.
    fn peek(&self, at: u64, buffer: &mut [u8]) {
        match self {
            Pages::Host(pages) => pages.read(at as usize, buffer),
            Pages::File { file, offset, .. } => file.peek(offset + at, buffer),
            Pages::SharedFile(file) => file.peek(at, buffer),
        }
    }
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
        self.pages.borrow().size()
    }

    /// The pages, unless they are a file's.
    pub fn host_pages(&self) -> Option<Rc<HostPages>> {
        if let Pages::Host(pages) = &*self.pages.borrow() { Some(pages.clone()) } else { None }
    }

    pub fn shared_file(&self) -> Option<Rc<SharedFile>> {
        if let Pages::SharedFile(file) = &*self.pages.borrow() { Some(file.clone()) } else { None }
    }

    /// Whether the pages are still those of a privately mapped file.
    pub fn is_private_file(&self) -> bool {
        matches!(*self.pages.borrow(), Pages::File { .. })
    }

    /// The guest addresses around `address` that can be accessed directly, and where they are on the host.
    pub fn window(&self, address: u64, access: Access) -> Option<Window> {
        let at = address.wrapping_sub(self.origin);
        let (window, at) = match &*self.pages.borrow() {
            _ if access == Access::Write && self.needs_copy() => return None,
            Pages::Host(pages) => (Window { offsets: 0..pages.len() as u64, start: pages.pointer(0..0) }, at),
            Pages::File { file, offset, .. } => (file.window(offset + at), offset + at),
            Pages::SharedFile(file) => (file.window(at, access)?, at),
        };
        // A file may begin below address zero, if only its later part is mapped.
        let below = (at - window.offsets.start).min(address);
        let end = address.saturating_add(window.offsets.end - at);
        Some(Window { offsets: address - below..end, start: window.pointer(at - below) })
    }

    /// Reads without its being a part of the run.
    pub fn read(&self, address: u64, buffer: &mut [u8]) {
        self.pages.borrow().peek(address.wrapping_sub(self.origin), buffer);
    }

    /// Reads for the guest.
    pub fn load(&self, address: u64, buffer: &mut [u8]) {
        let at = address.wrapping_sub(self.origin);
        match &*self.pages.borrow() {
            Pages::Host(pages) => pages.read(at as usize, buffer),
            Pages::File { file, offset, .. } => buffer.copy_from_slice(file.part(offset + at, buffer.len() as u64)),
            Pages::SharedFile(file) => file.load(at, buffer),
        }
    }

    /// The block must be host pages that need no copy.
    pub fn write(&self, address: u64, bytes: &[u8]) {
        self.host_pages().expect("a file's pages are copied first").write(self.offset(address), bytes);
    }

    /// The block must be host pages that need no copy.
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
            Pages::SharedFile(_) => false,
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
pub struct SharedMemory(pub(super) Pages);

impl SharedMemory {
    /// At least `size` bytes of zeros, which cost nothing until they are touched.
    pub fn new(size: u64) -> Result<Self, MapError> {
        Ok(Self(Pages::Host(Rc::new(HostPages::new(size.max(1))?))))
    }

    /// The bytes of a file.
    pub fn of_file(file: SharedFile) -> Self {
        Self(Pages::SharedFile(Rc::new(file)))
    }

    /// The file that it shows, if any.
    pub fn file(&self) -> Option<&SharedFile> {
        if let Pages::SharedFile(file) = &self.0 { Some(file) } else { None }
    }

    /// The number of bytes.
    pub fn size(&self) -> u64 {
        self.0.size()
    }

    /// Whether both handles name the same bytes.
    pub fn is_same(&self, other: &SharedMemory) -> bool {
        self.identity() == other.identity()
    }

    fn identity(&self) -> *const () {
        match &self.0 {
            Pages::Host(pages) => Rc::as_ptr(pages).cast(),
            Pages::SharedFile(file) => Rc::as_ptr(file).cast(),
            Pages::File { .. } => unreachable!("private pages are never shared"),
        }
    }

    fn copy(&self) -> Result<SharedMemory, MapError> {
        if let Some(file) = self.file() {
            return Ok(SharedMemory::of_file(file.clone()));
        }
        let copy = HostPages::new(self.size())?;
        copy.fill_from(0..copy.len(), |at, page| self.0.peek(at as u64, page));
        Ok(SharedMemory(Pages::Host(Rc::new(copy))))
    }
}

/// The copies made during one snapshot of a machine: whatever shared memory before, shares the same
/// copy afterwards.
#[derive(Default)]
pub struct SharedCopies(HashMap<*const (), SharedMemory>);

impl SharedCopies {
    /// The copy of `original`, made on first request.
    pub fn copy_of(&mut self, original: &SharedMemory) -> Result<SharedMemory, MapError> {
        if let Some(copy) = self.0.get(&original.identity()) {
            return Ok(copy.clone());
        }
        let copy = original.copy()?;
        self.0.insert(original.identity(), copy.clone());
        Ok(copy)
    }
}
