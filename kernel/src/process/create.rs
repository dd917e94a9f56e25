//! New threads and processes. `fork`, `vfork` and `pthread_create` differ only in what the child shares.

use mini64_cpu::Register;

use super::{Limit, MAX_PID, Process, RLIMIT_NPROC, State, Thread};
use crate::errno::Result;
use crate::kernel::Kernel;
use crate::signal::{Action, AlternateStack};
use crate::table::Id;
use crate::wait::{Channel, Outcome, Unfinished, Wait};
use crate::{Errno, Signal};

/// The flags of `clone`.
pub(crate) mod flags {
    pub const VM: u64 = 0x100;
    pub const FS: u64 = 0x200;
    pub const FILES: u64 = 0x400;
    pub const SIGHAND: u64 = 0x800;
    pub const PIDFD: u64 = 0x1000;
    pub const VFORK: u64 = 0x4000;
    pub const PARENT: u64 = 0x8000;
    pub const THREAD: u64 = 0x1_0000;
    pub const SETTLS: u64 = 0x8_0000;
    pub const PARENT_SETTID: u64 = 0x10_0000;
    pub const CHILD_CLEARTID: u64 = 0x20_0000;
    pub const CHILD_SETTID: u64 = 0x100_0000;
    pub const NEW_NAMESPACES: u64 = 0x7e02_0000;
    pub const CLEAR_SIGHAND: u64 = 1 << 32;
}

/// What the caller wants of a child. An address is used only if its flag is set.
#[derive(Clone, Copy, Default)]
pub(crate) struct Birth {
    pub flags: u64,
    /// What the parent is sent when the child ends.
    pub exit_signal: Option<Signal>,
    /// The child's stack pointer, or zero for the caller's.
    pub stack: u64,
    pub thread_pointer: u64,
    pub id_for_parent: u64,
    pub id_for_child: u64,
    pub descriptor_for_parent: u64,
}

impl Birth {
    fn has(&self, flag: u64) -> bool {
        self.flags & flag != 0
    }

    /// Threads share everything. A new process can share memory, but has its own descriptors, folder and handlers.
    fn check(&self) -> Result<()> {
        const SHARED_BY_THREADS: u64 = flags::VM | flags::FS | flags::FILES | flags::SIGHAND;
        let shared = self.flags & SHARED_BY_THREADS;
        match self.has(flags::THREAD) {
            _ if self.has(flags::NEW_NAMESPACES) => Err(Errno::EPERM),
            true if shared == SHARED_BY_THREADS && !self.has(flags::PIDFD | flags::VFORK) => Ok(()),
            false if shared & !flags::VM == 0 => Ok(()),
            _ => Err(Errno::EINVAL),
        }
    }
}

impl Kernel {
    /// Returns the child's id. The child starts after the same instruction, with a result of zero.
    pub fn create_child(&mut self, birth: Birth) -> Outcome {
        if self.thread().call.progress == 0 {
            self.thread_mut().call.progress = self.give_birth(birth)? as u64;
        }
        let id = self.thread().call.progress;
        // After `vfork` the two share a stack, so not even a handler may run in the parent.
        match self.find_process(id as i32) {
            Ok(child) if self.processes[child].holds_up_parent => {
                Err(Unfinished::Blocked(Wait::on(Channel::Children(self.processes[child].parent))))
            }
            _ => Ok(id),
        }
    }

    fn give_birth(&mut self, birth: Birth) -> Result<i32> {
        birth.check()?;
        let Limit { soft: most, .. } = self.process().limits[RLIMIT_NPROC];
        let zombies = self.processes.values().filter(|process| process.ending.is_some());
        if (self.threads.values().count() + zombies.count()) as u64 >= most {
            self.clues.thread_limit_reached = true;
            return Err(Errno::EAGAIN);
        }
        if birth.has(flags::PIDFD) {
            self.free_descriptor(0)?;
        }
        let id = self.new_id();
        let process = if birth.has(flags::THREAD) { self.thread().process } else { self.copy_process(id, birth)? };
        let parent = self.thread();
        let mut child = Thread {
            registers: parent.registers.clone(),
            name: parent.name.clone(),
            mask: parent.mask,
            alternate_stack: parent.alternate_stack,
            ..Thread::new(id, process)
        };
        child.registers[Register::Rax] = 0;
        if birth.stack != 0 {
            child.registers[Register::Rsp] = birth.stack;
        }
        if birth.has(flags::SETTLS) {
            child.registers[Register::FsBase] = birth.thread_pointer;
        }
        if birth.has(flags::CHILD_CLEARTID) {
            child.id_to_clear = birth.id_for_child;
        }
        if birth.has(flags::VM) && !birth.has(flags::VFORK) {
            child.alternate_stack = AlternateStack::default();
        }
        let child = self.threads.insert(child);
        self.make_ready(child);

        // As on Linux, a bad address does not undo the birth.
        if birth.has(flags::CHILD_SETTID) {
            let _ = self.memories[self.processes[process].memory].space.write(birth.id_for_child, &id.to_le_bytes());
        }
        if birth.has(flags::PARENT_SETTID) {
            let _ = self.store_bytes(birth.id_for_parent, &id.to_le_bytes());
        }
        if birth.has(flags::PIDFD) {
            let fd = self.open_process(id, 0)? as i32;
            let _ = self.store_bytes(birth.descriptor_for_parent, &fd.to_le_bytes());
        }
        Ok(id)
    }

    fn copy_process(&mut self, pid: i32, birth: Birth) -> Result<Id<Process>> {
        let memory = if birth.has(flags::VM) { self.process().memory } else { self.fork_memory()? };
        let parent = self.process();
        let mut child = Process {
            parent: if birth.has(flags::PARENT) { parent.parent } else { parent.pid },
            group: parent.group,
            session: parent.session,
            exit_signal: birth.exit_signal,
            holds_up_parent: birth.has(flags::VFORK),
            descriptors: parent.descriptors.clone(),
            umask: parent.umask,
            settings: parent.settings,
            limits: parent.limits,
            actions: parent.actions,
            program: parent.program.clone(),
            ..Process::new(pid, memory, parent.directory.clone())
        };
        if birth.has(flags::CLEAR_SIGHAND) {
            child.actions.iter_mut().for_each(Action::forget_handler);
        }
        child.descriptors.iter().for_each(|(_, file)| self.hold(file));
        Ok(self.processes.insert(child))
    }

    /// Ids count up, and after the last begin again, leaving out those that still name something.
    fn new_id(&mut self) -> i32 {
        loop {
            self.last_id = if self.last_id == MAX_PID { super::FIRST_PID + 1 } else { self.last_id + 1 };
            let id = self.last_id;
            let is_used = self.processes.values().any(|other| [other.pid, other.group, other.session].contains(&id))
                || self.threads.values().any(|other| other.tid == id && other.state != State::Exited);
            if !is_used {
                return id;
            }
        }
    }
}
