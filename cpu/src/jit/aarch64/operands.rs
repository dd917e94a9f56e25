//! Moves values between locations, and fits constants and offsets into instructions.

use dynasmrt::aarch64::{encode_logical_immediate_32bit, encode_logical_immediate_64bit};

use super::encoding::{encode, sized};
use super::{ADDRESS, Aarch64, CONTEXT, LEFT, VECTOR_RESULT, ZERO};
use crate::jit::backend::Location;
use crate::x86::ops::Width::{self, Qword};

/// The immediate of an addition or a comparison is less than this. That of an addition may be multiplied by it.
pub const IMMEDIATE_LIMIT: u32 = 1 << 12;
/// The least offset of a load or store. Those from here to its opposite need no alignment.
pub const LEAST_OFFSET: i32 = -256;

/// Where a load or a store goes.
#[derive(Clone, Copy)]
pub enum Address {
    /// A register plus any constant. One that is out of reach takes [`ADDRESS`].
    Offset(u8, i32),
    /// The sum of two registers.
    Indexed(u8, u8),
}

/// Memory at this offset in the context.
pub fn field(offset: impl TryInto<i32, Error: std::fmt::Debug>) -> Address {
    Address::Offset(CONTEXT, offset.try_into().expect("the context is small"))
}

/// Whether a logical instruction can have this as its immediate: a repeated, rotated run of ones.
pub fn is_mask(number: u64, width: Width) -> bool {
    if width == Qword {
        encode_logical_immediate_64bit(number).is_some()
    } else {
        encode_logical_immediate_32bit(number as u32).is_some()
    }
}

/// Whether a load or store of `size` bytes can have this offset, counted in such sizes.
fn is_scaled(offset: i32, size: usize) -> bool {
    let (offset, size) = (offset as u32, size as u32);
    offset.is_multiple_of(size) && offset / size < IMMEDIATE_LIMIT
}

/// The register in which to make a result for this location.
pub fn target(result: Location) -> u8 {
    if let Location::Register(number) = result { number } else { LEFT }
}

pub fn vector_target(result: Location) -> u8 {
    if let Location::Vector(number) = result { number } else { VECTOR_RESULT }
}

/// Defines a method that moves so many bytes between a register and memory. Each row has the kind of register, the
/// size, and the instruction with its variant for unscaled offsets.
macro_rules! access {
    ($name:ident: $($kind:ident $size:literal => $family:ident $usual:ident $unscaled:ident,)+) => {
        pub(super) fn $name(&mut self, register: Location, size: usize, address: Address) {
            let address = self.within_reach(address, size);
            self.emit(match (register, size) {
                $((Location::$kind(number), $size) => match address {
                    Address::Indexed(base, index) => encode!($usual $family(number), [XSP(base), X(index)]),
                    Address::Offset(base, offset) if is_scaled(offset, size) => {
                        encode!($usual $family(number), [XSP(base), offset as u32])
                    }
                    Address::Offset(base, offset) => encode!($unscaled $family(number), [XSP(base), offset]),
                },)+
                _ => unreachable!("{register:?} cannot move {size} bytes"),
            });
        }
    };
}

impl Aarch64 {
    access! { read:
        Register 1 => W ldrb ldurb,
        Register 2 => W ldrh ldurh,
        Register 4 => W ldr ldur,
        Register 8 => X ldr ldur,
        Vector 4 => S ldr ldur,
        Vector 8 => D ldr ldur,
        Vector 16 => Q ldr ldur,
    }

    access! { write:
        Register 1 => W strb sturb,
        Register 2 => W strh sturh,
        Register 4 => W str stur,
        Register 8 => X str stur,
        Vector 4 => S str stur,
        Vector 8 => D str stur,
        Vector 16 => Q str stur,
    }

    /// The same address, in a form that an access of `size` bytes has.
    fn within_reach(&mut self, address: Address, size: usize) -> Address {
        let fits = |offset| is_scaled(offset, size) || (LEAST_OFFSET..-LEAST_OFFSET).contains(&offset);
        match address {
            Address::Offset(base, offset) if !fits(offset) => {
                let low = Some(offset.rem_euclid(IMMEDIATE_LIMIT as i32)).filter(|&low| fits(low)).unwrap_or(0);
                self.add_constant(Qword, ADDRESS, base, (offset - low).into());
                Address::Offset(ADDRESS, low)
            }
            _ => address,
        }
    }

