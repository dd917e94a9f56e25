//! Watchpoints: bytes that no cached range covers, so that each access to them is noticed.

use std::ops::Range;

use super::{Access, AddressSpace};

/// Bytes whose use a debugger wants to hear of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Watch {
    /// The addresses.
    pub range: Range<u64>,
    /// Whether loads by instructions count.
    pub reads: bool,
    /// Whether stores count, a system call's included.
    pub writes: bool,
}

/// An access to watched bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Touch {
    /// The first watched byte that it reached.
    pub address: u64,
    /// A load or a store.
    pub access: Access,
}

impl AddressSpace {
    /// Replaces the watchpoints. Copies of the address space do not inherit them.
    pub fn set_watches(&mut self, watches: &[Watch]) {
        if self.watches != watches {
            let old = std::mem::replace(&mut self.watches, watches.to_vec());
            self.touch = None;
            for Watch { range, .. } in old.iter().chain(watches) {
                // The ranges that end at an old watchpoint go too, so that they can join again.
                self.revocations.record(range.start.saturating_sub(1)..range.end.saturating_add(1));
            }
        }
    }

    /// The first access to watched bytes since the last call, or a store if there was one.
    pub fn take_touch(&mut self) -> Option<Touch> {
        self.touch.take()
    }

    pub(crate) fn was_touched(&self) -> bool {
        self.touch.is_some()
    }

    /// What this access would touch.
    pub(crate) fn touch_by(&self, address: u64, size: u64, access: Access) -> Option<Touch> {
        let mut watches =
            self.watches.iter().filter(|watch| if access == Access::Write { watch.writes } else { watch.reads });
        let watch =
            watches.find(|watch| watch.range.start < address.saturating_add(size) && address < watch.range.end)?;
        Some(Touch { address: address.max(watch.range.start), access })
    }

    pub(crate) fn note_access(&mut self, address: u64, size: u64, access: Access) {
        if self.touch.is_none_or(|touch| touch.access == Access::Read) && size > 0 {
            self.touch = self.touch_by(address, size, access).or(self.touch);
        }
    }

    /// The part of `range` around `address` that is not watched. A range for writing serves loads too.
    pub(super) fn unwatched(&self, mut range: Range<u64>, address: u64, access: Access) -> Option<Range<u64>> {
        for watch in self.watches.iter().filter(|watch| watch.reads || access == Access::Write) {
            if watch.range.end <= address {
                range.start = range.start.max(watch.range.end);
            } else {
                range.end = range.end.min(watch.range.start);
            }
        }
        range.contains(&address).then_some(range)
    }
}
