//! Checks of guest addresses, and stores.

use std::mem::offset_of;

use iced_x86::Code::*;

use super::operands::{Operand, at, field, gpr, indexed};
use super::{RAX, RDX, SPARE, X86_64};
use crate::jit::Context;
use crate::jit::backend::{Location, Operands};
use crate::jit::ir::{Check, Kind, Lookup, Place, Slot};
use crate::jit::sites::SiteId;
use crate::jit::slots::RangeSlot;
use crate::memory::{PAGE_TABLE_SIZE, TableEntry};
use crate::x86::ops::Condition;
use crate::x86::ops::Width::{self, Byte, Dword, Qword};
use crate::{Access, PAGE_SIZE};

fn slot_field(slot: Slot, offset: usize) -> Operand {
    field(slot.offset() + offset as u32)
}

impl X86_64 {
    /// Either way, this leaves the slot's offset in `rdx`.
    pub(super) fn emit_check(&mut self, check: &Check, base: Location, site: SiteId) {
        let [rax, rdx] = [RAX, RDX].map(|number| gpr(number, Qword));
        let offset = slot_field(check.slot, offset_of!(RangeSlot, offset));
        match check.lookup {
            Lookup::Slot => {
                let base = self.operand(base, Qword, RDX);
                self.emit(Mov_r64_rm64, &[rax, slot_field(check.slot, offset_of!(RangeSlot, negated_start))]);
                self.emit(Add_r64_rm64, &[rax, base]);
                self.emit(Cmp_r64_rm64, &[rax, slot_field(check.slot, offset_of!(RangeSlot, length))]);
                self.jump_to_cold(Condition::AboveOrEqual);
                if self.cached_slot != Some(check.slot) {
                    self.emit(Mov_r64_rm64, &[rdx, offset]);
                }
            }
            Lookup::Constant => {
                self.emit(Mov_r64_rm64, &[rdx, offset]);
                self.emit(Test_rm64_r64, &[rdx, rdx]);
                self.jump_to_cold(Condition::Equal);
            }
            Lookup::Table => {
                const ENTRY: usize = size_of::<TableEntry>();
                let half = if check.access == Access::Write { PAGE_TABLE_SIZE * ENTRY } else { 0 };
                let entry = |offset: usize| at(RAX, (half + offset) as i32);
                let base = self.in_register(base, RDX);
                self.emit(Lea_r64_m, &[rdx, at(base, check.offsets.start)]);
                let shift = Operand::Immediate((PAGE_SIZE.ilog2() - ENTRY.ilog2()) as i32);
                self.emit(VEX_Rorx_r32_rm32_imm8, &[gpr(RAX, Dword), gpr(RDX, Dword), shift]);
                self.emit(
                    And_EAX_imm32,
                    &[gpr(RAX, Dword), Operand::Immediate(((PAGE_TABLE_SIZE - 1) * ENTRY) as i32)],
                );
                self.emit(Add_r64_rm64, &[rax, field(offset_of!(Context, range_table))]);
                self.emit(Sub_r64_rm64, &[rdx, entry(offset_of!(TableEntry, start))]);
                self.emit(Cmp_r64_rm64, &[rdx, entry(offset_of!(TableEntry, limits) + 8 * check.reach())]);
                self.jump_to_cold(Condition::AboveOrEqual);
                self.emit(Mov_r64_rm64, &[rdx, entry(offset_of!(TableEntry, offset))]);
                self.emit(Mov_rm64_r64, &[offset, rdx]);
            }
        }
        self.assist_in_cold(site, true);
        self.cached_slot = Some(check.slot);
    }

    /// The operand for a place that has been checked. It uses `rax` if the base is in memory.
    pub(super) fn guest_memory(&mut self, place: Place, base: Location) -> Operand {
        if self.cached_slot.replace(place.slot) != Some(place.slot) {
            self.emit(Mov_r64_rm64, &[gpr(RDX, Qword), slot_field(place.slot, offset_of!(RangeSlot, offset))]);
        }
        let base = (base != Location::Absent).then(|| self.in_register(base, RAX));
        indexed(Some(RDX), base, 0, place.displacement)
    }

    pub(super) fn emit_store(&mut self, kind: Kind, [first, second, ..]: Operands) {
        match kind {
            Kind::SetField(offset, width) if second == Location::Absent => {
                self.store_integer(field(offset), first, width, RAX)
            }
            Kind::SetField(offset, width) => {
                self.test_bits(Byte, second, second);
                self.emit_branch(Je_rel8_64, self.assembly.here());
                let start = self.assembly.bytes().len();
                self.store_integer(field(offset), first, width, RAX);
                let bytes = self.assembly.bytes();
                bytes[start - 1] = (bytes.len() - start) as u8;
            }
            Kind::SetVectorField(offset) => self.copy_vector(Location::Memory(offset), first),
            Kind::StoreOnHost(offset, width) => {
                let pointer = self.in_register(first, RDX);
                self.store_integer(at(pointer, offset as i32), second, width, RAX);
            }
            Kind::Store(place) => {
                let width = Width::of_size(place.size.into());
                let memory = self.guest_memory(place, first);
                if first.is_register() || first == Location::Absent || second.is_register() {
                    return self.store_integer(memory, second, width, RAX);
                }
                self.emit(Add_r64_rm64, &[gpr(RAX, Qword), gpr(RDX, Qword)]);
                self.store_integer(at(RAX, place.displacement), second, width, RDX);
            }
            Kind::StoreVector(place) => {
                let memory = self.guest_memory(place, first);
                let value = self.in_vector(second, SPARE);
                let code = match place.size {
                    4 => VEX_Vmovss_m32_xmm,
                    8 => VEX_Vmovsd_m64_xmm,
                    _ => VEX_Vmovups_xmmm128_xmm,
                };
                self.emit(code, &[memory, value]);
            }
            Kind::Prefetch(place) => {
                let memory = self.guest_memory(place, first);
                self.emit(Prefetcht0_m8, &[memory]);
            }
            _ => unreachable!("{kind:?} is no store"),
        }
    }
}
