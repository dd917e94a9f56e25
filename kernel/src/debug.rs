//! What a debugger needs of a machine. It follows the first process, and all of its threads.
//!
//! None of this shows to the guest, unless the debugger writes to registers or memory.

use std::collections::BTreeSet;

use mini64_cpu::{AddressSpace, Fault, MapError, MemoryFault, Register, Registers, Touch, Watch};

use crate::fs::{Follow, Node};
use crate::host::{Bytes, Host, HostLink, Kind, Reply, Request};
use crate::kernel::Kernel;
use crate::memory::Memory;
use crate::process::{FIRST_PID, Process, Thread};
use crate::table::Id;
use crate::{Errno, Machine, Path};

/// Where a run pauses before its budget is spent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Traps {
    /// Before the instructions at these addresses.
    pub breakpoints: BTreeSet<u64>,
    /// After an instruction or a system call uses these bytes.
    pub watches: Vec<Watch>,
    /// Before and after each system call.
    pub system_calls: bool,
}

/// Why a run paused early. It concerns the thread whose id comes with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// The thread's next instruction has a breakpoint.
    Breakpoint,
    /// It has used watched bytes.
    Touch(Touch),
    /// It has made the system call with this number, which has not been served yet.
    CallEntered(u64),
    /// That call is over.
    CallReturned(u64),
}

/// A thread of the followed process.
#[derive(Clone, Copy, Debug)]
pub struct ThreadView<'a> {
    /// What `gettid` gives.
    pub id: i32,
    /// What `/proc` calls it.
    pub name: &'a [u8],
    /// Its registers.
    pub registers: &'a Registers,
}

/// A moment of a run, to which [`Machine::restore`] goes back.
pub struct Checkpoint {
    kernel: Kernel,
    progress: Progress,
}

impl Checkpoint {
    /// How many instructions had run.
    pub fn instructions(&self) -> u64 {
        self.kernel.clock.instructions
    }

    /// False once the journal has dropped replies that a run from here would need.
    pub fn is_replayable(&self) -> bool {
        self.kernel.host.can_replay()
    }
}

#[derive(Default)]
pub(crate) struct Debugging {
    traps: Traps,
    event: Option<(i32, Event)>,
    pub progress: Progress,
}

/// What belongs to the moment of the run, but not to the kernel.
#[derive(Clone, Default)]
pub(crate) struct Progress {
    /// A stop for a system call that the kernel has not heard of yet.
    pub unserved: Option<mini64_cpu::Stop>,
    /// The threads whose system calls were reported, and the calls' numbers.
    calls: Vec<(i32, u64)>,
    /// The instruction count and address of the last breakpoint that was reported or passed.
    passed: Option<(u64, u64)>,
    fault: Option<Fault>,
}

impl Machine {
    /// Makes [`run`](Machine::run) pause at `traps`. Then [`take_event`](Machine::take_event) says why.
    pub fn set_traps(&mut self, traps: &Traps) {
        self.processor.set_breakpoints(&traps.breakpoints);
        self.debugging.traps.clone_from(traps);
    }

    /// The thread and the trap at which the last run paused, if it did at one.
    pub fn take_event(&mut self) -> Option<(i32, Event)> {
        self.debugging.event.take()
    }

    /// Lets the next run start without reporting a breakpoint at the very instruction where it is.
    pub fn pass_breakpoint(&mut self) {
        self.debugging.progress.passed = Some((self.instructions(), self.kernel.thread().registers.rip));
    }

    /// Remembers this moment. Like [`snapshot`](Machine::snapshot), it makes the machine keep a journal.
    pub fn checkpoint(&mut self) -> Result<Checkpoint, MapError> {
        Ok(Checkpoint { kernel: self.kernel.snapshot()?, progress: self.debugging.progress.clone() })
    }

    /// Goes to another moment of the same run. The traps and compiled code stay.
    pub fn restore(&mut self, checkpoint: &mut Checkpoint) -> Result<(), MapError> {
        self.kernel = checkpoint.kernel.snapshot()?;
        self.debugging.progress = Progress { passed: None, ..checkpoint.progress.clone() };
        self.debugging.event = None;
        Ok(())
    }

