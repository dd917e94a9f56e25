//! Instructions whose result is a vector.

use iced_x86::Code::{self, *};

use super::operands::Operand::Immediate;
use super::operands::{by_size, by_width, gpr, immediate, vector_operand, vector_target, xmm};
use super::{RAX, RESULT, SPARE, X86_64};
use crate::jit::backend::{Location, Operands};
use crate::jit::constants::Constants;
use crate::jit::ir::Kind;
use crate::x86::ops::Width::{self, Byte, Dword, Qword, Word};
use crate::x86::ops::{Binary, Lanewise};

#[rustfmt::skip]
fn lanewise(operation: Lanewise, width: Width) -> Code {
    by_width(width, match operation {
        Lanewise::Add => [VEX_Vpaddb_xmm_xmm_xmmm128, VEX_Vpaddw_xmm_xmm_xmmm128, VEX_Vpaddd_xmm_xmm_xmmm128, VEX_Vpaddq_xmm_xmm_xmmm128],
        Lanewise::AddSaturating => [VEX_Vpaddusb_xmm_xmm_xmmm128, VEX_Vpaddusw_xmm_xmm_xmmm128, INVALID, INVALID],
        Lanewise::AddSaturatingSigned => [VEX_Vpaddsb_xmm_xmm_xmmm128, VEX_Vpaddsw_xmm_xmm_xmmm128, INVALID, INVALID],
        Lanewise::Subtract => [VEX_Vpsubb_xmm_xmm_xmmm128, VEX_Vpsubw_xmm_xmm_xmmm128, VEX_Vpsubd_xmm_xmm_xmmm128, VEX_Vpsubq_xmm_xmm_xmmm128],
        Lanewise::SubtractSaturating => [VEX_Vpsubusb_xmm_xmm_xmmm128, VEX_Vpsubusw_xmm_xmm_xmmm128, INVALID, INVALID],
        Lanewise::SubtractSaturatingSigned => [VEX_Vpsubsb_xmm_xmm_xmmm128, VEX_Vpsubsw_xmm_xmm_xmmm128, INVALID, INVALID],
        Lanewise::Multiply => [INVALID, VEX_Vpmullw_xmm_xmm_xmmm128, VEX_Vpmulld_xmm_xmm_xmmm128, INVALID],
        Lanewise::Minimum => [VEX_Vpminub_xmm_xmm_xmmm128, VEX_Vpminuw_xmm_xmm_xmmm128, VEX_Vpminud_xmm_xmm_xmmm128, INVALID],
        Lanewise::MinimumSigned => [VEX_Vpminsb_xmm_xmm_xmmm128, VEX_Vpminsw_xmm_xmm_xmmm128, VEX_Vpminsd_xmm_xmm_xmmm128, INVALID],
        Lanewise::Maximum => [VEX_Vpmaxub_xmm_xmm_xmmm128, VEX_Vpmaxuw_xmm_xmm_xmmm128, VEX_Vpmaxud_xmm_xmm_xmmm128, INVALID],
        Lanewise::MaximumSigned => [VEX_Vpmaxsb_xmm_xmm_xmmm128, VEX_Vpmaxsw_xmm_xmm_xmmm128, VEX_Vpmaxsd_xmm_xmm_xmmm128, INVALID],
        Lanewise::Average => [VEX_Vpavgb_xmm_xmm_xmmm128, VEX_Vpavgw_xmm_xmm_xmmm128, INVALID, INVALID],
        Lanewise::Equal => [VEX_Vpcmpeqb_xmm_xmm_xmmm128, VEX_Vpcmpeqw_xmm_xmm_xmmm128, VEX_Vpcmpeqd_xmm_xmm_xmmm128, VEX_Vpcmpeqq_xmm_xmm_xmmm128],
        Lanewise::Greater => [VEX_Vpcmpgtb_xmm_xmm_xmmm128, VEX_Vpcmpgtw_xmm_xmm_xmmm128, VEX_Vpcmpgtd_xmm_xmm_xmmm128, VEX_Vpcmpgtq_xmm_xmm_xmmm128],
        Lanewise::And => [VEX_Vpand_xmm_xmm_xmmm128; 4],
        Lanewise::AndNot => [VEX_Vpandn_xmm_xmm_xmmm128; 4],
        Lanewise::Or => [VEX_Vpor_xmm_xmm_xmmm128; 4],
        Lanewise::Xor => [VEX_Vpxor_xmm_xmm_xmmm128; 4],
    })
}

