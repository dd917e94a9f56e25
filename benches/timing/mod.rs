//! Builds the workloads, and times commands.

use std::io::Read;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use wait4::Wait4;

pub const MINI64: &str = env!("CARGO_BIN_EXE_mini64");
pub const QEMU: &str = "qemu-x86_64";
pub const LONG: [&str; 8] = ["lua", "sqlite", "zstd", "zlib", "numeric", "python", "awk", "cc1"];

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

/// Has a `script` build workloads with mini64's linker and more `flags` for gcc. Returns their names and commands.
pub fn build(script: &str, folder: &Path, flags: &[&str]) -> Result<Vec<(String, String)>> {
    std::fs::create_dir_all(folder)?;
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_mini64-ld"), folder.join("ld"))?;
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/workloads").join(script);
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
    let (figures, output, status) = run(folder, words, Stdio::piped())?;
    ensure!(status.success(), "{status}");
    Ok((figures, output))
}

/// The same without its output, whose pipe would stay open for as long as any child of the command lives.
pub fn time_alone(folder: &Path, words: &[&str]) -> Result<Figures> {
    let (figures, _, status) = run(folder, words, Stdio::null())?;
    ensure!(status.success(), "{status}");
    Ok(figures)
}

pub fn run(folder: &Path, words: &[&str], output: Stdio) -> Result<(Figures, Vec<u8>, ExitStatus)> {
    let start = Instant::now();
    let mut child = Command::new(words[0])
        .args(&words[1..])
        .current_dir(folder)
        // A script tells by this how to start further programs.
        .env("RUNNER", if words[0] == QEMU { QEMU } else { "" })
        .stdin(Stdio::null())
        .stdout(output)
        .stderr(Stdio::null())
        .spawn()?;
    let mut output = Vec::new();
    child.stdout.take().map(|mut pipe| pipe.read_to_end(&mut output)).transpose()?;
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

pub fn geometric_mean(ratios: impl IntoIterator<Item = f64>) -> f64 {
    let (product, count) =
        ratios.into_iter().fold((1.0, 0.0), |(product, count), ratio| (product * ratio, count + 1.0));
    product.powf(1.0 / count)
}

pub fn duration(seconds: f64) -> String {
    if seconds < 0.1 { format!("{:.1} ms", seconds * 1e3) } else { format!("{seconds:.2} s") }
}
