//! Encodes instructions with `dynasm`.
//!
//! It must know an instruction's width and condition when mini64 is compiled. Each is one field of the instruction, so
//! we encode the form in which that field is zero, and fill it in during translation.

use dynasmrt::{AssemblyOffset, DynasmApi};

use super::Aarch64;
use crate::x86::ops::Width::{self, Qword};

/// One instruction, as a `u32`. `X(n)`, `W(n)` and `V(n)` are the registers with the number `n`.
macro_rules! encode {
    ($($instruction:tt)+) => {{
        let mut encoded = $crate::jit::aarch64::encoding::Encoded(0);
        #[allow(unused_imports, clippy::useless_conversion, reason = "it depends on what dynasm expands to")]
        {
            use dynasmrt::DynasmApi as _;
            dynasmrt::dynasm!(encoded; .arch aarch64; $($instruction)+);
        }
        encoded.0
    }};
}
pub(super) use encode;

/// The last four bytes that `dynasm` has written.
pub struct Encoded(pub u32);

impl DynasmApi for Encoded {
    fn offset(&self) -> AssemblyOffset {
        AssemblyOffset(0)
    }

    fn push(&mut self, byte: u8) {
        self.0 = self.0 >> 8 | u32::from(byte) << 24;
    }

    fn push_u32(&mut self, instruction: u32) {
        self.0 = instruction;
    }

    fn align(&mut self, _: usize, _: u8) {}
}

impl<B: std::borrow::Borrow<u8>> Extend<B> for Encoded {
    fn extend<I: IntoIterator<Item = B>>(&mut self, bytes: I) {
        bytes.into_iter().for_each(|byte| self.push(*byte.borrow()));
    }
}

/// A condition code. Instructions are encoded with `eq`, which is zero.
#[derive(Clone, Copy)]
pub struct Condition(u32);

impl Condition {
    pub const EQUAL: Condition = Condition(0);
    pub const NOT_EQUAL: Condition = Condition(1);
    pub const HIGHER_OR_SAME: Condition = Condition(2);
    pub const LOWER: Condition = Condition(3);
    pub const MINUS: Condition = Condition(4);
    pub const HIGHER: Condition = Condition(8);
    pub const LOWER_OR_SAME: Condition = Condition(9);
    pub const LESS: Condition = Condition(11);
    pub const GREATER: Condition = Condition(12);
    pub const LESS_OR_EQUAL: Condition = Condition(13);

    pub fn inverted_if(self, is_inverted: bool) -> Condition {
        Condition(self.0 ^ u32::from(is_inverted))
    }

    /// A branch to the instruction so many bytes on.
    pub fn branch(self, distance: i32) -> u32 {
        encode!(b.eq distance) | self.0
    }

    /// Puts this in a `csel`, `csinc` or `fcsel`.
    pub fn select(self, instruction: u32) -> u32 {
        instruction | self.0 << 12
    }
}

/// Gives an instruction for `W` registers this width. Bit fields, masks and `rev` differ in more than that.
pub fn sized(width: Width, instruction: u32) -> u32 {
    instruction | u32::from(width == Qword) << 31
}

/// Gives an instruction for lanes of bytes lanes of this width.
pub fn in_lanes(width: Width, instruction: u32) -> u32 {
    instruction | width.bytes().ilog2() << 22
}

/// Gives an instruction for single precision floats of this width.
pub fn in_precision(width: Width, instruction: u32) -> u32 {
    instruction | u32::from(width == Qword) << 22
}

impl Aarch64 {
    pub(super) fn emit(&mut self, instruction: u32) {
        self.assembly.bytes().extend_from_slice(&instruction.to_le_bytes());
    }

    /// From the next instruction.
    pub(super) fn distance_to(&self, target: u64) -> i32 {
        target.wrapping_sub(self.assembly.here()) as i32
    }
}
