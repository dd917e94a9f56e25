//! Leaving a trace's main path: for the runtime, or for another trace.

use std::mem::offset_of;

use iced_x86::Code::{self, *};

use super::integer::conditional;
use super::operands::{Operand, at, field, gpr};
use super::{RAX, RDX, X86_64};
use crate::jit::assembly::{Link, Section};
use crate::jit::backend::{Location, Operands};
use crate::jit::ir::{Test, Transfer};
use crate::jit::sites::SiteId;
use crate::jit::{Context, jump_table};
use crate::x86::ops::Width::{Dword, Qword};
use crate::x86::ops::{Binary, Condition};

impl X86_64 {
    pub(super) fn jump_if(&mut self, condition: Condition, target: u64) {
        self.emit_branch(conditional(Jo_rel32_64, 3, condition), target);
    }

    /// Jumps to what is next added to the cold section.
    pub(super) fn jump_to_cold(&mut self, condition: Condition) {
        self.jump_if(condition, self.assembly.end_of(Section::Cold));
    }

    /// Emits to the cold section. `emit` is given the address at which the present section goes on.
    pub(super) fn in_cold(&mut self, emit: impl FnOnce(&mut Self, u64)) {
        let continuation = self.assembly.here();
        let section = std::mem::replace(&mut self.assembly.current, Section::Cold);
        emit(self, continuation);
        self.assembly.current = section;
    }

    pub(super) fn call_runtime(&mut self, site: SiteId) {
        self.load(RAX, Location::Constant(site.0.into()));
        self.emit_branch(Call_rel32_64, self.stubs.assist);
    }

    pub(super) fn assist_in_cold(&mut self, site: SiteId, resumes: bool) {
        self.in_cold(|this, continuation| {
            this.call_runtime(site);
            if resumes {
                this.emit_branch(Jmp_rel32_64, continuation);
            }
        });
    }

    pub(super) fn enter_edge(&mut self, test: Test, operands: Operands) {
        let holds = self.compare(test, operands);
        self.jump_if(holds, self.assembly.end_of(Section::Edges));
        self.assembly.current = Section::Edges;
        self.slot_at_branch = self.cached_slot;
    }

    pub(super) fn leave_edge(&mut self) {
        self.assembly.current = Section::Main;
        self.cached_slot = self.slot_at_branch;
    }

    pub(super) fn emit_transfer(&mut self, transfer: Transfer, target: Location, count: u16) {
        let ration = Location::Memory(offset_of!(Context, ration) as u32);
        self.binary(Binary::Subtract, Qword, ration, ration, Location::Constant(count.into()));
        match (transfer, target) {
            (Transfer::Jump, Location::Constant(target)) => {
                let unlinked = self.way_to_runtime(target);
                self.emit_link(Jns_rel32_64, target, unlinked);
                self.emit_branch(Jmp_rel32_64, unlinked);
            }
            (Transfer::Call { .. }, Location::Constant(target)) => {
                let unlinked = self.way_to_runtime(target);
                self.jump_if(Condition::Sign, unlinked);
                self.emit_link(Call_rel32_64, target, unlinked);
            }
            _ => {
                self.load(RDX, target);
                self.jump_if(Condition::Sign, self.stubs.leave);
                match transfer {
                    Transfer::Jump => self.look_up(Jmp_rm64),
                    Transfer::Call { .. } => self.look_up(Call_rm64),
                    Transfer::Return => self.emit(Retnq, &[]),
                }
            }
        }
        if let Transfer::Call { returns_to } = transfer {
            // A guest may return anywhere, so the host's return is only a guess.
            self.compare_integers(Qword, Location::Register(RDX), Location::Constant(returns_to));
            self.emit_link(Je_rel32_64, returns_to, self.stubs.leave);
            self.emit_branch(Jmp_rel32_64, self.stubs.look_up);
        }
    }

    /// The address of code that has the runtime go on at `target`.
    fn way_to_runtime(&mut self, target: u64) -> u64 {
        let address = self.assembly.end_of(Section::Cold);
        self.in_cold(|this, _| {
            this.load(RDX, Location::Constant(target));
            this.emit_branch(Jmp_rel32_64, this.stubs.leave);
        });
        address
    }

    fn emit_link(&mut self, code: Code, target: u64, unlinked: u64) {
        self.emit_branch(code, unlinked);
        let place = self.assembly.here() - 4;
        self.assembly.links.push(Link { target, place, unlinked });
    }

    /// Jumps to or calls the trace for the guest address in `rdx`, through the jump table.
    pub(super) fn look_up(&mut self, code: Code) {
        const ENTRY: i32 = size_of::<jump_table::Entry>() as i32;
        let [rax, rdx] = [RAX, RDX].map(|number| gpr(number, Qword));
        let eax = gpr(RAX, Dword);
        let guest = at(RAX, offset_of!(jump_table::Entry, guest) as i32);
        self.emit(Imul_r32_rm32_imm32, &[eax, gpr(RDX, Dword), Operand::Immediate(jump_table::MULTIPLIER as i32)]);
        self.emit(Shr_rm32_imm8, &[eax, Operand::Immediate(32 - jump_table::INDEX_BITS as i32)]);
        self.emit(Shl_rm32_imm8, &[eax, Operand::Immediate(ENTRY.ilog2() as i32)]);
        self.emit(Add_r64_rm64, &[rax, field(offset_of!(Context, jump_table))]);
        self.emit(Cmp_r64_rm64, &[rdx, guest]);
        self.jump_to_cold(Condition::NotEqual);
        self.in_cold(|this, continuation| {
            this.emit(Xor_rm64_imm8, &[rax, Operand::Immediate(ENTRY)]);
            this.emit(Cmp_r64_rm64, &[rdx, guest]);
            this.jump_if(Condition::Equal, continuation);
            this.emit_branch(Jmp_rel32_64, this.stubs.leave);
        });
        self.emit(code, &[at(RAX, offset_of!(jump_table::Entry, code) as i32)]);
    }
}
