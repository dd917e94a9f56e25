//! The state that running code works on, shared by the interpreter and compiled code.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::Decoded;
use super::atomic::run_atomically;
use super::chain::Chain;
use super::draft::Draft;
use super::executor::Executor;
use crate::memory::{CachedRange, RangeCache, store_once};
use crate::observer::Recorder;
use crate::x86::instruction::{Instruction, Level};
use crate::x86::ops::{Interrupted, Step};
use crate::x86::semantics::rare::x87;
use crate::{Access, AddressSpace, BranchKind, Fault, Registers, Stop, TurnKind};

/// Why running code returns to the processor's outer loop.
#[derive(Debug)]
pub enum Pause {
    Stop(Stop),
    /// The instruction at `rip` must run on its own: it changes decoded code, is watched, or cannot be cached.
    Uncached,
    /// Nothing is wrong, but the outer loop should have a look.
    Check,
}

#[repr(C)]
pub struct Core {
    pub registers: Registers,
    /// How many more instructions may run. A block pays for all of its own before it starts.
    pub budget: i64,
    pub chain: Chain,
    /// What the clock will read when the budget is spent.
    pub final_clock: u64,
    pub pause: Option<Pause>,
    /// Whether the running instruction is on its own, so that nothing decoded earlier runs after it.
    pub stepping: bool,
    /// The floating-point exceptions of the running instruction.
    pub raised: u8,
    pub level: Level,
    pub memory: AddressSpace,
    pub ranges: RangeCache,
    /// No block holds an instruction at one of these addresses. A new set is a new allocation.
    pub breakpoints: Rc<BTreeSet<u64>>,
    pub recorder: Recorder,
    /// An empty cache, which stands in for `ranges` during a locked instruction.
    pub spare_ranges: Option<RangeCache>,
}

impl Core {
    pub fn new(level: Level) -> Self {
        Self {
            registers: Registers::default(),
            budget: 0,
            chain: Chain::default(),
            final_clock: 0,
            pause: None,
            stepping: false,
            raised: 0,
            level,
            memory: AddressSpace::new(),
            ranges: RangeCache::default(),
            breakpoints: Rc::default(),
            recorder: Recorder::default(),
            spare_ranges: None,
        }
    }

    /// Pays for instructions of one block and runs them. Returns whether they completed without a pause.
    #[inline(always)]
    pub fn run_all(&mut self, all: &[Decoded]) -> bool {
        let mut remaining = all.len() as i64;
        self.budget -= remaining;
        for decoded in all {
            remaining -= 1;
            if !self.run_paid(decoded, remaining) {
                return false;
            }
        }
        if let Some(Decoded { instruction, .. }) = all.last().filter(|_| self.recorder.is_on) {
            self.record_turn(instruction.turn(), instruction.next);
        }
        true
    }

    /// Runs an instruction that has been paid for, as have the `remaining` ones of its block.
    #[inline(always)]
    pub fn run_paid(&mut self, Decoded { instruction, apply, .. }: &Decoded, remaining: i64) -> bool {
        self.registers.rip = instruction.next;
        self.recorder.begin_instruction();
        let cpu = &mut Executor(self);
        let step = if instruction.uses_mmx {
            x87::in_mmx_mode(cpu, instruction, *apply)
        } else if instruction.is_locked {
            run_atomically(cpu, instruction, *apply)
        } else {
            apply(cpu, instruction)
        };
        step.is_ok() || self.take_back(instruction, remaining)
    }

    /// Tells the observer of the branch that has just run, if any.
    pub fn record_turn(&mut self, kind: Option<BranchKind>, end: u64) {
        if let Some(kind) = kind {
            self.recorder.turn(TurnKind::Branch(kind), end, self.registers.rip, self.budget);
        }
        self.recorder.drain_if_full();
    }

    /// Runs up to `limit` instructions of a block, without a cache. Returns whether there was no pause.
    pub fn decode_and_run(&mut self, limit: usize) -> bool {
        let mut draft = Draft::default();
        match draft.decode(self, self.registers.rip, limit) {
            Ok(()) => self.run_all(&draft.all),
            Err(fault) => self.fault::<()>(fault).is_ok(),
        }
    }

