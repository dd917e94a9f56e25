//! The colours of tones. `anstream` drops them unless a terminal wants them.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use mini64::inspect::text::{Line, Tone};

use crate::cli::{check_report, print_report};

pub fn of(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Heading => Style::new().bold(),
        Tone::Dim => Style::new().dimmed(),
        Tone::Linkage => AnsiColor::Magenta.on_default(),
        Tone::Variable => AnsiColor::Cyan.on_default(),
        Tone::Warning => AnsiColor::Red.on_default().bold(),
        Tone::Current => AnsiColor::Green.on_default().bold(),
        Tone::Changed => AnsiColor::Yellow.on_default().invert(),
    }
}

pub fn write(mut stream: impl Write, lines: impl IntoIterator<Item = Line>) -> io::Result<()> {
    let mut text = String::new();
    for line in lines {
        text.extend(line.spans().iter().map(|(tone, piece)| format!("{0}{piece}{0:#}", of(*tone))));
        text.push('\n');
    }
    stream.write_all(text.as_bytes())
}

/// Writes a report to standard output.
pub fn print(lines: impl IntoIterator<Item = Line>) -> anyhow::Result<()> {
    check_report(write(anstream::stdout(), lines))
}

pub fn print_json(value: &serde_json::Value) -> anyhow::Result<()> {
    print_report(format!("{value:#}\n").as_bytes())
}
