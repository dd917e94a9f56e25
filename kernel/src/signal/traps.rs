//! Turns the processor's exceptions into the signals that Linux sends for them.

use mini64_cpu::{Access, Fault, MemoryFault, PAGE_SIZE, Register, Registers, Stop};
use mini64_loader::STACK_LABEL;

use super::frame::Trap;
use super::{Info, Signal};
use crate::kernel::Kernel;

// Values of `si_code`.
const SEGV_MAPERR: i32 = 1;
const SEGV_ACCERR: i32 = 2;
const BUS_ADRERR: i32 = 2;
const FPE_INTDIV: i32 = 1;
const ILL_ILLOPN: i32 = 2;
const TRAP_TRACE: i32 = 2;

impl Kernel {
    pub fn take_trap(&mut self, stop: Stop) {
        if let Stop::Fault(Fault::Memory(fault)) = stop
            && self.is_past_end(fault.address, fault.access)
        {
            return self.fault_past_end(fault);
        }
        let registers = &self.thread().registers;
        let (rip, mut trap) = (registers.rip, Trap::default());
        // The exception's number, the signal, its code, and the address that goes with it.
        let (number, signal, code, address) = match &stop {
            Stop::Fault(Fault::Divide) => (0, Signal::SIGFPE, FPE_INTDIV, rip),
            Stop::SingleStep => (1, Signal::SIGTRAP, TRAP_TRACE, rip),
            Stop::Breakpoint => (3, Signal::SIGTRAP, Info::SI_KERNEL, 0),
            Stop::Fault(Fault::IllegalInstruction { .. }) => (6, Signal::SIGILL, ILL_ILLOPN, rip),
            Stop::Fault(Fault::StackSegment(_)) => (12, Signal::SIGBUS, Info::SI_KERNEL, 0),
            Stop::Fault(Fault::Protection(_)) => (13, Signal::SIGSEGV, Info::SI_KERNEL, 0),
            Stop::Fault(Fault::Memory(fault)) => {
                (trap.error, trap.address) = (page_fault_code(fault), fault.address);
                (14, Signal::SIGSEGV, if fault.mapped { SEGV_ACCERR } else { SEGV_MAPERR }, fault.address)
            }
            Stop::Fault(Fault::X87Float) => (16, Signal::SIGFPE, x87_code(registers), rip),
            Stop::Fault(Fault::SimdFloat) => {
                (19, Signal::SIGFPE, float_code(registers.mxcsr, registers.mxcsr >> 7), rip)
            }
            Stop::BudgetSpent | Stop::Syscall | Stop::LegacySyscall | Stop::Marked | Stop::Watched => return,
        };
        let cause = match stop {
            Stop::Fault(Fault::Memory(fault)) if self.is_stack_overflow(&fault) => format!("stack overflow: {fault}"),
            Stop::Fault(fault) => fault.to_string(),
            Stop::Breakpoint => "breakpoint instruction".into(),
            _ => "single step".into(),
        };
        self.force(Info { signal, code, details: [address, 0] }, Trap { number, ..trap }, cause);
    }

    /// If the file has grown meanwhile there is no signal, and the instruction runs again.
    fn fault_past_end(&mut self, MemoryFault { address, access, .. }: MemoryFault) {
        if !self.has_grown_to(address) {
            let error = page_fault_code(&MemoryFault { address, access, mapped: false });
            let info = Info { signal: Signal::SIGBUS, code: BUS_ADRERR, details: [address, 0] };
            let cause = format!("access at {address:#x}, which is past the end of the mapped file");
            self.force(info, Trap { number: 14, error, address }, cause);
        }
    }

    /// Whether the access was next to the stack pointer, and that has run off the stack's lower end.
    fn is_stack_overflow(&self, fault: &MemoryFault) -> bool {
        const LARGEST_FRAME: u64 = 64 << 20;
        let mut above = self.memory().space.regions_in(fault.address..fault.address.saturating_add(LARGEST_FRAME));
        let is_in_frame = fault.address.saturating_add(PAGE_SIZE) >= self.thread().registers[Register::Rsp];
        !fault.mapped && is_in_frame && above.next().is_some_and(|region| &*region.label == STACK_LABEL)
    }
}

/// The bits that the processor pushes: present, write, user mode, instruction fetch.
fn page_fault_code(fault: &MemoryFault) -> u64 {
    match fault.access {
        Access::Read => 0x4,
        Access::Write => 0x6 | u64::from(fault.mapped),
        Access::Execute => 0x14 | u64::from(fault.mapped),
    }
}

fn x87_code(registers: &Registers) -> i32 {
    let [control, _, status, ..] = registers.extended_state();
    float_code(status.into(), control.into())
}

/// The code for the gravest exception that is raised and not masked.
fn float_code(raised: u32, masked: u32) -> i32 {
    // Invalid, division by zero, overflow, underflow or denormal, inexact.
    let codes = [(0x01, 7), (0x04, 3), (0x08, 4), (0x12, 5), (0x20, 6)];
    codes.into_iter().find(|(bits, _)| raised & !masked & bits != 0).map_or(0, |(_, code)| code)
}
