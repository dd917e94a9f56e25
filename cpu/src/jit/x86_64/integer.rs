//! Instructions whose result is an integer.

use iced_x86::Code::{self, *};

use super::operands::{Operand, by_size, by_width, field, gpr, immediate, indexed, target, vector_operand};
use super::{RAX, RDX, SPARE, X86_64};
use crate::jit::Context;
use crate::jit::backend::{Location, Operands};
use crate::jit::ir::{Kind, Relation, Test};
use crate::x86::ops::Width::{self, Byte, Dword, Qword, Word};
use crate::x86::ops::{Binary, Comparison, Condition, Unary};

/// The forms of an arithmetic instruction, each for 32 and for 64 bits.
struct Forms {
    from_operand: [Code; 2],
    from_register: Code,
    from_byte: [Code; 2],
    from_immediate: [Code; 2],
}

macro_rules! forms {
    ($a:ident $b:ident, $c:ident, $d:ident $e:ident, $f:ident $g:ident) => {
        Forms { from_operand: [$a, $b], from_register: $c, from_byte: [$d, $e], from_immediate: [$f, $g] }
    };
}

impl Forms {
    fn of(operation: Binary) -> Forms {
        match operation {
            Binary::Add => {
                forms!(Add_r32_rm32 Add_r64_rm64, Add_rm64_r64, Add_rm32_imm8 Add_rm64_imm8, Add_rm32_imm32 Add_rm64_imm32)
            }
            Binary::Subtract => {
                forms!(Sub_r32_rm32 Sub_r64_rm64, Sub_rm64_r64, Sub_rm32_imm8 Sub_rm64_imm8, Sub_rm32_imm32 Sub_rm64_imm32)
            }
            Binary::And => {
                forms!(And_r32_rm32 And_r64_rm64, And_rm64_r64, And_rm32_imm8 And_rm64_imm8, And_rm32_imm32 And_rm64_imm32)
            }
            Binary::Or => {
                forms!(Or_r32_rm32 Or_r64_rm64, Or_rm64_r64, Or_rm32_imm8 Or_rm64_imm8, Or_rm32_imm32 Or_rm64_imm32)
            }
            _ => {
                forms!(Xor_r32_rm32 Xor_r64_rm64, Xor_rm64_r64, Xor_rm32_imm8 Xor_rm64_imm8, Xor_rm32_imm32 Xor_rm64_imm32)
            }
        }
    }
}

fn is_byte(operand: Operand) -> bool {
    matches!(operand, Operand::Immediate(-128..128))
}

/// The instruction for `condition`, in a family that starts with the one for overflow and has `stride` codes for each.
pub fn conditional(first: Code, stride: usize, condition: Condition) -> Code {
    Code::try_from(first as usize + stride * condition as usize).expect("each condition has an instruction")
}

