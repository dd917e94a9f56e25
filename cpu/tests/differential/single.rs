//! Each encoding on its own, with many operands.

use std::collections::BTreeMap;
use std::fmt::Write;

use iced_x86::{Code, Mnemonic};
use mini64_cpu::Engine;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::case::{Ending, State};
use crate::defined::keep_defined;
use crate::emulated::Emulated;
use crate::encodings::{self, Encoded, cannot_run_natively, needs_segments};
use crate::random::Random;

const FORMS: u64 = 6;
const STATES_PER_FORM: u64 = 24;
const RECORDED: &str = include_str!("recorded.txt");

/// The encodings to test, with the first `rounds` of their seeded instances and states.
fn cases(rounds: u64) -> impl Iterator<Item = (Code, Vec<(Encoded, Vec<State>)>)> {
    let only = std::env::var("MINI64_ONLY").unwrap_or_default();
    encodings::all().filter(move |&code| !needs_segments(code) && format!("{code:?}").contains(&only)).map(
        move |code| {
            let mut random = Random(xxh3_64(format!("{code:?}").as_bytes()));
            let instances = (0..FORMS * rounds).filter_map(|form| {
                let encoded = encodings::encode(code, form % 2 == 1, &mut random)?;
                let states = (0..STATES_PER_FORM).map(|_| State::suiting(&encoded.instruction, &mut random)).collect();
                Some((encoded, states))
            });
            (code, instances.collect())
        },
    )
}

fn describe(encoded: &Encoded, before: &State, found: &(State, Ending), expected: &(State, Ending)) -> String {
    let Encoded { instruction, bytes } = encoded;
    let image = before.registers.extended_state();
    let operand = before.address(instruction);
    let differences = found.0.differences(&expected.0, before);
    format!(
        "{:?} `{instruction}` {bytes:02x?} at {operand:x?}, mxcsr {:#x}, x87 {:02x?}: {:x?}, expected {:x?}\n{differences}",
        instruction.code(),
        before.registers.mxcsr,
        &image[..5],
        found.1,
        expected.1
    )
}

/// Fails with the first difference of each encoding that has one.
fn report(failures: &BTreeMap<Code, String>) {
    assert!(
        failures.is_empty(),
        "{} encodings differ:\n{}",
        failures.len(),
        failures.values().cloned().collect::<String>()
    );
}

/// A line of `recorded.txt`: a hash of the defined part of all results.
fn fingerprint(code: Code, results: impl Iterator<Item = (State, Ending)>) -> String {
    let mut hash = Xxh3::new();
    for (state, ending) in results {
        [state.registers.to_bytes(), state.data, format!("{ending:?}").into()]
            .iter()
            .for_each(|bytes| hash.update(bytes));
    }
    format!("{code:?} {:08x}", hash.digest() as u32)
}

#[test]
fn every_encoding_is_implemented_and_the_tiers_agree() {
    let [mut interpreter, mut jit] = [Engine::Interpreter, Engine::Jit].map(Emulated::new);
    let mut failures = BTreeMap::new();
    for (code, instances) in cases(crate::rounds()) {
        let mut has_run = matches!(code.mnemonic(), Mnemonic::Ud0 | Mnemonic::Ud1 | Mnemonic::Ud2);
        for (encoded, states) in instances {
            interpreter.load(&encoded.bytes);
            jit.load(&encoded.bytes);
            for before in states {
                let (expected, found) = (interpreter.run(before.clone()), jit.run(before.clone()));
                has_run |= expected.1 != Ending::Illegal;
                if found != expected {
                    failures.entry(code).or_insert_with(|| describe(&encoded, &before, &found, &expected));
                }
            }
        }
        if !has_run {
            failures.insert(code, format!("{code:?} is not implemented\n"));
        }
    }
    report(&failures);
}

#[test]
fn results_match_those_recorded_from_a_real_processor() {
    let mut interpreter = Emulated::new(Engine::Interpreter);
    let mut failures = BTreeMap::new();
    for (code, instances) in cases(1).filter(|(code, _)| !cannot_run_natively(*code)) {
        let results = instances.into_iter().flat_map(|(encoded, states)| {
            interpreter.load(&encoded.bytes);
            let run = |before: State| keep_defined(&encoded.instruction, &before, interpreter.run(before.clone()));
            states.into_iter().map(run).collect::<Vec<_>>()
        });
        let line = fingerprint(code, results);
        if !RECORDED.lines().any(|recorded| recorded == line) {
            failures.insert(code, line + "\n");
        }
    }
    report(&failures);
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn results_match_the_host_processor() {
    let Some(mut native) = crate::native::Native::new() else {
        return eprintln!("skipped: the host's processor lacks part of x86-64-v3");
    };
    let mut interpreter = Emulated::new(Engine::Interpreter);
    let (mut failures, mut record, mut count) = (BTreeMap::new(), String::new(), 0);
    for (code, instances) in cases(crate::rounds()).filter(|(code, _)| !cannot_run_natively(*code)) {
        let mut results = Vec::new();
        for (encoded, states) in instances {
            native.load(&encoded.bytes);
            interpreter.load(&encoded.bytes);
            for before in states {
                let (theirs, ours) = (native.run(before.clone()), interpreter.run(before.clone()));
                let instruction = &encoded.instruction;
                let [expected, found] =
                    [&theirs, &ours].map(|result| keep_defined(instruction, &before, result.clone()));
                if found != expected || !crate::defined::is_close(instruction, &before, &ours.0, &theirs.0) {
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
