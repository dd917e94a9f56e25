//! Fitting an exact result into a format or an integer.

use super::exception::{INEXACT, INVALID, OVERFLOW, UNDERFLOW};
use super::{Class, EXTENDED, Format, Number, Unit};

/// Before an x87 trap, a result that is out of range is scaled back into it by this exponent.
const TRAP_BIAS: i32 = 24576;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rounding {
    #[default]
    NearestEven,
    Down,
    Up,
    TowardZero,
}

impl Rounding {
    /// The mode that the two lowest bits name.
    #[inline(always)]
    pub fn from_bits(bits: u32) -> Rounding {
        match bits & 3 {
            0 => Rounding::NearestEven,
            1 => Rounding::Down,
            2 => Rounding::Up,
            _ => Rounding::TowardZero,
        }
    }

    fn is_away_from_zero(self, negative: bool) -> bool {
        self == if negative { Rounding::Down } else { Rounding::Up }
    }
}

impl Unit {
    /// Rounds to `format`, and packs.
    pub fn pack(&mut self, format: Format, number: Number) -> u128 {
        self.pack_with_precision(format, format.precision, number)
    }

    /// The x87 can be told to keep fewer bits than its format has.
    #[inline(always)]
    pub fn pack_with_precision(&mut self, format: Format, precision: u32, number: Number) -> u128 {
        format.pack(if number.class == Class::Finite { self.round(format, precision as i32, number) } else { number })
    }

    #[inline(always)]
    fn round(&mut self, format: Format, precision: i32, number: Number) -> Number {
        // Nearly all x87 code keeps 64 bits, and with a constant the shifts cost nothing.
        let (rounded, inexact) =
            if precision == 64 { self.keep_bits(number, 64) } else { self.keep_bits(number, precision) };
        if !(format.min_exponent()..=format.max_exponent()).contains(&rounded.exponent) {
            return self.aside(|unit| unit.round_out_of_range(format, precision, number));
        }
        self.raised |= inexact;
        rounded
    }

    #[cold]
    fn round_out_of_range(&mut self, format: Format, precision: i32, number: Number) -> Number {
        let (rounded, inexact) = self.keep_bits(number, precision);
        let exception = if rounded.exponent > format.max_exponent() { OVERFLOW } else { UNDERFLOW };
        if self.unmasked & exception != 0 {
            self.raised |= exception | inexact;
            let rescaled = rounded.scaled(if exception == OVERFLOW { -TRAP_BIAS } else { TRAP_BIAS });
            if format == EXTENDED && (format.min_exponent()..=format.max_exponent()).contains(&rescaled.exponent) {
                return rescaled;
            }
            self.rounded_up = exception == OVERFLOW;
            self.raised |= if format == EXTENDED { INEXACT } else { 0 };
            return if self.rounded_up { Number::INFINITY } else { Number::ZERO }.with_sign(number.negative);
        }
        if exception == OVERFLOW {
            self.raised |= OVERFLOW | INEXACT;
            self.rounded_up =
                self.rounding == Rounding::NearestEven || self.rounding.is_away_from_zero(number.negative);
            let largest = Number::normalised(false, format.max_exponent(), !(u128::MAX >> precision));
            return if self.rounded_up { Number::INFINITY } else { largest }.with_sign(number.negative);
        }
        if self.flush_to_zero {
            self.raised |= UNDERFLOW | INEXACT;
            return Number::ZERO.with_sign(number.negative);
        }
        // A denormal has fewer significant bits, and underflows only if that loses something.
        let (denormal, inexact) = self.keep_bits(number, precision - (format.min_exponent() - number.exponent));
        self.raised |= if inexact != 0 { UNDERFLOW | INEXACT } else { 0 };
        denormal
    }

    /// Rounds to the leading `count` bits, which may be none. Also returns `INEXACT` or zero.
    #[inline(always)]
    fn keep_bits(&mut self, number: Number, count: i32) -> (Number, u8) {
        const HALF_WAY: u128 = 1 << 127;
        let (kept, lost) = match count {
            ..0 => (0, 1),
            0 => (0, number.significand),
            1..128 => (number.significand >> (128 - count), number.significand << count),
            _ => return (number, 0),
        };
        self.rounded_up = match self.rounding {
            // A tie goes up only from an odd number.
            Rounding::NearestEven => lost > HALF_WAY - (kept & 1),
            directed => lost != 0 && directed.is_away_from_zero(number.negative),
        };
        let rounded = match (count, (kept as u64).checked_add(self.rounded_up.into())) {
            // The x87's usual case needs no search for the leading one.
            (64, Some(kept)) => Number { significand: u128::from(kept) << 64, ..number },
            _ => Number::normalised(number.negative, number.exponent + 128 - count, kept + u128::from(self.rounded_up)),
        };
        (rounded, if lost != 0 { INEXACT } else { 0 })
    }

    pub fn round_to_integer(&mut self, number: Number) -> Number {
        if number.class != Class::Finite {
            return self.propagate_nan(&[number]).unwrap_or(number);
        }
        let (rounded, inexact) = self.keep_bits(number, number.exponent + 1);
        self.raised |= inexact;
        rounded
    }

    /// The nearest integer, if it is within `range`. Otherwise the operation is invalid.
    pub fn integer_in(&mut self, number: Number, range: std::ops::RangeInclusive<i64>) -> Option<i64> {
        let before = self.raised;
        let rounded = self.round_to_integer(number);
        let magnitude = match rounded.class {
            Class::Zero => Some(0),
            Class::Finite if rounded.exponent < 64 => Some((rounded.significand >> (127 - rounded.exponent)) as i128),
            _ => None,
        };
        let value = magnitude.and_then(|size| i64::try_from(if rounded.negative { -size } else { size }).ok());
        let value = value.filter(|value| range.contains(value));
        if value.is_none() {
            (self.raised, self.rounded_up) = (before | INVALID, false);
        }
        value
    }

    /// Converts to a signed integer of `bits` bits. What does not fit becomes the most negative one.
    pub fn integer(&mut self, number: Number, bits: u64) -> i64 {
        let smallest = i64::MIN >> (64 - bits);
        self.integer_in(number, smallest..=!smallest).unwrap_or(smallest)
    }
}
