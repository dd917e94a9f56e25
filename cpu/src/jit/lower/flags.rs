//! Status flags during translation.
//!
//! A change to the flags emits nothing. It is only remembered, so that a later condition can compare its operands
//! directly, and most are overwritten unread. The stores that would bring the [`Flags`] in memory up to date are
//! attached to each exit, and happen only if that exit is taken.

use std::mem::offset_of;
use std::ops::Range;

use super::symbol::Symbol;
use super::{Integer, Lowering};
use crate::jit::Context;
use crate::jit::ir::{Deferred, Graph, Kind, NONE, Relation, Test};
use crate::jit::quirks::Quirks;
use crate::jit::sites::Task;
use crate::x86::ops::Width::{Byte, Dword, Qword};
use crate::x86::ops::{Binary, Cause, Comparison, Condition, Flag, FlagUpdate, Int, Lanes, Outcome, Width};
use crate::x86::registers::flags::{Flags, Form, Header, OVERRIDDEN, Stepped};

const FLAGS: usize = offset_of!(Context, interpreter.core.registers.flags);
const HEADER: usize = FLAGS + offset_of!(Flags, header);

/// A longer list is stored, so that exits stay small.
const MOST_PENDING: usize = 6;

/// A change to the flags, in the form that [`Flags`] holds it.
#[derive(Clone, Copy)]
enum Change<'a> {
    All(Form, Outcome<Symbol<'a>>),
    /// A comparison of the lowest lanes of two vectors.
    Order(Width, Symbol<'a>, Symbol<'a>),
    /// `inc` or `dec`, with its result.
    Step(Stepped, Integer<'a>),
    Carry(Integer<'a>),
    Overflow(Integer<'a>),
}

pub struct PendingFlags<'a> {
    /// The changes that memory lacks, oldest first, each with the condition on which it happened.
    changes: Vec<(Change<'a>, Option<Integer<'a>>)>,
    /// Their stores, once an exit has needed them.
    stores: Option<Range<u16>>,
    in_memory: InMemory,
}

/// What is known of the flags in memory.
#[derive(Clone, Copy)]
enum InMemory {
    /// Their header is probably this.
    Guessed(Header),
    Known(Header),
    /// The runtime's task with this index has just changed them.
    AfterTask(usize),
    Unknown,
}

impl PendingFlags<'_> {
    pub fn new(guess: Header) -> Self {
        PendingFlags { changes: Vec::new(), stores: None, in_memory: InMemory::Guessed(guess) }
    }

    pub fn forget_after(&mut self, task: usize) {
        self.in_memory = InMemory::AfterTask(task);
    }
}

impl<'a> Change<'a> {
    /// What it makes of `flag`, unless it leaves that alone.
    fn flag(self, flag: Flag) -> Option<Integer<'a>> {
        match (self, flag) {
            (Change::All(Form::Result, Outcome { left: result, .. }) | Change::Step(_, result), Flag::Zero) => {
                Some(result.equals(0))
            }
            (Change::All(Form::Result, Outcome { left: result, .. }) | Change::Step(_, result), Flag::Sign) => {
                Some(result.is_negative())
            }
            (Change::All(form, stored), _) => Some(form.outcome(stored).flag(flag)),
            (Change::Order(..), Flag::Zero | Flag::Carry) => self.condition(flag.condition()),
            (Change::Order(_, left, _), _) => Some(Int { bits: left.make(|graph| graph.constant(0)), width: Byte }),
            (Change::Step(..), Flag::Carry) => None,
            (Change::Step(step, result), _) => Some(step.outcome(result).flag(flag)),
            (Change::Carry(value), Flag::Carry) | (Change::Overflow(value), Flag::Overflow) => Some(value),
            (Change::Carry(_) | Change::Overflow(_), _) => None,
        }
    }

    /// The whole condition as one comparison, if it is that.
    fn condition(self, condition: Condition) -> Option<Integer<'a>> {
        use Condition::*;
        let comparison = condition.comparison()?;
        let is_unsigned = !matches!(comparison, Comparison::Less | Comparison::LessOrEqual);
        match self {
            Change::All(Form::Result, _) | Change::Step(..) if matches!(condition, Equal | NotEqual) => None,
            Change::All(form, stored) => Some(form.outcome(stored).condition(condition)),
            Change::Step(step, result) if !is_unsigned => Some(step.outcome(result).condition(condition)),
            Change::Order(width, left, right) if is_unsigned => {
                let test = Test { relation: Relation::Float(comparison), width, is_inverted: false };
                let truth = left.make(|graph| graph.truth(test, [left.value, right.value]));
                Some(condition.with_polarity(Int { bits: truth, width: Byte }))
            }
            _ => None,
        }
    }

    /// Whether nothing is left of `earlier` after it.
    fn hides(self, earlier: Change) -> bool {
        match self {
            Change::All(..) | Change::Order(..) => true,
            Change::Step(..) => matches!(earlier, Change::Step(..) | Change::Overflow(_)),
            Change::Carry(_) => matches!(earlier, Change::Carry(_)),
            Change::Overflow(_) => matches!(earlier, Change::Overflow(_)),
        }
    }

    /// Calls `store` with each offset in the context, and what it puts there.
    fn stores(self, mut store: impl FnMut(usize, Integer<'a>)) {
        let mut store_all = |header: Header, left: Integer<'a>, right: Integer<'a>| {
            store(HEADER, Int { width: Qword, ..left }.like(header.bits()));
            store(FLAGS + offset_of!(Flags, left), Int { width: Qword, ..left });
            if header.uses_right() {
                store(FLAGS + offset_of!(Flags, right), Int { width: Qword, ..right });
            }
        };
        match self {
            Change::All(form, Outcome { cause, left, right }) => {
                store_all(Header::new(cause, left.width, form), left, right)
            }
            Change::Order(width, left, right) => {
                store_all(Header::new(Cause::Explicit, width, Form::Floats), left.lane(width, 0), right.lane(width, 0))
            }
            Change::Step(step, result) => {
                let upper_half = Header { step, step_width: result.width as u8, ..Header::default() }.bits() >> 32;
                store(HEADER + 4, Int { width: Dword, ..result }.like(upper_half));
                store(FLAGS + offset_of!(Flags, stepped), Int { width: Qword, ..result });
            }
            Change::Carry(value) => store(HEADER + offset_of!(Header, carry), value | u64::from(OVERRIDDEN)),
            Change::Overflow(value) => store(HEADER + offset_of!(Header, overflow), value | u64::from(OVERRIDDEN)),
        }
    }
}

