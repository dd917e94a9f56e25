//! The loop that takes turns between the processor and the kernel.

use std::rc::Rc;

use mini64_cpu::{AddressSpace, Engine, MapError, Observer, PAGE_SIZE, Placement, Processor, Registers};
use xxhash_rust::xxh3::Xxh3Default;

use crate::debug::Debugging;
use crate::host::{Host, HostLink, ReplayError, over_files};
use crate::kernel::Kernel;
use crate::memory::as_bytes;
use crate::{Clues, Config, Ending, Program, Refusal, StartError, Timestamp};

/// Why [`Machine::run`] returned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The budget is spent, or one of a debugger's [`Traps`](crate::Traps) has sprung. The machine can go on.
    Paused,
    /// The guest is gone.
    Ended(Ending),
    /// This clone cannot repeat what the machine ahead of it did.
    CannotReplay(ReplayError),
}

/// A guest program, and the computer around it.
pub struct Machine {
    pub(crate) kernel: Kernel,
    pub(crate) processor: Processor,
    pub(crate) debugging: Debugging,
    engine: Engine,
}

impl Machine {
    /// Loads a program, and stops before its first instruction.
    pub fn start(program: Program, config: &Config, host: Box<dyn Host>) -> Result<Machine, StartError> {
        let host = if config.hermetic { over_files(host) } else { host };
        let mut kernel = Kernel::new(config, HostLink::new(host, config.journal_capacity, config.recorded_accesses));
        kernel.start(program, config)?;
        Ok(Machine::new(kernel, config.engine))
    }

    fn new(kernel: Kernel, engine: Engine) -> Machine {
        Machine {
            processor: Processor::with_level(engine, kernel.level),
            kernel,
            debugging: Debugging::default(),
            engine,
        }
    }

    /// Runs until the guest ends or has executed `budget` more instructions. How a run is cut up never shows in it.
    pub fn run(&mut self, budget: u64, mut observer: Option<&mut dyn Observer>) -> Stop {
        let (kernel, debugging) = (&mut self.kernel, &mut self.debugging);
        let limit = kernel.clock.instructions.saturating_add(budget);
        debugging.start(kernel);
        kernel.host.check_recordings();
        if let Some(error) = kernel.host.failure() {
            return Stop::CannotReplay(error);
        }
        let mut stop = debugging.progress.unserved.take();
        loop {
            match stop {
                None | Some(mini64_cpu::Stop::BudgetSpent | mini64_cpu::Stop::Watched) => {}
                Some(mini64_cpu::Stop::Marked) => self.processor.pass_breakpoint(),
                Some(mini64_cpu::Stop::Syscall) => kernel.system_call(false),
                Some(mini64_cpu::Stop::LegacySyscall) => kernel.system_call(true),
                Some(trap) => kernel.take_trap(trap),
            }
            // Looking before the switch of threads tells which one touched a watchpoint.
            debugging.look(kernel);
            kernel.schedule();
            kernel.host.check_recordings();
            if let Some(error) = kernel.host.failure() {
                return Stop::CannotReplay(error);
            } else if let Some(ending) = &kernel.ending {
                return Stop::Ended(ending.clone());
            } else if debugging.look(kernel) || kernel.clock.instructions == limit {
                return Stop::Paused;
            }
            let slice = kernel.instructions_allowed().min(limit - kernel.clock.instructions);
            observer.iter_mut().for_each(|observer| observer.switch_to(kernel.process().pid, kernel.thread().tid));
            let memory = kernel.process().memory;
            let (registers, space) =
                (&mut kernel.threads[kernel.current].registers, &mut kernel.memories[memory].space);
            let observer = observer.as_mut().map(|observer| &mut **observer as &mut dyn Observer);
            let run = self.processor.run(registers, space, kernel.clock.cycles(), slice, observer);
            kernel.charge(run.instructions);
            kernel.host.check_recordings();
            if debugging.intercept(kernel, &run.stop) {
                return Stop::Paused;
            }
            stop = Some(run.stop);
        }
    }

    /// Executes one instruction, of whichever thread is next.
    pub fn step(&mut self) -> Stop {
        self.run(1, None)
    }

    /// Ends the guest if it is still running.
    pub fn halt(&mut self) -> Ending {
        self.kernel.ending.clone().unwrap_or_else(|| {
            self.kernel.end(Ending::Halted);
            Ending::Halted
        })
    }

    /// A clone of the whole machine, which will run through exactly the same states.
    ///
    /// The two share the host. Whichever gets somewhere first really reads and writes; the other replays the recorded
    /// results, for as far back as [`Config::journal_capacity`] reaches.
    pub fn snapshot(&mut self) -> Result<Machine, MapError> {
        let mut clone = Machine::new(self.kernel.snapshot()?, self.engine);
        clone.debugging.progress = self.debugging.progress.clone();
        Ok(clone)
    }

    /// Passes `tracer` a line for each system call and signal, in the manner of `strace`. Clones do not inherit it.
    pub fn trace(&mut self, tracer: impl Fn(&str) + 'static) {
        self.kernel.tracer = Some(Rc::new(tracer));
    }

    /// Where code has been compiled to since the last call. The first call only starts the list.
    pub fn take_placements(&mut self) -> Vec<Placement> {
        self.processor.take_placements()
    }

    /// How many instructions have run as translated code. Unlike the other figures, this depends on the engine.
    pub fn translated_instructions(&self) -> u64 {
        self.processor.translated_instructions()
    }

    /// The current thread's registers.
    pub fn registers(&self) -> &Registers {
        &self.kernel.thread().registers
    }

    /// The current process's memory.
    pub fn memory(&self) -> &AddressSpace {
        &self.kernel.memory().space
    }

    /// How many instructions have run.
    pub fn instructions(&self) -> u64 {
        self.kernel.clock.instructions
    }

    /// How many system calls have been made.
    pub fn system_calls(&self) -> u64 {
        self.kernel.system_calls
    }

    /// A hash of the run so far: each system call's number, its instruction count and the bytes that it wrote out.
    pub fn digest(&self) -> u64 {
        self.kernel.digest
    }

    /// A hash of all registers, and of all memory but what is still a file's. It reads every page that may have been written, so it takes a while.
    pub fn state(&self) -> u64 {
        let mut hasher = Xxh3Default::new();
        self.kernel.threads.values().for_each(|thread| hasher.update(&thread.registers.to_bytes()));
        let mut page = [0; PAGE_SIZE as usize];
        for space in self.kernel.memories.values().map(|memory| &memory.space) {
            for region in space.regions() {
                hasher.update(&as_bytes(&[region.start, region.end, region.rights.bits().into()]));
                // Which zeros count as written depends on the engine, so all pages of zeros are left out.
                for address in region.written().step_by(page.len()) {
                    if space.peek(address, &mut page).is_ok() && page != [0; PAGE_SIZE as usize] {
                        hasher.update(&address.to_le_bytes());
                        hasher.update(&page);
                    }
                }
            }
        }
        hasher.digest()
    }

    /// The value of [`Config::entropy`] that repeats this run, if the guest has asked for a secret.
    pub fn entropy(&self) -> Option<&str> {
        self.kernel.random.used_entropy()
    }

    /// The value of [`Config::date`] that repeats this run, if the guest has looked at the date.
    pub fn date(&self) -> Option<Timestamp> {
        self.kernel.clock.used_origin()
    }

    /// What the user may need to know about the run.
    pub fn clues(&self) -> &Clues {
        &self.kernel.clues
    }

    /// The last few host files that the guest was kept from, to explain why it failed.
    pub fn refusals(&self) -> Vec<Refusal> {
        self.kernel.refusals()
    }
}
