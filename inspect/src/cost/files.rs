//! The figures that can be read from a file without running it.

use object::read::elf::{Dyn, Rela, SectionHeader};
use object::{Object, ObjectSection, elf};

use crate::program::ElfFile;

/// The sections that take up room in the file, with their sizes. Those for debuggers count as one.
pub fn sections(file: &ElfFile) -> Vec<(String, u64)> {
    let mut sizes: Vec<(String, u64)> = Vec::new();
    for section in file.elf().sections() {
        let name = String::from_utf8_lossy(section.name_bytes().unwrap_or_default());
        let name = if name.starts_with(".debug_") { ".debug_*" } else { &name };
        match (section.file_range(), sizes.iter_mut().find(|(known, _)| known == name)) {
            (None | Some((_, 0)), _) => {}
            (Some((_, size)), Some((_, sum))) => *sum += size,
            (Some((_, size)), None) => sizes.push((name.into(), size)),
        }
    }
    let rest = (file.bytes.len() as u64).saturating_sub(sizes.iter().map(|(_, size)| size).sum());
    sizes.push(("(headers and padding)".into(), rest));
    sizes
}

/// How many relocations are applied when the file is loaded. A lazily bound function's is not.
pub fn relocations(file: &ElfFile) -> u64 {
    let (elf, data) = (file.elf(), &*file.bytes);
    let endian = elf.endian();
    let dynamic = elf.elf_section_table().dynamic(endian, data).ok().flatten().map_or(&[][..], |(entries, _)| entries);
    let binds_now = dynamic.iter().any(|entry| match entry.d_tag(endian) {
        elf::DT_FLAGS => entry.d_val(endian) & elf::DF_BIND_NOW.0 != 0,
        elf::DT_FLAGS_1 => entry.d_val(endian) & elf::DF_1_NOW.0 != 0,
        tag => tag == elf::DT_BIND_NOW,
    });
    let loaded = elf.elf_section_table().iter().filter(|section| section.sh_flags(endian).contains(elf::SHF_ALLOC));
    let counts = loaded.map(|section| {
        let entries = section.rela(endian, data).ok().flatten().map_or(&[][..], |(entries, _)| entries);
        let is_applied = |entry: &&elf::Rela64<_>| match Rela::r_type(*entry, endian, false) {
            elf::R_X86_64_JUMP_SLOT => binds_now,
            kind => kind != elf::R_X86_64_NONE,
        };
        entries.iter().filter(is_applied).count() + section.relr(endian, data).ok().flatten().map_or(0, Iterator::count)
    });
    counts.sum::<usize>() as u64
}
