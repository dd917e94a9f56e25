//! A guest with code, data and a stack.

use iced_x86::IcedError;
use iced_x86::code_asm::CodeAssembler;
use mini64_cpu::{
    Access, AddressSpace, Contents, Engine, Fault, MemoryFault, PAGE_SIZE, Processor, Register, Registers, Rights, Run,
    Stop,
};

pub const CODE: u64 = 0x40_0000;
pub const DATA: u64 = 0x60_0000;
pub const DATA_END: u64 = DATA + 16 * PAGE_SIZE;
pub const STACK_TOP: u64 = 0x7fff_0000_0000;
pub const STACK_SIZE: u64 = 8 << 20;
/// Enough turns of a loop that the default engine will have translated it, and spent more than one ration.
pub const HOT: u64 = 100_000;

pub const READ_WRITE: Rights = Rights::READ.union(Rights::WRITE);

pub struct Guest {
    pub processor: Processor,
    pub registers: Registers,
    pub memory: AddressSpace,
}

pub fn assemble(address: u64, write: impl FnOnce(&mut CodeAssembler) -> Result<(), IcedError>) -> Vec<u8> {
    let mut assembler = CodeAssembler::new(64).unwrap();
    write(&mut assembler).unwrap();
    assembler.assemble(address).unwrap()
}

/// The same program on each engine.
pub fn guests(write: impl FnOnce(&mut CodeAssembler) -> Result<(), IcedError>) -> [Guest; 4] {
    let code = assemble(CODE, write);
    [Engine::Interpreter, Engine::Jit, Engine::Auto, Engine::Reference].map(|engine| {
        let mut guest =
            Guest { processor: Processor::new(engine), registers: Registers::default(), memory: AddressSpace::new() };
        guest.map_code(CODE, &code);
        guest.memory.map(DATA..DATA_END, READ_WRITE, Contents::Zeros, "data").unwrap();
        guest.memory.map(STACK_TOP - STACK_SIZE..STACK_TOP, READ_WRITE, Contents::Zeros, "stack").unwrap();
        guest.registers[Register::Rsp] = STACK_TOP;
        guest
    })
}

pub fn memory_fault(address: u64, access: Access, mapped: bool) -> Stop {
    Stop::Fault(Fault::Memory(MemoryFault { address, access, mapped }))
}

impl Guest {
    pub fn map_code(&mut self, start: u64, bytes: &[u8]) {
        let contents = Contents::Bytes { bytes, offset: 0 };
        self.memory.map(start..start + PAGE_SIZE, Rights::READ | Rights::EXECUTE, contents, "code").unwrap();
    }

    /// Sets some registers, and runs from the first instruction until something stops the guest.
    pub fn start(&mut self, values: &[(Register, u64)]) -> Run {
        values.iter().for_each(|&(register, value)| self.registers[register] = value);
        self.registers.rip = CODE;
        self.resume(u64::MAX)
    }

    pub fn resume(&mut self, budget: u64) -> Run {
        self.processor.run(&mut self.registers, &mut self.memory, 0, budget, None)
    }

    pub fn word(&self, address: u64) -> u64 {
        let mut bytes = [0; 8];
        self.memory.peek(address, &mut bytes).unwrap();
        u64::from_le_bytes(bytes)
    }
}
