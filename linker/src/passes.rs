//! A link from start to finish. The passes run one after another, and each only reads what the earlier ones made.

use crate::diagnose::warnings;
use crate::dynamic::Dynamic;
use crate::eh_frame::Frames;
use crate::error::Error;
use crate::input::Item;
use crate::input::shelf::Shelf;
use crate::layout::Layout;
use crate::merge::Merged;
use crate::options::Options;
use crate::program::{PerSection, Program, SectionId};
use crate::report::Report;
use crate::script::claims::Claims;
use crate::symtab::Symtab;
use crate::tables::Tables;
use crate::workers::Workers;
use crate::write::sink::Sink;
use crate::{gc, icf, relocatable, resolve, write};

/// Everything that goes into the output, before any of it has an address.
pub struct Contents<'a> {
    pub program: &'a Program<'a>,
    pub claims: Claims<'a>,
    pub live: PerSection<bool>,
    /// Sections that are left out, each with an identical one that stands in for it.
    pub folded: Vec<(SectionId, SectionId)>,
    pub frames: Frames,
    pub merged: Merged<'a>,
    pub tables: Tables,
    pub dynamic: Option<Dynamic>,
    pub symtab: Symtab<'a>,
}

/// What a link needs of whoever asks for it.
pub trait Client: Send {
    type Sink: Sink;
    type Output: Send;
    /// Whether the calling thread has nothing to do but this one link.
    const OWNS_THREAD: bool;

    /// Makes room for the output.
    fn open(&mut self, size: u64) -> Result<Self::Sink, Error>;

    /// Receives the output when it is complete. The link's memory has not been freed yet, so a command can save itself
    /// the trouble by exiting here.
    fn finish(self, sink: Self::Sink, report: &mut Report) -> Result<Self::Output, Error>;
}

/// Links `items`. What is added to `report` stays there even if the link fails.
pub fn link<C: Client>(items: &[Item], options: &Options, client: C, report: &mut Report) -> Result<C::Output, Error> {
    options.check()?;
    let shelf = Shelf::new(items);
    Workers::run(options.threads, shelf.size(), C::OWNS_THREAD, |workers| {
        run(items, &shelf, options, (client, report), workers)
    })
}

fn run<'a, C: Client>(
    items: &'a [Item<'a>],
    shelf: &'a Shelf<'a>,
    options: &'a Options,
    (mut client, report): (C, &mut Report),
    workers: &Workers,
) -> Result<C::Output, Error> {
    // Which objects make up the program, and which definition does each name mean?
    let mut program = resolve::resolve(items, shelf, options, workers)?;
    program.complete(workers)?;
    report.warnings.append(&mut program.warnings);
    let program = &program;
    report.warnings.extend(warnings::about_stack(program));
    report.warnings.extend(warnings::about_dependencies(program));
    report.note_resolution(program);
    if options.is_relocatable() {
        report.warnings.extend(warnings::about_other_uses(program, &Default::default()));
        let object = relocatable::combine(program)?;
        let sink = client.open(object.len() as u64)?;
        sink.write_at(0, &object)?;
        return client.finish(sink, report);
    }

    // Which parts of those objects are worth keeping?
    let claims = Claims::new(program, workers);
    let mut frames = Frames::parse(program, &claims, workers)?;
    let mut live = gc::live_sections(program, &frames, &claims, workers);
    report.note_collection(program, &live, (&frames, &claims), workers);
    let (merged, symtab) =
        workers.join(|| Merged::new(program, &live, &claims, workers), || Symtab::select(program, &live, workers));
    let folded = icf::fold(program, (&live, &claims), (&frames, &merged), workers);
    folded.iter().for_each(|&(copy, _)| live[copy] = false);
    frames.select(program, &live)?;

    // What must the linker add of its own?
    let mut tables = Tables::new(program, &live, &frames, workers, &mut report.warnings)?;
    let dynamic = Dynamic::plan(program, &mut tables, workers)?;

    // Where does it all go?
    let contents = Contents { program, claims, live, folded, frames, merged, tables, dynamic, symtab: symtab? };
    let mut layout = Layout::new(&contents)?;
    let entry = layout.entry(&mut report.warnings);
    report.warnings.extend(warnings::about_segments(&layout));
    report.note_layout(&layout);

    // Copy it there, filling in the addresses.
    write::compress::debugging_information(&mut layout, workers)?;
    let sink = client.open(layout.file_size)?;
    write::write(&layout, entry, &sink, workers)?;
    client.finish(sink, report)
}
