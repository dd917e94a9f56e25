//! Memory obtained from the host. Every host mapping is made here, because only this module knows
//! the host's page size, which may be 16 or 64 KiB.

use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

#[cfg(unix)]
use memmap2::MmapRaw as Mapping;

use super::MapError;
#[cfg(not(unix))]
use super::no_mappings::Mapping;

/// A multiple of every host's page size.
pub(crate) const HOST_GRANULE: usize = 64 << 10;

/// Zeroed host memory that costs nothing until it is touched.
#[derive(Debug)]
pub(crate) struct HostPages(Mapping);

/// The size of all that there are.
static TAKEN: AtomicU64 = AtomicU64::new(0);

/// The limit that `ulimit -v` sets.
static RATION: LazyLock<Option<u64>> = LazyLock::new(|| {
    #[cfg(unix)]
    return rustix::process::getrlimit(rustix::process::Resource::As).current;
    #[cfg(not(unix))]
    None
});

/// Copies `bytes` to `target`. An integer goes in a single store: `memcpy` may write a byte twice, and so undo what
/// another program has stored in between.
///
/// # Safety
/// `target` must be valid for writing that many bytes.
pub(crate) unsafe fn store_once(target: *mut u8, bytes: &[u8]) {
    let source = bytes.as_ptr();
    // SAFETY: each arm copies exactly the slice's length, which the caller vouches for.
    unsafe {
        match bytes.len() {
            1 => target.write(bytes[0]),
            2 => target.cast::<u16>().write_unaligned(source.cast::<u16>().read_unaligned()),
            4 => target.cast::<u32>().write_unaligned(source.cast::<u32>().read_unaligned()),
            8 => target.cast::<u64>().write_unaligned(source.cast::<u64>().read_unaligned()),
            // Hiding the length keeps the compiler from merging the arms above into this one.
            length => target.copy_from_nonoverlapping(source, std::hint::black_box(length)),
        }
    }
}

impl Drop for HostPages {
    fn drop(&mut self) {
        TAKEN.fetch_sub(self.len() as u64, Relaxed);
    }
}

impl HostPages {
    pub fn new(size: u64) -> Result<Self, MapError> {
        let size = usize::try_from(size).ok().and_then(|size| size.checked_next_multiple_of(HOST_GRANULE));
        #[cfg(unix)]
        let map = |size| memmap2::MmapOptions::new().len(size).no_reserve_swap().map_anon().ok().map(Mapping::from);
        #[cfg(not(unix))]
        let map = Mapping::new;
        let pages = size.and_then(map).map(Self).ok_or(MapError::OutOfMemory)?;
        let taken = TAKEN.fetch_add(pages.len() as u64, Relaxed) + pages.len() as u64;
        // Whoever asked can take a refusal, and Rust's allocator cannot.
        RATION.is_none_or(|ration| taken <= ration / 4 * 3).then_some(pages).ok_or(MapError::OutOfMemory)
    }

    /// Whether the host limits this process's addresses, even those that cost nothing.
    pub fn are_rationed() -> bool {
        RATION.is_some()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The address of the bytes in `range`, which must lie inside the mapping.
    pub fn pointer(&self, range: Range<usize>) -> *mut u8 {
        assert!(range.start <= range.end && range.end <= self.len());
        self.0.as_mut_ptr().wrapping_add(range.start)
    }

    pub fn read(&self, offset: usize, buffer: &mut [u8]) {
        let source = self.pointer(offset..offset + buffer.len());
        // SAFETY: `pointer` checked the bounds, and no reference into the mapping outlives a method.
        unsafe { source.copy_to_nonoverlapping(buffer.as_mut_ptr(), buffer.len()) }
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) {
        let target = self.pointer(offset..offset + bytes.len());
        // SAFETY: as in `read`.
        unsafe { target.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
    }

    /// Fills `range`, where there must be zeros so far, with what `read` gives for each offset. Pages of zeros are
    /// skipped, so they keep costing nothing.
    pub fn fill_from(&self, range: Range<usize>, read: impl Fn(usize, &mut [u8])) {
        let mut page = [0; super::PAGE_SIZE as usize];
        for at in range.clone().step_by(page.len()) {
            let length = page.len().min(range.end - at);
            read(at, &mut page[..length]);
            if page[..length] != [0; super::PAGE_SIZE as usize][..length] {
                self.write(at, &page[..length]);
            }
        }
    }

    /// Zeroes `range`, and gives whole host pages back where the host allows that.
    pub fn zero(&self, range: Range<usize>) {
        let whole = range.start.next_multiple_of(HOST_GRANULE)..range.end / HOST_GRANULE * HOST_GRANULE;
        if !whole.is_empty() && self.release(whole.clone()) {
            self.fill_with_zeros(range.start..whole.start);
            self.fill_with_zeros(whole.end..range.end);
        } else {
            self.fill_with_zeros(range);
        }
    }

    /// Asks for huge pages in `range`. They make scattered accesses much cheaper, but fill memory in large steps.
    #[cfg(target_os = "linux")]
    pub fn prefer_huge_pages(&self, range: Range<usize>) {
        // It is only a hint, so a refusal changes nothing.
        self.0.advise_range(memmap2::Advice::HugePage, range.start, range.len()).ok();
    }

    #[cfg(not(target_os = "linux"))]
    pub fn prefer_huge_pages(&self, _: Range<usize>) {}

    fn fill_with_zeros(&self, range: Range<usize>) {
        // SAFETY: as in `read`.
        unsafe { self.pointer(range.clone()).write_bytes(0, range.len()) }
    }

    /// Replaces host pages with untouched ones. Returns whether that worked.
    #[cfg(unix)]
    fn release(&self, range: Range<usize>) -> bool {
        use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};
        let flags = MapFlags::PRIVATE | MapFlags::FIXED | MapFlags::NORESERVE;
        let start = self.whole_pages(range.clone());
        // SAFETY: the pages belong to this mapping, and no reference points into them.
        unsafe { mmap_anonymous(start, range.len(), ProtFlags::READ | ProtFlags::WRITE, flags) }.is_ok()
    }

    #[cfg(not(unix))]
    fn release(&self, _: Range<usize>) -> bool {
        false
    }

    #[cfg(unix)]
    fn whole_pages(&self, range: Range<usize>) -> *mut std::ffi::c_void {
        let page_size = rustix::param::page_size();
        assert!(range.start.is_multiple_of(page_size) && range.end.is_multiple_of(page_size));
        self.pointer(range).cast()
    }
}
