//! Lazy flags. Most flags are overwritten before anything reads them, so an instruction only records
//! what it did, and a flag is worked out from that record on demand.

use super::{Binary, Bits, Comparison, Int, Unary, Width};

/// A status flag, by its bit number in `rflags`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    Carry = 0,
    Parity = 2,
    Adjust = 4,
    Zero = 6,
    Sign = 7,
    Overflow = 11,
}

impl Flag {
    pub const ALL: [Flag; 6] = [Flag::Carry, Flag::Parity, Flag::Adjust, Flag::Zero, Flag::Sign, Flag::Overflow];

    /// The condition that tests just this flag. None does so for the adjust flag.
    pub fn condition(self) -> Condition {
        match self {
            Flag::Carry => Condition::Below,
            Flag::Parity => Condition::Parity,
            Flag::Zero => Condition::Equal,
            Flag::Sign => Condition::Sign,
            Flag::Overflow => Condition::Overflow,
            Flag::Adjust => unreachable!("no condition looks at the adjust flag"),
        }
    }

    pub const fn mask(self) -> u64 {
        1 << self as u64
    }
}

/// What `jcc`, `setcc` and `cmovcc` can test, in the order of their encoding: each odd one is the
/// opposite of the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
#[rustfmt::skip]
pub enum Condition {
    Overflow, NoOverflow, Below, AboveOrEqual, Equal, NotEqual, BelowOrEqual, Above,
    Sign, NoSign, Parity, NoParity, Less, GreaterOrEqual, LessOrEqual, Greater,
}

impl Condition {
    #[rustfmt::skip]
    pub const ALL: [Condition; 16] = {
        use Condition::*;
        [Overflow, NoOverflow, Below, AboveOrEqual, Equal, NotEqual, BelowOrEqual, Above,
         Sign, NoSign, Parity, NoParity, Less, GreaterOrEqual, LessOrEqual, Greater]
    };

    /// Combines the flags that this condition looks at.
    #[inline(always)]
    pub fn evaluate<B: Bits>(self, mut flag: impl FnMut(Flag) -> Int<B>) -> Int<B> {
        use Condition::*;
        self.with_polarity(match self {
            Overflow | NoOverflow => flag(Flag::Overflow),
            Below | AboveOrEqual => flag(Flag::Carry),
            Equal | NotEqual => flag(Flag::Zero),
            BelowOrEqual | Above => flag(Flag::Carry) | flag(Flag::Zero),
            Sign | NoSign => flag(Flag::Sign),
            Parity | NoParity => flag(Flag::Parity),
            Less | GreaterOrEqual => flag(Flag::Sign) ^ flag(Flag::Overflow),
            LessOrEqual | Greater => flag(Flag::Zero) | (flag(Flag::Sign) ^ flag(Flag::Overflow)),
        })
    }

    /// After a subtraction, most conditions are simply a comparison of its operands.
    #[inline(always)]
    pub fn comparison(self) -> Option<Comparison> {
        use Condition::*;
        match self {
            Equal | NotEqual => Some(Comparison::Equal),
            Below | AboveOrEqual => Some(Comparison::Below),
            BelowOrEqual | Above => Some(Comparison::BelowOrEqual),
            Less | GreaterOrEqual => Some(Comparison::Less),
            LessOrEqual | Greater => Some(Comparison::LessOrEqual),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn with_polarity<B: Bits>(self, value: Int<B>) -> Int<B> {
        if self as u8 & 1 == 1 { value.invert() } else { value }
    }
}

/// The operation that last set all status flags, which tells what an [`Outcome`]'s operands mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Cause {
    /// `left` is a result, and there was no carry or overflow. `right` is not used.
    Logic,
    Subtract,
    Add,
    /// `left` is a result, and `right` has the carry out of each of its bits.
    Carries,
    /// The shifts have a count other than zero in `right`.
    ShiftLeft,
    ShiftRight,
    ShiftRightSigned,
    Multiply,
    MultiplySigned,
    /// `left` has the flags as in `rflags`. `right` is not used.
    Explicit,
}

/// A record from which each status flag follows. Flags that the manuals leave undefined get their
/// one fixed value here.
#[derive(Clone, Copy, Debug)]
pub struct Outcome<B> {
    pub cause: Cause,
    pub left: Int<B>,
    pub right: Int<B>,
}

/// A change to the status flags.
#[derive(Clone, Copy, Debug)]
pub enum FlagUpdate<B> {
    All(Outcome<B>),
    AllButCarry(Outcome<B>),
    Carry(Int<B>),
    Overflow(Int<B>),
}

impl<B: Bits> FlagUpdate<B> {
    #[inline(always)]
    pub fn of(cause: Cause, left: Int<B>, right: Int<B>) -> Self {
        FlagUpdate::All(Outcome { cause, left, right })
    }

