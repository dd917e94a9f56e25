//! Describes the output to the loader.
//!
//! Sections are for linkers and debuggers. A loader reads only segments: "map this part of the file at that address,
//! with these permissions".

use object::elf;

use super::addresses::align;
use super::order::is_relro;
use super::{Chunk, Content, Layout, OutputSection, Table};
use crate::error::Error;
use crate::input::{FileHeader, ProgramHeader};
use crate::name::printable;
use crate::options::{Options, PAGE_SIZE, Paging};
use crate::properties;

#[derive(Default)]
pub struct Segment {
    pub kind: elf::ProgramType,
    pub flags: elf::ProgramFlags,
    pub alignment: u64,
    pub address: u64,
    pub load_address: u64,
    pub file_offset: u64,
    pub file_size: u64,
    /// More than `file_size` if the segment ends in zeros that are not stored.
    pub memory_size: u64,
    /// The indices of its output sections.
    pub sections: Vec<usize>,
}

pub fn permissions(section: &OutputSection, options: &Options) -> elf::ProgramFlags {
    let grants = [(elf::SHF_WRITE, elf::PF_W), (elf::SHF_TLS, elf::PF_W), (elf::SHF_EXECINSTR, elf::PF_X)];
    let least = if options.paging == Paging::PackedWritable { elf::PF_R | elf::PF_W } else { elf::PF_R };
    grants.into_iter().filter(|&(flag, _)| section.form.flags.contains(flag)).fold(least, |all, (_, more)| all | more)
}

/// Makes the segments for sections that have their addresses. Returns whether the headers had room for them all. If
/// not, they have now, and the sections must be placed again.
pub fn describe(layout: &mut Layout) -> Result<bool, Error> {
    let options = layout.contents.program.options;
    let mut segments = if options.script.headers.is_empty() { usual(layout) } else { as_scripted(layout)? };
    for segment in &mut segments {
        segment.cover(&layout.sections)?;
    }
    segments.retain(|it| it.kind != elf::PT_LOAD || it.memory_size > 0 || !options.script.headers.is_empty());
    segments.retain(|it| it.kind != elf::PT_GNU_RELRO || !it.would_freeze_data(&layout.sections, options));
    if segments.len() >= usize::from(u16::MAX) {
        return Err(Error::TooLarge("the 65,534 segments that an executable can have"));
    }
    let needed = (size_of::<FileHeader>() + segments.len() * size_of::<ProgramHeader>()) as u64;
    let had = layout.sections[0].size;
    layout.sections[0].hold(Content::Table(Table::FileHeaders, 0), needed.max(had));
    layout.segments = segments;
    Ok(needed <= had)
}

impl Segment {
    fn new(layout: &Layout, kind: elf::ProgramType, sections: Vec<usize>) -> Self {
        let options = layout.contents.program.options;
        let members = || sections.iter().map(|&index| &layout.sections[index]);
        let flags = match kind {
            elf::PT_TLS | elf::PT_GNU_RELRO => elf::PF_R,
            _ => members().fold(elf::PF_R, |flags, section| flags | permissions(section, options)),
        };
        let alignment = members().map(|section| u64::from(section.form.alignment)).max().unwrap_or(1);
        let alignment = match kind {
            elf::PT_LOAD => alignment.max(options.page_size()),
            elf::PT_GNU_RELRO => 1,
            _ => alignment,
        };
        Self { kind, flags, alignment, sections, ..Self::default() }
    }

    /// Whether making its pages read-only would hit something else, as it may where the user chooses the addresses.
    fn would_freeze_data(&self, sections: &[OutputSection], options: &Options) -> bool {
        let (start, end) = (self.address & !(PAGE_SIZE - 1), self.address + self.memory_size);
        let mut others = sections.iter().filter(|it| it.memory_size() > 0 && !is_relro(it, options));
        options.script.headers.is_empty() && others.any(|section| section.address < end && section.end() > start)
    }

    /// Stretches the segment over its sections.
    fn cover(&mut self, sections: &[OutputSection]) -> Result<(), Error> {
        let Some(&first) = self.sections.first() else { return Ok(()) };
        (self.address, self.load_address) = (sections[first].address, sections[first].load_address);
        for section in self.sections.iter().map(|&index| &sections[index]) {
            let start = section.address.checked_sub(self.address).ok_or_else(|| {
                Error::Script(format!("section {} lies below the start of its segment", printable(section.name)))
            })?;
            let size = if self.kind == elf::PT_TLS { section.size } else { section.memory_size() };
            if size > 0 {
                self.memory_size = self.memory_size.max(start + size);
            }
            if section.file_size() > 0 {
                self.file_size = self.memory_size;
            }
        }
        if self.kind == elf::PT_GNU_RELRO {
            self.memory_size = align(self.address + self.memory_size, PAGE_SIZE) - self.address;
        }
        Ok(())
    }
}

/// The sections that have something to load, with their indices.
fn occupied<'s, 'a>(layout: &'s Layout<'a>) -> impl Iterator<Item = (usize, &'s OutputSection<'a>)> + Clone {
    layout.sections.iter().enumerate().filter(|(_, section)| section.is_loaded() && section.size > 0)
}

