//! The processor of mini64: guest memory, the definition of x86-64, and an interpreter and a JIT compiler that run it fast.

// Some of what the JIT needs has no other use.
#![cfg_attr(not(translates), allow(dead_code, unused_imports))]

mod interpreter;
#[cfg(translates)]
mod jit;
mod memory;
mod observer;
mod processor;
mod reference;
mod x86;

pub use memory::{
    ADDRESS_LIMIT, Access, AddressSpace, Contents, FileBytes, FilePages, HostMapping, MapError, MemoryFault, PAGE_SIZE,
    RecordingBudget, Region, Rights, SharedCopies, SharedFile, SharedMemory, Touch, Watch, Window, page_of,
};
pub use observer::{BranchKind, Events, MemoryUse, Observer, Turn, TurnKind};
pub use processor::{Engine, Placement, Processor};
pub use x86::instruction::{HARDWARE_CAPABILITIES, Level};
pub use x86::registers::{EXTENDED_STATE_SIZE, LEGACY_STATE_SIZE, Register, Registers};
pub use x86::stop::{Fault, Run, Stop, Violation};
