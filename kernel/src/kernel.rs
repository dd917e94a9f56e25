//! The whole state of a machine, apart from the processor's caches.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use mini64_cpu::{AddressSpace, Level, MapError, Registers, SharedCopies};

use crate::clock::Clock;
use crate::file::{Console, Epoll, FileLock, OpenFile, Pipe};
use crate::fs::FileSystem;
use crate::futex::Futexes;
use crate::host::{Awaited, HostLink, Identity, Request};
use crate::memory::{MappedFile, Memory};
use crate::process::{FIRST_PID, FirstExit, Process, Thread};
use crate::random::Randomness;
use crate::schedule::Scheduler;
use crate::socket::Socket;
use crate::table::{Id, Table};
use crate::terminal::Terminal;
use crate::{Config, Path, Signal, Timestamp};

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The guest exited with this status.
    Exited(u8),
    /// A signal ended it, perhaps raised by one of its own instructions.
    Killed(Signal, Option<Crash>),
    /// It was blocked in the named system call, and nothing could ever have woken it or any other thread.
    /// [`Clues::waiters`] has the details.
    Deadlocked(String),
    /// It was stopped with [`Machine::halt`](crate::Machine::halt).
    Halted,
}

/// What an instruction did to raise a fatal signal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Crash {
    /// The instruction pointer.
    pub rip: u64,
    /// In words, such as "write to 0x0, which is not mapped".
    pub cause: String,
}

/// What happened during a run that the user may need to know afterwards.
#[derive(Clone, Debug, Default)]
pub struct Clues {
    /// System calls that the guest made and mini64 does not have.
    pub missing_calls: BTreeSet<String>,
    /// Whether the guest was refused memory because of [`Config::memory_limit`].
    pub memory_limit_reached: bool,
    /// Whether it was refused a thread or process because there were too many.
    pub thread_limit_reached: bool,
    /// Whether it tried to reach another computer without [`Config::network`].
    pub network_refused: bool,
    /// The last shared library or program interpreter that was looked for and never found.
    pub missing_library: Option<Vec<u8>>,
    /// After a deadlock, a sentence for each thread that says what it waits for.
    pub waiters: Vec<String>,
    /// The programs of the processes that outlived the first and were ended with the run.
    pub left_running: Vec<String>,
    /// Whether piped input came so late that the guest's time went on without it. No option repeats such a run.
    pub input_was_late: bool,
    /// The host folder that holds what the guest left in `/tmp`.
    pub kept_folder: Option<Path>,
}

/// Receives a line for each system call and signal.
pub(crate) type Tracer = Rc<dyn Fn(&str)>;

pub(crate) struct Kernel {
    pub host: HostLink,
    pub clock: Clock,
    pub random: Randomness,
    pub fs: FileSystem,
    pub console: Console,

    pub threads: Table<Thread>,
    pub processes: Table<Process>,
    pub memories: Table<Memory>,
    pub files: Table<OpenFile>,
    pub pipes: Table<Pipe>,
    pub sockets: Table<Socket>,
    pub terminals: Table<Terminal>,
    pub epolls: Table<Epoll>,
    pub locks: Vec<FileLock>,
    pub futexes: Futexes,
    pub mapped_files: BTreeMap<Identity, MappedFile>,
    /// The thread whose instructions or system call are being run.
    pub current: Id<Thread>,
    pub scheduler: Scheduler,
    /// The process that the user started. It is never removed, and how it ends is how the run does.
    pub first: Id<Process>,
    pub first_exit: Option<FirstExit>,
    /// The latest id that a thread or process was given.
    pub last_id: i32,
    /// The latest port that a socket was given without asking for it.
    pub last_port: u16,
    /// The host's sockets that threads have waited for since the host was last asked.
    pub awaited_sockets: Vec<Awaited>,

    pub level: Level,
    pub user: u32,
    pub has_network: bool,
    pub is_hermetic: bool,
    /// Whether another program on the host has ever held a lock that the guest wanted.
    pub has_met_lock: bool,
    pub memory_limit: u64,
    pub system_calls: u64,
    /// A running hash of each system call's number, its instruction count and the bytes that it wrote out.
    pub digest: u64,
    pub clues: Clues,
    pub ending: Option<Ending>,
    pub tracer: Option<Tracer>,
}

