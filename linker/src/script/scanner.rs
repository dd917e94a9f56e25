//! Cuts a script into words. What counts as a word depends on the place: `*` multiplies here and is a pattern there.

use super::{Text, without_byte_order_mark};
use crate::name::printable;

pub struct Scanner {
    text: Vec<u8>,
    pub position: usize,
    inclusions: usize,
    pub has_relro_end: bool,
}

impl Scanner {
    pub fn new(text: &[u8]) -> Self {
        Self { text: without_byte_order_mark(text).into(), position: 0, inclusions: 0, has_relro_end: false }
    }

    /// Makes `text` the next thing to be read. It all counts as part of the current line.
    pub fn include(&mut self, text: &[u8]) -> Result<(), String> {
        const MAX_INCLUSIONS: usize = 256;
        self.inclusions += 1;
        if self.inclusions > MAX_INCLUSIONS {
            return Err("the script includes itself, or too many others".into());
        }
        let lines = without_byte_order_mark(text).iter().map(|&byte| if byte == b'\n' { b'\r' } else { byte });
        self.text.splice(self.position..self.position, [b' '].into_iter().chain(lines).chain([b'\r']));
        Ok(())
    }

    /// What is left, from the next word on.
    pub fn rest(&mut self) -> &[u8] {
        loop {
            let rest = &self.text[self.position..];
            self.position += match rest {
                [byte, ..] if byte.is_ascii_whitespace() => 1,
                [b'#', ..] => memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len()),
                [b'/', b'*', comment @ ..] => match memchr::memmem::find(comment, b"*/") {
                    Some(length) => length + 4,
                    None => break,
                },
                _ => break,
            };
        }
        &self.text[self.position..]
    }

    pub fn is_at(&mut self, punctuation: &str) -> bool {
        self.rest().starts_with(punctuation.as_bytes())
    }

    /// Moves past `punctuation` if it comes next.
    pub fn eat(&mut self, punctuation: &str) -> bool {
        let found = self.is_at(punctuation);
        self.position += if found { punctuation.len() } else { 0 };
        found
    }

    /// Moves past `keyword` if it is the whole of the next word.
    pub fn eat_keyword(&mut self, keyword: &str) -> bool {
        let rest = self.rest().strip_prefix(keyword.as_bytes());
        rest.is_some_and(|rest| !rest.first().is_some_and(|&byte| is_in_symbol(byte))) && self.eat(keyword)
    }

    pub fn expect(&mut self, punctuation: &str) -> Result<(), String> {
        if self.eat(punctuation) { Ok(()) } else { Err(self.expected(&format!("`{punctuation}'"))) }
    }

    pub fn expect_end(&mut self) -> Result<(), String> {
        if self.rest().is_empty() { Ok(()) } else { Err(self.expected("the end")) }
    }

    pub fn expected(&mut self, what: &str) -> String {
        match self.rest().split(u8::is_ascii_whitespace).next().unwrap_or_default() {
            [] => format!("{what} is missing at the end"),
            word if word.starts_with(b"/*") => "a comment is not closed".into(),
            word => format!("expected {what}, but found `{}'", printable(&word[..word.len().min(40)])),
        }
    }

    /// A quoted string, or else a run of the bytes that `belongs` accepts.
    fn take(&mut self, what: &str, belongs: impl Fn(u8) -> bool) -> Result<Text, String> {
        let rest = self.rest();
        let (word, length) = if let [b'"', quoted @ ..] = rest {
            let length = memchr::memchr(b'"', quoted).ok_or("a quotation is not closed")?;
            (quoted[..length].to_vec(), length + 2)
        } else {
            let word = &rest[..rest.iter().take_while(|&&byte| belongs(byte)).count()];
            let length = memchr::memmem::find(word, b"/*").filter(|_| word.ends_with(b"/*")).unwrap_or(word.len());
            (word[..length].to_vec(), length)
        };
        if length == 0 {
            return Err(self.expected(what));
        }
        self.position += length;
        Ok(word)
    }

    /// A symbol, a keyword or a number.
    pub fn symbol(&mut self) -> Result<Text, String> {
        self.take("a name or a number", is_in_symbol)
    }

    /// The name of a file, or a pattern.
    pub fn word(&mut self) -> Result<Text, String> {
        self.take("a name", is_in_word)
    }

    /// The name of a section, a region or a header, which a colon may follow directly.
    pub fn label(&mut self) -> Result<Text, String> {
        self.take("a name", |byte| is_in_word(byte) && !b":=>".contains(&byte))
    }

    /// `( INSIDE )`
    pub fn bracketed<T>(&mut self, inside: impl FnOnce(&mut Self) -> Result<T, String>) -> Result<T, String> {
        self.expect("(")?;
        let result = inside(self)?;
        self.expect(")").map(|()| result)
    }

    /// `( WORD... )`, with or without commas.
    pub fn words(&mut self) -> Result<Vec<Text>, String> {
        self.expect("(")?;
        let mut words = Vec::new();
        while self.continues(")")? {
            words.push(self.word()?);
        }
        Ok(words)
    }

    /// Whether a list has another item before `end`, which is then consumed. Passes over separators.
    pub fn continues(&mut self, end: &str) -> Result<bool, String> {
        while self.eat(",") || self.eat(";") {}
        if self.rest().is_empty() { self.expect(end).map(|()| false) } else { Ok(!self.eat(end)) }
    }

    pub fn at_line(&self, reason: &str) -> String {
        format!("line {}: {reason}", 1 + memchr::memchr_iter(b'\n', &self.text[..self.position]).count())
    }
}

fn is_in_symbol(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_.$".contains(&byte)
}

fn is_in_word(byte: u8) -> bool {
    !byte.is_ascii_whitespace() && !b"(){};,\"".contains(&byte)
}
