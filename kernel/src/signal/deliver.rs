//! Acting on signals before a thread's next instruction.

use super::frame::Trap;
use super::{Action, Info, Signal, SignalSet};
use crate::kernel::Kernel;
use crate::process::State;
use crate::{Crash, Ending};

impl Kernel {
    /// Whether `signal` would run a handler if it came now.
    fn handles(&self, signal: Signal) -> bool {
        !self.thread().mask.contains(signal) && self.process().actions[signal.index()].has_handler()
    }

    fn has_pending_signals(&self) -> bool {
        !self.thread().pending.is_empty() || !self.process().pending.is_empty()
    }

    /// The pending signal whose handler the thread will run next.
    pub fn next_handled_signal(&self) -> Option<Signal> {
        // A process's signals go to its main thread unless that blocks them. Interpreters such as Python count on it.
        let is_left_to_it = |signal| {
            let main = self.find_thread(self.process().pid).ok();
            main.is_none_or(|main| main == self.current || self.threads[main].mask.contains(signal))
        };
        let own = self.thread().pending.first(|signal| self.handles(signal));
        own.or_else(|| self.process().pending.first(|signal| self.handles(signal) && is_left_to_it(signal)))
    }

    /// Takes the first pending signal that is among those `wanted`.
    pub fn take_pending(&mut self, wanted: SignalSet) -> Option<Info> {
        self.thread_mut().pending.take(wanted).or_else(|| self.process_mut().pending.take(wanted))
    }

    pub fn pending_signals(&self) -> SignalSet {
        SignalSet(self.thread().pending.set().0 | self.process().pending.set().0)
    }

    /// Acts on the pending signals that have no handler. That needs no stack, so a blocked call can stay as it is.
    pub fn take_default_actions(&mut self) {
        while self.has_pending_signals() && self.thread().state == State::Running && !self.process().is_stopped {
            let (mask, actions) = (self.thread().mask, &self.process().actions);
            let is_default = |signal: Signal| !mask.contains(signal) && !actions[signal.index()].has_handler();
            let next = self.thread().pending.first(is_default).or_else(|| self.process().pending.first(is_default));
            let Some(signal) = next else { return };
            self.take_pending(SignalSet::of(signal));
            match self.process().actions[signal.index()].ignores(signal) {
                true => {}
                false if signal.stops_by_default() => self.stop_process(signal),
                false => self.die(signal, None),
            }
        }
    }

    /// Starts the handler of every pending signal that is not blocked. If there are several, they nest.
    pub fn deliver_signals(&mut self) {
        while self.has_pending_signals()
            && self.thread().state == State::Running
            && let Some(info) = self.next_handled_signal().and_then(|signal| self.take_pending(SignalSet::of(signal)))
        {
            self.run_handler(info, Trap::default(), None);
            self.offer_signals();
        }
        if self.thread().saved_mask.is_some() {
            self.restore_mask();
            self.take_default_actions();
            self.deliver_signals();
        }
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
        self.exit_process(Ending::Killed(signal, cause.map(|cause| Crash { rip, cause })));
    }
}
