//! The sections that the linker makes itself: their names, forms and sizes. `write/` has their contents.

use std::borrow::Cow;

use object::{LittleEndian as LE, elf};

use super::{SLOT_SIZE, STUB_SIZE};
use crate::input::{Rela, Sym};
use crate::options::Strip;
use crate::passes::Contents;
use crate::write::{build_id, dynamic_section, frames};

/// So many dynamic relocations or symbols are written in one go.
pub const ENTRIES_IN_A_PART: usize = 4096;
/// The words that `.got.plt` starts with: the address of `.dynamic`, and two for the dynamic linker's own use.
pub const RESERVED_SLOTS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Table {
    Interpreter,
    Properties,
    BuildId,
    SysvHash,
    GnuHash,
    DynamicSymbols,
    DynamicNames,
    SymbolVersions,
    DefinedVersions,
    NeededVersions,
    Relocations,
    PackedRelocations,
    StubRelocations,
    Stubs,
    /// With indirect branch tracking, the half of each stub that code calls.
    SecondStubs,
    FrameIndex,
    Frames,
    ReadOnlyCopies,
    Dynamic,
    Got,
    StubSlots,
    Copies,
    Comment,
    Symbols,
    WideIndices,
    SymbolNames,
    SectionNames,
    FileHeaders,
    SectionHeaders,
}

/// What a section header says of a section, apart from where it is.
#[derive(Clone, Copy, Default)]
pub struct Form {
    pub kind: elf::SectionType,
    pub flags: elf::SectionFlags,
    pub alignment: u32,
    pub entry_size: u64,
}

impl Table {
    pub const COUNT: usize = Self::SectionHeaders as usize + 1;

    /// Those that take their place among the input sections.
    pub const AMONG_INPUTS: [Self; Self::Symbols as usize] = {
        use Table::*;
        [
            Interpreter,
            Properties,
            BuildId,
            SysvHash,
            GnuHash,
            DynamicSymbols,
            DynamicNames,
            SymbolVersions,
            DefinedVersions,
            NeededVersions,
            Relocations,
            PackedRelocations,
            StubRelocations,
            Stubs,
            SecondStubs,
            FrameIndex,
            Frames,
            ReadOnlyCopies,
            Dynamic,
            Got,
            StubSlots,
            Copies,
            Comment,
        ]
    };

    pub fn of_copies(is_read_only: bool) -> Self {
        if is_read_only { Self::ReadOnlyCopies } else { Self::Copies }
    }

    pub fn describe(self) -> (&'static [u8], Form) {
        let (unloaded, read_only) = (elf::SectionFlags(0), elf::SHF_ALLOC);
        let (writable, code) = (read_only | elf::SHF_WRITE, read_only | elf::SHF_EXECINSTR);
        let (symbol, rela) = (size_of::<Sym>() as u64, size_of::<Rela>() as u64);
        let (name, kind, flags, alignment, entry_size) = match self {
            Self::Interpreter => (".interp", elf::SHT_PROGBITS, read_only, 1, 0),
            Self::Properties => (".note.gnu.property", elf::SHT_NOTE, read_only, 8, 0),
            Self::BuildId => (".note.gnu.build-id", elf::SHT_NOTE, read_only, 4, 0),
            Self::SysvHash => (".hash", elf::SHT_HASH, read_only, 8, 4),
            Self::GnuHash => (".gnu.hash", elf::SHT_GNU_HASH, read_only, 8, 0),
            Self::DynamicSymbols => (".dynsym", elf::SHT_DYNSYM, read_only, 8, symbol),
            Self::DynamicNames => (".dynstr", elf::SHT_STRTAB, read_only, 1, 0),
            Self::SymbolVersions => (".gnu.version", elf::SHT_GNU_VERSYM, read_only, 2, 2),
            Self::DefinedVersions => (".gnu.version_d", elf::SHT_GNU_VERDEF, read_only, 8, 0),
            Self::NeededVersions => (".gnu.version_r", elf::SHT_GNU_VERNEED, read_only, 8, 0),
            Self::Relocations => (".rela.dyn", elf::SHT_RELA, read_only, 8, rela),
            Self::PackedRelocations => (".relr.dyn", elf::SHT_RELR, read_only, 8, 8),
            Self::StubRelocations => (".rela.plt", elf::SHT_RELA, read_only, 8, rela),
            Self::Stubs => (".plt", elf::SHT_PROGBITS, code, 16, STUB_SIZE),
            Self::SecondStubs => (".plt.sec", elf::SHT_PROGBITS, code, 16, STUB_SIZE),
            Self::FrameIndex => (".eh_frame_hdr", elf::SHT_PROGBITS, read_only, 4, 0),
            Self::Frames => (".eh_frame", elf::SHT_PROGBITS, read_only, 8, 0),
            Self::ReadOnlyCopies => (".data.rel.ro", elf::SHT_PROGBITS, writable, 1, 0),
            Self::Dynamic => (".dynamic", elf::SHT_DYNAMIC, writable, 8, size_of::<elf::Dyn64<LE>>() as u64),
            Self::Got => (".got", elf::SHT_PROGBITS, writable, 8, SLOT_SIZE),
            Self::StubSlots => (".got.plt", elf::SHT_PROGBITS, writable, 8, SLOT_SIZE),
            Self::Copies => (".bss", elf::SHT_NOBITS, writable, 1, 0),
            Self::Comment => (".comment", elf::SHT_PROGBITS, elf::SHF_MERGE | elf::SHF_STRINGS, 1, 1),
            Self::Symbols => (".symtab", elf::SHT_SYMTAB, unloaded, 8, symbol),
            Self::WideIndices => (".symtab_shndx", elf::SHT_SYMTAB_SHNDX, unloaded, 4, 4),
            Self::SymbolNames => (".strtab", elf::SHT_STRTAB, unloaded, 1, 0),
            Self::SectionNames => (".shstrtab", elf::SHT_STRTAB, unloaded, 1, 0),
            Self::FileHeaders => ("ELF headers", elf::SHT_NULL, read_only, 8, 0),
            Self::SectionHeaders => ("section headers", elf::SHT_NULL, unloaded, 8, 0),
        };
        (name.as_bytes(), Form { kind, flags, alignment, entry_size })
    }

