//! Gathers the input sections, and what the linker makes itself, into output sections.

use foldhash::HashMap;
use object::read::elf::SectionHeader as _;
use object::{LittleEndian as LE, elf};

use super::Table;
use super::generated::Form;
use super::order::{Positions, output_name};
use crate::input::Origin;
use crate::input::section::{Family, SHF_LARGE};
use crate::passes::Contents;
use crate::program::{Program, SectionId};
use crate::script::Step;

#[derive(Default)]
pub struct OutputSection<'a> {
    pub name: &'a [u8],
    pub form: Form,
    pub chunks: Vec<Chunk>,
    /// The table that it was made for.
    pub table: Option<Table>,
    pub size: u64,
    pub address: u64,
    /// Where a boot loader puts it, which a script can make differ from where it runs.
    pub load_address: u64,
    pub file_offset: u64,
    /// The number of its section header. An empty section has none, and borrows the number of a neighbour.
    pub header: u32,
    /// Where its name is in `.shstrtab`.
    pub name_offset: u32,
    /// What [`Content::Prepared`] stands for.
    pub prepared: Vec<u8>,
}

/// A part of an output section that can be written independently of all the others.
#[derive(Clone, Copy)]
pub struct Chunk {
    pub content: Content,
    pub size: u64,
    /// Where it starts in its output section.
    pub offset: u64,
    pub alignment: u32,
    /// Chunks are sorted by this. Under a script it is the number of the rule that took the chunk.
    pub position: u32,
}

#[derive(Clone, Copy)]
pub enum Content {
    Section(SectionId),
    /// With its index in `Merged::sections`.
    Merged(SectionId, u32),
    /// One part of a table.
    Table(Table, u32),
    /// A number from a script.
    Data(u64),
    /// An index into `Layout::fills`.
    Fill(u32),
    Prepared,
}

impl Content {
    pub fn input(self) -> Option<SectionId> {
        let (Self::Section(id) | Self::Merged(id, _)) = self else { return None };
        Some(id)
    }
}

impl Chunk {
    pub fn new(content: Content, size: u64) -> Self {
        Self { content, size, offset: 0, alignment: 1, position: u32::MAX }
    }
}

impl OutputSection<'_> {
    pub fn is_loaded(&self) -> bool {
        self.form.flags.contains(elf::SHF_ALLOC)
    }

    pub fn is_code(&self) -> bool {
        self.form.flags.contains(elf::SHF_EXECINSTR)
    }

    pub fn is_zeros(&self) -> bool {
        self.form.kind == elf::SHT_NOBITS
    }

    pub fn is_thread_local(&self) -> bool {
        self.form.flags.contains(elf::SHF_TLS)
    }

    /// Whether it has a section header.
    pub fn is_listed(&self) -> bool {
        self.size > 0 && self.form.kind != elf::SHT_NULL
    }

    pub fn file_size(&self) -> u64 {
        if self.is_zeros() { 0 } else { self.size }
    }

    /// `.tbss` takes room in each thread's block, but none here.
    pub fn memory_size(&self) -> u64 {
        if !self.is_loaded() || (self.is_zeros() && self.is_thread_local()) { 0 } else { self.size }
    }

    pub fn end(&self) -> u64 {
        self.address + self.size
    }

    /// Makes it consist of one chunk.
    pub fn hold(&mut self, content: Content, size: u64) {
        (self.chunks, self.size) = (vec![Chunk::new(content, size)], size);
    }

    /// Takes on the permissions and form of one more input.
    #[inline]
    fn absorb(&mut self, form: Form) {
        let merging = elf::SHF_MERGE | elf::SHF_STRINGS;
        let permissions = elf::SHF_ALLOC | elf::SHF_WRITE | elf::SHF_EXECINSTR | elf::SHF_TLS | SHF_LARGE;
        let own = &mut self.form;
        if self.chunks.is_empty() {
            *own = Form { flags: form.flags & merging, ..form };
        }
        if own.kind != form.kind {
            own.kind = elf::SHT_PROGBITS;
        }
        if (own.flags & merging, own.entry_size) != (form.flags & merging, form.entry_size) {
            (own.flags, own.entry_size) = (own.flags & permissions, 0);
        }
        own.flags |= form.flags & permissions;
        own.alignment = own.alignment.max(form.alignment);
    }
}

#[inline]
fn form_of(program: &Program, id: SectionId) -> Form {
    let section = &program[id];
    let kind = match section.family {
        Family::PreinitArray => elf::SHT_PREINIT_ARRAY,
        Family::InitArray | Family::Ctors => elf::SHT_INIT_ARRAY,
        Family::FiniArray | Family::Dtors => elf::SHT_FINI_ARRAY,
        // Linux supplies zeros only for writable memory. Read-only ones have to be in the file.
        _ if section.is_zeros && section.is_writable() => elf::SHT_NOBITS,
        Family::Other if program.section_header(id).sh_type(LE) == elf::SHT_NOTE => elf::SHT_NOTE,
        _ => elf::SHT_PROGBITS,
    };
    // Of the sections that the families make, none is worth marking as mergeable.
    let (flags, entry_size) = match section.family {
        Family::Other => (section.flags, program.entry_size(id)),
        _ => (section.flags.without(elf::SHF_MERGE | elf::SHF_STRINGS), 0),
    };
    Form { kind, flags, alignment: section.alignment, entry_size }
}

