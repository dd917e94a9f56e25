//! Runs of floating-point operations, each feeding the next. Compiled code checks only the first operands of such a run,
//! so these start at the edges of what it lets through, and drift from there towards overflow and underflow.

use iced_x86::code_asm::*;
use mini64_cpu::Engine;

use crate::case::{CODE, State};
use crate::emulated::Emulated;
use crate::random::Random;

const PROGRAMS: u64 = 2000;
/// Too few for the JIT to give up its expectations.
const STATES: usize = 24;
/// Enough for it to expect extreme numbers instead.
const MANY_STATES: usize = 600;
const REGISTERS: [AsmRegisterXmm; 4] = [xmm0, xmm1, xmm2, xmm3];

fn program(is_double: bool, random: &mut Random) -> Result<Vec<u8>, IcedError> {
    let mut a = CodeAssembler::new(64)?;
    let is_mostly_packed = random.one_in(2);
    for _ in 0..2 + random.below(10) {
        let [x, y, z] = [(); 3].map(|()| random.pick(&REGISTERS));
        let shape = (is_double != random.one_in(40), is_mostly_packed != random.one_in(8));
        macro_rules! shaped {
            ($ss:ident $ps:ident $sd:ident $pd:ident: $($operand:ident)*) => {
                match shape {
                    (false, false) => a.$ss($($operand),*),
                    (false, true) => a.$ps($($operand),*),
                    (true, false) => a.$sd($($operand),*),
                    (true, true) => a.$pd($($operand),*),
                }
            };
        }
        match random.below(16) {
            0..4 => shaped!(mulss mulps mulsd mulpd: x y),
            4..6 => shaped!(divss divps divsd divpd: x y),
            6 => shaped!(addss addps addsd addpd: x y),
            7..9 => shaped!(subss subps subsd subpd: x y),
            9 => shaped!(sqrtss sqrtps sqrtsd sqrtpd: x y),
            10 => shaped!(vfmsub231ss vfmsub231ps vfmsub231sd vfmsub231pd: x y z),
            11 => shaped!(minss maxps maxsd minpd: x y),
            12 => shaped!(unpcklps movhlps unpcklpd unpckhpd: x y),
            13 => a.palignr(x, y, random.pick(&[2, 4, 8])),
            14 => shaped!(cvtsi2ss cvtsi2ss cvtsi2sd cvtsi2sd: x rdx),
            _ => shaped!(ucomiss comiss ucomisd comisd: x y)
                .and_then(|()| a.db(&[0x0f, 0x90 + random.below(16) as u8, 0xc0])),
        }?;
    }
    a.assemble(CODE)
}

/// Lanes whose exponents are near a quarter of the way from the middle to either end.
fn vector(is_double: bool, is_small: bool, random: &mut Random) -> u128 {
    let (bits, fraction_bits, bias) = if is_double { (64, 52, 1023) } else { (32, 23, 127) };
    let reach: u64 = (bias + 1) / 4;
    let edge = if is_small != random.one_in(5) { bias + 1 - reach } else { bias + reach };
    let lane = |random: &mut Random| {
        let exponent = if random.one_in(100) { edge - 1 + random.below(3) } else { edge };
        let fraction = random.pick(&[0, 1, u64::MAX, 0x5555_5555_5555_5555]) & ((1 << fraction_bits) - 1);
        let magnitude = if random.one_in(30) { 0 } else { exponent << fraction_bits | fraction };
        u128::from(u64::from(random.one_in(12)) << (bits - 1) | magnitude)
    };
    let first = lane(random);
    (0..128 / bits).map(|index| if random.one_in(2) { first } else { lane(random) } << (index * bits)).sum()
}

#[test]
fn the_tiers_agree_as_numbers_leave_the_usual_range() {
    const DEFAULT_AND_INEXACT: u32 = 0x1fa0;
    const OVERFLOW_OR_UNDERFLOW: u32 = 0x18;
    let mut machines = [Engine::Reference, Engine::Jit].map(Emulated::new);
    let mut out_of_range = 0;
    for seed in 0..PROGRAMS * crate::rounds() {
        let (mut random, is_double) = (Random(seed), seed % 2 == 0);
        let code = program(is_double, &mut random).unwrap();
        machines.iter_mut().for_each(|machine| machine.load(&code));
        let mut before = State::random(&mut random, 0);
        before.registers.mxcsr = DEFAULT_AND_INEXACT;
        for state in 0..if seed % 20 < 2 { MANY_STATES } else { STATES } {
            before.registers.vector[..REGISTERS.len()]
                .fill_with(|| [vector(is_double, state % 2 == 0, &mut random), 0]);
            let [(expected, _), (found, _)] = machines.each_mut().map(|machine| machine.run(before.clone()));
            assert!(found == expected, "seed {seed}\n{}", found.differences(&expected, &before));
            out_of_range += u64::from(expected.registers.mxcsr & OVERFLOW_OR_UNDERFLOW != 0);
        }
    }
    assert!(out_of_range > PROGRAMS, "too few runs leave the range to test much");
    machines[1].assert_translated(15);
}
