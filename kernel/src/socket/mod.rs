//! Sockets: Unix, TCP and UDP.
//!
//! They connect guest processes to each other, so there are no packets: what is sent goes straight into the
//! receiver's inbox. Only if the user opens the network are Internet sockets the host's instead.

mod address;
mod connect;
mod names;
mod outside;
mod transfer;

use std::collections::{BTreeMap, VecDeque};

pub(crate) use address::{Address, Family};
pub(crate) use transfer::{Message, Reading};

use crate::Errno;
use crate::errno::Result;
use crate::file::{OpenFile, events};
use crate::host::{Handle, Identity, Reply, Request, SocketRequest, ask};
use crate::kernel::Kernel;
use crate::table::Id;
use crate::wait::{Channel, Outcome, Wait};

/// How many bytes an inbox holds: the default of Linux's buffers.
pub(crate) const CAPACITY: usize = 212_992;

/// A level and an option's number, as `setsockopt` takes them.
pub(crate) type OptionName = (i32, i32);

pub(crate) const REUSE_ADDRESS: OptionName = (1, 2);
pub(crate) const REUSE_PORT: OptionName = (1, 15);
pub(crate) const ONLY_VERSION_6: OptionName = (41, 26);

/// With Linux's numbers.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    /// A connection that carries bytes.
    Stream = 1,
    Datagrams = 2,
    /// A connection that keeps messages apart.
    Packets = 5,
}

#[derive(Clone)]
pub(crate) struct Socket {
    pub family: Family,
    pub style: Style,
    /// The host's socket that does all the work, if there is one.
    pub outside: Option<Handle>,
    pub local: Option<Address>,
    /// The file that is its name, if that is a path.
    file: Option<Identity>,
    /// Whom it is connected to. This stays when the peer is gone.
    pub remote: Option<Address>,
    peer: Option<Id<Socket>>,
    /// The ids of the processes that made it and its peer.
    pub maker: i32,
    pub peer_maker: i32,
    /// While it listens: how many connections may wait to be accepted.
    pub backlog: Option<usize>,
    waiting: VecDeque<Id<Socket>>,
    inbox: VecDeque<Message>,
    /// How much of the capacity the inbox takes.
    load: usize,
    /// Whether `connect` has promised to finish later, and nobody has asked since.
    is_connecting: bool,
    receives_no_more: bool,
    sends_no_more: bool,
    error: Option<Errno>,
    /// The values that the guest has set.
    pub options: BTreeMap<OptionName, Vec<u8>>,
}

impl Socket {
    pub fn new(family: Family, style: Style, maker: i32) -> Socket {
        Socket {
            family,
            style,
            outside: None,
            local: None,
            file: None,
            remote: None,
            peer: None,
            maker,
            peer_maker: 0,
            backlog: None,
            waiting: VecDeque::new(),
            inbox: VecDeque::new(),
            load: 0,
            is_connecting: false,
            receives_no_more: false,
            sends_no_more: false,
            error: None,
            options: BTreeMap::new(),
        }
    }

    pub fn is_on(&self, option: OptionName) -> bool {
        self.options.get(&option).is_some_and(|value| value.iter().any(|&byte| byte != 0))
    }

    fn is_unix(&self) -> bool {
        self.family == Family::Unix
    }
}

impl Kernel {
    pub fn new_socket(&mut self, family: Family, style: Style) -> Result<Id<Socket>> {
        let mut socket = Socket::new(family, style, self.process().pid);
        if self.has_network && !socket.is_unix() {
            let request =
                Request::MakeSocket { is_version_6: family == Family::Internet6, is_stream: style == Style::Stream };
            socket.outside = Some(ask!(self.host, request, Reply::Socket(handle) => handle)?);
        }
        Ok(self.sockets.insert(socket))
    }

    /// The files that were on their way to it are added to `dropped`.
    pub fn close_socket(&mut self, id: Id<Socket>, dropped: &mut Vec<Id<OpenFile>>) -> Result<()> {
        let socket = self.sockets.remove(id);
        for other in self.sockets.ids_where(|other| other.peer == Some(id)) {
            let survivor = &mut self.sockets[other];
            survivor.peer = None;
            if socket.style != Style::Datagrams {
                // TCP finds out that nobody is reading only when it sends, unless data was thrown away.
                let is_reset = !socket.inbox.is_empty();
                survivor.receives_no_more = true;
                survivor.sends_no_more |= socket.is_unix() || is_reset;
                survivor.error = survivor.error.or(is_reset.then_some(Errno::ECONNRESET));
            }
            self.notify(Channel::Socket(other), events::ALL);
        }
        self.notify(Channel::Socket(id), 0);
        socket.waiting.into_iter().try_for_each(|unaccepted| self.close_socket(unaccepted, dropped))?;
        dropped.extend(socket.inbox.into_iter().flat_map(|message| message.files));
        socket.outside.map_or(Ok(()), |handle| self.host.perform(Request::Socket(handle, SocketRequest::Close)))
    }

    /// The error that has come since this was last asked.
    pub fn take_socket_error(&mut self, id: Id<Socket>) -> Result<()> {
        match self.sockets[id].outside {
            Some(handle) => self.host.perform(Request::Socket(handle, SocketRequest::TakeError)),
            None => self.sockets[id].error.take().map_or(Ok(()), Err),
        }
    }

    pub fn socket_events(&mut self, id: Id<Socket>, wanted: u16, wait: &mut Wait) -> Outcome<u16> {
        let socket = &self.sockets[id];
        if let Some(handle) = socket.outside {
            return Ok(self.outside_events(handle, wanted, wait)?);
        }
        let is_listening = socket.backlog.is_some();
        let is_unconnected = socket.style != Style::Datagrams && socket.remote.is_none() && !is_listening;
        let has_room = socket.peer.is_none_or(|peer| self.sockets[peer].load <= CAPACITY / 2);
        Ok(events::those([
            (events::READABLE, !socket.inbox.is_empty() || !socket.waiting.is_empty()),
            (events::READABLE | events::PEER_DONE, socket.receives_no_more),
            (events::WRITABLE, !is_listening && (has_room || socket.sends_no_more)),
            (events::HUNG_UP, is_unconnected || socket.receives_no_more && socket.sends_no_more),
            (events::ERROR, socket.error.is_some()),
        ]))
    }
}
