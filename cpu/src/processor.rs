//! The processor as its users see it, and its outer loop.

use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use crate::interpreter::{Interpreter, Pause};
use crate::reference::{ReferenceEngine, Task};
use crate::x86::registers::flags::TRAP;
use crate::{AddressSpace, Level, Observer, Region, Register, Registers, Run, Stop, TurnKind};

/// How instructions are executed. A guest cannot tell the difference.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Engine {
    /// Interpret at first, and translate hot code.
    #[default]
    Auto,
    /// Only interpret.
    Interpreter,
    /// Translate everything before it runs. This is meant for tests.
    Jit,
    /// Fetch, decode and execute one instruction at a time. This is the slowest, and what the others are tested against.
    Reference,
}

/// Where a piece of compiled code lies on the host, and what it came from. A profiler needs this.
#[derive(Clone, Debug)]
pub struct Placement {
    /// Its host addresses.
    pub host: Range<u64>,
    /// The guest address at which it is entered.
    pub guest: u64,
    /// What was mapped there.
    pub mapping: Option<Region>,
}

/// Runs guest code. It holds only caches, so any processor can continue any guest.
pub struct Processor {
    implementation: Implementation,
    passes_breakpoint: bool,
}

enum Implementation {
    Reference(Box<ReferenceEngine>),
    Fast(Tiers),
}

enum Tiers {
    Interpreter(Box<Interpreter>),
    #[cfg(translates)]
    Both(crate::memory::LazyBox<crate::jit::Context>),
}

impl Tiers {
    fn interpreter(&mut self) -> &mut Interpreter {
        match self {
            Tiers::Interpreter(interpreter) => interpreter,
            #[cfg(translates)]
            Tiers::Both(context) => &mut context.interpreter,
        }
    }

    fn catch_up(&mut self) {
        match self {
            Tiers::Interpreter(interpreter) => drop(interpreter.catch_up()),
            #[cfg(translates)]
            Tiers::Both(context) => context.catch_up(),
        }
    }

    fn run_until_pause(&mut self) {
        match self {
            Tiers::Interpreter(interpreter) => interpreter.run(),
            #[cfg(translates)]
            Tiers::Both(context) => context.run(),
        }
    }

    fn run(&mut self, task: Task, observer: Option<&mut dyn Observer>) -> Run {
        let Task { registers, memory, clock, budget, passes_breakpoint } = task;
        let core = &mut self.interpreter().core;
        std::mem::swap(memory, &mut core.memory);
        core.registers.clone_from(registers);
        (core.budget, core.final_clock) = (budget, clock.wrapping_add(budget as u64));
        // SAFETY: the observer is ours until this returns. If it panics instead, the next run starts afresh.
        unsafe { core.recorder.start(observer) };
        if core.recorder.is_on {
            core.ranges.forget(|_| true);
            core.recorder.turn(TurnKind::Start, 0, registers.rip, budget);
        }

        let stop = self.run_until_stop(passes_breakpoint);

        let core = &mut self.interpreter().core;
        if core.recorder.is_on {
            core.recorder.turn(TurnKind::Stop, 0, core.registers.rip, core.budget);
            core.recorder.stop();
        }
        std::mem::swap(memory, &mut core.memory);
        registers.clone_from(&core.registers);
        Run { instructions: (budget - core.budget) as u64, stop }
    }

    fn run_until_stop(&mut self, mut passes_breakpoint: bool) -> Stop {
        loop {
            self.catch_up();
            let interpreter = self.interpreter();
            let is_trapping = interpreter.core.registers.flags.control & TRAP != 0;
            let (core, passes) = (&mut interpreter.core, std::mem::take(&mut passes_breakpoint));
            let is_marked = core.breakpoints.contains(&core.registers.rip);
            match core.pause.take() {
                Some(Pause::Stop(stop)) => return stop,
                _ if core.memory.was_touched() => return Stop::Watched,
                _ if is_marked && !passes && core.budget > 0 => return Stop::Marked,
                _ if is_trapping => {
                    interpreter.run_uncached();
                    if !matches!(interpreter.core.pause, Some(Pause::Stop(_))) {
                        interpreter.core.pause = Some(Pause::Stop(Stop::SingleStep));
                    }
                }
                _ if is_marked => interpreter.run_uncached(),
                Some(Pause::Uncached) => interpreter.run_uncached(),
                _ => self.run_until_pause(),
            }
        }
    }
}

impl Processor {
    /// A processor of the default level, with empty caches.
    pub fn new(engine: Engine) -> Self {
        Self::with_level(engine, Level::default())
    }

    /// A processor that has only the instructions of `level`.
    pub fn with_level(engine: Engine, level: Level) -> Self {
        let implementation = match engine {
            Engine::Reference => Implementation::Reference(Box::new(ReferenceEngine::new(level))),
            #[cfg(translates)]
            Engine::Auto | Engine::Jit => Implementation::Fast(Tiers::Both(crate::jit::Context::new(
                Interpreter::new(level),
                engine == Engine::Jit,
            ))),
            _ => Implementation::Fast(Tiers::Interpreter(Box::new(Interpreter::new(level)))),
        };
        Self { implementation, passes_breakpoint: false }
    }

    /// Makes runs end with [`Stop::Marked`] before an instruction at one of these addresses.
    pub fn set_breakpoints(&mut self, addresses: &BTreeSet<u64>) {
        let breakpoints = match &mut self.implementation {
            Implementation::Reference(engine) => return engine.breakpoints.clone_from(addresses),
            Implementation::Fast(tiers) => &mut tiers.interpreter().core.breakpoints,
        };
        if **breakpoints != *addresses {
            *breakpoints = Rc::new(addresses.clone());
        }
    }

    /// What has been compiled since the last call. The first call only starts the list.
    pub fn take_placements(&mut self) -> Vec<Placement> {
        match &mut self.implementation {
            #[cfg(translates)]
            Implementation::Fast(Tiers::Both(context)) => context.take_placements(),
            _ => Vec::new(),
        }
    }

    /// How many of the instructions that it has run were translated ones.
    pub fn translated_instructions(&self) -> u64 {
        match &self.implementation {
            #[cfg(translates)]
            Implementation::Fast(Tiers::Both(context)) => context.translated_instructions(),
            _ => 0,
        }
    }

    /// Lets the first instruction of the next run execute even if it has a breakpoint.
    pub fn pass_breakpoint(&mut self) {
        self.passes_breakpoint = true;
    }

    /// Runs one thread until it needs the kernel, faults, or has executed `budget` instructions.
    ///
    /// `clock` is what `rdtsc` would read before the first instruction; each instruction adds one.
    pub fn run(
        &mut self,
        registers: &mut Registers,
        memory: &mut AddressSpace,
        clock: u64,
        budget: u64,
        observer: Option<&mut dyn Observer>,
    ) -> Run {
        let budget = i64::try_from(budget).unwrap_or(i64::MAX);
        registers[Register::Zero] = 0;
        let task =
            Task { registers, memory, clock, budget, passes_breakpoint: std::mem::take(&mut self.passes_breakpoint) };
        match &mut self.implementation {
            Implementation::Reference(engine) => engine.run(task, observer),
            Implementation::Fast(tiers) => tiers.run(task, observer),
        }
    }
}
