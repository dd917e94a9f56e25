//! The places where compiled code asks the runtime for help, and that help.

use std::ops::Range;

use super::region::Floats;
use super::{Context, PAUSED};
use crate::interpreter::{BlockId, Decoded, Pause};
use crate::memory::CachedRange;
use crate::x86::float::sse::{self, Operation};
use crate::x86::ops::Condition;
use crate::x86::quotient;
use crate::{ADDRESS_LIMIT, Access};

/// A check that misses this often is compiled differently the next time.
const MISSES_TOLERATED: u32 = 32;

/// A retreat takes about as long as this many misses.
const RETREAT_COST: u32 = 32;

pub enum Site {
    /// Belongs to no installed region.
    Unused,
    Memory(Reach),
    /// A condition of flags that were set outside the region.
    Condition(Condition),
    Divide {
        signed: bool,
    },
    Float(Operation),
    /// The observer's buffers are full.
    Drain,
    /// The region that starts at this block has expected too much of floating point, so many times.
    Surprise {
        entry: BlockId,
        lesson: Floats,
        count: u32,
    },
    Interpret(Box<[Decoded]>),
}

/// One check, and the accesses that it covers.
pub struct Reach {
    pub instruction: u64,
    /// The entry of its region.
    pub entry: BlockId,
    /// From the base value.
    pub offsets: Range<i64>,
    pub access: Access,
    pub lookup: Lookup,
    /// What was known of the instruction when it was compiled.
    pub habit: Habit,
    pub misses: u32,
}

impl Reach {
    pub fn new(
        instruction: u64,
        entry: BlockId,
        offsets: Range<i64>,
        access: Access,
        lookup: Lookup,
        habit: Habit,
    ) -> Self {
        Reach { instruction, entry, offsets, access, lookup, habit, misses: 0 }
    }
}

/// Where a check finds its range.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lookup {
    /// In the site's own slot, which holds the range of base values that pass. Its start is negated,
    /// which saves the check an instruction.
    Slot,
    /// The same, but it is kept however often threads take turns with it.
    Stack,
    /// The base is fixed, so the slot need only say where it is on the host. That is zero unless it passes.
    Constant,
    /// In the interpreter's table.
    Table,
}

/// What an instruction's accesses are like.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Habit {
    /// They stay in one range.
    #[default]
    Steady,
    /// They move between ranges, as those of `memcpy` do.
    Roaming,
    /// Its check often fails, probably because of the other accesses that share it.
    Refused,
}

/// Does a site's work, and leaves a yes or no in the exchange.
pub extern "C" fn assist(context: &mut Context) {
    let site = context.exchange.site as usize;
    let (core, values) = (&mut context.interpreter.core, &mut context.exchange.values);
    context.exchange.answer = match context.jit.sites[site] {
        Site::Memory(_) => context.refill(site, context.exchange.values[0] as u64),
        Site::Condition(condition) => core.registers.flags.condition(condition).bits != 0,
        Site::Divide { signed } => {
            let quotient = quotient(signed, (values[0] >> 64) as u64, values[0] as u64, values[1] as u64);
            quotient.map(|quotient| values[0] = quotient.into()).is_some()
        }
        Site::Float(operation) => {
            let (mxcsr, mut raised) = (&mut core.registers.mxcsr, 0);
            values[0] = operation.evaluate(*values, *mxcsr, &mut raised);
            // Where any exception can trap, which flags get set depends on the whole instruction.
            let is_delicate = sse::unmasked(*mxcsr) != 0 && raised & (sse::unmasked(*mxcsr) | !*mxcsr as u8) != 0;
            !is_delicate && !operation.has_denormal_result(values[0]) && !sse::record(mxcsr, raised)
        }
        Site::Drain => {
            core.recorder.drain_if_full();
            true
        }
        Site::Surprise { entry, lesson, ref mut count } => {
            *count = count.wrapping_add(1);
            if count.is_multiple_of(MISSES_TOLERATED) {
                let known = &mut context.jit.translations.profile(entry).floats;
                *known = lesson.max(*known);
                context.blame(entry, site, MISSES_TOLERATED * RETREAT_COST);
            }
            false
        }
        Site::Unused | Site::Interpret(_) => false,
    };
}

