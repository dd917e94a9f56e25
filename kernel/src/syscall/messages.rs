//! Calls that send and receive on sockets.

use mini64_cpu::Access;

use super::io::Buffers;
use super::require;
use super::sockets::SOL_SOCKET;
use crate::errno::Result;
use crate::file::{OpenFile, events};
use crate::kernel::Kernel;
use crate::memory::{as_bytes, pair};
use crate::socket::{Address, CAPACITY, Family, Message, OptionName, Reading, Socket, Style};
use crate::table::Id;
use crate::wait::{Outcome, Unfinished};
use crate::{Errno, Signal};

const MSG_OOB: u32 = 1;
const MSG_PEEK: u32 = 2;
const MSG_CTRUNC: u32 = 8;
const MSG_TRUNC: u32 = 0x20;
const MSG_DONTWAIT: u32 = 0x40;
const MSG_WAITALL: u32 = 0x100;
const MSG_ERRQUEUE: u32 = 0x2000;
const MSG_NOSIGNAL: u32 = 0x4000;
const MSG_CMSG_CLOEXEC: u32 = 0x4000_0000;

const SCM_RIGHTS: u32 = 1;
const SCM_CREDENTIALS: u32 = 2;
const PASS_CREDENTIALS: OptionName = (SOL_SOCKET, 16);
/// A `struct cmsghdr`: the length, the level and the type.
const CONTROL_HEADER_SIZE: u64 = 16;
const MOST_FILES: usize = 253;

// Offsets in a `struct msghdr`, and in a `struct mmsghdr`, which adds a length.
const NAME_LENGTH_AT: u64 = 8;
const CONTROL_LENGTH_AT: u64 = 40;
const FLAGS_AT: u64 = 48;
const LENGTH_AT: u64 = 56;
const BATCH_ENTRY_SIZE: u64 = 64;
const LONGEST_BATCH: u32 = 1024;

/// What a receiving call has put in the guest's buffers, and the rest of the message.
struct Delivery {
    socket: Id<Socket>,
    count: u64,
    is_cut: bool,
    message: Message,
}

impl Kernel {
    pub(super) fn send_to(
        &mut self,
        fd: i32,
        buffers: Buffers,
        flags: u32,
        to: (u64, u32),
        files: &[Id<OpenFile>],
    ) -> Outcome {
        let (socket, may_wait) = self.socket_behind(fd)?;
        require(flags & MSG_OOB == 0, Errno::EOPNOTSUPP)?;
        let to = (to.0 != 0 && to.1 != 0).then(|| self.load_address(socket, to.0, to.1)).transpose()?;
        let (pieces, is_stream) = (self.pieces(buffers, Access::Read)?, self.sockets[socket].style == Style::Stream);
        let (total, mut done) = (pieces.length(), self.thread().call.progress.min(pieces.length()));
        loop {
            let bytes = self.gather(&pieces, done, (total - done).min(CAPACITY as u64) as usize)?;
            let error = match self.send_message(socket, &bytes, to.as_ref(), if done == 0 { files } else { &[] }) {
                Ok(count) => {
                    self.note_output(&bytes[..count]);
                    done += count as u64;
                    if done == total || !is_stream {
                        return Ok(done);
                    }
                    continue;
                }
                Err(error) => error,
            };
            if error == Errno::EPIPE && flags & MSG_NOSIGNAL == 0 && done == 0 {
                self.raise(Signal::SIGPIPE);
            }
            let unfinished =
                self.block_on_socket(socket, error, may_wait && flags & MSG_DONTWAIT == 0, events::WRITABLE);
            return self.pause_transfer(done, unfinished);
        }
    }

    pub(super) fn send_with_header(&mut self, fd: i32, header: u64, flags: u32) -> Outcome {
        let [name, name_length, list, count, control, control_length] = self.load_words(header)?;
        let (socket, _) = self.socket_behind(fd)?;
        let is_unix = self.sockets[socket].family == Family::Unix;
        let files = if is_unix { self.load_files(control, control_length)? } else { Vec::new() };
        self.send_to(fd, Buffers::List(list, count), flags, (name, name_length as u32), &files)
    }

    /// The files whose descriptors a message's control data lists.
    fn load_files(&mut self, control: u64, length: u64) -> Result<Vec<Id<OpenFile>>> {
        let (mut files, mut at) = (Vec::new(), 0);
        require(length <= u16::MAX.into(), Errno::ENOBUFS)?;
        while at + CONTROL_HEADER_SIZE <= length {
            let [size, kind] = self.load_words(control.wrapping_add(at))?;
            require((CONTROL_HEADER_SIZE..=length - at).contains(&size), Errno::EINVAL)?;
            let count = if kind == pair(SOL_SOCKET as u32, SCM_RIGHTS) { (size - CONTROL_HEADER_SIZE) / 4 } else { 0 };
            for index in 0..count {
                files.push(self.any_file(self.load_int(control + at + CONTROL_HEADER_SIZE + 4 * index)?)?);
            }
            at += size.next_multiple_of(8);
        }
        require(files.len() <= MOST_FILES, Errno::EINVAL).and(Ok(files))
    }

