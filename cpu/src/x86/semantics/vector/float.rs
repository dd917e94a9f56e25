//! Floating-point instructions: which lanes of which operands go where. The arithmetic is in `float::sse`.

use super::{halves, neighbours, read_sources, read_vector, write_result, write_vector};
use crate::x86::float::Rounding;
use crate::x86::float::sse::{Kind, Negated, Operation, Predicate};
use crate::x86::instruction::{Instruction, Place};
use crate::x86::ops::Width::{Dword, Qword};
use crate::x86::ops::{Cause, FlagUpdate, Halves, Lanes, Machine, Step, Width};
use crate::x86::semantics::operands::{address, write};

/// The operands that an instruction works on, as the ending of its mnemonic tells.
#[derive(Clone, Copy)]
pub struct Shape {
    width: Width,
    scalar: bool,
}

pub const PS: Shape = Shape { width: Dword, scalar: false };
pub const PD: Shape = Shape { width: Qword, scalar: false };
pub const SS: Shape = Shape { width: Dword, scalar: true };
pub const SD: Shape = Shape { width: Qword, scalar: true };

impl Shape {
    #[inline(always)]
    fn operation(self, kind: Kind) -> Operation {
        Operation {
            kind,
            width: self.width,
            lanes: if self.scalar { 1 } else { self.width.lanes() as u8 },
            rounding: None,
        }
    }
}

/// Runs `operation` on each half. A scalar result replaces the lowest lane of `rest`.
#[inline(always)]
fn compute<M: Machine>(
    m: &mut M,
    i: &Instruction,
    operation: Operation,
    inputs: [Halves<M>; 3],
    rest: Halves<M>,
) -> Step {
    let [a, b, c] = inputs;
    let mut result = halves(
        i.operands[0],
        #[inline(always)]
        |half| m.float(operation, [a[half], b[half], c[half]]),
    );
    m.finish_float()?;
    if operation.lanes == 1 {
        result[0] = rest[0].with_lane(0, result[0].lane(operation.output_width(), 0));
    }
    write_result(m, i, result)
}

#[inline(always)]
pub fn binary<M: Machine>(m: &mut M, i: &Instruction, kind: Kind, shape: Shape) -> Step {
    let (a, b) = read_sources(m, i)?;
    compute(m, i, shape.operation(kind), [a, b, b], a)
}

#[inline(always)]
pub fn unary<M: Machine>(m: &mut M, i: &Instruction, kind: Kind, shape: Shape) -> Step {
    apply_to_last_source(m, i, shape.operation(kind))
}

#[inline(always)]
fn apply_to_last_source<M: Machine>(m: &mut M, i: &Instruction, operation: Operation) -> Step {
    let (rest, source) = match operation.lanes {
        1 => read_sources(m, i)?,
        _ => read_vector(m, i, 1).map(|source| (source, source))?,
    };
    compute(m, i, operation, [source; 3], rest)
}

pub fn compare<M: Machine>(m: &mut M, i: &Instruction, shape: Shape) -> Step {
    binary(m, i, Kind::Compare(Predicate(i.immediate as u8 & if i.vex { 31 } else { 7 })), shape)
}

/// `comiss` and its kin put their answer in the flags.
#[inline(always)]
pub fn order<M: Machine>(m: &mut M, i: &Instruction, strict: bool, shape: Shape) -> Step {
    let ([a, _], [b, _]) = (read_vector(m, i, 0)?, read_vector(m, i, 1)?);
    let flags = m.float(shape.operation(Kind::Order { strict }), [a, b, b]).lane(Dword, 0);
    m.finish_float()?;
    m.update_flags(FlagUpdate::of(Cause::Explicit, flags, flags.like(0)));
    Ok(())
}

/// The mode in the immediate, unless its bit 2 defers to `mxcsr`.
fn immediate_rounding(i: &Instruction) -> Option<Rounding> {
    (i.immediate & 4 == 0).then(|| Rounding::from_bits(i.immediate as u32))
}

pub fn round<M: Machine>(m: &mut M, i: &Instruction, shape: Shape) -> Step {
    let operation = shape.operation(Kind::Round { quiet: i.immediate & 8 != 0 });
    apply_to_last_source(m, i, Operation { rounding: immediate_rounding(i), ..operation })
}

pub fn horizontal<M: Machine>(m: &mut M, i: &Instruction, negated: Negated, shape: Shape) -> Step {
    let (a, b) = read_sources(m, i)?;
    let pairs = halves(i.operands[0], |half| neighbours(i, shape.width, a[half], b[half]));
    let [even, odd] = [0, 1].map(|side| pairs.map(|pair| pair[side]));
    compute(m, i, shape.operation(Kind::Add(negated)), [even, odd, odd], a)
}

