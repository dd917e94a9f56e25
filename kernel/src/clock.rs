//! The guest's time, which is a function of what it has executed and never of the host's speed.

/// 2100-01-01 00:00 UTC, when a run begins. Every host file is older, so `make` sees what the run wrote as newest.
const BOOT_SECONDS: i64 = 4_102_444_800;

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
    pub(crate) const BOOT: Timestamp = Timestamp { seconds: BOOT_SECONDS, nanoseconds: 0 };

    /// How long after `origin` (a whole second) this is: zero if it is earlier, and `u64::MAX` if centuries later.
    pub(crate) fn since(self, origin: Timestamp) -> u64 {
        let seconds = u64::try_from(self.seconds.saturating_sub(origin.seconds));
        seconds.map_or(0, |seconds| seconds.saturating_mul(SECOND).saturating_add(self.nanoseconds.into()))
    }

    /// The two fields of a `struct timespec`.
    pub(crate) fn words(self) -> [u64; 2] {
        [self.seconds as u64, self.nanoseconds.into()]
    }
}

/// Each instruction takes a nanosecond. When the guest only waits, the clock jumps ahead.
#[derive(Clone, Copy)]
pub(crate) struct Clock {
    pub instructions: u64,
    now: u64,
    /// The whole second at which the run began.
    pub origin: Timestamp,
    /// Whether it follows the host's clock instead.
    pub is_real: bool,
}

impl Clock {
    /// Waits that end after this time, 292 years on, never end. It leaves room to count instructions afterwards.
    pub const END_OF_TIME: u64 = i64::MAX as u64;

    pub fn new(is_real: bool) -> Clock {
        Clock { instructions: 0, now: 0, origin: Timestamp::BOOT, is_real }
    }

    pub fn start_at(&mut self, date: Timestamp) {
        (self.origin, self.now) = (Timestamp { nanoseconds: 0, ..date }, date.nanoseconds.into());
    }

    /// Nanoseconds since the origin.
    pub fn now(&self) -> u64 {
        self.now
    }

    pub fn date(&self) -> Timestamp {
        Timestamp { seconds: self.origin.seconds + (self.now / SECOND) as i64, nanoseconds: (self.now % SECOND) as u32 }
    }

    pub fn advance(&mut self, instructions: u64) {
        self.instructions += instructions;
        self.now += if self.is_real { 0 } else { instructions };
    }

    pub fn skip_to(&mut self, time: u64) {
        self.now = self.now.max(time);
    }
}
