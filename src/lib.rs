//! A linker, a loader and an x86-64 Linux emulator that run programs identically on any host.
//!
//! [`kernel::Machine`] runs a program, and is the place to start. [`linker`] makes executables, [`loader`] puts them
//! in memory, and [`cpu`] executes their instructions.

pub use mini64_cpu as cpu;
pub use mini64_kernel as kernel;
pub use mini64_linker as linker;
pub use mini64_loader as loader;
