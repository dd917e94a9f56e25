//! Floating-point instructions, and the guards that make them safe.

use super::encoding::{Condition, encode, in_precision, sized};
use super::{Aarch64, LEFT, RIGHT, VECTOR_LEFT, VECTOR_RIGHT, VECTOR_SPARE};
use crate::jit::backend::{Location, Operands};
use crate::jit::ir::{FloatOperation, Kind};
use crate::jit::sites::SiteId;
use crate::x86::float::Rounding;
use crate::x86::ops::Comparison;
use crate::x86::ops::Width::{self, Dword, Qword};

/// For the operations that are one instruction, whose scalar and packed forms have the same name.
fn arithmetic(operation: FloatOperation, width: Width, is_scalar: bool, to: u8, [left, right]: [u8; 2]) -> u32 {
    macro_rules! either {
        ($name:ident $($operand:ident),+) => {
            if is_scalar { encode!($name S(to), $(S($operand)),+) } else { encode!($name V(to).S4, $(V($operand).S4),+) }
        };
    }
    let instruction = match operation {
        FloatOperation::Add => either!(fadd left, right),
        FloatOperation::Subtract => either!(fsub left, right),
        FloatOperation::Multiply => either!(fmul left, right),
        FloatOperation::Divide => either!(fdiv left, right),
        FloatOperation::SquareRoot => either!(fsqrt left),
        FloatOperation::Compare(Comparison::Equal) => either!(fcmeq left, right),
        FloatOperation::Compare(Comparison::Below) => either!(fcmgt right, left),
        FloatOperation::Compare(_) => either!(fcmge right, left),
        FloatOperation::Round(Rounding::NearestEven) => either!(frintn left),
        FloatOperation::Round(Rounding::Down) => either!(frintm left),
        FloatOperation::Round(Rounding::Up) => either!(frintp left),
        FloatOperation::Round(Rounding::TowardZero) => either!(frintz left),
        FloatOperation::FromIntegers => either!(scvtf left),
        FloatOperation::ToIntegers => either!(fcvtzs left),
        _ => unreachable!("{operation:?} is not so simple"),
    };
    in_precision(width, instruction)
}

/// From the other width of float to this one.
fn conversion(width: Width, is_scalar: bool, to: u8, value: u8) -> u32 {
    match (width, is_scalar) {
        (Qword, true) => encode!(fcvt D(to), S(value)),
        (Qword, false) => encode!(fcvtl V(to).D2, V(value).S2),
        (_, true) => encode!(fcvt S(to), D(value)),
        (_, false) => encode!(fcvtn V(to).S2, V(value).D2),
    }
}

impl Aarch64 {
    /// Returns the register that has the result, which is `to` if that costs nothing.
    pub(super) fn compute_float(&mut self, kind: Kind, to: u8, operands: Operands) -> u8 {
        let [first, .., rest] = operands;
        // A scalar instruction clears the other lanes, so its result must be merged with those that are to be kept.
        let own = if rest == Location::Absent { to } else { VECTOR_SPARE };
        let (made_in, width) = match kind {
            Kind::Float { operation, width, is_scalar } => {
                (self.float(operation, width, is_scalar, own, operands), width)
            }
            Kind::FloatFromInteger { from, width } => {
                let integer = self.in_register(first, LEFT);
                self.emit(sized(from, in_precision(width, encode!(scvtf S(own), W(integer)))));
                (own, width)
            }
            _ => unreachable!("{kind:?} gives no vector"),
        };
        if rest == Location::Absent {
            return made_in;
        }
        self.insert_lane(width, to, rest, 0, (made_in, 0));
        to
    }

    fn float(&mut self, operation: FloatOperation, width: Width, is_scalar: bool, to: u8, operands: Operands) -> u8 {
        let [first, second, third, _] = operands;
        let left = self.in_vector(first, VECTOR_LEFT);
        let right = if second == Location::Absent { left } else { self.in_vector(second, VECTOR_RIGHT) };
        let simple = |operands| arithmetic(operation, width, is_scalar, to, operands);
        match operation {
            FloatOperation::MultiplyAdd if is_scalar => {
                let addend = self.in_vector(third, VECTOR_SPARE);
                self.emit(in_precision(width, encode!(fmadd S(to), S(left), S(right), S(addend))));
            }
            FloatOperation::MultiplyAdd => {
                let sum = if third == Location::Vector(to) { to } else { VECTOR_SPARE };
                self.load_vector(sum, third);
                self.emit(in_precision(width, encode!(fmla V(sum).S4, V(left).S4, V(right).S4)));
                return sum;
            }
            // `fmin` and `fmax` take -0 to be less than +0, which x86 does not.
            FloatOperation::Minimum | FloatOperation::Maximum => {
                let [lower, upper] = if operation == FloatOperation::Minimum { [left, right] } else { [right, left] };
                if !is_scalar {
                    self.emit(in_precision(width, encode!(fcmgt V(VECTOR_SPARE).S4, V(upper).S4, V(lower).S4)));
                    self.emit(encode!(bsl V(VECTOR_SPARE).B16, V(left).B16, V(right).B16));
                    return VECTOR_SPARE;
                }
                self.emit(in_precision(width, encode!(fcmp S(upper), S(lower))));
                self.emit(Condition::GREATER.select(in_precision(width, encode!(fcsel S(to), S(left), S(right), eq))));
            }
            FloatOperation::Convert => self.emit(conversion(width, is_scalar, to, left)),
            // NEON converts only between lanes of the same width.
            FloatOperation::FromIntegers if width == Qword => {
                self.emit(encode!(sxtl V(to).D2, V(left).S2));
                self.emit(simple([to; 2]));
            }
            FloatOperation::ToIntegers if width == Qword => {
                self.emit(simple([left; 2]));
                self.emit(encode!(xtn V(to).S2, V(to).D2));
            }
            _ => self.emit(simple([left, right])),
        }
        to
    }

    pub(super) fn guard_exponent(&mut self, kind: Kind, float: Location, site: SiteId) {
        let Kind::GuardFloat { width, lowest, highest, allows_zero, .. } = kind else {
            unreachable!("{kind:?} is no guard")
        };
        self.read_lane(LEFT, float, width, 0);
        self.emit(match width {
            Qword => encode!(ubfx X(RIGHT), X(LEFT), 52, 11),
            _ => encode!(ubfx W(RIGHT), W(LEFT), 23, 8),
        });
        self.add_constant(Dword, RIGHT, RIGHT, -i64::from(lowest));
        self.compare_integers(Dword, false, Location::Register(RIGHT), Location::Constant((highest - lowest).into()));
        self.jump_to_cold(Condition::HIGHER);
        self.in_cold(|this, continuation| {
            if allows_zero {
                // Doubling drops the sign.
                this.emit(sized(width, encode!(cmn W(LEFT), W(LEFT))));
                this.jump_if(Condition::EQUAL, continuation);
            }
            this.call_runtime(site);
        });
    }
}
