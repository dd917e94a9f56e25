//! The plain processor: fetch, decode, execute. It checks every access, works out every flag, and remembers nothing.

use super::instruction::{Decoder, Instruction, MAX_LENGTH};
use super::ops::{Condition, Flag, FlagUpdate, Int, Interrupted, Step, Width};
use super::{Cpu, semantics};
use crate::{Access, AddressSpace, Fault, Level, Registers, Stop, Violation};

/// Runs the instruction at `rip`. `clock` is what `rdtsc` would read.
pub fn step(registers: &mut Registers, memory: &mut AddressSpace, level: Level, clock: u64) -> Executed {
    let mut cpu = Reference { registers, memory, level, clock, raised: 0, executed: Executed::default() };
    let address = cpu.registers.rip;
    if let Err(fault) = cpu.fetch_decode_execute() {
        cpu.executed.stop = Some(Stop::Fault(fault));
    }
    // A faulting instruction has done nothing, so that it can run again once the fault is mended.
    if let Some(Stop::Fault(fault)) = &mut cpu.executed.stop {
        fault.refine(&cpu.executed.instruction);
        cpu.registers.rip = address;
    }
    cpu.executed
}

/// What one step did.
#[derive(Default)]
pub struct Executed {
    pub instruction: Instruction,
    /// Its loads and stores, as an address, a size and the kind.
    pub accesses: Vec<(u64, usize, Access)>,
    /// Why the processor cannot simply go on, if it cannot.
    pub stop: Option<Stop>,
}

struct Reference<'a> {
    registers: &'a mut Registers,
    memory: &'a mut AddressSpace,
    level: Level,
    clock: u64,
    raised: u8,
    executed: Executed,
}

impl Reference<'_> {
    fn fetch_decode_execute(&mut self) -> Result<(), Fault> {
        // Fetch. The bytes stop short if the page after them is not executable, which may not matter.
        let mut bytes = Vec::new();
        let beyond = self.memory.fetch_into(self.registers.rip, MAX_LENGTH, &mut bytes);
        let cut_short = beyond.map_or(Fault::Protection(Violation::TooLong), Fault::Memory);

        // Decode.
        let mut decoder = Decoder::new(&bytes, self.registers.rip, self.level);
        decoder.next(&mut self.executed.instruction).map_err(|fault| fault.unwrap_or(cut_short))?;
        let instruction = self.executed.instruction;

        // Execute. `rip` moves on first, so that a branch only has to overwrite it.
        self.registers.rip = instruction.next;
        semantics::execute(self, &instruction).map(drop).ok_or_else(|| decoder.illegal())
    }

    fn set_flag(&mut self, flag: Flag, value: Int<u64>) {
        self.registers.flags.set(flag, value.bits != 0);
    }
}

impl Cpu for Reference<'_> {
    fn registers(&mut self) -> &mut Registers {
        self.registers
    }

    fn level(&self) -> Level {
        self.level
    }

    fn clock(&self) -> u64 {
        self.clock
    }

    fn raised(&mut self) -> &mut u8 {
        &mut self.raised
    }

    fn read(&mut self, address: u64, buffer: &mut [u8], intent: Access) -> Step {
        self.check(address, buffer.len(), intent)?;
        self.executed.accesses.push((address, buffer.len(), Access::Read));
        self.memory.load_watched(address, buffer).or_else(|fault| self.fault(fault))
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Step {
        self.executed.accesses.push((address, bytes.len(), Access::Write));
        self.memory.write(address, bytes).or_else(|fault| self.fault(fault))
    }

    fn check(&mut self, address: u64, size: usize, access: Access) -> Step {
        self.memory.check(address, size as u64, access).or_else(|fault| self.fault(fault))
    }

    fn holds(&mut self, condition: Condition) -> Int<u64> {
        let rflags = Int { bits: self.registers.rflags(), width: Width::Qword };
        condition.evaluate(|flag| rflags.bit(flag as u64))
    }

    fn change_flags(&mut self, update: FlagUpdate<u64>) {
        let (outcome, kept) = match update {
            FlagUpdate::All(outcome) => (outcome, None),
            FlagUpdate::AllButCarry(outcome) => (outcome, Some(Flag::Carry)),
            FlagUpdate::Carry(value) => return self.set_flag(Flag::Carry, value),
            FlagUpdate::Overflow(value) => return self.set_flag(Flag::Overflow, value),
        };
        for flag in Flag::ALL.into_iter().filter(|&flag| Some(flag) != kept) {
            self.set_flag(flag, outcome.flag(flag));
        }
    }

    fn stop<T>(&mut self, stop: Stop) -> Step<T> {
        self.executed.stop = Some(stop);
        Err(Interrupted)
    }

    fn stopped(&self) -> Option<&Stop> {
        self.executed.stop.as_ref()
    }
}
