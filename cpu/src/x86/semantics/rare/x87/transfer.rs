//! Loading, storing and moving x87 values.

use super::work::{SIGN, Storage, Work, read_memory};
use crate::Access;
use crate::x86::Cpu;
use crate::x86::float::exception::{DENORMAL, EARLY, INEXACT, OVERFLOW, UNDERFLOW};
use crate::x86::float::{EXTENDED, Format, Number, Rounding, Unit};
use crate::x86::instruction::{Instruction, Operand, Place};
use crate::x86::ops::{Condition, Machine, Step, Width};
use crate::x86::semantics::operands::address;

const LARGEST_DECIMAL: i64 = 999_999_999_999_999_999;

#[inline(always)]
pub fn load(cpu: &mut impl Cpu, i: &Instruction, storage: Storage) -> Step {
    if i.operands[0].size != 10 || storage != Storage::Float {
        return load_converted(cpu, i, storage);
    }
    let mut work = Work::begin(cpu, i)?;
    let value = match i.operands[0].place {
        Place::X87 => work.bits(&cpu.registers().x87, i.operands[0].number() as u8),
        _ => read_memory(cpu, i)?,
    };
    push(cpu, work, value)
}

#[inline(never)]
fn load_converted(cpu: &mut impl Cpu, i: &Instruction, storage: Storage) -> Step {
    let mut work = Work::begin(cpu, i)?;
    let number = work.source(cpu, i, storage)?;
    // A denormal is loaded even if it will trap.
    work.unit.unmasked &= !DENORMAL;
    let value = EXTENDED.pack(work.unit.operate([number], |_| number));
    push(cpu, work, value)
}

#[inline(always)]
pub fn load_constant(cpu: &mut impl Cpu, i: &Instruction, constant: Number) -> Step {
    let work = Work::begin(cpu, i)?;
    let rounded = work.unit.clone().pack_with_precision(EXTENDED, EXTENDED.precision, constant);
    push(cpu, work, rounded)
}

#[inline(always)]
fn push(cpu: &mut impl Cpu, mut work: Work, mut value: u128) -> Step {
    let x87 = &mut cpu.registers().x87;
    work.make_room(x87, &mut value);
    if work.report(x87) {
        x87.push(value);
    }
    Ok(())
}

#[inline(always)]
pub fn store(cpu: &mut impl Cpu, i: &Instruction, storage: Storage, rounding: Option<Rounding>, pops: u8) -> Step {
    // A copy of all 80 bits has no need of the code for conversions, which would slow it down.
    match storage == Storage::Float && i.operands[0].size == 10 {
        true => store_as(cpu, i, None, rounding, pops),
        false => store_converted(cpu, i, storage, rounding, pops),
    }
}

#[inline(never)]
fn store_converted(
    cpu: &mut impl Cpu,
    i: &Instruction,
    storage: Storage,
    rounding: Option<Rounding>,
    pops: u8,
) -> Step {
    store_as(cpu, i, Some(storage), rounding, pops)
}

#[inline(always)]
fn store_as(
    cpu: &mut impl Cpu,
    i: &Instruction,
    conversion: Option<Storage>,
    rounding: Option<Rounding>,
    pops: u8,
) -> Step {
    let mut work = Work::begin(cpu, i)?;
    work.unit.rounding = rounding.unwrap_or(work.unit.rounding);
    let (target, x87) = (i.operands[0], &mut cpu.registers().x87);
    let size = usize::from(target.size);
    let bits = match conversion {
        None => work.bits(x87, 0),
        Some(storage) => {
            let number = work.number(x87, 0);
            convert(&mut work.unit, number, storage, target)
        }
    };
    if target.place == Place::X87 {
        return work.deliver(x87, target.number() as u8, bits, pops);
    }
    // Memory has no room for a rescaled result, so an unmasked overflow or underflow stores nothing.
    let is_stored = work.unit.raised & work.unit.unmasked & (EARLY | OVERFLOW | UNDERFLOW) == 0;
    let address = address(cpu, i).bits;
    if is_stored {
        match bits.to_le_bytes() {
            [ten @ .., _, _, _, _, _, _] if size == 10 => cpu.store_bytes(address, ten)?,
            _ => cpu.store(cpu.constant(Width::Qword, address), cpu.constant(target.width, bits as u64))?,
        }
        cpu.registers().x87.pop(pops);
    } else {
        cpu.check(address, size, Access::Write)?;
        (work.unit.raised, work.unit.rounded_up) = (work.unit.raised & !INEXACT, false);
    }
    work.report(&mut cpu.registers().x87);
    Ok(())
}

fn convert(unit: &mut Unit, number: Number, storage: Storage, target: Operand) -> u128 {
    match storage {
        Storage::Float => {
            let number = unit.propagate_nan(&[number]).unwrap_or(number);
            unit.pack(Format::of_size(target.size.into()), number)
        }
        Storage::Integer => unit.integer(number, target.width.bits()) as u128,
        Storage::Decimal => match unit.integer_in(number, -LARGEST_DECIMAL..=LARGEST_DECIMAL) {
            Some(value) => {
                let digits =
                    (0..18).map(|digit| u128::from(value.unsigned_abs() / 10u64.pow(digit) % 10) << (4 * digit));
                digits.sum::<u128>() | if number.negative { SIGN } else { 0 }
            }
            None => EXTENDED.pack(Number::INDEFINITE),
        },
    }
}

/// An old twin of `fstp` that does not mind an empty stack.
pub fn store_unless_empty(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    match cpu.registers().x87.get(0) {
        Some(_) => store(cpu, i, Storage::Float, None, 1),
        None => super::control::turn(cpu, i, 1),
    }
}

pub fn exchange(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    let mut work = Work::begin(cpu, i)?;
    let (x87, depth) = (&mut cpu.registers().x87, i.operands[1].number() as u8);
    let (top, other) = (work.bits(x87, 0), work.bits(x87, depth));
    if work.report(x87) {
        x87.set(0, other);
        x87.set(depth, top);
    }
    Ok(())
}

pub fn copy_if(cpu: &mut impl Cpu, i: &Instruction, condition: Condition) -> Step {
    let mut work = Work::begin(cpu, i)?;
    let holds = cpu.condition(condition).bits != 0;
    let x87 = &mut cpu.registers().x87;
    let (top, other) = (work.bits(x87, 0), work.bits(x87, i.operands[1].number() as u8));
    if work.stack_fault {
        return work.deliver(x87, 0, EXTENDED.pack(Number::INDEFINITE), 0);
    }
    x87.set(0, if holds { other } else { top });
    Ok(())
}

pub fn change_sign(cpu: &mut impl Cpu, i: &Instruction, is_negative: fn(bool) -> bool) -> Step {
    let mut work = Work::begin(cpu, i)?;
    let x87 = &mut cpu.registers().x87;
    let bits = work.bits(x87, 0);
    let sign = if work.stack_fault || is_negative(bits & SIGN != 0) { SIGN } else { 0 };
    work.deliver(x87, 0, bits & !SIGN | sign, 0)
}
