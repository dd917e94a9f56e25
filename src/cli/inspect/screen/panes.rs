//! What each pane of the debugger's screen shows.

use mini64::inspect::debugger::{RegisterValue, View};
use mini64::inspect::text::{Line, Order, Tone};

use super::{Contents, Mode};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Pane {
    Source,
    Code,
    #[default]
    Frames,
    Registers,
    Memory,
    Output,
}

/// Frames need this many columns to show whole addresses and notes.
const WIDE: usize = 90;

impl Pane {
    /// The panes that take turns on a small screen.
    pub const CHOICES: [Pane; 4] = [Pane::Frames, Pane::Registers, Pane::Memory, Pane::Output];

    pub fn next(self) -> Pane {
        Pane::CHOICES.into_iter().skip_while(|&pane| pane != self).nth(1).unwrap_or_default()
    }

    pub fn name(self) -> &'static str {
        ["Source", "Code", "Frames", "Registers", "Memory", "Output"][self as usize]
    }

    /// Its lines, and the one that must be visible.
    pub fn lines(self, contents: &Contents, view: &View, width: usize, height: usize) -> (Vec<Line>, usize) {
        let at_end = |lines: Vec<Line>| (lines.len(), lines);
        let (focus, lines) = match self {
            Pane::Source => source(contents, view),
            Pane::Code => {
                let lines = view.code.iter().map(|code| {
                    marked(code.current, code.breakpoint, format!("{:06x}", code.address & 0xff_ffff), &code.text)
                });
                (view.code.iter().position(|code| code.current).unwrap_or(0), lines.collect())
            }
            Pane::Frames => at_end(view.stack.draw(Order::HighFirst, width < WIDE)),
            Pane::Registers => (0, registers(&view.registers, width, height)),
            Pane::Memory => (0, memory(view, width)),
            Pane::Output => at_end(contents.output_lines(view, height)),
        };
        (lines, focus)
    }
}

fn marked(is_current: bool, has_breakpoint: bool, margin: String, text: &str) -> Line {
    let tone = if is_current { Tone::Current } else { Tone::Plain };
    let marks =
        Line::new(Tone::Warning, if has_breakpoint { "●" } else { " " }).with(tone, if is_current { "▶" } else { " " });
    marks.with(Tone::Dim, margin + " ").with(tone, text)
}

fn source(contents: &Contents, view: &View) -> (usize, Vec<Line>) {
    let (text, current) = match (&contents.source, &view.source) {
        (Some(text), Some(current)) => (text, current.line),
        (_, Some(current)) => return (0, vec![Line::new(Tone::Dim, format_args!("Cannot find {}", current.file))]),
        _ => return (0, vec![Line::new(Tone::Dim, format_args!("{} has no line numbers", view.function))]),
    };
    let lines = text.iter().zip(1..).map(|(line, number)| {
        marked(number == current, view.breakpoint_lines.contains(&number), format!("{number:3}"), line)
    });
    (current as usize - 1, lines.collect())
}

/// In as many columns as it takes, and then without their meanings.
fn registers(all: &[RegisterValue], width: usize, height: usize) -> Vec<Line> {
    const COLUMN: usize = 19;
    if all.len() <= height || width < 2 * COLUMN {
        return all.iter().map(RegisterValue::draw).collect();
    }
    let columns = all.len().div_ceil(height.max(1)).min(width / COLUMN);
    let (rows, column_width) = (all.len().div_ceil(columns), width / columns);
    let cell = |line: Line, register: &RegisterValue| {
        let tone = if register.changed { Tone::Changed } else { Tone::Plain };
        let (name, value) = (format!("{:3} ", register.name), &register.value[2..]);
        let most = column_width.saturating_sub(name.len() + 1);
        let value = if value.len() > most { format!("..{}", &value[value.len() + 2 - most..]) } else { value.into() };
        let room = column_width.saturating_sub(name.len() + value.len() + 2);
        let meaning = if room >= 8 || register.name == "flags" { &register.meaning } else { "" };
        line.with(Tone::Dim, name).with(tone, value).with(Tone::Dim, format_args!(" {meaning:room$.room$} "))
    };
    (0..rows).map(|row| all.iter().skip(row).step_by(rows).fold(Line::default(), cell)).collect()
}

fn memory(view: &View, width: usize) -> Vec<Line> {
    let per_line = if width >= 80 { 16 } else { 8 };
    let lines = view.memory.chunks(per_line).zip((view.memory_start..).step_by(per_line)).map(|(bytes, address)| {
        let start = Line::new(
            Tone::Dim,
            if width >= 48 { format!("{address:12x}") } else { format!("{:04x}", address & 0xffff) },
        );
        let digits = bytes.iter().fold(start, |line, (byte, changed)| {
            line.with(Tone::Plain, " ")
                .with(if *changed { Tone::Changed } else { Tone::Plain }, format_args!("{byte:02x}"))
        });
        let text =
            String::from_iter(bytes.iter().map(|&(byte, _)| if byte.is_ascii_graphic() { byte as char } else { '.' }));
        digits.with(Tone::Dim, format_args!(" {text}"))
    });
    let none = view
        .memory
        .is_empty()
        .then(|| Line::new(Tone::Dim, format_args!("There is no memory at {:#x}", view.memory_start)));
    lines.chain(none).collect()
}

impl Contents {
    /// The last lines of what the guest had printed by the moment that is shown.
    fn output_lines(&self, view: &View, most: usize) -> Vec<Line> {
        let length = if self.mode == Mode::Command {
            view.output_length.saturating_sub(self.output_dropped) as usize
        } else {
            usize::MAX
        };
        let text = anstream::adapter::strip_bytes(&self.output[..length.min(self.output.len())]).into_vec();
        let text = String::from_utf8_lossy(&text);
        let last = Vec::from_iter(text.lines().rev().take(most));
        last.into_iter().rev().map(|line| Line::plain(line.replace('\t', "    "))).collect()
    }
}
