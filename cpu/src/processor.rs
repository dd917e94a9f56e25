//! The processor as its users see it, and its outer loop.

use crate::interpreter::{BlockCache, Core, Interpreter, Pause};
use crate::registers::flags::TRAP;
use crate::{AddressSpace, Level, Observer, Register, Registers, Run, Stop};

/// How instructions are executed. A guest cannot tell the difference.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Engine {
    /// Interpret at first, and compile hot code on a second thread.
    #[default]
    Auto,
    /// Only interpret.
    Interpreter,
    /// Compile everything before it runs. This is slow, and meant for tests.
    Jit,
}

/// Runs guest code. It holds only caches, so any processor can continue any guest.
pub struct Processor {
    interpreter: Box<Interpreter>,
    /// The caches of address spaces that ran earlier.
    parked: Vec<BlockCache>,
}

impl Processor {
    /// A processor of the default level, with empty caches.
    pub fn new(engine: Engine) -> Self {
        Self::with_level(engine, Level::default())
    }

    /// A processor that has only the instructions of `level`.
    pub fn with_level(_engine: Engine, level: Level) -> Self {
        let core = Core::new(level);
        Self { interpreter: Box::new(Interpreter { blocks: BlockCache::new(&core.memory), core }), parked: Vec::new() }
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
        let core = &mut self.interpreter.core;
        std::mem::swap(memory, &mut core.memory);
        core.registers.clone_from(registers);
        core.registers[Register::Zero] = 0;
        (core.budget, core.final_clock) = (budget, clock.wrapping_add(budget as u64));
        core.observed = observer.is_some().then(Vec::new);
        if observer.is_some() {
            core.ranges.forget(|_| true);
        }

        let stop = self.run_until_stop(observer);

        let core = &mut self.interpreter.core;
        std::mem::swap(memory, &mut core.memory);
        registers.clone_from(&core.registers);
        Run { instructions: (budget - core.budget) as u64, stop }
    }

    fn run_until_stop(&mut self, mut observer: Option<&mut dyn Observer>) -> Stop {
        loop {
            self.catch_up();
            let interpreter = &mut *self.interpreter;
            let is_trapping = interpreter.core.registers.flags.control & TRAP != 0;
            match (interpreter.core.pause.take(), observer.as_deref_mut()) {
                (Some(Pause::Stop(stop)), _) => return stop,
                (_, observer) if is_trapping => {
                    interpreter.run_uncached(observer);
                    if !matches!(interpreter.core.pause, Some(Pause::Stop(_))) {
                        interpreter.core.pause = Some(Pause::Stop(Stop::SingleStep));
                    }
                }
                (Some(Pause::Uncached), observer) => interpreter.run_uncached(observer),
                (_, Some(observer)) => interpreter.run_observed(observer),
                (_, None) => interpreter.run(),
            }
        }
    }

    /// Brings every cache in line with the address space.
    fn catch_up(&mut self) {
        let Interpreter { core, blocks } = &mut *self.interpreter;
        core.ranges.catch_up(&core.memory);
        if !blocks.belongs_to(&core.memory) {
            let known = self.parked.iter().position(|parked| parked.belongs_to(&core.memory));
            let wanted = known.map_or_else(|| BlockCache::new(&core.memory), |index| self.parked.swap_remove(index));
            self.parked.push(std::mem::replace(blocks, wanted));
            self.parked.retain(|parked| !parked.is_orphaned());
        }
        if blocks.is_behind(&core.memory) {
            blocks.catch_up(&core.memory);
            if blocks.is_mostly_dead() {
                *blocks = BlockCache::new(&core.memory);
            }
        }
    }
}
