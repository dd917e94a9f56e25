//! One machine's view of a file that is mapped with `MAP_SHARED`.
//!
//! Usually the guest works straight on the host's mapping. But while the machine has clones, such as a debugger's
//! checkpoints, they must be able to repeat its run without touching the file, which has moved on. So then each access
//! is numbered, and goes to a shadow copy of its page. The machine that makes an access first also compares the shadow
//! with the file, records any difference, and stores to both. The others take the differences from the recording.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use super::recording::{Page, Patch};
use super::{FilePages, HostMapping, RecordingBudget, Window};
use crate::{Access, PAGE_SIZE, page_of};

/// A file's pages, which all mappings of it in one machine show. A clone belongs to a clone of the machine.
#[derive(Clone)]
pub struct SharedFile {
    mapping: RefCell<HostMapping>,
    /// Earlier mappings of the file. They show the same bytes, and cached ranges may still point into them.
    retired: RefCell<Vec<Rc<dyn FilePages>>>,
    /// There is none for a file that never changes, which needs no recording.
    budget: Option<Rc<RecordingBudget>>,
    /// How many numbered accesses this machine has made through `mapping`.
    accesses: Cell<u64>,
    /// By offset, the pages as this machine last saw them. Clones share a page until one of them writes to it.
    shadow: RefCell<BTreeMap<u64, Rc<Page>>>,
    is_dirty: Cell<bool>,
    is_public: bool,
}

/// How one access is made.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// On the file alone.
    Direct,
    /// On the file and the shadow.
    Recording,
    /// On the shadow alone.
    Replaying,
}

/// The pages that hold `length` bytes at `offset`: each one's offset, the part of it, and that part's place among the bytes.
fn pages_of(offset: u64, length: usize) -> impl Iterator<Item = (u64, Range<usize>, Range<usize>)> {
    let end = offset + length as u64;
    (page_of(offset)..end).step_by(PAGE_SIZE as usize).map(move |page| {
        let part = page.max(offset)..end.min(page + PAGE_SIZE);
        let relative_to = |origin: u64| (part.start - origin) as usize..(part.end - origin) as usize;
        (page, relative_to(page), relative_to(offset))
    })
}

impl SharedFile {
    /// A file `is_public` if other programs may be using it. Without a `budget`, it must never change.
    pub fn new(mapping: HostMapping, budget: Option<Rc<RecordingBudget>>, is_public: bool) -> SharedFile {
        SharedFile {
            mapping: RefCell::new(mapping),
            retired: RefCell::default(),
            budget,
            accesses: Cell::new(0),
            shadow: RefCell::default(),
            is_dirty: Cell::new(false),
            is_public,
        }
    }

    /// Goes on with another mapping of the file, which is no shorter and no less writable.
    pub fn replace_mapping(&self, mapping: HostMapping) {
        self.retired.borrow_mut().push(self.pages());
        self.mapping.replace(mapping);
        self.accesses.set(0);
    }

    /// The host's mapping.
    pub fn pages(&self) -> Rc<dyn FilePages> {
        self.mapping.borrow().pages().clone()
    }

    /// As given to [`new`](Self::new).
    pub fn is_public(&self) -> bool {
        self.is_public
    }

    /// Whether the guest has ever stored to it.
    pub fn is_dirty(&self) -> bool {
        self.is_dirty.get()
    }

    /// Looks at `range`, which the file must have. Doing so before and after a change by other means than a store lets
    /// a debugger show that change at the right moment.
    pub fn look_at(&self, range: Range<u64>) {
        let end = range.end.min(self.pages().length());
        self.begin_access(range.start, end.saturating_sub(range.start) as usize);
    }

    /// Notes that the file has been cut to `size` bytes.
    pub fn note_truncation(&self, size: u64) {
        self.shadow.borrow_mut().split_off(&size.next_multiple_of(PAGE_SIZE));
        self.look_at(page_of(size)..size);
    }

    /// Wakes up to `count` threads of other programs that wait on the futex at `offset`.
    pub fn wake(&self, offset: u64, count: u32) {
        if self.begin_access(offset, 0) != Mode::Replaying {
            self.pages().wake(offset, count);
        }
    }

    /// Whether accesses are numbered, so that each must be made exactly once, by [`load`](Self::load) and the like.
    pub(crate) fn is_recorded(&self) -> bool {
        let mapping = self.mapping.borrow();
        let is_behind = self.accesses.get() < mapping.recording().accesses.get();
        let is_recorded = self.budget.is_some() && (is_behind || !mapping.is_only_handle());
        if !is_recorded {
            // Direct stores are about to leave it out of date.
            self.shadow.borrow_mut().clear();
        }
        is_recorded
    }

    /// Memory around `offset` that can be used directly.
    pub(crate) fn window(&self, offset: u64, access: Access) -> Option<Window> {
        let is_allowed = !self.is_recorded() && (access != Access::Write || self.prepare_store());
        is_allowed.then(|| self.pages().window(offset))
    }

    /// Reads without its being a part of the run.
    pub(crate) fn peek(&self, offset: u64, buffer: &mut [u8]) {
        if self.is_recorded() { self.read_shadow(offset, buffer) } else { self.pages().peek(offset, buffer) }
    }

