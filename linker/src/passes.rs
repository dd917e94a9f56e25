//! A link from start to finish. The passes run one after another, and each only reads what the earlier ones made.

use std::ops::DerefMut;

use crate::eh_frame::{self, Frames};
use crate::error::Error;
use crate::input::Item;
use crate::layout::Layout;
use crate::merge::Merged;
use crate::options::Options;
use crate::program::{PerSection, Program};
use crate::symtab::Symtab;
use crate::tables::Tables;
use crate::workers::Workers;
use crate::{gc, resolve, write};

/// Everything that goes into the executable, before any of it has an address.
pub struct Contents<'a> {
    pub options: &'a Options,
    pub program: &'a Program<'a>,
    pub live: PerSection<bool>,
    pub frames: Frames,
    pub merged: Merged<'a>,
    pub tables: Tables,
    pub symtab: Symtab,
}

/// Links `items` into a zeroed buffer that it gets from `allocate`. Returns the buffer and the warnings.
pub fn link<Buffer: DerefMut<Target = [u8]>>(
    items: &[Item],
    options: &Options,
    allocate: impl FnOnce(usize) -> Option<Buffer>,
) -> Result<(Buffer, Vec<String>), Error> {
    options.check()?;
    let workers = &Workers::new(options.threads);
    let mut warnings = Vec::new();

    // Which objects make up the program, and which definition does each name mean?
    let program = &resolve::resolve(items, options, workers)?;

    // Which parts of those objects are worth keeping?
    let records = eh_frame::parse(program, workers)?;
    let live = gc::live_sections(program, &records, options);
    let frames = Frames::select(program, records, &live)?;
    let merged = Merged::new(program, &live, workers)?;

    // What must the linker add of its own?
    let tables = Tables::scan(program, &live, &frames, options, workers, &mut warnings)?;
    let symtab = Symtab::select(program, &live, options, workers)?;

    // Where does it all go?
    let contents = Contents { options, program, live, frames, merged, tables, symtab };
    let layout = Layout::new(&contents)?;
    let entry = layout.entry(&mut warnings);

    // Copy it there, filling in the addresses.
    let mut image =
        usize::try_from(layout.file_size).ok().and_then(allocate).ok_or(Error::TooLarge("the memory available"))?;
    write::write(&layout, entry, &mut image, workers)?;
    Ok((image, warnings))
}
