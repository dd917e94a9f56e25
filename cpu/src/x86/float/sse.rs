//! The floating-point operations of SSE and AVX, on the lanes of 128-bit vectors.

use std::cmp::Ordering;

use super::exception::{ALL, DENORMAL, EARLY, INEXACT};
use super::{Format, HALF, Number, Rounding, SINGLE, Unit};
use crate::x86::ops::{Flag, Int, Lanes, Width};
use crate::x86::registers::DEFAULT_MXCSR;

/// The bits of `mxcsr` that decide whether the host's own arithmetic may stand in...
pub const PLAIN_MODE_MASK: u32 = !(ALL as u32) | INEXACT as u32;
/// ...and their values if it may: the defaults, with "inexact" already raised so that nobody need
/// find out whether a result is.
pub const PLAIN_MODE: u32 = DEFAULT_MXCSR | INEXACT as u32;

/// The lanes in which an operand is negated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Negated {
    Nowhere = 0,
    Even = 1,
    Odd = 2,
    Everywhere = 3,
}

impl Negated {
    #[inline(always)]
    pub fn includes(self, lane: usize) -> bool {
        self as u8 >> (lane % 2) & 1 == 1
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Subtracts where the second operand is negated.
    Add(Negated),
    Multiply,
    Divide,
    SquareRoot,
    MultiplyAdd {
        product: Negated,
        addend: Negated,
    },
    Minimum,
    Maximum,
    /// All ones where the [`Predicate`] holds.
    Compare(Predicate),
    /// The `rflags` of `comiss`, or if not `strict` of `ucomiss`.
    Order {
        strict: bool,
    },
    /// The estimates of `rcpps` and `rsqrtps`.
    Reciprocal,
    ReciprocalRoot,
    /// To an integral value, without raising "inexact" if `quiet`.
    Round {
        quiet: bool,
    },
    ToInteger(Width),
    FromInteger(Width),
    ToFloat(Width),
}

/// The immediate operand of `cmpps`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Predicate(pub u8);

impl Predicate {
    pub fn holds(self, order: Option<Ordering>) -> bool {
        let inverted = self.0 & 4 != 0;
        match order {
            None => ((self.0 & 3 == 3) != inverted) != (self.0 & 8 != 0),
            Some(order) => [order.is_eq(), order.is_lt(), order.is_le(), false][usize::from(self.0 & 3)] != inverted,
        }
    }

