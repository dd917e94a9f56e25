//! `mini64 run`.

use std::ffi::OsString;

use mini64::inspect::history::History;
use mini64::inspect::{Session, is_crash};
use mini64::kernel::host::NativeHost;
use mini64::kernel::{Checkpoint, Config, Ending, Machine, Stop};

use super::inspect::{self, SyntaxOption};
use super::options::MachineOptions;
use super::perf_map::PerfMap;
use super::program::Guest;
use super::stats::{self, Report};
use super::{Failure, explain, explore, host, print_line, status};

const USAGE: &str = "\
mini64 run [OPTIONS] PROGRAM [ARGS]...
       mini64 run [OPTIONS] A.o B.o LIB.a [-- ARGS...]";

const AFTER_HELP: &str = "\
The guest sees the current folder as /project, and may write there. It can also read
the system's programs and libraries, and any file named on the command line.
Runs differ only by their inputs, among them the date and fresh secrets; --hermetic pins both.

If a signal ends the guest, it ends mini64 too, which a shell shows as status 128+N.
Other exit statuses: the guest's; 124 a limit; 125 mini64 failed;
126 not executable; 127 not found; 2 usage; 1 link error, or --explore found a difference.

Examples:
  mini64 run programs/square/m.o programs/square/sqr.o
  mini64 run --strace ./hello
  mini64 run --explore 100 ./threads
  mini64 run --mount ~/data:/data:ro --env LANG=C.UTF-8 ./report /data
  mini64 run --stats --max-instructions 1000000 main.o libtools.a -- -v";

/// Being able to replay a crash is worth a few hundredths of a second, but not a slow shared mapping for good.
const RECORDED_ACCESSES: u64 = 20_000;

#[derive(clap::Args)]
#[command(override_usage = USAGE, after_help = AFTER_HELP)]
pub struct Arguments {
    #[command(flatten)]
    machine: MachineOptions,

    /// Try N more seeds on a throw-away copy of the files, and report those whose output or status differs
    #[arg(long, value_name = "N", conflicts_with_all = ["live", "net", "strace", "stats", "stats_json", "perf_map"])]
    explore: Option<u64>,

    /// Write /tmp/perf-PID.map, so that Linux's perf names the guest's compiled functions
    #[arg(long)]
    perf_map: bool,

    #[command(flatten)]
    syntax: SyntaxOption,

    /// An x86-64 Linux executable and its arguments, or objects and archives to link with the built-in C library
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    words: Vec<OsString>,
}

/// Returns the exit status.
pub fn run(Arguments { machine: options, explore, perf_map, syntax, words }: &Arguments) -> Result<u8, Failure> {
    let guest = Guest::prepare(words)?;
    if let Some(count) = *explore {
        return explore::explore(&guest, options.hermetic_config(&guest.arguments)?, count, options.max_instructions);
    }
    let host = host::native().forward_signals().forward_closing(!stats::needs_stdout(options));
    let config = Config { recorded_accesses: RECORDED_ACCESSES, ..options.config(&guest.arguments)? };
    let mut machine = guest.start(&config, Box::new(host))?;
    let report = Report::prepare(options, words)?;
    if options.strace {
        machine.trace(|line| print_line(line));
    }
    let perf_map = perf_map.then(|| PerfMap::create(&mut machine, guest.symbols())).transpose()?;
    let (ending, start) = run_to_end(&mut machine, options.max_instructions.unwrap_or(u64::MAX), perf_map)?;
    let status = status::of(&ending);
    let has_failed = explain::headline(&machine, &guest.name, &ending);
    let mut session = Session::new(History::resume(machine, start, Some(ending.clone())), guest.symbols());
    if is_crash(&ending) || ending == Ending::Halted {
        inspect::explain_crash(&mut session, syntax.get());
    }
    explain::aftermath(session.history.machine(), &guest.name, &ending, has_failed);
    report.write(session.history.machine(), status)?;
    if let Ending::Killed(signal, _) = ending {
        // Whoever started mini64 must be able to tell a crash from an exit status.
        NativeHost::die_of(signal);
    }
    // The host frees it all at once, and faster.
    std::mem::forget(session);
    Ok(status)
}

/// Also returns the run's first moment, from which a crash can be replayed, unless the journal has overflowed.
fn run_to_end(
    machine: &mut Machine,
    limit: u64,
    mut perf_map: Option<PerfMap>,
) -> anyhow::Result<(Ending, Option<Checkpoint>)> {
    const SLICE: u64 = 1 << 24;
    let mut start = Some(machine.checkpoint()?);
    loop {
        let stop = machine.run(SLICE.min(limit - machine.instructions()), None);
        perf_map.iter_mut().try_for_each(|perf_map| perf_map.update(machine))?;
        // Without a checkpoint, the machine stops keeping a journal.
        start.take_if(|start| !start.is_replayable());
        match stop {
            Stop::Ended(ending) => return Ok((ending, start)),
            Stop::Paused if machine.instructions() == limit => return Ok((machine.halt(), start)),
            Stop::Paused => {}
            Stop::CannotReplay(error) => return Err(error.into()),
        }
    }
}
