//! Reads the guest's machine code.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Formatter, GasFormatter, Instruction, IntelFormatter, OpKind};
use mini64_cpu::{AddressSpace, PAGE_SIZE, Register, Registers};

const LONGEST_INSTRUCTION: u64 = 15;
/// Bounds the work for a symbol with an absurd size.
const LONGEST_FUNCTION: u64 = 1 << 20;

/// How assembly language is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Syntax {
    /// As gcc and gdb write it: `mov $0x1,%eax`.
    #[default]
    Att,
    /// As Intel's manuals do: `mov eax,0x1`.
    Intel,
}

/// The bytes of `range`, up to the first page that is not mapped.
pub(crate) fn readable_bytes(memory: &AddressSpace, range: Range<u64>) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut address = range.start;
    while address < range.end {
        let mut page = vec![0; (PAGE_SIZE - address % PAGE_SIZE).min(range.end - address) as usize];
        if memory.peek(address, &mut page).is_err() {
            break;
        }
        address += page.len() as u64;
        bytes.append(&mut page);
    }
    bytes
}

pub(crate) fn decode_bytes(bytes: &[u8], address: u64) -> Vec<Instruction> {
    Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).into_iter().collect()
}

/// The instructions that start in `range`.
pub(crate) fn decode_range(memory: &AddressSpace, range: Range<u64>) -> Vec<Instruction> {
    let end = range.end.min(range.start.saturating_add(LONGEST_FUNCTION));
    let bytes = readable_bytes(memory, range.start..end.saturating_add(LONGEST_INSTRUCTION - 1));
    let decoder = Decoder::with_ip(64, &bytes, range.start, DecoderOptions::NONE);
    decoder.into_iter().take_while(|instruction| instruction.ip() < end).collect()
}

pub(crate) fn decode(memory: &AddressSpace, address: u64) -> Option<Instruction> {
    decode_range(memory, address..address.saturating_add(1)).pop()
}

/// A call that would return to `address`. Instructions cannot be read backwards, so this tries each length.
pub(crate) fn call_before(memory: &AddressSpace, address: u64) -> Option<Instruction> {
    let candidates =
        [5, 6, 2, 3, 4, 7, 8].into_iter().filter_map(|length| decode(memory, address.checked_sub(length)?));
    candidates.into_iter().find(|instruction| is_call(instruction) && instruction.next_ip() == address)
}

pub(crate) fn is_call(instruction: &Instruction) -> bool {
    instruction.is_call_near() || instruction.is_call_near_indirect()
}

pub(crate) fn is_return(instruction: &Instruction) -> bool {
    instruction.flow_control() == FlowControl::Return
}

/// Where a direct jump or call goes.
pub(crate) fn target(instruction: &Instruction) -> Option<u64> {
    (instruction.op0_kind() == OpKind::NearBranch64).then(|| instruction.near_branch_target())
}

pub(crate) fn has_memory_operand(instruction: &Instruction) -> bool {
    instruction.op_kinds().any(|kind| kind == OpKind::Memory)
}

/// Whether it fetches the stack protector's secret, which the C library keeps at `%fs:0x28`.
pub(crate) fn loads_canary(instruction: &Instruction) -> bool {
    instruction.mnemonic() == iced_x86::Mnemonic::Mov
        && instruction.segment_prefix() == iced_x86::Register::FS
        && instruction.memory_displacement64() == 0x28
}

/// The 64-bit register of which `part` is a part.
pub(crate) fn general_register(part: iced_x86::Register) -> Option<Register> {
    part.is_gpr().then(|| Register::GENERAL[part.full_register().number()])
}

/// The address of an instruction's memory operand.
pub(crate) fn operand_address(instruction: &Instruction, registers: &Registers) -> Option<u64> {
    let operand = instruction.op_kinds().position(|kind| kind == OpKind::Memory)?;
    instruction.virtual_address(operand as u32, 0, |register, _, _| match register {
        iced_x86::Register::FS => Some(registers[Register::FsBase]),
        _ => Some(general_register(register).map_or(0, |register| registers[register])),
    })
}

pub(crate) fn format(instruction: &Instruction, syntax: Syntax) -> String {
    let mut formatter: Box<dyn Formatter> = match syntax {
        Syntax::Att => Box::new(GasFormatter::new()),
        Syntax::Intel => Box::new(IntelFormatter::new()),
    };
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_rip_relative_addresses(true);
    let mut text = String::new();
    formatter.format(instruction, &mut text);
    text
}
