//! The real programs of `benches/workloads`: billions of instructions, from both linkers and on both tiers.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{finish, run};

/// A folder of the workloads, linked by `linker`.
fn build(linker: &str) -> TempDir {
    let (folder, tools) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    std::os::unix::fs::symlink(linker, tools.path().join("ld")).unwrap();
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/workloads/build"));
    finish(script.arg(folder.path()).arg("-B").arg(tools.path()), &[]).succeeded();
    folder
}

/// Each workload must print its native output on all the `engines`, with the same figures.
fn check(folder: &Path, engines: &[&str], skipped: &[&str]) {
    let commands = fs::read_to_string(folder.join("commands")).unwrap();
    let workloads =
        commands.lines().map(|line| line.split_once('\t').unwrap()).filter(|(name, _)| !skipped.contains(name));
    assert_eq!(workloads.clone().count() + skipped.len(), 13);
    for (name, command) in workloads {
        let words = Vec::from_iter(command.split(' '));
        let native = finish(Command::new(words[0]).args(&words[1..]).current_dir(folder), &[]).succeeded();
        assert!(!native.is_empty() || name == "python3", "{name}");
        let figures = Vec::from_iter(engines.iter().map(|engine| {
            let outcome = run(
                folder,
                &[&["--engine", engine, "--date", "2037-01-01", "--entropy", "1", "--stats"], &words[..]].concat(),
            );
            outcome.failed(0, "\nstate ");
            assert_eq!(outcome.stdout, native, "{name} under {engine}");
            outcome.stderr
        }));
        assert!(figures.iter().all(|other| *other == figures[0]), "{name}: {figures:#?}");
        println!("{name}: {}", Vec::from_iter(figures[0].split_whitespace()).join(" "));
    }
}

#[test]
fn linked_by_gnu_ld_they_print_their_native_output() {
    check(build("/usr/bin/ld.bfd").path(), &["auto"], &[]);
}

#[test]
fn linked_by_mini64_they_also_run_alike_on_both_tiers() {
    check(build(env!("CARGO_BIN_EXE_mini64-ld")).path(), &["interpreter", "auto", "auto"], &["cc1", "ls", "python3"]);
}
