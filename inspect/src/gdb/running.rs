//! Runs the guest in either direction, as gdb has asked, and says why it stopped.

use std::ops::Range;

use gdbstub::common::{Signal, Tid};
use gdbstub::stub::MultiThreadStopReason;
use gdbstub::target::ext::base::multithread::{
    self, MultiThreadRangeStepping, MultiThreadResume, MultiThreadSchedulerLocking, MultiThreadSingleStep,
};
use gdbstub::target::ext::base::reverse_exec::{
    ReplayLogPosition, ReverseCont, ReverseContOps, ReverseStep, ReverseStepOps,
};
use mini64_kernel::{Ending, Event};

use super::process::thread_id;
use super::{Server, supports};
use crate::history::Halt;
use crate::{Error, Scene};

type Reason = MultiThreadStopReason<u64>;

/// What gdb has asked for.
#[derive(Default)]
pub struct Plan {
    is_backwards: bool,
    /// A thread that runs one instruction, and more while it stays in the range.
    step: Option<(i32, Range<u64>)>,
}

impl Server<'_> {
    fn scene(&self) -> Scene<'_> {
        Scene::new(self.machine(), &self.debugger.session.program)
    }

    /// Nothing, if gdb has spoken meanwhile.
    pub(super) fn carry_out(&mut self) -> Result<Option<Reason>, Error> {
        // Like Linux, stop once at a fatal signal before the process goes.
        if let (Some(Ending::Killed(signal, _)), false) =
            (self.debugger.session.history.ending(), self.plan.is_backwards)
        {
            return Ok(Some(Reason::Terminated(gdb_signal(signal.number()))));
        }
        let halt = match (self.plan.is_backwards, self.plan.step.clone()) {
            (false, None) => self.run_forwards(u64::MAX, None),
            (false, Some((thread, range))) => self.step_forwards(thread, range),
            (true, None) => self.run_backwards(0),
            (true, Some((thread, _))) => self.step_backwards(thread),
        };
        let tid = thread_id(self.scene().current_thread());
        let stepped = self.plan.step.as_ref().map_or(tid, |(thread, _)| thread_id(*thread));
        Ok(match halt {
            Ok(Halt::Interrupted) | Err(Error::Interrupted) => None,
            Ok(Halt::Arrived) => Some(Reason::SignalWithThread { tid: stepped, signal: Signal::SIGTRAP }),
            Ok(Halt::Event(thread, event)) => self.reason(thread, event),
            Ok(Halt::Start) | Err(Error::Replay(_)) => {
                Some(Reason::ReplayLog { tid: Some(tid), pos: ReplayLogPosition::Begin })
            }
            Ok(Halt::Limit | Halt::Ended(Ending::Halted | Ending::Deadlocked(_))) => {
                Some(Reason::ReplayLog { tid: Some(tid), pos: ReplayLogPosition::End })
            }
            Ok(Halt::Ended(Ending::Exited(status))) => Some(Reason::Exited(status)),
            Ok(Halt::Ended(Ending::Killed(signal, _))) => {
                Some(Reason::SignalWithThread { tid, signal: gdb_signal(signal.number()) })
            }
            Err(error) => return Err(error),
        })
    }

    pub(super) fn interruption(&self) -> Reason {
        Reason::SignalWithThread { tid: thread_id(self.scene().current_thread()), signal: Signal::SIGINT }
    }

    fn reason(&self, thread: i32, event: Event) -> Option<Reason> {
        self.traps.reason(thread, self.scene().registers(thread).rip, event)
    }

    /// To the moment `until`, one of gdb's traps, or the next instruction of a thread that is `waiting` for its turn.
    fn run_forwards(&mut self, until: u64, waiting: Option<i32>) -> Result<Halt, Error> {
        let mut traps = self.traps.traps();
        traps.breakpoints.extend(waiting.map(|thread| self.scene().registers(thread).rip));
        loop {
            match self.session().history.run(until, &traps)? {
                Halt::Event(thread, Event::Breakpoint) if Some(thread) == waiting => return Ok(Halt::Arrived),
                Halt::Event(thread, event) if self.reason(thread, event).is_none() => {}
                halt => return Ok(halt),
            }
        }
    }

    fn step_forwards(&mut self, thread: i32, range: Range<u64>) -> Result<Halt, Error> {
        loop {
            let halt = match self.machine().running_thread() {
                Some(running) if running == thread => Halt::Arrived,
                _ => self.run_forwards(u64::MAX, Some(thread))?,
            };
            let halt =
                if halt == Halt::Arrived { self.run_forwards(self.machine().instructions() + 1, None)? } else { halt };
            if halt != Halt::Arrived || !range.contains(&self.scene().registers(thread).rip) {
                return Ok(halt);
            }
        }
    }

    fn run_backwards(&mut self, floor: u64) -> Result<Halt, Error> {
        let (set, crate::Session { history, program, .. }) = (&self.traps, &mut self.debugger.session);
        history.run_back(floor, &set.traps(), &mut |machine, event| match event {
            None | Some((_, Event::CallReturned(_))) => false,
            Some((thread, event)) => {
                set.reason(thread, Scene::new(machine, program).registers(thread).rip, event).is_some()
            }
        })
    }

    fn step_backwards(&mut self, thread: i32) -> Result<Halt, Error> {
        match self.session().history.previous_moment(thread)? {
            // gdb looks for itself whether there is a breakpoint where a step ends.
            Some(moment) => self.run_backwards(moment).map(|halt| {
                if matches!(halt, Halt::Start | Halt::Event(_, Event::Breakpoint)) { Halt::Arrived } else { halt }
            }),
            None => Ok(Halt::Start),
        }
    }
}

