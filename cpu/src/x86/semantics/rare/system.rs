//! Instructions that deal with the processor itself, or leave it for the kernel.

use crate::Register::{R11, Rax, Rbx, Rcx, Rdx, Rsp};
use crate::x86::Cpu;
use crate::x86::instruction::{Instruction, Mnemonic};
use crate::x86::ops::{Flag, Int, Machine, Step};
use crate::x86::registers::extended::part;
use crate::x86::registers::flags::{DIRECTION, TRAP};
use crate::x86::semantics::operands::{address, peek, push};
use crate::{Access, Fault, Stop, Violation};

pub fn system_call(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    cpu.registers()[Rcx] = i.next;
    cpu.registers()[R11] = cpu.registers().rflags();
    cpu.stop(Stop::Syscall)
}

pub fn interrupt(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    match (i.mnemonic, i.immediate) {
        (Mnemonic::Int1, _) => cpu.stop(Stop::SingleStep),
        (Mnemonic::Int3, _) | (_, 3) => cpu.stop(Stop::Breakpoint),
        (_, 0x80) => cpu.stop(Stop::LegacySyscall),
        (_, vector) => cpu.fault(Fault::Protection(Violation::Interrupt(vector as u8))),
    }
}

pub fn identify(cpu: &mut impl Cpu, _: &Instruction) -> Step {
    let answer = cpu.level().cpuid(cpu.registers()[Rax] as u32, cpu.registers()[Rcx] as u32);
    for (register, value) in [Rax, Rbx, Rcx, Rdx].into_iter().zip(answer) {
        cpu.registers()[register] = value.into();
    }
    Ok(())
}

pub fn read_clock(cpu: &mut impl Cpu, _: &Instruction) -> Step {
    let clock = cpu.clock();
    (cpu.registers()[Rdx], cpu.registers()[Rax]) = (clock >> 32, clock & 0xffff_ffff);
    Ok(())
}

pub fn read_clock_and_processor(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    cpu.registers()[Rcx] = 0;
    read_clock(cpu, i)
}

pub fn read_enabled_state(cpu: &mut impl Cpu, _: &Instruction) -> Step {
    if cpu.registers()[Rcx] as u32 != 0 {
        return cpu.fault(Fault::Protection(Violation::ReservedBits));
    }
    (cpu.registers()[Rdx], cpu.registers()[Rax]) = (0, part::ALL.into());
    Ok(())
}

pub fn flush_line(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    let address = address(cpu, i);
    cpu.check(address.bits, 1, Access::Read)
}

pub fn push_flags(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    let flags = cpu.registers().rflags();
    push(cpu, cpu.constant(i.stack_width, flags))
}

pub fn pop_flags(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    let top = cpu.register(Rsp);
    let (flags, top) = peek(cpu, top, i.stack_width)?;
    cpu.set_register(Rsp, top);
    change_flags(cpu, flags)
}

pub fn change_flags(cpu: &mut impl Cpu, flags: Int<u64>) -> Step {
    let kept = cpu.registers().rflags() & !flags.width.mask();
    cpu.registers().set_rflags(kept | flags.bits);
    if cpu.registers().flags.control & TRAP != 0 { cpu.note_trap_flag() } else { Ok(()) }
}

pub fn load_flags(cpu: &mut impl Cpu, _: &Instruction) -> Step {
    cpu.registers()[Rax] = cpu.registers()[Rax] & !0xff00 | (cpu.registers().rflags() & 0xff) << 8;
    Ok(())
}

pub fn store_flags(cpu: &mut impl Cpu, _: &Instruction) -> Step {
    let status = cpu.registers().rflags() & Flag::Overflow.mask() | cpu.registers()[Rax] >> 8 & 0xff;
    cpu.registers().flags.set_status(status);
    Ok(())
}

pub fn set_direction(cpu: &mut impl Cpu, _: &Instruction, direction: u32) -> Step {
    cpu.registers().flags.control = cpu.registers().flags.control & !DIRECTION | direction;
    Ok(())
}
