//! Advisory file locks.
//!
//! The host sees all guest processes as one, so their locks against each other are kept here. The host holds the
//! sum of them, so that a database in a mounted folder is safe from other programs too.

use std::ops::Range;

use super::{HostFile, OpenFile};
use crate::Errno;
use crate::errno::{Result, require};
use crate::host::{Handle, Identity, Lock, LockKind, Request};
use crate::kernel::Kernel;
use crate::table::Id;
use crate::wait::{Channel, Outcome, Unfinished, Wait};

/// The bytes that a lock covers if it reaches to the end of any file.
pub(crate) const WHOLE_FILE: Range<i64> = 0..i64::MAX;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Owner {
    /// A POSIX lock of the process with this id.
    Process(i32),
    /// The same sort of lock, but belonging to an open file.
    File(Id<OpenFile>),
    /// A lock of `flock`, which has nothing to do with the other two.
    Flock(Id<OpenFile>),
}

#[derive(Clone)]
pub(crate) struct FileLock {
    /// The device and inode numbers that the guest knows.
    file: (u64, u64),
    host: Option<HostFile>,
    pub owner: Owner,
    pub kind: LockKind,
    pub range: Range<i64>,
}

impl FileLock {
    fn is_flock(&self) -> bool {
        matches!(self.owner, Owner::Flock(_))
    }

    fn overlaps(&self, other: &FileLock) -> bool {
        (self.file, self.is_flock()) == (other.file, other.is_flock())
            && self.range.start < other.range.end
            && other.range.start < self.range.end
    }

    /// What is left of it on both sides of `range`.
    fn without(&self, range: &Range<i64>) -> impl Iterator<Item = FileLock> + use<> {
        let sides =
            [self.range.start..self.range.end.min(range.start), self.range.start.max(range.end)..self.range.end];
        sides.map(|range| FileLock { range, ..self.clone() }).into_iter().filter(|side| !side.range.is_empty())
    }

    /// As `fcntl` gives it: a start, and a length that is zero for "to the end".
    pub fn start_and_length(&self) -> (i64, i64) {
        (self.range.start, if self.range.end == WHOLE_FILE.end { 0 } else { self.range.end - self.range.start })
    }

    pub fn on_host(&self) -> Option<(Handle, Lock)> {
        let lock = Lock { kind: self.kind, range: (!self.is_flock()).then(|| self.start_and_length()) };
        self.host.map(|file| (file.handle, lock))
    }
}

impl Kernel {
    pub fn describe_lock(&self, id: Id<OpenFile>, owner: Owner, kind: LockKind, range: Range<i64>) -> FileLock {
        let status = self.files[id].status;
        let is_flock = matches!(owner, Owner::Flock(_));
        let host = self.files[id].host_file(Errno::EINVAL).ok().or(self.files[id].host_folder.filter(|_| is_flock));
        FileLock { file: (status.device, status.inode), host, owner, kind, range }
    }

    /// Another guest's lock that stands in the way of `wanted`.
    pub fn lock_in_the_way(&self, wanted: &FileLock) -> Option<&FileLock> {
        let mut others = self.locks.iter().filter(|held| held.owner != wanted.owner && held.overlaps(wanted));
        others.find(|held| [held.kind, wanted.kind].contains(&LockKind::Exclusive))
    }

    pub fn set_lock(&mut self, wanted: FileLock, may_wait: bool) -> Outcome<()> {
        if wanted.kind == LockKind::Unlocked {
            return Ok(self.unlock(&wanted)?);
        }
        if self.lock_in_the_way(&wanted).is_some() {
            // `flock` lets go before it changes a lock, or two readers that both want to write would wait for ever.
            if wanted.is_flock() {
                self.unlock(&wanted)?;
            }
            require(may_wait, Errno::EAGAIN)?;
            return Err(self.block(Wait::on(Channel::FileLocks)));
        }
        if let Some((file, lock)) = wanted.on_host() {
            let result = self.ask_interruptibly(|host| host.perform(Request::Lock { file, lock, wait: may_wait }));
            self.has_met_lock |= matches!(result, Err(Unfinished::Failed(Errno::EAGAIN)));
            result?;
            // Programs agree by locks on who may change a file's length.
            wanted.host.map_or(Ok(()), |file| self.reload_length(file.identity))?;
        }
        self.cut_own_locks(&wanted);
        self.locks.push(wanted);
        Ok(())
    }

    /// Takes the bytes of `lock` out of its owner's locks. Returns whether it had any of them.
    fn cut_own_locks(&mut self, lock: &FileLock) -> bool {
        let own: Vec<_> = self.locks.extract_if(.., |held| held.owner == lock.owner && held.overlaps(lock)).collect();
        self.locks.extend(own.iter().flat_map(|held| held.without(&lock.range)));
        if !own.is_empty() {
            self.wake_waiting(|wait| wait.channel == Channel::FileLocks);
        }
        !own.is_empty()
    }

    fn unlock(&mut self, lock: &FileLock) -> Result<()> {
        if !self.cut_own_locks(lock) {
            return Ok(());
        }
        let mut free = vec![FileLock { kind: LockKind::Unlocked, ..lock.clone() }];
        for held in self.locks.iter().filter(|held| !held.is_flock() && held.overlaps(lock)) {
            free = free.iter().flat_map(|part| part.without(&held.range)).collect();
        }
        let mut parts = free.iter().filter_map(FileLock::on_host);
        parts.try_for_each(|(file, lock)| self.host.perform(Request::Lock { file, lock, wait: false }))
    }

    /// Drops all that `owner` holds on the file behind `id`.
    pub(super) fn drop_locks(&mut self, id: Id<OpenFile>, owner: Owner) -> Result<()> {
        self.unlock(&self.describe_lock(id, owner, LockKind::Unlocked, WHOLE_FILE))
    }

    /// POSIX drops all of a host process's locks on a file when it closes any descriptor for it, so those that
    /// other guest processes still hold are taken again.
    pub fn close_on_host(&mut self, handle: Handle, identity: Identity) -> Result<()> {
        self.host.perform(Request::Close(handle))?;
        let lost = self.locks.iter().filter(|held| held.host.is_some_and(|file| file.identity == identity));
        let mut lost = lost.filter(|held| !held.is_flock()).filter_map(FileLock::on_host);
        lost.try_for_each(|(file, lock)| self.host.perform(Request::Lock { file, lock, wait: true }))
    }
}
