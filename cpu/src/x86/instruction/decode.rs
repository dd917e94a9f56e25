//! Turns bytes into [`Instruction`]s, with `iced-x86` doing the hard part.

use iced_x86::{self as iced, Code, DecoderError, DecoderOptions, FlowControl, Formatter, Mnemonic, OpKind};

use super::{Address, Instruction, Level, Operand, Place, Repeat};
use crate::x86::ops::{Condition, Width};
use crate::{BranchKind, Fault, Register, Violation};

/// The most bytes that one instruction can have.
pub const MAX_LENGTH: usize = 15;

pub struct Decoder<'a> {
    inner: iced::Decoder<'a>,
    raw: iced::Instruction,
    bytes: &'a [u8],
    level: Level,
}

impl<'a> Decoder<'a> {
    pub fn new(bytes: &'a [u8], address: u64, level: Level) -> Self {
        // Without these features, the prefixes of `tzcnt` and `lzcnt` are ignored, leaving `bsf` and `bsr`.
        let options = if level < Level::V3 { DecoderOptions::NO_MPFX_0FBC | DecoderOptions::NO_MPFX_0FBD } else { 0 };
        Self { inner: iced::Decoder::with_ip(64, bytes, address, options), raw: iced::Instruction::new(), bytes, level }
    }

    /// Decodes the next instruction. `Err(None)` means that the bytes end inside it.
    ///
    /// It is written in place, since the host stalls when it copies what it has just stored field by field.
    pub fn next(&mut self, instruction: &mut Instruction) -> Result<(), Option<Fault>> {
        self.inner.decode_out(&mut self.raw);
        if self.inner.last_error() == DecoderError::NoMoreBytes {
            return Err(None);
        }
        if is_privileged(&self.raw) {
            return Err(Some(Fault::Protection(Violation::Privileged)));
        }
        if self.raw.is_invalid() || !self.level.has(&self.raw) {
            return Err(Some(self.illegal()));
        }
        convert(&self.raw, instruction);
        Ok(())
    }

    /// The fault for the latest instruction, if it does not exist.
    pub fn illegal(&self) -> Fault {
        let bytes = &self.bytes[self.inner.position() - self.raw.len()..];
        let raw = iced::Decoder::with_ip(64, bytes, self.raw.ip(), DecoderOptions::NONE).decode();
        let mut text = String::new();
        iced::GasFormatter::new().format(&raw, &mut text);
        Fault::IllegalInstruction { bytes: bytes[..raw.len()].to_vec(), text }
    }
}

fn is_privileged(raw: &iced::Instruction) -> bool {
    use iced::CpuidFeature::{SEV_SNP, SVM, VMX};
    raw.is_privileged() && !raw.cpuid_features().iter().any(|feature| matches!(feature, VMX | SVM | SEV_SNP))
}

fn convert(raw: &iced::Instruction, instruction: &mut Instruction) {
    *instruction = Instruction {
        next: raw.next_ip(),
        immediate: 0,
        memory: address(raw),
        mnemonic: mnemonic(raw),
        operands: [Operand::ABSENT; 4],
        length: raw.len() as u8,
        condition: Condition::ALL[(raw.condition_code() as usize).saturating_sub(1)],
        repeat: match raw.is_string_instruction() {
            true if raw.has_repne_prefix() => Repeat::WhileNotEqual,
            true if raw.has_repe_prefix() => Repeat::WhileEqual,
            _ => Repeat::Once,
        },
        vex: raw.encoding() == iced::EncodingKind::VEX,
        uses_mmx: false,
        is_locked: raw.has_lock_prefix() || raw.mnemonic() == Mnemonic::Mfence,
        branch: branch_kind(raw),
        stack_width: match raw.code() {
            Code::Leavew | Code::Enterw_imm16_imm8 | Code::Retfw | Code::Retfw_imm16 | Code::Iretw => Width::Word,
            Code::Retfd | Code::Retfd_imm16 | Code::Iretd => Width::Dword,
            Code::Enterq_imm16_imm8 | Code::Retfq | Code::Retfq_imm16 => Width::Qword,
            _ => Width::of_size(raw.stack_pointer_increment().unsigned_abs() as usize),
        },
    };
    for number in 0..raw.op_count().min(4) {
        let (place, register, size) = match raw.op_kind(number) {
            OpKind::Register => register_operand(raw.op_register(number)),
            OpKind::NearBranch64 => {
                instruction.immediate = raw.near_branch64();
                (Place::Immediate, Register::Rax, 8)
            }
            OpKind::Immediate8_2nd => {
                instruction.immediate |= u64::from(raw.immediate8_2nd()) << 16;
                (Place::Immediate, Register::Rax, 1)
            }
            kind => match raw.try_immediate(number) {
                Ok(value) => {
                    instruction.immediate = value;
                    (Place::Immediate, Register::Rax, immediate_size(kind))
                }
                Err(_) if is_far(raw) => (Place::FarPointer, Register::Rax, raw.memory_size().size()),
                Err(_) => (Place::Memory, Register::Rax, raw.memory_size().size()),
            },
        };
        let operand = Operand { place, register, size: size.min(255) as u8, width: Width::of_size(size) };
        instruction.operands[number as usize] = operand;
        instruction.uses_mmx |= place == Place::Mmx;
        instruction.is_locked |= place == Place::Memory && instruction.mnemonic == Mnemonic::Xchg;
    }
}

