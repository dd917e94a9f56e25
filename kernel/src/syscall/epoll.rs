//! The calls of `epoll`.

use mini64_cpu::Access;

use super::require;
use super::time::Unit;
use crate::Errno;
use crate::errno::Result;
use crate::file::flags::O_CLOEXEC;
use crate::file::{Epoll, FileKind, OpenFile};
use crate::kernel::Kernel;
use crate::table::Id;
use crate::wait::{Channel, Outcome};

/// A `struct epoll_event` is packed: four bytes of events, and eight of the guest's own.
const EVENT_SIZE: u64 = 12;
/// How deeply one `epoll` may lie within others.
const MAX_NESTING: u32 = 5;

impl Kernel {
    pub(super) fn epoll_create(&mut self, flags: u32) -> Outcome {
        require(flags & !O_CLOEXEC == 0, Errno::EINVAL)?;
        self.free_descriptor(0)?;
        let epoll = self.epolls.insert(Epoll::default());
        Ok(self.open_anonymous(FileKind::Epoll(epoll), flags)?)
    }

    fn epoll(&mut self, fd: i32) -> Result<(Id<OpenFile>, Id<Epoll>)> {
        let id = self.file(fd)?;
        if let FileKind::Epoll(epoll) = self.files[id].kind { Ok((id, epoll)) } else { Err(Errno::EINVAL) }
    }

    pub(super) fn epoll_control(&mut self, epoll_fd: i32, operation: i32, fd: i32, event: u64) -> Outcome {
        const ADD: i32 = 1;
        const DELETE: i32 = 2;
        const MODIFY: i32 = 3;
        let (file, (outer, epoll)) = (self.file(fd)?, self.epoll(epoll_fd)?);
        require(!self.files[file].is_seekable(), Errno::EPERM)?;
        require(file != outer, Errno::EINVAL)?;
        let index = self.epolls[epoll].0.iter().position(|interest| (interest.fd, interest.file) == (fd, file));
        let load = |kernel: &Kernel| -> Result<_> {
            let [data] = kernel.load_words(event.wrapping_add(4))?;
            Ok(kernel.interest(fd, file, kernel.load_int(event)? as u32, data))
        };
        match (operation, index) {
            (ADD, None) => {
                require(!self.leads_to(file, outer, MAX_NESTING), Errno::ELOOP)?;
                let interest = load(self)?;
                self.epolls[epoll].0.push(interest);
            }
            (MODIFY, Some(index)) => self.epolls[epoll].0[index] = load(self)?,
            (DELETE, Some(index)) => drop(self.epolls[epoll].0.remove(index)),
            (ADD, Some(_)) => return Err(Errno::EEXIST.into()),
            (MODIFY | DELETE, None) => return Err(Errno::ENOENT.into()),
            _ => return Err(Errno::EINVAL.into()),
        }
        self.notify(Channel::File(outer), 0);
        Ok(0)
    }

    pub(super) fn epoll_wait(&mut self, fd: i32, (out, most): (u64, i32), milliseconds: i32, mask: u64) -> Outcome {
        let deadline = self.deadline_after(milliseconds);
        self.with_mask(mask, |kernel| kernel.epoll_until(fd, out, most, deadline))
    }

    pub(super) fn epoll_wait_exactly(&mut self, fd: i32, (out, most): (u64, i32), timeout: u64, mask: u64) -> Outcome {
        let deadline = self.load_deadline(timeout, Unit::Nanoseconds)?;
        self.with_mask(mask, |kernel| kernel.epoll_until(fd, out, most, deadline))
    }

    fn epoll_until(&mut self, fd: i32, out: u64, most: i32, deadline: Option<u64>) -> Outcome {
        require(most > 0, Errno::EINVAL)?;
        let (_, epoll) = self.epoll(fd)?;
        let room = self.accessible(out, most as u64 * EVENT_SIZE, Access::Write) / EVENT_SIZE;
        require(room > 0, Errno::EFAULT)?;
        let events = self.take_epoll_events(epoll, room as usize, deadline)?;
        let record = |&(found, data): &(u16, u64)| u32::from(found).to_le_bytes().into_iter().chain(data.to_le_bytes());
        self.store_bytes(out, &Vec::from_iter(events.iter().flat_map(record)))?;
        Ok(events.len() as u64)
    }
}
