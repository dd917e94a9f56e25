//! `epoll`: a list of files to wait for that stays in the kernel.

use super::readiness::Watched;
use super::{FileKind, OpenFile, events};
use crate::host::Stream;
use crate::kernel::Kernel;
use crate::table::Id;
use crate::wait::{Channel, Outcome, Wait};

const ONE_SHOT: u32 = 1 << 30;
const EDGE_TRIGGERED: u32 = 1 << 31;

#[derive(Clone, Copy)]
pub(crate) struct Interest {
    pub fd: i32,
    pub file: Id<OpenFile>,
    channel: Channel,
    /// The events, and the flags that say how often to report them.
    request: u32,
    /// What the guest gets back with them.
    data: u64,
    /// The events that would be reported now. With edge triggering, each is left out until it has come anew.
    armed: u16,
}

impl Interest {
    fn wanted(&self) -> u16 {
        self.request as u16 | events::ALWAYS
    }

    fn watched(&self) -> Watched {
        Watched { file: self.file, wanted: self.wanted() & self.armed }
    }

    fn is_edge_triggered(&self) -> bool {
        self.request & (EDGE_TRIGGERED | ONE_SHOT) == EDGE_TRIGGERED
    }
}

/// A file that has been reported goes to the back, so that none is starved.
#[derive(Clone, Default)]
pub(crate) struct Epoll(pub Vec<Interest>);

impl Epoll {
    pub fn note_edge(&mut self, channel: Channel, events: u16) {
        let concerned = self.0.iter_mut().filter(|interest| interest.channel == channel);
        concerned.filter(|interest| interest.is_edge_triggered()).for_each(|interest| interest.armed |= events);
    }
}

impl Kernel {
    pub fn interest(&self, fd: i32, file: Id<OpenFile>, request: u32, data: u64) -> Interest {
        // These announce no edges of their own. Reporting them while they are ready is allowed, and loses nothing.
        let is_silent = matches!(self.files[file].kind, FileKind::Stream(Stream::Input) | FileKind::Epoll(_));
        let request = if is_silent { request & !EDGE_TRIGGERED } else { request };
        Interest { fd, file, channel: self.channel_of(file), request, data, armed: events::ALL }
    }

    /// Whether `outer` is, or watches, the file `inner`, however indirectly.
    pub fn leads_to(&self, outer: Id<OpenFile>, inner: Id<OpenFile>, depth: u32) -> bool {
        let FileKind::Epoll(epoll) = self.files[outer].kind else { return false };
        outer == inner
            || depth == 0
            || self.epolls[epoll].0.iter().any(|next| self.leads_to(next.file, inner, depth - 1))
    }

    pub(super) fn has_epoll_events(&mut self, id: Id<Epoll>, wait: &mut Wait) -> Outcome<bool> {
        let mut is_ready = false;
        for watched in Vec::from_iter(self.epolls[id].0.iter().map(Interest::watched)) {
            is_ready |= watched.wanted != 0 && self.events_of(watched, wait)? & watched.wanted != 0;
        }
        Ok(is_ready)
    }

    /// Takes up to `most` pairs of events and the guest's data, or blocks until there is one.
    pub fn take_epoll_events(&mut self, id: Id<Epoll>, most: usize, deadline: Option<u64>) -> Outcome<Vec<(u16, u64)>> {
        let (found, wait) = self.survey(&Vec::from_iter(self.epolls[id].0.iter().map(Interest::watched)), deadline)?;
        let (mut taken, mut reported, mut rest) = (Vec::new(), Vec::new(), Vec::new());
        for (mut interest, found) in std::mem::take(&mut self.epolls[id].0).into_iter().zip(found) {
            if found & interest.watched().wanted == 0 || taken.len() == most {
                rest.push(interest);
                continue;
            }
            taken.push((found & interest.wanted(), interest.data));
            if interest.request & ONE_SHOT != 0 {
                interest.armed = 0;
            } else if interest.is_edge_triggered() {
                interest.armed = !found;
            }
            reported.push(interest);
        }
        self.epolls[id].0 = [rest, reported].concat();
        if taken.is_empty() && !self.is_past(deadline) { Err(self.block(wait)) } else { Ok(taken) }
    }
}
