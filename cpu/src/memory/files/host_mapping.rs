//! A file that the host has put into memory.

use std::cell::OnceCell;
use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use portable_atomic::{AtomicU128, Ordering};

use super::FileBytes;
use super::recording::Recording;
use crate::memory::host_pages::store_once;

/// Bytes that lie contiguously in the host's memory.
#[derive(Clone, Debug)]
pub struct Window {
    /// Where they are in their file or block.
    pub offsets: Range<u64>,
    /// Where the first of them is on the host.
    pub start: *mut u8,
}

impl Window {
    pub(crate) fn pointer(&self, offset: u64) -> *mut u8 {
        assert!(self.offsets.contains(&offset));
        self.start.wrapping_add((offset - self.offsets.start) as usize)
    }
}

/// How a host shows a file in memory. Others may change the bytes at any time.
///
/// # Safety
/// Each [`Window`] must be whole 4 KiB pages at a 16-byte aligned address, and stay valid for as long as this value
/// lives: for reading, and for writing too if [`is_writable`](Self::is_writable). Only pages past the file's end
/// are exempt.
pub unsafe trait FilePages {
    /// How many bytes are mapped, from the file's start. That may be more than the file has.
    fn length(&self) -> u64;

    /// Whether stores are allowed.
    fn is_writable(&self) -> bool;

    /// A window that holds `offset`, which is below the length.
    fn window(&self, offset: u64) -> Window;

    /// Reads for a debugger, which may ask for bytes that the file has lost since. Those are zeros.
    fn peek(&self, offset: u64, buffer: &mut [u8]);

    /// Wakes up to `count` threads of other programs that wait on the futex at `offset`.
    fn wake(&self, _offset: u64, _count: u32) {}
}

impl dyn FilePages {
    /// Calls `copy` with each contiguous piece of `length` bytes at `offset`: its address, and its place among them.
    fn for_each_piece(&self, offset: u64, length: usize, mut copy: impl FnMut(*mut u8, Range<usize>)) {
        let mut done = 0;
        while done < length {
            let at = offset + done as u64;
            let window = self.window(at);
            let count = (window.offsets.end - at).min((length - done) as u64) as usize;
            copy(window.pointer(at), done..done + count);
            done += count;
        }
    }

    pub(super) fn read(&self, offset: u64, buffer: &mut [u8]) {
        self.for_each_piece(offset, buffer.len(), |source, part| {
            // SAFETY: the piece lies inside a window, which the trait promises to be readable.
            unsafe { source.copy_to_nonoverlapping(buffer[part.clone()].as_mut_ptr(), part.len()) }
        });
    }

    pub(super) fn write(&self, offset: u64, bytes: &[u8]) {
        assert!(self.is_writable());
        // SAFETY: the piece lies inside a window, which the trait promises to be writable.
        self.for_each_piece(offset, bytes.len(), |target, part| unsafe { store_once(target, &bytes[part]) });
    }

    /// Stores `bytes` if memory still holds the `expected` ones, in one step that no other program can come between.
    pub(super) fn compare_and_swap(&self, offset: u64, expected: &[u8], bytes: &[u8]) -> bool {
        const GRANULE: usize = size_of::<u128>();
        assert!(self.is_writable());
        let first = (offset % GRANULE as u64) as usize;
        let part = first..first + bytes.len();
        if part.end > GRANULE {
            // Only x86-64 itself can make so badly aligned an access atomic.
            self.write(offset, bytes);
            return true;
        }
        let pointer = self.window(offset).pointer(offset - first as u64);
        // SAFETY: windows are aligned whole pages, so this one holds the aligned 16 bytes, and it is writable.
        let granule = unsafe { AtomicU128::from_ptr(pointer.cast()) };
        let swap = |old: u128| {
            let mut new = old.to_ne_bytes();
            (new[part.clone()] == *expected).then(|| {
                new[part.clone()].copy_from_slice(bytes);
                u128::from_ne_bytes(new)
            })
        };
        granule.fetch_update(Ordering::SeqCst, Ordering::SeqCst, swap).is_ok()
    }
}

/// [`FilePages`], together with all that has been read from them. A machine and its clones share one, so that they
/// find the same bytes whatever has become of the file.
#[derive(Clone)]
pub struct HostMapping(Rc<Shared>);

struct Shared {
    pages: Rc<dyn FilePages>,
    recording: Recording,
    private_copy: OnceCell<FileBytes>,
}

impl HostMapping {
    /// Nothing is read yet.
    pub fn new(pages: Rc<dyn FilePages>) -> HostMapping {
        HostMapping(Rc::new(Shared { pages, recording: Recording::default(), private_copy: OnceCell::new() }))
    }

    /// The mapped bytes, for private mappings. Each part is copied when it is first used, and never changes after that.
    /// See [`FileBytes::new`] for the `version`.
    pub fn private_copy(&self, version: u64) -> Result<FileBytes, crate::MapError> {
        if let Some(copy) = self.0.private_copy.get() {
            return Ok(copy.clone());
        }
        let copy = FileBytes::lazy(self.0.pages.clone(), version)?;
        Ok(self.0.private_copy.get_or_init(|| copy).clone())
    }

    pub(super) fn pages(&self) -> &Rc<dyn FilePages> {
        &self.0.pages
    }

    pub(super) fn recording(&self) -> &Recording {
        &self.0.recording
    }

    /// Whether there is no other handle to it, and so no clone that could want a recording.
    pub(super) fn is_only_handle(&self) -> bool {
        Rc::strong_count(&self.0) == 1
    }
}

impl fmt::Debug for HostMapping {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a mapping of {} bytes", self.0.pages.length())
    }
}
