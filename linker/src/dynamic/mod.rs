//! What the output tells the dynamic linker: which libraries to load, and which symbols it needs and offers.
//!
//! The kernel loads an executable and the *interpreter* that it names, and starts the interpreter. That reads the
//! executable's `.dynamic` section, loads the libraries listed there, and applies everyone's dynamic relocations.

pub mod exports;
pub mod hash;
mod options;
pub mod packed;
mod versions;

use foldhash::{HashMap, HashSet};
use object::elf;

pub use self::options::{DynamicOptions, Interpreter, Symbolic};
use self::packed::Packed;
use self::versions::Versions;
use crate::error::Error;
use crate::name::StringTable;
use crate::program::{GlobalId, Program, SymbolId};
use crate::tables::{Tables, Value};
use crate::workers::Workers;

pub struct Dynamic {
    /// The dynamic symbols after the null one, each with where its name is in `names`.
    pub symbols: Vec<(GlobalId, u32)>,
    pub symbol_numbers: HashMap<SymbolId, u32>,
    pub names: StringTable,
    /// The entries of `.dynamic` that are strings, each with where it is in `names`.
    pub strings: Vec<(elf::DynamicTag, u32)>,
    pub gnu_hash: Vec<u8>,
    pub sysv_hash: Vec<u8>,
    pub versions: Versions,
    pub packed: Vec<Packed>,
}

impl Dynamic {
    /// `None` for a static executable at a fixed address.
    pub fn plan(program: &Program, tables: &mut Tables, workers: &Workers) -> Result<Option<Self>, Error> {
        if !program.is_dynamic() {
            return Ok(None);
        }
        let options = &program.options.dynamic;
        let name_of = |id: GlobalId| program[id].split_name().0;
        let (mut ids, offered) = select(program, tables);
        let mut offered = workers.tabulate(offered.len(), |it| (elf::gnu_hash(name_of(offered[it])), offered[it]));
        let count = offered.len();
        offered.sort_by_cached_key(|&(hash, _)| hash::gnu_bucket(hash, count));
        let (hashes, offered): (Vec<_>, Vec<_>) = offered.into_iter().unzip();
        let gnu_hash = if options.gnu_hash { hash::gnu(&hashes, 1 + ids.len()) } else { Vec::new() };
        ids.extend(offered);

        let mut names = StringTable::default();
        let library_names: Vec<_> = program.libraries.iter().map(|library| names.add(library.soname)).collect();
        let mut strings: Vec<_> = library_names.iter().map(|&name| (elf::DT_NEEDED, name)).collect();
        strings.extend(options.soname.as_ref().map(|name| (elf::DT_SONAME, names.add(name))));
        if !options.run_paths.is_empty() && program.options.has_dynamic_linker() {
            let tag = if options.uses_runpath { elf::DT_RUNPATH } else { elf::DT_RPATH };
            strings.push((tag, names.add(&options.run_paths.join(&b':'))));
        }
        let dynamic = Self {
            symbols: ids.iter().map(|&id| (id, names.add(name_of(id)))).collect(),
            symbol_numbers: ids.iter().map(|&id| id.into()).zip(1..).collect(),
            versions: Versions::new(program, &ids, (&mut names, &library_names))?,
            sysv_hash: if options.sysv_hash { hash::sysv(ids.iter().map(|&id| name_of(id))) } else { Vec::new() },
            packed: if options.packs_relocations { packed::pack(program, &mut tables.relative) } else { Vec::new() },
            names,
            strings,
            gnu_hash,
        };
        u32::try_from(dynamic.names.0.len()).map_err(|_| Error::TooLarge("a table of dynamic symbols"))?;
        Ok(Some(dynamic))
    }
}

/// The symbols that the output only needs, and those for which it has an address to offer.
fn select(program: &Program, tables: &Tables) -> (Vec<GlobalId>, Vec<GlobalId>) {
    let relocations = tables.other.iter().chain(&tables.stubs);
    let looked_up: HashSet<_> =
        relocations.filter(|it| matches!(it.value, Value::Unknown(_))).map(|it| it.symbol).collect();
    let (mut needed, mut offered) = (Vec::new(), Vec::new());
    for id in program.global_ids() {
        let symbol = program.symbol(id);
        if symbol.id != id.into() || !(symbol.is_exported || symbol.is_preemptible) {
            continue;
        }
        if symbol.is_exported
            || tables.copy_numbers.contains_key(&symbol.id)
            || tables.known_by_stub.contains(&symbol.id)
        {
            offered.push(id);
        } else if looked_up.contains(&symbol.id) {
            needed.push(id);
        }
    }
    (needed, offered)
}
