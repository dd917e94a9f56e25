//! Merging: equal strings and constants from different objects share one copy.
//!
//! A mergeable section is cut into pieces, and keeps only those that no earlier section has. A reference into the
//! section then has to be looked up piece by piece, because neighbours in the input need not be neighbours any more.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use object::elf;

use crate::input::section::Family;
use crate::layout::output_name;
use crate::name::{Name, NameIndex};
use crate::program::{PerSection, Place, Program, SectionId};
use crate::script::claims::Claims;
use crate::workers::Workers;

/// A table says which piece each stretch of this many bytes starts in.
const STRIDE: usize = 64;

pub struct Merged<'a> {
    /// In order of section.
    pub sections: Vec<MergedSection<'a>>,
}

pub struct MergedSection<'a> {
    pub id: SectionId,
    /// Sections share pieces only if they go to the same place and have the same form. Those have the same pool.
    pool: u32,
    data: &'a [u8],
    pieces: Vec<Piece>,
    piece_by_stride: Vec<u32>,
    /// The size of the pieces that it keeps.
    pub size: u64,
}

struct Piece {
    start: u32,
    length: u32,
    hash: u32,
    /// Where it lies among the pieces that its section keeps.
    offset: u32,
    /// The piece that stands in for it, if any.
    original: Link,
}

/// A section's position in [`Merged`], and a piece's in that section.
type PieceId = (u32, u32);

/// An `Option<PieceId>` that threads can set.
#[derive(Default)]
struct Link(AtomicU64);

impl Link {
    fn set(&self, (section, piece): PieceId) {
        self.0.store(u64::from(section + 1) << 32 | u64::from(piece), Relaxed);
    }

    #[inline]
    fn get(&self) -> Option<PieceId> {
        let packed = self.0.load(Relaxed);
        Some((((packed >> 32) as u32).checked_sub(1)?, packed as u32))
    }
}

impl<'a> Merged<'a> {
    pub fn new(program: &Program<'a>, live: &PerSection<bool>, claims: &Claims, workers: &Workers) -> Self {
        let of_objects = workers.map(&program.objects, |object| {
            let ids = object.section_ids().filter(|&id| live[id] && is_mergeable(program, id));
            let with_form = |id: SectionId| {
                let flags = program[id].flags & (elf::SHF_ALLOC | elf::SHF_EXECINSTR | elf::SHF_STRINGS);
                let place = (output_name(program, id), claims.number(id));
                (MergedSection::split(program, id), (place, flags, program.entry_size(id), program[id].alignment))
            };
            ids.map(with_form).collect::<Vec<_>>()
        });
        let mut pools = HashMap::default();
        let in_pool = |(section, form)| {
            let next = pools.len() as u32;
            MergedSection { pool: *pools.entry(form).or_insert(next), ..section }
        };
        let mut merged = Self { sections: of_objects.into_iter().flatten().map(in_pool).collect() };
        workers.map(0..workers.count(), |share| merged.link_repeats(share, workers.count()));
        workers.map(&mut merged.sections, |section| section.pack(program[section.id].alignment));
        merged
    }

    #[inline]
    fn piece(&self, (section, piece): PieceId) -> (&MergedSection<'a>, &Piece) {
        let section = &self.sections[section as usize];
        (section, &section.pieces[piece as usize])
    }

    /// Links each piece to the first that is equal to it. Equal pieces have equal hashes, so threads can divide the
    /// hashes among themselves, and how they do so makes no difference to the result.
    fn link_repeats(&self, share: usize, shares: usize) {
        let expected = self.sections.iter().map(|section| section.pieces.len()).sum::<usize>() / shares;
        let (mut index, mut firsts) = (NameIndex::with_capacity(expected.min(1 << 20)), Vec::new());
        for (number, section) in (0..).zip(&self.sections) {
            for (position, piece) in (0..).zip(&section.pieces) {
                if (usize::from((piece.hash >> 9) as u16) * shares) >> 16 != share {
                    continue;
                }
                let is_equal = |first: u32| {
                    let (other, candidate) = self.piece(firsts[first as usize]);
                    other.pool == section.pool && other.bytes(candidate) == section.bytes(piece)
                };
                let first = index.find_or_add(piece.hash, firsts.len() as u32, is_equal);
                match firsts.get(first as usize) {
                    Some(&first) => piece.original.set(first),
                    None => firsts.push((number, position)),
                }
            }
        }
    }

