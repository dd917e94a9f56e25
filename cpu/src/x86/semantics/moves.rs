//! Instructions that move data without computing anything.

use super::operands::{self, address, peek, read, read_register, read_target, write, write_register};
use crate::Register::{self, Rax, Rbp, Rdx, Rsp};
use crate::x86::instruction::{Instruction, Place};
use crate::x86::ops::{Machine, Step, Unary, Width};

#[inline(always)]
pub fn nothing<M: Machine>(_: &mut M, _: &Instruction) -> Step {
    Ok(())
}

#[inline(always)]
pub fn prefetch<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let address = address(m, i);
    m.prefetch(address);
    Ok(())
}

#[inline(always)]
pub fn copy<M: Machine>(m: &mut M, i: &Instruction, signed: bool) -> Step {
    let value = read(m, i, 1)?.extend(i.operands[0].width, signed);
    write(m, i, 0, value)
}

#[inline(always)]
pub fn load_address<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let value = address(m, i).to(i.operands[0].width);
    write(m, i, 0, value)
}

pub fn exchange<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let (first, second) = (read_target(m, i)?, read(m, i, 1)?);
    write(m, i, 0, second)?;
    write(m, i, 1, first)
}

/// A 32-bit destination loses its upper half even if the condition fails.
#[inline(always)]
pub fn copy_if<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let (old, new) = (read(m, i, 0)?, read(m, i, 1)?);
    let value = m.condition(i.condition).select(new, old);
    write(m, i, 0, value)
}

#[inline(always)]
pub fn set_if<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let value = m.condition(i.condition);
    write(m, i, 0, value)
}

/// `bswap` swaps in place, and `movbe` on the way.
pub fn swap_bytes<M: Machine>(m: &mut M, i: &Instruction, source: usize) -> Step {
    let value = read(m, i, source)?;
    let undefined = source == 0 && value.width == Width::Word;
    write(m, i, 0, if undefined { value.like(0) } else { value.unary(Unary::SwapBytes) })
}

/// Extends the lower half of the accumulator over its upper half.
#[inline(always)]
pub fn widen_accumulator<M: Machine>(m: &mut M, _: &Instruction, from: Width) -> Step {
    let value = read_register(m, Rax, from).extend(from.doubled(), true);
    write_register(m, Rax, value);
    Ok(())
}

/// Extends the accumulator into `rdx`, ready for a signed division.
#[inline(always)]
pub fn spread_sign<M: Machine>(m: &mut M, _: &Instruction, width: Width) -> Step {
    let value = read_register(m, Rax, width).sign_fill();
    write_register(m, Rdx, value);
    Ok(())
}

#[inline(always)]
pub fn push<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let value = read(m, i, 0)?;
    operands::push(m, value)
}

#[inline(always)]
pub fn pop<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let target = i.operands[0];
    let top = m.register(Rsp);
    let (value, top) = peek(m, top, target.width)?;
    if target.place == Place::Memory {
        // An address that uses `rsp` sees it after the pop.
        let moved = if i.memory.base == Register::Rsp { target.size.into() } else { 0 };
        let address = address(m, i) + moved;
        m.store(address, value)?;
        m.set_register(Rsp, top);
    } else {
        m.set_register(Rsp, top);
        write_register(m, target.register, value);
    }
    Ok(())
}

/// Drops the current frame: the frame pointer points at its saved predecessor.
pub fn leave<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let frame = m.register(Rbp);
    let (saved, top) = peek(m, frame, i.stack_width)?;
    m.set_register(Rsp, top);
    write_register(m, Rbp, saved);
    Ok(())
}
