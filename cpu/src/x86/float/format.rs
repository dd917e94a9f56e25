//! How floating-point numbers are laid out in bits, and the one form in which they are computed.

/// What sort of value a [`Number`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Zero,
    Finite,
    Infinite,
    NotANumber,
    /// An 80-bit pattern whose integer bit contradicts its exponent.
    Unsupported,
}

/// A finite value is `significand / 2^127 * 2^exponent`, with the significand's top bit set.
///
/// Its lowest bit is "sticky": it is also set if anything was lost below it, which is all that
/// rounding needs to know.
#[derive(Clone, Copy, Debug)]
pub struct Number {
    pub class: Class,
    pub negative: bool,
    pub exponent: i32,
    pub significand: u128,
    pub was_denormal: bool,
}

const TOP: u128 = 1 << 127;
const QUIET: u128 = 1 << 126;

impl Number {
    pub const ZERO: Number =
        Number { class: Class::Zero, negative: false, exponent: 0, significand: 0, was_denormal: false };
    pub const ONE: Number = Number::normalised(false, 0, TOP);
    pub const INFINITY: Number = Number { class: Class::Infinite, significand: TOP, ..Number::ZERO };
    /// The result of an invalid operation.
    pub const INDEFINITE: Number =
        Number { class: Class::NotANumber, negative: true, significand: TOP | QUIET, ..Number::ZERO };

    /// `significand / 2^127 * 2^exponent`, for any significand.
    #[inline(always)]
    pub const fn normalised(negative: bool, exponent: i32, significand: u128) -> Number {
        if significand == 0 {
            return Number::ZERO.with_sign(negative);
        }
        let shift = significand.leading_zeros();
        let (exponent, significand) = (exponent - shift as i32, significand << shift);
        Number { class: Class::Finite, negative, exponent, significand, was_denormal: false }
    }

    pub const fn from_integer(value: i64) -> Number {
        Number::normalised(value < 0, 127, value.unsigned_abs() as u128)
    }

    pub const fn with_sign(self, negative: bool) -> Number {
        Number { negative, ..self }
    }

    /// A NaN keeps its sign: subtraction passes it on unchanged.
    #[inline(always)]
    pub fn negated_if(self, condition: bool) -> Number {
        self.with_sign(self.negative != (condition && !self.is_nan()))
    }

    pub fn scaled(self, by: i32) -> Number {
        Number { exponent: self.exponent + by, ..self }
    }

    pub fn is_nan(self) -> bool {
        self.class >= Class::NotANumber
    }

    pub fn is_signalling(self) -> bool {
        self.class == Class::Unsupported || self.is_nan() && self.significand & QUIET == 0
    }

    pub fn quieted(self) -> Number {
        Number { significand: self.significand | QUIET, ..self }
    }

    /// Orders numbers by their absolute value.
    #[inline(always)]
    pub fn magnitude(self) -> (Class, i32, u128) {
        (self.class, if self.class == Class::Finite { self.exponent } else { 0 }, self.significand)
    }
}

/// A sign, a biased exponent and a fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    exponent_bits: u32,
    /// Significant bits, with the leading one.
    pub precision: u32,
    /// Only the x87's format stores the leading one.
    stored_bits: u32,
}

pub const HALF: Format = Format { exponent_bits: 5, precision: 11, stored_bits: 10 };
pub const SINGLE: Format = Format { exponent_bits: 8, precision: 24, stored_bits: 23 };
pub const DOUBLE: Format = Format { exponent_bits: 11, precision: 53, stored_bits: 52 };
pub const EXTENDED: Format = Format { exponent_bits: 15, precision: 64, stored_bits: 64 };

impl Format {
    pub const fn of_size(bytes: usize) -> Format {
        match bytes {
            2 => HALF,
            4 => SINGLE,
            8 => DOUBLE,
            _ => EXTENDED,
        }
    }

    /// The largest exponent, which is also the bias.
    pub const fn max_exponent(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    pub const fn min_exponent(self) -> i32 {
        1 - self.max_exponent()
    }

    #[inline(always)]
    pub fn unpack(self, bits: u128) -> Number {
        let all_ones = (1 << self.exponent_bits) - 1;
        let negative = bits >> (self.stored_bits + self.exponent_bits) & 1 == 1;
        let biased = (bits >> self.stored_bits) as i32 & all_ones;
        let hidden = if biased != 0 && self != EXTENDED { TOP } else { 0 };
        let significand = (bits & ((1 << self.stored_bits) - 1)) << (128 - self.precision) | hidden;
        let special = |class| Number { class, negative, significand, ..Number::ZERO };
        if biased == 0 {
            Number { was_denormal: significand != 0, ..Number::normalised(negative, self.min_exponent(), significand) }
        } else if significand & TOP == 0 {
            special(Class::Unsupported)
        } else if biased == all_ones {
            special(if significand == TOP { Class::Infinite } else { Class::NotANumber })
        } else {
            Number { exponent: biased - self.max_exponent(), ..special(Class::Finite) }
        }
    }

    /// The same for a normal number. The compiler then knows its class, and drops the code for all others.
    #[inline(always)]
    pub fn unpack_normal(self, bits: u128) -> Option<Number> {
        let number = self.unpack(bits);
        (number.class == Class::Finite && !number.was_denormal).then_some(number)
    }

    /// Packs a number that is already rounded to this format.
    #[inline(always)]
    pub fn pack(self, number: Number) -> u128 {
        let (biased, significand) = match number.class {
            Class::Zero => (0, 0),
            Class::Finite if number.exponent < self.min_exponent() => {
                (0, number.significand >> (self.min_exponent() - number.exponent))
            }
            Class::Finite => ((number.exponent + self.max_exponent()) as u128, number.significand),
            _ => ((1 << self.exponent_bits) - 1, number.significand),
        };
        let stored = significand >> (128 - self.precision) & ((1 << self.stored_bits) - 1);
        (u128::from(number.negative) << self.exponent_bits | biased) << self.stored_bits | stored
    }
}
