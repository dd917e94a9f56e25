//! Where a thread has just been.

use std::ops::Range;

use mini64_cpu::Register;

use super::History;
use crate::Error;

/// How many instructions are replayed at a time, to learn where a thread was.
const TRAIL_LENGTH: u64 = 4096;

/// A thread just before one of its instructions.
#[derive(Clone, Copy)]
pub struct Footprint {
    pub moment: u64,
    pub rip: u64,
    pub rsp: u64,
}

/// A thread's footprints in a stretch of the past.
pub struct Trail {
    thread: i32,
    covers: Range<u64>,
    footprints: Vec<Footprint>,
}

impl Trail {
    pub fn new(thread: i32) -> Trail {
        Trail { thread, covers: 0..0, footprints: Vec::new() }
    }

    /// The instructions just before `moment` that are known without a replay, the latest first.
    pub fn recent(&self, moment: u64) -> impl Iterator<Item = &Footprint> {
        self.footprints.iter().rev().filter(move |each| each.moment < moment && moment <= self.covers.end)
    }

    /// The thread's last instruction before `moment`.
    pub fn before(&mut self, history: &mut History, mut moment: u64) -> Result<Option<Footprint>, Error> {
        while moment > 0 {
            if !self.covers.contains(&(moment - 1)) {
                self.record(history, moment.saturating_sub(TRAIL_LENGTH)..moment)?;
            }
            if let Some(found) = self.footprints[..self.footprints.partition_point(|each| each.moment < moment)].last()
            {
                return Ok(Some(*found));
            }
            moment = self.covers.start;
        }
        Ok(None)
    }

    fn record(&mut self, history: &mut History, stretch: Range<u64>) -> Result<(), Error> {
        if (history.should_stop)() {
            return Err(Error::Interrupted);
        }
        self.footprints.clear();
        for moment in stretch.clone() {
            history.go_to(moment)?.unless_interrupted()?;
            let registers = history.machine().registers();
            let footprint = Footprint { moment, rip: registers.rip, rsp: registers[Register::Rsp] };
            self.footprints.extend((history.machine().running_thread() == Some(self.thread)).then_some(footprint));
        }
        self.covers = stretch;
        Ok(())
    }
}

impl History {
    /// The moment before a thread's latest instruction.
    pub fn previous_moment(&mut self, thread: i32) -> Result<Option<u64>, Error> {
        let now = self.now();
        // Usually the thread has been running, and no replay is needed to know that.
        if self.machine.running_thread() == Some(thread) && self.machine.running_since() < now {
            return Ok(Some(now - 1));
        }
        self.excursion(|history| Ok(Trail::new(thread).before(history, now)?.map(|last| last.moment)))
    }
}