impl Kernel {
    /// A kernel with one process, which has no program yet.
    pub fn new(config: &Config, mut host: HostLink) -> Kernel {
        // Only a simulated host has no clock.
        let real_date = host.now().unwrap_or(Timestamp::HERMETIC);
        let date = config.date.unwrap_or(if config.is_pinned() { Timestamp::HERMETIC } else { real_date });
        let (mut memories, mut processes, mut threads) = (Table::default(), Table::default(), Table::default());
        let memory = memories.insert(Memory::new(AddressSpace::new(), 0, 0));
        let (fs, mut terminals) = (FileSystem::new(config), Table::default());
        let process = processes.insert(Process::new(FIRST_PID, memory, fs.start.clone()));
        Kernel {
            host,
            clock: Clock::new(date, config.live.then_some(real_date)),
            random: Randomness::new(config),
            fs,
            console: Console::new(terminals.insert(Terminal::console()), config),
            terminals,
            sockets: Table::default(),
            epolls: Table::default(),
            locks: Vec::new(),
            futexes: Futexes::default(),
            scheduler: Scheduler::new(config.seed),
            first: process,
            first_exit: None,
            last_id: FIRST_PID,
            last_port: 0,
            awaited_sockets: Vec::new(),
            user: config.user,
            has_network: config.has_network(),
            is_hermetic: config.hermetic,
            has_met_lock: false,
            current: threads.insert(Thread::new(FIRST_PID, process)),
            threads,
            processes,
            memories,
            files: Table::default(),
            pipes: Table::default(),
            mapped_files: BTreeMap::new(),
            level: config.level,
            memory_limit: config.memory_limit,
            system_calls: 0,
            digest: 0,
            clues: Clues::default(),
            ending: None,
            tracer: None,
        }
    }

    pub fn snapshot(&mut self) -> Result<Kernel, MapError> {
        let mut copies = SharedCopies::default();
        let mapped_files =
            self.mapped_files.iter().map(|(&identity, file)| Ok((identity, file.snapshot(&mut copies)?)));
        Ok(Kernel {
            mapped_files: mapped_files.collect::<Result<_, MapError>>()?,
            memories: self.memories.try_clone(|memory| memory.snapshot(&mut copies))?,
            host: self.host.clone(),
            clock: self.clock.clone(),
            random: self.random.clone(),
            fs: self.fs.clone(),
            console: self.console.clone(),
            threads: self.threads.clone(),
            processes: self.processes.clone(),
            files: self.files.clone(),
            pipes: self.pipes.clone(),
            sockets: self.sockets.clone(),
            terminals: self.terminals.clone(),
            epolls: self.epolls.clone(),
            locks: self.locks.clone(),
            futexes: self.futexes.clone(),
            scheduler: self.scheduler.clone(),
            first_exit: self.first_exit.clone(),
            awaited_sockets: self.awaited_sockets.clone(),
            clues: self.clues.clone(),
            ending: self.ending.clone(),
            tracer: None,
            ..*self
        })
    }

    /// Ends the run and tidies the host. Memory and registers stay as they are, to be looked at.
    pub fn end(&mut self, ending: Ending) {
        self.ending = Some(ending);
        self.remove_stand_ins();
        if let Some(folder) = self.fs.temporary.take() {
            let is_removed = self.host.perform(Request::Remove { path: &folder, directory: true }).is_ok();
            self.clues.kept_folder = (!is_removed).then_some(folder);
        }
        // This fails only if the terminal is gone.
        let _ = self.host.perform(Request::Finish);
    }

    pub fn thread(&self) -> &Thread {
        &self.threads[self.current]
    }

    pub fn thread_mut(&mut self) -> &mut Thread {
        &mut self.threads[self.current]
    }

    pub fn registers_mut(&mut self) -> &mut Registers {
        &mut self.thread_mut().registers
    }

    pub fn process(&self) -> &Process {
        &self.processes[self.thread().process]
    }

    pub fn process_mut(&mut self) -> &mut Process {
        &mut self.processes[self.threads[self.current].process]
    }

    pub fn memory(&self) -> &Memory {
        &self.memories[self.process().memory]
    }

    pub fn memory_mut(&mut self) -> &mut Memory {
        let id = self.process().memory;
        &mut self.memories[id]
    }
}