    /// The followed process's threads, oldest first.
    pub fn threads(&self) -> Vec<ThreadView<'_>> {
        let followed = self.kernel.threads.values().filter(|thread| self.kernel.is_followed(thread));
        let mut threads: Vec<_> = followed
            .map(|thread| ThreadView { id: thread.tid, name: &thread.name, registers: &thread.registers })
            .collect();
        threads.sort_by_key(|thread| thread.id);
        threads
    }

    /// The thread whose instruction is next, unless it belongs to another process. After a crash, the one that crashed.
    pub fn running_thread(&self) -> Option<i32> {
        Some(self.kernel.thread()).filter(|thread| self.kernel.is_followed(thread)).map(|thread| thread.tid)
    }

    /// How many bytes the guest has written to the host's standard output and standard error.
    pub fn output_length(&self) -> u64 {
        self.kernel.console.output_length
    }

    /// The instruction count at which the last switch from one thread to another was made, or zero.
    pub fn running_since(&self) -> u64 {
        self.kernel.scheduler.last_switch.1
    }

    /// The followed process's id.
    pub fn followed_pid(&self) -> i32 {
        FIRST_PID
    }

    /// The followed process's memory.
    pub fn followed_memory(&self) -> &AddressSpace {
        &self.kernel.memories[self.kernel.followed_memory()].space
    }

    /// The guest's path of the followed process's program.
    pub fn followed_program(&self) -> &Path {
        &self.kernel.followed().program.path
    }

    /// The followed process's latest fault. If it has crashed, this is why.
    pub fn last_fault(&self) -> Option<&Fault> {
        self.debugging.progress.fault.as_ref()
    }

    /// Changes a followed thread's registers. Returns whether there is such a thread.
    pub fn set_registers(&mut self, thread: i32, registers: &Registers) -> bool {
        let found = self.kernel.threads.values_mut().find(|candidate| candidate.tid == thread);
        found.map(|thread| thread.registers.clone_from(registers)).is_some()
    }

    /// Changes the followed process's memory, even if the guest may only read it.
    pub fn set_memory(&mut self, address: u64, bytes: &[u8]) -> Result<(), MemoryFault> {
        self.kernel.followed_space().poke(address, bytes)
    }

    /// A file as the guest would read it, `/proc` included.
    pub fn read_file(&mut self, path: &[u8]) -> Result<Bytes, Errno> {
        let mut kernel = self.scratch_kernel()?;
        // This decides what `/proc/self` is.
        kernel.current = kernel.threads_of(kernel.first)[0];
        match kernel.resolve(&kernel.followed().directory.clone(), path, Follow::All)?.node {
            Node::Text(write) => Ok(Bytes::new(write(&kernel))),
            Node::Host(path, metadata) if metadata.kind == Kind::File => {
                let request = Request::Open { path: &path, read: true, write: false, create: None };
                let (file, _) = kernel.host.open(request)?;
                let contents = kernel.host.bytes(Request::Contents(file));
                kernel.host.perform(Request::Close(file)).and(contents)
            }
            Node::Missing => Err(Errno::ENOENT),
            _ => Err(Errno::EINVAL),
        }
    }

    /// A copy of the kernel that can look around without leaving a trace in the run or its journal.
    fn scratch_kernel(&mut self) -> Result<Kernel, Errno> {
        struct Unrecorded(HostLink);
        impl Host for Unrecorded {
            fn call(&mut self, request: Request) -> Result<Reply, Errno> {
                self.0.call_unrecorded(request)
            }
        }
        let mut kernel = self.kernel.snapshot()?;
        kernel.host = HostLink::new(Box::new(Unrecorded(kernel.host.clone())), 0, 0);
        Ok(kernel)
    }
}

/// The hooks that [`Machine::run`] calls.
impl Debugging {
    pub fn start(&mut self, kernel: &mut Kernel) {
        self.event = None;
        kernel.followed_space().set_watches(&self.traps.watches);
    }

    /// Called whenever memory or the current thread may have changed. Returns whether the run should pause.
    pub fn look(&mut self, kernel: &mut Kernel) -> bool {
        let thread = kernel.thread().tid;
        if self.event.is_none() && !self.traps.watches.is_empty() {
            // After `execve` this is a new address space.
            kernel.followed_space().set_watches(&self.traps.watches);
            self.event = kernel.followed_space().take_touch().map(|touch| (thread, Event::Touch(touch)));
        }
        if self.event.is_none()
            && let Some(index) = self.progress.calls.iter().position(|call| call.0 == thread)
            && kernel.thread().call.blocked.is_none()
        {
            let number = self.progress.calls.swap_remove(index).1;
            self.event = self.traps.system_calls.then_some((thread, Event::CallReturned(number)));
        }
        self.event.is_some()
    }

    /// Called with each stop of the processor, before the kernel acts on it. Returns whether the run should pause.
    pub fn intercept(&mut self, kernel: &Kernel, stop: &mini64_cpu::Stop) -> bool {
        use mini64_cpu::Stop;
        let thread = kernel.thread();
        let position = Some((kernel.clock.instructions, thread.registers.rip));
        let event = match stop {
            Stop::Marked if self.progress.passed != position && kernel.is_followed(thread) => {
                self.progress.passed = position;
                Event::Breakpoint
            }
            Stop::Syscall | Stop::LegacySyscall if self.traps.system_calls && kernel.is_followed(thread) => {
                let number = thread.registers[Register::Rax];
                self.progress.calls.push((thread.tid, number));
                self.progress.unserved = Some(stop.clone());
                Event::CallEntered(number)
            }
            Stop::Fault(fault) if kernel.is_followed(thread) => {
                self.progress.fault = Some(fault.clone());
                return false;
            }
            _ => return false,
        };
        self.event = Some((thread.tid, event));
        true
    }
}

impl Kernel {
    fn followed(&self) -> &Process {
        &self.processes[self.first]
    }

    fn is_followed(&self, thread: &Thread) -> bool {
        thread.process == self.first
    }

    fn followed_memory(&self) -> Id<Memory> {
        self.followed().memory
    }

    fn followed_space(&mut self) -> &mut AddressSpace {
        let memory = self.followed_memory();
        &mut self.memories[memory].space
    }
}
