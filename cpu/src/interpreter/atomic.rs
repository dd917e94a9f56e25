//! Locked instructions, in a process that shares a file with other programs on the host.
//!
//! Guest threads take turns, so among them every instruction is atomic anyway. Host programs run at the same time. So
//! here a locked instruction's store becomes a compare-and-swap with what it loaded, and it starts again if that fails.

use std::sync::atomic::{Ordering, fence};

use super::executor::SlowPath;
use super::handlers::Apply;
use crate::x86::instruction::Instruction;
use crate::x86::ops::Step;
use crate::x86::semantics::operands::address;

#[cold]
pub fn run_atomically(cpu: &mut SlowPath, instruction: &Instruction, apply: Apply) -> Step {
    fence(Ordering::SeqCst);
    let address = address(cpu, instruction).bits;
    if !cpu.memory.shared_file_at(address).is_some_and(|file| file.is_public()) {
        return apply(cpu, instruction);
    }
    // With no cached range, the load and the store both take the slow path, which knows of the exchange.
    let empty = cpu.spare_ranges.take().unwrap_or_default();
    let cached = std::mem::replace(&mut cpu.ranges, empty);
    let before = cpu.registers.clone();
    let step = loop {
        cpu.memory.begin_exchange();
        let step = apply(cpu, instruction);
        if cpu.memory.end_exchange() {
            break step;
        }
        cpu.registers.clone_from(&before);
        cpu.recorder.cancel_instruction();
        cpu.recorder.begin_instruction();
    };
    cpu.spare_ranges = Some(std::mem::replace(&mut cpu.ranges, cached));
    cpu.catch_up_ranges();
    step
}
