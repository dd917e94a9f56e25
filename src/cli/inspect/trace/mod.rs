//! `mini64 trace`: a page that replays a run. Its script and style are built from `web/page`.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::rc::Rc;

use clap::Args;
use indicatif::ProgressBar;
use maud::{DOCTYPE, PreEscaped, html};
use mini64::inspect::Place;
use mini64::inspect::debugger::{Debugger, View};
use mini64::inspect::text::counted;
use serde_json::{Value, json};

use super::streams::{Output, Streams};
use super::{Subject, SyntaxOption, sources};
use crate::cli::output::OutputFile;
use crate::cli::{Failure, host, say};

const AFTER_HELP: &str = "\
The page needs no other file. It holds the source files that the steps are in, the values of
the program's variables, and what it printed.

Examples:
  mini64 trace --html frames.html programs/frames/frames.o
  mini64 trace --html sort.html --from partition --to sort.c:40 ./sort input.txt";

/// How much of the guest's output a page can hold.
const OUTPUT_CAPACITY: usize = 1 << 22;

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct Arguments {
    /// Where to write the page
    #[arg(long, value_name = "FILE")]
    html: PathBuf,

    /// Start at a function, FILE:LINE, an address, or #N for instruction N [default: main]
    #[arg(long, value_name = "WHERE")]
    from: Option<Place>,

    /// Stop there [default: the end]
    #[arg(long, value_name = "WHERE")]
    to: Option<Place>,

    /// Go by instructions instead of lines
    #[arg(long)]
    instructions: bool,

    /// The most steps that the page holds
    #[arg(long, value_name = "N", default_value = "2000", value_parser = clap::value_parser!(u32).range(1..))]
    max_steps: u32,

    #[command(flatten)]
    syntax: SyntaxOption,

    #[command(flatten)]
    subject: Subject,
}

pub fn run(arguments: &Arguments) -> Result<u8, Failure> {
    let subject = &arguments.subject;
    let (file, guest) = (OutputFile::check(&arguments.html, &subject.words)?, subject.guest()?);
    let printed = Rc::new(RefCell::new(Vec::<u8>::new()));
    let shared = printed.clone();
    let output = Output::Captured(Box::new(move |bytes| {
        _ = std::io::Write::write_all(&mut std::io::stderr(), bytes);
        let kept = &mut *shared.borrow_mut();
        kept.extend(&bytes[..bytes.len().min(OUTPUT_CAPACITY - kept.len())]);
    }));
    let session =
        subject.open_hermetic(&guest, Streams { host: host::native().forward_signals(), input: None, output })?;
    let mut debugger = Debugger::new(session, arguments.syntax.get(), sources::reader(&subject.words[0]));
    let recorded = record(&mut debugger, arguments);
    subject.close(debugger.session)?;
    let mut data = recorded?;
    data["output"] = json!(*printed.borrow());
    data["notice"].as_str().into_iter().for_each(say);
    file.write(page(&guest.name, &data))?;
    Ok(0)
}

fn record(
    debugger: &mut Debugger,
    Arguments { from, to, instructions, max_steps, .. }: &Arguments,
) -> Result<Value, Failure> {
    match from {
        Some(place) => drop(debugger.session.run_to(place)?),
        None => drop(debugger.start()?),
    }
    debugger.follow_current_thread();
    if let Some(place) = to {
        debugger.session.history.limit = debugger.session.moment_of(place)?;
    }
    let (mut table, mut steps, mut sources, mut previous) =
        (Table::default(), Vec::new(), BTreeMap::new(), None::<View>);
    let (mut answer, progress) = (Vec::new(), ProgressBar::new((*max_steps).into()));
    let is_complete = loop {
        let view = debugger.view_with_map(previous.as_ref());
        sources.extend(view.source.iter().map(|line| (line.file.clone(), debugger.source(&line.file))));
        steps.push(
            table.add(json!({ "view": view, "answer": if view.ending.is_some() { answer } else { Vec::new() } })),
        );
        let is_last = view.ending.is_some() || view.instructions >= debugger.session.history.limit;
        if is_last || steps.len() == *max_steps as usize {
            break is_last;
        }
        (answer, previous) = (debugger.execute(if *instructions { "stepi" } else { "step" })?, Some(view));
        progress.inc(1);
    };
    progress.finish_and_clear();
    let notice = (!is_complete).then(|| {
        let (steps, moment) = (counted(steps.len() as u64, "step"), debugger.session.history.now());
        format!("the trace stops after {steps}; choose a part with --from and --to (the next starts at '#{moment}'), or raise --max-steps")
    });
    Ok(json!({ "table": table.rows, "steps": steps, "sources": sources, "notice": notice }))
}

/// Most of each step is as it was in the one before, so every value is stored once and referred to by number.
#[derive(Default)]
struct Table {
    rows: Vec<Value>,
    numbers: HashMap<Value, usize>,
}

impl Table {
    fn add(&mut self, value: Value) -> usize {
        let row = match value {
            Value::Array(items) => items.into_iter().map(|item| self.add(item)).collect(),
            Value::Object(fields) => fields.into_iter().map(|(name, field)| (name, self.add(field))).collect(),
            plain => plain,
        };
        *self.numbers.entry(row).or_insert_with_key(|row| {
            self.rows.push(row.clone());
            self.rows.len() - 1
        })
    }
}

fn page(program: &str, data: &Value) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'";
            title { "A run of " (program) }
            style { (PreEscaped(include_str!("style.min.css"))) }
            body {
                header { h1 { "A run of " (program) } }
                main {}
                // With no `<` in it, nothing that the program says can end this element.
                script #data type="application/json" { (PreEscaped(data.to_string().replace('<', r"\u003c"))) }
                script { (PreEscaped(include_str!("trace.min.js"))) }
            }
        }
    };
    page.into_string()
}
