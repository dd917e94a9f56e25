//! Making and ending connections. In these functions `EAGAIN` means that the caller must wait.

use super::{Address, Family, Socket, Style};
use crate::Errno;
use crate::errno::{Result, require};
use crate::file::events;
use crate::host::{Reply, Request, SocketRequest, ask};
use crate::kernel::Kernel;
use crate::table::Id;
use crate::wait::Channel;

/// Linux's `somaxconn`.
const LONGEST_BACKLOG: usize = 4096;
/// Connections that wait to be accepted are no open files yet, so they need a limit of their own.
const MAX_SOCKETS: usize = 32_768;

impl Kernel {
    pub fn listen(&mut self, id: Id<Socket>, backlog: i32) -> Result<()> {
        let socket = &self.sockets[id];
        require(socket.style != Style::Datagrams, Errno::EOPNOTSUPP)?;
        match socket.outside {
            Some(handle) => self.host.perform(Request::Socket(handle, SocketRequest::Listen(backlog)))?,
            None => {
                require(socket.remote.is_none() && (socket.local.is_some() || !socket.is_unix()), Errno::EINVAL)?;
                self.bind_anywhere(id)?;
            }
        }
        // A TCP client would just keep trying until there was room.
        let asked = if self.sockets[id].is_unix() { backlog as u32 as usize } else { LONGEST_BACKLOG };
        self.sockets[id].backlog = Some(asked.min(LONGEST_BACKLOG));
        Ok(())
    }

    pub fn accept(&mut self, id: Id<Socket>) -> Result<Id<Socket>> {
        let socket = &mut self.sockets[id];
        require(socket.style != Style::Datagrams, Errno::EOPNOTSUPP)?;
        require(socket.backlog.is_some() && !socket.receives_no_more, Errno::EINVAL)?;
        let Some(handle) = socket.outside else {
            let accepted = socket.waiting.pop_front().ok_or(Errno::EAGAIN)?;
            self.notify(Channel::Socket(id), 0);
            return Ok(accepted);
        };
        let accepted = Socket::new(socket.family, socket.style, socket.maker);
        let handle = ask!(self.host, Request::Socket(handle, SocketRequest::Accept), Reply::Socket(handle) => handle)?;
        Ok(self.sockets.insert(Socket { outside: Some(handle), ..accepted }))
    }

    /// Without an address, a datagram socket forgets whom it was connected to.
    pub fn connect(&mut self, id: Id<Socket>, address: Option<Address>, may_wait: bool) -> Result<()> {
        let socket = &mut self.sockets[id];
        let Some(address) = address else {
            require(socket.style == Style::Datagrams, Errno::EAFNOSUPPORT)?;
            (socket.peer, socket.remote) = (None, None);
            return Ok(());
        };
        if let Some(handle) = socket.outside {
            return self.connect_outside(id, handle, address.internet()?, may_wait);
        }
        if std::mem::take(&mut socket.is_connecting) {
            return socket.error.take().map_or(Ok(()), Err);
        }
        let (style, is_unix) = (socket.style, socket.is_unix());
        require(socket.backlog.is_none(), if is_unix { Errno::EINVAL } else { Errno::EISCONN })?;
        require(socket.remote.is_none() || style == Style::Datagrams, Errno::EISCONN)?;
        let address = self.route(&address)?;
        if style == Style::Datagrams {
            let (peer, own) =
                (is_unix.then(|| self.find_socket(id, &address)).transpose()?, self.address_towards(id, &address)?);
            let socket = &mut self.sockets[id];
            (socket.peer, socket.remote) = (peer, Some(address));
            socket.local = socket.local.as_ref().and(Some(own));
            return Ok(());
        }
        let result = self.join_listener(id, address);
        if may_wait || is_unix {
            return result;
        }
        // TCP takes a while even within one computer, and programs count on being told so.
        (self.sockets[id].is_connecting, self.sockets[id].error) = (true, result.err());
        self.notify(Channel::Socket(id), events::ALL);
        Err(Errno::EINPROGRESS)
    }

    /// The connection is complete at once. The server's end waits with the listener until it is accepted.
    fn join_listener(&mut self, id: Id<Socket>, address: Address) -> Result<()> {
        let listener = self.find_socket(id, &address)?;
        let Socket { family, style, maker, backlog, receives_no_more, .. } = self.sockets[listener];
        let backlog = backlog.filter(|_| !receives_no_more).ok_or(Errno::ECONNREFUSED)?;
        require(self.sockets[listener].waiting.len() <= backlog, Errno::EAGAIN)?;
        require(self.sockets.count_is_below(MAX_SOCKETS), Errno::ENOBUFS)?;
        if family != Family::Unix {
            self.sockets[id].local = Some(self.address_towards(id, &address)?);
        }
        let Socket { local, options, .. } = &self.sockets[listener];
        let local = if family == Family::Unix { local.clone() } else { Some(address) };
        let server =
            self.sockets.insert(Socket { local, options: options.clone(), ..Socket::new(family, style, maker) });
        self.pair_sockets(id, server);
        self.sockets[listener].waiting.push_back(server);
        self.notify(Channel::Socket(listener), events::READABLE);
        Ok(())
    }

    pub fn pair_sockets(&mut self, first: Id<Socket>, second: Id<Socket>) {
        for (id, peer) in [(first, second), (second, first)] {
            let Socket { family, maker, ref local, .. } = self.sockets[peer];
            self.sockets[id].remote = Some(local.clone().unwrap_or_else(|| family.no_address()));
            (self.sockets[id].peer, self.sockets[id].peer_maker) = (Some(peer), maker);
        }
    }

    pub fn shut_down(&mut self, id: Id<Socket>, read: bool, write: bool) -> Result<()> {
        let socket = &mut self.sockets[id];
        match socket.outside {
            Some(handle) => self.host.perform(Request::Socket(handle, SocketRequest::ShutDown { read, write }))?,
            None => require(socket.is_unix() || socket.remote.is_some() || socket.backlog.is_some(), Errno::ENOTCONN)?,
        }
        socket.receives_no_more |= read;
        socket.sends_no_more |= write;
        let is_unix = socket.is_unix();
        if let Some(peer) = socket.peer.filter(|_| socket.style != Style::Datagrams) {
            self.sockets[peer].receives_no_more |= write;
            self.sockets[peer].sends_no_more |= read && is_unix;
            self.notify(Channel::Socket(peer), events::ALL);
        }
        self.notify(Channel::Socket(id), events::ALL);
        Ok(())
    }
}
