//! `rflags`, stored lazily.

use crate::x86::ops::{Cause, Condition, Flag, FlagUpdate, Int, Outcome, Width};

pub const TRAP: u32 = 1 << 8;
pub const DIRECTION: u32 = 1 << 10;
/// Trap, direction, nested task, alignment check and identification.
const CHANGEABLE: u32 = TRAP | DIRECTION | 1 << 14 | 1 << 18 | 1 << 21;
/// A reserved bit, and the interrupt flag.
const ALWAYS_SET: u64 = 0x202;

/// In `carry` and `overflow`: the lowest bit is the flag, whatever the outcome says.
pub const OVERRIDDEN: u8 = 2;

/// Compiled code writes the first four fields as one 32-bit word.
#[derive(Clone, Debug)]
#[repr(C)]
pub struct Flags {
    pub cause: Cause,
    pub width: Width,
    pub carry: u8,
    pub overflow: u8,
    /// The flags other than status flags.
    pub control: u32,
    /// The operands of the outcome. Bits above `width` mean nothing.
    pub left: u64,
    pub right: u64,
}

impl Default for Flags {
    fn default() -> Self {
        Self { cause: Cause::Explicit, width: Width::Dword, carry: 0, overflow: 0, control: 0, left: 0, right: 0 }
    }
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

    #[inline(always)]
    pub fn update(&mut self, update: FlagUpdate<u64>) {
        match update {
            FlagUpdate::All(Outcome { cause, left, right })
            | FlagUpdate::AllButCarry(Outcome { cause, left, right }) => {
                let keeps_carry = matches!(update, FlagUpdate::AllButCarry(_));
                let carry = if keeps_carry { OVERRIDDEN | self.condition(Condition::Below).bits as u8 } else { 0 };
                (self.cause, self.width, self.carry, self.overflow) = (cause, left.width, carry, 0);
                self.left = left.bits;
                if cause != Cause::Logic {
                    self.right = right.bits;
                }
            }
            FlagUpdate::Carry(value) => self.carry = OVERRIDDEN | value.bits as u8,
            FlagUpdate::Overflow(value) => self.overflow = OVERRIDDEN | value.bits as u8,
        }
    }

    #[inline(always)]
    pub fn condition(&self, condition: Condition) -> Int<u64> {
        let needs_parity = matches!(condition, Condition::Parity | Condition::NoParity);
        if needs_parity || self.cause as u8 > Cause::Subtract as u8 || self.carry | self.overflow != 0 {
            return Int { bits: self.rare_condition(condition), width: Width::Byte };
        }
        // A logical result has the flags of subtracting zero from it, and with the operands moved to
        // the top, the width no longer matters. So the usual cases need no branch.
        let at_top = |bits: u64| Int { bits: bits << (64 - self.width.bits()), width: Width::Qword };
        let right = self.right & (self.cause as u64).wrapping_neg();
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
        let operand = |bits: u64| Int { bits: bits & self.width.mask(), width: self.width };
        let forced = match flag {
            Flag::Carry => self.carry,
            Flag::Overflow => self.overflow,
            _ => 0,
        };
        match forced {
            0 => Outcome { cause: self.cause, left: operand(self.left), right: operand(self.right) }.flag(flag),
            _ => Int { bits: u64::from(forced & 1), width: Width::Byte },
        }
    }
}
