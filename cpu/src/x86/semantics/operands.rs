//! Reading and writing integer operands, and the stack.

use crate::x86::instruction::{Instruction, Place};
use crate::x86::ops::{IntOf, Machine, Step, Width};
use crate::{Access, Register};

/// The address of the memory operand.
#[inline(always)]
pub fn address<M: Machine>(m: &mut M, i: &Instruction) -> IntOf<M> {
    let offset = offset(m, i);
    in_segment(m, i, offset)
}

#[inline(always)]
pub fn offset<M: Machine>(m: &mut M, i: &Instruction) -> IntOf<M> {
    let scaled = m.register(i.memory.index) << u64::from(i.memory.scale);
    m.register(i.memory.base) + scaled + i.memory.displacement
}

/// Applies the instruction's address size and segment to `offset`.
#[inline(always)]
pub fn in_segment<M: Machine>(m: &mut M, i: &Instruction, offset: IntOf<M>) -> IntOf<M> {
    let offset = if i.memory.narrow { offset.to(Width::Dword).to(Width::Qword) } else { offset };
    if i.memory.segment == Register::Zero { offset } else { m.register(i.memory.segment) + offset }
}

#[inline(always)]
pub fn read<M: Machine>(m: &mut M, i: &Instruction, number: usize) -> Step<IntOf<M>> {
    read_with(m, i, number, Access::Read)
}

/// Reads the first operand of an instruction that will write it back.
#[inline(always)]
pub fn read_target<M: Machine>(m: &mut M, i: &Instruction) -> Step<IntOf<M>> {
    read_with(m, i, 0, Access::Write)
}

#[inline(always)]
fn read_with<M: Machine>(m: &mut M, i: &Instruction, number: usize, intent: Access) -> Step<IntOf<M>> {
    let operand = i.operands[number];
    Ok(match operand.place {
        Place::Memory => {
            let address = address(m, i);
            m.load(address, operand.width, intent)?
        }
        Place::Immediate => m.constant(operand.width, i.immediate),
        Place::HighByte => (m.register(operand.register) >> 8).to(Width::Byte),
        _ => read_register(m, operand.register, operand.width),
    })
}

#[inline(always)]
pub fn write<M: Machine>(m: &mut M, i: &Instruction, number: usize, value: IntOf<M>) -> Step {
    let operand = i.operands[number];
    match operand.place {
        Place::Memory => {
            let address = address(m, i);
            m.store(address, value)?;
        }
        Place::HighByte => merge(m, operand.register, value, 8),
        _ => write_register(m, operand.register, value),
    }
    Ok(())
}

#[inline(always)]
pub fn read_register<M: Machine>(m: &mut M, register: Register, width: Width) -> IntOf<M> {
    m.register(register).to(width)
}

/// Writing 32 bits clears the upper half; writing 8 or 16 keeps the rest.
#[inline(always)]
pub fn write_register<M: Machine>(m: &mut M, register: Register, value: IntOf<M>) {
    match value.width {
        Width::Byte | Width::Word => merge(m, register, value, 0),
        Width::Dword | Width::Qword => m.set_register(register, value.to(Width::Qword)),
    }
}

/// Unless `condition` holds, leaves all 64 bits of the register alone.
#[inline(always)]
pub fn write_register_if<M: Machine>(m: &mut M, condition: IntOf<M>, register: Register, value: IntOf<M>) {
    let before = m.register(register);
    write_register(m, register, value);
    let after = m.register(register);
    m.set_register(register, condition.select(after, before));
}

#[inline(always)]
fn merge<M: Machine>(m: &mut M, register: Register, value: IntOf<M>, position: u64) {
    let rest = m.register(register) & !(value.width.mask() << position);
    m.set_register(register, rest | (value.to(Width::Qword) << position));
}

/// The stack grows down: make room, then store.
#[inline(always)]
pub fn push<M: Machine>(m: &mut M, value: IntOf<M>) -> Step {
    let top = m.register(Register::Rsp) - value.width.bytes() as u64;
    m.store(top, value)?;
    m.set_register(Register::Rsp, top);
    Ok(())
}

/// The value at `top`, and where the top of the stack is without it.
#[inline(always)]
pub fn peek<M: Machine>(m: &mut M, top: IntOf<M>, width: Width) -> Step<(IntOf<M>, IntOf<M>)> {
    Ok((m.load(top, width, Access::Read)?, top + width.bytes() as u64))
}
