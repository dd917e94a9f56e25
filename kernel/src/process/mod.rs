//! Processes and threads, and the fixed identity of the computer that they run on.

mod create;
mod exit;
mod jobs;
mod settings;

use std::rc::Rc;

use mini64_cpu::Registers;
use mini64_loader::STACK_SIZE;

pub(crate) use create::{Birth, flags as clone_flags};
pub(crate) use exit::FirstExit;
pub(crate) use settings::Settings;

use crate::clock::SECOND;
use crate::errno::Result;
use crate::file::Descriptors;
use crate::kernel::Kernel;
use crate::memory::Memory;
use crate::signal::{Action, AlternateStack, Info, Pending, Signal, SignalSet};
use crate::table::Id;
use crate::timers::Timers;
use crate::wait::Call;
use crate::{Errno, Path};

/// The guest's user id and group id, unless the user chooses another.
pub(crate) const USER: u32 = 1000;
pub(crate) const USER_NAME: &str = "user";
pub(crate) const HOME: &str = "/tmp";
pub(crate) const HOST_NAME: &str = "mini64";
pub(crate) const KERNEL_RELEASE: &str = "6.1.0";
pub(crate) const TOTAL_MEMORY: u64 = 16 << 30;
pub(crate) const FIRST_PID: i32 = 100;
/// Stands for everything outside the machine: the first process's parent and session, and the parent of orphans.
pub(crate) const PARENT_PID: i32 = 1;
pub(crate) const MAX_PID: i32 = 1 << 22;
/// How many threads and processes there may be at once.
pub(crate) const MAX_THREADS: u64 = 4096;

const RLIMIT_CPU: usize = 0;
pub(crate) const RLIMIT_FSIZE: usize = 1;
pub(crate) const RLIMIT_STACK: usize = 3;
const RLIMIT_CORE: usize = 4;
pub(crate) const RLIMIT_NPROC: usize = 6;
pub(crate) const RLIMIT_NOFILE: usize = 7;
pub(crate) const RLIMIT_AS: usize = 9;

/// A resource limit. A process may move the soft one up to the hard one, and may only lower that.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub soft: u64,
    pub hard: u64,
}

/// What a parent can wait for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Change {
    Exited(u8),
    Killed(Signal),
    Stopped(Signal),
    Continued,
}

/// What a process was last told to execute.
#[derive(Default)]
pub(crate) struct Invoked {
    pub path: Path,
    pub arguments: Vec<Vec<u8>>,
    pub environment: Vec<Vec<u8>>,
    pub auxiliary_vector: Vec<u64>,
}

/// What the threads of one program share.
#[derive(Clone)]
pub(crate) struct Process {
    pub pid: i32,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    /// It is gone once the process has ended.
    pub memory: Id<Memory>,
    pub descriptors: Descriptors,
    pub directory: Path,
    pub umask: u32,
    pub settings: Settings,
    pub limits: [Limit; 16],
    pub actions: [Action; Signal::COUNT],
    /// Signals for whichever thread does not block them.
    pub pending: Pending,
    pub timers: Timers,
    pub program: Rc<Invoked>,
    /// The instructions that its threads have executed.
    pub time: u64,
    /// The same for all the descendants that have been waited for.
    pub children_time: u64,
    pub is_stopped: bool,
    /// How it ended. It stays as a zombie until its parent has been told.
    pub ending: Option<Change>,
    /// What the parent's next `wait` will report.
    pub unreported: Option<Change>,
    /// What the parent is sent when this process ends.
    pub exit_signal: Option<Signal>,
    /// What this process is sent when its parent ends.
    pub orphan_signal: Option<Signal>,
    pub adopts_orphans: bool,
    /// Whether it came of `vfork`, and has not yet ended or executed a program.
    pub holds_up_parent: bool,
    pub has_executed: bool,
}