struct Gatherer<'a> {
    contents: &'a Contents<'a>,
    outputs: Vec<OutputSection<'a>>,
    by_name: HashMap<(&'a [u8], bool), usize>,
    /// The output section of each rule of the script.
    by_rule: Vec<usize>,
}

/// The output sections: the headers, then those of the script, then the rest in order of appearance.
pub fn gather<'a>(contents: &'a Contents<'a>) -> Vec<OutputSection<'a>> {
    let script = &contents.program.options.script;
    let by_rule = vec![0; script.rules.len()];
    let mut gatherer = Gatherer { contents, outputs: Vec::new(), by_name: HashMap::default(), by_rule };
    gatherer.add_table(Table::FileHeaders, None);
    for output in &script.outputs {
        let index = gatherer.add_output(&output.name, None);
        for is_loaded in [false, true] {
            gatherer.by_name.entry((&output.name, is_loaded)).or_insert(index);
        }
        for step in &output.body {
            if let Step::Rule(rule) = *step {
                gatherer.by_rule[rule] = index;
            }
        }
    }
    let positions = Positions::new(contents.program);
    gatherer.add_inputs(&positions);
    for table in Table::AMONG_INPUTS {
        // GNU ld's names, which scripts use.
        let name: &[u8] = match table {
            Table::StubRelocations if contents.dynamic.is_none() => b".rela.iplt",
            Table::Copies => b".dynbss",
            _ => table.describe().0,
        };
        match script.rule_for(Origin::default(), name) {
            Some(rule) if !script.rules[rule as usize].discards => gatherer.add_table(table, Some(rule)),
            Some(_) if table.is_dispensable() => {}
            _ => gatherer.add_table(table, None),
        }
    }
    // Section numbers that do not fit in a symbol's 16 bits go into a table of their own.
    let needs_wide_indices = gatherer.outputs.len() + 4 >= usize::from(elf::SHN_LORESERVE);
    for table in [Table::Symbols, Table::WideIndices, Table::SymbolNames, Table::SectionNames, Table::SectionHeaders] {
        if table != Table::WideIndices || needs_wide_indices {
            gatherer.add_table(table, None);
        }
    }
    for output in &mut gatherer.outputs {
        positions.sort(contents.program, &mut output.chunks);
    }
    gatherer.outputs
}

impl<'a> Gatherer<'a> {
    fn add_output(&mut self, name: &'a [u8], table: Option<Table>) -> usize {
        let form = Form { alignment: 1, ..Form::default() };
        self.outputs.push(OutputSection { name, table, form, ..OutputSection::default() });
        self.outputs.len() - 1
    }

    fn output_called(&mut self, name: &'a [u8], flags: elf::SectionFlags) -> usize {
        let key = (name, flags.contains(elf::SHF_ALLOC));
        self.by_name.get(&key).copied().unwrap_or_else(|| {
            let index = self.add_output(name, None);
            self.by_name.insert(key, index);
            index
        })
    }

    fn add_inputs(&mut self, positions: &Positions) {
        let Contents { program, live, merged, claims, .. } = self.contents;
        let mut by_family = [None; Family::Other as usize];
        let mut merged_sections = (0..).zip(&merged.sections).peekable();
        for id in program.section_ids().filter(|&id| live[id] && program[id].family != Family::EhFrame) {
            let section = &program[id];
            let chunk = match merged_sections.next_if(|(_, merged)| merged.id == id) {
                Some((number, merged)) => Chunk::new(Content::Merged(id, number), merged.size),
                None => Chunk::new(Content::Section(id), section.size),
            };
            let mut by_name = || self.output_called(output_name(program, id), section.flags);
            let (output, position) = match (claims.number(id), by_family.get_mut(section.family as usize)) {
                (Some(rule), _) => (self.by_rule[rule as usize], rule),
                (None, Some(known)) => (*known.get_or_insert_with(by_name), positions.of(program, id)),
                (None, None) => (by_name(), positions.of(program, id)),
            };
            let output = &mut self.outputs[output];
            output.absorb(form_of(program, id));
            output.chunks.push(Chunk { alignment: section.alignment, position, ..chunk });
        }
    }

    fn add_table(&mut self, table: Table, rule: Option<u32>) {
        let (name, mut form) = table.describe();
        let parts = table.parts(self.contents);
        if let Table::Copies | Table::ReadOnlyCopies = table {
            form.alignment = self.contents.tables.copy_areas[usize::from(table != Table::Copies)].1 as u32;
        }
        let output = match rule {
            _ if parts.is_empty() => return,
            Some(rule) => self.by_rule[rule as usize],
            None if table.joins_inputs() => self.output_called(name, form.flags),
            None => self.add_output(name, Some(table)),
        };
        let output = &mut self.outputs[output];
        if parts != [0] || output.chunks.is_empty() {
            output.absorb(form);
        }
        output.chunks.extend((0..).zip(parts).map(|(part, size)| Chunk {
            alignment: if part == 0 && size > 0 { form.alignment } else { 1 },
            position: rule.unwrap_or(u32::MAX),
            ..Chunk::new(Content::Table(table, part), size)
        }));
    }
}
