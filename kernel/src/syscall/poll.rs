//! Calls that wait for any of several files.

use super::require;
use super::time::Unit;
use crate::Errno;
use crate::clock::SECOND;
use crate::file::{Watched, events};
use crate::kernel::Kernel;
use crate::memory::pair;
use crate::wait::{Outcome, Unfinished};

/// What counts as ready for each of `select`'s sets.
const SELECTED: [u16; 3] = [events::READABLE | events::HUNG_UP | events::ERROR, events::WRITABLE | events::ERROR, 0];

impl Kernel {
    pub(super) fn poll(&mut self, list: u64, count: u64, milliseconds: i32) -> Outcome {
        self.poll_until(list, count, self.deadline_after(milliseconds))
    }

    /// A negative timeout means never.
    pub(super) fn deadline_after(&self, milliseconds: i32) -> Option<u64> {
        u64::try_from(milliseconds).ok().map(|milliseconds| self.call_started() + milliseconds * (SECOND / 1000))
    }

    /// Runs `attempt` under the signal mask at `mask`, unless that is null.
    pub(super) fn with_mask(&mut self, mask: u64, attempt: impl FnOnce(&mut Kernel) -> Outcome) -> Outcome {
        if mask != 0 {
            self.replace_mask_during_call(mask)?;
        }
        attempt(self).inspect(|_| self.restore_mask())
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

    /// Runs `attempt` under a mask and with a deadline. When it is over, the timeout says how much time was left.
    fn with_timeout(
        &mut self,
        timeout: u64,
        unit: Unit,
        mask: u64,
        attempt: impl FnOnce(&mut Kernel, Option<u64>) -> Outcome,
    ) -> Outcome {
        let deadline = self.load_deadline(timeout, unit)?;
        let outcome = self.with_mask(mask, |kernel| attempt(kernel, deadline));
        if let Some(deadline) = deadline.filter(|_| !matches!(outcome, Err(Unfinished::Blocked(_)))) {
            // A timeout in read-only memory does not fail the call.
            let _ = self.store_words(timeout, &unit.words(deadline.saturating_sub(self.clock.now())));
        }
        outcome
    }

    /// Each `struct pollfd` is one word: a descriptor, the events wanted, and the events found.
    fn poll_until(&mut self, list: u64, count: u64, deadline: Option<u64>) -> Outcome {
        require(count <= self.descriptor_limit() as u64, Errno::EINVAL)?;
        let (mut records, mut watched) = (Vec::new(), Vec::new());
        for index in 0..count {
            let [record] = self.load_words(list.wrapping_add(8 * index))?;
            let (fd, wanted, file) = (record as i32, (record >> 32) as u16, self.file(record as i32).ok());
            watched.extend(file.map(|file| Watched { file, wanted: wanted | events::ALWAYS }));
            records.push((fd, wanted, file.is_some()));
        }
        self.forget_call_files();
        let (found, wait) = self.survey(&watched, deadline)?;
        let (mut found, mut words, mut ready) = (found.into_iter(), Vec::new(), 0);
        for (fd, wanted, is_open) in records {
            let found = if is_open { found.next().unwrap_or(0) } else { u16::from(fd >= 0) * events::INVALID };
            let found = found & (wanted | events::ALWAYS);
            ready += u64::from(found != 0);
            words.push(pair(fd as u32, u32::from(wanted) | u32::from(found) << 16));
        }
        self.store_words(list, &words)?;
        if ready > 0 || self.is_past(deadline) { Ok(ready) } else { Err(self.block(wait)) }
    }

    /// Each set has one bit for each descriptor.
    fn select_until(&mut self, count: i32, sets: [u64; 3], deadline: Option<u64>) -> Outcome {
        require(count >= 0, Errno::EINVAL)?;
        let count = count.min(self.descriptor_limit()) as usize;
        let size_of_set = |address| if address == 0 { 0 } else { count.div_ceil(64) * 8 };
        let (mut members, mut watched) = (Vec::new(), Vec::new());
        for (set, address) in sets.into_iter().enumerate().filter(|&(_, address)| address != 0) {
            let bits = self.load_vector(address, size_of_set(address))?;
            for fd in (0..count).filter(|fd| bits[fd / 8] & 1 << (fd % 8) != 0) {
                watched.push(Watched { file: self.file(fd as i32)?, wanted: SELECTED[set] });
                members.push((set, fd));
            }
        }
        self.forget_call_files();
        let (found, wait) = self.survey(&watched, deadline)?;
        let (mut results, mut ready) = (sets.map(|address| vec![0; size_of_set(address)]), 0);
        for ((set, fd), _) in members.into_iter().zip(found).filter(|((set, _), found)| found & SELECTED[*set] != 0) {
            results[set][fd / 8] |= 1 << (fd % 8);
            ready += 1;
        }
        if ready == 0 && !self.is_past(deadline) {
            return Err(self.block(wait));
        }
        sets.into_iter().zip(results).try_for_each(|(address, bits)| self.store_bytes(address, &bits))?;
        Ok(ready)
    }
}
