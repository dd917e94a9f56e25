//! Sending signals, and acting on them before a thread's next instruction.

use super::frame::Trap;
use super::{Action, Info, Signal, SignalSet};
use crate::host::{Reply, Request, ask};
use crate::kernel::Kernel;
use crate::process::PARENT_PID;
use crate::{Crash, Ending};

/// Signals from outside arrive only at exact points of the run, so that a replay meets them at the same ones.
const INSTRUCTIONS_BETWEEN_CHECKS: u64 = 1 << 24;

impl Kernel {
    /// Sends one of the standard signals to the current thread, as if from itself.
    pub fn raise(&mut self, signal: Signal) {
        let info = Info::sent_by(self.process().pid, signal, Info::SI_USER);
        // Only the queue of real-time signals can be full.
        let _ = self.thread_mut().pending.add(info);
    }

    /// Makes pending the signals of expired timers and, now and then, those from outside.
    pub fn collect_signals(&mut self) {
        let clock = self.clock;
        let process = self.process_mut();
        while let Some(signal) = process.timers.fire(&clock) {
            let _ = process.pending.add(Info::from_kernel(signal));
        }
        if clock.instructions >= self.next_signal_check {
            self.next_signal_check = clock.instructions + INSTRUCTIONS_BETWEEN_CHECKS;
            self.take_outside_signals();
        }
    }

    pub fn take_outside_signals(&mut self) {
        for signal in ask!(self.host, Request::TakeSignals, Reply::Signals(signals) => signals).unwrap_or_default() {
            let _ = self.process_mut().pending.add(Info::sent_by(PARENT_PID, signal, Info::SI_USER));
        }
    }

    /// Whether `signal` would run a handler or end the process if it came now.
    pub fn would_notice(&self, signal: Signal) -> bool {
        !self.thread().mask.contains(signal) && !self.process().actions[signal.index()].ignores(signal)
    }

    /// Whether `signal` would run a handler if it came now.
    pub fn handles(&self, signal: Signal) -> bool {
        self.would_notice(signal) && self.process().actions[signal.index()].handler != Action::SIG_DFL
    }

    /// The pending signal that the thread will act on next.
    pub fn next_signal(&self) -> Option<Signal> {
        [&self.thread().pending, &self.process().pending]
            .iter()
            .find_map(|pending| pending.first(|signal| self.would_notice(signal)))
    }

    /// Takes the first pending signal that is among those `wanted`.
    pub fn take_pending(&mut self, wanted: SignalSet) -> Option<Info> {
        self.thread_mut().pending.take(wanted).or_else(|| self.process_mut().pending.take(wanted))
    }

    /// Acts on every pending signal that is not blocked. If there are several, their handlers nest.
    pub fn deliver_signals(&mut self) {
        while self.ending.is_none()
            && let Some(info) = self.take_pending(SignalSet(!self.thread().mask.0))
        {
            match self.process().actions[info.signal.index()] {
                action if action.ignores(info.signal) => {}
                Action { handler: Action::SIG_DFL, .. } => self.die(info.signal, None),
                _ => self.run_handler(info, Trap::default(), None),
            }
        }
        self.restore_mask();
    }

    /// Undoes the mask that a call such as `sigsuspend` put in place.
    pub fn restore_mask(&mut self) {
        let thread = self.thread_mut();
        thread.mask = thread.saved_mask.take().unwrap_or(thread.mask);
    }

    /// Delivers the signal of a fault. It cannot be blocked or ignored, because the instruction would only fault again.
    pub(super) fn force(&mut self, info: Info, trap: Trap, cause: String) {
        if self.handles(info.signal) {
            self.run_handler(info, trap, Some(cause))
        } else {
            self.die(info.signal, Some(cause))
        }
    }

    fn run_handler(&mut self, info: Info, trap: Trap, cause: Option<String>) {
        let (signal, action) = (info.signal, self.process().actions[info.signal.index()]);
        self.trace(|_| format!("--- {signal:?} ---"));
        if self.push_frame(&info, trap, &action).is_err() {
            let cause = cause.unwrap_or_else(|| format!("no room on the stack for the handler of {signal:?}"));
            return match signal {
                Signal::SIGSEGV => self.die(signal, Some(cause)),
                _ => self.force(Info::from_kernel(Signal::SIGSEGV), Trap::default(), cause),
            };
        }
        let itself = if action.flags & Action::SA_NODEFER == 0 { SignalSet::of(signal) } else { SignalSet::EMPTY };
        self.thread_mut().mask.0 |= action.mask.0 | itself.0;
        if action.flags & Action::SA_RESETHAND != 0 {
            self.process_mut().actions[signal.index()].handler = Action::SIG_DFL;
        }
    }

    fn die(&mut self, signal: Signal, cause: Option<String>) {
        self.trace(|_| format!("+++ killed by {signal:?} +++"));
        let rip = self.thread().registers.rip;
        self.end(Ending::Killed(signal, cause.map(|cause| Crash { rip, cause })));
    }
}
