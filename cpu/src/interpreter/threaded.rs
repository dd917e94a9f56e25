//! Threaded code: how decoded blocks lie in memory.
//!
//! A block is a header followed by one op for each instruction, so that running it reads straight on. An op starts
//! with its handler, and each handler ends by calling the next one, which the optimiser turns into a jump.

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;

use super::forms::Brief;
use super::{Core, Decoded};
use crate::BranchKind;

const RECENT_SIZE: usize = 1 << 14;
const CALLERS_SIZE: usize = 256;
/// Added to a block's key. No branch can go to such an address, which is not canonical.
const DIVERTED: u64 = 1 << 63;
const DEAD: u64 = DIVERTED | 1 << 62;

/// Runs the ops of a block from one on, and perhaps further blocks. Returns the last block that it was in.
pub type Handler = for<'a> fn(&mut Core, Cursor<'a>, &'a Block, &'a Code) -> &'a Block;

/// Where a block is in its [`Code`]. The default is a dead one, so that any guess can be looked at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BlockId(pub u32);

/// Instructions that run one after the other. Only the last may branch.
pub struct Block {
    /// Its address, marked if a handler may not simply go on into it.
    key: Cell<u64>,
    /// Guesses at the block that runs next: after falling through or being returned to, and after branching.
    pub successors: [Cell<BlockId>; 2],
    /// How often it fell through, and how often it branched.
    pub exits: [Cell<u32>; 2],
    /// How often the JIT has seen it start a function or a loop.
    pub heat: Cell<u32>,
    size: u16,
    /// The number of instructions.
    pub length: u8,
    pub branch: Option<BranchKind>,
}

#[derive(Clone, Copy)]
pub struct Op {
    pub handler: Handler,
    pub brief: Brief,
}

#[repr(C, align(32))]
union Slot {
    block: ManuallyDrop<Block>,
    op: Op,
}

const _: () = assert!(size_of::<Slot>() == 32, "two to a cache line");

/// The blocks of one cache.
pub struct Code {
    slots: Vec<Slot>,
    /// The instructions that have no handler of their own, by the `value` in their op.
    pub details: Vec<Decoded>,
    /// Guesses at where computed branches go, by a hash of the branch and the target.
    recent: Box<[Cell<BlockId>; RECENT_SIZE]>,
    /// The blocks that made the latest calls, by their depth.
    callers: [Cell<BlockId>; CALLERS_SIZE],
}

/// Points at an op.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(*const Slot, PhantomData<&'a Code>);

impl Block {
    pub fn start(&self) -> u64 {
        self.key.get() & !DEAD
    }

    #[inline(always)]
    pub fn end(&self) -> u64 {
        self.start() + u64::from(self.size)
    }

    pub fn runs(&self) -> u32 {
        self.exits[0].get().saturating_add(self.exits[1].get())
    }

    pub fn is_at(&self, address: u64) -> bool {
        self.start() == address && self.is_alive()
    }

    /// Whether its bytes are still what was decoded.
    pub fn is_alive(&self) -> bool {
        self.key.get() & DEAD != DEAD
    }

    /// Whether a handler that has come to `address` may go straight on here.
    #[inline(always)]
    pub fn admits(&self, address: u64) -> bool {
        self.key.get() == address
    }

    pub fn is_diverted(&self) -> bool {
        self.key.get() & DIVERTED != 0
    }

    pub fn kill(&self) {
        self.key.set(self.key.get() | DEAD);
    }

    /// Makes handlers return instead of going on here, or undoes that.
    pub fn divert(&self, is_diverted: bool) {
        if self.is_alive() {
            self.key.set(self.start() | if is_diverted { DIVERTED } else { 0 });
        }
    }
}

impl Code {
    pub fn new() -> Code {
        let recent = vec![Cell::default(); RECENT_SIZE].try_into().expect("it has that size");
        let mut code =
            Code { slots: Vec::new(), details: Vec::new(), recent, callers: std::array::from_fn(|_| Cell::default()) };
        code.push_block(DEAD, 0, 0, None);
        code
    }

    /// How many bytes it takes up.
    pub fn size(&self) -> usize {
        size_of_val(&*self.slots) + size_of_val(&*self.details)
    }

    /// Starts a block. Its ops must follow, and the last one's handler must not go on to a next op.
    pub fn push_block(&mut self, start: u64, size: u16, length: u8, branch: Option<BranchKind>) -> BlockId {
        let (id, (successors, exits, heat)) = (BlockId(self.slots.len() as u32), Default::default());
        let block = Block { key: start.into(), successors, exits, heat, size, length, branch };
        self.slots.push(Slot { block: ManuallyDrop::new(block) });
        id
    }

    pub fn push_op(&mut self, op: Op) {
        self.slots.push(Slot { op });
    }

    /// `id` must be from this code.
    #[inline(always)]
    pub fn block(&self, id: BlockId) -> &Block {
        // SAFETY: ids come only from `push_block`, and those of each cache are kept apart.
        unsafe { &self.slots[id.0 as usize].block }
    }

    #[inline(always)]
    pub fn id_of(&self, block: &Block) -> BlockId {
        BlockId(((std::ptr::from_ref(block).addr() - self.slots.as_ptr().addr()) / size_of::<Slot>()) as u32)
    }

    /// The first op of one of its blocks, which must have been alive.
    #[inline(always)]
    pub fn first_op(&self, id: BlockId) -> Cursor<'_> {
        Cursor(self.slots.as_ptr().wrapping_add(id.0 as usize + 1), PhantomData)
    }

    #[inline(always)]
    pub fn recent(&self, origin: BlockId, target: u64) -> &Cell<BlockId> {
        &self.recent[((target ^ target >> 13) as usize ^ origin.0 as usize) % RECENT_SIZE]
    }

    #[inline(always)]
    pub fn caller(&self, depth: i64) -> &Cell<BlockId> {
        &self.callers[depth as usize % CALLERS_SIZE]
    }
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub fn op(self) -> &'a Op {
        // SAFETY: a cursor starts at a block's first op, and no handler moves it past the last.
        unsafe { &(*self.0).op }
    }

    #[inline(always)]
    pub fn next(self) -> Cursor<'a> {
        Cursor(self.0.wrapping_add(1), PhantomData)
    }

    /// How many instructions of `block` come after this one.
    pub fn remaining(self, block: &Block) -> i64 {
        i64::from(block.length) - ((self.0.addr() - std::ptr::from_ref(block).addr()) / size_of::<Slot>()) as i64
    }

    #[inline(always)]
    pub fn run(self, core: &mut Core, block: &'a Block, code: &'a Code) -> &'a Block {
        (self.op().handler)(core, self, block, code)
    }
}
