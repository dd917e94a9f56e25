//! Layout: giving everything an address, and a position in the file.
//!
//! Every input section starts at address 0. `sections.rs` gathers them, and the tables of `generated.rs`, into output
//! sections. `order.rs` and `addresses.rs` place those in memory, unless `scripted.rs` has a script to follow.
//! `segments.rs` describes the result to the loader, and `file.rs` places it in the file. After that, [`Layout`] knows
//! the address of any symbol.

mod addresses;
mod file;
pub mod generated;
mod order;
mod scripted;
mod sections;
mod segments;
mod statements;

use std::ops::Range;

use object::elf;

pub use self::generated::Table;
pub use self::order::output_name;
pub use self::sections::{Chunk, Content, OutputSection};
pub use self::segments::Segment;
use crate::error::Error;
use crate::markers::Marker;
use crate::name::demangled;
use crate::options::parse_number;
use crate::passes::Contents;
use crate::program::{PerSection, Place, SectionId, Symbol, SymbolId};
use crate::tables::{Site, SlotKind};

pub const SLOT_SIZE: u64 = 8;
pub const STUB_SIZE: u64 = 16;

pub struct Layout<'a> {
    pub contents: &'a Contents<'a>,
    /// The first stands for the ELF and program headers, and the last for the section headers.
    pub sections: Vec<OutputSection<'a>>,
    pub segments: Vec<Segment>,
    placements: PerSection<Placement>,
    /// The output section of each merged section.
    merged_outputs: Vec<u32>,
    tables: [Option<Span>; Table::COUNT],
    markers: Vec<u64>,
    /// The patterns that a script fills gaps with.
    pub fills: Vec<&'a [u8]>,
    /// The value of `_GLOBAL_OFFSET_TABLE_`.
    pub got_base: u64,
    /// The template of the thread-local variables. Each thread's pointer points just past the end of its copy.
    pub tls: Range<u64>,
    pub file_size: u64,
}

/// Where an input section went.
#[derive(Clone, Copy)]
struct Placement {
    address: u64,
    shape: Shape,
}

#[derive(Clone, Copy)]
enum Shape {
    LeftOut,
    /// With the index of its output section.
    Whole(u32),
    /// An index into `Merged::sections`.
    Merged(u32),
    /// An index into `Frames::runs`.
    Frames(u32),
}

/// Where a table went.
#[derive(Clone, Copy, Default)]
pub struct Span {
    pub address: u64,
    pub size: u64,
    /// The index of its output section.
    pub output: usize,
}

impl<'a> Layout<'a> {
    pub fn new(contents: &'a Contents<'a>) -> Result<Self, Error> {
        let program = contents.program;
        let mut layout = Self {
            contents,
            sections: sections::gather(contents),
            segments: Vec::new(),
            placements: PerSection::new(program, Placement { address: 0, shape: Shape::LeftOut }),
            merged_outputs: vec![0; contents.merged.sections.len()],
            tables: [None; Table::COUNT],
            markers: vec![0; program.markers.len()],
            fills: Vec::new(),
            got_base: 0,
            tls: 0..0,
            file_size: 0,
        };
        if program.options.script.has_sections {
            scripted::place(&mut layout)?;
        } else {
            addresses::place(&mut layout)?;
            layout.take_note();
            statements::run_all(&mut layout)?;
        }
        segments::check_overlaps(&layout.sections)?;
        file::number_sections(&mut layout);
        layout.place_in_file()?;
        Ok(layout)
    }

