//! The program being linked: the objects taken, their sections, and what each symbol stands for.
//!
//! `resolve/` fills in the objects and the global names. Then `sections.rs` lists the objects' sections, and
//! `symbols.rs` works out where each symbol is.

mod sections;
mod symbols;

use std::ops::{Index, IndexMut, Range};

use foldhash::HashMap;
use object::read::elf::SectionHeader as _;
use object::{LittleEndian as LE, elf};

pub use self::sections::StackNotes;
pub use self::symbols::{Place, Symbol};
use crate::error::Error;
use crate::input::archive::Offer;
use crate::input::object::ObjectFile;
use crate::input::section::Section;
use crate::input::shared::{SharedLibrary, SharedSymbol};
use crate::input::{Origin, SectionHeader, Sym};
use crate::markers::Marker;
use crate::name::{Name, NameIndex, split_version};
use crate::options::Options;
use crate::properties::Properties;
use crate::workers::Workers;

/// Defines a typed index into one of the lists in [`Program`].
macro_rules! id {
    ($id:ident, $list:ident, $item:ty) => {
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $id(pub u32);

        impl<'a> Index<$id> for Program<'a> {
            type Output = $item;

            #[inline]
            fn index(&self, id: $id) -> &Self::Output {
                &self.$list[id.0 as usize]
            }
        }

        impl IndexMut<$id> for Program<'_> {
            #[inline]
            fn index_mut(&mut self, id: $id) -> &mut Self::Output {
                &mut self.$list[id.0 as usize]
            }
        }
    };
}

id!(ObjectId, objects, Object<'a>);
id!(LibraryId, libraries, &'a SharedLibrary<'a>);
id!(SectionId, sections, Section<'a>);
id!(GlobalId, globals, Global<'a>);
id!(SymbolId, symbols, Symbol);
id!(MarkerId, markers, Marker<'a>);

pub struct Program<'a> {
    pub options: &'a Options,
    pub objects: Vec<Object<'a>>,
    pub libraries: Vec<&'a SharedLibrary<'a>>,
    /// The libraries that those need in turn.
    pub dependencies: Vec<&'a SharedLibrary<'a>>,
    /// The names of any others that could not be found, each with a library that needs it.
    pub missing_dependencies: Vec<(&'a [u8], Origin<'a>)>,
    pub globals: Vec<Global<'a>>,
    names: NameIndex,
    /// The names that have a version.
    pub versioned: Vec<GlobalId>,
    /// Plain names that have come to stand for a version, as `name` does for `name@@VERSION`.
    pub aliases: HashMap<GlobalId, GlobalId>,
    /// The story of resolution.
    pub turns: Vec<Turn<'a>>,
    /// Each symbol that was defined again, with the object that did so and the index in its symbol table.
    pub duplicates: Vec<(GlobalId, ObjectId, usize)>,
    /// The largest size and alignment that any object gave each common symbol.
    pub commons: HashMap<GlobalId, (u64, u64)>,

    pub sections: Vec<Section<'a>>,
    /// One for each of `globals`, then a copy of each object's symbol table with the names resolved.
    pub symbols: Vec<Symbol>,
    pub markers: Vec<Marker<'a>>,
    /// What to say when a symbol is used.
    pub symbol_warnings: HashMap<GlobalId, &'a [u8]>,
    /// What was suspicious about the inputs.
    pub warnings: Vec<String>,
    pub stack_notes: StackNotes,
    pub properties: Properties,
    pub has_large_sections: bool,
}

pub struct Object<'a> {
    pub file: &'a ObjectFile<'a>,
    /// For an archive's member, the symbol that it was taken for.
    pub cause: Option<GlobalId>,
    /// The program's symbol for each of the object's global symbols.
    pub globals: Vec<GlobalId>,
    /// For each section, the signature of its COMDAT group if the program already had that group. Empty if none.
    pub repeated_groups: Vec<Option<GlobalId>>,
    /// The program's section for each of the object's section headers.
    pub section_by_index: Vec<Option<SectionId>>,
    /// The numbers of the sections that the object brought in.
    pub sections: Range<u32>,
    /// Where the copy of its symbol table lies in `Program::symbols`.
    pub symbols: Range<usize>,
}

/// A name that all objects share.
pub struct Global<'a> {
    pub name: &'a [u8],
    pub state: State,
    /// What defines it, and the index in that file's symbol table.
    pub definition: Option<(Source, u32)>,
    /// What put it into U.
    pub first_user: Option<Source>,
    /// The first COMDAT group with this name as its signature: an object, and the group's number in it.
    pub group: Option<(ObjectId, u32)>,
    /// The strictest that any object asks for.
    pub visibility: elf::SymbolVisibility,
    /// Whether references say that it is thread-local, which matters if it stays undefined.
    pub is_thread_local: bool,
    /// Whether any object defines it or refers to it.
    pub is_in_objects: bool,
    pub is_in_libraries: bool,
    /// Whether any object refers to it other than weakly.
    pub is_required: bool,
    /// Whether it is among `Program::versioned`.
    pub has_version: bool,
    /// Whether it is among `Program::aliases`. If so, the other fields say nothing.
    pub is_alias: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Object(ObjectId),
    Library(LibraryId),
    /// An option, a script or the linker itself.
    Linker,
}

/// How firmly a name is settled. A later state wins over an earlier one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Unmentioned,
    /// Referred to only weakly. Its address is 0 unless something defines it.
    Optional,
    /// Referred to, and not yet defined.
    Undefined,
    /// Defined by a shared library.
    Shared,
    /// Defined, unless a better definition comes.
    Weak,
    /// An uninitialised variable that any number of objects may define; they all get the same one.
    Common,
    Defined,
}

