//! From the end of a command line to a machine that is ready to run.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;

use anyhow::anyhow;
use mini64::kernel::host::{Host, NativeHost};
use mini64::kernel::{Config, Machine, Printable, Program, StartError};
use mini64::linker;

use super::options::MachineOptions;
use super::{Failure, explain, say, stats, status};

/// What a program that was linked in memory is called, as a linker's output is by default.
const LINKED_NAME: &str = "a.out";

/// A program that can be started any number of times.
pub struct Guest {
    /// What messages call it.
    pub name: String,
    /// From the program's own name on.
    pub arguments: Vec<OsString>,
    /// The executable, if it was linked in memory.
    pub elf: Option<Vec<u8>>,
}

impl Guest {
    /// `words` is a program and its arguments; or objects and archives, and after `--` the arguments.
    pub fn prepare(words: &[OsString]) -> Result<Guest, Failure> {
        let (elf, arguments) = if is_linkable(&words[0]) {
            let mut parts = words.splitn(2, |word| word == "--");
            let elf = link(parts.next().unwrap_or_default())?;
            (Some(elf), [&[LINKED_NAME.into()], parts.next().unwrap_or_default()].concat())
        } else {
            (None, words.to_vec())
        };
        Ok(Guest { name: Printable(arguments[0].as_bytes()).to_string(), arguments, elf })
    }

    pub fn start(&self, config: &Config, host: Box<dyn Host>) -> Result<Machine, Failure> {
        let program = self.elf.as_deref().map_or(Program::File(self.arguments[0].as_bytes()), Program::Bytes);
        Machine::start(program, config, host).map_err(|error| {
            let (status, advice) = match &error {
                StartError::NotFound => (status::NOT_FOUND, String::new()),
                StartError::Interpreter { cause, .. } if **cause == StartError::NotFound => {
                    (status::NOT_FOUND, format!("; {}", explain::ROOT_ADVICE))
                }
                StartError::TooLarge(_) => (status::LIMIT, "; --max-memory sets that".into()),
                StartError::Mount(..) => (status::FAILED, String::new()),
                _ => (status::NOT_EXECUTABLE, String::new()),
            };
            Failure::new(status, anyhow!("{}: {error}{advice}", self.name))
        })
    }
}

/// Starts the program that `words` name with the user's own streams and signals.
///
/// Returns the machine, and what messages call its program.
pub fn start(words: &[OsString], options: &MachineOptions) -> Result<(Machine, String), Failure> {
    let guest = Guest::prepare(words)?;
    let host = Box::new(NativeHost::default().forward_signals().forward_closing(!stats::needs_stdout(options)));
    Ok((guest.start(&options.config(&guest.arguments)?, host)?, guest.name))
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
