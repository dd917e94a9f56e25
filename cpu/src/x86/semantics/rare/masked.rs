//! Vector accesses that touch only the lanes chosen by a mask, so that the others cannot fault.

use crate::x86::Cpu;
use crate::x86::instruction::{Instruction, Operand, Place};
use crate::x86::ops::{Int, Lanes, Machine, Step, Width};
use crate::x86::semantics::operands::{address, in_segment};
use crate::x86::semantics::vector::{read_vector, write_register};
use crate::{Access, Register};

fn lane(vector: [u128; 2], width: Width, index: usize) -> Int<u64> {
    vector[index / width.lanes()].lane(width, index % width.lanes())
}

fn set_lane(vector: &mut [u128; 2], index: usize, value: Int<u64>) {
    let half = &mut vector[index / value.width.lanes()];
    *half = half.with_lane(index % value.width.lanes(), value);
}

/// The lanes whose sign bit is set in `mask`, among the first `count`.
fn chosen(mask: [u128; 2], width: Width, count: usize) -> impl Iterator<Item = usize> + Clone {
    (0..count).filter(move |&index| lane(mask, width, index).is_negative().bits != 0)
}

fn store(cpu: &mut impl Cpu, i: &Instruction, start: Int<u64>, width: Width, (values, mask): (usize, usize)) -> Step {
    let count = usize::from(i.operands[mask].size) / width.bytes();
    let (values, mask) = (read_vector(cpu, i, values)?, read_vector(cpu, i, mask)?);
    let places = chosen(mask, width, count).map(|index| (index, start + (index * width.bytes()) as u64));
    places.clone().try_for_each(|(_, at)| cpu.check(at.bits, width.bytes(), Access::Write))?;
    places.into_iter().try_for_each(|(index, at)| cpu.store(at, lane(values, width, index)))
}

pub fn store_bytes(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    let offset = cpu.register(Register::Rdi);
    let start = in_segment(cpu, i, offset);
    store(cpu, i, start, Width::Byte, (1, 2))
}

pub fn copy(cpu: &mut impl Cpu, i: &Instruction, width: Width) -> Step {
    let start = address(cpu, i);
    if i.operands[0].place == Place::Memory {
        return store(cpu, i, start, width, (2, 1));
    }
    let mut result = [0; 2];
    for index in chosen(read_vector(cpu, i, 1)?, width, usize::from(i.operands[0].size) / width.bytes()) {
        set_lane(&mut result, index, cpu.load(start + (index * width.bytes()) as u64, width, Access::Read)?);
    }
    write_register(cpu, i, i.operands[0], result);
    Ok(())
}

/// Loads each lane from an address of its own. Each lane's mask is cleared as it arrives, so that the
/// instruction can resume after a fault.
pub fn gather(cpu: &mut impl Cpu, i: &Instruction, index_width: Width) -> Step {
    let [target, element, mask, _] = i.operands;
    let width = element.width;
    let indices = cpu.registers().vector[i.memory.index as usize % 16];
    let count = if i.memory.wide_index || target.is_wide() { 32 } else { 16 } / width.max(index_width).bytes();
    let (mut values, mut pending) = (cpu.registers().vector[target.number()], cpu.registers().vector[mask.number()]);
    for index in chosen(pending, width, count) {
        let scaled = lane(indices, index_width, index).extend(Width::Qword, true) << u64::from(i.memory.scale);
        let offset = cpu.register(i.memory.base) + scaled + i.memory.displacement;
        let address = in_segment(cpu, i, offset);
        let value = cpu.load(address, width, Access::Read)?;
        set_lane(&mut values, index, value);
        set_lane(&mut pending, index, value.like(0));
        cpu.registers().vector[target.number()] = values;
        cpu.registers().vector[mask.number()] = pending;
    }
    values[0] &= u128::MAX.unbounded_shr(128u32.saturating_sub(count as u32 * width.bits() as u32));
    write_register(cpu, i, target, values);
    write_register(cpu, i, Operand::xmm(mask.number()), [0; 2]);
    Ok(())
}
