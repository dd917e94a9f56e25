//! Gathers the input sections, and what the linker makes itself, into output sections.

use foldhash::HashMap;
use object::elf;

use super::order::{Rank, output_name, position_within, rank};
use super::{SLOT_SIZE, STUB_SIZE};
use crate::error::Error;
use crate::input::section::{SHF_LARGE, Section};
use crate::input::{Rela, Sym};
use crate::options::Strip;
use crate::passes::Contents;
use crate::program::SectionId;
use crate::write::generated;

/// A program's half of the x86-64 address space. Sizes below this can be added without overflow.
pub const ADDRESS_LIMIT: u64 = 1 << 47;

pub struct OutputSection<'a> {
    pub name: &'a [u8],
    pub kind: elf::SectionType,
    pub flags: elf::SectionFlags,
    pub entry_size: u64,
    pub alignment: u64,
    pub chunks: Vec<Chunk>,
    /// Whether the linker made it, as opposed to gathering it from the inputs.
    pub is_generated: bool,
    pub size: u64,
    pub address: u64,
    pub file_offset: u64,
    /// The number of its section header. An empty section has none, and borrows the number of a neighbour.
    pub header: u16,
    /// Where its name is in `.shstrtab`.
    pub name_offset: u32,
}

/// A part of an output section that can be written independently of all the others.
pub struct Chunk {
    pub content: Content,
    pub size: u64,
    alignment: u32,
    position: u32,
    /// Where it starts in its output section.
    pub offset: u64,
}

pub enum Content {
    Section(SectionId),
    /// An index into `Merged::pools`.
    Pool(usize),
    /// An index into `Frames::runs`.
    Frames(usize),
    FrameIndex,
    Got,
    Plt,
    StartUpRelocations,
    Dynamic,
    /// An index into `Symtab::blocks`.
    Symbols(usize),
    SymbolNames(usize),
    Bytes(Box<[u8]>),
}

impl Chunk {
    fn new(content: Content, size: u64) -> Self {
        Self { content, size, alignment: 1, position: 0, offset: 0 }
    }

    fn bytes(bytes: &[u8]) -> Self {
        Self::new(Content::Bytes(bytes.into()), bytes.len() as u64)
    }
}

impl<'a> OutputSection<'a> {
    fn new(name: &'a [u8], kind: elf::SectionType, flags: elf::SectionFlags) -> Self {
        Self {
            name,
            kind,
            flags,
            entry_size: 0,
            alignment: 1,
            chunks: Vec::new(),
            is_generated: false,
            size: 0,
            address: 0,
            file_offset: 0,
            header: 0,
            name_offset: 0,
        }
    }

    pub fn is_loaded(&self) -> bool {
        self.flags.contains(elf::SHF_ALLOC)
    }

    pub fn file_size(&self) -> u64 {
        if self.kind == elf::SHT_NOBITS { 0 } else { self.size }
    }

    /// Takes on the permissions and form of one more input.
    fn absorb(&mut self, section: &Section) {
        let form = elf::SHF_MERGE | elf::SHF_STRINGS;
        let permissions = elf::SHF_ALLOC | elf::SHF_WRITE | elf::SHF_EXECINSTR | elf::SHF_TLS | SHF_LARGE;
        let kind = match (self.name, section.kind) {
            (b".preinit_array", _) => elf::SHT_PREINIT_ARRAY,
            (b".init_array", _) => elf::SHT_INIT_ARRAY,
            (b".fini_array", _) => elf::SHT_FINI_ARRAY,
            // Linux supplies zeros only for writable memory. Read-only ones have to be in the file.
            (_, elf::SHT_NOBITS) if section.flags.contains(elf::SHF_WRITE) => elf::SHT_NOBITS,
            (_, elf::SHT_NOTE) => elf::SHT_NOTE,
            _ => elf::SHT_PROGBITS,
        };
        if self.chunks.is_empty() {
            (self.kind, self.flags, self.entry_size) = (kind, section.flags & form, section.entry_size.into());
        }
        if self.kind != kind {
            self.kind = elf::SHT_PROGBITS;
        }
        if (self.flags & form, self.entry_size) != (section.flags & form, section.entry_size.into()) {
            (self.flags, self.entry_size) = (self.flags & permissions, 0);
        }
        self.flags |= section.flags & permissions;
    }

