//! The searching instructions of SSE4.

use crate::Register::{Rax, Rcx, Rdx};
use crate::x86::Cpu;
use crate::x86::instruction::{Instruction, Operand};
use crate::x86::ops::{Flag, FlagUpdate, Int, Lanes, Lanewise, Machine, Step, Width};
use crate::x86::semantics::vector::{binary, read_vector, unary, write_register};

/// Compares two strings of up to 16 characters as the immediate says, and sets the flags. Returns one
/// bit for each character of the second. Strings end at a zero, or have lengths in `rax` and `rdx`.
fn compare(cpu: &mut impl Cpu, i: &Instruction, length_width: Option<Width>) -> Step<(u32, Width)> {
    let strings = [read_vector(cpu, i, 0)?[0], read_vector(cpu, i, 1)?[0]];
    let lengths = length_width.map(|width| [Rax, Rdx].map(|register| width.signed(cpu.registers()[register])));
    let (width, (found, [pattern_ends, text_ends])) = match i.immediate & 1 {
        0 => (Width::Byte, find(i.immediate, Width::Byte, strings, lengths)),
        _ => (Width::Word, find(i.immediate, Width::Word, strings, lengths)),
    };
    let truth = |value: bool| Int { bits: u64::from(value), width: Width::Byte };
    cpu.update_flags(FlagUpdate::only([
        (Flag::Carry, truth(found != 0)),
        (Flag::Zero, truth(text_ends)),
        (Flag::Sign, truth(pattern_ends)),
        (Flag::Overflow, truth(found & 1 != 0)),
    ]));
    Ok((found, width))
}

/// The matches, and whether each string ends inside its vector. The C library's `strcspn` runs this a
/// lot, so it is compiled once for each width.
#[inline(always)]
fn find(control: u64, width: Width, [pattern, text]: [u128; 2], lengths: Option<[i64; 2]>) -> (u32, [bool; 2]) {
    let (lanes, first_bits) = (width.lanes(), |count: usize| (1u32 << count) - 1);
    let spread = |lane: u64| u128::from(u64::MAX / width.mask() * lane) * ((1 << 64) + 1);
    // Adding carries into the top bit of each lane unless its other bits are all zero.
    let low_bits = spread(width.mask() >> 1);
    let is_zero = |lanes: u128| !(((lanes & low_bits) + low_bits) | lanes);
    let equal = |a: u128, b: u128| is_zero(a ^ b).signs(width).bits as u32;
    let [pattern_length, text_length] = match lengths {
        Some(lengths) => lengths.map(|length| length.unsigned_abs().min(lanes as u64) as usize),
        None => [pattern, text].map(|string| (equal(string, 0).trailing_zeros() as usize).min(lanes)),
    };
    let (in_pattern, in_text) = (first_bits(pattern_length), first_bits(text_length));
    let repeated = |at: usize| spread(pattern.lane(width, at).bits);
    let maximum = if control & 2 == 0 { Lanewise::Maximum } else { Lanewise::MaximumSigned };
    let at_least = |a: u128, b| equal(a.lanewise(maximum, width, b), a);
    let in_range = |first: usize| at_least(text, repeated(first)) & at_least(repeated(first + 1), text);
    let fits_at = |at: usize| (equal(text, repeated(at)) & in_text | !first_bits(lanes)) >> at;
    let matches = match control >> 2 & 3 {
        // Any of the pattern's characters; any of its ranges; the same character; the whole pattern from here.
        0 => {
            in_text
                & (0..pattern_length).fold(0, |found, at| found | is_zero(text ^ repeated(at))).signs(width).bits as u32
        }
        1 => in_text & (0..pattern_length / 2).fold(0, |found, pair| found | in_range(2 * pair)),
        2 => equal(pattern, text) & in_pattern & in_text | !(in_pattern | in_text),
        _ => (0..pattern_length).fold(u32::MAX, |found, at| found & fits_at(at)),
    };
    let inverted = [0, first_bits(lanes), 0, in_text][control as usize >> 4 & 3];
    (matches & first_bits(lanes) ^ inverted, [pattern_length < lanes, text_length < lanes])
}

pub fn compare_to_index(cpu: &mut impl Cpu, i: &Instruction, length_width: Option<Width>) -> Step {
    let (found, width) = compare(cpu, i, length_width)?;
    cpu.registers()[Rcx] = match found {
        0 => width.lanes() as u64,
        _ if i.immediate & 0x40 != 0 => found.ilog2().into(),
        _ => found.trailing_zeros().into(),
    };
    Ok(())
}

pub fn compare_to_mask(cpu: &mut impl Cpu, i: &Instruction, length_width: Option<Width>) -> Step {
    let (found, width) = compare(cpu, i, length_width)?;
    let mask = match i.immediate & 0x40 {
        0 => found.into(),
        _ => 0.shuffle(width, u128::MAX, |lane| (found as usize >> lane & 1) * width.lanes()),
    };
    write_register(cpu, i, Operand::xmm(0), [mask; 2]);
    Ok(())
}

/// `mpsadbw`: how far four bytes of the second source are from eight overlapping places in the first.
pub fn sliding_distances(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    binary(cpu, i, |_, window, pattern, half| {
        let control = i.immediate as usize >> (3 * half);
        let (window, pattern) =
            (&window.to_le_bytes()[control & 4..], &pattern.to_le_bytes()[4 * (control & 3)..][..4]);
        let distance = |at| pattern.iter().zip(&window[at..]).map(|(a, &b)| u16::from(a.abs_diff(b))).sum();
        bytemuck::cast::<[u16; 8], _>(std::array::from_fn(distance))
    })
}

/// `phminposuw`: the smallest word, then its position.
pub fn find_minimum(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    unary(cpu, i, |_, words, _| {
        let smallest =
            (0..8).map(|lane| words.lane(Width::Word, lane).bits << 16 | lane as u64).fold(u64::MAX, u64::min);
        (smallest as u32).rotate_left(16).into()
    })
}
