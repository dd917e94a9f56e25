//! Sending and receiving.

use super::{Address, CAPACITY, OptionName, Socket, Style};
use crate::Errno;
use crate::clock::SECOND;
use crate::errno::{Result, require};
use crate::file::{OpenFile, events};
use crate::kernel::Kernel;
use crate::table::Id;
use crate::wait::{Channel, Unfinished, Wait};

const LONGEST_UDP_MESSAGE: usize = 65_507;
/// What a message takes of an inbox beside its bytes, so that there cannot be endlessly many empty ones.
const OVERHEAD: usize = 64;

const RECEIVE_TIMEOUT: OptionName = (1, 20);
const SEND_TIMEOUT: OptionName = (1, 21);

#[derive(Clone, Default)]
pub(crate) struct Message {
    pub bytes: Vec<u8>,
    pub sender: Option<Address>,
    pub sender_pid: i32,
    /// Open files on their way to another process. The message is one of their users.
    pub files: Vec<Id<OpenFile>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Reading {
    /// The most that a stream gives. A message always comes whole.
    pub length: usize,
    /// Whether what is read stays in the inbox.
    pub peek: bool,
}

impl Kernel {
    /// What becomes of a call that got `error` from a socket: `EAGAIN` blocks it until the socket's timeout is up.
    pub fn block_on_socket(&mut self, id: Id<Socket>, error: Errno, may_wait: bool, awaited: u16) -> Unfinished {
        if error != Errno::EAGAIN {
            return error.into();
        }
        let option = if awaited == events::READABLE { RECEIVE_TIMEOUT } else { SEND_TIMEOUT };
        let timeout = self.sockets[id].options.get(&option).filter(|_| self.sockets[id].is_on(option));
        let until = timeout.and_then(|timeval| {
            let (&[seconds, microseconds], _) = timeval.as_chunks() else { return None };
            let seconds = u64::from_le_bytes(seconds).saturating_mul(SECOND);
            self.call_started().checked_add(seconds)?.checked_add(u64::from_le_bytes(microseconds).checked_mul(1000)?)
        });
        // A sender waits for someone else's inbox.
        let channel = if awaited == events::READABLE { Channel::Socket(id) } else { Channel::Any };
        let mut wait = Wait { until, restarts: until.is_none() && may_wait, ..Wait::on(channel) };
        match self.sockets[id].outside {
            Some(handle) if may_wait => self.await_outside(handle, awaited, &mut wait),
            // The host announces no edges, so each failed attempt makes way for the next.
            Some(_) => self.notify(Channel::Socket(id), awaited),
            None => {}
        }
        if may_wait && !self.is_past(until) { self.block(wait) } else { error.into() }
    }

    /// Returns how many of the bytes went, or `EAGAIN`. If any did, the `files` have gone with them.
    pub fn send_message(
        &mut self,
        id: Id<Socket>,
        bytes: &[u8],
        to: Option<&Address>,
        files: &[Id<OpenFile>],
    ) -> Result<usize> {
        if let Some(handle) = self.sockets[id].outside {
            return self.send_outside(id, handle, bytes, to);
        }
        self.take_socket_error(id)?;
        let (style, is_unix) = (self.sockets[id].style, self.sockets[id].is_unix());
        require(!self.sockets[id].sends_no_more, Errno::EPIPE)?;
        let longest = if is_unix { CAPACITY - OVERHEAD } else { LONGEST_UDP_MESSAGE };
        require(style == Style::Stream || bytes.len() <= longest, Errno::EMSGSIZE)?;
        let Some((receiver, sender)) = self.find_receiver(id, to)? else { return Ok(bytes.len()) };
        let room = CAPACITY.saturating_sub(self.sockets[receiver].load + OVERHEAD);
        let count = match style {
            Style::Stream if bytes.is_empty() => return Ok(0),
            Style::Stream if room > 0 => bytes.len().min(room),
            _ if room > 0 && bytes.len() <= room => bytes.len(),
            // UDP drops what there is no room for.
            Style::Datagrams if !is_unix => return Ok(bytes.len()),
            _ => return Err(Errno::EAGAIN),
        };
        files.iter().for_each(|&file| self.hold(file));
        let message =
            Message { bytes: bytes[..count].into(), sender, sender_pid: self.process().pid, files: files.into() };
        self.sockets[receiver].inbox.push_back(message);
        self.sockets[receiver].load += count + OVERHEAD;
        self.notify(Channel::Socket(receiver), events::READABLE);
        Ok(count)
    }

