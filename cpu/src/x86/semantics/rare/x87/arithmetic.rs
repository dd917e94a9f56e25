//! The x87 instructions that compute or compare.

use super::work::{C0, C1, C2, C3, Storage, Work};
use crate::x86::Cpu;
use crate::x86::float::exception::DIVIDE_BY_ZERO;
use crate::x86::float::sse::order_flags;
use crate::x86::float::{Class, DOUBLE, EXTENDED, Number, SINGLE, Unit};
use crate::x86::instruction::{Instruction, Mnemonic, Place};
use crate::x86::ops::Step;
use crate::x86::registers::x87::{DEFAULT_CONTROL, X87};
use crate::x86::semantics::operands::address;

#[derive(Clone, Copy)]
pub enum Operation {
    Add,
    Subtract,
    SubtractFrom,
    Multiply,
    Divide,
    DivideInto,
}

/// Whether comparing a quiet NaN is invalid.
#[derive(Clone, Copy, PartialEq)]
pub enum Ordered {
    Strictly,
    Quietly,
}

/// Nearly always both operands are normal and the settings are the defaults. That case gets a copy of the same code,
/// in which the compiler knows as much.
#[inline(always)]
pub fn combine(cpu: &mut impl Cpu, i: &Instruction, operation: Operation, storage: Storage, pops: u8) -> Step {
    let depth = if i.operands[0].place == Place::X87 { i.operands[0].number() as u8 } else { 0 };
    if cpu.registers().x87.control == DEFAULT_CONTROL
        && storage == Storage::Float
        && let Some(b) = normal_source(cpu, i)
        && let Some(a) = cpu.registers().x87.get(depth).and_then(|bits| EXTENDED.unpack_normal(bits))
    {
        let mut work = Work::under(DEFAULT_CONTROL);
        let bits = operation.apply(&mut work, a, b);
        return work.deliver(&mut cpu.registers().x87, depth, bits, pops);
    }
    combine_any(cpu, i, operation, storage, depth, pops)
}

#[inline(never)]
fn combine_any(
    cpu: &mut impl Cpu,
    i: &Instruction,
    operation: Operation,
    storage: Storage,
    depth: u8,
    pops: u8,
) -> Step {
    let mut work = Work::begin(cpu, i)?;
    let (b, a) = (work.source(cpu, i, storage)?, work.number(&cpu.registers().x87, depth));
    let bits = operation.apply(&mut work, a, b);
    work.deliver(&mut cpu.registers().x87, depth, bits, pops)
}

/// The last operand, if it is a normal number that takes no trouble to get.
#[inline(always)]
fn normal_source(cpu: &mut impl Cpu, i: &Instruction) -> Option<Number> {
    let [first, second, ..] = i.operands;
    if second.place == Place::X87 {
        return EXTENDED.unpack_normal(cpu.registers().x87.get(second.number() as u8)?);
    }
    let address = address(cpu, i).bits;
    match (first.place, first.size) {
        (Place::Memory, 4) => SINGLE.unpack_normal(u32::from_le_bytes(cpu.load_if_cached(address)?).into()),
        (Place::Memory, 8) => DOUBLE.unpack_normal(u64::from_le_bytes(cpu.load_if_cached(address)?).into()),
        _ => None,
    }
}

impl Operation {
    #[inline(always)]
    fn apply(self, Work { unit, precision, .. }: &mut Work, a: Number, b: Number) -> u128 {
        let result = match self {
            Operation::Add => unit.add(a, b),
            Operation::Subtract => unit.add(a, b.negated_if(true)),
            Operation::SubtractFrom => unit.add(b, a.negated_if(true)),
            Operation::Multiply => unit.multiply(a, b),
            Operation::Divide => unit.divide(a, b),
            Operation::DivideInto => unit.divide(b, a),
        };
        unit.pack_with_precision(EXTENDED, *precision, result)
    }
}

pub fn square_root(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    let mut work = Work::begin(cpu, i)?;
    let x87 = &mut cpu.registers().x87;
    let value = work.number(x87, 0);
    let root = work.unit.square_root(value);
    let bits = work.unit.pack_with_precision(EXTENDED, work.precision, root);
    work.deliver(x87, 0, bits, 0)
}

type Function = fn(&mut Unit, Number, Number) -> Number;

/// Replaces `st(0)` with a function of the top one or two `operands`.
pub fn replace_top(cpu: &mut impl Cpu, i: &Instruction, function: Function, operands: u8) -> Step {
    apply(cpu, i, function, operands - 1, 0)
}

/// Replaces `st(0)` and `st(1)` with a function of them.
pub fn merge_top(cpu: &mut impl Cpu, i: &Instruction, function: Function) -> Step {
    apply(cpu, i, function, 1, 1)
}

fn apply(cpu: &mut impl Cpu, i: &Instruction, function: Function, second: u8, pops: u8) -> Step {
    let mut work = Work::begin(cpu, i)?;
    let x87 = &mut cpu.registers().x87;
    let (x, y) = (work.number(x87, 0), work.number(x87, second));
    let result = function(&mut work.unit, x, y);
    let rounded_up = work.unit.rounded_up;
    let bits = work.pack(result);
    work.unit.rounded_up |= rounded_up;
    work.deliver(x87, pops, bits, pops)
}

