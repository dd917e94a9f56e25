//! Integer arithmetic and logic.

use super::operands::{read, read_register, read_target, write, write_register, write_register_if};
use crate::Fault;
use crate::Register::{Rax, Rdx};
use crate::x86::instruction::{Instruction, Place};
use crate::x86::ops::{Binary, Bits, Cause, Condition, FlagUpdate, Int, IntOf, Machine, Outcome, Step, Width};

#[inline(always)]
fn with_flags<B: Bits>(operation: Binary, left: Int<B>, right: Int<B>) -> (Int<B>, FlagUpdate<B>) {
    let result = left.binary(operation, right);
    let flags = match operation {
        Binary::Add => FlagUpdate::of(Cause::Add, left, right),
        Binary::Subtract => FlagUpdate::of(Cause::Subtract, left, right),
        _ => FlagUpdate::logic(result),
    };
    (result, flags)
}

/// Writes the first operand, which may fault, and only then the flags.
#[inline(always)]
pub fn finish<M: Machine>(m: &mut M, i: &Instruction, (result, flags): (IntOf<M>, FlagUpdate<M::Bits>)) -> Step {
    write(m, i, 0, result)?;
    m.update_flags(flags);
    Ok(())
}

/// `add`, `sub`, `and`, `or` and `xor`.
#[inline(always)]
pub fn combine<M: Machine>(m: &mut M, i: &Instruction, operation: Binary) -> Step {
    let (left, right) = (read_target(m, i)?, read(m, i, 1)?);
    finish(m, i, with_flags(operation, left, right))
}

/// `cmp` and `test` are `sub` and `and` that keep only the flags.
#[inline(always)]
pub fn compare<M: Machine>(m: &mut M, i: &Instruction, operation: Binary) -> Step {
    let (left, right) = (read(m, i, 0)?, read(m, i, 1)?);
    m.update_flags(with_flags(operation, left, right).1);
    Ok(())
}

/// `inc` and `dec` leave the carry alone.
#[inline(always)]
pub fn step<M: Machine>(m: &mut M, i: &Instruction, operation: Binary) -> Step {
    let value = read_target(m, i)?;
    let cause = if operation == Binary::Add { Cause::Add } else { Cause::Subtract };
    finish(
        m,
        i,
        (value.binary(operation, 1), FlagUpdate::AllButCarry(Outcome { cause, left: value, right: value.like(1) })),
    )
}

#[inline(always)]
pub fn negate<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let value = read_target(m, i)?;
    finish(m, i, with_flags(Binary::Subtract, value.like(0), value))
}

#[inline(always)]
pub fn invert<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let value = read_target(m, i)?;
    write(m, i, 0, !value)
}

/// The sum of three, and the carry out of each bit.
#[inline(always)]
fn add_three<B: Bits>(left: Int<B>, right: Int<B>, carry: Int<B>) -> (Int<B>, Int<B>) {
    let sum = left + right + carry.to(left.width);
    (sum, (left & right) | ((left | right) & !sum))
}

#[inline(always)]
pub fn add_with_carry<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let (left, right) = (read_target(m, i)?, read(m, i, 1)?);
    let (sum, carries) = add_three(left, right, m.condition(Condition::Below));
    finish(m, i, (sum, FlagUpdate::of(Cause::Carries, sum, carries)))
}

#[inline(always)]
pub fn subtract_with_borrow<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let (left, right) = (read_target(m, i)?, read(m, i, 1)?);
    let difference = left - right - m.condition(Condition::Below).to(left.width);
    let borrows = (!left & right) | (!(left ^ right) & difference);
    finish(m, i, (difference, FlagUpdate::of(Cause::Carries, difference, borrows)))
}

/// `adcx` carries through the carry flag and `adox` through the overflow flag, touching no other.
pub fn add_through<M: Machine>(m: &mut M, i: &Instruction, flag: Condition) -> Step {
    let (left, right) = (read(m, i, 0)?, read(m, i, 1)?);
    let (sum, carries) = add_three(left, right, m.condition(flag));
    let update = if flag == Condition::Below { FlagUpdate::Carry } else { FlagUpdate::Overflow };
    finish(m, i, (sum, update(carries.is_negative())))
}

