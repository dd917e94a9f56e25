//! `.eh_frame`: the tables by which exceptions and debuggers find a function's caller.
//!
//! The section is a list of records. An FDE (frame description entry) covers one function, and points back to a CIE
//! (common information entry) that holds what many functions share. The linker drops the FDEs of dropped functions
//! and keeps one copy of each CIE. There must be no gap between records, because a zero ends the list.

use std::ops::Range;

use foldhash::HashMap;
use object::{LittleEndian as LE, elf};

use crate::error::Error;
use crate::input::{Defect, Rela};
use crate::program::{PerSection, Place, Program, SectionId};
use crate::workers::Workers;

/// Where in a record its pointer to the CIE is, after the length.
pub const CIE_POINTER: usize = 4;
/// Where in an FDE the address of its function is.
const FUNCTION_POINTER: usize = 8;

/// The `.eh_frame` section of one object.
pub struct FrameSection {
    pub id: SectionId,
    records: Vec<Record>,
}

#[derive(Clone)]
pub struct Record {
    pub bytes: Range<usize>,
    /// Which of the section's relocations lie in this record.
    pub relocations: Range<usize>,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    Cie,
    /// `cie` is an index into the section's records.
    Fde {
        cie: usize,
        function: SectionId,
    },
}

pub fn parse(program: &Program, workers: &Workers) -> Result<Vec<FrameSection>, Error> {
    let ids = program.section_ids().filter(|&id| program[id].is_eh_frame());
    let parse = |id| match split(program, id) {
        Some(records) => Ok(FrameSection { id, records }),
        None => Err(Error::file(program[program[id].object].origin, Defect::Corrupt(".eh_frame is malformed"))),
    };
    workers.map(program.size, ids, parse).into_iter().collect()
}

fn split(program: &Program, id: SectionId) -> Option<Vec<Record>> {
    let section = &program[id];
    let object = &program[section.object];
    let word = |at: usize| Some(u32::from_le_bytes(*section.data.get(at..)?.first_chunk()?) as usize);
    let offset = |rela: &Rela| rela.r_offset.get(LE);
    if !section.relocations.is_sorted_by_key(offset) {
        return None;
    }
    let mut records: Vec<Record> = Vec::new();
    let (mut start, mut first_relocation) = (0, 0);
    while start < section.data.len() {
        let length = word(start)?;
        let end = (start + 4).checked_add(length).filter(|&end| end <= section.data.len())?;
        let count = section.relocations[first_relocation..].iter().take_while(|rela| offset(rela) < end as u64).count();
        let (bytes, relocations) = (start..end, first_relocation..first_relocation + count);
        (start, first_relocation) = (end, relocations.end);
        let kind = match length {
            0 => continue,
            1..4 => return None,
            _ => match word(bytes.start + CIE_POINTER)? {
                0 => Kind::Cie,
                distance => {
                    let cie_start = (bytes.start + CIE_POINTER).checked_sub(distance)?;
                    let cie = records.binary_search_by_key(&cie_start, |record| record.bytes.start).ok()?;
                    let Some(first) = section.relocations[relocations.clone()].first() else { continue };
                    let symbol = first.r_sym(LE, false) as usize;
                    if first.r_type(LE, false) == elf::R_X86_64_NONE {
                        continue;
                    }
                    let is_sound = matches!(records[cie].kind, Kind::Cie)
                        && offset(first) == (bytes.start + FUNCTION_POINTER) as u64
                        && symbol < object.symbols.all.len();
                    let Place::Section(function, _) = object.place(is_sound.then_some(symbol)?) else { continue };
                    Kind::Fde { cie, function }
                }
            },
        };
        records.push(Record { bytes, relocations, kind });
    }
    Some(records)
}

impl FrameSection {
    /// Each function's section, with the relocations by which its records refer to things other than the function.
    pub fn handler_references(&self) -> impl Iterator<Item = (SectionId, Range<usize>)> {
        let references = self.records.iter().filter_map(|record| {
            let Kind::Fde { cie, function } = record.kind else { return None };
            let own = record.relocations.start + 1..record.relocations.end;
            Some([(function, own), (function, self.records[cie].relocations.clone())])
        });
        references.flatten()
    }
}

/// The records that go into the output.
pub struct Frames {
    pub runs: Vec<Run>,
    pub function_count: usize,
}

/// What is left of one object's `.eh_frame`.
pub struct Run {
    pub id: SectionId,
    /// Where the run lies in the output section.
    pub span: Range<u32>,
    pub records: Vec<KeptRecord>,
}

pub struct KeptRecord {
    pub input: Record,
    /// Where the record lies in the output section.
    pub offset: u32,
    /// For an FDE, where its CIE lies in the output section.
    pub cie: Option<u32>,
}

impl Frames {
    pub fn select(program: &Program, sections: Vec<FrameSection>, live: &PerSection<bool>) -> Result<Self, Error> {
        let mut frames = Self { runs: Vec::with_capacity(sections.len()), function_count: 0 };
        let mut cie_by_content = HashMap::default();
        let mut size = 0u64;
        for FrameSection { id, records } in sections {
            let section = &program[id];
            let start = size as u32;
            let mut kept = Vec::with_capacity(records.len());
            let mut keep = |record: &Record, cie| {
                let offset = size as u32;
                kept.push(KeptRecord { input: record.clone(), offset, cie });
                size += record.bytes.len() as u64;
                offset
            };
            // Neighbours nearly always share a CIE, so remembering the last saves most lookups.
            let mut last_cie = None;
            for record in &records {
                let Kind::Fde { cie, function } = record.kind else { continue };
                if !live[function] {
                    continue;
                }
                let cie_offset = match last_cie {
                    Some((last, offset)) if last == cie => offset,
                    _ => {
                        let cie = &records[cie];
                        let target = |rela: &Rela| {
                            (program.symbol(section.object, rela.r_sym(LE, false)), rela.r_addend.get(LE))
                        };
                        let targets: Vec<_> = section.relocations[cie.relocations.clone()].iter().map(target).collect();
                        let content = (&section.data[cie.bytes.clone()], targets);
                        *cie_by_content.entry(content).or_insert_with(|| keep(cie, None))
                    }
                };
                last_cie = Some((cie, cie_offset));
                keep(record, Some(cie_offset));
                frames.function_count += 1;
            }
            let end = u32::try_from(size).map_err(|_| Error::TooLarge(".eh_frame"))?;
            frames.runs.push(Run { id, span: start..end, records: kept });
        }
        Ok(frames)
    }
}

impl Run {
    /// Where a byte of the input section lies in the run. A byte that was dropped counts as the start of the run.
    pub fn offset_of(&self, input_offset: u64) -> u64 {
        let moved = |kept: &KeptRecord| {
            let into = input_offset.checked_sub(kept.input.bytes.start as u64)?;
            (into < kept.input.bytes.len() as u64).then(|| u64::from(kept.offset - self.span.start) + into)
        };
        // Start-up code marks the beginning of the list with a symbol at offset 0.
        if input_offset == 0 { 0 } else { self.records.iter().find_map(moved).unwrap_or(0) }
    }
}
