//! The requests of `ioctl` that terminals understand.

use super::{require, zero};
use crate::errno::Result;
use crate::file::flags::O_CLOEXEC;
use crate::file::{FileKind, events};
use crate::fs::{Device, Entry, Node};
use crate::host::{Reply, Request, ask};
use crate::kernel::Kernel;
use crate::table::Id;
use crate::terminal::{Settings, Terminal};
use crate::wait::{Channel, Outcome, Unfinished};
use crate::{Errno, Path, Signal};

const TCGETS: u32 = 0x5401;
const TCSETS: u32 = 0x5402;
const TCSETSF: u32 = 0x5404;
const TCSBRK: u32 = 0x5409;
const TCXONC: u32 = 0x540a;
const TCFLSH: u32 = 0x540b;
const TIOCSCTTY: u32 = 0x540e;
const TIOCGPGRP: u32 = 0x540f;
const TIOCSPGRP: u32 = 0x5410;
const TIOCOUTQ: u32 = 0x5411;
const TIOCGWINSZ: u32 = 0x5413;
const TIOCSWINSZ: u32 = 0x5414;
const TIOCNOTTY: u32 = 0x5422;
const TIOCGSID: u32 = 0x5429;
const TIOCGPTPEER: u32 = 0x5441;
const TCGETS2: u32 = 0x802c_542a;
const TCSETS2: u32 = 0x402c_542b;
const TCSETSF2: u32 = 0x402c_542d;
const TIOCGPTN: u32 = 0x8004_5430;
const TIOCSPTLCK: u32 = 0x4004_5431;

/// The argument of `TCXONC` that restarts output.
const TCOON: u64 = 1;
/// The argument of `TCFLSH` that leaves input alone.
const TCOFLUSH: u64 = 1;

/// The size of `struct termios`, which lacks the two speeds of `struct termios2`.
const TERMIOS_SIZE: usize = 36;

impl Kernel {
    pub(super) fn control_terminal(&mut self, kind: &FileKind, request: u32, argument: u64) -> Outcome {
        let id = match *kind {
            FileKind::Stream(stream) if self.is_terminal(stream) => self.console.terminal,
            FileKind::Master(id) | FileKind::Pseudo(id) => id,
            _ => return Err(Errno::ENOTTY.into()),
        };
        let is_master = matches!(kind, FileKind::Master(_));
        if !is_master && matches!(request, TCSETS..=TCSETSF | TCSETS2..=TCSETSF2 | TCSBRK..=TCFLSH | TIOCSPGRP) {
            match self.require_foreground(id, Signal::SIGTTOU) {
                Err(Unfinished::Failed(Errno::EIO)) if request == TIOCSPGRP => return Err(Errno::ENOTTY.into()),
                result => result?,
            }
        }
        if matches!(request, TCSETSF | TCSETSF2) || request == TCFLSH && argument != TCOFLUSH && !is_master {
            self.terminals[id].pseudo.iter_mut().for_each(|pseudo| pseudo.discipline.discard_input());
        }
        let Terminal { mut settings, session, foreground, .. } = self.terminals[id];
        let is_controlling = session == Some(self.process().session);
        zero(match request {
            TCGETS => self.store_bytes(argument, &settings.0[..TERMIOS_SIZE]),
            TCGETS2 => self.store_bytes(argument, &settings.0),
            TCSETS..=TCSETSF => {
                settings.0[..TERMIOS_SIZE].copy_from_slice(&self.load_bytes::<TERMIOS_SIZE>(argument)?);
                self.change_settings(id, kind, settings)
            }
            TCSETS2..=TCSETSF2 => self.change_settings(id, kind, Settings(self.load_bytes(argument)?)),
            TIOCGWINSZ => self.window(id, kind).and_then(|window| self.store_bytes(argument, &window)),
            TIOCSWINSZ => self.load_bytes(argument).map(|window| self.resize_window(id, window)),
            TIOCGPGRP if is_controlling || is_master => self.store_bytes(argument, &foreground.to_le_bytes()),
            TIOCGSID if is_controlling || is_master => {
                self.store_bytes(argument, &session.ok_or(Errno::ENOTTY)?.to_le_bytes())
            }
            TIOCSPGRP if is_controlling => self.load_int(argument).and_then(|group| self.bring_forward(id, group)),
            TIOCSCTTY => require(self.claim_terminal(id), Errno::EPERM),
            TIOCNOTTY if is_controlling => {
                self.terminals[id].session = session.filter(|&leader| leader != self.process().pid);
                Ok(())
            }
            // Output is never held back, and cannot be.
            TCSBRK | TCFLSH => Ok(()),
            TCXONC => require(argument == TCOON, Errno::EINVAL),
            TIOCOUTQ => self.store_bytes(argument, &[0; 4]),
            TIOCGPTN if is_master => self.store_bytes(argument, &id.number().to_le_bytes()),
            TIOCSPTLCK if is_master => self.load_int(argument).map(|lock| self.pseudo(id).is_unlocked = lock == 0),
            TIOCGPTPEER if is_master => {
                let (fd, path) = (self.free_descriptor(0)?, Path::new(format!("/dev/pts/{}", id.number())));
                let file =
                    self.open_entry(Entry { path, node: Node::Device(Device::Pseudo(id)) }, argument as u32, 0)?;
                return Ok(self.install(fd, file, argument as u32 & O_CLOEXEC != 0));
            }
            _ => Err(Errno::ENOTTY),
        })
    }

    fn change_settings(&mut self, id: Id<Terminal>, kind: &FileKind, settings: Settings) -> Result<()> {
        self.terminals[id].settings = settings;
        if let FileKind::Stream(stream) = *kind {
            return self.host.perform(Request::SetTerminalMode(stream, settings.mode()));
        }
        self.pseudo(id).discipline.adapt(&settings);
        self.notify(Channel::Terminal(id), events::ALL);
        Ok(())
    }

    fn window(&mut self, id: Id<Terminal>, kind: &FileKind) -> Result<Vec<u8>> {
        let FileKind::Stream(stream) = *kind else { return Ok(self.pseudo(id).window.into()) };
        let size = ask!(self.host, Request::Window(stream), Reply::Window(rows, columns) => [rows, columns, 0, 0])?;
        Ok(size.map(u16::to_le_bytes).concat())
    }

    /// The size of the user's own terminal is not the guest's to change.
    fn resize_window(&mut self, id: Id<Terminal>, window: [u8; 8]) {
        if let Some(pseudo) = &mut self.terminals[id].pseudo
            && std::mem::replace(&mut pseudo.window, window) != window
        {
            self.signal_group(self.terminals[id].foreground, Signal::SIGWINCH);
        }
    }

    fn bring_forward(&mut self, id: Id<Terminal>, group: i32) -> Result<()> {
        require(group >= 0, Errno::EINVAL)?;
        require(!self.members_of(group).is_empty(), Errno::ESRCH)?;
        require(self.is_group_in_session(group), Errno::EPERM)?;
        self.terminals[id].foreground = group;
        Ok(())
    }
}
