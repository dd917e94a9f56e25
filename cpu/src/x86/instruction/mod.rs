//! Decoded instructions, in the compact form that both tiers work from.

mod decode;
mod level;

pub use decode::{Decoder, MAX_LENGTH};
pub use iced_x86::Mnemonic;
pub use level::{HARDWARE_CAPABILITIES, Level};

use crate::x86::ops::{Condition, Width};
use crate::{BranchKind, Register};

/// Where an operand is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Place {
    Absent,
    Register,
    /// `ah`, `ch`, `dh` or `bh`.
    HighByte,
    Memory,
    Immediate,
    Vector,
    Mmx,
    X87,
    Segment,
    /// Memory that holds the target of a far jump or call.
    FarPointer,
}

#[derive(Clone, Copy, Debug)]
pub struct Operand {
    pub place: Place,
    /// The register, or for other kinds of register the general one with the same number.
    pub register: Register,
    /// The size in bytes, or 255 if it is more.
    pub size: u8,
    /// The size as an integer.
    pub width: Width,
}

impl Operand {
    pub const ABSENT: Operand = Operand { place: Place::Absent, register: Register::Rax, size: 8, width: Width::Qword };

    /// The vector register with this number.
    pub fn xmm(number: usize) -> Operand {
        Operand { place: Place::Vector, register: Register::GENERAL[number], size: 16, width: Width::Qword }
    }

    #[inline(always)]
    pub fn number(self) -> usize {
        self.register as usize % 16
    }

    #[inline(always)]
    pub fn is_wide(self) -> bool {
        self.size == 32
    }
}

/// The address of a memory operand: `segment + base + (index << scale) + displacement`.
#[derive(Clone, Copy, Debug)]
pub struct Address {
    /// For an address relative to `rip`, this is the whole address.
    pub displacement: u64,
    pub segment: Register,
    pub base: Register,
    /// A gather's index is the vector register with this number.
    pub index: Register,
    pub scale: u8,
    /// Whether everything but the segment is computed in 32 bits.
    pub narrow: bool,
    /// Whether an address that is not a multiple of the operand's size faults.
    pub aligned: bool,
    /// Whether a gather's index register has 256 bits.
    pub wide_index: bool,
}

impl Address {
    pub const NONE: Address = Address {
        displacement: 0,
        segment: Register::Zero,
        base: Register::Zero,
        index: Register::Zero,
        scale: 0,
        narrow: false,
        aligned: false,
        wide_index: false,
    };
}

/// The prefix of a string instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repeat {
    Once,
    WhileEqual,
    WhileNotEqual,
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    /// The address after this instruction.
    pub next: u64,
    /// The immediate operand, sign-extended as encoded, or the target of a branch.
    pub immediate: u64,
    pub memory: Address,
    pub mnemonic: Mnemonic,
    /// In Intel's order: the destination comes first.
    pub operands: [Operand; 4],
    pub length: u8,
    pub condition: Condition,
    pub repeat: Repeat,
    /// Whether it has a VEX prefix, and so a separate destination whose high half it clears.
    pub vex: bool,
    pub uses_mmx: bool,
    /// Whether it is atomic and orders memory, as `lock add`, `xchg` and `mfence` do, where other programs could tell.
    pub is_locked: bool,
    pub branch: Option<BranchKind>,
    /// How far `push`, `pop`, `enter` and `leave` move the stack for one value.
    pub stack_width: Width,
}

impl Default for Instruction {
    fn default() -> Self {
        Instruction::BLANK
    }
}

impl Instruction {
    /// One that does nothing, for others to be built on.
    pub const BLANK: Instruction = Instruction {
        next: 0,
        immediate: 0,
        memory: Address::NONE,
        mnemonic: Mnemonic::Nop,
        operands: [Operand::ABSENT; 4],
        length: 0,
        condition: Condition::ALL[0],
        repeat: Repeat::Once,
        vex: false,
        uses_mmx: false,
        is_locked: false,
        branch: None,
        stack_width: Width::Qword,
    };

    pub fn address(&self) -> u64 {
        self.next.wrapping_sub(self.length.into())
    }

    /// Whether it needs nothing that compiled code knows nothing of.
    pub fn is_ordinary(&self) -> bool {
        !self.uses_mmx
            && !self.is_locked
            && self.operands[..2].iter().all(|operand| !matches!(operand.place, Place::Segment | Place::FarPointer))
    }

    /// How it turns away from the next instruction. To an observer, a far transfer is an indirect jump.
    #[inline]
    pub fn turn(&self) -> Option<BranchKind> {
        use Mnemonic::*;
        let is_far =
            matches!(self.mnemonic, Retf | Iret | Iretd | Iretq) || self.operands[0].place == Place::FarPointer;
        self.branch.or(is_far.then_some(BranchKind::IndirectJump))
    }

    /// Whether the instruction may go on elsewhere, count as several, or need to know the count.
    #[inline]
    pub fn ends_block(&self) -> bool {
        use Mnemonic::*;
        self.turn().is_some()
            || self.repeat != Repeat::Once
            || matches!(self.mnemonic, Syscall | Int3 | Int1 | Int | Rdtsc | Rdtscp | Popf | Popfq)
    }
}
