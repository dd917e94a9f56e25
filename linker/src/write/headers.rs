//! The parts of the file that describe the rest: the ELF header, and the headers of the segments and the sections.

use object::{LittleEndian as LE, U16, U32, U64, elf};

use super::put_all;
use super::symbols::section_index;
use crate::input::{FileHeader, ProgramHeader, SectionHeader};
use crate::layout::generated::Form;
use crate::layout::{Layout, OutputSection, Segment, Table};

/// What the ELF header says. The last section must be the one that holds the sections' names.
#[derive(Default)]
pub struct Summary {
    pub kind: elf::FileType,
    pub has_gnu_symbols: bool,
    pub entry: u64,
    pub segment_count: u16,
    pub section_headers_offset: u64,
    pub last_section: u32,
}

impl Summary {
    /// The ELF header, and the section header that stands for "no section". That one holds the numbers that are too
    /// large for the ELF header.
    pub fn headers(&self) -> (FileHeader, SectionHeader) {
        let has_segments = self.segment_count > 0;
        let ((count, wide_count), (names, wide_names)) =
            (section_index(self.last_section + 1), section_index(self.last_section));
        let header = FileHeader {
            e_ident: elf::Ident {
                magic: elf::ELFMAG,
                class: elf::ELFCLASS64,
                data: elf::ELFDATA2LSB,
                version: elf::EV_CURRENT,
                os_abi: if self.has_gnu_symbols { elf::ELFOSABI_GNU } else { elf::ELFOSABI_SYSV },
                abi_version: 0,
                padding: [0; 7],
            },
            e_type: U16::new(LE, self.kind),
            e_machine: U16::new(LE, elf::EM_X86_64),
            e_version: U32::new(LE, elf::EV_CURRENT.0.into()),
            e_entry: U64::new(LE, self.entry),
            e_phoff: U64::new(LE, if has_segments { size_of::<FileHeader>() as u64 } else { 0 }),
            e_shoff: U64::new(LE, self.section_headers_offset),
            e_flags: U32::new(LE, elf::FileFlags(0)),
            e_ehsize: U16::new(LE, size_of::<FileHeader>() as u16),
            e_phentsize: U16::new(LE, if has_segments { size_of::<ProgramHeader>() as u16 } else { 0 }),
            e_phnum: U16::new(LE, self.segment_count),
            e_shentsize: U16::new(LE, size_of::<SectionHeader>() as u16),
            e_shnum: U16::new(LE, if wide_count == 0 { count.0 } else { 0 }),
            e_shstrndx: U16::new(LE, names),
        };
        let nothing = OutputSection { size: wide_count.into(), ..OutputSection::default() };
        (header, section_header(&nothing, (wide_names, 0)))
    }
}

fn summary(layout: &Layout, entry: u64) -> Summary {
    let (program, symtab) = (layout.contents.program, &layout.contents.symtab);
    let is_gnu = |&(id, _): &(_, u32)| {
        let definition = program.definition(program.symbol(id).id).filter(|_| program.symbol(id).is_exported);
        definition.is_some_and(|it| it.st_type() == elf::STT_GNU_IFUNC || it.st_bind() == elf::STB_GNU_UNIQUE)
    };
    let headers = &layout.sections[layout.table(Table::SectionHeaders).output];
    let mut exported = layout.contents.dynamic.iter().flat_map(|it| &it.symbols).filter(|_| symtab.blocks.is_empty());
    Summary {
        kind: if layout.is_movable() { elf::ET_DYN } else { elf::ET_EXEC },
        has_gnu_symbols: symtab.has_gnu_symbols || exported.any(is_gnu),
        entry,
        segment_count: layout.segments.len() as u16,
        section_headers_offset: headers.file_offset,
        last_section: headers.header,
    }
}

pub fn file_and_segments(layout: &Layout, entry: u64, bytes: &mut [u8]) {
    put_all(bytes, [summary(layout, entry).headers().0]);
    put_all(&mut bytes[size_of::<FileHeader>()..], layout.segments.iter().map(program_header));
}

pub fn sections(layout: &Layout, bytes: &mut [u8]) {
    let listed = layout.sections.iter().filter(|section| section.is_listed());
    let headers = listed.map(|section| section_header(section, links(layout, section)));
    put_all(bytes, [summary(layout, 0).headers().1].into_iter().chain(headers));
}

fn program_header(segment: &Segment) -> ProgramHeader {
    ProgramHeader {
        p_type: U32::new(LE, segment.kind),
        p_flags: U32::new(LE, segment.flags),
        p_offset: U64::new(LE, segment.file_offset),
        p_vaddr: U64::new(LE, segment.address),
        p_paddr: U64::new(LE, segment.load_address),
        p_filesz: U64::new(LE, segment.file_size),
        p_memsz: U64::new(LE, segment.memory_size),
        p_align: U64::new(LE, segment.alignment),
    }
}

/// What a header's `link` and `info` mean depends on its type. For symbols: their names, and the first global.
fn links(layout: &Layout, section: &OutputSection) -> (u32, u32) {
    let header_of =
        |table| Some(layout.table(table)).filter(|it| it.size > 0).map_or(0, |it| layout.sections[it.output].header);
    let (names, symbols) = (header_of(Table::DynamicNames), header_of(Table::DynamicSymbols));
    let patched = if section.header == header_of(Table::StubRelocations) { header_of(Table::StubSlots) } else { 0 };
    match (section.form.kind, &layout.contents.dynamic) {
        (elf::SHT_SYMTAB, _) => (header_of(Table::SymbolNames), 1 + layout.contents.symtab.local_count as u32),
        (elf::SHT_SYMTAB_SHNDX, _) => (header_of(Table::Symbols), 0),
        (elf::SHT_RELA, None) => (header_of(Table::Symbols), patched),
        (elf::SHT_RELA, _) => (symbols, patched),
        (elf::SHT_DYNSYM, _) => (names, 1),
        (elf::SHT_DYNAMIC, _) => (names, 0),
        (elf::SHT_HASH | elf::SHT_GNU_HASH | elf::SHT_GNU_VERSYM, _) => (symbols, 0),
        (elf::SHT_GNU_VERDEF, Some(dynamic)) => (names, dynamic.versions.defined_count),
        (elf::SHT_GNU_VERNEED, Some(dynamic)) => (names, dynamic.versions.needed_count),
        _ => (0, 0),
    }
}

pub fn section_header(section: &OutputSection, (link, info): (u32, u32)) -> SectionHeader {
    let Form { kind, flags, alignment, entry_size } = section.form;
    let info_is_section = kind == elf::SHT_RELA && info != 0;
    SectionHeader {
        sh_name: U32::new(LE, section.name_offset),
        sh_type: U32::new(LE, kind),
        sh_flags: U64::new(LE, if info_is_section { flags | elf::SHF_INFO_LINK } else { flags }),
        sh_addr: U64::new(LE, section.address),
        sh_offset: U64::new(LE, section.file_offset),
        sh_size: U64::new(LE, section.size),
        sh_link: U32::new(LE, link),
        sh_info: U32::new(LE, info),
        sh_addralign: U64::new(LE, alignment.into()),
        sh_entsize: U64::new(LE, entry_size),
    }
}
