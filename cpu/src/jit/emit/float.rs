//! Floating point on the host, wherever that provably gives x86's bits and exceptions. Everything else
//! goes to the software definition.

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::types::{I8X16, I32};
use cranelift_codegen::ir::{Block, Value};

use super::Emitter;
use super::attempts::{Attempt, float_type};
use super::ir::{emit, integer_type};
use super::lanes::Vector;
use super::merges::Needs;
use super::symbol::Symbol;
use crate::jit::Context;
use crate::jit::region::Floats;
use crate::jit::sites::Site;
use crate::x86::float::sse::{Kind, Operation, PLAIN_MODE, PLAIN_MODE_MASK};
use crate::x86::ops::{Condition, Int, Lanes, Machine, Width};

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
