//! From the end of a command line to a machine that is ready to run.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;

use anyhow::anyhow;
use mini64::kernel::host::NativeHost;
use mini64::kernel::{Machine, Printable, Program, StartError};
use mini64::linker;

use super::options::MachineOptions;
use super::{Failure, say, stats, status};

/// What a program that was linked in memory is called, as a linker's output is by default.
const LINKED_NAME: &str = "a.out";

/// `words` is a program and its arguments; or objects and archives, and after `--` the arguments.
///
/// Returns the machine, and what messages call its program.
pub fn start(words: &[OsString], options: &MachineOptions) -> Result<(Machine, String), Failure> {
    let (elf, arguments) = if is_linkable(&words[0]) {
        let mut parts = words.splitn(2, |word| word == "--");
        let elf = link(parts.next().unwrap_or_default())?;
        (Some(elf), [&[LINKED_NAME.into()], parts.next().unwrap_or_default()].concat())
    } else {
        (None, words.to_vec())
    };
    let name = Printable(arguments[0].as_bytes()).to_string();
    let program = elf.as_deref().map_or(Program::File(arguments[0].as_bytes()), Program::Bytes);
    let host = Box::new(NativeHost::default().forward_signals().forward_closing(!stats::needs_stdout(options)));
    let machine = Machine::start(program, &options.config(&arguments)?, host).map_err(|error| {
        let (status, advice) = match &error {
            StartError::NotFound => (status::NOT_FOUND, ""),
            StartError::Interpreter { cause, .. } if **cause == StartError::NotFound => {
                (status::NOT_FOUND, "; --root takes the folder of an x86-64 system that has it")
            }
            StartError::TooLarge(_) => (status::LIMIT, "; --max-memory sets that"),
            StartError::Mount(..) => (status::FAILED, ""),
            _ => (status::NOT_EXECUTABLE, ""),
        };
        Failure::new(status, anyhow!("{name}: {error}{advice}"))
    })?;
    Ok((machine, name))
}

fn is_linkable(path: &OsStr) -> bool {
    let mut start = Vec::with_capacity(64);
    // Opening a named pipe would wait for a writer.
    std::path::Path::new(path).is_file()
        && std::fs::File::open(path).and_then(|file| file.take(64).read_to_end(&mut start)).is_ok()
        && linker::is_linkable(&start)
}

fn link(paths: &[OsString]) -> Result<Vec<u8>, Failure> {
    let failure = |error| Failure::new(status::LINK_ERROR, error);
    let mut files = Vec::new();
    for path in paths {
        let name = Printable(path.as_bytes()).to_string();
        let advice = "the program's own arguments go after --";
        if std::path::Path::new(path).exists() && !is_linkable(path) {
            return Err(failure(anyhow!("{name}: not an object file or an archive; {advice}")));
        }
        let bytes = std::fs::read(path).map_err(|error| failure(anyhow!("{name}: {error}; {advice}")))?;
        files.push((name, bytes));
    }
    let inputs: Vec<_> = files.iter().map(|(name, bytes)| linker::Input { name, bytes }).collect();
    let linked = linker::link_with_runtime(&inputs).map_err(|error| failure(error.into()))?;
    linked.warnings.iter().for_each(|warning| say(format_args!("warning: {warning}")));
    Ok(linked.elf)
}