    /// Whether it goes into the output section that input sections of its name make, rather than into one of its own.
    pub fn joins_inputs(self) -> bool {
        matches!(self, Self::Copies | Self::ReadOnlyCopies | Self::Comment)
    }

    /// Whether a script may discard it without leaving references to it dangling.
    pub fn is_dispensable(self) -> bool {
        use Table::*;
        matches!(self, Interpreter | Properties | BuildId | SysvHash | GnuHash | FrameIndex | Frames | Comment)
    }

    /// The contents, if they do not depend on any address.
    pub fn fixed_bytes<'a>(self, contents: &'a Contents) -> Option<Cow<'a, [u8]>> {
        let options = contents.program.options;
        let dynamic = contents.dynamic.as_ref();
        Some(Cow::Borrowed(match self {
            Self::Interpreter if dynamic.is_some() && !options.is_shared() => {
                return Some([options.dynamic.interpreter_path()?, b"\0"].concat().into());
            }
            Self::Properties if !options.is_raw_binary() => return contents.program.properties.note().map(Cow::Owned),
            Self::BuildId => return Some(build_id::note(options.build_id.as_ref()?).into()),
            // Compilers sign their work in `.comment`, and so do linkers.
            Self::Comment => concat!("mini64-ld ", env!("CARGO_PKG_VERSION"), "\0").as_bytes(),
            Self::SysvHash => &dynamic?.sysv_hash,
            Self::GnuHash => &dynamic?.gnu_hash,
            Self::DynamicNames => &dynamic?.names.0,
            Self::SymbolVersions => &dynamic?.versions.of_symbols,
            Self::DefinedVersions => &dynamic?.versions.defined,
            Self::NeededVersions => &dynamic?.versions.needed,
            _ => return None,
        }))
    }

    /// The sizes of the parts that can be written independently. There are none if the output has no such table.
    pub fn parts(self, contents: &Contents) -> Vec<u64> {
        let Contents { program, tables, symtab, dynamic, .. } = contents;
        let entry_size = self.describe().1.entry_size;
        let entries = |count: usize| if count == 0 { Vec::new() } else { vec![count as u64 * entry_size] };
        let in_parts = |count: usize| {
            let starts = (0..count).step_by(ENTRIES_IN_A_PART);
            starts.map(|start| (count - start).min(ENTRIES_IN_A_PART) as u64 * entry_size).collect()
        };
        let (runs, reserved) = (&contents.frames.runs, usize::from(dynamic.is_some()));
        match (self, dynamic) {
            (Self::DynamicSymbols, Some(dynamic)) => in_parts(1 + dynamic.symbols.len()),
            (Self::PackedRelocations, Some(dynamic)) => entries(dynamic.packed.len()),
            (Self::Dynamic, Some(dynamic)) => entries(dynamic_section::entries(contents, dynamic).len() + 1),
            (Self::Relocations, _) => in_parts(tables.relative.len() + tables.other.len()),
            (Self::StubRelocations, _) => entries(tables.stubs.len()),
            (Self::Stubs, _) if !tables.stubs.is_empty() => entries(reserved + tables.stubs.len()),
            (Self::SecondStubs, _) if program.has_ibt_stubs() => entries(tables.stubs.len()),
            (Self::Got, _) => entries(tables.got.len()),
            // Even when it is empty, it is what `_GLOBAL_OFFSET_TABLE_` points to.
            (Self::StubSlots, _) => vec![(reserved * RESERVED_SLOTS + tables.stubs.len()) as u64 * SLOT_SIZE],
            (Self::Copies | Self::ReadOnlyCopies, _) => match tables.copy_areas[usize::from(self != Self::Copies)] {
                (_, 0) => Vec::new(),
                (size, _) => vec![size],
            },
            (Self::FrameIndex, _) if program.options.eh_frame_hdr && !runs.is_empty() => {
                vec![frames::index_size(&contents.frames)]
            }
            (Self::Frames, _) if !runs.is_empty() => {
                runs.iter().map(|run| run.span.len() as u64).chain([frames::TERMINATOR_SIZE]).collect()
            }
            (Self::Symbols | Self::WideIndices | Self::SymbolNames, _) if program.options.strip != Strip::All => {
                let size =
                    |count: usize, names: usize| if entry_size == 0 { names as u64 } else { count as u64 * entry_size };
                let blocks = symtab.blocks.iter().map(|block| size(block.entries.len(), block.names_size));
                // The null symbol has a part to itself.
                [size(1, 1)].into_iter().chain(blocks).collect()
            }
            // These get their sizes once the sections and segments have been counted.
            (Self::SectionNames | Self::FileHeaders | Self::SectionHeaders, _) => vec![0],
            _ => self
                .fixed_bytes(contents)
                .map(|bytes| bytes.len() as u64)
                .filter(|&size| size > 0)
                .into_iter()
                .collect(),
        }
    }
}
