//! The processor of mini64: guest memory, an x86-64 interpreter and a JIT compiler.

// Some of what the JIT needs has no other use.
#![cfg_attr(not(feature = "jit"), allow(dead_code, unused_imports))]

mod float;
mod instruction;
mod interpreter;
#[cfg(feature = "jit")]
mod jit;
mod memory;
mod observer;
mod ops;
mod processor;
mod rare;
mod registers;
mod semantics;
mod stop;

pub use instruction::{HARDWARE_CAPABILITIES, Level};
pub use memory::{
    ADDRESS_LIMIT, Access, AddressSpace, Contents, FileBytes, FilePages, HostMapping, MapError, MemoryFault, PAGE_SIZE,
    RecordingBudget, Region, Rights, SharedCopies, SharedFile, SharedMemory, Touch, Watch, Window, page_of,
};
pub use observer::{BranchKind, Events, MemoryUse, Observer, Turn, TurnKind};
pub use processor::{Engine, Placement, Processor};
pub use registers::{EXTENDED_STATE_SIZE, LEGACY_STATE_SIZE, Register, Registers};
pub use stop::{Fault, Run, Stop, Violation};
