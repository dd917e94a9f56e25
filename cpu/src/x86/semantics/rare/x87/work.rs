//! What all computing x87 instructions share: fetching operands, reporting exceptions, moving the stack.

use crate::Access;
use crate::x86::Cpu;
use crate::x86::float::exception::{ALL, EARLY, INVALID};
use crate::x86::float::{DOUBLE, EXTENDED, Number, Rounding, SINGLE, Unit};
use crate::x86::instruction::{Instruction, Place};
use crate::x86::ops::{Machine, Step};
use crate::x86::registers::x87::X87;
use crate::x86::semantics::operands::address;

/// The bits of the status word besides the exceptions.
pub const STACK_FAULT: u16 = 1 << 6;
pub const C0: u16 = 1 << 8;
pub const C1: u16 = 1 << 9;
pub const C2: u16 = 1 << 10;
pub const C3: u16 = 1 << 14;

pub const SIGN: u128 = 1 << 79;
/// A pattern that is no number, so that any use of an empty register is an invalid operation.
const EMPTY: u128 = 1 << 64;

/// By bits 8 and 9 of the control word.
const PRECISIONS: [u32; 4] = [24, 64, 53, 64];

/// How a memory operand holds its value.
#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    Float,
    Integer,
    /// Eighteen decimal digits of four bits each, and a sign.
    Decimal,
}

/// One instruction in progress. Nothing changes until [`report`](Work::report).
pub struct Work {
    pub unit: Unit,
    /// The precision that the control word asks of the basic operations.
    pub precision: u32,
    pub stack_fault: bool,
}

impl Work {
    #[inline(always)]
    pub fn begin(cpu: &mut impl Cpu, i: &Instruction) -> Step<Work> {
        super::wait(cpu, i)?;
        Ok(Work::under(cpu.registers().x87.control))
    }

    #[inline(always)]
    pub fn under(control: u16) -> Work {
        let rounding = Rounding::from_bits(u32::from(control) >> 10);
        let unit = Unit { rounding, unmasked: !control as u8 & ALL, is_x87: true, ..Unit::default() };
        Work { unit, precision: PRECISIONS[usize::from(control) >> 8 & 3], stack_fault: false }
    }

    /// The bits of `st(depth)`, or of the indefinite NaN if it is empty.
    #[inline(always)]
    pub fn bits(&mut self, x87: &X87, depth: u8) -> u128 {
        x87.get(depth).unwrap_or_else(|| {
            self.stack_fault = true;
            EXTENDED.pack(self.unit.invalid())
        })
    }

    #[inline(always)]
    pub fn number(&mut self, x87: &X87, depth: u8) -> Number {
        self.stack_fault |= x87.get(depth).is_none();
        EXTENDED.unpack(x87.get(depth).unwrap_or(EMPTY))
    }

    /// The last operand: a register, memory, or if there is none, `st(1)`.
    #[inline(always)]
    pub fn source(&mut self, cpu: &mut impl Cpu, i: &Instruction, storage: Storage) -> Step<Number> {
        let operand = i.operands[usize::from(i.operands[1].place != Place::Absent)];
        let size = usize::from(operand.size);
        Ok(match (operand.place, storage) {
            (Place::X87, _) => self.number(&cpu.registers().x87, operand.number() as u8),
            (Place::Absent, _) => self.number(&cpu.registers().x87, 1),
            // With a constant format, the shifts cost nothing.
            (_, Storage::Float) if size == 4 => SINGLE.unpack(read_memory(cpu, i)?),
            (_, Storage::Float) => DOUBLE.unpack(read_memory(cpu, i)?),
            (_, Storage::Integer) => Number::from_integer(operand.width.signed(read_memory(cpu, i)? as u64)),
            (_, Storage::Decimal) => {
                let digits = read_memory(cpu, i)?;
                let value = (0..18).rev().fold(0, |value, digit| value * 10 + (digits >> (4 * digit) & 15) as i64);
                Number::from_integer(value).with_sign(digits & SIGN != 0)
            }
        })
    }

    /// Rounds to a register's full precision.
    #[inline(always)]
    pub fn pack(&mut self, number: Number) -> u128 {
        self.unit.pack(EXTENDED, number)
    }

    /// Whether there is room to push. If not, the value to push becomes the indefinite NaN.
    #[inline(always)]
    pub fn make_room(&mut self, x87: &X87, value: &mut u128) -> bool {
        let is_full = x87.get(7).is_some();
        if is_full {
            // C1 tells an overflow of the stack from an underflow.
            self.unit.rounded_up = !self.stack_fault;
            (self.stack_fault, self.unit.raised, *value) = (true, INVALID, EXTENDED.pack(Number::INDEFINITE));
        }
        !is_full
    }

    /// Updates the status word. Returns whether to deliver the result, which an unmasked problem with
    /// the operands prevents.
    #[inline(always)]
    pub fn report(&self, x87: &mut X87) -> bool {
        let goes_on = self.unit.raised & self.unit.unmasked & EARLY == 0;
        let raised = if goes_on { self.unit.raised } else { self.unit.raised & EARLY };
        x87.status |= u16::from(raised) | if self.stack_fault { STACK_FAULT } else { 0 };
        x87.set_status_bits(C1, if self.unit.rounded_up && (goes_on || self.stack_fault) { C1 } else { 0 });
        goes_on
    }

    /// Reports, stores the result in `st(depth)`, and pops.
    #[inline(always)]
    pub fn deliver(&self, x87: &mut X87, depth: u8, result: u128, pops: u8) -> Step {
        if self.report(x87) {
            x87.set(depth, result);
            x87.pop(pops);
        }
        Ok(())
    }
}

#[inline(always)]
pub fn read_memory(cpu: &mut impl Cpu, i: &Instruction) -> Step<u128> {
    let address = address(cpu, i);
    if i.operands[0].size != 10 {
        return Ok(cpu.load(address, i.operands[0].width, Access::Read)?.bits.into());
    }
    let [low @ .., ninth, tenth] = cpu.load_bytes::<10>(address.bits, Access::Read)?;
    Ok(u128::from(u16::from_le_bytes([ninth, tenth])) << 64 | u128::from(u64::from_le_bytes(low)))
}
