//! A set-associative cache that evicts what was least recently used. It serves for lines and for pages alike.

use std::hint::select_unpredictable;

const SHORTCUTS: usize = 1 << 12;

#[derive(Clone, Copy)]
struct Entry {
    tag: u64,
    last_use: u64,
}

const VACANT: Entry = Entry { tag: u64::MAX, last_use: 0 };

/// `SIZE` entries, in sets of `WAYS`.
pub struct Cache<const SIZE: usize, const WAYS: usize> {
    entries: [Entry; SIZE],
    /// Newer copies of most entries, by the low bits of their tags. A hit looks at nothing else.
    shortcuts: [Entry; SHORTCUTS],
}

impl<const SIZE: usize, const WAYS: usize> Cache<SIZE, WAYS> {
    pub fn new() -> Self {
        Cache { entries: [VACANT; SIZE], shortcuts: [VACANT; SHORTCUTS] }
    }

    /// Uses the line or page with this number at time `now`, if it has a shortcut.
    #[inline(always)]
    pub fn hits_quickly(&mut self, tag: u64, now: u64) -> bool {
        let entry = &mut self.shortcuts[tag as usize % SHORTCUTS];
        entry.tag == tag && {
            entry.last_use = now;
            true
        }
    }

    /// Uses it wherever it is, or brings it in. Returns whether it had to be brought in.
    #[inline(always)]
    pub fn misses(&mut self, tag: u64, now: u64) -> bool {
        !self.hits_quickly(tag, now) && self.search(tag, now)
    }

    #[inline]
    fn search(&mut self, tag: u64, now: u64) -> bool {
        // Tags that share a shortcut share a set, so this also saves the one that is about to be displaced.
        const { assert!(SHORTCUTS.is_multiple_of(SIZE / WAYS)) };
        let set = &mut self.entries[tag as usize % (SIZE / WAYS) * WAYS..][..WAYS];
        let ranks = set.iter_mut().enumerate().map(|(way, entry)| {
            let newer = self.shortcuts[entry.tag as usize % SHORTCUTS];
            entry.last_use = select_unpredictable(newer.tag == entry.tag, newer.last_use, entry.last_use);
            // A match counts as older than anything, so that one search finds either it or the victim.
            select_unpredictable(entry.tag == tag, 0, entry.last_use + 1) * WAYS as u64 + way as u64
        });
        let way = ranks.min().unwrap_or(0) as usize % WAYS;
        let old = std::mem::replace(&mut set[way], Entry { tag, last_use: now });
        let shortcut = &mut self.shortcuts[old.tag as usize % SHORTCUTS];
        *shortcut = select_unpredictable(shortcut.tag == old.tag, VACANT, *shortcut);
        self.shortcuts[tag as usize % SHORTCUTS] = set[way];
        old.tag != tag
    }

    pub fn forget(&mut self, is_gone: impl Fn(u64) -> bool) {
        self.entries
            .iter_mut()
            .chain(&mut self.shortcuts)
            .filter(|entry| is_gone(entry.tag))
            .for_each(|entry| *entry = VACANT);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_behaves_like_lists_in_order_of_use() {
        let (mut cache, mut lists) = (Cache::<16, 4>::new(), vec![Vec::new(); 4]);
        for now in 1..20_000u64 {
            let random =
                now.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
            // Some tags share a shortcut.
            let tag = random % 14 + (random >> 20 & 1) * SHORTCUTS as u64;
            let list = &mut lists[tag as usize % 4];
            assert_eq!(cache.misses(tag, now), !list.contains(&tag), "at {now}");
            list.retain(|&other| other != tag);
            list.insert(0, tag);
            list.truncate(4);
        }
    }
}
