//! The x87's higher functions. Processors differ in their last bit; these are summed from series to
//! about 90 bits and then rounded, which is within every manual's bound.

use super::Class::{Finite, Infinite, Zero};
use super::exception::DIVIDE_BY_ZERO;
use super::{Number, Rounding, Unit};

pub const PI: Number = Number::normalised(false, 1, 0xc90f_daa2_2168_c234_c4c6_628b_80dc_1cd1);
pub const LN_2: Number = Number::normalised(false, -1, 0xb172_17f7_d1cf_79ab_c9e3_b398_03f2_f6af);
pub const LOG2_E: Number = Number::normalised(false, 0, 0xb8aa_3b29_5c17_f0bb_be87_fed0_691d_3e88);
pub const LOG2_10: Number = Number::normalised(false, 1, 0xd49a_784b_cd1b_8afe_492b_f6ff_4daf_db4c);
pub const LOG10_2: Number = Number::normalised(false, -2, 0x9a20_9a84_fbcf_f798_8f89_59ac_0b7c_9178);

/// Angles are reduced by this 66-bit value of pi/2, in units of 2^-65, as processors do.
const QUARTER_TURN: u128 = 0x3_243f_6a88_85a3_08d3;
const MINUS_ONE: Number = Number::ONE.with_sign(true);

impl Unit {
    /// `x * 2^y`, with `y` cut to an integer.
    pub fn scale(&mut self, x: Number, y: Number) -> Number {
        self.operate([x, y], |unit| match y.class {
            Infinite => unit.product(x, if y.negative { Number::ZERO } else { Number::INFINITY }),
            _ => {
                // Anything beyond this overflows or underflows whatever `x` is.
                const FAR: i64 = 1 << 17;
                let mut truncating = Unit { rounding: Rounding::TowardZero, ..Unit::default() };
                x.scaled(truncating.integer_in(y, -FAR..=FAR).unwrap_or(if y.negative { -FAR } else { FAR }) as i32)
            }
        })
    }

    /// The remainder and the low bits of the quotient; or, if the exponents are 64 or more apart, a
    /// smaller dividend with the same remainder.
    pub fn partial_remainder(&mut self, x: Number, y: Number, to_nearest: bool) -> (Number, Option<u8>) {
        let mut low_bits = Some(0);
        let gap = x.exponent - y.exponent;
        let rest = self.operate([x, y], |unit| match (x.class, y.class) {
            (Infinite, _) | (_, Zero) => unit.invalid(),
            (Finite, Finite) if gap >= -1 => {
                let steps = if gap < 64 { gap } else { gap % 32 + 32 };
                let (dividend, divisor) = (x.significand >> 64 << (steps + 1), y.significand >> 63);
                let (quotient, rest) = (dividend / divisor, dividend % divisor);
                let overshoots =
                    to_nearest && gap < 64 && (2 * rest > divisor || 2 * rest == divisor && quotient & 1 == 1);
                low_bits = (gap < 64).then_some((quotient + u128::from(overshoots)) as u8);
                let rest = if overshoots { divisor - rest } else { rest };
                Number::normalised(x.negative != overshoots, x.exponent - steps + 63, rest)
            }
            _ => x,
        });
        (rest, low_bits)
    }

    /// Undefined outside -1 to 1, where the argument is returned.
    pub fn power_of_two_minus_one(&mut self, x: Number) -> Number {
        self.operate([x], |_| match x.class {
            Infinite if x.negative => MINUS_ONE,
            Finite if x.magnitude() == Number::ONE.magnitude() => x.scaled(-i32::from(x.negative)),
            Finite if x.exponent < 0 => {
                let power = times(x, LN_2);
                inexact(series(power, |term, n| over(times(term, power), integer(n + 1)), |term, _| term))
            }
            _ => x,
        })
    }

    /// `y * log2(x)`.
    pub fn scaled_logarithm(&mut self, x: Number, y: Number) -> Number {
        self.operate([x, y], |unit| unit.times_logarithm(x, y))
    }

    /// `y * log2(1 + x)`, without losing the bits of a small `x`.
    pub fn scaled_logarithm_of_successor(&mut self, x: Number, y: Number) -> Number {
        self.operate([x, y], |unit| match x.class {
            Zero => unit.product(y, x),
            Finite if x.exponent < -1 => unit.product(y, inexact(logarithm_near_one(x))),
            _ => unit.times_logarithm(plus(x, Number::ONE), y),
        })
    }

    fn times_logarithm(&mut self, x: Number, y: Number) -> Number {
        let logarithm = match x.class {
            Zero => {
                self.raised |= if y.class == Finite { DIVIDE_BY_ZERO } else { 0 };
                Number::INFINITY.with_sign(true)
            }
            _ if x.negative => return self.invalid(),
            Finite if x.significand == Number::ONE.significand => integer(x.exponent.into()),
            Finite => {
                // Split off a power of two that leaves between 0.75 and 1.5.
                let power = x.exponent + (x.significand >> 126 & 1) as i32;
                inexact(plus(integer(power.into()), logarithm_near_one(plus(x.scaled(-power), MINUS_ONE))))
            }
            _ => x,
        };
        self.product(y, logarithm)
    }

