//! Turns what went wrong into words. Names and source lines are looked up only here, so a link that works pays nothing.

mod cures;
mod libraries;
mod source;
pub mod warnings;

use foldhash::HashSet;
use object::{LittleEndian as LE, elf};

use self::source::Sources;
use crate::error::{Error, Location, Notes};
use crate::name::{demangled, printable};
use crate::options::OutputKind;
use crate::program::{GlobalId, ObjectId, Place, Program, SectionId, Source, SymbolId};
use crate::relocate::Hole;

/// A relocation that cannot be applied.
pub struct Problem {
    pub section: SectionId,
    pub offset: u64,
    pub kind: elf::RelocationType,
    pub symbol: Option<SymbolId>,
    pub trouble: Trouble,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trouble {
    Undefined,
    Discarded,
    Overflow(i64, Hole),
    NotPositionIndependent,
    CannotCopy,
    ThreadLocalMismatch,
    UnknownTlsCode,
    UnknownType,
    Corrupt,
}

/// Like [`check`], and also fails if an option or a shared library needs a symbol that nothing defines.
pub fn check_references(program: &Program, problems: Vec<Problem>) -> Result<(), Error> {
    check(program, problems)?;
    let is_missing = |name: &&Vec<u8>| program.find(name).is_none_or(|id| program.symbol(id).place == Place::Nowhere);
    let required = program.options.required.iter().filter(is_missing);
    let required =
        required.map(|name| Error::Script(format!("the required symbol `{}' is not defined", demangled(name))));
    Error::check(required.chain(libraries::unmet_needs(program)).chain(libraries::private_needs(program)).collect())
}

/// Fails if a symbol is defined twice or there are any `problems`. A symbol that gives trouble is reported once for
/// each function that uses it.
pub fn check(program: &Program, mut problems: Vec<Problem>) -> Result<(), Error> {
    // Finding the function is slow, so after the first few problems a whole section counts as one function.
    const LOCATED: usize = 1000;
    let mut seen = HashSet::default();
    let mut count = 0;
    problems.retain(|problem| {
        count += 1;
        let function = (count <= LOCATED).then(|| covering(program, problem.section, problem.offset, elf::STT_FUNC));
        seen.insert((problem.section, function, problem.symbol))
    });
    let duplicates: Vec<_> = program.duplicates.iter().filter(|&&it| is_conflict(program, it)).collect();
    let mut doctor = Doctor { program, sources: Sources::default(), advised: HashSet::default() };
    let count = duplicates.len() + problems.len();
    let errors = (0..count).map(|index| match duplicates.get(index) {
        Some(&&duplicate) => doctor.duplicate(duplicate),
        None => doctor.problem(&problems[index - duplicates.len()]),
    });
    Error::check_lazily(count, errors)
}

/// Whether a second definition of a symbol is an error.
pub fn is_conflict(program: &Program, (id, second, index): (GlobalId, ObjectId, usize)) -> bool {
    let file = program[second].file;
    // These are the forerunner of COMDAT groups.
    let is_link_once =
        file.symbols.section(index).is_some_and(|it| file.section_name(it).starts_with(b".gnu.linkonce."));
    // A script's or an option's definition overrides an object's.
    let is_overridden = matches!(program[id].definition, Some((Source::Linker, _)));
    let place = program[second].place(index);
    let is_same = matches!(place, Place::Absolute(_)) && place == program.symbol(id).place;
    !(program.options.allow_multiple_definition || is_link_once || is_overridden || is_same)
}

struct Doctor<'a> {
    program: &'a Program<'a>,
    sources: Sources,
    /// The symbols that have had their notes.
    advised: HashSet<Option<SymbolId>>,
}

