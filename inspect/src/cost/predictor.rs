//! Guesses where branches go, from their addresses and from the way that recent ones went.

use std::hint::select_unpredictable;

const COUNTERS: usize = 1 << 14;
const TARGETS: usize = 1 << 12;

pub struct Predictor {
    /// From 0 to 3. The upper two mean "taken".
    counters: [u8; COUNTERS + 1],
    /// A bit for each of the latest conditional jumps. The last 12 reach the index of a counter.
    history: u64,
    targets: [u64; TARGETS],
    last_target: u64,
}

impl Predictor {
    pub fn new() -> Predictor {
        Predictor { counters: [1; COUNTERS + 1], history: 0, targets: [0; TARGETS], last_target: 0 }
    }

    /// Learns of a branch that ends at `end`, if it is a conditional jump. Returns whether the guess was wrong.
    #[inline(always)]
    pub fn misses_direction(&mut self, is_conditional: bool, end: u64, is_taken: bool) -> bool {
        // Other branches change only a spare counter, which saves asking which kind this is.
        let index = select_unpredictable(is_conditional, (end ^ self.history << 2) as usize % COUNTERS, COUNTERS);
        let counter = self.counters[index];
        self.counters[index] = (counter + 2 * u8::from(is_taken)).clamp(1, 4) - 1;
        self.history = select_unpredictable(is_conditional, self.history << 1 | u64::from(is_taken), self.history);
        is_conditional & ((counter >= 2) != is_taken)
    }

    /// The same for a jump or call through a pointer. In a bytecode interpreter, one target tells much of the next.
    #[inline(always)]
    pub fn misses_target(&mut self, end: u64, target: u64) -> bool {
        let previous = std::mem::replace(&mut self.last_target, target);
        std::mem::replace(&mut self.targets[(end ^ previous >> 2) as usize % TARGETS], target) != target
    }
}
