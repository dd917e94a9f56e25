//! The commands that measure what a run costs.

mod baseline;
pub mod bench;
pub mod compare;
pub mod order;
mod page;
mod table;
mod variants;

use std::path::{Path, PathBuf};

use clap::builder::PossibleValuesParser;
use indicatif::{ProgressBar, ProgressStyle};
use mini64::inspect::Program;
use mini64::inspect::cost::{self, Counts, MODEL_VERSION, Profile};
use mini64::kernel::host::Host;
use mini64::kernel::{BEHAVIOUR_VERSION, Ending, Machine};
use serde_json::{Value, json};

use crate::cli::options::MachineOptions;
use crate::cli::program::Guest;
use crate::cli::stats::FORMAT_VERSION;
use crate::cli::{Failure, print_line, read_text, status};

#[derive(clap::Args)]
struct BreakdownOptions {
    /// The figure by which functions are ranked
    #[arg(long, value_name = "NAME", default_value = "cycles", hide_possible_values = true)]
    #[arg(value_parser = PossibleValuesParser::new(Counts::default().named().map(|(name, _)| name)))]
    figure: String,

    /// How many of them are listed
    #[arg(long, value_name = "N", default_value = "10")]
    top: usize,
}

/// A run that has been measured.
struct Measured {
    profile: Profile,
    machine: Machine,
    ending: Ending,
}

/// `map` is the linker's map of the program.
fn measure(
    guest: &Guest,
    map: Option<&Path>,
    options: &MachineOptions,
    host: Box<dyn Host>,
) -> Result<Measured, Failure> {
    let mut machine = guest.start(&options.hermetic_config(&guest.arguments)?, host)?;
    if options.strace {
        machine.trace(|line| print_line(line));
    }
    let origins = map.map(read_text).transpose()?.map(|text| crate::cli::link_map::parse(&text));
    let program = origins.map_or_else(|| guest.symbols(), |origins| Program::new(guest.elf.clone(), origins));

    const QUIET: u64 = 200_000_000;
    let style =
        ProgressStyle::with_template("{spinner} {human_pos} instructions in {elapsed}").map_err(anyhow::Error::from)?;
    let spinner = ProgressBar::no_length().with_style(style);
    let limit = options.max_instructions.unwrap_or(u64::MAX);
    let result =
        cost::measure(&mut machine, program, limit, |count| _ = (count > QUIET).then(|| spinner.set_position(count)));
    spinner.finish_and_clear();
    result.map(|(profile, ending)| Measured { profile, machine, ending }).map_err(Failure::from)
}

impl Measured {
    fn status(&self) -> u8 {
        status::of(&self.ending)
    }

    fn to_json(&self) -> Value {
        let mut object = json!(self.profile);
        for (name, value) in [
            ("version", FORMAT_VERSION),
            ("behaviour", BEHAVIOUR_VERSION),
            ("model", MODEL_VERSION),
            ("exit", self.status().into()),
        ] {
            object[name] = value.into();
        }
        object
    }
}

/// `PROGRAM.map`, unless it is left over from an earlier link.
fn map_beside(program: &Path) -> Option<PathBuf> {
    let map = program.with_added_extension("map");
    let [linked, written] = [program, &map].map(|path| path.metadata().and_then(|file| file.modified()).ok());
    (written? + std::time::Duration::from_secs(5) >= linked?).then_some(map)
}

/// Such as "+1.25%", or nothing if there is no change.
fn change(before: u64, after: u64) -> String {
    let percent = 100.0 * (after as f64 / before as f64 - 1.0);
    match percent.abs() {
        _ if before == after => String::new(),
        0.01..f64::INFINITY => format!("{percent:+.2}%"),
        _ => format!("{:+}", i128::from(after) - i128::from(before)),
    }
}
