//! Blocks of decoded instructions, and the cache that keeps them true to memory.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut, Range};
use std::rc::Rc;

use super::{Core, Op, Pause};
use crate::instruction::{Decoder, Level, MAX_LENGTH};
use crate::memory::CodeVersion;
use crate::{AddressSpace, BranchKind, Fault};

const MAX_INSTRUCTIONS: usize = 64;
/// No block has more bytes than this.
const MAX_SIZE: usize = 256;
const RECENT_SIZE: usize = 4096;

/// Instructions that run one after the other. Only the last may branch.
pub struct Block {
    pub start: u64,
    pub end: u64,
    /// Empty once the code has changed.
    pub ops: Box<[Op]>,
    pub branch: Option<BranchKind>,
    /// Guesses at the block that runs next: after falling through, and after branching.
    successors: [BlockId; 2],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BlockId(pub u32);

/// The blocks of all address spaces whose code has one version.
pub struct BlockCache {
    blocks: Vec<Block>,
    by_start: BTreeMap<u64, BlockId>,
    /// Guesses, indexed by a hash of the address.
    recent: Box<[BlockId; RECENT_SIZE]>,
    version: CodeVersion,
    /// Those that the blocks were last cut at.
    breakpoints: Rc<BTreeSet<u64>>,
    /// Lets others tell whose block ids they hold.
    pub identity: Rc<()>,
}

impl BlockCache {
    pub fn new(memory: &AddressSpace) -> Self {
        // Every guess starts out as this block, so that a guess is always a valid index.
        let nothing = Block { start: 0, end: 0, ops: Box::new([]), branch: None, successors: Default::default() };
        let recent = Box::new([BlockId(0); RECENT_SIZE]);
        Self {
            blocks: vec![nothing],
            by_start: BTreeMap::new(),
            recent,
            version: memory.code_changes.version,
            breakpoints: Rc::default(),
            identity: Rc::default(),
        }
    }

    /// How many changes it would have to catch up with in order to serve `memory`, if it can at all.
    pub fn distance_to(&self, memory: &AddressSpace) -> Option<usize> {
        memory.code_changes.distance_from(self.version)
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// Whether most of the cache is dead blocks, so that starting afresh is worth it.
    pub fn is_mostly_dead(&self) -> bool {
        self.blocks.len() > 2 * self.by_start.len() + 100_000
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
        }
        for &Range { start, end } in memory.code_changes.since(self.version).chain(&marked) {
            let nearby = start.saturating_sub(MAX_SIZE as u64)..end;
            dropped.extend(
                self.by_start.extract_if(nearby, |_, id| self.blocks[id.0 as usize].end > start).map(|(_, id)| id),
            );
        }
        for &id in &dropped {
            self[id].ops = Box::new([]);
        }
        self.version = memory.code_changes.version;
        dropped
    }

    /// The block that runs after `id`, which has just set `rip`.
    #[inline(always)]
    pub fn successor(&mut self, id: BlockId, core: &mut Core) -> Option<BlockId> {
        let way = usize::from(core.registers.rip != self[id].end);
        let guess = self[id].successors[way];
        if self.is_at(guess, core.registers.rip) {
            return Some(guess);
        }
        let found = self.find(core)?;
        self[id].successors[way] = found;
        Some(found)
    }

    /// The block at `rip`. If there can be none, the core is paused.
    #[inline(always)]
    pub fn find(&mut self, core: &mut Core) -> Option<BlockId> {
        let rip = core.registers.rip;
        let index = (rip ^ rip >> 12) as usize % RECENT_SIZE;
        if !self.is_at(self.recent[index], rip) {
            let Some(found) = self.get_or_decode(core, rip) else {
                core.pause = Some(Pause::Uncached);
                return None;
            };
            self.recent[index] = found;
        }
        Some(self.recent[index])
    }

    #[inline(always)]
    fn is_at(&self, id: BlockId, address: u64) -> bool {
        self[id].start == address && !self[id].ops.is_empty()
    }

    pub fn get(&self, address: u64) -> Option<BlockId> {
        self.by_start.get(&address).copied()
    }

    /// The block at `address`, unless its first instruction faults or must not be cached.
    #[inline(never)]
    pub fn get_or_decode(&mut self, core: &mut Core, address: u64) -> Option<BlockId> {
        if let Some(id) = self.get(address) {
            return Some(id);
        }
        if core.breakpoints.contains(&address) {
            return None;
        }
        let mut ops = decode_block(&core.memory, address, core.level, MAX_INSTRUCTIONS).ok()?;
        if let Some(&breakpoint) = core.breakpoints.range(address..).next() {
            ops.retain(|op| op.instruction.address() < breakpoint);
        }
        let last = ops.last()?.instruction;
        let is_watched = core.memory.watch_code(address..last.next);
        core.catch_up_ranges();
        is_watched.then(|| {
            let id = BlockId(self.blocks.len() as u32);
            let (end, branch) = (last.next, last.branch);
            self.blocks.push(Block { start: address, end, ops: ops.into(), branch, successors: Default::default() });
            self.by_start.insert(address, id);
            id
        })
    }
}

impl Index<BlockId> for BlockCache {
    type Output = Block;

    #[inline(always)]
    fn index(&self, id: BlockId) -> &Block {
        &self.blocks[id.0 as usize]
    }
}

impl IndexMut<BlockId> for BlockCache {
    #[inline(always)]
    fn index_mut(&mut self, id: BlockId) -> &mut Block {
        &mut self.blocks[id.0 as usize]
    }
}

/// Decodes from `address` up to the first branch. Looking ahead never faults: only a problem with the
/// first instruction is an error, and a later one ends the block before it.
pub fn decode_block(memory: &AddressSpace, address: u64, level: Level, limit: usize) -> Result<Vec<Op>, Fault> {
    let mut bytes = [0; MAX_SIZE];
    let bytes = &mut bytes[..MAX_SIZE.min(limit * MAX_LENGTH)];
    let (length, beyond) = memory.fetch(address, bytes);
    let mut decoder = Decoder::new(&bytes[..length], address, level);
    let too_long = Fault::Protection(crate::Violation::TooLong);
    let first = decoder.next(Op::new).map_err(|fault| fault.or(beyond.map(Fault::Memory)).unwrap_or(too_long))?;
    let mut ops = Vec::with_capacity(limit.min(16));
    ops.push(first);
    while ops.len() < limit
        && !ops[ops.len() - 1].instruction.ends_block()
        && let Ok(op) = decoder.next(Op::new)
    {
        ops.push(op);
    }
    Ok(ops)
}
