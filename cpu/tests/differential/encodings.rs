//! Every encoding of the supported instruction sets, taken from `iced-x86`'s tables so that none is forgotten.

use iced_x86::{Code, Decoder, EncodingKind, Instruction, MandatoryPrefix, Mnemonic, OpCodeTableKind, Register};

use crate::case::{CODE, DATA};
use crate::random::Random;

/// The encodings of x86-64-v3, ADX, AES and `pclmulqdq` that a user program can run.
pub fn all() -> impl Iterator<Item = Code> {
    use iced_x86::CpuidFeature::*;
    #[rustfmt::skip]
    const SETS: &[iced_x86::CpuidFeature] = &[
        INTEL8086, INTEL186, INTEL286, INTEL386, INTEL486, X64, CPUID, TSC, RDTSCP, SYSCALL, CMOV, CX8, CLFSH, PAUSE,
        MULTIBYTENOP, PREFETCHW, FPU, FPU287, FPU387, MMX, FXSR, SSE, SSE2, SSE3, SSSE3, SSE4_1, SSE4_2, POPCNT,
        CMPXCHG16B, AVX, AVX2, FMA, F16C, BMI1, BMI2, LZCNT, MOVBE, ADX, AES, PCLMULQDQ, XSAVE,
    ];
    Code::values().filter(|code| {
        let info = code.op_code();
        // `fstsw` and its like are two instructions, the first of them `wait`.
        let is_one_instruction = info.is_instruction() && !info.fwait();
        is_one_instruction
            && info.mode64()
            && info.intel_decoder64()
            && info.decoder_option() == 0
            && !info.is_privileged()
            && code.cpuid_features().iter().all(|feature| SETS.contains(feature))
    })
}

/// Encodings whose results depend on the machine, or that would harm the process running the test.
pub fn cannot_run_natively(code: Code) -> bool {
    use Mnemonic::*;
    let loads_segment = matches!(code, Code::Mov_Sreg_rm16 | Code::Mov_Sreg_r32m16 | Code::Mov_Sreg_r64m16)
        || matches!(code, Code::Popw_FS | Code::Popq_FS | Code::Popw_GS | Code::Popq_GS);
    let is_wide_far_pointer = matches!(code, Code::Call_m1664 | Code::Jmp_m1664 | Code::Lss_r64_m1664);
    let is_register_prefetch = code.mnemonic() == Reservednop && code.op_code().op_code() == 0x0d;
    let depends_on_vendor = is_wide_far_pointer || is_register_prefetch || code == Code::Movsxd_r16_rm16;
    let asks_the_machine = matches!(code.mnemonic(), Cpuid | Rdtsc | Rdtscp | Xgetbv | Sgdt | Sidt | Sldt | Str | Smsw);
    loads_segment || depends_on_vendor || asks_the_machine || matches!(code.mnemonic(), Syscall | Int | Lfs | Lgs)
}

pub struct Encoded {
    pub bytes: Vec<u8>,
    pub instruction: Instruction,
}

/// An instance of `code` with random operands, which are in memory if `in_memory` and it has such a form.
pub fn encode(code: Code, in_memory: bool, random: &mut Random) -> Option<Encoded> {
    (0..3000).find_map(|attempt| {
        let mut bytes = guess(code, if attempt < 200 { in_memory } else { random.one_in(2) }, random);
        let mut decoder = Decoder::with_ip(64, &bytes, CODE, 0);
        let instruction = decoder.decode();
        let offsets = decoder.get_constant_offsets(&instruction);
        let jumps_into_itself = (CODE..instruction.next_ip()).contains(&instruction.near_branch_target());
        if instruction.code() != code || jumps_into_itself || is_overconstrained(&instruction) {
            return None;
        }
        bytes.truncate(instruction.len());
        // An address without a base register can only be aimed through its displacement.
        if offsets.has_displacement()
            && matches!(instruction.memory_base(), Register::None | Register::RIP | Register::EIP)
        {
            let origin = if instruction.is_ip_rel_memory_operand() { instruction.next_ip() } else { 0 };
            let displacement = (DATA + 64 * random.below(32)).wrapping_sub(origin).to_le_bytes();
            let size = offsets.displacement_size();
            bytes[offsets.displacement_offset()..][..size].copy_from_slice(&displacement[..size]);
        }
        Some(Encoded { instruction: Decoder::with_ip(64, &bytes, CODE, 0).decode(), bytes })
    })
}

