//! Advisory locks. They are real, so that a database in a mounted folder is safe from a second program.

use std::fs::File;
use std::os::fd::AsRawFd;

use rustix::fs::{FlockOperation, flock};

use crate::Errno;
use crate::errno::Result;
use crate::host::{Lock, LockKind};

pub(super) fn set(file: &File, lock: Lock, wait: bool) -> Result<()> {
    if lock.range.is_some() {
        let result = control(file, if wait { libc::F_SETLKW } else { libc::F_SETLK }, lock);
        return result.map(drop).map_err(|error| if error == Errno::EACCES { Errno::EAGAIN } else { error });
    }
    let operation = match (lock.kind, wait) {
        (LockKind::Shared, true) => FlockOperation::LockShared,
        (LockKind::Shared, false) => FlockOperation::NonBlockingLockShared,
        (LockKind::Exclusive, true) => FlockOperation::LockExclusive,
        (LockKind::Exclusive, false) => FlockOperation::NonBlockingLockExclusive,
        (LockKind::Unlocked, _) => FlockOperation::Unlock,
    };
    Ok(flock(file, operation)?)
}

pub(super) fn find(file: &File, lock: Lock) -> Result<Option<Lock>> {
    let found = control(file, libc::F_GETLK, lock)?;
    let kind = [LockKind::Shared, LockKind::Exclusive].into_iter().find(|&kind| host_kind(kind) == found.l_type);
    Ok(kind.map(|kind| Lock { kind, range: Some((found.l_start, found.l_len)) }))
}

fn host_kind(kind: LockKind) -> libc::c_short {
    match kind {
        LockKind::Shared => libc::F_RDLCK as _,
        LockKind::Exclusive => libc::F_WRLCK as _,
        LockKind::Unlocked => libc::F_UNLCK as _,
    }
}

fn control(file: &File, command: libc::c_int, lock: Lock) -> Result<libc::flock> {
    let (l_start, l_len) = lock.range.unwrap_or_default();
    let mut record =
        libc::flock { l_type: host_kind(lock.kind), l_whence: libc::SEEK_SET as _, l_start, l_len, l_pid: 0 };
    // SAFETY: the descriptor is open, and each of the lock commands takes a pointer to one `flock`.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut record) } {
        -1 => Err(std::io::Error::last_os_error().into()),
        _ => Ok(record),
    }
}
