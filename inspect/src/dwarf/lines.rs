//! Line tables: which source line each instruction came from.

use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use serde::Serialize;

use super::{Dwarf, Reader, is_live, text};
use crate::ranges::Ranges;
use crate::text::file_name;

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct SourceLine {
    /// The path, as the compiler knew it.
    pub file: Rc<str>,
    /// Counted from 1.
    pub line: u32,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", file_name(&self.file), self.line)
    }
}

/// From its address to the next row's, the code belongs to one line.
#[derive(Clone, Copy)]
pub struct Row {
    pub address: u64,
    file: u32,
    line: u32,
    /// Whether the compiler recommends stopping here.
    pub is_statement: bool,
    pub ends_prologue: bool,
}

#[derive(Default)]
pub(super) struct Table {
    files: Vec<Option<Rc<str>>>,
    sequences: Ranges<Vec<Row>>,
}

impl Table {
    fn parse(unit: gimli::UnitRef<Reader>) -> Option<Table> {
        let mut program = unit.line_program.clone()?.rows();
        let (mut sequences, mut rows) = (Vec::new(), Vec::<Row>::new());
        while let Ok(Some((_, row))) = program.next_row() {
            if !row.end_sequence() {
                rows.push(Row {
                    address: row.address(),
                    file: row.file_index() as u32,
                    line: row.line().map_or(0, |line| line.get() as u32),
                    is_statement: row.is_stmt(),
                    ends_prologue: row.prologue_end(),
                });
            } else if let Some(start) = rows.first().map(|first| first.address) {
                sequences.push((start..row.address(), std::mem::take(&mut rows)));
            }
        }
        let header = program.header();
        let string = |value| text(unit.attr_string(value).ok()?);
        let files = (0..=header.file_names().len() as u64).map(|index| {
            let file = header.file(index)?;
            // Folder 0 is the one where the compiler ran.
            let folder = file.directory(header).filter(|_| file.directory_index() != 0).and_then(string);
            let parts = [unit.comp_dir.clone().and_then(text), folder, string(file.path_name())];
            let join = |path, part: String| if part.starts_with('/') { part } else { format!("{path}/{part}") };
            parts.into_iter().flatten().reduce(join).map(Rc::from)
        });
        let sequences = sequences.into_iter().filter(|(range, _)| is_live(range.start) && !range.is_empty());
        Some(Table { files: files.collect(), sequences: sequences.collect() })
    }

    pub fn source_line(&self, file: u64, line: u32) -> Option<SourceLine> {
        (line != 0).then_some(SourceLine { file: self.files.get(file as usize)?.clone()?, line })
    }
}

impl Dwarf {
    pub(super) fn lines(&self, unit: usize) -> &Table {
        let unit = &self.units[unit];
        unit.lines.get_or_init(|| Table::parse(unit.parsed.unit_ref(&self.sections)).unwrap_or_default())
    }

    fn sequence(&self, address: u64) -> Option<(&Table, &[Row])> {
        let table = self.lines(*self.unit_ranges.get(address)?);
        Some((table, table.sequences.get(address)?))
    }

    /// The line of the instruction at `address`, and its row.
    pub fn line(&self, address: u64) -> Option<(SourceLine, Row)> {
        let (table, rows) = self.sequence(address)?;
        let rows = &rows[..rows.partition_point(|row| row.address <= address)];
        let last = rows.last()?;
        // Optimised code has several rows for one address.
        let row = rows.iter().rev().take_while(|row| row.address == last.address).find(|row| row.is_statement);
        let row = row.unwrap_or(last);
        Some((table.source_line(row.file.into(), row.line)?, *row))
    }

    /// The rows for a stretch of one function.
    pub fn rows(&self, range: Range<u64>) -> &[Row] {
        let rows = self.sequence(range.start).map_or(&[][..], |(_, rows)| rows);
        let [start, end] = [range.start, range.end].map(|bound| rows.partition_point(|row| row.address < bound));
        rows.get(start..end).unwrap_or_default()
    }

    /// The addresses of the statements on `line` of a file whose path ends in `file`, or on the next line that has any.
    pub fn statements(&self, file: &str, line: u32) -> Vec<u64> {
        let file = file.trim_start_matches("./");
        let matches = |path: &str| path.strip_suffix(file).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'));
        let mut found = Vec::new();
        for table in (0..self.units.len()).filter(|&unit| self.names_file(unit, file)).map(|unit| self.lines(unit)) {
            let wanted = Vec::from_iter(table.files.iter().map(|path| path.as_deref().is_some_and(matches)));
            let rows = table.sequences.iter().flat_map(|(_, rows)| rows);
            found.extend(
                rows.filter(|row| row.is_statement && row.line >= line && wanted.get(row.file as usize) == Some(&true)),
            );
        }
        let nearest = found.iter().map(|row: &&Row| row.line).min();
        found.iter().filter(|row| Some(row.line) == nearest).map(|row| row.address).collect()
    }

    /// A quick look that spares running most units' line programs.
    fn names_file(&self, unit: usize, path: &str) -> bool {
        let unit = self.units[unit].parsed.unit_ref(&self.sections);
        let mut files = unit.line_program.iter().flat_map(|program| program.header().file_names());
        files
            .any(|file| unit.attr_string(file.path_name()).is_ok_and(|name| name.ends_with(file_name(path).as_bytes())))
    }
}
