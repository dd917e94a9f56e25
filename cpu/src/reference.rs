//! The reference engine: [`step`] in a loop, with what debuggers and observers need.

use std::collections::BTreeSet;
use std::sync::atomic::{Ordering, fence};

use crate::observer::Recorder;
use crate::x86::registers::flags::TRAP;
use crate::x86::step::{Executed, step};
use crate::{Access, AddressSpace, Level, Observer, Registers, Run, Stop, TurnKind};

pub struct ReferenceEngine {
    level: Level,
    pub breakpoints: BTreeSet<u64>,
    recorder: Recorder,
}

/// The thread that runs, and for how long.
pub struct Task<'a> {
    pub registers: &'a mut Registers,
    pub memory: &'a mut AddressSpace,
    pub clock: u64,
    pub budget: i64,
    /// Whether the first instruction runs even if it has a breakpoint.
    pub passes_breakpoint: bool,
}

impl ReferenceEngine {
    pub fn new(level: Level) -> Self {
        Self { level, breakpoints: BTreeSet::new(), recorder: Recorder::default() }
    }

    pub fn run(&mut self, mut task: Task, observer: Option<&mut dyn Observer>) -> Run {
        let budget = task.budget;
        // SAFETY: the observer is ours until this returns. If it panics instead, the next run starts afresh.
        unsafe { self.recorder.start(observer) };
        self.record_turn(TurnKind::Start, 0, &task);
        let stop = loop {
            if let Some(stop) = self.advance(&mut task) {
                break stop;
            }
        };
        self.record_turn(TurnKind::Stop, 0, &task);
        self.recorder.stop();
        Run { instructions: (budget - task.budget) as u64, stop }
    }

    /// Runs one instruction, unless there is a reason to stop before it.
    fn advance(&mut self, task: &mut Task) -> Option<Stop> {
        let passes_breakpoint = std::mem::take(&mut task.passes_breakpoint);
        if task.memory.was_touched() {
            return Some(Stop::Watched);
        } else if task.budget == 0 {
            return Some(Stop::BudgetSpent);
        } else if self.breakpoints.contains(&task.registers.rip) && !passes_breakpoint {
            return Some(Stop::Marked);
        }
        let is_trapping = task.registers.flags.control & TRAP != 0;
        let Executed { instruction, accesses, stop } = self.step_atomically(task);
        if matches!(stop, Some(Stop::Fault(_))) {
            return stop;
        }
        task.budget -= 1;
        task.clock = task.clock.wrapping_add(1);
        for (address, size, access) in accesses {
            self.recorder.access(address, size, access == Access::Write);
        }
        if let Some(kind) = instruction.turn() {
            self.record_turn(TurnKind::Branch(kind), instruction.next, task);
        }
        self.recorder.drain_if_full();
        stop.or(is_trapping.then_some(Stop::SingleStep))
    }

    /// Where other programs share memory, any instruction that stores what it has loaded is made atomic.
    fn step_atomically(&self, task: &mut Task) -> Executed {
        if !task.memory.has_public_file {
            return step(task.registers, task.memory, self.level, task.clock);
        }
        fence(Ordering::SeqCst);
        let before = task.registers.clone();
        loop {
            task.memory.begin_exchange();
            let executed = step(task.registers, task.memory, self.level, task.clock);
            if task.memory.end_exchange() {
                return executed;
            }
            task.registers.clone_from(&before);
        }
    }

    fn record_turn(&mut self, kind: TurnKind, end: u64, task: &Task) {
        if self.recorder.is_on {
            self.recorder.turn(kind, end, task.registers.rip, task.budget);
        }
    }
}
