//! Writes the output.
//!
//! The file is cut into batches of neighbouring chunks. A thread builds a batch in a buffer that is small enough to
//! stay in its cache, and hands it to the [`Sink`]. So the linker never needs room for the whole file.

pub mod build_id;
pub mod compress;
pub mod dynamic_section;
pub mod frames;
mod headers;
pub mod object;
pub mod sink;
mod symbols;
mod tables;

use std::cmp::Reverse;

use ::object::pod;

use self::sink::Sink;
use crate::diagnose::{self, Problem};
use crate::error::Error;
use crate::layout::{Chunk, Content, Layout, OutputSection, Table};
use crate::relocate::{Draft, relocate};
use crate::workers::Workers;

/// A longer stretch of zeros is not written at all.
const LONGEST_GAP: u64 = 64 << 10;

pub fn write(layout: &Layout, entry: u64, sink: &impl Sink, workers: &Workers) -> Result<(), Error> {
    let results = workers.map_in_order(&batches(layout), |batch, buffer: &mut Vec<u8>| {
        let mut writer = Writer { layout, entry, problems: Vec::new() };
        let bytes = writer.batch(batch, buffer)?;
        sink.write_at(batch.start, bytes)?;
        Ok((build_id::hash_part(layout.contents.program.options, batch.start, bytes), writer.problems))
    });
    let (hashes, problems): (Vec<_>, Vec<_>) = results.into_iter().collect::<Result<_, Error>>()?;
    diagnose::check(layout.contents.program, problems.into_iter().flatten().collect())?;
    let note = layout.table(Table::BuildId);
    let section = &layout.sections[note.output];
    match &layout.contents.program.options.build_id {
        Some(id) if note.size > 0 && section.file_size() > 0 => {
            sink.write_at(section.file_offset + (note.address - section.address), &build_id::final_note(id, &hashes))
        }
        _ => Ok(()),
    }
}

/// A stretch of the file.
struct Batch<'a> {
    start: u64,
    end: u64,
    runs: Vec<(&'a OutputSection<'a>, &'a [Chunk])>,
}

/// The batches depend only on the layout, so their hashes do not depend on threads.
fn batches<'a>(layout: &'a Layout) -> Vec<Batch<'a>> {
    let mut sections: Vec<_> = layout.sections.iter().filter(|section| section.file_size() > 0).collect();
    sections.sort_by_key(|section| section.file_offset);
    // Larger writes cost the system less, but there must be enough of them to share out evenly.
    let batch_size = (layout.file_size / 24).clamp(64 << 10, 1 << 20);
    let mut batches: Vec<Batch> = Vec::new();
    for section in sections {
        let mut first = None;
        for (index, chunk) in section.chunks.iter().enumerate() {
            let start = section.file_offset + chunk.offset;
            if chunk.size > LONGEST_GAP && is_zeros(layout, chunk) {
                first = None;
                continue;
            }
            match batches.last().map(|last| (last.start, last.end)) {
                Some((_, end)) if !(end..=end + LONGEST_GAP).contains(&start) => batches.push(Batch::at(start)),
                Some((begin, end)) if start + chunk.size - begin > batch_size => batches.push(Batch::at(end)),
                Some(_) => {}
                None => batches.push(Batch::at(start)),
            }
            let batch = batches.last_mut().expect("there is one by now");
            batch.end = start + chunk.size;
            match (first, batch.runs.last_mut()) {
                (Some(first), Some((_, chunks))) => *chunks = &section.chunks[first..=index],
                _ => {
                    first = Some(index);
                    batch.runs.push((section, &section.chunks[index..=index]));
                }
            }
        }
    }
    // A huge chunk must not be left until the other threads have nothing to do.
    batches.sort_by_key(|batch| Reverse((batch.end - batch.start) / (2 * batch_size)));
    batches
}

impl Batch<'_> {
    fn at(start: u64) -> Self {
        Self { start, end: start, runs: Vec::new() }
    }
}

fn is_zeros(layout: &Layout, chunk: &Chunk) -> bool {
    match chunk.content {
        Content::Section(id) => layout.contents.program[id].is_zeros,
        Content::Table(table, _) => matches!(table, Table::Copies | Table::ReadOnlyCopies),
        _ => false,
    }
}

pub struct Writer<'a> {
    pub layout: &'a Layout<'a>,
    pub entry: u64,
    pub problems: Vec<Problem>,
}

