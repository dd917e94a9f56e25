//! Integer arithmetic on vectors.

use super::moves::shift_count;
use super::{binary, choose, first_source, halves, neighbours, read_vector, repeated, unary, write_result};
use crate::x86::instruction::Instruction;
use crate::x86::ops::Lanewise::*;
use crate::x86::ops::Width::{Byte, Dword, Qword, Word};
use crate::x86::ops::{Binary, Flag, FlagUpdate, Lanes, Lanewise, Machine, Step, Width};

#[inline(always)]
pub fn lanewise<M: Machine>(m: &mut M, i: &Instruction, operation: Lanewise, width: Width) -> Step {
    binary(
        m,
        i,
        #[inline(always)]
        |_, a, b, _| a.lanewise(operation, width, b),
    )
}

/// Combines neighbouring lanes instead of matching ones.
pub fn horizontal<M: Machine>(m: &mut M, i: &Instruction, operation: Lanewise, width: Width) -> Step {
    binary(m, i, |_, a, b, _| {
        let [even, odd] = neighbours(i, width, a, b);
        even.lanewise(operation, width, odd)
    })
}

pub fn absolute<M: Machine>(m: &mut M, i: &Instruction, width: Width) -> Step {
    unary(m, i, |m, a, _| a.lanewise(MaximumSigned, width, m.vector_constant(0).lanewise(Subtract, width, a)))
}

/// Multiplies by the sign of the second source: -1, 0 or 1.
pub fn apply_sign<M: Machine>(m: &mut M, i: &Instruction, width: Width) -> Step {
    binary(m, i, |m, a, b, _| {
        let zero = m.vector_constant(0);
        let signed = choose(zero.lanewise(Greater, width, b), zero.lanewise(Subtract, width, a), a);
        b.lanewise(Equal, width, zero).lanewise(AndNot, width, signed)
    })
}

fn shift_by<M: Machine>(m: &M, value: M::Vector, direction: Binary, width: Width, count: u64) -> M::Vector {
    value.shift(direction, width, m.constant(Qword, count))
}

/// The lower or the `upper` half of each lane, extended to the whole lane.
fn half_of_lanes<M: Machine>(m: &M, value: M::Vector, width: Width, upper: bool, signed: bool) -> M::Vector {
    let half = width.bits() / 2;
    let at_top = if upper { value } else { shift_by(m, value, Binary::ShiftLeft, width, half) };
    shift_by(m, at_top, if signed { Binary::ShiftRightSigned } else { Binary::ShiftRight }, width, half)
}

/// The full products of the words, as two vectors of dwords.
fn word_products<V: Lanes>(a: V, b: V, signed: bool) -> [V; 2] {
    [false, true].map(|high| a.widen(Word, signed, high).lanewise(Multiply, Dword, b.widen(Word, signed, high)))
}

pub fn multiply_high<M: Machine>(m: &mut M, i: &Instruction, signed: bool) -> Step {
    binary(m, i, |m, a, b, _| {
        let [low, high] = word_products(a, b, signed).map(|product| half_of_lanes(m, product, Dword, true, true));
        low.narrow(Dword, true, high)
    })
}

/// `pmulhrsw`: the rounded product of fractions with 15 bits.
pub fn multiply_fractions<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    binary(m, i, |m, a, b, _| {
        let [low, high] = word_products(a, b, true).map(|product| {
            let rounded =
                shift_by(m, product.lanewise(Add, Dword, repeated(m, Dword, 1 << 14)), Binary::ShiftLeft, Dword, 1);
            half_of_lanes(m, rounded, Dword, true, true)
        });
        low.narrow(Dword, true, high)
    })
}

/// `pmuludq` and `pmuldq`: the full products of the even dwords.
pub fn multiply_even<M: Machine>(m: &mut M, i: &Instruction, signed: bool) -> Step {
    let even = |value: M::Vector| value.shuffle(Dword, value, |lane| lane % 2 * 2).widen(Dword, signed, false);
    binary(m, i, |_, a, b, _| even(a).lanewise(Multiply, Qword, even(b)))
}

/// `pmaddwd` and `pmaddubsw` multiply half-lanes and add each pair. The latter's first source is unsigned.
pub fn multiply_and_add<M: Machine>(m: &mut M, i: &Instruction, width: Width) -> Step {
    binary(m, i, |m, a, b, _| {
        let [lower, upper] = [false, true].map(|upper| {
            half_of_lanes(m, a, width, upper, width == Dword).lanewise(
                Multiply,
                width,
                half_of_lanes(m, b, width, upper, true),
            )
        });
        lower.lanewise(if width == Dword { Add } else { AddSaturatingSigned }, width, upper)
    })
}

/// `psadbw`: the sum of the distances between bytes, for each 64 bits.
pub fn sum_distances<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    binary(m, i, |m, a, b, _| {
        let distances = a.lanewise(Maximum, Byte, b).lanewise(Subtract, Byte, a.lanewise(Minimum, Byte, b));
        [Word, Dword, Qword].into_iter().fold(distances, |sums, width| {
            half_of_lanes(m, sums, width, false, false).lanewise(Add, width, half_of_lanes(m, sums, width, true, false))
        })
    })
}

/// Unlike with integers, a count that is too large shifts everything out.
pub fn shift<M: Machine>(m: &mut M, i: &Instruction, direction: Binary, width: Width) -> Step {
    let (source, count) = (read_vector(m, i, first_source(i))?, shift_count(m, i)?);
    let in_range = count.below(width.bits());
    let kept = m.vector_from(in_range.select(count.like(u64::MAX), 0));
    let shifted = halves(i.operands[0], |half| match direction {
        Binary::ShiftRightSigned => source[half].shift(direction, width, in_range.select(count, width.bits() - 1)),
        _ => source[half].shift(direction, width, count).lanewise(And, Qword, kept.shuffle(Qword, kept, |_| 0)),
    });
    write_result(m, i, shifted)
}

/// Shifts each lane by its own count.
pub fn shift_each<M: Machine>(m: &mut M, i: &Instruction, direction: Binary, width: Width) -> Step {
    binary(m, i, |_, values, counts, _| {
        (0..width.lanes()).fold(values, |result, lane| {
            let (value, count) = (values.lane(width, lane), counts.lane(width, lane));
            let emptied = if direction == Binary::ShiftRightSigned { value.sign_fill() } else { value.like(0) };
            result.with_lane(lane, count.below(width.bits()).select(value.binary(direction, count), emptied))
        })
    })
}

/// `ptest` looks at all bits; `vtestps` and `vtestpd` only at the signs of lanes.
pub fn test<M: Machine>(m: &mut M, i: &Instruction, signs_of: Option<Width>) -> Step {
    let (a, b) = (read_vector(m, i, 0)?, read_vector(m, i, 1)?);
    let is_empty = |operation| {
        let [low, high] = halves(i.operands[0], |half| a[half].lanewise(operation, Qword, b[half]));
        let any = low.lanewise(Or, Qword, high);
        match signs_of {
            Some(width) => any.signs(width).equals(0),
            None => (any.lane(Qword, 0) | any.lane(Qword, 1)).equals(0),
        }
    };
    m.update_flags(FlagUpdate::only([(Flag::Zero, is_empty(And)), (Flag::Carry, is_empty(AndNot))]));
    Ok(())
}
