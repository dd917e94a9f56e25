//! `mini64 run`.

use std::ffi::OsString;

use mini64::kernel::Stop;

use super::options::MachineOptions;
use super::stats::Report;
use super::{Failure, explain, explore, print_line, program, status};

const USAGE: &str = "\
mini64 run [OPTIONS] PROGRAM [ARGS]...
       mini64 run [OPTIONS] A.o B.o LIB.a [-- ARGS...]";

const AFTER_HELP: &str = "\
The guest sees the current folder as /project, and may write there. It can also read
the system's programs and libraries, and any file named on the command line.
Its clock, process id and environment are fixed, so every run is the same.

Exit status: the guest's; 128+N if signal N ended it; 124 a limit; 125 mini64 failed;
126 not executable; 127 not found; 2 usage; 1 link error, or --explore found a difference.

Examples:
  mini64 run programs/square/m.o programs/square/sqr.o
  mini64 run --strace ./hello
  mini64 run --explore 100 ./threads
  mini64 run --mount ~/data:/data:ro --env LANG=C.UTF-8 ./report /data
  mini64 run --stats --max-instructions 1000000 main.o libtools.a -- -v";

#[derive(clap::Args)]
#[command(override_usage = USAGE, after_help = AFTER_HELP)]
pub struct Arguments {
    #[command(flatten)]
    machine: MachineOptions,

    /// Try N more seeds on a throw-away copy of the files, and report those whose output or status differs
    #[arg(long, value_name = "N", conflicts_with_all = ["live", "net", "strace", "stats", "stats_json"])]
    explore: Option<u64>,

    /// An x86-64 Linux executable and its arguments, or objects and archives to link with the built-in C library
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    words: Vec<OsString>,
}

/// Returns the exit status.
pub fn run(Arguments { machine: options, explore, words }: &Arguments) -> Result<u8, Failure> {
    if let Some(count) = *explore {
        let guest = program::Guest::prepare(words)?;
        return explore::explore(&guest, options.config(&guest.arguments)?, count, options.max_instructions);
    }
    let (mut machine, name) = program::start(words, options)?;
    let report = Report::prepare(options, words)?;
    if options.strace {
        machine.trace(|line| print_line(line));
    }
    let ending = match machine.run(options.max_instructions.unwrap_or(u64::MAX), None) {
        Stop::Ended(ending) => ending,
        Stop::Paused => machine.halt(),
        Stop::CannotReplay(error) => return Err(anyhow::Error::from(error).into()),
    };
    let status = if machine.clues().lost_writes.is_empty() { status::of(&ending) } else { status::FAILED };
    explain::ending(&machine, &name, &ending);
    report.write(&machine, status)?;
    // The host frees it all at once, and faster.
    std::mem::forget(machine);
    Ok(status)
}
