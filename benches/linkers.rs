//! Times the links of `workloads/record-links` with mini64-ld and its peers, and prints Markdown tables.
//!
//! `cargo bench --bench linkers -- [JOB...]` runs all of them, or those named. It needs an x86-64 Linux host with the
//! packages that `scripts/test` installs, and `wild` and `mold` on the path. `ld.lld` is timed too if it is there.

#[allow(dead_code, reason = "the other benchmarks use the rest")]
mod timing;

use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use timing::{geometric_mean, is_wanted, median, time_alone};

const MINI64_LD: &str = env!("CARGO_BIN_EXE_mini64-ld");
const JOBS: [&str; 6] = ["hello", "sqlite", "streams", "python", "rust", "llvm"];
/// By default the first three leave the clearing up to a second process, which nobody waits for.
const FAST_LINKERS: [&str; 3] = [MINI64_LD, "wild", "mold"];

struct Linker {
    program: &'static str,
    option: Option<&'static str>,
}

/// One linker's results for one job.
#[derive(Clone, Default)]
struct Figures {
    samples: Vec<timing::Figures>,
    output_size: u64,
}

impl Figures {
    fn median(&self) -> f64 {
        median(self.samples.clone()).seconds
    }
}

fn main() -> Result<()> {
    let jobs = Vec::from_iter(JOBS.into_iter().filter(|job| is_wanted(job)));
    ensure!(!jobs.is_empty(), "the jobs are: {}", JOBS.join(", "));
    let others = ["ld.bfd", "ld.lld"].into_iter().filter(|&program| program != "ld.lld" || version(program).is_ok());
    let ways = [None, Some("--no-fork")].map(|option| FAST_LINKERS.map(|program| Linker { program, option }));
    let linkers: Vec<_> =
        ways.into_iter().flatten().chain(others.map(|program| Linker { program, option: None })).collect();
    for linker in linkers.iter().filter(|linker| linker.option.is_none()) {
        println!("- {}", version(linker.program)?);
    }

    // The system's temporary folder may be in memory, and builds are not.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let recorder = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/workloads/record-links");
    ensure!(Command::new(recorder).arg(folder.path()).status()?.success(), "cannot record the links");
    let results = jobs.iter().map(|job| compare(folder.path(), job, &linkers).context(job.to_owned()));
    print_tables(&jobs, &linkers, &results.collect::<Result<Vec<_>>>()?);
    Ok(())
}

fn version(program: &str) -> Result<String> {
    let output =
        Command::new(program).arg("--version").output().with_context(|| format!("{program} is not on the path"))?;
    Ok(String::from_utf8_lossy(&output.stdout).lines().next().unwrap_or(program).into())
}

/// The linkers take turns, so that a change in the machine's speed hits them all. As in a rebuild, the inputs are in
/// the system's cache and each link replaces the output of the one before.
fn compare(folder: &Path, job: &str, linkers: &[Linker]) -> Result<Vec<Figures>> {
    const ROUNDS_FOR_GNU_LD: usize = 3;
    let rounds = if job == "llvm" { 11 } else { 41 };
    let progress = ProgressBar::new(rounds as u64 + 1);
    let mut results = vec![Figures::default(); linkers.len()];
    let mut expected = None;
    for round in 0..=rounds {
        for (number, (linker, figures)) in linkers.iter().zip(&mut results).enumerate() {
            if linker.program == "ld.bfd" && round > ROUNDS_FOR_GNU_LD {
                continue;
            }
            let output = folder.join(format!("{job}.{number}"));
            let sample = link(folder, job, linker, &output).context(linker.program)?;
            if round == 0 {
                let printed = run(job, &output)?;
                ensure!(*expected.get_or_insert(printed.clone()) == printed, "{} made another program", linker.program);
                figures.output_size = fs::metadata(&output)?.len();
            } else {
                figures.samples.push(sample);
            }
        }
        progress.inc(1);
    }
    progress.finish_and_clear();
    Ok(results)
}

fn link(folder: &Path, job: &str, linker: &Linker, output: &Path) -> Result<timing::Figures> {
    let (arguments, output) = (format!("@{job}.args"), output.to_string_lossy());
    let sample = time_alone(
        folder,
        &Vec::from_iter([linker.program].into_iter().chain(linker.option).chain([&*arguments, "-o", &output])),
    )?;
    // A second process that is still clearing up must not slow the next linker down.
    thread::sleep(Duration::from_secs_f64((sample.seconds / 2.0).clamp(0.01, 0.2)));
    Ok(sample)
}

/// What a linked program prints.
fn run(job: &str, program: &Path) -> Result<Vec<u8>> {
    let arguments: &[_] = if job == "python" { &["-I", "-S", "-B", "-c", "print(6 * 7)"] } else { &[] };
    let output = Command::new(program).args(arguments).output()?;
    ensure!(output.status.success() && !output.stdout.is_empty(), "{} does not work", program.display());
    Ok(output.stdout)
}

fn print_tables(jobs: &[&str], linkers: &[Linker], results: &[Vec<Figures>]) {
    let heading = |title: &str| println!("\n| {title} | {} |\n|---|{}", jobs.join(" | "), "--:|".repeat(jobs.len()));
    let row = |name: &str, cell: &dyn Fn(&[Figures]) -> String| {
        println!("| {name} | {} |", results.iter().map(|job| cell(job)).collect::<Vec<_>>().join(" | "));
    };
    let name = |linker: &Linker| {
        let program = linker.program.rsplit('/').next();
        format!("`{}`", program.into_iter().chain(linker.option).collect::<Vec<_>>().join(" "))
    };
    let (forking, unforked, gnu) = (0, FAST_LINKERS.len(), 2 * FAST_LINKERS.len());

    heading("Median time, ms");
    for (number, linker) in linkers.iter().enumerate() {
        row(&name(linker), &|job| format!("{:.1}", job[number].median() * 1e3));
    }
    heading("Speed-up over the faster of wild and mold");
    let mut means = Vec::new();
    for (title, ours, peers) in [
        ("All forking", forking, forking),
        ("None forking", unforked, unforked),
        ("Only the peers forking", unforked, forking),
    ] {
        let speedup = |job: &[Figures]| job[peers + 1].median().min(job[peers + 2].median()) / job[ours].median();
        row(title, &|job| format!("{:.2}x", speedup(job)));
        means.push(format!(
            "{:.2}x with {}",
            geometric_mean(results.iter().map(|job| speedup(job))),
            title.to_lowercase()
        ));
    }
    println!("\nGeometric mean: {}.", means.join(", "));

    heading("Peak memory, MB");
    for (number, linker) in linkers.iter().enumerate().skip(unforked) {
        row(&name(linker), &|job| format!("{:.1}", median(job[number].samples.clone()).megabytes));
    }
    heading("Size of the output, beside GNU ld's");
    for (number, linker) in linkers.iter().enumerate().take(unforked) {
        let growth = |job: &[Figures]| job[number].output_size as f64 / job[gnu].output_size as f64 - 1.0;
        row(&name(linker), &|job| format!("{:+.2}%", 100.0 * growth(job)));
    }
}