    /// Which section has the byte at `input_offset` of the `number`th merged section, and where in what it keeps.
    #[inline]
    pub fn locate(&self, number: u32, input_offset: u64) -> (SectionId, u64) {
        let (mut section, mut piece) = self.piece((number, self.sections[number as usize].piece_at(input_offset)));
        let from_end = input_offset.wrapping_sub((piece.start + piece.length).into());
        while let Some(original) = piece.original.get() {
            (section, piece) = self.piece(original);
        }
        (section.id, u64::from(piece.offset + piece.length).wrapping_add(from_end))
    }

    /// A place that is the same for all the places that end up at one address. It is good only for comparing.
    pub fn original(&self, place: Place) -> Place {
        let Place::Section(id, offset) = place else { return place };
        let Ok(number) = self.sections.binary_search_by_key(&id, |section| section.id) else { return place };
        let (id, offset) = self.locate(number as u32, offset);
        Place::Section(id, offset)
    }
}

/// Merging is optional, so a section that is odd in any way is simply copied whole.
fn is_mergeable(program: &Program, id: SectionId) -> bool {
    const MAX_PIECE_ALIGNMENT: u32 = 64;
    let section = &program[id];
    section.flags & (elf::SHF_MERGE | elf::SHF_WRITE | elf::SHF_TLS) == elf::SHF_MERGE
        && section.relocations.is_empty()
        && section.alignment <= MAX_PIECE_ALIGNMENT
        && (1..=u64::from(u32::MAX / section.alignment)).contains(&(section.data.len() as u64))
        && (section.data.len() as u64).is_multiple_of(program.entry_size(id))
        && section.family != Family::EhFrame
}

impl<'a> MergedSection<'a> {
    fn split(program: &Program<'a>, id: SectionId) -> Self {
        let (data, width) = (program[id].data, program.entry_size(id) as usize);
        let holds_strings = program[id].flags.contains(elf::SHF_STRINGS);
        let piece_length = |rest: &[u8]| match width {
            _ if !holds_strings => Some(width),
            1 => memchr::memchr(0, rest).map(|end| end + 1),
            _ => rest.chunks(width).position(|unit| unit.iter().all(|&byte| byte == 0)).map(|end| (end + 1) * width),
        };
        let (mut pieces, mut piece_by_stride) = (Vec::new(), Vec::with_capacity(data.len().div_ceil(STRIDE)));
        let mut start = 0;
        while start < data.len() {
            let end = piece_length(&data[start..]).map_or(data.len(), |length| start + length);
            piece_by_stride.resize(end.div_ceil(STRIDE), pieces.len() as u32);
            let (hash, length) = (Name::new(&data[start..end]).hash, (end - start) as u32);
            pieces.push(Piece { start: start as u32, length, hash, offset: 0, original: Link::default() });
            start = end;
        }
        Self { id, pool: 0, data, pieces, piece_by_stride, size: 0 }
    }

    fn bytes(&self, piece: &Piece) -> &'a [u8] {
        &self.data[piece.start as usize..][..piece.length as usize]
    }

    fn pack(&mut self, alignment: u32) {
        for piece in self.pieces.iter_mut().filter(|piece| piece.original.get().is_none()) {
            piece.offset = (self.size as u32).next_multiple_of(alignment);
            self.size = u64::from(piece.offset + piece.length);
        }
    }

    /// An offset outside the section belongs to the nearest piece.
    #[inline]
    fn piece_at(&self, offset: u64) -> u32 {
        let offset = (offset as i64).clamp(0, self.data.len() as i64 - 1) as u32;
        let first = self.piece_by_stride[offset as usize / STRIDE];
        first + self.pieces[first as usize + 1..].iter().take_while(|next| next.start <= offset).count() as u32
    }

    /// The pieces that it keeps, each with its offset.
    pub fn kept(&self) -> impl Iterator<Item = (usize, &'a [u8])> {
        let kept = self.pieces.iter().filter(|piece| piece.original.get().is_none());
        kept.map(|piece| (piece.offset as usize, self.bytes(piece)))
    }
}
