//! The interpreter: the reference, the tier for cold code, and the single-stepper.

mod atomic;
mod blocks;
mod chain;
mod core;
mod draft;
mod executor;
mod forms;
mod handlers;
mod pairs;
mod strings;
mod threaded;

pub use self::core::{Core, Pause};
pub use blocks::BlockCache;
pub use handlers::Decoded;
pub use threaded::BlockId;

use crate::{Level, Stop};

/// Caches are kept for programs that may run again, until there are this many,
const MOST_CACHES: usize = 256;
/// or they hold this many blocks,
const MOST_BLOCKS: usize = 300_000;
/// unless they are so few that they probably all belong to running processes.
const FEWEST_CACHES: usize = 8;

#[repr(C)]
pub struct Interpreter {
    pub core: Core,
    pub blocks: BlockCache,
    /// The blocks of address spaces that ran earlier, the most recent last.
    parked: Vec<BlockCache>,
}

impl Interpreter {
    pub fn new(level: Level) -> Self {
        let core = Core::new(level);
        Self { blocks: BlockCache::new(&core.memory), core, parked: Vec::new() }
    }

    /// Brings the caches in line with the address space. Returns the blocks whose code has changed.
    pub fn catch_up(&mut self) -> Vec<BlockId> {
        if self.blocks.is_behind(&self.core.memory) {
            self.choose_cache();
        }
        let Interpreter { core, blocks, .. } = self;
        core.catch_up_ranges();
        if blocks.is_worn_out() {
            *blocks = BlockCache::new(&core.memory);
        }
        blocks.catch_up(core)
    }

    /// Takes the cache for exactly this code if there is one. Otherwise one for an earlier version moves on with the
    /// address space, so that loading a library loses nothing.
    fn choose_cache(&mut self) {
        let Interpreter { core: Core { memory, .. }, blocks, parked } = self;
        let exact = parked.iter().rposition(|cache| !cache.is_behind(memory));
        if exact.is_none() && blocks.distance_to(memory).is_some() {
            return;
        }
        let distances =
            parked.iter().enumerate().filter_map(|(index, cache)| Some((cache.distance_to(memory)?, index)));
        let nearest = exact.or_else(|| distances.min().map(|(_, index)| index));
        let wanted = nearest.map_or_else(|| BlockCache::new(memory), |index| parked.remove(index));
        parked.push(std::mem::replace(blocks, wanted));
        while nearest.is_none()
            && parked.len() > FEWEST_CACHES
            && (parked.len() > MOST_CACHES || parked.iter().map(BlockCache::block_count).sum::<usize>() > MOST_BLOCKS)
        {
            parked.remove(0);
        }
    }

    /// Runs until the core pauses.
    pub fn run(&mut self) {
        let Interpreter { core, blocks, .. } = self;
        let mut next = blocks.find(core);
        while let Some(last) = next.and_then(|id| blocks.run(id, core, true)) {
            next = blocks.successor(last, blocks[last].branch, core);
        }
    }

    /// Decodes and runs one instruction, or one iteration of it, trusting no cache.
    pub fn run_uncached(&mut self) {
        let core = &mut self.core;
        core.stepping = true;
        if core.budget == 0 {
            core.pause = Some(Pause::Stop(Stop::BudgetSpent));
        } else {
            core.decode_and_run(1);
        }
        core.stepping = false;
    }
}
