//! Times the workloads natively, under `qemu-x86_64` and under `mini64 run`, and prints a Markdown table.
//!
//! `cargo bench --bench peers -- [NAME...]` runs all of them, or those named. It needs an x86-64 Linux
//! host with the packages that `scripts/test` installs.

mod timing;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use timing::{Figures, HEADLINE, MINI64, duration, geometric_mean, is_wanted, measure, median};

const RUNNERS: [&[&str]; 4] = [&[], &["qemu-x86_64"], &[MINI64, "run"], &[MINI64, "run", "--cpu", "x86-64-v1"]];
/// These are over so soon that they take more rounds.
const START_UP: [&str; 3] = ["hello", "ls", "python3"];

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut commands = timing::build(folder.path(), &[])?;
    timing::build(&folder.path().join("v3"), &["-march=x86-64-v3"])?;
    commands.push(("numeric-v3".into(), "v3/numeric".into()));
    println!(
        "| Workload | Native | QEMU | mini64 | Speed-up | CPU time \
         | `--cpu x86-64-v1` | Native memory | mini64 memory |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    let mut speedups = Vec::new();
    for (name, command) in commands.iter().map(|(name, command)| (&**name, command)).filter(|(name, _)| is_wanted(name))
    {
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
        let mean = geometric_mean(&speedups);
        println!("\nGeometric mean over {}: {mean:.2}x", HEADLINE.join(", "));
    }
    Ok(())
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
