//! Shifts and rotations. A count of zero changes no flag.

use super::operands::{read, read_target, write};
use crate::x86::instruction::Instruction;
use crate::x86::ops::{Binary, Cause, FlagUpdate, IntOf, Machine, Step, Width};

/// Only the low five bits of a count matter, or six for a 64-bit operand.
#[inline(always)]
pub fn count<M: Machine>(m: &mut M, i: &Instruction, number: usize) -> Step<IntOf<M>> {
    let width = i.operands[0].width;
    Ok(read(m, i, number)?.to(width) & (width.max(Width::Dword).bits() - 1))
}

#[inline(always)]
pub fn shift<M: Machine>(m: &mut M, i: &Instruction, direction: Binary) -> Step {
    let (value, count) = (read_target(m, i)?, count(m, i, 1)?);
    write(m, i, 0, value.shift(direction, count))?;
    let cause = match direction {
        Binary::ShiftLeft => Cause::ShiftLeft,
        Binary::ShiftRight => Cause::ShiftRight,
        _ => Cause::ShiftRightSigned,
    };
    m.update_flags_if(count.differs(0), FlagUpdate::of(cause, value, count));
    Ok(())
}

#[inline(always)]
pub fn rotate<M: Machine>(m: &mut M, i: &Instruction, direction: Binary) -> Step {
    let (value, count) = (read_target(m, i)?, count(m, i, 1)?);
    let result = value.binary(direction, count);
    write(m, i, 0, result)?;
    let (carry, overflow) = match direction {
        Binary::RotateLeft => (result.bit(0), result.is_negative() ^ result.bit(0)),
        _ => (result.is_negative(), (result ^ (result << 1)).is_negative()),
    };
    let moved = count.differs(0);
    m.update_flags_if(moved, FlagUpdate::Carry(carry));
    m.update_flags_if(moved, FlagUpdate::Overflow(overflow));
    Ok(())
}

/// `shlx`, `shrx`, `sarx` and `rorx`.
#[inline(always)]
pub fn without_flags<M: Machine>(m: &mut M, i: &Instruction, direction: Binary) -> Step {
    let value = read(m, i, 1)?;
    let count = read(m, i, 2)?.to(value.width);
    write(m, i, 0, value.binary(direction, count))
}

/// `shld` and `shrd` shift in bits of the second operand. A word shifted by more than 16 is undefined.
pub fn shift_double<M: Machine>(m: &mut M, i: &Instruction, direction: Binary) -> Step {
    let (value, filler, count) = (read_target(m, i)?, read(m, i, 1)?, count(m, i, 2)?);
    let opposite = if direction == Binary::ShiftLeft { Binary::ShiftRight } else { Binary::ShiftLeft };
    let moved = count.differs(0);
    let shifted_in = filler.shift(opposite, count.like(value.width.bits()) - count);
    let result = moved.select(value.shift(direction, count) | shifted_in, value);
    write(m, i, 0, result)?;
    let almost = value.shift(direction, count - 1);
    let carry = if direction == Binary::ShiftLeft { almost.is_negative() } else { almost.bit(0) };
    m.update_flags_if(moved, FlagUpdate::logic(result));
    m.update_flags_if(moved, FlagUpdate::Carry(carry));
    m.update_flags_if(moved, FlagUpdate::Overflow((value ^ result).is_negative()));
    Ok(())
}
