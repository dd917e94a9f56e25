//! Calls that make, name, connect and configure sockets.

use mini64_cpu::Access;

use super::{require, zero};
use crate::Errno;
use crate::errno::Result;
use crate::file::flags::{O_CLOEXEC, O_NONBLOCK};
use crate::file::{FileKind, events};
use crate::host::{Request, SocketOption, SocketRequest};
use crate::kernel::Kernel;
use crate::memory::pair;
use crate::socket::{Address, CAPACITY, Family, ONLY_VERSION_6, OptionName, REUSE_ADDRESS, REUSE_PORT, Socket, Style};
use crate::table::Id;
use crate::wait::Outcome;

const FILE_FLAGS: u32 = O_CLOEXEC | O_NONBLOCK;
/// The size of `struct sockaddr_storage`.
const LONGEST_ADDRESS: u32 = 128;
const LONGEST_OPTION: u32 = 256;

pub(super) const SOL_SOCKET: i32 = 1;
const TCP: i32 = 6;
const UDP: i32 = 17;
/// The protocols that have options: IP, TCP, UDP and IPv6.
const INTERNET_LEVELS: [i32; 4] = [0, TCP, UDP, 41];
/// No level has an option with a higher number.
const LAST_OPTION: i32 = 80;

const SO_TYPE: i32 = 3;
const SO_ERROR: i32 = 4;
const SO_SNDBUF: i32 = 7;
const SO_RCVBUF: i32 = 8;
const SO_LINGER: i32 = 13;
const SO_PEERCRED: i32 = 17;
const SO_RCVLOWAT: i32 = 18;
const SO_RCVTIMEO: i32 = 20;
const SO_SNDTIMEO: i32 = 21;
const SO_ACCEPTCONN: i32 = 30;
const SO_PROTOCOL: i32 = 38;
const SO_DOMAIN: i32 = 39;

/// Options that would change what a program receives. They cannot be turned on, since they would have no effect.
const UNAVAILABLE_OPTIONS: [OptionName; 16] = [
    (SOL_SOCKET, 25), // SO_BINDTODEVICE
    (SOL_SOCKET, 26), // SO_ATTACH_FILTER
    (SOL_SOCKET, 29), // SO_TIMESTAMP
    (SOL_SOCKET, 35), // SO_TIMESTAMPNS
    (SOL_SOCKET, 37), // SO_TIMESTAMPING
    (0, 8),           // IP_PKTINFO
    (0, 12),          // IP_RECVTTL
    (0, 13),          // IP_RECVTOS
    (0, 35),          // IP_ADD_MEMBERSHIP
    (0, 39),          // IP_ADD_SOURCE_MEMBERSHIP
    (0, 42),          // MCAST_JOIN_GROUP
    (41, 20),         // IPV6_ADD_MEMBERSHIP
    (41, 42),         // MCAST_JOIN_GROUP
    (41, 49),         // IPV6_RECVPKTINFO
    (41, 51),         // IPV6_RECVHOPLIMIT
    (41, 66),         // IPV6_RECVTCLASS
];

/// The options that a socket of the host's must hear of. Any other is only remembered.
const HOST_OPTIONS: [(OptionName, SocketOption); 6] = [
    (REUSE_ADDRESS, SocketOption::ReuseAddress),
    (REUSE_PORT, SocketOption::ReusePort),
    ((SOL_SOCKET, 6), SocketOption::Broadcast),
    ((SOL_SOCKET, 9), SocketOption::KeepAlive),
    ((TCP, 1), SocketOption::NoDelay),
    (ONLY_VERSION_6, SocketOption::OnlyVersion6),
];

fn protocol_of(family: Family, style: Style) -> i32 {
    match (family, style) {
        (Family::Unix, _) => 0,
        (_, Style::Datagrams) => UDP,
        _ => TCP,
    }
}

fn kind_of_socket(family: i32, style: u32, protocol: i32) -> Result<(Family, Style)> {
    require(style & !FILE_FLAGS < 16, Errno::EINVAL)?;
    let family = Family::new(family)?;
    let style = match (style & !FILE_FLAGS, family) {
        (1, _) => Style::Stream,
        (2, _) | (3, Family::Unix) => Style::Datagrams,
        (5, Family::Unix) => Style::Packets,
        (3, _) => return Err(Errno::EPERM),
        _ => return Err(Errno::ESOCKTNOSUPPORT),
    };
    require(protocol == 0 || protocol == protocol_of(family, style), Errno::EPROTONOSUPPORT).and(Ok((family, style)))
}

