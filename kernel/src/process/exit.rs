//! How threads and processes end, and what is left for their parents.

use super::{Change, PARENT_PID, Process, State, Thread};
use crate::clock::SECOND;
use crate::file::FileKind;
use crate::host::Stream;
use crate::kernel::Kernel;
use crate::signal::{Action, Info};
use crate::table::Id;
use crate::timers::Timers;
use crate::wait::Channel;
use crate::{Ending, Printable, Signal};

/// How much of the guest's time is left to processes that outlive the first. A background job should finish, but a
/// daemon never will.
const GRACE: u64 = 600 * SECOND;
/// How much if the user has asked the run to end.
const SHORT_GRACE: u64 = SECOND;
/// A sleep that takes no real time counts as no more than this.
const LONGEST_SLEEP_COUNTED: u64 = SECOND;

/// The first process has ended, and others are still finishing.
#[derive(Clone)]
pub(crate) struct FirstExit {
    ending: Ending,
    /// The thread that ended it.
    thread: Id<Thread>,
    /// When the others' time began to count.
    time: u64,
    /// Whether the user has since asked for the others to end too.
    pub(super) is_cut_short: bool,
}

impl Kernel {
    /// Ends the current thread. The process ends with its last one.
    pub fn exit_thread(&mut self, status: u8) {
        if self.threads_of(self.thread().process).len() == 1 {
            return self.exit_process(Ending::Exited(status));
        }
        self.release_futexes(self.current);
        self.clear_thread_id();
        self.abandon_call(self.current);
        self.thread_mut().state = State::Exited;
        // It may have been the one that would take a pending signal.
        self.offer_signals();
    }

    /// Ends all threads of the current process.
    pub fn exit_process(&mut self, ending: Ending) {
        let (id, pid) = (self.thread().process, self.process().pid);
        self.process_mut().ending = Some(match ending {
            Ending::Killed(signal, _) => Change::Killed(signal),
            Ending::Exited(status) => Change::Exited(status),
            Ending::Deadlocked(_) | Ending::Halted => Change::Killed(Signal::SIGKILL),
        });
        self.stop_other_threads();
        self.thread_mut().state = State::Exited;
        if id == self.first {
            self.first_exit =
                Some(FirstExit { ending, thread: self.current, time: self.clock.now(), is_cut_short: false });
        }
        if self.first_exit.is_some() && self.processes.values().all(|process| process.ending.is_some()) {
            return self.end_with_first_process();
        }
        if id == self.first {
            // From now on it matters which streams are terminals.
            self.is_terminal(Stream::Output);
            self.is_terminal(Stream::Error);
        }
        self.leave_program();
        self.process_mut().timers = Timers::default();
        let open: Vec<i32> = self.process().descriptors.iter().map(|(fd, _)| fd).collect();
        // There is nobody left to hear of an error.
        for fd in open {
            let _ = self.close_descriptor(fd);
        }
        self.leave_session(id);
        self.give_up_children(pid);
        self.scheduler.note_timeout(self.grace_end());
    }

    /// What `exit` and `execve` share: the threads that wait for this one to be done with its memory may go on.
    pub fn leave_program(&mut self) {
        self.release_futexes(self.current);
        self.abandon_call(self.current);
        let Process { pid, memory, parent, .. } = *self.process();
        if self.processes.values().any(|other| other.pid != pid && other.ending.is_none() && other.memory == memory) {
            self.clear_thread_id();
        }
        if std::mem::take(&mut self.process_mut().holds_up_parent) {
            self.notify(Channel::Children(parent), 0);
        }
    }

    /// Ends the current process's other threads. When the first process ends they stay, for a debugger to look at.
    pub fn stop_other_threads(&mut self) {
        let process = self.thread().process;
        let are_kept = process == self.first && self.process().ending.is_some();
        for thread in self.threads_of(process) {
            if thread != self.current {
                self.release_futexes(thread);
                self.abandon_call(thread);
                self.scheduler.forget(thread);
                self.threads[thread].state = State::Exited;
                if !are_kept {
                    self.threads.remove(thread);
                }
            }
        }
    }

    /// Lets go of what a thread's unfinished call holds.
    pub fn abandon_call(&mut self, thread: Id<Thread>) {
        self.futexes.forget(thread);
        self.release_call_files(thread);
        if let Some(file) = self.threads[thread].call.opened.take() {
            // It was a pipe, and closing one cannot fail.
            let _ = self.release(file);
        }
    }