fn usual(layout: &Layout) -> Vec<Segment> {
    let program = layout.contents.program;
    let options = program.options;
    let having = |kind, test: &dyn Fn(&OutputSection) -> bool| {
        let members: Vec<_> = occupied(layout).filter(|(_, section)| test(section)).map(|(index, _)| index).collect();
        (!members.is_empty()).then(|| Segment::new(layout, kind, members))
    };
    let holding = |kind, table| {
        let is_it = |chunk: &Chunk| matches!(chunk.content, Content::Table(it, _) if it == table);
        having(kind, &|section| section.chunks.first().is_some_and(is_it))
    };
    let mut segments = Vec::new();
    if let Some(interpreter) = having(elf::PT_INTERP, &|section| section.name == b".interp") {
        segments.extend(holding(elf::PT_PHDR, Table::FileHeaders));
        segments.push(interpreter);
    }
    segments.extend(loadable(layout).into_iter().map(|members| Segment::new(layout, elf::PT_LOAD, members)));
    segments.extend(holding(elf::PT_DYNAMIC, Table::Dynamic));
    let notes = occupied(layout).filter(|(_, section)| section.form.kind == elf::SHT_NOTE);
    segments.extend(notes.map(|(index, _)| Segment::new(layout, elf::PT_NOTE, vec![index])));
    segments.extend(having(elf::PT_TLS, &|section| section.is_thread_local()));
    segments.extend(having(elf::PT_GNU_PROPERTY, &|section| section.name == properties::SECTION_NAME));
    segments.extend(holding(elf::PT_GNU_EH_FRAME, Table::FrameIndex));

    let flags = elf::PF_R | elf::PF_W | if program.has_executable_stack() { elf::PF_X } else { elf::PF_R };
    let stack = Segment { kind: elf::PT_GNU_STACK, flags, alignment: 16, ..Segment::default() };
    segments.push(Segment { memory_size: options.stack_size, ..stack });
    segments.extend(having(elf::PT_GNU_RELRO, &|section| is_relro(section, options)));
    segments
}

/// The sections of each segment that is mapped into memory, in order of address.
fn loadable(layout: &Layout) -> Vec<Vec<usize>> {
    let options = layout.contents.program.options;
    let page = options.page_size();
    let mut runs: Vec<Vec<usize>> = Vec::new();
    let mut previous: Option<&OutputSection> = None;
    for (index, section) in occupied(layout) {
        let continues = previous.is_some_and(|previous| {
            let end = previous.address + previous.memory_size();
            let shift = |section: &OutputSection| section.load_address.wrapping_sub(section.address);
            let shares_page = section.address / page == end.saturating_sub(1) / page;
            let ends_in_zeros = previous.is_zeros() && previous.memory_size() > 0;
            let is_alike = permissions(previous, options) == permissions(section, options)
                && (section.is_zeros() || !ends_in_zeros);
            let is_near = section.address / page <= end.div_ceil(page);
            section.address >= end && shift(previous) == shift(section) && is_near && (is_alike || shares_page)
        });
        match runs.last_mut() {
            Some(run) if continues => run.push(index),
            _ => runs.push(vec![index]),
        }
        previous = Some(section);
    }
    runs.sort_by_key(|run| layout.sections[run[0]].address);
    runs
}

/// The segments of a script's `PHDRS` command. A section that names none goes where the one before it went.
fn as_scripted(layout: &Layout) -> Result<Vec<Segment>, Error> {
    let script = &layout.contents.program.options.script;
    let is_loaded = layout.sections[0].is_loaded();
    let members = script.headers.iter().map(|it| if it.holds_headers && is_loaded { vec![0] } else { Vec::new() });
    let mut members: Vec<_> = members.collect();
    let first_load = script.headers.iter().position(|header| header.kind == elf::PT_LOAD);
    let mut current = Vec::from_iter(first_load);
    for (index, section) in layout.sections.iter().enumerate().skip(1) {
        match script.outputs.iter().find(|output| output.name == section.name) {
            Some(output) if !output.headers.is_empty() => {
                let number = |name: &Vec<u8>| {
                    let missing = || Error::Script(format!("PHDRS defines no segment called {}", printable(name)));
                    script.headers.iter().position(|header| header.name == *name).ok_or_else(missing)
                };
                current =
                    output.headers.iter().filter(|name| *name != b"NONE").map(number).collect::<Result<_, _>>()?;
            }
            _ => current.retain(|&number| script.headers[number].kind == elf::PT_LOAD || section.is_thread_local()),
        }
        if section.is_loaded() && section.size > 0 {
            current.iter().for_each(|&number| members[number].push(index));
        }
    }
    let segments = script.headers.iter().zip(members).map(|(header, members)| {
        let segment = Segment::new(layout, header.kind, members);
        Segment { flags: header.flags.unwrap_or(segment.flags), ..segment }
    });
    Ok(segments.collect())
}

/// Options and scripts can put two sections in one place.
pub fn check_overlaps(sections: &[OutputSection]) -> Result<(), Error> {
    let in_memory = sections.iter().map(|section| (section.address, section.memory_size(), section.name));
    let loaded = sections.iter().filter(|section| section.is_loaded());
    let as_loaded = loaded.map(|section| (section.load_address, section.file_size(), section.name));
    for mut ranges in [Vec::from_iter(in_memory), Vec::from_iter(as_loaded)] {
        ranges.retain(|&(_, size, _)| size > 0);
        ranges.sort_unstable();
        for (&(start, size, name), &(next, _, next_name)) in ranges.iter().zip(ranges.iter().skip(1)) {
            if next - start < size {
                let (name, next_name, end) = (printable(name), printable(next_name), start.saturating_add(size));
                return Err(Error::Script(format!("{next_name} at {next:#x} overlaps {name}, which ends at {end:#x}")));
            }
        }
    }
    Ok(())
}