impl<'a> Lowering<'a> {
    pub(super) fn defer_flags(&mut self, update: FlagUpdate<Symbol<'a>>, condition: Option<Integer<'a>>) {
        let change = match update {
            FlagUpdate::All(outcome) => self.cheapest_form(outcome),
            FlagUpdate::AllButCarry(Outcome { cause, left, right }) => {
                let (step, operation) =
                    if cause == Cause::Add { (Stepped::Up, Binary::Add) } else { (Stepped::Down, Binary::Subtract) };
                Change::Step(step, left.binary(operation, right))
            }
            FlagUpdate::Carry(value) => Change::Carry(value),
            FlagUpdate::Overflow(value) => Change::Overflow(value),
        };
        if condition.is_none() {
            self.flags.changes.retain(|&(earlier, _)| !change.hides(earlier));
        }
        self.flags.changes.push((change, condition));
        self.flags.stores = None;
    }

    /// Prefers values that are in registers anyway, so that none has to be kept just for an exit.
    fn cheapest_form(&self, outcome: Outcome<Symbol<'a>>) -> Change<'a> {
        let Outcome { cause, left, right } = outcome;
        let graph = self.graph.borrow();
        let integer = |value| Int { bits: self.symbol(value), ..left };
        let node = graph[left.bits.value];
        let result = |operation| graph.named_result(operation, left.width, left.bits.value, right.bits.value);
        let cheaper = match (cause, node.kind) {
            (Cause::Explicit, Kind::Order(width)) => {
                return Change::Order(width, self.symbol(node.operands[0]), self.symbol(node.operands[1]));
            }
            (Cause::Add, _) => result(Binary::Add).map(|sum| (Form::Result, integer(sum), right)),
            (Cause::Subtract, _) => {
                result(Binary::Subtract).map(|difference| (Form::Result, integer(difference), right))
            }
            (Cause::Logic, _) => graph.as_masked(left.bits.value).map(|[a, b]| (Form::Masked, integer(a), integer(b))),
            _ => None,
        };
        let (form, left, right) = cheaper.unwrap_or((Form::Operands, left, right));
        Change::All(form, Outcome { cause, left, right })
    }

    pub(super) fn evaluate(&mut self, condition: Condition) -> Integer<'a> {
        if self.flags.changes.is_empty() {
            let latest = self.changes_in_memory().pop();
            if let Some(truth) = latest.and_then(|latest| latest.condition(condition)) {
                return truth;
            }
        }
        let latest = self.flags.changes.last().filter(|(_, only_if)| only_if.is_none());
        let direct = latest.and_then(|(latest, _)| latest.condition(condition));
        direct.unwrap_or_else(|| condition.evaluate(|flag| self.flag_after(self.flags.changes.len(), flag)))
    }

