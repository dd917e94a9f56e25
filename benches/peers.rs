//! Times the workloads natively, under `qemu-x86_64` and under `mini64 run`, and prints a Markdown table.
//!
//! `cargo bench --bench peers -- [NAME...]` runs all of them, or those named. It needs an x86-64 Linux
//! host with the packages that `scripts/test` installs.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use wait4::Wait4;

const MINI64: &str = env!("CARGO_BIN_EXE_mini64");
const RUNNERS: [&[&str]; 4] = [&[], &["qemu-x86_64"], &[MINI64, "run"], &[MINI64, "run", "--cpu", "x86-64-v1"]];
const HEADLINE: [&str; 7] = ["lua", "sqlite", "zstd", "zlib", "numeric", "python", "awk"];
/// These are over so soon that they take more rounds.
const START_UP: [&str; 3] = ["hello", "ls", "python3"];

/// One run, or the median of several.
#[derive(Clone, Copy)]
struct Figures {
    seconds: f64,
    cpu_seconds: f64,
    megabytes: f64,
}

fn main() -> Result<()> {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let folder = tempfile::tempdir()?;
    let commands = build(folder.path())?;
    println!(
        "| Workload | Native | QEMU | mini64 | Speed-up | CPU time \
         | `--cpu x86-64-v1` | Native memory | mini64 memory |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    let mut speedups = Vec::new();
    for (name, command) in commands.lines().filter_map(|line| line.split_once('\t')) {
        if !wanted.is_empty() && !wanted.iter().any(|wanted| wanted == name) {
            continue;
        }
        let runners = if name.ends_with("-v3") { &RUNNERS[..3] } else { &RUNNERS };
        let figures = compare(folder.path(), runners, command, if START_UP.contains(&name) { 101 } else { 5 })
            .context(name.to_owned())?;
        let (native, qemu, ours) = (figures[0], figures[1], figures[2]);
        let speedup = qemu.seconds / ours.seconds;
        speedups.extend(HEADLINE.contains(&name).then_some(speedup));
        let [native_time, qemu_time, our_time, cpu_time] =
            [native.seconds, qemu.seconds, ours.seconds, ours.cpu_seconds].map(duration);
        let baseline_time = figures.get(3).map(|figures| duration(figures.seconds)).unwrap_or_default();
        print!("| {name} | {native_time} | {qemu_time} | {our_time} | {speedup:.2}x | {cpu_time} | {baseline_time} ");
        println!("| {:.0} MB | {:.0} MB |", native.megabytes, ours.megabytes);
    }
    if speedups.len() == HEADLINE.len() {
        let mean = speedups.iter().product::<f64>().powf(1.0 / speedups.len() as f64);
        println!("\nGeometric mean over {}: {mean:.2}x", HEADLINE.join(", "));
    }
    Ok(())
}

/// Builds the workloads with mini64's linker. Returns their names and commands.
fn build(folder: &Path) -> Result<String> {
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_mini64-ld"), folder.join("ld"))?;
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/workloads/build");
    for (into, processor) in [(folder.to_owned(), "-march=x86-64"), (folder.join("v3"), "-march=x86-64-v3")] {
        let status = Command::new(script).arg(into).arg("-B").arg(folder).arg(processor).status()?;
        ensure!(status.success(), "cannot build the workloads");
    }
    Ok(std::fs::read_to_string(folder.join("commands"))? + "numeric-v3\tv3/numeric\n")
}

/// The runners take turns, so that a change in the machine's speed hits them all.
fn compare(folder: &Path, runners: &[&[&str]], command: &str, rounds: usize) -> Result<Vec<Figures>> {
    let progress = ProgressBar::new((rounds * runners.len()) as u64);
    let (mut samples, mut expected) = (vec![Vec::new(); runners.len()], None);
    for _ in 0..rounds {
        for (runner, samples) in runners.iter().zip(&mut samples) {
            let words: Vec<&str> = runner.iter().copied().chain(command.split(' ')).collect();
            let (figures, output) =
                measure(folder, &words).with_context(|| format!("cannot run {}", words.join(" ")))?;
            ensure!(
                *expected.get_or_insert_with(|| output.clone()) == output,
                "{} prints something else",
                words.join(" ")
            );
            samples.push(figures);
            progress.inc(1);
        }
    }
    progress.finish_and_clear();
    Ok(samples.into_iter().map(median).collect())
}

fn measure(folder: &Path, words: &[&str]) -> Result<(Figures, Vec<u8>)> {
    let start = Instant::now();
    let mut child = Command::new(words[0])
        .args(&words[1..])
        .current_dir(folder)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut output = Vec::new();
    child.stdout.take().context("no pipe")?.read_to_end(&mut output)?;
    let (ending, seconds) = (child.wait4()?, start.elapsed().as_secs_f64());
    ensure!(ending.status.success(), "{}", ending.status);
    let cpu_seconds = (ending.rusage.utime + ending.rusage.stime).as_secs_f64();
    Ok((Figures { seconds, cpu_seconds, megabytes: ending.rusage.maxrss as f64 / 1e6 }, output))
}

/// The run with the median wall time, and the highest memory of all.
fn median(mut samples: Vec<Figures>) -> Figures {
    samples.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    let megabytes = samples.iter().map(|sample| sample.megabytes).fold(0.0, f64::max);
    Figures { megabytes, ..samples[samples.len() / 2] }
}

fn duration(seconds: f64) -> String {
    if seconds < 0.1 { format!("{:.1} ms", seconds * 1e3) } else { format!("{seconds:.2} s") }
}