impl Process {
    pub fn new(pid: i32, memory: Id<Memory>, directory: Path) -> Process {
        let mut limits = [Limit { soft: u64::MAX, hard: u64::MAX }; 16];
        limits[RLIMIT_STACK].soft = STACK_SIZE;
        limits[RLIMIT_CORE].soft = 0;
        limits[RLIMIT_NPROC] = Limit { soft: MAX_THREADS, hard: MAX_THREADS };
        limits[RLIMIT_NOFILE] = Limit { soft: 1024, hard: 4096 };
        Process {
            pid,
            parent: PARENT_PID,
            group: pid,
            session: PARENT_PID,
            memory,
            descriptors: Descriptors::default(),
            directory,
            umask: 0o022,
            settings: Settings::DEFAULT,
            limits,
            actions: [Action::default(); Signal::COUNT],
            pending: Pending::default(),
            timers: Timers::default(),
            program: Rc::default(),
            time: 0,
            children_time: 0,
            is_stopped: false,
            ending: None,
            unreported: None,
            exit_signal: None,
            orphan_signal: None,
            adopts_orphans: false,
            holds_up_parent: false,
            has_executed: false,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum State {
    Running,
    /// Waiting for its turn.
    Ready,
    /// Blocked in a call, or stopped.
    Asleep,
    Exited,
}

#[derive(Clone)]
pub(crate) struct Thread {
    pub tid: i32,
    pub process: Id<Process>,
    pub registers: Registers,
    pub name: Vec<u8>,
    pub state: State,
    pub call: Call,
    /// Whether its blocked call is worth another try.
    pub is_woken: bool,
    /// The instructions that it has executed.
    pub time: u64,
    /// The address of a word that is cleared when it ends, which is what `pthread_join` waits for. Zero for none.
    pub id_to_clear: u64,
    /// The address of the list of robust mutexes that it holds. Zero for none.
    pub robust_list: u64,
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
            state: State::Running,
            call: Call::default(),
            is_woken: false,
            time: 0,
            id_to_clear: 0,
            robust_list: 0,
            mask: SignalSet::EMPTY,
            saved_mask: None,
            pending: Pending::default(),
            alternate_stack: AlternateStack::default(),
        }
    }
}

impl Kernel {
    pub fn find_process(&self, pid: i32) -> Result<Id<Process>> {
        self.processes.find(|process| process.pid == pid).ok_or(Errno::ESRCH)
    }

    pub fn find_thread(&self, tid: i32) -> Result<Id<Thread>> {
        self.threads.find(|thread| thread.tid == tid && thread.state != State::Exited).ok_or(Errno::ESRCH)
    }

    /// The process that an id names, or that has a thread with that id. Zero means the caller's.
    pub fn process_or_own(&self, id: i32) -> Result<Id<Process>> {
        match id {
            0 => Ok(self.thread().process),
            _ => self.find_process(id).or_else(|_| self.find_thread(id).map(|thread| self.threads[thread].process)),
        }
    }

    pub fn threads_of(&self, process: Id<Process>) -> Vec<Id<Thread>> {
        self.threads.ids_where(|thread| thread.process == process)
    }

    /// Past its soft limit of processor time a process is warned each second, and at the hard one it is killed.
    pub fn enforce_processor_limit(&mut self) {
        for id in self.processes.ids_where(|process| process.ending.is_none()) {
            let process = &mut self.processes[id];
            let seconds = process.time / SECOND;
            let limit = &mut process.limits[RLIMIT_CPU];
            if seconds >= limit.soft {
                let signal = if seconds >= limit.hard { Signal::SIGKILL } else { Signal::SIGXCPU };
                limit.soft = limit.hard.min(seconds + 1);
                // Only the queue of real-time signals can be full.
                let _ = self.send(id, None, Info::sent_by(0, 0, signal, Info::SI_KERNEL));
            }
        }
    }

    /// Counts instructions that the current thread has executed.
    pub fn charge(&mut self, instructions: u64) {
        self.clock.advance(instructions);
        self.thread_mut().time += instructions;
        self.process_mut().time += instructions;
    }
}
