//! The program being linked: the objects taken, their sections, and what each symbol stands for.

use std::ops::{Index, IndexMut, Range};

use object::{LittleEndian as LE, elf};

use crate::input::object::Symbols;
use crate::input::section::Section;
use crate::input::{Origin, Sym};
use crate::markers::Marker;
use crate::name::{Name, NameMap};

/// Defines a typed index into one of the lists in [`Program`].
macro_rules! id {
    ($id:ident, $list:ident, $item:ident) => {
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $id(pub u32);

        impl<'a> Index<$id> for Program<'a> {
            type Output = $item<'a>;

            fn index(&self, id: $id) -> &Self::Output {
                &self.$list[id.0 as usize]
            }
        }

        impl IndexMut<$id> for Program<'_> {
            fn index_mut(&mut self, id: $id) -> &mut Self::Output {
                &mut self.$list[id.0 as usize]
            }
        }
    };
}

id!(ObjectId, objects, Object);
id!(SectionId, sections, Section);
id!(GlobalId, globals, Global);
id!(MarkerId, markers, Marker);

#[derive(Default)]
pub struct Program<'a> {
    pub objects: Vec<Object<'a>>,
    pub sections: Vec<Section<'a>>,
    pub globals: Vec<Global<'a>>,
    pub globals_by_name: NameMap<'a, GlobalId>,
    pub markers: Vec<Marker<'a>>,
    /// Pairs of sections in which keeping the first means keeping the second, although no relocation says so.
    pub ties: Vec<(SectionId, SectionId)>,
    /// Each symbol that was defined again, with the object that did so. They are reported with the undefined ones.
    pub duplicates: Vec<(GlobalId, ObjectId)>,
    /// What to say when a symbol is used.
    pub warnings: foldhash::HashMap<GlobalId, &'a [u8]>,
    pub needs_executable_stack: bool,
    /// The total size of the objects, as a measure of the work ahead.
    pub size: usize,
}

pub struct Object<'a> {
    pub origin: Origin<'a>,
    pub symbols: Symbols<'a>,
    /// The program's symbol for each of the object's global symbols.
    pub globals: Vec<GlobalId>,
    /// The program's section for each of the object's section headers.
    pub section_by_index: Vec<Option<SectionId>>,
    /// The numbers of the sections that the object brought in.
    pub sections: Range<u32>,
}

/// A name that all objects share.
pub struct Global<'a> {
    pub name: &'a [u8],
    pub state: State,
    pub place: Place,
    pub kind: elf::SymbolType,
    /// The object that defines it, and the index in that object's symbol table.
    pub definition: Option<(ObjectId, u32)>,
    pub has_warning: bool,
}

/// How firmly a name is settled. It only ever moves down this list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    /// Referred to only weakly, if at all. Its address is 0 unless something defines it.
    Optional,
    /// Referred to, and not yet defined.
    Undefined,
    /// Defined, unless a better definition comes.
    Weak,
    /// An uninitialised variable that any number of objects may define; they all get the same one.
    Common,
    Defined,
}

/// Where a symbol is, in terms that make sense before anything has an address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    Nowhere,
    Absolute(u64),
    Section(SectionId, u64),
    Marker(MarkerId),
    /// In a section that was left out of the program.
    Discarded,
}

impl Place {
    /// Whether the address changes when the program is loaded somewhere else.
    pub fn moves(self) -> bool {
        matches!(self, Self::Section(..) | Self::Marker(_))
    }
}

/// Any symbol of the program.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum SymbolId {
    Global(GlobalId),
    Local(ObjectId, u32),
}

/// A symbol, with what a relocation needs to know about it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Symbol {
    pub id: SymbolId,
    pub place: Place,
    pub kind: elf::SymbolType,
}

impl Object<'_> {
    pub fn section_ids(&self) -> impl Iterator<Item = SectionId> + use<> {
        self.sections.clone().map(SectionId)
    }

    /// Where this object itself puts one of its symbols, whatever other objects say.
    pub fn place(&self, index: usize) -> Place {
        let symbol = &self.symbols.all[index];
        let value = symbol.st_value.get(LE);
        match self.symbols.section(index) {
            Some(section) => self.section_by_index[section].map_or(Place::Discarded, |id| Place::Section(id, value)),
            None if symbol.st_shndx.get(LE) == elf::SHN_ABS => Place::Absolute(value),
            None => Place::Nowhere,
        }
    }
}

