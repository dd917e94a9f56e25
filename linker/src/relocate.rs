//! Relocation: filling in the addresses that the compiler could not know.
//!
//! Where code or data needs an address, an object has a hole and a relocation: a note that says where the hole is,
//! which symbol it is about, and which formula gives its value. The formulas are written with these letters:
//!
//! - **S**, the address of the symbol.
//! - **A**, the addend, a constant in the relocation.
//! - **P**, the place: the address of the hole.
//!
//! `call foo`, for instance, holds the distance to `foo` from the *end* of the instruction. Its hole is the last four
//! bytes, so the compiler asks for S + A - P with A = -4.

use object::{LittleEndian as LE, elf};

use crate::diagnose::{Problem, Trouble};
use crate::input::Rela;
use crate::input::section::Section;
use crate::layout::Layout;
use crate::options::Options;
use crate::program::{Program, SectionId, Symbol};
use crate::relax;
use crate::tables::Slot;

/// How the value for a hole is worked out. GOT is the address of the global offset table (see `tables.rs`).
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Formula {
    /// S + A
    Absolute,
    /// S + A - P
    Relative,
    /// S + A - GOT
    FromGot,
    /// GOT + A - P
    GotRelative,
    /// The address of the GOT slot that holds S, + A - P
    SlotRelative,
    /// The address of the GOT slot that holds S, + A - GOT
    SlotFromGot,
    /// The size of the symbol, + A
    Size,
    /// S + A - the thread pointer: where each thread finds its own copy of a thread-local variable.
    FromThreadPointer,
    /// S + A - the start of the thread-local variables, as debuggers count.
    FromTlsStart,
    /// The address of the GOT slot that holds S - the thread pointer, + A - P
    TlsSlotRelative,
    /// Nothing: the hole disappeared when its instructions were rewritten.
    Vanished,
}

/// The size of a hole in bytes, and how the processor extends its value to 64 bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hole {
    Signed(u8),
    Unsigned(u8),
    Either(u8),
}

impl Hole {
    pub fn size(self) -> usize {
        let (Self::Signed(size) | Self::Unsigned(size) | Self::Either(size)) = self;
        size.into()
    }

    fn fits(self, value: u64) -> bool {
        let spare_bits = 64 - 8 * self.size() as u32;
        let signed = || (value as i64).wrapping_shl(spare_bits).wrapping_shr(spare_bits) == value as i64;
        let unsigned = || value.leading_zeros() >= spare_bits;
        match self {
            Self::Signed(_) => signed(),
            Self::Unsigned(_) => unsigned(),
            Self::Either(_) => signed() || unsigned(),
        }
    }
}

