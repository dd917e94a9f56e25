//! `rflags`, stored lazily.

use std::mem::offset_of;

use crate::x86::float::sse::order_flags;
use crate::x86::ops::{Bits, Cause, Condition, Flag, FlagUpdate, Int, Outcome, Width};

pub const TRAP: u32 = 1 << 8;
pub const DIRECTION: u32 = 1 << 10;
/// Trap, direction, nested task, alignment check and identification.
const CHANGEABLE: u32 = TRAP | DIRECTION | 1 << 14 | 1 << 18 | 1 << 21;
/// A reserved bit, and the interrupt flag.
const ALWAYS_SET: u64 = 0x202;

/// In `carry` and `overflow`: the lowest bit is the flag, whatever the outcome says.
pub const OVERRIDDEN: u8 = 2;

/// What is stored in place of an [`Outcome`]'s operands. A trace stores whatever it has in registers anyway.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Form {
    Operands,
    /// `left` is the result of the addition or subtraction.
    Result,
    /// The logical result is `left & right`.
    Masked,
    /// They are two floats that were compared.
    Floats,
}

impl Form {
    #[inline(always)]
    pub fn outcome<B: Bits>(self, stored: Outcome<B>) -> Outcome<B> {
        let left = match self {
            Form::Operands | Form::Floats => stored.left,
            Form::Result if stored.cause == Cause::Add => stored.left - stored.right,
            Form::Result => stored.left + stored.right,
            Form::Masked => stored.left & stored.right,
        };
        Outcome { left, ..stored }
    }
}

/// Whether an `inc` or `dec` has since replaced all flags but the carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Stepped {
    No,
    Up,
    Down,
}

impl Stepped {
    #[inline(always)]
    pub fn outcome<B: Bits>(self, result: Int<B>) -> Outcome<B> {
        let cause = if self == Stepped::Up { Cause::Add } else { Cause::Subtract };
        Form::Result.outcome(Outcome { cause, left: result, right: result.like(1) })
    }
}

/// Says how the rest of [`Flags`] is to be read. A trace writes it as one integer.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(8))]
pub struct Header {
    pub cause: Cause,
    pub width: Width,
    pub form: Form,
    pub carry: u8,
    pub overflow: u8,
    pub step: Stepped,
    /// In bits.
    pub step_width: u8,
    pub unused: u8,
}

impl Default for Header {
    fn default() -> Self {
        Header::new(Cause::Explicit, Width::Dword, Form::Operands)
    }
}

impl Header {
    /// All bits but the values of an overridden carry and overflow.
    pub const FIXED_BITS: u64 = !(1 << (8 * offset_of!(Header, carry)) | 1 << (8 * offset_of!(Header, overflow)));

    #[inline(always)]
    pub fn new(cause: Cause, width: Width, form: Form) -> Header {
        Header { cause, width, form, carry: 0, overflow: 0, step: Stepped::No, step_width: 0, unused: 0 }
    }

    #[inline(always)]
    pub fn bits(self) -> u64 {
        let Header { cause, width, form, carry, overflow, step, step_width, unused } = self;
        u64::from_le_bytes([cause as u8, width as u8, form as u8, carry, overflow, step as u8, step_width, unused])
    }

    pub fn uses_right(self) -> bool {
        self.form != Form::Operands || !matches!(self.cause, Cause::Logic | Cause::Explicit)
    }

    pub fn stepped_width(self) -> Width {
        Width::of_size(usize::from(self.step_width) / 8)
    }

    /// Whether the flags are just those of a subtraction or a logical operation, with its operands.
    #[inline(always)]
    fn is_simple(self) -> bool {
        self.bits() & !Header::new(Cause::Subtract, Width::Byte, Form::Operands).bits() & !0xff00 == 0
    }
}

#[derive(Clone, Debug, Default)]
#[repr(C)]
pub struct Flags {
    pub header: Header,
    /// The operands of the outcome. Bits above its width mean nothing.
    pub left: u64,
    pub right: u64,
    /// The result of the `inc` or `dec`.
    pub stepped: u64,
    /// The flags other than status flags.
    pub control: u32,
}

