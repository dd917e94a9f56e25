//! What the page can ask for.

use mini64_inspect::debugger::{Answer, Debugger, View};
use mini64_inspect::history::History;
use mini64_inspect::text::{Line, Tone};
use mini64_inspect::{Program, Session, Syntax};
use mini64_kernel::host::Bytes;
use mini64_kernel::{Config, Machine, PROJECT, Path};
use mini64_linker::{Input, is_linkable};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::host::{self, File, Printed};
use crate::link::{Link, link};

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Request {
    /// Forgets all files.
    Clear,
    Link {
        inputs: Vec<String>,
    },
    Start(Launch),
    /// One of `mini64 debug`'s.
    Command {
        line: String,
    },
}

#[derive(Deserialize)]
pub struct Launch {
    /// One executable, or objects and archives.
    inputs: Vec<String>,
    /// As a shell would take them.
    arguments: String,
    stdin: String,
    seed: u64,
    entropy: String,
    intel: bool,
}

#[derive(Default)]
pub struct Playground {
    files: Vec<File>,
    run: Option<Run>,
}

struct Run {
    debugger: Debugger,
    printed: Printed,
    view: Option<View>,
}

impl Playground {
    /// Says what sort of file it is.
    pub fn add_file(&mut self, name: String, bytes: Vec<u8>, modified: i64) -> Value {
        let kind = match bytes.starts_with(b"\x7fELF") {
            _ if is_linkable(&bytes) => "linkable",
            true => "executable",
            false => "other",
        };
        self.files.retain(|file| file.name != name);
        self.files.push(File { name, bytes: Bytes::new(bytes), modified });
        json!({ "kind": kind })
    }

    pub fn answer(&mut self, request: Request) -> Result<Value, String> {
        match request {
            Request::Clear => {
                *self = Playground::default();
                Ok(json!({}))
            }
            Request::Link { inputs } => Ok(json!(self.link(&inputs))),
            Request::Start(launch) => {
                self.run = None;
                let run = self.run.insert(self.start(launch)?);
                let answer = run.debugger.start();
                Ok(run.describe(answer))
            }
            Request::Command { line } => {
                let run = self.run.as_mut().ok_or("no program has been started")?;
                let answer = run.debugger.execute(&line);
                Ok(run.describe(answer))
            }
        }
    }

    fn named(&self, names: &[String]) -> Vec<&File> {
        names.iter().filter_map(|name| self.files.iter().find(|file| file.name == *name)).collect()
    }

    fn link(&self, names: &[String]) -> Link {
        link(&Vec::from_iter(self.named(names).into_iter().map(|file| Input { name: &file.name, bytes: &file.bytes })))
    }

    fn start(&self, launch: Launch) -> Result<Run, String> {
        let (name, elf, program) = match self.named(&launch.inputs)[..] {
            [file] if !is_linkable(&file.bytes) => (format!("./{}", file.name), None, Program::default()),
            _ => self
                .link(&launch.inputs)
                .executable
                .map(|(elf, program)| ("a.out".into(), Some(elf), program))
                .ok_or("the link failed")?,
        };
        let arguments = shlex::split(&launch.arguments).ok_or("a quote in the arguments is not closed")?;
        let config = Config {
            arguments: [name.clone()].into_iter().chain(arguments).map(String::into_bytes).collect(),
            project: Some(Path::new(PROJECT)),
            entropy: Some(launch.entropy).filter(|digits| !digits.is_empty()),
            seed: launch.seed,
            ..Config::default()
        };
        let printed = Printed::default();
        let host = host::new(self.files.clone(), launch.stdin.into_bytes(), printed.clone());
        let executable =
            elf.as_deref().map_or(mini64_kernel::Program::File(name.as_bytes()), mini64_kernel::Program::Bytes);
        let machine = Machine::start(executable, &config, host).map_err(|error| match error {
            mini64_kernel::StartError::Interpreter { .. } => {
                format!("{name} needs shared libraries, and there are none here; link it with -static")
            }
            _ => format!("{name}: {error}"),
        })?;
        let mut history = History::new(machine).map_err(|error| error.to_string())?;
        history.should_stop = Box::new(|| crate::should_stop());
        let files = self.files.clone();
        let read_source = Box::new(move |path: &str| {
            let file = files.iter().find(|file| path.rsplit('/').next() == Some(&file.name))?;
            Some(String::from_utf8_lossy(&file.bytes).into())
        });
        let syntax = if launch.intel { Syntax::Intel } else { Syntax::Att };
        Ok(Run { debugger: Debugger::new(Session::new(history, program), syntax, read_source), printed, view: None })
    }
}

impl Run {
    fn describe(&mut self, answer: Answer) -> Value {
        let view = self.debugger.view_with_map(self.view.as_ref());
        let source = view.source.as_ref().and_then(|line| self.debugger.source(&line.file));
        let printed = self.printed.borrow();
        let reply = json!({
            "answer": answer.unwrap_or_else(|error| vec![Line::new(Tone::Warning, error)]),
            "view": view,
            "source": source,
            "output": String::from_utf8_lossy(&printed[..printed.len().min(view.output_length as usize)]),
            "digest": format!("{:016x}", self.debugger.session.history.machine().digest()),
        });
        self.view = Some(view);
        reply
    }
}
