//! System calls that cannot finish yet.
//!
//! The kernel has no stack to sleep on. A call that must wait says what for and returns, leaving the thread's
//! registers as they were; when the thread is woken the whole call is simply tried again. A waiting thread is
//! therefore plain data, and waking one for nothing does no harm.

use crate::Errno;
use crate::errno::Result;
use crate::file::{OpenFile, Pipe};
use crate::host::HostLink;
use crate::kernel::Kernel;
use crate::signal::SignalSet;
use crate::socket::Socket;
use crate::table::Id;
use crate::terminal::Terminal;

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

/// Something in the machine whose changes wake the threads that wait on it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Channel {
    /// Only a signal or the time ends the wait.
    Nothing,
    /// Every channel, as for `poll`.
    Any,
    Pipe(Id<Pipe>),
    Socket(Id<Socket>),
    Terminal(Id<Terminal>),
    /// A file that holds its own state, such as an event counter.
    File(Id<OpenFile>),
    /// The children of the process with this id.
    Children(i32),
    /// The futex at this address.
    Futex(u64),
    FileLocks,
}

/// What could let a blocked call go on.
#[derive(Clone, Copy)]
pub(crate) struct Wait {
    pub channel: Channel,
    /// The guest's clock reaching this time.
    pub until: Option<u64>,
    /// Something coming on standard input.
    pub input: bool,
    /// Something happening to one of the host's sockets.
    pub network: bool,
    /// One of these signals, even if it is blocked.
    pub signals: SignalSet,
    /// Whether `SA_RESTART` applies to the call.
    pub restarts: bool,
}

impl Wait {
    pub const FOR_SIGNAL: Wait = Wait {
        channel: Channel::Nothing,
        until: None,
        input: false,
        network: false,
        signals: SignalSet::EMPTY,
        restarts: false,
    };

    /// Lets signals take effect and other threads run, and then tries the call again.
    pub const BRIEFLY: Wait = Wait { until: Some(0), ..Wait::on(Channel::Nothing) };

    pub const fn on(channel: Channel) -> Wait {
        Wait { channel, restarts: true, ..Wait::FOR_SIGNAL }
    }

    pub fn until(time: Option<u64>) -> Wait {
        Wait { until: time, ..Wait::FOR_SIGNAL }
    }

    pub fn end_by(&mut self, time: Option<u64>) {
        self.until = self.until.into_iter().chain(time).min();
    }
}

/// The system call that a thread is in.
#[derive(Clone, Copy, Default)]
pub(crate) struct Call {
    /// When it was first tried, which is what its timeout counts from.
    pub started: u64,
    /// What earlier tries have achieved, such as how many bytes they wrote. It is zero at first.
    pub progress: u64,
    /// A file that an earlier try has opened, and that has no descriptor yet.
    pub opened: Option<Id<OpenFile>>,
    /// The descriptors that it has looked up, and their files. No call that waits for its files has more than two.
    pub files: [Option<(i32, Id<OpenFile>)>; 2],
    /// Whether it keeps those open, so that it goes on with them even if another thread closes the descriptors.
    pub holds_files: bool,
    pub blocked: Option<Wait>,
    /// Whether the call has let others run for long enough, and may now stop the machine to wait for piped input.
    pub has_input_turn: bool,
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

    /// Blocks the current call, unless a signal's handler is ready to interrupt it.
    pub fn block(&self, wait: Wait) -> Unfinished {
        match self.next_handled_signal() {
            None => Unfinished::Blocked(wait),
            Some(_) if wait.restarts => Unfinished::Interrupted,
            Some(_) => Errno::EINTR.into(),
        }
    }

    /// Makes a request that may keep the host, and so the whole machine, waiting. A signal from outside cuts it short.
    pub fn ask_interruptibly<T>(&mut self, request: impl FnOnce(&mut HostLink) -> Result<T>) -> Outcome<T> {
        match request(&mut self.host) {
            Err(Errno::EINTR) => {
                self.look_outside();
                Err(self.block(Wait::BRIEFLY))
            }
            result => Ok(result?),
        }
    }
}