    /// Whose inbox a message goes to, and the sender's address as it is seen there. With none, the message is lost.
    fn find_receiver(&mut self, id: Id<Socket>, to: Option<&Address>) -> Result<Option<(Id<Socket>, Option<Address>)>> {
        let socket = &mut self.sockets[id];
        let (is_unix, is_connected) = (socket.is_unix(), socket.remote.is_some());
        if is_unix && (to.is_none() || socket.style != Style::Datagrams) {
            require(is_connected, Errno::ENOTCONN)?;
            return Ok(Some((socket.peer.ok_or(Errno::ECONNREFUSED)?, socket.local.clone())));
        }
        if socket.style == Style::Stream {
            require(is_connected, Errno::EPIPE)?;
            // The first bytes for a peer that has gone are sent, and answered with a reset.
            socket.sends_no_more = socket.peer.is_none();
            return Ok(socket.peer.map(|peer| (peer, None)));
        }
        let to = to.or(socket.remote.as_ref()).ok_or(Errno::EDESTADDRREQ)?.clone();
        let to = self.route(&to)?;
        let sender = self.address_towards(id, &to)?;
        match self.find_socket(id, &to) {
            Ok(receiver) if is_unix => Ok(Some((receiver, self.sockets[id].local.clone()))),
            Err(error) if is_unix => Err(error),
            Ok(receiver) if self.sockets[receiver].remote.as_ref().is_none_or(|only| *only == sender) => {
                Ok(Some((receiver, Some(sender))))
            }
            _ => {
                self.sockets[id].error = is_connected.then_some(Errno::ECONNREFUSED);
                self.notify(Channel::Socket(id), events::ERROR);
                Ok(None)
            }
        }
    }

    /// The next message, or `EAGAIN`. At the end of a connection it is empty. The caller takes over its files.
    pub fn receive_message(&mut self, id: Id<Socket>, reading: Reading) -> Result<Message> {
        if let Some(handle) = self.sockets[id].outside {
            return self.receive_outside(id, handle, reading);
        }
        let socket = &mut self.sockets[id];
        if socket.inbox.is_empty() {
            socket.error.take().map_or(Ok(()), Err)?;
            let unconnected =
                if socket.is_unix() && socket.style == Style::Stream { Errno::EINVAL } else { Errno::ENOTCONN };
            require(socket.remote.is_some() || socket.style == Style::Datagrams, unconnected)?;
            return require(socket.receives_no_more, Errno::EAGAIN).map(|()| Message::default());
        }
        let message = socket.look(reading.length);
        if reading.peek {
            message.files.iter().for_each(|&file| self.hold(file));
        } else {
            socket.consume(message.bytes.len());
            let channel = Channel::Socket(socket.peer.unwrap_or(id));
            self.notify(channel, events::WRITABLE);
        }
        Ok(message)
    }

    /// How many bytes the next read could take.
    pub fn waiting_on_socket(&mut self, id: Id<Socket>) -> Result<usize> {
        match &self.sockets[id] {
            &Socket { outside: Some(handle), .. } => {
                let peeked = self.receive_outside(id, handle, Reading { length: CAPACITY, peek: true });
                Ok(peeked.map_or(0, |message| message.bytes.len()))
            }
            socket if socket.style == Style::Datagrams => Ok(socket.inbox.front().map_or(0, |next| next.bytes.len())),
            socket => Ok(socket.inbox.iter().map(|message| message.bytes.len()).sum()),
        }
    }
}

impl Socket {
    /// The first message. On a stream others run into it, up to `length` bytes or the first that has files.
    fn look(&self, length: usize) -> Message {
        if self.style != Style::Stream {
            return self.inbox[0].clone();
        }
        let mut joined = Message {
            sender: self.inbox[0].sender.clone(),
            sender_pid: self.inbox[0].sender_pid,
            ..Message::default()
        };
        for message in &self.inbox {
            if joined.bytes.len() == length || !joined.files.is_empty() {
                break;
            }
            joined.bytes.extend(&message.bytes[..message.bytes.len().min(length - joined.bytes.len())]);
            joined.files.clone_from(&message.files);
        }
        joined
    }

    /// Removes what [`look`](Self::look) found.
    fn consume(&mut self, mut count: usize) {
        self.load -= count;
        while let Some(first) = self.inbox.front_mut().filter(|_| count > 0 || self.style != Style::Stream) {
            if count < first.bytes.len() {
                first.bytes.drain(..count);
                return first.files.clear();
            }
            count -= first.bytes.len();
            self.inbox.pop_front();
            self.load -= OVERHEAD;
            if self.style != Style::Stream {
                return;
            }
        }
    }
}
