//! Giving sockets their addresses, and finding a socket by its address.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::Range;

use super::{Address, Family, ONLY_VERSION_6, REUSE_ADDRESS, REUSE_PORT, Socket, Style};
use crate::Errno;
use crate::errno::{Result, require};
use crate::fs::{Follow, Node, mode};
use crate::host::{Reply, Request, SocketRequest, ask};
use crate::kernel::Kernel;
use crate::table::Id;

/// The ports that Linux hands out when a program does not care.
const SPARE_PORTS: Range<u16> = 32_768..61_000;
/// Only root may bind a lower one.
const FIRST_FREE_PORT: u16 = 1024;

impl Socket {
    /// Whether what is sent to `address` could reach it.
    fn answers_at(&self, address: SocketAddr) -> bool {
        let Some(Address::Internet(local)) = self.local else { return false };
        let (own, wanted) = (local.ip().to_canonical(), address.ip().to_canonical());
        let takes_version = own.is_ipv4() == wanted.is_ipv4() || own.is_ipv6() && !self.is_on(ONLY_VERSION_6);
        local.port() == address.port() && (own == wanted || own.is_unspecified() && takes_version)
    }
}

impl Kernel {
    pub fn bind(&mut self, id: Id<Socket>, address: Address) -> Result<()> {
        if let Some(handle) = self.sockets[id].outside {
            return self.host.perform(Request::Socket(handle, SocketRequest::Bind(address.internet()?)));
        }
        require(self.sockets[id].local.is_none(), Errno::EINVAL)?;
        self.sockets[id].local = Some(match address {
            Address::Internet(address) => Address::Internet(self.claim_port(id, address)?),
            Address::Unix(name) if name.is_empty() => Address::Unix(format!("\0{:05x}", id.number()).into()),
            Address::Unix(ref name) if name[0] == 0 => {
                require(self.find_socket(id, &address).is_err(), Errno::EADDRINUSE)?;
                address
            }
            Address::Unix(ref path) => {
                let entry = self.resolve_to_write(&self.process().directory.clone(), path, Follow::Parents)?;
                require(!entry.exists(), Errno::EADDRINUSE)?;
                let file = self.create_node(&entry, Some(mode::SOCKET), 0o777 & !self.process().umask)?;
                // The host may have reused the identity of a name that was removed.
                self.sockets.values_mut().for_each(|other| other.file = other.file.filter(|&old| old != file));
                self.sockets[id].file = Some(file);
                address
            }
        });
        Ok(())
    }

    fn claim_port(&mut self, id: Id<Socket>, mut address: SocketAddr) -> Result<SocketAddr> {
        let ip = address.ip().to_canonical();
        require(ip.is_loopback() || ip.is_unspecified(), Errno::EADDRNOTAVAIL)?;
        if address.port() != 0 {
            require(address.port() >= FIRST_FREE_PORT || self.user == 0, Errno::EACCES)?;
            return require(!self.is_taken(id, address), Errno::EADDRINUSE).and(Ok(address));
        }
        for _ in SPARE_PORTS {
            self.last_port =
                Some(self.last_port + 1).filter(|port| SPARE_PORTS.contains(port)).unwrap_or(SPARE_PORTS.start);
            address.set_port(self.last_port);
            let has_port =
                |other: &Socket| matches!(other.local, Some(Address::Internet(own)) if own.port() == address.port());
            if !self.sockets.values().any(has_port) {
                return Ok(address);
            }
        }
        Err(Errno::EADDRINUSE)
    }

    fn is_taken(&self, id: Id<Socket>, address: SocketAddr) -> bool {
        let socket = &self.sockets[id];
        let candidate = Socket { local: Some(Address::Internet(address)), ..socket.clone() };
        self.sockets.values().filter(|other| other.style == socket.style).any(|other| {
            let both_allow = |option| socket.is_on(option) && other.is_on(option);
            let is_shared = both_allow(REUSE_PORT) || both_allow(REUSE_ADDRESS) && other.backlog.is_none();
            let is_covered = matches!(other.local, Some(Address::Internet(own)) if candidate.answers_at(own));
            !is_shared && (other.answers_at(address) || is_covered)
        })
    }

    /// Gives an Internet socket a port, if it has none yet.
    pub(super) fn bind_anywhere(&mut self, id: Id<Socket>) -> Result<()> {
        let Socket { family, ref local, .. } = self.sockets[id];
        if local.is_none() && family != Family::Unix { self.bind(id, family.no_address()) } else { Ok(()) }
    }

    /// Where `address` leads: to this machine, or nowhere.
    pub(super) fn route(&mut self, address: &Address) -> Result<Address> {
        let Address::Internet(address) = address else { return Ok(address.clone()) };
        let ip: IpAddr = match address.ip().to_canonical() {
            ip if ip.is_loopback() => ip,
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            _ => {
                self.clues.network_refused = true;
                return Err(Errno::ENETUNREACH);
            }
        };
        Ok(Address::Internet((ip, address.port()).into()))
    }

    /// The address that the socket `id` has for someone at the routed address `to`.
    pub(super) fn address_towards(&mut self, id: Id<Socket>, to: &Address) -> Result<Address> {
        self.bind_anywhere(id)?;
        match (self.sockets[id].local.clone().unwrap_or(Family::Unix.no_address()), to) {
            (Address::Internet(own), Address::Internet(to)) if own.ip().is_unspecified() => {
                let ip = if to.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { to.ip() };
                Ok(Address::Internet((ip, own.port()).into()))
            }
            (own, _) => self.route(&own),
        }
    }

    /// The socket that `seeker` reaches at the routed `address`.
    pub(super) fn find_socket(&mut self, seeker: Id<Socket>, address: &Address) -> Result<Id<Socket>> {
        let style = self.sockets[seeker].style;
        let found = match address {
            Address::Internet(address) => self.sockets.find(|socket| {
                socket.style == style
                    && socket.answers_at(*address)
                    && (socket.backlog.is_some() || style != Style::Stream)
            }),
            Address::Unix(name) if name.is_empty() => return Err(Errno::EINVAL),
            Address::Unix(name) if name[0] == 0 => self.sockets.find(|socket| {
                let is_accepted = style != Style::Datagrams && socket.remote.is_some();
                socket.style == style && !is_accepted && socket.local.as_ref() == Some(address)
            }),
            Address::Unix(path) => {
                match self.resolve(&self.process().directory.clone(), path, Follow::All)?.existing()?.node {
                    Node::Host(_, metadata) if self.fs.special_type(metadata.identity) == Some(mode::SOCKET) => {
                        self.sockets.find(|socket| socket.file == Some(metadata.identity))
                    }
                    _ => None,
                }
            }
        };
        let found = found.ok_or(Errno::ECONNREFUSED)?;
        require(self.sockets[found].style == style, Errno::EPROTOTYPE).and(Ok(found))
    }

    pub fn socket_address(&mut self, id: Id<Socket>, of_peer: bool) -> Result<Address> {
        match &self.sockets[id] {
            &Socket { outside: Some(handle), .. } => {
                let request = Request::Socket(handle, SocketRequest::Address { of_peer });
                ask!(self.host, request, Reply::Address(address) => Address::Internet(address))
            }
            socket if of_peer => socket.remote.clone().ok_or(Errno::ENOTCONN),
            socket => Ok(socket.local.clone().unwrap_or_else(|| socket.family.no_address())),
        }
    }
}
