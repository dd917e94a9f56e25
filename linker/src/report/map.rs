//! The link map: which input each range of addresses came from. Its text has the form of GNU ld's.

use std::fmt;

use foldhash::HashMap;
use object::elf;

use crate::layout::{Chunk, Content, Layout, Table};
use crate::name::{demangled, printable};
use crate::program::{Place, SectionId};

const HEADING: &str = "Linker script and memory map";
/// The file of the parts that the linker makes itself.
const LINKER: &str = "<linker>";

/// Where everything went.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Map {
    /// The output sections that are not empty.
    pub sections: Vec<MapSection>,
}

/// An output section.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MapSection {
    /// Such as `.text`.
    pub name: String,
    /// Where it starts, before a position-independent output is moved.
    pub address: u64,
    /// In bytes.
    pub size: u64,
    /// Whether it is in memory when the program runs.
    pub is_loaded: bool,
    /// In order of address. Padding lies between them.
    pub parts: Vec<MapPart>,
}

/// An input section, in its place in the output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MapPart {
    /// Such as `.text.startup`.
    pub name: String,
    /// Where it starts.
    pub address: u64,
    /// In bytes, after repeated strings and unused unwinding records were dropped.
    pub size: u64,
    /// The object, `ARCHIVE(MEMBER)`, or `<linker>`.
    pub file: String,
    /// The functions and variables in it, demangled, in order of address.
    pub symbols: Vec<(u64, String)>,
}

impl Map {
    /// The parts of the sections that are in memory when the program runs.
    pub fn loaded_parts(&self) -> impl Iterator<Item = &MapPart> {
        self.sections.iter().filter(|section| section.is_loaded).flat_map(|section| &section.parts)
    }

    pub(crate) fn of(layout: &Layout) -> Self {
        let program = layout.contents.program;
        let mut symbols = symbols_by_section(layout);
        let mut sections = Vec::new();
        for section in layout.sections.iter().filter(|section| section.is_listed()) {
            let mut parts: Vec<MapPart> = Vec::new();
            for chunk in section.chunks.iter().filter(|chunk| chunk.size > 0) {
                let (address, size) = (section.address + chunk.offset, chunk.size);
                let (name, file, symbols) = match (input_of(layout, chunk), chunk.content, parts.last_mut()) {
                    (Some(id), ..) => {
                        let symbols = symbols.remove(&id).unwrap_or_default();
                        (program.section_name(id), program.section_origin(id).to_string(), symbols)
                    }
                    (_, Content::Table(_, 1..), Some(last)) if last.file == LINKER => {
                        last.size += size;
                        continue;
                    }
                    (_, Content::Table(table, _), _) => (table.describe().0, LINKER.into(), Vec::new()),
                    _ => (section.name, LINKER.into(), Vec::new()),
                };
                parts.push(MapPart { name: printable(name), address, size, file, symbols });
            }
            let (name, is_loaded) = (printable(section.name), section.is_loaded());
            sections.push(MapSection { name, address: section.address, size: section.size, is_loaded, parts });
        }
        sections.sort_by_key(|section| !section.is_loaded);
        Self { sections }
    }

    /// The part that holds an address of the running program.
    pub fn part_at(&self, address: u64) -> Option<&MapPart> {
        let mut candidates = self.sections.iter().filter(|section| section.is_loaded && section.name != ".tbss");
        let section = candidates.find(|section| address.wrapping_sub(section.address) < section.size)?;
        let part = section.parts[..section.parts.partition_point(|part| part.address <= address)].last()?;
        (address - part.address < part.size).then_some(part)
    }

    /// Reads the text of a map, whether mini64-ld or GNU ld wrote it. `None` if it is not one.
    pub fn parse(text: &str) -> Option<Self> {
        let mut lines = text.lines().skip_while(|line| line.trim_end() != HEADING);
        lines.next()?;
        let mut map = Self::default();
        // A long name has a line to itself.
        let mut pending = None;
        for line in lines.filter(|line| !line.ends_with("(size before relaxing)")) {
            let (is_part, name, rest) = match (line.strip_prefix(' '), pending.take()) {
                (Some(rest), Some((is_part, name))) if rest.starts_with(' ') => (is_part, name, rest),
                (indented, _) => {
                    let line = indented.unwrap_or(line);
                    let (name, rest) = line.split_once(' ').unwrap_or((line, ""));
                    (indented.is_some(), name, rest)
                }
            };
            match number(rest) {
                Some((address, rest)) => _ = map.add_line(name, is_part, address, rest),
                None if rest.trim().is_empty() && !name.is_empty() => pending = Some((is_part, name)),
                None => {}
            }
        }
        Some(map)
    }

    fn add_line(&mut self, name: &str, is_part: bool, address: u64, rest: &str) -> Option<()> {
        match (number(rest), name.to_owned()) {
            (Some((size @ 1.., _)), name) if !is_part => {
                let is_loaded = address != 0 || self.sections.is_empty();
                self.sections.push(MapSection { name, address, size, is_loaded, parts: Vec::new() });
            }
            (Some((size @ 1.., file)), name) if !name.is_empty() && name != "*fill*" => {
                let part = MapPart { name, address, size, file: file.trim().into(), symbols: Vec::new() };
                self.sections.last_mut()?.parts.push(part);
            }
            (None, name) if name.is_empty() && !rest.contains(" = ") => {
                self.sections.last_mut()?.parts.last_mut()?.symbols.push((address, rest.trim().into()));
            }
            _ => {}
        }
        Some(())
    }
}

/// A hexadecimal number at the start of `text`, and what follows it.
fn number(text: &str) -> Option<(u64, &str)> {
    let text = text.trim().strip_prefix("0x")?;
    let (digits, rest) = text.split_once(' ').unwrap_or((text, ""));
    Some((u64::from_str_radix(digits, 16).ok()?, rest))
}

pub fn input_of(layout: &Layout, chunk: &Chunk) -> Option<SectionId> {
    match chunk.content {
        Content::Table(Table::Frames, run) => Some(layout.contents.frames.runs.get(run as usize)?.id),
        content => content.input(),
    }
}

fn symbols_by_section(layout: &Layout) -> HashMap<SectionId, Vec<(u64, String)>> {
    let program = layout.contents.program;
    let mut symbols: HashMap<_, Vec<_>> = HashMap::default();
    for object in program.object_ids() {
        let names = program[object].file.symbols;
        for (index, symbol) in program.symbols_of(object).iter().enumerate() {
            if let Place::Section(id, _) = symbol.place
                && program[id].object == object
                && names.is_defined(index)
                && symbol.kind != elf::STT_SECTION
                && !names.name_starts_with(index, b".L")
                && let Some(address) = layout.address(symbol.place)
            {
                symbols.entry(id).or_default().push((address, demangled(names.name(index))));
            }
        }
    }
    symbols.values_mut().for_each(|list| list.sort());
    symbols
}

impl fmt::Display for Map {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let heading = |name: String, address: u64, size: u64| {
            let name = if name.len() < 16 { format!("{name:16}") } else { format!("{name}\n{:16}", "") };
            format!("{name}{address:#018x} {size:#10x}")
        };
        writeln!(out, "{HEADING}")?;
        for section in &self.sections {
            writeln!(out, "\n{}", heading(section.name.clone(), section.address, section.size))?;
            for part in &section.parts {
                writeln!(out, "{} {}", heading(format!(" {}", part.name), part.address, part.size), part.file)?;
                for (address, name) in &part.symbols {
                    writeln!(out, "{:16}{address:#018x}{:16}{name}", "", "")?;
                }
            }
        }
        Ok(())
    }
}
