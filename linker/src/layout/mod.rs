//! Layout: giving everything an address, and a position in the file.
//!
//! Every input section starts at address 0. `sections.rs` gathers them into output sections, `order.rs` says in which
//! order, and `segments.rs` places those in memory. After that, [`Layout`] knows the address of any symbol.

mod order;
mod sections;
mod segments;

use std::ops::Range;

use object::elf;

pub use order::output_name;
pub use sections::{Chunk, Content, OutputSection};
pub use segments::Segment;

use crate::error::Error;
use crate::markers::Marker;
use crate::name::demangled;
use crate::options::parse_number;
use crate::passes::Contents;
use crate::program::{PerSection, Place, SectionId, Symbol};
use crate::tables::Slot;

pub const SLOT_SIZE: u64 = 8;
pub const STUB_SIZE: u64 = 16;

pub struct Layout<'a> {
    pub contents: &'a Contents<'a>,
    pub sections: Vec<OutputSection<'a>>,
    pub segments: Vec<Segment>,
    placements: PerSection<Placement>,
    markers: Vec<u64>,
    pub got: u64,
    pub plt: u64,
    /// The template of the thread-local variables. Each thread's pointer points just past the end of its copy.
    pub tls: Range<u64>,
    pub section_headers_offset: u64,
    pub file_size: u64,
}

/// Where an input section went.
#[derive(Clone, Copy)]
struct Placement {
    address: u64,
    /// The number of its output section's header.
    header: u16,
    shape: Shape,
}

#[derive(Clone, Copy)]
enum Shape {
    LeftOut,
    Whole,
    /// An index into `Merged::sections`. The address is that of the pool.
    Merged(u32),
    /// An index into `Frames::runs`.
    Frames(u32),
}

impl<'a> Layout<'a> {
    pub fn new(contents: &'a Contents<'a>) -> Result<Self, Error> {
        let mut sections = sections::gather(contents)?;
        let (segments, end) = segments::place(&mut sections, contents)?;
        let section_headers_offset = end.next_multiple_of(8);
        let header_count = 1 + sections.iter().filter(|section| section.size > 0).count();
        let tls = segments.iter().find(|segment| segment.kind == elf::PT_TLS);
        let mut layout = Self {
            contents,
            placements: placements(&sections, contents),
            tls: tls.map_or(0..0, |tls| tls.address..tls.address + tls.memory_size.next_multiple_of(tls.alignment)),
            sections,
            segments,
            markers: Vec::new(),
            got: 0,
            plt: 0,
            section_headers_offset,
            file_size: section_headers_offset + (header_count * size_of::<crate::input::SectionHeader>()) as u64,
        };
        layout.got = layout.address_of_section(b".got");
        layout.plt = layout.address_of_section(b".plt");
        layout.markers = contents.program.markers.iter().map(|&marker| layout.marker_address(marker)).collect();
        Ok(layout)
    }

