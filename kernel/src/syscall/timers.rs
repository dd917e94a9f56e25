//! Calls that set timers which send signals.

use super::time::{TIMER_ABSTIME, Unit, ZERO};
use super::{require, zero};
use crate::clock::SECOND;
use crate::errno::Result;
use crate::kernel::Kernel;
use crate::signal::Info;
use crate::timers::{SignalTimer, Source, Timer};
use crate::wait::Outcome;
use crate::{Errno, Signal};

const MAX_TIMERS: i32 = 1024;

/// Those of `ITIMER_REAL`, which follows the clock, and of the two that follow processor time.
const INTERVAL_SIGNALS: [Signal; 3] = [Signal::SIGALRM, Signal::SIGVTALRM, Signal::SIGPROF];

impl Kernel {
    /// Sets `timer` from a `struct itimerspec` or `itimerval`: its interval, and then when it first fires.
    pub(super) fn wind(&mut self, timer: &mut Timer, [a, b, c, d]: [u64; 4], unit: Unit, flags: u32) -> Result<()> {
        let expiry = match flags & TIMER_ABSTIME {
            0 => unit.since(ZERO, [c, d])?.saturating_add(self.time_on(timer.source).unwrap_or(0)),
            _ => unit.since(self.origin_of(timer.source), [c, d])?,
        };
        (timer.interval, timer.expiry) = (unit.since(ZERO, [a, b])?, Some(expiry).filter(|_| [c, d] != [0, 0]));
        self.scheduler.note_timeout(timer.expiry.filter(|_| !timer.source.is_processor_time()));
        Ok(())
    }

    pub(super) fn store_setting(&mut self, out: u64, timer: Timer, unit: Unit) -> Outcome {
        // Rounded up, or a timer with under a microsecond left would look disarmed.
        let setting = timer.setting(self.time_on(timer.source).unwrap_or(0));
        let words = setting.map(|time| unit.words(time.saturating_add(unit as u64 - 1)));
        zero(self.store_optional(out, words.as_flattened()))
    }

    /// Sets one of the three timers that every process has. Returns it as it was.
    fn set_interval_timer(&mut self, which: i32, setting: Option<[u64; 4]>) -> Result<Timer> {
        let signal = *INTERVAL_SIGNALS.get(which as usize).ok_or(Errno::EINVAL)?;
        let source = if signal == Signal::SIGALRM { Source::Uptime } else { Source::Process(self.process().pid) };
        let previous = self.process().timers.0.get(&!which).map_or(Timer::new(source), |entry| entry.timer);
        if let Some(setting) = setting {
            let mut timer = previous;
            self.wind(&mut timer, setting, Unit::Microseconds, 0)?;
            let entry = SignalTimer { timer, info: Some(Info::from_kernel(signal)), thread: None, overruns: 0 };
            match timer.expiry {
                Some(_) => self.process_mut().timers.0.insert(!which, entry),
                None => self.process_mut().timers.0.remove(&!which),
            };
        }
        Ok(previous)
    }

    /// Returns the seconds that the previous alarm had left.
    pub(super) fn alarm(&mut self, seconds: u32) -> Outcome {
        let [_, left] = self.set_interval_timer(0, Some([0, 0, seconds.into(), 0]))?.setting(self.clock.now());
        Ok((left.saturating_add(SECOND / 2) / SECOND).max(u64::from(left > 0)))
    }

    pub(super) fn interval_timer(&mut self, which: i32, new: u64, old: u64) -> Outcome {
        let previous = self.set_interval_timer(which, self.load_optional(new)?)?;
        self.store_setting(old, previous, Unit::Microseconds)
    }

    /// `event` points to a `struct sigevent`: a value, a signal and how to notify, and a thread.
    pub(super) fn create_timer(&mut self, clock: i32, event: u64, out: u64) -> Outcome {
        const SIGEV_SIGNAL: u64 = 0;
        const SIGEV_NONE: u64 = 1;
        const SIGEV_THREAD: u64 = 2;
        const SIGEV_THREAD_ID: u64 = 4;
        let timer = Timer::new(self.clock_source(clock)?);
        let id = (0..MAX_TIMERS).find(|id| !self.process().timers.0.contains_key(id)).ok_or(Errno::EAGAIN)?;
        let [value, how, tid] = self.load_optional(event)?.unwrap_or([id as u64, Signal::SIGALRM.number().into(), 0]);
        let (signal, thread) = match how >> 32 {
            SIGEV_NONE => (None, None),
            SIGEV_SIGNAL | SIGEV_THREAD => (Some(Signal::new(how as i32)?), None),
            SIGEV_THREAD_ID if self.process_or_own(tid as i32) == Ok(self.thread().process) => {
                (Some(Signal::new(how as i32)?), Some(tid as i32))
            }
            _ => return Err(Errno::EINVAL.into()),
        };
        let info = signal.map(|signal| Info { signal, code: Info::SI_TIMER, details: [id as u64, value] });
        self.store_bytes(out, &id.to_le_bytes())?;
        self.process_mut().timers.0.insert(id, SignalTimer { timer, info, thread, overruns: 0 });
        Ok(0)
    }

    pub(super) fn timer(&mut self, id: i32) -> Result<&mut SignalTimer> {
        self.process_mut().timers.0.get_mut(&id).filter(|_| id >= 0).ok_or(Errno::EINVAL)
    }

    pub(super) fn set_timer(&mut self, id: i32, flags: u32, new: u64, old: u64) -> Outcome {
        require(new != 0, Errno::EINVAL)?;
        let previous = self.timer(id)?.timer;
        let mut timer = previous;
        self.wind(&mut timer, self.load_words(new)?, Unit::Nanoseconds, flags)?;
        self.timer(id)?.timer = timer;
        self.store_setting(old, previous, Unit::Nanoseconds)
    }

    pub(super) fn get_timer(&mut self, id: i32, out: u64) -> Outcome {
        let timer = self.timer(id)?.timer;
        self.store_setting(out, timer, Unit::Nanoseconds)
    }

    pub(super) fn delete_timer(&mut self, id: i32) -> Outcome {
        self.timer(id)?;
        self.process_mut().timers.0.remove(&id);
        Ok(0)
    }
}
