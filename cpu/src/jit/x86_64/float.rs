//! Floating-point instructions, and the guards that make them safe.

use iced_x86::Code::{self, *};

use super::operands::Operand::Immediate;
use super::operands::{by_size, gpr, indexed, vector_operand, vector_target, xmm};
use super::{RAX, RESULT, SPARE, X86_64};
use crate::jit::backend::{Location, Operands};
use crate::jit::ir::{FloatOperation, Kind};
use crate::jit::sites::SiteId;
use crate::x86::ops::Width::{self, Dword, Qword};
use crate::x86::ops::{Binary, Comparison, Condition};

/// The instructions for packed singles, packed doubles, one single and one double.
#[rustfmt::skip]
fn codes(operation: FloatOperation) -> [Code; 4] {
    use FloatOperation::*;
    match operation {
        Add => [VEX_Vaddps_xmm_xmm_xmmm128, VEX_Vaddpd_xmm_xmm_xmmm128, VEX_Vaddss_xmm_xmm_xmmm32, VEX_Vaddsd_xmm_xmm_xmmm64],
        Subtract => [VEX_Vsubps_xmm_xmm_xmmm128, VEX_Vsubpd_xmm_xmm_xmmm128, VEX_Vsubss_xmm_xmm_xmmm32, VEX_Vsubsd_xmm_xmm_xmmm64],
        Multiply => [VEX_Vmulps_xmm_xmm_xmmm128, VEX_Vmulpd_xmm_xmm_xmmm128, VEX_Vmulss_xmm_xmm_xmmm32, VEX_Vmulsd_xmm_xmm_xmmm64],
        Divide => [VEX_Vdivps_xmm_xmm_xmmm128, VEX_Vdivpd_xmm_xmm_xmmm128, VEX_Vdivss_xmm_xmm_xmmm32, VEX_Vdivsd_xmm_xmm_xmmm64],
        SquareRoot => [VEX_Vsqrtps_xmm_xmmm128, VEX_Vsqrtpd_xmm_xmmm128, VEX_Vsqrtss_xmm_xmm_xmmm32, VEX_Vsqrtsd_xmm_xmm_xmmm64],
        MultiplyAdd => [VEX_Vfmadd231ps_xmm_xmm_xmmm128, VEX_Vfmadd231pd_xmm_xmm_xmmm128, VEX_Vfmadd231ss_xmm_xmm_xmmm32, VEX_Vfmadd231sd_xmm_xmm_xmmm64],
        Minimum => [VEX_Vminps_xmm_xmm_xmmm128, VEX_Vminpd_xmm_xmm_xmmm128, VEX_Vminss_xmm_xmm_xmmm32, VEX_Vminsd_xmm_xmm_xmmm64],
        Maximum => [VEX_Vmaxps_xmm_xmm_xmmm128, VEX_Vmaxpd_xmm_xmm_xmmm128, VEX_Vmaxss_xmm_xmm_xmmm32, VEX_Vmaxsd_xmm_xmm_xmmm64],
        Compare(_) => [VEX_Vcmpps_xmm_xmm_xmmm128_imm8, VEX_Vcmppd_xmm_xmm_xmmm128_imm8, VEX_Vcmpss_xmm_xmm_xmmm32_imm8, VEX_Vcmpsd_xmm_xmm_xmmm64_imm8],
        Round(_) => [VEX_Vroundps_xmm_xmmm128_imm8, VEX_Vroundpd_xmm_xmmm128_imm8, VEX_Vroundss_xmm_xmm_xmmm32_imm8, VEX_Vroundsd_xmm_xmm_xmmm64_imm8],
        Convert => [VEX_Vcvtpd2ps_xmm_xmmm128, VEX_Vcvtps2pd_xmm_xmmm64, VEX_Vcvtsd2ss_xmm_xmm_xmmm64, VEX_Vcvtss2sd_xmm_xmm_xmmm32],
        FromIntegers => [VEX_Vcvtdq2ps_xmm_xmmm128, VEX_Vcvtdq2pd_xmm_xmmm64, INVALID, INVALID],
        ToIntegers => [VEX_Vcvttps2dq_xmm_xmmm128, VEX_Vcvttpd2dq_xmm_xmmm128, INVALID, INVALID],
    }
}

impl X86_64 {
    /// Leaves the result in the register for `result`.
    pub(super) fn float(
        &mut self,
        operation: FloatOperation,
        width: Width,
        is_scalar: bool,
        result: Location,
        operands: Operands,
    ) {
        let [first, second, third, rest] = operands;
        let code = codes(operation)[2 * usize::from(is_scalar) + usize::from(width == Qword)];
        let number = match operation {
            FloatOperation::Compare(Comparison::Equal) => Some(0),
            FloatOperation::Compare(Comparison::Below) => Some(1),
            FloatOperation::Compare(_) => Some(2),
            FloatOperation::Round(mode) => Some(mode as u8),
            _ => None,
        };
        if second == Location::Absent && is_scalar {
            return self.combine(code, result, if rest == Location::Absent { first } else { rest }, first, number);
        }
        if second == Location::Absent {
            let operands = [xmm(vector_target(result)), vector_operand(first), Immediate(number.unwrap_or(0).into())];
            return self.emit(code, &operands[..2 + usize::from(number.is_some())]);
        }
        // A scalar instruction takes the other lanes from its first source, or from the sum that it adds to.
        let is_fused = third != Location::Absent;
        let has_right_lanes = rest == Location::Absent || rest == if is_fused { third } else { first };
        let made_in = if has_right_lanes && (!is_fused || third == result) { vector_target(result) } else { RESULT };
        let made_in = Location::Vector(made_in);
        if is_fused {
            self.copy_vector(made_in, third);
        }
        self.combine(code, made_in, first, second, number);
        if has_right_lanes {
            self.copy_vector(Location::Vector(vector_target(result)), made_in);
        } else {
            let rest = self.in_vector(rest, SPARE);
            self.emit(
                by_size(width, VEX_Vmovss_xmm_xmm_xmm, VEX_Vmovsd_xmm_xmm_xmm),
                &[xmm(vector_target(result)), rest, xmm(RESULT)],
            );
        }
    }

    pub(super) fn guard_exponent(&mut self, kind: Kind, float: Location, site: SiteId) {
        let Kind::GuardFloat { width, lowest, highest, allows_zero, .. } = kind else {
            unreachable!("{kind:?} is no guard")
        };
        let rax = Location::Register(RAX);
        let operands = [float, Location::Absent, Location::Absent, Location::Absent];
        // Doubling the top 32 bits drops the sign, and leaves the exponent at the top.
        let shift = if width == Qword { 21 } else { 24 };
        self.compute_integer(Kind::Lane(Dword, u8::from(width == Qword)), rax, operands);
        self.emit(
            Lea_r32_m,
            &[gpr(RAX, Dword), indexed(Some(RAX), Some(RAX), 0, (i32::from(lowest) << shift).wrapping_neg())],
        );
        self.compare_integers(Dword, rax, Location::Constant(u64::from(highest + 1 - lowest) << shift));
        self.jump_to_cold(Condition::AboveOrEqual);
        self.in_cold(|this, continuation| {
            if allows_zero {
                this.compute_integer(Kind::Lane(width, 0), rax, operands);
                this.binary(Binary::Add, width, rax, rax, rax);
                this.jump_if(Condition::Equal, continuation);
            }
            this.call_runtime(site);
        });
    }
}
