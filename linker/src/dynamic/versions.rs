//! Symbol versions, which let a library change a function and keep the old one for old programs.
//!
//! Each dynamic symbol has a number in `.gnu.version`. It stands for a version that the output defines, listed in
//! `.gnu.version_d`, or for one that it needs from a library, listed in `.gnu.version_r`.

use object::{LittleEndian as LE, U16, U32, elf, pod};

use crate::error::Error;
use crate::name::{StringTable, default_for};
use crate::program::{GlobalId, LibraryId, Program, State};
use crate::script::matcher::VersionMatcher;

/// The number for a symbol without a version. Among the definitions, it is that of the output's own name.
const UNVERSIONED: u16 = elf::VER_NDX_GLOBAL.0;

#[derive(Default)]
pub struct Versions {
    pub of_symbols: Vec<u8>,
    pub defined: Vec<u8>,
    pub defined_count: u32,
    pub needed: Vec<u8>,
    pub needed_count: u32,
}

/// A version's name, and those of the versions that it builds on.
type Definition<'a> = (&'a [u8], &'a [Vec<u8>]);

impl Versions {
    /// `library_names` says where in `names` each library's name is.
    pub fn new(
        program: &Program,
        symbols: &[GlobalId],
        (names, library_names): (&mut StringTable, &[u32]),
    ) -> Result<Self, Error> {
        let definitions = definitions(program, symbols);
        let needs = needs(program, symbols);
        let first_need = UNVERSIONED as usize + 1 + definitions.len();
        if first_need + needs.len() >= usize::from(elf::VERSYM_HIDDEN.0) {
            return Err(Error::TooLarge("the table of symbol versions"));
        } else if definitions.is_empty() && needs.is_empty() {
            return Ok(Self::default());
        }
        let version_script = VersionMatcher::new(&program.options.script.versions);
        let defined = |position: usize| UNVERSIONED + 1 + position as u16;
        let number = |id: GlobalId| {
            if let Some((library, shared)) = program.shared_definition(id.into()) {
                return Some((first_need + needs.binary_search(&(library, shared.version?)).ok()?) as u16);
            } else if let Some(version) = own_version(program, id) {
                let hidden = if default_for(program[id].name).is_some() { 0 } else { elf::VERSYM_HIDDEN.0 };
                let position = definitions.iter().position(|&(name, _)| name == version);
                return Some(position.map_or(UNVERSIONED, defined) | hidden);
            } else if !program.symbol(id).is_exported {
                return None;
            }
            let position = version_script.find(program[id].name)?.version;
            (!program.options.script.versions[position].name.is_empty()).then(|| defined(position))
        };
        let numbers = [0].into_iter().chain(symbols.iter().map(|&id| number(id).unwrap_or(UNVERSIONED)));
        let mut versions = Self { of_symbols: numbers.flat_map(u16::to_le_bytes).collect(), ..Self::default() };
        if !definitions.is_empty() {
            let own_name = program.options.dynamic.soname.as_deref().unwrap_or(&program.options.output_name);
            versions.write_definitions(&[&[(own_name, &[][..])], &definitions[..]].concat(), names);
        }
        versions.write_needs(&needs, first_need as u16, names, library_names);
        Ok(versions)
    }

    fn write_definitions(&mut self, definitions: &[Definition], names: &mut StringTable) {
        const SIZES: (usize, usize) = (size_of::<elf::Verdef<LE>>(), size_of::<elf::Verdaux<LE>>());
        self.defined_count = definitions.len() as u32;
        for (number, &(name, parents)) in (1..).zip(definitions) {
            let count = 1 + parents.len();
            self.defined.extend(pod::bytes_of(&elf::Verdef {
                vd_version: U16::new(LE, elf::VER_DEF_CURRENT),
                vd_flags: U16::new(LE, if number == 1 { elf::VER_FLG_BASE } else { elf::VersionFlags(0) }),
                vd_ndx: U16::new(LE, elf::VersionIndex(number as u16)),
                vd_cnt: U16::new(LE, count as u16),
                vd_hash: U32::new(LE, elf::hash(name)),
                vd_aux: U32::new(LE, SIZES.0 as u32),
                vd_next: next(SIZES.0 + count * SIZES.1, number == definitions.len()),
            }));
            for (position, name) in (1..).zip([name].into_iter().chain(parents.iter().map(Vec::as_slice))) {
                let entry = elf::Verdaux {
                    vda_name: U32::new(LE, names.add(name)),
                    vda_next: next(SIZES.1, position == count),
                };
                self.defined.extend(pod::bytes_of(&entry));
            }
        }
    }

