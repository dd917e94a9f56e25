//! Guesses where branches go, from their addresses and from the way that recent ones went.

const COUNTERS: usize = 1 << 14;
const HISTORY_MASK: u64 = (1 << 12) - 1;
const TARGETS: usize = 1 << 12;

pub struct Predictor {
    /// From 0 to 3. The upper two mean "taken".
    counters: [u8; COUNTERS],
    /// A bit for each of the latest conditional jumps.
    history: u64,
    targets: [u64; TARGETS],
    last_target: u64,
}

impl Predictor {
    pub fn new() -> Predictor {
        Predictor { counters: [1; COUNTERS], history: 0, targets: [0; TARGETS], last_target: 0 }
    }

    /// Learns of a conditional jump that ends at `end`. Returns whether the guess was wrong.
    #[inline(always)]
    pub fn misses_direction(&mut self, end: u64, is_taken: bool) -> bool {
        let counter = &mut self.counters[(end ^ self.history << 2) as usize % COUNTERS];
        let guess = *counter >= 2;
        *counter = [0, 1, 0, 2, 1, 3, 2, 3][usize::from(*counter % 4) * 2 + usize::from(is_taken)];
        self.history = (self.history << 1 | u64::from(is_taken)) & HISTORY_MASK;
        guess != is_taken
    }

    /// The same for a jump or call through a pointer. In a bytecode interpreter, one target tells much of the next.
    #[inline(always)]
    pub fn misses_target(&mut self, end: u64, target: u64) -> bool {
        let previous = std::mem::replace(&mut self.last_target, target);
        std::mem::replace(&mut self.targets[(end ^ previous >> 2) as usize % TARGETS], target) != target
    }
}
