//! The JIT's side of [`Lanes`].

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8X16, I32};
use cranelift_codegen::ir::{ConstantData, Type, Value};

use super::ir::{Ir, emit, integer_type};
use super::symbol::Symbol;
use crate::x86::ops::{Binary, Int, Lanes, Lanewise, Width};

/// A vector that compiled code will compute.
#[derive(Clone, Copy)]
pub struct Vector<'a> {
    ir: &'a Ir,
    /// Of any 128-bit type.
    pub value: Value,
    /// The lowest lane, if it is at hand. Scalar arithmetic then never waits for a vector to be put together.
    lowest: Option<Int<Symbol<'a>>>,
    pub is_zero: bool,
}

/// The vector type with lanes of type `lane`.
pub fn vector_type(lane: Type) -> Type {
    lane.by(16 / lane.bytes()).unwrap_or(I8X16)
}

impl Ir {
    pub fn vector(&self, value: Value) -> Vector<'_> {
        Vector { ir: self, value, lowest: None, is_zero: false }
    }

    pub fn vector_constant(&self, kind: Type, bits: u128) -> Vector<'_> {
        let constant = self.function.borrow_mut().dfg.constants.insert(ConstantData::from(&bits.to_le_bytes()[..]));
        Vector { is_zero: bits == 0, ..self.vector(emit!(self, vconst(kind, constant))) }
    }

    pub fn vector_from<'a>(&'a self, lowest: Int<Symbol<'a>>) -> Vector<'a> {
        let value = match lowest.any_value() {
            float if self.type_of(float).is_float() => float,
            _ => lowest.to(lowest.width.max(Width::Dword)).value(),
        };
        let vector = emit!(self, scalar_to_vector(vector_type(self.type_of(value)), value));
        Vector { lowest: Some(lowest), ..self.vector(vector) }
    }
}

impl Vector<'_> {
    pub fn as_lanes_of(self, lane: Type) -> Value {
        self.ir.cast(self.value, vector_type(lane))
    }

    fn as_integers(self, width: Width) -> Value {
        self.as_lanes_of(integer_type(width))
    }

    /// One lane, as an integer or a float.
    pub fn lane_of(self, kind: Type, index: usize) -> Value {
        match self.lowest {
            Some(lowest) if index == 0 && lowest.width.bits() == kind.bits().into() => {
                self.ir.cast(lowest.any_value(), kind)
            }
            _ => emit!(self.ir, extractlane(self.as_lanes_of(kind), index as u8)),
        }
    }
}

impl<'a> Lanes for Vector<'a> {
    type Bits = Symbol<'a>;

    fn lanewise(self, operation: Lanewise, width: Width, other: Self) -> Self {
        let ir = self.ir;
        if self.value == other.value && matches!(operation, Lanewise::Xor | Lanewise::Subtract) {
            return ir.vector_constant(I8X16, 0);
        }
        let (a, b) = (self.as_integers(width), other.as_integers(width));
        ir.vector(match operation {
            Lanewise::Add => emit!(ir, iadd(a, b)),
            Lanewise::AddSaturating => emit!(ir, uadd_sat(a, b)),
            Lanewise::AddSaturatingSigned => emit!(ir, sadd_sat(a, b)),
            Lanewise::Subtract => emit!(ir, isub(a, b)),
            Lanewise::SubtractSaturating => emit!(ir, usub_sat(a, b)),
            Lanewise::SubtractSaturatingSigned => emit!(ir, ssub_sat(a, b)),
            Lanewise::Multiply => emit!(ir, imul(a, b)),
            Lanewise::Minimum => emit!(ir, umin(a, b)),
            Lanewise::MinimumSigned => emit!(ir, smin(a, b)),
            Lanewise::Maximum => emit!(ir, umax(a, b)),
            Lanewise::MaximumSigned => emit!(ir, smax(a, b)),
            Lanewise::Average => emit!(ir, avg_round(a, b)),
            Lanewise::Equal => emit!(ir, icmp(IntCC::Equal, a, b)),
            Lanewise::Greater => emit!(ir, icmp(IntCC::SignedGreaterThan, a, b)),
            Lanewise::And => emit!(ir, band(a, b)),
            Lanewise::AndNot => emit!(ir, band_not(b, a)),
            Lanewise::Or => emit!(ir, bor(a, b)),
            Lanewise::Xor => emit!(ir, bxor(a, b)),
        })
    }

    fn shift(self, direction: Binary, width: Width, count: Int<Symbol<'a>>) -> Self {
        let (ir, lanes, count) = (self.ir, self.as_integers(width), count.to(Width::Dword).value());
        ir.vector(match direction {
            Binary::ShiftLeft => emit!(ir, ishl(lanes, count)),
            Binary::ShiftRight => emit!(ir, ushr(lanes, count)),
            _ => emit!(ir, sshr(lanes, count)),
        })
    }

    fn shuffle(self, width: Width, other: Self, source: impl Fn(usize) -> usize) -> Self {
        let (ir, size) = (self.ir, width.bytes());
        let bytes: [u8; 16] = std::array::from_fn(|byte| ((source(byte / size) * size + byte % size) % 32) as u8);
        let pattern = ir.function.borrow_mut().dfg.immediates.push(ConstantData::from(&bytes[..]));
        ir.vector(emit!(ir, shuffle(self.as_integers(Width::Byte), other.as_integers(Width::Byte), pattern)))
    }

    fn swizzle(self, indices: Self) -> Self {
        self.ir.vector(emit!(self.ir, swizzle(self.as_integers(Width::Byte), indices.as_integers(Width::Byte))))
    }

    fn widen(self, width: Width, signed: bool, high: bool) -> Self {
        let (ir, lanes) = (self.ir, self.as_integers(width));
        ir.vector(match (signed, high) {
            (false, false) => emit!(ir, uwiden_low(lanes)),
            (false, true) => emit!(ir, uwiden_high(lanes)),
            (true, false) => emit!(ir, swiden_low(lanes)),
            (true, true) => emit!(ir, swiden_high(lanes)),
        })
    }

    fn narrow(self, width: Width, signed: bool, other: Self) -> Self {
        let (ir, a, b) = (self.ir, self.as_integers(width), other.as_integers(width));
        ir.vector(if signed { emit!(ir, snarrow(a, b)) } else { emit!(ir, unarrow(a, b)) })
    }

    fn signs(self, width: Width) -> Int<Symbol<'a>> {
        self.ir.int(emit!(self.ir, vhigh_bits(I32, self.as_integers(width))))
    }

    fn lane(self, width: Width, index: usize) -> Int<Symbol<'a>> {
        let at_hand = self.lowest.filter(|lowest| index == 0 && lowest.width == width);
        at_hand.unwrap_or_else(|| self.ir.int(self.lane_of(integer_type(width), index)))
    }

    fn with_lane(self, index: usize, lane: Int<Symbol<'a>>) -> Self {
        let (ir, value) = (self.ir, lane.any_value());
        let vector = emit!(ir, insertlane(self.as_lanes_of(ir.type_of(value)), value, index as u8));
        Vector { lowest: (index == 0).then_some(lane), ..ir.vector(vector) }
    }
}
