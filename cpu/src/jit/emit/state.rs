//! Where the guest's registers are while compiled code runs.
//!
//! Their home is the context in memory. Along one path through the code they are also kept as values,
//! and written home before the path forks, ends, or needs a new checkpoint. One that is about to be
//! overwritten is left for the unlikely side to write.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Block, Value};

use super::Emitter;
use super::flags::PendingFlags;
use super::lanes::Vector;
use super::magnitudes::Bound;
use super::memory::Check;
use super::pointers::Pointer;
use super::stack::Stack;
use super::symbol::{Symbol, Term};
use crate::Register;
use crate::jit::cell::{Cell, RegisterSet};
use crate::x86::ops::{Condition, Int};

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
    budget: Int<Symbol<'a>>,
    flags: PendingFlags<'a>,
    /// The registers whose homes were not up to date.
    unstored: Vec<Cached<'a>>,
    retreat: Option<Block>,
}

/// What is known along one path from a merge, a call or the region's entry.
#[derive(Clone)]
pub struct Path<'a> {
    /// The merge where the path began, unless a call has come since.
    pub head: Option<usize>,
    /// Which inlined function it is in.
    pub frame: usize,
    /// The chance that a run from there gets here.
    pub share: f32,
    /// How many more instructions may run. Taking one off changes only the offset of its term.
    pub budget: Int<Symbol<'a>>,
    /// At most how many have run since the budget was checked.
    pub unchecked: usize,
    cells: Vec<Cached<'a>>,
    pub flags: PendingFlags<'a>,
    pub checks: Vec<Check>,
    /// The values that it has read from the registers which its merge knows as pointers.
    pub pointers: Vec<(Value, Pointer)>,
    pub stack: Stack,
    pub checkpoint: Option<Checkpoint<'a>>,
    /// Whether `mxcsr` was found not to be in its plain mode.
    pub mode_doubt: Option<Value>,
    /// Whether it is certain to be.
    pub has_plain_mode: bool,
    pub bounds: Vec<Bound>,
}

impl<'a> Path<'a> {
    /// A path on which nothing is known yet.
    pub fn new(frame: usize, budget: Int<Symbol<'a>>) -> Self {
        Path {
            head: None,
            frame,
            share: 1.0,
            budget,
            unchecked: 0,
            cells: Vec::new(),
            flags: PendingFlags::default(),
            checks: Vec::new(),
            pointers: Vec::new(),
            stack: Stack::default(),
            checkpoint: None,
            mode_doubt: None,
            has_plain_mode: false,
            bounds: Vec::new(),
        }
    }

    /// The same after Rust code or another region has run, and left `rsp` at this `depth`.
    pub fn after_call(&self, budget: Int<Symbol<'a>>, depth: i64) -> Self {
        Path { stack: Stack { depth, ..Stack::default() }, unchecked: self.unchecked, ..Path::new(self.frame, budget) }
    }

    pub fn at_merge(head: usize, frame: usize, budget: Int<Symbol<'a>>, depth: i64) -> Self {
        let (flags, stack) = (PendingFlags::inherited(Some(head)), Stack { depth, ..Stack::default() });
        Path { head: Some(head), flags, stack, ..Path::new(frame, budget) }
    }

    /// What a register holds, unless the path has neither read nor written it.
    pub fn term_in(&self, register: Register) -> Option<Term> {
        match self.cells.iter().find(|cached| cached.cell == Cell::Register(register))?.content {
            Content::Int(int) => Some(int.bits.term),
            Content::Vector(_) => None,
        }
    }

    /// One for a block that needs nothing but the budget.
    pub fn blank(&self) -> Self {
        Path::new(self.frame, self.budget)
    }
}

impl<'a> Emitter<'a> {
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
            None => self.ir.field(cell.kind(), cell.offset()),
        };
        let content =
            if cell.kind() == I64 { Content::Int(self.ir.int(value)) } else { Content::Vector(self.ir.vector(value)) };
        self.path.cells.push(Cached { cell, content, is_dirty: false });
        self.inherit_pointer(cell, value);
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
                self.ir.set_field(cell.offset(), content.value());
                self.path.cells[index].is_dirty = false;
                self.path.checkpoint = None;
            }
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
        let Path { frame, budget, .. } = self.path;
        let unstored = self.path.cells.iter().copied().filter(|cached| cached.is_dirty).collect();
        Checkpoint { frame, address: self.address, budget, flags: self.path.flags.clone(), unstored, retreat: None }
    }

    /// The block that hands over to the interpreter at the checkpoint.
    pub fn retreat(&mut self) -> Block {
        let mut checkpoint = self.path.checkpoint.take().unwrap_or_else(|| {
            self.write_back_except(self.overwritten);
            self.checkpoint_here()
        });
        let block = *checkpoint.retreat.get_or_insert_with(|| {
            let (block, flags, cells) = (self.ir.cold_block(), checkpoint.flags.clone(), checkpoint.unstored.clone());
            let path = Path { flags, cells, ..Path::new(checkpoint.frame, checkpoint.budget) };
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