pub fn exchange_and_add<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let (left, right) = (read_target(m, i)?, read(m, i, 1)?);
    let in_memory = i.operands[0].place == Place::Memory;
    // If both operands are the same register, the sum is written last.
    if !in_memory {
        write(m, i, 1, left)?;
    }
    finish(m, i, with_flags(Binary::Add, left, right))?;
    if in_memory { write(m, i, 1, left) } else { Ok(()) }
}

/// Memory is written even if the comparison fails, but a register that is not written keeps its upper half.
pub fn compare_and_exchange<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let (found, new) = (read_target(m, i)?, read(m, i, 1)?);
    let expected = read_register(m, Rax, found.width);
    let equal = expected.equals(found);
    match i.operands[0].place {
        Place::Register => write_register_if(m, equal, i.operands[0].register, new),
        _ => write(m, i, 0, equal.select(new, found))?,
    }
    write_register_if(m, equal.invert(), Rax, found);
    m.update_flags(FlagUpdate::of(Cause::Subtract, expected, found));
    Ok(())
}

/// With one operand, the double-width product goes to `rdx:rax`. With more, only the low half is kept.
#[inline(always)]
pub fn multiply<M: Machine>(m: &mut M, i: &Instruction, signed: bool) -> Step {
    let cause = if signed { Cause::MultiplySigned } else { Cause::Multiply };
    if i.operands[1].place != Place::Absent {
        let other = if i.operands[2].place == Place::Absent { read(m, i, 0)? } else { read(m, i, 2)? };
        let source = read(m, i, 1)?;
        return finish(m, i, (source * other, FlagUpdate::of(cause, source, other)));
    }
    let right = read(m, i, 0)?;
    let left = read_register(m, Rax, right.width);
    let high = left.binary(if signed { Binary::MultiplyHighSigned } else { Binary::MultiplyHigh }, right);
    write_pair(m, high, left * right);
    m.update_flags(FlagUpdate::of(cause, left, right));
    Ok(())
}

pub fn multiply_without_flags<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let right = read(m, i, 2)?;
    let left = read_register(m, Rdx, right.width);
    write(m, i, 1, left * right)?;
    write(m, i, 0, left.binary(Binary::MultiplyHigh, right))
}

/// Divides `rdx:rax`, leaving the remainder and the quotient there. The flags are undefined, and stay.
#[inline(always)]
pub fn divide<M: Machine>(m: &mut M, i: &Instruction, signed: bool) -> Step {
    let divisor = read(m, i, 0)?;
    let width = divisor.width;
    let low = match width {
        Width::Byte => read_register(m, Rax, Width::Word).extend(Width::Qword, signed),
        Width::Qword => m.register(Rax),
        _ => {
            let upper = read_register(m, Rdx, width).extend(Width::Qword, signed) << width.bits();
            upper | read_register(m, Rax, width).to(Width::Qword)
        }
    };
    let high = match width {
        Width::Qword => m.register(Rdx),
        _ if signed => low.sign_fill(),
        _ => low.like(0),
    };
    let quotient = m.divide(signed, high, low, divisor.extend(Width::Qword, signed))?;
    m.require(quotient.to(width).extend(Width::Qword, signed).equals(quotient), quotient, |_| Fault::Divide)?;
    let quotient = quotient.to(width);
    write_pair(m, low.to(width) - quotient * divisor, quotient);
    Ok(())
}

/// Writes `rdx:rax`, which for bytes is `ah:al`.
#[inline(always)]
fn write_pair<M: Machine>(m: &mut M, high: IntOf<M>, low: IntOf<M>) {
    if low.width == Width::Byte {
        write_register(m, Rax, (high.to(Width::Word) << 8) | low.to(Width::Word));
    } else {
        write_register(m, Rax, low);
        write_register(m, Rdx, high);
    }
}

pub fn set_carry<M: Machine>(m: &mut M, _: &Instruction, value: bool) -> Step {
    m.update_flags(FlagUpdate::Carry(m.constant(Width::Byte, value.into())));
    Ok(())
}

pub fn invert_carry<M: Machine>(m: &mut M, _: &Instruction) -> Step {
    let value = m.condition(Condition::AboveOrEqual);
    m.update_flags(FlagUpdate::Carry(value));
    Ok(())
}
