//! Writes the records that an [`Observer`](crate::Observer) reads, straight into the recorder's buffers.

use std::mem::offset_of;

use super::{Integer, Lowering};
use crate::jit::Context;
use crate::jit::ir::Kind;
use crate::jit::sites::Task;
use crate::x86::instruction::Instruction;
use crate::x86::ops::Width::{Dword, Qword};
use crate::{MemoryUse, Turn, TurnKind};

const NEXT_ACCESS: usize = offset_of!(Context, interpreter.core.recorder.accesses.next);
const NEXT_TURN: usize = offset_of!(Context, interpreter.core.recorder.turns.next);

impl<'a> Lowering<'a> {
    /// The buffers have room for a whole trace beyond their limit, so one look at its start is enough.
    pub(super) fn drain_events_if_full(&mut self, start: u64) {
        if self.circumstances.is_observed {
            self.address = start;
            let limit = self.field(offset_of!(Context, interpreter.core.recorder.limit), Qword);
            let has_room = (self.field(NEXT_ACCESS, Qword) + self.field(NEXT_TURN, Qword)).below(limit);
            self.assist(Task::Drain, Some(has_room));
        }
    }

    pub(super) fn note_access(&mut self, address: Integer<'a>, size: usize, is_store: bool) {
        if self.circumstances.is_observed {
            self.accesses.push(address + MemoryUse::at_zero(size, is_store));
        }
    }

    /// This waits until the instruction can no longer take a side exit.
    pub(super) fn record_accesses(&mut self) {
        if self.accesses.is_empty() {
            return;
        }
        let next = self.field(NEXT_ACCESS, Qword);
        let records = std::mem::take(&mut self.accesses);
        for (index, &record) in records.iter().enumerate() {
            self.store_on_host(next, index * size_of::<MemoryUse>(), record);
        }
        self.set_field(NEXT_ACCESS, next + (records.len() * size_of::<MemoryUse>()) as u64);
    }

    pub(super) fn record_turn(&mut self, instruction: &Instruction, target: Integer<'a>) {
        let Some(kind) = instruction.branch.filter(|_| self.circumstances.is_observed) else { return };
        let next = self.field(NEXT_TURN, Qword);
        let tagged = self.constant(Qword, Turn::tagged(TurnKind::Branch(kind), instruction.next));
        self.store_on_host(next, offset_of!(Turn, tagged_end), tagged);
        self.store_on_host(next, offset_of!(Turn, target), target);
        let ration = self.field(offset_of!(Context, ration), Dword);
        let budget = ration + self.field(offset_of!(Context, interpreter.core.budget), Dword);
        self.store_on_host(next, offset_of!(Turn, countdown), budget - u64::from(self.count));
        self.store_on_host(next, offset_of!(Turn, next_access), self.field(NEXT_ACCESS, Dword));
        self.set_field(NEXT_TURN, next + size_of::<Turn>() as u64);
    }

    fn store_on_host(&self, pointer: Integer, offset: usize, value: Integer) {
        self.push(Kind::StoreOnHost(offset as u32, value.width), [pointer.bits.value, value.bits.value]);
    }

    fn set_field(&self, offset: usize, value: Integer) {
        self.push(Kind::SetField(offset as u32, value.width), [value.bits.value]);
    }
}
