//! Tests whose guests are built here, from `guests/`, or are Debian's static busybox.

mod cloning;
mod csmith;
mod debugging;
mod determinism;
mod levels;
mod loading;
mod sandbox;
mod system_calls;
mod workloads;

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::support::finish;

const BUSYBOX: &str = "/bin/busybox";

/// A folder that holds `./guest`, built from `source` by the words of `compiler`.
fn build(source: &str, compiler: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    let source = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/run/native/guests").join(source);
    let mut words = compiler.split(' ');
    let mut command = Command::new(words.next().unwrap());
    command.args(words).args(["-O1", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE", "-o", "guest"]).arg(source);
    finish(command.current_dir(&folder), &[]).succeeded();
    folder
}