impl<'a> Program<'a> {
    pub fn object_ids(&self) -> impl Iterator<Item = ObjectId> + use<> {
        (0..self.objects.len() as u32).map(ObjectId)
    }

    pub fn section_ids(&self) -> impl Iterator<Item = SectionId> + use<> {
        (0..self.sections.len() as u32).map(SectionId)
    }

    pub fn global_ids(&self) -> impl Iterator<Item = GlobalId> + use<> {
        (0..self.globals.len() as u32).map(GlobalId)
    }

    pub fn add_section(&mut self, section: Section<'a>) -> SectionId {
        self.sections.push(section);
        SectionId(self.sections.len() as u32 - 1)
    }

    /// The global symbol called `name`, which is created if this is its first mention.
    pub fn intern(&mut self, name: Name<'a>) -> GlobalId {
        *self.globals_by_name.entry(name).or_insert_with(|| {
            self.globals.push(Global {
                name: name.bytes,
                state: State::Optional,
                place: Place::Nowhere,
                kind: elf::STT_NOTYPE,
                definition: None,
                has_warning: false,
            });
            GlobalId(self.globals.len() as u32 - 1)
        })
    }

    pub fn find(&self, name: &[u8]) -> Option<Symbol> {
        self.globals_by_name.get(&Name::new(name)).map(|&id| self.global(id))
    }

    pub fn global(&self, id: GlobalId) -> Symbol {
        Symbol { id: SymbolId::Global(id), place: self[id].place, kind: self[id].kind }
    }

    /// What an entry in an object's symbol table has come to mean.
    #[inline]
    pub fn symbol(&self, object_id: ObjectId, index: u32) -> Option<Symbol> {
        let object = &self[object_id];
        Some(match (index as usize).checked_sub(object.symbols.first_global) {
            Some(global) => self.global(*object.globals.get(global)?),
            None => Symbol {
                id: SymbolId::Local(object_id, index),
                place: object.place(index as usize),
                kind: object.symbols.all[index as usize].st_type(),
            },
        })
    }

    pub fn name(&self, symbol: Symbol) -> &'a [u8] {
        match (symbol.id, symbol.place) {
            (SymbolId::Global(id), _) => self[id].name,
            (_, Place::Section(section, _)) if symbol.kind == elf::STT_SECTION => self[section].name,
            (SymbolId::Local(object, index), _) => self[object].symbols.name(index as usize),
        }
    }

    /// The entry in an object's symbol table that defines a symbol.
    pub fn definition(&self, symbol: Symbol) -> Option<&'a Sym> {
        let (object, index) = match symbol.id {
            SymbolId::Global(id) => self[id].definition?,
            SymbolId::Local(object, index) => (object, index),
        };
        Some(&self[object].symbols.all[index as usize])
    }

    pub fn size_of(&self, symbol: Symbol) -> u64 {
        match (symbol.id, symbol.place) {
            (SymbolId::Global(id), Place::Section(section, _)) if self[id].state == State::Common => self[section].size,
            (_, Place::Section(section, _)) if symbol.kind == elf::STT_SECTION => self[section].size,
            _ => self.definition(symbol).map_or(0, |definition| definition.st_size.get(LE)),
        }
    }

    /// Whether a symbol lies in a section that has all of `flags`.
    pub fn lies_in(&self, symbol: Symbol, flags: elf::SectionFlags) -> bool {
        matches!(symbol.place, Place::Section(section, _) if self[section].flags.contains(flags))
    }
}

/// A value for each section of the program.
pub struct PerSection<T>(Vec<T>);

impl<T: Clone> PerSection<T> {
    pub fn new(program: &Program, value: T) -> Self {
        Self(vec![value; program.sections.len()])
    }
}

impl<T> Index<SectionId> for PerSection<T> {
    type Output = T;

    fn index(&self, id: SectionId) -> &T {
        &self.0[id.0 as usize]
    }
}

impl<T> IndexMut<SectionId> for PerSection<T> {
    fn index_mut(&mut self, id: SectionId) -> &mut T {
        &mut self.0[id.0 as usize]
    }
}
