//! The flags in compiled code: a note of the updates so far, which costs nothing until someone looks.

use std::mem::offset_of;

use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{InstructionData, Opcode};

use super::Emitter;
use super::ir::{emit, integer_type};
use super::merges::Needs;
use super::state::Demand;
use super::symbol::Symbol;
use crate::jit::Context;
use crate::jit::sites::Site;
use crate::x86::ops::{Cause, Condition, Flag, FlagUpdate, Int, Outcome, Width};
use crate::x86::registers::flags::{Flags, OVERRIDDEN};

const FLAGS: usize = offset_of!(Context, interpreter.core.registers.flags);

/// More updates than this are stored, so that evaluating them stays cheap.
const MAX_LAYERS: usize = 6;

#[derive(Clone, Copy)]
struct Layer<'a> {
    update: FlagUpdate<Symbol<'a>>,
    /// A shift by `cl` may turn out to change nothing.
    only_if: Option<Int<Symbol<'a>>>,
}

#[derive(Clone, Default)]
pub struct PendingFlags<'a> {
    /// The merge whose edges know the flags beneath the layers. Without one, those are in the context.
    head: Option<usize>,
    layers: Vec<Layer<'a>>,
    /// How many of the layers the context has already.
    stored: usize,
}

impl PendingFlags<'_> {
    pub fn inherited(head: Option<usize>) -> Self {
        Self { head, ..Self::default() }
    }

    pub fn is_inherited(&self) -> bool {
        self.head.is_some()
    }
}

impl<'a> Emitter<'a> {
    pub fn push_flags(&mut self, update: FlagUpdate<Symbol<'a>>, condition: Int<Symbol<'a>>) {
        let layer = Layer { update, only_if: Some(condition).filter(|condition| condition.known().is_none()) };
        let flags = &mut self.path.flags;
        if condition.known() == Some(0) {
            return;
        }
        // Unstored updates that this one wipes out need never be computed.
        let is_replaced = |old: &mut Layer| match old.update {
            FlagUpdate::All(_) => false,
            FlagUpdate::AllButCarry(_) => matches!(update, FlagUpdate::AllButCarry(_)),
            FlagUpdate::Carry(_) => matches!(update, FlagUpdate::Carry(_)),
            FlagUpdate::Overflow(_) => matches!(update, FlagUpdate::Overflow(_) | FlagUpdate::AllButCarry(_)),
        };
        match (update, layer.only_if) {
            (FlagUpdate::All(_), None) => *flags = PendingFlags::default(),
            (_, None) => flags.layers.extract_if(flags.stored.., is_replaced).for_each(drop),
            _ => {}
        }
        flags.layers.push(layer);
    }

    /// Between instructions, keeps the layers few.
    pub fn limit_flags(&mut self) {
        if self.path.flags.layers.len() > MAX_LAYERS {
            self.store_flags();
            self.path.flags = PendingFlags::default();
        }
    }

