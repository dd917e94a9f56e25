//! Terminals: the user's own, which the host drives, and the pseudo-terminals that guests make for each other.

mod discipline;
mod pseudo;
mod settings;

pub(crate) use pseudo::Pseudo;
pub(crate) use settings::Settings;

use self::settings::Flag;
use crate::errno::require;
use crate::kernel::Kernel;
use crate::process::{FIRST_PID, PARENT_PID};
use crate::signal::Action;
use crate::table::Id;
use crate::wait::{Outcome, Wait};
use crate::{Errno, Signal};

#[derive(Clone)]
pub(crate) struct Terminal {
    pub settings: Settings,
    /// The session that it controls.
    pub session: Option<i32>,
    /// The group that may read from it, and gets its signals.
    pub foreground: i32,
    pub pseudo: Option<Pseudo>,
}

impl Terminal {
    pub fn console() -> Terminal {
        Terminal { settings: Settings::default(), session: Some(PARENT_PID), foreground: FIRST_PID, pseudo: None }
    }

    pub fn has_master(&self) -> bool {
        self.pseudo.as_ref().is_some_and(|pseudo| pseudo.has_master)
    }
}

impl Kernel {
    pub fn controlling_terminal(&self) -> Option<Id<Terminal>> {
        self.terminals.find(|terminal| terminal.session == Some(self.process().session))
    }

    /// Makes a free terminal that of the current process's session, if the process leads one that has none.
    pub fn claim_terminal(&mut self, id: Id<Terminal>) -> bool {
        let (pid, session) = (self.process().pid, self.process().session);
        if pid == session && self.controlling_terminal().is_none() && self.terminals[id].session.is_none() {
            (self.terminals[id].session, self.terminals[id].foreground) = (Some(session), self.process().group);
        }
        pid == session && self.controlling_terminal() == Some(id)
    }

    /// Stops a background job that uses its terminal, with `SIGTTIN` for reading and `SIGTTOU` for anything else.
    pub fn require_foreground(&mut self, id: Id<Terminal>, signal: Signal) -> Outcome<()> {
        let (terminal, process) = (&self.terminals[id], self.process());
        if terminal.session != Some(process.session) || terminal.foreground == process.group {
            return Ok(());
        }
        if self.thread().mask.contains(signal) || process.actions[signal.index()].handler == Action::SIG_IGN {
            return Ok(require(signal == Signal::SIGTTOU, Errno::EIO)?);
        }
        require(!self.is_orphaned(process.group), Errno::EIO)?;
        self.signal_group(process.group, signal);
        Err(self.block(Wait::BRIEFLY))
    }

    pub fn require_right_to_write(&mut self, id: Id<Terminal>) -> Outcome<()> {
        match self.terminals[id].settings.has(Flag::STOP_BACKGROUND_OUTPUT) {
            true => self.require_foreground(id, Signal::SIGTTOU),
            false => Ok(()),
        }
    }

    /// What a read does when nothing has been typed.
    pub fn await_typing(&self, patience: Option<u64>, flags: u32, wait: Wait) -> Outcome<Vec<u8>> {
        let until = patience.map(|patience| self.call_started() + patience);
        if self.is_past(until) { Ok(Vec::new()) } else { Err(self.block_file(flags, Wait { until, ..wait })) }
    }
}
