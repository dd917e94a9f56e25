//! What one executable or shared object says about itself. All addresses here are the linker's.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use mini64_cpu::{PAGE_SIZE, page_of};
use mini64_kernel::host::Bytes;
use object::read::elf::ProgramHeader;
use object::{Object, ObjectSection, elf};

use super::symbols::{Symbol, Symbols};
use super::{Origin, debug_file, library};
use crate::dwarf::{Dwarf, Entry};
use crate::ranges::{Ranges, span};
use crate::stack::CallFrames;
use crate::text::file_name;

pub type Elf<'a> = object::read::elf::ElfFile64<'a, object::LittleEndian>;

/// One of the user's own functions or variables, with its extent and its description.
pub type UsersSymbol = (Range<u64>, Symbol, Option<Entry>);

pub struct ElfFile {
    /// The guest's path.
    pub path: Rc<str>,
    pub bytes: Bytes,
    /// Whether it comes with a toolchain, as `libc.so.6` does.
    pub is_library: bool,
    pub segments: Vec<Segment>,
    /// The sections that are loaded.
    pub sections: Vec<Section>,
    /// What is made read-only once it is relocated.
    pub relro: Range<u64>,
    /// How far below the thread pointer an executable's thread-local variables start.
    pub tls_size: u64,
    pub is_dynamic: bool,
    pub entry: u64,
    pub origins: Ranges<Origin>,
    pub users_symbols: OnceCell<Vec<UsersSymbol>>,
    /// The separate file that holds what was stripped from this one.
    debug_file: Option<Bytes>,
    symbols: OnceCell<Symbols>,
    dwarf: OnceCell<Option<Rc<Dwarf>>>,
    call_frames: OnceCell<CallFrames>,
}

pub struct Segment {
    pub range: Range<u64>,
    /// The part that comes from the file. The rest is bss.
    pub stored: Range<u64>,
    pub offset: u64,
    pub is_executable: bool,
}

pub struct Section {
    pub name: String,
    pub is_code: bool,
    pub range: Range<u64>,
}

impl ElfFile {
    /// `read` gives the guest's other files.
    pub fn parse(
        path: Rc<str>,
        bytes: Bytes,
        read: impl FnMut(&str) -> Option<Bytes>,
        warnings: &mut Vec<String>,
    ) -> Option<ElfFile> {
        let elf = Elf::parse(&*bytes).ok()?;
        let endian = elf.endian();
        let headers = |kind| elf.elf_program_headers().iter().filter(move |header| header.p_type(endian) == kind);
        let range = |header: &elf::ProgramHeader64<_>| span(header.p_vaddr(endian), header.p_memsz(endian));
        let segments = headers(elf::PT_LOAD).map(|header| Segment {
            range: range(header),
            stored: span(header.p_vaddr(endian), header.p_filesz(endian)),
            offset: header.p_offset(endian),
            is_executable: header.p_flags(endian).contains(elf::PF_X),
        });
        // The zeroed thread-local variables take up no addresses.
        let loaded = elf.sections().filter(|section| {
            section.address() != 0 && section.size() != 0 && section.kind() != object::SectionKind::UninitializedTls
        });
        let sections = loaded.map(|section| Section {
            name: String::from_utf8_lossy(section.name_bytes().unwrap_or_default()).into(),
            is_code: section.kind() == object::SectionKind::Text,
            range: span(section.address(), section.size()),
        });
        let tls = headers(elf::PT_TLS).next();
        let is_library = library::is_library_file(file_name(&path));
        Some(ElfFile {
            segments: segments.collect(),
            sections: sections.collect(),
            relro: headers(elf::PT_GNU_RELRO).next().map_or(0..0, range),
            tls_size: tls
                .and_then(|tls| tls.p_memsz(endian).checked_next_multiple_of(tls.p_align(endian).max(1)))
                .unwrap_or(0),
            is_dynamic: headers(elf::PT_INTERP).next().is_some(),
            debug_file: if is_library { None } else { debug_file::find(&elf, &path, read, warnings) },
            entry: elf.entry(),
            origins: Ranges::default(),
            users_symbols: OnceCell::new(),
            symbols: OnceCell::new(),
            dwarf: OnceCell::new(),
            call_frames: OnceCell::new(),
            bytes: bytes.clone(),
            is_library,
            path,
        })
    }

    pub fn name(&self) -> &str {
        file_name(&self.path)
    }

    /// The pages that it takes up.
    pub fn span(&self) -> Range<u64> {
        let ranges = || self.segments.iter().map(|segment| &segment.range);
        let end = ranges().map(|range| range.end).max().and_then(|end| end.checked_next_multiple_of(PAGE_SIZE));
        page_of(ranges().map(|range| range.start).min().unwrap_or(0))..end.unwrap_or(0)
    }

    pub fn section_at(&self, address: u64) -> Option<&Section> {
        self.sections.iter().find(|section| section.range.contains(&address))
    }

    pub fn elf(&self) -> Elf<'_> {
        Elf::parse(&*self.bytes).expect("it has been parsed before")
    }

    fn debug_elf(&self) -> Option<(Elf<'_>, &Bytes)> {
        self.debug_file.as_ref().and_then(|bytes| Some((Elf::parse(&**bytes).ok()?, bytes)))
    }

    pub fn symbols(&self) -> &Symbols {
        self.symbols.get_or_init(|| match self.debug_elf() {
            Some((debug, _)) => Symbols::read(&[&self.elf(), &debug]),
            None => Symbols::read(&[&self.elf()]),
        })
    }

    pub fn dwarf(&self) -> Option<&Rc<Dwarf>> {
        let parse = || {
            let (elf, bytes) = self.debug_elf().unwrap_or_else(|| (self.elf(), &self.bytes));
            Dwarf::parse(&elf, bytes)
        };
        self.dwarf.get_or_init(parse).as_ref()
    }

    pub fn call_frames(&self) -> &CallFrames {
        self.call_frames.get_or_init(|| CallFrames::parse(&self.elf(), &self.bytes))
    }
}
