//! The x87: a stack of eight 80-bit registers.

mod arithmetic;
mod control;
mod transfer;
mod work;

use self::arithmetic::{Operation::*, Ordered};
use self::work::Storage::{Decimal, Float, Integer};
use super::{Rare, Tier, rare_meanings};
use crate::x86::Cpu;
use crate::x86::float::transcendental::{self as constants, LN_2, LOG2_10, LOG2_E, LOG10_2};
use crate::x86::float::{Number, Rounding, Unit};
use crate::x86::instruction::{Instruction, Mnemonic};
use crate::x86::ops::{Condition, Step};
use crate::{Fault, Stop};

/// An unmasked exception is not raised by its own instruction, but by the next one that waits for it.
#[inline(always)]
fn wait(cpu: &mut impl Cpu, _: &Instruction) -> Step {
    if cpu.registers().x87.has_pending_exception() { cpu.fault(Fault::X87Float) } else { Ok(()) }
}

/// Runs an MMX instruction, which takes over the whole stack.
pub fn in_mmx_mode<C: Cpu>(cpu: &mut C, i: &Instruction, apply: fn(&mut C, &Instruction) -> Step) -> Step {
    wait(cpu, i)?;
    let step = apply(cpu, i);
    if step.is_ok() || cpu.stopped() == Some(&Stop::Fault(Fault::SimdFloat)) {
        (cpu.registers().x87.top, cpu.registers().x87.occupied) = (0, 0xff);
    }
    step
}

// Rows end with the number of values that the instruction pops.
rare_meanings! { look_up(i):
    Fld => transfer::load(Float);
    Fild => transfer::load(Integer);
    Fbld => transfer::load(Decimal);
    Fldz => transfer::load_constant(Number::ZERO);
    Fld1 => transfer::load_constant(Number::ONE);
    Fldpi => transfer::load_constant(constants::PI);
    Fldl2t => transfer::load_constant(LOG2_10);
    Fldl2e => transfer::load_constant(LOG2_E);
    Fldlg2 => transfer::load_constant(LOG10_2);
    Fldln2 => transfer::load_constant(LN_2);
    Fst => transfer::store(Float, None, 0);
    Fstpnce => transfer::store_unless_empty;
    Fstp => transfer::store(Float, None, 1);
    Fist => transfer::store(Integer, None, 0);
    Fistp => transfer::store(Integer, None, 1);
    Fisttp => transfer::store(Integer, Some(Rounding::TowardZero), 1);
    Fbstp => transfer::store(Decimal, None, 1);
    Fxch => transfer::exchange;
    Fcmovb => transfer::copy_if(Condition::Below);
    Fcmove => transfer::copy_if(Condition::Equal);
    Fcmovbe => transfer::copy_if(Condition::BelowOrEqual);
    Fcmovu => transfer::copy_if(Condition::Parity);
    Fcmovnb => transfer::copy_if(Condition::AboveOrEqual);
    Fcmovne => transfer::copy_if(Condition::NotEqual);
    Fcmovnbe => transfer::copy_if(Condition::Above);
    Fcmovnu => transfer::copy_if(Condition::NoParity);
    Fchs => transfer::change_sign(|negative| !negative);
    Fabs => transfer::change_sign(|_| false);

    Fadd => arithmetic::combine(Add, Float, 0);
    Faddp => arithmetic::combine(Add, Float, 1);
    Fiadd => arithmetic::combine(Add, Integer, 0);
    Fsub => arithmetic::combine(Subtract, Float, 0);
    Fsubp => arithmetic::combine(Subtract, Float, 1);
    Fisub => arithmetic::combine(Subtract, Integer, 0);
    Fsubr => arithmetic::combine(SubtractFrom, Float, 0);
    Fsubrp => arithmetic::combine(SubtractFrom, Float, 1);
    Fisubr => arithmetic::combine(SubtractFrom, Integer, 0);
    Fmul => arithmetic::combine(Multiply, Float, 0);
    Fmulp => arithmetic::combine(Multiply, Float, 1);
    Fimul => arithmetic::combine(Multiply, Integer, 0);
    Fdiv => arithmetic::combine(Divide, Float, 0);
    Fdivp => arithmetic::combine(Divide, Float, 1);
    Fidiv => arithmetic::combine(Divide, Integer, 0);
    Fdivr => arithmetic::combine(DivideInto, Float, 0);
    Fdivrp => arithmetic::combine(DivideInto, Float, 1);
    Fidivr => arithmetic::combine(DivideInto, Integer, 0);
    Fsqrt => arithmetic::square_root;
    Frndint => arithmetic::replace_top(|unit, x, _| unit.operate([x], |unit| unit.round_to_integer(x)), 1);
    Fscale => arithmetic::replace_top(Unit::scale, 2);
    F2xm1 => arithmetic::replace_top(|unit, x, _| unit.power_of_two_minus_one(x), 1);
    Fyl2x => arithmetic::merge_top(Unit::scaled_logarithm);
    Fyl2xp1 => arithmetic::merge_top(Unit::scaled_logarithm_of_successor);
    Fpatan => arithmetic::merge_top(Unit::angle);
    Fsin => arithmetic::trigonometry(|unit, x| (unit.sine(x), None));
    Fcos => arithmetic::trigonometry(|unit, x| (unit.cosine(x), None));
    Fsincos => arithmetic::trigonometry(|unit, x| (unit.sine(x), Some(unit.cosine(x))));
    Fptan => arithmetic::trigonometry(arithmetic::tangent_and_one);
    Fxtract => arithmetic::split;
    Fprem => arithmetic::remainder(false);
    Fprem1 => arithmetic::remainder(true);

    Fcom | Ftst => arithmetic::compare(Ordered::Strictly, Float, 0);
    Fcomp => arithmetic::compare(Ordered::Strictly, Float, 1);
    Fcompp => arithmetic::compare(Ordered::Strictly, Float, 2);
    Ficom => arithmetic::compare(Ordered::Strictly, Integer, 0);
    Ficomp => arithmetic::compare(Ordered::Strictly, Integer, 1);
    Fucom => arithmetic::compare(Ordered::Quietly, Float, 0);
    Fucomp => arithmetic::compare(Ordered::Quietly, Float, 1);
    Fucompp => arithmetic::compare(Ordered::Quietly, Float, 2);
    Fcomi => arithmetic::compare_into_flags(Ordered::Strictly, 0);
    Fcomip => arithmetic::compare_into_flags(Ordered::Strictly, 1);
    Fucomi => arithmetic::compare_into_flags(Ordered::Quietly, 0);
    Fucomip => arithmetic::compare_into_flags(Ordered::Quietly, 1);
    Fxam => control::examine;

    Ffree => control::free(0);
    Ffreep => control::free(1);
    Fincstp => control::turn(1);
    Fdecstp => control::turn(7);
    Emms => control::empty;
    Wait | Fnop => wait;
    Fneni | Fndisi | Fnsetpm => control::ignore;
    Fninit => control::reset;
    Fnclex => control::clear_exceptions;
    Fldcw => control::load_control_word;
    Fnstcw => control::store_control_word;
    Fnstsw => control::store_status_word;
    Fnstenv | Fnsave => control::save;
    Fldenv | Frstor => control::restore;
}
