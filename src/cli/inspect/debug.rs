//! `mini64 debug`, and running its commands from a script.

use std::io::{BufRead, IsTerminal};
use std::path::PathBuf;

use clap::Args;
use mini64::inspect::debugger::Debugger;
use mini64::inspect::text::{Line, Tone};

use super::streams::{self, Input, Output, Streams};
use super::{Subject, SyntaxOption, screen, sources, style};
use crate::cli::{Failure, host, read_file, read_text};

pub const PROMPT: &str = "(mini64) ";

const AFTER_HELP: &str = "\
It starts in main. The commands are gdb's usual ones, and `help` lists them. With --script
or --command, or if standard input is not a terminal, they run without the screen.

Examples:
  mini64 debug programs/frames/frames.o
  mini64 debug -e 'break func2' -e continue -e 'reverse-finish' programs/frames/frames.o
  mini64 debug --script commands.txt --stdin input.txt ./program";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct Arguments {
    /// Run the commands in this file, one on each line
    #[arg(long, short = 'x', value_name = "FILE")]
    script: Option<PathBuf>,

    /// Run this command, after any script
    #[arg(long, short = 'e', value_name = "COMMAND")]
    command: Vec<String>,

    /// Give the program this file as its standard input
    #[arg(long, value_name = "FILE")]
    stdin: Option<PathBuf>,

    #[command(flatten)]
    syntax: SyntaxOption,

    #[command(flatten)]
    subject: Subject,
}

pub fn run(arguments: &Arguments) -> Result<u8, Failure> {
    let mut input = arguments.stdin.as_deref().map(read_file).transpose()?.map(streams::input_of);
    let (subject, guest) = (&arguments.subject, arguments.subject.guest()?);
    let open = |input: Option<Input>, output| {
        let session = subject.open(&guest, Streams { host: host::native(), input, output })?;
        Ok(Debugger::new(session, arguments.syntax.get(), sources::reader(&subject.words[0])))
    };
    let script = match &arguments.script {
        Some(path) => Some((path.display().to_string(), read_text(path)?)),
        None if !arguments.command.is_empty() => None,
        None if std::io::stdin().is_terminal() && std::io::stdout().is_terminal() => {
            return subject.close(screen::run(&guest.name, input, open)?.session).map(|()| 0);
        }
        None => {
            input.get_or_insert_with(|| streams::input_of(Vec::new()));
            let mut debugger = open(input, Output::ToStderr)?;
            let lines = std::io::stdin()
                .lock()
                .split(b'\n')
                .map_while(Result::ok)
                .map(|line| String::from_utf8_lossy(&line).into());
            let result = follow(&mut debugger, lines.zip(1..).map(|(line, number)| (format!("line {number}"), line)));
            return subject.close(debugger.session).and(result);
        }
    };
    let from_script = script.iter().flat_map(|(name, text)| {
        Vec::from_iter(text.lines().zip(1..).map(|(line, number)| (format!("{name}:{number}"), line.to_string())))
    });
    let mut debugger = open(input, Output::ToStderr)?;
    let result = follow(
        &mut debugger,
        from_script.chain(arguments.command.iter().map(|line| (format!("`{line}`"), line.clone()))),
    );
    subject.close(debugger.session).and(result)
}

/// Runs commands until one fails. Each comes with what an error message calls it.
fn follow(debugger: &mut Debugger, commands: impl Iterator<Item = (String, String)>) -> Result<u8, Failure> {
    style::print(debugger.start()?)?;
    let lines = commands
        .flat_map(|(place, text)| Vec::from_iter(text.split('\r').map(|line| (place.clone(), line.to_string()))));
    for (place, line) in lines {
        let line = line.trim_start_matches('\u{feff}').trim();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        style::print([Line::new(Tone::Dim, PROMPT).with(Tone::Plain, line)])?;
        style::print(debugger.execute(line).map_err(|error| Failure::from(error).context(place))?)?;
        if debugger.has_quit {
            break;
        }
    }
    Ok(0)
}