    /// For when the budget ends inside the block at `rip`.
    #[cold]
    pub fn spend_budget(&mut self) {
        if self.budget == 0 || self.decode_and_run(self.budget as usize) {
            self.pause = Some(Pause::Stop(Stop::BudgetSpent));
        }
    }

    /// Refunds the instructions that did not run, after `instruction` paused.
    #[cold]
    fn take_back(&mut self, instruction: &Instruction, remaining: i64) -> bool {
        let completed = !matches!(self.pause, Some(Pause::Uncached | Pause::Stop(Stop::Fault(_))));
        self.budget += remaining + i64::from(!completed);
        if !completed {
            self.registers.rip = instruction.address();
            self.recorder.cancel_instruction();
        }
        if let Some(Pause::Stop(Stop::Fault(fault))) = &mut self.pause {
            fault.refine(instruction);
        }
        false
    }

    #[cold]
    pub fn pause<T>(&mut self, pause: Pause) -> Step<T> {
        self.pause = Some(pause);
        Err(Interrupted)
    }

    #[cold]
    pub fn fault<T>(&mut self, fault: impl Into<Fault>) -> Step<T> {
        self.pause(Pause::Stop(Stop::Fault(fault.into())))
    }

    /// Where the bytes are on the host, if they may be accessed there without any more bookkeeping.
    pub fn direct(&mut self, address: u64, size: usize, access: Access) -> Option<CachedRange> {
        if self.memory.is_exchanging() {
            return None;
        }
        let ranges = if self.recorder.is_on { &mut self.recorder.ranges } else { &mut self.ranges };
        ranges.fill(&mut self.memory, address, size as u64, access)
    }

    /// The ranges that [`direct`](Self::direct) remembers.
    pub fn current_ranges(&mut self) -> &mut RangeCache {
        if self.recorder.is_on { &mut self.recorder.ranges } else { &mut self.ranges }
    }

    /// This must follow every change to the address space, before the next access.
    pub fn catch_up_ranges(&mut self) {
        if self.recorder.is_on { &mut self.recorder.ranges } else { &mut self.ranges }.catch_up(&self.memory);
    }

    /// Faults unless the guest may access the bytes.
    pub fn check(&mut self, address: u64, size: usize, access: Access) -> Step {
        self.memory.check(address, size as u64, access).or_else(|fault| self.fault(fault))
    }

    /// Reads at most a page. With an `intent` to write, this faults where the later write would.
    #[inline(never)]
    pub fn read(&mut self, address: u64, buffer: &mut [u8], intent: Access) -> Step {
        self.recorder.access(address, buffer.len(), false);
        if let Some(range) = self.direct(address, buffer.len(), intent) {
            // SAFETY: the range was checked against the current mappings and holds all the bytes.
            unsafe { range.host(address).copy_to_nonoverlapping(buffer.as_mut_ptr(), buffer.len()) };
            return Ok(());
        }
        self.check(address, buffer.len(), intent)?;
        let size = buffer.len() as u64;
        if !self.stepping && self.must_run_alone(address, size, Access::Read) {
            return self.pause(Pause::Uncached);
        }
        self.memory.load_watched(address, buffer).or_else(|fault| self.fault(fault))
    }

    /// Writes at most a page: all of it, or nothing.
    #[inline(never)]
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Step {
        self.recorder.access(address, bytes.len(), true);
        if let Some(range) = self.direct(address, bytes.len(), Access::Write) {
            // SAFETY: as in `read`.
            unsafe { store_once(range.host(address), bytes) };
            return Ok(());
        }
        if !self.stepping && self.must_run_alone(address, bytes.len() as u64, Access::Write) {
            return self.pause(Pause::Uncached);
        }
        let written = self.memory.write(address, bytes);
        self.catch_up_ranges();
        written.or_else(|fault| self.fault(fault))
    }

    /// Whether an instruction that makes this access must start again on its own. A recorded access must, because
    /// then the instruction is sure to run just once, whichever engine met it first.
    fn must_run_alone(&self, address: u64, size: u64, access: Access) -> bool {
        let changes_code = access == Access::Write && self.memory.holds_watched_code(address, size);
        changes_code || self.memory.touch_by(address, size, access).is_some() || self.memory.is_recorded(address, size)
    }
}
