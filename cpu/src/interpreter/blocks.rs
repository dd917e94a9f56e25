//! The cache of decoded blocks, which keeps them true to memory.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, Range};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::chain::guess;
use super::draft::{Draft, MAX_SIZE};
use super::forms::Brief;
use super::handlers::{general, run_on};
use super::pairs::join;
use super::threaded::{Block, BlockId, Code, Op};
use super::{Core, Decoded, Pause};
use crate::memory::CodeVersion;
use crate::{AddressSpace, BranchKind, page_of};

const MAX_INSTRUCTIONS: usize = 64;
/// A cache that has grown beyond this many bytes starts afresh.
const CAPACITY: usize = 512 << 20;

/// The blocks of all address spaces whose code has one version.
pub struct BlockCache {
    code: Code,
    by_start: FxHashMap<u64, BlockId>,
    /// By the page that they start in.
    by_page: BTreeMap<u64, Vec<BlockId>>,
    dead_blocks: usize,
    version: CodeVersion,
    /// Those that the blocks were last cut at.
    breakpoints: Rc<BTreeSet<u64>>,
    /// Lets others tell whose block ids they hold.
    pub identity: Rc<()>,
    /// The block that is being decoded. It is kept for its memory.
    draft: Draft,
}

impl BlockCache {
    pub fn new(memory: &AddressSpace) -> Self {
        Self {
            code: Code::new(),
            by_start: FxHashMap::default(),
            by_page: BTreeMap::new(),
            dead_blocks: 0,
            version: memory.code_changes.version,
            breakpoints: Rc::default(),
            identity: Rc::default(),
            draft: Draft::default(),
        }
    }

    /// How many changes it would have to catch up with in order to serve `memory`, if it can at all.
    pub fn distance_to(&self, memory: &AddressSpace) -> Option<usize> {
        memory.code_changes.distance_from(self.version)
    }

    pub fn block_count(&self) -> usize {
        self.by_start.len() + self.dead_blocks
    }

    /// Whether it is full or mostly dead blocks, so that starting afresh is worth it.
    pub fn is_worn_out(&self) -> bool {
        self.dead_blocks > self.by_start.len() + 100_000 || self.code.size() > CAPACITY
    }

    pub fn is_behind(&self, memory: &AddressSpace) -> bool {
        memory.code_changes.version != self.version
    }

    /// Drops the blocks whose bytes may have changed or that have a new breakpoint, and returns them.
    pub fn catch_up(&mut self, Core { memory, breakpoints, .. }: &Core) -> Vec<BlockId> {
        let (mut dropped, mut marked) = (Vec::new(), Vec::new());
        if !Rc::ptr_eq(&self.breakpoints, breakpoints) {
            marked.extend(breakpoints.difference(&self.breakpoints).map(|&address| address..address.saturating_add(1)));
            self.breakpoints = breakpoints.clone();
        } else if !self.is_behind(memory) {
            return dropped;
        }
        for &Range { start, end } in memory.code_changes.since(self.version).chain(&marked) {
            let is_hit = |id: &mut BlockId| self.code.block(*id).start() < end && self.code.block(*id).end() > start;
            for (_, blocks) in self.by_page.range_mut(page_of(start.saturating_sub(MAX_SIZE as u64))..end) {
                dropped.extend(blocks.extract_if(.., is_hit));
            }
        }
        for block in dropped.iter().map(|&id| self.code.block(id)) {
            self.by_start.remove(&block.start());
            block.kill();
        }
        self.dead_blocks += dropped.len();
        self.version = memory.code_changes.version;
        dropped
    }

    /// Runs a live block as far as the budget allows, and if it `may_go_on`, some that follow. Returns the last one,
    /// unless the core has paused.
    #[inline(always)]
    pub fn run(&self, id: BlockId, core: &mut Core, may_go_on: bool) -> Option<BlockId> {
        let block = &self[id];
        if core.budget < block.length().into() {
            core.spend_budget();
            return None;
        }
        core.chain.begin(core.budget, may_go_on && !core.recorder.is_on);
        core.budget -= i64::from(block.length());
        let last = self.code.first_op(id).run(core, block, &self.code);
        if core.recorder.is_on && core.pause.is_none() {
            core.record_turn(last.branch, last.end());
        }
        core.pause.is_none().then(|| self.code.id_of(last))
    }

