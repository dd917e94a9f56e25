//! Tests whose guests are built here, from `guests/`, or are Debian's programs.

mod cloning;
mod concurrency;
mod csmith;
mod debugging;
mod determinism;
mod levels;
mod limits;
mod loading;
mod programs;
mod sandbox;
mod system_calls;
mod workloads;

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::support::finish;

const BUSYBOX: &str = "/bin/busybox";

fn guest_source(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/run/native/guests").join(name)
}

/// A folder that holds `./guest`, built from `source` by the words of `compiler`.
fn build(source: &str, compiler: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    let mut words = compiler.split(' ');
    let mut command = Command::new(words.next().unwrap());
    command
        .args(words)
        .args(["-O1", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE", "-o", "guest"])
        .arg(guest_source(source));
    finish(command.current_dir(&folder), &[]).succeeded();
    folder
}
