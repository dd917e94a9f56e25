//! The parts of the file that describe the rest: the ELF header, the segment and section headers, and the symbols.

use object::{LittleEndian as LE, U16, U32, U64, elf};

use super::put_all;
use crate::input::{FileHeader, SectionHeader, Sym};
use crate::layout::{Layout, OutputSection, Segment};
use crate::program::{Place, Symbol, SymbolId};
use crate::symtab::Block;

type ProgramHeader = elf::ProgramHeader64<LE>;

pub fn write(layout: &Layout, entry: u64, image: &mut [u8]) {
    put_all(image, [file_header(layout, entry)]);
    put_all(&mut image[size_of::<FileHeader>()..], layout.segments.iter().map(program_header));
    // Header 0 stands for "no section", and stays zero.
    let first = layout.section_headers_offset as usize + size_of::<SectionHeader>();
    let sections = layout.sections.iter().filter(|section| section.size > 0);
    put_all(&mut image[first..], sections.map(|section| section_header(layout, section)));
}

fn file_header(layout: &Layout, entry: u64) -> FileHeader {
    let names_header = layout.sections.last().map_or(0, |names| names.header);
    FileHeader {
        e_ident: elf::Ident {
            magic: elf::ELFMAG,
            class: elf::ELFCLASS64,
            data: elf::ELFDATA2LSB,
            version: elf::EV_CURRENT,
            os_abi: if layout.contents.symtab.has_indirect_functions { elf::ELFOSABI_GNU } else { elf::ELFOSABI_SYSV },
            abi_version: 0,
            padding: [0; 7],
        },
        e_type: U16::new(LE, if layout.contents.options.pie { elf::ET_DYN } else { elf::ET_EXEC }),
        e_machine: U16::new(LE, elf::EM_X86_64),
        e_version: U32::new(LE, elf::EV_CURRENT.0.into()),
        e_entry: U64::new(LE, entry),
        e_phoff: U64::new(LE, size_of::<FileHeader>() as u64),
        e_shoff: U64::new(LE, layout.section_headers_offset),
        e_flags: U32::new(LE, elf::FileFlags(0)),
        e_ehsize: U16::new(LE, size_of::<FileHeader>() as u16),
        e_phentsize: U16::new(LE, size_of::<ProgramHeader>() as u16),
        e_phnum: U16::new(LE, layout.segments.len() as u16),
        e_shentsize: U16::new(LE, size_of::<SectionHeader>() as u16),
        e_shnum: U16::new(LE, names_header + 1),
        e_shstrndx: U16::new(LE, elf::SymbolSection(names_header)),
    }
}

fn program_header(segment: &Segment) -> ProgramHeader {
    ProgramHeader {
        p_type: U32::new(LE, segment.kind),
        p_flags: U32::new(LE, segment.flags),
        p_offset: U64::new(LE, segment.file_offset),
        p_vaddr: U64::new(LE, segment.address),
        p_paddr: U64::new(LE, segment.address),
        p_filesz: U64::new(LE, segment.file_size),
        p_memsz: U64::new(LE, segment.memory_size),
        p_align: U64::new(LE, segment.alignment),
    }
}

fn section_header(layout: &Layout, section: &OutputSection) -> SectionHeader {
    let header_of = |name: &[u8]| layout.section(name).map_or(0, |other| u32::from(other.header));
    // What `link` and `info` mean depends on the type. For symbols: their names, and the number of the first global.
    let (link, info) = match section.kind {
        elf::SHT_SYMTAB => (header_of(b".strtab"), 1 + layout.contents.symtab.local_count as u32),
        elf::SHT_DYNSYM => (header_of(b".dynstr"), 1),
        elf::SHT_DYNAMIC => (header_of(b".dynstr"), 0),
        elf::SHT_RELA if layout.contents.options.pie => (header_of(b".dynsym"), 0),
        elf::SHT_RELA => (header_of(b".symtab"), header_of(b".got")),
        _ => (0, 0),
    };
    let info_is_section = section.kind == elf::SHT_RELA && info != 0;
    SectionHeader {
        sh_name: U32::new(LE, section.name_offset),
        sh_type: U32::new(LE, section.kind),
        sh_flags: U64::new(LE, if info_is_section { section.flags | elf::SHF_INFO_LINK } else { section.flags }),
        sh_addr: U64::new(LE, section.address),
        sh_offset: U64::new(LE, section.file_offset),
        sh_size: U64::new(LE, section.size),
        sh_link: U32::new(LE, link),
        sh_info: U32::new(LE, info),
        sh_addralign: U64::new(LE, section.alignment),
        sh_entsize: U64::new(LE, section.entry_size),
    }
}

pub fn symbols(layout: &Layout, block: &Block, bytes: &mut [u8]) {
    let mut next_name = block.names_offset;
    let entries = block.symbols.iter().map(|&(symbol, length)| {
        let name = next_name;
        next_name += length as u32 + 1;
        symbol_entry(layout, symbol, name)
    });
    put_all(bytes, entries);
}

fn symbol_entry(layout: &Layout, symbol: Symbol, name: u32) -> Sym {
    let program = layout.contents.program;
    let definition = program.definition(symbol);
    let address = layout.address(symbol.place).unwrap_or(0);
    let section = match symbol.place {
        Place::Section(id, _) => elf::SymbolSection(layout.header_of(id)),
        Place::Marker(_) => {
            let before = layout.sections.iter().rfind(|section| section.is_loaded() && section.address <= address);
            elf::SymbolSection(before.map_or(1, |section| section.header))
        }
        Place::Absolute(_) => elf::SHN_ABS,
        Place::Nowhere | Place::Discarded => elf::SHN_UNDEF,
    };
    let is_weak = symbol.place == Place::Nowhere || definition.is_some_and(|entry| entry.st_bind() == elf::STB_WEAK);
    let binding = match symbol.id {
        SymbolId::Local(..) => elf::STB_LOCAL,
        SymbolId::Global(_) if is_weak => elf::STB_WEAK,
        SymbolId::Global(_) => elf::STB_GLOBAL,
    };
    Sym {
        st_name: U32::new(LE, name),
        st_info: elf::SymbolInfo::new(binding, symbol.kind),
        st_other: definition.map_or(elf::SymbolOther(0), |entry| entry.st_other),
        st_shndx: U16::new(LE, section),
        // A thread-local variable has an address in each thread, so its value is an offset.
        st_value: U64::new(
            LE,
            if symbol.kind == elf::STT_TLS { address.wrapping_sub(layout.tls.start) } else { address },
        ),
        st_size: U64::new(LE, program.size_of(symbol)),
    }
}
