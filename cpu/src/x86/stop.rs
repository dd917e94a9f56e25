//! The reasons why the processor stops running a guest.

use super::instruction::{Instruction, Mnemonic, Place};
use crate::memory::{MemoryFault, is_canonical};
use crate::{Access, Register};

/// What one call of [`Processor::run`](crate::Processor::run) did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    /// Instructions completed. Each iteration of `rep` is one, and a faulting instruction is none.
    pub instructions: u64,
    /// Why there were no more.
    pub stop: Stop,
}

/// Why the processor stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// Exactly as many instructions ran as were allowed.
    BudgetSpent,
    /// A `syscall` ran: `rip` and `rcx` point after it, and `r11` holds the flags.
    Syscall,
    /// An `int $0x80` ran, which is how 32-bit code calls Linux. `rip` points after it.
    LegacySyscall,
    /// An `int3` ran, and `rip` points after it.
    Breakpoint,
    /// An instruction ran with the trap flag set, or `int1` did. `rip` points after it.
    SingleStep,
    /// The instruction at `rip` has a debugger's breakpoint, and has not run.
    Marked,
    /// Watched bytes have been used, and [`AddressSpace::take_touch`](crate::AddressSpace::take_touch) tells which.
    Watched,
    /// The instruction at `rip` could not run, and changed nothing.
    Fault(Fault),
}

/// A processor exception.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// A page fault (#PF).
    #[error(transparent)]
    Memory(#[from] MemoryFault),
    /// A general protection fault (#GP). Linux sends SIGSEGV without an address.
    #[error(transparent)]
    Protection(Violation),
    /// A stack access at an address that is not canonical (#SS). Linux sends SIGBUS.
    #[error("stack access at {0:#x}, which is not a valid address")]
    StackSegment(u64),
    /// Division by zero, or a quotient that does not fit (#DE).
    #[error("integer division by zero or overflow")]
    Divide,
    /// An unmasked SSE exception (#XM). The flags in `mxcsr` tell which.
    #[error("unmasked floating-point exception")]
    SimdFloat,
    /// An unmasked x87 exception (#MF). The flags in the status word tell which.
    #[error("unmasked x87 floating-point exception")]
    X87Float,
    /// Bytes that are no instruction, or one that this processor does not have (#UD).
    #[error("illegal instruction `{text}` (bytes {})", hexadecimal(bytes))]
    IllegalInstruction {
        /// The instruction's bytes.
        bytes: Vec<u8>,
        /// Its disassembly in AT&T syntax.
        text: String,
    },
}

impl Fault {
    /// An address that is not canonical never gets as far as the page tables, so `instruction` raises another fault for it.
    pub(crate) fn refine(&mut self, instruction: &Instruction) {
        use Mnemonic::*;
        let &mut Fault::Memory(MemoryFault { address, access, .. }) = self else { return };
        if is_canonical(address) {
            return;
        }
        let has_memory_operand =
            instruction.operands.iter().any(|operand| matches!(operand.place, Place::Memory | Place::FarPointer));
        let through_stack = match (instruction.mnemonic, access) {
            (Push | Call, Access::Write) | (Pop, Access::Read) => true,
            (Ret | Retf | Iret | Iretd | Iretq | Leave | Enter | Pushf | Pushfq | Popf | Popfq, _) => true,
            _ => has_memory_operand && matches!(instruction.memory.base, Register::Rsp | Register::Rbp),
        };
        *self = if through_stack {
            Fault::StackSegment(address)
        } else {
            Fault::Protection(Violation::NotCanonical(address))
        };
    }
}

/// The causes of a general protection fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Violation {
    /// An address whose top 17 bits are not all equal.
    #[error("use of {0:#x}, which is not a valid address")]
    NotCanonical(u64),
    /// An operand that must be aligned is not.
    #[error("access at {0:#x}, which is not aligned as the instruction requires")]
    Misaligned(u64),
    /// An instruction that only a kernel may run.
    #[error("privileged instruction")]
    Privileged,
    /// A software interrupt that Linux does not offer.
    #[error("software interrupt {0:#x}, which programs cannot use")]
    Interrupt(u8),
    /// A selector other than the one that the segment register has.
    #[error("change of segment")]
    Segment,
    /// An instruction of more than 15 bytes.
    #[error("instruction is too long")]
    TooLong,
    /// A value with reserved bits set.
    #[error("reserved bits set in a control value")]
    ReservedBits,
}

fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" ")
}