    pub fn evaluate(&mut self, condition: Condition) -> Int<Symbol<'a>> {
        match self.path.flags.layers.last() {
            None => self.beneath_layers(condition),
            Some(Layer { update: FlagUpdate::All(outcome), only_if: None }) => {
                let of_floats = (outcome.cause == Cause::Explicit).then(|| self.compare_again(outcome.left, condition));
                of_floats.flatten().unwrap_or_else(|| outcome.condition(condition))
            }
            Some(_) => condition.evaluate(|flag| self.flag(flag, self.path.flags.layers.len())),
        }
    }

    /// A flag as the first `depth` layers leave it.
    fn flag(&mut self, flag: Flag, depth: usize) -> Int<Symbol<'a>> {
        let Some(&Layer { update, only_if }) = self.path.flags.layers[..depth].last() else {
            return self.beneath_layers(flag.condition());
        };
        let value = match (update, flag) {
            (FlagUpdate::AllButCarry(_), Flag::Carry) => return self.flag(flag, depth - 1),
            (FlagUpdate::All(outcome) | FlagUpdate::AllButCarry(outcome), _) => outcome.flag(flag),
            (FlagUpdate::Carry(value), Flag::Carry) | (FlagUpdate::Overflow(value), Flag::Overflow) => value,
            _ => return self.flag(flag, depth - 1),
        };
        only_if.map_or(value, |condition| condition.select(value, self.flag(flag, depth - 1)))
    }

    fn beneath_layers(&mut self, condition: Condition) -> Int<Symbol<'a>> {
        match self.path.flags.head {
            Some(head) => self.ir.int(self.demand(head, Demand::Condition(condition), I8)),
            None if condition == Condition::Below => self.stored_carry(),
            None => self.ir.int(self.assist(Site::Condition(condition))),
        }
    }

    /// Every `inc` and `dec` passes the carry on, so its usual causes are worked out without a call.
    fn stored_carry(&mut self) -> Int<Symbol<'a>> {
        let ir = self.ir;
        let field = |kind, offset| ir.int(self.ir.field(kind, FLAGS + offset));
        let [cause, width, forced] =
            [offset_of!(Flags, cause), offset_of!(Flags, width), offset_of!(Flags, carry)].map(|at| field(I8, at));
        let unused_bits = width.like(64).to(Width::Qword) - width.to(Width::Qword);
        let [left, right] = [offset_of!(Flags, left), offset_of!(Flags, right)].map(|at| field(I64, at) << unused_bits);
        let if_caused_by =
            |known: Cause| cause.equals(known as u64) & Outcome { cause: known, left, right }.flag(Flag::Carry);
        let carry = forced.differs(0).select(forced & 1, if_caused_by(Cause::Subtract) | if_caused_by(Cause::Add));
        let (done, unusual) = (ir.next_block(), ir.cold_block());
        ir.branch((cause.below(Cause::Add as u64 + 1) | forced).value(), (done, &[carry.value()]), (unusual, &[]));
        ir.block.set(unusual);
        ir.jump(done, &[self.assist(Site::Condition(Condition::Below))]);
        ir.block.set(done);
        ir.int(ir.parameter(done, I8))
    }

    /// Brings the flags in the context up to date.
    pub fn store_flags(&mut self) {
        let PendingFlags { head, layers, stored } = self.path.flags.clone();
        // Storing one layer may destroy the carry that a later one keeps, so those are worked out first.
        let mut resolved = layers[..stored].to_vec();
        for (depth, &layer) in layers.iter().enumerate().skip(stored) {
            if let FlagUpdate::AllButCarry(outcome) = layer.update {
                let updates = [FlagUpdate::All(outcome), FlagUpdate::Carry(self.flag(Flag::Carry, depth))];
                resolved.splice(stored.., updates.map(|update| Layer { update, only_if: None }));
            } else {
                resolved.push(layer);
            }
        }
        let is_complete = |layer: &Layer| matches!(layer, Layer { update: FlagUpdate::All(_), only_if: None });
        let head = head.filter(|_| !resolved.iter().any(is_complete));
        if let Some(head) = head {
            self.heads[head].needs |= Needs::STORED_FLAGS;
        }
        for &layer in &resolved[stored..] {
            self.store_layer(layer);
            self.path.checkpoint = None;
        }
        self.path.flags = PendingFlags { head, stored: resolved.len(), layers: resolved };
    }

    /// Hosts test bits without keeping the result. So that of `test` is computed only where it is stored.
    fn here_if_tested(&self, result: Int<Symbol<'a>>) -> Int<Symbol<'a>> {
        let tested = result.bits.term.value.filter(|value| result.bits.term.offset == 0 && self.tested.contains(value));
        match tested.and_then(|value| self.ir.definition(value)) {
            Some(InstructionData::Binary { opcode: Opcode::Band, args: [a, b] }) => {
                self.ir.int(emit!(self.ir, band(a, b)))
            }
            _ => result,
        }
    }

    /// Called when a `test` of two different operands has been emitted.
    pub fn note_test(&mut self) {
        if let Some(Layer { update: FlagUpdate::All(outcome), .. }) = self.path.flags.layers.last() {
            self.tested.extend(outcome.left.bits.term.value);
        }
    }

    fn store_layer(&self, Layer { update, only_if }: Layer<'a>) {
        let put = |offset: usize, new: Int<Symbol<'a>>| {
            let old = || self.ir.int(self.ir.field(integer_type(new.width), FLAGS + offset));
            self.ir.set_field(FLAGS + offset, only_if.map_or(new, |condition| condition.select(new, old())).value());
        };
        match update {
            FlagUpdate::All(outcome) | FlagUpdate::AllButCarry(outcome) => {
                let Outcome { cause, left, right } = outcome;
                put(offset_of!(Flags, cause), self.ir.constant(Width::Dword, cause as u64 | left.width.bits() << 8));
                let whole =
                    |operand: Int<Symbol<'a>>| if only_if.is_some() { operand.to(Width::Qword) } else { operand };
                put(offset_of!(Flags, left), whole(self.here_if_tested(left)));
                if !matches!(cause, Cause::Logic | Cause::Explicit) {
                    put(offset_of!(Flags, right), whole(right));
                }
            }
            FlagUpdate::Carry(value) => put(offset_of!(Flags, carry), value | u64::from(OVERRIDDEN)),
            FlagUpdate::Overflow(value) => put(offset_of!(Flags, overflow), value | u64::from(OVERRIDDEN)),
        }
    }
}
