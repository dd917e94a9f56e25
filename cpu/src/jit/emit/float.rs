//! Floating point on the host, wherever that provably gives x86's bits and exceptions. Everything else
//! goes to the software definition.

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32, F64, I8X16, I32};
use cranelift_codegen::ir::{Block, Type, Value};

use super::Emitter;
use super::ir::{Symbol, emit, integer_type};
use super::lanes::{Vector, vector_type};
use super::merges::Needs;
use crate::float::Rounding;
use crate::float::sse::{Kind, Negated, Operation, PLAIN_MODE, PLAIN_MODE_MASK, order_flags};
use crate::jit::Context;
use crate::jit::region::Floats;
use crate::jit::sites::Site;
use crate::ops::{Condition, Int, Lanes, Machine, Width};

/// A result from the host, and the conditions under which it is right.
struct Attempt {
    result: Value,
    /// Masks or truth values, none of which may be set.
    doubts: Vec<Value>,
    /// If the result was rounded: the operands of which one must be zero for a zero result to be exact.
    /// With none, any zero is.
    rounded: Option<Vec<Value>>,
}

fn float_type(width: Width) -> Type {
    if width == Width::Dword { F32 } else { F64 }
}

impl<'a> Emitter<'a> {
    pub fn emit_float(&mut self, operation: Operation, inputs: [Vector<'a>; 3]) -> Vector<'a> {
        let ir = self.ir;
        if needs_plain_mode(operation) && self.region.floats <= Floats::PlainMode {
            self.require_plain_mode();
        }
        let retreat = self.retreat();
        let (from, to, lanes) = (operation.input_width(), operation.output_width(), usize::from(operation.lanes));
        let input_type =
            if matches!(operation.kind, Kind::FromInteger(_)) { integer_type(from) } else { float_type(from) };
        let has_halves = from == Width::Word || to == Width::Word;
        let operands: Vec<[Value; 3]> = match lanes {
            _ if has_halves => Vec::new(),
            _ if from == to && lanes == from.lanes() => vec![inputs.map(|input| input.as_lanes_of(input_type))],
            _ => (0..lanes).map(|lane| inputs.map(|input| input.lane_of(input_type, lane))).collect(),
        };
        let attempts: Option<Vec<Attempt>> =
            operands.iter().map(|&operands| self.attempt(operation, operands)).collect();
        let Some(attempts) = attempts.filter(|_| !has_halves) else {
            let is_done = self.in_software(operation, inputs);
            ir.guard(is_done, retreat, &[]);
            return ir.vector(self.ir.field(I8X16, offset_of!(Context, exchange.values)));
        };
        let can_be_bounded =
            !matches!(operation.kind, Kind::Reciprocal | Kind::ReciprocalRoot | Kind::ToFloat(Width::Dword));
        let results = match self.region.floats {
            Floats::Moderate if can_be_bounded => self.accept_if_moderate(operation, &operands, attempts, retreat),
            _ => self.accept_or_redo(operation, inputs, attempts, retreat),
        };
        if operation.gives_float() {
            self.never_denormal.extend(&results);
        }
        match results[..] {
            [whole] if ir.type_of(whole).is_vector() => ir.vector(whole),
            _ => (1..lanes)
                .fold(ir.vector_from(ir.int(results[0])), |vector, lane| vector.with_lane(lane, ir.int(results[lane]))),
        }
    }

    /// The results of the attempts. If there is any doubt of one, this retreats.
    fn accept_if_moderate(
        &mut self,
        operation: Operation,
        operands: &[[Value; 3]],
        attempts: Vec<Attempt>,
        retreat: Block,
    ) -> Vec<Value> {
        let surprise = self.surprise(Floats::PlainMode, retreat);
        for (attempt, operands) in attempts.iter().zip(operands) {
            let operands = &operands[..operation.operand_count()];
            match operation.kind {
                Kind::FromInteger(_) => self.bound_integer(attempt.result),
                _ if attempt.rounded.is_some() => {
                    let magnitude = self.bound_result(operation.kind, operands, surprise);
                    self.note_magnitude(attempt.result, magnitude);
                }
                Kind::ToInteger(_) => self.unless_any(&attempt.doubts, surprise),
                _ if operands.iter().all(|&operand| self.magnitude(operand).is_some()) => {}
                _ => self.unless_any(&attempt.doubts, surprise),
            }
            if let (Kind::Order { .. }, &[a, b]) = (operation.kind, operands) {
                self.orders.insert(attempt.result, [a, b]);
            }
        }
        attempts.iter().map(|attempt| attempt.result).collect()
    }

    /// A condition of the `flags` from a comparison of floats is itself such a comparison.
    pub fn compare_again(&self, flags: Int<Symbol<'a>>, condition: Condition) -> Option<Int<Symbol<'a>>> {
        let &[a, b] = self.orders.get(&flags.bits.term.value?)?;
        let code = match condition {
            Condition::Parity | Condition::NoParity => {
                return Some(self.ir.constant(Width::Byte, (condition == Condition::NoParity).into()));
            }
            Condition::Below => FloatCC::LessThan,
            Condition::BelowOrEqual => FloatCC::LessThanOrEqual,
            Condition::Above => FloatCC::GreaterThan,
            Condition::AboveOrEqual => FloatCC::GreaterThanOrEqual,
            Condition::Equal => FloatCC::UnorderedOrEqual,
            Condition::NotEqual => FloatCC::OrderedNotEqual,
            _ => return None,
        };
        Some(self.ir.int(emit!(self.ir, fcmp(code, a, b))))
    }

    /// The results of the attempts, or if there is any doubt of one, those of the software.
    fn accept_or_redo(
        &mut self,
        operation: Operation,
        inputs: [Vector<'a>; 3],
        attempts: Vec<Attempt>,
        retreat: Block,
    ) -> Vec<Value> {
        let (ir, to) = (self.ir, operation.output_width());
        let mut results: Vec<Value> = attempts.iter().map(|attempt| attempt.result).collect();
        let mut doubts: Vec<Value> = attempts.iter().flat_map(|attempt| attempt.doubts.clone()).collect();
        let rounded: Vec<_> =
            attempts.iter().filter_map(|attempt| Some((attempt.result, attempt.rounded.as_ref()?))).collect();
        if needs_plain_mode(operation) && !self.path.has_plain_mode {
            doubts.push(self.mode_doubt());
        }
        let abnormal = rounded.iter().map(|&(result, _)| self.is_abnormal(result));
        let all = Vec::from_iter(doubts.iter().copied().chain(abnormal));
        if !all.is_empty() {
            let (done, slow, sums) = (ir.next_block(), ir.cold_block(), ir.sums.borrow().len());
            // Zeros are common, and need no software if they are exact.
            let maybe_zero = if rounded.is_empty() { slow } else { ir.cold_block() };
            let is_packed = all.iter().any(|&doubt| ir.type_of(doubt).is_vector());
            // One look at all lanes is quicker than two, but a scalar is quicker to test than to keep.
            let certain = if is_packed { 0 } else { doubts.len() };
            self.unless_any(&all[..certain], slow);
            self.unless_any(&all[certain..], maybe_zero);
            let context = ir.context_at_hand();
            ir.jump(done, &results);
            if maybe_zero != slow {
                ir.block.set(maybe_zero);
                let inexact = rounded.iter().map(|&(result, factors)| {
                    emit!(ir, band_not(self.is_beyond_normal(result), self.is_exact_zero(result, factors)))
                });
                self.unless_any(&Vec::from_iter(doubts[certain..].iter().copied().chain(inexact)), slow);
                ir.jump(done, &results);
            }
            ir.block.set(slow);
            let is_done = self.in_software(operation, inputs);
            let values = offset_of!(Context, exchange.values);
            let computed = results
                .iter()
                .enumerate()
                .map(|(lane, &result)| self.ir.field(ir.type_of(result), values + lane * to.bytes()));
            ir.rejoin(is_done, (done, &computed.collect::<Vec<_>>()), retreat);
            ir.sums.borrow_mut().truncate(sums);
            ir.continue_in(done, context);
            results = results.iter().map(|&result| ir.parameter(done, ir.type_of(result))).collect();
        }
        results
    }

    /// Leaves the result in the exchange. Returns whether compiled code may use it.
    fn in_software(&mut self, operation: Operation, inputs: [Vector<'a>; 3]) -> Value {
        for (index, input) in inputs.into_iter().enumerate().take(operation.operand_count()) {
            self.ir.set_field(offset_of!(Context, exchange.values) + 16 * index, input.value);
        }
        self.assist(Site::Float(operation))
    }

    /// Not zero unless `mxcsr` is in its plain mode.
    fn mode_doubt(&mut self) -> Value {
        let known = self.path.mode_doubt;
        let doubt =
            known.unwrap_or_else(|| ((self.mxcsr() & u64::from(PLAIN_MODE_MASK)) ^ u64::from(PLAIN_MODE)).value());
        *self.path.mode_doubt.insert(doubt)
    }

    /// Only the interpreter can leave that mode, so one check serves until the next call.
    pub fn require_plain_mode(&mut self) {
        if !std::mem::replace(&mut self.path.has_plain_mode, true) && !self.leave_to_edges(Needs::PLAIN_MODE) {
            let retreat = self.retreat();
            let (surprise, doubt) = (self.surprise(Floats::Any, retreat), self.mode_doubt());
            self.unless_any(&[doubt], surprise);
        }
    }

    /// A block that retreats, after noting that the region had better expect only so much.
    fn surprise(&mut self, lesson: Floats, retreat: Block) -> Block {
        let known = self.surprises.get(&(retreat, lesson)).copied();
        let block = known.unwrap_or_else(|| {
            let block = self.ir.cold_block();
            self.aside(block, self.path.blank(), |emitter| {
                emitter.assist(Site::Surprise { entry: emitter.region.entry, lesson, count: 0 });
                emitter.ir.jump(retreat, &[]);
            });
            block
        });
        self.surprises.insert((retreat, lesson), block);
        block
    }

    /// The operation on scalars or whole vectors, if the host has it.
    fn attempt(&self, operation: Operation, [a, b, c]: [Value; 3]) -> Option<Attempt> {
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
    fn is_beyond_normal(&self, value: Value) -> Value {
        let (smallest, infinity) = self.limits(value);
        self.is_outside(value, smallest + 1..infinity)
    }

    /// A quicker test, which also holds for the least and the greatest exponent of normal numbers.
    fn is_abnormal(&self, value: Value) -> Value {
        let (kind, (smallest, infinity)) = (self.ir.type_of(value), self.limits(value));
        if kind.is_vector() {
            return self.is_beyond_normal(value);
        }
        let exponent = self.ir.int(self.ir.cast(value, kind.as_int())) >> u64::from(smallest.ilog2());
        ((exponent + 2) & (infinity / smallest - 3)).equals(0).value()
    }

    fn is_exact_zero(&self, result: Value, factors: &[Value]) -> Value {
        let is_zero = |value: Value| self.compare_magnitude(value, 0..1, IntCC::SignedLessThan);
        let has_zero_factor = factors.iter().map(|&factor| is_zero(factor)).reduce(|a, b| emit!(self.ir, bor(a, b)));
        has_zero_factor.map_or_else(|| is_zero(result), |reason| emit!(self.ir, band(is_zero(result), reason)))
    }

    /// Goes on only if none of these masks or truth values is set.
    pub fn unless_any(&self, doubts: &[Value], otherwise: Block) {
        let ir = self.ir;
        let (masks, truths): (Vec<_>, Vec<_>) =
            doubts.iter().copied().partition(|&doubt| ir.type_of(doubt).is_vector());
        let any_lane =
            masks.into_iter().reduce(|a, b| emit!(ir, bor(a, b))).map(|mask| emit!(ir, vhigh_bits(I32, mask)));
        for doubt in truths.into_iter().chain(any_lane) {
            let next = ir.next_block();
            ir.branch(doubt, (otherwise, &[]), (next, &[]));
            ir.continue_in(next, ir.context_at_hand());
        }
    }
}

/// Whether the result depends on the rounding mode, or could be inexact.
fn needs_plain_mode(operation: Operation) -> bool {
    match operation.kind {
        Kind::Minimum | Kind::Maximum | Kind::Compare(_) | Kind::Order { .. } | Kind::ToFloat(Width::Qword) => false,
        Kind::Reciprocal | Kind::ReciprocalRoot => false,
        Kind::FromInteger(from) => from >= operation.width,
        Kind::Round { quiet } => !quiet || operation.rounding.is_none(),
        _ => true,
    }
}
