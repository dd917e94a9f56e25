//! Calls that wait for any of several files.

use super::require;
use super::time::Unit;
use crate::Errno;
use crate::clock::SECOND;
use crate::file::{FileKind, events};
use crate::host::Stream;
use crate::kernel::Kernel;
use crate::memory::pair;
use crate::wait::{Outcome, Unfinished, Wait};

/// These are reported whether or not they were asked for.
const ALWAYS: u16 = events::ERROR | events::HUNG_UP | events::INVALID;

/// For each of `select`'s sets, what it asks for and what counts as ready.
const SELECTED: [(u16, u16); 3] = [
    (events::READABLE, events::READABLE | events::HUNG_UP | events::ERROR),
    (events::WRITABLE, events::WRITABLE | events::ERROR),
    (0, 0),
];

impl Kernel {
    pub(super) fn poll(&mut self, list: u64, count: u64, milliseconds: i32) -> Outcome {
        let timeout = u64::try_from(milliseconds).ok().map(|milliseconds| milliseconds * (SECOND / 1000));
        self.poll_until(list, count, timeout.map(|timeout| self.call_started() + timeout))
    }

    pub(super) fn ppoll(&mut self, list: u64, count: u64, timeout: u64, mask: u64) -> Outcome {
        self.with_timeout(timeout, Unit::Nanoseconds, mask, |kernel, deadline| kernel.poll_until(list, count, deadline))
    }

    pub(super) fn select(&mut self, count: i32, sets: [u64; 3], timeout: u64) -> Outcome {
        self.with_timeout(timeout, Unit::Microseconds, 0, |kernel, deadline| kernel.select_until(count, sets, deadline))
    }

    /// The last argument points to the mask's address and size.
    pub(super) fn pselect(&mut self, count: i32, sets: [u64; 3], timeout: u64, mask: u64) -> Outcome {
        let [mask] = self.load_optional(mask)?.unwrap_or_default();
        self.with_timeout(timeout, Unit::Nanoseconds, mask, |kernel, deadline| {
            kernel.select_until(count, sets, deadline)
        })
    }

    /// Runs `attempt` under the signal mask at `mask`. When it is over, the timeout says how much time was left.
    fn with_timeout(
        &mut self,
        timeout: u64,
        unit: Unit,
        mask: u64,
        attempt: impl FnOnce(&mut Kernel, Option<u64>) -> Outcome,
    ) -> Outcome {
        let deadline = self.load_deadline(timeout, unit)?;
        if mask != 0 {
            self.replace_mask_during_call(mask)?;
        }
        let outcome = attempt(self, deadline);
        if outcome.is_ok() {
            self.restore_mask();
        }
        if let Some(deadline) = deadline.filter(|_| !matches!(outcome, Err(Unfinished::Blocked(_)))) {
            // A timeout in read-only memory does not fail the call.
            let _ = self.store_words(timeout, &unit.words(deadline.saturating_sub(self.clock.now())));
        }
        outcome
    }

    /// Each `struct pollfd` is one word: a descriptor, the events wanted, and the events found.
    fn poll_until(&mut self, list: u64, count: u64, deadline: Option<u64>) -> Outcome {
        require(count <= self.descriptor_limit() as u64, Errno::EINVAL)?;
        let (mut records, mut wait, mut ready) = (Vec::new(), Wait::until(deadline), 0);
        for index in 0..count {
            let [record] = self.load_words(list.wrapping_add(8 * index))?;
            let (fd, wanted) = (record as i32, (record >> 32) as u16);
            let found = if fd < 0 { 0 } else { self.events_of(fd, wanted, &mut wait)? & (wanted | ALWAYS) };
            ready += u64::from(found != 0);
            records.push(pair(fd as u32, u32::from(wanted) | u32::from(found) << 16));
        }
        self.store_words(list, &records)?;
        if ready > 0 || self.is_past(deadline) { Ok(ready) } else { Err(self.block(wait)) }
    }

    /// Each set has one bit for each descriptor.
    fn select_until(&mut self, count: i32, sets: [u64; 3], deadline: Option<u64>) -> Outcome {
        require(count >= 0, Errno::EINVAL)?;
        let count = count.min(self.descriptor_limit()) as usize;
        let (mut results, mut wait, mut ready) = (Vec::new(), Wait::until(deadline), 0);
        for (address, (wanted, counted)) in sets.into_iter().zip(SELECTED).filter(|&(address, _)| address != 0) {
            let mut bits = vec![0u8; count.div_ceil(64) * 8];
            self.memory().space.read(address, &mut bits).map_err(Errno::from)?;
            for fd in 0..bits.len() * 8 {
                let (byte, bit) = (&mut bits[fd / 8], 1 << (fd % 8));
                let found =
                    if fd < count && *byte & bit != 0 { self.events_of(fd as i32, wanted, &mut wait)? } else { 0 };
                require(found != events::INVALID, Errno::EBADF)?;
                if found & counted == 0 { *byte &= !bit } else { ready += 1 }
            }
            results.push((address, bits));
        }
        if ready == 0 && !self.is_past(deadline) {
            return Err(self.block(wait));
        }
        results.iter().try_for_each(|(address, bits)| self.store_bytes(*address, bits))?;
        Ok(ready)
    }

    /// The events that hold for `fd`. If typing could change them, `wait` learns of it.
    fn events_of(&mut self, fd: i32, wanted: u16, wait: &mut Wait) -> Outcome<u16> {
        let Ok(id) = self.file(fd) else { return Ok(events::INVALID) };
        wait.terminal |= wanted & events::READABLE != 0
            && matches!(self.files[id].kind, FileKind::Stream(Stream::Input))
            && self.is_terminal(Stream::Input);
        // These calls are never restarted.
        self.poll_file(id, wanted)
            .map_err(|stop| if matches!(stop, Unfinished::Interrupted) { Errno::EINTR.into() } else { stop })
    }
}
