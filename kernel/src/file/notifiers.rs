//! Reading and writing the files that stand for events: `eventfd`, `timerfd` and `signalfd`.

use super::{FileKind, OpenFile, events};
use crate::Errno;
use crate::errno::require;
use crate::kernel::Kernel;
use crate::memory::{as_bytes, pair};
use crate::signal::{Info, Signal, SignalSet};
use crate::table::Id;
use crate::wait::{Channel, Outcome, Wait};

/// The size of a `struct signalfd_siginfo`.
const SIGNAL_RECORD_SIZE: usize = 128;

impl Kernel {
    pub(super) fn read_notifier(&mut self, id: Id<OpenFile>, length: usize) -> Outcome<Vec<u8>> {
        let (now, mut wait) = (self.clock.now(), Wait::on(Channel::File(id)));
        require(length >= 8, Errno::EINVAL)?;
        let count = match &mut self.files[id].kind {
            FileKind::Counter { count, is_semaphore } => {
                let taken = if *is_semaphore { (*count).min(1) } else { *count };
                *count -= taken;
                taken
            }
            FileKind::Timer(timer) => {
                wait.until = timer.expiry;
                timer.expire(now)
            }
            &mut FileKind::Signals(signals) => return self.read_signals(id, signals, length),
            _ => return Err(Errno::EINVAL.into()),
        };
        if count == 0 {
            return Err(self.block_file(self.files[id].flags, wait));
        }
        let is_timer = matches!(self.files[id].kind, FileKind::Timer(_));
        self.notify(wait.channel, if is_timer { events::READABLE } else { events::WRITABLE });
        Ok(count.to_le_bytes().into())
    }

    pub(super) fn write_counter(&mut self, id: Id<OpenFile>, bytes: &[u8]) -> Outcome<usize> {
        let added = bytes.first_chunk().map(|&word| u64::from_le_bytes(word)).filter(|&added| added != u64::MAX);
        let (Some(added), FileKind::Counter { count, .. }) = (added, &mut self.files[id].kind) else {
            return Err(Errno::EINVAL.into());
        };
        match count.checked_add(added).filter(|&sum| sum != u64::MAX) {
            Some(sum) => *count = sum,
            None => return Err(self.block_file(self.files[id].flags, Wait::on(Channel::File(id)))),
        }
        self.notify(Channel::File(id), events::READABLE);
        Ok(8)
    }

    fn read_signals(&mut self, id: Id<OpenFile>, signals: SignalSet, length: usize) -> Outcome<Vec<u8>> {
        require(length >= SIGNAL_RECORD_SIZE, Errno::EINVAL)?;
        let taken = std::iter::from_fn(|| self.take_pending(signals)).take(length / SIGNAL_RECORD_SIZE);
        let records: Vec<u8> = taken.flat_map(signal_record).collect();
        if records.is_empty() {
            return Err(self.block_file(self.files[id].flags, Wait { signals, ..Wait::on(Channel::File(id)) }));
        }
        self.notify(Channel::File(id), events::READABLE);
        Ok(records)
    }
}

/// The fields that share their place in a `siginfo_t` each have their own here.
fn signal_record(Info { signal, code, details: [origin, value] }: Info) -> Vec<u8> {
    let (low, high) = (origin as u32, (origin >> 32) as u32);
    let ([pid, user], [timer, overruns]) =
        if code == Info::SI_TIMER { ([0; 2], [low, high]) } else { ([low, high], [0; 2]) };
    let (status, value) = if signal == Signal::SIGCHLD && code > 0 { (value, 0) } else { (0, value) };
    let fields = [signal.number().into(), pair(code as u32, pid), user.into(), timer.into(), overruns.into()];
    let mut record = as_bytes(&[&fields[..], &[pair(status as u32, value as u32), value]].concat());
    record.resize(SIGNAL_RECORD_SIZE, 0);
    record
}