    /// Removes the current thread, which has exited. This waits until the kernel has finished with its last call.
    pub fn bury_thread(&mut self) {
        let (thread, id) = (self.current, self.thread().process);
        let ending = self.process().ending;
        if id == self.first && ending.is_some() {
            return;
        }
        self.threads.remove(thread);
        // Some thread is always current, and the first process always has one.
        self.current = self.threads_of(self.first)[0];
        if let Some(ending) = ending {
            self.release_memory(self.processes[id].memory);
            self.report_to_parent(id, ending);
        }
    }

    /// Leaves `change` for the parent's next `wait`, and tells the parent so.
    pub fn report_to_parent(&mut self, id: Id<Process>, change: Change) {
        self.processes[id].unreported = Some(change);
        let Process { parent, exit_signal, ending, .. } = self.processes[id];
        self.notify(Channel::Children(parent), 0);
        let Ok(parent) = self.find_process(parent) else { return self.reap_orphan(id) };
        let action = self.processes[parent].actions[Signal::SIGCHLD.index()];
        let signal = match ending {
            Some(_) => exit_signal,
            None => Some(Signal::SIGCHLD).filter(|_| action.flags & Action::SA_NOCLDSTOP == 0),
        };
        if let Some(signal) = signal {
            // Only the queue of real-time signals can be full.
            let _ = self.send(parent, None, Info { signal, ..self.child_info(id, change) });
        }
        let leaves_no_zombies = action.handler == Action::SIG_IGN || action.flags & Action::SA_NOCLDWAIT != 0;
        if leaves_no_zombies && exit_signal == Some(Signal::SIGCHLD) {
            self.reap_orphan(id);
        }
    }

    /// Removes a process that has ended and that nobody will wait for.
    fn reap_orphan(&mut self, id: Id<Process>) {
        if id != self.first && self.processes[id].ending.is_some() {
            self.processes.remove(id);
        }
    }

    /// The children go to the nearest ancestor that has asked for orphans, or else out of the machine's sight.
    fn give_up_children(&mut self, pid: i32) {
        let parent_of = |&id: &Id<Process>| self.find_process(self.processes[id].parent).ok();
        let mut ancestors = std::iter::successors(Some(self.thread().process), parent_of).map(|id| &self.processes[id]);
        let adopter = ancestors.find(|ancestor| ancestor.adopts_orphans && ancestor.ending.is_none());
        let adopter = adopter.map_or(PARENT_PID, |adopter| adopter.pid);
        for id in self.processes.ids_where(|child| child.parent == pid) {
            let child = &mut self.processes[id];
            (child.parent, child.exit_signal) = (adopter, Some(Signal::SIGCHLD));
            let Process { ending, orphan_signal, group, .. } = *child;
            match (ending, orphan_signal) {
                (Some(ending), _) => self.report_to_parent(id, ending),
                (None, Some(signal)) => drop(self.send(id, None, self.info_from_current(signal, Info::SI_USER))),
                (None, None) => {}
            }
            self.hang_up_if_stranded(group);
        }
    }

    /// When the processes that outlive the first will be ended.
    pub fn grace_end(&self) -> Option<u64> {
        let FirstExit { time, is_cut_short, .. } = *self.first_exit.as_ref()?;
        let grace = if self.console.was_told_to_end { SHORT_GRACE } else { GRACE };
        Some(if is_cut_short { time } else { time + grace })
    }

    /// The clock is about to jump to `time`, which costs the user nothing, and so takes little of the grace.
    pub fn excuse_sleep(&mut self, time: u64) {
        if let Some(first_exit) = self.first_exit.as_mut().filter(|first_exit| !first_exit.is_cut_short) {
            first_exit.time += time.saturating_sub(self.clock.now()).saturating_sub(LONGEST_SLEEP_COUNTED);
        }
    }

    /// Whether a process still holds a piped output stream. Its reader waits for the end, unless it has said to stop.
    pub fn is_output_awaited(&self) -> bool {
        let is_piped = |stream| stream != Stream::Input && !self.console.is_known_terminal(stream);
        let is_held = self.files.values().any(|file| matches!(file.kind, FileKind::Stream(stream) if is_piped(stream)));
        is_held && !self.console.was_told_to_end
    }

    pub fn end_with_first_process(&mut self) {
        let Some(FirstExit { ending, thread, .. }) = self.first_exit.take() else { return };
        let left = self.processes.values().filter(|process| process.ending.is_none());
        self.clues.left_running = left.map(|process| Printable(process.program.path.name()).to_string()).collect();
        self.current = thread;
        self.end(ending);
    }
}
