//! The JIT's side of [`Bits`]: integers that compiled code will compute.

use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{InstructionData, Opcode, Value};

use super::ir::{Ir, emit, integer_type};
use crate::x86::ops::{Binary, Bits, Comparison, Int, Unary, Width};

/// `value + offset`. Only 64-bit integers have both: that keeps `rsp - 8` and `rbx + 16` recognisable
/// as neighbours of `rsp` and `rbx`. The value may be a float that has not been needed as bits yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term {
    pub value: Option<Value>,
    pub offset: u64,
}

/// An integer that compiled code will compute.
#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    pub ir: &'a Ir,
    pub term: Term,
}

impl Int<Symbol<'_>> {
    pub fn value(self) -> Value {
        self.bits.value(self.width)
    }

    /// The value as an integer or a float, whichever it already is.
    pub fn any_value(self) -> Value {
        self.bits.term.value.filter(|_| self.bits.term.offset == 0).unwrap_or_else(|| self.value())
    }

    /// Where entry number `self / unit % count` is in a table whose entries have `size` bytes. All are powers of two.
    pub fn index_in(self, unit: u64, count: usize, size: usize) -> Self {
        (self >> u64::from(unit.ilog2() - size.ilog2())) & ((count - 1) * size) as u64
    }

    pub fn known(self) -> Option<u64> {
        self.bits.known()
    }
}

impl Symbol<'_> {
    fn known(self) -> Option<u64> {
        self.term.value.is_none().then_some(self.term.offset)
    }

    fn value(self, width: Width) -> Value {
        let (ir, kind) = (self.ir, integer_type(width));
        match (self.term.value.map(|value| ir.cast(value, kind)), self.term.offset) {
            (None, number) => emit!(ir, iconst(kind, number as i64)),
            (Some(value), 0) => value,
            (Some(value), offset) => {
                ir.symbol(value).remembered(Binary::Add, ir.constant(width, offset).bits).value(width)
            }
        }
    }

    fn with_offset(self, offset: u64) -> Self {
        Symbol { term: Term { offset, ..self.term }, ..self }
    }

    /// Emits an operation, or finds it among the sums so far.
    fn remembered(self, operation: Binary, other: Self) -> Self {
        self.ir.remember((operation, self.term, other.term), || self.compute(operation, Width::Qword, other))
    }

    fn compute(self, operation: Binary, width: Width, other: Self) -> Value {
        let (ir, a, b) = (self.ir, self.value(width), other.value(width));
        match operation {
            Binary::Add => emit!(ir, iadd(a, b)),
            Binary::Subtract => emit!(ir, isub(a, b)),
            Binary::Multiply => emit!(ir, imul(a, b)),
            Binary::MultiplyHigh => emit!(ir, umulhi(a, b)),
            Binary::MultiplyHighSigned => emit!(ir, smulhi(a, b)),
            Binary::And => emit!(ir, band(a, b)),
            Binary::Or => emit!(ir, bor(a, b)),
            Binary::Xor => emit!(ir, bxor(a, b)),
            Binary::ShiftLeft => emit!(ir, ishl(a, b)),
            Binary::ShiftRight => emit!(ir, ushr(a, b)),
            Binary::ShiftRightSigned => emit!(ir, sshr(a, b)),
            Binary::RotateLeft => emit!(ir, rotl(a, b)),
            Binary::RotateRight => emit!(ir, rotr(a, b)),
        }
    }
}

