//! Searches the past, by replaying ever longer stretches of it, each ending where the last began.

use std::ops::Range;

use mini64_cpu::Watch;
use mini64_kernel::{Event, Machine, Traps};

use super::{Halt, History};
use crate::Error;

const FIRST_STRETCH: u64 = 1 << 14;

/// Says whether an event counts. It hears of them in order, after `None` at the start of each stretch.
pub type Judge<'a> = &'a mut dyn FnMut(&Machine, Option<(i32, Event)>) -> bool;

impl History {
    /// Goes back to just before the latest instruction that sprang a trap, but no further than the moment `floor`.
    pub fn run_back(&mut self, floor: u64, traps: &Traps, judge: Judge) -> Result<Halt, Error> {
        self.attempt(|history| {
            let (mut end, mut length) = (history.now(), FIRST_STRETCH);
            // The instruction that crashed was reached, although it is not counted.
            end += u64::from(history.ending().is_some() && history.machine.last_fault().is_some());
            while end > floor && *traps != Traps::default() {
                let checkpoint = history.checkpoints.before(end - 1).map_or(0, |checkpoint| checkpoint.instructions());
                let start = end.saturating_sub(length).max(checkpoint).max(floor);
                if let Some((moment, thread, event)) = history.last_event(start..end, traps, judge)? {
                    history.go_to(moment)?.unless_interrupted()?;
                    if event == Event::Breakpoint {
                        // In a handler for a fault, this moves on without counting an instruction.
                        history.run(moment + 1, traps)?;
                    }
                    return Ok(Halt::Event(thread, event));
                }
                (end, length) = (start, length.saturating_mul(16));
            }
            history.go_to(floor)?.unless_interrupted()?;
            Ok(if floor == 0 { Halt::Start } else { Halt::Arrived })
        })
    }

    fn last_event(
        &mut self,
        stretch: Range<u64>,
        traps: &Traps,
        judge: Judge,
    ) -> Result<Option<(u64, i32, Event)>, Error> {
        self.go_to(stretch.start)?.unless_interrupted()?;
        judge(&self.machine, None);
        let mut last = None;
        while let Halt::Event(thread, event) = self.run(stretch.end, traps)?.unless_interrupted()? {
            if judge(&self.machine, Some((thread, event))) {
                // Only a breakpoint springs before its instruction.
                last = Some((self.now().saturating_sub(u64::from(event != Event::Breakpoint)), thread, event));
            }
        }
        Ok(last)
    }

    /// Goes back to just before the latest write to any of `range` that `judge` accepts, and returns its thread.
    pub fn back_to_write(&mut self, range: Range<u64>, judge: Judge) -> Result<Option<i32>, Error> {
        let traps = Traps { watches: vec![Watch { range, reads: false, writes: true }], ..Traps::default() };
        Ok(if let Halt::Event(thread, _) = self.run_back(0, &traps, judge)? { Some(thread) } else { None })
    }
}