    /// Works out from the addresses of the output sections where everything in them is.
    fn take_note(&mut self) {
        self.tables = [None; Table::COUNT];
        for (output, section) in (0..).zip(&self.sections) {
            for chunk in &section.chunks {
                let address = section.address.wrapping_add(chunk.offset);
                let (id, shape) = match chunk.content {
                    Content::Section(id) => (id, Shape::Whole(output)),
                    Content::Merged(id, number) => {
                        self.merged_outputs[number as usize] = output;
                        (id, Shape::Merged(number))
                    }
                    Content::Table(table, part) => {
                        let span = Span { address, size: 0, output: output as usize };
                        let span = self.tables[table as usize].get_or_insert(span);
                        span.size = address.wrapping_add(chunk.size).wrapping_sub(span.address);
                        match self.contents.frames.runs.get(part as usize) {
                            Some(run) if table == Table::Frames => (run.id, Shape::Frames(part)),
                            _ => continue,
                        }
                    }
                    _ => continue,
                };
                self.placements[id] = Placement { address, shape };
            }
        }
        for &(copy, original) in &self.contents.folded {
            self.placements[copy] = self.placements[original];
        }
        self.got_base = self.table(Table::StubSlots).address;
        if let Some(tls) = self.segments.iter().find(|segment| segment.kind == elf::PT_TLS) {
            self.tls = tls.address..tls.address.wrapping_add(tls.memory_size.next_multiple_of(tls.alignment));
        }
        for (number, &marker) in self.contents.program.markers.iter().enumerate() {
            self.markers[number] = self.marker_address(marker).unwrap_or(self.markers[number]);
        }
    }

