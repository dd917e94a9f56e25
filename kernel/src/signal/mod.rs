//! Signals: their numbers, and what a process can ask to have done about them.

mod deliver;
mod frame;
mod send;
mod traps;

use std::fmt;

pub(crate) use frame::AlternateStack;

use crate::Errno;
use crate::errno::Result;
use crate::memory::pair;

/// A signal, by its number on x86-64 Linux: 1 to 64.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Signal(u8);

macro_rules! signals {
    ($($name:ident = $number:literal, $text:literal;)*) => {
        impl Signal {
            $(#[doc = $text] pub const $name: Signal = Signal($number);)*

            fn name_and_text(self) -> Option<(&'static str, &'static str)> {
                match self.0 {
                    $($number => Some((stringify!($name), $text)),)*
                    _ => None,
                }
            }
        }
    };
}

signals! {
    SIGHUP = 1, "Hangup";
    SIGINT = 2, "Interrupt";
    SIGQUIT = 3, "Quit";
    SIGILL = 4, "Illegal instruction";
    SIGTRAP = 5, "Trace/breakpoint trap";
    SIGABRT = 6, "Aborted";
    SIGBUS = 7, "Bus error";
    SIGFPE = 8, "Arithmetic exception";
    SIGKILL = 9, "Killed";
    SIGUSR1 = 10, "User defined signal 1";
    SIGSEGV = 11, "Segmentation fault";
    SIGUSR2 = 12, "User defined signal 2";
    SIGPIPE = 13, "Broken pipe";
    SIGALRM = 14, "Alarm clock";
    SIGTERM = 15, "Terminated";
    SIGSTKFLT = 16, "Stack fault";
    SIGCHLD = 17, "Child exited";
    SIGCONT = 18, "Continued";
    SIGSTOP = 19, "Stopped";
    SIGTSTP = 20, "Stopped at the terminal";
    SIGTTIN = 21, "Stopped for terminal input";
    SIGTTOU = 22, "Stopped for terminal output";
    SIGURG = 23, "Urgent I/O condition";
    SIGXCPU = 24, "CPU time limit exceeded";
    SIGXFSZ = 25, "File size limit exceeded";
    SIGVTALRM = 26, "Virtual timer expired";
    SIGPROF = 27, "Profiling timer expired";
    SIGWINCH = 28, "Window changed";
    SIGIO = 29, "I/O possible";
    SIGPWR = 30, "Power failure";
    SIGSYS = 31, "Bad system call";
}

impl Signal {
    pub(crate) const COUNT: usize = 64;
    const FIRST_REAL_TIME: u8 = 32;

    /// The signals that another program sends to wake or end this one.
    pub(crate) const FROM_OUTSIDE: [Signal; 6] =
        [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGUSR1, Signal::SIGUSR2, Signal::SIGTERM];

    pub(crate) fn new(number: i32) -> Result<Signal> {
        if (1..=Signal::COUNT as i32).contains(&number) { Ok(Signal(number as u8)) } else { Err(Errno::EINVAL) }
    }

    /// Its number.
    pub fn number(self) -> u8 {
        self.0
    }

    pub(crate) fn index(self) -> usize {
        usize::from(self.0 - 1)
    }

    /// These and the stop signals apart, a signal ends a process that has not said otherwise.
    fn is_ignored_by_default(self) -> bool {
        matches!(self, Signal::SIGCHLD | Signal::SIGCONT | Signal::SIGURG | Signal::SIGWINCH)
    }

    fn stops_by_default(self) -> bool {
        (Signal::SIGSTOP..=Signal::SIGTTOU).contains(&self)
    }
}

/// The constant's name, such as `SIGSEGV`.
impl fmt::Debug for Signal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.name_and_text() {
            Some((name, _)) => f.write_str(name),
            None => write!(f, "SIGRT_{}", self.0 - Signal::FIRST_REAL_TIME),
        }
    }
}

/// The usual message, such as "Segmentation fault".
impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name_and_text().map_or("Real-time signal", |(_, text)| text))
    }
}

/// Signal `n` is bit `n - 1`.
#[derive(Clone, Copy, Default)]
pub(crate) struct SignalSet(pub u64);

impl SignalSet {
    pub const EMPTY: SignalSet = SignalSet(0);

    /// A mask with these bits, less the two signals that cannot be blocked.
    pub fn mask(bits: u64) -> SignalSet {
        SignalSet(bits & !(SignalSet::of(Signal::SIGKILL).0 | SignalSet::of(Signal::SIGSTOP).0))
    }

