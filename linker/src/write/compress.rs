//! `--compress-debug-sections`. The size of a compressed section is known only once it has been relocated, which is
//! why these come after everything that has an address.

use object::{LittleEndian as LE, U32, U64, elf, pod};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

use super::Writer;
use crate::diagnose;
use crate::error::Error;
use crate::layout::{Chunk, Content, Layout, OutputSection};
use crate::options::Compression;
use crate::workers::Workers;

pub fn debugging_information(layout: &mut Layout, workers: &Workers) -> Result<(), Error> {
    let Some(format) = layout.contents.program.options.compression else { return Ok(()) };
    let compressed = workers.map(&layout.sections, |section| {
        // A damaged input can claim any number of zeros, and they must not be made in memory.
        let real = |chunk: &Chunk| chunk.content.input().map_or(0, |id| layout.contents.program[id].data.len() as u64);
        let is_dense = || section.chunks.iter().map(real).sum::<u64>() >= section.size / 2;
        (suits(section) && is_dense())
            .then(|| Ok(compress(&contents(layout, section)?, section.form.alignment, format)))
            .transpose()
    });
    for (section, packed) in layout.sections.iter_mut().zip(compressed) {
        packed?.into_iter().for_each(|packed| store(section, packed));
    }
    layout.place_in_file()
}

pub fn suits(section: &OutputSection) -> bool {
    section.name.starts_with(b".debug") && !section.is_loaded() && section.form.kind == elf::SHT_PROGBITS
}

/// Replaces a section's contents with their compressed form, unless that is no smaller.
pub fn store(section: &mut OutputSection, packed: Vec<u8>) {
    if (packed.len() as u64) < section.size {
        section.hold(Content::Prepared, packed.len() as u64);
        (section.prepared, section.form.alignment) = (packed, 8);
        section.form.flags |= elf::SHF_COMPRESSED;
    }
}

fn contents(layout: &Layout, section: &OutputSection) -> Result<Vec<u8>, Error> {
    let (mut writer, mut bytes) = (Writer { layout, entry: 0, problems: Vec::new() }, Vec::new());
    for chunk in &section.chunks {
        bytes.resize(chunk.offset as usize, 0);
        writer.append(section, chunk, &mut bytes)?;
    }
    bytes.resize(section.size as usize, 0);
    diagnose::check(layout.contents.program, writer.problems).map(|()| bytes)
}

pub fn compress(bytes: &[u8], alignment: u32, format: Compression) -> Vec<u8> {
    const QUICK_ZLIB_LEVEL: u8 = 2;
    let (kind, packed) = match format {
        Compression::Zlib => {
            (elf::ELFCOMPRESS_ZLIB, miniz_oxide::deflate::compress_to_vec_zlib(bytes, QUICK_ZLIB_LEVEL))
        }
        Compression::Zstd => (elf::ELFCOMPRESS_ZSTD, compress_to_vec(bytes, CompressionLevel::Fastest)),
    };
    let header = elf::CompressionHeader64 {
        ch_type: U32::new(LE, kind),
        ch_reserved: U32::new(LE, 0),
        ch_size: U64::new(LE, bytes.len() as u64),
        ch_addralign: U64::new(LE, alignment.into()),
    };
    [pod::bytes_of(&header), &packed].concat()
}
