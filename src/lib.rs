//! A linker, a loader and an x86-64 Linux emulator that run programs identically on any host.
//!
//! A [`Builder`] starts a [`Machine`], which can be run, stepped, looked into and cloned:
//!
//! ```
//! use mini64::cpu::Register;
//! use mini64::{Builder, Ending, Stop, linker};
//!
//! let objects = [std::fs::read("programs/square/m.o")?, std::fs::read("programs/square/sqr.o")?];
//! let inputs = objects.each_ref().map(|bytes| linker::Input { name: "square", bytes });
//! let mut machine = Builder::in_memory("square", linker::link_with_runtime(&inputs)?.elf).start()?;
//!
//! let mut argc = [0; 8];
//! machine.memory().read(machine.registers()[Register::Rsp], &mut argc)?;
//! assert_eq!(u64::from_le_bytes(argc), 1);
//!
//! machine.step();
//! let mut clone = machine.snapshot()?;
//! assert!(matches!(machine.run(u64::MAX, None), Stop::Ended(Ending::Exited(_))));
//! clone.run(u64::MAX, None);
//! assert_eq!((clone.instructions(), clone.state()), (machine.instructions(), machine.state()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The parts can also be used alone: [`linker`] makes executables, [`loader`] puts them in memory, [`cpu`] executes
//! their instructions, and [`kernel`] serves their system calls.

mod builder;

pub use builder::{Builder, default_root};
pub use kernel::{Config, Ending, Machine, Mount, StartError, Stop, Timestamp};
pub use mini64_cpu as cpu;
pub use mini64_inspect as inspect;
pub use mini64_kernel as kernel;
pub use mini64_linker as linker;
pub use mini64_loader as loader;
