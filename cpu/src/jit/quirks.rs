//! Learning from traces that often need the runtime. Such a trace is withdrawn, and translated again in another way.

use super::Context;
use super::sites::{SiteId, Task};

bitflags::bitflags! {
    /// How an instruction differs from what translation assumes at first.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Quirks: u8 {
        /// The interpreter runs it.
        const INTERPRETED = 1;
        /// The same, until floating point is in its plain mode.
        const AWAITS_PLAIN_MODE = 1 << 1;
        /// It reads flags that other traces have set in different ways.
        const MIXED_FLAGS = 1 << 2;
        /// Its accesses move between ranges, as those of `memcpy` do.
        const POLYMORPHIC = 1 << 3;
        /// Its check must cover no other instruction's accesses.
        const UNMERGED = 1 << 4;
        /// It runs so near an end of the stack that the shared check fails.
        const STACK_END = 1 << 5;
        /// It computes with very large or very small floats.
        const EXTREME_FLOATS = 1 << 6;
        /// Its circumstances have been guessed a second time.
        const GUESSED_AGAIN = 1 << 7;
    }
}

/// A lesson is learned from so many setbacks, if they are frequent.
const SETBACKS_TOLERATED: u8 = 48;

impl Context {
    /// Notes that a site would have done better with `lesson`. Returns whether its trace has been withdrawn.
    pub(super) fn note_setback(&mut self, id: SiteId, lesson: Quirks) -> bool {
        let now =
            self.interpreter.core.final_clock.wrapping_sub((self.interpreter.core.budget + self.ration) as u64) as u32;
        let site = &mut self.jit.sites.all[id.0 as usize];
        if site.setbacks == 0 {
            site.since = now;
        }
        site.setbacks = (site.setbacks + 1) % SETBACKS_TOLERATED;
        // Interpreting slows every run of the instruction, so it pays only if most of them fail.
        let longest_interval = if lesson == Quirks::INTERPRETED { 1 << 10 } else { 1 << 21 };
        if site.setbacks != 0 || now.wrapping_sub(site.since) / u32::from(SETBACKS_TOLERATED) > longest_interval {
            return false;
        }
        let known = self.jit.translations.quirks.entry(site.address).or_default();
        let was_guess = lesson.intersects(Quirks::MIXED_FLAGS | Quirks::AWAITS_PLAIN_MODE);
        let lesson = match lesson {
            _ if was_guess && !known.contains(Quirks::GUESSED_AGAIN) => Quirks::GUESSED_AGAIN,
            Quirks::AWAITS_PLAIN_MODE => Quirks::INTERPRETED,
            _ => lesson,
        };
        if site.quirks.contains(lesson) {
            return false;
        }
        *known |= lesson;
        let trace = site.trace;
        if lesson == Quirks::POLYMORPHIC {
            self.learn_from_neighbours(id);
        }
        self.withdraw(trace);
        true
    }

    /// Other checks of the same trace have usually been missing too. One new translation can serve them all.
    fn learn_from_neighbours(&mut self, id: SiteId) {
        let (before, after) = self.jit.sites.all.split_at(id.0 as usize);
        let trace = after[0].trace;
        let neighbours = before
            .iter()
            .rev()
            .take_while(|site| site.trace == trace)
            .chain(after.iter().take_while(|site| site.trace == trace));
        for site in
            neighbours.filter(|site| matches!(site.task, Task::Check { .. }) && site.setbacks >= SETBACKS_TOLERATED / 8)
        {
            *self.jit.translations.quirks.entry(site.address).or_default() |= Quirks::POLYMORPHIC;
        }
    }
}
