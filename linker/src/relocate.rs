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

use std::slice;

use object::{LittleEndian as LE, elf};

use crate::diagnose::{Problem, Trouble};
use crate::input::Rela;
use crate::input::section::Family;
use crate::layout::Layout;
use crate::program::{Program, SectionId, Symbol};
use crate::relax;
use crate::tables::SlotKind;

/// A hole gets its target's address + A - its base's address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Formula(pub Target, pub Base);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    /// S
    Symbol,
    /// L: where to call. For a function of another module that is its stub in the PLT (see `tables/`), and otherwise S.
    Callee,
    /// G: a slot of the global offset table, which is about the symbol.
    Slot(SlotKind),
    /// GOT: the global offset table itself.
    Got,
    /// Z: the size of the symbol.
    Size,
    /// Nothing: the hole only marks an instruction, or disappeared when its instructions were rewritten.
    Nothing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Base {
    Zero,
    /// P
    Place,
    Got,
    /// Where each thread finds its own copy of the executable's thread-local variables: just below this.
    ThreadPointer,
    /// The start of this module's thread-local variables.
    TlsStart,
}

/// The size of a hole in bytes, and how the processor extends its value to 64 bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hole {
    Signed(u8),
    Unsigned(u8),
    Either(u8),
}

impl Hole {
    #[inline]
    pub fn size(self) -> usize {
        let (Self::Signed(size) | Self::Unsigned(size) | Self::Either(size)) = self;
        size.into()
    }

    /// The least and the greatest value that fit.
    #[inline]
    pub fn limits(self) -> (i64, i64) {
        let half = 1i64.wrapping_shl((8 * self.size() as u32).wrapping_sub(1));
        match self {
            _ if matches!(self.size(), 0 | 8) => (i64::MIN, i64::MAX),
            Self::Signed(_) => (-half, half - 1),
            Self::Unsigned(_) => (0, 2 * half - 1),
            Self::Either(_) => (-half, 2 * half - 1),
        }
    }
}

/// A relocation, decoded. The pass that sizes the tables and the pass that writes both work from this.
#[derive(Clone, Copy)]
pub struct Fixup<'a> {
    pub kind: elf::RelocationType,
    pub symbol: &'a Symbol,
    pub addend: i64,
    /// Where the hole is in its section.
    pub offset: usize,
    pub hole: Hole,
    pub formula: Formula,
    /// Better instructions to put around the hole, and the offset at which they start.
    pub rewrite: (usize, &'static [u8]),
}

/// The meaning of each type of relocation, from the x86-64 System V ABI.
#[inline]
pub fn meaning(kind: elf::RelocationType) -> Option<(Target, Base, Hole)> {
    use {Base::*, Hole::*, SlotKind::*, Target::*};
    Some(match kind {
        elf::R_X86_64_64 => (Symbol, Zero, Either(8)),
        elf::R_X86_64_32 => (Symbol, Zero, Unsigned(4)),
        elf::R_X86_64_32S => (Symbol, Zero, Signed(4)),
        elf::R_X86_64_16 => (Symbol, Zero, Either(2)),
        elf::R_X86_64_8 => (Symbol, Zero, Either(1)),
        elf::R_X86_64_PC64 => (Symbol, Place, Signed(8)),
        elf::R_X86_64_PC32 => (Symbol, Place, Signed(4)),
        elf::R_X86_64_PC16 => (Symbol, Place, Either(2)),
        elf::R_X86_64_PC8 => (Symbol, Place, Signed(1)),
        elf::R_X86_64_PLT32 => (Callee, Place, Signed(4)),
        elf::R_X86_64_PLTOFF64 => (Callee, Base::Got, Signed(8)),
        elf::R_X86_64_GOTOFF64 => (Symbol, Base::Got, Signed(8)),
        elf::R_X86_64_GOTPC32 => (Target::Got, Place, Signed(4)),
        elf::R_X86_64_GOTPC64 => (Target::Got, Place, Signed(8)),
        elf::R_X86_64_GOTPCREL | elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX => {
            (Slot(Address), Place, Signed(4))
        }
        elf::R_X86_64_CODE_4_GOTPCRELX => (Slot(Address), Place, Signed(4)),
        elf::R_X86_64_GOTPCREL64 => (Slot(Address), Place, Signed(8)),
        elf::R_X86_64_GOT32 => (Slot(Address), Base::Got, Signed(4)),
        elf::R_X86_64_GOT64 | elf::R_X86_64_GOTPLT64 => (Slot(Address), Base::Got, Signed(8)),
        elf::R_X86_64_SIZE32 => (Size, Zero, Unsigned(4)),
        elf::R_X86_64_SIZE64 => (Size, Zero, Either(8)),
        elf::R_X86_64_TPOFF32 => (Symbol, ThreadPointer, Signed(4)),
        elf::R_X86_64_TPOFF64 => (Symbol, ThreadPointer, Signed(8)),
        elf::R_X86_64_DTPOFF32 => (Symbol, TlsStart, Signed(4)),
        elf::R_X86_64_DTPOFF64 => (Symbol, TlsStart, Signed(8)),
        elf::R_X86_64_GOTTPOFF | elf::R_X86_64_CODE_4_GOTTPOFF => (Slot(ThreadOffset), Place, Signed(4)),
        elf::R_X86_64_TLSGD => (Slot(Variable), Place, Signed(4)),
        elf::R_X86_64_TLSLD => (Slot(Module), Place, Signed(4)),
        elf::R_X86_64_GOTPC32_TLSDESC => (Slot(Descriptor), Place, Signed(4)),
        elf::R_X86_64_TLSDESC_CALL => (Nothing, Zero, Either(0)),
        _ => return None,
    })
}