/// Replaces `st(0)`, and pushes a second result if there is one.
fn deliver_pair(mut work: Work, x87: &mut X87, first: Number, second: Option<Number>) -> Step {
    let (mut first, mut second) = (work.pack(first), second.map(|second| work.pack(second)));
    if let Some(second) = &mut second
        && !work.make_room(x87, second)
    {
        first = *second;
    }
    if work.report(x87) {
        x87.set(0, first);
        second.into_iter().for_each(|second| x87.push(second));
    }
    Ok(())
}

/// An angle of 2^63 or more is left alone, with C2 set.
pub fn trigonometry(
    cpu: &mut impl Cpu,
    i: &Instruction,
    function: fn(&mut Unit, Number) -> (Number, Option<Number>),
) -> Step {
    let mut work = Work::begin(cpu, i)?;
    let x87 = &mut cpu.registers().x87;
    let angle = work.number(x87, 0);
    let overflows_stack = matches!(i.mnemonic, Mnemonic::Fsincos | Mnemonic::Fptan) && x87.get(7).is_some();
    let is_too_large = angle.class == Class::Finite && angle.exponent >= 63;
    x87.set_status_bits(C1 | C2, if is_too_large && !overflows_stack { C2 } else { 0 });
    if is_too_large && !overflows_stack {
        return Ok(());
    }
    let (first, second) = function(&mut work.unit, if is_too_large { Number::ZERO } else { angle });
    deliver_pair(work, x87, first, second)
}

pub fn tangent_and_one(unit: &mut Unit, angle: Number) -> (Number, Option<Number>) {
    let tangent = unit.tangent(angle);
    (tangent, Some(if tangent.is_nan() { tangent } else { Number::ONE }))
}

/// `fxtract`: the exponent, and on top of it the significand.
pub fn split(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    let mut work = Work::begin(cpu, i)?;
    let x87 = &mut cpu.registers().x87;
    let value = work.number(x87, 0);
    let exponent = work.unit.operate([value], |unit| match value.class {
        Class::Finite => Number::from_integer(value.exponent.into()),
        Class::Zero => {
            unit.raised |= DIVIDE_BY_ZERO;
            Number::INFINITY.with_sign(true)
        }
        _ => Number::INFINITY,
    });
    deliver_pair(work, x87, exponent, Some(if exponent.is_nan() { exponent } else { Number { exponent: 0, ..value } }))
}

/// Leaves the low bits of the quotient in C1, C3 and C0, or sets C2 if more steps are needed.
pub fn remainder(cpu: &mut impl Cpu, i: &Instruction, to_nearest: bool) -> Step {
    let mut work = Work::begin(cpu, i)?;
    let x87 = &mut cpu.registers().x87;
    let (dividend, divisor) = (work.number(x87, 0), work.number(x87, 1));
    let (rest, quotient) = work.unit.partial_remainder(dividend, divisor, to_nearest);
    let bits = work.pack(rest);
    let is_delivered = work.report(x87);
    if is_delivered {
        x87.set(0, bits);
    }
    let spread = |quotient: u8| {
        [C1, C3, C0].into_iter().enumerate().map(|(bit, code)| code * u16::from(quotient >> bit & 1)).sum()
    };
    match quotient {
        _ if rest.is_nan() || !is_delivered => x87.set_status_bits(C2, 0),
        quotient => x87.set_status_bits(C0 | C1 | C2 | C3, quotient.map_or(C2, spread)),
    }
    Ok(())
}

/// Compares `st(0)` with the operand and pops. Returns the answer as `rflags` would hold it.
fn order(cpu: &mut impl Cpu, i: &Instruction, ordered: Ordered, storage: Storage, pops: u8) -> Step<u64> {
    let mut work = Work::begin(cpu, i)?;
    let b = if i.mnemonic == Mnemonic::Ftst { Number::ZERO } else { work.source(cpu, i, storage)? };
    let x87 = &mut cpu.registers().x87;
    let a = work.number(x87, 0);
    let flags = order_flags(work.unit.compare(a, b, ordered == Ordered::Strictly));
    if work.report(x87) {
        x87.pop(pops);
    }
    Ok(flags)
}

/// The condition codes lie where `fnstsw %ax` and `sahf` turn them into the matching flags.
pub fn compare(cpu: &mut impl Cpu, i: &Instruction, ordered: Ordered, storage: Storage, pops: u8) -> Step {
    let flags = order(cpu, i, ordered, storage, pops)?;
    cpu.registers().x87.set_status_bits(C0 | C2 | C3, (flags as u16) << 8);
    Ok(())
}

pub fn compare_into_flags(cpu: &mut impl Cpu, i: &Instruction, ordered: Ordered, pops: u8) -> Step {
    let flags = order(cpu, i, ordered, Storage::Float, pops)?;
    cpu.registers().flags.set_status(flags);
    Ok(())
}
