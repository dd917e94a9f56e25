//! The record of everything that the host has answered.
//!
//! A machine is a function of its start and of the host's replies. So a clone that is given the same replies runs
//! through the same states, and the host need not hear of it: no file is written twice and no input is read twice.
//! A machine and its clones share one journal. Whichever reaches a request first puts it to the host; the others
//! find the reply here.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::rc::Rc;

use mini64_cpu::RecordingBudget;
use rustc_hash::FxBuildHasher;

use super::{Host, Reply, Request};
use crate::Errno;

/// Why a clone cannot repeat what the machine ahead of it did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReplayError {
    /// The journal was full, and dropped the replies that the clone needs.
    #[error("the journal no longer reaches back to this point of the run")]
    Forgotten,
    /// The clone was changed, and asked the host for something else.
    #[error("the replayed run has left the recorded one")]
    Diverged,
}

/// What a mapping counts as, because a host allows a process only some tens of thousands of them.
const MAPPING_SIZE: usize = 64 << 10;

struct Entry {
    /// A hash of the request, to notice a replay that goes astray.
    fingerprint: u64,
    /// Roughly the memory that it keeps in use.
    size: usize,
    reply: Result<Reply, Errno>,
}

impl Entry {
    fn new(request: Request, reply: Result<Reply, Errno>) -> Entry {
        let size = match &reply {
            // These bytes are a file that the host has mapped, which takes no memory of ours.
            _ if matches!(request, Request::Contents(_)) => 0,
            Ok(Reply::Bytes(bytes) | Reply::Received(bytes, _)) => bytes.len() + size_of::<Entry>(),
            Ok(Reply::Path(path)) => path.as_bytes().len(),
            Ok(Reply::Entries(entries)) => entries.iter().map(|entry| size_of_val(entry) + entry.0.len()).sum(),
            Ok(Reply::Mapped(_)) => MAPPING_SIZE,
            _ => 0,
        };
        Entry { fingerprint: FxBuildHasher.hash_one(request), size: size_of::<Entry>() + size, reply }
    }
}

struct Journal {
    host: Box<dyn Host>,
    entries: VecDeque<Entry>,
    /// How many entries have been dropped from the front.
    forgotten: u64,
    size: usize,
    capacity: usize,
    /// Accesses to shared files make no requests, so they are recorded apart.
    recording_budget: Rc<RecordingBudget>,
}

impl Journal {
    fn record(&mut self, entry: Entry) {
        self.size += entry.size;
        self.entries.push_back(entry);
        self.make_room();
    }

    fn make_room(&mut self) {
        while self.size > self.capacity
            && let Some(oldest) = self.entries.pop_front()
        {
            self.size -= oldest.size;
            self.forgotten += 1;
        }
    }
}

/// One machine's way to the host: the shared journal, and how far along it this machine is.
#[derive(Clone)]
pub(crate) struct HostLink {
    journal: Rc<RefCell<Journal>>,
    position: u64,
    failure: Option<ReplayError>,
}

impl HostLink {
    /// The journal keeps the latest replies that fit in `capacity` bytes.
    pub fn new(host: Box<dyn Host>, capacity: usize, recorded_accesses: u64) -> HostLink {
        let recording_budget = Rc::new(RecordingBudget::new(capacity as u64, recorded_accesses));
        let journal = Journal { host, entries: VecDeque::new(), forgotten: 0, size: 0, capacity, recording_budget };
        HostLink { journal: Rc::new(RefCell::new(journal)), position: 0, failure: None }
    }

    /// Once this is set every request fails, and the machine must stop.
    pub fn failure(&self) -> Option<ReplayError> {
        self.failure
    }

    pub fn can_replay(&self) -> bool {
        self.position >= self.journal.borrow().forgotten
    }

    pub fn recording_budget(&self) -> Rc<RecordingBudget> {
        self.journal.borrow().recording_budget.clone()
    }

