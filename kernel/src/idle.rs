//! What happens when no thread can run: the clock jumps, the host is waited for, or the machine is deadlocked.

use crate::clock::{Clock, SECOND};
use crate::host::{Reply, Request, Stream, ask};
use crate::kernel::Kernel;
use crate::process::{FIRST_PID, Thread};
use crate::table::Id;
use crate::wait::{Channel, Wait};
use crate::{Ending, Printable, Signal};

/// How much real time a sleep takes at most, if it is only so that other programs on the host can get on.
const LONGEST_COURTESY: u64 = SECOND;
/// How often a futex is looked at, if another program may change it. That program's wake-up call cannot reach us.
const FUTEX_POLL_INTERVAL: u64 = SECOND / 1000;

impl Kernel {
    pub fn idle(&mut self) {
        // Someone at a terminal expects a sleep to take time, and can end one that is endless.
        let is_watched = self.is_terminal(Stream::Input) || self.is_terminal(Stream::Output);
        if self.processes[self.first].is_stopped && (is_watched || self.console.was_told_to_stop) {
            return self.suspend();
        }
        let waits: Vec<Wait> = self.scheduler.asleep.iter().filter_map(|&thread| self.wait_of(thread)).collect();
        let is_lingering = self.first_exit.is_some();
        let input = !is_lingering && waits.iter().any(|wait| wait.input);
        if input && !self.is_input_timed() {
            return self.serve_idle_reader();
        }
        let deadline = self.next_wake_up().into_iter().chain(self.next_alarm()).min();
        let deadline = deadline.filter(|&time| time < Clock::END_OF_TIME);
        let network = waits.iter().any(|wait| wait.network);
        let is_heeded = if is_lingering { is_watched && self.is_output_awaited() } else { is_watched || input };
        let takes_time = is_heeded || self.has_network;
        if let Some(time) = deadline.filter(|_| !takes_time) {
            self.excuse_sleep(time);
        }
        match deadline {
            _ if is_lingering && (deadline.is_none() || self.grace_end() < deadline) => self.end_with_first_process(),
            Some(time) if time <= self.clock.now() => {}
            _ if self.has_public_futex_waiter() => self.poll_public_futexes(input, deadline),
            Some(time) if !takes_time => self.jump_to(time),
            None if !(input || network || self.awaits_signal(is_watched)) => self.end_in_deadlock(),
            _ => self.wait_for_host(input, deadline),
        }
    }

    /// A guest that shares a file with other programs may be sleeping to let them have it, as a database does until
    /// its timeout. That would be no use if the sleep took no real time.
    fn jump_to(&mut self, time: u64) {
        if self.has_met_lock || self.has_public_mapping() {
            let nanoseconds = Some((time - self.clock.now()).min(LONGEST_COURTESY));
            // If the host cannot wait, the clock jumps all the same.
            let _ = self.host.perform(Request::Wait { input: false, sockets: &[], nanoseconds });
            self.reload_public_lengths();
            self.clock.skip_to(time);
            return self.look_outside();
        }
        self.clock.skip_to(time);
    }

    fn poll_public_futexes(&mut self, input: bool, deadline: Option<u64>) {
        if !self.wake_changed_public_futexes() {
            let next_look = self.clock.now() + FUTEX_POLL_INTERVAL;
            self.wait_for_host(input, Some(deadline.map_or(next_look, |time| time.min(next_look))));
        }
    }

    fn wait_for_host(&mut self, input: bool, deadline: Option<u64>) {
        self.read_real_clock();
        let nanoseconds = deadline.map(|time| time.saturating_sub(self.clock.now()));
        let request = Request::Wait { input, sockets: &self.awaited_sockets, nanoseconds };
        let Ok(waited) = ask!(self.host, request, Reply::Woken { waited, .. } => waited) else {
            return self.end_in_deadlock();
        };
        // How long someone took to type shows only if the guest set a timeout.
        let most = nanoseconds.unwrap_or(if self.has_network { u64::MAX } else { 0 });
        self.clock.skip_to(self.clock.now() + waited.min(most));
        self.reload_public_lengths();
        self.look_outside();
    }

    /// Takes the signals sent to mini64, and lets the threads that wait for the host try again.
    pub fn look_outside(&mut self) {
        self.read_real_clock();
        for signal in ask!(self.host, Request::TakeSignals, Reply::Signals(signals) => signals).unwrap_or_default() {
            self.take_outside_signal(signal);
        }
        self.awaited_sockets.clear();
        self.wake_changed_public_futexes();
        let is_typed = self.console.is_known_to_be_timed();
        self.wake_waiting(|wait| wait.network || wait.input && is_typed);
    }

    pub fn read_real_clock(&mut self) {
        if self.clock.is_real()
            && let Ok(date) = self.host.now()
        {
            self.clock.follow(date);
        }
    }

