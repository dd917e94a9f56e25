//! What a machine found in a shared file, kept so that its clones find the same.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::PAGE_SIZE;

pub(super) type Page = [u8; PAGE_SIZE as usize];

/// A page that held something other than the guest had left there, or that it had never seen.
#[derive(Clone)]
pub(super) struct Patch {
    /// The number of the access that found it so.
    pub access: u64,
    pub offset: u64,
    pub page: Rc<Page>,
}

#[derive(Default)]
pub(super) struct Recording {
    /// How many accesses have really been made.
    pub accesses: Cell<u64>,
    /// In order of access.
    patches: RefCell<Vec<Patch>>,
}

impl Recording {
    pub fn add(&self, patch: Patch) {
        self.patches.borrow_mut().push(patch);
    }

    /// What the access with this number found.
    pub fn patches_of(&self, access: u64) -> Vec<Patch> {
        let patches = self.patches.borrow();
        let first = patches.partition_point(|patch| patch.access < access);
        patches[first..].iter().take_while(|patch| patch.access == access).cloned().collect()
    }

    /// The page at `offset`, as the first access after `access` to reach it found it.
    pub fn next_sight(&self, access: u64, offset: u64) -> Option<Rc<Page>> {
        let patches = self.patches.borrow();
        let first = patches.partition_point(|patch| patch.access <= access);
        patches[first..].iter().find(|patch| patch.offset == offset).map(|patch| patch.page.clone())
    }
}

/// How much all the shared files of a machine may record. Beyond that they stop, and its clones are left behind.
#[derive(Debug)]
pub struct RecordingBudget {
    most_bytes: u64,
    most_accesses: u64,
    bytes: Cell<u64>,
    accesses: Cell<u64>,
    has_stopped_recording: Cell<bool>,
}

impl RecordingBudget {
    /// Bytes cost memory, and accesses cost time.
    pub fn new(most_bytes: u64, most_accesses: u64) -> RecordingBudget {
        RecordingBudget {
            most_bytes,
            most_accesses,
            bytes: Cell::new(0),
            accesses: Cell::new(0),
            has_stopped_recording: Cell::new(false),
        }
    }

    /// Whether a file has stopped recording since the last call. If so the budget starts afresh, and the caller must
    /// see to it that no existing clone runs again.
    pub fn take_overflow(&self) -> bool {
        let has_overflowed = self.has_stopped_recording.take();
        if has_overflowed {
            self.bytes.set(0);
            self.accesses.set(0);
        }
        has_overflowed
    }

    /// Pays for one more access, or returns false if the file must stop recording.
    pub(super) fn allow_access(&self) -> bool {
        self.accesses.update(|count| count + 1);
        let is_allowed = self.accesses.get() <= self.most_accesses && self.bytes.get() <= self.most_bytes;
        self.has_stopped_recording.update(|has_stopped| has_stopped || !is_allowed);
        is_allowed
    }

    pub(super) fn charge_page(&self) {
        self.bytes.update(|bytes| bytes + PAGE_SIZE);
    }
}
