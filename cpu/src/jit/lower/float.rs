//! Floating point on the host, wherever that provably gives x86's bits and raises nothing new.
//!
//! That is so in the default modes once "inexact" has been raised, if no operand is denormal or a NaN and the result is
//! normal or exactly zero. Checking each result would be slow. So operands are checked to be of moderate size instead,
//! and a few operations on such numbers cannot leave the normal range.

use std::cmp::Ordering;

use super::Lowering;
use super::symbol::Symbol;
use crate::jit::ir::{FloatOperation, Kind, NONE, Value};
use crate::jit::quirks::Quirks;
use crate::x86::float::Rounding;
use crate::x86::float::sse::{self, Negated, Operation, PLAIN_MODE, PLAIN_MODE_MASK};
use crate::x86::ops::Width::{Dword, Qword};
use crate::x86::ops::{Comparison, Int, Lanes, Lanewise, Machine, Width};

/// What is known of the first `lanes` lanes of a vector: each is finite, less than 2^`high`, and a multiple of 2^-`low`.
#[derive(Clone, Copy)]
pub struct Magnitude {
    width: Width,
    lanes: u8,
    high: i32,
    low: i32,
}

/// The numbers of one width.
#[derive(Clone, Copy)]
struct Format {
    width: Width,
    /// The exponent of the largest normal number. That of the smallest is one minus this.
    bias: i32,
    digits: i32,
    /// Moderate numbers have exponents up to this, either way.
    moderate: i32,
}

impl Format {
    fn of(width: Width) -> Option<Format> {
        match width {
            Dword => Some(Format { width, bias: 127, digits: 24, moderate: 31 }),
            Qword => Some(Format { width, bias: 1023, digits: 53, moderate: 255 }),
            _ => None,
        }
    }

    /// Whether all numbers of this magnitude are normal or zero.
    fn holds(self, high: i32, low: i32) -> bool {
        high <= self.bias && low < self.bias
    }
}

/// The exponents that a guard lets through.
#[derive(Clone, Copy)]
struct Exponents {
    lowest: i32,
    highest: i32,
    allows_zero: bool,
}

impl Exponents {
    fn within(limit: i32) -> Exponents {
        Exponents { lowest: -limit, highest: limit, allows_zero: true }
    }

    fn normal(format: Format) -> Exponents {
        Exponents { lowest: 1 - format.bias, highest: format.bias, allows_zero: true }
    }
}

