//! `mini64 bench`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use mini64::inspect::cost::{Counts, Part, Profile};
use mini64::inspect::text::{Line, Tone, grouped};

use super::baseline::{Baseline, Limit};
use super::table::Table;
use super::{BreakdownOptions, change, map_beside, measure};
use crate::cli::inspect::streams::{Output, Streams};
use crate::cli::inspect::{Subject, style};
use crate::cli::output::OutputFile;
use crate::cli::stats::Report;
use crate::cli::{Failure, explain, host, say, status};

const AFTER_HELP: &str = "\
The figures come from a fixed model, so they are the same in every run and on every host.
The exit status is the program's, or 3 if a figure has grown past its limit.

Examples:
  mini64 bench programs/square/m.o programs/square/sqr.o
  mini64 bench --figure l1d_misses --flame-graph misses.svg ./program input.txt
  mini64 bench --json ./program > baseline.json
  mini64 bench --baseline baseline.json --limit loads=1% --limit plt_calls=0 ./program";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct Arguments {
    /// Write JSON, with every function, instead of tables
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    breakdown: BreakdownOptions,

    /// The linker's map, which tells each function's object and archive [default: PROGRAM.map]
    #[arg(long, value_name = "FILE")]
    map: Option<PathBuf>,

    /// Show the changes from the figures that --json wrote to this file
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,

    /// How much a figure may have grown since the baseline
    #[arg(long, value_name = "FIGURE=N[%]", requires = "baseline", value_delimiter = ',')]
    limit: Vec<Limit>,

    /// Write the profile for KCachegrind or callgrind_annotate
    #[arg(long, value_name = "FILE")]
    callgrind: Option<PathBuf>,

    /// Write the figure for each stack of calls, one on a line
    #[arg(long, value_name = "FILE")]
    folded: Option<PathBuf>,

    /// Draw that as SVG
    #[arg(long, value_name = "FILE")]
    flame_graph: Option<PathBuf>,

    #[command(flatten)]
    subject: Subject,
}

pub fn run(arguments: &Arguments) -> Result<u8, Failure> {
    let (subject, figure) = (&arguments.subject, &arguments.breakdown.figure);
    let baseline = arguments.baseline.as_ref().map(|path| Baseline::read(path, &arguments.limit)).transpose()?;
    let [callgrind, folded, flame_graph] = [&arguments.callgrind, &arguments.folded, &arguments.flame_graph]
        .map(|path| OutputFile::check_any(path, &subject.words));
    let (callgrind, folded, flame_graph, guest) = (callgrind?, folded?, flame_graph?, subject.guest()?);
    let map = arguments.map.clone().or_else(|| map_beside(subject.words[0].as_ref()));
    let host = Streams { host: host::native().forward_signals(), input: None, output: Output::ToStderrAsFile };
    let measured = measure(&guest, map.as_deref(), &subject.machine, Box::new(host))?;
    let profile = &measured.profile;
    explain::ending(&measured.machine, &guest.name, &measured.ending);
    Report::prepare(&subject.machine, &subject.words)?.write(&measured.machine, measured.status())?;

    callgrind.map(|file| file.write(profile.callgrind(&guest.name))).transpose()?;
    folded.map(|file| file.write(profile.folded_stacks(figure))).transpose()?;
    flame_graph.map(|file| file.write(draw_flames(profile, &guest.name, figure)?)).transpose()?;
    match arguments.json {
        true => style::print_json(&measured.to_json())?,
        false => style::print(report(profile, baseline.as_ref(), &arguments.breakdown))?,
    }
    let regressions = baseline.map(|baseline| baseline.regressions(profile, &arguments.limit)).unwrap_or_default();
    regressions.iter().for_each(|regression| say(format_args!("regression: {regression}")));
    Ok(if regressions.is_empty() { measured.status() } else { status::REGRESSION })
}

fn report(profile: &Profile, baseline: Option<&Baseline>, options: &BreakdownOptions) -> Vec<Line> {
    let mut figures = Table::new(
        ["", "whole run", "before main"].into_iter().chain(baseline.iter().flat_map(|_| ["baseline", "change"])),
    );
    for (name, count, startup) in profile.figures() {
        let earlier = baseline
            .and_then(|baseline| baseline.get(name))
            .into_iter()
            .flat_map(|before| [grouped(before), change(before, count)]);
        figures.add(name, [grouped(count), startup.map(grouped).unwrap_or_default()].into_iter().chain(earlier));
    }
    let mut sections = Table::new(["section", "bytes"]);
    let mut largest = Vec::from_iter(&profile.sections);
    largest.sort_by_key(|section| std::cmp::Reverse(section.bytes));
    largest.iter().take(options.top).for_each(|section| sections.add(&section.name, [grouped(section.bytes)]));
    let parts = [("function", &profile.functions), ("object", &profile.objects), ("archive", &profile.archives)];
    let tables = parts.map(|(heading, parts)| ranking(heading, parts, &profile.total, options));
    let formula = Line::new(Tone::Dim, format_args!("cycles = {}", Counts::formula()));
    [figures].into_iter().chain(tables).chain([sections]).flat_map(|table| table.draw()).chain([formula]).collect()
}

fn ranking(
    heading: &str,
    parts: &[Part],
    total: &Counts,
    BreakdownOptions { figure, top }: &BreakdownOptions,
) -> Table {
    let value = |counts: &Counts, name: &str| counts.get(name).unwrap_or(0);
    let others = Vec::from_iter(["instructions", "loads", "stores"].into_iter().filter(|other| other != figure));
    let mut table = Table::new([heading, figure, "share"].iter().chain(&others));
    let mut ranked = Vec::from_iter(parts.iter().filter(|part| value(&part.counts, figure) > 0));
    ranked.sort_by_key(|part| std::cmp::Reverse(value(&part.counts, figure)));
    for Part { name, counts, .. } in ranked.into_iter().take(*top) {
        let share = format!("{:.1}%", 100.0 * value(counts, figure) as f64 / value(total, figure) as f64);
        table.add(
            name,
            [grouped(value(counts, figure)), share]
                .into_iter()
                .chain(others.iter().map(|other| grouped(value(counts, other)))),
        );
    }
    table
}

fn draw_flames(profile: &Profile, program: &str, figure: &str) -> Result<Vec<u8>> {
    let (mut options, mut picture) = (inferno::flamegraph::Options::default(), Vec::new());
    (options.title, options.count_name, options.deterministic) =
        (format!("{figure} of {program}"), figure.into(), true);
    let drawn = inferno::flamegraph::from_lines(&mut options, profile.folded_stacks(figure).lines(), &mut picture);
    drawn.map(|()| picture).with_context(|| format!("cannot draw a flame graph of {figure}"))
}
