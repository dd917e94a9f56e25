//! Which bits of a result the manuals define. Only those are compared with a real processor.

use iced_x86::Mnemonic::*;
use iced_x86::{Instruction, OpKind, RflagsBits};
use mini64_cpu::Register;

use crate::case::{DATA, Ending, State, general};

const X87_STATUS: usize = 2;
const C1: u8 = 0b10;
const X87_STACK: usize = 32;

pub fn is_estimate(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Rcpps | Rcpss | Rsqrtps | Rsqrtss | Vrcpps | Vrcpss | Vrsqrtps | Vrsqrtss)
}

pub fn is_transcendental(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), F2xm1 | Fyl2x | Fyl2xp1 | Fpatan | Fptan | Fsin | Fcos | Fsincos)
}

/// Clears whatever is undefined or approximate in the result of running `instruction` from `before`.
pub fn keep_defined(
    instruction: &Instruction,
    before: &State,
    (mut state, mut ending): (State, Ending),
) -> (State, Ending) {
    let mut image = state.registers.extended_state();
    let undefined = instruction.rflags_undefined();
    let bits_of = |names: &[(u32, u64)]| {
        names.iter().filter(|(name, _)| undefined & name != 0).map(|(_, bit)| 1 << bit).sum::<u64>()
    };
    use RflagsBits as F;
    let mut flags = bits_of(&[(F::CF, 0), (F::PF, 2), (F::AF, 4), (F::ZF, 6), (F::SF, 7), (F::OF, 11)]);
    image[X87_STATUS + 1] &= !bits_of(&[(F::C0, 0), (F::C1, 1), (F::C2, 2), (F::C3, 6)]) as u8;
    let operand = before.address(instruction).map(|address| address.wrapping_sub(DATA) as usize);
    let mut clear_operand = |from: usize, to: usize| {
        (from..to)
            .filter_map(|at| operand?.checked_add(at))
            .for_each(|at| state.data.get_mut(at).map_or((), |byte| *byte = 0));
    };
    let has_faulted = !matches!(ending, Ending::Trap | Ending::Illegal);
    match instruction.mnemonic() {
        // Which of several bad places is reported, and how much was done before.
        Fnstenv | Fldenv | Fnsave | Frstor | Fxsave | Fxsave64 | Fxrstor | Fxrstor64 | Xsave | Xsave64 | Xrstor
        | Xrstor64 | Call | Lss | Retf | Iret | Iretd | Iretq
            if has_faulted =>
        {
            (state.data, ending) = (before.data.clone(), Ending::ProtectionFault);
        }
        _ if has_faulted && instruction.is_vsib() => clear_vector(&mut image, instruction.op2_register()),
        _ if is_outside_domain(instruction, before) => return (before.clone(), Ending::Trap),
        Fcomi | Fcomip | Fucomi | Fucomip => image[X87_STATUS + 1] &= !C1,
        Shld | Shrd if instruction.op_register(1).is_gpr16() && shift_count(instruction, before) > 16 => {
            flags = 0x8d5;
            clear_operand(0, 2);
            general(instruction.op0_register()).into_iter().for_each(|register| state.registers[register] = 0);
        }
        // The addresses of the last x87 instruction and operand, and the processor's mask for `mxcsr`.
        Fnstenv | Fnsave => {
            let field = instruction.memory_size().size() % 80 / 7;
            clear_operand(3 * field, 7 * field);
        }
        Fxsave | Fxsave64 | Xsave | Xsave64 => {
            clear_operand(6, 24);
            clear_operand(28, 32);
        }
        _ if is_estimate(instruction) => clear_vector(&mut image, instruction.op0_register()),
        _ if is_transcendental(instruction) => {
            image[X87_STACK..][..32].fill(0);
            // Whether it was rounded up, and whether an exact result counts as inexact.
            image[X87_STATUS + 1] &= !C1;
            image[X87_STATUS] &= !0x30;
        }
        _ => {}
    }
    assert!(state.registers.set_extended_state(&image));
    state.registers.set_rflags(state.registers.rflags() & !flags);
    (state, ending)
}

fn clear_vector(image: &mut [u8], register: iced_x86::Register) {
    [160, 576].into_iter().for_each(|at| image[at + 16 * register.number()..][..16].fill(0));
}

pub fn stack_register(state: &State, depth: usize) -> u128 {
    u128::from_le_bytes(state.registers.extended_state().as_chunks().0[X87_STACK / 16 + depth])
}

/// `f2xm1` is defined from -1 to 1, and `fyl2xp1` to about 0.29 either side of zero.
pub fn is_outside_domain(instruction: &Instruction, before: &State) -> bool {
    let limit = match instruction.mnemonic() {
        F2xm1 => 0x3fff_8000,
        Fyl2xp1 => 0x3ffd_95f6,
        _ => return false,
    };
    stack_register(before, 0) & !(1 << 79) > limit << 48
}

fn shift_count(instruction: &Instruction, before: &State) -> u64 {
    31 & if instruction.op2_kind() == OpKind::Register {
        before.registers[Register::Rcx]
    } else {
        instruction.immediate(2)
    }
}
