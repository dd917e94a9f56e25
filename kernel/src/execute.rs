//! Gives a process a new program: an ELF executable with its interpreter, or a `#!` script.

use std::rc::Rc;

use mini64_cpu::FileBytes;
use mini64_loader::{Executable, Image, Invocation, Loaded, STACK_SIZE};

use crate::errno::require;
use crate::file::FileKind;
use crate::fs::{Entry, Follow, Node};
use crate::host::{Kind, Request};
use crate::kernel::Kernel;
use crate::memory::Memory;
use crate::process::{Invoked, Thread};
use crate::signal::{Action, AlternateStack};
use crate::{Errno, Path, StartError};

/// A script's interpreter may itself be a script, this many times over.
const MAX_SCRIPT_DEPTH: usize = 4;
/// Linux reads no more of a `#!` line than this.
const SCRIPT_LINE_LENGTH: usize = 255;

/// The file that a program comes from.
pub(crate) struct ProgramFile {
    pub path: Path,
    pub bytes: FileBytes,
    pub may_execute: bool,
}

pub(crate) fn foreign(description: &str) -> StartError {
    mini64_loader::Error::Foreign(description.into()).into()
}

/// The interpreter that a script's first line names, and the one argument that may follow it.
fn script_line(bytes: &[u8]) -> Option<Vec<Vec<u8>>> {
    let start = bytes[..bytes.len().min(SCRIPT_LINE_LENGTH)].strip_prefix(b"#!")?;
    let is_blank = |byte: &u8| b" \t".contains(byte);
    let trimmed = |text: &[u8]| {
        let first = text.iter().position(|byte| !is_blank(byte))?;
        Some(text[first..=text.iter().rposition(|byte| !is_blank(byte))?].to_vec())
    };
    let line = trimmed(start.split(|&byte| byte == b'\n' || byte == 0).next()?)?;
    Some(line.splitn(2, is_blank).filter_map(trimmed).collect())
}

impl From<StartError> for Errno {
    fn from(error: StartError) -> Errno {
        match error {
            StartError::NotFound => Errno::ENOENT,
            StartError::Unreadable(error) | StartError::Mount(_, error) => error,
            StartError::Invalid(mini64_loader::Error::ArgumentsTooLong) => Errno::E2BIG,
            StartError::Invalid(mini64_loader::Error::Map(_)) | StartError::TooLarge(_) => Errno::ENOMEM,
            StartError::Invalid(_) => Errno::ENOEXEC,
            StartError::NotExecutable => Errno::EACCES,
            StartError::Interpreter { cause, .. } => (*cause).into(),
        }
    }
}

impl Kernel {
    /// `execve`. Until the new program is fully loaded nothing changes, so that the caller can hear of any failure.
    pub fn replace_program(
        &mut self,
        entry: Entry,
        name: &[u8],
        mut arguments: Vec<Vec<u8>>,
        environment: Vec<Vec<u8>>,
    ) -> Result<(), Errno> {
        let file = self.read_program(&entry).map_err(|error| match error {
            StartError::Invalid(_) => Errno::EACCES,
            error => error.into(),
        })?;
        require(file.may_execute, Errno::EACCES)?;
        if arguments.is_empty() {
            arguments.push(Vec::new());
        }
        self.execute(name, file, Invoked { arguments, environment, ..Invoked::default() })?;
        let process = self.process_mut();
        process.has_executed = true;
        process.settings.is_dumpable = true;
        process.actions.iter_mut().for_each(Action::forget_handler);
        process.timers.0.retain(|&id, _| id < 0);
        for fd in process.descriptors.to_close_on_exec() {
            // There is nobody left to hear of an error.
            let _ = self.close_descriptor(fd);
        }
        Ok(())
    }

    pub fn read_program(&mut self, entry: &Entry) -> Result<ProgramFile, StartError> {
        let bytes = match &entry.node {
            Node::Host(path, metadata) if metadata.kind == Kind::File => {
                let request = Request::Open { path, read: true, write: false, create: None };
                let (file, _) = self.host.open(request)?;
                let bytes = self.program_bytes(file, &entry.path);
                self.close_on_host(file, metadata.identity)?;
                bytes?
            }
            &Node::Unnamed(id) => match self.files[id].kind {
                FileKind::Regular(file) => self.program_bytes(file.handle, &entry.path)?,
                _ => return Err(foreign("a device, pipe or socket")),
            },
            Node::Missing => return Err(StartError::NotFound),
            Node::Text(_) => return Err(foreign("a text file")),
            _ if entry.is_directory() => return Err(foreign("a directory")),
            _ => return Err(foreign("a device, pipe or socket")),
        };
        Ok(ProgramFile { path: entry.path.clone(), bytes, may_execute: self.status(entry)?.mode & 0o111 != 0 })
    }

