//! Places the output sections in memory and in the file, and describes the result to the loader.
//!
//! Sections are for linkers and debuggers. A loader reads only segments: "map this part of the file at that address,
//! with these permissions". Permissions belong to whole pages, so a new page starts wherever they change.

use std::ops::RangeInclusive;

use object::{LittleEndian as LE, elf};

use super::OutputSection;
use super::order::{Rank, rank};
use super::sections::ADDRESS_LIMIT;
use crate::error::Error;
use crate::input::FileHeader;
use crate::options::PAGE_SIZE;
use crate::passes::Contents;

const DEFAULT_BASE: u64 = 0x40_0000;
const FILE_SIZE_LIMIT: u64 = 16 << 30;

#[derive(Default)]
pub struct Segment {
    pub kind: elf::ProgramType,
    pub flags: elf::ProgramFlags,
    pub alignment: u64,
    pub address: u64,
    pub file_offset: u64,
    pub file_size: u64,
    /// More than `file_size` if the segment ends in zeros that are not stored.
    pub memory_size: u64,
    /// The indices of its output sections.
    sections: Vec<usize>,
}

impl Segment {
    fn new(kind: elf::ProgramType, flags: elf::ProgramFlags, alignment: u64, sections: Vec<usize>) -> Self {
        Self { kind, flags, alignment, sections, ..Self::default() }
    }

    pub fn end(&self) -> u64 {
        self.address + self.memory_size
    }

    /// Stretches the segment over its sections, once they have been placed.
    fn cover(&mut self, sections: &[OutputSection]) {
        for section in self.sections.iter().map(|&index| &sections[index]) {
            if self.memory_size == 0 {
                (self.address, self.file_offset) = (section.address, section.file_offset);
            }
            self.memory_size = section.address + section.size - self.address;
            if section.file_size() > 0 {
                self.file_size = self.memory_size;
            }
        }
    }
}

/// Gives each section its address and file offset. Returns the segments, and where in the file the last section ends.
pub fn place(sections: &mut [OutputSection], contents: &Contents) -> Result<(Vec<Segment>, u64), Error> {
    let options = contents.options;
    // The headers come first in the file, so the segments must be counted before anything can be placed.
    let mut segments = loadable(sections, options.segment_alignment);
    segments.extend(descriptive(sections, contents));
    if segments.len() >= usize::from(u16::MAX) {
        return Err(Error::TooLarge("the 65,534 segments that an executable can have"));
    }
    let headers_size = (size_of::<FileHeader>() + segments.len() * size_of::<elf::ProgramHeader64<LE>>()) as u64;
    let base = options.image_base.unwrap_or(if options.pie { 0 } else { DEFAULT_BASE }).min(ADDRESS_LIMIT);
    let first = &mut segments[0];
    (first.address, first.file_size, first.memory_size) =
        (base.next_multiple_of(first.alignment), headers_size, headers_size);

    let (mut address, mut offset) = (first.end(), headers_size);
    let mut later_loads = segments[1..].iter().filter(|segment| segment.kind == elf::PT_LOAD).peekable();
    let relro = segments.iter().find(|segment| segment.kind == elf::PT_GNU_RELRO);
    for (index, section) in sections.iter_mut().enumerate() {
        if let Some(load) = later_loads.next_if(|load| load.sections[0] == index) {
            (address, offset) = (address.next_multiple_of(load.alignment), offset.next_multiple_of(load.alignment));
        }
        let alignment = if section.size > 0 { section.alignment } else { 1 };
        if !section.is_loaded() {
            section.file_offset = offset.next_multiple_of(alignment);
            offset = section.file_offset + section.size;
        } else {
            section.address = address.next_multiple_of(alignment);
            section.file_offset = offset + (section.address - address);
            let mut end = section.address + section.size;
            if relro.is_some_and(|relro| relro.sections.last() == Some(&index)) {
                end = end.next_multiple_of(PAGE_SIZE);
            }
            if section.file_size() > 0 {
                offset += end - address;
            }
            // `.tbss` takes room in each thread's block, but none here.
            if rank(section) != Rank::ThreadZeros {
                address = end;
            }
        }
        if address > ADDRESS_LIMIT {
            return Err(Error::TooLarge("the address space"));
        } else if offset > FILE_SIZE_LIMIT {
            return Err(Error::TooLarge("a file of 16 GiB"));
        }
    }

    for segment in &mut segments {
        segment.cover(sections);
        if segment.kind == elf::PT_GNU_RELRO {
            segment.memory_size = segment.end().next_multiple_of(PAGE_SIZE) - segment.address;
        }
    }
    Ok((segments, offset))
}

