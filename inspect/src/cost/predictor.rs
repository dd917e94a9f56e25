//! Guesses where branches go, from their addresses and from the way that recent ones went.

const COUNTERS: usize = 1 << 14;
const TARGETS: usize = 1 << 12;

/// A count of taken branches, and above that one of wrong guesses. One addition keeps up both.
pub type Tally = u32;
pub const TAKEN: Tally = 1;
pub const WRONG: Tally = 1 << 16;

pub struct Predictor {
    /// Twice a number from 0 to 3. The upper two mean "taken".
    counters: [u8; COUNTERS],
    /// For each counter plus a direction, the next counter and what to tally.
    lessons: [(u8, Tally); 256],
    /// A bit for each of the latest conditional jumps. The last 12 reach the index of a counter.
    pub history: u64,
    targets: [u64; TARGETS],
    last_target: u64,
}

impl Predictor {
    pub fn new() -> Predictor {
        let lessons = std::array::from_fn(|index| {
            let (count, is_taken) = (index as u8 / 2, index % 2 == 1);
            let next = if is_taken { (count + 1).min(3) } else { count.saturating_sub(1) };
            (2 * next, TAKEN * Tally::from(is_taken) + WRONG * Tally::from((count >= 2) != is_taken))
        });
        Predictor { counters: [2; COUNTERS], lessons, history: 0, targets: [0; TARGETS], last_target: 0 }
    }

    /// Learns of a conditional jump that ends at `end`, and tallies it. The caller holds the `history` meanwhile, so
    /// that it can stay in a register.
    #[inline(always)]
    pub fn learn_direction(&mut self, history: &mut u64, end: u64, is_taken: bool) -> Tally {
        let counter = &mut self.counters[(end ^ *history << 2) as usize % COUNTERS];
        let (next, tally) = self.lessons[usize::from(*counter | u8::from(is_taken))];
        (*counter, *history) = (next, (*history << 1).wrapping_add(is_taken.into()));
        tally
    }

    /// Learns of a jump or call through a pointer, and returns whether the guess was wrong. In a
    /// bytecode interpreter, one target tells much of the next.
    #[inline(always)]
    pub fn misses_target(&mut self, end: u64, target: u64) -> bool {
        let previous = std::mem::replace(&mut self.last_target, target);
        std::mem::replace(&mut self.targets[(end ^ previous >> 2) as usize % TARGETS], target) != target
    }
}