/// Goes through `relocations`, which belong to the section `id`, and collects what goes wrong.
///
/// A large link has millions, nearly all of a few types and about plain symbols. `shortcut` gets the first look at
/// those, and says whether it has dealt with them. The rest are decoded, relaxed and handed to `visit`.
#[inline(always)]
pub fn for_each_fixup<'a, State>(
    program: &'a Program,
    (id, relocations): (SectionId, &[Rela]),
    (state, problems): (&mut State, &mut Vec<Problem>),
    shortcut: impl Fn(&mut State, &Rela, &Symbol) -> bool,
    mut visit: impl FnMut(&mut State, &Fixup<'a>) -> Result<(), Trouble>,
) {
    let symbols = program.symbols_of(program[id].object);
    let mut next = 0;
    while let Some(rela) = relocations.get(next) {
        next += 1;
        let symbol = symbols.get(rela.r_sym(LE, false) as usize);
        if symbol.is_some_and(|symbol| symbol.is_plain && shortcut(state, rela, symbol)) {
            continue;
        }
        let (kind, offset) = (rela.r_type(LE, false), rela.r_offset.get(LE));
        let mut following = relocations[next..].iter();
        let result = match symbol {
            _ if kind == elf::R_X86_64_NONE => Ok(()),
            Some(symbol) => decode(program, id, (rela, symbol), &mut following).and_then(|fixup| visit(state, &fixup)),
            None => Err(Trouble::Corrupt),
        };
        next = relocations.len() - following.len();
        if let Err(trouble) = result {
            problems.push(Problem { section: id, offset, kind, symbol: symbol.map(|symbol| symbol.id), trouble });
        }
    }
}

fn decode<'a>(
    program: &Program,
    id: SectionId,
    (rela, symbol): (&Rela, &'a Symbol),
    following: &mut slice::Iter<Rela>,
) -> Result<Fixup<'a>, Trouble> {
    let (kind, offset, addend) = (rela.r_type(LE, false), rela.r_offset.get(LE), rela.r_addend.get(LE));
    let (target, base, hole) = meaning(kind).ok_or(Trouble::UnknownType)?;
    if offset.saturating_add(hole.size() as u64) > program[id].data.len() as u64 {
        return Err(Trouble::Corrupt);
    }
    let (offset, formula) = (offset as usize, Formula(target, base));
    let mut fixup = Fixup { kind, symbol, addend, offset, hole, formula, rewrite: (0, &[]) };
    relax::relax(&mut fixup, &program[id], following, program).map(|()| fixup)
}

/// A copy of a section, or of a part of one, whose holes are to be filled.
pub struct Draft<'a> {
    pub bytes: &'a mut [u8],
    /// Where the bytes start in their section, and the address that they will be loaded at.
    pub start: usize,
    pub address: u64,
}

pub fn relocate(
    layout: &Layout,
    (id, relocations): (SectionId, &[Rela]),
    mut draft: Draft,
    problems: &mut Vec<Problem>,
) {
    for_each_fixup(
        layout.contents.program,
        (id, relocations),
        (&mut draft, problems),
        |draft, rela, symbol| draft.fill_usual_hole(layout, rela, symbol).is_some(),
        |draft, fixup| draft.fill_any_hole(layout, id, fixup),
    );
}

