//! Object files (`.o`): sections, the symbols that they define and need, and relocations.

use std::borrow::Cow;

use object::read::elf::{FileHeader as _, SectionHeader as _};
use object::{LittleEndian as LE, U32, elf};

use super::archive::Member;
use super::section::{Section, checked_alignment};
use super::{Defect, FileHeader, Origin, SectionHeader, Sym};
use crate::error::Error;
use crate::name::{Name, string_at};
use crate::options::{Options, Strip};

/// Like `SHN_COMMON`, for variables too big for the small code model.
pub const SHN_LARGE_COMMON: elf::SymbolSection = elf::SymbolSection(0xff02);

pub struct ObjectFile<'a> {
    pub origin: Origin<'a>,
    pub size: usize,
    pub headers: &'a [SectionHeader],
    /// The sections that can go into an executable, each with its index in `headers`.
    pub sections: Vec<(usize, Section<'a>)>,
    pub groups: Vec<Group<'a>>,
    pub symbols: Symbols<'a>,
    /// The names of the global symbols, in order.
    pub global_names: Vec<Name<'a>>,
    /// Symbols whose use deserves a warning, each with the text.
    pub warnings: Vec<(&'a [u8], &'a [u8])>,
    pub needs_executable_stack: bool,
}

/// Sections that are kept or dropped together.
pub struct Group<'a> {
    /// Present for a COMDAT group: of all the groups with this signature, a program gets only the first. That is how
    /// an inline function or a template, compiled into every object that uses it, ends up in the program once.
    pub signature: Option<Name<'a>>,
    pub members: Vec<usize>,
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

    /// The index of the section that a symbol lies in, if it lies in one.
    pub fn section(&self, index: usize) -> Option<usize> {
        match self.all[index].st_shndx.get(LE) {
            elf::SHN_XINDEX => self.wide_indices.get(index).map(|wide| wide.get(LE) as usize),
            narrow => narrow.index().map(usize::from),
        }
    }

    pub fn is_common(&self, index: usize) -> bool {
        matches!(self.all[index].st_shndx.get(LE), elf::SHN_COMMON | SHN_LARGE_COMMON)
    }

    fn parse(headers: &'a [SectionHeader], bytes: &'a [u8]) -> Result<Self, Defect> {
        let find = |kind| headers.iter().rfind(|header| header.sh_type(LE) == kind);
        let Some(table) = find(elf::SHT_SYMTAB) else { return Ok(Self::default()) };
        let names = headers.get(table.sh_link(LE) as usize).ok_or(Defect::Corrupt("the symbols have no names"))?;
        let symbols = Self {
            all: table.data_as_array(LE, bytes)?,
            first_global: table.sh_info(LE) as usize,
            names: names.data(LE, bytes)?,
            wide_indices: find(elf::SHT_SYMTAB_SHNDX).map_or(Ok(&[][..]), |wide| wide.data_as_array(LE, bytes))?,
        };
        if symbols.first_global > symbols.all.len() {
            return Err(Defect::Corrupt("it has more local symbols than symbols"));
        }
        (0..symbols.all.len()).try_for_each(|index| symbols.check(index, headers.len()))?;
        Ok(symbols)
    }

    fn check(&self, index: usize, section_count: usize) -> Result<(), Defect> {
        let symbol = &self.all[index];
        if symbol.st_name.get(LE) as usize >= self.names.len() {
            return Err(Defect::Corrupt("a symbol's name is out of bounds"));
        }
        if (symbol.st_bind() == elf::STB_LOCAL) != (index < self.first_global) {
            return Err(Defect::Corrupt("its local and global symbols are mixed"));
        }
        match symbol.st_shndx.get(LE) {
            elf::SHN_UNDEF | elf::SHN_ABS => Ok(()),
            _ if self.is_common(index) && index >= self.first_global => match self.name(index) {
                b"__gnu_lto_slim" => Err(Defect::Lto),
                // A common symbol has no place yet, so its value field holds its alignment.
                _ => checked_alignment(symbol.st_value.get(LE)).map(drop),
            },
            _ if self.section(index).is_some_and(|section| section < section_count) => Ok(()),
            _ => Err(Defect::Corrupt("a symbol lies in a section that does not exist")),
        }
    }
}