/// One mnemonic stands for each string instruction, and `movsd` and `cmpsd` are left to SSE.
fn mnemonic(raw: &iced::Instruction) -> Mnemonic {
    use Mnemonic::*;
    match raw.mnemonic() {
        Movsw | Movsd | Movsq if raw.is_string_instruction() => Movsb,
        Cmpsw | Cmpsd | Cmpsq if raw.is_string_instruction() => Cmpsb,
        Stosw | Stosd | Stosq => Stosb,
        Lodsw | Lodsd | Lodsq => Lodsb,
        Scasw | Scasd | Scasq => Scasb,
        other => other,
    }
}

fn immediate_size(kind: OpKind) -> usize {
    match kind {
        OpKind::Immediate8 => 1,
        OpKind::Immediate16 | OpKind::Immediate8to16 => 2,
        OpKind::Immediate32 | OpKind::Immediate8to32 => 4,
        _ => 8,
    }
}

fn register_operand(register: iced::Register) -> (Place, Register, usize) {
    let place = match register {
        iced::Register::AH | iced::Register::CH | iced::Register::DH | iced::Register::BH => Place::HighByte,
        _ if register.is_gpr() => Place::Register,
        _ if register.is_mm() => Place::Mmx,
        _ if register.is_st() => Place::X87,
        _ if register.is_segment_register() => Place::Segment,
        _ => Place::Vector,
    };
    (place, same_number(register), register.size())
}

fn same_number(register: iced::Register) -> Register {
    match register {
        iced::Register::None | iced::Register::RIP | iced::Register::EIP => Register::Zero,
        _ => Register::GENERAL[register.full_register().number() % 16],
    }
}

fn address(raw: &iced::Instruction) -> Address {
    use Mnemonic::*;
    use OpKind::{MemoryESEDI, MemorySegEDI, MemorySegESI};
    let is_narrow = |register: iced::Register| register.is_gpr32() || register == iced::Register::EIP;
    let narrow_string = raw.op_kinds().any(|kind| matches!(kind, MemorySegESI | MemorySegEDI | MemoryESEDI));
    let narrow_count = matches!(
        raw.code(),
        Code::Loop_rel8_64_ECX | Code::Loope_rel8_64_ECX | Code::Loopne_rel8_64_ECX | Code::Jecxz_rel8_64
    );
    Address {
        displacement: raw.memory_displacement64(),
        segment: match raw.segment_prefix() {
            iced::Register::FS if raw.mnemonic() != Lea => Register::FsBase,
            iced::Register::GS if raw.mnemonic() != Lea => Register::GsBase,
            _ => Register::Zero,
        },
        base: same_number(raw.memory_base()),
        index: same_number(raw.memory_index()),
        scale: raw.memory_index_scale().ilog2() as u8,
        narrow: is_narrow(raw.memory_base()) || is_narrow(raw.memory_index()) || narrow_string || narrow_count,
        wide_index: raw.memory_index().is_ymm(),
        aligned: match raw.mnemonic() {
            Vmovaps | Vmovapd | Vmovdqa | Vmovntps | Vmovntpd | Vmovntdq | Vmovntdqa => true,
            Movups | Movupd | Movdqu | Lddqu | Maskmovdqu => false,
            Pcmpestri | Pcmpestri64 | Pcmpestrm | Pcmpestrm64 | Pcmpistri | Pcmpistrm => false,
            _ => raw.memory_size().size() == 16 && raw.encoding() == iced::EncodingKind::Legacy,
        },
    }
}

fn is_far(raw: &iced::Instruction) -> bool {
    let returns = raw.flow_control() == FlowControl::Return && raw.mnemonic() != Mnemonic::Ret;
    returns || raw.is_call_far_indirect() || raw.is_jmp_far_indirect()
}

fn branch_kind(raw: &iced::Instruction) -> Option<BranchKind> {
    match raw.flow_control() {
        _ if is_far(raw) => None,
        FlowControl::ConditionalBranch => Some(BranchKind::Conditional),
        FlowControl::UnconditionalBranch => Some(BranchKind::Jump),
        FlowControl::IndirectBranch => Some(BranchKind::IndirectJump),
        FlowControl::Call if raw.is_call_near() => Some(BranchKind::Call),
        FlowControl::IndirectCall => Some(BranchKind::IndirectCall),
        FlowControl::Return => Some(BranchKind::Return),
        _ => None,
    }
}