impl X86_64 {
    pub(super) fn compute_integer(&mut self, kind: Kind, result: Location, operands: Operands) {
        let [first, second, ..] = operands;
        let to = target(result);
        let made_in = match kind {
            Kind::Field(offset, width) => self.zero_extend(to, field(offset), width),
            Kind::Load(place) => {
                let memory = self.guest_memory(place, first);
                self.zero_extend(to, memory, Width::of_size(place.size.into()))
            }
            Kind::Unary(operation, width) => self.unary(operation, width, to, first),
            Kind::Binary(operation, width) => return self.binary(operation, width, result, first, second),
            Kind::Sum { width: Qword, displacement, .. } if first == result && second == Location::Absent => {
                return self.binary(Binary::Add, Qword, result, first, Location::Constant(displacement as u64));
            }
            Kind::Sum { width, shift: 0, displacement: 0 }
                if matches!((first, second), (Location::Register(_) | Location::Memory(_), Location::Memory(_))) =>
            {
                return self.binary(Binary::Add, width, result, first, second);
            }
            Kind::Sum { width, shift, displacement } => {
                let base = (first != Location::Absent).then(|| self.in_register(first, RAX));
                let index = (second != Location::Absent)
                    .then(|| self.in_register(second, if base == Some(RAX) { RDX } else { RAX }));
                self.emit(
                    by_size(width, Lea_r32_m, Lea_r64_m),
                    &[gpr(to, width), indexed(base, index, shift, displacement)],
                );
                to
            }
            Kind::Extend { from, to: width, signed } => {
                let source = self.operand(first, from, RAX);
                let code = match from {
                    _ if !signed => None,
                    Byte => Some(by_size(width, Movsx_r32_rm8, Movsx_r64_rm8)),
                    Word => Some(by_size(width, Movsx_r32_rm16, Movsx_r64_rm16)),
                    _ => Some(Movsxd_r64_rm32),
                };
                match code {
                    Some(code) => self.emit(code, &[gpr(to, width), source]),
                    None => _ = self.zero_extend(to, source, from),
                }
                to
            }
            Kind::Insert(width) => {
                let to = if second == result && first != result { RAX } else { to };
                self.load(to, first);
                match immediate(second, width) {
                    Some(number) => {
                        self.emit(if width == Byte { Mov_rm8_imm8 } else { Mov_rm16_imm16 }, &[gpr(to, width), number])
                    }
                    None => {
                        let new = self.operand(second, width, RDX);
                        self.emit(if width == Byte { Mov_r8_rm8 } else { Mov_r16_rm16 }, &[gpr(to, width), new]);
                    }
                }
                to
            }
            Kind::Truth(test) => {
                let holds = self.compare(test, operands);
                self.emit(conditional(Seto_rm8, 1, holds), &[gpr(RAX, Byte)]);
                self.zero_extend(to, gpr(RAX, Byte), Byte)
            }
            Kind::Select(test) => {
                let is_in_place = operands[2] == Location::Register(to);
                let (test, kept, other) = if is_in_place {
                    (test.inverted(), operands[2], operands[3])
                } else {
                    (test, operands[3], operands[2])
                };
                let holds = self.compare(test, operands);
                self.load(to, kept);
                let other = self.operand(other, Qword, if to == RAX { RDX } else { RAX });
                self.emit(conditional(Cmovo_r64_rm64, 3, holds), &[gpr(to, Qword), other]);
                to
            }
            Kind::Divide { signed } => self.divide(signed, first, second),
            _ => self.integer_from_vector(kind, to, first),
        };
        self.copy_integer(result, Location::Register(made_in));
    }

    fn zero_extend(&mut self, to: u8, source: Operand, width: Width) -> u8 {
        self.emit(
            by_width(width, [Movzx_r32_rm8, Movzx_r32_rm16, Mov_r32_rm32, Mov_r64_rm64]),
            &[gpr(to, width.max(Dword)), source],
        );
        to
    }

    fn unary(&mut self, operation: Unary, width: Width, to: u8, value: Location) -> u8 {
        let code = match operation {
            Unary::Not => by_size(width, Not_rm32, Not_rm64),
            Unary::Negate => by_size(width, Neg_rm32, Neg_rm64),
            Unary::SwapBytes => by_size(width, Bswap_r32, Bswap_r64),
            Unary::LeadingZeros => by_size(width, Lzcnt_r32_rm32, Lzcnt_r64_rm64),
            Unary::TrailingZeros => by_size(width, Tzcnt_r32_rm32, Tzcnt_r64_rm64),
            Unary::CountOnes => by_size(width, Popcnt_r32_rm32, Popcnt_r64_rm64),
        };
        if matches!(operation, Unary::Not | Unary::Negate | Unary::SwapBytes) {
            self.load(to, value);
            self.emit(code, &[gpr(to, width)]);
        } else {
            let source = self.operand(value, width, RAX);
            self.emit(code, &[gpr(to, width), source]);
        }
        to
    }

