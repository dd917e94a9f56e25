//! Set-associative caches that evict what was least recently used. They serve for lines and for pages alike.

use std::hint::select_unpredictable;

const WAYS: usize = 8;
const VACANT: u64 = u64::MAX;
/// No address is near it.
const NO_SHORTCUT: (u64, usize) = (1 << 63, 0);
const SHORTCUTS: usize = 1 << 12;

/// `SIZE` entries, in sets of eight.
pub struct Cache<const SIZE: usize> {
    tags: [u64; SIZE],
    last_uses: [u64; SIZE],
}

/// A cache of blocks of `UNIT` bytes that usually hits, and does so without a search.
pub struct QuickCache<const SIZE: usize, const UNIT: u64> {
    cache: Cache<SIZE>,
    /// For most entries, by the low bits of their numbers: their first address, and their position.
    shortcuts: [(u64, usize); SHORTCUTS],
}

impl<const SIZE: usize> Cache<SIZE> {
    pub fn new() -> Self {
        Cache { tags: [VACANT; SIZE], last_uses: [0; SIZE] }
    }

    /// Uses the line or page with this number at time `now`. Returns its position, and the tag that was there.
    #[inline(always)]
    pub fn place(&mut self, tag: u64, now: u64) -> (usize, u64) {
        let first = tag as usize % (SIZE / WAYS) * WAYS;
        let (tags, last_uses) = (&self.tags[first..first + WAYS], &self.last_uses[first..first + WAYS]);
        // Which way it is cannot be predicted, so it is found without a jump.
        let mut way = (0..WAYS).fold(WAYS, |found, way| select_unpredictable(tags[way] == tag, way, found));
        if way == WAYS {
            let [a, b, c, d, e, f, g, h] = std::array::from_fn(|way| last_uses[way] * WAYS as u64 + way as u64);
            way = a.min(b).min(c.min(d)).min(e.min(f).min(g.min(h))) as usize;
        }
        let position = first + way % WAYS;
        self.last_uses[position] = now;
        (position, std::mem::replace(&mut self.tags[position], tag))
    }
}

impl<const SIZE: usize, const UNIT: u64> QuickCache<SIZE, UNIT> {
    pub fn new() -> Self {
        QuickCache { cache: Cache::new(), shortcuts: [NO_SHORTCUT; SHORTCUTS] }
    }

    /// Uses the entry that holds both addresses, if there is one and it has a shortcut.
    #[inline(always)]
    pub fn hits_quickly(&mut self, first: u64, last: u64, now: u64) -> bool {
        let (start, position) = self.shortcuts[(first / UNIT) as usize % SHORTCUTS];
        let is_hit = last.wrapping_sub(start) < UNIT;
        if is_hit {
            self.cache.last_uses[position % SIZE] = now;
        }
        is_hit
    }

    /// Uses the entry with this number wherever it is, or brings it in. Returns whether it had to be brought in.
    #[inline(always)]
    pub fn misses(&mut self, tag: u64, now: u64) -> bool {
        if self.hits_quickly(tag * UNIT, tag * UNIT, now) {
            return false;
        }
        let (position, old) = self.cache.place(tag, now);
        self.drop_shortcut(old);
        self.shortcuts[tag as usize % SHORTCUTS] = (tag * UNIT, position);
        old != tag
    }

    /// Makes the next use of an entry a slow one.
    #[inline(always)]
    pub fn drop_shortcut(&mut self, tag: u64) {
        let (start, _) = &mut self.shortcuts[tag as usize % SHORTCUTS];
        *start = select_unpredictable(*start / UNIT == tag, NO_SHORTCUT.0, *start);
    }

    pub fn drop_shortcuts(&mut self) {
        self.shortcuts.fill(NO_SHORTCUT);
    }

    pub fn forget(&mut self, is_gone: impl Fn(u64) -> bool) {
        for position in 0..SIZE {
            let tag = self.cache.tags[position];
            if tag != VACANT && is_gone(tag) {
                (self.cache.tags[position], self.cache.last_uses[position]) = (VACANT, 0);
                self.drop_shortcut(tag);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_behaves_like_lists_in_order_of_use() {
        let (mut cache, mut lists) = (QuickCache::<32, 64>::new(), vec![Vec::new(); 4]);
        for now in 1..20_000u64 {
            let random =
                now.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
            // Some tags share a shortcut.
            let tag = random % 27 + (random >> 20 & 1) * SHORTCUTS as u64;
            let list = &mut lists[tag as usize % 4];
            assert_eq!(cache.misses(tag, now), !list.contains(&tag), "at {now}");
            list.retain(|&other| other != tag);
            list.insert(0, tag);
            list.truncate(WAYS);
        }
    }
}