#[rustfmt::skip]
fn shift(direction: Binary, width: Width, is_constant: bool) -> Code {
    by_width(width, match (direction, is_constant) {
        (Binary::ShiftLeft, true) => [INVALID, VEX_Vpsllw_xmm_xmm_imm8, VEX_Vpslld_xmm_xmm_imm8, VEX_Vpsllq_xmm_xmm_imm8],
        (Binary::ShiftLeft, false) => [INVALID, VEX_Vpsllw_xmm_xmm_xmmm128, VEX_Vpslld_xmm_xmm_xmmm128, VEX_Vpsllq_xmm_xmm_xmmm128],
        (Binary::ShiftRight, true) => [INVALID, VEX_Vpsrlw_xmm_xmm_imm8, VEX_Vpsrld_xmm_xmm_imm8, VEX_Vpsrlq_xmm_xmm_imm8],
        (Binary::ShiftRight, false) => [INVALID, VEX_Vpsrlw_xmm_xmm_xmmm128, VEX_Vpsrld_xmm_xmm_xmmm128, VEX_Vpsrlq_xmm_xmm_xmmm128],
        (_, true) => [INVALID, VEX_Vpsraw_xmm_xmm_imm8, VEX_Vpsrad_xmm_xmm_imm8, INVALID],
        (_, false) => [INVALID, VEX_Vpsraw_xmm_xmm_xmmm128, VEX_Vpsrad_xmm_xmm_xmmm128, INVALID],
    })
}

fn widen(width: Width, signed: bool) -> Code {
    let zeros = [VEX_Vpmovzxbw_xmm_xmmm64, VEX_Vpmovzxwd_xmm_xmmm64, VEX_Vpmovzxdq_xmm_xmmm64, INVALID];
    let signs = [VEX_Vpmovsxbw_xmm_xmmm64, VEX_Vpmovsxwd_xmm_xmmm64, VEX_Vpmovsxdq_xmm_xmmm64, INVALID];
    by_width(width, if signed { signs } else { zeros })
}

/// The instruction that interleaves two vectors as `indices` says, if one does.
#[rustfmt::skip]
fn interleave(indices: [u8; 16]) -> Option<Code> {
    let low = [VEX_Vpunpcklbw_xmm_xmm_xmmm128, VEX_Vpunpcklwd_xmm_xmm_xmmm128, VEX_Vpunpckldq_xmm_xmm_xmmm128, VEX_Vpunpcklqdq_xmm_xmm_xmmm128];
    let high = [VEX_Vpunpckhbw_xmm_xmm_xmmm128, VEX_Vpunpckhwd_xmm_xmm_xmmm128, VEX_Vpunpckhdq_xmm_xmm_xmmm128, VEX_Vpunpckhqdq_xmm_xmm_xmmm128];
    let pattern = |start: u8, size: u8| (0..16).map(move |byte| byte / size % 2 * 16 + start + byte / (2 * size) * size + byte % size);
    let mut candidates = [(0, low), (8, high)].into_iter().flat_map(|(start, codes)| [1, 2, 4, 8].into_iter().zip(codes).map(move |(size, code)| (start, size, code)));
    candidates.find(|&(start, size, _)| pattern(start, size).eq(indices)).map(|(.., code)| code)
}