    pub(super) fn binary(
        &mut self,
        operation: Binary,
        width: Width,
        result: Location,
        left: Location,
        right: Location,
    ) {
        use Binary::*;
        let is_commutative = matches!(operation, Add | Multiply | And | Or | Xor);
        let (left, right) = if is_commutative && right == result { (right, left) } else { (left, right) };
        // Most instructions overwrite their left operand, which must not destroy the right one.
        let to = if right == result && left != result { RAX } else { target(result) };
        let made_in = match (operation, immediate(right, width)) {
            (ShiftLeft | ShiftRight | ShiftRightSigned | RotateRight | RotateLeft, _) => {
                self.shift(operation, width, target(result), left, right)
            }
            (MultiplyHigh | MultiplyHighSigned, _) => {
                self.load(RAX, left);
                let factor = self.operand(right, Qword, RDX);
                self.emit(if operation == MultiplyHigh { Mul_rm64 } else { Imul_rm64 }, &[factor]);
                self.take_rdx()
            }
            (Multiply, Some(number)) => {
                let source = self.operand(left, width, RAX);
                self.emit(by_size(width, Imul_r32_rm32_imm32, Imul_r64_rm64_imm32), &[gpr(to, width), source, number]);
                to
            }
            (Multiply, None) => {
                self.load(to, left);
                let factor = self.operand(right, width, RDX);
                self.emit(by_size(width, Imul_r32_rm32, Imul_r64_rm64), &[gpr(to, width), factor]);
                to
            }
            (_, number) => {
                let forms = Forms::of(operation);
                let size = usize::from(width == Qword);
                let with_number =
                    |number| if is_byte(number) { forms.from_byte[size] } else { forms.from_immediate[size] };
                if let (Location::Memory(offset), true) = (result, left == result && width == Qword) {
                    let source = number.unwrap_or_else(|| gpr(self.in_register(right, RAX), Qword));
                    return self.emit(number.map_or(forms.from_register, with_number), &[field(offset), source]);
                }
                self.load(to, left);
                let source = number.unwrap_or_else(|| self.operand(right, width, if to == RAX { RDX } else { RAX }));
                self.emit(number.map_or(forms.from_operand[size], with_number), &[gpr(to, width), source]);
                to
            }
        };
        self.copy_integer(result, Location::Register(made_in));
    }

    fn shift(&mut self, direction: Binary, width: Width, to: u8, value: Location, count: Location) -> u8 {
        let (by_number, by_register) = match direction {
            Binary::ShiftLeft => (
                by_size(width, Shl_rm32_imm8, Shl_rm64_imm8),
                by_size(width, VEX_Shlx_r32_rm32_r32, VEX_Shlx_r64_rm64_r64),
            ),
            Binary::ShiftRight => (
                by_size(width, Shr_rm32_imm8, Shr_rm64_imm8),
                by_size(width, VEX_Shrx_r32_rm32_r32, VEX_Shrx_r64_rm64_r64),
            ),
            Binary::ShiftRightSigned => (
                by_size(width, Sar_rm32_imm8, Sar_rm64_imm8),
                by_size(width, VEX_Sarx_r32_rm32_r32, VEX_Sarx_r64_rm64_r64),
            ),
            _ => {
                let source = self.operand(value, width, RAX);
                let count = immediate(count, Byte).expect("only rotations by a constant are left");
                self.emit(
                    by_size(width, VEX_Rorx_r32_rm32_imm8, VEX_Rorx_r64_rm64_imm8),
                    &[gpr(to, width), source, count],
                );
                return to;
            }
        };
        if let Some(count) = immediate(count, Byte) {
            self.load(to, value);
            self.emit(by_number, &[gpr(to, width), count]);
        } else {
            let source = self.operand(value, width, RDX);
            let count = gpr(self.in_register(count, RAX), width);
            self.emit(by_register, &[gpr(to, width), source, count]);
        }
        to
    }

    fn divide(&mut self, signed: bool, dividend: Location, mut divisor: Location) -> u8 {
        if let Location::Constant(_) = divisor {
            // Division takes both scratch registers, and has no form with an immediate.
            let parked = Location::Memory(std::mem::offset_of!(Context, helper_operands) as u32);
            self.copy_integer(parked, std::mem::replace(&mut divisor, parked));
        }
        self.load(RAX, dividend);
        self.load(RDX, Location::Constant(0));
        if signed {
            self.emit(Cqo, &[]);
        }
        let divisor = self.operand(divisor, Qword, RAX);
        self.emit(if signed { Idiv_rm64 } else { Div_rm64 }, &[divisor]);
        RAX
    }

