//! Finds the first program and loads it, as `execve` would.

use mini64_loader::{Executable, Image, Invocation, STACK_SIZE};

use crate::config::SEARCH_PATH;
use crate::fs::{Entry, Follow, Node, PROJECT};
use crate::host::{Bytes, Kind, Reply, Request, Target, ask};
use crate::kernel::Kernel;
use crate::memory::Memory;
use crate::process::{Thread, USER};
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
    /// It is dynamically linked, and the program that would load its libraries cannot be started.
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

fn foreign(description: &str) -> StartError {
    mini64_loader::Error::Foreign(description.into()).into()
}

/// The file that a program comes from.
struct ProgramFile<'a> {
    path: Path,
    bytes: &'a [u8],
    may_execute: bool,
}

impl Kernel {
    pub(crate) fn start(&mut self, program: Program, config: &Config) -> Result<(), StartError> {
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
        let process = self.process_mut();
        (process.arguments, process.environment) = (config.arguments.clone(), config.environment_strings());
        match program {
            Program::Bytes(bytes) => {
                let name = config.arguments.first().map_or(&[][..], Vec::as_slice);
                self.execute(name, ProgramFile { path: Path::new(PROJECT).join(name), bytes, may_execute: true })
            }
            Program::File(typed) => {
                let entry = self.find_program(typed)?;
                let (bytes, may_execute) = self.read_program(&entry)?;
                self.execute(typed, ProgramFile { path: entry.path, bytes: &bytes, may_execute })
            }
        }
    }

    fn find_program(&mut self, typed: &[u8]) -> Result<Entry, StartError> {
        let exposed = self.expose(typed);
        let folders = SEARCH_PATH.split(':').filter(|_| !typed.contains(&b'/'));
        let mut directory = None;
        for folder in [PROJECT].into_iter().chain(folders) {
            match self.resolve(&Path::ROOT, &in_folder(folder, typed), Follow::All).and_then(Entry::existing) {
                Ok(entry) if entry.is_directory() => directory = Some(entry),
                Err(Errno::ENOENT) => {}
                found => return Ok(found?),
            }
        }
        // The guest cannot see it. Say what it is on the host, if it is anything.
        let host = self.host.path(Request::RealPath(typed));
        match (directory, host.and_then(|path| self.host.metadata(Target::Path(&path)))) {
            (_, Ok(metadata)) if metadata.kind == Kind::Directory => Err(foreign("a directory")),
            (_, Ok(metadata)) if metadata.kind == Kind::Special => Err(foreign("a device, pipe or socket")),
            (Some(entry), _) if !typed.is_empty() => Ok(entry),
            (_, Err(Errno::ENOENT)) => Err(StartError::NotFound),
            _ => Err(exposed.err().unwrap_or(Errno::EACCES).into()),
        }
    }

    /// A file's contents, and whether its mode lets anyone execute it.
    fn read_program(&mut self, entry: &Entry) -> Result<(Bytes, bool), StartError> {
        match &entry.node {
            Node::Host(path, metadata) if metadata.kind == Kind::File => {
                let request = Request::Open { path, read: true, write: false, create: None };
                let file = ask!(self.host, request, Reply::Opened(file, _) => file)?;
                let bytes = self.host.bytes(Request::Contents(file));
                self.host.perform(Request::Close(file))?;
                Ok((bytes?, metadata.mode & 0o111 != 0))
            }
            Node::Missing => Err(StartError::NotFound),
            Node::Text(_) => Err(foreign("a text file")),
            _ if entry.is_directory() => Err(foreign("a directory")),
            _ => Err(foreign("a device, pipe or socket")),
        }
    }

    /// Gives the current process a new program, with the arguments and environment that it holds.
    fn execute(&mut self, typed: &[u8], file: ProgramFile) -> Result<(), StartError> {
        let executable = Executable::parse(file.bytes)?;
        if !file.may_execute {
            return Err(StartError::NotExecutable);
        }
        if executable.memory_size() > self.memory_limit {
            return Err(StartError::TooLarge(executable.memory_size()));
        }
        let blame = |cause| StartError::Interpreter {
            path: executable.interpreter().unwrap_or_default().into(),
            cause: Box::new(cause),
        };
        let found = executable.interpreter().map(|path| self.read_interpreter(path)).transpose().map_err(blame)?;
        let parsed = found.as_ref().map(|(name, bytes)| Executable::parse(bytes).map(|executable| (name, executable)));
        let parsed = parsed.transpose().map_err(|error| blame(error.into()))?;
        let interpreter = parsed.as_ref().map(|(name, executable)| Image { executable, name });

        let mut random = [0; 16];
        self.random.fill_fixed(&mut random);
        let (arguments, environment) = (&self.process().arguments, &self.process().environment);
        let invocation = Invocation { path: typed, arguments, environment, random, user: USER };
        let program = Image { executable: &executable, name: &file.path.to_string() };
        let loaded = mini64_loader::load(program, interpreter, &invocation)?;

        let used = loaded.space.mapped_size() - STACK_SIZE;
        *self.memory_mut() = Memory::new(loaded.space, loaded.heap_start, used);
        self.process_mut().executable = file.path;
        let thread = self.thread_mut();
        thread.registers = loaded.registers;
        thread.name = Path::new(typed).name().iter().copied().take(Thread::MAX_NAME_LENGTH).collect();
        Ok(())
    }

    fn read_interpreter(&mut self, path: &[u8]) -> Result<(String, Bytes), StartError> {
        match self.resolve(&self.process().directory.clone(), path, Follow::All) {
            Ok(entry) => Ok((entry.path.to_string(), self.read_program(&entry)?.0)),
            Err(Errno::ENOENT) => Err(StartError::NotFound),
            Err(error) => Err(error.into()),
        }
    }
}

fn in_folder(folder: &str, path: &[u8]) -> Vec<u8> {
    if path.starts_with(b"/") { path.to_vec() } else { [folder.as_bytes(), b"/", path].concat() }
}