    /// Makes the current thread the only one, at the start of the program that it knows as `name`.
    pub fn execute(&mut self, name: &[u8], mut file: ProgramFile, mut invoked: Invoked) -> Result<(), StartError> {
        let mut script = name.to_vec();
        for depth in 0.. {
            let Some(line) = script_line(file.bytes.bytes()) else { break };
            if !file.may_execute {
                return Err(StartError::NotExecutable);
            }
            require(depth <= MAX_SCRIPT_DEPTH, Errno::ELOOP)?;
            file = self.read_interpreter(&line[0])?;
            let rest = invoked.arguments.drain(..).skip(1);
            invoked.arguments =
                line.iter().cloned().chain([std::mem::replace(&mut script, line[0].clone())]).chain(rest).collect();
        }
        let loaded = self.load(name, &file, &invoked)?;

        self.stop_other_threads();
        self.leave_program();
        let used = loaded.space.mapped_size() - STACK_SIZE;
        let memory = self.memories.insert(Memory::new(loaded.space, loaded.heap_start, used));
        let process = self.process_mut();
        process.program = Rc::new(Invoked { path: file.path, auxiliary_vector: loaded.auxiliary_vector, ..invoked });
        let (pid, old) = (process.pid, std::mem::replace(&mut process.memory, memory));
        self.release_memory(old);
        let thread = self.thread_mut();
        (thread.tid, thread.registers, thread.id_to_clear) = (pid, loaded.registers, 0);
        thread.alternate_stack = AlternateStack::default();
        thread.name = Path::new(name).name().iter().copied().take(Thread::MAX_NAME_LENGTH).collect();
        Ok(())
    }

    fn load(&mut self, name: &[u8], file: &ProgramFile, invoked: &Invoked) -> Result<Loaded, StartError> {
        let executable = Executable::parse_file(&file.bytes)?;
        if !file.may_execute {
            return Err(StartError::NotExecutable);
        }
        if executable.memory_size() > self.memory_limit {
            return Err(StartError::TooLarge(executable.memory_size()));
        }
        let path = executable.interpreter().unwrap_or_default();
        let found = executable.interpreter().map(|path| self.read_interpreter(path)).transpose();
        let found = found.inspect_err(|_| self.clues.missing_library = Some(path.into()))?;
        let parsed = found
            .as_ref()
            .map(|file| Executable::parse_file(&file.bytes).map(|parsed| (file.path.to_string(), parsed)));
        let parsed = parsed.transpose().map_err(|error| blame(path, error.into()))?;
        let interpreter = parsed.as_ref().map(|(name, executable)| Image { executable, name });

        let mut random = [0; 16];
        self.random.fill_seed(&mut self.host, &mut random)?;
        let Invoked { arguments, environment, .. } = invoked;
        let invocation = Invocation { path: name, arguments, environment, random, user: self.user };
        Ok(mini64_loader::load(
            Image { executable: &executable, name: &file.path.to_string() },
            interpreter,
            &invocation,
        )?)
    }

    fn read_interpreter(&mut self, path: &[u8]) -> Result<ProgramFile, StartError> {
        let file = match self.resolve(&self.process().directory.clone(), path, Follow::All) {
            Ok(entry) => self.read_program(&entry),
            Err(Errno::ENOENT) => Err(StartError::NotFound),
            Err(error) => Err(error.into()),
        };
        file.map_err(|cause| blame(path, cause))
    }
}

fn blame(interpreter: &[u8], cause: StartError) -> StartError {
    StartError::Interpreter { path: interpreter.into(), cause: Box::new(cause) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_script_line_has_an_interpreter_and_at_most_one_argument() {
        let words = |line: &str| super::script_line(line.as_bytes()).map(|words| words.join(&b'|'));
        assert_eq!(words("#! /bin/sh\t -e  -u \nrest"), Some(b"/bin/sh|-e  -u".into()));
        assert_eq!(words("#!/bin/sh\r\n"), Some(b"/bin/sh\r".into()));
        assert_eq!([words("#!  \n/bin/sh"), words("# !/bin/sh")], [None, None]);
    }
}
