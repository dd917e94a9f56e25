//! The fast way into guest memory: remembered ranges of addresses that are known to be accessible.

use std::collections::VecDeque;
use std::ops::Range;

use super::change_log::Bookmark;
use super::{Access, AddressSpace, LazyBox, PAGE_SIZE};

/// The number of entries for each of reading and writing.
pub const PAGE_TABLE_SIZE: usize = 4096;
/// The sizes for which an entry has a limit ready: that of the widest vector, and one for several fields of an object.
pub const REACHES: [u64; 2] = [32, 512];
/// How many ranges are kept besides, for when two of them want the same entry.
const MOST_KNOWN: usize = 16;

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

    /// An entry must be longer than any of [`REACHES`], which a page is. Only a watchpoint makes a range shorter.
    pub fn fits_table(&self) -> bool {
        self.length >= PAGE_SIZE
    }

    #[inline(always)]
    fn holds(&self, address: u64, size: u64) -> bool {
        self.length.checked_sub(address.wrapping_sub(self.start)).is_some_and(|rest| rest >= size.max(1))
    }

    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        self.start < range.end && range.start < self.start + self.length
    }

    #[inline(always)]
    pub fn host(&self, address: u64) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(address.wrapping_add(self.offset) as usize)
    }
}

/// A range, in the form that is quickest to check. Zeros are an empty one.
#[derive(Clone, Copy, Default, bytemuck::Zeroable)]
#[repr(C)]
pub struct TableEntry {
    pub start: u64,
    /// For each of [`REACHES`]: so many bytes are inside if they begin less than this far from `start`.
    pub limits: [u64; 2],
    pub offset: u64,
}

impl TableEntry {
    fn new(CachedRange { start, length, offset }: CachedRange) -> Self {
        TableEntry { start, limits: REACHES.map(|reach| length - reach + 1), offset }
    }

    #[inline(always)]
    fn range(&self) -> CachedRange {
        let length = if self.limits[0] == 0 { 0 } else { self.limits[0] + REACHES[0] - 1 };
        CachedRange { start: self.start, length, offset: self.offset }
    }
}

/// Ranges, indexed by the low bits of the page number. Unlike in a processor's TLB, an entry covers a
/// whole range, so it serves every page of a large heap that selects it.
#[derive(Default)]
pub struct RangeCache {
    /// The entries for reading, then those for writing.
    entries: LazyBox<[TableEntry; 2 * PAGE_TABLE_SIZE]>,
    filled: Vec<usize>,
    /// The latest ranges that were found, and what for.
    known: VecDeque<(CachedRange, Access)>,
    revocations: Bookmark,
}

impl RangeCache {
    /// Where traces find the entries.
    pub fn host_address(&self) -> u64 {
        self.entries.as_ptr().expose_provenance() as u64
    }

    #[inline(always)]
    fn index(address: u64, access: Access) -> usize {
        (address / PAGE_SIZE) as usize % PAGE_TABLE_SIZE + if access == Access::Write { PAGE_TABLE_SIZE } else { 0 }
    }

    /// Where `N` bytes are on the host. This is the quickest way, and misses the last few bytes of a range.
    #[inline(always)]
    pub fn host<const N: usize>(&self, address: u64, access: Access) -> Option<*mut [u8; N]> {
        const { assert!(N as u64 <= REACHES[0]) };
        let entry = &self.entries[Self::index(address, access)];
        (address.wrapping_sub(entry.start) < entry.limits[0]).then(|| entry.range().host(address).cast())
    }

    /// The remembered range that holds `size` bytes at `address`.
    #[inline(always)]
    pub fn get(&self, address: u64, size: u64, access: Access) -> Option<CachedRange> {
        Some(self.entries[Self::index(address, access)].range()).filter(|range| range.holds(address, size))
    }

    /// Like [`get`](Self::get), but asks `memory` about an address that is not remembered.
    pub fn fill(&mut self, memory: &mut AddressSpace, address: u64, size: u64, access: Access) -> Option<CachedRange> {
        if let Some(range) = self.get(address, size, access) {
            return Some(range);
        }
        let found = match self.known.iter().find(|known| known.1 == access && known.0.holds(address, size)) {
            Some(&(range, _)) => range,
            None => {
                let found = CachedRange::find(memory, address, size, access)?;
                if !found.fits_table() {
                    return Some(found);
                }
                self.known.truncate(MOST_KNOWN - 1);
                self.known.push_front((found, access));
                found
            }
        };
        let index = Self::index(address, access);
        if std::mem::replace(&mut self.entries[index], TableEntry::new(found)).range().length == 0 {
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
        for index in self.filled.extract_if(.., |index| is_stale(&self.entries[*index].range())).collect::<Vec<_>>() {
            self.entries[index] = TableEntry::default();
        }
        self.known.retain(|(range, _)| !is_stale(range));
    }
}
