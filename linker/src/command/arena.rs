//! The memory allocator of `mini64-ld`.
//!
//! A link lasts milliseconds, and the system's allocator would spend a good part of them on page faults, one for each
//! 4 KiB. This one hands out pieces of a single region, for which it asks for pages of 2 MiB.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::{MmapOptions, MmapRaw};

/// Only addresses: memory is used as it is touched. What does not fit goes to the system's allocator.
const REGION_SIZE: u64 = 16 << 30;
const LARGEST_PIECE: usize = 1 << 30;
const ALIGNMENT: usize = 16;
/// Each thread takes this much at a time for its small pieces.
const BLOCK_SIZE: usize = 64 << 10;
const CLASS_COUNT: usize = class_of(LARGEST_PIECE).0 + 1;

static REGION: OnceLock<Option<MmapRaw>> = OnceLock::new();
static USED: AtomicUsize = AtomicUsize::new(0);

struct Stock {
    /// The rest of this thread's block: where it starts, and its size.
    block: Cell<(*mut u8, usize)>,
    /// For each size class, a list of freed pieces. Each starts with a pointer to the next.
    freed: [Cell<*mut u8>; CLASS_COUNT],
}

thread_local! {
    static STOCK: Stock = const {
        Stock { block: Cell::new((ptr::null_mut(), 0)), freed: [const { Cell::new(ptr::null_mut()) }; CLASS_COUNT] }
    };
}

/// A fast allocator for a short-lived process. Freed memory is used again, but never given back to the system.
pub struct Arena;

/// A size's class, and the size of that class's pieces. There are four classes to each doubling.
#[inline]
const fn class_of(size: usize) -> (usize, usize) {
    let units = size.saturating_sub(1) / ALIGNMENT;
    let shift = (units | 4).ilog2() as usize - 2;
    (4 * shift + (units >> shift), (((units >> shift) + 1) << shift) * ALIGNMENT)
}

#[cold]
fn take_from_region(size: usize) -> Option<*mut u8> {
    let region = REGION.get_or_init(|| {
        let region = MmapOptions::new().len(REGION_SIZE.try_into().ok()?).no_reserve_swap().map_anon().ok()?;
        // It is only a hint, so a refusal does not matter.
        #[cfg(target_os = "linux")]
        let _ = region.advise(memmap2::Advice::HugePage);
        Some(region.into())
    });
    let region = region.as_ref()?;
    let start =
        USED.fetch_update(Relaxed, Relaxed, |used| Some(used + size).filter(|&end| end <= region.len())).ok()?;
    Some(region.as_mut_ptr().wrapping_add(start))
}

#[inline]
fn is_in_region(piece: *mut u8) -> bool {
    matches!(REGION.get(), Some(Some(region)) if piece.addr().wrapping_sub(region.as_ptr().addr()) < region.len())
}

impl Stock {
    #[inline]
    fn take(&self, size: usize) -> Option<*mut u8> {
        let (class, size) = class_of(size);
        let piece = self.freed[class].get();
        if !piece.is_null() {
            // SAFETY: `dealloc` wrote this pointer, and nobody has had the piece since.
            self.freed[class].set(unsafe { piece.cast::<*mut u8>().read() });
            return Some(piece);
        }
        let (start, left) = match self.block.get() {
            (start, left) if left >= size => (start, left),
            _ if size > BLOCK_SIZE / 8 => return take_from_region(size),
            _ => (take_from_region(BLOCK_SIZE)?, BLOCK_SIZE),
        };
        self.block.set((start.wrapping_add(size), left - size));
        Some(start)
    }
}

// SAFETY: every piece is a stretch of the region that no other piece overlaps, because `USED` and a thread's block only
// move forwards, and a freed piece is on one list and is reused only for its own class. The region starts on a page and
// all sizes are multiples of `ALIGNMENT`, so pieces are aligned. Anything else is the system allocator's throughout.
unsafe impl GlobalAlloc for Arena {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let fits = layout.align() <= ALIGNMENT && layout.size() <= LARGEST_PIECE;
        let piece = fits.then(|| STOCK.with(|stock| stock.take(layout.size()))).flatten();
        // SAFETY: the caller's promises about `layout` are passed on.
        piece.unwrap_or_else(|| unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn dealloc(&self, piece: *mut u8, layout: Layout) {
        if !is_in_region(piece) {
            // SAFETY: `alloc` got it from there, with this layout.
            return unsafe { System.dealloc(piece, layout) };
        }
        let next = STOCK.with(|stock| stock.freed[class_of(layout.size()).0].replace(piece));
        // SAFETY: the caller has given the piece up, and it is large enough and aligned enough for a pointer.
        unsafe { piece.cast::<*mut u8>().write(next) };
    }
}

#[cfg(test)]
mod tests {
    use super::{ALIGNMENT, LARGEST_PIECE, class_of};

    #[test]
    fn a_class_has_one_size_that_is_large_enough_and_aligned() {
        for size in (1..70_000).chain([LARGEST_PIECE - 1, LARGEST_PIECE]) {
            let (class, piece) = class_of(size);
            assert!(piece >= size && piece <= size + size / 4 + ALIGNMENT && piece % ALIGNMENT == 0);
            assert_eq!((class_of(piece), class_of(piece + 1).0), ((class, piece), class + 1));
        }
    }
}
