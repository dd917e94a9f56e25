//! Turns locations into the operands of instructions, and encodes instructions.

use iced_x86::{Code, Instruction, MemoryOperand, Register};

use super::{RAX, RDX, RESULT, X86_64};
use crate::jit::backend::Location;
use crate::x86::ops::Width::{self, Byte, Dword, Qword, Word};

/// `rbp` points this far into the context, so that its first 256 bytes have one-byte displacements.
pub const BIAS: i32 = 128;

#[derive(Clone, Copy, PartialEq)]
pub enum Operand {
    Register(Register),
    Memory(MemoryOperand),
    Immediate(i32),
}

pub fn register(number: u8, width: Width) -> Register {
    let first = match width {
        Byte if number < 4 => Register::AL,
        // `ah` to `bh` come in between.
        Byte => Register::AH,
        Word => Register::AX,
        Dword => Register::EAX,
        Qword => Register::RAX,
    };
    first + u32::from(number)
}

/// A general-purpose register.
pub fn gpr(number: u8, width: Width) -> Operand {
    Operand::Register(register(number, width))
}

pub fn xmm(number: u8) -> Operand {
    Operand::Register(Register::XMM0 + u32::from(number))
}

/// Memory at `base + (index << shift) + displacement`.
pub fn indexed(base: Option<u8>, index: Option<u8>, shift: u8, displacement: i32) -> Operand {
    let [base, index] = [base, index].map(|number| number.map_or(Register::None, |number| register(number, Qword)));
    // One lets the encoder choose the shortest.
    let size = if base == Register::None { 8 } else { u32::from(displacement != 0) };
    Operand::Memory(MemoryOperand::new(base, index, 1 << shift, displacement.into(), size, false, Register::None))
}

pub fn at(base: u8, displacement: i32) -> Operand {
    indexed(Some(base), None, 0, displacement)
}

/// Memory at this offset in the context.
pub fn field(offset: impl TryInto<i32, Error: std::fmt::Debug>) -> Operand {
    at(5, offset.try_into().expect("the context is small") - BIAS)
}

/// A constant as an immediate of an instruction of this width, if it can be one.
pub fn immediate(location: Location, width: Width) -> Option<Operand> {
    let Location::Constant(number) = location else { return None };
    i32::try_from(width.signed(number)).ok().map(Operand::Immediate)
}

/// Picks the instruction for 8, 16, 32 or 64 bits.
pub fn by_width(width: Width, codes: [Code; 4]) -> Code {
    codes[width.bytes().ilog2() as usize]
}

/// Picks the instruction for 32 or 64 bits.
pub fn by_size(width: Width, narrow: Code, wide: Code) -> Code {
    if width == Qword { wide } else { narrow }
}

pub fn vector_operand(location: Location) -> Operand {
    match location {
        Location::Vector(number) => xmm(number),
        Location::Memory(offset) => field(offset),
        _ => unreachable!("{location:?} holds no vector"),
    }
}

/// The register in which to make a result for this location.
pub fn target(result: Location) -> u8 {
    if let Location::Register(number) = result { number } else { RAX }
}

pub fn vector_target(result: Location) -> u8 {
    if let Location::Vector(number) = result { number } else { RESULT }
}

impl X86_64 {
    #[inline]
    pub(super) fn emit(&mut self, code: Code, operands: &[Operand]) {
        use Operand::{Immediate as I, Memory as M, Register as R};
        let instruction = match *operands {
            [] => Ok(Instruction::with(code)),
            [R(a)] => Instruction::with1(code, a),
            [M(a)] => Instruction::with1(code, a),
            [R(a), R(b)] => Instruction::with2(code, a, b),
            [R(a), M(b)] => Instruction::with2(code, a, b),
            [R(a), I(b)] => Instruction::with2(code, a, b),
            [M(a), R(b)] => Instruction::with2(code, a, b),
            [M(a), I(b)] => Instruction::with2(code, a, b),
            [R(a), R(b), R(c)] => Instruction::with3(code, a, b, c),
            [R(a), R(b), M(c)] => Instruction::with3(code, a, b, c),
            [R(a), R(b), I(c)] => Instruction::with3(code, a, b, c),
            [R(a), M(b), R(c)] => Instruction::with3(code, a, b, c),
            [R(a), M(b), I(c)] => Instruction::with3(code, a, b, c),
            [R(a), R(b), R(c), I(d)] => Instruction::with4(code, a, b, c, d),
            [R(a), R(b), M(c), I(d)] => Instruction::with4(code, a, b, c, d),
            _ => unreachable!("{code:?} has no such operands"),
        };
        self.encode(&instruction.expect("the operands suit the instruction"));
    }