    fn receive(&mut self, fd: i32, buffers: Buffers, flags: u32) -> Outcome<Delivery> {
        let (socket, may_wait) = self.socket_behind(fd)?;
        require(flags & MSG_OOB == 0, Errno::EINVAL)?;
        require(flags & MSG_ERRQUEUE == 0, Errno::EAGAIN)?;
        let (pieces, is_stream) = (self.pieces(buffers, Access::Write)?, self.sockets[socket].style == Style::Stream);
        let (total, mut done, peek) =
            (pieces.length(), self.thread().call.progress.min(pieces.length()), flags & MSG_PEEK != 0);
        loop {
            let room = (total - done).min(CAPACITY as u64) as usize;
            let message = match self.receive_message(socket, Reading { length: room, peek }) {
                Ok(message) => message,
                Err(error) => {
                    let stop =
                        self.block_on_socket(socket, error, may_wait && flags & MSG_DONTWAIT == 0, events::READABLE);
                    let count = self.pause_transfer(done, stop)?;
                    return Ok(Delivery { socket, count, is_cut: false, message: Message::default() });
                }
            };
            let (length, kept) = (message.bytes.len(), message.bytes.len().min(room));
            self.scatter(&pieces, done, &message.bytes[..kept])?;
            done += if flags & MSG_TRUNC != 0 { length } else { kept } as u64;
            let wants_all = is_stream && flags & MSG_WAITALL != 0 && !peek && message.files.is_empty();
            if !wants_all || done == total || length == 0 {
                return Ok(Delivery { socket, count: done, is_cut: kept < length, message });
            }
        }
    }

    fn store_sender(&mut self, delivery: &Delivery, out: u64, length: u64) -> Result<()> {
        let encode = |address: &Address| address.encode(self.sockets[delivery.socket].family);
        let address = delivery.message.sender.as_ref().map(encode).unwrap_or_default();
        if out == 0 { Ok(()) } else { self.store_sized(out, length, &address) }
    }

    pub(super) fn receive_from(
        &mut self,
        fd: i32,
        buffers: Buffers,
        flags: u32,
        (from, length): (u64, u64),
    ) -> Outcome {
        let delivery = self.receive(fd, buffers, flags)?;
        delivery.message.files.iter().try_for_each(|&file| self.release(file))?;
        self.store_sender(&delivery, from, length)?;
        Ok(delivery.count)
    }

    pub(super) fn receive_with_header(&mut self, fd: i32, header: u64, flags: u32) -> Outcome {
        let [name, _, list, count, control, room] = self.load_words(header)?;
        let delivery = self.receive(fd, Buffers::List(list, count), flags)?;
        let (records, is_control_cut) = self.control_data(&delivery, room, flags & MSG_CMSG_CLOEXEC != 0)?;
        self.store_bytes(control, &records)?;
        self.store_words(header + CONTROL_LENGTH_AT, &[records.len() as u64])?;
        let found = (u32::from(delivery.is_cut) * MSG_TRUNC) | (u32::from(is_control_cut) * MSG_CTRUNC);
        self.store_bytes(header + FLAGS_AT, &(found | flags & MSG_CMSG_CLOEXEC).to_le_bytes())?;
        self.store_sender(&delivery, name, header + NAME_LENGTH_AT)?;
        Ok(delivery.count)
    }

    /// Gives a message's files descriptors. Returns the records that fit in `room`, and whether anything did not.
    fn control_data(
        &mut self,
        Delivery { socket, message, .. }: &Delivery,
        room: u64,
        close_on_exec: bool,
    ) -> Result<(Vec<u8>, bool)> {
        let record = |kind, values: &[i32]| {
            let size = CONTROL_HEADER_SIZE + 4 * values.len() as u64;
            let mut bytes = as_bytes(&[size, pair(SOL_SOCKET as u32, kind)]);
            bytes.extend(values.iter().flat_map(|value| value.to_le_bytes()));
            bytes.resize(size.next_multiple_of(8) as usize, 0);
            bytes
        };
        let (mut records, mut fds) = (Vec::new(), Vec::new());
        if self.sockets[*socket].is_on(PASS_CREDENTIALS) {
            records = record(SCM_CREDENTIALS, &[message.sender_pid, self.user as i32, self.user as i32]);
        }
        let most = room.saturating_sub(records.len() as u64 + CONTROL_HEADER_SIZE) / 4;
        for &file in &message.files {
            if let Some(fd) = self.free_descriptor(0).ok().filter(|_| (fds.len() as u64) < most) {
                fds.push(self.install(fd, file, close_on_exec) as i32);
            }
            self.release(file)?;
        }
        let is_cut = fds.len() < message.files.len() || records.len() as u64 > room;
        if !fds.is_empty() {
            records.extend(record(SCM_RIGHTS, &fds));
        }
        records.truncate(room.try_into().unwrap_or(usize::MAX));
        Ok((records, is_cut))
    }

    /// `sendmmsg` and `recvmmsg`. Only the first message is waited for.
    pub(super) fn batch(
        &mut self,
        transfer: fn(&mut Kernel, i32, u64, u32) -> Outcome,
        fd: i32,
        (list, count): (u64, u32),
        flags: u32,
    ) -> Outcome {
        for index in 0..u64::from(count.min(LONGEST_BATCH)) {
            let header = list.wrapping_add(index * BATCH_ENTRY_SIZE);
            match transfer(self, fd, header, if index == 0 { flags } else { flags | MSG_DONTWAIT }) {
                Ok(length) => self.store_bytes(header + LENGTH_AT, &(length as u32).to_le_bytes())?,
                Err(Unfinished::Failed(_)) if index > 0 => return Ok(index),
                Err(unfinished) => return Err(unfinished),
            }
            self.thread_mut().call.progress = 0;
        }
        Ok(count.min(LONGEST_BATCH).into())
    }
}
