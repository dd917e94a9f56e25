//! A box whose memory costs nothing until it is touched. `Box::new_zeroed` writes every byte of a type that is
//! aligned more strictly than `malloc` promises.

use std::alloc::{Layout, handle_alloc_error};
use std::ops::{Deref, DerefMut};

use super::HostPages;

pub struct LazyBox<T> {
    value: *mut T,
    _pages: HostPages,
}

impl<T> LazyBox<T> {
    /// # Safety
    /// `initialise` is given zeros, and must leave a valid `T`.
    pub unsafe fn new(initialise: impl FnOnce(*mut T)) -> Self {
        let pages = HostPages::new(size_of::<T>() as u64).unwrap_or_else(|_| handle_alloc_error(Layout::new::<T>()));
        let value = pages.pointer(0..size_of::<T>()).cast::<T>();
        assert!(value.is_aligned());
        initialise(value);
        LazyBox { value, _pages: pages }
    }
}

impl<T: bytemuck::Zeroable> Default for LazyBox<T> {
    fn default() -> Self {
        // SAFETY: the trait promises that zeros are a valid value.
        unsafe { LazyBox::new(|_| {}) }
    }
}

impl<T> Deref for LazyBox<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: `new` left a valid value in pages that this box owns.
        unsafe { &*self.value }
    }
}

impl<T> DerefMut for LazyBox<T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as for `deref`, and the box is borrowed exclusively.
        unsafe { &mut *self.value }
    }
}

impl<T> Drop for LazyBox<T> {
    fn drop(&mut self) {
        // SAFETY: the value is valid, and its pages are dropped after this.
        unsafe { self.value.drop_in_place() }
    }
}
