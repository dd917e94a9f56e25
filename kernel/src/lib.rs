//! The kernel of mini64: Linux system calls that behave the same on every host.
//!
//! A [`Machine`] is a guest program together with everything that it can see: memory, files, signals and a clock.
//! Each value that reaches the guest is fixed, derived from the run so far, or an input from the [`host::Host`].
//!
//! ```no_run
//! use mini64_kernel::host::NativeHost;
//! use mini64_kernel::{Config, Machine, Program, Stop};
//!
//! let config = Config { arguments: vec!["./hello".into()], ..Config::default() };
//! let mut machine = Machine::start(Program::File(b"./hello"), &config, Box::new(NativeHost::default()))?;
//! if let Stop::Ended(ending) = machine.run(u64::MAX, None) {
//!     println!("{ending:?} after {} instructions", machine.instructions());
//! }
//! # Ok::<(), mini64_kernel::StartError>(())
//! ```

mod clock;
mod config;
mod debug;
mod errno;
mod execute;
mod file;
mod fs;
mod futex;
pub mod host;
mod idle;
mod kernel;
mod machine;
mod memory;
mod path;
mod process;
mod random;
mod schedule;
mod signal;
mod socket;
mod start;
mod syscall;
mod table;
mod terminal;
mod timers;
mod wait;

pub use clock::Timestamp;
pub use config::{Config, Mount};
pub use debug::{Checkpoint, Event, ThreadView, Traps};
pub use errno::Errno;
pub use fs::{PROJECT, Refusal};
pub use kernel::{Clues, Crash, Ending};
pub use machine::{Machine, Stop};
pub use path::{Path, Printable};
pub use signal::Signal;
pub use start::{Program, StartError};
pub use syscall::system_call_name;

/// Counts the changes to what a guest can observe. Counts and hashes are comparable only within one version.
pub const BEHAVIOUR_VERSION: u32 = 3;