impl<'a> Writer<'a> {
    fn batch<'b>(&mut self, batch: &Batch<'a>, buffer: &'b mut Vec<u8>) -> Result<&'b [u8], Error>
    where
        'a: 'b,
    {
        const NOP: u8 = 0x90;
        let size = usize::try_from(batch.end - batch.start).map_err(|_| Error::TooLarge("the memory available"))?;
        if let [(_, [Chunk { content: Content::Section(id), .. }])] = batch.runs[..]
            && let section = &self.layout.contents.program[*id]
            && section.relocations.is_empty()
            && section.data.len() == size
        {
            return Ok(section.data);
        }
        buffer.clear();
        for &(section, chunks) in &batch.runs {
            buffer.resize(buffer.len().max(section.file_offset.saturating_sub(batch.start) as usize), 0);
            for chunk in chunks {
                // `.init` is one function in pieces, so execution runs through the padding.
                let padding = if section.is_code() { NOP } else { 0 };
                buffer.resize((section.file_offset + chunk.offset - batch.start) as usize, padding);
                self.append(section, chunk, buffer)?;
            }
        }
        Ok(buffer)
    }

    /// Adds a chunk's final bytes to `buffer`.
    #[inline]
    pub fn append(&mut self, section: &OutputSection, chunk: &Chunk, buffer: &mut Vec<u8>) -> Result<(), Error> {
        let (layout, start) = (self.layout, buffer.len());
        let address = section.address + chunk.offset;
        if let Content::Section(id) = chunk.content {
            buffer.extend_from_slice(layout.contents.program[id].data);
        }
        buffer.resize(start + chunk.size as usize, 0);
        let bytes = &mut buffer[start..];
        match chunk.content {
            Content::Section(id) => {
                relocate(
                    layout,
                    (id, layout.contents.program[id].relocations),
                    Draft { bytes, start: 0, address },
                    &mut self.problems,
                );
            }
            Content::Merged(_, number) => {
                layout.contents.merged.sections[number as usize].kept().for_each(|(at, piece)| put(bytes, at, piece));
            }
            Content::Table(table, part) => self.table(table, part as usize, address, bytes)?,
            Content::Data(value) => bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]),
            Content::Fill(number) => {
                bytes.iter_mut().zip(layout.fills[number as usize].iter().cycle()).for_each(|(byte, new)| *byte = *new);
            }
            Content::Prepared => bytes.copy_from_slice(&section.prepared),
        }
        Ok(())
    }

    fn table(&mut self, table: Table, part: usize, address: u64, bytes: &mut [u8]) -> Result<(), Error> {
        let layout = self.layout;
        match table {
            Table::FileHeaders => headers::file_and_segments(layout, self.entry, bytes),
            Table::SectionHeaders => headers::sections(layout, bytes),
            Table::Symbols | Table::WideIndices | Table::SymbolNames => symbols::symtab(layout, table, part, bytes),
            Table::DynamicSymbols => symbols::dynamic(layout, part, bytes),
            Table::Dynamic => dynamic_section::write(layout, bytes),
            Table::Relocations => tables::relocations(layout, part, bytes),
            Table::PackedRelocations => tables::packed_relocations(layout, bytes),
            Table::StubRelocations => tables::stub_relocations(layout, bytes),
            Table::Got => tables::got(layout, bytes),
            Table::StubSlots => tables::stub_slots(layout, bytes),
            Table::Stubs => tables::stubs(layout, address, bytes)?,
            Table::SecondStubs => tables::second_stubs(layout, address, bytes)?,
            Table::Frames => frames::run(layout, part, address, bytes, &mut self.problems),
            Table::FrameIndex => frames::index(layout, address, bytes)?,
            _ => put(bytes, 0, &table.fixed_bytes(layout.contents).unwrap_or_default()),
        }
        Ok(())
    }
}

#[inline]
fn put(bytes: &mut [u8], offset: usize, new: &[u8]) {
    bytes[offset..][..new.len()].copy_from_slice(new);
}

/// Writes `entries` one after another from the start of `bytes`, as many as there is room for.
#[inline]
fn put_all<Entry: pod::Pod>(bytes: &mut [u8], entries: impl IntoIterator<Item = Entry>) {
    for (room, entry) in bytes.chunks_exact_mut(size_of::<Entry>()).zip(entries) {
        room.copy_from_slice(pod::bytes_of(&entry));
    }
}

/// The 32-bit distance between two addresses, for an entry of the named table.
fn distance(from: u64, to: u64, table: &'static str) -> Result<[u8; 4], Error> {
    i32::try_from(to.wrapping_sub(from) as i64).map(i32::to_le_bytes).map_err(|_| Error::TooLarge(table))
}
