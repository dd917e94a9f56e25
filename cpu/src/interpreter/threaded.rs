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

/// The table of guesses grows with the code, between these sizes.
const RECENT_SIZES: [usize; 2] = [1 << 11, 1 << 17];
const CALLERS_SIZE: usize = 256;
/// Added to a block's toll, they make it more than a chain can ever pay.
const DIVERTED: u16 = 1 << 14;
const DEAD: u16 = 1 << 15;

/// Runs the ops of a block from one on, and perhaps further blocks. Returns the last block that it was in.
pub type Handler = for<'a> fn(&mut Core, Cursor<'a>, &'a Block, &'a Code) -> &'a Block;

/// How many bytes into its [`Code`] a block is. The default is a dead one, so that any guess can be looked at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, bytemuck::Zeroable)]
pub struct BlockId(u32);

/// Instructions that run one after the other. Only the last may branch.
pub struct Block {
    start: u64,
    /// The block that ran next: after falling through or being returned to, and after branching. It may have died since.
    pub successors: [Cell<BlockId>; 2],
    /// How often it fell through, and how often it branched.
    pub exits: [Cell<u32>; 2],
    /// The number of instructions, marked if a handler may not simply go on into it.
    toll: Cell<u16>,
    size: u8,
    pub branch: Option<BranchKind>,
}

#[derive(Clone, Copy)]
pub struct Op {
    pub handler: Handler,
    pub brief: Brief,
}

/// A stricter alignment would make a vector of them copy itself each time that it grows.
#[repr(C)]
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
    recent: Box<[Cell<BlockId>]>,
    /// The blocks that made the latest calls, by their depth.
    callers: [Cell<BlockId>; CALLERS_SIZE],
}

/// Points at an op.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(*const Slot, PhantomData<&'a Code>);

impl Block {
    #[inline(always)]
    pub fn start(&self) -> u64 {
        self.start
    }

    #[inline(always)]
    pub fn end(&self) -> u64 {
        self.start + u64::from(self.size)
    }

    /// The number of instructions.
    #[inline(always)]
    pub fn length(&self) -> u8 {
        self.toll.get() as u8
    }

    /// What it takes from the budget for a handler to go straight on here.
    #[inline(always)]
    pub fn toll(&self) -> i64 {
        self.toll.get().into()
    }

    pub fn runs(&self) -> u32 {
        self.exits[0].get().saturating_add(self.exits[1].get())
    }

    pub fn is_at(&self, address: u64) -> bool {
        self.start == address && self.is_alive()
    }

    /// Whether its bytes are still what was decoded.
    pub fn is_alive(&self) -> bool {
        self.toll.get() & DEAD == 0
    }

    pub fn is_diverted(&self) -> bool {
        self.toll.get() & DIVERTED != 0
    }

    pub fn kill(&self) {
        self.toll.set(self.toll.get() | DEAD);
    }

    /// Makes handlers return instead of going on here, or undoes that.
    pub fn divert(&self, is_diverted: bool) {
        self.toll.set(self.toll.get() & !DIVERTED | if is_diverted { DIVERTED } else { 0 });
    }
}

impl Code {
    pub fn new() -> Code {
        let recent = bytemuck::zeroed_slice_box(RECENT_SIZES[0]);
        let mut code =
            Code { slots: Vec::new(), details: Vec::new(), recent, callers: std::array::from_fn(|_| Cell::default()) };
        let nowhere = code.push_block(0, 0, 0, None);
        code.block(nowhere).kill();
        code
    }

    /// How many bytes it takes up.
    pub fn size(&self) -> usize {
        size_of_val(&*self.slots) + size_of_val(&*self.details)
    }

    /// Starts a block. Its ops must follow, and the last one's handler must not go on to a next op.
    pub fn push_block(&mut self, start: u64, size: u8, length: u8, branch: Option<BranchKind>) -> BlockId {
        if self.slots.len() > 2 * self.recent.len() && self.recent.len() < RECENT_SIZES[1] {
            self.recent = bytemuck::zeroed_slice_box(4 * self.recent.len());
        }
        let (id, (successors, exits)) = (BlockId(size_of_val(&*self.slots) as u32), Default::default());
        let block = Block { start, successors, exits, toll: Cell::new(length.into()), size, branch };
        self.slots.push(Slot { block: ManuallyDrop::new(block) });
        id
    }

    pub fn push_op(&mut self, op: Op) {
        self.slots.push(Slot { op });
    }

    /// `id` must be from this code.
    #[inline(always)]
    pub fn block(&self, id: BlockId) -> &Block {
        debug_assert!((id.0 as usize) < size_of_val(&*self.slots));
        // SAFETY: ids come only from `push_block`, and those of each cache are kept apart.
        unsafe { &(*self.slots.as_ptr().byte_add(id.0 as usize)).block }
    }

    #[inline(always)]
    pub fn id_of(&self, block: &Block) -> BlockId {
        BlockId((std::ptr::from_ref(block).addr() - self.slots.as_ptr().addr()) as u32)
    }

    /// The first op of one of its blocks, which must have been alive.
    #[inline(always)]
    pub fn first_op(&self, id: BlockId) -> Cursor<'_> {
        Cursor(self.slots.as_ptr().wrapping_byte_add(id.0 as usize).wrapping_add(1), PhantomData)
    }

    #[inline(always)]
    pub fn recent(&self, origin: BlockId, target: u64) -> &Cell<BlockId> {
        &self.recent
            [((target ^ target >> 13) as usize ^ (origin.0 as usize / size_of::<Slot>())) & (self.recent.len() - 1)]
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
        i64::from(block.length()) - ((self.0.addr() - std::ptr::from_ref(block).addr()) / size_of::<Slot>()) as i64
    }

    #[inline(always)]
    pub fn run(self, core: &mut Core, block: &'a Block, code: &'a Code) -> &'a Block {
        (self.op().handler)(core, self, block, code)
    }
}