    fn integer_from_vector(&mut self, kind: Kind, to: u8, vector: Location) -> u8 {
        match (kind, vector) {
            (Kind::Lane(width, lane), Location::Memory(offset)) => {
                self.zero_extend(to, field(offset + u32::from(lane) * width.bytes() as u32), width);
            }
            (Kind::Lane(width @ (Dword | Qword), 0), _) => {
                self.emit(
                    by_size(width, VEX_Vmovd_rm32_xmm, VEX_Vmovq_rm64_xmm),
                    &[gpr(to, width), vector_operand(vector)],
                );
            }
            (Kind::Lane(width, lane), _) => {
                let codes = [
                    VEX_Vpextrb_r32m8_xmm_imm8,
                    VEX_Vpextrw_r32m16_xmm_imm8,
                    VEX_Vpextrd_rm32_xmm_imm8,
                    VEX_Vpextrq_rm64_xmm_imm8,
                ];
                self.emit(
                    by_width(width, codes),
                    &[gpr(to, width.max(Dword)), vector_operand(vector), Operand::Immediate(lane.into())],
                );
            }
            (Kind::Signs(width), _) => {
                let code = if width == Byte {
                    VEX_Vpmovmskb_r32_xmm
                } else {
                    by_size(width, VEX_Vmovmskps_r32_xmm, VEX_Vmovmskpd_r32_xmm)
                };
                let source = self.in_vector(vector, SPARE);
                self.emit(code, &[gpr(to, Dword), source]);
            }
            (Kind::FloatToInteger { width, to: size }, _) => {
                let from_single = by_size(size, VEX_Vcvttss2si_r32_xmmm32, VEX_Vcvttss2si_r64_xmmm32);
                let from_double = by_size(size, VEX_Vcvttsd2si_r32_xmmm64, VEX_Vcvttsd2si_r64_xmmm64);
                self.emit(by_size(width, from_single, from_double), &[gpr(to, size), vector_operand(vector)]);
            }
            _ => unreachable!("{kind:?} gives no integer"),
        }
        to
    }

    /// Sets the host's flags, and returns the condition that holds if the test does.
    pub(super) fn compare(&mut self, test: Test, [left, right, ..]: Operands) -> Condition {
        let width = test.width;
        let comparison = match test.relation {
            Relation::Float(comparison) => {
                let left = self.in_vector(left, SPARE);
                self.emit(
                    by_size(width, VEX_Vucomiss_xmm_xmmm32, VEX_Vucomisd_xmm_xmmm64),
                    &[left, vector_operand(right)],
                );
                comparison
            }
            Relation::Disjoint => {
                self.test_bits(width, left, right);
                Comparison::Equal
            }
            Relation::Integer(comparison) => {
                self.compare_integers(width, left, right);
                comparison
            }
        };
        let holds = match comparison {
            Comparison::Equal => Condition::Equal,
            Comparison::Below => Condition::Below,
            Comparison::BelowOrEqual => Condition::BelowOrEqual,
            Comparison::Less => Condition::Less,
            Comparison::LessOrEqual => Condition::LessOrEqual,
        };
        Condition::ALL[holds as usize + usize::from(test.is_inverted)]
    }

    pub(super) fn test_bits(&mut self, width: Width, left: Location, right: Location) {
        let left = self.operand(left, width, RDX);
        match immediate(right, width) {
            Some(mask) => self.emit(
                by_width(width, [Test_rm8_imm8, Test_rm16_imm16, Test_rm32_imm32, Test_rm64_imm32]),
                &[left, mask],
            ),
            None => {
                let mask = gpr(self.in_register(right, RAX), width);
                self.emit(by_width(width, [Test_rm8_r8, Test_rm16_r16, Test_rm32_r32, Test_rm64_r64]), &[left, mask]);
            }
        }
    }

    pub(super) fn compare_integers(&mut self, width: Width, left: Location, right: Location) {
        let number = immediate(right, width);
        if number == Some(Operand::Immediate(0)) && left.is_register() {
            return self.test_bits(width, left, left);
        }
        let left = self.operand(left, width, RDX);
        let (codes, right) = match (number, left, right) {
            (Some(number), ..) if is_byte(number) => {
                ([Cmp_rm8_imm8, Cmp_rm16_imm8, Cmp_rm32_imm8, Cmp_rm64_imm8], number)
            }
            (Some(number), ..) => ([Cmp_rm8_imm8, Cmp_rm16_imm16, Cmp_rm32_imm32, Cmp_rm64_imm32], number),
            (_, Operand::Register(_), Location::Memory(offset)) => {
                ([Cmp_r8_rm8, Cmp_r16_rm16, Cmp_r32_rm32, Cmp_r64_rm64], field(offset))
            }
            _ => ([Cmp_rm8_r8, Cmp_rm16_r16, Cmp_rm32_r32, Cmp_rm64_r64], gpr(self.in_register(right, RAX), width)),
        };
        self.emit(by_width(width, codes), &[left, right]);
    }
}
