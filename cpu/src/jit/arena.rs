//! Executable memory. No page is ever writable and executable at once, as ARM Macs insist.

use super::translations::Code;
use crate::memory::{HOST_GRANULE, HostPages};

const CAPACITY: u64 = 96 << 20;
/// A cache line.
const ALIGNMENT: usize = 64;

pub struct Arena {
    pages: HostPages,
    used: usize,
}

impl Arena {
    pub fn new() -> Option<Arena> {
        Some(Arena { pages: HostPages::new(CAPACITY).ok()?, used: 0 })
    }

    /// `None` if the arena is full, or the host forbids executable memory.
    pub fn add(&mut self, code: &[u8]) -> Option<Code> {
        let place = self.used..self.used + code.len();
        let pages = place.start / HOST_GRANULE * HOST_GRANULE..place.end.next_multiple_of(HOST_GRANULE);
        if pages.end > self.pages.len() || !self.pages.set_executable(pages.clone(), false) {
            return None;
        }
        self.pages.write(place.start, code);
        // Code that is in the middle of a call may lie on these pages, so there is no going on without them.
        let is_executable = self.pages.set_executable(pages, true);
        assert!(is_executable || self.used == 0, "the host took back the right to execute compiled code");
        let start = self.pages.pointer(place.clone());
        self.used = place.end.next_multiple_of(ALIGNMENT);
        // SAFETY: the range is inside the mapping.
        let is_visible = unsafe { clear_cache::clear_cache(start, start.wrapping_add(code.len())) };
        (is_executable && is_visible).then(|| start.expose_provenance() as Code)
    }

    pub fn used(&self) -> usize {
        self.used
    }

    /// Gives up all code after the first `kept` bytes.
    pub fn truncate(&mut self, kept: usize) {
        self.used = kept;
    }
}
