//! Calls that lock files.

use super::{require, zero};
use crate::Errno;
use crate::file::flags::{reads, writes};
use crate::file::{OpenFile, Owner, WHOLE_FILE};
use crate::host::{Lock, LockKind, Reply, Request, ask};
use crate::kernel::Kernel;
use crate::process::PARENT_PID;
use crate::table::Id;
use crate::wait::Outcome;

/// In the order of `F_RDLCK`, `F_WRLCK` and `F_UNLCK`.
const LOCK_KINDS: [LockKind; 3] = [LockKind::Shared, LockKind::Exclusive, LockKind::Unlocked];

/// How far each command of `fcntl` is from `F_GETLK`.
const GET: i32 = 0;
const SET_AND_WAIT: i32 = 2;

impl Kernel {
    /// `record` points to a `struct flock`: type and origin, start, length, owner.
    pub(super) fn lock_range(&mut self, id: Id<OpenFile>, owner: Owner, command: i32, record: u64) -> Outcome {
        let [head, start, length, pid] = self.load_words(record)?;
        let kind = *LOCK_KINDS.get(head as u16 as usize).ok_or(Errno::EINVAL)?;
        let origin = match (head >> 16) as u16 {
            0 => 0,
            1 => self.offset_of(id)?,
            2 => self.file_status(id)?.size,
            _ => return Err(Errno::EINVAL.into()),
        };
        let from = (origin as i64).checked_add(start as i64).ok_or(Errno::EOVERFLOW)?;
        let to = if length == 0 { WHOLE_FILE.end } else { from.saturating_add(length as i64) };
        require(from >= 0 && to >= 0, Errno::EINVAL)?;
        let wanted = self.describe_lock(id, owner, kind, from.min(to)..from.max(to));
        if command != GET {
            let flags = self.files[id].flags;
            let is_allowed = if kind == LockKind::Shared { reads(flags) } else { writes(flags) };
            require(is_allowed || kind == LockKind::Unlocked, Errno::EBADF)?;
            // A process's lock ends with its descriptor, so it must not get one through a descriptor that is gone.
            self.forget_call_files();
            return self.set_lock(wanted, command == SET_AND_WAIT).and(Ok(0));
        }
        require(kind != LockKind::Unlocked, Errno::EINVAL)?;
        let found = match (self.lock_in_the_way(&wanted), wanted.on_host()) {
            (Some(held), _) => {
                Some((held.kind, held.start_and_length(), if let Owner::Process(pid) = held.owner { pid } else { -1 }))
            }
            (None, Some((file, lock))) => {
                ask!(self.host, Request::FindLock { file, lock }, Reply::Lock(found) => found)?
                    .map(|Lock { kind, range }| (kind, range.unwrap_or_default(), PARENT_PID))
            }
            (None, None) => None,
        };
        let number = |kind| LOCK_KINDS.iter().position(|&known| known == kind).unwrap_or_default() as u64;
        let words = match found {
            Some((kind, (start, length), pid)) => [number(kind), start as u64, length as u64, (pid as u32).into()],
            None => [head & !0xffff | number(LockKind::Unlocked), start, length, pid],
        };
        zero(self.store_words(record, &words))
    }

    pub(super) fn flock(&mut self, fd: i32, operation: i32) -> Outcome {
        const LOCK_NB: i32 = 4;
        let kind = match operation & !LOCK_NB {
            1 => LockKind::Shared,
            2 => LockKind::Exclusive,
            8 => LockKind::Unlocked,
            _ => return Err(Errno::EINVAL.into()),
        };
        let id = self.file(fd)?;
        self.open_on_host(id)?;
        self.set_lock(self.describe_lock(id, Owner::Flock(id), kind, WHOLE_FILE), operation & LOCK_NB == 0).and(Ok(0))
    }
}