impl Flags {
    pub fn bits(&self) -> u64 {
        let status = Flag::ALL.map(|flag| self.flag(flag).bits << flag as u64);
        status.into_iter().sum::<u64>() | u64::from(self.control) | ALWAYS_SET
    }

    pub fn set_bits(&mut self, bits: u64) {
        self.set_status(bits);
        self.control = bits as u32 & CHANGEABLE;
    }

    pub fn set(&mut self, flag: Flag, value: bool) {
        self.set_status(self.bits() & !flag.mask() | u64::from(value) << flag as u64);
    }

    pub fn set_status(&mut self, bits: u64) {
        *self = Self { left: bits, control: self.control, ..Self::default() };
    }

    /// Works out each flag, so that the header is the default one.
    pub fn normalise(&mut self) {
        self.set_status(self.bits());
    }

    #[inline(always)]
    pub fn update(&mut self, update: FlagUpdate<u64>) {
        match update {
            FlagUpdate::All(Outcome { cause, left, right })
            | FlagUpdate::AllButCarry(Outcome { cause, left, right }) => {
                let keeps_carry = matches!(update, FlagUpdate::AllButCarry(_));
                let carry = if keeps_carry { OVERRIDDEN | self.condition(Condition::Below).bits as u8 } else { 0 };
                self.header = Header { carry, ..Header::new(cause, left.width, Form::Operands) };
                self.left = left.bits;
                if cause != Cause::Logic {
                    self.right = right.bits;
                }
            }
            FlagUpdate::Carry(value) => self.header.carry = OVERRIDDEN | value.bits as u8,
            FlagUpdate::Overflow(value) => self.header.overflow = OVERRIDDEN | value.bits as u8,
        }
    }

    #[inline(always)]
    pub fn condition(&self, condition: Condition) -> Int<u64> {
        let needs_parity = matches!(condition, Condition::Parity | Condition::NoParity);
        if needs_parity || !self.header.is_simple() {
            return Int { bits: self.rare_condition(condition), width: Width::Byte };
        }
        // A logical result has the flags of subtracting zero from it, and with the operands moved to
        // the top, the width no longer matters. So the usual cases need no branch.
        let at_top = |bits: u64| Int { bits: bits << (64 - self.header.width.bits()), width: Width::Qword };
        let right = self.right & (self.header.cause as u64).wrapping_neg();
        Outcome { cause: Cause::Subtract, left: at_top(self.left), right: at_top(right) }.condition(condition)
    }

    #[cold]
    #[inline(never)]
    fn rare_condition(&self, condition: Condition) -> u64 {
        condition
            .evaluate(
                #[inline(always)]
                |flag| self.flag(flag),
            )
            .bits
    }

    #[inline(always)]
    fn flag(&self, flag: Flag) -> Int<u64> {
        let header = self.header;
        let integer = |bits: u64, width: Width| Int { bits: bits & width.mask(), width };
        let forced = match flag {
            Flag::Carry => header.carry,
            Flag::Overflow => header.overflow,
            _ => 0,
        };
        if forced != 0 {
            return integer(u64::from(forced & 1), Width::Byte);
        }
        let outcome = if header.step != Stepped::No && flag != Flag::Carry {
            header.step.outcome(integer(self.stepped, header.stepped_width()))
        } else {
            let left = if header.form == Form::Floats { self.order_of_floats() } else { self.left };
            let [left, right] = [left, self.right].map(|bits| integer(bits, header.width));
            header.form.outcome(Outcome { cause: header.cause, left, right })
        };
        outcome.flag(flag)
    }

    fn order_of_floats(&self) -> u64 {
        order_flags(match self.header.width {
            Width::Dword => f32::from_bits(self.left as u32).partial_cmp(&f32::from_bits(self.right as u32)),
            _ => f64::from_bits(self.left).partial_cmp(&f64::from_bits(self.right)),
        })
    }
}
