//! Calls that make descriptors for things other than files: counters, timers, signals, processes and memory.

use super::require;
use super::time::Unit;
use crate::errno::Result;
use crate::file::flags::{O_CLOEXEC, O_LARGEFILE, O_NONBLOCK, O_RDWR};
use crate::file::{FileKind, OpenFile, events};
use crate::kernel::Kernel;
use crate::signal::SignalSet;
use crate::table::Id;
use crate::timers::Timer;
use crate::wait::{Channel, Outcome};
use crate::{Errno, Path};

impl Kernel {
    pub(super) fn eventfd(&mut self, count: u32, flags: u32) -> Outcome {
        const SEMAPHORE: u32 = 1;
        let kind = FileKind::Counter { count: count.into(), is_semaphore: flags & SEMAPHORE != 0 };
        Ok(self.open_anonymous(kind, flags & !SEMAPHORE)?)
    }

    pub(super) fn timerfd(&mut self, clock: i32, flags: u32) -> Outcome {
        let source = self.clock_source(clock)?;
        require(!source.is_processor_time(), Errno::EINVAL)?;
        Ok(self.open_anonymous(FileKind::Timer(Timer::new(source)), flags)?)
    }

    fn timer_file(&mut self, fd: i32) -> Result<(Id<OpenFile>, Timer)> {
        let id = self.file(fd)?;
        if let FileKind::Timer(timer) = self.files[id].kind { Ok((id, timer)) } else { Err(Errno::EINVAL) }
    }

    pub(super) fn set_timerfd(&mut self, fd: i32, flags: u32, new: u64, old: u64) -> Outcome {
        require(flags < 4, Errno::EINVAL)?;
        let (id, previous) = self.timer_file(fd)?;
        let mut timer = previous;
        self.wind(&mut timer, self.load_words(new)?, Unit::Nanoseconds, flags)?;
        self.files[id].kind = FileKind::Timer(timer);
        self.notify(Channel::File(id), events::READABLE);
        self.store_setting(old, previous, Unit::Nanoseconds)
    }

    pub(super) fn get_timerfd(&mut self, fd: i32, out: u64) -> Outcome {
        let (_, timer) = self.timer_file(fd)?;
        self.store_setting(out, timer, Unit::Nanoseconds)
    }

    /// Makes a descriptor from which signals can be read, or with an `fd` changes which.
    pub(super) fn signalfd(&mut self, fd: i32, mask: u64, size: u64, flags: u32) -> Outcome {
        require(size == size_of::<SignalSet>() as u64, Errno::EINVAL)?;
        let [bits] = self.load_words(mask)?;
        let kind = FileKind::Signals(SignalSet::mask(bits));
        if fd == -1 {
            return Ok(self.open_anonymous(kind, flags)?);
        }
        let id = self.file(fd)?;
        require(matches!(self.files[id].kind, FileKind::Signals(_)), Errno::EINVAL)?;
        self.files[id].kind = kind;
        self.notify(Channel::File(id), events::READABLE);
        Ok(fd as u64)
    }

    /// A descriptor that becomes readable when a process ends.
    pub fn open_process(&mut self, pid: i32, flags: u32) -> Result<u64> {
        require(pid > 0 && flags & !O_NONBLOCK == 0, Errno::EINVAL)?;
        self.find_process(pid)?;
        self.open_anonymous(FileKind::Process(pid), flags | O_CLOEXEC)
    }

    pub(super) fn memfd(&mut self, name: u64, flags: u32) -> Outcome {
        const CLOSE_ON_EXEC: u32 = 1;
        const KNOWN_FLAGS: u32 = 0x1b;
        const LONGEST_NAME: usize = 249;
        let name = self.load_string(name, LONGEST_NAME + 1)?;
        require(flags & !KNOWN_FLAGS == 0 && name.len() <= LONGEST_NAME, Errno::EINVAL)?;
        let (fd, path) = (self.free_descriptor(0)?, Path::new([b"memfd:", &name[..]].concat()));
        let file = self.open_nameless_file(path, O_RDWR | O_LARGEFILE, 0o777)?;
        Ok(self.install(fd, file, flags & CLOSE_ON_EXEC != 0))
    }
}
