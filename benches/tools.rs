//! Times `mini64 bench` beside cachegrind, the tools that look inside a program, and the library. It prints Markdown.
//!
//! `cargo bench --bench tools -- [NAME...]` runs all of them, or those named: a workload, `debugger`, `large` or
//! `library`. The large program is mini64 itself, as `cargo build` makes it.

mod timing;

use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use mini64::inspect::debugger::Debugger;
use mini64::inspect::history::History;
use mini64::inspect::{Program, Session, Syntax};
use mini64::kernel::host::{NativeHost, Overlay};
use mini64::kernel::{self, Config, Machine};
use mini64::{Builder, Stop, linker};
use timing::{LONG, MINI64, duration, geometric_mean, is_wanted, measure, median, time_alone};

const CACHEGRIND: &str =
    "valgrind -q --tool=cachegrind --cache-sim=yes --branch-sim=yes --cachegrind-out-file=/dev/null";
const BILLION: &str = "1000000000";

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let commands = timing::build("build", folder.path(), &[])?;
    // This comes first, because a child's peak memory never reads less than its parent's.
    if is_wanted("large") {
        time_on_large_program(folder.path())?;
    }
    if is_wanted("debugger") {
        time_debugger(folder.path())?;
    }
    if is_wanted("library") {
        time_tiny_runs()?;
    }
    println!("| Workload | cachegrind | `mini64 bench` | Speed-up | CPU time |\n|---|--:|--:|--:|--:|");
    let mut speedups = Vec::new();
    for (name, command) in commands.iter().filter(|(name, _)| LONG.contains(&&**name) && is_wanted(name)) {
        let time = |tool: &[&str]| {
            measure(folder.path(), &[tool, &Vec::from_iter(command.split(' '))].concat()).context(name.clone())
        };
        let (theirs, ours) = (time(&Vec::from_iter(CACHEGRIND.split(' ')))?.0, time(&[MINI64, "bench"])?.0);
        speedups.push(theirs.seconds / ours.seconds);
        let [their_time, our_time, cpu_time] = [theirs.seconds, ours.seconds, ours.cpu_seconds].map(duration);
        println!("| {name} | {their_time} | {our_time} | {:.2}x | {cpu_time} |", theirs.seconds / ours.seconds);
    }
    println!("\nGeometric mean: {:.2}x", geometric_mean(speedups));
    Ok(())
}

fn time_debugger(folder: &Path) -> Result<()> {
    let traps = ["-e", "break lua_close", "-e", "watch environ", "-e", "continue"];
    let mut samples = [Vec::new(), Vec::new()];
    for _ in 0..9 {
        for (command, samples) in [&["run"][..], &[&["debug"][..], &traps].concat()].into_iter().zip(&mut samples) {
            let words = [&[MINI64], command, &["--max-instructions", BILLION, "./lua", "mixed.lua"]].concat();
            samples.push(timing::run(folder, &words, Stdio::null())?.0);
        }
    }
    let [plain, trapped] = samples.map(|samples| median(samples).seconds);
    println!("A billion instructions of lua take {} under `run`, and", duration(plain));
    println!("{} with a breakpoint and a watchpoint: {:.2}x.\n", duration(trapped), trapped / plain);

    let project = Some(kernel::Path::new(folder.canonicalize()?.as_os_str().as_encoded_bytes()));
    let config = Config { arguments: vec!["./lua".into(), "mixed.lua".into()], project, ..Config::default() };
    let machine = Machine::start(kernel::Program::File(b"./lua"), &config, Box::new(NativeHost::default()))?;
    let mut debugger =
        Debugger::new(Session::new(History::new(machine)?, Program::default()), Syntax::Att, Box::new(|_| None));
    // The time depends on how far back the last checkpoint is.
    let mut times = Vec::new();
    for millions in (1000..1200).step_by(10) {
        debugger.execute(&format!("goto {millions}000000"))?;
        let start = Instant::now();
        debugger.execute("reverse-stepi")?;
        times.push(start.elapsed().as_secs_f64());
    }
    times.sort_by(f64::total_cmp);
    let [typical, longest] = [times[times.len() / 2], times[times.len() - 1]].map(duration);
    println!(
        "From {} moments after that, a step back takes {typical} in the median and {longest} at most.\n",
        times.len()
    );
    Ok(())
}

fn time_on_large_program(folder: &Path) -> Result<()> {
    let size = std::fs::copy(concat!(env!("CARGO_TARGET_TMPDIR"), "/../debug/mini64"), folder.join("large"))
        .context("run `cargo build` first")?;
    println!("| On a Rust program of {} MB with DWARF | Time | Memory |\n|---|--:|--:|", size / 1_000_000);
    for command in [
        "run",
        "map",
        "stack",
        "debug -e next -e backtrace -e reverse-next",
        "trace --html page --max-steps 200",
        "bench",
    ] {
        let words = Vec::from_iter([MINI64].into_iter().chain(command.split(' ')).chain(["./large", "--version"]));
        let figures = median((0..3).map(|_| time_alone(folder, &words)).collect::<Result<_>>().context(command)?);
        println!("| `{command}` | {} | {:.0} MB |", duration(figures.seconds), figures.megabytes);
    }
    println!();
    Ok(())
}

fn time_tiny_runs() -> Result<()> {
    const RUNS: u32 = 2000;
    let objects: [&[u8]; 2] = [include_bytes!("../programs/square/m.o"), include_bytes!("../programs/square/sqr.o")];
    let elf = linker::link_with_runtime(&objects.map(|bytes| linker::Input { name: "square", bytes }))?.elf;
    let (builder, overlay) = (Builder::in_memory("square", elf), Overlay::new(Box::new(NativeHost::default())));
    let start = Instant::now();
    for _ in 0..RUNS {
        ensure!(matches!(builder.start_on(overlay.host().0)?.run(u64::MAX, None), Stop::Ended(_)));
    }
    println!("Through the library, a run of `square` takes {:.2} ms.\n", 1e3 * (start.elapsed() / RUNS).as_secs_f64());
    Ok(())
}
