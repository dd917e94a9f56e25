//! The story of a link, as data: resolution, placement and relocation. `narration.rs` puts it into words.

use foldhash::HashSet;
use object::elf;

use super::map::{Map, input_of};
use super::reasons::{Reference, cause, is_called};
use crate::diagnose::{is_conflict, locate, relocation_name};
use crate::error::Location;
use crate::input::Origin;
use crate::layout::{Chunk, Content, Layout, OutputSection};
use crate::name::{demangled, printable, without_parameters};
use crate::options::Focus;
use crate::program::{GlobalId, Place, Program, SectionId, Source, State, Symbol, Turn, Visit};
use crate::relocate::{self, Base, Fixup, Target, for_each_fixup};
use crate::tables::SlotKind;
use crate::write::Writer;

/// The story of a link. It prints as text. All symbols are demangled.
#[derive(Clone, Debug, Default)]
pub struct Explanation {
    /// The symbol that it was narrowed to. Then everything below is only what concerns that symbol.
    pub symbol: Option<String>,
    /// Resolution, input by input.
    pub steps: Vec<Step>,
    /// What is in U at the end.
    pub undefined: Vec<String>,
    /// Where the sections went. `None` if the link failed before that.
    pub placement: Option<Map>,
    /// The holes in the code and data of the user's own files, in order of address.
    pub relocations: Vec<Relocation>,
}

/// What one input did to the sets O (objects), D (defined symbols) and U (undefined symbols).
#[derive(Clone, Debug)]
pub struct Step {
    /// What sort of step it is.
    pub kind: StepKind,
    /// The file, which for a member is its archive.
    pub file: String,
    /// The name of an archive's member.
    pub member: Option<String>,
    /// Whether the file came with the compiler or the system.
    pub is_system: bool,
    /// The reference that a member was taken for.
    pub cause: Option<Reference>,
    /// What joined D.
    pub defined: Vec<String>,
    /// Those of `defined` that left U.
    pub resolved: Vec<String>,
    /// What joined U.
    pub undefined: Vec<String>,
    /// What was already in D and is defined again, which is an error.
    pub conflicts: Vec<String>,
}

/// What sort of step of resolution it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepKind {
    /// Before any file: the entry point, `-u` and scripts.
    CommandLine,
    /// An object or a member joins O.
    Object,
    /// An archive is searched. The members that it gives follow as steps of their own.
    Archive,
    /// A shared library is noted for the dynamic linker.
    Library,
    /// A shared library is passed over, because of `--as-needed`.
    UnneededLibrary,
    /// After every file: the symbols that the linker defines itself.
    Linker,
}

/// A hole, and how it was filled.
#[derive(Clone, Debug)]
pub struct Relocation {
    /// Where it is in its input.
    pub location: Location,
    /// Such as `R_X86_64_PC32`.
    pub kind: String,
    /// What it refers to.
    pub symbol: String,
    /// The first term of the formula, usually S.
    pub target: Term,
    /// A.
    pub addend: i64,
    /// What is subtracted, usually P, if anything is.
    pub base: Option<Term>,
    /// The result.
    pub value: i64,
    /// The address of the first of the bytes below.
    pub address: u64,
    /// The hole as it is in the object, with any instructions that were rewritten.
    pub before: Vec<u8>,
    /// The same bytes in the output.
    pub after: Vec<u8>,
    /// What else is worth knowing, such as that the dynamic linker has the last word.
    pub remark: Option<&'static str>,
}

/// A term of a relocation's formula.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term {
    /// Its name in the formula.
    pub letter: &'static str,
    /// What the name stands for.
    pub meaning: &'static str,
    /// Its value.
    pub value: u64,
}

impl Focus {
    fn includes(&self, name: &[u8]) -> bool {
        match self {
            Self::OwnFiles => true,
            Self::Symbol(pattern) => is_called(name, pattern),
        }
    }
}

impl Step {
    fn new(kind: StepKind, origin: Origin) -> Self {
        let (file, member, is_system) = (printable(origin.file), origin.member.map(printable), origin.is_system());
        let [defined, resolved, undefined, conflicts] = Default::default();
        Self { kind, file, member, is_system, cause: None, defined, resolved, undefined, conflicts }
    }

    /// `FILE` or `ARCHIVE(MEMBER)`.
    pub fn name(&self) -> String {
        self.member.as_ref().map_or(self.file.clone(), |member| format!("{}({member})", self.file))
    }

    pub(super) fn symbols(&self) -> impl Iterator<Item = &String> {
        self.defined.iter().chain(&self.undefined).chain(&self.conflicts)
    }

