//! Translation as a [`Machine`].

use std::mem::offset_of;

use super::symbol::Symbol;
use super::{Integer, Lowering};
use crate::jit::Context;
use crate::jit::ir::{Guest, Kind, NONE};
use crate::jit::quirks::Quirks;
use crate::jit::sites::Task;
use crate::x86::float::sse::Operation;
use crate::x86::instruction::Operand;
use crate::x86::ops::{Condition, FlagUpdate, Halves, Helper, Int, Machine, Step, Width};
use crate::{ADDRESS_LIMIT, Access, Fault, Register};

impl<'a> Machine for Lowering<'a> {
    type Bits = Symbol<'a>;
    type Vector = Symbol<'a>;

    fn constant(&self, width: Width, value: u64) -> Integer<'a> {
        Lowering::constant(self, width, value)
    }

    fn vector_constant(&self, value: u128) -> Symbol<'a> {
        self.push(Kind::VectorConstant(value.to_le_bytes()), [])
    }

    fn vector_from(&self, value: Integer<'a>) -> Symbol<'a> {
        value.bits.make(|graph| graph.vector_from(value.bits.value, value.width))
    }

    fn register(&mut self, register: Register) -> Integer<'a> {
        match register {
            Register::Zero => self.constant(Width::Qword, 0),
            _ => Int { bits: self.get(Guest::integer(register)), width: Width::Qword },
        }
    }

    fn set_register(&mut self, register: Register, value: Integer<'a>) {
        let value = value.bits.value;
        let node = self.graph.borrow()[value];
        let is_step =
            matches!(node.kind, Kind::Sum { width: Width::Qword, .. }) && node.operands[1] == NONE && !node.is_named;
        match register {
            Register::Rsp if is_step && self.has_accessed => self.move_stack_pointer(value),
            _ => self.set(Guest::integer(register), value),
        }
    }

    fn vector_register(&mut self, operand: Operand, half: usize) -> Symbol<'a> {
        self.get(Guest::vector(operand.number(), half))
    }

    fn set_vector_register(&mut self, operand: Operand, half: usize, value: Symbol<'a>) {
        self.inherit_magnitude(value.value);
        self.set(Guest::vector(operand.number(), half), value.value);
    }

    fn mxcsr(&mut self) -> Integer<'a> {
        self.field(offset_of!(Context, interpreter.core.registers.mxcsr), Width::Dword)
    }

    fn condition(&mut self, condition: Condition) -> Integer<'a> {
        self.evaluate(condition)
    }

    fn update_flags(&mut self, update: FlagUpdate<Symbol<'a>>) {
        self.defer_flags(update, None);
    }

    fn update_flags_if(&mut self, condition: Integer<'a>, update: FlagUpdate<Symbol<'a>>) {
        let known = self.graph.borrow().as_constant(condition.bits.value, Width::Byte);
        if known != Some(0) {
            self.defer_flags(update, known.is_none().then_some(condition));
        }
    }

    fn load(&mut self, address: Integer<'a>, width: Width, intent: Access) -> Step<Integer<'a>> {
        let (base, place) = self.reach(address, width.bytes(), intent, false);
        let value = self.graph.borrow_mut().push_narrow(Kind::Load(place), [base], width.bits());
        Ok(Int { bits: self.symbol(value), width })
    }

    fn store(&mut self, address: Integer<'a>, value: Integer<'a>) -> Step {
        let (base, place) = self.reach(address, value.width.bytes(), Access::Write, true);
        let vector = self.graph.borrow().source_of_lane(value.bits.value, value.width);
        match vector.filter(|_| value.width >= Width::Dword) {
            Some(vector) => self.push(Kind::StoreVector(place), [base, vector]),
            None => self.push(Kind::Store(place), [base, value.bits.value]),
        };
        Ok(())
    }

    fn load_vector(&mut self, address: Integer<'a>, wide: bool) -> Step<Halves<Self>> {
        let (base, places) = self.reach_halves(address, wide, Access::Read);
        let low = self.push(Kind::LoadVector(places[0]), [base]);
        Ok([low, if wide { self.push(Kind::LoadVector(places[1]), [base]) } else { low }])
    }

    fn store_vector(&mut self, address: Integer<'a>, wide: bool, value: Halves<Self>) -> Step {
        let (base, places) = self.reach_halves(address, wide, Access::Write);
        for half in 0..=usize::from(wide) {
            self.push(Kind::StoreVector(places[half]), [base, value[half].value]);
        }
        Ok(())
    }

    fn prefetch(&mut self, address: Integer<'a>) {
        self.hint(address);
    }

    fn require(&mut self, condition: Integer<'a>, _: Integer<'a>, _: fn(u64) -> Fault) -> Step {
        self.guard(condition, Quirks::empty());
        Ok(())
    }

    /// The upper half of the address space is canonical too, but holds no code.
    fn require_canonical(&mut self, target: Integer<'a>) -> Step {
        self.guard((target & !(ADDRESS_LIMIT - 1)).equals(0), Quirks::empty());
        Ok(())
    }

    fn require_writable(&mut self, _: Integer<'a>, _: usize) -> Step {
        self.graph.borrow_mut().unsupported();
        Ok(())
    }

    /// Only one host can divide 128 bits, and few programs need to.
    fn divide(&mut self, signed: bool, high: Integer<'a>, low: Integer<'a>, divisor: Integer<'a>) -> Step<Integer<'a>> {
        self.guard(high.equals(if signed { low.sign_fill() } else { low.like(0) }), Quirks::INTERPRETED);
        // Dividing the least number by -1 overflows.
        let is_safe = if signed { (divisor + 1).below(2).invert() } else { divisor.differs(0) };
        self.guard(is_safe, Quirks::INTERPRETED);
        Ok(Int { bits: self.push(Kind::Divide { signed }, [low.bits.value, divisor.bits.value]), width: Width::Qword })
    }

    fn compute(&mut self, helper: Helper, state: Symbol<'a>, operand: Symbol<'a>) -> Symbol<'a> {
        let offset = offset_of!(Context, helper_operands) as u32;
        self.push(Kind::SetVectorField(offset), [state.value]);
        self.push(Kind::SetVectorField(offset + 16), [operand.value]);
        self.assist(Task::Compute(helper), None);
        self.push(Kind::VectorField(offset), [])
    }

    fn float(&mut self, operation: Operation, inputs: [Symbol<'a>; 3]) -> Symbol<'a> {
        self.lower_float(operation, inputs).unwrap_or_else(|| inputs[0].make(|graph| graph.unsupported()))
    }

    /// A float operation that could raise an exception has taken a side exit instead.
    fn finish_float(&mut self) -> Step {
        Ok(())
    }

    fn jump(&mut self, target: Integer<'a>) {
        self.branch = Some((target, None));
    }

    fn jump_if(&mut self, condition: Integer<'a>, target: u64) {
        self.branch = Some((self.constant(Width::Qword, target), Some(condition)));
    }
}
