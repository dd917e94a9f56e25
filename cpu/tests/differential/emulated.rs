//! Runs a case on one of mini64's engines.

use mini64_cpu::{AddressSpace, Contents, Engine, Fault, PAGE_SIZE, Processor, Rights, Run, Stop};

use crate::case::{CODE_PAGE, DATA, Ending, State, code_page};

pub struct Emulated {
    processor: Processor,
    memory: AddressSpace,
    instructions: u64,
}

impl Emulated {
    pub fn new(engine: Engine) -> Self {
        let mut memory = AddressSpace::new();
        for (start, rights) in [(CODE_PAGE, Rights::EXECUTE), (DATA - PAGE_SIZE, Rights::READ), (DATA, Rights::WRITE)] {
            memory.map(start..start + PAGE_SIZE, rights, Contents::Zeros, "").unwrap();
        }
        Self { processor: Processor::new(engine), memory, instructions: 0 }
    }

    pub fn load(&mut self, code: &[u8]) {
        self.memory.poke(CODE_PAGE, &code_page(code)).unwrap();
    }

    pub fn advance(&mut self, state: &mut State, budget: u64) -> Run {
        self.memory.write(DATA, &state.data).unwrap();
        let run = self.processor.run(&mut state.registers, &mut self.memory, 0, budget, None);
        self.memory.read(DATA, &mut state.data).unwrap();
        self.instructions += run.instructions;
        run
    }

    /// A JIT that left everything to the interpreter would agree with the reference too.
    pub fn assert_translated(&self, least_percent: u64) {
        let percent = 100 * self.processor.translated_instructions() / self.instructions;
        println!("{percent}% of {} instructions were translated", self.instructions);
        assert!(percent >= least_percent, "only {percent}% of the instructions were translated");
    }

    pub fn run(&mut self, mut state: State) -> (State, Ending) {
        let ending = match self.advance(&mut state, 1 << 20).stop {
            Stop::Breakpoint | Stop::SingleStep | Stop::Syscall | Stop::LegacySyscall => Ending::Trap,
            Stop::Fault(Fault::Memory(fault)) => Ending::PageFault(fault.address),
            Stop::Fault(Fault::Protection(_)) => Ending::ProtectionFault,
            Stop::Fault(Fault::StackSegment(_)) => Ending::StackFault,
            Stop::Fault(Fault::Divide | Fault::SimdFloat | Fault::X87Float) => Ending::Arithmetic,
            Stop::Fault(Fault::IllegalInstruction { .. }) => Ending::Illegal,
            Stop::BudgetSpent => panic!("a single instruction does not loop"),
            Stop::Marked | Stop::Watched => panic!("no debugger is attached"),
        };
        (state, ending)
    }
}
