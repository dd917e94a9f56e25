//! The linker of mini64: x86-64 objects, archives and shared libraries in; an ELF executable, library or object out.
//!
//! [`link`], [`link_with_runtime`] and [`link_and_report`] work on bytes, and need neither a file system nor threads.
//! [`run`] is the `mini64-ld` command.
//!
//! To read the source, start at `passes.rs`, which lists the steps of a link. `resolve/` decides what goes into the
//! program, `layout/` where it goes, and `relocate.rs` fills in the addresses.

#[cfg(unix)]
mod command;
mod diagnose;
mod dynamic;
mod eh_frame;
mod error;
mod gc;
mod icf;
mod input;
mod layout;
mod markers;
mod merge;
mod name;
mod options;
mod passes;
mod program;
mod properties;
mod relax;
mod relocatable;
mod relocate;
mod report;
mod resolve;
mod script;
mod symtab;
mod tables;
mod workers;
mod write;

#[cfg(unix)]
pub use command::{Arena, check_arguments, run, run_and_exit};
pub use diagnose::warnings::WarningOptions;
pub use dynamic::{DynamicOptions, Interpreter, Symbolic};
pub use error::{Error, Location, Notes};
pub use input::is_linkable;
pub use options::{BuildId, Compression, Focus, Folding, Options, OutputKind, Paging, Questions, Strip, Wrap};
pub use properties::{PropertyOptions, Severity};
pub use report::{
    Explanation, Extraction, Map, MapPart, MapSection, Reference, Relocation, Report, Step, StepKind, Term,
};
pub use script::{FileList, Order, Requests, Script};

use input::{File, Item};
use write::sink::MemorySink;

/// An object file, an archive or a shared library, held in memory.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a> {
    /// What messages call it.
    pub name: &'a str,
    /// The file's contents.
    pub bytes: &'a [u8],
}

/// The result of a link in memory.
#[derive(Clone, Debug)]
pub struct Linked {
    /// The output.
    pub elf: Vec<u8>,
    /// What was suspicious but did not stop the link, without a `warning:` prefix.
    pub warnings: Vec<String>,
}

/// The built-in start-up code and tiny C library. Their sources are in the repository's `programs/libc`.
pub static RUNTIME: [Input<'static>; 2] = [
    Input { name: "<built-in>/start.o", bytes: include_bytes!("../runtime/start.o") },
    Input { name: "<built-in>/libc.a", bytes: include_bytes!("../runtime/libc.a") },
];

/// Links `inputs`, in order.
pub fn link(inputs: &[Input], options: &Options) -> Result<Linked, Error> {
    let (elf, report) = link_and_report(inputs, options);
    Ok(Linked { elf: elf?, warnings: report.warnings })
}

/// Links `inputs`, in order. Unless one of them defines `_start`, the [`RUNTIME`] follows them.
pub fn link_with_runtime(inputs: &[Input]) -> Result<Linked, Error> {
    link(inputs, &Options::with_runtime())
}

/// Links `inputs`, in order, and answers the [`Questions`] in `options`, even if the link fails.
///
/// ```
/// use mini64_linker::{Focus, Input, Options, link_and_report};
///
/// let mut options = Options::with_runtime();
/// options.questions.explain = Some(Focus::OwnFiles);
/// let m = Input { name: "m.o", bytes: include_bytes!("../../programs/square/m.o") };
/// let (elf, report) = link_and_report(&[m], &options);
/// assert!(elf.is_err());
/// assert_eq!(report.explanation.unwrap().undefined, ["sqr"]);
/// ```
pub fn link_and_report(inputs: &[Input], options: &Options) -> (Result<Vec<u8>, Error>, Report) {
    let mut all = items(inputs);
    all.extend(options.appends_runtime.then(|| Item::UnlessEntryIsDefined(items(&RUNTIME))));
    let mut report = Report::default();
    (passes::link(&all, options, InMemory, &mut report), report)
}

fn items<'a>(inputs: &[Input<'a>]) -> Vec<Item<'a>> {
    inputs
        .iter()
        .map(|input| Item::File(File { name: input.name.as_bytes(), bytes: input.bytes, ..File::default() }))
        .collect()
}

struct InMemory;

impl passes::Client for InMemory {
    type Sink = MemorySink;
    type Output = Vec<u8>;
    const OWNS_THREAD: bool = false;

    fn open(&mut self, size: u64) -> Result<MemorySink, Error> {
        MemorySink::new(size)
    }

    fn finish(self, sink: MemorySink, _: &mut Report) -> Result<Vec<u8>, Error> {
        Ok(sink.into_bytes())
    }
}
