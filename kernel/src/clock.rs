//! The guest's time, which is a function of what it has executed and never of the host's speed.

use std::cell::Cell;

/// Nanoseconds in a second.
pub(crate) const SECOND: u64 = 1_000_000_000;

/// A moment, counted from 1970-01-01 00:00 UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp {
    /// Whole seconds.
    pub seconds: i64,
    /// The fraction of a second.
    pub nanoseconds: u32,
}

impl Timestamp {
    /// 2037-01-01, when a hermetic run starts. Host files are older, so `make` sees what the run wrote as newest, and
    /// it still fits in 32 bits.
    pub const HERMETIC: Timestamp = Timestamp { seconds: 2_114_380_800, nanoseconds: 0 };

    /// 2000-01-01, the time of files that have none of their own.
    pub(crate) const LONG_AGO: Timestamp = Timestamp { seconds: 946_684_800, nanoseconds: 0 };

    /// How long after `origin` this is: zero if it is earlier, and `u64::MAX` if centuries later.
    pub(crate) fn since(self, origin: Timestamp) -> u64 {
        let total = |time: Timestamp| i128::from(time.seconds) * i128::from(SECOND) + i128::from(time.nanoseconds);
        (total(self) - total(origin)).clamp(0, u64::MAX.into()) as u64
    }

    /// The two fields of a `struct timespec`.
    pub(crate) fn words(self) -> [u64; 2] {
        [self.seconds as u64, self.nanoseconds.into()]
    }
}

/// Each instruction takes a nanosecond. When the guest only waits, the clock jumps ahead.
#[derive(Clone)]
pub(crate) struct Clock {
    pub instructions: u64,
    now: u64,
    /// The date at which the run began.
    origin: Timestamp,
    /// Whether the guest has learned anything that depends on `origin`.
    is_date_used: Cell<bool>,
    /// The host's date when the run began, if the clock follows the host's instead.
    real_origin: Option<Timestamp>,
}

impl Clock {
    /// Waits that end after this time, 292 years on, never end. It leaves room to count instructions afterwards.
    pub const END_OF_TIME: u64 = i64::MAX as u64;

    pub fn new(origin: Timestamp, real_origin: Option<Timestamp>) -> Clock {
        Clock { instructions: 0, now: 0, origin, is_date_used: Cell::new(false), real_origin }
    }

    pub fn is_real(&self) -> bool {
        self.real_origin.is_some()
    }

    /// Nanoseconds since the origin.
    pub fn now(&self) -> u64 {
        self.now
    }

    /// What `rdtsc` reads. It goes on during a sleep, and with the real clock it also moves between two looks at that.
    pub fn cycles(&self) -> u64 {
        if self.is_real() { self.now + self.instructions } else { self.now }
    }

    /// The date, for the kernel's own records. Whoever shows one to the guest calls [`reveal`](Self::reveal).
    pub fn date(&self) -> Timestamp {
        let elapsed = self.now + u64::from(self.origin.nanoseconds);
        let seconds = self.origin.seconds.saturating_add((elapsed / SECOND) as i64);
        Timestamp { seconds, nanoseconds: (elapsed % SECOND) as u32 }
    }

    /// The date, for the guest.
    pub fn read_date(&self) -> Timestamp {
        self.is_date_used.set(true);
        self.date()
    }

    /// The date at which the run began, for the guest.
    pub fn read_origin(&self) -> Timestamp {
        self.is_date_used.set(true);
        self.origin
    }

    /// Whether the clock has shown this time during the run.
    pub fn has_shown(&self, time: Timestamp) -> bool {
        self.origin < time && time <= self.date()
    }

    /// Notes that the guest is told a file's `time`, which may have come from this clock.
    pub fn reveal(&self, time: Timestamp) {
        self.is_date_used.update(|is_used| is_used || self.has_shown(time));
    }

    /// What to pin in order to repeat this run, if that makes any difference.
    pub fn used_origin(&self) -> Option<Timestamp> {
        self.is_date_used.get().then_some(self.origin)
    }

    /// Catches up with the host's `date`.
    pub fn follow(&mut self, date: Timestamp) {
        self.skip_to(self.real_origin.map_or(0, |origin| date.since(origin)));
    }

    pub fn advance(&mut self, instructions: u64) {
        self.instructions += instructions;
        self.now += if self.is_real() { 0 } else { instructions };
    }

    pub fn skip_to(&mut self, time: u64) {
        self.now = self.now.max(time);
    }
}
