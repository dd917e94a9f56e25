//! Chooses what goes into the output's symbol table. Running needs none of it; debuggers and profilers do.

use object::elf;

use crate::error::Error;
use crate::input::Sym;
use crate::options::Strip;
use crate::program::{ObjectId, PerSection, Place, Program, Source, Symbol, SymbolId};
use crate::workers::Workers;

#[derive(Default)]
pub struct Symtab<'a> {
    /// Runs of symbols that can be written independently: the locals of each object, then the globals of each.
    pub blocks: Vec<Block<'a>>,
    pub local_count: usize,
    /// Whether any symbol is of a kind that only GNU systems know.
    pub has_gnu_symbols: bool,
}

#[derive(Default)]
pub struct Block<'a> {
    pub entries: Vec<Entry<'a>>,
    pub is_local: bool,
    /// Where the block's names start in the string table, and their size with their terminators.
    pub names_offset: u32,
    pub names_size: usize,
    has_gnu_symbols: bool,
}

pub struct Entry<'a> {
    pub symbol: &'a Symbol,
    pub name: &'a [u8],
    pub definition: Option<&'a Sym>,
}

impl<'a> Symtab<'a> {
    /// `has_address` says which sections are in the output, themselves or as one that they were folded into.
    pub fn select(program: &'a Program<'a>, has_address: &PerSection<bool>, workers: &Workers) -> Result<Self, Error> {
        if program.options.strip == Strip::All {
            return Ok(Self::default());
        }
        let (of_objects, others) = workers.join(
            || workers.map(program.object_ids(), |id| of_object(program, has_address, id)),
            || from_elsewhere(program),
        );
        let (mut blocks, globals): (Vec<_>, Vec<_>) = of_objects.into_iter().chain([others]).unzip();
        let local_count = blocks.iter().map(|block| block.entries.len()).sum();
        blocks.extend(globals);
        blocks.retain(|block| !block.entries.is_empty());

        // A string table starts with the empty string.
        let mut offset = 1;
        for block in &mut blocks {
            block.names_offset = offset as u32;
            offset += block.names_size as u64;
        }
        u32::try_from(offset).map_err(|_| Error::TooLarge("a symbol table"))?;
        Ok(Self { has_gnu_symbols: blocks.iter().any(|block| block.has_gnu_symbols), blocks, local_count })
    }
}

/// A block of locals and a block of globals.
struct Blocks<'a>(&'a Program<'a>, (Block<'a>, Block<'a>));

impl<'a> Blocks<'a> {
    fn new(program: &'a Program<'a>) -> Self {
        Self(program, (Block { is_local: true, ..Block::default() }, Block::default()))
    }

    fn add(&mut self, entry: Entry<'a>) {
        let Self(program, (locals, globals)) = self;
        let symbol = entry.symbol;
        // What a library keeps to itself is no longer global.
        let is_private = program.options.is_shared() && symbol.place.is_in_output() && !symbol.is_exported;
        let block = if is_private || program.as_global(symbol.id).is_none() { locals } else { globals };
        if !(block.is_local && program.options.discard_locals) {
            let is_unique = entry.definition.is_some_and(|entry| entry.st_bind() == elf::STB_GNU_UNIQUE);
            block.has_gnu_symbols |= is_unique || symbol.kind == elf::STT_GNU_IFUNC;
            block.names_size += entry.name.len() + 1;
            block.entries.push(entry);
        }
    }
}

fn of_object<'a>(program: &'a Program<'a>, has_address: &PerSection<bool>, id: ObjectId) -> (Block<'a>, Block<'a>) {
    let (file, symbols) = (program[id].file, program.symbols_of(id));
    let mut blocks = Blocks::new(program);
    for (index, (symbol, definition)) in symbols.iter().zip(file.symbols.all).enumerate().skip(1) {
        let is_here = match symbol.place {
            _ if symbol.kind == elf::STT_SECTION || !file.symbols.is_defined(index) => false,
            Place::Section(section, _) => has_address[section],
            place => place.is_in_output(),
        };
        let name = match index.checked_sub(file.symbols.first_global) {
            _ if !is_here => continue,
            // A name that starts with `.L` is a label that the compiler made up.
            None if file.symbols.name_starts_with(index, b".L") => continue,
            Some(_) if program.source(symbol.id) != Some((Source::Object(id), index)) => continue,
            Some(global) => file.global_names[global].bytes,
            None => file.symbols.name(index),
        };
        blocks.add(Entry { symbol, name, definition: Some(definition) });
    }
    blocks.1
}

/// The symbols that the linker defines, and those that the objects use but do not define.
fn from_elsewhere<'a>(program: &'a Program<'a>) -> (Block<'a>, Block<'a>) {
    let mut blocks = Blocks::new(program);
    for (id, global) in program.global_ids().zip(&program.globals) {
        let is_listed = match global.definition {
            Some((Source::Object(_), _)) => false,
            Some((Source::Linker, _)) => true,
            Some((Source::Library(_), _)) => global.is_in_objects,
            // In a static program, what is required and still undefined is used only by code that was left out.
            None => global.is_in_objects && (!global.is_required || program.symbol(id).is_preemptible),
        };
        if is_listed && program.symbol(id).id == SymbolId::from(id) {
            blocks.add(Entry { symbol: program.symbol(id), name: global.name, definition: None });
        }
    }
    blocks.1
}