    /// The angle of the point (`x`, `y`).
    pub fn angle(&mut self, x: Number, y: Number) -> Number {
        self.operate([x, y], |_| {
            let (across, up) = (x.with_sign(false), y.with_sign(false));
            let from_axis = match (x.class, y.class) {
                (Infinite, Infinite) => PI.scaled(-2),
                (_, Zero) | (Infinite, _) => Number::ZERO,
                (Zero, _) | (_, Infinite) => PI.scaled(-1),
                _ if up.magnitude() <= across.magnitude() => arctangent(over(up, across)),
                _ => plus(PI.scaled(-1), arctangent(over(across, up)).negated_if(true)),
            };
            inexact(if x.negative { plus(PI, from_axis.negated_if(true)) } else { from_axis }).with_sign(y.negative)
        })
    }

    pub fn sine(&mut self, x: Number) -> Number {
        self.periodic(x, x, |rest, quarters| sine_after(rest, quarters).negated_if(x.negative))
    }

    pub fn cosine(&mut self, x: Number) -> Number {
        self.periodic(x, Number::ONE, |rest, quarters| sine_after(rest, quarters + 1))
    }

    pub fn tangent(&mut self, x: Number) -> Number {
        self.periodic(x, x, |rest, quarters| {
            over(sine_after(rest, quarters), sine_after(rest, quarters + 1)).negated_if(x.negative)
        })
    }

    /// Splits the size of an angle below 2^63 into quarter turns and a small rest.
    fn periodic(&mut self, x: Number, at_zero: Number, function: impl Fn(Number, u8) -> Number) -> Number {
        self.operate([x], |unit| match x.class {
            Zero => at_zero,
            Finite if x.exponent < -1 => inexact(function(x.with_sign(false), 0)),
            Finite => {
                let angle = x.significand >> (62 - x.exponent);
                let quarters = angle / QUARTER_TURN + u128::from(angle % QUARTER_TURN > QUARTER_TURN / 2);
                let rest = angle.wrapping_sub(quarters.wrapping_mul(QUARTER_TURN)) as i128;
                inexact(function(Number::normalised(rest < 0, 62, rest.unsigned_abs()), quarters as u8 % 4))
            }
            _ => unit.invalid(),
        })
    }
}

fn sine_after(rest: Number, quarters: u8) -> Number {
    let square = times(rest, rest).negated_if(true);
    let (first, power) = if quarters.is_multiple_of(2) { (rest, 1) } else { (Number::ONE, 0) };
    let next = |term, n: i64| over(times(term, square), integer((2 * n + power) * (2 * n + power - 1)));
    series(first, next, |term, _| term).negated_if(quarters & 2 != 0)
}

/// `log2(1 + x)`, from `ln(1 + x) = 2 * artanh(x / (2 + x))`.
fn logarithm_near_one(x: Number) -> Number {
    times(odd_powers(over(x, plus(integer(2), x)), false).scaled(1), LOG2_E)
}

/// For `x` up to one. Above a half, it measures from an eighth of a turn, where the series is shorter.
fn arctangent(x: Number) -> Number {
    match x.exponent {
        ..-1 => odd_powers(x, true),
        _ => plus(PI.scaled(-2), odd_powers(over(plus(x, MINUS_ONE), plus(x, Number::ONE)), true)),
    }
}

/// `x + x^3/3 + x^5/5 + ...`, with every other term subtracted if `alternating`.
fn odd_powers(x: Number, alternating: bool) -> Number {
    let square = times(x, x).negated_if(alternating);
    series(x, |power, _| times(power, square), |power, n| over(power, integer(2 * n + 1)))
}

/// Adds up terms until they no longer matter. Term `n` is `finish` of a state that `next` advances.
fn series(first: Number, next: impl Fn(Number, i64) -> Number, finish: impl Fn(Number, i64) -> Number) -> Number {
    let (mut sum, mut state, mut n) = (first, first, 0);
    while state.class == Finite && state.exponent > sum.exponent - 96 {
        n += 1;
        state = next(state, n);
        sum = plus(sum, finish(state, n));
    }
    sum
}

fn integer(value: i64) -> Number {
    Number::from_integer(value)
}

fn plus(a: Number, b: Number) -> Number {
    Unit::default().sum(a, b)
}

fn times(a: Number, b: Number) -> Number {
    Unit::default().product(a, b)
}

/// Division uses 64 bits of its divisor, so a longer one takes a correcting step.
fn over(a: Number, b: Number) -> Number {
    let estimate = Unit::default().divide(a, b);
    match b.significand as u64 {
        0 => estimate,
        _ => plus(estimate, Unit::default().divide(plus(a, times(estimate, b).negated_if(true)), b)),
    }
}

fn inexact(number: Number) -> Number {
    Number { significand: number.significand | u128::from(number.class == Finite), ..number }
}
