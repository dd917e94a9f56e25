//! Where the guest's registers are while compiled code runs.
//!
//! Their home is the context in memory. Along one path through the code they are also kept as values,
//! and written home before the path forks, ends, or needs a new checkpoint. One that is about to be
//! overwritten is left for the unlikely side to write.

use std::mem::offset_of;

use cranelift_codegen::ir::types::{I8X16, I64};
use cranelift_codegen::ir::{Block, Type, Value};

use super::Emitter;
use super::flags::PendingFlags;
use super::ir::{MEMORY, Symbol, Term, emit};
use super::lanes::Vector;
use super::memory::Check;
use super::stack::Stack;
use crate::Register;
use crate::jit::Context;
use crate::jit::region::RegisterSet;
use crate::ops::{Condition, Int};

/// A piece of state with a home in the context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell {
    Register(Register),
    /// A vector register's number, and which half.
    Vector(usize, usize),
    /// The budget, before [`Path::unpaid`] is taken off.
    Budget,
    /// Carries the target of an indirect jump to the region's switch.
    Target,
    /// Where the next records for an observer go.
    NextAccess,
    NextTurn,
}

impl Cell {
    pub fn offset(self) -> usize {
        match self {
            Cell::Register(register) => offset_of!(Context, interpreter.core.registers.integer) + 8 * register as usize,
            Cell::Vector(number, half) => {
                offset_of!(Context, interpreter.core.registers.vector) + 32 * number + 16 * half
            }
            Cell::Budget => offset_of!(Context, interpreter.core.budget),
            Cell::NextAccess => offset_of!(Context, interpreter.core.recorder.accesses.next),
            Cell::NextTurn => offset_of!(Context, interpreter.core.recorder.turns.next),
            Cell::Target => offset_of!(Context, interpreter.core.registers.rip),
        }
    }

    /// Its bit in a [`RegisterSet`], if it has one.
    pub fn bit(self) -> RegisterSet {
        match self {
            Cell::Register(register) if (register as usize) < Register::GENERAL.len() => 1 << register as usize,
            Cell::Vector(number, 0) => 1 << (Register::GENERAL.len() + number),
            Cell::NextAccess => 1 << 32,
            Cell::NextTurn => 1 << 33,
            _ => 0,
        }
    }

    pub fn all_in(set: RegisterSet) -> impl Iterator<Item = Cell> {
        let vectors = (0..16).map(|number| Cell::Vector(number, 0));
        Register::GENERAL
            .into_iter()
            .map(Cell::Register)
            .chain(vectors)
            .chain([Cell::NextAccess, Cell::NextTurn])
            .filter(move |cell| cell.bit() & set != 0)
    }

    fn kind(self) -> Type {
        if matches!(self, Cell::Vector(..)) { I8X16 } else { I64 }
    }
}

#[derive(Clone, Copy)]
pub enum Content<'a> {
    Int(Int<Symbol<'a>>),
    Vector(Vector<'a>),
}

impl Content<'_> {
    fn value(self) -> Value {
        match self {
            Content::Int(int) => int.any_value(),
            Content::Vector(vector) => vector.value,
        }
    }

    fn is_same(self, other: Self) -> bool {
        match (self, other) {
            (Content::Int(a), Content::Int(b)) => a.bits.term == b.bits.term,
            (Content::Vector(a), Content::Vector(b)) => a.value == b.value || a.is_zero && b.is_zero,
            _ => false,
        }
    }
}

#[derive(Clone, Copy)]
struct Cached<'a> {
    cell: Cell,
    content: Content<'a>,
    /// Whether the home has an older value.
    is_dirty: bool,
}

/// What the code after a merge wants from each edge into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Demand {
    Cell(Cell),
    Condition(Condition),
}

