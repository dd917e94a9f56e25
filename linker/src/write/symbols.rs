//! The entries of the symbol table and of the dynamic symbol table.

use object::{LittleEndian as LE, U16, U32, U64, elf};

use super::{put, put_all};
use crate::input::Sym;
use crate::layout::generated::ENTRIES_IN_A_PART;
use crate::layout::{Layout, Table};
use crate::program::{Place, State, Symbol};

/// Writes one part of `.symtab`, `.symtab_shndx` or `.strtab`. The first part is the null symbol, which is zeros.
pub fn symtab(layout: &Layout, table: Table, part: usize, bytes: &mut [u8]) {
    let Some(block) = part.checked_sub(1).map(|number| &layout.contents.symtab.blocks[number]) else { return };
    let named = block
        .entries
        .iter()
        .scan(0, |next, entry| Some((std::mem::replace(next, *next + entry.name.len() + 1), entry)));
    if table == Table::SymbolNames {
        return named.for_each(|(offset, entry)| put(bytes, offset, entry.name));
    }
    let entries = named.map(|(offset, it)| {
        let (mut entry, wide_index) = entry(layout, it.symbol, it.definition, block.names_offset + offset as u32);
        if block.is_local {
            entry.set_st_info(elf::STB_LOCAL, entry.st_type());
        }
        (entry, wide_index)
    });
    match table {
        Table::Symbols => put_all(bytes, entries.map(|(entry, _)| entry)),
        _ => put_all(bytes, entries.map(|(_, wide_index)| wide_index.to_le_bytes())),
    }
}

pub fn dynamic(layout: &Layout, part: usize, bytes: &mut [u8]) {
    let program = layout.contents.program;
    let Some(dynamic) = &layout.contents.dynamic else { return };
    let (bytes, first) =
        if part == 0 { (&mut bytes[size_of::<Sym>()..], 0) } else { (bytes, part * ENTRIES_IN_A_PART - 1) };
    let entries = dynamic.symbols[first..].iter().map(|&(id, name)| {
        let symbol = program.symbol(id);
        let (mut entry, _) = entry(layout, symbol, program.definition(symbol.id), name);
        if let Some(stub) =
            layout.stand_in(symbol).filter(|_| layout.contents.tables.known_by_stub.contains(&symbol.id))
        {
            // Other modules must get the address that this one uses.
            entry.set_st_info(entry.st_bind(), elf::STT_FUNC);
            entry.st_value.set(LE, stub);
        }
        entry
    });
    put_all(bytes, entries);
}

/// A symbol's entry, and the number of its section if that is too large for the entry.
fn entry(layout: &Layout, symbol: &Symbol, definition: Option<&Sym>, name: u32) -> (Sym, u32) {
    let program = layout.contents.program;
    let global = program.as_global(symbol.id).map(|id| &program[id]);
    let is_copy = symbol.place == Place::Library && layout.contents.tables.copy_numbers.contains_key(&symbol.id);
    let address = if symbol.place == Place::Library { layout.stand_in(symbol) } else { layout.address(symbol.place) };
    let address = address.unwrap_or(0);
    let around = || layout.sections.iter().rfind(|it| it.memory_size() > 0 && it.address <= address);
    let (section, wide_index) = match symbol.place {
        Place::Section(id, _) => section_index(layout.output_of(id).map_or(1, |section| section.header)),
        Place::Marker(_) => section_index(around().map_or(1, |section| section.header)),
        Place::Library if is_copy => section_index(around().map_or(1, |section| section.header)),
        Place::Absolute(_) | Place::Computed(_) => (elf::SHN_ABS, 0),
        Place::Nowhere | Place::Library | Place::Discarded => (elf::SHN_UNDEF, 0),
    };
    let is_undefined = section == elf::SHN_UNDEF;
    let (binding, size) = match (global, definition) {
        (Some(global), _) if is_undefined => (if global.is_required { elf::STB_GLOBAL } else { elf::STB_WEAK }, 0),
        (Some(global), _) if global.state == State::Common || is_copy => (elf::STB_GLOBAL, program.size_of(symbol)),
        (_, Some(definition)) => (definition.st_bind(), definition.st_size.get(LE)),
        (_, None) => (elf::STB_GLOBAL, 0),
    };
    let visibility = global.map(|global| global.visibility).or(definition.map(Sym::st_visibility)).unwrap_or_default();
    // A thread-local variable has an address in each thread, so its value is an offset.
    let start = if symbol.kind == elf::STT_TLS && !is_undefined { layout.tls.start } else { 0 };
    let entry = Sym {
        st_name: U32::new(LE, name),
        st_info: elf::SymbolInfo::new(binding, symbol.kind),
        st_other: elf::SymbolOther(visibility.0),
        st_shndx: U16::new(LE, section),
        st_value: U64::new(LE, address.wrapping_sub(start)),
        st_size: U64::new(LE, size),
    };
    (entry, wide_index)
}

/// A section's number for a 16-bit field, and for the wider one that takes over if it does not fit.
pub fn section_index(number: u32) -> (elf::SymbolSection, u32) {
    let narrow = elf::SymbolSection::new(number);
    (narrow, if narrow == elf::SHN_XINDEX { number } else { 0 })
}
