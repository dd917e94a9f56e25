//! Instructions whose result is an integer.

use super::encoding::{encode, in_precision, sized};
use super::operands::{field, is_mask, target};
use super::{Aarch64, LEFT, RATION, RATION_FIELD, RIGHT, VECTOR_LEFT, VECTOR_SPARE, ZERO};
use crate::jit::backend::{Location, Operands};
use crate::jit::ir::Kind;
use crate::x86::ops::Width::{self, Byte, Dword, Qword, Word};
use crate::x86::ops::{Binary, Unary};

/// The instruction for an operation whose right side is `number`, if that can be an immediate.
fn with_immediate(operation: Binary, width: Width, to: u8, left: u8, number: u64) -> Option<u32> {
    let count = (number % width.bits()) as u32;
    let low = number as u32;
    Some(match (operation, width) {
        (Binary::ShiftLeft, Qword) => encode!(lsl X(to), X(left), count),
        (Binary::ShiftLeft, _) => encode!(lsl W(to), W(left), count),
        (Binary::ShiftRight, Qword) => encode!(lsr X(to), X(left), count),
        (Binary::ShiftRight, _) => encode!(lsr W(to), W(left), count),
        (Binary::ShiftRightSigned, Qword) => encode!(asr X(to), X(left), count),
        (Binary::ShiftRightSigned, _) => encode!(asr W(to), W(left), count),
        (Binary::RotateRight, Qword) => encode!(ror X(to), X(left), count),
        (Binary::RotateRight, _) => encode!(ror W(to), W(left), count),
        _ if !is_mask(number, width) => return None,
        (Binary::And, Qword) => encode!(and XSP(to), X(left), number),
        (Binary::And, _) => encode!(and WSP(to), W(left), low),
        (Binary::Or, Qword) => encode!(orr XSP(to), X(left), number),
        (Binary::Or, _) => encode!(orr WSP(to), W(left), low),
        (Binary::Xor, Qword) => encode!(eor XSP(to), X(left), number),
        (Binary::Xor, _) => encode!(eor WSP(to), W(left), low),
        _ => return None,
    })
}

fn with_register(operation: Binary, width: Width, to: u8, left: u8, right: u8) -> u32 {
    let instruction = match operation {
        Binary::Add => encode!(add W(to), W(left), W(right)),
        Binary::Subtract => encode!(sub W(to), W(left), W(right)),
        Binary::Multiply => encode!(mul W(to), W(left), W(right)),
        Binary::MultiplyHigh => encode!(umulh X(to), X(left), X(right)),
        Binary::MultiplyHighSigned => encode!(smulh X(to), X(left), X(right)),
        Binary::And => encode!(and W(to), W(left), W(right)),
        Binary::Or => encode!(orr W(to), W(left), W(right)),
        Binary::Xor => encode!(eor W(to), W(left), W(right)),
        Binary::ShiftLeft => encode!(lsl W(to), W(left), W(right)),
        Binary::ShiftRight => encode!(lsr W(to), W(left), W(right)),
        Binary::ShiftRightSigned => encode!(asr W(to), W(left), W(right)),
        Binary::RotateLeft | Binary::RotateRight => unreachable!("only rotations by a constant are left"),
    };
    sized(width, instruction)
}

/// The instruction that extends the low bits of `value` to a `width` of 32 or 64.
pub fn extension(to: u8, width: Width, value: u8, from: Width, signed: bool) -> u32 {
    match (from, signed, width) {
        (Byte, false, _) => encode!(uxtb W(to), W(value)),
        (Word, false, _) => encode!(uxth W(to), W(value)),
        (Dword, false, _) => encode!(mov W(to), W(value)),
        (Byte, true, Qword) => encode!(sxtb X(to), W(value)),
        (Byte, true, _) => encode!(sxtb W(to), W(value)),
        (Word, true, Qword) => encode!(sxth X(to), W(value)),
        (Word, true, _) => encode!(sxth W(to), W(value)),
        (Dword, true, _) => encode!(sxtw X(to), W(value)),
        (Qword, ..) => encode!(mov X(to), X(value)),
    }
}

