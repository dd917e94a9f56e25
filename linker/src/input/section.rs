//! Input sections: the runs of code or data that the linker moves around as units.

use std::io::Read;

use object::read::elf::SectionHeader as _;
use object::{LittleEndian as LE, elf, pod};

use super::object::ObjectFile;
use super::{Defect, Rela};
use crate::options::MAX_ALIGNMENT;
use crate::program::ObjectId;

/// Marks data that code reaches with 64-bit addresses, so that it may lie more than 2 GiB away.
pub const SHF_LARGE: elf::SectionFlags = elf::SectionFlags(0x1000_0000);

#[derive(Clone, Copy, Default)]
pub struct Section<'a> {
    /// Empty for a section of zeros, such as `.bss`.
    pub data: &'a [u8],
    /// The holes in `data` that need an address.
    pub relocations: &'a [Rela],
    pub size: u64,
    pub flags: elf::SectionFlags,
    pub alignment: u32,
    pub object: ObjectId,
    /// The index of its header in its object, or 0 for the room that the linker makes for a common symbol.
    pub index: u32,
    pub family: Family,
    pub is_zeros: bool,
}

/// What a section's name says about it: `.text.foo` is of the `.text` family, and so on. Names are long and many, so
/// each is looked at only once.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Family {
    /// Not a section at all.
    #[default]
    Unused,
    UnlikelyText,
    ExitText,
    StartupText,
    HotText,
    Text,
    Rodata,
    DataRelRo,
    Data,
    Bss,
    ExceptTable,
    EhFrame,
    PreinitArray,
    InitArray,
    FiniArray,
    /// A list of functions in the form that came before `.init_array`.
    Ctors,
    Dtors,
    ThreadData,
    ThreadZeros,
    LargeRodata,
    LargeData,
    LargeBss,
    /// A section that keeps its own name.
    Other,
}

impl Family {
    /// `name` may run on past its terminating zero.
    #[inline]
    fn of_loaded(name: &[u8]) -> Self {
        let is = |family: &str| matches!(name.strip_prefix(family.as_bytes()), Some([0 | b'.', ..]));
        match name.get(1) {
            Some(b't') if is(".text.unlikely") => Self::UnlikelyText,
            Some(b't') if is(".text.exit") => Self::ExitText,
            Some(b't') if is(".text.startup") => Self::StartupText,
            Some(b't') if is(".text.hot") => Self::HotText,
            Some(b't') if is(".text") => Self::Text,
            _ if is(".rodata") => Self::Rodata,
            _ if is(".data.rel.ro") => Self::DataRelRo,
            _ if is(".data") => Self::Data,
            _ if is(".bss") => Self::Bss,
            _ if is(".gcc_except_table") => Self::ExceptTable,
            _ if name.starts_with(b".eh_frame\0") => Self::EhFrame,
            _ if is(".preinit_array") => Self::PreinitArray,
            _ if is(".init_array") => Self::InitArray,
            _ if is(".fini_array") => Self::FiniArray,
            _ if is(".ctors") => Self::Ctors,
            _ if is(".dtors") => Self::Dtors,
            _ if is(".lrodata") => Self::LargeRodata,
            _ if is(".ldata") => Self::LargeData,
            _ if is(".lbss") => Self::LargeBss,
            _ => Self::Other,
        }
    }

    /// The output section that the family's members join.
    pub fn output_name(self) -> Option<&'static [u8]> {
        Some(match self {
            Self::UnlikelyText | Self::ExitText | Self::StartupText | Self::HotText | Self::Text => b".text",
            Self::Rodata => b".rodata",
            Self::DataRelRo => b".data.rel.ro",
            Self::Data => b".data",
            Self::Bss => b".bss",
            Self::ExceptTable => b".gcc_except_table",
            Self::EhFrame => b".eh_frame",
            Self::PreinitArray => b".preinit_array",
            Self::InitArray | Self::Ctors => b".init_array",
            Self::FiniArray | Self::Dtors => b".fini_array",
            Self::ThreadData => b".tdata",
            Self::ThreadZeros => b".tbss",
            Self::LargeRodata => b".lrodata",
            Self::LargeData => b".ldata",
            Self::LargeBss => b".lbss",
            Self::Unused | Self::Other => return None,
        })
    }
}

/// New contents for a section.
pub struct Replacement {
    pub data: Vec<u8>,
    pub relocations: Vec<Rela>,
    pub alignment: u32,
}

impl<'a> Section<'a> {
    /// Reads all but the relocations, which have a header of their own.
    #[inline]
    pub fn parse(file: &ObjectFile<'a>, object: ObjectId, index: usize) -> Result<Self, Defect> {
        let header = &file.headers[index];
        let name = file.section_names.get(header.sh_name(LE) as usize..);
        let name = name.ok_or(Defect::Corrupt("a section's name is out of bounds"))?;
        let (flags, is_zeros) = (header.sh_flags(LE), header.sh_type(LE) == elf::SHT_NOBITS);
        Ok(Self {
            data: header.data(LE, file.bytes)?,
            relocations: &[],
            size: header.sh_size(LE),
            flags,
            alignment: checked_alignment(header.sh_addralign(LE))?,
            object,
            index: index as u32,
            family: match (flags.contains(elf::SHF_ALLOC), flags.contains(elf::SHF_TLS), is_zeros) {
                (false, ..) => Family::Other,
                (true, true, true) => Family::ThreadZeros,
                (true, true, false) => Family::ThreadData,
                (true, false, _) => Family::of_loaded(name),
            },
            is_zeros,
        })
    }

    /// Whether the section is in memory when the program runs, unlike debugging information.
    pub fn is_loaded(&self) -> bool {
        self.flags.contains(elf::SHF_ALLOC)
    }

    pub fn is_writable(&self) -> bool {
        self.flags.contains(elf::SHF_WRITE)
    }

    pub fn is_code(&self) -> bool {
        self.flags.contains(elf::SHF_EXECINSTR)
    }

    /// A list of pointers, back to front.
    pub fn reversed(&self) -> Replacement {
        let (mut data, mut relocations) = (self.data.to_vec(), self.relocations.to_vec());
        data.as_chunks_mut::<8>().0.reverse();
        for relocation in &mut relocations {
            relocation.r_offset.set(LE, self.size.wrapping_sub(8).wrapping_sub(relocation.r_offset.get(LE)));
        }
        Replacement { data, relocations, alignment: self.alignment }
    }

    pub fn decompressed(&self) -> Result<Replacement, Defect> {
        let (header, packed) = pod::from_bytes::<elf::CompressionHeader64<LE>>(self.data)
            .map_err(|()| Defect::Corrupt("a compressed section has no header"))?;
        Ok(Replacement {
            data: decompress(header.ch_type.get(LE), packed, header.ch_size.get(LE))?,
            relocations: self.relocations.to_vec(),
            alignment: checked_alignment(header.ch_addralign.get(LE))?,
        })
    }

    pub fn replace(&mut self, new: &'a Replacement) {
        (self.data, self.relocations, self.alignment) = (&new.data, &new.relocations, new.alignment);
        self.size = new.data.len() as u64;
        self.flags.remove(elf::SHF_COMPRESSED);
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