    /// Writes without its being a part of the run. Returns false if the file is read-only.
    pub(crate) fn poke(&self, offset: u64, bytes: &[u8]) -> bool {
        let is_behind = self.accesses.get() < self.mapping.borrow().recording().accesses.get();
        let mode = match self.is_recorded() {
            false => Mode::Direct,
            true if is_behind => Mode::Replaying,
            true => Mode::Recording,
        };
        self.write(mode, offset, bytes)
    }

    pub(crate) fn load(&self, offset: u64, buffer: &mut [u8]) {
        match self.begin_access(offset, buffer.len()) {
            Mode::Direct => self.pages().read(offset, buffer),
            Mode::Recording | Mode::Replaying => self.read_shadow(offset, buffer),
        }
    }

    /// Returns false if the file is read-only.
    pub(crate) fn store(&self, offset: u64, bytes: &[u8]) -> bool {
        self.write(self.begin_access(offset, bytes.len()), offset, bytes)
    }

    /// Stores `bytes` unless another program has changed the `expected` ones. The file must be writable.
    pub(crate) fn compare_and_swap(&self, offset: u64, expected: &[u8], bytes: &[u8]) -> bool {
        self.is_dirty.set(true);
        let mode = self.begin_access(offset, bytes.len());
        if mode == Mode::Direct {
            return self.pages().compare_and_swap(offset, expected, bytes);
        }
        let mut found = vec![0; bytes.len()];
        loop {
            self.read_shadow(offset, &mut found);
            if found != expected {
                return false;
            }
            if mode == Mode::Replaying || self.pages().compare_and_swap(offset, expected, bytes) {
                self.write_shadow(offset, bytes);
                return true;
            }
            self.record_changes(offset, bytes.len());
        }
    }

    fn prepare_store(&self) -> bool {
        let is_writable = self.pages().is_writable();
        self.is_dirty.update(|is_dirty| is_dirty || is_writable);
        is_writable
    }

    fn write(&self, mode: Mode, offset: u64, bytes: &[u8]) -> bool {
        if !self.prepare_store() {
            return false;
        }
        if mode != Mode::Direct {
            self.write_shadow(offset, bytes);
        }
        if mode != Mode::Replaying {
            self.pages().write(offset, bytes);
        }
        true
    }

    /// Gives an access its number if it needs one, and brings the shadow of its bytes up to date.
    fn begin_access(&self, offset: u64, length: usize) -> Mode {
        if !self.is_recorded() {
            return Mode::Direct;
        }
        let access = self.accesses.get() + 1;
        let mapping = self.mapping.borrow().clone();
        if access <= mapping.recording().accesses.get() {
            self.accesses.set(access);
            let patches = mapping.recording().patches_of(access);
            self.shadow.borrow_mut().extend(patches.into_iter().map(|patch| (patch.offset, patch.page)));
            return Mode::Replaying;
        }
        if self.budget.as_ref().is_some_and(|budget| !budget.allow_access()) {
            // The clones keep the old recording, and nothing shares the new one.
            self.mapping.replace(HostMapping::new(mapping.pages().clone()));
            self.accesses.set(0);
            self.shadow.borrow_mut().clear();
            return Mode::Direct;
        }
        self.accesses.set(access);
        mapping.recording().accesses.set(access);
        self.record_changes(offset, length);
        Mode::Recording
    }

    fn record_changes(&self, offset: u64, length: usize) {
        let mapping = self.mapping.borrow();
        let mut shadow = self.shadow.borrow_mut();
        let mut found = [0; PAGE_SIZE as usize];
        for (page, part, _) in pages_of(offset, length) {
            mapping.pages().read(page + part.start as u64, &mut found[part.clone()]);
            if shadow.get(&page).is_some_and(|seen| seen[part.clone()] == found[part.clone()]) {
                continue;
            }
            // The bytes that were asked for are not read again, since a copy of a whole page could tear them.
            mapping.pages().read(page, &mut found[..part.start]);
            mapping.pages().read(page + part.end as u64, &mut found[part.end..]);
            let patch = Patch { access: self.accesses.get(), offset: page, page: Rc::new(found) };
            shadow.insert(page, patch.page.clone());
            mapping.recording().add(patch);
            self.budget.iter().for_each(|budget| budget.charge_page());
        }
    }

    /// The shadow of a page. If the guest has not seen it yet, it is shown as the guest will find it.
    fn shadow_page(&self, offset: u64) -> Rc<Page> {
        let mapping = self.mapping.borrow();
        let seen = self.shadow.borrow().get(&offset).cloned();
        seen.or_else(|| mapping.recording().next_sight(self.accesses.get(), offset)).unwrap_or_else(|| {
            let mut page = [0; PAGE_SIZE as usize];
            mapping.pages().peek(offset, &mut page);
            Rc::new(page)
        })
    }

    fn read_shadow(&self, offset: u64, buffer: &mut [u8]) {
        for (page, part, place) in pages_of(offset, buffer.len()) {
            buffer[place].copy_from_slice(&self.shadow_page(page)[part]);
        }
    }

    fn write_shadow(&self, offset: u64, bytes: &[u8]) {
        for (page, part, place) in pages_of(offset, bytes.len()) {
            let mut contents = self.shadow_page(page);
            let mut shadow = self.shadow.borrow_mut();
            // Taking it out first saves a copy, if no clone or patch has it too.
            shadow.remove(&page);
            Rc::make_mut(&mut contents)[part].copy_from_slice(&bytes[place]);
            shadow.insert(page, contents);
        }
    }
}

impl fmt::Debug for SharedFile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.mapping.borrow().fmt(f)
    }
}
