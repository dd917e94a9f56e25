//! Shared libraries (`.so`). Nothing of one is copied into the output: the linker only learns which symbols it offers,
//! and notes its name for the dynamic linker.

use object::read::elf::{FileHeader as _, ProgramHeader as _, SectionHeader as _, Sym as _};
use object::{LittleEndian as LE, elf};

use super::{Defect, File, Origin, ProgramHeader, SectionHeader, Sym, file_header};
use crate::name::{Name, default_for, string_at, until_zero};
use crate::options::{MAX_ALIGNMENT, PAGE_SIZE};
use crate::program::Global;

pub struct SharedLibrary<'a> {
    pub origin: Origin<'a>,
    /// What the dynamic linker is to look for: the library's `DT_SONAME`, or else its file's name.
    pub soname: &'a [u8],
    /// The sonames of the libraries that it needs in turn.
    pub dependencies: Vec<&'a [u8]>,
    /// Where it says they are: folders with colons between them.
    pub run_path: &'a [u8],
    pub symbols: Vec<SharedSymbol<'a>>,
    /// Symbols whose use deserves a warning, each with the text.
    pub warnings: Vec<(&'a [u8], &'a [u8])>,
    sections: &'a [SectionHeader],
    segments: &'a [ProgramHeader],
}

pub struct SharedSymbol<'a> {
    pub name: Name<'a>,
    pub entry: &'a Sym,
    pub version: Option<&'a [u8]>,
    /// An old version, which only a reference of the form `name@VERSION` gets.
    pub is_superseded: bool,
}

impl SharedSymbol<'_> {
    pub fn is_defined(&self) -> bool {
        !self.entry.is_undefined(LE)
    }

    /// Whether it goes by its name alone, and not only as `name@VERSION`.
    pub fn has_plain_name(&self) -> bool {
        if self.is_defined() { !self.is_superseded } else { self.version.is_none() }
    }

    /// What follows the `@` in its name. That is nothing for an old definition in the base version.
    pub fn spelled_version(&self) -> Option<&[u8]> {
        self.version.or(self.is_superseded.then_some(b""))
    }

    /// Whether it can be the same symbol as `global`, whose plain name it has.
    #[inline]
    pub fn can_mean(&self, global: &Global) -> bool {
        match (self.spelled_version(), global.split_name().1) {
            (_, None) => true,
            (own, other) => own == other || (self.has_plain_name() && default_for(global.name).is_some()),
        }
    }
}

impl<'a> SharedLibrary<'a> {
    /// Reads only the `.dynamic` section, and none of the symbols.
    pub fn parse_heading(file: &File<'a>) -> Result<Self, Defect> {
        let (origin, bytes) = (file.origin(), file.bytes);
        let header = file_header(bytes, elf::ET_DYN)?;
        let sections = header.sections(LE, bytes)?;
        let mut library = Self {
            origin,
            soname: if file.was_searched_for { origin.base_name() } else { origin.file },
            dependencies: Vec::new(),
            run_path: b"",
            symbols: Vec::new(),
            warnings: Vec::new(),
            sections: sections.iter().as_slice(),
            segments: header.program_headers(LE, bytes)?,
        };
        let (entries, names) = sections.dynamic(LE, bytes)?.ok_or(Defect::Corrupt("it has no .dynamic section"))?;
        let names = sections.section(names)?.data(LE, bytes)?;
        for entry in entries.iter().take_while(|entry| entry.d_tag.get(LE) != elf::DT_NULL) {
            let value = entry.d_val.get(LE);
            let name = || string_at(names, value as u32).ok_or(Defect::Corrupt("a library's name is out of bounds"));
            match entry.d_tag.get(LE) {
                elf::DT_SONAME => library.soname = name()?,
                elf::DT_NEEDED => library.dependencies.push(name()?),
                elf::DT_RUNPATH | elf::DT_RPATH => library.run_path = name()?,
                elf::DT_FLAGS_1 if value & elf::DF_1_PIE.0 != 0 => return Err(Defect::Executable),
                _ => {}
            }
        }
        Ok(library)
    }

    pub fn parse(file: &File<'a>) -> Result<Self, Defect> {
        let (mut library, bytes) = (Self::parse_heading(file)?, file.bytes);
        let sections = file_header(bytes, elf::ET_DYN)?.sections(LE, bytes)?;
        let symbols = sections.symbols(LE, bytes, elf::SHT_DYNSYM)?;
        let versions = sections.versions(LE, bytes)?.unwrap_or_default();
        library.symbols.reserve(symbols.len());
        for (index, entry) in symbols.enumerate().filter(|(_, entry)| entry.st_bind() != elf::STB_LOCAL) {
            let version = versions.version_index(LE, index);
            if version.is_local() && !entry.is_undefined(LE) {
                continue;
            }
            library.symbols.push(SharedSymbol {
                name: Name::new(symbols.symbol_name(LE, entry)?),
                entry,
                version: versions.version(version.index())?.map(|version| version.name()),
                is_superseded: version.is_hidden(),
            });
        }
        for section in sections.iter() {
            if let Some(symbol) = sections.section_name(LE, section)?.strip_prefix(b".gnu.warning.") {
                library.warnings.push((symbol, until_zero(section.data(LE, bytes)?)));
            }
        }
        Ok(library)
    }

    /// Whether it is what another library means by a name in its list of dependencies.
    pub fn is_called(&self, name: &[u8]) -> bool {
        [self.soname, self.origin.file, self.origin.base_name()].contains(&name)
    }

    pub fn defines(&self, name: &[u8]) -> bool {
        self.symbols.iter().any(|symbol| symbol.name.bytes == name && symbol.is_defined())
    }

    /// The library does not say how a variable is aligned, so this is the most that it can need.
    pub fn alignment_of(&self, symbol: &Sym) -> u64 {
        let section = self.sections.get(usize::from(symbol.st_shndx.get(LE).0));
        let limit = section.map_or(PAGE_SIZE, |section| section.sh_addralign(LE));
        1 << (symbol.st_value.get(LE) | limit.max(1) | MAX_ALIGNMENT).trailing_zeros()
    }

    /// Whether a symbol lies in a section of zeros.
    pub fn is_zeros(&self, symbol: &Sym) -> bool {
        let section = self.sections.get(usize::from(symbol.st_shndx.get(LE).0));
        section.is_some_and(|section| section.sh_type(LE) == elf::SHT_NOBITS)
    }

    pub fn is_read_only(&self, symbol: &Sym) -> bool {
        self.segments.iter().any(|segment| {
            let into = symbol.st_value.get(LE).wrapping_sub(segment.p_vaddr(LE));
            into < segment.p_memsz(LE)
                && matches!(segment.p_type(LE), elf::PT_LOAD | elf::PT_GNU_RELRO)
                && !segment.p_flags(LE).contains(elf::PF_W)
        })
    }
}