/// Whether aiming the memory operand would spoil the registers that say what to save or restore.
fn is_overconstrained(instruction: &Instruction) -> bool {
    let is_selector = |register: Register| matches!(register.full_register(), Register::RAX | Register::RDX);
    instruction.is_save_restore_instruction()
        && (is_selector(instruction.memory_base()) || is_selector(instruction.memory_index()))
}

/// The right prefixes and opcode, followed by random bytes.
fn guess(code: Code, in_memory: bool, random: &mut Random) -> Vec<u8> {
    let info = code.op_code();
    let prefix = [MandatoryPrefix::P66, MandatoryPrefix::PF3, MandatoryPrefix::PF2]
        .iter()
        .position(|&p| p == info.mandatory_prefix());
    let table =
        [OpCodeTableKind::T0F, OpCodeTableKind::T0F38, OpCodeTableKind::T0F3A].iter().position(|&t| t == info.table());
    let mut bytes = Vec::new();
    let mut add_if = |condition: bool, byte: u8| bytes.extend(condition.then_some(byte));
    add_if(info.address_size() == 32 || random.one_in(8), 0x67);
    add_if(info.can_use_lock_prefix() && in_memory && random.one_in(4), 0xf0);
    add_if(
        code.is_string_instruction() && !random.one_in(4),
        if info.can_use_repne_prefix() { random.pick(&[0xf2, 0xf3]) } else { 0xf3 },
    );
    if info.encoding() == EncodingKind::VEX {
        let second_source = if random.one_in(3) { 15 } else { random.below(16) as u8 };
        let length = if info.is_lig() { random.below(2) as u8 } else { info.l() as u8 };
        let wide = if info.is_wig() { random.below(2) as u8 } else { info.w() as u8 };
        bytes.extend([0xc4, (random.below(8) as u8) << 5 | table.map_or(0, |table| table as u8 + 1)]);
        bytes.push(wide << 7 | second_source << 3 | length << 2 | prefix.map_or(0, |prefix| prefix as u8 + 1));
    } else {
        add_if(info.operand_size() == 16, 0x66);
        bytes.extend(prefix.map(|prefix| [0x66, 0xf3, 0xf2][prefix]));
        // Processors disagree on whether `pause` with a REX prefix is an exchange.
        if random.one_in(2) && code != Code::Pause {
            bytes.push(0x40 | u8::from(info.operand_size() == 64) << 3 | random.below(8) as u8);
        }
        bytes.extend(table.map_or(&[][..], |table| [&[0x0f][..], &[0x0f, 0x38], &[0x0f, 0x3a]][table]));
    }
    bytes.extend(&info.op_code().to_be_bytes()[4 - info.op_code_len() as usize..]);
    if random.one_in(2) {
        // Some opcodes have a register in their low bits.
        *bytes.last_mut().unwrap() |= random.below(8) as u8;
    }
    let mode = if in_memory { random.below(3) as u8 } else { 3 };
    let group = if info.is_group() { info.group_index() as u8 } else { random.below(8) as u8 };
    let register = if info.is_rm_group() { info.rm_group_index() as u8 } else { random.below(8) as u8 };
    if !random.one_in(4) {
        bytes.push(mode << 6 | group << 3 | register);
    }
    bytes.extend([random.integer(), random.integer()].into_iter().flat_map(u64::to_le_bytes));
    bytes
}
