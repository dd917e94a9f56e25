//! `mini64 compare`.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use clap::Args;
use mini64::inspect::cost::{self, Difference};
use mini64::inspect::text::{Line, grouped};
use mini64::kernel::host::{Captured, Overlay};
use serde_json::{Value, json};

use super::table::Table;
use super::variants::{Build, LinkOptions};
use super::{BreakdownOptions, Measured, change, map_beside, measure, page};
use crate::cli::explore::first_difference;
use crate::cli::inspect::style;
use crate::cli::options::MachineOptions;
use crate::cli::output::OutputFile;
use crate::cli::program::Guest;
use crate::cli::stats::FORMAT_VERSION;
use crate::cli::{Failure, explain, host, print_bytes, say, status};

const AFTER_HELP: &str = "\
Each program gets the first one's name, and the same arguments, input and files.
The exit status is theirs, or 1 if their outputs differ.

Examples:
  mini64 compare ./before ./after -- input.txt
  mini64 compare --link 'gcc main.o -lm' --linker ld.bfd,mold,mini64-ld --html linkers.html
  mini64 compare --link 'gcc -static main.o' --flags '' --flags -Wl,--gc-sections --markdown";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct Arguments {
    /// Write JSON instead of tables
    #[arg(long)]
    json: bool,

    /// Write the tables as Markdown
    #[arg(long, conflicts_with = "json")]
    markdown: bool,

    /// Also write a page with charts, which needs no other file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    #[command(flatten)]
    breakdown: BreakdownOptions,

    #[command(flatten)]
    linking: LinkOptions,

    #[command(flatten)]
    machine: MachineOptions,

    /// Builds of one program
    #[arg(value_name = "PROGRAM", required_unless_present = "link")]
    programs: Vec<OsString>,

    /// Their arguments
    #[arg(last = true, value_name = "ARGS")]
    guest_arguments: Vec<OsString>,
}

/// A build and its run.
pub struct Entry {
    pub build: Build,
    pub(super) measured: Measured,
    captured: Captured,
}

pub struct Comparison {
    pub entries: Vec<Entry>,
    /// The figure by which functions are compared.
    pub figure: String,
    pub differences: Vec<Difference>,
    /// How the outputs differ, if they do.
    pub disagreements: Vec<String>,
}

pub fn run(arguments: &Arguments) -> Result<u8, Failure> {
    if arguments.machine.stats || arguments.machine.stats_json.is_some() {
        return Err(Failure::new(
            status::USAGE,
            anyhow!("--stats describes one run; `compare --json` has each one's figures"),
        ));
    }
    let html = OutputFile::check_any(&arguments.html, &[&arguments.programs[..], &arguments.guest_arguments].concat())?;
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let given = |path: &OsString| Build {
        name: path.display().to_string(),
        path: path.into(),
        map: map_beside(path.as_ref()),
        link_time: None,
    };
    let mut builds = Vec::from_iter(arguments.programs.iter().map(given));
    if let Some(command) = &arguments.linking.link {
        builds.extend(arguments.linking.build_all(command, folder.path())?);
    }
    let comparison = Comparison::run(builds, arguments)?;
    html.map(|file| file.write(page::render(&comparison, arguments.breakdown.top))).transpose()?;
    let tables = [comparison.figures(), comparison.functions(arguments.breakdown.top)]
        .into_iter()
        .filter(|table| table.0.len() > 1);
    match (arguments.json, arguments.markdown) {
        (true, _) => style::print_json(&comparison.to_json())?,
        (_, true) => style::print(tables.flat_map(|table| table.markdown()))?,
        _ => style::print(
            tables
                .flat_map(|table| table.draw())
                .chain(comparison.disagreements.is_empty().then(|| Line::plain("The outputs agree."))),
        )?,
    }
    comparison.disagreements.iter().for_each(|disagreement| say(format_args!("the outputs differ: {disagreement}")));
    Ok(if comparison.disagreements.is_empty() { comparison.entries[0].measured.status() } else { status::DIFFERENT })
}

