//! The x87 instructions that manage its stack and its control and status words.

use super::wait;
use super::work::{C0, C1, C2, C3, SIGN, STACK_FAULT};
use crate::Access;
use crate::x86::Cpu;
use crate::x86::float::exception::ALL;
use crate::x86::float::{Class, EXTENDED};
use crate::x86::instruction::Instruction;
use crate::x86::ops::{Machine, Step, Width};
use crate::x86::registers::x87::X87;
use crate::x86::semantics::operands::{address, read, write};

/// The registers in an `fnsave` image.
const STACK_SIZE: usize = 80;
const LARGEST_IMAGE: usize = 108;
const EMPTY_TAG: u16 = 3;

pub fn ignore(_: &mut impl Cpu, _: &Instruction) -> Step {
    Ok(())
}

pub fn examine(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    wait(cpu, i)?;
    let x87 = &mut cpu.registers().x87;
    let bits = x87.physical[x87.number(0)];
    let number = EXTENDED.unpack(bits);
    let class = match number.class {
        _ if x87.get(0).is_none() => C3 | C0,
        Class::Unsupported => 0,
        Class::NotANumber => C0,
        Class::Finite if number.was_denormal => C3 | C2,
        Class::Finite => C2,
        Class::Infinite => C2 | C0,
        Class::Zero => C3,
    };
    x87.set_status_bits(C0 | C1 | C2 | C3, class | if bits & SIGN != 0 { C1 } else { 0 });
    Ok(())
}

pub fn free(cpu: &mut impl Cpu, i: &Instruction, pops: u8) -> Step {
    turn(cpu, i, 0)?;
    let x87 = &mut cpu.registers().x87;
    x87.occupied &= !(1 << x87.number(i.operands[0].number() as u8));
    x87.pop(pops);
    Ok(())
}

pub fn turn(cpu: &mut impl Cpu, i: &Instruction, steps: u8) -> Step {
    wait(cpu, i)?;
    let x87 = &mut cpu.registers().x87;
    x87.top = x87.number(steps) as u8;
    x87.set_status_bits(C1, 0);
    Ok(())
}

pub fn empty(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    wait(cpu, i)?;
    (cpu.registers().x87.top, cpu.registers().x87.occupied) = (0, 0);
    Ok(())
}

/// Empties the registers, but does not erase them.
pub fn reset(cpu: &mut impl Cpu, _: &Instruction) -> Step {
    cpu.registers().x87 = X87 { physical: cpu.registers().x87.physical, ..X87::default() };
    Ok(())
}

pub fn clear_exceptions(cpu: &mut impl Cpu, _: &Instruction) -> Step {
    cpu.registers().x87.set_status_bits(u16::from(ALL) | STACK_FAULT, 0);
    Ok(())
}

pub fn load_control_word(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    wait(cpu, i)?;
    let word = read(cpu, i, 0)?.bits as u16;
    cpu.registers().x87.set_control_word(word);
    Ok(())
}

pub fn store_control_word(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    let word = cpu.registers().x87.control;
    write(cpu, i, 0, cpu.constant(Width::Word, word.into()))
}

pub fn store_status_word(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    let word = cpu.registers().x87.status_word();
    write(cpu, i, 0, cpu.constant(Width::Word, word.into()))
}

/// An image starts with seven fields of two or four bytes. Returns its size, and that of a field.
fn image_layout(i: &Instruction) -> (usize, usize) {
    let size = usize::from(i.operands[0].size);
    (size, size % STACK_SIZE / 7)
}

/// `fnstenv` and `fnsave`. The addresses of the last instruction and operand are always zero.
pub fn save(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    let ((size, field), x87) = (image_layout(i), &cpu.registers().x87);
    let tag = |number: usize| match EXTENDED.unpack(x87.physical[number]) {
        _ if x87.occupied >> number & 1 == 0 => EMPTY_TAG,
        value if value.class == Class::Finite && !value.was_denormal => 0,
        value if value.class == Class::Zero => 1,
        _ => 2,
    };
    let tags = (0..8).map(|number| tag(number) << (2 * number)).sum();
    let reserved = |word: u16| 0xffff_0000 | u32::from(word);
    let fields = [reserved(x87.control), reserved(x87.status_word()), reserved(tags), 0, 0, 0, reserved(0)];
    let fields = fields.into_iter().flat_map(|value| value.to_le_bytes().into_iter().take(field));
    let stack = (0..8).flat_map(|depth| x87.physical[x87.number(depth)].to_le_bytes().into_iter().take(10));
    let image: Vec<u8> = fields.chain(stack).take(size).collect();
    let address = address(cpu, i).bits;
    cpu.write(address, &image)?;
    cpu.registers().x87.control |= u16::from(ALL);
    if size > STACK_SIZE { reset(cpu, i) } else { Ok(()) }
}

/// `fldenv` and `frstor`.
pub fn restore(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    wait(cpu, i)?;
    let ((size, field), address) = (image_layout(i), address(cpu, i).bits);
    let mut image = [0; LARGEST_IMAGE];
    cpu.read(address, &mut image[..size], Access::Read)?;
    let word = |number: usize| u16::from_le_bytes([image[number * field], image[number * field + 1]]);
    let x87 = &mut cpu.registers().x87;
    x87.set_control_word(word(0));
    x87.set_status_word(word(1));
    x87.occupied = (0..8).map(|number| u32::from(word(2) >> (2 * number) & 3 != EMPTY_TAG) << number).sum();
    for (depth, bytes) in (0..).zip(image[7 * field..size].chunks_exact(10)) {
        x87.physical[x87.number(depth)] = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte));
    }
    Ok(())
}
