//! The contents of the sections that the linker makes itself.

use object::{I64, LittleEndian as LE, U64, elf};
use twox_hash::XxHash3_128;

use super::{put, put_all};
use crate::eh_frame::Frames;
use crate::error::Error;
use crate::input::{Rela, Sym};
use crate::layout::{Layout, STUB_SIZE};
use crate::options::BuildId;
use crate::program::Place;
use crate::tables::{Slot, StartUp};
use crate::workers::Workers;

pub type Dyn = elf::Dyn64<LE>;

fn distance(from: u64, to: u64, table: &'static str) -> Result<[u8; 4], Error> {
    i32::try_from(to.wrapping_sub(from) as i64).map(i32::to_le_bytes).map_err(|_| Error::TooLarge(table))
}

pub fn got(layout: &Layout, bytes: &mut [u8]) {
    let value = |slot: &Slot| match *slot {
        Slot::Address(symbol) => layout.address_plus(symbol, 0),
        Slot::ThreadOffset(symbol) => Some(layout.address(symbol.place)?.wrapping_sub(layout.tls.end)),
        Slot::Chosen(_) => None,
        Slot::Dynamic => Some(layout.address_of_section(b".dynamic")),
    };
    put_all(bytes, layout.contents.tables.got.iter().map(|slot| value(slot).unwrap_or(0).to_le_bytes()));
}

pub fn plt(layout: &Layout, bytes: &mut [u8]) -> Result<(), Error> {
    /// `endbr64; jmp *slot(%rip)`, then `int3` as padding.
    const STUB: &[u8; STUB_SIZE as usize] = b"\xf3\x0f\x1e\xfa\xff\x25\0\0\0\0\xcc\xcc\xcc\xcc\xcc\xcc";
    const HOLE: usize = 6;
    for (&symbol, offset) in layout.contents.tables.plt.iter().zip((0..).step_by(STUB.len())) {
        let end_of_jump = layout.plt + (offset + HOLE + 4) as u64;
        let slot = layout.slot_address(Slot::Chosen(symbol)).expect("each stub has a slot");
        put(bytes, offset, STUB);
        put(bytes, offset + HOLE, &distance(end_of_jump, slot, "the procedure linkage table")?);
    }
    Ok(())
}

pub fn start_up_relocations(layout: &Layout, bytes: &mut [u8]) {
    let entries = layout.contents.tables.start_up.iter().map(|&entry| {
        // RELATIVE stores the load address plus the addend. IRELATIVE calls that address, and stores the result.
        let (kind, place, addend) = match entry {
            StartUp::Pointer(section, offset, symbol, addend) => {
                let place = layout.address(Place::Section(section, offset as u64));
                (elf::R_X86_64_RELATIVE, place, layout.address_plus(symbol, addend))
            }
            StartUp::AddressSlot(symbol) => {
                (elf::R_X86_64_RELATIVE, layout.slot_address(Slot::Address(symbol)), layout.address_plus(symbol, 0))
            }
            StartUp::ChosenSlot(symbol) => {
                (elf::R_X86_64_IRELATIVE, layout.slot_address(Slot::Chosen(symbol)), layout.address(symbol.place))
            }
        };
        Rela {
            r_offset: U64::new(LE, place.unwrap_or(0)),
            r_info: Rela::r_info(LE, false, 0, kind),
            r_addend: I64::new(LE, addend.unwrap_or(0) as i64),
        }
    });
    put_all(bytes, entries);
}

/// The room in `.dynamic`. What is not used stays zero, which means "the end".
pub const DYNAMIC_ENTRIES: usize = 10;

/// `.dynamic` tells the start-up code of a position-independent executable where its relocations are.
pub fn dynamic(layout: &Layout, bytes: &mut [u8]) {
    let always = [
        (elf::DT_SYMTAB, layout.address_of_section(b".dynsym")),
        (elf::DT_SYMENT, size_of::<Sym>() as u64),
        (elf::DT_STRTAB, layout.address_of_section(b".dynstr")),
        (elf::DT_STRSZ, 1),
        (elf::DT_DEBUG, 0),
        (elf::DT_FLAGS_1, elf::DF_1_PIE.0),
    ];
    let relocations = layout.section(b".rela.dyn").map(|section| {
        [(elf::DT_RELA, section.address), (elf::DT_RELASZ, section.size), (elf::DT_RELAENT, section.entry_size)]
    });
    let entries = always.into_iter().chain(relocations.into_iter().flatten());
    put_all(bytes, entries.map(|(tag, value)| Dyn { d_tag: I64::new(LE, tag), d_val: U64::new(LE, value) }));
}

