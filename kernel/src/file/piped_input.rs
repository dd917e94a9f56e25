//! Standard input when it is a pipe.
//!
//! A run must not depend on how the other side happened to split its writes. So a read takes exactly one line, or less
//! if that is all that was asked for or all that there is, and the guest's time stands still while it waits. So do all
//! its threads. They get to finish what they can first, since the other side may be waiting for their answer.
//!
//! But a pipe can stay idle for good, while the guest has a timeout or other work. Once input has really been late,
//! it is timed, like a terminal's: the guest's clock goes on, and the guest gets whatever has come.

use std::collections::VecDeque;

use super::console::FOR_INPUT;
use super::events;
use super::flags::O_NONBLOCK;
use crate::Config;
use crate::clock::SECOND;
use crate::host::{Reply, Request, ask};
use crate::kernel::Kernel;
use crate::process::Thread;
use crate::table::Id;
use crate::wait::{Outcome, Wait};

/// How long a line `poll` waits for.
const POLLED_LINE: usize = 4096;

/// How long a reader waits for the other threads to fall asleep. Some never do, so each time that it gives up it is
/// half as patient, and below the minimum it does not wait at all.
const PATIENCE: u64 = SECOND;
const LEAST_PATIENCE: u64 = SECOND / 50;

/// Runtimes such as Go's take short sleeps while they hand work from thread to thread, so a reader waits out those
/// that end this soon after it began. This too is halved for threads that go on doing that.
const SLEEP_ALLOWED: u64 = SECOND / 8;

/// Input is not late until it has held up other work for this much real time in all.
const DELAY_ALLOWED: u64 = SECOND / 4;
/// A shorter wait than this is only the writer keeping pace, and does not count.
const SHORTEST_DELAY: u64 = SECOND / 1000;

#[derive(Clone, Copy, PartialEq)]
enum Timing {
    /// The guest's time stands still for as long as input takes.
    Never,
    /// The same, until input is late.
    OnceLate,
    /// The guest's time goes on.
    Timed,
}

#[derive(Clone)]
pub(super) struct PipedInput {
    timing: Timing,
    /// The real time for which input has held up other work.
    delay: u64,
    /// What has come from the host and not yet gone to the guest.
    unread: VecDeque<u8>,
    has_ended: bool,
    /// Whether the guest has seen a part of the next line, or the end of the input, so that other threads need no turn.
    is_line_begun: bool,
    /// Whether `poll` has waited for the next line.
    is_line_polled: bool,
    patience: u64,
    sleep_allowed: u64,
}

impl PipedInput {
    pub fn new(config: &Config) -> PipedInput {
        PipedInput {
            timing: match config {
                Config { live: true, .. } => Timing::Timed,
                _ if config.is_pinned() => Timing::Never,
                _ => Timing::OnceLate,
            },
            delay: 0,
            unread: VecDeque::new(),
            has_ended: false,
            is_line_begun: false,
            is_line_polled: false,
            patience: PATIENCE,
            sleep_allowed: SLEEP_ALLOWED,
        }
    }

    pub fn is_timed(&self) -> bool {
        self.timing == Timing::Timed
    }

    pub fn is_line_begun(&self) -> bool {
        self.is_line_begun
    }

    fn events(&self) -> u16 {
        let is_empty = self.unread.is_empty();
        events::those([(events::READABLE, !is_empty), (events::HUNG_UP, is_empty && self.has_ended)])
    }
}

impl Kernel {
    pub(super) fn read_piped(&mut self, length: usize, flags: u32) -> Outcome<Vec<u8>> {
        let count = if self.console.piped.is_timed() {
            self.take_arrived(length)?.ok_or_else(|| self.block_file(flags, FOR_INPUT))?
        } else if self.may_await_input() {
            self.await_line(length, (flags & O_NONBLOCK != 0).then_some(self.clock.now()))?
        } else {
            return Err(self.block(FOR_INPUT));
        };
        let piped = &mut self.console.piped;
        let bytes: Vec<u8> = piped.unread.drain(..count).collect();
        piped.is_line_begun = !bytes.ends_with(b"\n");
        piped.is_line_polled = false;
        Ok(bytes)
    }

    /// Unless it is timed, input shows only once [`poll_line`](Self::poll_line) has waited for it.
    pub(super) fn piped_events(&mut self, wait: &mut Wait) -> Outcome<u16> {
        if self.console.piped.is_timed() {
            self.take_arrived(POLLED_LINE)?;
        } else if self.console.piped.is_line_polled {
            return Ok(self.console.piped.events());
        }
        wait.input = true;
        Ok(if self.console.piped.is_timed() { self.console.piped.events() } else { 0 })
    }

    /// Waits for the next line on behalf of a `poll` that would otherwise return at `deadline`.
    pub(super) fn poll_line(&mut self, deadline: Option<u64>) -> Outcome<()> {
        self.await_line(POLLED_LINE, deadline)?;
        self.console.piped.is_line_begun = true;
        self.console.piped.is_line_polled = true;
        Ok(())
    }

