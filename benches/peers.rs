//! Times programs on one core: natively, under `qemu-x86_64` and under `mini64 run`. It prints Markdown tables.
//!
//! `cargo bench --bench peers -- [NAME...]` runs all of them, or those named. It needs an x86-64 Linux host with the
//! packages that `scripts/test` installs, and those that the `build` scripts in `workloads` name.

#[allow(dead_code, reason = "the other benchmarks use the rest")]
mod timing;

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use timing::{Figures, LONG, MINI64, QEMU, duration, geometric_mean, is_wanted, measure, median};

const RUNNERS: [&[&str]; 3] = [&[], &[QEMU], &[MINI64, "run"]];
/// The long workloads also run in this way, once.
const INTERPRETER: &[&str] = &[MINI64, "run", "--engine", "interpreter"];
/// These are over so soon that they take more rounds.
const START_UP: [&str; 3] = ["hello", "ls", "python3"];

struct Row {
    name: String,
    /// For each runner, and then each variant.
    figures: Vec<Figures>,
}

impl Row {
    /// How many times as fast as QEMU a runner is.
    fn speedup(&self, runner: usize) -> f64 {
        self.figures[1].seconds / self.figures[runner].seconds
    }
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let folder = folder.path();
    let mut commands = timing::build("build", folder, &[])?;
    timing::build("build", &folder.join("v3"), &["-march=x86-64-v3"])?;
    commands.push(("numeric-v3".into(), "v3/numeric".into()));
    let (long, short): (Vec<_>, Vec<_>) = commands.into_iter().partition(|(name, _)| LONG.contains(&&**name));
    let mut groups = Vec::new();
    for name in ["large", "further"] {
        groups.push((folder.join(name), timing::build(&format!("{name}/build"), &folder.join(name), &[])?));
    }
    let pinning = Command::new("taskset").args(["-cp", "0", &std::process::id().to_string()]).output()?;
    ensure!(pinning.status.success(), "cannot keep to one core");

    let rows = table(folder, long, &[INTERPRETER])?;
    for (title, runner) in [("mini64", 2), ("The interpreter", 3)] {
        let mean =
            |left_out| geometric_mean(rows.iter().filter(|row| row.name != left_out).map(|row| row.speedup(runner)));
        println!("{title}: {:.2}x in geometric mean, and {:.2}x without numeric.", mean(""), mean("numeric"));
    }
    table(folder, short, &[])?;
    for (folder, commands) in groups {
        let rows = table(&folder, commands, &[])?;
        let slowdown = geometric_mean(rows.iter().map(|row| row.figures[2].seconds / row.figures[0].seconds));
        println!(
            "Geometric mean: {:.2}x, and {slowdown:.1}x beside native.",
            geometric_mean(rows.iter().map(|row| row.speedup(2)))
        );
    }
    Ok(())
}

fn table(folder: &Path, commands: Vec<(String, String)>, variants: &[&[&str]]) -> Result<Vec<Row>> {
    let more = &["Interpreter"][..variants.len()];
    let columns =
        [&["Native", "QEMU", "mini64", "Speed-up", "Beside native", "CPU time", "Memory, native"], more].concat();
    println!("\n| Program | {} |\n|---|{}", columns.join(" | "), "--:|".repeat(columns.len()));
    let mut rows = Vec::new();
    for (name, command) in commands.into_iter().filter(|(name, _)| is_wanted(name)) {
        let rounds = if START_UP.contains(&&*name) { 51 } else { 3 };
        let row = Row { figures: compare(folder, &command, rounds, variants).context(name.clone())?, name };
        let [native, qemu, ours] = [0, 1, 2].map(|runner| row.figures[runner]);
        let times = [native, qemu, ours].map(|figures| duration(figures.seconds)).join(" | ");
        print!("| {} | {times} | {:.2}x | {:.1}x ", row.name, row.speedup(2), ours.seconds / native.seconds);
        print!("| {} | {:.0} MB, {:.0} MB |", duration(ours.cpu_seconds), ours.megabytes, native.megabytes);
        println!(
            "{}",
            String::from_iter(
                (RUNNERS.len()..row.figures.len()).map(|runner| format!(" {:.2}x |", row.speedup(runner)))
            )
        );
        rows.push(row);
    }
    println!();
    Ok(rows)
}

/// The runners take turns, so that a change in the machine's speed hits them all.
fn compare(folder: &Path, command: &str, rounds: usize, variants: &[&[&str]]) -> Result<Vec<Figures>> {
    let runners = [&RUNNERS, variants].concat();
    let turns =
        Vec::from_iter((0..RUNNERS.len()).cycle().take(rounds * RUNNERS.len()).chain(RUNNERS.len()..runners.len()));
    let (mut samples, mut expected) = (vec![Vec::new(); runners.len()], None);
    let options = std::fs::read_to_string(folder.join("options")).unwrap_or_default();
    let progress = ProgressBar::new(turns.len() as u64);
    for runner in progress.wrap_iter(turns.into_iter()) {
        let options = options.split_whitespace().filter(|_| runners[runner].contains(&MINI64));
        let words: Vec<&str> = runners[runner].iter().copied().chain(options).chain(command.split(' ')).collect();
        let (figures, output) = measure(folder, &words).with_context(|| format!("cannot run {}", words.join(" ")))?;
        ensure!(*expected.get_or_insert_with(|| output.clone()) == output, "{} prints something else", words.join(" "));
        samples[runner].push(figures);
    }
    progress.finish_and_clear();
    Ok(samples.into_iter().map(median).collect())
}
