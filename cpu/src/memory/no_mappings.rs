//! Stands in for anonymous mappings on a host that has none, such as WebAssembly.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::ptr::NonNull;

/// Zeroed bytes from the heap.
#[derive(Debug)]
pub struct Mapping(NonNull<u8>, Layout);

impl Mapping {
    pub fn new(size: usize) -> Option<Mapping> {
        let layout = Layout::from_size_align(size.max(1), 8).ok()?;
        // SAFETY: the size is not zero.
        Some(Mapping(NonNull::new(unsafe { alloc_zeroed(layout) })?, layout))
    }

    pub fn len(&self) -> usize {
        self.1.size()
    }

    pub fn as_mut_ptr(&self) -> *mut u8 {
        self.0.as_ptr()
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the bytes were allocated with this layout, and belong to this value alone.
        unsafe { dealloc(self.0.as_ptr(), self.1) }
    }
}