    fn of_turn(program: &Program, turn: &Turn, focus: &Focus) -> Self {
        let mut step = match turn.visit {
            Visit::CommandLine => Self::new(StepKind::CommandLine, program.origin(Source::Linker)),
            Visit::Object(id) => {
                let again = program.duplicates.iter().filter(|&&it| it.1 == id && is_conflict(program, it));
                let conflicts = names(program, again.map(|&(id, ..)| id), focus);
                Self { cause: cause(program, id), conflicts, ..Self::new(StepKind::Object, program[id].file.origin) }
            }
            Visit::Archive(origin, _) => Self::new(StepKind::Archive, origin),
            Visit::Library(id) => Self::new(StepKind::Library, program[id].origin),
            Visit::Unneeded(library) | Visit::Dependency(library) => {
                Self::new(StepKind::UnneededLibrary, library.origin)
            }
        };
        let changed = |test: fn(State, State) -> bool| {
            names(program, turn.changes.iter().filter(|&&(_, old, new)| test(old, new)).map(|&(id, ..)| id), focus)
        };
        step.defined = changed(|_, new| new > State::Undefined);
        step.resolved = changed(|old, _| old == State::Undefined);
        step.undefined = changed(|_, new| new == State::Undefined);
        step
    }
}

fn names(program: &Program, ids: impl Iterator<Item = GlobalId>, focus: &Focus) -> Vec<String> {
    ids.map(|id| program[id].name).filter(|name| focus.includes(name)).map(demangled).collect()
}

impl Explanation {
    pub(super) fn of_resolution(program: &Program, focus: &Focus) -> Self {
        let turns = program.turns.iter().filter(|turn| !matches!(turn.visit, Visit::Dependency(_)));
        let mut steps: Vec<_> = turns.clone().map(|turn| Step::of_turn(program, turn, focus)).collect();
        let changes = program.turns.iter().flat_map(|turn| &turn.changes);
        let was_defined: HashSet<_> = changes.clone().filter(|it| it.2 > State::Undefined).map(|it| it.0).collect();
        let left_in_u = changes.filter(|it| it.2 == State::Undefined && !was_defined.contains(&it.0)).map(|it| it.0);
        let is_defined = |id: &GlobalId| program.symbol(*id).place != Place::Nowhere;
        let supplied = names(program, left_in_u.clone().filter(is_defined), focus);
        let linker = Step::new(StepKind::Linker, Origin { file: b"the linker", member: None });
        steps.push(Step { defined: supplied.clone(), resolved: supplied, ..linker });

        let symbol = match focus {
            Focus::OwnFiles => None,
            Focus::Symbol(pattern) => {
                // An archive that has the symbol is part of its story, above all if it does not give it.
                let mut offers = turns.map(|turn| match turn.visit {
                    Visit::Archive(_, index) => index.iter().any(|offer| focus.includes(offer.name.bytes)),
                    Visit::Unneeded(it) => it.symbols.iter().any(|it| it.is_defined() && focus.includes(it.name.bytes)),
                    _ => false,
                });
                steps.retain(|step| offers.next().unwrap_or(false) || step.symbols().next().is_some());
                Some(printable(pattern))
            }
        };
        Self {
            symbol,
            steps,
            undefined: names(program, left_in_u.filter(|id| !is_defined(id)), focus),
            ..Self::default()
        }
    }

    pub(super) fn add_layout(&mut self, layout: &Layout, focus: &Focus) {
        let mut map = Map::of(layout);
        map.sections.retain(|section| section.is_loaded);
        if let Focus::Symbol(pattern) = focus {
            let program = layout.contents.program;
            let is_it = |name: &str| {
                let is_mangled_form = || demangled(pattern) == name && program.find(pattern).is_some();
                is_called(name.as_bytes(), pattern)
                    || is_called(without_parameters(name).as_bytes(), pattern)
                    || is_mangled_form()
            };
            for section in &mut map.sections {
                section.parts.iter_mut().for_each(|part| part.symbols.retain(|(_, name)| is_it(name)));
                section.parts.retain(|part| !part.symbols.is_empty());
            }
            map.sections.retain(|section| !section.parts.is_empty());
        }
        self.placement = Some(map);
        for section in layout.sections.iter().filter(|section| section.is_loaded() && section.file_size() > 0) {
            for chunk in section.chunks.iter().filter(|chunk| matches!(chunk.content, Content::Section(_))) {
                self.add_relocations(layout, (section, chunk), focus);
            }
        }
    }

