//! Calls that read clocks and sleep.

use super::{require, zero};
use crate::clock::SECOND;
use crate::errno::Result;
use crate::kernel::Kernel;
use crate::timers::Source;
use crate::wait::{Outcome, Unfinished, Wait};
use crate::{Errno, Timestamp};

pub(super) const CLOCK_REALTIME: i32 = 0;
pub(super) const CLOCK_MONOTONIC: i32 = 1;
pub(super) const TIMER_ABSTIME: u32 = 1;
const TICK: u64 = SECOND / 100;

/// The origin of durations and of the monotonic clock.
pub(super) const ZERO: Timestamp = Timestamp { seconds: 0, nanoseconds: 0 };

/// What the second field counts: `struct timespec` has nanoseconds, and `struct timeval` microseconds.
#[derive(Clone, Copy)]
pub(super) enum Unit {
    Nanoseconds = 1,
    Microseconds = 1000,
}

impl Unit {
    pub fn timestamp(self, [seconds, fraction]: [u64; 2]) -> Result<Timestamp> {
        require(fraction < SECOND / self as u64, Errno::EINVAL)?;
        Ok(Timestamp { seconds: seconds as i64, nanoseconds: fraction as u32 * self as u32 })
    }

    /// The nanoseconds from `origin` to the time in `words`.
    pub fn since(self, origin: Timestamp, words: [u64; 2]) -> Result<u64> {
        require(words[0] as i64 >= 0, Errno::EINVAL)?;
        Ok(self.timestamp(words)?.since(origin))
    }

    pub fn words(self, nanoseconds: u64) -> [u64; 2] {
        [nanoseconds / SECOND, nanoseconds % SECOND / self as u64]
    }
}

/// A `struct rusage` for so much processor time and memory.
pub(super) fn usage(time: u64, peak_memory: u64) -> [u64; 18] {
    let mut usage = [0; 18];
    usage[..2].copy_from_slice(&Unit::Microseconds.words(time));
    usage[4] = peak_memory >> 10;
    usage
}

impl Kernel {
    /// What a clock's id stands for.
    pub(super) fn clock_source(&self, clock: i32) -> Result<Source> {
        const OF_THREAD: i32 = 4;
        let or_own = |own| if !(clock >> 3) == 0 { own } else { !(clock >> 3) };
        let source = match clock {
            // With their coarse, raw, boot-time, alarm and atomic-time variants.
            CLOCK_REALTIME | 5 | 8 | 11 => Source::Date,
            CLOCK_MONOTONIC | 4 | 6 | 7 | 9 => Source::Uptime,
            2 => Source::Process(self.process().pid),
            3 => Source::Thread(self.thread().tid),
            // A negative id holds that of a thread or a process.
            ..0 if clock & OF_THREAD != 0 => Source::Thread(or_own(self.thread().tid)),
            ..0 => Source::Process(or_own(self.process().pid)),
            _ => return Err(Errno::EINVAL),
        };
        self.time_on(source).and(Some(source)).ok_or(Errno::EINVAL)
    }

    /// What a clock shows before it has counted anything.
    pub(super) fn origin_of(&self, source: Source) -> Timestamp {
        if source == Source::Date { self.clock.read_origin() } else { ZERO }
    }

    pub(super) fn time(&mut self, out: u64) -> Outcome {
        let seconds = self.clock.read_date().seconds as u64;
        Ok(self.store_optional(out, &[seconds]).and(Ok(seconds))?)
    }

    pub(super) fn time_of_day(&mut self, out: u64, zone: u64) -> Outcome {
        let [seconds, nanoseconds] = self.clock.read_date().words();
        self.store_optional(out, &[seconds, nanoseconds / Unit::Microseconds as u64])?;
        zero(self.store_optional(zone, &[0]))
    }

    pub(super) fn read_clock(&mut self, clock: i32, out: u64) -> Outcome {
        let words = match self.clock_source(clock)? {
            Source::Date => self.clock.read_date().words(),
            source => Unit::Nanoseconds.words(self.time_on(source).unwrap_or(0)),
        };
        zero(self.store_words(out, &words))
    }

    pub(super) fn clock_resolution(&mut self, clock: i32, out: u64) -> Outcome {
        zero(self.clock_source(clock).and_then(|_| self.store_optional(out, &[0, 1])))
    }

    pub(super) fn times(&mut self, out: u64) -> Outcome {
        self.store_optional(out, &[self.process().time / TICK, 0, self.process().children_time / TICK, 0])?;
        Ok(self.clock.now() / TICK)
    }

    pub(super) fn resource_usage(&mut self, who: i32, out: u64) -> Outcome {
        let words = match who {
            -1 => usage(self.process().children_time, 0),
            0 => usage(self.process().time, self.memory().peak),
            1 => usage(self.thread().time, self.memory().peak),
            _ => return Err(Errno::EINVAL.into()),
        };
        zero(self.store_words(out, &words))
    }

    /// When the timeout at `address` ends, counting from the start of the call. A null pointer means never.
    pub(super) fn load_deadline(&self, address: u64, unit: Unit) -> Result<Option<u64>> {
        let timeout = self.load_optional(address)?.map(|words| unit.since(ZERO, words)).transpose()?;
        Ok(timeout.map(|timeout| self.call_started().saturating_add(timeout)))
    }

    /// When `clock` will show the time at `address`.
    pub(super) fn load_moment(&self, clock: i32, address: u64) -> Result<Option<u64>> {
        let source = self.clock_source(clock)?;
        self.load_optional(address)?.map(|words| Unit::Nanoseconds.since(self.origin_of(source), words)).transpose()
    }

    pub(super) fn sleep(&mut self, clock: i32, flags: u32, time: u64, left: u64) -> Outcome {
        require(!self.clock_source(clock)?.is_processor_time(), Errno::EINVAL)?;
        let is_absolute = flags & TIMER_ABSTIME != 0;
        let deadline =
            if is_absolute { self.load_moment(clock, time) } else { self.load_deadline(time, Unit::Nanoseconds) }?;
        let remaining = deadline.ok_or(Errno::EFAULT)?.saturating_sub(self.clock.now());
        if remaining == 0 {
            return Ok(0);
        }
        let unfinished = self.block(Wait::until(deadline));
        if !is_absolute && matches!(unfinished, Unfinished::Failed(_)) {
            self.store_optional(left, &Unit::Nanoseconds.words(remaining))?;
        }
        Err(unfinished)
    }
}
