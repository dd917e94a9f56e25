//! System calls that cannot finish yet.
//!
//! The kernel has no stack to sleep on. A call that must wait says what for and returns, leaving the thread's
//! registers as they were; later the whole call is simply tried again. A waiting thread is therefore plain data.

use crate::Errno;
use crate::clock::Clock;
use crate::errno::Result;
use crate::host::{HostLink, Reply, Request, Stream, ask};
use crate::kernel::Kernel;
use crate::signal::{Signal, SignalSet};

/// What comes of trying a system call.
pub(crate) type Outcome<T = u64> = std::result::Result<T, Unfinished>;

#[derive(Clone, Copy)]
pub(crate) enum Unfinished {
    Failed(Errno),
    Blocked(Wait),
    /// A signal came first. The call starts again after the handler if that has `SA_RESTART`, and else gives `EINTR`.
    Interrupted,
}

impl From<Errno> for Unfinished {
    fn from(error: Errno) -> Unfinished {
        Unfinished::Failed(error)
    }
}

/// What could let a blocked call go on, apart from what the guest itself does.
#[derive(Clone, Copy)]
pub(crate) struct Wait {
    /// The guest's clock reaching this time.
    pub until: Option<u64>,
    /// Something being typed.
    pub terminal: bool,
    /// One of these signals, even if it is blocked.
    pub signals: SignalSet,
    /// Whether `SA_RESTART` applies to the call.
    pub restarts: bool,
}

impl Wait {
    pub const FOR_SIGNAL: Wait = Wait { until: None, terminal: false, signals: SignalSet::EMPTY, restarts: false };
    pub const RESTARTING: Wait = Wait { restarts: true, ..Wait::FOR_SIGNAL };

    pub fn until(time: Option<u64>) -> Wait {
        Wait { until: time, ..Wait::FOR_SIGNAL }
    }
}

/// The system call that a thread is in.
#[derive(Clone, Copy, Default)]
pub(crate) struct Call {
    /// When it was first tried, which is what its timeout counts from.
    pub started: u64,
    /// How many bytes earlier tries have already written.
    pub progress: u64,
    pub blocked: Option<Wait>,
    /// Whether it was made with `int $0x80`.
    pub is_legacy: bool,
}

impl Kernel {
    pub fn call_started(&self) -> u64 {
        self.thread().call.started
    }

    /// Whether the guest's clock has reached `deadline`.
    pub fn is_past(&self, deadline: Option<u64>) -> bool {
        deadline.is_some_and(|deadline| deadline <= self.clock.now())
    }

    /// Blocks the current call, unless a signal is ready to interrupt it.
    pub fn block(&self, wait: Wait) -> Unfinished {
        match self.next_signal() {
            None => Unfinished::Blocked(wait),
            Some(_) if wait.restarts => Unfinished::Interrupted,
            Some(_) => Errno::EINTR.into(),
        }
    }

    /// Makes a request that may keep the host waiting. Only a signal that the guest would notice interrupts it.
    pub fn wait_on_host<T>(&mut self, mut request: impl FnMut(&mut HostLink) -> Result<T>) -> Outcome<T> {
        loop {
            match request(&mut self.host) {
                Err(Errno::EINTR) => self.take_outside_signals(),
                result => return Ok(result?),
            }
            if self.next_signal().is_some() {
                return Err(Unfinished::Interrupted);
            }
        }
    }

    /// Passes time while nothing can run. Returns false if nothing could ever end the wait.
    pub fn idle(&mut self, wait: Wait) -> bool {
        let wakes = |signal| wait.signals.contains(signal) || self.would_notice(signal);
        let alarm = self.process().timers.next_alarm().filter(|_| wakes(Signal::SIGALRM));
        let deadline = alarm.into_iter().chain(wait.until).min().filter(|&time| time < Clock::END_OF_TIME);
        let awaits_outside =
            Signal::FROM_OUTSIDE.into_iter().any(|signal| wait.signals.contains(signal) || self.handles(signal));
        // Someone at a terminal expects a sleep to take time, and can end one that is endless.
        let is_watched = self.is_terminal(Stream::Input) || self.is_terminal(Stream::Output);
        match deadline {
            Some(time) if !is_watched => self.clock.skip_to(time),
            None if !(wait.terminal || awaits_outside || is_watched && !wait.restarts) => return false,
            _ => {
                let nanoseconds = deadline.map(|time| time.saturating_sub(self.clock.now()));
                let request = Request::Wait { input: wait.terminal, nanoseconds };
                let Ok(waited) = ask!(self.host, request, Reply::Woken { waited, .. } => waited) else { return false };
                self.clock.skip_to(self.clock.now() + waited.min(nanoseconds.unwrap_or(0)));
                self.take_outside_signals();
            }
        }
        true
    }
}