/// Runs instructions that are not compiled. Returns [`PAUSED`] unless the next one follows.
pub extern "C" fn interpret_some(context: &mut Context, site: usize) -> u64 {
    let core = &mut context.interpreter.core;
    let Site::Interpret(ops) = &context.jit.sites[site] else { return PAUSED };
    // Only the last can go on elsewhere.
    if !core.run_all(ops) || ops.last().is_some_and(|last| core.registers.rip != last.instruction.next) {
        core.pause.get_or_insert(Pause::Check);
        return PAUSED;
    }
    context.revoke_slots();
    0
}

impl Context {
    /// Finds the range for a check that missed. Returns whether there is one.
    fn refill(&mut self, site: usize, base: u64) -> bool {
        let (core, slot) = (&mut self.interpreter.core, &mut self.slots[site]);
        let Site::Memory(reach) = &mut self.jit.sites[site] else { return false };
        let (first, size) = (reach.offsets.start as u64, (reach.offsets.end - reach.offsets.start) as u64);
        let found = match reach.lookup {
            Lookup::Constant | Lookup::Stack => {
                CachedRange::find(&mut core.memory, base.wrapping_add(first), size, reach.access)
            }
            Lookup::Slot | Lookup::Table => core.direct(base.wrapping_add(first), size as usize, reach.access),
        };
        let habit = match found {
            None => Habit::Refused,
            Some(found) if reach.lookup == Lookup::Table => return found.fits_table(),
            Some(found) => {
                let (start, length) = (found.start.wrapping_sub(first), found.length - size + 1);
                let old = std::mem::replace(slot, CachedRange { start: start.wrapping_neg(), length, ..found });
                if reach.lookup == Lookup::Constant {
                    slot.offset = base.wrapping_add(found.offset);
                }
                if old.length == 0 {
                    self.jit.filled_slots.push(site);
                }
                // A range that has only grown is no sign of roaming.
                if old.length == 0
                    || reach.lookup == Lookup::Stack
                    || old.start.wrapping_neg().wrapping_sub(start) < length
                {
                    return true;
                }
                Habit::Roaming
            }
        };
        reach.misses = reach.misses.wrapping_add(1);
        let mut is_replaced = false;
        if reach.misses.is_multiple_of(MISSES_TOLERATED) && habit > reach.habit {
            let known = self.jit.translations.habits.entry(reach.instruction).or_default();
            *known = habit.max(*known);
            let entry = reach.entry;
            is_replaced = self.blame(entry, site, MISSES_TOLERATED);
        }
        // A loop would run on in the old code for ever, so it is sent round by the interpreter.
        found.is_some() && !is_replaced
    }

    /// Empties the slots whose ranges have been revoked. This must follow every change to the address
    /// space, before compiled code goes on.
    #[inline]
    pub(super) fn revoke_slots(&mut self) {
        if !self.interpreter.core.memory.revocations.is_read(&self.jit.revocations) {
            self.empty_revoked_slots();
        }
    }

    #[cold]
    fn empty_revoked_slots(&mut self) {
        let revocations = &self.interpreter.core.memory.revocations;
        let revoked = revocations.since(&self.jit.revocations);
        self.jit.filled_slots.retain(|&site| {
            let slot = &mut self.slots[site];
            let Site::Memory(Reach { offsets, .. }) = &self.jit.sites[site] else { return false };
            let start = (offsets.start as u64).wrapping_sub(slot.start);
            let covered =
                CachedRange { start, length: slot.length + (offsets.end - offsets.start) as u64 - 1, offset: 0 };
            debug_assert!(start + covered.length <= ADDRESS_LIMIT);
            if revoked.clone().any(|range| covered.overlaps(range)) {
                *slot = CachedRange::default();
            }
            slot.length != 0
        });
        self.jit.revocations = revocations.bookmark();
    }
}
