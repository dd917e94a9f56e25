//! The code that all traces share: the ways from the runtime and back to it.

use std::mem::offset_of;

use super::control::{CODE, SITE, TARGET};
use super::encoding::{Condition, encode};
use super::{Aarch64, CONTEXT, LEFT, OFFSET, RATION, RATION_FIELD, RIGHT};
use crate::jit::Context;
use crate::jit::assist::assist;
use crate::jit::backend::{Backend, Location};
use crate::x86::ops::Width::{Byte, Qword};

/// What a function must preserve, in pairs. Of a vector that is only the low 64 bits.
const CALLEE_SAVED: [[u8; 2]; 6] = [[19, 20], [21, 22], [23, 24], [25, 26], [27, 28], [29, 30]];
const CALLEE_SAVED_VECTORS: [[u8; 2]; 4] = [[8, 9], [10, 11], [12, 13], [14, 15]];

const RUNTIME_STACK: u32 = offset_of!(Context, runtime_stack_pointer) as u32;
const ASSISTED_STACK: u32 = offset_of!(Context, trace_stack_pointer) as u32;

#[derive(Default)]
pub struct Stubs {
    /// Returns to the runtime, which is to go on at [`TARGET`].
    pub leave: u64,
    /// Goes on at [`TARGET`].
    pub look_up: u64,
    /// Is called with [`SITE`]. If it returns, [`OFFSET`] has the offset that was found, and the window is unchanged.
    pub assist: u64,
}

fn with_ration(registers: impl Iterator<Item = (Location, u32)>) -> impl Iterator<Item = (Location, u32)> {
    registers.chain([(Location::Register(RATION), RATION_FIELD)])
}

impl Aarch64 {
    pub(super) fn emit_stubs(&mut self) -> u64 {
        self.stubs.leave = self.assembly.here();
        self.store_field(offset_of!(Context, interpreter.core.registers.rip) as u32, Location::Register(TARGET), Qword);
        self.save(Self::pinned());
        self.load_stack_pointer(RUNTIME_STACK);
        let epilogue = self.assembly.here();
        self.emit_epilogue();

        self.stubs.look_up = self.assembly.here();
        self.look_up();
        self.emit(encode!(br X(CODE)));

        self.stubs.assist = self.assembly.here();
        self.emit_assist(epilogue);

        let entry = self.assembly.here();
        self.emit_entry();
        entry
    }

    fn emit_entry(&mut self) {
        for [first, second] in CALLEE_SAVED {
            self.emit(encode!(stp X(first), X(second), [sp, -16]!));
        }
        for [first, second] in CALLEE_SAVED_VECTORS {
            self.emit(encode!(stp D(first), D(second), [sp, -16]!));
        }
        self.emit(encode!(mov X(CONTEXT), x0));
        self.emit(encode!(mov X(CODE), x1));
        self.store_stack_pointer(RUNTIME_STACK);
        self.load_stack_pointer(offset_of!(Context, trace_stack) as u32);
        self.restore(Self::pinned());
        let bottom = self.assembly.here();
        self.call_code();
        // The guest has returned from a function whose call is not on this stack.
        let distance = self.distance_to(self.stubs.look_up);
        self.emit(encode!(adr X(CODE), distance));
        self.jump(bottom);
    }

    fn emit_epilogue(&mut self) {
        for [first, second] in CALLEE_SAVED_VECTORS.into_iter().rev() {
            self.emit(encode!(ldp D(first), D(second), [sp], 16));
        }
        for [first, second] in CALLEE_SAVED.into_iter().rev() {
            self.emit(encode!(ldp X(first), X(second), [sp], 16));
        }
        self.emit(encode!(ret));
    }

    fn emit_assist(&mut self, epilogue: u64) {
        self.push_return_address();
        self.save(Self::preserved());
        self.store_stack_pointer(ASSISTED_STACK);
        self.load_stack_pointer(RUNTIME_STACK);
        self.emit(encode!(mov x0, X(CONTEXT)));
        self.emit(encode!(mov w1, W(SITE)));
        self.load_constant(LEFT, (assist as *const ()).expose_provenance() as u64);
        self.emit(encode!(blr X(LEFT)));
        self.test_bits(Byte, Location::Register(0), Location::Constant(u64::MAX));
        self.jump_if(Condition::EQUAL, epilogue);
        self.load_stack_pointer(ASSISTED_STACK);
        self.restore(Self::preserved());
        self.load(OFFSET, Location::Memory(offset_of!(Context, found_offset) as u32));
        self.pop_and_return();
    }

    fn load_stack_pointer(&mut self, offset: u32) {
        self.load(RIGHT, Location::Memory(offset));
        self.emit(encode!(mov sp, XSP(RIGHT)));
    }

    fn store_stack_pointer(&mut self, offset: u32) {
        self.emit(encode!(mov XSP(RIGHT), sp));
        self.store_field(offset, Location::Register(RIGHT), Qword);
    }

    fn save(&mut self, registers: impl Iterator<Item = (Location, u32)>) {
        for (register, offset) in with_ration(registers) {
            self.copy(Location::Memory(offset), register, matches!(register, Location::Vector(_)));
        }
    }

    fn restore(&mut self, registers: impl Iterator<Item = (Location, u32)>) {
        for (register, offset) in with_ration(registers) {
            self.copy(register, Location::Memory(offset), matches!(register, Location::Vector(_)));
        }
    }
}