    fn write_needs(&mut self, needs: &[(LibraryId, &[u8])], first: u16, names: &mut StringTable, libraries: &[u32]) {
        const SIZES: (usize, usize) = (size_of::<elf::Verneed<LE>>(), size_of::<elf::Vernaux<LE>>());
        let mut written = 0;
        for of_library in needs.chunk_by(|a, b| a.0 == b.0) {
            self.needed_count += 1;
            self.needed.extend(pod::bytes_of(&elf::Verneed {
                vn_version: U16::new(LE, elf::VER_NEED_CURRENT),
                vn_cnt: U16::new(LE, of_library.len() as u16),
                vn_file: U32::new(LE, libraries[of_library[0].0.0 as usize]),
                vn_aux: U32::new(LE, SIZES.0 as u32),
                vn_next: next(SIZES.0 + of_library.len() * SIZES.1, written + of_library.len() == needs.len()),
            }));
            for (position, &(_, name)) in (1..).zip(of_library) {
                self.needed.extend(pod::bytes_of(&elf::Vernaux {
                    vna_hash: U32::new(LE, elf::hash(name)),
                    vna_flags: U16::new(LE, elf::VersionFlags(0)),
                    vna_other: U16::new(LE, elf::VersionIndex(first + written as u16)),
                    vna_name: U32::new(LE, names.add(name)),
                    vna_next: next(SIZES.1, position == of_library.len()),
                }));
                written += 1;
            }
        }
    }
}

/// The entries of these tables are chained by distances, and the last has 0.
fn next(distance: usize, is_last: bool) -> U32<LE> {
    U32::new(LE, if is_last { 0 } else { distance as u32 })
}

/// The version that a definition names for itself.
fn own_version<'a>(program: &Program<'a>, id: GlobalId) -> Option<&'a [u8]> {
    program[id].split_name().1.filter(|_| program[id].state > State::Shared)
}

/// The script's versions, and any others that an executable's symbols name.
fn definitions<'a>(program: &Program<'a>, symbols: &[GlobalId]) -> Vec<Definition<'a>> {
    let named = program.options.script.versions.iter().filter(|version| !version.name.is_empty());
    let mut definitions: Vec<Definition> = named.map(|version| (&version.name[..], &version.parents[..])).collect();
    for version in symbols.iter().filter_map(|&id| own_version(program, id)) {
        if !version.is_empty() && definitions.iter().all(|&(name, _)| name != version) {
            definitions.push((version, &[]));
        }
    }
    definitions
}

/// The versions that the output needs, sorted.
fn needs<'a>(program: &Program<'a>, symbols: &[GlobalId]) -> Vec<(LibraryId, &'a [u8])> {
    /// A glibc that cannot read packed relocations lacks this version, and so refuses the file instead of crashing.
    const PACKED: &[u8] = b"GLIBC_ABI_DT_RELR";
    let shared = symbols.iter().filter_map(|&id| program.shared_definition(id.into()));
    let mut needs: Vec<_> = shared.filter_map(|(library, symbol)| Some((library, symbol.version?))).collect();
    if program.options.dynamic.packs_relocations {
        let is_glibc = |(id, version): &&(LibraryId, &[u8])| {
            program[*id].soname.starts_with(b"libc.so.") && version.starts_with(b"GLIBC_2")
        };
        needs.extend(needs.iter().find(is_glibc).map(|&(glibc, _)| (glibc, PACKED)));
    }
    needs.sort_unstable();
    needs.dedup();
    needs
}
