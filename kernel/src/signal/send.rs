//! Sending signals. One stays pending until a thread that does not block it has its turn.

use super::{Info, Signal};
use crate::errno::Result;
use crate::kernel::Kernel;
use crate::process::{Change, Process, Thread};
use crate::table::Id;

impl Kernel {
    pub fn info_from_current(&self, signal: Signal, code: i32) -> Info {
        Info::sent_by(self.process().pid, self.user, signal, code)
    }

    /// What `SIGCHLD` and `waitid` say about a child.
    pub fn child_info(&self, child: Id<Process>, change: Change) -> Info {
        let (code, status) = match change {
            Change::Exited(status) => (1, status),
            Change::Killed(signal) => (2, signal.number()),
            Change::Stopped(signal) => (5, signal.number()),
            Change::Continued => (6, Signal::SIGCONT.number()),
        };
        let mut info = Info::sent_by(self.processes[child].pid, self.user, Signal::SIGCHLD, code);
        info.details[1] = status.into();
        info
    }

    /// Sends one of the standard signals to the current thread, as if from itself.
    pub fn raise(&mut self, signal: Signal) {
        // Only the queue of real-time signals can be full.
        let _ = self.send(self.thread().process, Some(self.current), self.info_from_current(signal, Info::SI_USER));
    }

    /// Sends a signal to one `thread` of a process, or else to whichever will take it.
    pub fn send(&mut self, id: Id<Process>, thread: Option<Id<Thread>>, info: Info) -> Result<()> {
        let signal = info.signal;
        match signal {
            _ if self.processes[id].ending.is_some() => return Ok(()),
            // These two work at once, even if the process would block or catch them.
            Signal::SIGKILL => self.processes[id].is_stopped = false,
            Signal::SIGCONT => {
                self.discard_signals(id, Signal::stops_by_default);
                self.continue_process(id);
            }
            _ if signal.stops_by_default() => self.discard_signals(id, |other| other == Signal::SIGCONT),
            _ => {}
        }
        // A blocked signal is kept, because its action may change before it is unblocked.
        let receiver = thread.or_else(|| self.find_thread(self.processes[id].pid).ok());
        let is_blocked = receiver.is_none_or(|receiver| self.threads[receiver].mask.contains(signal));
        if self.processes[id].actions[signal.index()].ignores(signal) && !is_blocked {
            return Ok(());
        }
        match thread {
            Some(thread) => self.threads[thread].pending.add(info)?,
            None => self.processes[id].pending.add(info)?,
        }
        let tid = thread.map(|thread| self.threads[thread].tid);
        self.wake_if(|sleeper| sleeper.process == id && tid.is_none_or(|tid| tid == sleeper.tid));
        Ok(())
    }

    pub fn discard_signals(&mut self, id: Id<Process>, unwanted: impl Fn(Signal) -> bool) {
        self.processes[id].pending.discard(&unwanted);
        let threads = self.threads.values_mut().filter(|thread| thread.process == id);
        threads.for_each(|thread| thread.pending.discard(&unwanted));
    }

    /// Lets the current process's other threads look at its pending signals, now that this one may not take them.
    pub fn offer_signals(&mut self) {
        let (id, pending) = (self.thread().process, self.process().pending.set());
        if pending.0 != 0 {
            self.wake_if(|sleeper| sleeper.process == id && pending.0 & !sleeper.mask.0 != 0);
        }
    }
}
