//! Garbage collection (`--gc-sections`): a section stays only if a chain of relocations leads to it from a root.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use object::read::elf::SectionHeader as _;
use object::{LittleEndian as LE, elf};

use crate::eh_frame::Frames;
use crate::input::Rela;
use crate::input::section::Family;
use crate::markers::{Marker, is_identifier};
use crate::program::{MarkerId, ObjectId, PerSection, Place, Program, SectionId};
use crate::script::claims::Claims;
use crate::workers::Workers;

pub fn live_sections(program: &Program, frames: &Frames, claims: &Claims, workers: &Workers) -> PerSection<bool> {
    /// How many sections a thread visits before the work is shared out again.
    const SHIFT: usize = 2000;
    const STARTS_FOR_A_SHIFT: usize = 256;
    let exists = |id: SectionId| program[id].family != Family::Unused && !claims.discards(id);
    if !program.options.gc_sections {
        return PerSection(workers.tabulate(program.sections.len(), |id| exists(SectionId(id as u32))));
    }
    let graph = Graph::new(program, frames, claims, workers);
    let is_reached = PerSection(workers.tabulate(program.sections.len(), |_| AtomicBool::new(false)));
    let reach = |id: SectionId, pending: &mut Vec<SectionId>| {
        if !is_reached[id].load(Relaxed) && !claims.discards(id) {
            // Two threads may both get here. Then the section is visited twice, which does no harm.
            is_reached[id].store(true, Relaxed);
            pending.push(id);
        }
    };
    let mut pending = Vec::new();
    graph.roots.iter().for_each(|&(id, _)| reach(id, &mut pending));
    while !pending.is_empty() {
        // A thread stays within the objects that it starts in, which are then in its cache.
        pending.sort_unstable();
        let share = pending.len().div_ceil(4 * workers.count()).min(STARTS_FOR_A_SHIFT);
        let left_over = workers.map(pending.chunks(share), |starts| {
            let (mut near, mut far) = (Vec::from_iter(starts.iter().rev().copied()), Vec::new());
            for _ in 0..SHIFT {
                let Some(id) = near.pop() else { break };
                let own = &program[program[id].object].sections;
                graph.for_each_target(id, |target| {
                    reach(target, if own.contains(&target.0) { &mut near } else { &mut far })
                });
            }
            [near, far].concat()
        });
        pending = left_over.concat();
    }
    PerSection(workers.tabulate(program.sections.len(), |id| {
        let id = SectionId(id as u32);
        is_reached[id].load(Relaxed) || (describes_code(program, id) && exists(id))
    }))
}

/// Such sections stay, but are no reason for the code to stay.
fn describes_code(program: &Program, id: SectionId) -> bool {
    !program[id].is_loaded() || program[id].family == Family::EhFrame
}

/// Why a section stays although nothing may refer to it.
#[derive(Clone, Copy)]
pub enum Root {
    Named,
    Exported,
    Kept,
    Special,
}

/// Which sections keep which.
pub struct Graph<'a> {
    program: &'a Program<'a>,
    pub roots: Vec<(SectionId, Root)>,
    /// For each object, what its sections keep besides the targets of their relocations, sorted by section.
    ties: Vec<Vec<(SectionId, Place)>>,
    /// The sections that `__start_NAME` or `__stop_NAME` keeps, by name.
    arrays: HashMap<&'a [u8], Vec<SectionId>>,
}

