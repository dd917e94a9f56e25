//! Looks inside a running mini64 machine, without changing what it does.
//!
//! A [`Session`] is a run that can be travelled in both directions, with its program's symbols. Its
//! [`scene`](Session::scene) is the present moment, from which come the pictures of the [`map`](Scene::map) and the
//! [`stack`](Scene::stack). A [`Debugger`](debugger::Debugger) drives a session with gdb's commands.

mod code;
pub mod cost;
mod crash;
pub mod debugger;
mod dwarf;
#[cfg(feature = "gdb")]
pub mod gdb;
pub mod history;
pub mod map;
mod pointers;
mod program;
mod ranges;
mod scene;
mod session;
pub mod stack;
pub mod text;
mod value;

pub use code::Syntax;
pub use crash::is_crash;
pub use dwarf::SourceLine;
pub use program::{Origin, Place, Program, Site};
pub use scene::Scene;
pub use session::{Session, Writer};

/// Why something could not be shown or done.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The request makes no sense.
    #[error("{0}")]
    Usage(String),
    /// The program has no such thing.
    #[error("{0}")]
    Unknown(String),
    /// The run's limit of instructions came first.
    #[error("{0}")]
    Limit(String),
    /// The user stopped it.
    #[error("interrupted")]
    Interrupted,
    /// That part of the past is lost.
    #[error(transparent)]
    Replay(#[from] mini64_kernel::host::ReplayError),
    /// There is no room for a checkpoint.
    #[error("cannot keep the run's history: {0}")]
    Memory(#[from] mini64_cpu::MapError),
}