impl Doctor<'_> {
    /// Notes are slow to find and tiring to read, so each symbol gets them once, and only the first few do.
    fn notes(&mut self, symbol: Option<SymbolId>, find: impl FnOnce() -> Vec<String>) -> Vec<String> {
        const ADVISED: usize = 20;
        if self.advised.len() < ADVISED && self.advised.insert(symbol) { find() } else { Vec::new() }
    }

    fn duplicate(&mut self, (id, second, index): (GlobalId, ObjectId, usize)) -> Error {
        let program = self.program;
        let (first, first_place) = (program[id].definition.map_or(Source::Linker, |it| it.0), program.symbol(id).place);
        let lines = [first_place, program[second].place(index)].map(|place| match place {
            Place::Section(section, offset) => self.sources.line(program, section, offset),
            _ => None,
        });
        let mut notes = Vec::from_iter(cures::for_duplicate(&lines, program.symbol(id).kind));
        let objects = [first, Source::Object(second)];
        notes.extend(
            self.notes(Some(id.into()), || objects.iter().filter_map(|&it| cures::why_taken(program, it)).collect()),
        );
        let [first, second] = objects.map(|source| program.origin(source).to_string());
        Error::Duplicate { symbol: demangled(program[id].name), first, second, notes: Notes(notes) }
    }

    fn problem(&mut self, problem: &Problem) -> Error {
        let program = self.program;
        let source = self.sources.line(program, problem.section, problem.offset);
        let location = Box::new(Location { source, ..locate(program, problem.section, problem.offset) });
        let name = problem.symbol.map(|symbol| program.name(symbol)).unwrap_or_default();
        let (complaint, cure) = complaint(program, problem.trouble);
        let notes = Notes(self.notes(problem.symbol, || {
            let cures = match problem.trouble {
                Trouble::Undefined => cures::for_undefined(program, name),
                _ => Vec::from_iter(cure.map(String::from)),
            };
            cures
                .into_iter()
                .chain(cures::why_taken(program, Source::Object(program[problem.section].object)))
                .collect()
        }));
        let symbol = demangled(name);
        if problem.trouble == Trouble::Undefined {
            return Error::Undefined { symbol, location, notes };
        }
        let reason = format!("relocation {} against `{symbol}' {complaint}", relocation_name(problem.kind));
        Error::Relocation { location, reason, notes }
    }
}

/// What is wrong with a relocation, and what may cure it.
fn complaint(program: &Program, trouble: Trouble) -> (String, Option<&'static str>) {
    let (complaint, cure) = match trouble {
        Trouble::Undefined => ("", None),
        Trouble::Discarded => ("refers to a section that was left out of the program", None),
        Trouble::Overflow(value, hole) => {
            let (least, greatest) = hole.limits();
            let excess = value.abs_diff(value.clamp(least, greatest));
            let sign = if value < 0 { "-" } else { "" };
            let signedness = if matches!(hole, Hole::Signed(_)) { "signed " } else { "" };
            let (magnitude, bits) = (value.unsigned_abs(), hole.size() * 8);
            let cure = "code and data that reach beyond 2 GiB must be compiled with -mcmodel=medium or -mcmodel=large";
            let fit = format!("{sign}{magnitude:#x} does not fit in {bits} {signedness}bits");
            return (format!("is out of range: {fit}, and overflows by {excess} bytes"), (bits == 32).then_some(cure));
        }
        Trouble::NotPositionIndependent => match program.options.kind {
            OutputKind::Shared => ("cannot be used in a shared library", Some("compile with -fPIC")),
            OutputKind::Pie => (
                "cannot be used in a position-independent executable",
                Some("this code needs a fixed address: link with -no-pie, or compile with -fPIE"),
            ),
            _ => ("cannot reach a symbol in a shared library", Some("compile with -fPIC")),
        },
        Trouble::CannotCopy => (
            "needs a copy of a shared library's variable, which is protected or which -z nocopyreloc forbids",
            Some("compile with -fPIC"),
        ),
        Trouble::ThreadLocalMismatch => (
            "disagrees with the definition on whether the symbol is thread-local",
            Some("write `_Thread_local' on every declaration of it, or on none"),
        ),
        Trouble::UnknownTlsCode => ("is not in one of the instruction sequences that the ABI allows", None),
        Trouble::UnknownType => ("is of a type that mini64-ld does not support", None),
        Trouble::Corrupt => ("is corrupt: its place or its symbol is out of bounds", None),
    };
    (complaint.into(), cure)
}

pub fn relocation_name(kind: elf::RelocationType) -> String {
    elf::NAMES_R_X86_64.name(kind).map_or_else(|| format!("type {}", kind.0), String::from)
}

/// A location without its source line, which is slow to find.
pub fn locate(program: &Program, section: SectionId, offset: u64) -> Location {
    let file = program[program[section].object].file;
    Location {
        file: file.origin.to_string(),
        function: covering(program, section, offset, elf::STT_FUNC).map(|index| demangled(file.symbols.name(index))),
        source: None,
        section: printable(program.section_name(section)),
        offset,
    }
}

/// The index, in its object's symbol table, of the function or variable that covers a place.
fn covering(program: &Program, section: SectionId, offset: u64, kind: elf::SymbolType) -> Option<usize> {
    let object = &program[program[section].object];
    object.file.symbols.all.iter().enumerate().position(|(index, symbol)| {
        let Place::Section(home, start) = object.place(index) else { return false };
        let contains = offset.checked_sub(start).is_some_and(|into| into < symbol.st_size.get(LE));
        symbol.st_type() == kind && home == section && contains
    })
}
