//! `mini64 run --explore`: the same program under many schedules, so that a race becomes a bug that can be repeated.

use std::io::Write;

use indicatif::ProgressBar;
use mini64::kernel::host::{Captured, Overlay};
use mini64::kernel::{Config, Ending, Printable, Stop};

use super::program::Guest;
use super::{Failure, print_line, say, status};

/// A schedule can make a program loop for ever, so each gets this many times the first run's instructions,
const SLOWDOWN_ALLOWED: u64 = 100;
/// and this many more.
const INSTRUCTIONS_ALLOWED: u64 = 1_000_000_000;

const OUTCOMES_SHOWN: usize = 10;
const SEEDS_SHOWN: usize = 10;
const LINE_SHOWN: usize = 100;

#[derive(PartialEq)]
struct Outcome {
    status: u8,
    /// How it ended, in words.
    ending: String,
    captured: Captured,
}

struct Explorer<'a> {
    guest: &'a Guest,
    config: Config,
    overlay: Overlay,
    /// Whether any run has used the date or a secret.
    needs_pins: bool,
}

impl Explorer<'_> {
    /// Also returns the number of instructions.
    fn run(&mut self, seed: u64, budget: u64) -> Result<(Outcome, u64), Failure> {
        let (host, captured) = self.overlay.host();
        let mut machine = self.guest.start(&Config { seed, ..self.config.clone() }, host)?;
        let ending = if let Stop::Ended(ending) = machine.run(budget, None) { ending } else { machine.halt() };
        self.needs_pins |= machine.entropy().is_some() || machine.date().is_some();
        let words = match &ending {
            Ending::Exited(status) => format!("exit status {status}"),
            Ending::Killed(signal, _) => format!("killed by {signal:?}"),
            Ending::Deadlocked(_) => "deadlock".into(),
            Ending::Halted => format!("still running after {budget} instructions"),
        };
        Ok((Outcome { status: status::of(&ending), ending: words, captured: captured.take() }, machine.instructions()))
    }
}

/// Runs the schedule of `config`, whose output is shown, and then `count` more. Returns the exit status.
pub fn explore(guest: &Guest, config: Config, count: u64, limit: Option<u64>) -> Result<u8, Failure> {
    say("every run gets the same input, and what it writes to files is thrown away");
    let first_seed = config.seed;
    let overlay = Overlay::new(Box::new(super::host::native()));
    let mut explorer = Explorer { guest, config, overlay, needs_pins: false };
    let (usual, instructions) = explorer.run(first_seed, limit.unwrap_or(u64::MAX))?;
    // The report matters even if nobody reads the output.
    let _ = std::io::stdout().write_all(&usual.captured.output).and(std::io::stdout().flush());
    let _ = std::io::stderr().write_all(&usual.captured.error);

    let budget = limit.unwrap_or(instructions.saturating_mul(SLOWDOWN_ALLOWED).saturating_add(INSTRUCTIONS_ALLOWED));
    let (mut findings, mut differing): (Vec<(Outcome, Vec<u64>)>, _) = (Vec::new(), 0);
    let progress = ProgressBar::new(count);
    for seed in (1..=count).map(|step| first_seed.wrapping_add(step)) {
        let (outcome, _) = explorer.run(seed, budget)?;
        differing += u64::from(outcome != usual);
        match findings.iter().position(|(known, _)| *known == outcome) {
            Some(index) => findings[index].1.push(seed),
            None if outcome != usual && findings.len() < OUTCOMES_SHOWN => findings.push((outcome, vec![seed])),
            None => {}
        }
        progress.inc(1);
    }
    progress.finish_and_clear();

    let Some((_, seeds)) = findings.first() else {
        say(format_args!("all {count} seeds gave the same output and {}", usual.ending));
        return Ok(usual.status);
    };
    say(format_args!("{differing} of {count} seeds differ from seed {first_seed} ({}):", usual.ending));
    findings.iter().for_each(|(outcome, seeds)| print_line(describe(outcome, seeds, &usual)));
    let others = differing - findings.iter().map(|(_, seeds)| seeds.len() as u64).sum::<u64>();
    if others > 0 {
        print_line(format_args!("  and {others} more, with other outcomes"));
    }
    let pin = if explorer.needs_pins { " --hermetic" } else { "" };
    say(format_args!("to repeat one, run with --seed {}{pin} instead of --explore", seeds[0]));
    Ok(status::DIFFERENT)
}

fn describe(outcome: &Outcome, seeds: &[u64], usual: &Outcome) -> String {
    let listed = Vec::from_iter(seeds.iter().take(SEEDS_SHOWN).map(u64::to_string)).join(", ");
    let more =
        if seeds.len() > SEEDS_SHOWN { format!(" and {} more", seeds.len() - SEEDS_SHOWN) } else { String::new() };
    let differences = [
        (outcome.ending != usual.ending).then(|| outcome.ending.clone()),
        first_difference("stdout", &outcome.captured.output, &usual.captured.output),
        first_difference("stderr", &outcome.captured.error, &usual.captured.error),
    ];
    let noun = if seeds.len() == 1 { "seed" } else { "seeds" };
    format!("  {noun} {listed}{more}: {}", Vec::from_iter(differences.into_iter().flatten()).join("; "))
}

pub fn first_difference(stream: &str, found: &[u8], usual: &[u8]) -> Option<String> {
    fn lines(text: &[u8]) -> impl Iterator<Item = Option<&[u8]>> {
        text.split_inclusive(|&byte| byte == b'\n').map(Some).chain([None])
    }
    let (index, (found, usual)) =
        lines(found).zip(lines(usual)).enumerate().find(|(_, (found, usual))| found != usual)?;
    let [found, usual] = [found, usual].map(|line| match line.map(|line| line.strip_suffix(b"\n").unwrap_or(line)) {
        Some(line) => format!("\"{}\"", Printable(&line[..line.len().min(LINE_SHOWN)])),
        None => "missing".into(),
    });
    Some(format!("line {} of {stream} is {found}, not {usual}", index + 1))
}
