//! Looks through one object's relocations, to check them and to learn which table entries they need.

use foldhash::HashSet;
use object::{LittleEndian as LE, elf};

use super::{DynamicRelocation, Site, SlotKind, Value};
use crate::diagnose::{Problem, Trouble};
use crate::eh_frame::Frames;
use crate::input::Rela;
use crate::input::section::Family;
use crate::program::{GlobalId, ObjectId, PerSection, Place, Program, SectionId, Source, SymbolId};
use crate::relocate::{Base, Fixup, Formula, Target, for_each_fixup};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Need {
    Slot(SlotKind, SymbolId),
    Stub(SymbolId),
    StubAsAddress(SymbolId),
    Copy(SymbolId),
}

#[derive(Default)]
pub struct Needs {
    /// In order of first use.
    pub entries: Vec<Need>,
    seen: HashSet<Need>,
    /// Stored pointers into the output itself, and to symbols that the dynamic linker has to look up.
    pub relative: Vec<DynamicRelocation>,
    pub by_name: Vec<DynamicRelocation>,
    /// The first of those that is in a read-only section.
    pub patched_code: Option<(SectionId, u64)>,
    /// Uses of symbols that come with a warning.
    pub warnings: Vec<(GlobalId, SectionId, u64)>,
    pub problems: Vec<Problem>,
}

impl Needs {
    pub fn of(program: &Program, object: ObjectId, live: &PerSection<bool>, frames: &Frames) -> Self {
        let mut needs = Self::default();
        for id in program[object].section_ids().filter(|&id| live[id]) {
            let section = &program[id];
            if section.is_loaded() && section.family != Family::EhFrame {
                needs.scan(program, id, section.relocations);
            }
        }
        for run in frames.runs_of(object) {
            run.kept(&program[run.id]).for_each(|record| needs.scan(program, run.id, record.relocations));
        }
        needs
    }

    fn scan(&mut self, program: &Program, id: SectionId, relocations: &[Rela]) {
        let mut problems = std::mem::take(&mut self.problems);
        let bit = |kind: elf::RelocationType| 1u64.checked_shl(kind.0).unwrap_or(0);
        let absolute = bit(elf::R_X86_64_64) | bit(elf::R_X86_64_32) | bit(elf::R_X86_64_32S);
        let relative = bit(elf::R_X86_64_PC32) | bit(elf::R_X86_64_PLT32);
        let needs_nothing = if program.options.is_position_independent() { relative } else { relative | absolute };
        for_each_fixup(
            program,
            (id, relocations),
            (self, &mut problems),
            |_, rela, _| bit(rela.r_type(LE, false)) & needs_nothing != 0,
            |needs, fixup| needs.note(program, id, fixup),
        );
        self.problems = problems;
    }

    fn add(&mut self, need: Need) {
        if self.seen.insert(need) {
            self.entries.push(need);
        }
    }

    #[inline(never)]
    fn note(&mut self, program: &Program, id: SectionId, fixup: &Fixup) -> Result<(), Trouble> {
        let symbol = fixup.symbol;
        if !symbol.is_plain {
            self.check_symbol(program, id, fixup)?;
        }
        check_thread_locality(program, fixup)?;
        if symbol.kind == elf::STT_GNU_IFUNC && !symbol.is_preemptible {
            let is_call = fixup.formula.0 == Target::Callee;
            self.add(if is_call { Need::Stub(symbol.id) } else { Need::StubAsAddress(symbol.id) });
        }
        let is_shared = program.options.is_shared();
        match fixup.formula {
            Formula(Target::Slot(kind), _) => self.add(Need::Slot(kind, symbol.id)),
            Formula(Target::Callee, _) if symbol.is_preemptible => self.add(Need::Stub(symbol.id)),
            Formula(Target::Symbol, Base::ThreadPointer) if is_shared || symbol.place == Place::Library => {
                return Err(Trouble::NotPositionIndependent);
            }
            Formula(Target::Symbol | Target::Callee, Base::Zero | Base::Place | Base::Got) => {
                return self.note_address(program, id, fixup);
            }
            _ => {}
        }
        Ok(())
    }

