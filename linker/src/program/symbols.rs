//! Binding: working out, for every entry in every object's symbol table, which place it has come to mean.

use std::cmp::Reverse;

use foldhash::HashMap;
use object::{LittleEndian as LE, elf};

use super::{GlobalId, MarkerId, ObjectId, Program, SectionId, Source, State, SymbolId};
use crate::dynamic::exports::{self, Exports};
use crate::error::Error;
use crate::input::object::SHN_LARGE_COMMON;
use crate::input::section::{Family, SHF_LARGE, Section};
use crate::markers;
use crate::workers::Workers;

/// Where a symbol is, in terms that make sense before anything has an address.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Place {
    #[default]
    Nowhere,
    Absolute(u64),
    Section(SectionId, u64),
    /// An address that layout will work out.
    Marker(MarkerId),
    /// A number that a script will work out.
    Computed(MarkerId),
    /// In a shared library, at an address that only the dynamic linker will know.
    Library,
    /// In a section that was left out of the program.
    Discarded,
}

impl Place {
    /// Whether the address changes when the program is loaded somewhere else.
    pub fn moves(self) -> bool {
        matches!(self, Self::Section(..) | Self::Marker(_))
    }

    pub fn is_in_output(self) -> bool {
        !matches!(self, Self::Nowhere | Self::Library | Self::Discarded)
    }
}

/// A symbol, with what a relocation needs to know about it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Symbol {
    pub place: Place,
    pub id: SymbolId,
    pub kind: elf::SymbolType,
    /// Whether the dynamic linker chooses the definition: there is none here, or another module's may take its place.
    pub is_preemptible: bool,
    /// Whether other modules can use this one's definition.
    pub is_exported: bool,
    /// Whether it is simply a place in a section, with nothing more to think about. Nearly all are.
    pub is_plain: bool,
}

impl<'a> Program<'a> {
    pub(super) fn bind_symbols(&mut self, workers: &Workers) -> Result<(), Error> {
        // The symbols whose places no object gives.
        let mut given = HashMap::default();
        if !self.options.is_relocatable() {
            self.allocate_commons(&mut given);
            markers::define(self, &mut given);
        }
        exports::check_versions(self)?;
        let exports = Exports::new(self);

        let mut count = self.globals.len();
        for object in &mut self.objects {
            object.symbols = count..count + object.file.symbols.all.len();
            count = object.symbols.end;
        }
        u32::try_from(count).map_err(|_| Error::TooLarge("the linker's list of symbols"))?;

        let mut globals =
            workers.tabulate(self.globals.len(), |id| self.bind_global(GlobalId(id as u32), &given, &exports));
        self.symbol_warnings.keys().for_each(|id| globals[id.0 as usize].is_plain = false);
        for &alias in self.aliases.keys() {
            globals[alias.0 as usize] = globals[self.follow(alias).0 as usize];
        }
        markers::bind_aliases(self, &mut globals);

        let mut symbols = Vec::with_capacity(count);
        symbols.extend_from_slice(&globals);
        let parts = self.object_ids().map(|id| (id, self[id].symbols.len())).collect();
        workers.extend(&mut symbols, parts, |id, part| {
            let object = &self[id];
            (0..object.file.symbols.first_global).for_each(|index| part.push(self.own_symbol(id, index)));
            object.globals.iter().for_each(|global| part.push(globals[global.0 as usize]));
        });
        self.symbols = symbols;
        Ok(())
    }

    /// A symbol as its own object sees it.
    #[inline]
    fn own_symbol(&self, object: ObjectId, index: usize) -> Symbol {
        let object = &self[object];
        let (place, kind) = (object.place(index), object.file.symbols.all[index].st_type());
        let is_plain = match (place, kind) {
            (_, elf::STT_GNU_IFUNC | elf::STT_TLS) => false,
            (Place::Section(section, _), elf::STT_SECTION) => !self[section].flags.contains(elf::SHF_TLS),
            _ => matches!(place, Place::Section(..)),
        };
        Symbol { place, id: SymbolId((object.symbols.start + index) as u32), kind, is_plain, ..Symbol::default() }
    }

    fn bind_global(&self, id: GlobalId, given: &HashMap<GlobalId, Symbol>, exports: &Exports) -> Symbol {
        let global = &self[id];
        let symbol = match global.definition {
            Some((Source::Object(object), index)) if global.state != State::Common => {
                self.own_symbol(object, index as usize)
            }
            Some((Source::Library(library), index)) => {
                let kind = self[library].symbols[index as usize].entry.st_type();
                // How a library chooses its function is its own business.
                let kind = if kind == elf::STT_GNU_IFUNC { elf::STT_FUNC } else { kind };
                Symbol { place: Place::Library, kind, ..Symbol::default() }
            }
            Some(_) => given.get(&id).copied().unwrap_or_default(),
            None if global.is_thread_local => Symbol { kind: elf::STT_TLS, ..Symbol::default() },
            None => Symbol::default(),
        };
        let mut symbol = Symbol { id: id.into(), ..symbol };
        if self.is_dynamic() {
            (symbol.is_exported, symbol.is_preemptible) = exports.reach(self, id, &symbol);
            symbol.is_plain &= !symbol.is_preemptible;
        }
        symbol
    }

    /// Gives each common symbol that nothing initialised a section of zeros to itself.
    fn allocate_commons(&mut self, given: &mut HashMap<GlobalId, Symbol>) {
        let mut commons: Vec<_> = self.commons.iter().map(|(&id, &shape)| (id, shape)).collect();
        let sorts = self.options.sort_common;
        commons.sort_unstable_by_key(|&(id, (_, alignment))| (sorts.then_some(Reverse(alignment)), id));
        for (id, (size, alignment)) in commons {
            let (State::Common, Some((Source::Object(object), index))) = (self[id].state, self[id].definition) else {
                continue;
            };
            let entry = &self[object].file.symbols.all[index as usize];
            let (family, flags, kind) = match (entry.st_type(), entry.st_shndx.get(LE)) {
                (elf::STT_TLS, _) => (Family::ThreadZeros, elf::SHF_TLS, elf::STT_TLS),
                (_, SHN_LARGE_COMMON) => (Family::LargeBss, SHF_LARGE, elf::STT_OBJECT),
                _ => (Family::Bss, elf::SectionFlags(0), elf::STT_OBJECT),
            };
            self.has_large_sections |= flags == SHF_LARGE;
            let place = Place::Section(SectionId(self.sections.len() as u32), 0);
            let (flags, alignment) = (flags | elf::SHF_ALLOC | elf::SHF_WRITE, alignment as u32);
            self.sections.push(Section {
                size,
                flags,
                alignment,
                object,
                family,
                is_zeros: true,
                ..Section::default()
            });
            given.insert(id, Symbol { place, kind, ..Symbol::default() });
        }
    }
}
