//! The definition of the processor: what each x86-64 instruction does.
//!
//! Nothing here is about speed. Start with [`step`], which fetches, decodes and executes one instruction, and then
//! look an instruction up in `semantics/table.rs`. The interpreter and the JIT are built from the same functions, and
//! are tested against [`step`].

#![forbid(unsafe_code)]

mod cpu;
pub mod float;
pub mod instruction;
pub mod ops;
pub mod registers;
pub mod semantics;
pub mod step;
pub mod stop;

pub use cpu::Cpu;
