//! Jumps, calls and returns.

use super::operands::{peek, push, read, read_register, write_register};
use crate::Register::{Rcx, Rsp};
use crate::x86::instruction::{Instruction, Place};
use crate::x86::ops::{Condition, IntOf, Machine, Step, Width};

#[inline(always)]
pub fn jump<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let target = target(m, i)?;
    m.jump(target);
    Ok(())
}

#[inline(always)]
pub fn jump_if<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let taken = m.condition(i.condition);
    m.jump_if(taken, i.immediate);
    Ok(())
}

/// A call leaves the address of the next instruction on the stack...
#[inline(always)]
pub fn call<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let target = target(m, i)?;
    push(m, target.like(i.next))?;
    m.jump(target);
    Ok(())
}

/// ...and a return goes wherever the top of the stack now says.
#[inline(always)]
pub fn return_to_caller<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let top = m.register(Rsp);
    let (target, top) = peek(m, top, Width::Qword)?;
    m.require_canonical(target)?;
    m.set_register(Rsp, top + i.immediate);
    m.jump(target);
    Ok(())
}

pub fn jump_if_no_count<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let taken = read_register(m, Rcx, count_width(i)).equals(0);
    m.jump_if(taken, i.immediate);
    Ok(())
}

pub fn count_down<M: Machine>(m: &mut M, i: &Instruction, also: Option<Condition>) -> Step {
    let count = read_register(m, Rcx, count_width(i)) - 1;
    write_register(m, Rcx, count);
    let taken = also.map_or(count.differs(0), |condition| count.differs(0) & m.condition(condition));
    m.jump_if(taken, i.immediate);
    Ok(())
}

fn count_width(i: &Instruction) -> Width {
    if i.memory.narrow { Width::Dword } else { Width::Qword }
}

#[inline(always)]
fn target<M: Machine>(m: &mut M, i: &Instruction) -> Step<IntOf<M>> {
    let target = read(m, i, 0)?;
    if i.operands[0].place != Place::Immediate {
        m.require_canonical(target)?;
    }
    Ok(target)
}
