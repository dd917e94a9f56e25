//! Tables of numbers, for a terminal and as Markdown.

use mini64::inspect::text::{Line, Tone};

/// The first row has the headings, and the first column the names.
pub struct Table(pub Vec<Vec<String>>);

const WIDEST_NAME: usize = 60;

impl Table {
    pub fn new(headings: impl IntoIterator<Item = impl ToString>) -> Table {
        Table(vec![headings.into_iter().map(|heading| heading.to_string()).collect()])
    }

    pub fn add(&mut self, name: &str, cells: impl IntoIterator<Item = String>) {
        let name =
            if name.chars().count() > WIDEST_NAME { format!("{name:.0$}...", WIDEST_NAME - 3) } else { name.into() };
        self.0.push([name].into_iter().chain(cells).collect());
    }

    /// With an empty line after it.
    pub fn draw(&self) -> Vec<Line> {
        let width =
            |column: usize| self.0.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0);
        let lines = self.0.iter().enumerate().map(|(index, row)| {
            let cells = row.iter().enumerate().map(|(column, cell)| match column {
                0 => format!("{cell:0$}", width(0)),
                _ => format!("  {cell:>0$}", width(column)),
            });
            Line::new(if index == 0 { Tone::Heading } else { Tone::Plain }, String::from_iter(cells).trim_end())
        });
        lines.chain([Line::default()]).collect()
    }

    pub fn markdown(&self) -> Vec<Line> {
        let escape = |cell: &String| {
            String::from_iter(
                cell.chars().flat_map(|each| "\\`*[]<>|&~!".contains(each).then_some('\\').into_iter().chain([each])),
            )
        };
        // An underscore is plain only inside a word.
        let escape = |cell: &String| {
            if cell.starts_with('_') || cell.contains("::_") { escape(cell).replace('_', r"\_") } else { escape(cell) }
        };
        let mut lines = Vec::from_iter(
            self.0.iter().map(|row| format!("| {} |", Vec::from_iter(row.iter().map(escape)).join(" | "))),
        );
        lines.insert(1, format!("|---|{}", "---:|".repeat(self.0[0].len() - 1)));
        lines.into_iter().map(Line::plain).chain([Line::default()]).collect()
    }
}