impl State {
    /// Whether an archive's member may be taken for such a symbol.
    pub fn is_wanted(self) -> bool {
        matches!(self, Self::Undefined | Self::Common)
    }
}

/// One step of resolution.
pub struct Turn<'a> {
    pub visit: Visit<'a>,
    /// The symbols that it moved, with their states before and after. Recorded only for an explanation.
    pub changes: Vec<(GlobalId, State, State)>,
}

#[derive(Clone, Copy)]
pub enum Visit<'a> {
    CommandLine,
    Object(ObjectId),
    /// The members that it gives have turns of their own.
    Archive(Origin<'a>, &'a [Offer<'a>]),
    Library(LibraryId),
    /// A shared library that `--as-needed` passed over.
    Unneeded(&'a SharedLibrary<'a>),
    /// A shared library that only other libraries name.
    Dependency(&'a SharedLibrary<'a>),
}

impl<'a> Visit<'a> {
    pub fn unused_library(self) -> Option<&'a SharedLibrary<'a>> {
        let (Self::Unneeded(library) | Self::Dependency(library)) = self else { return None };
        Some(library)
    }
}

impl<'a> Global<'a> {
    pub fn new(name: &'a [u8]) -> Self {
        Self {
            name,
            state: State::Unmentioned,
            definition: None,
            first_user: None,
            group: None,
            visibility: elf::STV_DEFAULT,
            is_thread_local: false,
            is_in_objects: false,
            is_in_libraries: false,
            is_required: false,
            has_version: false,
            is_alias: false,
        }
    }

    /// The name without its version, and the version. That is empty for the base version, as in `name@`.
    #[inline]
    pub fn split_name(&self) -> (&'a [u8], Option<&'a [u8]>) {
        if self.has_version { split_version(self.name) } else { (self.name, None) }
    }

    #[inline]
    pub fn restrict(&mut self, visibility: elf::SymbolVisibility) {
        if visibility == elf::STV_DEFAULT {
            return;
        } else if self.visibility == elf::STV_DEFAULT || visibility < self.visibility {
            self.visibility = visibility;
        }
        // A symbol that is private to the output cannot come from a library.
        if self.state == State::Shared {
            (self.state, self.definition) = (State::Unmentioned, None);
        }
    }
}

impl<'a> Object<'a> {
    pub fn new(file: &'a ObjectFile<'a>, cause: Option<GlobalId>) -> Self {
        let (globals, repeated_groups, section_by_index) = Default::default();
        Self { file, cause, globals, repeated_groups, section_by_index, sections: 0..0, symbols: 0..0 }
    }

    pub fn section_ids(&self) -> impl Iterator<Item = SectionId> + use<> {
        self.sections.clone().map(SectionId)
    }

    pub fn section_id(&self, index: usize) -> Option<SectionId> {
        *self.section_by_index.get(index)?
    }

    /// Whether a section is in a COMDAT group that the program already had.
    pub fn repeats(&self, section: usize) -> bool {
        matches!(self.repeated_groups.get(section), Some(Some(_)))
    }

    /// Where this object itself puts one of its symbols, whatever other objects say.
    #[inline]
    pub fn place(&self, index: usize) -> Place {
        let symbol = &self.file.symbols.all[index];
        let value = symbol.st_value.get(LE);
        match self.file.symbols.section(index) {
            Some(section) => self.section_id(section).map_or(Place::Discarded, |id| Place::Section(id, value)),
            None if symbol.st_shndx.get(LE) == elf::SHN_ABS => Place::Absolute(value),
            None => Place::Nowhere,
        }
    }
}

impl From<GlobalId> for SymbolId {
    fn from(id: GlobalId) -> Self {
        Self(id.0)
    }
}

impl<'a> Program<'a> {
    pub fn new(options: &'a Options, input_size: usize) -> Self {
        /// A guess that saves growing the table again and again.
        const INPUT_BYTES_FOR_A_NAME: usize = 2048;
        let expected = (input_size / INPUT_BYTES_FOR_A_NAME).min(1 << 20);
        Self {
            options,
            objects: Vec::new(),
            libraries: Vec::new(),
            dependencies: Vec::new(),
            missing_dependencies: Vec::new(),
            globals: Vec::with_capacity(expected * 3 / 2),
            names: NameIndex::with_capacity(expected),
            versioned: Vec::new(),
            aliases: HashMap::default(),
            turns: Vec::new(),
            duplicates: Vec::new(),
            commons: HashMap::default(),
            sections: Vec::new(),
            symbols: Vec::new(),
            markers: Vec::new(),
            symbol_warnings: HashMap::default(),
            warnings: Vec::new(),
            stack_notes: StackNotes::default(),
            properties: Properties::default(),
            has_large_sections: false,
        }
    }

    /// Reads the sections and symbols of the objects that resolution took.
    pub fn complete(&mut self, workers: &Workers) -> Result<(), Error> {
        self.read_sections(workers)?;
        self.bind_symbols(workers)
    }

    /// Whether the output has a `.dynamic` section, and so is finished when it is loaded.
    pub fn is_dynamic(&self) -> bool {
        self.options.is_position_independent() || !self.libraries.is_empty()
    }

    /// Whether the stack may hold code.
    pub fn has_executable_stack(&self) -> bool {
        self.options.executable_stack.unwrap_or(self.stack_notes.executable.is_some())
    }

    /// Whether the PLT has to suit indirect branch tracking (IBT), under which such a branch must land on `endbr64`.
    pub fn has_ibt_stubs(&self) -> bool {
        self.options.properties.ibt_stubs || self.properties.claims_ibt()
    }

    pub fn object_ids(&self) -> impl Iterator<Item = ObjectId> + use<> {
        (0..self.objects.len() as u32).map(ObjectId)
    }

    pub fn section_ids(&self) -> impl Iterator<Item = SectionId> + use<> {
        (0..self.sections.len() as u32).map(SectionId)
    }

    pub fn global_ids(&self) -> impl Iterator<Item = GlobalId> + use<> {
        (0..self.globals.len() as u32).map(GlobalId)
    }

    /// The global symbol called `name`, which is created if this is its first mention.
    #[inline]
    pub fn intern(&mut self, name: Name<'a>) -> GlobalId {
        let next = self.globals.len() as u32;
        let id = self.names.find_or_add(name.hash, next, |id| name.means(self.globals[id as usize].name));
        if id == next {
            self.globals.push(Global::new(name.bytes));
        }
        GlobalId(id)
    }

    /// The symbol that a name stands for: its own, unless it is an alias.
    #[inline]
    pub fn follow(&self, mut id: GlobalId) -> GlobalId {
        while self[id].is_alias {
            id = self.aliases[&id];
        }
        id
    }

    pub fn find(&self, name: &[u8]) -> Option<GlobalId> {
        self.find_hashed(Name::of_symbol(name).0)
    }

    pub fn find_hashed(&self, name: Name) -> Option<GlobalId> {
        let found = self.names.find(name.hash, |id| name.means(self.globals[id as usize].name))?;
        Some(self.follow(GlobalId(found)))
    }

    /// The symbol called `name@version` or `name@@version`.
    pub fn find_version(&self, name: Name, version: &[u8]) -> Option<GlobalId> {
        if self.versioned.is_empty() {
            return None;
        }
        let is_it = |id: u32| self.globals[id as usize].split_name() == (name.bytes, Some(version));
        Some(self.follow(GlobalId(self.names.find(name.hash_with(version), is_it)?)))
    }

    /// The symbol called `name`, if an archive's member may be taken for it.
    #[inline]
    pub fn find_wanted(&self, name: Name) -> Option<GlobalId> {
        let is_it = |global: &Global| global.state.is_wanted() && name.means(global.name);
        self.names.find(name.hash, |id| is_it(&self.globals[id as usize])).map(GlobalId)
    }

    pub fn symbol(&self, id: GlobalId) -> &Symbol {
        &self[SymbolId::from(id)]
    }

    /// The symbol called `name`, if the output defines it.
    pub fn find_defined(&self, name: &[u8]) -> Option<&Symbol> {
        self.find(name).map(|id| self.symbol(id)).filter(|symbol| symbol.place.is_in_output())
    }

    pub fn as_global(&self, id: SymbolId) -> Option<GlobalId> {
        ((id.0 as usize) < self.globals.len()).then_some(GlobalId(id.0))
    }

    /// What the entries in an object's symbol table have come to mean.
    #[inline]
    pub fn symbols_of(&self, object: ObjectId) -> &[Symbol] {
        &self.symbols[self[object].symbols.clone()]
    }

    /// What defines a symbol, and the index in that file's symbol table.
    pub fn source(&self, id: SymbolId) -> Option<(Source, usize)> {
        if let Some(global) = self.as_global(id) {
            return self[global].definition.map(|(source, index)| (source, index as usize));
        }
        let object = self.objects.partition_point(|object| object.symbols.end <= id.0 as usize);
        Some((Source::Object(ObjectId(object as u32)), id.0 as usize - self.objects[object].symbols.start))
    }

    /// The entry in a file's symbol table that defines a symbol.
    pub fn definition(&self, id: SymbolId) -> Option<&'a Sym> {
        match self.source(id)? {
            (Source::Object(object), index) => Some(&self[object].file.symbols.all[index]),
            (Source::Library(library), index) => Some(self[library].symbols[index].entry),
            (Source::Linker, _) => None,
        }
    }

    pub fn shared_definition(&self, id: SymbolId) -> Option<(LibraryId, &'a SharedSymbol<'a>)> {
        let (Source::Library(library), index) = self.source(id)? else { return None };
        Some((library, &self[library].symbols[index]))
    }

    pub fn name(&self, id: SymbolId) -> &'a [u8] {
        match (self.as_global(id), self.source(id)) {
            (None, Some((Source::Object(object), index))) => self[object].file.symbol_name(index),
            _ => self[GlobalId(id.0)].name,
        }
    }

    pub fn size_of(&self, symbol: &Symbol) -> u64 {
        let is_common = self.as_global(symbol.id).is_some_and(|id| self[id].state == State::Common);
        match symbol.place {
            Place::Section(section, _) if is_common || symbol.kind == elf::STT_SECTION => self[section].size,
            _ => self.definition(symbol.id).map_or(0, |definition| definition.st_size.get(LE)),
        }
    }

    /// Whether a symbol lies in a section that has all of `flags`.
    pub fn lies_in(&self, symbol: &Symbol, flags: elf::SectionFlags) -> bool {
        matches!(symbol.place, Place::Section(section, _) if self[section].flags.contains(flags))
    }

    pub fn origin(&self, source: Source) -> Origin<'a> {
        match source {
            Source::Object(object) => self[object].file.origin,
            Source::Library(library) => self[library].origin,
            Source::Linker => Origin { file: b"the command line", member: None },
        }
    }

    pub fn section_origin(&self, id: SectionId) -> Origin<'a> {
        self[self[id].object].file.origin
    }

    pub fn section_name(&self, id: SectionId) -> &'a [u8] {
        match self[id].index {
            0 => b"COMMON",
            index => self[self[id].object].file.section_name(index as usize),
        }
    }

    pub fn section_header(&self, id: SectionId) -> &'a SectionHeader {
        &self[self[id].object].file.headers[self[id].index as usize]
    }

    /// The size of a constant, or of a character, in a section whose duplicates may be merged.
    pub fn entry_size(&self, id: SectionId) -> u64 {
        if self[id].flags.contains(elf::SHF_MERGE) { self.section_header(id).sh_entsize(LE) } else { 0 }
    }
}

/// A value for each section of the program.
pub struct PerSection<T>(pub Vec<T>);

impl<T: Clone> PerSection<T> {
    pub fn new(program: &Program, value: T) -> Self {
        Self(vec![value; program.sections.len()])
    }
}

impl<T> Index<SectionId> for PerSection<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: SectionId) -> &T {
        &self.0[id.0 as usize]
    }
}

impl<T> IndexMut<SectionId> for PerSection<T> {
    #[inline]
    fn index_mut(&mut self, id: SectionId) -> &mut T {
        &mut self.0[id.0 as usize]
    }
}