/// An instruction at which the context and guest memory were exact, and still are. Compiled code handles
/// anything unusual by going back there and letting the interpreter run: loads and arithmetic since
/// then are simply done again.
#[derive(Clone)]
pub struct Checkpoint<'a> {
    frame: usize,
    /// Only the switch has none. Its address is in [`Cell::Target`].
    address: Option<u64>,
    unpaid: i64,
    flags: PendingFlags<'a>,
    /// The registers whose homes were not up to date.
    unstored: Vec<Cached<'a>>,
    retreat: Option<Block>,
}

/// What is known along one path from a merge, a call or the region's entry.
#[derive(Clone, Default)]
pub struct Path<'a> {
    /// The merge where the path began, unless a call has come since.
    pub head: Option<usize>,
    /// Which inlined function it is in.
    pub frame: usize,
    /// The chance that a run from there gets here.
    pub share: f32,
    /// Instructions that have run, but that the budget cell does not show yet.
    pub unpaid: i64,
    cells: Vec<Cached<'a>>,
    pub flags: PendingFlags<'a>,
    pub checks: Vec<Check>,
    pub stack: Stack,
    pub checkpoint: Option<Checkpoint<'a>>,
    /// Whether `mxcsr` was found not to be in its plain mode.
    pub mode_doubt: Option<Value>,
}

impl<'a> Path<'a> {
    /// A path on which nothing is known yet.
    pub fn starting(head: Option<usize>, frame: usize, unpaid: i64, depth: i64) -> Self {
        let (flags, stack) = (PendingFlags::inherited(head), Stack { depth, ..Stack::default() });
        Path { head, frame, share: 1.0, unpaid, flags, stack, ..Path::default() }
    }
}

impl<'a> Emitter<'a> {
    pub fn field(&self, kind: Type, offset: usize) -> Value {
        emit!(self.ir, load(kind, MEMORY, self.ir.context(), offset as i32))
    }

    pub fn set_field(&self, offset: usize, value: Value) {
        emit!(self.ir, store(MEMORY, value, self.ir.context(), offset as i32));
    }

