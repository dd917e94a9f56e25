//! Job control: process groups, sessions, and stopping and continuing.
//!
//! A shell puts each pipeline in a group of its own, and all of them in its session. A terminal belongs to one
//! session, and sends its signals to the group that is in the foreground.

use super::{Change, FIRST_PID, PARENT_PID, Process};
use crate::errno::Result;
use crate::host::Request;
use crate::kernel::Kernel;
use crate::signal::Info;
use crate::table::Id;
use crate::{Errno, Signal};

impl Kernel {
    pub fn members_of(&self, group: i32) -> Vec<Id<Process>> {
        self.processes.ids_where(|process| process.group == group)
    }

    pub fn signal_group(&mut self, group: i32, signal: Signal) {
        for process in self.members_of(group) {
            // Only the queue of real-time signals can be full.
            let _ = self.send(process, None, Info::from_kernel(signal));
        }
    }

    /// Whether there is a group with this id in the current process's session.
    pub fn is_group_in_session(&self, group: i32) -> bool {
        self.processes.values().any(|other| other.group == group && other.session == self.process().session)
    }

    pub fn set_group(&mut self, pid: i32, group: i32) -> Result<()> {
        if group < 0 {
            return Err(Errno::EINVAL);
        }
        let id = self.process_or_own(pid)?;
        let (caller, target) = (self.process(), &self.processes[id]);
        let (group, is_child) = (if group == 0 { target.pid } else { group }, target.parent == caller.pid);
        match target.pid == caller.pid {
            false if !is_child => Err(Errno::ESRCH),
            false if target.session != caller.session => Err(Errno::EPERM),
            false if target.has_executed => Err(Errno::EACCES),
            _ if target.session == target.pid || group != target.pid && !self.is_group_in_session(group) => {
                Err(Errno::EPERM)
            }
            _ => {
                self.processes[id].group = group;
                Ok(())
            }
        }
    }

    pub fn start_session(&mut self) -> Result<i32> {
        let pid = self.process().pid;
        if !self.members_of(pid).is_empty() {
            return Err(Errno::EPERM);
        }
        let process = self.process_mut();
        (process.group, process.session) = (pid, pid);
        Ok(pid)
    }

    /// Whether no member of a group has a parent that could act as its shell. The first process has one outside.
    pub fn is_orphaned(&self, group: i32) -> bool {
        let has_shell = |member: &Process| match self.find_process(member.parent) {
            Ok(parent) => self.processes[parent].group != group && self.processes[parent].session == member.session,
            Err(_) => member.pid == FIRST_PID,
        };
        !self.processes.values().any(|member| member.group == group && member.ending.is_none() && has_shell(member))
    }

    /// Stopped processes that nobody is left to continue are told that their terminal is gone.
    pub(super) fn hang_up_if_stranded(&mut self, group: i32) {
        let has_stopped = self.processes.values().any(|member| member.group == group && member.is_stopped);
        if has_stopped && self.is_orphaned(group) {
            self.signal_group(group, Signal::SIGHUP);
            self.signal_group(group, Signal::SIGCONT);
        }
    }

    /// When a session's leader ends, the session loses its terminal.
    pub(super) fn leave_session(&mut self, id: Id<Process>) {
        let Process { pid, session, .. } = self.processes[id];
        if let Some(terminal) = self.controlling_terminal().filter(|_| pid == session) {
            self.terminals[terminal].session = None;
            self.signal_group(self.terminals[terminal].foreground, Signal::SIGHUP);
        }
    }

    /// Stops the current process. Each of its threads falls asleep when its turn comes.
    pub fn stop_process(&mut self, signal: Signal) {
        if signal == Signal::SIGSTOP || !self.is_orphaned(self.process().group) {
            self.trace(|_| format!("--- stopped by {signal:?} ---"));
            self.process_mut().is_stopped = true;
            self.report_to_parent(self.thread().process, Change::Stopped(signal));
        }
    }

    pub fn continue_process(&mut self, id: Id<Process>) {
        if std::mem::take(&mut self.processes[id].is_stopped) {
            self.wake_if(|thread| thread.process == id);
            self.report_to_parent(id, Change::Continued);
        }
    }

    /// The first process is the job of the user's own shell, so when it stops, mini64 does.
    pub fn suspend(&mut self) {
        self.console.was_told_to_stop = false;
        // A host that cannot stop goes straight on.
        let _ = self.host.perform(Request::Suspend);
        self.signal_group(self.processes[self.first].group, Signal::SIGCONT);
    }

    /// The terminal's signals go to its foreground job, and any other to the first process.
    pub fn take_outside_signal(&mut self, signal: Signal) {
        let is_fatal = matches!(signal, Signal::SIGINT | Signal::SIGQUIT | Signal::SIGTERM | Signal::SIGHUP);
        self.console.was_told_to_end |= is_fatal;
        self.console.was_told_to_stop |= signal == Signal::SIGTSTP;
        if let Some(first_exit) = self.first_exit.as_mut().filter(|_| is_fatal) {
            first_exit.is_cut_short = true;
            self.scheduler.note_timeout(self.grace_end());
        }
        let foreground = self.terminals[self.console.terminal].foreground;
        match signal {
            Signal::SIGINT | Signal::SIGQUIT | Signal::SIGTSTP | Signal::SIGWINCH => {
                self.signal_group(foreground, signal)
            }
            _ => drop(self.send(self.first, None, Info::sent_by(PARENT_PID, self.user, signal, Info::SI_USER))),
        }
    }
}
