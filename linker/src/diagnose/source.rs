//! Finds the source line of a place in an object, from the object's debugging information (DWARF).
//!
//! In an object every section starts at 0, and the debugging information itself still has holes. So each section is
//! given a made-up address, and a private copy of the information is relocated with those.

use foldhash::HashMap;
use gimli::{AttributeValue, EndianSlice, LittleEndian, constants as dw};
use object::read::elf::SectionHeader as _;
use object::{LittleEndian as LE, elf};

use super::covering;
use crate::input::Rela;
use crate::input::object::ObjectFile;
use crate::input::section::Section;
use crate::name::printable;
use crate::program::{ObjectId, Program, SectionId};
use crate::relocate::meaning;

type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// The objects that have been read so far.
#[derive(Default)]
pub struct Sources(HashMap<ObjectId, Lines>);

#[derive(Default)]
struct Lines {
    files: Vec<String>,
    /// Ranges of made-up addresses, each with an index into `files` and a line.
    ranges: Vec<(std::ops::Range<u64>, usize, u64)>,
}

impl Sources {
    /// `FILE:LINE`
    pub fn line(&mut self, program: &Program, id: SectionId, offset: u64) -> Option<String> {
        let section = &program[id];
        let file = program[section.object].file;
        let lines = self.0.entry(section.object).or_insert_with(|| Lines::of(file));
        // A variable is known only by where it starts.
        let variable =
            covering(program, id, offset, elf::STT_OBJECT).map(|index| file.symbols.all[index].st_value.get(LE));
        let address = made_up_address(section.index as usize).wrapping_add(variable.unwrap_or(offset));
        let (_, file, line) = lines.ranges.iter().find(|(range, ..)| range.contains(&address))?;
        Some(format!("{}:{line}", lines.files[*file]))
    }
}

fn made_up_address(section: usize) -> u64 {
    (section as u64) << 32
}

fn relocated(file: &ObjectFile, name: &str) -> Option<Vec<u8>> {
    let is_grouped = |index: usize| file.headers[index].sh_flags(LE).contains(elf::SHF_GROUP);
    let index =
        (0..file.headers.len()).find(|&index| file.section_name(index) == name.as_bytes() && !is_grouped(index))?;
    let section = Section::parse(file, ObjectId::default(), index).ok()?;
    let is_compressed = section.flags.contains(elf::SHF_COMPRESSED);
    let mut bytes = if is_compressed { section.decompressed().ok()?.data } else { section.data.into() };
    let list = file.headers.iter().find(|it| it.sh_type(LE) == elf::SHT_RELA && it.sh_info(LE) as usize == index);
    for rela in list.and_then(|list| list.data_as_array::<Rela, _>(LE, file.bytes).ok()).unwrap_or_default() {
        let (symbol, size) =
            (rela.r_sym(LE, false) as usize, meaning(rela.r_type(LE, false)).map_or(0, |it| it.2.size()));
        let value = file.symbols.all.get(symbol)?.st_value.get(LE).wrapping_add_signed(rela.r_addend.get(LE));
        let is_loaded = |&it: &usize| file.headers.get(it).is_some_and(|it| it.sh_flags(LE).contains(elf::SHF_ALLOC));
        let value = value.wrapping_add(file.symbols.section(symbol).filter(is_loaded).map_or(0, made_up_address));
        let hole = bytes.get_mut(rela.r_offset.get(LE) as usize..)?.get_mut(..size)?;
        hole.copy_from_slice(&value.to_le_bytes()[..size]);
    }
    Some(bytes)
}

impl Lines {
    /// Damaged information gives as many lines as could be read.
    fn of(file: &ObjectFile) -> Self {
        let mut lines = Self::default();
        let load = |id: gimli::SectionId| Ok::<_, ()>(relocated(file, id.name()).unwrap_or_default());
        let Ok(sections) = gimli::DwarfSections::load(load) else { return lines };
        let dwarf = sections.borrow(|bytes| Reader::new(bytes, LittleEndian));
        let mut units = dwarf.units();
        while let Ok(Some(header)) = units.next() {
            let _ = dwarf.unit(header).and_then(|unit| lines.add(unit.unit_ref(&dwarf)));
        }
        lines
    }

    fn add(&mut self, unit: gimli::UnitRef<Reader>) -> gimli::Result<()> {
        let Some(program) = unit.line_program.clone() else { return Ok(()) };
        let (first_file, header) = (self.files.len(), program.header().clone());
        let file_count = header.file_names().len() + 1;
        self.files.extend((0..file_count).map(|index| path(unit, &header, index as u64).unwrap_or_default()));
        let mut add = |range, file: u64, line| {
            if file < file_count as u64 && line > 0 {
                self.ranges.push((range, first_file + file as usize, line));
            }
        };

        let (mut rows, mut previous) = (program.rows(), None);
        while let Some((_, row)) = rows.next_row()? {
            let this = (row.address(), row.file_index(), row.line().map_or(0, u64::from));
            if let Some((start, file, line)) = std::mem::replace(&mut previous, (!row.end_sequence()).then_some(this)) {
                add(start..row.address(), file, line);
            }
        }
        let mut entries = unit.entries();
        while let Some(entry) = entries.next_dfs()? {
            let Some(address) = variable_address(unit, entry) else { continue };
            // A definition leaves out what its declaration has already said.
            let declaration = match entry.attr_value(dw::DW_AT_specification) {
                Some(AttributeValue::UnitRef(offset)) => unit.entry(offset).ok(),
                _ => None,
            };
            let number = |name| match entry.attr_value(name).or_else(|| declaration.as_ref()?.attr_value(name))? {
                AttributeValue::FileIndex(index) => Some(index),
                value => value.udata_value(),
            };
            if let Some((file, line)) = number(dw::DW_AT_decl_file).zip(number(dw::DW_AT_decl_line)) {
                add(address..address.saturating_add(1), file, line);
            }
        }
        Ok(())
    }
}

fn variable_address<'a>(
    unit: gimli::UnitRef<Reader<'a>>,
    entry: &gimli::DebuggingInformationEntry<Reader<'a>>,
) -> Option<u64> {
    let location = entry.attr_value(dw::DW_AT_location).filter(|_| entry.tag() == dw::DW_TAG_variable)?;
    match location.exprloc_value()?.operations(unit.encoding()).next().ok()?? {
        gimli::Operation::Address { address } => Some(address),
        gimli::Operation::AddressIndex { index } => unit.address(index).ok(),
        _ => None,
    }
}

/// A file's name as it was given to the compiler.
fn path<'a>(
    unit: gimli::UnitRef<Reader<'a>>,
    header: &gimli::LineProgramHeader<Reader<'a>>,
    index: u64,
) -> Option<String> {
    let file = header.file(index)?;
    let text = |value| unit.attr_string(value).ok().map(|text| printable(text.slice()));
    let name = text(file.path_name())?;
    // Folder 0 is where the compiler ran.
    let folder = file.directory(header).filter(|_| file.directory_index() > 0 && !name.starts_with('/')).and_then(text);
    Some(folder.map_or(name.clone(), |folder| format!("{folder}/{name}")))
}
