//! Records events for an observer, in the form that the interpreter does.
//!
//! The position in the buffer moves on only when an instruction is complete, and is written home like a register. So a
//! retreat takes back exactly the events of the instructions that the interpreter will run again.

use std::mem::offset_of;

use cranelift_codegen::ir::types::I64;

use super::Emitter;
use super::ir::{MEMORY, Symbol, emit};
use super::state::{Cell, Content};
use crate::BranchKind;
use crate::instruction::Instruction;
use crate::jit::Context;
use crate::observer::{TAG_SHIFT, WORDS_PER_INSTRUCTION, access_tag, branch_word};
use crate::ops::{Int, Width};

impl<'a> Emitter<'a> {
    /// Writes `value` at `offset` bytes into the instruction's next word.
    fn write_event(&mut self, value: Int<Symbol<'a>>, offset: u32) {
        let position = self.int(Cell::NextEvent).bits.term;
        let (base, distance) =
            position.value.map(|base| (base, position.offset as i32)).expect("it is loaded from the context");
        emit!(
            self.ir,
            store(MEMORY, value.any_value(), base, distance + 8 * self.recorded_words as i32 + offset as i32)
        );
    }

    pub fn record_access(&mut self, address: Int<Symbol<'a>>, size: usize, is_store: bool) {
        if self.region.is_observed {
            self.write_event(address, 0);
            self.write_event(self.ir.constant(Width::Word, access_tag(size, is_store).into()), TAG_SHIFT / 8);
            self.recorded_words += 1;
        }
    }

    /// Called when `instruction` has been emitted and counted.
    pub fn finish_events(&mut self, instruction: &Instruction) {
        if let Some((kind, operand)) = instruction.branch.zip(self.branch_operand).filter(|_| self.region.is_observed) {
            let end = self.ir.constant(Width::Qword, instruction.next);
            let target = if kind == BranchKind::Conditional {
                operand.select(end.like(instruction.immediate), end)
            } else {
                operand
            };
            for word in [
                end.like(branch_word(kind, instruction.next)),
                target,
                self.int(Cell::Budget) - self.path.unpaid as u64,
            ] {
                self.write_event(word, 0);
                self.recorded_words += 1;
            }
        }
        assert!(self.recorded_words <= WORDS_PER_INSTRUCTION, "the buffer's margin would not be enough");
        if self.recorded_words > 0 {
            let next = self.int(Cell::NextEvent) + 8 * std::mem::take(&mut self.recorded_words) as u64;
            self.set(Cell::NextEvent, Content::Int(next));
        }
    }

    /// Whether `is_enough` holds, and the buffer is not full.
    pub fn and_has_room(&mut self, is_enough: Int<Symbol<'a>>) -> Int<Symbol<'a>> {
        if !self.region.is_observed {
            return is_enough;
        }
        let limit = self.ir.int(self.field(I64, offset_of!(Context, interpreter.core.recorder.limit)));
        is_enough & self.int(Cell::NextEvent).below(limit)
    }
}
