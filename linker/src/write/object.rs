//! Builds an object file in memory, section by section and symbol by symbol.

use object::{LittleEndian as LE, U16, U32, elf, pod};

use super::compress;
use super::headers::{Summary, section_header};
use super::symbols::section_index;
use crate::input::{FileHeader, Sym};
use crate::layout::generated::Form;
use crate::layout::{OutputSection, Table};
use crate::name::StringTable;
use crate::options::Compression;

pub struct ObjectWriter<'a> {
    /// By header number. The bytes of each are in `prepared`.
    pub sections: Vec<Entry<'a>>,
    /// The local ones must come first. Each has the number of its section, if that is too large for the entry.
    symbols: Vec<(Sym, u32)>,
    names: StringTable,
}

#[derive(Default)]
pub struct Entry<'a> {
    /// A list of relocations has the name of the section that it is for.
    pub section: OutputSection<'a>,
    /// Where this is the symbol table, it is filled in at the end.
    pub link: u32,
    pub info: u32,
}

pub fn bare_symbol(binding: elf::SymbolBind, kind: elf::SymbolType) -> Sym {
    Sym { st_info: elf::SymbolInfo::new(binding, kind), ..Sym::default() }
}

impl<'a> ObjectWriter<'a> {
    pub fn new() -> Self {
        Self { sections: vec![Entry::default()], symbols: vec![Default::default()], names: StringTable::default() }
    }

    /// Returns the number of its header.
    pub fn add_section(&mut self, (name, form): (&'a [u8], Form), bytes: Vec<u8>) -> u32 {
        let section =
            OutputSection { name, form, size: bytes.len() as u64, prepared: bytes, ..OutputSection::default() };
        self.sections.push(Entry { section, ..Entry::default() });
        self.sections.len() as u32 - 1
    }

    pub fn entry(&mut self, header: u32) -> &mut Entry<'a> {
        &mut self.sections[header as usize]
    }

    pub fn append(&mut self, header: u32, bytes: &[u8]) {
        let section = &mut self.entry(header).section;
        section.prepared.extend_from_slice(bytes);
        section.size += bytes.len() as u64;
    }

    /// Returns its number.
    pub fn add_symbol(&mut self, name: &[u8], entry: Sym, header: Option<u32>) -> u32 {
        let (section, wide_index) = header.map_or((entry.st_shndx.get(LE), 0), section_index);
        let name = if name.is_empty() { 0 } else { self.names.add(name) };
        self.symbols.push((Sym { st_name: U32::new(LE, name), st_shndx: U16::new(LE, section), ..entry }, wide_index));
        self.symbols.len() as u32 - 1
    }

    /// Adds the sections that describe the others.
    fn add_tables(&mut self) {
        let names = std::mem::take(&mut self.names.0);
        let names = self.add_section(Table::SymbolNames.describe(), names);
        let (entries, wide_indices): (Vec<_>, Vec<_>) = self.symbols.drain(..).unzip();
        let symtab = self.add_section(Table::Symbols.describe(), pod::bytes_of_slice(&entries).into());
        self.entry(symtab).link = names;
        self.entry(symtab).info = entries.partition_point(|entry| entry.st_bind() == elf::STB_LOCAL) as u32;
        if wide_indices.iter().any(|&index| index != 0) {
            self.add_section(
                Table::WideIndices.describe(),
                wide_indices.into_iter().flat_map(u32::to_le_bytes).collect(),
            );
        }
        let last = self.add_section(Table::SectionNames.describe(), Vec::new());
        let mut names = StringTable::default();
        for Entry { section, link, .. } in &mut self.sections[1..] {
            if matches!(section.form.kind, elf::SHT_RELA | elf::SHT_GROUP | elf::SHT_SYMTAB_SHNDX) {
                *link = symtab;
            }
            let prefix: &[u8] = if section.form.kind == elf::SHT_RELA { b".rela" } else { b"" };
            section.name_offset = names.add(&[prefix, section.name].concat());
        }
        self.append(last, &names.0);
    }

    pub fn finish(mut self, compression: Option<Compression>) -> Vec<u8> {
        let is_gnu = |entry: &Sym| entry.st_type() == elf::STT_GNU_IFUNC || entry.st_bind() == elf::STB_GNU_UNIQUE;
        let has_gnu_symbols = self.symbols.iter().any(|(entry, _)| is_gnu(entry))
            || self.sections.iter().any(|entry| entry.section.form.flags.contains(elf::SHF_GNU_RETAIN));
        self.add_tables();
        let mut file = vec![0; size_of::<FileHeader>()];
        for Entry { section, .. } in &mut self.sections[1..] {
            if let Some(format) = compression.filter(|_| compress::suits(section)) {
                compress::store(section, compress::compress(&section.prepared, section.form.alignment, format));
            }
            // Nothing maps an object's sections, so in the file they need no more alignment than a word's.
            file.resize(file.len().next_multiple_of(section.form.alignment.min(8) as usize), 0);
            section.file_offset = file.len() as u64;
            file.extend_from_slice(&section.prepared);
        }
        file.resize(file.len().next_multiple_of(8), 0);
        let (section_headers_offset, last_section) = (file.len() as u64, self.sections.len() as u32 - 1);
        let summary =
            Summary { kind: elf::ET_REL, has_gnu_symbols, section_headers_offset, last_section, ..Summary::default() };
        let (header, null) = summary.headers();
        file[..size_of::<FileHeader>()].copy_from_slice(pod::bytes_of(&header));
        let headers = self.sections[1..].iter().map(|entry| section_header(&entry.section, (entry.link, entry.info)));
        [null].into_iter().chain(headers).for_each(|header| file.extend_from_slice(pod::bytes_of(&header)));
        file
    }
}

/// `-b binary`: an object that has any file as its data, with the symbols `_binary_NAME_start`, `_end` and `_size`.
#[cfg(unix)]
pub fn of_raw_data(name: &[u8], data: &[u8]) -> Vec<u8> {
    let mut object = ObjectWriter::new();
    let form = Form { kind: elf::SHT_PROGBITS, flags: elf::SHF_ALLOC | elf::SHF_WRITE, alignment: 1, entry_size: 0 };
    let section = Some(object.add_section((b".data", form), data.into()));
    let name: String = name.iter().map(|&byte| if byte.is_ascii_alphanumeric() { byte.into() } else { '_' }).collect();
    for (suffix, value, section) in [("start", 0, section), ("end", data.len(), section), ("size", data.len(), None)] {
        let (st_value, st_shndx) = (object::U64::new(LE, value as u64), U16::new(LE, elf::SHN_ABS));
        let entry = Sym { st_value, st_shndx, ..bare_symbol(elf::STB_GLOBAL, elf::STT_NOTYPE) };
        object.add_symbol(format!("_binary_{name}_{suffix}").as_bytes(), entry, section);
    }
    object.finish(None)
}