impl<'a> ObjectFile<'a> {
    pub fn parse((origin, bytes): Member<'a>, options: &Options) -> Result<Self, Error> {
        Self::read(origin, bytes, options).map_err(|defect| Error::file(origin, defect))
    }

    fn read(origin: Origin<'a>, bytes: &'a [u8], options: &Options) -> Result<Self, Defect> {
        let header = file_header(bytes)?;
        let headers = header.section_headers(LE, bytes)?;
        let names = headers.get(header.shstrndx(LE, bytes)? as usize);
        let names = names.ok_or(Defect::Corrupt("the sections have no names"))?.data(LE, bytes)?;
        let name_of = |header: &SectionHeader| {
            string_at(names, header.sh_name(LE)).ok_or(Defect::Corrupt("a section's name is out of bounds"))
        };
        let symbols = Symbols::parse(headers, bytes)?;
        let globals = symbols.first_global..symbols.all.len();
        let mut object = Self {
            origin,
            size: bytes.len(),
            headers,
            sections: Vec::with_capacity(headers.len()),
            groups: Vec::new(),
            symbols,
            global_names: globals.map(|index| Name::of_symbol(symbols.name(index))).collect(),
            warnings: Vec::new(),
            needs_executable_stack: false,
        };
        for (index, header) in headers.iter().enumerate() {
            match header.sh_type(LE) {
                elf::SHT_NULL | elf::SHT_SYMTAB | elf::SHT_SYMTAB_SHNDX | elf::SHT_STRTAB | elf::SHT_RELA => {}
                elf::SHT_REL | elf::SHT_CREL => return Err(Defect::Unsupported("REL or CREL relocations")),
                elf::SHT_GROUP => object.read_group(header, bytes, name_of)?,
                _ => object.read_section(index, name_of(header)?, bytes, options)?,
            }
        }
        object.attach_relocations(bytes)?;
        Ok(object)
    }

    fn read_section(&mut self, index: usize, name: &'a [u8], bytes: &'a [u8], options: &Options) -> Result<(), Defect> {
        let header = &self.headers[index];
        let flags = header.sh_flags(LE);
        if name == b".note.GNU-stack" {
            self.needs_executable_stack |= flags.contains(elf::SHF_EXECINSTR);
        } else if let Some(symbol) = name.strip_prefix(b".gnu.warning.") {
            self.warnings.push((symbol, string_at(header.data(LE, bytes)?, 0).unwrap_or_default()));
        } else if !is_left_out(header, name, options) {
            if name.starts_with(b".zdebug") {
                return Err(Defect::Unsupported("the obsolete compression of -gz=zlib-gnu"));
            }
            if name.starts_with(b".gnu.linkonce.") {
                // The forerunner of COMDAT groups.
                self.groups.push(Group { signature: Some(Name::new(name)), members: vec![index] });
            }
            self.sections.push((index, Section::parse(header, name, bytes)?));
        }
        Ok(())
    }

    fn read_group(
        &mut self,
        header: &SectionHeader,
        bytes: &'a [u8],
        name_of: impl Fn(&SectionHeader) -> Result<&'a [u8], Defect>,
    ) -> Result<(), Defect> {
        const BAD: Defect = Defect::Corrupt("a section group is malformed");
        let (flags, members) = header.data_as_array::<U32<LE>, _>(LE, bytes)?.split_first().ok_or(BAD)?;
        let members: Vec<_> = members.iter().map(|member| member.get(LE) as usize).collect();
        let symbol = header.sh_info(LE) as usize;
        if symbol >= self.symbols.all.len() || members.iter().any(|&member| member >= self.headers.len()) {
            return Err(BAD);
        }
        let signature = match self.symbols.all[symbol].st_type() {
            elf::STT_SECTION => name_of(&self.headers[self.symbols.section(symbol).ok_or(BAD)?])?,
            _ => self.symbols.name(symbol),
        };
        let is_comdat = flags.get(LE) & elf::GRP_COMDAT.0 != 0;
        self.groups.push(Group { signature: is_comdat.then(|| Name::new(signature)), members });
        Ok(())
    }