    pub(super) fn emit_branch(&mut self, code: Code, target: u64) {
        self.encode(&Instruction::with_branch(code, target).expect("it is a branch"));
    }

    fn encode(&mut self, instruction: &Instruction) {
        let address = self.assembly.here();
        self.encoder.set_buffer(std::mem::take(self.assembly.bytes()));
        self.encoder.encode(instruction, address).unwrap_or_else(|error| panic!("{:?}: {error}", instruction.code()));
        *self.assembly.bytes() = self.encoder.take_buffer();
    }

    /// Frees `rdx` for use as a scratch register.
    pub(super) fn take_rdx(&mut self) -> u8 {
        self.cached_slot = None;
        RDX
    }

    /// Loads all 64 bits. Like the other ways to get at an operand, this leaves the host's flags alone.
    pub(super) fn load(&mut self, to: u8, from: Location) {
        if to == RDX {
            self.take_rdx();
        }
        match from {
            Location::Register(number) if number == to => {}
            Location::Register(number) => self.emit(Code::Mov_r64_rm64, &[gpr(to, Qword), gpr(number, Qword)]),
            Location::Memory(offset) => self.emit(Code::Mov_r64_rm64, &[gpr(to, Qword), field(offset)]),
            Location::Constant(number) if number >> 32 == 0 => {
                self.emit(Code::Mov_r32_imm32, &[gpr(to, Dword), Operand::Immediate(number as i32)]);
            }
            Location::Constant(number) => match immediate(from, Qword) {
                Some(short) => self.emit(Code::Mov_rm64_imm32, &[gpr(to, Qword), short]),
                None => {
                    self.encode(&Instruction::with2(Code::Mov_r64_imm64, register(to, Qword), number).expect("it fits"))
                }
            },
            _ => unreachable!("{from:?} holds no integer"),
        }
    }

    /// The register that holds an integer, which is `scratch` unless it was in one.
    pub(super) fn in_register(&mut self, location: Location, scratch: u8) -> u8 {
        let number = if let Location::Register(number) = location { number } else { scratch };
        self.load(number, location);
        number
    }

    /// An integer as a register or memory operand. Only a constant needs `scratch`.
    pub(super) fn operand(&mut self, location: Location, width: Width, scratch: u8) -> Operand {
        match location {
            Location::Memory(offset) => field(offset),
            _ => gpr(self.in_register(location, scratch), width),
        }
    }

    /// Stores the low `width` bits of `value`. That may take `scratch`.
    pub(super) fn store_integer(&mut self, memory: Operand, value: Location, width: Width, scratch: u8) {
        use Code::*;
        match immediate(value, width) {
            Some(number) => self.emit(
                by_width(width, [Mov_rm8_imm8, Mov_rm16_imm16, Mov_rm32_imm32, Mov_rm64_imm32]),
                &[memory, number],
            ),
            None => {
                let source = gpr(self.in_register(value, scratch), width);
                self.emit(by_width(width, [Mov_rm8_r8, Mov_rm16_r16, Mov_rm32_r32, Mov_rm64_r64]), &[memory, source]);
            }
        }
    }

    pub(super) fn copy_integer(&mut self, to: Location, from: Location) {
        match to {
            Location::Register(number) => self.load(number, from),
            Location::Memory(offset) => self.store_integer(field(offset), from, Qword, RAX),
            _ => unreachable!("no integer can go in {to:?}"),
        }
    }

    /// The register that holds a vector, which is `scratch` unless it was in one.
    pub(super) fn in_vector(&mut self, location: Location, scratch: u8) -> Operand {
        let number = if let Location::Vector(number) = location { number } else { scratch };
        self.copy_vector(Location::Vector(number), location);
        xmm(number)
    }

    pub(super) fn copy_vector(&mut self, to: Location, from: Location) {
        match to {
            _ if to == from => {}
            Location::Vector(number) => self.emit(Code::VEX_Vmovups_xmm_xmmm128, &[xmm(number), vector_operand(from)]),
            _ => {
                let source = self.in_vector(from, RESULT);
                self.emit(Code::VEX_Vmovups_xmmm128_xmm, &[vector_operand(to), source]);
            }
        }
    }
}