    fn add_relocations(&mut self, layout: &Layout, (section, chunk): (&OutputSection, &Chunk), focus: &Focus) {
        let program = layout.contents.program;
        let Some(id) = input_of(layout, chunk) else { return };
        if program[id].is_zeros || (*focus == Focus::OwnFiles && program.section_origin(id).is_system()) {
            return;
        }
        let mut written = Vec::new();
        let (list, no_shortcut) = ((id, program[id].relocations), |_: &mut _, _: &_, _: &_| false);
        for_each_fixup(program, list, (&mut (), &mut Vec::new()), no_shortcut, |(), fixup| {
            let name = target_name(program, fixup);
            if focus.includes(name) {
                if written.is_empty() {
                    // Writing an input section cannot fail. Its problems are reported when the output is written.
                    let _ = Writer { layout, entry: 0, problems: Vec::new() }.append(section, chunk, &mut written);
                }
                let address = section.address + chunk.offset;
                self.relocations.extend(Relocation::new(layout, (id, address), (fixup, name), &written));
            }
            Ok(())
        });
    }
}

/// An assembler refers to a `static` function or variable by its section and an offset. This finds its name again.
fn target_name<'a>(program: &Program<'a>, fixup: &Fixup) -> &'a [u8] {
    let named = || {
        let (elf::STT_SECTION, Place::Section(id, _)) = (fixup.symbol.kind, fixup.symbol.place) else { return None };
        let to_end_of_instruction = if fixup.formula.1 == Base::Place && fixup.addend % 4 == 0 { 4 } else { 0 };
        let place = Place::Section(id, fixup.addend.wrapping_add(to_end_of_instruction) as u64);
        let is_it = |it: &&Symbol| it.place == place && matches!(it.kind, elf::STT_FUNC | elf::STT_OBJECT);
        program.symbols_of(program[id].object).iter().find(is_it).map(|symbol| symbol.id)
    };
    program.name(named().unwrap_or(fixup.symbol.id))
}

impl Relocation {
    fn new(
        layout: &Layout,
        (id, start): (SectionId, u64),
        (fixup, name): (&Fixup, &[u8]),
        written: &[u8],
    ) -> Option<Self> {
        let program = layout.contents.program;
        let (hole, (rewritten, code)) = (fixup.offset..fixup.offset + fixup.hole.size(), fixup.rewrite);
        let shown = if code.is_empty() { hole.clone() } else { rewritten..hole.end.max(rewritten + code.len()) };
        let sum = relocate::target_plus_addend(layout, fixup)?;
        let base = relocate::base(layout, fixup, start.wrapping_add(hole.start as u64));
        let is_pointer = fixup.formula.0 == Target::Symbol && fixup.formula.1 == Base::Zero;
        let (letter, meaning) = target_term(fixup);
        Some(Self {
            location: locate(program, id, hole.start as u64),
            kind: relocation_name(fixup.kind),
            symbol: demangled(name),
            target: Term { letter, meaning, value: sum.wrapping_sub(fixup.addend as u64) },
            addend: fixup.addend,
            base: base_term(fixup.formula.1).map(|(letter, meaning)| Term { letter, meaning, value: base }),
            value: sum.wrapping_sub(base) as i64,
            address: start.wrapping_add(shown.start as u64),
            before: program[id].data.get(shown.clone())?.into(),
            after: written.get(shown)?.into(),
            remark: match fixup.symbol.place {
                _ if !code.is_empty() => {
                    Some("the linker knows more than the compiler did, and rewrote the instructions")
                }
                Place::Library if fixup.formula.0 == Target::Symbol && layout.stand_in(fixup.symbol).is_some() => {
                    Some("the symbol is in a shared library, so S is its copy or its stub in the executable")
                }
                _ if is_pointer && fixup.symbol.is_preemptible => Some("the dynamic linker will look up the real S"),
                place if is_pointer && place.moves() && program.options.is_position_independent() => {
                    Some("the address at which the output is loaded will be added to this")
                }
                _ => None,
            },
        })
    }
}

fn target_term(fixup: &Fixup) -> (&'static str, &'static str) {
    match fixup.formula.0 {
        Target::Callee if fixup.symbol.is_preemptible => ("L", "the address of the function's stub in the PLT"),
        Target::Symbol | Target::Callee => ("S", "the address of the symbol"),
        Target::Slot(SlotKind::Address) => ("G", "the address of the GOT slot that holds the symbol's address"),
        Target::Slot(_) => ("T", "the address of the GOT slot that leads to a thread-local variable"),
        Target::Got => GOT,
        Target::Size => ("Z", "the size of the symbol"),
        Target::Nothing => ("0", "nothing, for there is no hole"),
    }
}

const GOT: (&str, &str) = ("GOT", "the address of the global offset table");

fn base_term(base: Base) -> Option<(&'static str, &'static str)> {
    Some(match base {
        Base::Zero => return None,
        Base::Place => ("P", "the address of the hole"),
        Base::Got => GOT,
        Base::ThreadPointer => ("TP", "the end of the thread-local variables, where a thread's pointer points"),
        Base::TlsStart => ("TLS", "the start of the thread-local variables"),
    })
}
