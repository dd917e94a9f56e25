//! String instructions. Each iteration of `rep` counts as one instruction, and can be the last before
//! a fault or the end of the budget.

use crate::Access;
use crate::Register::{self, Rax, Rcx, Rdi, Rsi};
use crate::instruction::{Instruction, Place, Repeat};
use crate::interpreter::Cpu;
use crate::memory::CachedRange;
use crate::observer::ITERATIONS_AT_ONCE;
use crate::ops::{Cause, Condition, FlagUpdate, Int, Machine, Step, Width};
use crate::registers::flags::DIRECTION;
use crate::semantics::operands::{in_segment, read_register, write_register};

/// Multiplying by one of these fills 64 bits with copies of 8, 16, 32 or 64.
const REPEATERS: [u64; 4] = [u64::MAX / 0xff, u64::MAX / 0xffff, u64::MAX / 0xffff_ffff, 1];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Move,
    Store,
    Load,
    Scan,
    Compare,
}

/// One string instruction at work.
struct Walk<'a, 'b> {
    cpu: &'a mut Cpu<'b>,
    i: &'a Instruction,
    kind: Kind,
    width: Width,
}

#[inline(always)]
pub fn repeat(cpu: &mut Cpu, i: &Instruction, kind: Kind) -> Step {
    let width = i.operands[usize::from(i.operands[0].place != Place::Memory)].width;
    let mut walk = Walk { cpu, i, kind, width };
    if i.repeat == Repeat::Once {
        return walk.once();
    }
    while walk.register(Rcx).bits != 0 {
        walk.cpu.recorder.drain_if_full();
        walk.cpu.recorder.begin_instruction();
        let count = walk.register(Rcx);
        // One iteration has been paid for with the block.
        let affordable = if walk.cpu.stepping { 1 } else { walk.cpu.budget as u64 + 1 };
        let done = match walk.in_bulk(count.bits.min(affordable)) {
            Some(done) => done,
            None => walk.once().map(|()| 1)?,
        };
        write_register(walk.cpu, Rcx, count - done);
        walk.cpu.budget -= done as i64 - 1;
        let wanted = if i.repeat == Repeat::WhileEqual { Condition::Equal } else { Condition::NotEqual };
        if done == count.bits || matches!(kind, Kind::Scan | Kind::Compare) && walk.cpu.condition(wanted).bits == 0 {
            break;
        }
        if done == affordable {
            walk.cpu.registers.rip = i.address();
            break;
        }
        walk.cpu.budget -= 1;
    }
    Ok(())
}

impl Walk<'_, '_> {
    #[inline(always)]
    fn register(&mut self, register: Register) -> Int<u64> {
        read_register(self.cpu, register, if self.i.memory.narrow { Width::Dword } else { Width::Qword })
    }

    #[inline(always)]
    fn source(&mut self) -> Int<u64> {
        let offset = self.cpu.register(Rsi);
        in_segment(self.cpu, self.i, offset)
    }

    #[inline(always)]
    fn destination(&mut self) -> Int<u64> {
        self.register(Rdi).to(Width::Qword)
    }

    #[inline(always)]
    fn is_backwards(&self) -> bool {
        self.cpu.registers.flags.control & DIRECTION != 0
    }

    /// The copy lets the usual path keep its own fields in the host's registers.
    #[inline(always)]
    fn once(&mut self) -> Step {
        Walk { cpu: self.cpu, ..*self }.step()
    }

    #[inline(never)]
    fn step(mut self) -> Step {
        let (source, destination) = (self.source(), self.destination());
        let other = match self.kind {
            Kind::Scan | Kind::Compare => Some(self.cpu.load(destination, self.width, Access::Read)?),
            _ => None,
        };
        let value = match self.kind {
            Kind::Store | Kind::Scan => read_register(self.cpu, Rax, self.width),
            _ => self.cpu.load(source, self.width, Access::Read)?,
        };
        match other {
            Some(other) => self.cpu.update_flags(FlagUpdate::of(Cause::Subtract, value, other)),
            None if self.kind == Kind::Load => write_register(self.cpu, Rax, value),
            None => self.cpu.store(destination, value)?,
        }
        self.advance(1);
        Ok(())
    }

    #[inline(always)]
    fn advance(&mut self, elements: u64) {
        let distance = elements * self.width.bytes() as u64;
        let distance = if self.is_backwards() { distance.wrapping_neg() } else { distance };
        let moves_source = !matches!(self.kind, Kind::Store | Kind::Scan);
        for (register, moves) in [(Rsi, moves_source), (Rdi, self.kind != Kind::Load)] {
            if moves {
                let moved = self.register(register) + distance;
                write_register(self.cpu, register, moved);
            }
        }
    }

    /// Copies or fills up to `limit` elements in one go, if that has the same effect. Returns how many.
    #[inline(always)]
    fn in_bulk(&mut self, limit: u64) -> Option<u64> {
        if !matches!(self.kind, Kind::Move | Kind::Store) || self.is_backwards() || self.i.memory.narrow {
            return None;
        }
        let (size, is_observed) = (self.width.bytes(), self.cpu.recorder.is_on);
        let reach = |cpu: &mut Cpu, address: u64, access| {
            let extent =
                |range: CachedRange| (range.host(address), (range.start + range.length - address) >> size.ilog2());
            cpu.ranges
                .get(address, size as u64, access)
                .map(extent)
                .or_else(|| cpu.direct(address, size, access).map(extent))
        };
        let (source, destination) = (self.source().bits, self.destination().bits);
        let (target, room) = reach(self.cpu, destination, Access::Write)?;
        let mut count = limit.min(room).min(if is_observed { ITERATIONS_AT_ONCE } else { u64::MAX });
        if self.kind == Kind::Move {
            let (origin, available) = reach(self.cpu, source, Access::Read)?;
            // Copying forwards onto bytes that are yet to be read repeats them, which `copy_to` would not.
            let before_overlap = (target.addr().wrapping_sub(origin.addr()) >> size.ilog2()) as u64;
            count = count.min(available).min(before_overlap);
            // SAFETY: both ranges were just checked, and hold `count` elements.
            unsafe { origin.copy_to(target, count as usize * size) };
        } else {
            // SAFETY: the range was just checked and holds `count` elements, and nothing else refers to it now.
            let bytes = unsafe { std::slice::from_raw_parts_mut(target, count as usize * size) };
            let pattern =
                ((self.cpu.registers[Rax] & self.width.mask()) * REPEATERS[size.ilog2() as usize]).to_le_bytes();
            let (words, rest) = bytes.as_chunks_mut();
            words.fill(pattern);
            rest.iter_mut().zip(pattern).for_each(|(byte, value)| *byte = value);
        }
        if is_observed {
            self.cpu.recorder.copy((self.kind == Kind::Move).then_some(source), destination, size, count as usize);
        }
        self.advance(count);
        Some(count).filter(|&count| count > 0)
    }
}
