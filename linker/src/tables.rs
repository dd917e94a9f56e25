//! Looks through the relocations, to check them and to learn which tables the linker must add.
//!
//! - The **global offset table** (GOT) holds addresses, for code that loads them instead of containing them.
//! - An **indirect function** (IFUNC), such as glibc's `memcpy`, is chosen for the processor when the program starts.
//!   The choice is stored in a GOT slot, and a stub in the **procedure linkage table** (PLT) jumps through that slot.
//!   The stub serves as the function's address everywhere, so that pointers to it compare equal.
//! - **Start-up relocations** are those that the program applies to itself: one for each indirect function and, in a
//!   position-independent executable, one for each stored pointer.

use foldhash::{HashMap, HashSet};
use object::elf;

use crate::diagnose::{self, Problem, Trouble};
use crate::eh_frame::Frames;
use crate::error::Error;
use crate::input::Rela;
use crate::name::printable;
use crate::options::Options;
use crate::program::{GlobalId, PerSection, Place, Program, SectionId, State, Symbol, SymbolId};
use crate::relocate::{Fixup, Formula, for_each_fixup};
use crate::workers::Workers;

/// What a slot of the global offset table holds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Slot {
    Address(Symbol),
    /// A thread-local variable's distance from the thread pointer.
    ThreadOffset(Symbol),
    /// The implementation that an indirect function chose.
    Chosen(Symbol),
    /// The unrelocated address of `.dynamic`, which the ABI puts first in a position-independent executable.
    Dynamic,
}

/// A word that the program must fill in when it starts.
#[derive(Clone, Copy)]
pub enum StartUp {
    /// A pointer at an offset in a section, to a symbol plus an addend.
    Pointer(SectionId, usize, Symbol, i64),
    AddressSlot(Symbol),
    ChosenSlot(Symbol),
}

#[derive(Default)]
pub struct Tables {
    pub got: Vec<Slot>,
    pub slot_numbers: HashMap<Slot, usize>,
    pub plt: Vec<Symbol>,
    pub stub_numbers: HashMap<SymbolId, usize>,
    pub start_up: Vec<StartUp>,
}

/// What the relocations of one object ask for.
#[derive(Default)]
struct Needs {
    slots: Vec<Slot>,
    pointers: Vec<StartUp>,
    /// Uses of symbols that come with a warning.
    warnings: Vec<(GlobalId, SectionId, usize)>,
    problems: Vec<Problem>,
}

impl Tables {
    pub fn scan(
        program: &Program,
        live: &PerSection<bool>,
        frames: &Frames,
        options: &Options,
        workers: &Workers,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let of_objects = workers.map(program.size, &program.objects, |object| {
            let ids =
                object.section_ids().filter(|&id| live[id] && program[id].is_loaded() && !program[id].is_eh_frame());
            Needs::of(program, options, ids.map(|id| (id, &*program[id].relocations)))
        });
        let of_frames = workers.map(program.size, &frames.runs, |run| {
            let relocations = &program[run.id].relocations;
            let records = run.records.iter().map(|kept| (run.id, &relocations[kept.input.relocations.clone()]));
            Needs::of(program, options, records)
        });

        let mut tables = Self::default();
        if options.pie {
            tables.add(Slot::Dynamic, options);
        }
        let mut problems = Vec::new();
        let mut warned = HashSet::default();
        for needs in of_objects.into_iter().chain(of_frames) {
            needs.slots.into_iter().for_each(|slot| tables.add(slot, options));
            tables.start_up.extend(needs.pointers);
            problems.extend(needs.problems);
            for (symbol, section, offset) in needs.warnings.into_iter().filter(|&(symbol, ..)| warned.insert(symbol)) {
                let location = diagnose::locate(program, section, offset as u64);
                warnings.push(format!("{location}: {}", printable(program.warnings[&symbol])));
            }
        }
        diagnose::check(program, problems)?;
        // These come last, because choosing runs code that may use the pointers.
        tables.start_up.extend(tables.plt.iter().copied().map(StartUp::ChosenSlot));
        Ok(tables)
    }

    fn add(&mut self, slot: Slot, options: &Options) {
        if *self.slot_numbers.entry(slot).or_insert(self.got.len()) < self.got.len() {
            return;
        }
        self.got.push(slot);
        match slot {
            Slot::Address(symbol) if options.pie && symbol.place.moves() => {
                self.start_up.push(StartUp::AddressSlot(symbol));
            }
            Slot::Chosen(symbol) => {
                self.stub_numbers.insert(symbol.id, self.plt.len());
                self.plt.push(symbol);
            }
            _ => {}
        }
    }
}

impl Needs {
    fn of<'a>(program: &Program, options: &Options, lists: impl Iterator<Item = (SectionId, &'a [Rela])>) -> Self {
        let (mut needs, mut problems) = (Self::default(), Vec::new());
        for list in lists {
            for_each_fixup(program, options, list, &mut problems, |fixup| needs.note(program, options, list.0, fixup));
        }
        Self { problems, ..needs }
    }

    #[inline]
    fn note(&mut self, program: &Program, options: &Options, id: SectionId, fixup: &Fixup) -> Result<(), Trouble> {
        let symbol = fixup.symbol;
        if let SymbolId::Global(global) = symbol.id {
            if program[global].state == State::Undefined {
                return Err(Trouble::Undefined);
            }
            let is_own = || program[global].definition.is_some_and(|(object, _)| object == program[id].object);
            if program[global].has_warning && !is_own() {
                self.warnings.push((global, id, fixup.offset));
            }
        }
        // Some compilers put the exception tables of all functions in one section, those of COMDAT copies included.
        if symbol.place == Place::Discarded && !program[id].is_in(".gcc_except_table") {
            return Err(Trouble::Discarded);
        }
        check_thread_locality(program, fixup)?;

        if symbol.kind == elf::STT_GNU_IFUNC {
            self.slots.push(Slot::Chosen(symbol));
        }
        match fixup.formula {
            Formula::SlotRelative | Formula::SlotFromGot => self.slots.push(Slot::Address(symbol)),
            Formula::TlsSlotRelative => self.slots.push(Slot::ThreadOffset(symbol)),
            Formula::Absolute if options.pie && symbol.place.moves() => {
                let section = &program[id];
                if fixup.hole.size() != 8 || !section.flags.contains(elf::SHF_WRITE) || section.is_eh_frame() {
                    return Err(Trouble::NotPositionIndependent);
                }
                self.pointers.push(StartUp::Pointer(id, fixup.offset, symbol, fixup.addend));
            }
            Formula::Relative if options.pie && matches!(symbol.place, Place::Absolute(_)) => {
                return Err(Trouble::NotPositionIndependent);
            }
            _ => {}
        }
        Ok(())
    }
}

/// Catches `extern int x;` in one file with `_Thread_local int x;` in another, and the reverse.
fn check_thread_locality(program: &Program, fixup: &Fixup) -> Result<(), Trouble> {
    let expected = match fixup.formula {
        Formula::Size | Formula::Vanished => return Ok(()),
        Formula::FromThreadPointer | Formula::FromTlsStart | Formula::TlsSlotRelative => true,
        _ => false,
    };
    let actual = match (fixup.symbol.kind, fixup.symbol.place) {
        (elf::STT_SECTION, _) => program.lies_in(fixup.symbol, elf::SHF_TLS),
        (kind, Place::Section(..)) => kind == elf::STT_TLS,
        _ => return Ok(()),
    };
    if expected == actual { Ok(()) } else { Err(Trouble::ThreadLocalMismatch) }
}
