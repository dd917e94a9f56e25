//! Running commands, and looking at what they did.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

pub const ENGINES: [&str; 3] = ["interpreter", "jit", "auto"];

#[derive(Debug, PartialEq)]
pub struct Outcome {
    /// See [`status_of`].
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn succeeded(self) -> String {
        assert_eq!(self.status, 0, "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub fn failed(&self, status: i32, message: &str) {
        assert!(self.status == status && self.stderr.contains(message), "expected {status}, {message:?}: {self:#?}");
    }
}

/// `mini64 run ARGUMENTS`, in `folder`.
pub fn mini64(folder: impl AsRef<Path>, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mini64"));
    command.current_dir(folder).arg("run").args(arguments);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub fn run(folder: impl AsRef<Path>, arguments: &[&str]) -> Outcome {
    finish(&mut mini64(&folder, arguments), &[])
}

/// Runs a command, writing each piece of `input` separately.
pub fn finish(command: &mut Command, input: &[&str]) -> Outcome {
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let mut stdin = child.stdin.take().unwrap();
    for piece in input {
        stdin.write_all(piece.as_bytes()).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    drop(stdin);
    let output = child.wait_with_output().unwrap();
    let status = status_of(output.status);
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Outcome { status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// As a shell reports it: 128 and the signal, if one ended the command.
pub fn status_of(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap())
}
