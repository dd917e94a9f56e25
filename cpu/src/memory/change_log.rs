//! Tells caches which addresses changed since they last looked.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::{Rc, Weak};

/// A cache that has missed more changes than this starts afresh.
const REMEMBERED: usize = 64;

static EVERYTHING: Range<u64> = 0..u64::MAX;

/// The latest changes to an address space.
#[derive(Debug, Default)]
pub(crate) struct ChangeLog {
    identity: Rc<()>,
    count: u64,
    latest: VecDeque<Range<u64>>,
}

/// How far a cache has read a [`ChangeLog`].
#[derive(Debug, Default)]
pub(crate) struct Bookmark {
    identity: Weak<()>,
    count: u64,
}

impl ChangeLog {
    pub fn record(&mut self, range: Range<u64>) {
        if self.latest.len() == REMEMBERED {
            self.latest.pop_front();
        }
        self.latest.push_back(range);
        self.count += 1;
    }

    pub fn bookmark(&self) -> Bookmark {
        Bookmark { identity: Rc::downgrade(&self.identity), count: self.count }
    }

    fn issued(&self, bookmark: &Bookmark) -> bool {
        bookmark.identity.as_ptr() == Rc::as_ptr(&self.identity)
    }

    pub fn is_read(&self, bookmark: &Bookmark) -> bool {
        self.issued(bookmark) && bookmark.count == self.count
    }

    /// The changes after `bookmark`. If they are not all known, that is one change of everything.
    pub fn since(&self, bookmark: &Bookmark) -> impl Iterator<Item = &Range<u64>> + Clone + use<'_> {
        let missed = self.count.checked_sub(bookmark.count).filter(|_| self.issued(bookmark));
        let seen = missed.and_then(|missed| (self.latest.len() as u64).checked_sub(missed));
        self.latest.iter().skip(seen.unwrap_or(u64::MAX) as usize).chain(seen.is_none().then_some(&EVERYTHING))
    }
}
