//! Which thread runs next. All of them share one host thread, and take turns at exact instruction counts.
//!
//! By default the turns are long and go round in order. With a seed, their order and length come from a generator,
//! so each seed is one of the interleavings that a real computer could produce, and is the same every time.

use std::collections::VecDeque;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::kernel::Kernel;
use crate::process::{State, Thread};
use crate::table::Id;
use crate::wait::{Channel, Wait};

/// A turn without a seed is about 4 ms of the guest's time, as on Linux.
pub(crate) const TURN: u64 = 1 << 22;
/// Its length varies by this much, or a thread in a regular loop could hold a lock every time that it is switched out.
const VARIATION: u64 = TURN / 4;

/// What happens outside is noticed only at exact points of the run, so that a replay meets it at the same ones.
const INSTRUCTIONS_BETWEEN_LOOKS: u64 = 1 << 24;
/// With the real clock, timers too fire only at those points.
const INSTRUCTIONS_BETWEEN_LIVE_LOOKS: u64 = 1 << 19;

#[derive(Clone, Default)]
pub(crate) struct Scheduler {
    ready: VecDeque<Id<Thread>>,
    /// In the order in which they fell asleep.
    pub asleep: Vec<Id<Thread>>,
    /// The instruction count at which the current thread gives way, if another is ready.
    turn_end: u64,
    /// No sleep ends and no timer fires before this time.
    next_timeout: u64,
    /// The instruction count at which the host is next asked what has happened.
    next_look: u64,
    /// The id of the thread that was last chosen to run, and the instruction count at which it took over.
    pub last_switch: (i32, u64),
    /// Zero for the default schedule.
    seed: u64,
    draws: u64,
}

impl Scheduler {
    pub fn new(seed: u64) -> Scheduler {
        Scheduler { seed, ..Scheduler::default() }
    }

    pub fn has_others_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Ends the current thread's turn.
    pub fn give_way(&mut self) {
        self.turn_end = 0;
    }

    /// Real threads are most often switched in the kernel, where they tend to hold no locks. So in the second half
    /// of a turn any system call ends it, and with a seed each has a good chance to.
    pub fn note_system_call(&mut self, instructions: u64) {
        if self.has_others_ready()
            && if self.seed == 0 { instructions + TURN / 2 >= self.turn_end } else { self.draw(4) == 0 }
        {
            self.give_way();
        }
    }

    pub fn note_timeout(&mut self, time: Option<u64>) {
        self.next_timeout = self.next_timeout.min(time.unwrap_or(u64::MAX));
    }

    pub fn forget(&mut self, thread: Id<Thread>) {
        self.ready.retain(|&other| other != thread);
        self.asleep.retain(|&other| other != thread);
    }

    fn draw(&mut self, limit: u64) -> u64 {
        self.draws += 1;
        xxh3_64_with_seed(&self.draws.to_le_bytes(), self.seed) % limit
    }

    /// Some races need a switch within a few instructions and others a long undisturbed run, so each power of two
    /// is as likely a length as the next, up to a bound that differs from seed to seed.
    fn start_turn(&mut self, instructions: u64) {
        let length = if self.seed == 0 {
            TURN - self.draw(VARIATION)
        } else {
            let bits = 3 + self.draw(8 + self.seed % 12);
            1 + self.draw(1 << bits)
        };
        self.turn_end = instructions + length;
    }

    fn take_next(&mut self) -> Option<Id<Thread>> {
        let index = if self.seed == 0 || self.ready.len() < 2 { 0 } else { self.draw(self.ready.len() as u64) };
        self.ready.remove(index as usize)
    }
}

impl Kernel {
    /// Does all that is due before the next instruction, and leaves a thread current that can execute it.
    pub fn schedule(&mut self) {
        while self.ending.is_none() && self.host.failure().is_none() {
            self.collect_events();
            if self.thread().state == State::Running && self.prepare_thread() {
                if !self.scheduler.has_others_ready() || self.clock.instructions < self.scheduler.turn_end {
                    if self.scheduler.last_switch.0 != self.thread().tid {
                        self.scheduler.last_switch = (self.thread().tid, self.clock.instructions);
                    }
                    return;
                }
                self.make_ready(self.current);
            }
            if self.thread().state == State::Exited {
                self.bury_thread();
            }
            match self.scheduler.take_next() {
                _ if self.ending.is_some() => {}
                Some(next) => {
                    self.current = next;
                    self.thread_mut().state = State::Running;
                    self.scheduler.start_turn(self.clock.instructions);
                }
                None => self.idle(),
            }
        }
    }

