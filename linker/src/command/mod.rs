//! The `mini64-ld` command: everything about a link that involves a command line or a file system.

mod arguments;
mod files;
mod output;
mod response;
mod script;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use self::arguments::{Arguments, Request};
use self::files::Files;
use crate::error::Error;
use crate::name::printable;
use crate::passes;

const LINK_FAILED: u8 = 1;
const BAD_USAGE: u8 = 2;

/// Build systems look for the word GNU to learn which options they may use.
const VERSION: &str = concat!("mini64-ld ", env!("CARGO_PKG_VERSION"), " (compatible with GNU ld)\n");

/// The whole of `mini64-ld`: takes its arguments, without the program's name, and returns its exit status.
///
/// The status is 0 on success, 1 if the link failed, and 2 if the command line is wrong or asks for what is not there.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments = match arguments::parse(arguments.into_iter().map(OsString::into_vec)) {
        Ok(Request::Help) => return print(include_str!("help.txt")),
        Ok(Request::Version) => return print(VERSION),
        Ok(Request::Link(arguments)) => arguments,
        Err(usage) => {
            report("error", &usage);
            return BAD_USAGE;
        }
    };
    if arguments.show_version {
        print(VERSION);
    }
    let files = Files::open(&arguments);
    if files.includes_output {
        report("error", &Error::file(shown(&arguments.output), "is both an input and the output").to_string());
        return LINK_FAILED;
    }
    let Err(error) = link(&arguments, files) else { return 0 };
    report("error", &error.to_string());
    // An executable from an earlier link would pass for the result of this one.
    output::remove(&arguments.output);
    LINK_FAILED
}

fn link(arguments: &Arguments, mut files: Files) -> Result<(), Error> {
    Error::check(files.errors.len(), files.errors.drain(..))?;
    let (image, warnings) = passes::link(&files.items(), &arguments.options, output::allocate)?;
    warnings.iter().for_each(|warning| report("warning", warning));
    let failure = |reason| Error::file(shown(&arguments.output), reason);
    if arguments.fatal_warnings && !warnings.is_empty() {
        return Err(failure("not written, because of --fatal-warnings".into()));
    }
    output::save(&arguments.output, &image).map_err(|error| failure(format!("cannot be written: {error}")))
}

fn print(text: &str) -> u8 {
    io::stdout().write_all(text.as_bytes()).map_or(LINK_FAILED, |()| 0)
}

fn report(severity: &str, message: &str) {
    let lines: String = message.lines().map(|line| format!("mini64-ld: {severity}: {line}\n")).collect();
    // If stderr is closed there is nobody left to tell.
    let _ = io::stderr().write_all(lines.as_bytes());
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn shown(path: &Path) -> String {
    printable(path.as_os_str().as_bytes())
}

fn without_byte_order_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}
