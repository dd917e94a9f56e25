//! Records events for an observer, in the form that the interpreter does.
//!
//! The positions in the buffers move on only when an instruction is complete, and are written home like registers. So
//! a retreat takes back exactly the events of the instructions that the interpreter will run again.

use std::mem::offset_of;

use cranelift_codegen::ir::types::I64;

use super::Emitter;
use super::ir::{MEMORY, Symbol, emit};
use super::state::{Cell, Content};
use crate::instruction::Instruction;
use crate::jit::Context;
use crate::observer::{ACCESSES_PER_INSTRUCTION, TAG_SHIFT};
use crate::ops::{Int, Width};
use crate::{BranchKind, MemoryUse, Turn, TurnKind};

impl<'a> Emitter<'a> {
    /// Writes `value` at `offset` bytes after a buffer's position.
    fn write_record(&mut self, buffer: Cell, offset: usize, value: Int<Symbol<'a>>) {
        let position = self.int(buffer).bits.term;
        let base = position.value.expect("it is loaded from the context");
        emit!(self.ir, store(MEMORY, value.any_value(), base, position.offset as i32 + offset as i32));
    }

    fn move_on(&mut self, buffer: Cell, bytes: usize) {
        let next = self.int(buffer) + bytes as u64;
        self.set(buffer, Content::Int(next));
    }

    pub fn record_access(&mut self, address: Int<Symbol<'a>>, size: usize, is_store: bool) {
        if self.region.is_observed {
            let (offset, tag) = (self.recorded_accesses * size_of::<MemoryUse>(), MemoryUse::tag(size, is_store));
            self.write_record(Cell::NextAccess, offset, address);
            self.write_record(Cell::NextAccess, offset + TAG_SHIFT as usize / 8, self.ir.constant(Width::Word, tag));
            self.recorded_accesses += 1;
        }
    }

    /// Called when `instruction` has been emitted and counted.
    pub fn finish_events(&mut self, instruction: &Instruction) {
        assert!(self.recorded_accesses <= ACCESSES_PER_INSTRUCTION, "the buffer's margin would not be enough");
        if self.recorded_accesses > 0 {
            let count = std::mem::take(&mut self.recorded_accesses);
            self.move_on(Cell::NextAccess, count * size_of::<MemoryUse>());
        }
        let Some((kind, operand)) = instruction.branch.zip(self.branch_operand).filter(|_| self.region.is_observed)
        else {
            return;
        };
        let end = self.ir.constant(Width::Qword, instruction.next);
        let target = if kind == BranchKind::Conditional {
            operand.select(end.like(instruction.immediate), end)
        } else {
            operand
        };
        for (offset, value) in [
            (offset_of!(Turn, tagged_end), end.like(Turn::tagged(TurnKind::Branch(kind), instruction.next))),
            (offset_of!(Turn, target), target),
            (offset_of!(Turn, countdown), (self.int(Cell::Budget) - self.path.unpaid as u64).to(Width::Dword)),
            (offset_of!(Turn, next_access), self.int(Cell::NextAccess).to(Width::Dword)),
        ] {
            self.write_record(Cell::NextTurn, offset, value);
        }
        self.move_on(Cell::NextTurn, size_of::<Turn>());
    }

    /// Leaves a full buffer to the interpreter. A region writes no more than the margin between two of these checks.
    pub fn room_checks(&mut self) -> Vec<Int<Symbol<'a>>> {
        let buffers = [
            (Cell::NextAccess, offset_of!(Context, interpreter.core.recorder.accesses.limit)),
            (Cell::NextTurn, offset_of!(Context, interpreter.core.recorder.turns.limit)),
        ];
        let is_observed = self.region.is_observed;
        let checks = buffers.into_iter().filter(|_| is_observed);
        checks.map(|(buffer, limit)| self.int(buffer).below(self.ir.int(self.field(I64, limit)))).collect()
    }
}
