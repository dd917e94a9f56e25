//! Whether files are ready to be read or written: what `poll`, `select` and `epoll` have in common.

use super::flags::writes;
use super::{FileKind, OpenFile, events};
use crate::Errno;
use crate::host::Stream;
use crate::kernel::Kernel;
use crate::table::Id;
use crate::wait::{Channel, Outcome, Unfinished, Wait};

/// A file, and the events that would end a wait for it.
#[derive(Clone, Copy)]
pub(crate) struct Watched {
    pub file: Id<OpenFile>,
    pub wanted: u16,
}

impl Kernel {
    /// The channel on which a file's changes are announced.
    pub fn channel_of(&self, id: Id<OpenFile>) -> Channel {
        match self.files[id].kind {
            FileKind::Pipe(pipe) => Channel::Pipe(pipe),
            FileKind::Socket(socket) => Channel::Socket(socket),
            FileKind::Master(terminal) | FileKind::Pseudo(terminal) => Channel::Terminal(terminal),
            _ => Channel::File(id),
        }
    }

    /// The events that hold for each file, and how to wait if that is not enough.
    ///
    /// Looking at piped input stops the whole machine until a line comes, and whoever is to send it may be waiting
    /// for an answer. So it is left alone while there is anything else to read, or any other thread can run.
    pub fn survey(&mut self, files: &[Watched], deadline: Option<u64>) -> Outcome<(Vec<u16>, Wait)> {
        let mut wait = Wait { channel: Channel::Any, ..Wait::until(deadline) };
        let found = files.iter().map(|&watched| self.events_of(watched, &mut wait)).collect::<Outcome<Vec<_>>>();
        let mut found = found.map_err(never_restarted)?;
        if !wait.input || self.is_input_timed() {
            return Ok((found, wait));
        }
        let mut ready = files.iter().zip(&found).map(|(watched, found)| (watched.file, found & watched.wanted));
        let is_any_ready = ready.clone().any(|(_, events)| events != 0);
        let has_more_to_read = ready.any(|(file, events)| {
            events & (events::READABLE | events::HUNG_UP) != 0 && !self.files[file].is_seekable()
        });
        if (!has_more_to_read || self.console.piped.is_line_begun()) && self.may_await_input() {
            let returns_at = if is_any_ready || wait.network { Some(self.clock.now()) } else { wait.until };
            self.poll_line(returns_at).map_err(never_restarted)?;
            wait.input = false;
            let again = files.iter().map(|&watched| self.events_of(watched, &mut wait)).collect::<Outcome<_>>();
            found = again.map_err(never_restarted)?;
        } else if !is_any_ready {
            // The guest's time stands still until the input comes, so the timeout cannot end this.
            return Err(self.block(Wait { until: None, ..wait }));
        }
        Ok((found, wait))
    }

    /// If the time or the host could change the events, `wait` learns of it.
    pub(super) fn events_of(&mut self, Watched { file, wanted }: Watched, wait: &mut Wait) -> Outcome<u16> {
        let (flags, readable_if) = (self.files[file].flags, |holds: bool| u16::from(holds) * events::READABLE);
        Ok(match self.files[file].kind {
            FileKind::Pipe(pipe) => self.pipes[pipe].events(flags),
            FileKind::Socket(socket) => self.socket_events(socket, wanted, wait)?,
            FileKind::Master(terminal) => self.pseudo_events(terminal, true),
            FileKind::Pseudo(terminal) => self.pseudo_events(terminal, false),
            FileKind::Stream(Stream::Input) if wanted & events::READABLE != 0 => self.input_events(wait)?,
            FileKind::Stream(Stream::Input) if !writes(flags) => 0,
            FileKind::Stream(_) => events::WRITABLE,
            FileKind::Counter { count, .. } => {
                events::those([(events::READABLE, count > 0), (events::WRITABLE, count < u64::MAX - 1)])
            }
            FileKind::Timer(timer) => {
                wait.end_by(timer.expiry.filter(|&expiry| expiry > self.clock.now()));
                readable_if(self.is_past(timer.expiry))
            }
            FileKind::Signals(signals) => {
                wait.signals.0 |= signals.0;
                readable_if(self.pending_signals().0 & signals.0 != 0)
            }
            FileKind::Process(pid) => {
                readable_if(self.find_process(pid).map_or(true, |id| self.processes[id].ending.is_some()))
            }
            FileKind::Epoll(epoll) => readable_if(self.has_epoll_events(epoll, wait)?),
            _ => events::READABLE | events::WRITABLE,
        })
    }
}

fn never_restarted(stop: Unfinished) -> Unfinished {
    if matches!(stop, Unfinished::Interrupted) { Errno::EINTR.into() } else { stop }
}
