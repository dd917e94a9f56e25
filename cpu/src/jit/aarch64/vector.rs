//! Instructions on vectors of integers.

use super::encoding::{encode, in_lanes};
use super::operands::{field, vector_target};
use super::{Aarch64, LEFT, RIGHT, VECTOR_LEFT, VECTOR_RIGHT, VECTOR_SPARE};
use crate::jit::backend::{Location, Operands};
use crate::jit::constants::Constants;
use crate::jit::ir::Kind;
use crate::x86::ops::Width::{self, Byte, Dword, Qword, Word};
use crate::x86::ops::{Binary, Lanewise};

/// A shift of each lane by a constant. Its width shares a field with its count, so each has a form of its own.
macro_rules! shift {
    ($name:ident, $width:expr, $to:ident, $value:ident, $count:ident) => {
        match $width {
            Byte => encode!($name V($to).B16, V($value).B16, $count),
            Word => encode!($name V($to).H8, V($value).H8, $count),
            Dword => encode!($name V($to).S4, V($value).S4, $count),
            Qword => encode!($name V($to).D2, V($value).D2, $count),
        }
    };
}

fn lanewise(operation: Lanewise, width: Width, to: u8, left: u8, right: u8) -> u32 {
    macro_rules! each {
        ($name:ident) => {
            in_lanes(width, encode!($name V(to).B16, V(left).B16, V(right).B16))
        };
    }
    match operation {
        Lanewise::Add => each!(add),
        Lanewise::AddSaturating => each!(uqadd),
        Lanewise::AddSaturatingSigned => each!(sqadd),
        Lanewise::Subtract => each!(sub),
        Lanewise::SubtractSaturating => each!(uqsub),
        Lanewise::SubtractSaturatingSigned => each!(sqsub),
        Lanewise::Multiply => each!(mul),
        Lanewise::Minimum => each!(umin),
        Lanewise::MinimumSigned => each!(smin),
        Lanewise::Maximum => each!(umax),
        Lanewise::MaximumSigned => each!(smax),
        Lanewise::Average => each!(urhadd),
        Lanewise::Equal => each!(cmeq),
        Lanewise::Greater => each!(cmgt),
        Lanewise::And => encode!(and V(to).B16, V(left).B16, V(right).B16),
        Lanewise::AndNot => encode!(bic V(to).B16, V(right).B16, V(left).B16),
        Lanewise::Or => encode!(orr V(to).B16, V(left).B16, V(right).B16),
        Lanewise::Xor => encode!(eor V(to).B16, V(left).B16, V(right).B16),
    }
}

fn widen(width: Width, signed: bool, to: u8, value: u8) -> u32 {
    match (width, signed) {
        (Byte, false) => encode!(uxtl V(to).H8, V(value).B8),
        (Byte, true) => encode!(sxtl V(to).H8, V(value).B8),
        (Word, false) => encode!(uxtl V(to).S4, V(value).H4),
        (Word, true) => encode!(sxtl V(to).S4, V(value).H4),
        (_, false) => encode!(uxtl V(to).D2, V(value).S2),
        (_, true) => encode!(sxtl V(to).D2, V(value).S2),
    }
}

impl Aarch64 {
    pub(super) fn compute_vector(
        &mut self,
        kind: Kind,
        result: Location,
        operands: Operands,
        constants: &mut Constants,
    ) {
        let [first, second, ..] = operands;
        let mut to = vector_target(result);
        match kind {
            Kind::VectorField(offset) => self.load_vector(to, Location::Memory(offset)),
            Kind::LoadVector(place) => {
                let address = self.guest_memory(place, first);
                self.read(Location::Vector(to), place.size.into(), address);
            }
            Kind::VectorFrom => {
                let value = self.in_register(first, LEFT);
                self.emit(encode!(fmov D(to), X(value)));
            }
            Kind::Lanewise(operation, width) => {
                let [left, right] = self.in_vectors(first, second);
                self.emit(lanewise(operation, width, to, left, right));
            }
            Kind::MultiplyLong { signed } => {
                let [left, right] = self.in_vectors(first, second);
                self.emit(match signed {
                    true => encode!(smull V(to).D2, V(left).S2, V(right).S2),
                    false => encode!(umull V(to).D2, V(left).S2, V(right).S2),
                });
            }
            Kind::ShiftLanes(direction, width) => self.shift_lanes(direction, width, to, first, second),
            Kind::Shuffle(indices) => self.shuffle(indices, to, first, second, constants),
            Kind::Swizzle => self.swizzle(to, first, second),
            Kind::Widen { width, signed } => {
                let value = self.in_vector(first, VECTOR_LEFT);
                self.emit(widen(width, signed, to, value));
            }
            Kind::Narrow { width, signed } => to = self.narrow(width, signed, to, first, second),
            Kind::WithLane(width, lane) => {
                let (value, lane) = (self.in_register_or_zero(second, width, LEFT), u32::from(lane));
                self.load_vector(to, first);
                self.emit(match width {
                    Byte => encode!(ins V(to).B[lane], W(value)),
                    Word => encode!(ins V(to).H[lane], W(value)),
                    Dword => encode!(ins V(to).S[lane], W(value)),
                    Qword => encode!(ins V(to).D[lane], X(value)),
                });
            }
            _ => to = self.compute_float(kind, to, operands),
        }
        self.copy_vector(result, Location::Vector(to));
    }