    /// How many instructions the current thread may execute before [`schedule`](Self::schedule) has work again.
    pub fn instructions_allowed(&self) -> u64 {
        let Scheduler { turn_end, next_look, next_timeout, .. } = self.scheduler;
        let end = if self.scheduler.has_others_ready() { turn_end.min(next_look) } else { next_look };
        let timeout = if self.clock.is_real() { u64::MAX } else { next_timeout.saturating_sub(self.clock.now()) };
        end.saturating_sub(self.clock.instructions).min(timeout).min(self.processor_time_left())
    }

    /// Retries the current thread's call and acts on its signals. Returns whether it can then run.
    fn prepare_thread(&mut self) -> bool {
        let is_active = |kernel: &Kernel| kernel.thread().state == State::Running && !kernel.process().is_stopped;
        self.take_default_actions();
        if self.thread().call.blocked.is_some() && std::mem::take(&mut self.thread_mut().is_woken) && is_active(self) {
            self.attempt_call();
            self.take_default_actions();
        }
        if self.thread().call.blocked.is_none() && is_active(self) {
            self.deliver_signals();
        }
        if self.thread().call.blocked.is_none() && is_active(self) {
            return true;
        }
        if self.thread().state == State::Running {
            self.thread_mut().state = State::Asleep;
            self.scheduler.asleep.push(self.current);
            self.scheduler.note_timeout(self.wait_of(self.current).and_then(|wait| wait.until));
        }
        false
    }

    /// What a thread waits for. One that is stopped waits for nothing but `SIGCONT`.
    pub fn wait_of(&self, thread: Id<Thread>) -> Option<Wait> {
        let thread = &self.threads[thread];
        thread.call.blocked.filter(|_| !self.processes[thread.process].is_stopped)
    }

    pub fn make_ready(&mut self, thread: Id<Thread>) {
        // A thread that was alone has had no turn to use up.
        if !self.scheduler.has_others_ready() {
            self.scheduler.start_turn(self.clock.instructions);
        }
        let woken = &mut self.threads[thread];
        (woken.state, woken.is_woken) = (State::Ready, true);
        self.scheduler.ready.push_back(thread);
    }

    /// Wakes the sleeping threads that are `chosen`.
    pub fn wake_if(&mut self, chosen: impl Fn(&Thread) -> bool) {
        let woken: Vec<_> = self.scheduler.asleep.extract_if(.., |id| chosen(&self.threads[*id])).collect();
        woken.into_iter().for_each(|thread| self.make_ready(thread));
    }

    pub fn wake_waiting(&mut self, chosen: impl Fn(&Wait) -> bool) {
        self.wake_if(|thread| thread.call.blocked.as_ref().is_some_and(&chosen));
    }

    /// Tells whoever waits on `channel` that some of `poll`'s `events` may now hold.
    pub fn notify(&mut self, channel: Channel, events: u16) {
        self.epolls.values_mut().for_each(|epoll| epoll.note_edge(channel, events));
        self.wake_waiting(|wait| wait.channel == channel || wait.channel == Channel::Any);
    }

    fn collect_events(&mut self) {
        if self.clock.instructions >= self.scheduler.next_look {
            let gap = if self.clock.is_real() { INSTRUCTIONS_BETWEEN_LIVE_LOOKS } else { INSTRUCTIONS_BETWEEN_LOOKS };
            self.scheduler.next_look = self.clock.instructions + gap;
            self.look_outside();
            self.serve_starved_reader();
            self.enforce_processor_limit();
        }
        self.fire_timers(self.thread().process);
        let now = self.clock.now();
        if now >= self.scheduler.next_timeout {
            self.processes.ids().into_iter().for_each(|process| self.fire_timers(process));
            self.wake_waiting(|wait| wait.until.is_some_and(|time| time <= now));
            let timers = self.processes.values().flat_map(|process| process.timers.expiries());
            self.scheduler.next_timeout =
                timers.map(|(time, _)| time).chain(self.next_wake_up()).min().unwrap_or(u64::MAX);
            if let Some(grace_end) = self.grace_end() {
                self.scheduler.note_timeout(Some(grace_end));
                if now >= grace_end {
                    self.end_with_first_process();
                }
            }
        }
    }

    /// When the first of the sleeps ends.
    pub fn next_wake_up(&self) -> Option<u64> {
        self.scheduler.asleep.iter().filter_map(|&thread| self.wait_of(thread)?.until).min()
    }
}
