//! The code that all traces share: the ways from the runtime and back to it.

use std::mem::offset_of;

use iced_x86::Code::*;

use super::operands::{BIAS, at, field, gpr};
use super::{RAX, RDX, X86_64};
use crate::jit::Context;
use crate::jit::assist::assist;
use crate::jit::backend::{Backend, Location};
use crate::x86::ops::Condition;
use crate::x86::ops::Width::{Byte, Qword};

const RSP: u8 = 4;
const RBP: u8 = 5;
/// The first two arguments of a function.
const RDI: u8 = 7;
const RSI: u8 = 6;
/// What a function must preserve. The last is there only to align the stack.
const CALLEE_SAVED: [u8; 7] = [3, RBP, 12, 13, 14, 15, 1];

#[derive(Default)]
pub struct Stubs {
    /// Returns to the runtime, which is to go on at the guest address in `rdx`.
    pub leave: u64,
    /// Goes on at the guest address in `rdx`.
    pub look_up: u64,
    /// Is called with a site's number in `rax`. If it returns, `rdx` has the offset that was found.
    pub assist: u64,
}

impl X86_64 {
    pub(super) fn emit_stubs(&mut self) -> u64 {
        let runtime_stack = Location::Memory(offset_of!(Context, runtime_stack_pointer) as u32);
        let trace_stack = Location::Memory(offset_of!(Context, trace_stack_pointer) as u32);

        self.stubs.leave = self.assembly.here();
        self.store_integer(
            field(offset_of!(Context, interpreter.core.registers.rip)),
            Location::Register(RDX),
            Qword,
            RAX,
        );
        self.save(Self::pinned());
        self.load(RSP, runtime_stack);
        let finish = self.assembly.here();
        CALLEE_SAVED.into_iter().rev().for_each(|number| self.emit(Pop_r64, &[gpr(number, Qword)]));
        self.emit(Retnq, &[]);

        self.stubs.look_up = self.assembly.here();
        self.look_up(Jmp_rm64);

        self.stubs.assist = self.assembly.here();
        self.save(Self::preserved());
        self.copy_integer(trace_stack, Location::Register(RSP));
        self.load(RSP, runtime_stack);
        self.emit(Lea_r64_m, &[gpr(RDI, Qword), field(0)]);
        self.load(RSI, Location::Register(RAX));
        self.load(RAX, Location::Constant((assist as *const ()).expose_provenance() as u64));
        self.emit(Call_rm64, &[gpr(RAX, Qword)]);
        self.test_bits(Byte, Location::Register(RAX), Location::Register(RAX));
        self.jump_if(Condition::Equal, finish);
        self.load(RSP, trace_stack);
        self.restore(Self::preserved());
        self.load(RDX, Location::Memory(offset_of!(Context, found_offset) as u32));
        self.emit(Retnq, &[]);

        let entry = self.assembly.here();
        CALLEE_SAVED.into_iter().for_each(|number| self.emit(Push_r64, &[gpr(number, Qword)]));
        self.emit(Lea_r64_m, &[gpr(RBP, Qword), at(RDI, BIAS)]);
        self.load(RAX, Location::Register(RSI));
        self.copy_integer(runtime_stack, Location::Register(RSP));
        self.load(RSP, Location::Memory(offset_of!(Context, trace_stack) as u32));
        self.restore(Self::pinned());
        self.emit(Call_rm64, &[gpr(RAX, Qword)]);
        // The guest has returned from a function whose call is not on this stack.
        let bottom = self.assembly.here();
        self.emit_branch(Call_rel32_64, self.stubs.look_up);
        self.emit_branch(Jmp_rel32_64, bottom);
        entry
    }

    fn save(&mut self, registers: impl Iterator<Item = (Location, u32)>) {
        registers.for_each(|(register, offset)| {
            self.copy(Location::Memory(offset), register, matches!(register, Location::Vector(_)))
        });
    }

    fn restore(&mut self, registers: impl Iterator<Item = (Location, u32)>) {
        registers.for_each(|(register, offset)| {
            self.copy(register, Location::Memory(offset), matches!(register, Location::Vector(_)))
        });
    }
}
