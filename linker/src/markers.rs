//! Symbols that the linker defines, because only it knows where things begin and end, or because a script says so.
//!
//! The linker's own are defined only if the program refers to them and does not define them itself.

use std::cell::LazyCell;

use foldhash::{HashMap, HashSet};
use object::elf;

use crate::input::section::Family;
use crate::layout::Table;
use crate::name::Name;
use crate::program::{GlobalId, MarkerId, Place, Program, Source, State, Symbol};
use crate::script::expression::{Expr, Question};
use crate::script::{Assignment, Condition};

#[derive(Clone, Copy)]
pub enum Marker<'a> {
    /// The ELF header, which is the first thing in memory.
    ImageStart,
    CodeEnd,
    /// Where the initialised data ends and the zeros begin.
    DataEnd,
    ImageEnd,
    /// What code counts from when it asks for the base of its thread-local variables.
    TlsBase,
    GotBase,
    StartOf(&'a [u8]),
    EndOf(&'a [u8]),
    StartOfTable(Table),
    EndOfTable(Table),
    /// A symbol that a script assigns to.
    Assigned,
}

pub fn define(program: &mut Program, given: &mut HashMap<GlobalId, Symbol>) {
    define_assigned(program, given);
    let section_names = LazyCell::new(|| {
        let ids = program.section_ids().filter(|&id| program[id].family == Family::Other && program[id].is_loaded());
        ids.map(|id| program.section_name(id)).filter(|name| is_identifier(name)).collect::<HashSet<_>>()
    });
    let wanted = program.global_ids().filter(|&id| is_open(program, id));
    let found = wanted.filter_map(|id| Some((id, marker(program, program[id].name, |it| section_names.contains(it))?)));
    let found: Vec<_> = found.collect();
    drop(section_names);
    for (id, (marker, visibility)) in found {
        let place = Place::Marker(add(program, id, marker));
        program[id].restrict(visibility);
        given.insert(id, Symbol { place, ..Symbol::default() });
    }
}

/// Whether the output refers to a symbol and does not define it.
fn is_open(program: &Program, id: GlobalId) -> bool {
    let global = &program[id];
    global.state <= State::Shared && (global.is_in_objects || global.first_user == Some(Source::Linker))
}

fn add<'a>(program: &mut Program<'a>, id: GlobalId, marker: Marker<'a>) -> MarkerId {
    (program[id].state, program[id].definition) = (State::Defined, Some((Source::Linker, 0)));
    program.markers.push(marker);
    MarkerId(program.markers.len() as u32 - 1)
}

fn marker<'a>(
    program: &Program,
    name: &'a [u8],
    is_section: impl Fn(&[u8]) -> bool,
) -> Option<(Marker<'a>, elf::SymbolVisibility)> {
    use Marker::*;
    let private = match name {
        b"etext" | b"_etext" | b"__etext" => return Some((CodeEnd, elf::STV_PROTECTED)),
        b"edata" | b"_edata" | b"__bss_start" => return Some((DataEnd, elf::STV_PROTECTED)),
        b"end" | b"_end" => return Some((ImageEnd, elf::STV_PROTECTED)),
        b"__ehdr_start" | b"__executable_start" => ImageStart,
        b"_TLS_MODULE_BASE_" => TlsBase,
        b"_GLOBAL_OFFSET_TABLE_" => GotBase,
        b"_DYNAMIC" if program.is_dynamic() => StartOfTable(Table::Dynamic),
        b"__GNU_EH_FRAME_HDR" if program.options.eh_frame_hdr => StartOfTable(Table::FrameIndex),
        b"__preinit_array_start" => StartOf(b".preinit_array"),
        b"__preinit_array_end" => EndOf(b".preinit_array"),
        b"__init_array_start" => StartOf(b".init_array"),
        b"__init_array_end" => EndOf(b".init_array"),
        b"__fini_array_start" => StartOf(b".fini_array"),
        b"__fini_array_end" => EndOf(b".fini_array"),
        // Start-up code applies the relocations between these, so there are none if `.dynamic` lists them.
        b"__rela_iplt_start" | b"__rela_iplt_end" if program.is_dynamic() => ImageStart,
        b"__rela_iplt_start" => StartOfTable(Table::StubRelocations),
        b"__rela_iplt_end" => EndOfTable(Table::StubRelocations),
        // C can walk through a section whose name is an identifier, as through an array.
        _ => {
            let section_after = |prefix: &[u8]| name.strip_prefix(prefix).filter(|rest| is_section(rest));
            let bound = section_after(b"__start_").map(StartOf).or_else(|| section_after(b"__stop_").map(EndOf))?;
            return Some((bound, elf::STV_PROTECTED));
        }
    };
    Some((private, elf::STV_HIDDEN))
}

pub fn is_identifier(name: &[u8]) -> bool {
    name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn define_assigned(program: &mut Program, given: &mut HashMap<GlobalId, Symbol>) {
    let script = &program.options.script;
    // Backwards, because a symbol that is provided may in turn need one that is provided before it.
    let mut needed = HashSet::default();
    for Assignment { name, value, condition, .. } in script.assignments().rev() {
        let is_wanted =
            program.find(name).is_some_and(|id| is_open(program, id) || program[id].state == State::Undefined);
        if *condition != Condition::IfNeeded || is_wanted || needed.contains(&name[..]) {
            let mut names = vec![&name[..]];
            value.collect_symbols(&mut names);
            needed.extend(names);
        }
    }
    for assignment in script.assignments().filter(|assignment| needed.contains(&assignment.name[..])) {
        let id = program.find(&assignment.name).unwrap_or_else(|| program.intern(Name::of_symbol(&assignment.name).0));
        if matches!(program[id].definition, Some((Source::Object(_), _))) {
            continue;
        }
        let marker = match given.get(&id).map(|symbol| symbol.place) {
            Some(Place::Marker(marker) | Place::Computed(marker)) => marker,
            _ => add(program, id, Marker::Assigned),
        };
        let symbol_moves = |name: &[u8]| {
            !matches!(program.find(name).and_then(|id| given.get(&id)), Some(Symbol { place: Place::Computed(_), .. }))
        };
        let moves = assignment.is_in_section || assignment.value.is_address(&symbol_moves);
        let place = if moves { Place::Marker(marker) } else { Place::Computed(marker) };
        given.insert(id, Symbol { place, ..Symbol::default() });
        if assignment.is_hidden {
            program[id].restrict(elf::STV_HIDDEN);
        }
    }
}

/// `new = old` makes another name for a symbol, of the same kind and in the same section.
pub fn bind_aliases(program: &Program, globals: &mut [Symbol]) {
    let script = &program.options.script;
    for Assignment { name, value, .. } in script.assignments() {
        if let Expr::Ask(Question::Symbol, old) = value
            && let Some((new, old)) = program.find(name).zip(program.find(old))
            && let Symbol { place: place @ Place::Section(..), kind, .. } = globals[old.0 as usize]
            && matches!(program[new].definition, Some((Source::Linker, _)))
            && script.assignments().filter(|other| other.name == *name).count() == 1
        {
            globals[new.0 as usize] = Symbol { place, kind, ..globals[new.0 as usize] };
        }
    }
}