    /// Puts the chunks one after another.
    fn pack(&mut self) -> Result<(), Error> {
        if !self.chunks.is_sorted_by_key(|chunk| chunk.position) {
            self.chunks.sort_by_key(|chunk| chunk.position);
        }
        for chunk in &mut self.chunks {
            self.alignment = self.alignment.max(chunk.alignment.into());
            chunk.offset = self.size.next_multiple_of(chunk.alignment.into());
            self.size = chunk.offset.saturating_add(chunk.size);
            if self.size > ADDRESS_LIMIT {
                return Err(Error::TooLarge("the address space"));
            }
        }
        Ok(())
    }
}

/// All the output sections, in order and with their sizes.
pub fn gather<'a>(contents: &Contents<'a>) -> Result<Vec<OutputSection<'a>>, Error> {
    let mut sections = from_inputs(contents);
    sections.extend(from_linker(contents));
    sections.iter_mut().try_for_each(OutputSection::pack)?;
    sections.sort_by_key(rank);

    // The thread-local variables are copied as one block, which must be as aligned as any of them.
    let is_tls = |section: &&mut OutputSection| (Rank::ThreadData..=Rank::ThreadZeros).contains(&rank(section));
    let mut tls: Vec<_> = sections.iter_mut().filter(is_tls).filter(|section| section.size > 0).collect();
    if let Some(alignment) = tls.iter().map(|section| section.alignment).max() {
        tls[0].alignment = alignment;
    }
    add_headers(&mut sections)?;
    Ok(sections)
}

fn from_inputs<'a>(contents: &Contents<'a>) -> Vec<OutputSection<'a>> {
    let Contents { program, live, merged, .. } = contents;
    let mut outputs = Vec::new();
    let mut by_name = HashMap::default();
    let mut merged_sections = merged.sections.iter().peekable();
    let mut pool_is_placed = vec![false; merged.pools.len()];
    for id in program.section_ids().filter(|&id| live[id] && !program[id].is_eh_frame()) {
        let section = &program[id];
        let chunk = match merged_sections.next_if(|merged| merged.id == id).map(|merged| merged.pool) {
            // A pool goes where its first section would have gone.
            Some(pool) if std::mem::replace(&mut pool_is_placed[pool], true) => continue,
            Some(pool) => Chunk::new(Content::Pool(pool), merged.pools[pool].size),
            None => Chunk::new(Content::Section(id), section.size),
        };
        let name = output_name(section);
        let index = *by_name.entry((name, section.flags & (elf::SHF_ALLOC | elf::SHF_TLS))).or_insert_with(|| {
            outputs.push(OutputSection::new(name, section.kind, section.flags));
            outputs.len() - 1
        });
        outputs[index].absorb(section);
        outputs[index].chunks.push(Chunk {
            alignment: section.alignment,
            position: position_within(name, section),
            ..chunk
        });
    }

    // Compilers sign their work in `.comment`, and so do linkers.
    let comment =
        outputs.iter().position(|output| output.name == b".comment" && !output.is_loaded()).unwrap_or_else(|| {
            outputs.push(OutputSection::new(b".comment", elf::SHT_PROGBITS, elf::SectionFlags(0)));
            outputs.len() - 1
        });
    outputs[comment].chunks.push(Chunk::bytes(concat!("mini64-ld ", env!("CARGO_PKG_VERSION"), "\0").as_bytes()));
    outputs
}

