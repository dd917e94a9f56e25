//! Pseudo-terminals. One program holds the master end and plays the user; others see an ordinary terminal.

use super::discipline::Discipline;
use super::{Settings, Terminal};
use crate::errno::{Result, require};
use crate::file::flags::O_NOCTTY;
use crate::file::{FileKind, events};
use crate::kernel::Kernel;
use crate::table::Id;
use crate::wait::{Channel, Outcome, Wait};
use crate::{Errno, Signal};

#[derive(Clone, Default)]
pub(crate) struct Pseudo {
    pub discipline: Discipline,
    /// A `struct winsize`.
    pub window: [u8; 8],
    pub is_unlocked: bool,
    pub(super) has_master: bool,
    /// How many open files there are for the terminal's end, once there has been any.
    users: Option<u32>,
}

impl Kernel {
    pub fn pseudo(&mut self, id: Id<Terminal>) -> &mut Pseudo {
        self.terminals[id].pseudo.as_mut().expect("only a pseudo-terminal has these kinds of file")
    }

    pub fn open_master(&mut self) -> FileKind {
        let pseudo = Some(Pseudo { has_master: true, ..Pseudo::default() });
        let terminal = Terminal { settings: Settings::default(), session: None, foreground: 0, pseudo };
        FileKind::Master(self.terminals.insert(terminal))
    }

    pub fn open_pseudo(&mut self, id: Id<Terminal>, flags: u32) -> Result<FileKind> {
        let pseudo = self.pseudo(id);
        require(pseudo.is_unlocked && pseudo.has_master, Errno::EIO)?;
        *pseudo.users.get_or_insert(0) += 1;
        if flags & O_NOCTTY == 0 {
            self.claim_terminal(id);
        }
        Ok(FileKind::Pseudo(id))
    }

    /// Closing the master is like hanging up the line.
    pub fn close_pseudo(&mut self, id: Id<Terminal>, is_master: bool) {
        let pseudo = self.pseudo(id);
        pseudo.has_master &= !is_master;
        pseudo.users = pseudo.users.map(|users| users - u32::from(!is_master));
        let is_unused = !pseudo.has_master && pseudo.users.unwrap_or(0) == 0;
        if is_master && let Some(session) = self.terminals[id].session.take() {
            self.signal_group(session, Signal::SIGHUP);
            self.signal_group(session, Signal::SIGCONT);
        }
        self.notify(Channel::Terminal(id), events::ALL);
        if is_unused {
            self.terminals.remove(id);
        }
    }

    pub fn read_master(&mut self, id: Id<Terminal>, length: usize, flags: u32) -> Outcome<Vec<u8>> {
        let Pseudo { discipline: Discipline { output, .. }, users, .. } = self.pseudo(id);
        if output.is_empty() {
            require(*users != Some(0), Errno::EIO)?;
            return Err(self.block_file(flags, Wait::on(Channel::Terminal(id))));
        }
        let bytes = output.drain(..length.min(output.len())).collect();
        self.notify(Channel::Terminal(id), events::WRITABLE);
        Ok(bytes)
    }

    pub fn write_master(&mut self, id: Id<Terminal>, bytes: &[u8], flags: u32) -> Outcome<usize> {
        let (settings, mut count) = (self.terminals[id].settings, 0);
        while count < bytes.len() && self.pseudo(id).discipline.has_room_for_keys() {
            if let Some(signal) = self.pseudo(id).discipline.press(bytes[count], &settings) {
                self.signal_group(self.terminals[id].foreground, signal);
            }
            count += 1;
        }
        self.finish_writing(id, count, flags)
    }

    pub fn read_pseudo(&mut self, id: Id<Terminal>, length: usize, flags: u32) -> Outcome<Vec<u8>> {
        self.require_foreground(id, Signal::SIGTTIN)?;
        let settings = self.terminals[id].settings;
        let pseudo = self.pseudo(id);
        if pseudo.has_master && !pseudo.discipline.has_input() {
            return self.await_typing(settings.patience(), flags, Wait::on(Channel::Terminal(id)));
        }
        let bytes = pseudo.discipline.read(length, &settings);
        self.notify(Channel::Terminal(id), events::WRITABLE);
        Ok(bytes)
    }

    pub fn write_pseudo(&mut self, id: Id<Terminal>, bytes: &[u8], flags: u32) -> Outcome<usize> {
        self.require_right_to_write(id)?;
        let (settings, mut count) = (self.terminals[id].settings, 0);
        let pseudo = self.pseudo(id);
        require(pseudo.has_master, Errno::EIO)?;
        while count < bytes.len() && pseudo.discipline.has_room_for_output() {
            pseudo.discipline.show(bytes[count], &settings);
            count += 1;
        }
        self.finish_writing(id, count, flags)
    }

    fn finish_writing(&mut self, id: Id<Terminal>, count: usize, flags: u32) -> Outcome<usize> {
        if count == 0 {
            return Err(self.block_file(flags, Wait::on(Channel::Terminal(id))));
        }
        self.notify(Channel::Terminal(id), events::READABLE);
        Ok(count)
    }

    pub fn pseudo_events(&mut self, id: Id<Terminal>, is_master: bool) -> u16 {
        let Pseudo { discipline, has_master, users, .. } = self.pseudo(id);
        let (readable, writable, hung_up) = match is_master {
            true => (!discipline.output.is_empty(), discipline.has_room_for_keys(), *users == Some(0)),
            false => (discipline.has_input() || !*has_master, discipline.has_room_for_output(), !*has_master),
        };
        events::those([(events::READABLE, readable), (events::WRITABLE, writable), (events::HUNG_UP, hung_up)])
    }
}
