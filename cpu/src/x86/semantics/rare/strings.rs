//! String instructions. Each iteration of `rep` counts as one instruction, and can be the last before
//! a fault or the end of the budget.

use crate::Access;
use crate::Register::{self, Rax, Rcx, Rdi, Rsi};
use crate::x86::Cpu;
use crate::x86::instruction::{Instruction, Place, Repeat};
use crate::x86::ops::{Cause, Condition, FlagUpdate, Int, Machine, Step, Width};
use crate::x86::registers::flags::DIRECTION;
use crate::x86::semantics::operands::{in_segment, read_register, write_register};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Move,
    Store,
    Load,
    Scan,
    Compare,
}

#[inline(always)]
pub fn run(cpu: &mut impl Cpu, i: &Instruction, kind: Kind) -> Step {
    if i.repeat == Repeat::Once { transfer(cpu, i, kind) } else { cpu.repeat_string(i, kind) }
}

/// One iteration of `rep`. If there are more to come, the instruction jumps to itself.
pub fn iterate(cpu: &mut impl Cpu, i: &Instruction, kind: Kind) -> Step {
    let count = counter(cpu, i, Rcx);
    if count.bits == 0 {
        return Ok(());
    }
    transfer(cpu, i, kind)?;
    write_register(cpu, Rcx, count - 1);
    let wanted = if i.repeat == Repeat::WhileEqual { Condition::Equal } else { Condition::NotEqual };
    let is_found = matches!(kind, Kind::Scan | Kind::Compare) && cpu.condition(wanted).bits == 0;
    if count.bits > 1 && !is_found {
        cpu.registers().rip = i.address();
    }
    Ok(())
}

/// Moves or compares one element, and steps past it.
#[inline(never)]
fn transfer(cpu: &mut impl Cpu, i: &Instruction, kind: Kind) -> Step {
    let width = element_width(i);
    let source = source(cpu, i);
    let destination = destination(cpu, i);
    let other = match kind {
        Kind::Scan | Kind::Compare => Some(cpu.load(destination, width, Access::Read)?),
        _ => None,
    };
    let value = match kind {
        Kind::Store | Kind::Scan => read_register(cpu, Rax, width),
        _ => cpu.load(source, width, Access::Read)?,
    };
    match other {
        Some(other) => cpu.update_flags(FlagUpdate::of(Cause::Subtract, value, other)),
        None if kind == Kind::Load => write_register(cpu, Rax, value),
        None => cpu.store(destination, value)?,
    }
    advance(cpu, i, kind, 1);
    Ok(())
}

#[inline(always)]
pub fn element_width(i: &Instruction) -> Width {
    i.operands[usize::from(i.operands[0].place != Place::Memory)].width
}

/// `rcx`, `rsi` or `rdi`, as wide as the instruction's addresses are.
#[inline(always)]
pub fn counter(cpu: &mut impl Cpu, i: &Instruction, register: Register) -> Int<u64> {
    read_register(cpu, register, if i.memory.narrow { Width::Dword } else { Width::Qword })
}

#[inline(always)]
pub fn source(cpu: &mut impl Cpu, i: &Instruction) -> Int<u64> {
    let offset = cpu.register(Rsi);
    in_segment(cpu, i, offset)
}

#[inline(always)]
pub fn destination(cpu: &mut impl Cpu, i: &Instruction) -> Int<u64> {
    counter(cpu, i, Rdi).to(Width::Qword)
}

#[inline(always)]
pub fn is_backwards(cpu: &mut impl Cpu) -> bool {
    cpu.registers().flags.control & DIRECTION != 0
}

/// Moves `rsi` and `rdi` past so many elements.
#[inline(always)]
pub fn advance(cpu: &mut impl Cpu, i: &Instruction, kind: Kind, elements: u64) {
    let distance = elements * element_width(i).bytes() as u64;
    let distance = if is_backwards(cpu) { distance.wrapping_neg() } else { distance };
    let moves_source = !matches!(kind, Kind::Store | Kind::Scan);
    for (register, moves) in [(Rsi, moves_source), (Rdi, kind != Kind::Load)] {
        if moves {
            let moved = counter(cpu, i, register) + distance;
            write_register(cpu, register, moved);
        }
    }
}
