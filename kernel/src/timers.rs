//! The three interval timers of a process, which `alarm` and `setitimer` set.

use crate::Signal;
use crate::clock::Clock;

#[derive(Clone, Copy, Default)]
pub(crate) struct Timer {
    /// When it fires next, if it is armed.
    expiry: Option<u64>,
    pub interval: u64,
}

/// `ITIMER_REAL` follows the clock. `ITIMER_VIRTUAL` and `ITIMER_PROF` follow processor time: the instruction count.
#[derive(Clone, Copy, Default)]
pub(crate) struct Timers([Timer; 3]);

impl Timers {
    pub const REAL: usize = 0;
    pub const SIGNALS: [Signal; 3] = [Signal::SIGALRM, Signal::SIGVTALRM, Signal::SIGPROF];

    fn time(which: usize, clock: &Clock) -> u64 {
        if which == Timers::REAL { clock.now() } else { clock.instructions }
    }

    /// A timer's interval, and the time until it fires, which is zero if it is not armed.
    pub fn get(&self, which: usize, clock: &Clock) -> [u64; 2] {
        [self.0[which].interval, self.left(which, clock).map_or(0, |left| left.max(1))]
    }

    pub fn set(&mut self, which: usize, clock: &Clock, [interval, delay]: [u64; 2]) {
        self.0[which] = match delay {
            0 => Timer::default(),
            _ => Timer { expiry: Some(Timers::time(which, clock).saturating_add(delay)), interval },
        };
    }

    pub fn next_alarm(&self) -> Option<u64> {
        self.0[Timers::REAL].expiry
    }

    /// How many instructions may run before a timer fires.
    pub fn instructions_left(&self, clock: &Clock) -> u64 {
        (0..self.0.len()).filter_map(|which| self.left(which, clock)).min().unwrap_or(u64::MAX)
    }

    /// The signal of one timer whose time has come. That timer is wound up again, past any periods that it missed.
    pub fn fire(&mut self, clock: &Clock) -> Option<Signal> {
        let which = (0..self.0.len()).find(|&which| self.left(which, clock) == Some(0))?;
        let (now, Timer { expiry, interval }) = (Timers::time(which, clock), self.0[which]);
        self.0[which].expiry = (now - expiry?).checked_rem(interval).map(|late| now.saturating_add(interval - late));
        Some(Timers::SIGNALS[which])
    }

    fn left(&self, which: usize, clock: &Clock) -> Option<u64> {
        self.0[which].expiry.map(|expiry| expiry.saturating_sub(Timers::time(which, clock)))
    }
}