    /// The output section called `name`, unless it is missing or empty.
    pub fn section(&self, name: &[u8]) -> Option<&OutputSection<'a>> {
        self.sections.iter().find(|section| section.name == name && section.size > 0)
    }

    /// Where a table is. One that does not exist is empty.
    pub fn table(&self, table: Table) -> Span {
        self.tables[table as usize].unwrap_or_default()
    }

    /// `None` for a symbol that is a script's business.
    fn marker_address(&self, marker: Marker) -> Option<u64> {
        let loaded = self.sections.iter().filter(|section| section.memory_size() > 0);
        let address = match marker {
            Marker::Assigned => return None,
            Marker::ImageStart => None,
            Marker::CodeEnd => loaded.clone().filter(|it| it.is_code()).map(OutputSection::end).max(),
            Marker::DataEnd => loaded.clone().filter(|it| it.file_size() > 0).map(OutputSection::end).max(),
            Marker::ImageEnd => loaded.clone().map(OutputSection::end).max(),
            Marker::TlsBase if self.contents.program.options.is_shared() => Some(self.tls.start),
            Marker::TlsBase => Some(self.tls.end),
            Marker::GotBase => Some(self.got_base),
            Marker::StartOf(name) => self.section(name).map(|section| section.address),
            Marker::EndOf(name) => self.section(name).map(OutputSection::end),
            Marker::StartOfTable(table) => self.tables[table as usize].map(|span| span.address),
            Marker::EndOfTable(table) => self.tables[table as usize].map(|span| span.address.wrapping_add(span.size)),
        };
        // What does not exist is an empty range at the start of the program.
        address.or_else(|| loaded.map(|section| section.address).min())
    }

    /// The address of a place, or `None` if it was left out of the program.
    #[inline(always)]
    pub fn address(&self, place: Place) -> Option<u64> {
        match place {
            Place::Section(id, offset) => match self.placements[id] {
                Placement { address, shape: Shape::Whole(_) } => Some(address.wrapping_add(offset)),
                _ => self.address_in_pieces(id, offset),
            },
            Place::Nowhere | Place::Library => Some(0),
            Place::Absolute(address) => Some(address),
            Place::Marker(id) | Place::Computed(id) => Some(self.markers[id.0 as usize]),
            Place::Discarded => None,
        }
    }

    fn address_in_pieces(&self, id: SectionId, offset: u64) -> Option<u64> {
        let Contents { program, merged, frames, .. } = self.contents;
        let (id, offset) = match self.placements[id].shape {
            Shape::Merged(number) => merged.locate(number, offset),
            Shape::Frames(run) => (id, frames.runs[run as usize].offset_of(&program[id], offset)),
            Shape::Whole(_) => (id, offset),
            Shape::LeftOut => return None,
        };
        Some(self.placements[id].address.wrapping_add(offset))
    }

    /// S + A: the address by which the program refers to a symbol, plus an addend.
    #[inline(always)]
    pub fn address_plus(&self, symbol: &Symbol, addend: i64) -> Option<u64> {
        let s = match (symbol.kind, symbol.place) {
            // Here the addend says which string of a section is meant, so it counts before the strings are merged.
            (elf::STT_SECTION, Place::Section(id, offset)) if matches!(self.placements[id].shape, Shape::Merged(_)) => {
                return self.address_in_pieces(id, offset.wrapping_add_signed(addend));
            }
            (elf::STT_GNU_IFUNC, _) | (_, Place::Library) => self.stand_in(symbol).or(self.address(symbol.place)),
            _ => self.address(symbol.place),
        };
        Some(s?.wrapping_add_signed(addend))
    }

    /// The address of the stub or the copy by which the program knows a symbol, if it does.
    pub fn stand_in(&self, symbol: &Symbol) -> Option<u64> {
        let tables = &self.contents.tables;
        if tables.known_by_stub.contains(&symbol.id) || (symbol.kind == elf::STT_GNU_IFUNC && !symbol.is_preemptible) {
            return self.stub_address(symbol.id);
        }
        tables.copy_numbers.get(&symbol.id).map(|&number| self.site_address(Site::Copy(number)))
    }

    pub fn slot_address(&self, kind: SlotKind, symbol: SymbolId) -> Option<u64> {
        self.contents.tables.slot_numbers.get(&kind.key(symbol)).map(|&number| self.site_address(Site::Got(number)))
    }

    /// The address at which code calls a symbol's stub.
    pub fn stub_address(&self, symbol: SymbolId) -> Option<u64> {
        let table = if self.tables[Table::SecondStubs as usize].is_some() { Table::SecondStubs } else { Table::Stubs };
        Some(self.stub_in(table, *self.contents.tables.stub_numbers.get(&symbol)?))
    }

    pub fn stub_in(&self, table: Table, number: u32) -> u64 {
        self.entry_address(table, (number, self.contents.tables.stubs.len()), STUB_SIZE)
    }

    /// The address of one of `count` entries that come after whatever else a table starts with.
    fn entry_address(&self, table: Table, (number, count): (u32, usize), entry_size: u64) -> u64 {
        let Span { address, size, .. } = self.table(table);
        address.wrapping_add(size - (count as u64 - u64::from(number)) * entry_size)
    }

    pub fn site_address(&self, site: Site) -> u64 {
        let tables = &self.contents.tables;
        match site {
            Site::Section(id, offset) => self.address(Place::Section(id, offset.into())).unwrap_or(0),
            Site::Got(number) => self.entry_address(Table::Got, (number, tables.got.len()), SLOT_SIZE),
            Site::StubSlot(number) => self.entry_address(Table::StubSlots, (number, tables.stubs.len()), SLOT_SIZE),
            Site::Copy(number) => {
                let copy = tables.copies[number as usize];
                self.table(Table::of_copies(copy.is_read_only)).address.wrapping_add(copy.offset)
            }
        }
    }

    /// The output section that an input section went to.
    pub fn output_of(&self, id: SectionId) -> Option<&OutputSection<'a>> {
        Some(match self.placements[id].shape {
            Shape::LeftOut => return None,
            Shape::Whole(output) => &self.sections[output as usize],
            Shape::Merged(number) => &self.sections[self.merged_outputs[number as usize] as usize],
            Shape::Frames(_) => &self.sections[self.table(Table::Frames).output],
        })
    }

    /// Whether the loader may choose the address. A position-independent executable that was given one stays there.
    pub fn is_movable(&self) -> bool {
        let options = self.contents.program.options;
        let was_given_base = options.image_base.is_some() || options.script.has_sections;
        let starts_at_zero = self.segments.iter().any(|it| it.kind == elf::PT_LOAD && it.address == 0);
        options.is_shared() || (options.is_position_independent() && (starts_at_zero || !was_given_base))
    }

    /// The address at which execution starts.
    pub fn entry(&self, warnings: &mut Vec<String>) -> u64 {
        let program = self.contents.program;
        let Some(name) = program.options.entry() else { return 0 };
        let address = program.find_defined(name).and_then(|symbol| self.address(symbol.place));
        address.or_else(|| parse_number(name)).unwrap_or_else(|| {
            if program.options.is_shared() {
                warnings.push(format!("cannot find entry symbol {}; not setting start address", demangled(name)));
                return 0;
            }
            let text = self.section(b".text").map_or(0, |text| text.address);
            // As in GNU ld, a script that names no entry point need not have one.
            if program.options.entry.is_some()
                || program.options.script.entry.is_some()
                || !program.options.script.has_sections
            {
                let name = demangled(name);
                warnings.push(format!("cannot find entry symbol {name}; defaulting to {text:#x}, the start of .text"));
            }
            text
        })
    }
}