/// The indices of 32-bit lanes, if only whole ones are moved.
fn as_lanes(indices: [u8; 16]) -> Option<[u8; 4]> {
    let lanes = [0, 4, 8, 12].map(|byte| indices[byte] / 4);
    (0..16).all(|byte| indices[byte] == lanes[byte / 4] * 4 + byte as u8 % 4).then_some(lanes)
}

impl X86_64 {
    pub(super) fn compute_vector(
        &mut self,
        kind: Kind,
        result: Location,
        operands: Operands,
        constants: &mut Constants,
    ) {
        let [first, second, ..] = operands;
        let to = xmm(vector_target(result));
        match kind {
            Kind::VectorField(offset) => return self.copy_vector(result, Location::Memory(offset)),
            Kind::LoadVector(place) => {
                let memory = self.guest_memory(place, first);
                let code = match place.size {
                    4 => VEX_Vmovss_xmm_m32,
                    8 => VEX_Vmovsd_xmm_m64,
                    _ => VEX_Vmovups_xmm_xmmm128,
                };
                self.emit(code, &[to, memory]);
            }
            Kind::VectorFrom => {
                let source = self.operand(first, Qword, RAX);
                self.emit(VEX_Vmovq_xmm_rm64, &[to, source]);
            }
            Kind::Lanewise(operation, width) => self.combine(lanewise(operation, width), result, first, second, None),
            Kind::MultiplyLong { signed } => {
                self.emit(widen(Dword, false), &[xmm(SPARE), vector_operand(first)]);
                self.emit(widen(Dword, false), &[xmm(RESULT), vector_operand(second)]);
                self.emit(
                    if signed { VEX_Vpmuldq_xmm_xmm_xmmm128 } else { VEX_Vpmuludq_xmm_xmm_xmmm128 },
                    &[to, xmm(SPARE), xmm(RESULT)],
                );
            }
            Kind::ShiftLanes(direction, width) => {
                let value = self.in_vector(first, SPARE);
                let number = immediate(second, Byte);
                if number.is_none() {
                    let count = self.operand(second, Dword, RAX);
                    self.emit(VEX_Vmovd_xmm_rm32, &[xmm(RESULT), count]);
                }
                self.emit(shift(direction, width, number.is_some()), &[to, value, number.unwrap_or(xmm(RESULT))]);
            }
            Kind::Shuffle(indices) => self.shuffle(indices, result, first, second, constants),
            Kind::Swizzle => {
                // `pshufb` gives zero where an index has its top bit set, which this does to all above 15.
                let indices = Location::Vector(RESULT);
                self.combine(
                    lanewise(Lanewise::AddSaturating, Byte),
                    indices,
                    second,
                    constants.place([0x70; 16]),
                    None,
                );
                self.combine(VEX_Vpshufb_xmm_xmm_xmmm128, result, first, indices, None);
            }
            Kind::Widen { width, signed } => self.emit(widen(width, signed), &[to, vector_operand(first)]),
            Kind::Narrow { width, signed } => {
                let code = match (width, signed) {
                    (Word, true) => VEX_Vpacksswb_xmm_xmm_xmmm128,
                    (Word, false) => VEX_Vpackuswb_xmm_xmm_xmmm128,
                    (_, true) => VEX_Vpackssdw_xmm_xmm_xmmm128,
                    (_, false) => VEX_Vpackusdw_xmm_xmm_xmmm128,
                };
                self.combine(code, result, first, second, None);
            }
            Kind::WithLane(width, lane) => {
                let codes = [
                    VEX_Vpinsrb_xmm_xmm_r32m8_imm8,
                    VEX_Vpinsrw_xmm_xmm_r32m16_imm8,
                    VEX_Vpinsrd_xmm_xmm_rm32_imm8,
                    VEX_Vpinsrq_xmm_xmm_rm64_imm8,
                ];
                let vector = self.in_vector(first, SPARE);
                let value = self.operand(second, width.max(Dword), RAX);
                self.emit(by_width(width, codes), &[to, vector, value, Immediate(lane.into())]);
            }
            Kind::Float { operation, width, is_scalar } => self.float(operation, width, is_scalar, result, operands),
            Kind::FloatFromInteger { from, width } => {
                // Any other register would make this wait for whatever last wrote to it.
                let rest = if operands[3] == Location::Absent { constants.place([0; 16]) } else { operands[3] };
                let rest = self.in_vector(rest, SPARE);
                let source = gpr(self.in_register(first, RAX), from);
                let to_single = by_size(from, VEX_Vcvtsi2ss_xmm_xmm_rm32, VEX_Vcvtsi2ss_xmm_xmm_rm64);
                let to_double = by_size(from, VEX_Vcvtsi2sd_xmm_xmm_rm32, VEX_Vcvtsi2sd_xmm_xmm_rm64);
                self.emit(by_size(width, to_single, to_double), &[to, rest, source]);
            }
            _ => unreachable!("{kind:?} gives no vector"),
        }
        self.copy_vector(result, Location::Vector(vector_target(result)));
    }

