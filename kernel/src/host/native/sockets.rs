//! The host's TCP and UDP sockets.

use std::net::SocketAddr;
use std::os::fd::{AsRawFd, OwnedFd};

use rustc_hash::FxHashMap;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, Shutdown, SocketAddrAny, SocketType, sockopt};

use crate::Errno;
use crate::errno::Result;
use crate::host::{Awaited, Bytes, Handle, Readiness, Reply, SocketOption, SocketRequest};

/// macOS has no such flag, but Rust programs ignore `SIGPIPE` anyway.
#[cfg(target_os = "linux")]
const QUIETLY: SendFlags = SendFlags::NOSIGNAL;
#[cfg(not(target_os = "linux"))]
const QUIETLY: SendFlags = SendFlags::empty();

#[derive(Default)]
pub(super) struct Sockets(FxHashMap<Handle, OwnedFd>);

impl Sockets {
    pub fn make(&mut self, is_version_6: bool, is_stream: bool) -> Result<Reply> {
        let family = if is_version_6 { AddressFamily::INET6 } else { AddressFamily::INET };
        self.adopt(net::socket(family, if is_stream { SocketType::STREAM } else { SocketType::DGRAM }, None)?)
    }

    fn adopt(&mut self, socket: OwnedFd) -> Result<Reply> {
        rustix::io::ioctl_fionbio(&socket, true)?;
        rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC)?;
        let handle = Handle(socket.as_raw_fd() as u32);
        self.0.insert(handle, socket);
        Ok(Reply::Socket(handle))
    }

    pub fn watch(&self, awaited: &[Awaited]) -> Vec<PollFd<'_>> {
        let watch = |&Awaited { socket, read, write }| {
            let mut flags = PollFlags::empty();
            flags.set(PollFlags::IN, read);
            flags.set(PollFlags::OUT, write);
            Some(PollFd::new(self.0.get(&socket)?, flags))
        };
        awaited.iter().filter_map(watch).collect()
    }

    pub fn serve(&mut self, handle: Handle, request: SocketRequest) -> Result<Reply> {
        let socket = self.0.get(&handle).ok_or(Errno::EBADF)?;
        match request {
            SocketRequest::Bind(address) => net::bind(socket, &address)?,
            SocketRequest::Listen(backlog) => net::listen(socket, backlog)?,
            SocketRequest::Accept => return self.adopt(net::accept(socket)?),
            SocketRequest::Connect(address) => net::connect(socket, &address)?,
            SocketRequest::Send(bytes, None) => return Ok(Reply::Number(net::send(socket, bytes, QUIETLY)? as u64)),
            SocketRequest::Send(bytes, Some(to)) => {
                return Ok(Reply::Number(net::sendto(socket, bytes, QUIETLY, &to)? as u64));
            }
            SocketRequest::Receive { length, peek } => {
                let (mut bytes, flags) = (vec![0; length], if peek { RecvFlags::PEEK } else { RecvFlags::empty() });
                let (count, _, sender) = net::recvfrom(socket, &mut bytes[..], flags)?;
                return Ok(Reply::Received(Bytes::copy(&bytes[..count]), sender.and_then(internet_address)));
            }
            SocketRequest::ShutDown { read: true, write: true } => net::shutdown(socket, Shutdown::Both)?,
            SocketRequest::ShutDown { read: true, .. } => net::shutdown(socket, Shutdown::Read)?,
            SocketRequest::ShutDown { .. } => net::shutdown(socket, Shutdown::Write)?,
            SocketRequest::Address { of_peer } => {
                let address = if of_peer { net::getpeername(socket)? } else { Some(net::getsockname(socket)?) };
                return address.and_then(internet_address).map(Reply::Address).ok_or(Errno::ENOTCONN);
            }
            SocketRequest::SetOption(option, value) => match option {
                SocketOption::ReuseAddress => sockopt::set_socket_reuseaddr(socket, value),
                SocketOption::ReusePort => sockopt::set_socket_reuseport(socket, value),
                SocketOption::Broadcast => sockopt::set_socket_broadcast(socket, value),
                SocketOption::KeepAlive => sockopt::set_socket_keepalive(socket, value),
                SocketOption::NoDelay => sockopt::set_tcp_nodelay(socket, value),
                SocketOption::OnlyVersion6 => sockopt::set_ipv6_v6only(socket, value),
            }?,
            SocketRequest::TakeError => sockopt::socket_error(socket)??,
            SocketRequest::Readiness => {
                let mut watched = [PollFd::new(socket, PollFlags::IN | PollFlags::OUT)];
                rustix::io::retry_on_intr(|| poll(&mut watched, Some(&Timespec::default())))?;
                let [read, write, error, hung_up] = [PollFlags::IN, PollFlags::OUT, PollFlags::ERR, PollFlags::HUP]
                    .map(|flag| watched[0].revents().contains(flag));
                return Ok(Reply::Readiness(Readiness { read, write, error, hung_up }));
            }
            SocketRequest::Close => drop(self.0.remove(&handle)),
        }
        Ok(Reply::Done)
    }
}

fn internet_address(address: SocketAddrAny) -> Option<SocketAddr> {
    address.try_into().ok()
}
