//! Socket addresses, and the `struct sockaddr` that holds one.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};

use crate::Errno;
use crate::errno::{Result, require};

/// The size of `sun_path`.
const LONGEST_PATH: usize = 108;

/// With Linux's numbers.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Family {
    Unix = 1,
    Internet4 = 2,
    Internet6 = 10,
}

impl Family {
    pub fn new(number: i32) -> Result<Family> {
        let all = [Family::Unix, Family::Internet4, Family::Internet6];
        all.into_iter().find(|&family| family as i32 == number).ok_or(Errno::EAFNOSUPPORT)
    }

    /// The address of a socket that has none.
    pub fn no_address(self) -> Address {
        match self {
            Family::Unix => Address::Unix(Vec::new()),
            Family::Internet4 => Address::Internet((Ipv4Addr::UNSPECIFIED, 0).into()),
            Family::Internet6 => Address::Internet((Ipv6Addr::UNSPECIFIED, 0).into()),
        }
    }
}

#[derive(Clone, PartialEq)]
pub(crate) enum Address {
    /// A path; or after a zero byte, a name that is in no directory; or nothing.
    Unix(Vec<u8>),
    Internet(SocketAddr),
}

impl Address {
    pub fn decode(bytes: &[u8], family: Family) -> Result<Address> {
        let (&number, rest) = bytes.split_first_chunk().ok_or(Errno::EINVAL)?;
        let is_own_family = u16::from_le_bytes(number) == family as u16;
        if family == Family::Unix {
            require(is_own_family && rest.len() <= LONGEST_PATH, Errno::EINVAL)?;
            let end = rest.iter().position(|&byte| byte == 0).filter(|&end| end > 0);
            return Ok(Address::Unix(rest[..end.unwrap_or(rest.len())].into()));
        }
        require(rest.len() >= if family == Family::Internet4 { 14 } else { 22 }, Errno::EINVAL)?;
        require(is_own_family, Errno::EAFNOSUPPORT)?;
        let port = u16::from_be_bytes([rest[0], rest[1]]);
        Ok(Address::Internet(if family == Family::Internet4 {
            ([rest[2], rest[3], rest[4], rest[5]], port).into()
        } else {
            let scope = rest[22..].first_chunk().map_or(0, |&scope| u32::from_le_bytes(scope));
            SocketAddrV6::new(std::array::from_fn::<u8, 16, _>(|index| rest[6 + index]).into(), port, 0, scope).into()
        }))
    }

    /// As a socket of `family` shows it. One of version 6 can talk to version 4, whose addresses it then wraps.
    pub fn encode(&self, family: Family) -> Vec<u8> {
        let number = (family as u16).to_le_bytes();
        match self {
            Address::Unix(name) if name.first().is_some_and(|&byte| byte != 0) => [&number, &name[..], &[0]].concat(),
            Address::Unix(name) => [&number, &name[..]].concat(),
            Address::Internet(address) => {
                let scope = if let SocketAddr::V6(address) = address { address.scope_id() } else { 0 };
                let long = |ip: Ipv6Addr| [&[0; 4], &ip.octets()[..], &scope.to_le_bytes()].concat();
                let rest = match address.ip().to_canonical() {
                    IpAddr::V4(ip) if family == Family::Internet4 => [&ip.octets()[..], &[0; 8]].concat(),
                    IpAddr::V4(ip) => long(ip.to_ipv6_mapped()),
                    IpAddr::V6(ip) => long(ip),
                };
                [&number, &address.port().to_be_bytes(), &rest[..]].concat()
            }
        }
    }

    pub fn internet(&self) -> Result<SocketAddr> {
        if let Address::Internet(address) = self { Ok(*address) } else { Err(Errno::EINVAL) }
    }
}
