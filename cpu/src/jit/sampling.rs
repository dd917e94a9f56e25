//! Finds the compiled code that the time goes to, at no cost to that code.
//!
//! The budget is handed out in portions. The region that finds a portion spent has probably spent much of it.

use super::Context;
use super::emit::LONGEST_UNCHECKED;
use crate::Stop;
use crate::interpreter::Pause;

/// A portion is this part of the run so far.
const PART: u64 = 1024;
const SMALLEST_PORTION: u64 = 1 << 18;

#[derive(Default)]
pub struct Sampler {
    /// What has been held back from the core's budget.
    reserve: i64,
    /// The clock's reading at which the current portion is spent.
    portion_end: u64,
    /// Whether the end of the portion is still to be credited to a region.
    is_due: bool,
}

impl Context {
    /// Holds back all of the budget that is beyond the current portion, or the next if that is nearly spent.
    pub(super) fn ration(&mut self) {
        self.restore_budget();
        let (core, sampler) = (&mut self.interpreter.core, &mut self.jit.sampler);
        let now = core.final_clock.wrapping_sub(core.budget as u64);
        let whole = (now / PART).max(SMALLEST_PORTION);
        if !(2 * LONGEST_UNCHECKED as u64..=whole).contains(&sampler.portion_end.wrapping_sub(now)) {
            sampler.portion_end = now.wrapping_add(whole);
        }
        let reserve = (core.budget - sampler.portion_end.wrapping_sub(now) as i64).max(0);
        sampler.is_due = core.budget - reserve >= 2 * LONGEST_UNCHECKED as i64;
        self.hold_back(reserve);
    }

    pub(super) fn restore_budget(&mut self) {
        self.hold_back(-self.jit.sampler.reserve);
    }

    /// Neither the clock nor an observer's count of instructions shows it.
    fn hold_back(&mut self, instructions: i64) {
        let core = &mut self.interpreter.core;
        let instructions = if core.recorder.is_on { 0 } else { instructions };
        self.jit.sampler.reserve += instructions;
        core.budget -= instructions;
        core.final_clock = core.final_clock.wrapping_sub(instructions as u64);
    }

    /// Called when compiled code has retreated.
    pub(super) fn sample(&mut self) {
        if self.interpreter.core.budget < 2 * LONGEST_UNCHECKED as i64 && std::mem::take(&mut self.jit.sampler.is_due) {
            self.credit(self.exchange.region_left);
            self.ration();
        }
    }

    /// Goes on if the core has stopped only because its portion is spent.
    pub(super) fn replenish(&mut self) {
        let has_reserve = self.jit.sampler.reserve > 0;
        let pause = &mut self.interpreter.core.pause;
        if pause.take_if(|pause| has_reserve && matches!(pause, Pause::Stop(Stop::BudgetSpent))).is_some() {
            self.ration();
        }
    }
}