/// Operations on constants are folded by their definitions.
impl Bits for Symbol<'_> {
    fn constant(self, width: Width, value: u64) -> Self {
        self.ir.constant(width, value).bits
    }

    fn unary(self, operation: Unary, width: Width) -> Self {
        if let Some(number) = self.known() {
            return self.constant(width, number.unary(operation, width));
        }
        let (ir, a) = (self.ir, self.value(width));
        ir.symbol(match operation {
            Unary::Not => emit!(ir, bnot(a)),
            Unary::Negate => emit!(ir, ineg(a)),
            Unary::LeadingZeros => emit!(ir, clz(a)),
            Unary::TrailingZeros => emit!(ir, ctz(a)),
            Unary::CountOnes => emit!(ir, popcnt(a)),
            Unary::SwapBytes => emit!(ir, bswap(a)),
        })
    }

    fn binary(self, operation: Binary, width: Width, other: Self) -> Self {
        use Binary::*;
        let (is_same, offsets) =
            (self.term == other.term, self.term.offset.binary(operation, width, other.term.offset));
        match (operation, self.known(), other.known()) {
            (_, Some(_), Some(_)) => self.constant(width, offsets),
            (Add | Subtract | Or | Xor | ShiftLeft | ShiftRight | ShiftRightSigned, _, Some(0)) => self,
            (And | Or, ..) if is_same => self,
            (Subtract | Xor, ..) if is_same => self.constant(width, 0),
            _ if width != Width::Qword => self.ir.symbol(self.compute(operation, width, other)),
            (Add | Subtract, _, Some(_)) => self.with_offset(offsets),
            (Add, Some(_), _) => other.with_offset(offsets),
            (Add, ..) => self.with_offset(0).remembered(Add, other.with_offset(0)).with_offset(offsets),
            (ShiftLeft, _, Some(..=3)) => self.remembered(ShiftLeft, other),
            _ => self.ir.symbol(self.compute(operation, width, other)),
        }
    }

    fn compare(self, comparison: Comparison, width: Width, other: Self) -> Self {
        if self.known().zip(other.known()).is_some() || self.term == other.term {
            return self.constant(Width::Byte, self.term.offset.compare(comparison, width, other.term.offset));
        }
        let code = match comparison {
            Comparison::Equal => IntCC::Equal,
            Comparison::Below => IntCC::UnsignedLessThan,
            Comparison::BelowOrEqual => IntCC::UnsignedLessThanOrEqual,
            Comparison::Less => IntCC::SignedLessThan,
            Comparison::LessOrEqual => IntCC::SignedLessThanOrEqual,
        };
        self.ir.symbol(emit!(self.ir, icmp(code, self.value(width), other.value(width))))
    }

    fn invert(self) -> Self {
        match self.term.value.and_then(|value| self.ir.definition(value)) {
            Some(InstructionData::IntCompare { cond, args: [a, b], .. }) => {
                self.ir.symbol(emit!(self.ir, icmp(cond.complement(), a, b)))
            }
            _ => self.compare(Comparison::Equal, Width::Byte, self.constant(Width::Byte, 0)),
        }
    }

    fn select(self, width: Width, if_true: Self, if_false: Self) -> Self {
        match self.known() {
            Some(0) => if_false,
            Some(_) => if_true,
            None => self
                .ir
                .symbol(emit!(self.ir, select(self.value(Width::Byte), if_true.value(width), if_false.value(width)))),
        }
    }

    fn resize(self, from: Width, to: Width, signed: bool) -> Self {
        if from == to {
            return self;
        }
        if let Some(number) = self.known() {
            return self.constant(to, number.resize(from, to, signed));
        }
        // Hosts clear the upper half for nothing when they add in 32 bits.
        if to == Width::Dword && self.term.offset != 0 {
            return self.with_offset(0).resize(from, to, signed).binary(
                Binary::Add,
                to,
                self.constant(to, self.term.offset),
            );
        }
        let (ir, value, kind) = (self.ir, self.value(from), integer_type(to));
        match ir.definition(value) {
            Some(InstructionData::Unary { opcode: Opcode::Uextend, arg }) => ir.int(arg).to(to).bits,
            Some(InstructionData::Unary { opcode: Opcode::Ireduce, arg })
                if to < from || !signed && ir.fits(arg, from) =>
            {
                ir.int(arg).to(to).bits
            }
            _ if to < from && from == Width::Qword => ir
                .remember((Binary::And, self.term, ir.constant(from, to.mask()).bits.term), || {
                    emit!(ir, ireduce(kind, value))
                }),
            _ if to < from => ir.symbol(emit!(ir, ireduce(kind, value))),
            _ if signed => ir.symbol(emit!(ir, sextend(kind, value))),
            _ => ir.symbol(emit!(ir, uextend(kind, value))),
        }
    }
}