impl<'a> Graph<'a> {
    pub fn new(program: &'a Program<'a>, frames: &Frames, claims: &Claims, workers: &Workers) -> Self {
        let mut graph = Self { program, roots: Vec::new(), ties: Vec::new(), arrays: HashMap::default() };
        let named = program.options.roots().chain(program.options.dynamic.routines());
        let named = named.filter_map(|name| Some((program.find_defined(name)?, Root::Named)));
        let globals = if program.is_dynamic() { &program.symbols[..program.globals.len()] } else { &[] };
        let exported = globals.iter().filter(|symbol| symbol.is_exported).map(|symbol| (symbol, Root::Exported));
        for (symbol, root) in named.chain(exported) {
            if let Place::Section(id, _) = symbol.place {
                graph.roots.push((id, root));
            }
        }
        let of_objects = workers.map(program.object_ids(), |object| {
            let (mut roots, mut arrays) = (Vec::new(), Vec::new());
            for id in program[object].section_ids().filter(|&id| !describes_code(program, id)) {
                if claims.rule(id).is_some_and(|rule| rule.keeps) {
                    roots.push((id, Root::Kept));
                } else if is_special(program, id) {
                    roots.push((id, Root::Special));
                } else if program[id].family == Family::Other && is_identifier(program.section_name(id)) {
                    arrays.push(id);
                }
            }
            (roots, arrays, ties(program, frames, object))
        });
        for (roots, arrays, ties) in of_objects {
            graph.roots.extend(roots);
            graph.ties.push(ties);
            arrays.into_iter().for_each(|id| graph.arrays.entry(program.section_name(id)).or_default().push(id));
        }
        graph
    }

    #[inline]
    pub fn for_each_target(&self, id: SectionId, mut visit: impl FnMut(SectionId)) {
        if describes_code(self.program, id) {
            return;
        }
        let section = &self.program[id];
        let ties = &self.ties[section.object.0 as usize];
        let first = ties.partition_point(|&(from, _)| from < id);
        for place in places(self.program, section.object, section.relocations) {
            self.keep(place, &mut visit);
        }
        for &(_, place) in ties[first..].iter().take_while(|&&(from, _)| from == id) {
            self.keep(place, &mut visit);
        }
    }

    #[inline(always)]
    fn keep(&self, place: Place, visit: &mut impl FnMut(SectionId)) {
        match place {
            Place::Section(target, _) => visit(target),
            Place::Marker(marker) => self.array(marker).iter().copied().for_each(visit),
            _ => {}
        }
    }

    #[cold]
    fn array(&self, marker: MarkerId) -> &[SectionId] {
        let (Marker::StartOf(name) | Marker::EndOf(name)) = self.program[marker] else { return &[] };
        self.arrays.get(name).map_or(&[], Vec::as_slice)
    }
}

/// Whether a section is marked as used, or is of a kind that the system finds without any symbol.
fn is_special(program: &Program, id: SectionId) -> bool {
    use Family::*;
    let is_run_at_start_or_exit = || {
        let name = program.section_name(id);
        matches!(name, b".init" | b".fini") || name.starts_with(b".ctors") || name.starts_with(b".dtors")
    };
    match program[id].family {
        _ if program[id].flags.contains(elf::SHF_GNU_RETAIN) => true,
        PreinitArray | InitArray | FiniArray | Ctors | Dtors => true,
        Other => program.section_header(id).sh_type(LE) == elf::SHT_NOTE || is_run_at_start_or_exit(),
        _ => false,
    }
}

#[inline]
fn places(program: &Program, object: ObjectId, relocations: &[Rela]) -> impl Iterator<Item = Place> {
    let symbols = program.symbols_of(object);
    relocations.iter().filter_map(move |rela| Some(symbols.get(rela.r_sym(LE, false) as usize)?.place))
}

fn ties(program: &Program, frames: &Frames, id: ObjectId) -> Vec<(SectionId, Place)> {
    let object = &program[id];
    let mut ties = Vec::new();
    for group in &object.file.groups {
        // Tie the members in a ring, so that any of them keeps them all.
        let members = group.members().filter_map(|index| object.section_id(index));
        let members = members.filter(|&member| !describes_code(program, member));
        let ring = members.clone().zip(members.cycle().skip(1)).filter(|(member, next)| member != next);
        ties.extend(ring.map(|(member, next)| (member, Place::Section(next, 0))));
    }
    for companion in object.section_ids().filter(|&id| program[id].flags.contains(elf::SHF_LINK_ORDER)) {
        let owner = object.section_id(program.section_header(companion).sh_link(LE) as usize);
        ties.extend(owner.map(|owner| (owner, Place::Section(companion, 0))));
    }
    // A function needs its table of exception handlers, and the routine that reads the table.
    for (function, relocations) in frames.handler_references(program, id) {
        ties.extend(places(program, id, relocations).map(|place| (function, place)));
    }
    ties.sort_by_key(|&(from, _)| from);
    ties
}
