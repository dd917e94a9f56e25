//! A stopped machine, seen through its program's symbols.

use mini64_cpu::{AddressSpace, Registers};
use mini64_kernel::Machine;

use crate::{Program, code};

/// The followed process at one moment. Nothing here can change it.
pub struct Scene<'a> {
    /// The machine.
    pub machine: &'a Machine,
    /// The process's memory.
    pub memory: &'a AddressSpace,
    /// Its symbols.
    pub program: &'a Program,
}

impl<'a> Scene<'a> {
    /// `program` must have been refreshed since the machine last mapped code.
    pub fn new(machine: &'a Machine, program: &'a Program) -> Scene<'a> {
        Scene { machine, memory: machine.followed_memory(), program }
    }

    /// The thread that is running, or else the oldest.
    pub fn current_thread(&self) -> i32 {
        let oldest = || self.machine.threads().first().map(|thread| thread.id);
        self.machine.running_thread().or_else(oldest).unwrap_or(self.machine.followed_pid())
    }

    /// A thread's registers. If it is gone, the current thread's.
    pub fn registers(&self, thread: i32) -> &'a Registers {
        if self.machine.running_thread() == Some(thread) {
            return self.machine.registers();
        }
        let threads = self.machine.threads();
        let with_id = |id| threads.iter().find(|thread| thread.id == id);
        with_id(thread)
            .or_else(|| with_id(self.current_thread()))
            .map_or(self.machine.registers(), |thread| thread.registers)
    }

    pub(crate) fn word(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.memory.peek(address, &mut bytes).ok().map(|()| u64::from_le_bytes(bytes))
    }

    /// The instruction at `address` as text, with the name of what it refers to.
    pub(crate) fn disassemble(&self, address: u64, syntax: code::Syntax) -> Option<String> {
        let instruction = code::decode(self.memory, address)?;
        let operand = instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address());
        let label = code::target(&instruction).or(operand).and_then(|target| self.program.label(target));
        Some(code::format(&instruction, syntax) + &label.map(|label| format!(" <{label}>")).unwrap_or_default())
    }
}
