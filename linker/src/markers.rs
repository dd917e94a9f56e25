//! Symbols that the linker defines, because only it knows where things begin and end.
//!
//! Each is defined only if the program refers to it and does not define it itself.

use foldhash::HashSet;

use crate::options::Options;
use crate::program::{MarkerId, Place, Program, State};

#[derive(Clone, Copy)]
pub enum Marker<'a> {
    /// The ELF header, which is the first thing in memory.
    ImageStart,
    CodeEnd,
    /// Where the initialised data ends and the zeros begin.
    DataEnd,
    ImageEnd,
    ThreadPointer,
    StartOf(&'a [u8]),
    EndOf(&'a [u8]),
}

pub fn define(program: &mut Program, options: &Options) {
    let section_names: HashSet<_> = program.sections.iter().map(|s| s.name).filter(|n| is_identifier(n)).collect();
    for id in program.global_ids() {
        let global = &program[id];
        if global.state > State::Undefined {
            continue;
        }
        if let Some(marker) = marker(global.name, &section_names, options) {
            program[id].place = Place::Marker(MarkerId(program.markers.len() as u32));
            program[id].state = State::Defined;
            program.markers.push(marker);
        }
    }
}

fn marker<'a>(name: &'a [u8], section_names: &HashSet<&[u8]>, options: &Options) -> Option<Marker<'a>> {
    use Marker::*;
    Some(match name {
        b"__ehdr_start" | b"__executable_start" => ImageStart,
        b"etext" | b"_etext" | b"__etext" => CodeEnd,
        b"edata" | b"_edata" | b"__bss_start" => DataEnd,
        b"end" | b"_end" => ImageEnd,
        b"_TLS_MODULE_BASE_" => ThreadPointer,
        b"_GLOBAL_OFFSET_TABLE_" => StartOf(b".got"),
        b"_DYNAMIC" if options.pie => StartOf(b".dynamic"),
        b"__GNU_EH_FRAME_HDR" if options.eh_frame_hdr => StartOf(b".eh_frame_hdr"),
        b"__preinit_array_start" => StartOf(b".preinit_array"),
        b"__preinit_array_end" => EndOf(b".preinit_array"),
        b"__init_array_start" => StartOf(b".init_array"),
        b"__init_array_end" => EndOf(b".init_array"),
        b"__fini_array_start" => StartOf(b".fini_array"),
        b"__fini_array_end" => EndOf(b".fini_array"),
        // A position-independent executable has no such section, so there the two are equal, as its start-up expects.
        b"__rela_iplt_start" => StartOf(b".rela.plt"),
        b"__rela_iplt_end" => EndOf(b".rela.plt"),
        // C can walk through a section whose name is an identifier, as through an array.
        _ => {
            let section_after = |prefix: &[u8]| name.strip_prefix(prefix).filter(|rest| section_names.contains(rest));
            section_after(b"__start_").map(StartOf).or_else(|| section_after(b"__stop_").map(EndOf))?
        }
    })
}

pub fn is_identifier(name: &[u8]) -> bool {
    name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
