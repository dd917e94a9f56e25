//! The parts of the `mini64` command.

pub mod cc;
mod date;
mod explain;
mod explore;
pub mod extras;
mod host;
pub mod inspect;
mod link_map;
mod options;
mod output;
mod perf_map;
mod program;
pub mod run;
mod stats;

use std::fmt::Display;
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::Context;

/// The exit statuses that are mini64's own, after those of shells and of `timeout`.
mod status {
    use mini64::kernel::Ending;

    pub const LINK_ERROR: u8 = 1;
    /// Runs that should have been alike were not.
    pub const DIFFERENT: u8 = 1;
    pub const USAGE: u8 = 2;
    /// A figure has grown past its limit.
    pub const REGRESSION: u8 = 3;
    pub const LIMIT: u8 = 124;
    pub const FAILED: u8 = 125;
    pub const NOT_EXECUTABLE: u8 = 126;
    pub const NOT_FOUND: u8 = 127;
    /// The signal's number is added.
    pub const KILLED: u8 = 128;

    pub fn of(ending: &Ending) -> u8 {
        match ending {
            Ending::Exited(status) => *status,
            Ending::Killed(signal, _) => KILLED + signal.number(),
            Ending::Deadlocked(_) | Ending::Halted => LIMIT,
        }
    }
}

/// Why a command could not do its work, and the exit status that says so.
pub struct Failure {
    status: u8,
    error: anyhow::Error,
}

impl Failure {
    fn new(status: u8, error: anyhow::Error) -> Failure {
        Failure { status, error }
    }

    fn context(self, context: String) -> Failure {
        Failure::new(self.status, self.error.context(context))
    }

    /// Tells the user, and returns the exit status.
    pub fn report(self) -> u8 {
        say(format_args!("{:#}", self.error));
        self.status
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Failure {
        Failure::new(status::FAILED, error)
    }
}

/// Tells the user something. Standard output is the guest's alone.
fn say(message: impl Display) {
    print_line(format_args!("mini64: {message}"));
}

fn print_line(line: impl Display) {
    // If standard error is closed there is nobody to tell, and the exit status must still be the guest's.
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Shows what a guest printed, when standard output is for a report.
fn print_bytes(captured: &mini64::kernel::host::Captured) {
    let _ = std::io::stderr().write_all(&[&captured.output[..], &captured.error].concat());
}

fn print_report(bytes: &[u8]) -> anyhow::Result<()> {
    check_report(io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()))
}

/// A reader that has seen enough is no error.
fn check_report(written: io::Result<()>) -> anyhow::Result<()> {
    written
        .or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
        .context("cannot write the report")
}

/// Reads a file that an option names. It may be a pipe or a device, which need never end.
fn read_file(path: &Path) -> anyhow::Result<Vec<u8>> {
    const LONGEST: u64 = 1 << 30;
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(LONGEST).read_to_end(&mut bytes));
    let whole = read
        .and_then(|length| if length as u64 == LONGEST { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(bytes) });
    whole.with_context(|| format!("cannot read {}", path.display()))
}

fn read_text(path: &Path) -> anyhow::Result<String> {
    Ok(String::from_utf8_lossy(&read_file(path)?).trim_start_matches('\u{feff}').into())
}
