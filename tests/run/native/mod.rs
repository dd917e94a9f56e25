//! Tests whose guests are built here, from `guests/`, or are Debian's programs.

mod cloning;
mod concurrency;
mod csmith;
mod dates;
mod debugging;
mod determinism;
mod hosts;
mod levels;
mod limits;
mod loading;
mod programs;
mod sandbox;
mod shared_files;
mod streams;
mod system_calls;
mod workloads;

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Outcome, finish};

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

/// Runs a script natively. It finds mini64 as `$mini64`, and the same programs as a guest does.
fn shell(folder: impl AsRef<Path>, script: &str) -> Outcome {
    let mut command = Command::new("sh");
    command.current_dir(&folder).args(["-c", script]).env("LC_ALL", "C");
    command.env("mini64", env!("CARGO_BIN_EXE_mini64")).env("REPOSITORY", env!("CARGO_MANIFEST_DIR"));
    finish(command.env("PATH", concat!("/usr/local/bin:/usr/bin:/bin:", env!("PATH"))), &[])
}
