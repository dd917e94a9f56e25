//! A set-associative cache that evicts what was least recently used. It serves for lines and for pages alike.

const HINTS: usize = 1 << 13;

#[derive(Clone, Copy)]
pub struct Entry {
    tag: u64,
    last_use: u64,
}

/// `SIZE` entries, in sets of `WAYS`.
pub struct Cache<const SIZE: usize, const WAYS: usize> {
    entries: [Entry; SIZE],
    /// Where each tag was last found. Looking there first makes a hit take the same path whichever way it is in.
    hints: [u16; HINTS],
}

impl<const SIZE: usize, const WAYS: usize> Cache<SIZE, WAYS> {
    pub fn new() -> Self {
        Cache { entries: [Entry { tag: u64::MAX, last_use: 0 }; SIZE], hints: [0; HINTS] }
    }

    /// Uses the line or page with this number at time `now`, if it is where it was last found.
    #[inline(always)]
    pub fn hits_quickly(&mut self, tag: u64, now: u64) -> bool {
        let entry = &mut self.entries[usize::from(self.hints[tag as usize % HINTS]) % SIZE];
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
        let first = tag as usize % (SIZE / WAYS) * WAYS;
        let set = &mut self.entries[first..first + WAYS];
        // A match counts as older than anything, so that one search finds either it or the victim.
        let rank = |(way, entry): (usize, &Entry)| if entry.tag == tag { 0 } else { entry.last_use + 1 } * WAYS as u64 + way as u64;
        let way = set.iter().enumerate().map(rank).min().unwrap_or(0) as usize % WAYS;
        self.hints[tag as usize % HINTS] = (first + way) as u16;
        std::mem::replace(&mut set[way], Entry { tag, last_use: now }).tag != tag
    }

    pub fn forget(&mut self, is_gone: impl Fn(u64) -> bool) {
        self.entries
            .iter_mut()
            .filter(|entry| is_gone(entry.tag))
            .for_each(|entry| *entry = Entry { tag: u64::MAX, last_use: 0 });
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
            // Some tags share a hint.
            let tag = random % 14 + (random >> 20 & 1) * HINTS as u64;
            let list = &mut lists[tag as usize % 4];
            assert_eq!(cache.misses(tag, now), !list.contains(&tag), "at {now}");
            list.retain(|&other| other != tag);
            list.insert(0, tag);
            list.truncate(4);
        }
    }
}
