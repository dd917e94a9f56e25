//! Tells caches which addresses changed since they last looked.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

/// A cache that has missed more changes than this starts afresh.
const REMEMBERED: usize = 64;

static EVERYTHING: Range<u64> = 0..u64::MAX;

/// The latest changes to an address space.
#[derive(Debug)]
pub(crate) struct ChangeLog {
    end: Bookmark,
    latest: VecDeque<Range<u64>>,
}

/// How far a cache has read a [`ChangeLog`]. The default belongs to no log.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Bookmark {
    log: u64,
    count: u64,
}

impl Default for ChangeLog {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        ChangeLog { end: Bookmark { log: NEXT.fetch_add(1, Ordering::Relaxed), count: 0 }, latest: VecDeque::new() }
    }
}

impl ChangeLog {
    pub fn record(&mut self, range: Range<u64>) {
        if self.latest.len() == REMEMBERED {
            self.latest.pop_front();
        }
        self.latest.push_back(range);
        self.end.count += 1;
    }

    pub fn bookmark(&self) -> Bookmark {
        self.end
    }

    #[inline]
    pub fn is_read(&self, bookmark: &Bookmark) -> bool {
        *bookmark == self.end
    }

    /// The changes after `bookmark`. If they are not all known, that is one change of everything.
    pub fn since(&self, bookmark: &Bookmark) -> impl Iterator<Item = &Range<u64>> + Clone + use<'_> {
        let missed = self.end.count.checked_sub(bookmark.count).filter(|_| bookmark.log == self.end.log);
        let seen = missed.and_then(|missed| (self.latest.len() as u64).checked_sub(missed));
        self.latest.iter().skip(seen.unwrap_or(u64::MAX) as usize).chain(seen.is_none().then_some(&EVERYTHING))
    }
}
