//! Text with tones, which a terminal turns into colours.

use std::fmt::{self, Display};

use serde::Serialize;

/// What a piece of text is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    /// Nothing special.
    Plain,
    /// A title, or a function's name.
    Heading,
    /// Scaffolding and asides.
    Dim,
    /// What holds calls together: return addresses, saved registers and canaries.
    Linkage,
    /// One of the user's variables.
    Variable,
    /// Something is wrong.
    Warning,
    /// Where the program is.
    Current,
    /// Different from the last stop.
    Changed,
}

/// One line of a picture. It holds no control characters, whatever the guest's names and strings do.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Line(Vec<(Tone, String)>);

impl Line {
    /// A line in one tone.
    pub fn new(tone: Tone, text: impl Display) -> Line {
        Line::default().with(tone, text)
    }

    /// A line in no tone.
    pub fn plain(text: impl Display) -> Line {
        Line::new(Tone::Plain, text)
    }

    /// The line with more at its end.
    pub fn with(mut self, tone: Tone, text: impl Display) -> Line {
        let mut safe = String::new();
        for character in text.to_string().chars() {
            if character.is_control() { safe.extend(character.escape_default()) } else { safe.push(character) }
        }
        self.0.push((tone, safe));
        self
    }

    /// The line with another at its end.
    pub fn then(mut self, rest: Line) -> Line {
        self.0.extend(rest.0);
        self
    }

    /// Its pieces, from left to right.
    pub fn spans(&self) -> &[(Tone, String)] {
        &self.0
    }
}

impl Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|(_, text)| f.write_str(text))
    }
}

/// Which way up memory is drawn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// High addresses at the top, so that the stack grows down the page.
    #[default]
    HighFirst,
    /// Low addresses at the top.
    LowFirst,
}

impl Order {
    /// Arranges things that are sorted from low to high.
    pub(crate) fn arrange<T>(self, ascending: impl IntoIterator<Item = T>) -> Vec<T> {
        let mut items = Vec::from_iter(ascending);
        if self == Order::HighFirst {
            items.reverse();
        }
        items
    }
}

/// A number with commas between its thousands.
pub fn grouped(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1000), number % 1000) }
}

/// "1 byte", "2 bytes".
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// A number of bytes: exact if it is small, and otherwise in a binary unit.
pub fn size(bytes: u64) -> String {
    let power = bytes.max(1).ilog2() / 10;
    if power == 0 || (bytes < 10_000 && !bytes.is_multiple_of(1024)) {
        return counted(bytes, "byte");
    }
    let amount = format!("{:.1}", bytes as f64 / (1u64 << (10 * power)) as f64);
    format!("{} {}iB", amount.trim_end_matches(".0"), ["K", "M", "G", "T", "P", "E"][power as usize - 1])
}

/// The last part of a path.
pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The short name of a unit of compilation. Rust adds `/@/` and a hash to its source file's path.
pub(crate) fn unit_file_name(path: &str) -> &str {
    file_name(path.split("/@/").next().unwrap_or(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_well() {
        assert_eq!([0, 999, 1000, 12_003_004].map(grouped), ["0", "999", "1,000", "12,003,004"]);
        assert_eq!(
            [1, 1040, 4096, 135_680, 8 << 20].map(size),
            ["1 byte", "1,040 bytes", "4 KiB", "132.5 KiB", "8 MiB"]
        );
    }

    #[test]
    fn control_characters_do_not_reach_the_terminal() {
        assert_eq!(Line::plain("a\x1b[2Jé\n").to_string(), r"a\u{1b}[2Jé\n");
    }
}