    /// Whether the guest seems to be waiting on purpose, for a signal from outside. Nearly every program can be
    /// interrupted, so a handler alone does not show that.
    fn awaits_signal(&self, is_watched: bool) -> bool {
        let sleepers = || self.scheduler.asleep.iter().filter_map(|&id| Some((&self.threads[id], self.wait_of(id)?)));
        let is_alone = self.scheduler.asleep.len() == 1;
        let expects_signal = |thread: &Thread, wait: &Wait| {
            let actions = &self.processes[thread.process].actions;
            let is_caught = |signal: &Signal| wait.signals.contains(*signal) || actions[signal.index()].has_handler();
            let mut caught = Signal::FROM_OUTSIDE.into_iter().filter(is_caught);
            match wait.channel {
                Channel::Futex(_) => false,
                _ if !wait.restarts || wait.signals.0 != 0 => is_watched || caught.next().is_some(),
                // It may be reading a pipe that its handler writes to.
                _ => is_alone && caught.any(|signal| signal != Signal::SIGINT),
            }
        };
        let is_content = |process| {
            sleepers().any(|(thread, wait)| {
                thread.process == process
                    && (expects_signal(thread, &wait) || !is_alone && matches!(wait.channel, Channel::Children(_)))
            })
        };
        // Under a shell with job control, Ctrl-C ends just the job that is stuck.
        let has_jobs = self.terminals[self.console.terminal].foreground != self.processes[self.first].group;
        is_watched && has_jobs || self.scheduler.asleep.iter().all(|&thread| is_content(self.threads[thread].process))
    }

    fn end_in_deadlock(&mut self) {
        let mut sleepers = self.scheduler.asleep.clone();
        sleepers.sort_by_key(|&thread| self.threads[thread].tid);
        self.clues.waiters = sleepers.iter().map(|&thread| self.describe_wait(thread)).collect();
        self.current = sleepers.first().copied().unwrap_or(self.current);
        let is_stopped = self.wait_of(self.current).is_none();
        self.end(Ending::Deadlocked(if is_stopped { "a stopped state".into() } else { self.thread().call_name() }));
    }

    fn describe_wait(&self, id: Id<Thread>) -> String {
        let thread = &self.threads[id];
        let (pid, name) = (self.processes[thread.process].pid, Printable(&thread.name));
        let who = if thread.tid == pid { String::new() } else { format!("thread {} of ", thread.tid) };
        let Some(wait) = self.wait_of(id) else { return format!("{who}process {pid} ({name}) is stopped") };
        let what = match wait.channel {
            Channel::Nothing => "a signal".into(),
            Channel::Any => "any of its files".into(),
            Channel::Children(_) => {
                let children = self.processes.values().filter(|child| child.parent == pid && child.pid != FIRST_PID);
                listed("its child", children.map(|child| child.pid))
            }
            Channel::Futex(address) => self.describe_futex(thread, address),
            Channel::FileLocks => "a file lock".into(),
            Channel::Pipe(_) => format!("a pipe{}", self.other_holders(pid, wait.channel)),
            Channel::Socket(_) => "a socket".into(),
            Channel::Terminal(_) => "a terminal".into(),
            Channel::File(_) => "an event".into(),
        };
        let (call, rip) = (thread.call_name(), thread.registers.rip);
        format!("{who}process {pid} ({name}) waits in {call} at {rip:#x} for {what}")
    }

    /// The kernel does not know what a futex stands for, but C libraries leave thread ids in and beside it.
    fn describe_futex(&self, waiter: &Thread, address: u64) -> String {
        const GLIBC_MUTEX_OWNER: u64 = 8;
        let space = &self.memories[self.processes[waiter.process].memory].space;
        let thread_in = |address| {
            let mut word = [0; 4];
            space.read(address, &mut word).ok()?;
            let tid = i32::from_le_bytes(word);
            self.threads.values().find(|other| other.process == waiter.process && other.tid == tid)
        };
        match (thread_in(address), thread_in(address.wrapping_add(GLIBC_MUTEX_OWNER))) {
            (Some(other), _) if other.id_to_clear == address => format!("thread {} to end", other.tid),
            (_, Some(owner)) => format!("the lock at {address:#x}, which thread {} holds", owner.tid),
            _ => format!("the futex at {address:#x}"),
        }
    }

    fn other_holders(&self, pid: i32, channel: Channel) -> String {
        let mut holders = self
            .processes
            .values()
            .filter(|other| {
                other.pid != pid && other.descriptors.iter().any(|(_, file)| self.channel_of(file) == channel)
            })
            .map(|other| other.pid)
            .peekable();
        if holders.peek().is_some() { listed(" that it shares with process", holders) } else { String::new() }
    }
}

fn listed(introduction: &str, ids: impl Iterator<Item = i32>) -> String {
    format!("{introduction} {}", ids.map(|id| id.to_string()).collect::<Vec<_>>().join(" or "))
}
