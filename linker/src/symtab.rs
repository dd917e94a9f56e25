//! Chooses what goes into the executable's symbol table. Running needs none of it; debuggers and profilers do.

use object::elf;

use crate::error::Error;
use crate::options::{Options, Strip};
use crate::program::{PerSection, Place, Program, State, Symbol, SymbolId};
use crate::workers::Workers;

#[derive(Default)]
pub struct Symtab {
    /// Runs of symbols that can be written independently: the locals of each object, then the globals.
    pub blocks: Vec<Block>,
    pub local_count: usize,
    pub has_indirect_functions: bool,
}

pub struct Block {
    /// Each with the length of its name.
    pub symbols: Vec<(Symbol, usize)>,
    /// Where the block's names start in the string table, and their size with their terminators.
    pub names_offset: u32,
    pub names_size: usize,
}

impl Symtab {
    pub fn select(
        program: &Program,
        live: &PerSection<bool>,
        options: &Options,
        workers: &Workers,
    ) -> Result<Self, Error> {
        const GLOBALS_IN_A_BLOCK: usize = 4096;
        if options.strip == Strip::All {
            return Ok(Self::default());
        }
        let block = |symbols: &mut dyn Iterator<Item = Symbol>| {
            let entry = |symbol| is_listed(program, live, symbol).then(|| (symbol, program.name(symbol).len()));
            let symbols: Vec<_> = symbols.filter_map(entry).collect();
            Block { names_offset: 0, names_size: symbols.iter().map(|(_, length)| length + 1).sum(), symbols }
        };
        let objects = program.object_ids().filter(|_| !options.discard_locals);
        let mut blocks = workers.map(program.size, objects, |id| {
            block(&mut (1..program[id].symbols.first_global as u32).filter_map(|index| program.symbol(id, index)))
        });
        let local_count = blocks.iter().map(|block| block.symbols.len()).sum();
        let globals: Vec<_> = program.global_ids().collect();
        blocks.extend(workers.map(program.size, globals.chunks(GLOBALS_IN_A_BLOCK), |ids| {
            block(&mut ids.iter().map(|&id| program.global(id)))
        }));

        // A string table starts with the empty string.
        let mut offset = 1;
        for block in &mut blocks {
            block.names_offset = offset as u32;
            offset += block.names_size as u64;
        }
        u32::try_from(offset).map_err(|_| Error::TooLarge("a symbol table"))?;
        let mut symbols = blocks.iter().flat_map(|block| &block.symbols);
        let has_indirect_functions = symbols.any(|(symbol, _)| symbol.kind == elf::STT_GNU_IFUNC);
        Ok(Self { blocks, local_count, has_indirect_functions })
    }
}

fn is_listed(program: &Program, live: &PerSection<bool>, symbol: Symbol) -> bool {
    let exists = match (symbol.place, symbol.id) {
        (Place::Section(section, _), _) => live[section],
        (Place::Nowhere, SymbolId::Global(id)) => program[id].state == State::Optional && !program[id].has_warning,
        (Place::Nowhere | Place::Discarded, _) => false,
        (Place::Absolute(_) | Place::Marker(_), _) => true,
    };
    let is_compiler_label = || matches!(symbol.id, SymbolId::Local(..)) && program.name(symbol).starts_with(b".L");
    exists && symbol.kind != elf::STT_SECTION && !is_compiler_label()
}