    fn check_symbol(&mut self, program: &Program, id: SectionId, fixup: &Fixup) -> Result<(), Trouble> {
        let symbol = fixup.symbol;
        let Some(global) = program.as_global(symbol.id) else { return Ok(()) };
        let is_allowed = || program.options.allows_undefined() && program[global].visibility == elf::STV_DEFAULT;
        let is_missing = match program[global].has_version {
            true => program[global].is_required || program.options.is_shared(),
            false => program[global].is_required && !is_allowed(),
        };
        if symbol.place == Place::Nowhere && is_missing {
            return Err(Trouble::Undefined);
        }
        let is_own = || matches!(program[global].definition, Some((Source::Object(it), _)) if it == program[id].object);
        if program.symbol_warnings.contains_key(&global) && !is_own() {
            self.warnings.push((global, id, fixup.offset as u64));
        }
        Ok(())
    }

    /// The hole is to hold the symbol's own address, or the distance to it.
    fn note_address(&mut self, program: &Program, id: SectionId, fixup: &Fixup) -> Result<(), Trouble> {
        let (options, symbol) = (program.options, fixup.symbol);
        let is_absolute = fixup.formula.1 == Base::Zero;
        let is_pointer = is_absolute && fixup.hole.size() == 8;
        let is_writable = program[id].is_writable();
        let output_moves = options.is_position_independent();
        match symbol.place {
            _ if symbol.is_preemptible && is_pointer && (is_writable || output_moves) => {
                self.add_pointer(program, id, fixup, Value::Unknown(fixup.addend))
            }
            _ if symbol.is_preemptible && options.is_shared() => Err(Trouble::NotPositionIndependent),
            Place::Library if is_absolute && output_moves => Err(Trouble::NotPositionIndependent),
            // The code counts on the symbol being in the executable, so put it there.
            Place::Library => {
                let definition = program.definition(symbol.id);
                let is_protected = definition.is_some_and(|entry| entry.st_visibility() == elf::STV_PROTECTED);
                if symbol.kind == elf::STT_FUNC {
                    self.add(Need::StubAsAddress(symbol.id));
                } else if is_protected || !options.dynamic.copies_variables {
                    return Err(Trouble::CannotCopy);
                } else if symbol.kind == elf::STT_NOTYPE && program.size_of(symbol) == 0 {
                    // A label in assembly language, which says nothing of what it labels.
                    self.add(Need::StubAsAddress(symbol.id));
                } else {
                    self.add(Need::Copy(symbol.id));
                }
                Ok(())
            }
            place if output_moves && place.moves() && is_pointer => {
                self.add_pointer(program, id, fixup, Value::Address(fixup.addend))
            }
            place if output_moves && place.moves() && is_absolute => Err(Trouble::NotPositionIndependent),
            Place::Absolute(_) | Place::Computed(_) if output_moves && !is_absolute => {
                Err(Trouble::NotPositionIndependent)
            }
            _ => Ok(()),
        }
    }

    fn add_pointer(&mut self, program: &Program, id: SectionId, fixup: &Fixup, value: Value) -> Result<(), Trouble> {
        let section = &program[id];
        if !section.is_writable() || section.family == Family::EhFrame {
            // Only a dynamic linker can make code writable for a while.
            if !program.options.dynamic.allows_patching_code || !program.options.has_dynamic_linker() {
                return Err(Trouble::NotPositionIndependent);
            }
            self.patched_code.get_or_insert((id, fixup.offset as u64));
        }
        let site = Site::Section(id, u32::try_from(fixup.offset).map_err(|_| Trouble::Corrupt)?);
        let (list, kind) = match value {
            Value::Unknown(_) => (&mut self.by_name, elf::R_X86_64_64),
            _ => (&mut self.relative, elf::R_X86_64_RELATIVE),
        };
        list.push(DynamicRelocation { site, kind, symbol: fixup.symbol.id, value });
        Ok(())
    }
}

/// Catches `extern int x;` in one file with `_Thread_local int x;` in another, and the reverse.
fn check_thread_locality(program: &Program, fixup: &Fixup) -> Result<(), Trouble> {
    let expected = match fixup.formula {
        Formula(Target::Size | Target::Nothing | Target::Got, _) => return Ok(()),
        Formula(Target::Slot(kind), _) => kind != SlotKind::Address,
        Formula(_, base) => matches!(base, Base::ThreadPointer | Base::TlsStart),
    };
    let actual = match (fixup.symbol.kind, fixup.symbol.place) {
        _ if fixup.symbol.is_plain => false,
        (elf::STT_SECTION, _) => program.lies_in(fixup.symbol, elf::SHF_TLS),
        (kind, Place::Section(..) | Place::Library) => kind == elf::STT_TLS,
        _ => return Ok(()),
    };
    if expected == actual { Ok(()) } else { Err(Trouble::ThreadLocalMismatch) }
}
