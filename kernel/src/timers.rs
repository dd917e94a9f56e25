//! Timers: those of `alarm`, `setitimer` and `timer_create`, which send signals, and the core of a `timerfd`.

use std::collections::BTreeMap;

use crate::Signal;
use crate::kernel::Kernel;
use crate::memory::pair;
use crate::process::Process;
use crate::signal::Info;
use crate::table::Id;

/// What a clock counts.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Source {
    /// The machine's time, shown as a date.
    Date,
    /// The machine's time, shown from zero.
    Uptime,
    /// The instructions of the process with this id.
    Process(i32),
    /// The instructions of the thread with this id.
    Thread(i32),
}

impl Source {
    pub fn is_processor_time(self) -> bool {
        matches!(self, Source::Process(_) | Source::Thread(_))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Timer {
    pub source: Source,
    /// When it fires next, if it is armed.
    pub expiry: Option<u64>,
    pub interval: u64,
}

impl Timer {
    pub fn new(source: Source) -> Timer {
        Timer { source, expiry: None, interval: 0 }
    }

    /// Its interval, and the time until it fires, which is zero if it will not.
    pub fn setting(mut self, now: u64) -> [u64; 2] {
        self.expire(now);
        [self.interval, self.expiry.map_or(0, |expiry| expiry - now)]
    }

    /// How often it has fired since the last call. It is wound up again for the first period that is still to come.
    pub fn expire(&mut self, now: u64) -> u64 {
        let Some(late) = self.expiry.and_then(|expiry| now.checked_sub(expiry)) else { return 0 };
        self.expiry =
            late.checked_rem(self.interval).map(|into_period| now.saturating_add(self.interval - into_period));
        1 + late.checked_div(self.interval).unwrap_or(0)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct SignalTimer {
    pub timer: Timer,
    /// What it sends, if anything.
    pub info: Option<Info>,
    /// The thread that it is for, if not the whole process.
    pub thread: Option<i32>,
    /// How many periods passed unsignalled while its latest signal was pending.
    pub overruns: u32,
}

/// A process's timers, by id. The three of `setitimer` have negative ones.
#[derive(Clone, Default)]
pub(crate) struct Timers(pub BTreeMap<i32, SignalTimer>);

impl Timers {
    /// When those that follow the machine's time will fire, and with what signal.
    pub fn expiries(&self) -> impl Iterator<Item = (u64, Signal)> {
        let timers = self.0.values().filter(|entry| !entry.timer.source.is_processor_time());
        timers.filter_map(|entry| Some((entry.timer.expiry?, entry.info?.signal)))
    }
}

impl Kernel {
    /// The nanoseconds that a clock has counted. That of a thread or process stops existing with it.
    pub fn time_on(&self, source: Source) -> Option<u64> {
        match source {
            Source::Date | Source::Uptime => Some(self.clock.now()),
            Source::Process(pid) => self.find_process(pid).ok().map(|id| self.processes[id].time),
            Source::Thread(tid) => self.find_thread(tid).ok().map(|id| self.threads[id].time),
        }
    }

    /// How many instructions the current process may execute before one of its processor-time timers could fire.
    pub fn processor_time_left(&self) -> u64 {
        let timers = self.process().timers.0.values().filter(|entry| entry.info.is_some());
        let running = [Source::Process(self.process().pid), Source::Thread(self.thread().tid)];
        let counting = timers.map(|entry| entry.timer).filter(|timer| running.contains(&timer.source));
        let left = counting.filter_map(|timer| Some(timer.expiry?.saturating_sub(self.time_on(timer.source)?)));
        left.min().unwrap_or(u64::MAX)
    }

    /// When the first timer fires whose signal would make any difference.
    pub fn next_alarm(&self) -> Option<u64> {
        let alarms = self.processes.values().flat_map(|process| {
            let threads = || self.threads.values().filter(|thread| self.processes[thread.process].pid == process.pid);
            process.timers.expiries().filter(move |&(_, signal)| {
                let is_pending = threads().any(|thread| thread.pending.set().contains(signal));
                let is_kept = !process.actions[signal.index()].ignores(signal)
                    || threads().all(|thread| thread.mask.contains(signal));
                is_kept && !is_pending && !process.pending.set().contains(signal)
            })
        });
        alarms.map(|(time, _)| time).min()
    }

    /// Sends the signals of the timers whose time has come.
    pub fn fire_timers(&mut self, process: Id<Process>) {
        let is_due = |entry: &SignalTimer| {
            let Timer { source, expiry, .. } = entry.timer;
            entry.info.is_some() && expiry.is_some() && expiry <= self.time_on(source)
        };
        let timers = self.processes[process].timers.0.iter();
        let due: Vec<_> = timers.filter(|(_, entry)| is_due(entry)).map(|(&id, &entry)| (id, entry)).collect();
        for (id, mut entry) in due {
            let count = entry.timer.expire(self.time_on(entry.timer.source).unwrap_or(0));
            self.signal_expiry(process, &mut entry, count.min(i32::MAX as u64) as u32);
            self.processes[process].timers.0.insert(id, entry);
        }
    }

    /// A POSIX timer has at most one signal pending, which counts the further periods as overruns.
    fn signal_expiry(&mut self, process: Id<Process>, entry: &mut SignalTimer, count: u32) {
        let Some(mut info) = entry.info else { return };
        let thread = match entry.thread.map(|tid| self.find_thread(tid)) {
            Some(Err(_)) => {
                entry.info = None;
                return;
            }
            Some(Ok(thread)) => Some(thread),
            // A profiler wants to interrupt the thread that used the time.
            None if entry.timer.source.is_processor_time() && self.thread().process == process => {
                Some(self.current).filter(|_| !self.thread().mask.contains(info.signal))
            }
            None => None,
        };
        if info.code == Info::SI_TIMER {
            let id = info.details[0] as u32;
            let pending = match thread {
                Some(thread) => &mut self.threads[thread].pending,
                None => &mut self.processes[process].pending,
            };
            let earlier = pending.take_from_timer(id).map(|_| entry.overruns.saturating_add(1));
            entry.overruns = earlier.unwrap_or(0).saturating_add(count - 1).min(i32::MAX as u32);
            info.details[0] = pair(id, entry.overruns);
        }
        // If the queue of signals is full, this period goes unsignalled.
        let _ = self.send(process, thread, info);
    }
}
