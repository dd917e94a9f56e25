//! Internet sockets that are the host's. The host never waits for one; a guest's thread sleeps instead.

use std::net::SocketAddr;

use super::{Address, Message, Reading, Socket, Style};
use crate::Errno;
use crate::errno::{Result, require};
use crate::file::events;
use crate::host::{Awaited, Handle, Readiness, Reply, Request, SocketRequest, ask};
use crate::kernel::Kernel;
use crate::table::Id;
use crate::wait::{Channel, Wait};

/// No datagram is longer.
const LONGEST_DATAGRAM: usize = 1 << 16;

impl Kernel {
    /// Has the host wake a waiting thread if the socket becomes ready for any of the `wanted` events.
    pub(super) fn await_outside(&mut self, socket: Handle, wanted: u16, wait: &mut Wait) {
        let awaited = Awaited { socket, read: wanted & events::READABLE != 0, write: wanted & events::WRITABLE != 0 };
        if awaited.read || awaited.write {
            wait.network = true;
            if !self.awaited_sockets.contains(&awaited) {
                self.awaited_sockets.push(awaited);
            }
        }
    }

    fn readiness(&mut self, handle: Handle) -> Result<Readiness> {
        ask!(self.host, Request::Socket(handle, SocketRequest::Readiness), Reply::Readiness(readiness) => readiness)
    }

    pub(super) fn outside_events(&mut self, handle: Handle, wanted: u16, wait: &mut Wait) -> Result<u16> {
        let Readiness { read, write, error, hung_up } = self.readiness(handle)?;
        let found = events::those([
            (events::READABLE, read),
            (events::WRITABLE, write),
            (events::ERROR, error),
            (events::HUNG_UP, hung_up),
        ]);
        self.await_outside(handle, if hung_up { 0 } else { wanted & !found }, wait);
        Ok(found)
    }

    pub(super) fn connect_outside(
        &mut self,
        id: Id<Socket>,
        handle: Handle,
        to: SocketAddr,
        may_wait: bool,
    ) -> Result<()> {
        if !self.sockets[id].is_connecting {
            match self.host.perform(Request::Socket(handle, SocketRequest::Connect(to))) {
                Err(Errno::EINPROGRESS) => self.sockets[id].is_connecting = true,
                result => return result,
            }
            self.notify(Channel::Socket(id), events::ALL);
            require(may_wait, Errno::EINPROGRESS)?;
        }
        let Readiness { write, error, hung_up, .. } = self.readiness(handle)?;
        require(write || error || hung_up, if may_wait { Errno::EAGAIN } else { Errno::EALREADY })?;
        self.sockets[id].is_connecting = false;
        self.take_socket_error(id)
    }

    pub(super) fn send_outside(
        &mut self,
        id: Id<Socket>,
        handle: Handle,
        bytes: &[u8],
        to: Option<&Address>,
    ) -> Result<usize> {
        let to = to.filter(|_| self.sockets[id].style == Style::Datagrams).map(Address::internet).transpose()?;
        let count = self.host.number(Request::Socket(handle, SocketRequest::Send(bytes, to)))? as usize;
        // A short transfer, like a failed one, tells the guest to wait for the next edge.
        if count < bytes.len() {
            self.notify(Channel::Socket(id), events::WRITABLE);
        }
        Ok(count)
    }

    pub(super) fn receive_outside(
        &mut self,
        id: Id<Socket>,
        handle: Handle,
        Reading { length, peek }: Reading,
    ) -> Result<Message> {
        let length = if self.sockets[id].style == Style::Stream { length } else { LONGEST_DATAGRAM };
        let request = Request::Socket(handle, SocketRequest::Receive { length, peek });
        let (bytes, sender) = ask!(self.host, request, Reply::Received(bytes, sender) => (bytes.to_vec(), sender))?;
        if !bytes.is_empty() {
            self.notify(Channel::Socket(id), events::READABLE);
        }
        Ok(Message { bytes, sender: sender.map(Address::Internet), ..Message::default() })
    }
}
