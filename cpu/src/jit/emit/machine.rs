//! The JIT's side of [`Machine`]: each operation emits the code that will do it.

use std::mem::offset_of;

use cranelift_codegen::ir::types::{I8X16, I32, I64};

use super::Emitter;
use super::ir::{MEMORY, emit};
use super::lanes::Vector;
use super::state::Content;
use super::symbol::Symbol;
use crate::jit::Context;
use crate::jit::cell::Cell;
use crate::jit::sites::Site;
use crate::jit::stubs::signature;
use crate::x86::float::sse::Operation;
use crate::x86::instruction::Operand;
use crate::x86::ops::{Condition, FlagUpdate, Helper, Machine, Step, Width};
use crate::{ADDRESS_LIMIT, Access, Fault, Register};

type Int<'a> = crate::x86::ops::Int<Symbol<'a>>;

impl<'a> Machine for Emitter<'a> {
    type Bits = Symbol<'a>;
    type Vector = Vector<'a>;

    fn constant(&self, width: Width, value: u64) -> Int<'a> {
        self.ir.constant(width, value)
    }

    fn vector_constant(&self, value: u128) -> Vector<'a> {
        self.ir.vector_constant(I8X16, value)
    }

    fn vector_from(&self, value: Int<'a>) -> Vector<'a> {
        self.ir.vector_from(value)
    }

    fn register(&mut self, register: Register) -> Int<'a> {
        if register == Register::Zero { self.constant(Width::Qword, 0) } else { self.int(Cell::Register(register)) }
    }

    fn set_register(&mut self, register: Register, value: Int<'a>) {
        self.set(Cell::Register(register), Content::Int(value));
    }

    fn vector_register(&mut self, operand: Operand, half: usize) -> Vector<'a> {
        match self.get(Cell::Vector(operand.number(), half)) {
            Content::Vector(vector) => vector,
            Content::Int(int) => self.vector_from(int),
        }
    }

    fn set_vector_register(&mut self, operand: Operand, half: usize, value: Vector<'a>) {
        self.set(Cell::Vector(operand.number(), half), Content::Vector(value));
    }

    fn mxcsr(&mut self) -> Int<'a> {
        self.ir.int(self.ir.field(I32, offset_of!(Context, interpreter.core.registers.mxcsr)))
    }

    fn condition(&mut self, condition: Condition) -> Int<'a> {
        self.evaluate(condition)
    }

    fn update_flags(&mut self, update: FlagUpdate<Symbol<'a>>) {
        self.push_flags(update, self.constant(Width::Byte, 1));
    }

    fn update_flags_if(&mut self, condition: Int<'a>, update: FlagUpdate<Symbol<'a>>) {
        self.push_flags(update, condition);
    }

    fn load(&mut self, address: Int<'a>, width: Width, intent: Access) -> Step<Int<'a>> {
        let (host, offset) = self.reach(address, width.bytes(), intent);
        self.record_access(address, width.bytes(), false);
        Ok(self.ir.load(width, host, offset))
    }

    fn store(&mut self, address: Int<'a>, value: Int<'a>) -> Step {
        let (host, offset) = self.reach(address, value.width.bytes(), Access::Write);
        self.record_access(address, value.width.bytes(), true);
        emit!(self.ir, store(MEMORY, value.any_value(), host, offset));
        self.path.checkpoint = None;
        Ok(())
    }

    fn load_vector(&mut self, address: Int<'a>, wide: bool) -> Step<[Vector<'a>; 2]> {
        let (host, offset) = self.reach(address, 16 << u8::from(wide), Access::Read);
        self.record_access(address, 16 << u8::from(wide), false);
        let half = |offset: i32| self.ir.vector(emit!(self.ir, load(I8X16, MEMORY, host, offset)));
        let low = half(offset);
        Ok([low, if wide { half(offset + 16) } else { low }])
    }

    fn store_vector(&mut self, address: Int<'a>, wide: bool, value: [Vector<'a>; 2]) -> Step {
        let (host, offset) = self.reach(address, 16 << u8::from(wide), Access::Write);
        self.record_access(address, 16 << u8::from(wide), true);
        for (half, offset) in value[..=usize::from(wide)].iter().zip([offset, offset + 16]) {
            emit!(self.ir, store(MEMORY, half.value, host, offset));
        }
        self.path.checkpoint = None;
        Ok(())
    }

    fn prefetch(&mut self, address: Int<'a>) {
        self.touch(address.value());
    }

    fn require(&mut self, condition: Int<'a>, _: Int<'a>, _: fn(u64) -> Fault) -> Step {
        self.retreat_unless(condition);
        Ok(())
    }

    /// The return from an inlined function must even go back to its caller.
    fn require_canonical(&mut self, target: Int<'a>) -> Step {
        match self.expected_return {
            _ if self.checks_target_later => {}
            Some(caller) => self.retreat_unless(target.equals(caller.address)),
            None => self.retreat_unless(is_lower_half(target)),
        }
        Ok(())
    }

    fn require_writable(&mut self, address: Int<'a>, size: usize) -> Step {
        self.reach(address, size, Access::Write);
        Ok(())
    }

    /// The host divides 64 bits by a divisor that cannot make it trap. The rest is done in software.
    fn divide(&mut self, signed: bool, high: Int<'a>, low: Int<'a>, divisor: Int<'a>) -> Step<Int<'a>> {
        let (ir, retreat) = (self.ir, self.retreat());
        let is_easy = match signed {
            true => high.equals(low.sign_fill()) & (divisor + 1).below(2).invert(),
            false => high.equals(0) & divisor.differs(0),
        };
        let (done, slow) = (ir.next_block(), ir.cold_block());
        let [high, low, divisor] = [high, low, divisor].map(Int::value);
        ir.guard(is_easy.value(), slow, &[]);
        ir.jump(done, &[if signed { emit!(ir, sdiv(low, divisor)) } else { emit!(ir, udiv(low, divisor)) }]);
        ir.block.set(slow);
        let values = offset_of!(Context, exchange.values);
        self.ir.set_field(values, low);
        self.ir.set_field(values + 8, high);
        self.ir.set_field(values + 16, divisor);
        let is_done = self.assist(Site::Divide { signed });
        ir.rejoin(is_done, (done, &[self.ir.field(I64, values)]), retreat);
        ir.block.set(done);
        Ok(ir.int(ir.parameter(done, I64)))
    }

    fn compute(&mut self, helper: Helper, state: Vector<'a>, operand: Vector<'a>) -> Vector<'a> {
        let (ir, values) = (self.ir, offset_of!(Context, exchange.values));
        let arguments = [(values, state), (values + 16, operand)].map(|(offset, vector)| {
            ir.set_field(offset, vector.value);
            ir.address_of(offset)
        });
        ir.call(signature(self.host.convention, 2, 0), ir.number(helper as *const () as u64), &arguments);
        ir.vector(ir.field(I8X16, values))
    }

    fn float(&mut self, operation: Operation, inputs: [Vector<'a>; 3]) -> Vector<'a> {
        self.emit_float(operation, inputs)
    }

    /// An operation that would trap has retreated already.
    fn finish_float(&mut self) -> Step {
        Ok(())
    }

    fn jump(&mut self, target: Int<'a>) {
        self.branch_operand = Some(target);
    }

    fn jump_if(&mut self, condition: Int<'a>, _: u64) {
        self.branch_operand = Some(condition);
    }
}

/// The other canonical addresses hold no code, and are left to the interpreter.
pub fn is_lower_half(target: Int) -> Int {
    (target >> u64::from(ADDRESS_LIMIT.ilog2())).equals(0)
}
