//! What is left of segmentation in a 64-bit Linux process. Each segment register keeps its selector,
//! so only transfers and loads that name that one succeed.

use super::system::change_flags;
use crate::Register::{FsBase, GsBase, Rsp};
use crate::x86::Cpu;
use crate::x86::instruction::{Instruction, Mnemonic, Place};
use crate::x86::ops::{Flag, Int, Machine, Step, Width};
use crate::x86::semantics::operands::{address, peek, push, read, write};
use crate::{Access, Fault, Violation};

/// The segment registers, by their encoding.
const CS: usize = 1;
pub const SS: usize = 2;
pub const FS: usize = 4;
pub const GS: usize = 5;

const SELECTORS: [u64; 6] = [0, 0x33, 0x2b, 0, 0, 0];

/// The selector, access rights and limit of each descriptor that Linux shows a process. The last one's
/// limit is the number of the processor.
const DESCRIPTORS: [(u64, u64, u64); 4] = [
    (0x23, 0xcf_fb00, 0xffff_ffff),
    (0x2b, 0xcf_f300, 0xffff_ffff),
    (0x33, 0xaf_fb00, 0xffff_ffff),
    (0x7b, 0x40_f500, 0),
];

fn require_selector(cpu: &mut impl Cpu, register: usize, selector: Int<u64>) -> Step {
    cpu.require(selector.to(Width::Word).equals(SELECTORS[register]), selector, |_| {
        Fault::Protection(Violation::Segment)
    })
}

fn load_selector(cpu: &mut impl Cpu, register: usize, selector: Int<u64>) -> Step {
    require_selector(cpu, register, selector)?;
    if register >= FS {
        cpu.registers()[[FsBase, GsBase][register - FS]] = 0;
    }
    Ok(())
}

pub fn read_register(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    if i.mnemonic == Mnemonic::Push {
        return push(cpu, cpu.constant(i.stack_width, SELECTORS[i.operands[0].number()]));
    }
    store_constant(cpu, i, SELECTORS[i.operands[1].number()])
}

pub fn write_register(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    let top = cpu.register(Rsp);
    let (selector, top) =
        if i.mnemonic == Mnemonic::Pop { peek(cpu, top, i.stack_width)? } else { (read(cpu, i, 1)?, top) };
    load_selector(cpu, i.operands[0].number(), selector)?;
    cpu.set_register(Rsp, top);
    Ok(())
}

/// An offset, followed in memory by a selector.
fn read_far_pointer(cpu: &mut impl Cpu, i: &Instruction, number: usize) -> Step<(Int<u64>, Int<u64>)> {
    let (start, width) = (address(cpu, i), Width::of_size(usize::from(i.operands[number].size) - 2));
    let (offset, rest) = peek(cpu, start, width)?;
    Ok((offset, cpu.load(rest, Width::Word, Access::Read)?))
}

pub fn load_far_pointer(cpu: &mut impl Cpu, i: &Instruction, register: usize) -> Step {
    let (offset, selector) = read_far_pointer(cpu, i, 1)?;
    load_selector(cpu, register, selector)?;
    write(cpu, i, 0, offset)
}

fn require_target(cpu: &mut impl Cpu, offset: Int<u64>, selector: Int<u64>) -> Step {
    require_selector(cpu, CS, selector)?;
    cpu.require_canonical(offset.to(Width::Qword))
}

pub fn far_jump_or_call(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    let (offset, selector) = read_far_pointer(cpu, i, 0)?;
    require_target(cpu, offset, selector)?;
    if i.mnemonic == Mnemonic::Call {
        let size = 2 * offset.width.bytes();
        let frame = u128::from(SELECTORS[CS]) << offset.width.bits() | u128::from(offset.like(i.next).bits);
        let top = cpu.register(Rsp) - size as u64;
        cpu.write(top.bits, &frame.to_le_bytes()[..size])?;
        cpu.set_register(Rsp, top);
    }
    cpu.jump(offset);
    Ok(())
}

/// `retf` pops an offset and a selector. `iret` goes on with the flags and the stack.
pub fn far_return(cpu: &mut impl Cpu, i: &Instruction, restores_all: bool) -> Step {
    let top = cpu.register(Rsp);
    let (offset, top) = peek(cpu, top, i.stack_width)?;
    let (selector, top) = peek(cpu, top, i.stack_width)?;
    if !restores_all {
        require_target(cpu, offset, selector)?;
        cpu.set_register(Rsp, top + i.immediate);
        cpu.jump(offset);
        return Ok(());
    }
    let (flags, top) = peek(cpu, top, i.stack_width)?;
    let (stack, top) = peek(cpu, top, i.stack_width)?;
    let (stack_selector, _) = peek(cpu, top, i.stack_width)?;
    require_target(cpu, offset, selector)?;
    require_selector(cpu, SS, stack_selector)?;
    cpu.set_register(Rsp, stack.to(Width::Qword));
    cpu.jump(offset);
    change_flags(cpu, flags)
}

/// `lar`, `lsl`, `verr` and `verw` set the zero flag if the selector names a suitable descriptor.
pub fn inspect(cpu: &mut impl Cpu, i: &Instruction) -> Step {
    let selector = read(cpu, i, usize::from(i.operands[1].place != Place::Absent))?.to(Width::Word).bits | 3;
    let is_suitable = |known: u64| known == selector && (i.mnemonic != Mnemonic::Verw || known == SELECTORS[SS]);
    let found = DESCRIPTORS.into_iter().find(|&(known, ..)| is_suitable(known));
    match (i.mnemonic, found) {
        (Mnemonic::Lar, Some((_, value, _))) | (Mnemonic::Lsl, Some((.., value))) => store_constant(cpu, i, value)?,
        _ => {}
    }
    cpu.registers().flags.set(Flag::Zero, found.is_some());
    Ok(())
}

pub fn store_constant(cpu: &mut impl Cpu, i: &Instruction, value: u64) -> Step {
    write(cpu, i, 0, cpu.constant(i.operands[0].width, value))
}

/// `sgdt` and `sidt` give the made-up tables that Linux shows instead of its real ones.
pub fn store_table(cpu: &mut impl Cpu, i: &Instruction, base: u64) -> Step {
    let address = address(cpu, i).bits;
    cpu.write(address, &(u128::from(base) << 16).to_le_bytes()[..10])
}