    pub fn of(signal: Signal) -> SignalSet {
        SignalSet(1 << signal.index())
    }

    pub fn contains(self, signal: Signal) -> bool {
        self.0 & SignalSet::of(signal).0 != 0
    }
}

/// What `sigaction` sets.
#[derive(Clone, Copy, Default)]
pub(crate) struct Action {
    pub handler: u64,
    pub flags: u64,
    /// The code that a handler returns to, which calls `rt_sigreturn`.
    pub restorer: u64,
    pub mask: SignalSet,
}

impl Action {
    pub const SIG_DFL: u64 = 0;
    pub const SIG_IGN: u64 = 1;
    pub const SA_NOCLDSTOP: u64 = 1;
    pub const SA_NOCLDWAIT: u64 = 2;
    pub const SA_RESTORER: u64 = 0x0400_0000;
    pub const SA_ONSTACK: u64 = 0x0800_0000;
    pub const SA_RESTART: u64 = 0x1000_0000;
    pub const SA_NODEFER: u64 = 0x4000_0000;
    pub const SA_RESETHAND: u64 = 0x8000_0000;

    pub fn has_handler(&self) -> bool {
        self.handler > Action::SIG_IGN
    }

    /// A new program cannot have the old one's handlers, but goes on ignoring what that ignored.
    pub fn forget_handler(&mut self) {
        *self =
            Action { handler: if self.has_handler() { Action::SIG_DFL } else { self.handler }, ..Action::default() };
    }

    pub fn ignores(&self, signal: Signal) -> bool {
        self.handler == Action::SIG_IGN || self.handler == Action::SIG_DFL && signal.is_ignored_by_default()
    }
}

/// One occurrence of a signal: the start of a `siginfo_t`.
#[derive(Clone, Copy)]
pub(crate) struct Info {
    pub signal: Signal,
    /// Why it was sent.
    pub code: i32,
    /// The faulting address; or the sender's pid and uid, and a value.
    pub details: [u64; 2],
}

impl Info {
    pub const SI_USER: i32 = 0;
    pub const SI_KERNEL: i32 = 0x80;
    pub const SI_TIMER: i32 = -2;
    pub const SI_TKILL: i32 = -6;

    pub fn sent_by(pid: i32, user: u32, signal: Signal, code: i32) -> Info {
        Info { signal, code, details: [pair(pid as u32, user), 0] }
    }

    pub fn from_kernel(signal: Signal) -> Info {
        Info { signal, code: Info::SI_KERNEL, details: [0; 2] }
    }

    /// The whole `siginfo_t`.
    pub fn words(&self) -> [u64; 16] {
        let start = [self.signal.0.into(), pair(self.code as u32, 0), self.details[0], self.details[1]];
        std::array::from_fn(|index| start.get(index).copied().unwrap_or(0))
    }
}

/// Signals that have been sent and not yet delivered.
#[derive(Clone, Default)]
pub(crate) struct Pending(Vec<Info>);

impl Pending {
    const CAPACITY: usize = 1024;

    /// Real-time signals queue up. Any other is pending at most once.
    pub fn add(&mut self, info: Info) -> Result<()> {
        let is_real_time = info.signal.0 >= Signal::FIRST_REAL_TIME;
        if is_real_time && self.0.len() >= Pending::CAPACITY {
            return Err(Errno::EAGAIN);
        }
        if is_real_time || !self.set().contains(info.signal) {
            self.0.push(info);
        }
        Ok(())
    }

    pub fn set(&self) -> SignalSet {
        SignalSet(self.0.iter().fold(0, |bits, info| bits | SignalSet::of(info.signal).0))
    }

    /// The lowest-numbered signal that is `wanted`.
    fn first(&self, wanted: impl Fn(Signal) -> bool) -> Option<Signal> {
        self.0.iter().map(|info| info.signal).filter(|&signal| wanted(signal)).min()
    }

    pub fn take_from_timer(&mut self, id: u32) -> Option<Info> {
        let index = self.0.iter().position(|info| info.code == Info::SI_TIMER && info.details[0] as u32 == id)?;
        Some(self.0.remove(index))
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn take(&mut self, wanted: SignalSet) -> Option<Info> {
        let first = self.first(|signal| wanted.contains(signal))?;
        Some(self.0.remove(self.0.iter().position(|info| info.signal == first)?))
    }

    fn discard(&mut self, unwanted: impl Fn(Signal) -> bool) {
        self.0.retain(|info| !unwanted(info.signal));
    }
}
