//! Checked-in programs must give the recorded figures on every host and engine, whatever their surroundings.
//!
//! `MINI64_COMMAND` names another mini64 to test, such as an ARM one under QEMU. `MINI64_SKIP` names a program to
//! leave out, and `MINI64_RECORD` rewrites the figures.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use serde_json::{Map, Value};
use tempfile::TempDir;

use crate::support::finish;

/// A program, the seed, and its arguments.
const CASES: [(&str, &str, &[&str]); 14] = [
    ("threads", "0", &[]),
    ("threads", "7", &[]),
    ("processes", "0", &[]),
    ("signals", "0", &[]),
    ("files", "0", &[]),
    ("mappings", "0", &[]),
    ("events", "0", &[]),
    ("sockets", "0", &[]),
    ("terminals", "0", &[]),
    ("relay", "0", &[]),
    ("relay", "2", &[]),
    ("races", "1", &["unlocked"]),
    ("races", "0", &["deadlock"]),
    ("floats", "0", &[]),
];

struct Surroundings {
    engine: &'static str,
    folder: &'static str,
    zone: &'static str,
    input: &'static [&'static str],
}

fn corpus() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/run/corpus")
}

fn figures(program: &str, seed: &str, arguments: &[&str], surroundings: &Surroundings) -> Value {
    let scratch = TempDir::new().unwrap();
    let [root, folder, stats] = ["root", surroundings.folder, "stats"].map(|name| scratch.path().join(name));
    [&root, &folder].into_iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
    // A file's mode and time are inputs, and a checkout keeps neither.
    fs::write(folder.join("guest"), fs::read(corpus().join(program)).unwrap()).unwrap();
    for path in [folder.join("guest"), folder.clone()] {
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        fs::File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1000)).unwrap();
    }
    let mut command = match std::env::var("MINI64_COMMAND") {
        Ok(line) => {
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("exec {line} \"$@\""), "sh"]);
            shell
        }
        Err(_) => Command::new(env!("CARGO_BIN_EXE_mini64")),
    };
    command.current_dir(folder).env("TZ", surroundings.zone).env("PADDING", surroundings.folder.repeat(50));
    command.args(["run", "--max-instructions", "100000000", "--date", "2037-01-01"]);
    command.args(["--engine", surroundings.engine, "--seed", seed, "--entropy", "1", "--root"]).arg(root);
    let input = if program == "relay" { surroundings.input } else { &[] };
    let outcome = finish(command.arg("--stats-json").arg(&stats).arg("./guest").args(arguments), input);
    let text = fs::read_to_string(stats).unwrap_or_else(|_| panic!("{program}: {outcome:#?}"));
    let mut figures: Value = serde_json::from_str(&text).unwrap();
    figures["stdout"] = outcome.stdout.lines().collect();
    figures
}

fn check(surroundings: Surroundings) {
    let path = corpus().join("recorded.json");
    let skipped = std::env::var("MINI64_SKIP").unwrap_or_default();
    let cases = CASES.into_iter().filter(|&(program, ..)| program != skipped);
    let found = Map::from_iter(cases.map(|(program, seed, arguments)| {
        (format!("{program}, seed {seed}"), figures(program, seed, arguments, &surroundings))
    }));
    if std::env::var_os("MINI64_RECORD").is_some() {
        if surroundings.engine == "interpreter" {
            fs::write(&path, format!("{:#}\n", Value::Object(found))).unwrap();
        }
        return eprintln!("recording, so nothing was checked");
    }
    let recorded: Value = serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap();
    for (case, figures) in found {
        assert_eq!(figures, recorded[&case], "{case}");
    }
}

#[test]
fn interpreted() {
    check(Surroundings { engine: "interpreter", folder: "a", zone: "UTC", input: &["one\na longer line\nend"] });
}

#[test]
fn on_the_reference_engine() {
    check(Surroundings { engine: "reference", folder: "b", zone: "EST5", input: &["one\na longer", " line\nend"] });
}

#[test]
fn compiled() {
    let input = &["o", "ne\na lo", "nger line\nend"];
    check(Surroundings { engine: "jit", folder: "a much/deeper/földer", zone: "Asia/Kathmandu", input });
}

#[test]
fn on_both_tiers() {
    let input = &["one\n", "a longer line\n", "e", "nd"];
    check(Surroundings { engine: "auto", folder: "project", zone: "ABC-11", input });
}
