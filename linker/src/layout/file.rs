//! Places the output sections in the file.

use object::elf;

use super::addresses::align;
use super::{Content, Layout, Table};
use crate::error::Error;
use crate::input::{FileHeader, ProgramHeader, SectionHeader};
use crate::name::StringTable;

const FILE_SIZE_LIMIT: u64 = 16 << 30;

/// Numbers the sections that are not empty, and makes the tables that list them.
pub fn number_sections(layout: &mut Layout) {
    let names_index = layout.table(Table::SectionNames).output;
    layout.sections[names_index].size = 1;
    let (mut names, mut count) = (StringTable::default(), 0);
    for section in &mut layout.sections {
        if section.is_listed() {
            count += 1;
            section.name_offset = names.add(section.name);
        }
        section.header = count.max(1);
    }
    layout.sections[names_index].hold(Content::Prepared, names.0.len() as u64);
    layout.sections[names_index].prepared = names.0;
    let headers = layout.table(Table::SectionHeaders).output;
    let size = u64::from(count + 1) * size_of::<SectionHeader>() as u64;
    layout.sections[headers].hold(Content::Table(Table::SectionHeaders, 0), size);
}

impl Layout<'_> {
    pub fn place_in_file(&mut self) -> Result<(), Error> {
        self.file_size =
            if self.contents.program.options.is_raw_binary() { self.place_raw() } else { self.place_elf() };
        if self.file_size > FILE_SIZE_LIMIT { Err(Error::TooLarge("a file of 16 GiB")) } else { Ok(()) }
    }

    /// Returns the size of the file.
    fn place_elf(&mut self) -> u64 {
        let page = self.contents.program.options.page_size();
        let mut is_placed = vec![false; self.sections.len()];
        is_placed[0] = true;
        let mut end = self.sections[0].size;
        for segment in self.segments.iter().filter(|it| it.kind == elf::PT_LOAD && !it.sections.is_empty()) {
            // Pages are mapped whole, so a segment starts as far into a page of the file as into a page of memory.
            let padding = segment.address.wrapping_sub(end) % segment.alignment.max(page);
            let start = if segment.sections[0] == 0 { 0 } else { end.saturating_add(padding) };
            for &index in &segment.sections {
                let section = &mut self.sections[index];
                section.file_offset = start.saturating_add(section.address - segment.address);
                is_placed[index] = true;
            }
            end = end.max(start.saturating_add(segment.file_size));
        }
        for (section, _) in self.sections.iter_mut().zip(is_placed).filter(|(it, placed)| !placed && it.size > 0) {
            section.file_offset = align(end, section.form.alignment.into());
            end = section.file_offset.saturating_add(section.file_size());
        }
        let count = self.segments.len();
        for segment in self.segments.iter_mut().filter(|segment| !segment.sections.is_empty()) {
            let first = &self.sections[segment.sections[0]];
            segment.file_offset = first.file_offset;
            if segment.kind == elf::PT_PHDR {
                let (skipped, size) = (size_of::<FileHeader>() as u64, (count * size_of::<ProgramHeader>()) as u64);
                (segment.file_offset, segment.file_size, segment.memory_size) = (skipped, size, size);
                (segment.address, segment.load_address) = (first.address + skipped, first.address + skipped);
            }
        }
        end
    }

    /// The file is a picture of memory, from the first byte that has a value to the last.
    fn place_raw(&mut self) -> u64 {
        for section in self.sections.iter_mut().filter(|section| !section.is_loaded() || !section.is_listed()) {
            section.form.kind = elf::SHT_NOBITS;
        }
        let mut stored: Vec<_> = self.sections.iter_mut().filter(|section| section.file_size() > 0).collect();
        let start = stored.iter().map(|section| section.load_address).min().unwrap_or(0);
        stored.iter_mut().for_each(|section| section.file_offset = section.load_address - start);
        stored.iter().map(|section| section.file_offset.saturating_add(section.size)).max().unwrap_or(0)
    }
}