/// The sections that take room in memory, with their indices.
fn occupied<'s, 'a>(sections: &'s [OutputSection<'a>]) -> impl Iterator<Item = (usize, &'s OutputSection<'a>)> {
    sections.iter().enumerate().filter(|(_, section)| section.is_loaded() && section.size > 0)
}

fn permissions(section: &OutputSection) -> elf::ProgramFlags {
    let grants = [(elf::SHF_WRITE, elf::PF_W), (elf::SHF_TLS, elf::PF_W), (elf::SHF_EXECINSTR, elf::PF_X)];
    grants.into_iter().filter(|&(flag, _)| section.flags.contains(flag)).fold(elf::PF_R, |all, (_, more)| all | more)
}

/// The segments that are mapped into memory. The first starts with the file's headers.
fn loadable(sections: &[OutputSection], page_size: u64) -> Vec<Segment> {
    let mut finished = Vec::new();
    let mut current = Segment::new(elf::PT_LOAD, elf::PF_R, page_size, Vec::new());
    let mut ends_in_zeros = false;
    for (index, section) in occupied(sections).filter(|(_, section)| rank(section) != Rank::ThreadZeros) {
        let is_zeros = section.file_size() == 0;
        if permissions(section) != current.flags || (ends_in_zeros && !is_zeros) {
            finished.push(current);
            current = Segment::new(elf::PT_LOAD, permissions(section), page_size, Vec::new());
        }
        current.sections.push(index);
        current.alignment = current.alignment.max(section.alignment);
        ends_in_zeros = is_zeros;
    }
    finished.push(current);
    finished
}

/// The segments that only point things out to the kernel or the C library.
fn descriptive(sections: &[OutputSection], contents: &Contents) -> Vec<Segment> {
    let Contents { options, program, .. } = contents;
    let mut segments = Vec::new();
    for (index, section) in occupied(sections) {
        let kind = match section.name {
            _ if section.kind == elf::SHT_NOTE => elf::PT_NOTE,
            b".dynamic" if section.is_generated => elf::PT_DYNAMIC,
            b".eh_frame_hdr" if section.is_generated => elf::PT_GNU_EH_FRAME,
            _ => continue,
        };
        segments.push(Segment::new(kind, permissions(section), section.alignment, vec![index]));
    }
    let ranked = |ranks: RangeInclusive<Rank>| -> Vec<usize> {
        occupied(sections).filter(|(_, section)| ranks.contains(&rank(section))).map(|(index, _)| index).collect()
    };
    let tls = ranked(Rank::ThreadData..=Rank::ThreadZeros);
    if let Some(&first) = tls.first() {
        segments.push(Segment::new(elf::PT_TLS, elf::PF_R, sections[first].alignment, tls));
    }

    let is_executable = options.executable_stack.unwrap_or(program.needs_executable_stack);
    let flags = elf::PF_R | elf::PF_W | if is_executable { elf::PF_X } else { elf::PF_R };
    segments
        .push(Segment { memory_size: options.stack_size, ..Segment::new(elf::PT_GNU_STACK, flags, 16, Vec::new()) });

    let relro = [ranked(Rank::ThreadData..=Rank::ThreadData), ranked(Rank::Relro..=Rank::Relro)].concat();
    if options.relro && !relro.is_empty() {
        segments.push(Segment::new(elf::PT_GNU_RELRO, elf::PF_R, 1, relro));
    }
    segments
}
