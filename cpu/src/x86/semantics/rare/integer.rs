//! Integer instructions that compilers seldom emit, or that need a loop.

use crate::Access;
use crate::Register::{Rax, Rbp, Rbx, Rcx, Rdx, Rsp};
use crate::x86::Cpu;
use crate::x86::instruction::Instruction;
use crate::x86::ops::{Binary, Condition, Flag, FlagUpdate, Lanes, Machine, Step, Width};
use crate::x86::semantics::operands::{in_segment, read, read_register, read_target, write, write_register};
use crate::x86::semantics::{shift_count, vector};

/// Makes a frame, with copies of the enclosing frames' pointers if it is nested.
pub fn enter(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    let (locals, depth, size) = (i.immediate & 0xffff, i.immediate >> 16 & 31, i.stack_width.bytes() as u64);
    let (caller, frame) = (cpu.register(Rbp), cpu.register(Rsp) - size);
    let top = frame - depth * size - locals;
    for level in 0..=depth {
        let value = match level {
            0 => caller.to(i.stack_width),
            _ if level == depth => frame.to(i.stack_width),
            _ => cpu.load(caller - level * size, i.stack_width, Access::Read)?,
        };
        cpu.store(frame - level * size, value)?;
    }
    cpu.check(top.bits, size as usize, Access::Write)?;
    write_register(cpu, Rbp, frame.to(i.stack_width));
    cpu.set_register(Rsp, top);
    Ok(())
}

pub fn translate(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    let offset = cpu.register(Rbx) + (cpu.register(Rax) & 0xff);
    let address = in_segment(cpu, i, offset);
    let value = cpu.load(address, Width::Byte, Access::Read)?;
    write_register(cpu, Rax, value);
    Ok(())
}

pub fn rotate_through_carry(cpu: &mut impl Cpu, i: &Instruction, direction: Binary) -> Step {
    let (value, count) = (read_target(cpu, i)?, shift_count(cpu, i, 1)?);
    let bits = value.width.bits();
    let ring = u128::from(cpu.condition(Condition::Below).bits) << bits | u128::from(value.bits);
    let steps = count.bits % (bits + 1);
    let left = if direction == Binary::RotateLeft { steps } else { bits + 1 - steps };
    let rotated = ring << left | ring >> (bits + 1 - left);
    let (result, carry) = (value.like(rotated as u64), cpu.constant(Width::Byte, (rotated >> bits) as u64 & 1));
    write(cpu, i, 0, result)?;
    let neighbour = if direction == Binary::RotateLeft { carry } else { result.bit(bits - 2) };
    cpu.update_flags_if(count.differs(0), FlagUpdate::Carry(carry));
    cpu.update_flags_if(count.differs(0), FlagUpdate::Overflow(result.is_negative() ^ neighbour));
    Ok(())
}

/// The positions of the set bits, each with its rank among them.
fn set_bits(mask: u64) -> impl Iterator<Item = (usize, u32)> {
    std::iter::successors(Some(mask), |rest| Some(rest & rest.wrapping_sub(1)))
        .take_while(|&rest| rest != 0)
        .map(u64::trailing_zeros)
        .enumerate()
}

pub fn deposit(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    let (value, mask) = (read(cpu, i, 1)?, read(cpu, i, 2)?);
    write(cpu, i, 0, value.like(set_bits(mask.bits).map(|(rank, at)| (value.bits >> rank & 1) << at).sum()))
}

pub fn extract(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    let (value, mask) = (read(cpu, i, 1)?, read(cpu, i, 2)?);
    write(cpu, i, 0, value.like(set_bits(mask.bits).map(|(rank, at)| (value.bits >> at & 1) << rank).sum()))
}

/// Compares memory with `rdx:rax`, and stores `rcx:rbx` if they are equal.
pub fn compare_and_exchange_pair(cpu: &mut impl Cpu, i: &Instruction, width: Width) -> Step {
    let address = vector::aligned_address(cpu, i, 16)?.bits;
    let mut pair =
        |high, low| 0.with_lane(0, read_register(cpu, low, width)).with_lane(1, read_register(cpu, high, width));
    let (expected, new): (u128, u128) = (pair(Rdx, Rax), pair(Rcx, Rbx));
    let mut found = [0; 16];
    cpu.read(address, &mut found[..2 * width.bytes()], Access::Write)?;
    let found = u128::from_le_bytes(found);
    cpu.write(address, &if found == expected { new } else { found }.to_le_bytes()[..2 * width.bytes()])?;
    if found != expected {
        write_register(cpu, Rax, found.lane(width, 0));
        write_register(cpu, Rdx, found.lane(width, 1));
    }
    cpu.registers().flags.set(Flag::Zero, found == expected);
    Ok(())
}

/// The effect of each byte on the remainder, for Castagnoli's polynomial.
const CRC_TABLE: [u32; 256] = {
    let mut table = [0; 256];
    let mut step = 0;
    while step < 256 * 8 {
        let value = if step % 8 == 0 { step as u32 / 8 } else { table[step / 8] };
        table[step / 8] = (value >> 1) ^ ((value & 1) * 0x82f6_3b78);
        step += 1;
    }
    table
};

pub fn checksum(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    let (previous, data) = (read(cpu, i, 0)?, read(cpu, i, 1)?);
    let bytes = &data.bits.to_le_bytes()[..data.width.bytes()];
    let sum = bytes.iter().fold(previous.bits as u32, |sum, &byte| sum >> 8 ^ CRC_TABLE[usize::from(sum as u8 ^ byte)]);
    write(cpu, i, 0, previous.like(sum.into()))
}
