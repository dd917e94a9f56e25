//! Builds the workloads, and times commands.

use std::io::Read;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use wait4::Wait4;

pub const MINI64: &str = env!("CARGO_BIN_EXE_mini64");
pub const HEADLINE: [&str; 7] = ["lua", "sqlite", "zstd", "zlib", "numeric", "python", "awk"];

/// One run, or the median of several.
#[derive(Clone, Copy)]
pub struct Figures {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub megabytes: f64,
}

/// Whether the command line has this name, or has none.
pub fn is_wanted(name: &str) -> bool {
    let wanted = Vec::from_iter(std::env::args().skip(1).filter(|argument| !argument.starts_with('-')));
    wanted.is_empty() || wanted.iter().any(|wanted| wanted == name)
}

/// Builds the workloads with mini64's linker and more `flags` for gcc. Returns their names and commands.
pub fn build(folder: &Path, flags: &[&str]) -> Result<Vec<(String, String)>> {
    std::fs::create_dir_all(folder)?;
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_mini64-ld"), folder.join("ld"))?;
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/workloads/build");
    ensure!(
        Command::new(script).arg(folder).arg("-B").arg(folder).args(flags).status()?.success(),
        "cannot build the workloads"
    );
    let commands = std::fs::read_to_string(folder.join("commands"))?;
    Ok(commands
        .lines()
        .filter_map(|line| line.split_once('\t'))
        .map(|(name, command)| (name.into(), command.into()))
        .collect())
}

/// Runs a command that must succeed. Also returns what it printed.
pub fn measure(folder: &Path, words: &[&str]) -> Result<(Figures, Vec<u8>)> {
    let (figures, output, status) = run(folder, words)?;
    ensure!(status.success(), "{status}");
    Ok((figures, output))
}

pub fn geometric_mean(ratios: &[f64]) -> f64 {
    ratios.iter().product::<f64>().powf(1.0 / ratios.len() as f64)
}

pub fn run(folder: &Path, words: &[&str]) -> Result<(Figures, Vec<u8>, ExitStatus)> {
    let start = Instant::now();
    let mut child = Command::new(words[0])
        .args(&words[1..])
        .current_dir(folder)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let mut output = Vec::new();
    child.stdout.take().context("no pipe")?.read_to_end(&mut output)?;
    let (ending, seconds) = (child.wait4()?, start.elapsed().as_secs_f64());
    let cpu_seconds = (ending.rusage.utime + ending.rusage.stime).as_secs_f64();
    Ok((Figures { seconds, cpu_seconds, megabytes: ending.rusage.maxrss as f64 / 1e6 }, output, ending.status))
}

/// The run with the median wall time, and the highest memory of all.
pub fn median(mut samples: Vec<Figures>) -> Figures {
    samples.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    let megabytes = samples.iter().map(|sample| sample.megabytes).fold(0.0, f64::max);
    Figures { megabytes, ..samples[samples.len() / 2] }
}

pub fn duration(seconds: f64) -> String {
    if seconds < 0.1 { format!("{:.1} ms", seconds * 1e3) } else { format!("{seconds:.2} s") }
}