const FRAME_INDEX_HEADER_SIZE: usize = 12;

pub fn frame_index_size(frames: &Frames) -> u64 {
    (FRAME_INDEX_HEADER_SIZE + 8 * frames.function_count) as u64
}

/// `.eh_frame_hdr` lists each function with its FDE, sorted by address, so that an unwinder can search it by halves.
pub fn frame_index(layout: &Layout, address: u64, bytes: &mut [u8]) -> Result<(), Error> {
    /// Version 1, and how the three things that follow are encoded: a 32-bit distance from itself to `.eh_frame`,
    /// a 32-bit count, and pairs of 32-bit distances from the start of this section.
    const FORMAT: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
    let (program, frames) = (layout.contents.program, &layout.contents.frames);
    let eh_frame = layout.address_of_section(b".eh_frame");
    let mut functions = Vec::with_capacity(frames.function_count);
    for run in &frames.runs {
        let section = &program[run.id];
        for fde in run.records.iter().filter(|record| record.cie.is_some()) {
            let pointer = &section.relocations[fde.input.relocations.start];
            let symbol = program.symbol(section.object, pointer.r_sym(LE, false));
            let function = symbol.and_then(|symbol| layout.address_plus(symbol, pointer.r_addend.get(LE)));
            functions.push((function.unwrap_or(0), eh_frame + u64::from(fde.offset)));
        }
    }
    functions.sort();

    let distance = |from, to| distance(from, to, ".eh_frame_hdr");
    put_all(bytes, [FORMAT, distance(address + 4, eh_frame)?, (functions.len() as u32).to_le_bytes()]);
    for ((function, fde), entry) in functions.into_iter().zip(bytes[FRAME_INDEX_HEADER_SIZE..].chunks_mut(8)) {
        put_all(entry, [distance(address, function)?, distance(address, fde)?]);
    }
    Ok(())
}

const NOTE_HEADER_SIZE: usize = 16;

/// The build-id note, with zeros where a hash will go.
pub fn build_id_note(id: &BuildId) -> Vec<u8> {
    let id: &[u8] = match id {
        BuildId::Hash128 => &[0; 16],
        BuildId::Hash160 => &[0; 20],
        BuildId::Fixed(bytes) => bytes,
    };
    let owner = *b"GNU\0";
    let mut note = vec![0; NOTE_HEADER_SIZE + id.len().next_multiple_of(4)];
    put_all(&mut note, [owner.len() as u32, id.len() as u32, elf::NT_GNU_BUILD_ID.0].map(u32::to_le_bytes));
    put(&mut note, NOTE_HEADER_SIZE - owner.len(), &[&owner, id].concat());
    note
}

/// Hashes the finished file in blocks of a fixed size, so that the result is the same with any number of threads.
pub fn fill_build_id(layout: &Layout, image: &mut [u8], workers: &Workers) {
    const BLOCK_SIZE: usize = 1 << 20;
    let is_hashed = matches!(layout.contents.options.build_id, Some(BuildId::Hash128 | BuildId::Hash160));
    let Some(note) = layout.section(b".note.gnu.build-id").filter(|_| is_hashed) else { return };
    let blocks = workers.map(image.len(), image.chunks(BLOCK_SIZE), |block| XxHash3_128::oneshot(block).to_le_bytes());
    let hash = [0, 1].map(|seed| XxHash3_128::oneshot_with_seed(seed, blocks.as_flattened()).to_le_bytes());
    let id = &mut image[note.file_offset as usize..][NOTE_HEADER_SIZE..note.size as usize];
    id.copy_from_slice(&hash.as_flattened()[..id.len()]);
}