    #[inline(always)]
    pub fn logic(result: Int<B>) -> Self {
        Self::of(Cause::Logic, result, result.like(0))
    }

    /// Sets the given flags to the given truth values, and clears the others.
    #[inline(always)]
    pub fn only<const N: usize>(flags: [(Flag, Int<B>); N]) -> Self {
        let none = flags[0].1.to(Width::Dword).like(0);
        let bits = flags.into_iter().fold(none, |bits, (flag, value)| bits | (value.to(Width::Dword) << flag as u64));
        Self::of(Cause::Explicit, bits, none)
    }
}

impl<B: Bits> Outcome<B> {
    #[inline(always)]
    pub fn condition(self, condition: Condition) -> Int<B> {
        match (self.cause, condition.comparison()) {
            (Cause::Subtract, Some(comparison)) => condition.with_polarity(self.left.compare(comparison, self.right)),
            (Cause::Logic, Some(comparison)) => condition.with_polarity(self.left.compare(comparison, 0)),
            _ => condition.evaluate(
                #[inline(always)]
                |flag| self.flag(flag),
            ),
        }
    }

    #[inline(always)]
    pub fn flag(self, flag: Flag) -> Int<B> {
        match flag {
            _ if self.cause == Cause::Explicit => (self.left & flag.mask()).differs(0),
            Flag::Zero => self.result().equals(0),
            Flag::Sign => self.result().is_negative(),
            Flag::Parity => (self.result().to(Width::Dword) & 0xff).unary(Unary::CountOnes).bit(0).invert(),
            Flag::Carry => self.carry(),
            Flag::Overflow => self.overflow(),
            Flag::Adjust => match self.cause {
                Cause::Add | Cause::Subtract => (self.left ^ self.right ^ self.result()).bit(4),
                Cause::Carries => self.right.bit(3),
                _ => self.clear(),
            },
        }
    }

    #[inline(always)]
    fn result(self) -> Int<B> {
        let Outcome { left, right, .. } = self;
        match self.cause {
            Cause::Logic | Cause::Carries | Cause::Explicit => left,
            Cause::Subtract => left - right,
            Cause::Add => left + right,
            Cause::ShiftLeft => left.shift(Binary::ShiftLeft, right),
            Cause::ShiftRight => left.shift(Binary::ShiftRight, right),
            Cause::ShiftRightSigned => left.shift(Binary::ShiftRightSigned, right),
            Cause::Multiply | Cause::MultiplySigned => left * right,
        }
    }

    #[inline(always)]
    fn carry(self) -> Int<B> {
        let Outcome { left, right, .. } = self;
        match self.cause {
            Cause::Logic | Cause::Explicit => self.clear(),
            Cause::Subtract => left.below(right),
            Cause::Add => (left + right).below(left),
            Cause::Carries => right.is_negative(),
            Cause::ShiftLeft => left.shift(Binary::ShiftLeft, right - 1).is_negative(),
            Cause::ShiftRight => left.shift(Binary::ShiftRight, right - 1).bit(0),
            Cause::ShiftRightSigned => left.shift(Binary::ShiftRightSigned, right - 1).bit(0),
            Cause::Multiply => left.binary(Binary::MultiplyHigh, right).differs(0),
            Cause::MultiplySigned => left.binary(Binary::MultiplyHighSigned, right).differs((left * right).sign_fill()),
        }
    }

    #[inline(always)]
    fn overflow(self) -> Int<B> {
        let Outcome { left, right, .. } = self;
        match self.cause {
            Cause::Logic | Cause::Explicit | Cause::ShiftRightSigned => self.clear(),
            Cause::Subtract => ((left ^ right) & (left ^ self.result())).is_negative(),
            Cause::Add => ((left ^ self.result()) & (right ^ self.result())).is_negative(),
            Cause::Carries => (right ^ (right << 1)).is_negative(),
            Cause::ShiftLeft => (left ^ (left << 1)).is_negative(),
            Cause::ShiftRight => left.is_negative(),
            Cause::Multiply | Cause::MultiplySigned => self.carry(),
        }
    }

    #[inline(always)]
    fn clear(self) -> Int<B> {
        Int { bits: self.left.bits.constant(Width::Byte, 0), width: Width::Byte }
    }
}