    pub fn int(&mut self, cell: Cell) -> Int<Symbol<'a>> {
        match self.get(cell) {
            Content::Int(int) => int,
            Content::Vector(_) => unreachable!("only vector cells hold vectors"),
        }
    }

    pub fn get(&mut self, cell: Cell) -> Content<'a> {
        if let Some(cached) = self.path.cells.iter().find(|cached| cached.cell == cell) {
            return cached.content;
        }
        let value = match self.path.head.filter(|&head| self.is_worth_passing(head, cell)) {
            Some(head) => self.demand(head, Demand::Cell(cell), cell.kind()),
            None => self.field(cell.kind(), cell.offset()),
        };
        let content =
            if cell.kind() == I64 { Content::Int(self.ir.int(value)) } else { Content::Vector(self.ir.vector(value)) };
        self.path.cells.push(Cached { cell, content, is_dirty: false });
        if cell == Cell::Register(Register::Rsp) {
            self.path.stack.base = Some(value);
        }
        content
    }

    /// Takes a register from the merge, whose edges have not stored it.
    pub fn take_unstored(&mut self, cell: Cell) {
        self.get(cell);
        self.path.cells.iter_mut().for_each(|cached| cached.is_dirty |= cached.cell == cell);
    }

    pub fn dirty_registers(&self) -> RegisterSet {
        self.path.cells.iter().filter(|cached| cached.is_dirty).map(|cached| cached.cell.bit()).sum()
    }

    pub fn cached_stack_pointer(&self) -> Option<Term> {
        match self.path.cells.iter().find(|cached| cached.cell == Cell::Register(Register::Rsp))?.content {
            Content::Int(int) => Some(int.bits.term),
            Content::Vector(_) => None,
        }
    }

    /// The cell as the argument of a jump.
    pub fn argument(&mut self, cell: Cell) -> Value {
        let value = self.get(cell).value();
        self.ir.cast(value, cell.kind())
    }

    pub fn set(&mut self, cell: Cell, content: Content<'a>) {
        match self.path.cells.iter_mut().find(|cached| cached.cell == cell) {
            Some(cached) if cached.content.is_same(content) => {}
            Some(cached) => (cached.content, cached.is_dirty) = (content, true),
            None => self.path.cells.push(Cached { cell, content, is_dirty: true }),
        }
    }

    pub fn write_back(&mut self) {
        self.write_back_except(0);
    }

    pub fn write_back_except(&mut self, kept: RegisterSet) {
        for index in 0..self.path.cells.len() {
            let Cached { cell, content, is_dirty } = self.path.cells[index];
            if is_dirty && cell.bit() & kept == 0 {
                self.set_field(cell.offset(), content.value());
                self.path.cells[index].is_dirty = false;
                self.path.checkpoint = None;
            }
        }
    }

    /// Takes instructions off the budget cell until `unpaid` are left.
    pub fn pay(&mut self, unpaid: i64) {
        if self.path.unpaid != unpaid {
            let budget = self.int(Cell::Budget) - (self.path.unpaid - unpaid) as u64;
            self.set(Cell::Budget, Content::Int(budget));
            self.path.unpaid = unpaid;
        }
    }

    /// Notes the start of an instruction, which is a free checkpoint if nothing needs writing back.
    pub fn begin_instruction(&mut self, address: Option<u64>) {
        self.address = address;
        // A checkpoint that inherits its flags makes every edge into the merge store them.
        let has_better_flags = !self.path.flags.is_inherited();
        self.path.checkpoint.take_if(|old| old.retreat.is_none() && old.flags.is_inherited() && has_better_flags);
        if self.path.checkpoint.as_ref().is_none_or(|old| old.retreat.is_none())
            && !self.path.cells.iter().any(|cached| cached.is_dirty)
        {
            self.path.checkpoint = Some(self.checkpoint_here());
        }
    }

    fn checkpoint_here(&self) -> Checkpoint<'a> {
        let Path { frame, unpaid, .. } = self.path;
        let unstored = self.path.cells.iter().copied().filter(|cached| cached.is_dirty).collect();
        Checkpoint { frame, address: self.address, unpaid, flags: self.path.flags.clone(), unstored, retreat: None }
    }

    /// The block that hands over to the interpreter at the checkpoint.
    pub fn retreat(&mut self) -> Block {
        let mut checkpoint = self.path.checkpoint.take().unwrap_or_else(|| {
            self.write_back_except(self.overwritten);
            self.checkpoint_here()
        });
        let block = *checkpoint.retreat.get_or_insert_with(|| {
            let (block, flags, cells) = (self.ir.cold_block(), checkpoint.flags.clone(), checkpoint.unstored.clone());
            let path = Path { frame: checkpoint.frame, unpaid: checkpoint.unpaid, flags, cells, ..Path::default() };
            self.aside(block, path, |emitter| emitter.resume_in_interpreter(checkpoint.address));
            block
        });
        self.path.checkpoint = Some(checkpoint);
        block
    }

    /// Goes on only if `condition` holds, and leaves the rest to the interpreter.
    pub fn retreat_unless(&mut self, condition: Int<Symbol<'a>>) {
        if condition.known() != Some(1) {
            let retreat = self.retreat();
            self.ir.guard(condition.value(), retreat, &[]);
        }
    }

    /// Fills `block` along another path, then comes back to this one.
    pub fn aside<T>(&mut self, block: Block, path: Path<'a>, fill: impl FnOnce(&mut Self) -> T) -> T {
        let context = self.ir.context_at_hand();
        let (block, path) = (self.ir.block.replace(block), std::mem::replace(&mut self.path, path));
        let sums = self.ir.sums.borrow().len();
        let result = fill(self);
        self.ir.sums.borrow_mut().truncate(sums);
        self.ir.continue_in(block, context);
        self.path = path;
        result
    }
}
