//! Garbage collection (`--gc-sections`): a section stays only if a chain of relocations leads to it from a root.

use foldhash::HashMap;
use object::{LittleEndian as LE, elf};

use crate::eh_frame::FrameSection;
use crate::input::Rela;
use crate::input::section::Section;
use crate::markers::{Marker, is_identifier};
use crate::options::Options;
use crate::program::{ObjectId, PerSection, Place, Program, SectionId};

pub fn live_sections(program: &Program, frames: &[FrameSection], options: &Options) -> PerSection<bool> {
    if !options.gc_sections {
        return PerSection::new(program, true);
    }
    let mut search =
        Search { program, live: PerSection::new(program, false), pending: Vec::new(), arrays: HashMap::default() };
    for id in program.section_ids() {
        let section = &program[id];
        if !section.is_loaded() || section.is_eh_frame() {
            // These describe the code. They stay, but are no reason for the code to stay.
            search.live[id] = true;
        } else if is_root(section) {
            search.keep(Place::Section(id, 0));
        } else if is_identifier(section.name) {
            search.arrays.entry(section.name).or_default().push(id);
        }
    }
    options.roots().filter_map(|name| program.find(name)).for_each(|symbol| search.keep(symbol.place));

    let ties = ties(program, frames);
    while let Some(id) = search.pending.pop() {
        places(program, program[id].object, &program[id].relocations).for_each(|place| search.keep(place));
        let first = ties.partition_point(|&(from, _)| from < id);
        ties[first..].iter().take_while(|&&(from, _)| from == id).for_each(|&(_, place)| search.keep(place));
    }
    search.live
}

struct Search<'a> {
    program: &'a Program<'a>,
    live: PerSection<bool>,
    /// Live sections whose relocations have not been followed yet.
    pending: Vec<SectionId>,
    /// The sections that `__start_NAME` or `__stop_NAME` would keep, by name.
    arrays: HashMap<&'a [u8], Vec<SectionId>>,
}

impl Search<'_> {
    fn keep(&mut self, place: Place) {
        match place {
            Place::Section(id, _) if !self.live[id] => {
                self.live[id] = true;
                self.pending.push(id);
            }
            Place::Marker(marker) => {
                if let Marker::StartOf(name) | Marker::EndOf(name) = self.program[marker] {
                    self.arrays.remove(name).into_iter().flatten().for_each(|id| self.keep(Place::Section(id, 0)));
                }
            }
            _ => {}
        }
    }
}

/// Whether a section is used although nothing refers to it.
fn is_root(section: &Section) -> bool {
    let run_at_start_or_exit = [".init", ".fini", ".preinit_array", ".init_array", ".fini_array", ".ctors", ".dtors"];
    section.flags.contains(elf::SHF_GNU_RETAIN)
        || matches!(section.kind, elf::SHT_NOTE | elf::SHT_PREINIT_ARRAY | elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY)
        || run_at_start_or_exit.iter().any(|family| section.is_in(family))
}

fn places(program: &Program, object: ObjectId, relocations: &[Rela]) -> impl Iterator<Item = Place> {
    relocations.iter().filter_map(move |rela| Some(program.symbol(object, rela.r_sym(LE, false))?.place))
}

/// What each section keeps besides the targets of its own relocations, sorted by section.
fn ties(program: &Program, frames: &[FrameSection]) -> Vec<(SectionId, Place)> {
    let mut ties: Vec<_> = program.ties.iter().map(|&(from, to)| (from, Place::Section(to, 0))).collect();
    for frame_section in frames {
        let section = &program[frame_section.id];
        // A function needs its table of exception handlers, and the routine that reads the table.
        for (function, relocations) in frame_section.handler_references() {
            let targets = places(program, section.object, &section.relocations[relocations]);
            ties.extend(targets.map(|place| (function, place)));
        }
    }
    ties.sort_unstable_by_key(|&(from, _)| from);
    ties
}
