//! The `.dynamic` section: a list of tags and values that tells the dynamic linker where everything else is.

use object::{I64, LittleEndian as LE, U64, elf};

use super::put_all;
use crate::dynamic::{Dynamic, Symbolic};
use crate::input::{Rela, Sym};
use crate::layout::{Layout, SLOT_SIZE, Table};
use crate::options::OutputKind;
use crate::passes::Contents;
use crate::program::Place;

/// The value of an entry. The entry is left out if the value is about something that turns out to be empty.
pub enum Datum {
    Number(u64),
    /// A number that describes a table.
    About(Table, u64),
    Address(Table),
    Size(Table),
    SectionAddress(&'static [u8]),
    SectionSize(&'static [u8]),
    Function(Place),
}

pub fn entries(contents: &Contents, dynamic: &Dynamic) -> Vec<(elf::DynamicTag, Datum)> {
    use Datum::*;
    let (program, tables, options) = (contents.program, &contents.tables, contents.program.options);
    let mut entries: Vec<_> = dynamic.strings.iter().map(|&(tag, offset)| (tag, Number(offset.into()))).collect();
    for (tag, name) in [elf::DT_INIT, elf::DT_FINI].into_iter().zip(options.dynamic.routines()) {
        entries.extend(program.find_defined(name).map(|symbol| (tag, Function(symbol.place))));
    }
    entries.extend([
        (elf::DT_PREINIT_ARRAY, SectionAddress(b".preinit_array")),
        (elf::DT_PREINIT_ARRAYSZ, SectionSize(b".preinit_array")),
        (elf::DT_INIT_ARRAY, SectionAddress(b".init_array")),
        (elf::DT_INIT_ARRAYSZ, SectionSize(b".init_array")),
        (elf::DT_FINI_ARRAY, SectionAddress(b".fini_array")),
        (elf::DT_FINI_ARRAYSZ, SectionSize(b".fini_array")),
        (elf::DT_HASH, Address(Table::SysvHash)),
        (elf::DT_GNU_HASH, Address(Table::GnuHash)),
        (elf::DT_STRTAB, Address(Table::DynamicNames)),
        (elf::DT_SYMTAB, Address(Table::DynamicSymbols)),
        (elf::DT_STRSZ, Size(Table::DynamicNames)),
        (elf::DT_SYMENT, Number(size_of::<Sym>() as u64)),
        (elf::DT_PLTGOT, Address(Table::StubSlots)),
        (elf::DT_PLTRELSZ, Size(Table::StubRelocations)),
        (elf::DT_PLTREL, About(Table::StubRelocations, elf::DT_RELA.0 as u64)),
        (elf::DT_JMPREL, Address(Table::StubRelocations)),
        (elf::DT_RELA, Address(Table::Relocations)),
        (elf::DT_RELASZ, Size(Table::Relocations)),
        (elf::DT_RELAENT, About(Table::Relocations, size_of::<Rela>() as u64)),
        (elf::DT_RELACOUNT, About(Table::Relocations, tables.relative.len() as u64)),
        (elf::DT_RELR, Address(Table::PackedRelocations)),
        (elf::DT_RELRSZ, Size(Table::PackedRelocations)),
        (elf::DT_RELRENT, About(Table::PackedRelocations, SLOT_SIZE)),
        (elf::DT_VERDEF, Address(Table::DefinedVersions)),
        (elf::DT_VERDEFNUM, About(Table::DefinedVersions, dynamic.versions.defined_count.into())),
        (elf::DT_VERNEED, Address(Table::NeededVersions)),
        (elf::DT_VERNEEDNUM, About(Table::NeededVersions, dynamic.versions.needed_count.into())),
        (elf::DT_VERSYM, Address(Table::SymbolVersions)),
    ]);
    let uses_static_tls = options.is_shared() && tables.other.iter().any(|it| it.kind == elf::R_X86_64_TPOFF64);
    let flags = [
        (elf::DF_ORIGIN, options.dynamic.flags & elf::DF_1_ORIGIN.0 != 0),
        (elf::DF_SYMBOLIC, options.is_shared() && options.dynamic.symbolic == Symbolic::All),
        (elf::DF_TEXTREL, tables.patches_code),
        (elf::DF_BIND_NOW, options.dynamic.binds_now()),
        (elf::DF_STATIC_TLS, uses_static_tls),
    ];
    let flags = flags.into_iter().filter(|&(_, is_set)| is_set).fold(0, |all, (flag, _)| all | flag.0);
    let more_flags = options.dynamic.flags | if options.kind == OutputKind::Pie { elf::DF_1_PIE.0 } else { 0 };
    let optional = [
        // The dynamic linker stores here where a debugger can find the list of libraries.
        (!options.is_shared()).then_some((elf::DT_DEBUG, Number(0))),
        tables.patches_code.then_some((elf::DT_TEXTREL, Number(0))),
        (flags != 0).then_some((elf::DT_FLAGS, Number(flags))),
        (more_flags != 0).then_some((elf::DT_FLAGS_1, Number(more_flags))),
    ];
    entries.extend(optional.into_iter().flatten());
    entries
}

/// The room that is not used stays zero, which means "the end".
pub fn write(layout: &Layout, bytes: &mut [u8]) {
    let table = |table| Some(layout.table(table)).filter(|span| span.size > 0);
    let entries = layout.contents.dynamic.iter().flat_map(|dynamic| entries(layout.contents, dynamic));
    let entries = entries.filter_map(|(tag, datum)| {
        let value = match datum {
            Datum::Number(number) => number,
            Datum::About(it, number) => table(it).map(|_| number)?,
            Datum::Address(it) => table(it)?.address,
            Datum::Size(it) => table(it)?.size,
            Datum::SectionAddress(name) => layout.section(name)?.address,
            Datum::SectionSize(name) => layout.section(name)?.size,
            Datum::Function(place) => layout.address(place)?,
        };
        Some(elf::Dyn64 { d_tag: I64::new(LE, tag), d_val: U64::new(LE, value) })
    });
    put_all(bytes, entries);
}
