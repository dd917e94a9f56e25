//! Each encoding on its own, with many operands.

use std::collections::BTreeMap;

use iced_x86::{Code, FlowControl, Mnemonic};
use mini64_cpu::Engine;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::case::{Ending, State};
use crate::defined::keep_defined;
use crate::emulated::Emulated;
use crate::encodings::{self, Encoded, cannot_run_natively};
use crate::random::Random;

pub const FORMS: u64 = 6;
pub const STATES_PER_FORM: u64 = 24;
const RECORDED: &str = include_str!("recorded.txt");

/// The encodings to test, with the first `rounds` of their seeded instances and states.
pub fn cases(rounds: u64) -> impl Iterator<Item = (Code, Vec<(Encoded, Vec<State>)>)> {
    let only = std::env::var("MINI64_ONLY").unwrap_or_default();
    encodings::all().filter(move |&code| format!("{code:?}").contains(&only)).map(move |code| {
        let mut random = Random(xxh3_64(format!("{code:?}").as_bytes()));
        let instances = (0..FORMS * rounds).filter_map(|form| {
            let encoded = encodings::encode(code, form % 2 == 1, &mut random)?;
            let states = (0..STATES_PER_FORM).map(|_| State::suiting(&encoded.instruction, &mut random)).collect();
            Some((encoded, states))
        });
        (code, instances.collect())
    })
}

pub fn describe(encoded: &Encoded, before: &State, found: &(State, Ending), expected: &(State, Ending)) -> String {
    let Encoded { instruction, bytes } = encoded;
    let image = before.registers.extended_state();
    let operand = before.address(instruction);
    let differences = found.0.differences(&expected.0, before);
    format!(
        "{:?} `{instruction}` {bytes:02x?} at {operand:x?}, \
         mxcsr {:#x}, x87 {:02x?}: {:x?}, expected {:x?}\n{differences}",
        instruction.code(),
        before.registers.mxcsr,
        &image[..5],
        found.1,
        expected.1
    )
}

/// Fails with the first difference of each encoding that has one.
pub fn report(failures: &BTreeMap<Code, String>) {
    assert!(
        failures.is_empty(),
        "{} encodings differ:\n{}",
        failures.len(),
        failures.values().cloned().collect::<String>()
    );
}

/// A line of `recorded.txt`: a hash of the defined part of all results.
pub fn fingerprint(code: Code, results: impl Iterator<Item = (State, Ending)>) -> String {
    let mut hash = Xxh3::new();
    for (state, ending) in results {
        [state.registers.to_bytes(), state.data, format!("{ending:?}").into()]
            .iter()
            .for_each(|bytes| hash.update(bytes));
    }
    format!("{code:?} {:08x}", hash.digest() as u32)
}

#[test]
fn every_encoding_is_implemented_and_the_engines_agree() {
    let mut reference = Emulated::new(Engine::Reference);
    let mut tiers = [Engine::Interpreter, Engine::Jit].map(Emulated::new);
    let mut failures = BTreeMap::new();
    for (code, instances) in cases(crate::rounds()) {
        let mut has_run = matches!(code.mnemonic(), Mnemonic::Ud0 | Mnemonic::Ud1 | Mnemonic::Ud2);
        for (encoded, states) in instances {
            reference.load(&encoded.bytes);
            tiers.iter_mut().for_each(|tier| tier.load(&encoded.bytes));
            for before in states {
                let expected = reference.run(before.clone());
                has_run |= expected.1 != Ending::Illegal;
                for found in tiers.iter_mut().map(|tier| tier.run(before.clone())).filter(|found| *found != expected) {
                    failures.entry(code).or_insert_with(|| describe(&encoded, &before, &found, &expected));
                }
            }
        }
        if !has_run {
            failures.insert(code, format!("{code:?} is not implemented\n"));
        }
    }
    report(&failures);
    // Every other instruction is the `int3` that ends a case.
    tiers[1].assert_translated(25);
}

/// Each result is the next one's operand, and the longest translations fill a whole trace.
#[test]
fn the_engines_agree_on_a_long_row_of_each_instruction() {
    let mut engines = [Engine::Reference, Engine::Jit].map(Emulated::new);
    let mut failures = BTreeMap::new();
    for (code, instances) in cases(1).filter(|(code, _)| code.flow_control() == FlowControl::Next) {
        for (encoded, states) in instances.into_iter().take(2) {
            engines.iter_mut().for_each(|engine| engine.load(&encoded.bytes.repeat(128)));
            for before in &states[..4] {
                let [expected, found] = engines.each_mut().map(|engine| engine.run(before.clone()));
                if found != expected {
                    failures.entry(code).or_insert_with(|| describe(&encoded, before, &found, &expected));
                }
            }
        }
    }
    report(&failures);
    engines[1].assert_translated(40);
}

#[test]
fn results_match_those_recorded_from_a_real_processor() {
    let mut reference = Emulated::new(Engine::Reference);
    let mut failures = BTreeMap::new();
    for (code, instances) in cases(1).filter(|(code, _)| !cannot_run_natively(*code)) {
        let results = instances.into_iter().flat_map(|(encoded, states)| {
            reference.load(&encoded.bytes);
            let run = |before: State| keep_defined(&encoded.instruction, &before, reference.run(before.clone()));
            states.into_iter().map(run).collect::<Vec<_>>()
        });
        let line = fingerprint(code, results);
        if !RECORDED.lines().any(|recorded| recorded == line) {
            failures.insert(code, line + "\n");
        }
    }
    report(&failures);
}
