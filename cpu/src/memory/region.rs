//! A run of pages with the same rights and origin: one line of a memory map.

use std::ops::Range;
use std::rc::Rc;

use super::backing::{Backing, SharedMemory};
use super::{FileBytes, PAGE_SIZE, Rights, page_of};

/// The least by which the written part of a region grows.
const WRITTEN_STEP: u64 = 4 * PAGE_SIZE;
const HUGE_PAGE: u64 = 2 << 20;
/// Bounds the memory that huge pages can waste on a guest that writes sparsely.
const HUGE_ALLOWANCE: u64 = 96 << 20;
/// Beyond that, a part gets them if it has been written densely so far, and grows to at most so many times its size.
const MOST_GROWTH: u64 = 3;

pub(super) const HUGE_SIZES: Range<u64> = HUGE_PAGE..HUGE_ALLOWANCE;

/// A run of pages with the same rights and origin.
#[derive(Clone, Debug)]
pub struct Region {
    /// The first address.
    pub start: u64,
    /// The address after the last.
    pub end: u64,
    /// What the guest may do here.
    pub rights: Rights,
    /// The name given to [`map`](super::AddressSpace::map).
    pub label: Rc<str>,
    /// Where the first byte lies in the file or shared memory that it came from, if there is one.
    pub offset: Option<u64>,
    /// A reservation without rights has no host memory.
    pub(super) backing: Option<Rc<Backing>>,
    pub(super) written: Range<u64>,
    /// What a private mapping of a file goes back to when its changes are discarded.
    pub(super) file: Option<FileBytes>,
}

impl Region {
    /// The shared memory that is mapped here, if the region is not private.
    pub fn shared_memory(&self) -> Option<SharedMemory> {
        let backing = self.backing.as_ref().filter(|backing| backing.shared)?;
        Some(SharedMemory(backing.pages.borrow().clone()))
    }

    /// Pages that include every byte that is neither zero nor a file's. Often far fewer than the whole region.
    pub fn written(&self) -> Range<u64> {
        let is_file = self.backing.as_ref().is_some_and(|backing| backing.host_pages().is_none());
        if is_file { self.start..self.start } else { self.written.clone() }
    }

    /// The file, if it was mapped as [`Contents::File`](super::Contents::File).
    pub fn private_file(&self) -> Option<&FileBytes> {
        self.file.as_ref()
    }

    pub(super) fn is_shared(&self) -> bool {
        self.backing.as_ref().is_some_and(|backing| backing.shared)
    }

    pub(super) fn is_backed_by(&self, backing: &Rc<Backing>) -> bool {
        self.backing.as_ref().is_some_and(|own| Rc::ptr_eq(own, backing))
    }

    /// Widens the written part to hold `address`, doubling it so that this happens rarely.
    pub(super) fn note_write(&mut self, address: u64, huge_bytes: &mut u64) {
        if !self.written.contains(&address) {
            let slack = WRITTEN_STEP.max(self.written.end - self.written.start);
            let around = page_of(address).saturating_sub(slack)..page_of(address) + slack;
            let widened = hull(&self.written, &overlap(&around, &(self.start..self.end)));
            let (before, size) = (self.written.end - self.written.start, widened.end - widened.start);
            let is_allowed = *huge_bytes + size - before <= HUGE_ALLOWANCE;
            if let Some(backing) = self.backing.as_ref().filter(|_| size >= HUGE_PAGE)
                && (is_allowed || size <= MOST_GROWTH * before && self.is_densely_written(backing))
            {
                *huge_bytes += if is_allowed { size - before } else { 0 };
                backing.host_pages().into_iter().for_each(|pages| pages.prefer_huge_pages(backing.offsets(&widened)));
            }
            self.written = widened;
        }
    }

    /// Whether most of some pages, spread irregularly over the written part, hold more than zeros.
    fn is_densely_written(&self, backing: &Backing) -> bool {
        const SAMPLES: u64 = 16;
        let pages = (self.written.end - self.written.start) / PAGE_SIZE;
        let is_used = |&sample: &u64| {
            let mut page = [0; PAGE_SIZE as usize];
            backing.read(
                self.written.start + (sample.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20) % pages * PAGE_SIZE,
                &mut page,
            );
            page != [0; PAGE_SIZE as usize]
        };
        (1..=SAMPLES).filter(is_used).count() as u64 > SAMPLES / 2
    }

    /// Keeps the pages below `address` and returns the rest.
    pub(super) fn split_off(&mut self, address: u64) -> Region {
        let upper = Region {
            start: address,
            offset: self.offset.map(|offset| offset.wrapping_add(address - self.start)),
            written: overlap(&self.written, &(address..self.end)),
            ..self.clone()
        };
        self.end = address;
        self.written = overlap(&self.written, &(self.start..address));
        upper
    }

    pub(super) fn is_continued_by(&self, next: &Region) -> bool {
        let same_backing = self.backing.as_ref().map_or(next.backing.is_none(), |backing| next.is_backed_by(backing));
        let same_file = match (&self.file, &next.file) {
            (Some(own), Some(other)) => own.is_same(other),
            (own, other) => own.is_none() && other.is_none(),
        };
        same_backing && same_file && self.looks_continued_by(next)
    }

    /// Whether the two are one region to the guest, even if the host keeps them apart.
    pub(super) fn looks_continued_by(&self, next: &Region) -> bool {
        self.end == next.start
            && self.rights == next.rights
            && self.label == next.label
            && self.offset.map(|offset| offset.wrapping_add(self.end - self.start)) == next.offset
            && match (self.shared_memory(), next.shared_memory()) {
                (Some(own), Some(other)) => own.is_same(&other),
                (own, other) => own.is_none() && other.is_none(),
            }
    }

    pub(super) fn absorb(&mut self, next: &Region) {
        self.end = next.end;
        self.written = hull(&self.written, &next.written);
    }
}

/// The addresses in both ranges. An empty result lies inside `bounds` too.
pub(crate) fn overlap(range: &Range<u64>, bounds: &Range<u64>) -> Range<u64> {
    let start = range.start.clamp(bounds.start, bounds.end);
    start..range.end.clamp(start, bounds.end)
}

fn hull(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    match (a.is_empty(), b.is_empty()) {
        (true, _) => b.clone(),
        (_, true) => a.clone(),
        _ => a.start.min(b.start)..a.end.max(b.end),
    }
}
