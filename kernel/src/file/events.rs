//! The events of `poll`.

pub const READABLE: u16 = 0x1 | 0x40;
pub const WRITABLE: u16 = 0x4 | 0x100;
pub const ERROR: u16 = 0x8;
pub const HUNG_UP: u16 = 0x10;
pub const INVALID: u16 = 0x20;
/// The other end of a connection will send no more.
pub const PEER_DONE: u16 = 0x2000;

/// These are reported whether or not they were asked for.
pub const ALWAYS: u16 = ERROR | HUNG_UP | INVALID;
pub const ALL: u16 = u16::MAX;

/// The events whose conditions hold.
pub fn those<const N: usize>(conditions: [(u16, bool); N]) -> u16 {
    conditions.into_iter().filter(|&(_, holds)| holds).fold(0, |found, (event, _)| found | event)
}
