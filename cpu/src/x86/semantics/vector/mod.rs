//! MMX, SSE and AVX.
//!
//! A 256-bit instruction mostly does to each half what its 128-bit form does, and a legacy
//! instruction is a VEX one whose destination is also its first source. So one function serves all forms.

mod crypto;
mod float;
mod integer;
mod moves;
mod shuffles;
pub(super) mod table;

use super::operands::{address, read, write};
use crate::x86::instruction::{Instruction, Operand, Place};
use crate::x86::ops::{Halves, IntOf, Lanes, Lanewise, Machine, Step, Width};
use crate::{Fault, Violation};

/// Reads any operand as a vector. Small ones from memory or a general register are padded with zeros.
#[inline(always)]
pub fn read_vector<M: Machine>(m: &mut M, i: &Instruction, number: usize) -> Step<Halves<M>> {
    let operand = i.operands[number];
    match operand.place {
        Place::Vector | Place::Mmx => Ok(read_register(m, operand)),
        Place::Memory if operand.size >= 16 => {
            let address = aligned_address(m, i, operand.size.into())?;
            m.load_vector(address, operand.is_wide())
        }
        _ => {
            let value = read(m, i, number)?;
            Ok([m.vector_from(value); 2])
        }
    }
}

#[inline(always)]
fn read_register<M: Machine>(m: &mut M, operand: Operand) -> Halves<M> {
    let low = m.vector_register(operand, 0);
    [low, if operand.is_wide() { m.vector_register(operand, 1) } else { low }]
}

/// Writes as much of `value` as the first operand holds.
#[inline(always)]
pub fn write_vector<M: Machine>(m: &mut M, i: &Instruction, value: Halves<M>) -> Step {
    let operand = i.operands[0];
    match operand.place {
        Place::Vector | Place::Mmx => write_register(m, i, operand, value),
        Place::Memory if operand.size >= 16 => {
            let address = aligned_address(m, i, operand.size.into())?;
            m.store_vector(address, operand.is_wide(), value)?;
        }
        _ => write(m, i, 0, value[0].lane(operand.width, 0))?,
    }
    Ok(())
}

#[inline(always)]
pub fn write_register<M: Machine>(m: &mut M, i: &Instruction, operand: Operand, [low, high]: Halves<M>) {
    m.set_vector_register(operand, 0, low);
    if i.vex {
        m.set_vector_register(operand, 1, if operand.is_wide() { high } else { m.vector_constant(0) });
    }
}

/// The address of the memory operand, checked if the instruction insists on alignment.
#[inline(always)]
pub fn aligned_address<M: Machine>(m: &mut M, i: &Instruction, alignment: u64) -> Step<IntOf<M>> {
    let address = address(m, i);
    if i.memory.aligned {
        m.require((address & (alignment - 1)).equals(0), address, |at| Fault::Protection(Violation::Misaligned(at)))?;
    }
    Ok(address)
}

/// The number of the first of two sources.
#[inline(always)]
fn first_source(i: &Instruction) -> usize {
    i.vex.into()
}

#[inline(always)]
pub fn read_sources<M: Machine>(m: &mut M, i: &Instruction) -> Step<(Halves<M>, Halves<M>)> {
    Ok((read_vector(m, i, first_source(i))?, read_vector(m, i, first_source(i) + 1)?))
}

/// Computes the low half, and the high one if `operand` has it.
#[inline(always)]
fn halves<V: Copy>(operand: Operand, mut compute: impl FnMut(usize) -> V) -> [V; 2] {
    let low = compute(0);
    [low, if operand.is_wide() { compute(1) } else { low }]
}

/// Computes each half of the destination from that half of the one source.
#[inline(always)]
pub fn unary<M: Machine>(m: &mut M, i: &Instruction, compute: impl Fn(&M, M::Vector, usize) -> M::Vector) -> Step {
    let source = read_vector(m, i, 1)?;
    write_result(m, i, halves(i.operands[0], |half| compute(m, source[half], half)))
}

/// Computes each half of the destination from that half of both sources.
#[inline(always)]
pub fn binary<M: Machine>(
    m: &mut M,
    i: &Instruction,
    compute: impl Fn(&M, M::Vector, M::Vector, usize) -> M::Vector,
) -> Step {
    let (first, second) = read_sources(m, i)?;
    let low = compute(m, first[0], second[0], 0);
    write_result(m, i, [low, if i.operands[0].is_wide() { compute(m, first[1], second[1], 1) } else { low }])
}

/// Writes a destination that is known to be a vector register.
#[inline(always)]
fn write_result<M: Machine>(m: &mut M, i: &Instruction, value: Halves<M>) -> Step {
    write_register(m, i, i.operands[0], value);
    Ok(())
}

/// The number of lanes in one half of the destination. An MMX register has only 64 bits.
#[inline(always)]
fn lane_count(i: &Instruction, width: Width) -> usize {
    usize::from(i.operands[0].size).min(16) / width.bytes()
}

/// `value` in every lane.
fn repeated<M: Machine>(m: &M, width: Width, value: u64) -> M::Vector {
    m.vector_constant(u128::MAX / u128::from(width.mask()) * u128::from(value & width.mask()))
}

/// The bits of `if_set` where `mask` has ones, and of `if_clear` elsewhere.
fn choose<V: Lanes>(mask: V, if_set: V, if_clear: V) -> V {
    let bitwise = |left: V, operation, right| left.lanewise(operation, Width::Qword, right);
    bitwise(bitwise(mask, Lanewise::And, if_set), Lanewise::Or, bitwise(mask, Lanewise::AndNot, if_clear))
}

/// The even and the odd lanes of two vectors: the pairs that "horizontal" instructions combine.
fn neighbours<V: Lanes>(i: &Instruction, width: Width, first: V, second: V) -> [V; 2] {
    let per_source = lane_count(i, width) / 2;
    [0, 1].map(|odd| {
        first.shuffle(width, second, |lane| lane / per_source % 2 * width.lanes() + lane % per_source * 2 + odd)
    })
}