    /// The block at `rip`, which a branch of this kind at the end of block `id` has just set.
    #[inline(always)]
    pub fn successor(&mut self, id: BlockId, kind: Option<BranchKind>, core: &mut Core) -> Option<BlockId> {
        let way = self[id].way_to(core.registers.rip);
        let guessed = guess(kind, way, core, &self[id], &self.code).get();
        if self[guessed].is_at(core.registers.rip) {
            return Some(guessed);
        }
        let found = self.find(core)?;
        guess(kind, way, core, &self[id], &self.code).set(found);
        Some(found)
    }

    /// The block at `rip`. If there can be none, the core is paused.
    #[inline]
    pub fn find(&mut self, core: &mut Core) -> Option<BlockId> {
        let (address, nowhere) = (core.registers.rip, BlockId::default());
        let guessed = self.code.recent(nowhere, address).get();
        if self[guessed].is_at(address) {
            return Some(guessed);
        }
        let found = self.get_or_decode(core, address);
        match found {
            Some(found) => self.code.recent(nowhere, address).set(found),
            None => core.pause = Some(Pause::Uncached),
        }
        found
    }

    #[inline]
    pub fn get(&self, address: u64) -> Option<BlockId> {
        self.by_start.get(&address).copied()
    }

    /// The block at `address`, unless its first instruction faults or must not be cached.
    #[inline]
    pub fn get_or_decode(&mut self, core: &mut Core, address: u64) -> Option<BlockId> {
        self.get(address).or_else(|| self.add(core, address))
    }

    /// The instructions of a live block.
    pub fn instructions(&mut self, id: BlockId, core: &Core) -> &[Decoded] {
        self.draft.decode(core, self[id].start(), self[id].length().into()).expect("it has been decoded before");
        &self.draft.all
    }

    #[inline(never)]
    fn add(&mut self, core: &mut Core, address: u64) -> Option<BlockId> {
        self.draft.decode(core, address, MAX_INSTRUCTIONS).ok()?;
        if let Some(&breakpoint) = core.breakpoints.range(address..).next() {
            self.draft.cut_at(breakpoint);
        }
        let (last, length) = (&self.draft.all.last()?.instruction, self.draft.all.len());
        let is_watched = core.memory.watch_code(address..last.next);
        core.catch_up_ranges();
        if !is_watched {
            return None;
        }
        let id = self.code.push_block(address, (last.next - address) as u8, length as u8, last.turn());
        self.push_ops(last.next);
        self.by_start.insert(address, id);
        self.by_page.entry(page_of(address)).or_default().push(id);
        Some(id)
    }

    fn push_ops(&mut self, end: u64) {
        // Pairs are made from the end, so that a conditional jump is joined to its comparison.
        let mut follower = None;
        for quick in self.draft.quick.iter_mut().rev() {
            let pair = quick.zip(follower).and_then(|(first, second)| join(first.roles, second));
            follower = quick.map(|quick| quick.roles).filter(|_| pair.is_none());
            quick.iter_mut().zip(pair).for_each(|(quick, pair)| quick.handler = pair);
        }
        for (decoded @ Decoded { instruction, .. }, quick) in self.draft.all.iter().zip(&self.draft.quick) {
            let (mut brief, is_last) = (Brief::of(instruction, end), instruction.next == end);
            if quick.is_none() {
                brief.value = self.code.details.len() as u64;
                self.code.details.push(*decoded);
            }
            let fallback = if is_last { general::<true> } else { general::<false> };
            self.code.push_op(Op { handler: quick.map_or(fallback, |quick| quick.handler), brief });
            if is_last && quick.is_some() && instruction.branch.is_none() {
                self.code.push_op(Op { handler: run_on, brief });
            }
        }
    }
}

impl Index<BlockId> for BlockCache {
    type Output = Block;

    #[inline(always)]
    fn index(&self, id: BlockId) -> &Block {
        self.code.block(id)
    }
}
