//! Input sections: the runs of code or data that the linker moves around as units.

use std::borrow::Cow;
use std::io::Read;

use object::read::elf::SectionHeader as _;
use object::{LittleEndian as LE, elf, pod};

use super::{Defect, Rela, SectionHeader};
use crate::options::MAX_ALIGNMENT;
use crate::program::ObjectId;

/// Marks data that code reaches with 64-bit addresses, so that it may lie more than 2 GiB away.
pub const SHF_LARGE: elf::SectionFlags = elf::SectionFlags(0x1000_0000);

pub struct Section<'a> {
    pub name: &'a [u8],
    /// Empty for a section of zeros, such as `.bss`.
    pub data: Cow<'a, [u8]>,
    /// The holes in `data` that need an address.
    pub relocations: Cow<'a, [Rela]>,
    pub size: u64,
    pub kind: elf::SectionType,
    pub flags: elf::SectionFlags,
    pub alignment: u32,
    /// The size of a constant, or of a character, in a section whose duplicates may be merged.
    pub entry_size: u32,
    pub object: ObjectId,
}

impl<'a> Section<'a> {
    pub fn parse(header: &SectionHeader, name: &'a [u8], file: &'a [u8]) -> Result<Self, Defect> {
        let mut data = Cow::Borrowed(header.data(LE, file)?);
        let (mut size, mut alignment) = (header.sh_size(LE), header.sh_addralign(LE));
        if header.sh_flags(LE).contains(elf::SHF_COMPRESSED) {
            let (compression, packed) = pod::from_bytes::<elf::CompressionHeader64<LE>>(header.data(LE, file)?)
                .map_err(|()| Defect::Corrupt("a compressed section has no header"))?;
            (size, alignment) = (compression.ch_size.get(LE), compression.ch_addralign.get(LE));
            data = Cow::Owned(decompress(compression.ch_type.get(LE), packed, size)?);
        }
        Ok(Self {
            name,
            data,
            relocations: Cow::Borrowed(&[]),
            size,
            kind: header.sh_type(LE),
            flags: header.sh_flags(LE),
            alignment: checked_alignment(alignment)?,
            entry_size: header.sh_entsize(LE).try_into().unwrap_or(0),
            object: ObjectId::default(),
        })
    }

    /// Whether the section is in memory when the program runs, unlike debugging information.
    pub fn is_loaded(&self) -> bool {
        self.flags.contains(elf::SHF_ALLOC)
    }

    pub fn is_eh_frame(&self) -> bool {
        self.name == b".eh_frame" && self.is_loaded()
    }

    /// Whether the section is called `family`, or `family.SOMETHING`.
    pub fn is_in(&self, family: &str) -> bool {
        matches!(self.name.strip_prefix(family.as_bytes()), Some([] | [b'.', ..]))
    }

    /// Whether this is a list of functions in the form that came before `.init_array` and `.fini_array`.
    /// A list without relocations is only an end marker.
    pub fn is_old_constructor_list(&self) -> bool {
        (self.is_in(".ctors") || self.is_in(".dtors")) && !self.relocations.is_empty()
    }

    /// Turns a list of pointers back to front.
    pub fn reverse_pointers(&mut self) {
        self.data.to_mut().as_chunks_mut::<8>().0.reverse();
        for relocation in self.relocations.to_mut() {
            relocation.r_offset.set(LE, self.size.wrapping_sub(8).wrapping_sub(relocation.r_offset.get(LE)));
        }
    }
}

pub fn checked_alignment(alignment: u64) -> Result<u32, Defect> {
    match alignment.max(1) {
        alignment if !alignment.is_power_of_two() => Err(Defect::Corrupt("an alignment is not a power of two")),
        alignment if alignment > MAX_ALIGNMENT => Err(Defect::Unsupported("an alignment above 256 MiB")),
        alignment => Ok(alignment as u32),
    }
}

/// The buffer grows with the data, so a false `size` allocates nothing.
fn decompress(format: elf::CompressionType, packed: &[u8], size: u64) -> Result<Vec<u8>, Defect> {
    let data = match format {
        elf::ELFCOMPRESS_ZLIB => miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(packed, size as usize).ok(),
        elf::ELFCOMPRESS_ZSTD => unpack_zstd(packed, size),
        _ => return Err(Defect::Unsupported("an unknown kind of compression")),
    };
    data.filter(|data| data.len() as u64 == size).ok_or(Defect::Corrupt("a compressed section does not unpack"))
}

fn unpack_zstd(mut packed: &[u8], size: u64) -> Option<Vec<u8>> {
    let mut data = Vec::new();
    while (data.len() as u64) < size {
        let frame = ruzstd::decoding::StreamingDecoder::new(&mut packed).ok()?;
        frame.take(size - data.len() as u64).read_to_end(&mut data).ok()?;
    }
    Some(data)
}
