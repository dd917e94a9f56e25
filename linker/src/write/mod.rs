//! Writes the executable. The file is cut into one slice for each chunk, so that threads can fill it without locks.

pub mod generated;
mod headers;

use std::ops::Range;

use object::{elf, pod};

use crate::diagnose::{self, Problem};
use crate::eh_frame::{CIE_POINTER, Run};
use crate::error::Error;
use crate::layout::{Chunk, Content, Layout, OutputSection};
use crate::relocate::relocate;
use crate::workers::Workers;

/// Fills `image`, which has the size of the file and holds zeros.
pub fn write(layout: &Layout, entry: u64, image: &mut [u8], workers: &Workers) -> Result<(), Error> {
    let size = image.len();
    let results = workers.map(size, batches(layout, image), |batch| batch.write(layout));
    let problems = results.into_iter().collect::<Result<Vec<_>, _>>()?;
    diagnose::check(layout.contents.program, problems.into_iter().flatten().collect())?;
    headers::write(layout, entry, image);
    generated::fill_build_id(layout, image, workers);
    Ok(())
}

/// Neighbouring chunks of a section, with their part of the file.
struct Batch<'a> {
    section: &'a OutputSection<'a>,
    chunks: &'a [Chunk],
    /// Where `bytes` starts in the section: at the padding before the first chunk.
    start: u64,
    bytes: &'a mut [u8],
}

fn batches<'a>(layout: &'a Layout, mut rest: &'a mut [u8]) -> Vec<Batch<'a>> {
    const BATCH_SIZE: u64 = 128 << 10;
    let mut batches = Vec::new();
    let mut file_offset = 0;
    for section in layout.sections.iter().filter(|section| section.file_size() > 0) {
        let mut take = |size: u64| rest.split_off_mut(..size as usize).expect("sections lie in order within the file");
        take(section.file_offset - file_offset);
        let mut start = 0;
        for chunks in section.chunks.chunk_by(|a, b| a.offset / BATCH_SIZE == b.offset / BATCH_SIZE) {
            let end = chunks.last().map_or(start, |last| last.offset + last.size);
            batches.push(Batch { section, chunks, start, bytes: take(end - start) });
            start = end;
        }
        file_offset = section.file_offset + start;
    }
    batches
}

impl Batch<'_> {
    fn write(self, layout: &Layout) -> Result<Vec<Problem>, Error> {
        const NOP: u8 = 0x90;
        let mut problems = Vec::new();
        let mut previous_end = 0;
        for chunk in self.chunks {
            let start = (chunk.offset - self.start) as usize;
            let end = start + chunk.size as usize;
            if self.section.flags.contains(elf::SHF_EXECINSTR) {
                // `.init` is one function in pieces, so execution runs through the padding.
                self.bytes[previous_end..start].fill(NOP);
            }
            previous_end = end;
            let address = self.section.address + chunk.offset;
            write_chunk(layout, &chunk.content, address, &mut self.bytes[start..end], &mut problems)?;
        }
        Ok(problems)
    }
}

fn write_chunk(
    layout: &Layout,
    content: &Content,
    address: u64,
    bytes: &mut [u8],
    problems: &mut Vec<Problem>,
) -> Result<(), Error> {
    let contents = layout.contents;
    match *content {
        Content::Section(id) => {
            let section = &contents.program[id];
            put(bytes, 0, &section.data);
            relocate(layout, (id, &section.relocations), (0, address), bytes, problems);
        }
        Content::Pool(pool) => {
            contents.merged.pools[pool].pieces.iter().for_each(|&(offset, piece)| put(bytes, offset as usize, piece));
        }
        Content::Frames(run) => write_frames(layout, &contents.frames.runs[run], address, bytes, problems),
        Content::FrameIndex => generated::frame_index(layout, address, bytes)?,
        Content::Got => generated::got(layout, bytes),
        Content::Plt => generated::plt(layout, bytes)?,
        Content::StartUpRelocations => generated::start_up_relocations(layout, bytes),
        Content::Dynamic => generated::dynamic(layout, bytes),
        Content::Symbols(block) => headers::symbols(layout, &contents.symtab.blocks[block], bytes),
        Content::SymbolNames(block) => {
            let mut offset = 0;
            for &(symbol, length) in &contents.symtab.blocks[block].symbols {
                put(bytes, offset, contents.program.name(symbol));
                offset += length + 1;
            }
        }
        Content::Bytes(ref fixed) => put(bytes, 0, fixed),
    }
    Ok(())
}

fn write_frames(layout: &Layout, run: &Run, address: u64, bytes: &mut [u8], problems: &mut Vec<Problem>) {
    let section = &layout.contents.program[run.id];
    for kept in &run.records {
        let Range { start, end } = kept.input.bytes;
        let offset = kept.offset - run.span.start;
        let record = &mut bytes[offset as usize..][..end - start];
        record.copy_from_slice(&section.data[start..end]);
        if let Some(cie) = kept.cie {
            put(record, CIE_POINTER, &(kept.offset + CIE_POINTER as u32 - cie).to_le_bytes());
        }
        let relocations = &section.relocations[kept.input.relocations.clone()];
        relocate(layout, (run.id, relocations), (start, address + u64::from(offset)), record, problems);
    }
}

fn put(bytes: &mut [u8], offset: usize, new: &[u8]) {
    bytes[offset..][..new.len()].copy_from_slice(new);
}

/// Writes `entries` one after another from the start of `bytes`.
fn put_all<Entry: pod::Pod>(bytes: &mut [u8], entries: impl IntoIterator<Item = Entry>) {
    for (index, entry) in entries.into_iter().enumerate() {
        put(bytes, index * size_of::<Entry>(), pod::bytes_of(&entry));
    }
}