fn from_linker(contents: &Contents) -> Vec<OutputSection<'static>> {
    let Contents { options, frames, tables, symtab, .. } = contents;
    let (unloaded, read_only) = (elf::SectionFlags(0), elf::SHF_ALLOC);
    let (writable, code) = (read_only | elf::SHF_WRITE, read_only | elf::SHF_EXECINSTR);
    let (symbol_size, rela_size) = (size_of::<Sym>() as u64, size_of::<Rela>() as u64);
    let table = |content, entries: usize, entry_size: u64| vec![Chunk::new(content, entries as u64 * entry_size)];
    let null_symbol = || Chunk::bytes(&[0; size_of::<Sym>()]);

    let mut outputs = Vec::new();
    let mut add = |name: &'static str, kind, flags, alignment, entry_size, chunks| {
        let section = OutputSection::new(name.as_bytes(), kind, flags);
        outputs.push(OutputSection { alignment, entry_size, chunks, is_generated: true, ..section });
    };
    if let Some(id) = &options.build_id {
        add(".note.gnu.build-id", elf::SHT_NOTE, read_only, 4, 0, vec![Chunk::bytes(&generated::build_id_note(id))]);
    }
    if options.pie {
        let entry_size = size_of::<generated::Dyn>() as u64;
        let entries = table(Content::Dynamic, generated::DYNAMIC_ENTRIES, entry_size);
        add(".dynamic", elf::SHT_DYNAMIC, writable, 8, entry_size, entries);
        add(".dynsym", elf::SHT_DYNSYM, read_only, 8, symbol_size, vec![null_symbol()]);
        add(".dynstr", elf::SHT_STRTAB, read_only, 1, 0, vec![Chunk::bytes(&[0])]);
    }
    let relocations = table(Content::StartUpRelocations, tables.start_up.len(), rela_size);
    add(if options.pie { ".rela.dyn" } else { ".rela.plt" }, elf::SHT_RELA, read_only, 8, rela_size, relocations);
    add(".plt", elf::SHT_PROGBITS, code, STUB_SIZE, STUB_SIZE, table(Content::Plt, tables.plt.len(), STUB_SIZE));
    add(".got", elf::SHT_PROGBITS, writable, SLOT_SIZE, SLOT_SIZE, table(Content::Got, tables.got.len(), SLOT_SIZE));
    if !frames.runs.is_empty() {
        if options.eh_frame_hdr {
            let index = Chunk::new(Content::FrameIndex, generated::frame_index_size(frames));
            add(".eh_frame_hdr", elf::SHT_PROGBITS, read_only, 4, 0, vec![index]);
        }
        let runs = frames.runs.iter().enumerate().map(|(i, run)| Chunk::new(Content::Frames(i), run.span.len() as u64));
        let terminator = Chunk::bytes(&[0; 4]);
        add(".eh_frame", elf::SHT_PROGBITS, read_only, 8, 0, runs.chain([terminator]).collect());
    }
    if options.strip != Strip::All {
        let (mut symbols, mut names) = (vec![null_symbol()], vec![Chunk::bytes(&[0])]);
        for (index, block) in symtab.blocks.iter().enumerate() {
            symbols.push(Chunk::new(Content::Symbols(index), block.symbols.len() as u64 * symbol_size));
            names.push(Chunk::new(Content::SymbolNames(index), block.names_size as u64));
        }
        add(".symtab", elf::SHT_SYMTAB, unloaded, 8, symbol_size, symbols);
        add(".strtab", elf::SHT_STRTAB, unloaded, 1, 0, names);
    }
    outputs
}

/// Numbers the sections that are not empty, and appends the section that holds their names.
fn add_headers(sections: &mut Vec<OutputSection>) -> Result<(), Error> {
    const OWN_NAME: &[u8] = b".shstrtab";
    let mut names = [b"\0", OWN_NAME, b"\0"].concat();
    let mut count = 0;
    for section in sections.iter_mut() {
        if section.size > 0 {
            count += 1;
            section.name_offset = names.len() as u32;
            names.extend(section.name.iter().chain(&[0]));
        }
        if count + 2 >= elf::SHN_LORESERVE {
            return Err(Error::TooLarge("the 65,279 output sections that an executable can have"));
        }
        section.header = count.max(1);
    }
    let table = OutputSection::new(OWN_NAME, elf::SHT_STRTAB, elf::SectionFlags(0));
    let (size, chunks) = (names.len() as u64, vec![Chunk::bytes(&names)]);
    sections.push(OutputSection { size, chunks, is_generated: true, header: count + 1, name_offset: 1, ..table });
    Ok(())
}
