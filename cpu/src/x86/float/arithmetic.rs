//! The basic operations. Results are not rounded yet, but hold enough bits to round correctly.

use std::cmp::Ordering;

use super::Class::{Finite, Infinite, Unsupported, Zero};
use super::exception::{DENORMAL, DIVIDE_BY_ZERO, INVALID};
use super::{Format, Number, Rounding, Unit};

impl Unit {
    pub fn unpack(&self, format: Format, bits: u128) -> Number {
        let number = format.unpack(bits);
        if number.was_denormal && self.denormals_are_zero { Number::ZERO.with_sign(number.negative) } else { number }
    }

    /// If any operand is a NaN, the one that becomes the result.
    pub fn propagate_nan(&mut self, operands: &[Number]) -> Option<Number> {
        let mut nans = operands.iter().copied().filter(|operand| operand.is_nan());
        let chosen =
            if self.is_x87 { nans.max_by_key(|nan| (nan.class, nan.significand, !nan.negative)) } else { nans.next() }?;
        if operands.iter().any(|operand| operand.is_signalling()) {
            self.raised |= INVALID;
        }
        Some(if chosen.class == Unsupported { Number::INDEFINITE } else { chosen.quieted() })
    }

    pub fn invalid(&mut self) -> Number {
        self.raised |= INVALID;
        Number::INDEFINITE
    }

    /// Applies the rules that all operations share: a NaN operand decides the result, and a denormal
    /// operand is reported unless something worse happens.
    #[inline(always)]
    pub fn operate<const N: usize>(
        &mut self,
        operands: [Number; N],
        compute: impl FnOnce(&mut Unit) -> Number,
    ) -> Number {
        if operands.iter().any(|operand| operand.is_nan()) {
            return self.aside(|unit| unit.propagate_nan(&{ operands })).unwrap_or(Number::INDEFINITE);
        }
        let earlier = std::mem::take(&mut self.raised);
        let result = compute(self);
        if self.raised & (INVALID | DIVIDE_BY_ZERO) == 0 && operands.iter().any(|operand| operand.was_denormal) {
            self.raised |= DENORMAL;
        }
        self.raised |= earlier;
        result
    }

    #[inline(always)]
    pub fn add(&mut self, a: Number, b: Number) -> Number {
        self.operate(
            [a, b],
            #[inline(always)]
            |unit| unit.sum(a, b),
        )
    }

    #[inline(always)]
    pub fn multiply(&mut self, a: Number, b: Number) -> Number {
        self.operate(
            [a, b],
            #[inline(always)]
            |unit| unit.product(a, b),
        )
    }

    /// `a * b + c`, with nothing lost in between.
    pub fn multiply_add(&mut self, a: Number, b: Number, c: Number) -> Number {
        self.operate([a, b, c], |unit| match unit.product(a, b) {
            product if product.is_nan() => product,
            product => unit.sum(product, c),
        })
    }

    #[inline(always)]
    pub fn divide(&mut self, a: Number, b: Number) -> Number {
        let negative = a.negative != b.negative;
        self.operate(
            [a, b],
            #[inline(always)]
            |unit| match (a.class, b.class) {
                (Zero, Zero) | (Infinite, Infinite) => unit.invalid(),
                (Zero, _) | (_, Infinite) => Number::ZERO.with_sign(negative),
                (Infinite, _) => Number::INFINITY.with_sign(negative),
                (_, Zero) => {
                    unit.raised |= DIVIDE_BY_ZERO;
                    Number::INFINITY.with_sign(negative)
                }
                _ => {
                    // Long division in two steps. Operands have at most 64 significant bits.
                    let divisor = b.significand >> 64;
                    let rest = (a.significand % divisor) << 32;
                    let quotient =
                        (a.significand / divisor) << 32 | (rest / divisor) | u128::from(!rest.is_multiple_of(divisor));
                    Number::normalised(negative, a.exponent - b.exponent + 31, quotient)
                }
            },
        )
    }

    pub fn square_root(&mut self, a: Number) -> Number {
        self.operate([a], |unit| match a.class {
            Finite | Infinite if a.negative => unit.invalid(),
            Finite => {
                // An even exponent can be halved. The remainder tells whether the next bit is one.
                let square = if a.exponent & 1 == 1 { a.significand } else { a.significand >> 1 };
                let root = square.isqrt();
                let rest = square - root * root;
                Number::normalised(
                    false,
                    a.exponent >> 1,
                    root << 64 | u128::from(rest > root) << 63 | u128::from(rest != 0),
                )
            }
            _ => a,
        })
    }

    /// `None` if either is a NaN. That is invalid for a signalling NaN, or for any if `strict`.
    #[inline(always)]
    pub fn compare(&mut self, a: Number, b: Number, strict: bool) -> Option<Ordering> {
        if self.operate([a, b], |_| Number::ZERO).is_nan() {
            self.raised |= if strict { INVALID } else { 0 };
            return None;
        }
        Some(match (a.negative, b.negative) {
            _ if a.class == Zero && b.class == Zero => Ordering::Equal,
            (false, false) => a.magnitude().cmp(&b.magnitude()),
            (true, true) => b.magnitude().cmp(&a.magnitude()),
            (a_is_negative, b_is_negative) => b_is_negative.cmp(&a_is_negative),
        })
    }

    /// The sum of two numbers that are not NaNs.
    #[inline(always)]
    pub(super) fn sum(&mut self, a: Number, b: Number) -> Number {
        let order = a.magnitude().cmp(&b.magnitude());
        let (large, small) = if order.is_ge() { (a, b) } else { (b, a) };
        let opposed = a.negative != b.negative;
        match (large.class, small.class) {
            (Infinite, Infinite) if opposed => self.invalid(),
            _ if opposed && order.is_eq() => Number::ZERO.with_sign(self.rounding == Rounding::Down),
            (Finite, Finite) => {
                // One bit is kept free at the top for the carry.
                let first = shift_right_sticky(large.significand, 1);
                let second = shift_right_sticky(small.significand, (large.exponent - small.exponent) as u32 + 1);
                Number::normalised(
                    large.negative,
                    large.exponent + 1,
                    if opposed { first - second } else { first + second },
                )
            }
            _ => large,
        }
    }

    /// The product of two numbers that are not NaNs.
    #[inline(always)]
    pub(super) fn product(&mut self, a: Number, b: Number) -> Number {
        let negative = a.negative != b.negative;
        match (a.class, b.class) {
            (Zero, Infinite) | (Infinite, Zero) => self.invalid(),
            (Infinite, _) | (_, Infinite) => Number::INFINITY.with_sign(negative),
            (Zero, _) | (_, Zero) => Number::ZERO.with_sign(negative),
            _ => {
                // Its leading one is in the top bit, or the next.
                let (low, high) = a.significand.carrying_mul(b.significand, 0);
                let (exponent, high, low) = match high >> 127 {
                    0 => (a.exponent + b.exponent, high << 1 | low >> 127, low << 1),
                    _ => (a.exponent + b.exponent + 1, high, low),
                };
                Number { negative, exponent, significand: high | u128::from(low != 0), ..Number::ONE }
            }
        }
    }
}

#[inline(always)]
fn shift_right_sticky(value: u128, count: u32) -> u128 {
    let kept = value.unbounded_shr(count);
    kept | u128::from(kept.unbounded_shl(count) != value)
}
