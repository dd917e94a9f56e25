//! Saving and restoring the floating-point and vector state.

use std::ops::Range;

use crate::x86::Cpu;
use crate::x86::instruction::Instruction;
use crate::x86::ops::Step;
use crate::x86::registers::extended::{HIGH_HALVES_AT, LOW_HALVES_AT, MXCSR_AT, MXCSR_BITS, STACK_AT, part};
use crate::x86::semantics::operands::{address, read};
use crate::{Access, EXTENDED_STATE_SIZE, Fault, LEGACY_STATE_SIZE, Register, Violation};

const LEGACY_PARTS: u8 = part::X87 | part::SSE;

/// Where each part of the state lies in an image.
const FIELDS: [(u8, Range<usize>); 5] = [
    (part::X87, 0..MXCSR_AT),
    (part::SSE | part::AVX, MXCSR_AT..STACK_AT),
    (part::X87, STACK_AT..LOW_HALVES_AT),
    (part::SSE, LOW_HALVES_AT..LOW_HALVES_AT + 256),
    (part::AVX, HIGH_HALVES_AT..EXTENDED_STATE_SIZE),
];

pub fn load_mxcsr(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    let value = read(cpu, i, 0)?.bits as u32;
    if value & !MXCSR_BITS != 0 {
        return cpu.fault(Fault::Protection(Violation::ReservedBits));
    }
    cpu.registers().mxcsr = value;
    Ok(())
}

pub fn save_legacy(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    save_parts(cpu, i, LEGACY_PARTS, LEGACY_STATE_SIZE)
}

pub fn save(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    let (parts, size) = requested(cpu);
    save_parts(cpu, i, parts, size)
}

pub fn restore_legacy(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    restore_parts(cpu, i, LEGACY_PARTS, LEGACY_STATE_SIZE)
}

pub fn restore(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    let (parts, size) = requested(cpu);
    restore_parts(cpu, i, parts, size)
}

/// The parts that `rax` asks for, and the size of an image that holds them.
fn requested(cpu: &mut impl Cpu) -> (u8, usize) {
    let parts = cpu.registers()[Register::Rax] as u8 & part::ALL;
    (parts, if parts & part::AVX != 0 { EXTENDED_STATE_SIZE } else { HIGH_HALVES_AT })
}

/// The address of the image, and its first `size` bytes.
fn read_image(
    cpu: &mut impl Cpu,
    i: &Instruction,
    size: usize,
    intent: Access,
) -> Step<(u64, [u8; EXTENDED_STATE_SIZE])> {
    let address = address(cpu, i).bits;
    if !address.is_multiple_of(if size == LEGACY_STATE_SIZE { 16 } else { 64 }) {
        return cpu.fault(Fault::Protection(Violation::Misaligned(address)));
    }
    let mut image = [0; EXTENDED_STATE_SIZE];
    cpu.read(address, &mut image[..size], intent)?;
    Ok((address, image))
}

fn save_parts(cpu: &mut impl Cpu, i: &Instruction, parts: u8, size: usize) -> Step {
    let (address, mut image) = read_image(cpu, i, size, Access::Write)?;
    let state = cpu.registers().extended_state();
    for (_, field) in FIELDS.into_iter().filter(|(owners, _)| owners & parts != 0) {
        image[field.clone()].copy_from_slice(&state[field]);
    }
    image[LEGACY_STATE_SIZE] |= parts;
    cpu.write(address, &image[..size])
}

fn restore_parts(cpu: &mut impl Cpu, i: &Instruction, parts: u8, size: usize) -> Step {
    let (_, mut image) = read_image(cpu, i, size, Access::Read)?;
    if size == LEGACY_STATE_SIZE {
        image[LEGACY_STATE_SIZE] = parts;
    }
    if cpu.registers().restore_parts(&image, parts) {
        Ok(())
    } else {
        cpu.fault(Fault::Protection(Violation::ReservedBits))
    }
}
