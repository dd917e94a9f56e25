//! Calls that send, block, await and set handlers for signals.

use mini64_cpu::Register;

use super::time::Unit;
use super::{require, zero};
use crate::errno::Result;
use crate::kernel::Kernel;
use crate::signal::{Action, Info, SignalSet};
use crate::wait::{Outcome, Wait};
use crate::{Errno, Signal};

const SET_SIZE: u64 = size_of::<SignalSet>() as u64;

const SIG_BLOCK: i32 = 0;
const SIG_UNBLOCK: i32 = 1;
const SIG_SETMASK: i32 = 2;

impl Kernel {
    pub(super) fn sigaction(&mut self, signal: i32, new: u64, old: u64, set_size: u64) -> Outcome {
        require(set_size == SET_SIZE, Errno::EINVAL)?;
        let signal = Signal::new(signal)?;
        let previous = self.process().actions[signal.index()];
        if let Some([handler, flags, restorer, mask]) = self.load_optional(new)? {
            require(signal != Signal::SIGKILL && signal != Signal::SIGSTOP, Errno::EINVAL)?;
            let action = Action { handler, flags: (flags as u32).into(), restorer, mask: SignalSet::mask(mask) };
            self.process_mut().actions[signal.index()] = action;
            if action.ignores(signal) {
                self.discard_signals(self.thread().process, |pending| pending == signal);
            }
        }
        zero(self.store_optional(old, &[previous.handler, previous.flags, previous.restorer, previous.mask.0]))
    }

    pub(super) fn sigprocmask(&mut self, how: i32, new: u64, old: u64, set_size: u64) -> Outcome {
        require(set_size == SET_SIZE, Errno::EINVAL)?;
        let previous = self.thread().mask.0;
        if let Some([set]) = self.load_optional(new)? {
            self.thread_mut().mask = SignalSet::mask(match how {
                SIG_BLOCK => previous | set,
                SIG_UNBLOCK => previous & !set,
                SIG_SETMASK => set,
                _ => return Err(Errno::EINVAL.into()),
            });
            self.offer_signals();
        }
        zero(self.store_optional(old, &[previous]))
    }

    pub(super) fn sigpending(&mut self, out: u64) -> Outcome {
        zero(self.store_words(out, &[self.pending_signals().0 & self.thread().mask.0]))
    }

    /// The old mask comes back when the call is over, or after the handler that interrupts it.
    pub(super) fn replace_mask_during_call(&mut self, address: u64) -> Result<()> {
        let [bits] = self.load_words(address)?;
        let thread = self.thread_mut();
        thread.saved_mask.get_or_insert(thread.mask);
        thread.mask = SignalSet::mask(bits);
        Ok(())
    }

    pub(super) fn sigsuspend(&mut self, mask: u64) -> Outcome {
        self.replace_mask_during_call(mask)?;
        Err(self.block(Wait::FOR_SIGNAL))
    }

    pub(super) fn sigtimedwait(&mut self, set: u64, out: u64, timeout: u64) -> Outcome {
        let ([bits], deadline) = (self.load_words(set)?, self.load_deadline(timeout, Unit::Nanoseconds)?);
        let signals = SignalSet::mask(bits);
        if let Some(info) = self.take_pending(signals) {
            self.store_optional(out, &info.words())?;
            return Ok(info.signal.number().into());
        }
        require(!self.is_past(deadline), Errno::EAGAIN)?;
        Err(self.block(Wait { signals, ..Wait::until(deadline) }))
    }

    pub(super) fn sigaltstack(&mut self, new: u64, old: u64) -> Outcome {
        let pointer = self.thread().registers[Register::Rsp];
        let previous = self.thread().alternate_stack.words(pointer);
        if let Some(words) = self.load_optional(new)? {
            self.thread_mut().alternate_stack.set(words, pointer)?;
        }
        zero(self.store_optional(old, &previous))
    }

    /// A target of zero is the caller's group, -1 every other process, and any other negative one a group.
    pub(super) fn kill(&mut self, target: i32, signal: i32) -> Outcome {
        let own = self.process();
        let targets = match target {
            1.. => vec![self.process_or_own(target)?],
            0 => self.members_of(own.group),
            -1 => self.processes.ids_where(|other| other.pid != own.pid),
            _ => self.members_of(target.wrapping_neg()),
        };
        require(!targets.is_empty(), Errno::ESRCH)?;
        let info = self.load_info(signal, Info::SI_USER, 0)?;
        zero(targets.into_iter().try_for_each(|process| info.map_or(Ok(()), |info| self.send(process, None, info))))
    }

    pub(super) fn queue_signal(&mut self, pid: i32, signal: i32, given: u64) -> Outcome {
        require(pid > 0, Errno::ESRCH)?;
        let (process, info) = (self.process_or_own(pid)?, self.load_info(signal, Info::SI_USER, given)?);
        zero(info.map_or(Ok(()), |info| self.send(process, None, info)))
    }

    pub(super) fn kill_thread(&mut self, pid: Option<i32>, tid: i32, signal: i32, given: u64) -> Outcome {
        require(pid.is_none_or(|pid| pid > 0) && tid > 0, Errno::EINVAL)?;
        let thread = self.find_thread(tid)?;
        let process = self.threads[thread].process;
        require(pid.is_none_or(|pid| pid == self.processes[process].pid), Errno::ESRCH)?;
        let info = self.load_info(signal, Info::SI_TKILL, given)?;
        zero(info.map_or(Ok(()), |info| self.send(process, Some(thread), info)))
    }

    /// What to send: the `siginfo_t` at `given`, if that is not null. Signal 0 only asks whether the target exists.
    fn load_info(&self, signal: i32, code: i32, given: u64) -> Result<Option<Info>> {
        let Some(signal) = optional_signal(signal)? else { return Ok(None) };
        Ok(Some(match self.load_optional(given)? {
            Some([_, code, sender, value]) => Info { signal, code: code as i32, details: [sender, value] },
            None => self.info_from_current(signal, code),
        }))
    }
}

/// A signal's number, or zero for none.
pub(super) fn optional_signal(number: i32) -> Result<Option<Signal>> {
    (number != 0).then(|| Signal::new(number)).transpose()
}
