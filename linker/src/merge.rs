//! Merging: equal strings and constants from different objects share one copy.
//!
//! A mergeable section is cut into pieces, and each distinct piece goes into a pool. A reference into the section then
//! has to be looked up piece by piece, because neighbours in the input need not be neighbours in the pool.

use foldhash::HashMap;
use object::elf;

use crate::error::Error;
use crate::input::section::Section;
use crate::layout::output_name;
use crate::name::{Name, NameMap};
use crate::program::{PerSection, Program, SectionId};
use crate::workers::Workers;

pub struct Merged<'a> {
    pub pools: Vec<Pool<'a>>,
    /// In order of section.
    pub sections: Vec<MergedSection>,
}

/// The distinct pieces of the sections that go to the same place and have the same form.
#[derive(Default)]
pub struct Pool<'a> {
    /// Each with its offset in the pool.
    pub pieces: Vec<(u32, &'a [u8])>,
    pub size: u64,
}

pub struct MergedSection {
    pub id: SectionId,
    pub pool: usize,
    /// For each piece, its offset in the input section and in the pool.
    moves: Vec<(u32, u32)>,
}

impl<'a> Merged<'a> {
    pub fn new(program: &'a Program, live: &PerSection<bool>, workers: &Workers) -> Result<Self, Error> {
        let ids = program.section_ids().filter(|&id| live[id] && is_mergeable(&program[id]));
        let mut pool_by_form = HashMap::default();
        let mut members = Vec::new();
        for (id, pieces) in workers.map(program.size, ids, |id| (id, split(&program[id]))) {
            let section = &program[id];
            let flags = section.flags & (elf::SHF_ALLOC | elf::SHF_EXECINSTR | elf::SHF_STRINGS);
            let form = (output_name(section), flags, section.entry_size, section.alignment);
            let pool = *pool_by_form.entry(form).or_insert_with(|| {
                members.push(Vec::new());
                members.len() - 1
            });
            members[pool].push((id, pieces));
        }

        let mut merged = Self { pools: Vec::new(), sections: Vec::new() };
        let fill = |(index, members)| fill(program, index, members);
        for (pool, sections) in workers.map(program.size, members.into_iter().enumerate(), fill) {
            u32::try_from(pool.size).map_err(|_| Error::TooLarge("a section of merged strings"))?;
            merged.pools.push(pool);
            merged.sections.extend(sections);
        }
        merged.sections.sort_unstable_by_key(|section| section.id);
        Ok(merged)
    }
}

impl MergedSection {
    /// Where a byte of the input section lies in the pool.
    pub fn offset_of(&self, input_offset: u64) -> u64 {
        let after = self.moves.partition_point(|&(start, _)| i64::from(start) <= input_offset as i64);
        let (start, pooled) = self.moves[after.saturating_sub(1)];
        u64::from(pooled).wrapping_add(input_offset).wrapping_sub(start.into())
    }
}

/// Merging is optional, so a section that is odd in any way is simply copied whole.
fn is_mergeable(section: &Section) -> bool {
    const MAX_PIECE_ALIGNMENT: u32 = 64;
    section.flags & (elf::SHF_MERGE | elf::SHF_WRITE | elf::SHF_TLS) == elf::SHF_MERGE
        && section.relocations.is_empty()
        && section.alignment <= MAX_PIECE_ALIGNMENT
        && (1..=u32::MAX as usize).contains(&section.data.len())
        && section.data.len().is_multiple_of(section.entry_size as usize)
        && !section.is_eh_frame()
}

fn split<'a>(section: &'a Section) -> Vec<Name<'a>> {
    let width = section.entry_size as usize;
    let piece_length = |rest: &[u8]| match width {
        _ if !section.flags.contains(elf::SHF_STRINGS) => Some(width),
        1 => memchr::memchr(0, rest).map(|end| end + 1),
        _ => rest.chunks(width).position(|unit| unit.iter().all(|&byte| byte == 0)).map(|end| (end + 1) * width),
    };
    let mut pieces = Vec::new();
    let mut rest = &*section.data;
    while !rest.is_empty() {
        let (piece, after) = rest.split_at(piece_length(rest).unwrap_or(rest.len()));
        pieces.push(Name::new(piece));
        rest = after;
    }
    pieces
}

fn fill<'a>(
    program: &Program,
    index: usize,
    members: Vec<(SectionId, Vec<Name<'a>>)>,
) -> (Pool<'a>, Vec<MergedSection>) {
    let mut pool = Pool::default();
    let mut offsets = NameMap::default();
    let mut sections = Vec::with_capacity(members.len());
    for (id, pieces) in members {
        let mut moves = Vec::with_capacity(pieces.len());
        let mut start = 0;
        for piece in pieces {
            let pooled = *offsets.entry(piece).or_insert_with(|| {
                let offset = pool.size.next_multiple_of(program[id].alignment.into());
                pool.size = offset + piece.bytes.len() as u64;
                pool.pieces.push((offset as u32, piece.bytes));
                offset as u32
            });
            moves.push((start, pooled));
            start += piece.bytes.len() as u32;
        }
        sections.push(MergedSection { id, pool: index, moves });
    }
    (pool, sections)
}
