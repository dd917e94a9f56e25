//! The contents of `.eh_frame` and of its index.

use object::LittleEndian as LE;

use super::{distance, put, put_all};
use crate::diagnose::Problem;
use crate::eh_frame::{CIE_POINTER, Frames, code_size};
use crate::error::Error;
use crate::layout::{Layout, Table};
use crate::program::SectionId;
use crate::relocate::{Draft, relocate};

/// The list of records ends with a length of zero.
pub const TERMINATOR_SIZE: u64 = 4;
const INDEX_HEADER_SIZE: usize = 12;

pub fn run(layout: &Layout, number: usize, address: u64, bytes: &mut [u8], problems: &mut Vec<Problem>) {
    let Some(run) = layout.contents.frames.runs.get(number) else { return };
    let section = &layout.contents.program[run.id];
    for kept in run.kept(section) {
        let offset = kept.offset - run.span.start;
        let record = &mut bytes[offset as usize..][..kept.bytes.len()];
        record.copy_from_slice(&section.data[kept.bytes.clone()]);
        if let Some(cie) = kept.cie {
            put(record, CIE_POINTER, &(kept.offset + CIE_POINTER as u32 - cie).to_le_bytes());
        }
        let draft = Draft { bytes: record, start: kept.bytes.start, address: address + u64::from(offset) };
        relocate(layout, (run.id, kept.relocations), draft, problems);
    }
}

pub fn index_size(frames: &Frames) -> u64 {
    (INDEX_HEADER_SIZE + 8 * frames.function_count) as u64
}

/// What an FDE covers, where it is in `.eh_frame`, and the input section that it came from.
struct Function {
    address: u64,
    size: u64,
    fde: u32,
    section: SectionId,
}

/// `.eh_frame_hdr` lists each function with its FDE, sorted by address, so that an unwinder can search it by halves.
pub fn index(layout: &Layout, address: u64, bytes: &mut [u8]) -> Result<(), Error> {
    /// Version 1, and how the three things that follow are encoded: a 32-bit distance from itself to `.eh_frame`,
    /// a 32-bit count, and pairs of 32-bit distances from the start of this section.
    const FORMAT: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
    let (program, frames) = (layout.contents.program, &layout.contents.frames);
    let eh_frame = layout.table(Table::Frames).address;
    let mut functions = Vec::with_capacity(frames.function_count);
    for run in &frames.runs {
        let section = &program[run.id];
        for fde in run.kept(section).filter(|record| record.cie.is_some()) {
            let pointer = &fde.relocations[0];
            let symbol = &program.symbols_of(section.object)[pointer.r_sym(LE, false) as usize];
            let function = layout.address_plus(symbol, pointer.r_addend.get(LE));
            let size = code_size(&section.data[fde.bytes], pointer).unwrap_or(0);
            functions.push(Function { address: function.unwrap_or(0), size, fde: fde.offset, section: run.id });
        }
    }
    functions.sort_by_key(|function| function.address);
    // The search finds one FDE for an address, so a second would be hidden, or hide the first.
    if let Some([first, second]) = functions.array_windows().find(|[a, b]| b.address - a.address < a.size) {
        let other = program.section_origin(first.section);
        let reason = format!("overlapping FDEs: the code at {:#x} is also described in {other}", second.address);
        return Err(Error::file(program.section_origin(second.section), reason));
    }

    let distance = |from, to| distance(from, to, ".eh_frame_hdr");
    put_all(bytes, [FORMAT, distance(address + 4, eh_frame)?, (functions.len() as u32).to_le_bytes()]);
    for (function, entry) in functions.into_iter().zip(bytes[INDEX_HEADER_SIZE..].chunks_mut(8)) {
        put_all(entry, [distance(address, function.address)?, distance(address, eh_frame + u64::from(function.fde))?]);
    }
    Ok(())
}