/// The protocol has its own numbers.
fn gdb_signal(linux: u8) -> Signal {
    const NUMBERS: [u8; 32] = [
        0, 1, 2, 3, 4, 5, 6, 10, 8, 9, 30, 11, 31, 13, 14, 15, 143, 20, 19, 17, 18, 21, 22, 16, 24, 25, 26, 27, 28, 23,
        32, 12,
    ];
    NUMBERS.get(usize::from(linux)).map_or(Signal::UNKNOWN, |&number| Signal(number))
}

/// The schedule is part of the run, so every thread resumes whichever gdb names, and no signal can be added.
impl MultiThreadResume for Server<'_> {
    fn resume(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn clear_resume_actions(&mut self) -> Result<(), Error> {
        self.plan = Plan::default();
        Ok(())
    }

    fn set_resume_action_continue(&mut self, _: Tid, _: Option<Signal>) -> Result<(), Error> {
        Ok(())
    }

    fn support_reverse_step(&mut self) -> Option<ReverseStepOps<'_, Tid, Self>> {
        Some(self)
    }

    fn support_reverse_cont(&mut self) -> Option<ReverseContOps<'_, Tid, Self>> {
        Some(self)
    }

    supports! {
        support_single_step: multithread::MultiThreadSingleStepOps,
        support_range_step: multithread::MultiThreadRangeSteppingOps,
        support_scheduler_locking: multithread::MultiThreadSchedulerLockingOps,
    }
}

impl MultiThreadSchedulerLocking for Server<'_> {
    /// gdb asks for this whenever it steps a thread off a breakpoint.
    fn set_resume_action_scheduler_lock(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

impl MultiThreadSingleStep for Server<'_> {
    fn set_resume_action_step(&mut self, thread: Tid, _: Option<Signal>) -> Result<(), Error> {
        self.set_resume_action_range_step(thread, 0, 0)
    }
}

impl MultiThreadRangeStepping for Server<'_> {
    fn set_resume_action_range_step(&mut self, thread: Tid, start: u64, end: u64) -> Result<(), Error> {
        self.plan.step = Some((thread.get() as i32, start..end));
        Ok(())
    }
}

impl ReverseStep<Tid> for Server<'_> {
    fn reverse_step(&mut self, thread: Tid) -> Result<(), Error> {
        self.plan = Plan { is_backwards: true, step: Some((thread.get() as i32, 0..0)) };
        Ok(())
    }
}

impl ReverseCont<Tid> for Server<'_> {
    fn reverse_cont(&mut self) -> Result<(), Error> {
        self.plan = Plan { is_backwards: true, step: None };
        Ok(())
    }
}