    fn attach_relocations(&mut self, bytes: &'a [u8]) -> Result<(), Defect> {
        for header in self.headers.iter().filter(|header| header.sh_type(LE) == elf::SHT_RELA) {
            let patched = header.sh_info(LE) as usize;
            if patched >= self.headers.len() {
                return Err(Defect::Corrupt("it has relocations for a section that does not exist"));
            }
            let Ok(position) = self.sections.binary_search_by_key(&patched, |&(index, _)| index) else { continue };
            let section = &mut self.sections[position].1;
            if !section.relocations.is_empty() {
                return Err(Defect::Unsupported("two lists of relocations for one section"));
            }
            section.relocations = Cow::Borrowed(header.data_as_array(LE, bytes)?);
            if section.is_old_constructor_list() {
                // These join `.init_array` and `.fini_array`, which run in the opposite direction.
                section.reverse_pointers();
            }
        }
        Ok(())
    }

    /// Whether the object has an initialised variable called `name`.
    pub fn initialises(&self, name: Name) -> bool {
        (self.symbols.first_global..).zip(&self.global_names).any(|(index, &candidate)| {
            let symbol = &self.symbols.all[index];
            let is_variable = !matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC);
            candidate == name
                && is_variable
                && symbol.st_bind() != elf::STB_WEAK
                && self.symbols.section(index).is_some()
        })
    }
}

fn is_left_out(header: &SectionHeader, name: &[u8], options: &Options) -> bool {
    if header.sh_flags(LE).contains(elf::SHF_ALLOC) {
        // A property, such as "safe with a shadow stack", is a claim about one object. The program makes none.
        return name == b".note.gnu.property" || name == b".note.gnu.build-id" || name == b".sframe";
    }
    let is_debug = name.starts_with(b".debug") || name.starts_with(b".zdebug") || name.starts_with(b".stab");
    header.sh_flags(LE).contains(elf::SHF_EXCLUDE)
        || !matches!(header.sh_type(LE), elf::SHT_PROGBITS | elf::SHT_NOTE)
        || name == b".gnu_debuglink"
        || (is_debug && options.strip != Strip::Nothing)
}

/// The ELF header of an x86-64 object, or what the file is instead.
fn file_header(bytes: &[u8]) -> Result<&FileHeader, Defect> {
    match bytes {
        [] => return Err(Defect::Empty),
        [b'B', b'C', 0xc0, 0xde, ..] => return Err(Defect::Lto),
        [0xcf, 0xfa, 0xed, 0xfe, ..] => return Err(Defect::MachO),
        [0x7f, b'E', b'L', b'F', 1, ..] => return Err(Defect::WrongMachine("a 32-bit machine".into())),
        [0x7f, b'E', b'L', b'F', _, 2, ..] => return Err(Defect::WrongMachine("a big-endian machine".into())),
        [0x7f, b'E', b'L', b'F', ..] => {}
        _ => return Err(Defect::NotElf),
    }
    let header = FileHeader::parse(bytes)?;
    match (header.e_machine(LE), header.e_type(LE)) {
        (elf::EM_X86_64, elf::ET_REL) => Ok(header),
        (elf::EM_X86_64, elf::ET_EXEC) => Err(Defect::Executable),
        (elf::EM_X86_64, elf::ET_DYN) => Err(Defect::Shared),
        (elf::EM_X86_64, _) => Err(Defect::NotElf),
        (machine, _) => Err(Defect::WrongMachine(format!("{machine:?}").trim_start_matches("EM_").into())),
    }
}
