//! Going from one block to the next without leaving the handlers.
//!
//! This is only a short cut. Whenever a guess is wrong or anything else is due, the handlers return.

use std::cell::Cell;

use super::Core;
use super::threaded::{Block, BlockId, Code};
use crate::BranchKind::{self, *};

/// The handlers return each time that a block has called or looped this often, so that hot code is noticed.
pub const SAMPLE_PERIOD: u32 = 32;

/// Where each handler really calls the next, this many instructions fit on the host's stack.
const LONGEST: i64 = if cfg!(debug_assertions) { 64 } else { 512 };

#[derive(Default)]
pub struct Chain {
    /// No further block is started that would take the budget below this.
    floor: i64,
    /// Calls less returns.
    pub depth: i64,
    /// Set by a conditional jump that is taken.
    pub has_jumped: bool,
    /// Whether anyone looks for hot code.
    pub takes_samples: bool,
}

impl Chain {
    pub fn begin(&mut self, budget: i64, may_go_on: bool) {
        self.floor = if may_go_on { (budget - LONGEST).max(0) } else { i64::MAX };
    }
}

impl Block {
    /// Which of its exits led to `address`.
    #[inline(always)]
    pub fn way_to(&self, address: u64) -> usize {
        usize::from(address != self.end() || !matches!(self.branch, None | Some(Conditional)))
    }
}

/// The guess at what follows `block`, which has just ended with a branch of this kind by this way.
#[inline(always)]
pub fn guess<'a>(
    kind: Option<BranchKind>,
    way: usize,
    core: &Core,
    block: &'a Block,
    code: &'a Code,
) -> &'a Cell<BlockId> {
    match kind {
        Some(Return) => &code.block(code.caller(core.chain.depth).get()).successors[0],
        Some(IndirectJump | IndirectCall) => code.recent(code.id_of(block), core.registers.rip),
        _ => &block.successors[way],
    }
}

/// Goes on from a block that has ended with a branch of this kind. `rip` must be set if it was taken.
#[inline(always)]
pub fn leave<'a>(
    kind: Option<BranchKind>,
    is_taken: bool,
    core: &mut Core,
    block: &'a Block,
    code: &'a Code,
) -> &'a Block {
    // Each way has code of its own, so that the host predicts a guest's conditional jump with a conditional jump.
    match kind {
        None | Some(Conditional) if !is_taken => follow(Conditional, 0, core, block, code),
        None | Some(Conditional) => follow(Jump, 1, core, block, code),
        Some(kind) => follow(kind, 1, core, block, code),
    }
}

#[inline(always)]
fn follow<'a>(kind: BranchKind, way: usize, core: &mut Core, block: &'a Block, code: &'a Code) -> &'a Block {
    let count = block.exits[way].get().wrapping_add(1);
    block.exits[way].set(count);
    match kind {
        Call | IndirectCall => {
            code.caller(core.chain.depth).set(code.id_of(block));
            core.chain.depth += 1;
        }
        Return => core.chain.depth -= 1,
        _ => {}
    }
    let id = guess(Some(kind), way, core, block, code).get();
    let next = code.block(id);
    // A direct branch has only one target, so its guess cannot be at another address.
    let is_astray = matches!(kind, IndirectJump | IndirectCall | Return) && next.start() != core.registers.rip;
    let budget = core.budget - next.toll();
    if is_astray || budget < core.chain.floor || count.is_multiple_of(SAMPLE_PERIOD) && is_sampled(kind, core, block) {
        return end_chain(way, core, block);
    }
    core.budget = budget;
    code.first_op(id).run(core, next, code)
}

#[cold]
fn end_chain<'a>(way: usize, core: &mut Core, block: &'a Block) -> &'a Block {
    if way == 0 {
        core.registers.rip = block.end();
    }
    block
}

/// Only functions and loops get hot, and only the targets of indirect jumps are counted.
#[inline(always)]
fn is_sampled(kind: BranchKind, core: &Core, block: &Block) -> bool {
    match kind {
        _ if !core.chain.takes_samples => false,
        Conditional | Return => false,
        Jump => core.registers.rip < block.end(),
        Call | IndirectCall | IndirectJump => true,
    }
}
