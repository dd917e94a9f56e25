//! Records events for an observer, in the form that the interpreter does.
//!
//! The positions in the buffers move on only when an instruction is complete, and are written home like registers. So
//! a retreat takes back exactly the events of the instructions that the interpreter will run again.

use std::mem::offset_of;

use cranelift_codegen::ir::Value;
use cranelift_codegen::ir::types::{I8X16, I64};

use super::Emitter;
use super::ir::{MEMORY, emit};
use super::state::Content;
use super::symbol::Symbol;
use crate::jit::Context;
use crate::jit::cell::Cell;
use crate::jit::sites::Site;
use crate::observer::ACCESSES_PER_INSTRUCTION;
use crate::x86::instruction::Instruction;
use crate::x86::ops::{Int, Width};
use crate::{BranchKind, MemoryUse, Turn, TurnKind};

impl<'a> Emitter<'a> {
    /// Writes `value` at `offset` bytes after a buffer's position.
    fn write_record(&mut self, buffer: Cell, offset: usize, value: Value) {
        let position = self.int(buffer).bits.term;
        let base = position.value.expect("it is loaded from the context");
        emit!(self.ir, store(MEMORY, value, base, position.offset as i32 + offset as i32));
    }

    fn move_on(&mut self, buffer: Cell, bytes: usize) {
        let next = self.int(buffer) + bytes as u64;
        self.set(buffer, Content::Int(next));
    }

    pub fn record_access(&mut self, address: Int<Symbol<'a>>, size: usize, is_store: bool) {
        if self.region.is_observed {
            let record = address + MemoryUse::at_zero(size, is_store);
            self.write_record(Cell::NextAccess, self.recorded_accesses * size_of::<MemoryUse>(), record.value());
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
        if let Some(target) = self.branch_operand.filter(|_| instruction.branch != Some(BranchKind::Conditional)) {
            self.record_turn(instruction, target);
        }
    }

    /// A conditional jump's is recorded on each of its sides, where the target is a constant.
    pub fn record_turn(&mut self, branch: &Instruction, target: Int<Symbol<'a>>) {
        let Some(kind) = branch.branch.filter(|_| self.region.is_observed) else { return };
        let (ir, end) = (self.ir, Turn::tagged(TurnKind::Branch(kind), branch.next));
        match target.known() {
            Some(target) => {
                self.write_record(Cell::NextTurn, 0, ir.vector_constant(I8X16, bytemuck::cast([end, target])).value)
            }
            None => {
                self.write_record(Cell::NextTurn, offset_of!(Turn, tagged_end), ir.number(end));
                self.write_record(Cell::NextTurn, offset_of!(Turn, target), target.value());
            }
        }
        let countdown = self.path.budget;
        for (offset, value) in
            [(offset_of!(Turn, countdown), countdown), (offset_of!(Turn, next_access), self.int(Cell::NextAccess))]
        {
            self.write_record(Cell::NextTurn, offset, value.to(Width::Dword).value());
        }
        self.move_on(Cell::NextTurn, size_of::<Turn>());
    }

    /// Has full buffers read. A region writes no more than they have room for between two of these.
    pub fn make_room(&mut self) {
        if !self.region.is_observed {
            return;
        }
        let (ir, buffers) = (self.ir, [Cell::NextAccess, Cell::NextTurn]);
        let positions = buffers.map(|buffer| self.int(buffer).value());
        let limit = ir.int(self.ir.field(I64, offset_of!(Context, interpreter.core.recorder.limit)));
        let (done, full) = (ir.next_block(), ir.cold_block());
        ir.branch((ir.int(positions[0]) + ir.int(positions[1])).below(limit).value(), (done, &positions), (full, &[]));
        ir.block.set(full);
        buffers.iter().zip(positions).for_each(|(buffer, position)| self.ir.set_field(buffer.offset(), position));
        self.assist(Site::Drain);
        ir.jump(done, &buffers.map(|buffer| self.ir.field(I64, buffer.offset())));
        ir.block.set(done);
        buffers.into_iter().for_each(|buffer| self.set(buffer, Content::Int(ir.int(ir.parameter(done, I64)))));
        // What the observer has heard cannot be taken back.
        self.path.checkpoint = None;
    }
}
