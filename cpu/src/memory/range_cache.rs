//! The fast way into guest memory: remembered ranges of addresses that are known to be accessible.

use std::ops::Range;

use super::change_log::Bookmark;
use super::{Access, AddressSpace, PAGE_SIZE};

/// The number of entries for each of reading and writing.
pub const PAGE_TABLE_SIZE: usize = 512;

/// `length` guest addresses from `start` on, each of which is on the host at itself plus `offset`.
#[derive(Clone, Copy, Debug, Default, bytemuck::Zeroable)]
#[repr(C)]
pub struct CachedRange {
    pub start: u64,
    pub length: u64,
    pub offset: u64,
}

impl CachedRange {
    /// The range around `address`, if all `size` bytes from there can be accessed directly.
    pub fn find(memory: &mut AddressSpace, address: u64, size: u64, access: Access) -> Option<Self> {
        let found = memory.host_range(address, access).filter(|found| size <= found.guest.end - address)?;
        let Range { start, end } = found.guest;
        Some(Self { start, length: end - start, offset: (found.host.expose_provenance() as u64).wrapping_sub(start) })
    }

    /// Lookups take for granted that an entry is at least a page long. Only a watchpoint makes a range shorter.
    pub fn fits_table(&self) -> bool {
        self.length >= PAGE_SIZE
    }

    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        self.start < range.end && range.start < self.start + self.length
    }

    pub fn host(&self, address: u64) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(address.wrapping_add(self.offset) as usize)
    }

    /// A range that no address which selects entry `index` lies in. Being a page long like any other,
    /// it needs no special case when checked.
    fn vacant(index: usize) -> Self {
        Self { start: (index as u64 + 1) * PAGE_SIZE, length: PAGE_SIZE, offset: 0 }
    }
}

/// Its size is a power of two, which makes it quicker to find.
#[derive(Clone, Copy)]
#[repr(C, align(32))]
pub struct TableEntry(CachedRange);

/// Ranges, indexed by the low bits of the page number. Unlike in a processor's TLB, an entry covers a
/// whole range, so it serves every page of a large heap that selects it.
#[repr(C)]
pub struct RangeCache {
    /// The entries for reading, then those for writing.
    pub entries: [TableEntry; 2 * PAGE_TABLE_SIZE],
    filled: Vec<usize>,
    revocations: Bookmark,
}

impl Default for RangeCache {
    fn default() -> Self {
        Self {
            entries: std::array::from_fn(|index| TableEntry(CachedRange::vacant(index))),
            filled: Vec::new(),
            revocations: Bookmark::default(),
        }
    }
}

impl RangeCache {
    #[inline(always)]
    fn index(address: u64, access: Access) -> usize {
        (address / PAGE_SIZE) as usize % PAGE_TABLE_SIZE + if access == Access::Write { PAGE_TABLE_SIZE } else { 0 }
    }

    /// The remembered range that holds `size` bytes at `address`. `size` is at most a page.
    #[inline(always)]
    pub fn get(&self, address: u64, size: u64, access: Access) -> Option<&CachedRange> {
        debug_assert!(size <= PAGE_SIZE);
        let entry = &self.entries[Self::index(address, access)].0;
        (address.wrapping_sub(entry.start) <= entry.length - size).then_some(entry)
    }

    /// Like [`get`](Self::get), but asks `memory` about an address that is not remembered.
    pub fn fill(&mut self, memory: &mut AddressSpace, address: u64, size: u64, access: Access) -> Option<CachedRange> {
        if let Some(&entry) = self.get(address, size, access) {
            return Some(entry);
        }
        let (index, found) = (Self::index(address, access), CachedRange::find(memory, address, size, access)?);
        if !found.fits_table() {
            return Some(found);
        }
        let vacant = CachedRange::vacant(index);
        let old = std::mem::replace(&mut self.entries[index].0, found);
        if (old.start, old.offset) == (vacant.start, vacant.offset) {
            self.filled.push(index);
        }
        Some(found)
    }

    /// Forgets what `memory` no longer allows. This must follow every change to it, before the next lookup.
    pub fn catch_up(&mut self, memory: &AddressSpace) {
        if !memory.revocations.is_read(&self.revocations) {
            let revoked = memory.revocations.since(&self.revocations);
            self.forget(|entry| revoked.clone().any(|range| entry.overlaps(range)));
            self.revocations = memory.revocations.bookmark();
        }
    }

    pub fn forget(&mut self, is_stale: impl Fn(&CachedRange) -> bool) {
        for index in self.filled.extract_if(.., |index| is_stale(&self.entries[*index].0)).collect::<Vec<_>>() {
            self.entries[index].0 = CachedRange::vacant(index);
        }
    }
}
