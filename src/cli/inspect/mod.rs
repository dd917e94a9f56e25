//! The commands that look inside a program.

pub mod debug;
pub mod gdb;
pub mod measure;
pub mod pictures;
mod screen;
mod sources;
mod streams;
mod style;
pub mod trace;

use std::ffi::OsString;

use clap::{Args, ValueEnum};
use mini64::inspect::history::History;
use mini64::inspect::{self, Session, Syntax};
use mini64::kernel::host::Host;
use mini64::kernel::{Config, Ending};

use super::options::MachineOptions;
use super::program::Guest;
use super::stats::Report;
use super::{Failure, explain, print_line, status};

/// Going back needs every input since the checkpoint before, so these commands keep more than `run` does.
const JOURNAL_CAPACITY: usize = 256 << 20;

// What to run, and on which machine. Clap would take a doc comment for the command's description.
#[derive(Args)]
struct Subject {
    #[command(flatten)]
    machine: MachineOptions,

    /// An x86-64 Linux executable and its arguments, or objects and archives to link with the built-in C library
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    words: Vec<OsString>,
}

#[derive(Args)]
pub struct SyntaxOption {
    /// How instructions are written
    #[arg(long, value_enum, default_value = "att")]
    syntax: SyntaxName,
}

#[derive(Clone, Copy, ValueEnum)]
enum SyntaxName {
    Att,
    Intel,
}

impl SyntaxOption {
    pub fn get(&self) -> Syntax {
        match self.syntax {
            SyntaxName::Att => Syntax::Att,
            SyntaxName::Intel => Syntax::Intel,
        }
    }
}

impl From<inspect::Error> for Failure {
    fn from(error: inspect::Error) -> Failure {
        let status = match error {
            inspect::Error::Usage(_) | inspect::Error::Unknown(_) => status::USAGE,
            inspect::Error::Limit(_) => status::LIMIT,
            _ => status::FAILED,
        };
        Failure::new(status, error.into())
    }
}

impl Subject {
    fn guest(&self) -> Result<Guest, Failure> {
        Report::prepare(&self.machine, &self.words)?;
        Guest::prepare(&self.words)
    }

    /// For a debugger, whose guest behaves as in a plain run.
    fn open(&self, guest: &Guest, host: impl Host + 'static) -> Result<Session, Failure> {
        self.open_with(guest, self.machine.config(&guest.arguments)?, host)
    }

    fn open_hermetic(&self, guest: &Guest, host: impl Host + 'static) -> Result<Session, Failure> {
        self.open_with(guest, self.machine.hermetic_config(&guest.arguments)?, host)
    }

    fn open_with(&self, guest: &Guest, config: Config, host: impl Host + 'static) -> Result<Session, Failure> {
        let config = Config { journal_capacity: JOURNAL_CAPACITY, ..config };
        let mut machine = guest.start(&config, Box::new(host))?;
        if self.machine.strace {
            machine.trace(|line| print_line(line));
        }
        let mut history = History::new(machine)?;
        history.limit = self.machine.max_instructions.unwrap_or(u64::MAX);
        Ok(Session::new(history, guest.symbols()))
    }

    /// Ends the guest, and says what the user should know of its run.
    fn close(&self, mut session: Session) -> Result<(), Failure> {
        show_warnings(&mut session);
        let ending = session.history.finish()?;
        let machine = session.history.machine();
        explain::aftermath(machine, &self.words[0].to_string_lossy(), &ending, matches!(ending, Ending::Exited(1..)));
        Ok(Report::prepare(&self.machine, &self.words)?.write(machine, status::of(&ending))?)
    }
}

/// Explains on standard error why a plain run crashed or did not end.
pub fn explain_crash(session: &mut Session, syntax: Syntax) {
    let lines = session.explain_crash(syntax).into_iter().map(|line| inspect::text::Line::plain("  ").then(line));
    // If standard error is closed there is nobody to tell.
    let _ = style::write(anstream::stderr(), lines);
    show_warnings(session);
}

fn show_warnings(session: &mut Session) {
    session.program.take_warnings().iter().for_each(|warning| super::say(format_args!("warning: {warning}")));
}
