//! From the end of a command line to a machine that is ready to run.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;

use anyhow::anyhow;
use mini64::kernel::host::{Bytes, Host};
use mini64::kernel::{Config, Machine, Printable, Program, StartError};
use mini64::linker;

use super::link_map::{self, Origins};
use super::{Failure, explain, say, status};

/// What a program that was linked in memory is called, as a linker's output is by default.
const LINKED_NAME: &str = "a.out";

/// A program that can be started any number of times.
pub struct Guest {
    /// What messages call it.
    pub name: String,
    /// From the program's own name on.
    pub arguments: Vec<OsString>,
    /// The executable, if it was linked in memory.
    pub elf: Option<Bytes>,
    /// Which input each part of it came from, if that is known.
    pub origins: Origins,
}

impl Guest {
    /// `words` is a program and its arguments; or objects and archives, and after `--` the arguments.
    pub fn prepare(words: &[OsString]) -> Result<Guest, Failure> {
        let (elf, origins, arguments) = if is_linkable(&words[0]) {
            let mut parts = words.splitn(2, |word| word == "--");
            let (elf, origins) = link(parts.next().unwrap_or_default())?;
            (Some(Bytes::new(elf)), origins, [&[LINKED_NAME.into()], parts.next().unwrap_or_default()].concat())
        } else {
            (None, Origins::new(), words.to_vec())
        };
        Ok(Guest { name: Printable(arguments[0].as_bytes()).to_string(), arguments, elf, origins })
    }

    /// An executable or an object that will not be started by its own path, so that it can be given another name.
    pub fn in_memory(path: &std::path::Path) -> Result<Guest, Failure> {
        let mut guest = Guest::prepare(&[path.into()])?;
        if guest.elf.is_none() {
            guest.elf =
                Some(Bytes::new(super::read_file(path).map_err(|error| Failure::new(status::NOT_FOUND, error))?));
        }
        Ok(guest)
    }

    /// What the tools that look inside it start from.
    pub fn symbols(&self) -> mini64::inspect::Program {
        mini64::inspect::Program::new(self.elf.clone(), self.origins.clone())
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

fn is_linkable(path: &OsStr) -> bool {
    let mut start = Vec::with_capacity(64);
    // Opening a named pipe would wait for a writer.
    std::path::Path::new(path).is_file()
        && std::fs::File::open(path).and_then(|file| file.take(64).read_to_end(&mut start)).is_ok()
        && linker::is_linkable(&start)
}

fn link(paths: &[OsString]) -> Result<(Vec<u8>, Origins), Failure> {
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
    let mut options = linker::Options::with_runtime();
    options.questions.map = true;
    let (elf, report) = linker::link_and_report(&inputs, &options);
    report.warnings.iter().for_each(|warning| say(format_args!("warning: {warning}")));
    Ok((elf.map_err(|error| failure(error.into()))?, report.map.as_ref().map(link_map::origins).unwrap_or_default()))
}
