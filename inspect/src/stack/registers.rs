//! Registers as DWARF numbers them, and what the calling convention says about them.

use mini64_cpu::Register;

pub const RBP: u16 = 6;
pub const RSP: u16 = 7;
pub const RETURN_ADDRESS: u16 = 16;
pub const FIRST_VECTOR: u16 = 17;

/// By number.
#[rustfmt::skip]
pub const GENERAL: [Register; 16] = {
    use Register::*;
    [Rax, Rdx, Rcx, Rbx, Rsi, Rdi, Rbp, Rsp, R8, R9, R10, R11, R12, R13, R14, R15]
};

/// Where the first six integers and pointers are passed.
pub const ARGUMENTS: [u16; 6] = [5, 4, 1, 2, 8, 9];

/// How many bytes below `rsp` a function may use without moving it.
pub const RED_ZONE: u64 = 128;

pub fn name(number: u16) -> String {
    match number {
        ..RETURN_ADDRESS => format!("{:?}", GENERAL[usize::from(number)]).to_lowercase(),
        RETURN_ADDRESS => "rip".into(),
        FIRST_VECTOR..33 => format!("xmm{}", number - FIRST_VECTOR),
        _ => format!("register {number}"),
    }
}

pub fn number(register: iced_x86::Register) -> Option<u16> {
    let register = crate::code::general_register(register)?;
    GENERAL.iter().position(|&other| other == register).map(|number| number as u16)
}

/// Whether a function must leave the register as its caller had it.
pub fn is_preserved(number: u16) -> bool {
    matches!(number, 3 | RBP | 12..=15)
}