    /// The value of `flag` after so many of the pending changes.
    fn flag_after(&mut self, count: usize, flag: Flag) -> Integer<'a> {
        let Some(&(change, condition)) = self.flags.changes[..count].last() else {
            let found = self.changes_in_memory().into_iter().rev().find_map(|change| change.flag(flag));
            return found.expect("the first change sets every flag");
        };
        match (change.flag(flag), condition) {
            (None, _) => self.flag_after(count - 1, flag),
            (Some(value), None) => value,
            (Some(value), Some(condition)) => condition.select(value, self.flag_after(count - 1, flag)),
        }
    }

    /// The flags in memory, as the changes that left them so. Code can be made for only one header, so it guards that.
    fn changes_in_memory(&mut self) -> Vec<Change<'a>> {
        let header = match self.flags.in_memory {
            InMemory::Known(header) => header,
            InMemory::AfterTask(index) => {
                if let Task::Interpret { normalises_flags, .. } = &mut self.graph.borrow_mut().tasks[index] {
                    *normalises_flags = true;
                }
                Header::default()
            }
            InMemory::Guessed(header) if header.form != Form::Floats => {
                let fixed = Header::FIXED_BITS;
                let found = self.field(HEADER, Qword);
                let found = if header.carry | header.overflow == 0 { found } else { found & fixed };
                self.guard(found.equals(header.bits() & fixed), Quirks::MIXED_FLAGS);
                header
            }
            InMemory::Guessed(_) | InMemory::Unknown => {
                self.guard(self.constant(Byte, 0), Quirks::MIXED_FLAGS);
                Header::default()
            }
        };
        self.flags.in_memory = InMemory::Known(header);
        let operand = |offset, width| self.field(FLAGS + offset, width);
        let left = operand(offset_of!(Flags, left), header.width);
        let right = operand(offset_of!(Flags, right), header.width);
        let overridden = |offset| self.field(HEADER + offset, Byte) & 1;
        let mut changes = vec![Change::All(header.form, Outcome { cause: header.cause, left, right })];
        if header.carry != 0 {
            changes.push(Change::Carry(overridden(offset_of!(Header, carry))));
        }
        if header.step != Stepped::No {
            changes.push(Change::Step(header.step, operand(offset_of!(Flags, stepped), header.stepped_width())));
        }
        if header.overflow != 0 {
            changes.push(Change::Overflow(overridden(offset_of!(Header, overflow))));
        }
        changes
    }

    /// Has the runtime work out each flag, for an instruction that reads flags which were set in different ways.
    pub(super) fn normalise_flags(&mut self) {
        if !matches!(self.flags.in_memory, InMemory::AfterTask(_)) {
            self.call_interpreter(Box::default());
        }
    }

    /// Called between instructions.
    pub(super) fn limit_pending_flags(&mut self) {
        if self.flags.changes.len() > MOST_PENDING {
            self.commit_flags();
        }
    }

    pub(super) fn commit_flags(&mut self) {
        let stores = self.deferred_flags();
        let graph = &mut *self.graph.borrow_mut();
        for index in stores {
            let Deferred { offset, width, value, condition } = graph.deferred[usize::from(index)];
            graph.push(Kind::SetField(offset, width), [value, condition]);
            self.flags.in_memory = InMemory::Unknown;
        }
        self.flags.changes.clear();
        self.flags.stores = None;
    }

    /// The stores that would bring the flags in memory up to date.
    pub(super) fn deferred_flags(&mut self) -> Range<u16> {
        let length = |graph: &std::cell::RefCell<Graph>| graph.borrow().deferred.len() as u16;
        let stores = self.flags.stores.get_or_insert_with(|| {
            let start = length(self.graph);
            for &(change, condition) in &self.flags.changes {
                let condition =
                    condition.map_or(NONE, |condition| self.graph.borrow().nonzero_if(condition.bits.value));
                change.stores(|offset, Int { bits, width }| {
                    let store = Deferred { offset: offset as u32, width, value: bits.value, condition };
                    self.graph.borrow_mut().deferred.push(store);
                });
            }
            start..length(self.graph)
        });
        stores.clone()
    }
}