impl<'a> Lowering<'a> {
    /// `None` if the interpreter must do it.
    pub(super) fn lower_float(&mut self, operation: Operation, inputs: [Symbol<'a>; 3]) -> Option<Symbol<'a>> {
        let Operation { kind, width, lanes, rounding } = operation;
        let format = Format::of(width)?;
        let [a, b, _] = inputs;
        let is_exact = match kind {
            sse::Kind::Minimum | sse::Kind::Maximum | sse::Kind::Compare(_) | sse::Kind::Order { .. } => true,
            sse::Kind::ToFloat(to) => to == Qword,
            sse::Kind::FromInteger(from) => from < width,
            sse::Kind::Round { quiet } => quiet && rounding.is_some(),
            _ => false,
        };
        if !is_exact {
            self.require_plain_mode()?;
        }
        let apply = |this: &Self, operation, width, operands: [Value; 2]| {
            this.push(Kind::Float { operation, width, is_scalar: lanes == 1 }, operands)
        };
        let compared = |this: &mut Self| [a, b].map(|operand| this.require_normal(operand, format, lanes).value);
        Some(match kind {
            sse::Kind::Add(Negated::Everywhere) => self.arithmetic(FloatOperation::Subtract, format, lanes, &[a, b]),
            sse::Kind::Add(negated) => {
                self.arithmetic(FloatOperation::Add, format, lanes, &[a, self.negate(b, width, negated)])
            }
            sse::Kind::Multiply => self.arithmetic(FloatOperation::Multiply, format, lanes, &[a, b]),
            sse::Kind::Divide => self.arithmetic(FloatOperation::Divide, format, lanes, &[a, b]),
            sse::Kind::SquareRoot => self.arithmetic(FloatOperation::SquareRoot, format, lanes, &[a]),
            sse::Kind::MultiplyAdd { product, addend } => {
                let operands = [self.negate(a, width, product), b, self.negate(inputs[2], width, addend)];
                self.arithmetic(FloatOperation::MultiplyAdd, format, lanes, &operands)
            }
            sse::Kind::Minimum | sse::Kind::Maximum => {
                let operands = compared(self);
                apply(
                    self,
                    if kind == sse::Kind::Minimum { FloatOperation::Minimum } else { FloatOperation::Maximum },
                    width,
                    operands,
                )
            }
            sse::Kind::Order { .. } => {
                let operands = compared(self);
                self.push(Kind::Order(width), operands)
            }
            sse::Kind::Compare(predicate) => {
                let [a, b] = compared(self);
                let compare = |comparison, operands| apply(self, FloatOperation::Compare(comparison), width, operands);
                match [Ordering::Less, Ordering::Equal, Ordering::Greater].map(|order| predicate.holds(Some(order))) {
                    [false, false, false] => self.vector_constant(0),
                    [true, true, true] => self.vector_constant(u128::MAX),
                    [true, false, false] => compare(Comparison::Below, [a, b]),
                    [true, true, false] => compare(Comparison::BelowOrEqual, [a, b]),
                    [false, false, true] => compare(Comparison::Below, [b, a]),
                    [false, true, true] => compare(Comparison::BelowOrEqual, [b, a]),
                    [false, true, false] => compare(Comparison::Equal, [a, b]),
                    [true, false, true] => compare(Comparison::Equal, [a, b]).lanewise(
                        Lanewise::Xor,
                        width,
                        self.vector_constant(u128::MAX),
                    ),
                }
            }
            sse::Kind::Round { .. } => {
                self.require_normal(a, format, lanes);
                apply(self, FloatOperation::Round(rounding.unwrap_or_default()), width, [a.value, NONE])
            }
            sse::Kind::ToFloat(to) => {
                let target = Format::of(to)?;
                let magnitude = match to {
                    Qword => self.require(a, format, lanes, Exponents::normal(format), Quirks::INTERPRETED),
                    _ => {
                        self.require_moderate(a, Format { moderate: target.moderate, ..format }, lanes, target.bias - 2)
                    }
                };
                let result = apply(self, FloatOperation::Convert, to, [a.value, NONE]);
                // Rounding drops the digits that the narrower format lacks.
                let low = magnitude.low - (format.digits - target.digits).max(0);
                self.note_magnitude(result, Magnitude { width: to, high: magnitude.high + 1, low, lanes })
            }
            sse::Kind::FromInteger(from) => {
                let result = match lanes {
                    1 => self.push(Kind::FloatFromInteger { from, width }, [a.lane(from, 0).bits.value]),
                    _ => apply(self, FloatOperation::FromIntegers, width, [a.value, NONE]),
                };
                self.note_magnitude(result, Magnitude { width, lanes, high: from.bits() as i32, low: 0 })
            }
            sse::Kind::ToInteger(to) => {
                // One bit is the sign, and one is left spare so that rounding up cannot overflow.
                let fitting = Exponents {
                    highest: to.bits() as i32 - 2 - i32::from(rounding != Some(Rounding::TowardZero)),
                    ..Exponents::normal(format)
                };
                self.require(a, format, lanes, fitting, Quirks::INTERPRETED);
                let whole = match rounding.unwrap_or_default() {
                    Rounding::TowardZero => a,
                    mode => apply(self, FloatOperation::Round(mode), width, [a.value, NONE]),
                };
                if lanes > 1 {
                    return Some(apply(self, FloatOperation::ToIntegers, width, [whole.value, NONE]));
                }
                let integer =
                    whole.make(|graph| graph.push_narrow(Kind::FloatToInteger { width, to }, [whole.value], to.bits()));
                self.vector_from(Int { bits: integer, width: to })
            }
            sse::Kind::Reciprocal | sse::Kind::ReciprocalRoot => return None,
        })
    }

    fn arithmetic(
        &mut self,
        operation: FloatOperation,
        format: Format,
        lanes: u8,
        operands: &[Symbol<'a>],
    ) -> Symbol<'a> {
        let is_extreme = self.quirks.contains(Quirks::EXTREME_FLOATS);
        let bound = |magnitudes: [Magnitude; 3]| {
            let [a, b, c] = magnitudes.map(|magnitude| (magnitude.high, magnitude.low));
            let product = (a.0 + b.0 + 1, a.1 + b.1);
            let sum = |a: (i32, i32), b: (i32, i32)| (a.0.max(b.0) + 1, a.1.max(b.1));
            match operation {
                FloatOperation::Add | FloatOperation::Subtract => sum(a, b),
                FloatOperation::Multiply => product,
                FloatOperation::MultiplyAdd => sum(product, c),
                // The result is checked, and this only keeps it from underflowing to zero.
                FloatOperation::Divide => (0, a.1 + b.0),
                _ => (0, 0),
            }
        };
        let operand = |index: usize| operands[index.min(operands.len() - 1)];
        let mut magnitudes = [0, 1, 2].map(|index| match self.magnitude(operand(index), format.width, lanes) {
            Some(known) => known,
            None if is_extreme => {
                self.require(operand(index), format, lanes, Exponents::normal(format), Quirks::INTERPRETED)
            }
            None => self.require_moderate(operand(index), format, lanes, format.moderate),
        });
        let (mut high, mut low) = bound(magnitudes);
        if !is_extreme && !format.holds(high, low) {
            magnitudes = [0, 1, 2].map(|index| self.require_moderate(operand(index), format, lanes, format.moderate));
            (high, low) = bound(magnitudes);
        }
        let values = [0, 1, 2].map(|index| operands.get(index).map_or(NONE, |operand| operand.value));
        let result = self.push(Kind::Float { operation, width: format.width, is_scalar: lanes == 1 }, values);
        if is_extreme {
            // A product that is zero may have underflowed, and so may one that was rounded up to the least normal number.
            let allows_zero =
                matches!(operation, FloatOperation::Add | FloatOperation::Subtract | FloatOperation::SquareRoot);
            let safe = Exponents { lowest: 2 - format.bias, highest: format.bias, allows_zero };
            self.require(result, format, lanes, safe, Quirks::INTERPRETED);
        } else if matches!(operation, FloatOperation::Divide | FloatOperation::SquareRoot) {
            self.require_moderate(result, format, lanes, format.moderate);
        } else {
            self.note_magnitude(result, Magnitude { width: format.width, lanes, high, low });
        }
        result
    }

    fn negate(&self, vector: Symbol<'a>, width: Width, negated: Negated) -> Symbol<'a> {
        let lanes = (0..width.lanes()).filter(|&lane| negated.includes(lane));
        match lanes.map(|lane| 1 << ((lane as u64 + 1) * width.bits() - 1)).sum() {
            0 => vector,
            signs => vector.lanewise(Lanewise::Xor, width, self.vector_constant(signs)),
        }
    }

    fn require_plain_mode(&mut self) -> Option<()> {
        if !self.circumstances.has_plain_floats {
            self.graph.borrow_mut().needs_plain_mode = true;
            return None;
        }
        if !std::mem::replace(&mut self.is_mode_checked, true) {
            let is_plain = (self.mxcsr() & u64::from(PLAIN_MODE_MASK)).equals(u64::from(PLAIN_MODE));
            self.guard(is_plain, Quirks::AWAITS_PLAIN_MODE);
        }
        Some(())
    }

    fn magnitude(&self, vector: Symbol, width: Width, lanes: u8) -> Option<Magnitude> {
        if self.graph.borrow().as_vector_constant(vector.value) == Some(0) {
            return Some(Magnitude { width, lanes, high: 0, low: 0 });
        }
        let known = self.magnitudes.iter().rev().filter(|(value, _)| *value == vector.value);
        known.map(|&(_, magnitude)| magnitude).find(|known| known.width == width && known.lanes >= lanes)
    }

    fn note_magnitude(&mut self, vector: Symbol<'a>, magnitude: Magnitude) -> Symbol<'a> {
        self.magnitudes.push((vector.value, magnitude));
        vector
    }

    /// A scalar operation is made a second time once it is known what its other lanes are.
    pub(super) fn inherit_magnitude(&mut self, vector: Value) {
        let graph = self.graph.borrow();
        let Some(&(latest, magnitude)) = self.magnitudes.last().filter(|&&(latest, _)| latest != vector) else {
            return;
        };
        let is_scalar =
            matches!(graph[vector].kind, Kind::Float { is_scalar: true, .. } | Kind::FloatFromInteger { .. });
        if is_scalar
            && graph[vector].kind == graph[latest].kind
            && graph[vector].operands[..3] == graph[latest].operands[..3]
        {
            self.magnitudes.push((vector, Magnitude { lanes: 1, ..magnitude }));
        }
    }

    fn require_normal(&mut self, vector: Symbol<'a>, format: Format, lanes: u8) -> Symbol<'a> {
        if self.magnitude(vector, format.width, lanes).is_none() {
            self.require(vector, format, lanes, Exponents::normal(format), Quirks::INTERPRETED);
        }
        vector
    }

    /// An instruction that has met more extreme numbers before allows exponents up to `extreme` instead.
    fn require_moderate(&mut self, vector: Symbol<'a>, format: Format, lanes: u8, extreme: i32) -> Magnitude {
        match self.quirks.contains(Quirks::EXTREME_FLOATS) {
            true => self.require(vector, format, lanes, Exponents::within(extreme), Quirks::INTERPRETED),
            false => self.require(vector, format, lanes, Exponents::within(format.moderate), Quirks::EXTREME_FLOATS),
        }
    }

    /// Takes a side exit unless the first `lanes` lanes all have such `exponents`.
    fn require(
        &mut self,
        vector: Symbol<'a>,
        format: Format,
        lanes: u8,
        exponents: Exponents,
        lesson: Quirks,
    ) -> Magnitude {
        let Format { width, bias, digits, .. } = format;
        let magnitude = Magnitude { width, lanes, high: exponents.highest + 1, low: digits - 1 - exponents.lowest };
        let known = self.magnitude(vector, width, lanes);
        if exponents.allows_zero
            && known.is_some_and(|known| known.high == magnitude.high && known.low == magnitude.low)
        {
            return magnitude;
        }
        let lowest = (exponents.lowest + bias) as u16;
        let highest = (exponents.highest + bias) as u16;
        if lanes == 1 {
            let exit = self.exit(self.address, lesson);
            self.push(
                Kind::GuardFloat { width, lowest, highest, allows_zero: exponents.allows_zero, exit },
                [vector.value],
            );
        } else {
            // Floats without their signs are ordered like integers. Moving the range to the most negative numbers lets
            // one signed comparison test both of its ends.
            let each = |lane: u64| self.vector_constant(u128::MAX / u128::from(width.mask()) * u128::from(lane));
            let sign = 1 << (width.bits() - 1);
            let start = u64::from(lowest) << (digits - 1);
            let length = u64::from(highest + 1 - lowest) << (digits - 1);
            let absolute = vector.lanewise(Lanewise::And, width, each(sign - 1));
            let moved = absolute.lanewise(Lanewise::Add, width, each(sign - start));
            let mut is_outside = moved.lanewise(Lanewise::Greater, width, each(sign + length - 1));
            if exponents.allows_zero {
                is_outside =
                    absolute.lanewise(Lanewise::Equal, width, each(0)).lanewise(Lanewise::AndNot, width, is_outside);
            }
            self.guard((is_outside.signs(width) & ((1 << lanes) - 1)).equals(0), lesson);
        }
        self.note_magnitude(vector, magnitude);
        magnitude
    }
}