/// A relocation, decoded. The pass that sizes the tables and the pass that writes both work from this.
#[derive(Clone, Copy)]
pub struct Fixup {
    pub kind: elf::RelocationType,
    pub symbol: Symbol,
    pub addend: i64,
    /// Where the hole is in its section.
    pub offset: usize,
    pub hole: Hole,
    pub formula: Formula,
    /// Better instructions to put around the hole, and the offset at which they start.
    pub rewrite: (usize, &'static [u8]),
}

/// The meaning of each type of relocation, from the x86-64 System V ABI.
fn meaning(kind: elf::RelocationType, section: &Section) -> Option<(Formula, Hole)> {
    use {Formula::*, Hole::*};
    // Code adds these to a base that relaxation has replaced with the thread pointer.
    let from_tls_base = || if section.flags.contains(elf::SHF_EXECINSTR) { FromThreadPointer } else { FromTlsStart };
    Some(match kind {
        elf::R_X86_64_64 => (Absolute, Either(8)),
        elf::R_X86_64_32 => (Absolute, Unsigned(4)),
        elf::R_X86_64_32S => (Absolute, Signed(4)),
        elf::R_X86_64_16 => (Absolute, Either(2)),
        elf::R_X86_64_8 => (Absolute, Either(1)),
        elf::R_X86_64_PC64 => (Relative, Signed(8)),
        // With no shared library in the program, a call "through the PLT" goes straight to the function.
        elf::R_X86_64_PC32 | elf::R_X86_64_PLT32 => (Relative, Signed(4)),
        elf::R_X86_64_PC16 => (Relative, Either(2)),
        elf::R_X86_64_PC8 => (Relative, Signed(1)),
        elf::R_X86_64_GOTOFF64 | elf::R_X86_64_PLTOFF64 => (FromGot, Signed(8)),
        elf::R_X86_64_GOTPC32 => (GotRelative, Signed(4)),
        elf::R_X86_64_GOTPC64 => (GotRelative, Signed(8)),
        elf::R_X86_64_GOTPCREL | elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX => (SlotRelative, Signed(4)),
        elf::R_X86_64_CODE_4_GOTPCRELX => (SlotRelative, Signed(4)),
        elf::R_X86_64_GOTPCREL64 => (SlotRelative, Signed(8)),
        elf::R_X86_64_GOT32 => (SlotFromGot, Signed(4)),
        elf::R_X86_64_GOT64 | elf::R_X86_64_GOTPLT64 => (SlotFromGot, Signed(8)),
        elf::R_X86_64_SIZE32 => (Size, Unsigned(4)),
        elf::R_X86_64_SIZE64 => (Size, Either(8)),
        elf::R_X86_64_TPOFF32 => (FromThreadPointer, Signed(4)),
        elf::R_X86_64_TPOFF64 => (FromThreadPointer, Signed(8)),
        elf::R_X86_64_DTPOFF32 => (from_tls_base(), Signed(4)),
        elf::R_X86_64_DTPOFF64 => (from_tls_base(), Signed(8)),
        elf::R_X86_64_GOTTPOFF | elf::R_X86_64_CODE_4_GOTTPOFF => (TlsSlotRelative, Signed(4)),
        // These ask a dynamic linker for help, and mean this only once `relax` has rewritten their instructions.
        elf::R_X86_64_TLSGD | elf::R_X86_64_GOTPC32_TLSDESC => (FromThreadPointer, Signed(4)),
        elf::R_X86_64_TLSLD | elf::R_X86_64_TLSDESC_CALL => (Vanished, Either(0)),
        _ => return None,
    })
}

/// Decodes `relocations`, which belong to the section `id`, and hands each to `visit`. Collects what goes wrong.
#[inline]
pub fn for_each_fixup(
    program: &Program,
    options: &Options,
    (id, relocations): (SectionId, &[Rela]),
    problems: &mut Vec<Problem>,
    mut visit: impl FnMut(&Fixup) -> Result<(), Trouble>,
) {
    let section = &program[id];
    let mut relocations = relocations.iter();
    while let Some(rela) = relocations.next() {
        let (kind, offset) = (rela.r_type(LE, false), rela.r_offset.get(LE));
        if kind == elf::R_X86_64_NONE {
            continue;
        }
        let symbol = program.symbol(section.object, rela.r_sym(LE, false));
        let mut process = || {
            let symbol = symbol.ok_or(Trouble::Corrupt)?;
            let (formula, hole) = meaning(kind, section).ok_or(Trouble::UnknownType)?;
            if offset.saturating_add(hole.size() as u64) > section.data.len() as u64 {
                return Err(Trouble::Corrupt);
            }
            let addend = rela.r_addend.get(LE);
            let mut fixup = Fixup { kind, symbol, addend, offset: offset as usize, hole, formula, rewrite: (0, &[]) };
            relax::relax(&mut fixup, &section.data, &mut relocations, program, options)?;
            visit(&fixup)
        };
        if let Err(trouble) = process() {
            problems.push(Problem { section: id, offset, kind, symbol, trouble });
        }
    }
}

/// Fills the holes in `bytes`: a copy of part of a section, from offset `start`, that will be loaded at `address`.
pub fn relocate(
    layout: &Layout,
    (id, relocations): (SectionId, &[Rela]),
    (start, address): (usize, u64),
    bytes: &mut [u8],
    problems: &mut Vec<Problem>,
) {
    let (program, options) = (layout.contents.program, layout.contents.options);
    for_each_fixup(program, options, (id, relocations), problems, |fixup| {
        let mut put = |offset: usize, new: &[u8]| {
            let old = bytes.get_mut(offset.wrapping_sub(start)..).and_then(|rest| rest.get_mut(..new.len()));
            old.map(|old| old.copy_from_slice(new)).ok_or(Trouble::Corrupt)
        };
        if let (offset, code @ [_, ..]) = fixup.rewrite {
            put(offset, code)?;
        }
        let p = address.wrapping_add(fixup.offset.wrapping_sub(start) as u64);
        let value = evaluate(layout, fixup, p).unwrap_or_else(|| tombstone(&program[id]));
        match fixup.hole.size() {
            0 => Ok(()),
            _ if !fixup.hole.fits(value) => Err(Trouble::Overflow(value as i64, fixup.hole)),
            // Nearly every hole is four bytes, and a copy of a known size is one instruction.
            4 => put(fixup.offset, &(value as u32).to_le_bytes()),
            size => put(fixup.offset, &value.to_le_bytes()[..size]),
        }
    });
}

/// The value for a hole at address `p`, or `None` if its symbol was left out of the program.
#[inline]
fn evaluate(layout: &Layout, fixup: &Fixup, p: u64) -> Option<u64> {
    let Fixup { symbol, addend: a, .. } = *fixup;
    let s_plus_a = || layout.address_plus(symbol, a);
    let slot_plus_a = |slot| Some(layout.slot_address(slot)?.wrapping_add_signed(a));
    Some(match fixup.formula {
        Formula::Absolute => s_plus_a()?,
        Formula::Relative => s_plus_a()?.wrapping_sub(p),
        Formula::FromGot => s_plus_a()?.wrapping_sub(layout.got),
        Formula::GotRelative => layout.got.wrapping_add_signed(a).wrapping_sub(p),
        Formula::SlotRelative => slot_plus_a(Slot::Address(symbol))?.wrapping_sub(p),
        Formula::SlotFromGot => slot_plus_a(Slot::Address(symbol))?.wrapping_sub(layout.got),
        Formula::Size => layout.contents.program.size_of(symbol).wrapping_add_signed(a),
        Formula::FromThreadPointer => s_plus_a()?.wrapping_sub(layout.tls.end),
        Formula::FromTlsStart => s_plus_a()?.wrapping_sub(layout.tls.start),
        Formula::TlsSlotRelative => slot_plus_a(Slot::ThreadOffset(symbol))?.wrapping_sub(p),
        Formula::Vanished => 0,
    })
}

/// What debugging information gets as the address of code that was left out.
fn tombstone(section: &Section) -> u64 {
    // In these two, a pair of zeros would end the list early.
    matches!(section.name, b".debug_ranges" | b".debug_loc").into()
}