    pub(super) fn waiting_piped(&mut self) -> Outcome<usize> {
        match self.console.piped.is_timed() {
            true => Ok(self.take_arrived(POLLED_LINE)?.unwrap_or(0)),
            false => self.await_line(POLLED_LINE, Some(self.clock.now())),
        }
    }

    /// Whether the current call may stop the machine until a line comes.
    pub(super) fn may_await_input(&self) -> bool {
        let is_alone = !self.scheduler.has_others_ready() && self.scheduler.asleep.is_empty();
        let is_due = is_alone || self.thread().call.has_input_turn || self.console.piped.patience < LEAST_PATIENCE;
        self.console.piped.is_line_begun || is_due && self.first_exit.is_none()
    }

    fn first_reader(&self) -> Option<Id<Thread>> {
        self.scheduler.asleep.iter().copied().find(|&thread| self.wait_of(thread).is_some_and(|wait| wait.input))
    }

    /// All threads are asleep, and one of them wants input.
    pub fn serve_idle_reader(&mut self) {
        let started = self.first_reader().map_or(0, |reader| self.threads[reader].call.started);
        let wake_up = self.next_wake_up();
        let piped = &mut self.console.piped;
        piped.patience = PATIENCE;
        match wake_up {
            Some(time) if time <= started + piped.sleep_allowed => return self.clock.skip_to(time),
            Some(time) if time <= self.clock.now() + piped.sleep_allowed => piped.sleep_allowed /= 2,
            _ => {}
        }
        self.give_input_turn();
    }

    /// Wakes the thread that has waited longest to read.
    fn give_input_turn(&mut self) {
        if let Some(reader) = self.first_reader() {
            self.threads[reader].call.has_input_turn = true;
            self.wake_if(|thread| thread.call.has_input_turn);
        }
    }

    pub fn serve_starved_reader(&mut self) {
        let patience = self.console.piped.patience;
        let deadline = self.first_reader().map(|reader| self.threads[reader].call.started + patience);
        if self.is_past(deadline) && !self.console.is_known_to_be_timed() {
            self.console.piped.patience /= 2;
            self.give_input_turn();
        }
    }

    /// How many bytes, up to `limit`, can be read without waiting. `None` if a read would have to wait.
    fn take_arrived(&mut self, limit: usize) -> Outcome<Option<usize>> {
        if self.console.piped.events() == 0 && self.has_input_arrived()? {
            self.receive_input(limit)?;
        }
        let piped = &self.console.piped;
        Ok((piped.events() != 0).then_some(piped.unread.len().min(limit)))
    }

    /// Waits for a newline, `limit` bytes or the end of the input, and returns how many bytes that is. The call itself
    /// has something else to do at `deadline`.
    fn await_line(&mut self, limit: usize, deadline: Option<u64>) -> Outcome<usize> {
        let mut searched = 0;
        loop {
            let PipedInput { unread, has_ended, .. } = &self.console.piped;
            let available = unread.len().min(limit);
            if let Some(index) = unread.range(searched..available).position(|&byte| byte == b'\n') {
                return Ok(searched + index + 1);
            }
            if available == limit || *has_ended {
                return Ok(available);
            }
            searched = available;
            if let Some(due) = self.next_work(deadline).filter(|_| self.console.piped.timing == Timing::OnceLate) {
                self.await_input_until_late(due)?;
            }
            self.receive_input(limit - available)?;
        }
    }

    /// When the machine would have something to do if no input came.
    fn next_work(&self, deadline: Option<u64>) -> Option<u64> {
        let mut waits = self.scheduler.asleep.iter().filter_map(|&thread| self.wait_of(thread));
        if self.scheduler.has_others_ready() || waits.any(|wait| wait.network) {
            return Some(self.clock.now());
        }
        [deadline, self.next_wake_up(), self.next_alarm()].into_iter().flatten().min()
    }

    /// Returns once there is input. If it is too late for the work that is `due`, the call starts again, timed.
    fn await_input_until_late(&mut self, due: u64) -> Outcome<()> {
        let spare = due.saturating_sub(self.clock.now());
        let allowed = spare.max(DELAY_ALLOWED).saturating_sub(self.console.piped.delay);
        let request = Request::Wait { input: true, sockets: &[], nanoseconds: Some(allowed) };
        let (has_come, waited) = ask!(self.host, request, Reply::Woken { input, waited } => (input, waited))?;
        self.console.piped.delay += if waited < SHORTEST_DELAY { 0 } else { waited };
        if has_come {
            return Ok(());
        }
        // If the time is not up, a signal has come instead.
        if waited == allowed {
            self.console.piped.timing = Timing::Timed;
            self.clues.input_was_late = true;
            self.clock.skip_to(self.clock.now() + waited.min(spare));
        }
        self.look_outside();
        Err(self.block(Wait::BRIEFLY))
    }

    /// Never takes more than `limit` bytes: the rest may be meant for whoever reads the stream after mini64.
    fn receive_input(&mut self, limit: usize) -> Outcome<()> {
        let bytes = self.ask_interruptibly(|host| host.bytes(Request::ReadInput(limit)))?;
        self.console.piped.has_ended = bytes.is_empty();
        self.console.piped.unread.extend(&*bytes);
        self.reload_public_lengths();
        Ok(())
    }
}
