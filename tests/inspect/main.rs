//! The commands that look inside a program and measure it, from end to end.

mod examples;
#[allow(dead_code, reason = "the tests of `mini64 run` use the rest")]
#[path = "../run/support.rs"]
mod support;
mod transcripts;

// These build their guests with the host's compilers, and compare with its tools.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod native;

use std::path::Path;
use std::process::Command;

use support::{Outcome, finish};

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

/// A command line for the shell, which finds mini64's programs first.
fn shell_command(folder: impl AsRef<Path>, line: &str) -> Command {
    let programs = Path::new(env!("CARGO_BIN_EXE_mini64")).with_file_name("");
    let mut command = Command::new("sh");
    command.current_dir(folder).args(["-c", line]).env("PATH", format!("{}:{}", programs.display(), env!("PATH")));
    command.env_remove("CLICOLOR_FORCE").env("REPOSITORY", REPOSITORY);
    command
}

fn shell(folder: impl AsRef<Path>, line: &str) -> Outcome {
    finish(&mut shell_command(&folder, line), &[])
}

#[track_caller]
fn json(folder: impl AsRef<Path>, line: &str) -> serde_json::Value {
    let outcome = shell(folder, line);
    serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{line}: {outcome:#?}"))
}

/// Each of `pieces` must come after the one before.
#[track_caller]
fn assert_in_order(text: &str, pieces: &[&str]) {
    pieces.iter().fold(text, |rest, piece| {
        rest.split_once(piece).unwrap_or_else(|| panic!("no {piece:?} where it belongs in:\n{text}")).1
    });
}
