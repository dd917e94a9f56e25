//! The `mini64-ld` command: everything about a link that involves a command line or a file system.

mod answers;
mod arena;
mod arguments;
mod files;
mod output;
mod response;
mod switches;
#[cfg(target_os = "linux")]
mod undertaker;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

pub use self::arena::Arena;
use self::arguments::{Arguments, Request};
use self::files::Files;
use self::output::Output;
use crate::error::Error;
use crate::name::printable;
use crate::passes::{self, Client};
use crate::report::Report;

const LINK_FAILED: u8 = 1;
const BAD_USAGE: u8 = 2;

/// Build systems read this to learn which options they may use. Meson and libtool look for `GNU`, and CMake for
/// `GNU ld version` and a number. Without the `v`, libtool would take our own number for that of an ancient GNU ld.
const VERSION: &str = concat!("mini64-ld v", env!("CARGO_PKG_VERSION"), " (compatible with GNU ld version 2.40)\n");

/// The whole of `mini64-ld`: takes its arguments, without the program's name, and returns its exit status.
///
/// The status is 0 on success, 1 if the link failed, and 2 if the command line is wrong or asks for what is not there.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    run_command(arguments, false)
}

/// Like [`run`], but it ends the process, which is quicker than cleaning up after a link.
pub fn run_and_exit(arguments: impl IntoIterator<Item = OsString>) -> ! {
    std::process::exit(run_command(arguments, true).into())
}

/// What is wrong with a command line, if anything. It reads response files, and no others.
pub fn check_arguments(arguments: impl IntoIterator<Item = OsString>) -> Result<(), String> {
    arguments::parse(arguments.into_iter().map(OsString::into_vec)).map(drop)
}

/// If it `may_exit`, it does so as soon as a link has nothing left to do but free its memory.
fn run_command(arguments: impl IntoIterator<Item = OsString>, may_exit: bool) -> u8 {
    let mut arguments = match arguments::parse(arguments.into_iter().map(OsString::into_vec)) {
        Ok(Request::Help) => return print(include_str!("help.txt")),
        Ok(Request::Version) => return print(VERSION),
        Ok(Request::Link(arguments)) => arguments,
        Err(usage) => {
            complain("error", &usage);
            return BAD_USAGE;
        }
    };
    if arguments.show_version {
        print(VERSION);
    }
    let mut files = Files::open(&mut arguments);
    if let Some(output) = &files.endangered {
        complain("error", &Error::file(shown(output), "is both an input and the output").to_string());
        return LINK_FAILED;
    }
    let mut report = Report::default();
    let Err(error) = Error::check(std::mem::take(&mut files.errors)).and_then(|()| {
        let client = Command { arguments: &arguments, files: &files, may_exit, size: 0 };
        passes::link(&files.items(), &arguments.options, client, &mut report)
    }) else {
        return 0;
    };
    // How far the link got is of most interest when it failed.
    let errors = [answers::give(&arguments, &mut report).err(), Some(error)];
    errors.iter().flatten().for_each(|error| complain("error", &error.to_string()));
    // An output from an earlier link would pass for the result of this one.
    output::remove(&arguments.output);
    LINK_FAILED
}

struct Command<'a> {
    arguments: &'a Arguments,
    files: &'a Files,
    may_exit: bool,
    /// Of the output.
    size: u64,
}

impl<'a> Client for Command<'a> {
    type Sink = Output<'a>;
    type Output = ();
    const OWNS_THREAD: bool = true;

    fn open(&mut self, size: u64) -> Result<Self::Sink, Error> {
        self.size = size;
        Output::create(&self.arguments.output, size, !self.arguments.options.is_relocatable())
    }

    fn finish(self, output: Self::Sink, report: &mut Report) -> Result<(), Error> {
        let is_fatal = self.arguments.fatal_warnings && !report.warnings.is_empty();
        answers::give(self.arguments, report)?;
        if is_fatal {
            return Err(Error::file(shown(&self.arguments.output), "not written, because of --fatal-warnings"));
        }
        answers::list_dependencies(self.arguments, &self.files.paths)?;
        if self.may_exit { self.publish_and_exit(output) } else { output.publish() }
    }
}

impl Command<'_> {
    fn publish_and_exit(&self, output: Output) -> Result<(), Error> {
        /// After a smaller link there is too little to clear up to be worth a process.
        const WORTH_FORKING: u64 = 512 << 10;
        let forks = cfg!(target_os = "linux") && self.arguments.forks && self.size >= WORTH_FORKING;
        // While the old output is open, removing its name does not free it.
        let _old_output = forks.then(|| output.open_old());
        output.publish()?;
        let _ = io::stdout().flush();
        #[cfg(target_os = "linux")]
        if forks {
            undertaker::hire();
        }
        std::process::exit(0)
    }
}

fn print(text: &str) -> u8 {
    io::stdout().write_all(text.as_bytes()).map_or(LINK_FAILED, |()| 0)
}

/// An indented line is a note on the one before.
fn complain(severity: &str, message: &str) {
    let label = |line: &str| {
        if line.starts_with("  ") { format!("{line}\n") } else { format!("mini64-ld: {severity}: {line}\n") }
    };
    // If stderr is closed there is nobody left to tell.
    let _ = io::stderr().write_all(message.lines().map(label).collect::<String>().as_bytes());
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn shown(path: &Path) -> String {
    printable(path.as_os_str().as_bytes())
}
