//! Random C programs from csmith must print the checksum that they print natively.
//!
//! `MINI64_CSMITH=1000` checks that many. Programs are kept between runs, so only the first run is slow.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{finish, run};

const DEFAULT_COUNT: usize = 12;
const FLAGS: [&str; 3] = ["-O0", "-O2", "-O3 -march=x86-64-v3"];
/// Half of csmith's default, which makes programs in half the time.
const FUNCTIONS: u32 = 5;

/// Some of csmith's programs never end. The others mostly need a millisecond.
const NATIVE_SECONDS: &str = "0.2";
const TIMED_OUT: i32 = 124;
/// More than a processor does in that time, so that a wrong branch fails the test and does not hang it.
const INSTRUCTION_LIMIT: &str = "--max-instructions=20000000000";

/// A folder that holds `guest`, and its native output. The output is empty if the program ran out of time.
fn program(seed: usize, flags: &str) -> (PathBuf, String) {
    let folder =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("csmith/{FUNCTIONS}-{seed}{}", flags.replace(' ', "")));
    let expected = folder.join("expected");
    if !expected.exists() {
        fs::create_dir_all(&folder).unwrap();
        let execute = |line: &str| {
            let words = Vec::from_iter(line.split(' '));
            finish(Command::new(words[0]).args(&words[1..]).current_dir(&folder), &[])
        };
        execute(&format!("csmith --seed {seed} --max-funcs {FUNCTIONS} --output guest.c")).succeeded();
        execute(&format!("gcc -static -w {flags} -I/usr/include/csmith guest.c -o guest")).succeeded();
        let native = execute(&format!("timeout {NATIVE_SECONDS} ./guest"));
        let output = if native.status == TIMED_OUT { String::new() } else { native.succeeded() };
        // Renaming keeps an interrupted run from leaving half a result.
        fs::write(folder.join("partial"), output).unwrap();
        fs::rename(folder.join("partial"), &expected).unwrap();
    }
    (folder, fs::read_to_string(expected).unwrap())
}

#[test]
fn random_programs_print_their_native_checksums() {
    let count = std::env::var("MINI64_CSMITH").map_or(DEFAULT_COUNT, |text| text.parse().expect("a count"));
    let (mut seed, mut checked, mut failures) = (0, [0; FLAGS.len()], Vec::new());
    while checked.iter().sum::<usize>() < count {
        seed += 1;
        let kind = seed % FLAGS.len();
        let (folder, expected) = program(seed, FLAGS[kind]);
        if expected.is_empty() {
            continue;
        }
        assert!(expected.starts_with("checksum = "), "{}: {expected}", folder.display());
        for engine in ["jit", "auto"] {
            let outcome = run(&folder, &["--engine", engine, INSTRUCTION_LIMIT, "./guest"]);
            if outcome.status != 0 || outcome.stdout != expected {
                println!("{} under {engine}: expected {expected:?}, found {outcome:?}", folder.display());
                failures.push((seed, engine));
            }
        }
        checked[kind] += 1;
    }
    let spread = Vec::from_iter(FLAGS.into_iter().zip(checked));
    println!("checked {count}: {spread:?}; passed over {} slow ones; {} failures", seed - count, failures.len());
    assert_eq!(failures, []);
}
