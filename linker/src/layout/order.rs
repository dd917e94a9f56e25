//! Which output section each input section joins, and in what order things come. It follows GNU ld's default script.

use object::elf;

use super::OutputSection;
use crate::input::section::{SHF_LARGE, Section};

/// `.text.foo` joins `.text`, and so on. A section of any other name makes an output section of that name.
pub fn output_name<'a>(section: &Section<'a>) -> &'a [u8] {
    const FAMILIES: [&str; 12] = [
        ".text",
        ".rodata",
        ".data.rel.ro",
        ".data",
        ".bss",
        ".gcc_except_table",
        ".init_array",
        ".fini_array",
        ".preinit_array",
        ".lrodata",
        ".ldata",
        ".lbss",
    ];
    let name = if !section.is_loaded() {
        None
    } else if section.flags.contains(elf::SHF_TLS) {
        Some(if section.kind == elf::SHT_NOBITS { ".tbss" } else { ".tdata" })
    } else if section.is_old_constructor_list() {
        Some(if section.is_in(".ctors") { ".init_array" } else { ".fini_array" })
    } else {
        FAMILIES.into_iter().find(|family| section.is_in(family))
    };
    name.map_or(section.name, str::as_bytes)
}

/// Orders the inputs of one output section. Those with equal keys stay in the order of the command line.
pub fn position_within(output: &[u8], section: &Section) -> u32 {
    match output {
        // Code that runs rarely, or only once, is kept away from the rest.
        b".text" => {
            let families = [".text.unlikely", ".text.exit", ".text.startup", ".text.hot"];
            families.iter().position(|family| section.is_in(family)).unwrap_or(families.len()) as u32
        }
        // `.init_array.00101` holds constructors of priority 101. Those with no priority come last.
        b".init_array" | b".fini_array" => {
            let suffix = section.name.rsplit(|&byte| byte == b'.').next().unwrap_or_default();
            match str::from_utf8(suffix).ok().and_then(|digits| digits.parse::<u16>().ok()) {
                Some(priority) if section.is_old_constructor_list() => (u16::MAX - priority).into(),
                Some(priority) => priority.into(),
                None => u32::MAX,
            }
        }
        _ => 0,
    }
}

/// The parts of an executable, from the lowest address up. Neighbours with equal permissions share a segment.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Note,
    StartUpTables,
    Init,
    Plt,
    Text,
    OtherCode,
    Fini,
    Rodata,
    OtherReadOnly,
    Unwinding,
    ThreadData,
    ThreadZeros,
    /// Written only while the program starts, and then made read-only.
    Relro,
    Data,
    OtherData,
    Bss,
    OtherZeros,
    WritableCode,
    /// Large sections come last, so that they do not push the others out of each other's 32-bit reach.
    LargeZeros,
    LargeReadOnly,
    LargeData,
    NotLoaded,
    Symbols,
}

pub fn rank(section: &OutputSection) -> Rank {
    use Rank::*;
    let has = |flags| section.flags.contains(flags);
    let zeros = section.kind == elf::SHT_NOBITS;
    match section.name {
        _ if !has(elf::SHF_ALLOC) => match section.kind {
            elf::SHT_SYMTAB | elf::SHT_STRTAB => Symbols,
            _ => NotLoaded,
        },
        _ if has(elf::SHF_TLS) && zeros => ThreadZeros,
        _ if has(elf::SHF_TLS) => ThreadData,
        _ if has(elf::SHF_EXECINSTR | elf::SHF_WRITE) => WritableCode,
        name if has(elf::SHF_EXECINSTR) => match name {
            b".init" => Init,
            b".plt" => Plt,
            b".text" => Text,
            b".fini" => Fini,
            _ => OtherCode,
        },
        _ if has(SHF_LARGE) && zeros => LargeZeros,
        _ if has(SHF_LARGE | elf::SHF_WRITE) => LargeData,
        _ if has(SHF_LARGE) => LargeReadOnly,
        b".bss" if zeros => Bss,
        _ if zeros => OtherZeros,
        name if has(elf::SHF_WRITE) => match name {
            b".preinit_array" | b".init_array" | b".fini_array" | b".data.rel.ro" | b".dynamic" | b".got" => Relro,
            b".data" => Data,
            _ => OtherData,
        },
        _ if section.kind == elf::SHT_NOTE => Note,
        b".dynsym" | b".dynstr" | b".rela.dyn" | b".rela.plt" => StartUpTables,
        b".rodata" => Rodata,
        b".eh_frame_hdr" | b".eh_frame" | b".gcc_except_table" => Unwinding,
        _ => OtherReadOnly,
    }
}
