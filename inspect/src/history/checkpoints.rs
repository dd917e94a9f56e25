//! The moments of a run that are kept, from which any other can be reached by running forwards.

use std::collections::BTreeMap;

use mini64_cpu::Rights;
use mini64_kernel::{Checkpoint, Machine};

use crate::Error;

/// The most memory that checkpoints may come to hold, apart from the first and the last two.
const CAPACITY: u64 = if IS_SMALL_HOST { 1 << 28 } else { 1 << 30 };
const MOST_CHECKPOINTS: usize = if IS_SMALL_HOST { 16 } else { 64 };
/// A browser gives 4 GiB at most.
const IS_SMALL_HOST: bool = usize::BITS < 64;
const SHORTEST_INTERVAL: u64 = 1 << 24;
/// Copying a byte after a checkpoint takes about as long as one instruction, so this keeps the cost to a fraction.
const INSTRUCTIONS_PER_BYTE: u64 = 5;

struct Kept {
    checkpoint: Checkpoint,
    /// The memory that it would hold alone if the guest wrote to everything again.
    weight: u64,
}

#[derive(Default)]
pub struct Checkpoints(BTreeMap<u64, Kept>);

impl Checkpoints {
    pub fn add(&mut self, checkpoint: Checkpoint, weight: u64) {
        let now = checkpoint.instructions();
        self.0.entry(now).or_insert(Kept { checkpoint, weight });
        while self.0.len() > MOST_CHECKPOINTS || self.0.values().map(|kept| kept.weight).sum::<u64>() > CAPACITY {
            // The further from here, the wider the gaps may be.
            let counts = Vec::from_iter(self.0.keys().copied());
            let harm = |three: &&[u64]| (u128::from(three[2] - three[0]) << 32) / u128::from(three[1].abs_diff(now));
            let Some(three) = counts.windows(3).filter(|three| three[1] != now).min_by_key(harm) else { break };
            self.0.remove(&three[1]);
        }
    }

    pub fn take(&mut self, machine: &mut Machine) -> Result<(), Error> {
        if !self.0.contains_key(&machine.instructions()) {
            let writable = machine
                .followed_memory()
                .regions_in(0..u64::MAX)
                .filter(|region| region.rights.contains(Rights::WRITE));
            let weight = writable.map(|region| region.written().end - region.written().start).sum();
            self.add(machine.checkpoint()?, weight);
        }
        Ok(())
    }

    /// The instruction count from which another checkpoint is worth its cost, for a run that is at `now`.
    pub fn next_due(&self, now: u64) -> u64 {
        let latest = self.0.range(..=now).next_back();
        latest.map_or(now, |(count, kept)| count + SHORTEST_INTERVAL.max(kept.weight * INSTRUCTIONS_PER_BYTE))
    }

    /// The latest one that is not after `count`.
    pub fn before(&mut self, count: u64) -> Option<&mut Checkpoint> {
        self.0.range_mut(..=count).next_back().map(|(_, kept)| &mut kept.checkpoint)
    }
}