    /// A large `addend` takes [`ADDRESS`].
    pub(super) fn add_constant(&mut self, width: Width, to: u8, mut from: u8, addend: i64) {
        let limit = u64::from(IMMEDIATE_LIMIT);
        let magnitude = addend.unsigned_abs();
        if magnitude >= limit * limit {
            self.load_constant(ADDRESS, addend as u64 & width.mask());
            return self.emit(sized(width, encode!(add W(to), W(from), W(ADDRESS))));
        }
        let [high, low] = [magnitude / limit, magnitude % limit].map(|part| part as u32);
        for (part, shift, is_needed) in [(high, 12, high != 0), (low, 0, low != 0 || high == 0)] {
            if is_needed {
                let instruction = match addend {
                    0.. => encode!(add WSP(to), WSP(from), part, lsl shift),
                    _ => encode!(sub WSP(to), WSP(from), part, lsl shift),
                };
                self.emit(sized(width, instruction));
                from = to;
            }
        }
    }

    /// Starts from all zeros or all ones, and replaces each 16 bits that differ.
    pub(super) fn load_constant(&mut self, to: u8, number: u64) {
        let pieces = [0, 16, 32, 48].map(|shift: u32| (u32::from((number >> shift) as u16), shift));
        let count = |filler| pieces.iter().filter(|&&(piece, _)| piece == filler).count();
        let filler = if count(0xffff) > count(0) { 0xffff } else { 0 };
        if count(filler) < 3 && is_mask(number, Qword) {
            return self.emit(encode!(orr XSP(to), xzr, number));
        }
        let mut differing = pieces.into_iter().filter(|&(piece, _)| piece != filler);
        let (first, shift) = differing.next().unwrap_or((filler, 0));
        let first = first ^ filler;
        self.emit(match filler {
            0 => encode!(movz X(to), first, lsl shift),
            _ => encode!(movn X(to), first, lsl shift),
        });
        differing.for_each(|(piece, shift)| self.emit(encode!(movk X(to), piece, lsl shift)));
    }

    /// Loads all 64 bits. Like the other ways to get at an operand, this leaves the host's flags alone.
    pub(super) fn load(&mut self, to: u8, from: Location) {
        match from {
            Location::Register(number) if number == to => {}
            Location::Register(number) => self.emit(encode!(mov X(to), X(number))),
            Location::Memory(offset) => self.read(Location::Register(to), 8, field(offset)),
            Location::Constant(number) => self.load_constant(to, number),
            _ => unreachable!("{from:?} holds no integer"),
        }
    }

    /// The register that holds an integer, which is `scratch` unless it was in one.
    pub(super) fn in_register(&mut self, location: Location, scratch: u8) -> u8 {
        let number = if let Location::Register(number) = location { number } else { scratch };
        self.load(number, location);
        number
    }

    /// The same, for an instruction that can read [`ZERO`] and looks at only `width` bits.
    pub(super) fn in_register_or_zero(&mut self, location: Location, width: Width, scratch: u8) -> u8 {
        match location {
            Location::Constant(number) if number & width.mask() == 0 => ZERO,
            Location::Constant(number) => self.in_register(Location::Constant(number & width.mask()), scratch),
            _ => self.in_register(location, scratch),
        }
    }

    pub(super) fn store_field(&mut self, offset: u32, value: Location, width: Width) {
        let value = self.in_register_or_zero(value, width, LEFT);
        self.write(Location::Register(value), width.bytes(), field(offset));
    }

    pub(super) fn copy_integer(&mut self, to: Location, from: Location) {
        match to {
            Location::Register(number) => self.load(number, from),
            Location::Memory(offset) => self.store_field(offset, from, Qword),
            _ => unreachable!("no integer can go in {to:?}"),
        }
    }

    pub(super) fn load_vector(&mut self, to: u8, from: Location) {
        match from {
            Location::Vector(number) if number == to => {}
            Location::Vector(number) => self.emit(encode!(mov V(to).B16, V(number).B16)),
            Location::Memory(offset) => self.read(Location::Vector(to), 16, field(offset)),
            _ => unreachable!("{from:?} holds no vector"),
        }
    }

    /// The register that holds a vector, which is `scratch` unless it was in one.
    pub(super) fn in_vector(&mut self, location: Location, scratch: u8) -> u8 {
        let number = if let Location::Vector(number) = location { number } else { scratch };
        self.load_vector(number, location);
        number
    }

    pub(super) fn copy_vector(&mut self, to: Location, from: Location) {
        match to {
            Location::Vector(number) => self.load_vector(number, from),
            Location::Memory(offset) => {
                let value = self.in_vector(from, VECTOR_RESULT);
                self.write(Location::Vector(value), 16, field(offset));
            }
            _ => unreachable!("no vector can go in {to:?}"),
        }
    }
}
