//! Which bytes of code have run.

use std::ops::Range;

use rustc_hash::FxHashMap;

const RECENT: usize = 1 << 13;

pub struct Coverage {
    /// For each address that a branch has gone to, how far instructions have run straight on from it.
    ends: FxHashMap<u64, u64>,
    /// Some of those addresses, from which they have run up to the next branch.
    recent: [u64; RECENT],
}

impl Coverage {
    pub fn new() -> Coverage {
        Coverage { ends: FxHashMap::default(), recent: [0; RECENT] }
    }

    /// Whether there is surely nothing to add from `start` on.
    #[inline(always)]
    pub fn is_complete_from(&self, start: u64) -> bool {
        self.recent[start as usize % RECENT] == start
    }

    pub fn add(&mut self, bytes: Range<u64>, ends_with_branch: bool) {
        let end = self.ends.entry(bytes.start).or_default();
        *end = bytes.end.max(*end);
        if ends_with_branch {
            self.recent[bytes.start as usize % RECENT] = bytes.start;
        }
    }

    /// The stretches of addresses that have run, from low to high.
    pub fn stretches(&self) -> Vec<Range<u64>> {
        let mut stretches =
            Vec::from_iter(self.ends.iter().map(|(&start, &end)| start..end).filter(|bytes| !bytes.is_empty()));
        stretches.sort_by_key(|stretch| stretch.start);
        stretches.dedup_by(|next, joined| {
            next.start <= joined.end && {
                joined.end = joined.end.max(next.end);
                true
            }
        });
        stretches
    }
}