    /// If a shared file has stopped recording, leaves all clones behind. Then fails if this one has been left behind.
    pub fn check_recordings(&mut self) {
        let journal = &mut *self.journal.borrow_mut();
        if journal.recording_budget.take_overflow() {
            let end = journal.forgotten + journal.entries.len() as u64;
            if self.position < end {
                self.failure = Some(ReplayError::Diverged);
            }
            self.position = end + 1;
            journal.entries.clear();
            journal.size = 0;
            journal.forgotten = self.position;
        }
        if self.position < journal.forgotten {
            self.failure = Some(ReplayError::Forgotten);
        }
    }

    /// Notes that the latest reply may come to hold `size` more bytes.
    pub fn charge_latest(&mut self, size: u64) {
        let journal = &mut *self.journal.borrow_mut();
        let is_leading = self.position == journal.forgotten + journal.entries.len() as u64;
        if let Some(entry) = journal.entries.back_mut().filter(|_| is_leading) {
            let size = size.min(journal.capacity as u64) as usize;
            entry.size += size;
            journal.size += size;
            journal.make_room();
        }
    }

    pub fn call(&mut self, request: Request) -> Result<Reply, Errno> {
        if self.failure.is_some() {
            return Err(Errno::EIO);
        }
        self.replay_or_ask(request).unwrap_or_else(|failure| {
            self.failure = Some(failure);
            Err(Errno::EIO)
        })
    }

    /// For questions whose answers go to the user and never to the guest.
    pub fn call_unrecorded(&self, request: Request) -> Result<Reply, Errno> {
        self.journal.borrow_mut().host.call(request)
    }

    fn replay_or_ask(&mut self, request: Request) -> Result<Result<Reply, Errno>, ReplayError> {
        let journal = &mut *self.journal.borrow_mut();
        let index = self.position.checked_sub(journal.forgotten).ok_or(ReplayError::Forgotten)?;
        self.position += 1;
        // With no clone in existence, nothing could ever read an entry: later clones start from later positions.
        if Rc::strong_count(&self.journal) == 1 && index as usize == journal.entries.len() {
            journal.entries.clear();
            (journal.size, journal.forgotten) = (0, self.position);
            return Ok(journal.host.call(request));
        }
        match journal.entries.get(index as usize) {
            Some(entry) if entry.fingerprint == FxBuildHasher.hash_one(request) => Ok(entry.reply.clone()),
            Some(_) => Err(ReplayError::Diverged),
            None => {
                let reply = journal.host.call(request);
                journal.record(Entry::new(request, reply.clone()));
                Ok(reply)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Answers each request with how many it has had.
    struct Counter(u64);

    impl Host for Counter {
        fn call(&mut self, _: Request) -> Result<Reply, Errno> {
            self.0 += 1;
            Ok(Reply::Number(self.0))
        }
    }

    fn link(entries: usize) -> HostLink {
        HostLink::new(Box::new(Counter(0)), entries * size_of::<Entry>(), 0)
    }

    fn next(link: &mut HostLink) -> Result<u64, Errno> {
        link.number(Request::Entropy)
    }

    #[test]
    fn a_clone_replays_and_then_leads() {
        let mut first = link(10);
        assert_eq!(next(&mut first), Ok(1));
        let mut second = first.clone();
        assert_eq!([next(&mut first), next(&mut first)], [Ok(2), Ok(3)]);
        assert_eq!([next(&mut second), next(&mut second), next(&mut second)], [Ok(2), Ok(3), Ok(4)]);
        drop(second);
        assert_eq!([next(&mut first), next(&mut first)], [Ok(4), Ok(5)]);
    }

    #[test]
    fn a_full_journal_forgets_the_oldest_replies() {
        let mut first = link(2);
        let mut early = first.clone();
        next(&mut first).unwrap();
        let mut late = first.clone();
        assert_eq!([next(&mut first), next(&mut first)], [Ok(2), Ok(3)]);
        assert_eq!(next(&mut late), Ok(2));
        assert_eq!((next(&mut early), early.failure()), (Err(Errno::EIO), Some(ReplayError::Forgotten)));
    }

    #[test]
    fn a_different_request_is_noticed_and_kept_from_the_host() {
        let mut first = link(10);
        let mut second = first.clone();
        next(&mut first).unwrap();
        assert!(second.call(Request::Finish).is_err() && next(&mut second).is_err());
        assert_eq!((second.failure(), next(&mut first)), (Some(ReplayError::Diverged), Ok(2)));
    }
}
