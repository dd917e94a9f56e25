//! Builds vector operations. The semantics move lanes about one at a time, which is undone here where it can be.

use super::{Graph, Kind, NONE, Place, Value};
use crate::x86::ops::Width::{Byte, Dword, Qword, Word};
use crate::x86::ops::{Binary, Lanewise, Width};

impl Graph {
    pub fn vector_constant(&mut self, value: u128) -> Value {
        self.push(Kind::VectorConstant(value.to_le_bytes()), [])
    }

    pub fn as_vector_constant(&self, value: Value) -> Option<u128> {
        if let Kind::VectorConstant(bytes) = self[value].kind { Some(u128::from_le_bytes(bytes)) } else { None }
    }

    pub fn vector_from(&mut self, value: Value, width: Width) -> Value {
        if let Some(number) = self.as_constant(value, width) {
            return self.vector_constant(number.into());
        }
        let is_latest = usize::from(value.0) + 1 == self.nodes.len();
        match self.anonymous(value) {
            (Kind::Load(place), [base, ..])
                if is_latest && width >= Dword && usize::from(place.size) == width.bytes() =>
            {
                self.push(Kind::LoadVector(place), [base])
            }
            (Kind::Lane(own, 0), [vector, ..]) if own == width => match self[vector].kind {
                Kind::LoadVector(Place { size, .. }) if usize::from(size) <= width.bytes() => vector,
                _ => self.shuffle_bytes(vector, NONE, |byte| if byte < width.bytes() { byte } else { 16 }),
            },
            _ => {
                let whole = self.resize(value, width, Qword, false);
                self.push(Kind::VectorFrom, [whole])
            }
        }
    }

    pub fn lane(&mut self, vector: Value, width: Width, index: usize) -> Value {
        match self[vector].kind {
            Kind::VectorFrom if index == 0 => self[vector].operands[0],
            Kind::Order(_) => vector,
            _ => self.push_narrow(Kind::Lane(width, index as u8), [vector], width.bits()),
        }
    }

    /// The vector whose lowest lane of this `width` is `value`, if it came from one.
    pub fn source_of_lane(&self, value: Value, width: Width) -> Option<Value> {
        let (kind, [vector, ..]) = self.anonymous(value);
        (kind == Kind::Lane(width, 0)).then_some(vector)
    }

    pub fn with_lane(&mut self, vector: Value, index: usize, value: Value, width: Width) -> Value {
        let (Kind::Lane(own, from), [source, ..]) = self.anonymous(value) else {
            return self.push(Kind::WithLane(width, index as u8), [vector, value]);
        };
        let (kind, [a, b, c, rest]) = (self[source].kind, self[source].operands);
        let scalar_width = match kind {
            Kind::Float { is_scalar: true, width, .. } | Kind::FloatFromInteger { width, .. } => Some(width),
            _ => None,
        };
        if own != width {
            self.push(Kind::WithLane(width, index as u8), [vector, value])
        } else if index == 0 && scalar_width == Some(width) && rest == NONE {
            self.push(kind, [a, b, c, vector])
        } else {
            self.shuffle(
                vector,
                source,
                width,
                |lane| if lane == index { width.lanes() + usize::from(from) } else { lane },
            )
        }
    }

    pub fn lanewise(&mut self, operation: Lanewise, width: Width, left: Value, right: Value) -> Value {
        use Lanewise::*;
        match (operation, width) {
            (Xor | Subtract | AndNot | Greater, _) if left == right => self.vector_constant(0),
            (Equal, _) if left == right => self.vector_constant(u128::MAX),
            (And, _) if self.as_vector_constant(right) == Some(u128::MAX) => left,
            (Multiply, Qword) => match (self[left].kind, self[right].kind) {
                (Kind::Widen { width: Dword, signed }, other) if other == self[left].kind => {
                    self.push(Kind::MultiplyLong { signed }, [self[left].operands[0], self[right].operands[0]])
                }
                _ => self.unsupported(),
            },
            (Multiply, Byte) | (Minimum | MinimumSigned | Maximum | MaximumSigned, Qword) => self.unsupported(),
            (
                AddSaturating | AddSaturatingSigned | SubtractSaturating | SubtractSaturatingSigned | Average,
                Dword | Qword,
            ) => self.unsupported(),
            _ => self.push(Kind::Lanewise(operation, width), [left, right]),
        }
    }

    pub fn shift_lanes(&mut self, direction: Binary, width: Width, vector: Value, count: Value) -> Value {
        if width == Byte || width == Qword && direction == Binary::ShiftRightSigned {
            return self.unsupported();
        }
        let count = self.resize(count, Byte, Dword, false);
        let count = self.with_constant(Binary::And, Dword, count, width.bits() - 1);
        self.push(Kind::ShiftLanes(direction, width), [vector, count])
    }

    pub fn shuffle(&mut self, first: Value, second: Value, width: Width, source: impl Fn(usize) -> usize) -> Value {
        let size = width.bytes();
        self.shuffle_bytes(first, second, |byte| source(byte / size) % (2 * width.lanes()) * size + byte % size)
    }

    fn shuffle_bytes(&mut self, first: Value, second: Value, source: impl Fn(usize) -> usize) -> Value {
        let mut indices: [u8; 16] = std::array::from_fn(|byte| source(byte) as u8);
        let constant = |value| if value == NONE { Some(0) } else { self.as_vector_constant(value) };
        let mut operands = [first, second];
        match operands.map(constant) {
            [Some(first), Some(second)] => {
                let both = [first.to_le_bytes(), second.to_le_bytes()];
                return self
                    .push(Kind::VectorConstant(indices.map(|index| both.as_flattened()[usize::from(index)])), []);
            }
            _ if first == second || indices.iter().all(|&index| index >= 16) && second != NONE => {
                indices = indices.map(|index| index % 16);
                operands = [second, NONE];
            }
            [Some(0), _] => {
                indices = indices.map(|index| index ^ 16);
                operands = [second, NONE];
            }
            [_, Some(0)] => operands[1] = NONE,
            _ if indices.iter().all(|&index| index < 16) => operands[1] = NONE,
            _ => {}
        }
        let is_identity = (0..).zip(indices).all(|(byte, index)| byte == index);
        if is_identity { operands[0] } else { self.push(Kind::Shuffle(indices), operands) }
    }

    pub fn widen(&mut self, vector: Value, width: Width, signed: bool, high: bool) -> Value {
        let source = if high { self.shuffle(vector, vector, Qword, |_| 1) } else { vector };
        self.push(Kind::Widen { width, signed }, [source])
    }

    pub fn signs(&mut self, vector: Value, width: Width) -> Value {
        if width == Word {
            self.unsupported()
        } else {
            self.push_narrow(Kind::Signs(width), [vector], width.lanes() as u64)
        }
    }
}
