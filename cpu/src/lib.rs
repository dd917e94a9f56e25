//! The processor of mini64: guest memory, an x86-64 interpreter and a JIT compiler.
#![allow(dead_code)]

mod memory;
mod observer;
mod processor;
mod registers;
mod stop;

pub use memory::{
    ADDRESS_LIMIT, Access, AddressSpace, Contents, MapError, MemoryFault, PAGE_SIZE, Region, Rights, SharedCopies,
    SharedMemory, page_of,
};
pub use observer::{Branch, BranchKind, Observer};
pub use processor::{Engine, Processor};
pub use registers::{EXTENDED_STATE_SIZE, LEGACY_STATE_SIZE, Register, Registers};
pub use stop::{Fault, Run, Stop, Violation};

/// The feature bits of `cpuid` leaf 1 in `edx`, which Linux passes on as `AT_HWCAP`.
pub const HARDWARE_CAPABILITIES: u32 = 0x0780_8111;