    /// The registers that hold an instruction's two operands.
    pub(super) fn in_vectors(&mut self, left: Location, right: Location) -> [u8; 2] {
        [self.in_vector(left, VECTOR_LEFT), self.in_vector(right, VECTOR_RIGHT)]
    }

    fn shift_lanes(&mut self, direction: Binary, width: Width, to: u8, vector: Location, count: Location) {
        let value = self.in_vector(vector, VECTOR_LEFT);
        if let Location::Constant(count) = count {
            let count = count as u32;
            return self.emit(match direction {
                // Shifts to the right count from one.
                _ if direction == Binary::ShiftLeft || count == 0 => shift!(shl, width, to, value, count),
                Binary::ShiftRight => shift!(ushr, width, to, value, count),
                _ => shift!(sshr, width, to, value, count),
            });
        }
        // Each lane has its own count, which is negative for a shift to the right.
        let mut count = self.in_register(count, LEFT);
        if direction != Binary::ShiftLeft {
            self.emit(encode!(neg W(LEFT), W(count)));
            count = LEFT;
        }
        self.emit(encode!(dup V(VECTOR_RIGHT).B16, W(count)));
        let instruction = match direction {
            Binary::ShiftRightSigned => encode!(sshl V(to).B16, V(value).B16, V(VECTOR_RIGHT).B16),
            _ => encode!(ushl V(to).B16, V(value).B16, V(VECTOR_RIGHT).B16),
        };
        self.emit(in_lanes(width, instruction));
    }

    /// Returns the register that has the result.
    fn narrow(&mut self, width: Width, signed: bool, to: u8, first: Location, second: Location) -> u8 {
        let [low, high] = self.in_vectors(first, second);
        let to = if to == high { VECTOR_SPARE } else { to };
        let halves = match signed {
            true => [encode!(sqxtn V(to).B8, V(low).H8), encode!(sqxtn2 V(to).B16, V(high).H8)],
            false => [encode!(sqxtun V(to).B8, V(low).H8), encode!(sqxtun2 V(to).B16, V(high).H8)],
        };
        halves.into_iter().for_each(|half| self.emit(in_lanes(Width::of_size(width.bytes() / 2), half)));
        to
    }

    pub(super) fn read_lane(&mut self, to: u8, vector: Location, width: Width, lane: u32) {
        if let Location::Memory(offset) = vector {
            return self.read(Location::Register(to), width.bytes(), field(offset + lane * width.bytes() as u32));
        }
        let vector = self.in_vector(vector, VECTOR_LEFT);
        self.emit(match width {
            Byte => encode!(umov W(to), V(vector).B[lane]),
            Word => encode!(umov W(to), V(vector).H[lane]),
            Dword => encode!(umov W(to), V(vector).S[lane]),
            Qword => encode!(umov X(to), V(vector).D[lane]),
        });
    }

    /// NEON has no instruction for this. Each sign moves to the bottom of its lane, and then neighbouring lanes are
    /// merged until each half of the vector has its signs in its lowest byte.
    pub(super) fn signs(&mut self, to: u8, vector: Location, width: Width) {
        let vector = self.in_vector(vector, VECTOR_LEFT);
        let top = width.bits() as u32 - 1;
        self.emit(shift!(ushr, width, VECTOR_SPARE, vector, top));
        let mut gathered = 1;
        for narrow in [Byte, Word, Dword].into_iter().filter(|&narrow| narrow >= width) {
            let gap = narrow.bits() as u32 - gathered;
            self.emit(shift!(usra, narrow.doubled(), VECTOR_SPARE, VECTOR_SPARE, gap));
            gathered *= 2;
        }
        self.read_lane(LEFT, Location::Vector(VECTOR_SPARE), Byte, 0);
        self.read_lane(RIGHT, Location::Vector(VECTOR_SPARE), Byte, 8);
        self.emit(encode!(orr W(to), W(LEFT), W(RIGHT), lsl gathered));
    }
}
