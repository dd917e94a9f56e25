//! Moving whole vectors, halves and single lanes.

use super::{first_source, halves, read_register, read_sources, read_vector, write_result, write_vector};
use crate::x86::instruction::{Instruction, Operand, Place};
use crate::x86::ops::{Lanes, Machine, Step, Width};
use crate::x86::semantics::operands::{read, write};

#[inline(always)]
pub fn copy<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let value = read_vector(m, i, 1)?;
    write_vector(m, i, value)
}

/// `movd` and `movq` clear everything above the lane.
#[inline(always)]
pub fn copy_lane<M: Machine>(m: &mut M, i: &Instruction, width: Width) -> Step {
    let lane = read_vector(m, i, 1)?[0].lane(width, 0);
    write_vector(m, i, [m.vector_from(lane); 2])
}

/// `movss` and `movsd` merge between registers, but clear the other lanes when they load.
#[inline(always)]
pub fn copy_scalar<M: Machine>(m: &mut M, i: &Instruction, width: Width) -> Step {
    if i.operands[0].place == Place::Memory || i.operands[1].place == Place::Memory {
        return copy_lane(m, i, width);
    }
    replace_lane(m, i, width, 0, 0)
}

/// `movlps` and `movhps` load or store one 64-bit lane.
pub fn copy_qword<M: Machine>(m: &mut M, i: &Instruction, lane: usize) -> Step {
    if i.operands[0].place == Place::Memory {
        let value = m.vector_register(i.operands[1], 0).lane(Width::Qword, lane);
        return write(m, i, 0, value);
    }
    replace_lane(m, i, Width::Qword, lane, 0)
}

/// The first source, with lane `to` replaced by lane `from` of the second.
#[inline(always)]
pub fn replace_lane<M: Machine>(m: &mut M, i: &Instruction, width: Width, to: usize, from: usize) -> Step {
    let (first, second) = read_sources(m, i)?;
    write_result(m, i, [first[0].with_lane(to, second[0].lane(width, from)); 2])
}

pub fn insert<M: Machine>(m: &mut M, i: &Instruction, width: Width) -> Step {
    replace_lane(m, i, width, i.immediate as usize % super::lane_count(i, width), 0)
}

pub fn extract<M: Machine>(m: &mut M, i: &Instruction, width: Width) -> Step {
    let source = i.operands[1];
    let lane =
        m.vector_register(source, 0).lane(width, i.immediate as usize % (usize::from(source.size) / width.bytes()));
    write(m, i, 0, lane.to(i.operands[0].width))
}

/// `insertps` moves any lane to any other, then clears those in a mask.
pub fn insert_and_clear<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let control = i.immediate as usize;
    let from = if i.operands[first_source(i) + 1].place == Place::Memory { 0 } else { control >> 6 & 3 };
    let (first, second) = read_sources(m, i)?;
    let inserted = first[0].with_lane(control >> 4 & 3, second[0].lane(Width::Dword, from));
    write_result(
        m,
        i,
        [inserted.shuffle(Width::Dword, m.vector_constant(0), |lane| lane + 4 * (control >> lane & 1)); 2],
    )
}

pub fn insert_half<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let (mut value, inserted) = read_sources(m, i)?;
    value[i.immediate as usize & 1] = inserted[0];
    write_result(m, i, value)
}

pub fn extract_half<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let half = m.vector_register(i.operands[1], i.immediate as usize & 1);
    write_vector(m, i, [half; 2])
}

pub fn permute_halves<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let (first, second) = read_sources(m, i)?;
    let pick = |control: usize| {
        if control & 8 != 0 { m.vector_constant(0) } else { [first, second][control >> 1 & 1][control & 1] }
    };
    write_result(m, i, [pick(i.immediate as usize), pick(i.immediate as usize >> 4)])
}

/// Repeats the lowest lane, or without a width the whole low half.
pub fn broadcast<M: Machine>(m: &mut M, i: &Instruction, width: Option<Width>) -> Step {
    let source = read_vector(m, i, 1)?[0];
    write_result(m, i, [width.map_or(source, |width| source.shuffle(width, source, |_| 0)); 2])
}

/// `pmovzx` and `pmovsx`.
pub fn extend<M: Machine>(m: &mut M, i: &Instruction, from: Width, to: Width, signed: bool) -> Step {
    let (mut value, mut width) = (read_vector(m, i, 1)?[0], from);
    while width.doubled() < to {
        (value, width) = (value.widen(width, signed, false), width.doubled());
    }
    write_result(m, i, halves(i.operands[0], |half| value.widen(width, signed, half == 1)))
}

#[inline(always)]
pub fn gather_signs<M: Machine>(m: &mut M, i: &Instruction, width: Width) -> Step {
    let source = read_register(m, i.operands[1]);
    let mut signs = source[0].signs(width);
    if i.operands[1].is_wide() {
        signs = signs | (source[1].signs(width) << width.lanes() as u64);
    }
    write(m, i, 0, signs.to(i.operands[0].width))
}

/// `vzeroupper` clears from half 1, and `vzeroall` from half 0.
#[inline(always)]
pub fn clear_registers<M: Machine>(m: &mut M, _: &Instruction, first_half: usize) -> Step {
    for number in 0..16 {
        for half in first_half..2 {
            m.set_vector_register(Operand::xmm(number), half, m.vector_constant(0));
        }
    }
    Ok(())
}

/// The count of a vector shift: an immediate, or the low 64 bits of a vector.
pub(super) fn shift_count<M: Machine>(m: &mut M, i: &Instruction) -> Step<crate::x86::ops::IntOf<M>> {
    let number = first_source(i) + 1;
    Ok(match i.operands[number].place {
        Place::Immediate => read(m, i, number)?.to(Width::Qword),
        _ => read_vector(m, i, number)?[0].lane(Width::Qword, 0),
    })
}
