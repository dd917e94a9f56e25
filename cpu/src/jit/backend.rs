//! What a host must provide: instructions for each kind of node, and the stubs that join traces to the runtime.

use std::mem::offset_of;

use super::Context;
use super::assembly::Assembly;
use super::constants::Constants;
use super::ir::{Check, Guest, Kind, Test, Transfer};
use super::sites::SiteId;
use crate::Register;

/// Where a value is while a trace runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Absent,
    /// A host register, by its number.
    Register(u8),
    Vector(u8),
    /// At this offset in the context. An integer takes up 8 bytes there, and a vector 16.
    Memory(u32),
    /// An integer. Bits beyond the width at which it is used mean nothing.
    Constant(u64),
}

impl Location {
    pub fn is_register(self) -> bool {
        matches!(self, Location::Register(_) | Location::Vector(_))
    }
}

pub type Operands = [Location; 4];

/// Selects and encodes instructions. Any operand may be in any location, and a result may go where an operand is.
///
/// To *assist* is to call [`assist`](super::assist::assist) with a site's number, on the host's own stack and with
/// each of [`preserved`](Self::preserved) in memory. Afterwards they are loaded again, or the runtime is returned to.
pub trait Backend: Sized {
    /// The guest's integer registers that live in host registers.
    const PINNED: &[(Register, u8)];
    /// The host registers for `xmm0` and those after it.
    const PINNED_VECTORS: &[u8];
    const TEMPORARIES: &[u8];
    const VECTOR_TEMPORARIES: &[u8];

    /// `None` if this processor lacks instructions that are needed.
    fn new() -> Option<Self>;
    fn assembly(&mut self) -> &mut Assembly;
    /// Emits the code that all traces share. Returns the address of an [`Entry`](super::dispatch::Entry).
    fn stubs(&mut self) -> u64;
    /// The bytes that make the [`Link`](super::assembly::Link) at `place` lead to the host address `code`.
    fn link(place: u64, code: u64) -> impl AsRef<[u8]>;

    fn begin_trace(&mut self);
    fn copy(&mut self, to: Location, from: Location, is_vector: bool);
    /// For a node that has a result. An integer result of 32 bits or fewer has zeros above.
    fn compute(&mut self, kind: Kind, result: Location, operands: Operands, constants: &mut Constants);
    /// For a node that writes to memory.
    fn store(&mut self, kind: Kind, operands: Operands);
    /// Assists unless the check passes. If the trace goes on after that, the slot has been filled.
    fn check(&mut self, check: &Check, base: Location, site: SiteId);
    fn guard_float(&mut self, kind: Kind, operand: Location, site: SiteId);
    fn assist(&mut self, site: SiteId);
    /// Unless it `resumes`, the runtime never comes back.
    fn assist_unless(&mut self, test: Test, operands: Operands, site: SiteId, resumes: bool);
    /// What is emitted from here to [`end_branch`](Self::end_branch) runs only if the test holds, and ends in a transfer.
    fn begin_branch(&mut self, test: Test, operands: Operands);
    fn end_branch(&mut self);
    /// Takes `count` from the ration, and goes on at the guest address `target`. If the ration is then negative or there
    /// is no trace to go to, it puts `target` in `rip` and returns to the runtime.
    fn transfer(&mut self, transfer: Transfer, target: Location, count: u16);

    /// Where a guest register is kept.
    fn home(guest: Guest) -> Location {
        let pinned = match guest.as_vector() {
            None => Self::PINNED.iter().find(|pin| Guest::integer(pin.0) == guest).map(|pin| Location::Register(pin.1)),
            Some((number, 0)) => Self::PINNED_VECTORS.get(number).copied().map(Location::Vector),
            Some(_) => None,
        };
        pinned.unwrap_or(Location::Memory(offset_of_guest(guest)))
    }

    /// The host registers that hold guest registers, each with its offset in the context.
    fn pinned() -> impl Iterator<Item = (Location, u32)> {
        let integers =
            Self::PINNED.iter().map(|&(register, host)| (Location::Register(host), Guest::integer(register)));
        let vectors =
            (0..).zip(Self::PINNED_VECTORS).map(|(number, &host)| (Location::Vector(host), Guest::vector(number, 0)));
        integers.chain(vectors).map(|(location, guest)| (location, offset_of_guest(guest)))
    }

    /// The same, and the temporary registers.
    fn preserved() -> impl Iterator<Item = (Location, u32)> {
        let integers = Self::TEMPORARIES.iter().copied().map(Location::Register);
        let vectors = Self::VECTOR_TEMPORARIES.iter().copied().map(Location::Vector);
        let offsets = (offset_of!(Context, saved_temporaries) as u32..).step_by(16);
        integers.chain(vectors).zip(offsets).chain(Self::pinned())
    }

    /// Where the runtime finds what is in `location` while it assists.
    fn saved(location: Location) -> Location {
        if !location.is_register() {
            return location;
        }
        let (_, offset) =
            Self::preserved().find(|&(register, _)| register == location).expect("no value is in a scratch register");
        Location::Memory(offset)
    }
}

fn offset_of_guest(guest: Guest) -> u32 {
    (match guest.as_vector() {
        None => offset_of!(Context, interpreter.core.registers.integer) + 8 * guest.index(),
        Some((number, half)) => offset_of!(Context, interpreter.core.registers.vector) + 32 * number + 16 * half,
    }) as u32
}