    /// Emits an instruction of two vectors and perhaps an immediate, into the register for `result`.
    pub(super) fn combine(
        &mut self,
        code: Code,
        result: Location,
        left: Location,
        right: Location,
        number: Option<u8>,
    ) {
        let operands = [
            xmm(vector_target(result)),
            self.in_vector(left, SPARE),
            vector_operand(right),
            Immediate(number.unwrap_or(0).into()),
        ];
        self.emit(code, &operands[..3 + usize::from(number.is_some())]);
    }

    fn shuffle(
        &mut self,
        indices: [u8; 16],
        result: Location,
        first: Location,
        second: Location,
        constants: &mut Constants,
    ) {
        let to = xmm(vector_target(result));
        let has_two = second != Location::Absent;
        let two_bits_each = |lanes: [u8; 4]| (0..4).map(|lane| (lanes[lane] % 4) << (2 * lane)).sum::<u8>();
        let lanes = as_lanes(indices);
        let from_second = lanes.map(|lanes| lanes.map(|lane| lane >= 4));
        let mut picks =
            |source: u8| constants.place(indices.map(|index| if index / 16 == source { index % 16 } else { 0x80 }));
        match (lanes, from_second, interleave(indices)) {
            (Some(lanes), Some([false, false, false, false]), _) => {
                self.emit(
                    VEX_Vpshufd_xmm_xmmm128_imm8,
                    &[to, vector_operand(first), Immediate(two_bits_each(lanes).into())],
                );
            }
            _ if !has_two => self.combine(VEX_Vpshufb_xmm_xmm_xmmm128, result, first, picks(0), None),
            (.., Some(code)) => self.combine(code, result, first, second, None),
            (Some(lanes), ..) if lanes.map(|lane| lane % 4) == [0, 1, 2, 3] => {
                let mask = (0..4).map(|lane| (lanes[lane] / 4) << lane).sum();
                self.combine(VEX_Vpblendd_xmm_xmm_xmmm128_imm8, result, first, second, Some(mask));
            }
            (Some(lanes), Some([a, b, c, d]), _) if a == b && c == d => {
                let [low, high] = [a, c].map(|is_second| if is_second { second } else { first });
                self.combine(VEX_Vshufps_xmm_xmm_xmmm128_imm8, result, low, high, Some(two_bits_each(lanes)));
            }
            _ if (indices[0]..indices[0] + 16).eq(indices) => {
                self.combine(VEX_Vpalignr_xmm_xmm_xmmm128_imm8, result, second, first, Some(indices[0]));
            }
            _ => {
                let parts = [RESULT, SPARE].map(Location::Vector);
                self.combine(VEX_Vpshufb_xmm_xmm_xmmm128, parts[0], first, picks(0), None);
                self.combine(VEX_Vpshufb_xmm_xmm_xmmm128, parts[1], second, picks(1), None);
                self.combine(lanewise(Lanewise::Or, Byte), result, parts[0], parts[1], None);
            }
        }
    }
}
