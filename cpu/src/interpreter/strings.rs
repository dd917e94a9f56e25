//! Runs many iterations of a string instruction at once, with the same effect as one after the other.

use super::executor::SlowPath;
use crate::Access;
use crate::Register::{Rax, Rcx};
use crate::observer::ITERATIONS_AT_ONCE;
use crate::x86::instruction::Instruction;
use crate::x86::ops::Step;
use crate::x86::semantics::operands::write_register;
use crate::x86::semantics::rare::strings::{self, Kind};

/// Multiplying by one of these fills 64 bits with copies of 8, 16, 32 or 64.
const REPEATERS: [u64; 4] = [u64::MAX / 0xff, u64::MAX / 0xffff, u64::MAX / 0xffff_ffff, 1];

/// Goes on for as long as the budget allows. One iteration has been paid for with the block.
#[inline(always)]
pub fn repeat(cpu: &mut SlowPath, i: &Instruction, kind: Kind) -> Step {
    loop {
        cpu.recorder.drain_if_full();
        cpu.recorder.begin_instruction();
        let count = strings::counter(cpu, i, Rcx);
        let affordable = if cpu.stepping { 1 } else { cpu.budget as u64 + 1 };
        cpu.registers.rip = i.next;
        match in_bulk(cpu, i, kind, count.bits.min(affordable)) {
            Some(done) => {
                write_register(cpu, Rcx, count - done);
                cpu.budget -= done as i64 - 1;
                if done < count.bits {
                    cpu.registers.rip = i.address();
                }
            }
            None => strings::iterate(cpu, i, kind)?,
        }
        if cpu.registers.rip == i.next || cpu.stepping || cpu.budget == 0 {
            return Ok(());
        }
        cpu.budget -= 1;
    }
}

/// Where the element at `address` is on the host, and how many lie there in a row.
#[inline(always)]
fn elements_at(cpu: &mut SlowPath, address: u64, size: usize, access: Access) -> Option<(*mut u8, u64)> {
    let range = cpu.ranges.get(address, size as u64, access).or_else(|| cpu.direct(address, size, access))?;
    Some((range.host(address), (range.start + range.length - address) >> size.ilog2()))
}

/// Copies or fills up to `limit` elements in one go, if that has the same effect. Returns how many.
#[inline(always)]
fn in_bulk(cpu: &mut SlowPath, i: &Instruction, kind: Kind, limit: u64) -> Option<u64> {
    if !matches!(kind, Kind::Move | Kind::Store) || limit == 0 || strings::is_backwards(cpu) || i.memory.narrow {
        return None;
    }
    let width = strings::element_width(i);
    let size = width.bytes();
    let source = strings::source(cpu, i).bits;
    let destination = strings::destination(cpu, i).bits;
    let (target, room) = elements_at(cpu, destination, size, Access::Write)?;
    let mut count = limit.min(room).min(if cpu.recorder.is_on { ITERATIONS_AT_ONCE } else { u64::MAX });
    if kind == Kind::Move {
        let (origin, available) = elements_at(cpu, source, size, Access::Read)?;
        // Copying forwards onto bytes that are yet to be read repeats them, which `copy_to` would not.
        let before_overlap = (target.addr().wrapping_sub(origin.addr()) >> size.ilog2()) as u64;
        count = count.min(available).min(before_overlap);
        // SAFETY: both ranges were just checked, and hold `count` elements.
        unsafe { origin.copy_to(target, count as usize * size) };
    } else {
        // SAFETY: the range was just checked and holds `count` elements, and nothing else refers to it now.
        let bytes = unsafe { std::slice::from_raw_parts_mut(target, count as usize * size) };
        let pattern = ((cpu.registers[Rax] & width.mask()) * REPEATERS[size.ilog2() as usize]).to_le_bytes();
        let (words, rest) = bytes.as_chunks_mut();
        words.fill(pattern);
        rest.iter_mut().zip(pattern).for_each(|(byte, value)| *byte = value);
    }
    if cpu.recorder.is_on {
        cpu.recorder.copy((kind == Kind::Move).then_some(source), destination, size, count as usize);
    }
    strings::advance(cpu, i, kind, count);
    Some(count).filter(|&count| count > 0)
}
