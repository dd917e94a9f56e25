//! Finds the first program and loads it, as `execve` would.

use std::rc::Rc;

use mini64_cpu::FileBytes;

use crate::config::SEARCH_PATH;
use crate::execute::{ProgramFile, foreign};
use crate::fs::{Entry, Follow};
use crate::host::{Kind, Request, Target};
use crate::kernel::Kernel;
use crate::process::Invoked;
use crate::{Config, Errno, Path, Printable};

/// What a machine runs.
#[derive(Clone, Copy, Debug)]
pub enum Program<'a> {
    /// A file, as the user typed it. A name without a slash is looked for in `/project`, then along the guest's `PATH`.
    File(&'a [u8]),
    /// An executable in memory. It takes its name from the first argument.
    Bytes(&'a [u8]),
}

/// Why a program could not be started. The message reads well after the program's name and a colon.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StartError {
    /// There is no such file.
    #[error("no such file")]
    NotFound,
    /// It cannot be read.
    #[error("{0}")]
    Unreadable(#[from] Errno),
    /// It is not an executable that can be loaded.
    #[error(transparent)]
    Invalid(#[from] mini64_loader::Error),
    /// It would run, but for its mode.
    #[error("no permission to execute it; `chmod +x` gives that")]
    NotExecutable,
    /// It is a script or is dynamically linked, and the program that it names for that cannot be started.
    #[error("its interpreter {}: {cause}", Printable(path))]
    Interpreter {
        /// What the executable names.
        path: Vec<u8>,
        /// What is wrong with that.
        cause: Box<StartError>,
    },
    /// Its segments alone exceed [`Config::memory_limit`].
    #[error("its segments take {0} bytes, which is more than the memory limit")]
    TooLarge(u64),
    /// A mount cannot go where it was meant to.
    #[error("cannot mount anything at {0}: {1}")]
    Mount(Path, Errno),
}

impl Kernel {
    pub(crate) fn start(&mut self, program: Program, config: &Config) -> Result<(), StartError> {
        if self.has_network {
            self.mount_network_files();
        }
        for mount in &config.mounts {
            let result = self.mount(&mount.host, mount.guest.as_bytes(), mount.writable);
            result.map_err(|error| StartError::Mount(mount.guest.clone(), error))?;
        }
        for argument in config.arguments.iter().skip(1) {
            // The file's name may also be an option's value, as in `--input=FILE`. Most arguments name no file at all.
            let value = argument.strip_prefix(b"--").and_then(|option| option.splitn(2, |&byte| byte == b'=').nth(1));
            let _ = self.expose(value.unwrap_or(argument));
        }
        self.open_streams();
        let (name, file) = match program {
            Program::Bytes(bytes) => {
                let name = config.arguments.first().map_or(&[][..], Vec::as_slice);
                let bytes = FileBytes::new(Rc::new(bytes.to_vec()), 0);
                (name.to_vec(), ProgramFile { path: self.fs.start.join(name), bytes, may_execute: true })
            }
            Program::File(typed) => {
                let (name, entry) = self.find_program(typed, config)?;
                (name, self.read_program(&entry)?)
            }
        };
        let (arguments, environment) = (config.arguments.clone(), config.environment_strings());
        self.execute(&name, file, Invoked { arguments, environment, ..Invoked::default() })
    }

    /// Returns a name that leads to the program from the starting folder, and what is there.
    fn find_program(&mut self, typed: &[u8], config: &Config) -> Result<(Vec<u8>, Entry), StartError> {
        let exposed = self.expose(typed);
        let chosen = config.environment.iter().rfind(|(name, _)| name == b"PATH");
        let folders = chosen.map_or(SEARCH_PATH.as_bytes(), |(_, value)| value).split(|&byte| byte == b':');
        let elsewhere = folders.filter(|_| !typed.contains(&b'/')).map(|folder| [folder, b"/", typed].concat());
        let mut directory = None;
        for name in [typed.to_vec()].into_iter().chain(elsewhere) {
            match self.resolve(&self.fs.start.clone(), &name, Follow::All).and_then(Entry::existing) {
                Ok(entry) if entry.is_directory() => directory = Some((name, entry)),
                Err(Errno::ENOENT) => {}
                found => return Ok((name, found?)),
            }
        }
        // The guest cannot see it. Say what it is on the host, if it is anything.
        let host = self.host.path(Request::RealPath(typed));
        match (directory, host.and_then(|path| self.host.metadata(Target::Path(&path)))) {
            (_, Ok(metadata)) if metadata.kind == Kind::Directory => Err(foreign("a directory")),
            (_, Ok(metadata)) if metadata.kind == Kind::Special => Err(foreign("a device, pipe or socket")),
            (Some(found), _) if !typed.is_empty() => Ok(found),
            (_, Err(Errno::ENOENT)) => Err(StartError::NotFound),
            _ => Err(exposed.err().unwrap_or(Errno::EACCES).into()),
        }
    }
}