    fn is_strict(self) -> bool {
        matches!(self.0 & 3, 1 | 2) != (self.0 & 16 != 0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operation {
    pub kind: Kind,
    /// The width of the floating-point operands, or of the result of `FromInteger`.
    pub width: Width,
    /// How many of the lowest lanes take part.
    pub lanes: u8,
    /// Overrides the mode in `mxcsr`.
    pub rounding: Option<Rounding>,
}

impl Operation {
    #[inline(always)]
    pub fn input_width(self) -> Width {
        if let Kind::FromInteger(width) = self.kind { width } else { self.width }
    }

    #[inline(always)]
    pub fn output_width(self) -> Width {
        match self.kind {
            Kind::ToInteger(width) | Kind::ToFloat(width) => width,
            Kind::Order { .. } => Width::Dword,
            _ => self.width,
        }
    }

    /// Computes each lane, and adds the exceptions to `raised`.
    pub fn evaluate(self, inputs: [u128; 3], mxcsr: u32, raised: &mut u8) -> u128 {
        let in_software =
            || self.each_lane(inputs, |lane, operands| Some(self.in_software(lane, operands, mxcsr, raised)));
        let exactly =
            || self.on_host(inputs, mxcsr | u32::from(INEXACT)).filter(|&result| self.is_exact(inputs, result));
        self.on_host(inputs, mxcsr).or_else(exactly).or_else(in_software).unwrap_or_default()
    }

    /// Whether a result from the host is sure not to have been rounded. A program that keeps its integers in floats may go
    /// a long way before it raises "inexact".
    fn is_exact(self, inputs: [u128; 3], result: u128) -> bool {
        let check = |lane, operands| {
            let result = result.lane(self.output_width(), lane).bits;
            let check = if self.width == Width::Dword { Self::is_exact_single } else { Self::is_exact_double };
            check(self, lane, operands, result).then_some(0)
        };
        self.each_lane(inputs, check).is_some()
    }

    /// The same, if the host's own arithmetic can stand in. Then there is no exception.
    #[inline(always)]
    pub fn on_host(self, inputs: [u128; 3], mxcsr: u32) -> Option<u128> {
        self.each_lane(
            inputs,
            #[inline(always)]
            |lane, operands| match self.width {
                _ if !is_plain(mxcsr) => None,
                Width::Dword => self.single_on_host(lane, operands),
                Width::Qword => self.double_on_host(lane, operands),
                _ => None,
            },
        )
    }

    #[inline(always)]
    fn each_lane(self, [a, b, c]: [u128; 3], mut compute: impl FnMut(usize, [u64; 3]) -> Option<u64>) -> Option<u128> {
        let (from, to, mut result) = (self.input_width(), self.output_width(), 0);
        for lane in 0..usize::from(self.lanes) {
            let bits = compute(lane, [a.lane(from, lane).bits, b.lane(from, lane).bits, c.lane(from, lane).bits])?;
            result = result.with_lane(lane, Int { bits: bits & to.mask(), width: to });
        }
        Some(result)
    }

    #[inline(never)]
    fn in_software(self, lane: usize, operands: [u64; 3], mxcsr: u32, raised: &mut u8) -> u64 {
        let format = Format::of_size(self.width.bytes());
        let mut unit = Unit {
            rounding: self.rounding.unwrap_or(Rounding::from_bits(mxcsr >> 13)),
            unmasked: unmasked(mxcsr),
            flush_to_zero: mxcsr & 0x8000 != 0 && self.output_width() != Width::Word,
            denormals_are_zero: mxcsr & 0x40 != 0 && format != HALF,
            ..Unit::default()
        };
        let [a, b, c] = operands.map(|bits| unit.unpack(format, bits.into()));
        let mut arithmetic = |compute: &dyn Fn(&mut Unit) -> Number| {
            let result = compute(&mut unit);
            unit.pack(Format::of_size(self.output_width().bytes()), result) as u64
        };
        let result = match self.kind {
            Kind::Add(negated) => arithmetic(&|unit| unit.add(a, b.negated_if(negated.includes(lane)))),
            Kind::Multiply => arithmetic(&|unit| unit.multiply(a, b)),
            Kind::Divide => arithmetic(&|unit| unit.divide(a, b)),
            Kind::SquareRoot => arithmetic(&|unit| unit.square_root(a)),
            Kind::MultiplyAdd { product, addend } => arithmetic(&|unit| {
                unit.multiply_add(a.negated_if(product.includes(lane)), b, c.negated_if(addend.includes(lane)))
            }),
            Kind::FromInteger(width) => arithmetic(&|_| Number::from_integer(width.signed(operands[0]))),
            Kind::ToFloat(_) => arithmetic(&|unit| unit.operate([a], |_| a)),
            Kind::Round { .. } => arithmetic(&|unit| unit.round_to_integer(a)),
            Kind::ToInteger(width) => unit.integer(a, width.bits()) as u64,
            // With a NaN or two zeros, the answer is the second operand as it is.
            Kind::Minimum => format.pack(if unit.compare(a, b, true) == Some(Ordering::Less) { a } else { b }) as u64,
            Kind::Maximum => {
                format.pack(if unit.compare(a, b, true) == Some(Ordering::Greater) { a } else { b }) as u64
            }
            Kind::Compare(predicate) => {
                u64::from(predicate.holds(unit.compare(a, b, predicate.is_strict()))).wrapping_neg()
            }
            Kind::Order { strict } => order_flags(unit.compare(a, b, strict)),
            Kind::Reciprocal => estimate(a, false),
            Kind::ReciprocalRoot => estimate(a, true),
        };
        *raised |= unit.raised
            & match self.kind {
                Kind::Round { quiet: true } => !INEXACT,
                _ if format == HALF => !DENORMAL,
                _ => ALL,
            };
        result
    }
}

/// The host's arithmetic gives x86's bits and raises nothing new if the mode is plain, no operand is
/// denormal, and the result is finite and did not underflow.
macro_rules! on_host {
    ($name:ident, $is_exact:ident, $float:ty) => {
        impl Operation {
            #[inline(always)]
            fn $name(self, lane: usize, operands: [u64; 3]) -> Option<u64> {
                let [a, b] = [<$float>::from_bits(operands[0] as _), <$float>::from_bits(operands[1] as _)];
                let is_ordinary = |operand: $float| operand.is_normal() || operand == 0.0;
                let (result, may_be_zero) = match self.kind {
                    Kind::FromInteger(width) => (width.signed(operands[0]) as $float, true),
                    _ if !is_ordinary(a) => return None,
                    Kind::SquareRoot => (a.sqrt(), true),
                    Kind::ToInteger(width) if self.rounding == Some(Rounding::TowardZero) => {
                        return (a.abs() < (1u64 << (width.bits() - 1)) as $float).then_some(a as i64 as u64);
                    }
                    _ if !is_ordinary(b) => return None,
                    Kind::Add(negated) => (if negated.includes(lane) { a - b } else { a + b }, true),
                    Kind::Multiply => (a * b, a == 0.0 || b == 0.0),
                    Kind::Divide => (a / b, a == 0.0),
                    Kind::Order { .. } => return Some(order_flags(a.partial_cmp(&b))),
                    _ => return None,
                };
                let is_safe =
                    result.is_finite() && result.abs() > <$float>::MIN_POSITIVE || result == 0.0 && may_be_zero;
                is_safe.then(|| result.to_bits().into())
            }

            fn $is_exact(self, lane: usize, operands: [u64; 3], bits: u64) -> bool {
                const DIGITS: u32 = <$float>::MANTISSA_DIGITS;
                let [a, b, result] = [operands[0], operands[1], bits].map(|bits| <$float>::from_bits(bits as _));
                let digits = |x: $float| DIGITS - x.to_bits().trailing_zeros().min(DIGITS - 1);
                let is_product = |x, y, product| digits(x) + digits(y) <= DIGITS && x * y == product;
                match self.kind {
                    Kind::Add(negated) => {
                        let b = if negated.includes(lane) { -b } else { b };
                        result - a == b && result - b == a
                    }
                    Kind::Multiply => is_product(a, b, result),
                    Kind::Divide => is_product(result, b, a),
                    Kind::SquareRoot => is_product(result, result, a),
                    Kind::FromInteger(width) => width.signed(operands[0]).unsigned_abs() <= 1 << DIGITS,
                    Kind::ToInteger(width) => width.signed(bits) as $float == a,
                    _ => matches!(self.kind, Kind::Order { .. }),
                }
            }
        }
    };
}
on_host!(single_on_host, is_exact_single, f32);
on_host!(double_on_host, is_exact_double, f64);

pub fn is_plain(mxcsr: u32) -> bool {
    mxcsr & PLAIN_MODE_MASK == PLAIN_MODE
}

/// The exceptions that trap.
pub fn unmasked(mxcsr: u32) -> u8 {
    !(mxcsr >> 7) as u8 & ALL
}

/// Adds one instruction's exceptions to `mxcsr`. Returns whether it traps.
pub fn record(mxcsr: &mut u32, raised: u8) -> bool {
    let trapping = raised & unmasked(*mxcsr);
    *mxcsr |= u32::from(if trapping & EARLY != 0 { raised & EARLY } else { raised });
    trapping != 0
}

/// A comparison sets the flags as an unsigned one would, and all three for a NaN.
pub fn order_flags(order: Option<Ordering>) -> u64 {
    match order {
        None => Flag::Zero.mask() | Flag::Parity.mask() | Flag::Carry.mask(),
        Some(Ordering::Less) => Flag::Carry.mask(),
        Some(Ordering::Equal) => Flag::Zero.mask(),
        Some(Ordering::Greater) => 0,
    }
}

/// Processors promise only 11 good bits here, and differ in the rest. This divides one by the operand, or
/// by its rounded square root.
fn estimate(value: Number, of_root: bool) -> u64 {
    let mut unit = Unit { flush_to_zero: true, ..Unit::default() };
    let mut divisor = if value.was_denormal { Number::ZERO.with_sign(value.negative) } else { value };
    if of_root {
        let root = unit.square_root(divisor);
        divisor = SINGLE.unpack(unit.pack(SINGLE, root));
    }
    let quotient = unit.divide(Number::ONE, divisor);
    unit.pack(SINGLE, quotient) as u64
}
