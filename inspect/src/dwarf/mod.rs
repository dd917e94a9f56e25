//! DWARF, the compiler's notes for debuggers. All addresses here are the linker's, before any load bias.
//!
//! A unit is read only when something in it is asked for. What cannot be read counts as absent.

mod entry;
mod index;
mod lines;
mod scopes;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::{Deref, Range};
use std::rc::Rc;

use gimli::{EndianReader, LittleEndian, Reader as _};
use mini64_kernel::host::Bytes;
use object::{Object, ObjectSection};

pub use entry::Entry;
pub use lines::SourceLine;
pub use scopes::Scope;

use crate::program::{Elf, library};
use crate::ranges::Ranges;

pub type Reader = EndianReader<LittleEndian, Shared>;

/// Bytes that every reader of a section keeps alive.
#[derive(Clone, Debug)]
pub struct Shared(Bytes);

impl Deref for Shared {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

// SAFETY: `Bytes` is immutable and counts references to an owner on the heap, so moving it leaves the bytes in place.
unsafe impl gimli::StableDeref for Shared {}
// SAFETY: a clone refers to the same owner.
unsafe impl gimli::CloneStableDeref for Shared {}

/// A section of `elf`, which was parsed from `file`. It is empty if there is none.
pub fn section(elf: &Elf, file: &Bytes, name: &str) -> Reader {
    let reader = |bytes| Reader::new(Shared(bytes), LittleEndian);
    let found = elf.section_by_name(name).and_then(|section| Some((section.uncompressed_data().ok()?, section)));
    match found.map(|(data, section)| (data, section.file_range())) {
        Some((Cow::Owned(expanded), _)) => reader(Bytes::new(expanded)),
        Some((data, Some((start, _)))) => reader(file.clone()).range(start as usize..start as usize + data.len()),
        _ => reader(Bytes::new([])),
    }
}

fn text(reader: Reader) -> Option<String> {
    reader.to_string_lossy().ok().map(Cow::into_owned)
}

/// The debugging information of one file.
pub struct Dwarf {
    sections: gimli::Dwarf<Reader>,
    units: Vec<Unit>,
    unit_ranges: Ranges<usize>,
}

/// What came from one source file.
struct Unit {
    parsed: gimli::Unit<Reader>,
    name: Rc<str>,
    is_library: bool,
    lines: OnceCell<lines::Table>,
    index: OnceCell<index::Index>,
}

impl Dwarf {
    pub fn parse(elf: &Elf, file: &Bytes) -> Option<Rc<Dwarf>> {
        let mut sections = gimli::Dwarf::load(|id| Ok::<_, ()>(section(elf, file, id.name()))).ok()?;
        sections.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
        let headers = sections.units().map_while(Result::ok);
        let units = Vec::from_iter(headers.filter_map(|header| sections.unit(header).ok()).map(|parsed| {
            let [name, folder] = [&parsed.name, &parsed.comp_dir].map(|part| part.clone().and_then(text));
            let name = name.unwrap_or_default();
            let is_library = library::is_library_unit(&folder.unwrap_or_default(), &name);
            Unit { parsed, name: name.into(), is_library, lines: OnceCell::new(), index: OnceCell::new() }
        }));
        let unit_ranges = Ranges::from_iter(units.iter().enumerate().flat_map(|(number, unit)| {
            live_ranges(sections.unit_ranges(&unit.parsed)).into_iter().map(move |range| (range, number))
        }));
        (!units.is_empty()).then(|| Rc::new(Dwarf { sections, units, unit_ranges }))
    }

    /// Whether any of the user's own code is described.
    pub fn describes_users_code(&self) -> bool {
        self.users_units().next().is_some()
    }

    /// The source file that was compiled to the code at `address`.
    pub fn unit_name(&self, address: u64) -> Option<Rc<str>> {
        Some(self.units[*self.unit_ranges.get(address)?].name.clone())
    }

    /// Whether the code at `address` came with the toolchain, if it is described at all.
    pub fn is_library_code(&self, address: u64) -> Option<bool> {
        Some(self.units[*self.unit_ranges.get(address)?].is_library)
    }

    fn users_units(&self) -> impl Iterator<Item = usize> {
        (0..self.units.len()).filter(|&unit| !self.units[unit].is_library)
    }
}

/// Linkers leave the description of discarded code in place, with an address of 0, 1 or nearly 2⁶⁴.
fn is_live(address: u64) -> bool {
    (2..1 << 63).contains(&address)
}

fn live_ranges(ranges: gimli::Result<gimli::RangeIter<Reader>>) -> Vec<Range<u64>> {
    let Ok(mut ranges) = ranges else { return Vec::new() };
    let all = std::iter::from_fn(|| ranges.next().ok()?).map(|range| range.begin..range.end);
    all.filter(|range| is_live(range.start) && !range.is_empty()).collect()
}
