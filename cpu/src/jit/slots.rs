//! Range slots: each check of a memory access remembers the range of addresses that it last found.

use std::mem::offset_of;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Context;
use super::backend::Location;
use super::ir::{Check, Lookup, Slot};
use crate::memory::{Bookmark, CachedRange};

/// Test builds have few enough to run out, and so exercise starting afresh.
pub const MOST_SLOTS: usize = if cfg!(debug_assertions) { 1 << 16 } else { 1 << 20 };

/// If the record of fillings grows beyond either of these, all slots are emptied.
const MOST_RANGES: usize = 2048;
const MOST_FILLINGS: usize = 2 * MOST_SLOTS;

/// A base passes if adding `negated_start` to it gives less than `length`. Zeros let nothing pass.
#[derive(Clone, Copy, Default, bytemuck::Zeroable)]
#[repr(C)]
pub struct RangeSlot {
    pub negated_start: u64,
    pub length: u64,
    /// Adding this to a base gives its address on the host. For a constant base it is that address.
    pub offset: u64,
}

impl Slot {
    /// The one that all checks near the stack pointer share.
    pub const STACK: Slot = Slot(u32::MAX);

    /// Where its [`RangeSlot`] is in the context.
    pub fn offset(self) -> u32 {
        match self {
            Slot::STACK => offset_of!(Context, stack_slot) as u32,
            Slot(index) => offset_of!(Context, slots) as u32 + index * size_of::<RangeSlot>() as u32,
        }
    }
}

/// Which slots have been filled from which ranges, so that a change to the mappings empties only those.
#[derive(Default)]
pub struct Fillings {
    /// By the range's start: its greatest end, and the slots.
    by_range: FxHashMap<u64, (u64, Vec<Slot>)>,
    count: usize,
    revocations: Bookmark,
}

/// What became of a check that missed.
#[derive(PartialEq, Eq)]
pub enum Refill {
    /// Its accesses cannot be made directly.
    Refused,
    Filled,
    /// The same, but the slot had held a different range.
    Replaced,
}

impl Context {
    fn slot(&mut self, slot: Slot) -> &mut RangeSlot {
        if slot == Slot::STACK { &mut self.stack_slot } else { &mut self.slots[slot.0 as usize] }
    }

    pub(super) fn refill(&mut self, check: &Check, location: Location) -> Refill {
        let base = self.read(location);
        let Range { start: first, end } = check.covered();
        let size = (end - first) as u64;
        let Some(range) = self.interpreter.core.direct(base.wrapping_add(first as u64), size as usize, check.access)
        else {
            return Refill::Refused;
        };
        let start = range.start.wrapping_sub(first as u64);
        let length = range.length - size + 1;
        let offset = if check.lookup == Lookup::Constant && location == Location::Constant(base) {
            base.wrapping_add(range.offset)
        } else {
            range.offset
        };
        let old =
            std::mem::replace(self.slot(check.slot), RangeSlot { negated_start: start.wrapping_neg(), length, offset });
        self.found_offset = offset;
        if check.lookup == Lookup::Table {
            return Refill::Filled;
        }
        self.note_filling(check.slot, range);
        let has_only_grown = old.negated_start.wrapping_neg().wrapping_sub(start) < length;
        if old.length == 0 || has_only_grown || check.slot == Slot::STACK { Refill::Filled } else { Refill::Replaced }
    }

    fn note_filling(&mut self, slot: Slot, range: CachedRange) {
        let fillings = &mut self.jit.fillings;
        let (end, slots) = fillings.by_range.entry(range.start).or_default();
        *end = (range.start + range.length).max(*end);
        if slots.last() != Some(&slot) {
            slots.push(slot);
            fillings.count += 1;
        }
    }

    /// Empties the slots whose ranges have been revoked. This must follow every change to the address space, before a
    /// trace goes on.
    #[inline]
    pub(super) fn revoke_slots(&mut self) {
        let fillings = &self.jit.fillings;
        if fillings.by_range.len() > MOST_RANGES || fillings.count > MOST_FILLINGS {
            self.empty_slots(true);
        } else if !self.interpreter.core.memory.revocations.is_read(&fillings.revocations) {
            self.empty_slots(false);
        }
    }

    #[cold]
    pub(super) fn empty_slots(&mut self, empties_all: bool) {
        let log = &self.interpreter.core.memory.revocations;
        let fillings = &mut self.jit.fillings;
        let revoked: Vec<_> = log.since(&fillings.revocations).cloned().collect();
        let is_stale =
            |start: u64, end: u64| empties_all || revoked.iter().any(|range| start < range.end && range.start < end);
        let stale: Vec<_> = fillings.by_range.extract_if(|&start, (end, _)| is_stale(start, *end)).collect();
        fillings.revocations = log.bookmark();
        for slot in stale.into_iter().flat_map(|(_, (_, slots))| slots) {
            self.jit.fillings.count -= 1;
            *self.slot(slot) = RangeSlot::default();
        }
    }
}
