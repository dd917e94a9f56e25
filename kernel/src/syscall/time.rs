//! Calls that read clocks, sleep and set timers.

use super::{require, zero};
use crate::clock::SECOND;
use crate::errno::Result;
use crate::kernel::Kernel;
use crate::timers::Timers;
use crate::wait::{Outcome, Unfinished, Wait};
use crate::{Errno, Timestamp};

const CLOCK_REALTIME: i32 = 0;
pub(super) const CLOCK_MONOTONIC: i32 = 1;
const TIMER_ABSTIME: u32 = 1;
const TICK: u64 = SECOND / 100;

/// The origin of durations and of the monotonic clock.
const ZERO: Timestamp = Timestamp { seconds: 0, nanoseconds: 0 };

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
    fn since(self, origin: Timestamp, words: [u64; 2]) -> Result<u64> {
        require(words[0] as i64 >= 0, Errno::EINVAL)?;
        Ok(self.timestamp(words)?.since(origin))
    }

    pub fn words(self, nanoseconds: u64) -> [u64; 2] {
        [nanoseconds / SECOND, nanoseconds % SECOND / self as u64]
    }
}

/// What a clock's id stands for.
enum Source {
    Date,
    Uptime,
    ProcessorTime,
}

fn source(clock: i32) -> Result<Source> {
    match clock {
        // With their coarse, raw, boot-time, alarm and atomic-time variants.
        CLOCK_REALTIME | 5 | 8 | 11 => Ok(Source::Date),
        CLOCK_MONOTONIC | 4 | 6 | 7 | 9 => Ok(Source::Uptime),
        // Negative ids name the clock of a given process or thread.
        2 | 3 | ..0 => Ok(Source::ProcessorTime),
        _ => Err(Errno::EINVAL),
    }
}

impl Kernel {
    pub(super) fn time(&mut self, out: u64) -> Outcome {
        let seconds = self.clock.date().seconds as u64;
        Ok(self.store_optional(out, &[seconds]).and(Ok(seconds))?)
    }

    pub(super) fn time_of_day(&mut self, out: u64, zone: u64) -> Outcome {
        let [seconds, nanoseconds] = self.clock.date().words();
        self.store_optional(out, &[seconds, nanoseconds / Unit::Microseconds as u64])?;
        zero(self.store_optional(zone, &[0]))
    }

    pub(super) fn read_clock(&mut self, clock: i32, out: u64) -> Outcome {
        let words = match source(clock)? {
            Source::Date => self.clock.date().words(),
            Source::Uptime => Unit::Nanoseconds.words(self.clock.now()),
            Source::ProcessorTime => Unit::Nanoseconds.words(self.clock.instructions),
        };
        zero(self.store_words(out, &words))
    }

    pub(super) fn clock_resolution(&mut self, clock: i32, out: u64) -> Outcome {
        zero(source(clock).and_then(|_| self.store_optional(out, &[0, 1])))
    }

    pub(super) fn times(&mut self, out: u64) -> Outcome {
        self.store_optional(out, &[self.clock.instructions / TICK, 0, 0, 0])?;
        Ok(self.clock.now() / TICK)
    }

    pub(super) fn resource_usage(&mut self, who: i32, out: u64) -> Outcome {
        const CHILDREN: i32 = -1;
        require((CHILDREN..=1).contains(&who), Errno::EINVAL)?;
        let mut usage = [0; 18];
        if who != CHILDREN {
            usage[..2].copy_from_slice(&Unit::Microseconds.words(self.clock.instructions));
            usage[4] = self.memory().peak >> 10;
        }
        zero(self.store_words(out, &usage))
    }

    /// When the timeout at `address` ends, counting from the start of the call. A null pointer means never.
    pub(super) fn load_deadline(&self, address: u64, unit: Unit) -> Result<Option<u64>> {
        let timeout = self.load_optional(address)?.map(|words| unit.since(ZERO, words)).transpose()?;
        Ok(timeout.map(|timeout| self.call_started().saturating_add(timeout)))
    }

    /// When `clock` will show the time at `address`.
    fn load_moment(&self, clock: i32, address: u64) -> Result<Option<u64>> {
        let origin = if matches!(source(clock)?, Source::Date) { Timestamp::BOOT } else { ZERO };
        self.load_optional(address)?.map(|words| Unit::Nanoseconds.since(origin, words)).transpose()
    }

    pub(super) fn sleep(&mut self, clock: i32, flags: u32, time: u64, left: u64) -> Outcome {
        require(!matches!(source(clock)?, Source::ProcessorTime), Errno::EINVAL)?;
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

    /// Returns the seconds that the previous alarm had left.
    pub(super) fn alarm(&mut self, seconds: u32) -> u64 {
        let clock = self.clock;
        let timers = &mut self.process_mut().timers;
        let [_, left] = timers.get(Timers::REAL, &clock);
        timers.set(Timers::REAL, &clock, [0, u64::from(seconds) * SECOND]);
        (left.saturating_add(SECOND / 2) / SECOND).max(u64::from(left > 0))
    }

    /// A `struct itimerval` is two times: the interval, and the delay until the timer first fires.
    pub(super) fn interval_timer(&mut self, which: i32, new: u64, old: u64) -> Outcome {
        let (which, clock, unit) = (which as usize, self.clock, Unit::Microseconds);
        require(which < Timers::SIGNALS.len(), Errno::EINVAL)?;
        let previous = self.process().timers.get(which, &clock);
        if let Some([a, b, c, d]) = self.load_optional(new)? {
            self.process_mut().timers.set(which, &clock, [unit.since(ZERO, [a, b])?, unit.since(ZERO, [c, d])?]);
        }
        // Rounded up, or a timer with under a microsecond left would look disarmed.
        let words = previous.map(|time| unit.words(time.saturating_add(unit as u64 - 1)));
        zero(self.store_optional(old, words.as_flattened()))
    }

    /// With a single thread nobody else waits or wakes, so a futex is only a way to sleep.
    pub(super) fn futex(&mut self, word: u64, operation: i32, expected: i32, timeout: u64) -> Outcome {
        const WAIT: i32 = 0;
        const WAKE: i32 = 1;
        const REQUEUE: i32 = 3;
        const WAIT_BITSET: i32 = 9;
        const WAKE_BITSET: i32 = 10;
        const PRIVATE: i32 = 0x80;
        const REALTIME: i32 = 0x100;
        require(word.is_multiple_of(4), Errno::EINVAL)?;
        let deadline = match operation & !(PRIVATE | REALTIME) {
            WAKE | REQUEUE | WAKE_BITSET => return Ok(0),
            WAIT => self.load_deadline(timeout, Unit::Nanoseconds)?,
            WAIT_BITSET => {
                self.load_moment(if operation & REALTIME != 0 { CLOCK_REALTIME } else { CLOCK_MONOTONIC }, timeout)?
            }
            _ => return Err(Errno::ENOSYS.into()),
        };
        require(self.load_bytes(word)? == expected.to_le_bytes(), Errno::EAGAIN)?;
        require(!self.is_past(deadline), Errno::ETIMEDOUT)?;
        Err(self.block(Wait { restarts: deadline.is_none(), ..Wait::until(deadline) }))
    }
}
