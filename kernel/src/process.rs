//! Processes and threads, and the fixed identity of the computer that they run on.

use mini64_cpu::Registers;
use mini64_loader::STACK_SIZE;

use crate::Path;
use crate::file::Descriptors;
use crate::fs::PROJECT;
use crate::memory::Memory;
use crate::signal::{Action, AlternateStack, Pending, Signal, SignalSet};
use crate::table::Id;
use crate::timers::Timers;
use crate::wait::Call;

/// The guest's user id and group id.
pub(crate) const USER: u32 = 1000;
pub(crate) const USER_NAME: &str = "user";
pub(crate) const HOME: &str = "/tmp";
pub(crate) const HOST_NAME: &str = "mini64";
pub(crate) const KERNEL_RELEASE: &str = "6.1.0";
pub(crate) const TOTAL_MEMORY: u64 = 16 << 30;
pub(crate) const FIRST_PID: i32 = 100;
pub(crate) const PARENT_PID: i32 = 1;

pub(crate) const RLIMIT_STACK: usize = 3;
const RLIMIT_CORE: usize = 4;
pub(crate) const RLIMIT_NOFILE: usize = 7;
pub(crate) const RLIMIT_AS: usize = 9;

/// A resource limit. A process may move the soft one up to the hard one, and may only lower that.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub soft: u64,
    pub hard: u64,
}

/// What the threads of one program share.
#[derive(Clone)]
pub(crate) struct Process {
    pub pid: i32,
    pub memory: Id<Memory>,
    pub descriptors: Descriptors,
    pub directory: Path,
    pub umask: u32,
    pub niceness: i32,
    pub limits: [Limit; 16],
    pub actions: [Action; Signal::COUNT],
    /// Signals for whichever thread does not block them.
    pub pending: Pending,
    pub timers: Timers,
    pub executable: Path,
    pub arguments: Vec<Vec<u8>>,
    pub environment: Vec<Vec<u8>>,
}

impl Process {
    pub fn new(pid: i32, memory: Id<Memory>) -> Process {
        let mut limits = [Limit { soft: u64::MAX, hard: u64::MAX }; 16];
        limits[RLIMIT_STACK].soft = STACK_SIZE;
        limits[RLIMIT_CORE].soft = 0;
        limits[RLIMIT_NOFILE] = Limit { soft: 1024, hard: 4096 };
        Process {
            pid,
            memory,
            descriptors: Descriptors::default(),
            directory: Path::new(PROJECT),
            umask: 0o022,
            niceness: 0,
            limits,
            actions: [Action::default(); Signal::COUNT],
            pending: Pending::default(),
            timers: Timers::default(),
            executable: Path::ROOT,
            arguments: Vec::new(),
            environment: Vec::new(),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Thread {
    pub tid: i32,
    pub process: Id<Process>,
    pub registers: Registers,
    pub name: Vec<u8>,
    pub call: Call,
    /// The signals that it blocks.
    pub mask: SignalSet,
    /// The mask to return to, while a call such as `sigsuspend` has replaced it.
    pub saved_mask: Option<SignalSet>,
    pub pending: Pending,
    pub alternate_stack: AlternateStack,
}

impl Thread {
    pub const MAX_NAME_LENGTH: usize = 15;

    pub fn new(tid: i32, process: Id<Process>) -> Thread {
        Thread {
            tid,
            process,
            registers: Registers::default(),
            name: Vec::new(),
            call: Call::default(),
            mask: SignalSet::EMPTY,
            saved_mask: None,
            pending: Pending::default(),
            alternate_stack: AlternateStack::default(),
        }
    }
}
