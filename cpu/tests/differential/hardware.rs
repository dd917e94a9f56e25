//! The interpreter against the host's real processor.

use std::collections::BTreeMap;
use std::fmt::Write;

use iced_x86::Instruction;
use mini64_cpu::Engine;

use crate::case::State;
use crate::defined::{is_estimate, is_outside_domain, is_transcendental, keep_defined, stack_register};
use crate::emulated::Emulated;
use crate::encodings::{self, cannot_run_natively};
use crate::native::Native;
use crate::single::{FORMS, STATES_PER_FORM, cases, describe, fingerprint, report};

#[test]
fn results_match_the_host_processor() {
    let Some(mut native) = Native::new() else {
        return eprintln!("skipped: the host's processor lacks part of x86-64-v3");
    };
    let mut reference = Emulated::new(Engine::Reference);
    let (mut failures, mut record, mut count) = (BTreeMap::new(), String::new(), 0);
    for (code, instances) in cases(crate::rounds()).filter(|(code, _)| !cannot_run_natively(*code)) {
        let mut results = Vec::new();
        for (encoded, states) in instances {
            native.load(&encoded.bytes);
            reference.load(&encoded.bytes);
            for before in states {
                let (theirs, ours) = (native.run(before.clone()), reference.run(before.clone()));
                let instruction = &encoded.instruction;
                let [expected, found] =
                    [&theirs, &ours].map(|result| keep_defined(instruction, &before, result.clone()));
                if found != expected || !is_close(instruction, &before, &ours.0, &theirs.0) {
                    let (found, expected) = if found != expected { (&found, &expected) } else { (&ours, &theirs) };
                    failures.entry(code).or_insert_with(|| describe(&encoded, &before, found, expected));
                }
                results.push(expected);
            }
        }
        count += results.len();
        writeln!(record, "{}", fingerprint(code, results.into_iter().take((FORMS * STATES_PER_FORM) as usize)))
            .unwrap();
    }
    println!("{count} cases of {} encodings, out of {}", record.lines().count(), encodings::all().count());
    if std::env::var_os("MINI64_RECORD").is_some() {
        std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/differential/recorded.txt"), record).unwrap();
    }
    report(&failures);
}

/// Whether approximate results are as close as the manuals promise.
fn is_close(instruction: &Instruction, before: &State, ours: &State, theirs: &State) -> bool {
    if is_estimate(instruction) {
        let lanes =
            |state: &State| bytemuck::cast::<_, [u32; 8]>(state.registers.vector[instruction.op0_register().number()]);
        // An error of 1.5 / 2^12 is 6144 units in the last place. Around the smallest normal, either may give zero.
        let is_tiny = |bits: u32| bits & 0x7fff_ffff < 0x0080_2000;
        lanes(ours).into_iter().zip(lanes(theirs)).all(|(a, b)| a.abs_diff(b) <= 6144 || is_tiny(a) && is_tiny(b))
    } else if is_outside_domain(instruction, before) {
        true
    } else if is_transcendental(instruction) {
        // Without the integer bit, neighbouring floats are neighbouring integers.
        let rank = |state: &State, depth: usize| {
            let bits = stack_register(state, depth);
            bits >> 64 << 63 | bits & (u128::MAX >> 65)
        };
        (0..2).all(|depth| rank(ours, depth).abs_diff(rank(theirs, depth)) <= 2)
    } else {
        true
    }
}
