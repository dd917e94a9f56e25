//! Floating point in software, with x86's results to the bit. No host has a say in them.
//!
//! One core serves every width: a value is unpacked into a [`Number`], computed exactly enough,
//! rounded once, and packed again.

mod arithmetic;
mod format;
mod rounding;
pub mod sse;
pub mod transcendental;

pub use format::{Class, DOUBLE, EXTENDED, Format, HALF, Number, SINGLE};
pub use rounding::Rounding;

/// The exceptions, as the bits that both `mxcsr` and the x87 status word use.
pub mod exception {
    pub const INVALID: u8 = 1;
    pub const DENORMAL: u8 = 2;
    pub const DIVIDE_BY_ZERO: u8 = 4;
    pub const OVERFLOW: u8 = 8;
    pub const UNDERFLOW: u8 = 16;
    pub const INEXACT: u8 = 32;
    pub const ALL: u8 = 63;
    /// Those found in the operands, before anything is computed.
    pub const EARLY: u8 = INVALID | DENORMAL | DIVIDE_BY_ZERO;
}

/// The settings that a computation runs under, and what it reports back.
#[derive(Clone, Debug, Default)]
pub struct Unit {
    pub rounding: Rounding,
    /// Exceptions that will trap.
    pub unmasked: u8,
    pub flush_to_zero: bool,
    pub denormals_are_zero: bool,
    /// The x87 chooses between two NaNs differently from SSE.
    pub is_x87: bool,
    pub raised: u8,
    /// Whether the last rounding made the magnitude larger.
    pub rounded_up: bool,
}

impl Unit {
    /// Does something unusual with a copy, so that on the usual path the unit can stay in the host's registers.
    #[inline(always)]
    fn aside<T>(&mut self, work: impl FnOnce(&mut Unit) -> T) -> T {
        let mut copy = self.clone();
        let result = work(&mut copy);
        (self.raised, self.rounded_up) = (copy.raised, copy.rounded_up);
        result
    }
}
