//! The searching instructions of SSE4.

use crate::Register::{self, Rax, Rcx, Rdx};
use crate::instruction::{Instruction, Operand};
use crate::interpreter::Cpu;
use crate::ops::{Flag, FlagUpdate, Int, Lanes, Machine, Step, Width};
use crate::semantics::vector::{binary, read_vector, unary, write_register};

/// Compares two strings of up to 16 characters as the immediate says, and sets the flags. Returns one
/// bit for each character of the second. Strings end at a zero, or have lengths in `rax` and `rdx`.
fn compare(cpu: &mut Cpu, i: &Instruction, length_width: Option<Width>) -> Step<(u32, Width)> {
    let control = i.immediate;
    let width = if control & 1 == 0 { Width::Byte } else { Width::Word };
    let lanes = width.lanes();
    let mut string = |number: usize, length: Register| -> Step<([i32; 16], usize)> {
        let vector = read_vector(cpu, i, number)?[0];
        let characters: [i32; 16] =
            std::array::from_fn(|at| vector.lane(width, at % lanes).extend(Width::Dword, control & 2 != 0).bits as i32);
        let length = match length_width {
            Some(length_width) => length_width.signed(cpu.registers[length]).unsigned_abs().min(lanes as u64) as usize,
            None => characters[..lanes].iter().position(|&character| character == 0).unwrap_or(lanes),
        };
        Ok((characters, length))
    };
    let ((first, first_length), (second, second_length)) = (string(0, Rax)?, string(1, Rdx)?);
    let (pattern, text) = (&first[..first_length], &second[..second_length]);
    let matches_at = |at: usize| match control >> 2 & 3 {
        0 => text.get(at).is_some_and(|character| pattern.contains(character)),
        1 => text
            .get(at)
            .is_some_and(|character| pattern.chunks_exact(2).any(|ends| (ends[0]..=ends[1]).contains(character))),
        2 => pattern.get(at) == text.get(at),
        _ => pattern.iter().zip(at..lanes).all(|(character, at)| text.get(at) == Some(character)),
    };
    let inverted = [0, lanes, 0, second_length][control as usize >> 4 & 3];
    let found = (0..lanes).map(|at| u32::from(matches_at(at)) << at).sum::<u32>() ^ ((1 << inverted) - 1);
    let truth = |value: bool| Int { bits: u64::from(value), width: Width::Byte };
    cpu.update_flags(FlagUpdate::only([
        (Flag::Carry, truth(found != 0)),
        (Flag::Zero, truth(second_length < lanes)),
        (Flag::Sign, truth(first_length < lanes)),
        (Flag::Overflow, truth(found & 1 != 0)),
    ]));
    Ok((found, width))
}

pub fn compare_to_index(cpu: &mut Cpu, i: &Instruction, length_width: Option<Width>) -> Step {
    let (found, width) = compare(cpu, i, length_width)?;
    cpu.registers[Rcx] = match found {
        0 => width.lanes() as u64,
        _ if i.immediate & 0x40 != 0 => found.ilog2().into(),
        _ => found.trailing_zeros().into(),
    };
    Ok(())
}

pub fn compare_to_mask(cpu: &mut Cpu, i: &Instruction, length_width: Option<Width>) -> Step {
    let (found, width) = compare(cpu, i, length_width)?;
    let mask = match i.immediate & 0x40 {
        0 => found.into(),
        _ => 0.shuffle(width, u128::MAX, |lane| (found as usize >> lane & 1) * width.lanes()),
    };
    write_register(cpu, i, Operand::xmm(0), [mask; 2]);
    Ok(())
}

/// `mpsadbw`: how far four bytes of the second source are from eight overlapping places in the first.
pub fn sliding_distances(cpu: &mut Cpu, i: &Instruction) -> Step {
    binary(cpu, i, |_, window, pattern, half| {
        let control = i.immediate as usize >> (3 * half);
        let (window, pattern) =
            (&window.to_le_bytes()[control & 4..], &pattern.to_le_bytes()[4 * (control & 3)..][..4]);
        let distance = |at| pattern.iter().zip(&window[at..]).map(|(a, &b)| u16::from(a.abs_diff(b))).sum();
        bytemuck::cast::<[u16; 8], _>(std::array::from_fn(distance))
    })
}

/// `phminposuw`: the smallest word, then its position.
pub fn find_minimum(cpu: &mut Cpu, i: &Instruction) -> Step {
    unary(cpu, i, |_, words, _| {
        let smallest =
            (0..8).map(|lane| words.lane(Width::Word, lane).bits << 16 | lane as u64).fold(u64::MAX, u64::min);
        (smallest as u32).rotate_left(16).into()
    })
}
