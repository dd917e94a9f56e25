//! `.eh_frame`: the tables by which exceptions and debuggers find a function's caller.
//!
//! The section is a list of records. An FDE (frame description entry) covers one function, and points back to a CIE
//! (common information entry) that holds what many functions share. The linker drops the FDEs of dropped functions
//! and keeps one copy of each CIE. There must be no gap between records, because a zero ends the list.

use std::ops::Range;

use foldhash::HashMap;
use object::{LittleEndian as LE, elf};

use crate::error::Error;
use crate::input::section::{Family, Section};
use crate::input::{Defect, Rela};
use crate::program::{ObjectId, PerSection, Place, Program, SectionId};
use crate::script::claims::Claims;
use crate::workers::Workers;

/// Where in a record its pointer to the CIE is, after the length.
pub const CIE_POINTER: usize = 4;
/// Where in an FDE the address of its function is.
const FUNCTION_POINTER: usize = 8;

pub struct Frames {
    /// In order of section.
    pub runs: Vec<Run>,
    /// How many FDEs are kept.
    pub function_count: usize,
}

/// One object's `.eh_frame`.
pub struct Run {
    pub id: SectionId,
    object: ObjectId,
    records: Vec<Record>,
    /// Where what is left of it lies in the output section.
    pub span: Range<u32>,
}

pub struct Record {
    bytes: Range<u32>,
    /// Which of the section's relocations lie in this record.
    relocations: Range<u32>,
    /// For an FDE, its function, and the index of its CIE in the run.
    fde: Option<(SectionId, u32)>,
    /// Where it lies in the output section. For a CIE, that may be where an equal one of an earlier run lies.
    offset: Option<u32>,
}

/// A record that goes into the output.
pub struct Kept<'a> {
    pub bytes: Range<usize>,
    pub relocations: &'a [Rela],
    /// Where the record lies in the output section.
    pub offset: u32,
    /// For an FDE, where its CIE lies in the output section.
    pub cie: Option<u32>,
}

fn widen(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

impl Frames {
    pub fn parse(program: &Program, claims: &Claims, workers: &Workers) -> Result<Self, Error> {
        let of_objects = workers.map(program.object_ids(), |object| {
            let ids = program[object].section_ids();
            let ids = ids.filter(|&id| program[id].family == Family::EhFrame && !claims.discards(id));
            ids.map(|id| Some(Run { id, object, records: split(program, id)?, span: 0..0 })).collect::<Option<Vec<_>>>()
        });
        let mut runs = Vec::with_capacity(of_objects.len());
        for (object, found) in program.objects.iter().zip(of_objects) {
            runs.extend(found.ok_or_else(|| object.file.origin.error(Defect::Corrupt(".eh_frame is malformed")))?);
        }
        Ok(Self { runs, function_count: 0 })
    }

    pub fn runs_of(&self, object: ObjectId) -> &[Run] {
        let later = &self.runs[self.runs.partition_point(|run| run.object < object)..];
        &later[..later.iter().take_while(|run| run.object == object).count()]
    }

    /// An object's functions that handle exceptions, each with relocations by which its records name the handlers.
    pub fn handler_references<'a>(
        &'a self,
        program: &'a Program,
        object: ObjectId,
    ) -> impl Iterator<Item = (SectionId, &'a [Rela])> {
        self.runs_of(object).iter().flat_map(move |run| {
            let all = program[run.id].relocations;
            let references = run.records.iter().filter_map(move |record| {
                let (function, cie) = record.fde?;
                let own = &all[widen(&record.relocations)][1..];
                Some([(function, own), (function, &all[widen(&run.records[cie as usize].relocations)])])
            });
            references.flatten().filter(|(_, relocations)| !relocations.is_empty())
        })
    }

    /// Chooses the records that go into the output.
    pub fn select(&mut self, program: &Program, live: &PerSection<bool>) -> Result<(), Error> {
        let mut cie_by_content = HashMap::default();
        let mut size = 0u64;
        for Run { id, object, records, span } in &mut self.runs {
            let (section, symbols) = (&program[*id], program.symbols_of(*object));
            let start = size as u32;
            let mut make_room = |record: &Record| {
                let offset = size as u32;
                size += record.bytes.len() as u64;
                offset
            };
            for index in 0..records.len() {
                let Some((_, cie)) = records[index].fde.filter(|&(function, _)| live[function]) else { continue };
                let cie = &mut records[cie as usize];
                if cie.offset.is_none() {
                    let target = |rela: &Rela| (symbols.get(rela.r_sym(LE, false) as usize), rela.r_addend.get(LE));
                    let targets: Vec<_> = section.relocations[widen(&cie.relocations)].iter().map(target).collect();
                    let content = (&section.data[widen(&cie.bytes)], targets);
                    cie.offset = Some(*cie_by_content.entry(content).or_insert_with(|| make_room(cie)));
                }
                records[index].offset = Some(make_room(&records[index]));
                self.function_count += 1;
            }
            *span = start..u32::try_from(size).map_err(|_| Error::TooLarge(".eh_frame"))?;
        }
        Ok(())
    }
}

