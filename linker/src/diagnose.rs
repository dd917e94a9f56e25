//! Turns a relocation that went wrong into words. Names are looked up only here, so a link that works pays nothing.

use foldhash::HashSet;
use object::{LittleEndian as LE, elf};

use crate::error::{Error, Location};
use crate::name::{demangled, printable};
use crate::program::{Place, Program, SectionId, Symbol};
use crate::relocate::Hole;

/// A relocation that cannot be applied.
pub struct Problem {
    pub section: SectionId,
    pub offset: u64,
    pub kind: elf::RelocationType,
    pub symbol: Option<Symbol>,
    pub trouble: Trouble,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trouble {
    Undefined,
    Discarded,
    Overflow(i64, Hole),
    NotPositionIndependent,
    ThreadLocalMismatch,
    UnknownTlsCode,
    UnknownType,
    Corrupt,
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
        let function = (count <= LOCATED).then(|| function_at(program, problem.section, problem.offset));
        seen.insert((problem.section, function, problem.symbol))
    });
    let duplicates = program.duplicates.iter().map(|&(id, second)| Error::Duplicate {
        symbol: demangled(program[id].name),
        first: program[id].definition.map(|(first, _)| program[first].origin.to_string()).unwrap_or_default(),
        second: program[second].origin.to_string(),
    });
    let errors = duplicates.chain(problems.iter().map(|problem| describe(program, problem)));
    Error::check(program.duplicates.len() + problems.len(), errors)
}

fn describe(program: &Program, problem: &Problem) -> Error {
    let location = locate(program, problem.section, problem.offset);
    let symbol = problem.symbol.map(|symbol| demangled(program.name(symbol))).unwrap_or_default();
    let kind = elf::NAMES_R_X86_64.name(problem.kind).map_or_else(|| format!("type {}", problem.kind.0), String::from);
    let complaint = match problem.trouble {
        Trouble::Undefined => return Error::Undefined { symbol, location },
        Trouble::Discarded => "refers to a section that was left out of the program".into(),
        Trouble::Overflow(value, hole) => {
            let sign = if value < 0 { "-" } else { "" };
            let signedness = if matches!(hole, Hole::Signed(_)) { "signed " } else { "" };
            let (magnitude, bits) = (value.unsigned_abs(), hole.size() * 8);
            format!("is out of range: {sign}{magnitude:#x} does not fit in {bits} {signedness}bits")
        }
        Trouble::NotPositionIndependent => {
            "cannot be used in a position-independent executable: compile with -fPIE, or link with -static".into()
        }
        Trouble::ThreadLocalMismatch => "disagrees with the definition on whether the symbol is thread-local".into(),
        Trouble::UnknownTlsCode => "is not in one of the instruction sequences that the ABI allows".into(),
        Trouble::UnknownType => "is of a type that mini64-ld does not support".into(),
        Trouble::Corrupt => "is corrupt: its place or its symbol is out of bounds".into(),
    };
    Error::Relocation { location, reason: format!("relocation {kind} against `{symbol}' {complaint}") }
}

pub fn locate(program: &Program, section: SectionId, offset: u64) -> Location {
    let object = &program[program[section].object];
    Location {
        file: object.origin.to_string(),
        function: function_at(program, section, offset).map(|index| demangled(object.symbols.name(index))),
        section: printable(program[section].name),
        offset,
    }
}

/// The index, in its object's symbol table, of the function that covers a place.
fn function_at(program: &Program, section: SectionId, offset: u64) -> Option<usize> {
    let object = &program[program[section].object];
    object.symbols.all.iter().enumerate().position(|(index, symbol)| {
        let Place::Section(home, start) = object.place(index) else { return false };
        let contains = offset.checked_sub(start).is_some_and(|into| into < symbol.st_size.get(LE));
        symbol.st_type() == elf::STT_FUNC && home == section && contains
    })
}
