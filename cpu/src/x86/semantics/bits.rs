//! Testing, finding and counting bits.

use super::arithmetic::finish;
use super::operands::{address, in_segment, offset, read, write, write_register_if};
use crate::Access;
use crate::x86::instruction::{Instruction, Place};
use crate::x86::ops::{Binary, Bits, Flag, FlagUpdate, Int, IntOf, Machine, Step, Unary, Width};

/// What happens to a bit after it is copied to the carry flag.
#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Keep,
    Set,
    Clear,
    Flip,
}

#[inline(always)]
pub fn test<M: Machine>(m: &mut M, i: &Instruction, change: Change) -> Step {
    let width = i.operands[0].width;
    let index = read(m, i, 1)?.to(width);
    // In memory, an index from a register is signed and may reach far beyond the operand.
    let location = (i.operands[0].place == Place::Memory).then(|| match i.operands[1].place {
        Place::Immediate => address(m, i),
        _ => {
            let bytes = (index.extend(Width::Qword, true) & !(width.bits() - 1)).binary(Binary::ShiftRightSigned, 3);
            let offset = offset(m, i) + bytes;
            in_segment(m, i, offset)
        }
    });
    let value = match location {
        Some(address) => m.load(address, width, if change == Change::Keep { Access::Read } else { Access::Write })?,
        None => read(m, i, 0)?,
    };
    let mask = value.like(1) << index;
    let changed = match change {
        Change::Keep => None,
        Change::Set => Some(value | mask),
        Change::Clear => Some(value & !mask),
        Change::Flip => Some(value ^ mask),
    };
    match (changed, location) {
        (Some(changed), Some(address)) => m.store(address, changed)?,
        (Some(changed), None) => write(m, i, 0, changed)?,
        (None, _) => {}
    }
    m.update_flags(FlagUpdate::Carry(value.bit(index)));
    Ok(())
}

/// `bsf` and `bsr` leave the destination alone if no bit is set.
#[inline(always)]
pub fn scan<M: Machine>(m: &mut M, i: &Instruction, count: Unary) -> Step {
    let value = read(m, i, 1)?;
    let index =
        if count == Unary::LeadingZeros { value.unary(count) ^ (value.width.bits() - 1) } else { value.unary(count) };
    write_register_if(m, value.differs(0), i.operands[0].register, index);
    m.update_flags(FlagUpdate::logic(value));
    Ok(())
}

#[inline(always)]
pub fn count_zeros<M: Machine>(m: &mut M, i: &Instruction, count: Unary) -> Step {
    let value = read(m, i, 1)?;
    with_carry(m, i, value.unary(count), value.equals(0))
}

pub fn count_ones<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let value = read(m, i, 1)?;
    finish(m, i, (value.unary(Unary::CountOnes), FlagUpdate::only([(Flag::Zero, value.equals(0))])))
}

pub fn and_not<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let result = !read(m, i, 1)? & read(m, i, 2)?;
    finish(m, i, (result, FlagUpdate::logic(result)))
}

/// `blsr` clears the lowest set bit with `And`; `blsmsk` masks up to it with `Xor`.
pub fn with_predecessor<M: Machine>(m: &mut M, i: &Instruction, operation: Binary) -> Step {
    let value = read(m, i, 1)?;
    with_carry(m, i, value.binary(operation, value - 1), value.equals(0))
}

pub fn isolate_lowest<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let value = read(m, i, 1)?;
    with_carry(m, i, value & value.unary(Unary::Negate), value.differs(0))
}

pub fn clear_high<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let (value, kept) = (read(m, i, 1)?, read(m, i, 2)? & 0xff);
    with_carry(m, i, low_bits(value, kept), kept.below(value.width.bits()).invert())
}

pub fn extract_field<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let (value, control) = (read(m, i, 1)?, read(m, i, 2)?);
    let start = control & 0xff;
    let result = low_bits(start.below(value.width.bits()).select(value >> start, 0), (control >> 8) & 0xff);
    finish(m, i, (result, FlagUpdate::logic(result)))
}

fn low_bits<B: Bits>(value: Int<B>, count: Int<B>) -> Int<B> {
    count.below(value.width.bits()).select(value & !(value.like(u64::MAX) << count), value)
}

#[inline(always)]
fn with_carry<M: Machine>(m: &mut M, i: &Instruction, result: IntOf<M>, carry: IntOf<M>) -> Step {
    finish(m, i, (result, FlagUpdate::logic(result)))?;
    m.update_flags(FlagUpdate::Carry(carry));
    Ok(())
}
