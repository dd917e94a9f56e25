//! Identical code folding (`--icf`): functions with the same instructions become one.
//!
//! Two sections are the same if their bytes are, and their relocations lead to places that are the same in turn. That
//! is circular for recursive functions, so the search starts by supposing that all look-alikes are the same, and splits
//! these classes until no two members of one can be told apart.

use std::hash::Hash;

use foldhash::HashMap;
use object::{LittleEndian as LE, elf};

use crate::eh_frame::Frames;
use crate::input::Rela;
use crate::input::section::Family;
use crate::merge::Merged;
use crate::options::Folding;
use crate::program::{PerSection, Place, Program, SectionId, Symbol, SymbolId};
use crate::script::claims::Claims;
use crate::workers::Workers;

/// Where a relocation leads, as far as is known without knowing the classes.
#[derive(PartialEq, Eq, Hash)]
enum Target {
    Candidate { offset: u64, addend: i64 },
    Place(Place, i64),
    Symbol(SymbolId, i64),
}

/// Each section that is dropped, with the one that stands in for it.
pub fn fold(
    program: &Program,
    (live, claims): (&PerSection<bool>, &Claims),
    (frames, merged): (&Frames, &Merged),
    workers: &Workers,
) -> Vec<(SectionId, SectionId)> {
    let Some(folding) = program.options.folding else { return Vec::new() };
    let is_candidate = candidates(program, live, frames, folding);
    let ids: Vec<_> = program.section_ids().filter(|&id| is_candidate[id]).collect();
    let (looks, callees): (Vec<_>, Vec<_>) = workers
        .map(&ids, |&id| {
            let (mut holes, mut callees) = (Vec::new(), Vec::new());
            for (rela, symbol) in references(program, id) {
                let addend = rela.r_addend.get(LE);
                let target = match symbol.place {
                    Place::Section(callee, offset) if symbol.is_plain && is_candidate[callee] => {
                        callees.push(callee);
                        Target::Candidate { offset, addend }
                    }
                    Place::Section(..) if symbol.is_plain && symbol.kind != elf::STT_SECTION => {
                        Target::Place(merged.original(symbol.place), addend)
                    }
                    _ => Target::Symbol(symbol.id, addend),
                };
                holes.push((rela.r_offset.get(LE), rela.r_type(LE, false), target));
            }
            ((program[id].data, program[id].alignment, claims.number(id), holes), callees)
        })
        .into_iter()
        .unzip();

    // A class is known by its first member.
    let mut class = PerSection::new(program, SectionId::default());
    let mut count = classify(&ids, looks, &mut class);
    loop {
        let classes_of = |(&id, callees): (&SectionId, &Vec<SectionId>)| {
            (class[id], callees.iter().map(|&callee| class[callee]).collect::<Vec<_>>())
        };
        let keys = workers.map(ids.iter().zip(&callees), classes_of);
        if std::mem::replace(&mut count, classify(&ids, keys, &mut class)) == count {
            return ids.into_iter().map(|id| (id, class[id])).filter(|(id, first)| id != first).collect();
        }
    }
}

/// Puts sections with equal keys into one class. Returns the number of classes.
fn classify(ids: &[SectionId], keys: Vec<impl Hash + Eq>, class: &mut PerSection<SectionId>) -> usize {
    let mut firsts = HashMap::default();
    ids.iter().zip(keys).for_each(|(&id, key)| class[id] = *firsts.entry(key).or_insert(id));
    firsts.len()
}

fn references<'a>(program: &'a Program, id: SectionId) -> impl Iterator<Item = (&'a Rela, &'a Symbol)> {
    let symbols = program.symbols_of(program[id].object);
    program[id].relocations.iter().filter_map(|rela| Some((rela, symbols.get(rela.r_sym(LE, false) as usize)?)))
}

fn candidates(program: &Program, live: &PerSection<bool>, frames: &Frames, folding: Folding) -> PerSection<bool> {
    let is_function = |id: SectionId| {
        let section = &program[id];
        let is_text = (Family::UnlikelyText..=Family::Text).contains(&section.family);
        live[id] && is_text && !section.data.is_empty() && !section.is_writable()
    };
    let mut is_candidate = PerSection(program.section_ids().map(is_function).collect());
    // The same instructions may catch different exceptions.
    let handlers = program.object_ids().flat_map(|object| frames.handler_references(program, object));
    handlers.for_each(|(function, _)| is_candidate[function] = false);

    if folding == Folding::Safe {
        let users = program.section_ids().filter(|&id| live[id] && program[id].is_loaded());
        let users = users.filter(|&id| program[id].family != Family::EhFrame);
        let pointed_at =
            users.flat_map(|id| references(program, id).filter(move |(rela, _)| !is_call(program, id, rela)));
        let exported = program.symbols[..program.globals.len()].iter().filter(|symbol| symbol.is_exported);
        for symbol in pointed_at.map(|(_, symbol)| symbol).chain(exported) {
            if let Place::Section(id, _) = symbol.place {
                is_candidate[id] = false;
            }
        }
    }
    is_candidate
}

/// Whether a relocation is the target of a call or a jump, so that the program never sees the address.
fn is_call(program: &Program, id: SectionId, rela: &Rela) -> bool {
    let before = program[id].data.get(..rela.r_offset.get(LE) as usize).unwrap_or_default();
    program[id].is_code()
        && match rela.r_type(LE, false) {
            elf::R_X86_64_PLT32 | elf::R_X86_64_PC32 => matches!(before, [.., 0xe8 | 0xe9] | [.., 0x0f, 0x80..=0x8f]),
            elf::R_X86_64_GOTPCRELX => matches!(before, [.., 0xff, 0x15 | 0x25]),
            _ => false,
        }
}