impl Draft<'_> {
    /// Gives up at anything out of the ordinary, such as a value that does not fit.
    #[inline(always)]
    fn fill_usual_hole(&mut self, layout: &Layout, rela: &Rela, symbol: &Symbol) -> Option<()> {
        let offset = usize::try_from(rela.r_offset.get(LE)).ok()?.wrapping_sub(self.start);
        let s_plus_a = layout.address_plus(symbol, rela.r_addend.get(LE))?;
        let p = self.address.wrapping_add(offset as u64);
        let hole = self.bytes.get_mut(offset..)?;
        match rela.r_type(LE, false) {
            elf::R_X86_64_PC32 | elf::R_X86_64_PLT32 => {
                *hole.first_chunk_mut()? = i32::try_from(s_plus_a.wrapping_sub(p) as i64).ok()?.to_le_bytes();
            }
            elf::R_X86_64_32 => *hole.first_chunk_mut()? = u32::try_from(s_plus_a).ok()?.to_le_bytes(),
            elf::R_X86_64_64 => *hole.first_chunk_mut()? = s_plus_a.to_le_bytes(),
            _ => return None,
        }
        Some(())
    }

    #[inline(never)]
    fn fill_any_hole(&mut self, layout: &Layout, id: SectionId, fixup: &Fixup) -> Result<(), Trouble> {
        if let (offset, code @ [_, ..]) = fixup.rewrite {
            self.patch(offset, code)?;
        }
        let p = self.address.wrapping_add(fixup.offset.wrapping_sub(self.start) as u64);
        let value = match target_plus_addend(layout, fixup) {
            Some(target) => target.wrapping_sub(base(layout, fixup, p)),
            None => left_out(layout.contents.program, id)?,
        };
        let (least, greatest) = fixup.hole.limits();
        match fixup.hole.size() {
            0 => Ok(()),
            _ if !(least..=greatest).contains(&(value as i64)) => Err(Trouble::Overflow(value as i64, fixup.hole)),
            // A copy of a known size is one instruction.
            4 => self.patch(fixup.offset, &(value as u32).to_le_bytes()),
            size => self.patch(fixup.offset, &value.to_le_bytes()[..size]),
        }
    }

    #[inline(always)]
    fn patch(&mut self, offset: usize, new: &[u8]) -> Result<(), Trouble> {
        let old = self.bytes.get_mut(offset.wrapping_sub(self.start)..).and_then(|rest| rest.get_mut(..new.len()));
        old.map(|old| old.copy_from_slice(new)).ok_or(Trouble::Corrupt)
    }
}

/// The first two terms of a formula, or `None` if the symbol was left out of the program.
#[inline]
pub fn target_plus_addend(layout: &Layout, fixup: &Fixup) -> Option<u64> {
    let Fixup { symbol, addend, .. } = *fixup;
    let target = match fixup.formula.0 {
        Target::Callee if symbol.is_preemptible => layout.stub_address(symbol.id)?,
        Target::Symbol | Target::Callee => return layout.address_plus(symbol, addend),
        Target::Slot(kind) => layout.address(symbol.place).and(layout.slot_address(kind, symbol.id))?,
        Target::Got => layout.got_base,
        Target::Size => layout.contents.program.size_of(symbol),
        Target::Nothing => 0,
    };
    Some(target.wrapping_add_signed(addend))
}

/// The last term of the formula for a hole at address `p`.
#[inline]
pub fn base(layout: &Layout, fixup: &Fixup, p: u64) -> u64 {
    match fixup.formula.1 {
        Base::Zero => 0,
        Base::Place => p,
        Base::Got => layout.got_base,
        Base::ThreadPointer => layout.tls.end,
        Base::TlsStart => layout.tls.start,
    }
}

/// The value of a reference from section `id` to something that was left out.
#[cold]
fn left_out(program: &Program, id: SectionId) -> Result<u64, Trouble> {
    // Some compilers put the exception tables of all functions in one section, those of COMDAT copies included.
    let is_harmless = !program[id].is_loaded() || program[id].family == Family::ExceptTable;
    if is_harmless { Ok(tombstone(program.section_name(id))) } else { Err(Trouble::Discarded) }
}

/// What debugging information gets as the address of code that was left out.
pub fn tombstone(section_name: &[u8]) -> u64 {
    // In these two, a pair of zeros would end the list early.
    matches!(section_name, b".debug_ranges" | b".debug_loc").into()
}
