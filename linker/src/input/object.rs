//! Object files (`.o`): sections, the symbols that they define and need, and relocations.
//!
//! Parsing reads only what resolution needs: the global symbols and the groups. `section.rs` reads the sections of the
//! objects that were taken.

use std::sync::OnceLock;

use object::read::elf::{FileHeader as _, SectionHeader as _};
use object::{LittleEndian as LE, U32, elf};

use super::section::{Replacement, checked_alignment};
use super::{Defect, Origin, SectionHeader, Sym, file_header};
use crate::error::Error;
use crate::name::{Name, default_for, string_at};

/// Like `SHN_COMMON`, for variables too big for the small code model.
pub const SHN_LARGE_COMMON: elf::SymbolSection = elf::SymbolSection(0xff02);

pub struct ObjectFile<'a> {
    pub origin: Origin<'a>,
    pub bytes: &'a [u8],
    pub headers: &'a [SectionHeader],
    pub section_names: &'a [u8],
    /// How many of the sections hold code or data, as opposed to symbols, relocations and so on.
    pub content_count: usize,
    pub groups: Vec<Group<'a>>,
    pub symbols: Symbols<'a>,
    /// The names of the global symbols, in order.
    pub global_names: Vec<Name<'a>>,
    /// Whether any of those names had `@VERSION` after it.
    pub has_versions: bool,
    /// Owns the few sections that cannot be used as they lie in the file.
    pub replacements: OnceLock<Vec<Replacement>>,
}

/// Sections that are kept or dropped together.
pub struct Group<'a> {
    /// Of all the COMDAT groups with one signature, a program gets only the first. That is how an inline function or a
    /// template, compiled into every object that uses it, ends up in the program once.
    pub is_comdat: bool,
    /// The index of the symbol whose name is the signature.
    pub signature: usize,
    members: &'a [U32<LE>],
}

impl Group<'_> {
    /// The indices of its sections.
    pub fn members(&self) -> impl Iterator<Item = usize> + Clone {
        self.members.iter().map(|member| member.get(LE) as usize)
    }
}

/// An object's symbol table: first the local symbols, then the global ones.
#[derive(Clone, Copy, Default)]
pub struct Symbols<'a> {
    pub all: &'a [Sym],
    pub first_global: usize,
    names: &'a [u8],
    /// Section indices that do not fit in a symbol's 16 bits.
    wide_indices: &'a [U32<LE>],
}

impl<'a> Symbols<'a> {
    pub fn name(&self, index: usize) -> &'a [u8] {
        string_at(self.names, self.all[index].st_name.get(LE)).unwrap_or_default()
    }

    pub fn name_starts_with(&self, index: usize, prefix: &[u8]) -> bool {
        self.names.get(self.all[index].st_name.get(LE) as usize..).is_some_and(|name| name.starts_with(prefix))
    }

    /// The index of the section that a symbol lies in, if it lies in one.
    #[inline]
    pub fn section(&self, index: usize) -> Option<usize> {
        match self.all[index].st_shndx.get(LE) {
            elf::SHN_XINDEX => self.wide_indices.get(index).map(|wide| wide.get(LE) as usize),
            narrow => narrow.index().map(usize::from),
        }
    }

    pub fn is_defined(&self, index: usize) -> bool {
        self.all[index].st_shndx.get(LE) != elf::SHN_UNDEF
    }

    pub fn is_common(&self, index: usize) -> bool {
        matches!(self.all[index].st_shndx.get(LE), elf::SHN_COMMON | SHN_LARGE_COMMON)
    }
}

/// Whether a section holds code or data.
pub fn has_content(header: &SectionHeader) -> bool {
    !matches!(
        header.sh_type(LE),
        elf::SHT_NULL | elf::SHT_SYMTAB | elf::SHT_SYMTAB_SHNDX | elf::SHT_STRTAB | elf::SHT_RELA | elf::SHT_GROUP
    )
}

impl<'a> ObjectFile<'a> {
    pub fn parse(origin: Origin<'a>, bytes: &'a [u8]) -> Result<Self, Error> {
        Self::read(origin, bytes).map_err(|defect| origin.error(defect))
    }