/// How many bytes of code an FDE covers. The number follows the function's address, and is as wide as that.
pub fn code_size(fde: &[u8], pointer: &Rela) -> Option<u64> {
    let fields = fde.get(FUNCTION_POINTER..)?;
    Some(match pointer.r_type(LE, false) {
        elf::R_X86_64_64 | elf::R_X86_64_PC64 => u64::from_le_bytes(*fields.as_chunks().0.get(1)?),
        elf::R_X86_64_16 | elf::R_X86_64_PC16 => u16::from_le_bytes(*fields.as_chunks().0.get(1)?).into(),
        _ => u32::from_le_bytes(*fields.as_chunks().0.get(1)?).into(),
    })
}

fn split(program: &Program, id: SectionId) -> Option<Vec<Record>> {
    /// A guess that saves growing the list.
    const TYPICAL_RECORD_SIZE: usize = 32;
    let section = &program[id];
    let object = &program[section.object];
    let word = |at: usize| Some(u32::from_le_bytes(*section.data.get(at..)?.first_chunk()?) as usize);
    let offset = |rela: &Rela| rela.r_offset.get(LE);
    u32::try_from(section.data.len().max(section.relocations.len())).ok()?;
    if !section.relocations.is_sorted_by_key(offset) {
        return None;
    }
    let mut records: Vec<Record> = Vec::with_capacity(section.data.len() / TYPICAL_RECORD_SIZE + 1);
    let mut cies = Vec::new();
    let (mut end, mut later) = (0, section.relocations);
    while end < section.data.len() {
        let (start, length) = (end, word(end)?);
        end = (start + 4).checked_add(length).filter(|&end| end <= section.data.len())?;
        let first = (section.relocations.len() - later.len()) as u32;
        let own = later.split_off(..later.iter().take_while(|rela| offset(rela) < end as u64).count())?;
        let fde = match (length, own.first()) {
            (0, _) => continue,
            (1..4, _) => return None,
            _ if word(start + CIE_POINTER)? == 0 => {
                cies.push((start, records.len() as u32));
                None
            }
            (_, Some(pointer)) if pointer.r_type(LE, false) != elf::R_X86_64_NONE => {
                let cie_start = (start + CIE_POINTER).checked_sub(word(start + CIE_POINTER)?)?;
                let cie = cies[cies.binary_search_by_key(&cie_start, |&(start, _)| start).ok()?].1;
                let symbol = pointer.r_sym(LE, false) as usize;
                let is_sound = offset(pointer) == (start + FUNCTION_POINTER) as u64 && symbol < object.symbols.len();
                let Place::Section(function, _) = object.place(is_sound.then_some(symbol)?) else { continue };
                // It describes nothing, but an unwinder could find it instead of the next function's, at the same address.
                if code_size(&section.data[start..end], pointer)? == 0 {
                    continue;
                }
                Some((function, cie))
            }
            _ => continue,
        };
        let relocations = first..first + own.len() as u32;
        records.push(Record { bytes: start as u32..end as u32, relocations, fde, offset: None });
    }
    Some(records)
}

impl Run {
    /// The records that are written in this run.
    pub fn kept<'a>(&'a self, section: &Section<'a>) -> impl Iterator<Item = Kept<'a>> {
        let relocations = section.relocations;
        self.records.iter().filter_map(move |record| {
            Some(Kept {
                offset: record.offset.filter(|offset| self.span.contains(offset))?,
                bytes: widen(&record.bytes),
                relocations: &relocations[widen(&record.relocations)],
                cie: record.fde.and_then(|(_, cie)| self.records[cie as usize].offset),
            })
        })
    }

    /// Where a byte of the input section lies in the run. A byte that was dropped counts as the start of the run.
    pub fn offset_of(&self, section: &Section, input_offset: u64) -> u64 {
        let moved = |kept: Kept| {
            let into = input_offset.checked_sub(kept.bytes.start as u64)?;
            (into < kept.bytes.len() as u64).then(|| u64::from(kept.offset - self.span.start) + into)
        };
        // Start-up code marks the beginning of the list with a symbol at offset 0.
        if input_offset == 0 { 0 } else { self.kept(section).find_map(moved).unwrap_or(0) }
    }
}
