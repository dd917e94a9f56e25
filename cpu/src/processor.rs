//! The processor as its users see it.

use crate::{AddressSpace, Fault, Observer, Registers, Run, Stop, Violation};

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
pub struct Processor {}

impl Processor {
    /// A processor with empty caches.
    pub fn new(_engine: Engine) -> Self {
        Self {}
    }

    /// Runs one thread until it needs the kernel, faults, or has executed `budget` instructions.
    ///
    /// `clock` is what `rdtsc` would read before the first instruction; each instruction adds one.
    pub fn run(
        &mut self,
        _registers: &mut Registers,
        _memory: &mut AddressSpace,
        _clock: u64,
        _budget: u64,
        _observer: Option<&mut dyn Observer>,
    ) -> Run {
        Run { instructions: 0, stop: Stop::Fault(Fault::Protection(Violation::Privileged)) }
    }
}
