//! Rearranging and blending lanes.

use super::{binary, choose, first_source, halves, lane_count, read_register, read_sources, read_vector};
use super::{repeated, unary, write_result};
use crate::x86::instruction::{Instruction, Operand, Place};
use crate::x86::ops::Width::{Byte, Dword, Qword, Word};
use crate::x86::ops::{Binary, Halves, Lanes, Lanewise, Machine, Step, Width};

/// Alternates lanes from the lower halves of both sources, or from the upper ones.
#[inline(always)]
pub fn interleave<M: Machine>(m: &mut M, i: &Instruction, width: Width, upper: bool) -> Step {
    let start = if upper { lane_count(i, width) / 2 } else { 0 };
    binary(m, i, |_, a, b, _| a.shuffle(width, b, |lane| start + lane / 2 + lane % 2 * width.lanes()))
}

/// Field number `field` of the immediate, where each has two bits.
#[inline(always)]
fn selector(i: &Instruction, field: usize) -> usize {
    i.immediate as usize >> (2 * field) & 3
}

/// Rearranges the four lanes from `first` on by the immediate.
#[inline(always)]
pub fn shuffle_four<M: Machine>(m: &mut M, i: &Instruction, width: Width, first: usize) -> Step {
    let source = |lane: usize| if lane / 4 == first / 4 { first + selector(i, lane % 4) } else { lane };
    unary(m, i, |_, a, _| a.shuffle(width, a, source))
}

/// `shufps` and `shufpd` fill the lower lanes from the first source and the upper from the second.
pub fn shuffle_two_sources<M: Machine>(m: &mut M, i: &Instruction, width: Width) -> Step {
    binary(m, i, |_, a, b, half| match width {
        Qword => a.shuffle(Qword, b, |lane| 2 * lane + (selector(i, half) >> lane & 1)),
        _ => a.shuffle(Dword, b, |lane| lane / 2 * 4 + selector(i, lane)),
    })
}

/// Copies each even lane over its neighbour, or each `odd` one.
pub fn duplicate<M: Machine>(m: &mut M, i: &Instruction, width: Width, odd: usize) -> Step {
    unary(m, i, |_, a, _| a.shuffle(width, a, |lane| lane & !1 | odd))
}

/// `pshufb`: an index with its top bit set gives zero.
pub fn shuffle_bytes<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let index_bits = 0x80 | (lane_count(i, Byte) as u64 - 1);
    binary(m, i, |m, a, b, _| a.swizzle(b.lanewise(Lanewise::And, Byte, repeated(m, Byte, index_bits))))
}

/// `vpermilps` and `vpermilpd`, which stay within each half.
pub fn permute_in_halves<M: Machine>(m: &mut M, i: &Instruction, width: Width) -> Step {
    match (i.operands[2].place, width) {
        (Place::Immediate, Qword) => {
            unary(m, i, |_, a, half| a.shuffle(Qword, a, |lane| selector(i, half) >> lane & 1))
        }
        (Place::Immediate, _) => shuffle_four(m, i, Dword, 0),
        (_, Qword) => binary(m, i, |m, a, b, _| a.swizzle(byte_indices(m, Qword, b, 0b10, 2))),
        _ => binary(m, i, |m, a, b, _| a.swizzle(byte_indices(m, Dword, b, 0b11, 2))),
    }
}

/// Turns a lane number in each lane into the numbers of that lane's bytes.
fn byte_indices<M: Machine>(m: &M, width: Width, selectors: M::Vector, mask: u64, shift: u64) -> M::Vector {
    let selectors = selectors.lanewise(Lanewise::And, width, repeated(m, width, mask));
    let first = selectors.shift(Binary::ShiftLeft, width, m.constant(Qword, shift));
    let spread = first.shuffle(Byte, first, |byte| byte - byte % width.bytes());
    spread.lanewise(Lanewise::Add, Byte, repeated(m, width, 0x0706_0504_0302_0100))
}

/// `vpermd` and `vpermps`, which pick from the whole register.
pub fn permute_dwords<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let (selectors, [low, high]) = read_sources(m, i)?;
    let result = selectors.map(|selectors| {
        let indices = byte_indices(m, Dword, selectors, 0b111, 2);
        let from_high = high.swizzle(indices.lanewise(Lanewise::Xor, Byte, repeated(m, Byte, 16)));
        low.swizzle(indices).lanewise(Lanewise::Or, Byte, from_high)
    });
    write_result(m, i, result)
}

pub fn permute_qwords<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let [low, high] = read_vector(m, i, 1)?;
    write_result(m, i, [0, 1].map(|half| low.shuffle(Qword, high, |lane| selector(i, 2 * half + lane))))
}

/// The 16 bytes from `start` on, of `low` followed by `high` followed by zeros.
fn window<M: Machine>(m: &M, low: M::Vector, high: M::Vector, start: usize) -> M::Vector {
    match start {
        0..16 => low.shuffle(Byte, high, |byte| start + byte),
        _ => high.shuffle(Byte, m.vector_constant(0), |byte| (start - 16).min(16) + byte),
    }
}

/// `palignr`.
pub fn align<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    binary(m, i, |m, high, low, _| match i.uses_mmx {
        true => window(m, low.shuffle(Qword, high, |lane| 2 * lane), m.vector_constant(0), i.immediate as usize),
        false => window(m, low, high, i.immediate as usize),
    })
}

/// `pslldq` and `psrldq`.
pub fn shift_bytes<M: Machine>(m: &mut M, i: &Instruction, direction: Binary) -> Step {
    let (source, zero) = (read_vector(m, i, first_source(i))?, m.vector_constant(0));
    let count = (i.immediate as usize).min(16);
    let shifted = halves(i.operands[0], |half| match direction {
        Binary::ShiftLeft => window(m, zero, source[half], 16 - count),
        _ => window(m, source[half], zero, count),
    });
    write_result(m, i, shifted)
}

/// Takes from the second source the lanes whose bit in the immediate is set.
pub fn blend<M: Machine>(m: &mut M, i: &Instruction, width: Width) -> Step {
    let is_taken = |half: usize, lane: usize| i.immediate as usize >> ((half * width.lanes() + lane) % 8) & 1;
    binary(m, i, |_, a, b, half| a.shuffle(width, b, |lane| lane + is_taken(half, lane) * width.lanes()))
}

/// Takes from the second source the lanes that are negative in a mask: `xmm0`, or a fourth operand.
pub fn blend_by_mask<M: Machine>(m: &mut M, i: &Instruction, width: Width) -> Step {
    let mask: Halves<M> = read_register(m, if i.vex { i.operands[3] } else { Operand::xmm(0) });
    binary(m, i, |m, a, b, half| choose(m.vector_constant(0).lanewise(Lanewise::Greater, width, mask[half]), b, a))
}

/// Narrows the lanes of both sources, saturating.
pub fn pack<M: Machine>(m: &mut M, i: &Instruction, width: Width, signed: bool) -> Step {
    debug_assert!(width == Word || width == Dword);
    binary(m, i, |_, a, b, _| {
        let first = if i.uses_mmx { a.shuffle(Qword, b, |lane| 2 * lane) } else { a };
        first.narrow(width, signed, b)
    })
}