/// The digits in the mnemonic name the two factors and the addend.
pub fn fused<M: Machine>(
    m: &mut M,
    i: &Instruction,
    digits: usize,
    product: Negated,
    addend: Negated,
    shape: Shape,
) -> Step {
    let operands = [read_vector(m, i, 0)?, read_vector(m, i, 1)?, read_vector(m, i, 2)?];
    let inputs = [digits / 100, digits / 10 % 10, digits % 10].map(|digit| operands[digit - 1]);
    compute(m, i, shape.operation(Kind::MultiplyAdd { product, addend }), inputs, operands[0])
}

/// The immediate's upper four bits choose the products to add, and its lower four where the sum goes.
pub fn dot_product<M: Machine>(m: &mut M, i: &Instruction, shape: Shape) -> Step {
    let ((a, b), zero, width) = (read_sources(m, i)?, m.vector_constant(0), shape.width);
    let only = |value: M::Vector, mask: u64| {
        value.shuffle(width, zero, |lane| lane + width.lanes() * (!mask as usize >> lane & 1))
    };
    let chosen = |value: M::Vector| only(value, i.immediate >> 4);
    let multiply = shape.operation(Kind::Multiply);
    let mut sums = halves(i.operands[0], |half| m.float(multiply, [chosen(a[half]), chosen(b[half]), zero]));
    m.finish_float()?;
    for distance in 1..=width.lanes() / 2 {
        sums = halves(i.operands[0], |half| {
            let pick = |side: usize| sums[half].shuffle(width, zero, |lane| lane & !distance | side);
            m.float(shape.operation(Kind::Add(Negated::Nowhere)), [pick(0), pick(distance), zero])
        });
        m.finish_float()?;
    }
    write_result(m, i, sums.map(|sum| only(sum, i.immediate)))
}

pub fn scalar_from_integer<M: Machine>(m: &mut M, i: &Instruction, shape: Shape) -> Step {
    unary(m, i, Kind::FromInteger(i.operands[super::first_source(i) + 1].width), shape)
}

pub fn scalar_to_integer<M: Machine>(m: &mut M, i: &Instruction, rounding: Option<Rounding>, shape: Shape) -> Step {
    let ([source, _], width) = (read_vector(m, i, 1)?, i.operands[0].width);
    let result = m.float(Operation { rounding, ..shape.operation(Kind::ToInteger(width)) }, [source; 3]);
    m.finish_float()?;
    write(m, i, 0, result.lane(width, 0))
}

/// Converts all lanes. If they grow, 128 bits become 256 or 64 become 128; if they shrink, the reverse.
pub fn convert<M: Machine>(m: &mut M, i: &Instruction, kind: Kind, width: Width, rounding: Option<Rounding>) -> Step {
    let mut operation = Operation { kind, width, lanes: 2, rounding };
    let (from, to) = (operation.input_width(), operation.output_width());
    let involves_mmx = i.uses_mmx || i.mnemonic == crate::x86::instruction::Mnemonic::Cvtpi2ps;
    operation.lanes = if involves_mmx { 2 } else { from.max(to).lanes() as u8 };
    let (mut source, zero) = (read_vector(m, i, 1)?, m.vector_constant(0));
    if from < to {
        source[1] = source[0].shuffle(Qword, zero, |_| 1);
    }
    let wider = i.operands[usize::from(from > to)];
    let mut result = halves(wider, |half| m.float(operation, [source[half]; 3]));
    m.finish_float()?;
    if from > to {
        result[0] = result[0].shuffle(Qword, if wider.is_wide() { result[1] } else { zero }, |lane| 2 * lane);
    } else if from == to && involves_mmx && i.operands[0].place == Place::Vector {
        result[0] = m.vector_register(i.operands[0], 0).with_lane(0, result[0].lane(Qword, 0));
    }
    write_vector(m, i, result)
}

pub fn convert_to_half<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    // The conversion changes `mxcsr`, so the store must not be able to fail after it.
    if i.operands[0].place == Place::Memory {
        let address = address(m, i);
        m.require_writable(address, i.operands[0].size.into())?;
    }
    convert(m, i, Kind::ToFloat(Width::Word), Dword, immediate_rounding(i))
}

pub fn store_mxcsr<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let value = m.mxcsr();
    write(m, i, 0, value)
}