/// The fewest bytes that an option's value has.
fn option_size((level, name): OptionName) -> usize {
    match (level, name) {
        (SOL_SOCKET, SO_RCVTIMEO | SO_SNDTIMEO) => 16,
        (SOL_SOCKET, SO_LINGER) => 8,
        _ => 4,
    }
}

impl Kernel {
    /// The socket behind `fd`, and whether calls on it may wait.
    pub(super) fn socket_behind(&mut self, fd: i32) -> Result<(Id<Socket>, bool)> {
        let id = self.file(fd)?;
        let FileKind::Socket(socket) = self.files[id].kind else { return Err(Errno::ENOTSOCK) };
        Ok((socket, self.files[id].flags & O_NONBLOCK == 0))
    }

    pub(super) fn load_address(&self, socket: Id<Socket>, address: u64, length: u32) -> Result<Address> {
        require(length <= LONGEST_ADDRESS, Errno::EINVAL)?;
        Address::decode(&self.load_vector(address, length as usize)?, self.sockets[socket].family)
    }

    /// Stores as much of `bytes` as the number at `length` has room for, and then there how many there were.
    pub(super) fn store_sized(&mut self, out: u64, length: u64, bytes: &[u8]) -> Result<()> {
        let room = usize::try_from(self.load_int(length)?).map_err(|_| Errno::EINVAL)?;
        self.store_bytes(out, &bytes[..bytes.len().min(room)])?;
        self.store_bytes(length, &(bytes.len() as u32).to_le_bytes())
    }

    pub(super) fn socket(&mut self, family: i32, style: u32, protocol: i32) -> Outcome {
        let ((family, style), flags) = (kind_of_socket(family, style, protocol)?, style & FILE_FLAGS);
        self.free_descriptor(0)?;
        let socket = self.new_socket(family, style)?;
        Ok(self.open_anonymous(FileKind::Socket(socket), flags)?)
    }

    pub(super) fn socket_pair(&mut self, family: i32, style: u32, protocol: i32, out: u64) -> Outcome {
        require(kind_of_socket(family, style, protocol)?.0 == Family::Unix, Errno::EOPNOTSUPP)?;
        require(self.accessible(out, 8, Access::Write) == 8, Errno::EFAULT)?;
        self.free_descriptor(self.free_descriptor(0)? + 1)?;
        let fds = [self.socket(family, style, protocol)? as i32, self.socket(family, style, protocol)? as i32];
        let (first, second) = (self.socket_behind(fds[0])?.0, self.socket_behind(fds[1])?.0);
        self.pair_sockets(first, second);
        zero(self.store_words(out, &[pair(fds[0] as u32, fds[1] as u32)]))
    }

    pub(super) fn bind_socket(&mut self, fd: i32, address: u64, length: u32) -> Outcome {
        let (socket, _) = self.socket_behind(fd)?;
        zero(self.bind(socket, self.load_address(socket, address, length)?))
    }

    pub(super) fn listen_on(&mut self, fd: i32, backlog: i32) -> Outcome {
        zero(self.socket_behind(fd).and_then(|(socket, _)| self.listen(socket, backlog)))
    }

    pub(super) fn connect_socket(&mut self, fd: i32, address: u64, length: u32) -> Outcome {
        let (socket, may_wait) = self.socket_behind(fd)?;
        let is_unspecified = length >= 2 && self.load_bytes(address)? == [0; 2];
        let address = (!is_unspecified).then(|| self.load_address(socket, address, length)).transpose()?;
        let result = self.connect(socket, address, may_wait);
        result.map_err(|error| self.block_on_socket(socket, error, may_wait, events::WRITABLE)).and(Ok(0))
    }

