//! Calls that make and adjust descriptors.

use mini64_cpu::Access;

use super::{require, zero};
use crate::Errno;
use crate::errno::Result;
use crate::file::flags::*;
use crate::file::{FileKind, OpenFile, Owner, Pipe, events};
use crate::host::Stream;
use crate::kernel::Kernel;
use crate::memory::pair;
use crate::table::Id;
use crate::wait::{Channel, Outcome};

const F_DUPFD: i32 = 0;
const F_GETFD: i32 = 1;
const F_SETFD: i32 = 2;
const F_GETFL: i32 = 3;
const F_SETFL: i32 = 4;
const F_GETLK: i32 = 5;
const F_SETLKW: i32 = 7;
const F_OFD_GETLK: i32 = 36;
const F_OFD_SETLKW: i32 = 38;
const F_DUPFD_CLOEXEC: i32 = 1030;
const F_SETPIPE_SZ: i32 = 1031;
const F_GETPIPE_SZ: i32 = 1032;

const FIONREAD: u32 = 0x541b;
const FIONBIO: u32 = 0x5421;
const FIONCLEX: u32 = 0x5450;
const FIOCLEX: u32 = 0x5451;

impl Kernel {
    pub(super) fn duplicate(&mut self, fd: i32, lowest: i32, close_on_exec: bool) -> Outcome {
        let file = self.any_file(fd)?;
        require((0..self.descriptor_limit()).contains(&lowest), Errno::EINVAL)?;
        Ok(self.install(self.free_descriptor(lowest)?, file, close_on_exec))
    }

    /// `dup2`, or `dup3` if there are flags.
    pub(super) fn duplicate_to(&mut self, fd: i32, new: i32, flags: Option<u32>) -> Outcome {
        require(flags.is_none_or(|flags| flags & !O_CLOEXEC == 0 && fd != new), Errno::EINVAL)?;
        let file = self.any_file(fd)?;
        require((0..self.descriptor_limit()).contains(&new), Errno::EBADF)?;
        Ok(if fd == new { new as u64 } else { self.install(new, file, flags == Some(O_CLOEXEC)) })
    }

    pub(super) fn close_range(&mut self, first: u32, last: u32, flags: u32) -> Outcome {
        const UNSHARE: u32 = 2;
        const ON_EXEC: u32 = 4;
        require(first <= last && flags & !(UNSHARE | ON_EXEC) == 0, Errno::EINVAL)?;
        // Threads cannot have descriptors of their own, and the others must not lose theirs.
        require(flags & UNSHARE == 0 || self.threads_of(self.thread().process).len() == 1, Errno::EINVAL)?;
        let open = self.process().descriptors.iter().map(|(fd, _)| fd);
        for fd in open.filter(|&fd| (first..=last).contains(&(fd as u32))).collect::<Vec<_>>() {
            if flags & ON_EXEC != 0 { self.set_close_on_exec(fd, true) } else { self.close_descriptor(fd) }?;
        }
        Ok(0)
    }

    pub(super) fn pipe(&mut self, out: u64, flags: u32) -> Outcome {
        require(flags & !(O_CLOEXEC | O_NONBLOCK) == 0, Errno::EINVAL)?;
        require(self.accessible(out, 8, Access::Write) == 8, Errno::EFAULT)?;
        let reader = self.free_descriptor(0)?;
        let writer = self.free_descriptor(reader + 1)?;
        for (fd, end) in [reader, writer].into_iter().zip(self.new_pipe(flags & O_NONBLOCK)) {
            self.install(fd, end, flags & O_CLOEXEC != 0);
        }
        zero(self.store_words(out, &[pair(reader as u32, writer as u32)]))
    }

    pub(super) fn fcntl(&mut self, fd: i32, command: i32, argument: u64) -> Outcome {
        let id = self.any_file(fd)?;
        match (command, &self.files[id].kind) {
            (F_DUPFD | F_DUPFD_CLOEXEC, _) => self.duplicate(fd, argument as i32, command == F_DUPFD_CLOEXEC),
            (F_GETFD, _) => Ok(self.process_mut().descriptors.get(fd)?.close_on_exec.into()),
            (F_SETFD, _) => zero(self.set_close_on_exec(fd, argument & 1 != 0)),
            (F_GETFL, _) => Ok(self.files[id].flags.into()),
            (_, FileKind::Place) => Err(Errno::EBADF.into()),
            (F_SETFL, _) => self.set_flags(id, O_APPEND | O_NONBLOCK, argument as u32),
            (F_GETLK..=F_SETLKW, _) => {
                self.lock_range(id, Owner::Process(self.process().pid), command - F_GETLK, argument)
            }
            (F_OFD_GETLK..=F_OFD_SETLKW, _) => self.lock_range(id, Owner::File(id), command - F_OFD_GETLK, argument),
            (F_GETPIPE_SZ, &FileKind::Pipe(pipe)) => Ok(self.pipes[pipe].capacity as u64),
            (F_SETPIPE_SZ, &FileKind::Pipe(pipe)) => {
                require(argument as u32 <= 1 << 20, Errno::EPERM)?;
                let capacity = (argument as u32).max(4096).next_power_of_two() as usize;
                require(capacity >= self.pipes[pipe].waiting_bytes(), Errno::EBUSY)?;
                self.pipes[pipe].capacity = capacity;
                self.notify(Channel::Pipe(pipe), events::WRITABLE);
                Ok(capacity as u64)
            }
            (F_GETPIPE_SZ | F_SETPIPE_SZ, FileKind::Stream(_)) => Ok(Pipe::DEFAULT_CAPACITY as u64),
            (F_GETPIPE_SZ | F_SETPIPE_SZ, _) => Err(Errno::EBADF.into()),
            _ => Err(Errno::EINVAL.into()),
        }
    }

    fn set_close_on_exec(&mut self, fd: i32, close: bool) -> Result<()> {
        self.process_mut().descriptors.get(fd).map(|descriptor| descriptor.close_on_exec = close)
    }

    /// Gives the flags in `which` the values that they have in `values`.
    fn set_flags(&mut self, id: Id<OpenFile>, which: u32, values: u32) -> Outcome {
        self.files[id].flags = self.files[id].flags & !which | values & which;
        Ok(0)
    }

    pub(super) fn ioctl(&mut self, fd: i32, request: u32, argument: u64) -> Outcome {
        let id = self.file(fd)?;
        match (request, self.files[id].kind.clone()) {
            (FIOCLEX | FIONCLEX, _) => zero(self.set_close_on_exec(fd, request == FIOCLEX)),
            (FIONBIO, _) => {
                self.set_flags(id, O_NONBLOCK, if self.load_bytes(argument)? == [0; 4] { 0 } else { O_NONBLOCK })
            }
            (FIONREAD, kind) => {
                let count = match kind {
                    FileKind::Regular(_) => self.file_status(id)?.size.saturating_sub(self.offset_of(id)?) as usize,
                    FileKind::Pipe(pipe) => self.pipes[pipe].waiting_bytes(),
                    FileKind::Stream(Stream::Input) => self.waiting_input()?,
                    FileKind::Stream(_) => 0,
                    FileKind::Socket(socket) => self.waiting_on_socket(socket)?,
                    FileKind::Master(terminal) => self.pseudo(terminal).discipline.output.len(),
                    FileKind::Pseudo(terminal) => self.pseudo(terminal).discipline.unread(),
                    _ => return Err(Errno::ENOTTY.into()),
                };
                zero(self.store_bytes(argument, &(count as u32).to_le_bytes()))
            }
            (_, kind) => self.control_terminal(&kind, request, argument),
        }
    }
}