impl Comparison {
    fn run(builds: Vec<Build>, arguments: &Arguments) -> Result<Comparison, Failure> {
        say("every run gets the same input, and what it writes to files is thrown away");
        let (overlay, mut entries, mut name) = (Overlay::new(Box::new(host::native())), Vec::new(), None);
        for build in builds {
            let mut guest = Guest::in_memory(&build.path)?;
            let name = name.get_or_insert_with(|| {
                if build.link_time.is_some() { "a.out".into() } else { guest.arguments[0].clone() }
            });
            guest.arguments = [name.clone()].into_iter().chain(arguments.guest_arguments.iter().cloned()).collect();
            let (host, captured) = overlay.host();
            let measured = measure(&guest, build.map.as_deref(), &arguments.machine, host)?;
            let captured = captured.take();
            if entries.is_empty() {
                print_bytes(&captured);
            }
            explain::ending(&measured.machine, &build.name, &measured.ending);
            entries.push(Entry { build, measured, captured });
        }
        let figure = arguments.breakdown.figure.clone();
        let differences =
            cost::differences(&Vec::from_iter(entries.iter().map(|entry| &entry.measured.profile)), &figure);
        let disagreements = entries[1..].iter().filter_map(|entry| entry.disagreement(&entries[0])).collect();
        Ok(Comparison { entries, figure, differences, disagreements })
    }

    fn table(&self, heading: &str) -> Table {
        let names = self
            .entries
            .iter()
            .enumerate()
            .flat_map(|(index, entry)| [&*entry.build.name, ""].into_iter().take(1 + index.min(1)));
        Table::new([heading].into_iter().chain(names))
    }

    /// Each figure's name, and its value in each build.
    pub fn rows(&self) -> Vec<(&'static str, Vec<u64>)> {
        let figures = Vec::from_iter(self.entries.iter().map(|entry| entry.measured.profile.figures()));
        let rows = figures[0]
            .iter()
            .enumerate()
            .map(|(row, (name, ..))| (*name, figures.iter().map(|own| own[row].1).collect()));
        let each = |value: fn(&Entry) -> Option<u64>| self.entries.iter().map(value).collect::<Option<Vec<u64>>>();
        let startup =
            each(|entry| Some(entry.measured.profile.startup?.cycles())).map(|values| ("cycles before main", values));
        let times =
            each(|entry| Some(entry.build.link_time?.as_micros() as u64)).map(|values| ("link time, µs", values));
        rows.chain(startup).chain(times).collect()
    }

    pub(super) fn figures(&self) -> Table {
        let mut table = self.table("");
        self.rows().iter().for_each(|(name, values)| table.add(name, cells(values)));
        table
    }

    pub(super) fn functions(&self, most: usize) -> Table {
        let mut table = self.table(&format!("{} by function", self.figure));
        self.differences.iter().take(most).for_each(|Difference { name, values }| table.add(name, cells(values)));
        table
    }

    fn to_json(&self) -> Value {
        let programs = self.entries.iter().map(|Entry { build, measured, .. }| {
            let mut object = measured.to_json();
            (object["name"], object["link_seconds"]) =
                (json!(build.name), json!(build.link_time.map(|time| time.as_secs_f64())));
            object
        });
        json!({
            "version": FORMAT_VERSION,
            "programs": Vec::from_iter(programs),
            "outputs_agree": self.disagreements.is_empty(),
            "figure": self.figure,
            "differences": self.differences,
        })
    }
}

impl Entry {
    fn disagreement(&self, first: &Entry) -> Option<String> {
        let (own, usual) = (self.measured.status(), first.measured.status());
        let difference = first_difference("stdout", &self.captured.output, &first.captured.output)
            .or_else(|| first_difference("stderr", &self.captured.error, &first.captured.error))
            .or_else(|| (own != usual).then(|| format!("the exit status is {own}, not {usual}")))?;
        Some(format!("from {}, {difference} as from {}", self.build.name, first.build.name))
    }
}

/// Each value, and after all but the first its change from that.
fn cells(values: &[u64]) -> impl Iterator<Item = String> {
    [grouped(values[0])]
        .into_iter()
        .chain(values[1..].iter().flat_map(|&value| [grouped(value), change(values[0], value)]))
}