    pub(super) fn accept_on(&mut self, fd: i32, address: u64, length: u64, flags: u32) -> Outcome {
        require(flags & !FILE_FLAGS == 0, Errno::EINVAL)?;
        let (listener, may_wait) = self.socket_behind(fd)?;
        self.free_descriptor(0)?;
        let socket =
            self.accept(listener).map_err(|error| self.block_on_socket(listener, error, may_wait, events::READABLE))?;
        let fd = self.open_anonymous(FileKind::Socket(socket), flags)?;
        if address != 0
            && let Err(error) = self.socket_name(fd as i32, true, address, length)
        {
            self.close_descriptor(fd as i32)?;
            return Err(error);
        }
        Ok(fd)
    }

    pub(super) fn socket_name(&mut self, fd: i32, of_peer: bool, out: u64, length: u64) -> Outcome {
        let (socket, _) = self.socket_behind(fd)?;
        let address = self.socket_address(socket, of_peer)?.encode(self.sockets[socket].family);
        zero(self.store_sized(out, length, &address))
    }

    pub(super) fn shutdown(&mut self, fd: i32, how: i32) -> Outcome {
        let (socket, _) = self.socket_behind(fd)?;
        require((0..=2).contains(&how), Errno::EINVAL)?;
        zero(self.shut_down(socket, how != 1, how != 0))
    }

    fn socket_with_option(&mut self, fd: i32, (level, name): OptionName) -> Result<Id<Socket>> {
        let (socket, _) = self.socket_behind(fd)?;
        require(level == SOL_SOCKET || self.sockets[socket].family != Family::Unix, Errno::EOPNOTSUPP)?;
        let is_known = (level == SOL_SOCKET || INTERNET_LEVELS.contains(&level)) && (1..=LAST_OPTION).contains(&name);
        require(is_known, Errno::ENOPROTOOPT).and(Ok(socket))
    }

    pub(super) fn set_option(&mut self, fd: i32, option: OptionName, value: u64, length: u32) -> Outcome {
        let socket = self.socket_with_option(fd, option)?;
        require(
            length <= LONGEST_OPTION && (option.0 != SOL_SOCKET || length as usize >= option_size(option)),
            Errno::EINVAL,
        )?;
        let value =
            self.load_vector(value, if option.0 == SOL_SOCKET { option_size(option) } else { length as usize })?;
        require(!UNAVAILABLE_OPTIONS.contains(&option) || value.iter().all(|&byte| byte == 0), Errno::ENOPROTOOPT)?;
        require(option != (SOL_SOCKET, SO_RCVLOWAT) || matches!(value[..], [0 | 1, 0, 0, 0]), Errno::ENOPROTOOPT)?;
        self.sockets[socket].options.insert(option, value);
        match (self.sockets[socket].outside, HOST_OPTIONS.iter().find(|(name, _)| *name == option)) {
            (Some(handle), Some(&(_, host_option))) => {
                let request = SocketRequest::SetOption(host_option, self.sockets[socket].is_on(option));
                zero(self.host.perform(Request::Socket(handle, request)))
            }
            _ => Ok(0),
        }
    }

    pub(super) fn get_option(&mut self, fd: i32, option: OptionName, out: u64, length: u64) -> Outcome {
        let id = self.socket_with_option(fd, option)?;
        let Socket { family, style, backlog, peer_maker, ref options, .. } = self.sockets[id];
        let (int, set) = (|value: i32| value.to_le_bytes().to_vec(), options.get(&option).cloned());
        let mut value = match (option, set) {
            ((SOL_SOCKET, SO_TYPE), _) => int(style as i32),
            ((SOL_SOCKET, SO_DOMAIN), _) => int(family as i32),
            ((SOL_SOCKET, SO_PROTOCOL), _) => int(protocol_of(family, style)),
            ((SOL_SOCKET, SO_ACCEPTCONN), _) => int(backlog.is_some().into()),
            ((SOL_SOCKET, SO_ERROR), _) => {
                int(self.take_socket_error(id).err().map_or(0, |error| error.number().into()))
            }
            ((SOL_SOCKET, SO_SNDBUF | SO_RCVBUF), _) => int(CAPACITY as i32),
            ((SOL_SOCKET, SO_PEERCRED), _) => [peer_maker, self.user as i32, self.user as i32].map(int).concat(),
            (_, set) => set.unwrap_or_else(|| vec![0; option_size(option)]),
        };
        value.truncate(self.load_int(length)? as usize);
        zero(self.store_sized(out, length, &value))
    }
}
