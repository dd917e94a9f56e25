//! The host's floating-point instructions, and tests for the values on which they may differ from x86's.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32, F64};
use cranelift_codegen::ir::{Type, Value};

use super::Emitter;
use super::ir::{emit, integer_type};
use super::lanes::vector_type;
use crate::x86::float::Rounding;
use crate::x86::float::sse::{Kind, Negated, Operation, order_flags};
use crate::x86::ops::{Lanes, Width};

/// A result from the host, and the conditions under which it is right.
pub struct Attempt {
    pub result: Value,
    /// Masks or truth values, none of which may be set.
    pub doubts: Vec<Value>,
    /// If the result was rounded: the operands of which one must be zero for a zero result to be exact.
    /// With none, any zero is.
    pub rounded: Option<Vec<Value>>,
}

pub fn float_type(width: Width) -> Type {
    if width == Width::Dword { F32 } else { F64 }
}

impl Emitter<'_> {
    /// The operation on scalars or whole vectors, if the host has it.
    pub fn attempt(&self, operation: Operation, [a, b, c]: [Value; 3]) -> Option<Attempt> {
        let ir = self.ir;
        let operands = &[a, b, c][..operation.operand_count()];
        let denormals =
            || operands.iter().filter(|operand| !self.never_denormal.contains(operand)).map(|&x| self.is_denormal(x));
        let rounded = |result, factors: &[Value]| Attempt {
            result,
            doubts: denormals().collect(),
            rounded: Some(factors.into()),
        };
        let exact = |result| {
            let is_nan = emit!(ir, fcmp(FloatCC::Unordered, a, operands[operands.len() - 1]));
            Attempt { result, doubts: denormals().chain([is_nan]).collect(), rounded: None }
        };
        let shaped = |lane: Type| if ir.type_of(a).is_vector() { vector_type(lane) } else { lane };
        let one = || {
            ir.cast(
                self.pattern(a, if operation.width == Width::Dword { 1f32.to_bits().into() } else { 1f64.to_bits() }),
                ir.type_of(a),
            )
        };
        Some(match operation.kind {
            Kind::Add(Negated::Everywhere) => rounded(emit!(ir, fsub(a, b)), &[]),
            Kind::Add(negated) => rounded(emit!(ir, fadd(a, self.negate(b, negated))), &[]),
            Kind::Multiply => rounded(emit!(ir, fmul(a, b)), &[a, b]),
            Kind::Divide => rounded(emit!(ir, fdiv(a, b)), &[a]),
            Kind::SquareRoot => rounded(emit!(ir, sqrt(a)), &[]),
            Kind::MultiplyAdd { .. } if !self.host.has_fused_multiply => return None,
            Kind::MultiplyAdd { product, addend } => {
                rounded(emit!(ir, fma(self.negate(a, product), b, self.negate(c, addend))), &[a, b])
            }
            Kind::Reciprocal => rounded(emit!(ir, fdiv(one(), a)), &[]),
            Kind::ReciprocalRoot => rounded(emit!(ir, fdiv(one(), emit!(ir, sqrt(a)))), &[]),
            Kind::Minimum => exact(self.choose(emit!(ir, fcmp(FloatCC::LessThan, a, b)), a, b)),
            Kind::Maximum => exact(self.choose(emit!(ir, fcmp(FloatCC::LessThan, b, a)), a, b)),
            Kind::Compare(predicate) => {
                let orders = [FloatCC::LessThan, FloatCC::Equal, FloatCC::GreaterThan]
                    .into_iter()
                    .zip([-1, 0, 1].map(|n: i8| n.cmp(&0)));
                let holding = orders
                    .filter(|&(_, order)| predicate.holds(Some(order)))
                    .map(|(code, _)| emit!(ir, fcmp(code, a, b)));
                let holds = holding.reduce(|left, right| emit!(ir, bor(left, right)));
                exact(match holds {
                    Some(mask) if ir.type_of(mask).is_vector() => mask,
                    Some(truth) => emit!(ir, bmask(integer_type(operation.width), truth)),
                    None => self.pattern(a, 0),
                })
            }
            Kind::Order { .. } => {
                let flag =
                    |code, order| ir.int(emit!(ir, fcmp(code, a, b))).to(Width::Dword) * order_flags(Some(order));
                let less = ir.int(emit!(ir, fcmp(FloatCC::LessThan, a, b))).to(Width::Dword);
                exact((less | flag(FloatCC::UnorderedOrEqual, std::cmp::Ordering::Equal)).value())
            }
            Kind::Round { .. } => exact(self.round(a, operation.rounding)?),
            Kind::ToFloat(Width::Qword) => exact(emit!(ir, fpromote(F64, a))),
            Kind::ToFloat(_) => rounded(emit!(ir, fdemote(F32, a)), &[a]),
            Kind::FromInteger(_) => Attempt {
                result: emit!(ir, fcvt_from_sint(shaped(float_type(operation.width)), a)),
                doubts: Vec::new(),
                rounded: None,
            },
            Kind::ToInteger(width) => {
                let whole = if operation.rounding == Some(Rounding::TowardZero) {
                    a
                } else {
                    self.round(a, operation.rounding)?
                };
                let limit = (1u64 << (width.bits() - 1)) as f64;
                let limit =
                    if operation.width == Width::Dword { (limit as f32).to_bits().into() } else { limit.to_bits() };
                let result = emit!(ir, fcvt_to_sint_sat(shaped(integer_type(width)), whole));
                Attempt { result, doubts: vec![self.is_outside(whole, 0..limit)], rounded: None }
            }
        })
    }

    fn round(&self, value: Value, rounding: Option<Rounding>) -> Option<Value> {
        self.host.has_rounding.then(|| match rounding.unwrap_or_default() {
            Rounding::NearestEven => emit!(self.ir, nearest(value)),
            Rounding::Down => emit!(self.ir, floor(value)),
            Rounding::Up => emit!(self.ir, ceil(value)),
            Rounding::TowardZero => emit!(self.ir, trunc(value)),
        })
    }

    fn negate(&self, value: Value, negated: Negated) -> Value {
        let (ir, kind) = (self.ir, self.ir.type_of(value));
        let width = Width::of_size(kind.lane_type().bytes() as usize);
        match negated {
            Negated::Nowhere => value,
            Negated::Everywhere => emit!(ir, fneg(value)),
            _ => {
                let source = |lane| lane + usize::from(negated.includes(lane)) * width.lanes();
                ir.vector(value).shuffle(width, ir.vector(emit!(ir, fneg(value))), source).as_lanes_of(kind.lane_type())
            }
        }
    }

    fn choose(&self, condition: Value, if_true: Value, if_false: Value) -> Value {
        match self.ir.type_of(if_true) {
            kind if kind.is_vector() => emit!(self.ir, bitselect(self.ir.cast(condition, kind), if_true, if_false)),
            _ => emit!(self.ir, select(condition, if_true, if_false)),
        }
    }

    /// `bits` as an integer, or in every lane, shaped like `like`.
    pub fn pattern(&self, like: Value, bits: u64) -> Value {
        let kind = self.ir.type_of(like).as_int();
        let width = Width::of_size(kind.lane_type().bytes() as usize);
        match kind.is_vector() {
            true => {
                self.ir
                    .vector_constant(kind, u128::MAX / u128::from(width.mask()) * u128::from(bits & width.mask()))
                    .value
            }
            false => self.ir.constant(width, bits).value(),
        }
    }

    /// Compares the bits without their sign against a range: floats are ordered like their bits.
    fn compare_magnitude(&self, value: Value, range: std::ops::Range<u64>, code: IntCC) -> Value {
        let (ir, kind) = (self.ir, self.ir.type_of(value));
        if !kind.is_vector() {
            // Doubling drops the sign.
            let bits = ir.int(ir.cast(value, kind.as_int()));
            let is_inside = (bits + bits - 2 * range.start).below(2 * (range.end - range.start));
            return if code == IntCC::SignedLessThan { is_inside } else { is_inside.invert() }.value();
        }
        let sign = 1u64 << (kind.lane_bits() - 1);
        let magnitude = emit!(ir, band(ir.cast(value, kind.as_int()), self.pattern(value, sign - 1)));
        // Moving the range to the most negative numbers takes one signed comparison, which vectors have.
        let moved = emit!(ir, iadd(magnitude, self.pattern(value, sign - range.start)));
        emit!(
            ir,
            icmp(
                code,
                moved,
                self.pattern(value, sign + (range.end - range.start - u64::from(code != IntCC::SignedLessThan)))
            )
        )
    }

    fn is_outside(&self, value: Value, range: std::ops::Range<u64>) -> Value {
        self.compare_magnitude(value, range, IntCC::SignedGreaterThan)
    }

    /// The bits of the smallest normal number, and of infinity.
    fn limits(&self, value: Value) -> (u64, u64) {
        match self.ir.type_of(value).lane_type() {
            F32 => (f32::MIN_POSITIVE.to_bits().into(), f32::INFINITY.to_bits().into()),
            _ => (f64::MIN_POSITIVE.to_bits(), f64::INFINITY.to_bits()),
        }
    }

    fn is_denormal(&self, value: Value) -> Value {
        self.compare_magnitude(value, 1..self.limits(value).0, IntCC::SignedLessThan)
    }

    /// Whether a rounded result may have underflowed, overflowed or been invalid.
    pub fn is_beyond_normal(&self, value: Value) -> Value {
        let (smallest, infinity) = self.limits(value);
        self.is_outside(value, smallest + 1..infinity)
    }

    /// A quicker test, which also holds for the least and the greatest exponent of normal numbers.
    pub fn is_abnormal(&self, value: Value) -> Value {
        let (kind, (smallest, infinity)) = (self.ir.type_of(value), self.limits(value));
        if kind.is_vector() {
            return self.is_beyond_normal(value);
        }
        let exponent = self.ir.int(self.ir.cast(value, kind.as_int())) >> u64::from(smallest.ilog2());
        ((exponent + 2) & (infinity / smallest - 3)).equals(0).value()
    }

    pub fn is_exact_zero(&self, result: Value, factors: &[Value]) -> Value {
        let is_zero = |value: Value| self.compare_magnitude(value, 0..1, IntCC::SignedLessThan);
        let has_zero_factor = factors.iter().map(|&factor| is_zero(factor)).reduce(|a, b| emit!(self.ir, bor(a, b)));
        has_zero_factor.map_or_else(|| is_zero(result), |reason| emit!(self.ir, band(is_zero(result), reason)))
    }
}