    fn read(origin: Origin<'a>, bytes: &'a [u8]) -> Result<Self, Defect> {
        let header = file_header(bytes, elf::ET_REL)?;
        let headers = header.section_headers(LE, bytes)?;
        let strings = |index: u32| match headers.get(index as usize) {
            Some(table) => Ok(table.data(LE, bytes)?),
            None => Err(Defect::Corrupt("a table of names is missing")),
        };
        let mut object = Self {
            origin,
            bytes,
            headers,
            section_names: strings(header.shstrndx(LE, bytes)?)?,
            content_count: 0,
            groups: Vec::new(),
            symbols: Symbols::default(),
            global_names: Vec::new(),
            has_versions: false,
            replacements: OnceLock::new(),
        };
        for header in headers {
            match header.sh_type(LE) {
                elf::SHT_SYMTAB => {
                    object.symbols.all = header.data_as_array(LE, bytes)?;
                    object.symbols.first_global = header.sh_info(LE) as usize;
                    object.symbols.names = strings(header.sh_link(LE))?;
                }
                elf::SHT_SYMTAB_SHNDX => object.symbols.wide_indices = header.data_as_array(LE, bytes)?,
                elf::SHT_GROUP => {
                    let words = header.data_as_array::<U32<LE>, _>(LE, bytes)?;
                    let (flags, members) = words.split_first().ok_or(Defect::Corrupt("a section group is empty"))?;
                    let is_comdat = flags.get(LE) & elf::GRP_COMDAT.0 != 0;
                    object.groups.push(Group { is_comdat, signature: header.sh_info(LE) as usize, members });
                }
                elf::SHT_REL | elf::SHT_CREL => return Err(Defect::Unsupported("REL or CREL relocations")),
                _ => object.content_count += usize::from(has_content(header)),
            }
        }
        let is_sound = |group: &Group| {
            group.signature < object.symbols.all.len() && group.members().all(|member| member < headers.len())
        };
        if !object.groups.iter().all(is_sound) {
            return Err(Defect::Corrupt("a section group is malformed"));
        }
        object.read_globals().map(|()| object)
    }

    fn read_globals(&mut self) -> Result<(), Defect> {
        let symbols = self.symbols;
        let globals = symbols.all.get(symbols.first_global..);
        let globals = globals.ok_or(Defect::Corrupt("it has more local symbols than symbols"))?;
        self.global_names.reserve_exact(globals.len());
        for (index, symbol) in (symbols.first_global..).zip(globals) {
            let text = symbols.names.get(symbol.st_name.get(LE) as usize..);
            let (name, has_version) = Name::of_symbol(text.ok_or(Defect::Corrupt("a symbol's name is out of bounds"))?);
            match symbol.st_shndx.get(LE) {
                _ if symbol.st_bind() == elf::STB_LOCAL => {
                    return Err(Defect::Corrupt("its local and global symbols are mixed"));
                }
                elf::SHN_UNDEF | elf::SHN_ABS => {}
                _ if symbols.is_common(index) && name.bytes == b"__gnu_lto_slim" => return Err(Defect::Lto),
                // A common symbol has no place yet, so its value field holds its alignment.
                _ if symbols.is_common(index) => _ = checked_alignment(symbol.st_value.get(LE))?,
                _ if symbols.section(index).is_some_and(|section| section < self.headers.len()) => {}
                _ => return Err(Defect::Corrupt("a symbol lies in a section that does not exist")),
            }
            self.global_names.push(name);
            self.has_versions |= has_version;
        }
        Ok(())
    }

    /// Each global symbol's index and name.
    pub fn globals(&self) -> impl Iterator<Item = (usize, Name<'a>)> {
        (self.symbols.first_global..).zip(self.global_names.iter().copied())
    }

    pub fn section_name(&self, index: usize) -> &'a [u8] {
        self.headers.get(index).and_then(|header| string_at(self.section_names, header.sh_name(LE))).unwrap_or_default()
    }

    /// A symbol that stands for a section has that section's name.
    pub fn symbol_name(&self, index: usize) -> &'a [u8] {
        match self.symbols.section(index) {
            Some(section) if self.symbols.all[index].st_type() == elf::STT_SECTION => self.section_name(section),
            _ => self.symbols.name(index),
        }
    }

    /// Whether the object has an initialised variable called `name`.
    pub fn initialises(&self, name: Name) -> bool {
        self.globals().any(|(index, candidate)| {
            let symbol = &self.symbols.all[index];
            let is_variable = !matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC);
            (candidate == name || (self.has_versions && default_for(candidate.bytes) == Some(name.bytes)))
                && is_variable
                && symbol.st_bind() != elf::STB_WEAK
                && self.symbols.section(index).is_some()
        })
    }
}
