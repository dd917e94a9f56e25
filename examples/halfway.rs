//! Runs a program, then goes back to the middle of the run and steps through a few instructions.
//!
//! ```text
//! cargo run --example halfway -- /bin/echo hello
//! ```

use anyhow::{Context, Result};
use mini64::Builder;
use mini64::cpu::Register;

fn main() -> Result<()> {
    let mut words = std::env::args_os().skip(1);
    let program = words.next().context("usage: halfway PROGRAM [ARGS...]")?;
    let mut machine = words.fold(Builder::new(program), Builder::argument).start()?;

    // The clone replays what the host told the original, so the program's output appears only once.
    let mut clone = machine.snapshot()?;
    let stop = machine.run(u64::MAX, None);
    println!("{stop:?} after {} instructions", machine.instructions());

    clone.run(machine.instructions() / 2, None);
    for _ in 0..5 {
        let (count, registers) = (clone.instructions(), clone.registers());
        let mut top = [0; 8];
        clone.memory().read(registers[Register::Rsp], &mut top)?;
        println!("#{count}: rip {:#x}, top of the stack {:#x}", registers.rip, u64::from_le_bytes(top));
        clone.step();
    }
    Ok(())
}
