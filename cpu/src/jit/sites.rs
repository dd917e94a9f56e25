//! Sites: the places where a trace may call the runtime, and what the runtime must know of each.

use std::ops::Range;

use super::backend::Location;
use super::ir::{Check, Deferred, Exit};
use super::quirks::Quirks;
use super::translations::TraceId;
use crate::interpreter::Decoded;
use crate::x86::ops::{Helper, Width};

#[derive(Clone, Copy)]
pub struct SiteId(pub u32);

pub enum Task {
    /// Go on in the interpreter.
    SideExit,
    /// Fill the check's slot, or else take a side exit.
    Check { check: Check, base: Location },
    /// Run instructions that have no translation.
    Interpret { instructions: Box<[Decoded]>, normalises_flags: bool, awaits_plain_mode: bool },
    /// Apply this to the context's `helper_operands`.
    Compute(Helper),
    /// Hand the observer its events.
    Drain,
}

/// A [`Deferred`] store, for the runtime to make. There are many, so it is small.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Fixup {
    pub offset: u16,
    pub width: Width,
    is_constant: bool,
    /// Where the condition is in the context, or zero.
    condition: u32,
    value: u64,
}

impl Fixup {
    pub fn new(store: &Deferred, value: Location, condition: Location) -> Fixup {
        let (is_constant, value) = match value {
            Location::Constant(number) => (true, number),
            Location::Memory(offset) => (false, offset.into()),
            _ => unreachable!("registers are saved in the context"),
        };
        let condition = if let Location::Memory(offset) = condition { offset } else { 0 };
        Fixup { offset: store.offset as u16, width: store.width, is_constant, condition, value }
    }

    pub fn value(&self) -> Location {
        if self.is_constant { Location::Constant(self.value) } else { Location::Memory(self.value as u32) }
    }

    pub fn condition(&self) -> Location {
        if self.condition == 0 { Location::Constant(1) } else { Location::Memory(self.condition) }
    }
}

pub struct Site {
    pub trace: TraceId,
    /// The guest instruction that it belongs to, and how many of the trace's come before that.
    pub address: u64,
    pub count: u16,
    pub fixups: Range<u32>,
    pub task: Task,
    pub lesson: Quirks,
    pub quirks: Quirks,
    /// How often things have lately gone badly here, and the low half of the clock when that began.
    pub setbacks: u8,
    pub since: u32,
}

#[derive(Default)]
pub struct Sites {
    pub all: Vec<Site>,
    pub fixups: Vec<Fixup>,
}

impl Sites {
    pub fn add(&mut self, trace: TraceId, exit: &Exit, fixups: impl Iterator<Item = Fixup>, task: Task) -> SiteId {
        let start = self.fixups.len();
        self.fixups.extend(fixups);
        let (earlier, new) = self.fixups.split_at(start);
        // Neighbouring sites usually have the same ones.
        let length = new.len();
        if earlier.ends_with(new) {
            self.fixups.truncate(start);
        }
        let fixups = (self.fixups.len() - length) as u32..self.fixups.len() as u32;
        let &Exit { address, count, lesson, quirks, .. } = exit;
        self.all.push(Site { trace, address, count, fixups, task, lesson, quirks, setbacks: 0, since: 0 });
        SiteId(self.all.len() as u32 - 1)
    }
}