impl Aarch64 {
    pub(super) fn compute_integer(&mut self, kind: Kind, result: Location, operands: Operands) {
        let [first, second, third, fourth] = operands;
        let mut to = target(result);
        match kind {
            Kind::Field(RATION_FIELD, width) => self.emit(extension(to, Qword, RATION, width, false)),
            Kind::Field(offset, width) => self.read(Location::Register(to), width.bytes(), field(offset)),
            Kind::Load(place) => {
                let address = self.guest_memory(place, first);
                self.read(Location::Register(to), place.size.into(), address);
            }
            Kind::Unary(operation, width) => self.unary(operation, width, to, first),
            Kind::Binary(operation, width) => self.binary(operation, width, to, first, second),
            Kind::Sum { width, shift, displacement } => self.sum(width, to, first, second, shift.into(), displacement),
            Kind::Extend { from, to: width, signed } => {
                let value = self.in_register(first, LEFT);
                self.emit(extension(to, width, value, from, signed));
            }
            Kind::Insert(width) => {
                let new = self.in_register_or_zero(second, width, RIGHT);
                if second == result && first != result {
                    to = LEFT;
                }
                self.load(to, first);
                self.emit(match width {
                    Byte => encode!(bfxil X(to), X(new), 0, 8),
                    _ => encode!(bfxil X(to), X(new), 0, 16),
                });
            }
            Kind::Truth(test) => {
                let fails = self.compare(test.inverted(), first, second);
                self.emit(fails.select(encode!(csinc W(to), wzr, wzr, eq)));
            }
            Kind::Select(test) => {
                let holds = self.compare(test, first, second);
                let if_true = self.in_register_or_zero(third, Qword, LEFT);
                let if_false = self.in_register_or_zero(fourth, Qword, RIGHT);
                self.emit(holds.select(encode!(csel X(to), X(if_true), X(if_false), eq)));
            }
            Kind::Divide { signed } => {
                let (dividend, divisor) = (self.in_register(first, LEFT), self.in_register(second, RIGHT));
                self.emit(match signed {
                    true => encode!(sdiv X(to), X(dividend), X(divisor)),
                    false => encode!(udiv X(to), X(dividend), X(divisor)),
                });
            }
            Kind::Lane(width, lane) => self.read_lane(to, first, width, lane.into()),
            Kind::Signs(width) => self.signs(to, first, width),
            Kind::FloatToInteger { width, to: size } => {
                let float = self.in_vector(first, VECTOR_LEFT);
                self.emit(sized(size, in_precision(width, encode!(fcvtzs W(to), S(float)))));
            }
            _ => unreachable!("{kind:?} gives no integer"),
        }
        self.copy_integer(result, Location::Register(to));
    }

    fn unary(&mut self, operation: Unary, width: Width, to: u8, value: Location) {
        let value = self.in_register(value, LEFT);
        match operation {
            Unary::Not => self.emit(sized(width, encode!(mvn W(to), W(value)))),
            Unary::Negate => self.emit(sized(width, encode!(neg W(to), W(value)))),
            Unary::SwapBytes if width == Qword => self.emit(encode!(rev X(to), X(value))),
            Unary::SwapBytes => self.emit(encode!(rev W(to), W(value))),
            Unary::LeadingZeros => self.emit(sized(width, encode!(clz W(to), W(value)))),
            Unary::TrailingZeros => {
                self.emit(sized(width, encode!(rbit W(to), W(value))));
                self.emit(sized(width, encode!(clz W(to), W(to))));
            }
            // Only NEON counts bits, and only those of each byte.
            Unary::CountOnes => {
                self.emit(sized(width, in_precision(width, encode!(fmov S(VECTOR_SPARE), W(value)))));
                self.emit(encode!(cnt V(VECTOR_SPARE).B8, V(VECTOR_SPARE).B8));
                self.emit(encode!(addv B(VECTOR_SPARE), V(VECTOR_SPARE).B8));
                self.emit(encode!(fmov W(to), S(VECTOR_SPARE)));
            }
        }
    }

    pub(super) fn binary(&mut self, operation: Binary, width: Width, to: u8, left: Location, right: Location) {
        let left = self.in_register(left, LEFT);
        if let Location::Constant(number) = right
            && let Some(instruction) = with_immediate(operation, width, to, left, number)
        {
            return self.emit(instruction);
        }
        let right = self.in_register_or_zero(right, width, RIGHT);
        self.emit(with_register(operation, width, to, left, right));
    }

    fn sum(&mut self, width: Width, to: u8, base: Location, index: Location, shift: u32, displacement: i32) {
        let base = if base == Location::Absent { ZERO } else { self.in_register(base, LEFT) };
        if index == Location::Absent {
            return self.add_constant(width, to, base, displacement.into());
        }
        let index = self.in_register(index, RIGHT);
        self.emit(sized(width, encode!(add W(to), W(base), W(index), lsl shift)));
        if displacement != 0 {
            self.add_constant(width, to, to, displacement.into());
        }
    }
}