    /// The output section called `name`, unless it is missing or empty.
    pub fn section(&self, name: &[u8]) -> Option<&OutputSection<'a>> {
        let candidates = self.sections.iter().filter(|section| section.name == name && section.size > 0);
        // What the linker made itself comes before anything of the same name from the inputs.
        candidates.min_by_key(|section| !section.is_generated)
    }

    /// Where a section starts. One that does not exist is an empty range at the start of the program.
    pub fn address_of_section(&self, name: &[u8]) -> u64 {
        self.section(name).map_or(self.segments[0].address, |section| section.address)
    }

    fn marker_address(&self, marker: Marker) -> u64 {
        let start = self.segments[0].address;
        let loaded = self.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD);
        match marker {
            Marker::ImageStart => None,
            Marker::CodeEnd => loaded.filter(|s| s.flags == elf::PF_R | elf::PF_X).map(Segment::end).next(),
            Marker::DataEnd => loaded.map(|segment| segment.address + segment.file_size).max(),
            Marker::ImageEnd => loaded.map(Segment::end).max(),
            Marker::ThreadPointer => Some(self.tls.end),
            Marker::StartOf(name) => self.section(name).map(|section| section.address),
            Marker::EndOf(name) => self.section(name).map(|section| section.address + section.size),
        }
        .unwrap_or(start)
    }

    /// The address of a place, or `None` if it was left out of the program.
    #[inline]
    pub fn address(&self, place: Place) -> Option<u64> {
        match place {
            Place::Section(id, offset) => {
                let Placement { address, shape, .. } = self.placements[id];
                Some(address.wrapping_add(match shape {
                    Shape::Whole => offset,
                    Shape::Merged(index) => self.contents.merged.sections[index as usize].offset_of(offset),
                    Shape::Frames(index) => self.contents.frames.runs[index as usize].offset_of(offset),
                    Shape::LeftOut => return None,
                }))
            }
            Place::Nowhere => Some(0),
            Place::Absolute(address) => Some(address),
            Place::Marker(id) => Some(self.markers[id.0 as usize]),
            Place::Discarded => None,
        }
    }

    /// S + A: the address by which the program refers to a symbol, plus an addend.
    #[inline]
    pub fn address_plus(&self, symbol: Symbol, addend: i64) -> Option<u64> {
        let s = match (symbol.kind, symbol.place) {
            // Here the addend says which string of a section is meant, so it counts before the strings are merged.
            (elf::STT_SECTION, Place::Section(id, offset)) if matches!(self.placements[id].shape, Shape::Merged(_)) => {
                return self.address(Place::Section(id, offset.wrapping_add_signed(addend)));
            }
            (elf::STT_GNU_IFUNC, _) => self.stub_address(symbol).or_else(|| self.address(symbol.place)),
            _ => self.address(symbol.place),
        };
        Some(s?.wrapping_add_signed(addend))
    }

    pub fn slot_address(&self, slot: Slot) -> Option<u64> {
        self.contents.tables.slot_numbers.get(&slot).map(|&number| self.got + number as u64 * SLOT_SIZE)
    }

    fn stub_address(&self, symbol: Symbol) -> Option<u64> {
        self.contents.tables.stub_numbers.get(&symbol.id).map(|&number| self.plt + number as u64 * STUB_SIZE)
    }

    /// The number of the header of the output section that an input section went to.
    pub fn header_of(&self, id: SectionId) -> u16 {
        self.placements[id].header
    }

    /// The address at which execution starts.
    pub fn entry(&self, warnings: &mut Vec<String>) -> u64 {
        let name = &self.contents.options.entry;
        let symbol = self.contents.program.find(name).filter(|symbol| symbol.place != Place::Nowhere);
        symbol.and_then(|symbol| self.address(symbol.place)).or_else(|| parse_number(name)).unwrap_or_else(|| {
            let text = self.section(b".text").map_or(0, |text| text.address);
            let name = demangled(name);
            warnings.push(format!("cannot find entry symbol {name}; defaulting to {text:#x}, the start of .text"));
            text
        })
    }
}

fn placements(sections: &[OutputSection], contents: &Contents) -> PerSection<Placement> {
    let left_out = Placement { address: 0, header: 0, shape: Shape::LeftOut };
    let mut placements = PerSection::new(contents.program, left_out);
    let mut pools = vec![left_out; contents.merged.pools.len()];
    for section in sections {
        for chunk in &section.chunks {
            let placed = |shape| Placement { address: section.address + chunk.offset, header: section.header, shape };
            match chunk.content {
                Content::Section(id) => placements[id] = placed(Shape::Whole),
                Content::Frames(run) => placements[contents.frames.runs[run].id] = placed(Shape::Frames(run as u32)),
                Content::Pool(pool) => pools[pool] = placed(Shape::Whole),
                _ => {}
            }
        }
    }
    for (index, merged) in contents.merged.sections.iter().enumerate() {
        placements[merged.id] = Placement { shape: Shape::Merged(index as u32), ..pools[merged.pool] };
    }
    placements
}
