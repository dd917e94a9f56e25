//! Feeds arbitrary bytes to everything that mini64 parses or executes.
//!
//! Each target takes bytes and must not panic, hang or use up memory. It returns whether the input was accepted.
//! `scripts/fuzz` runs them under libFuzzer, and the test suite on damaged copies of the [`seeds`].

mod damage;
mod linking;
mod running;
mod seeds;

use std::sync::LazyLock;

pub use damage::Random;
pub use linking::{archives, link_somehow, objects, response_files, scripts};
pub use running::{debugger_commands, executables, instructions, system_calls};
pub use seeds::seeds;

/// Returns whether the input was accepted.
pub type Target = fn(&[u8]) -> bool;

/// All targets, by name.
pub const TARGETS: [(&str, Target); 8] = [
    ("objects", objects),
    ("archives", archives),
    ("scripts", scripts),
    ("response_files", response_files),
    ("executables", executables),
    ("instructions", instructions),
    ("system_calls", system_calls),
    ("debugger_commands", debugger_commands),
];

/// The one that `MINI64_FUZZ_TARGET` names.
pub static CHOSEN: LazyLock<Target> = LazyLock::new(|| {
    let chosen = std::env::var("MINI64_FUZZ_TARGET").unwrap_or_default();
    TARGETS.into_iter().find(|(name, _)| *name == chosen).expect("there is such a target").1
});

/// A file of the repository.
fn read(path: &str) -> Vec<u8> {
    std::fs::read(format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))).expect(path)
}

/// An executable from an example's object and the built-in C library.
fn example(object: &str) -> Vec<u8> {
    let input = mini64_linker::Input { name: object, bytes: &read(&format!("programs/{object}")) };
    mini64_linker::link_with_runtime(&[input]).expect("the examples link").elf
}
