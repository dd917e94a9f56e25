//! Linker scripts that stand in for a library, such as glibc's `libm.a`: `GROUP ( libm-2.36.a libmvec.a )`.

use super::without_byte_order_mark;
use crate::name::printable;

/// The files of one `INPUT` or `GROUP` command.
pub struct FileList<'a> {
    pub is_group: bool,
    pub names: Vec<&'a [u8]>,
}

/// Whether a file is text. Every kind of object file has control characters in its first bytes.
pub fn is_text(bytes: &[u8]) -> bool {
    !bytes.is_empty() && bytes.iter().take(64).all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
}

pub fn parse(text: &[u8]) -> Result<Vec<FileList<'_>>, String> {
    let mut tokens = Tokens(without_byte_order_mark(text));
    let mut lists = Vec::new();
    while let Some(command) = tokens.next()? {
        match command {
            b"INPUT" | b"GROUP" => lists.push(FileList { is_group: command == b"GROUP", names: tokens.list()? }),
            b"OUTPUT_FORMAT" | b"OUTPUT_ARCH" => {
                if !matches!(tokens.list()?[..], [b"elf64-x86-64" | b"i386:x86-64", ..]) {
                    return Err("is a linker script for a machine other than x86-64".into());
                }
            }
            _ => {
                let word = printable(&command[..command.len().min(40)]);
                return Err(format!(
                    "is not an object, an archive or a script of GROUP and INPUT commands: found `{word}'"
                ));
            }
        }
    }
    Ok(lists)
}

struct Tokens<'a>(&'a [u8]);

impl<'a> Tokens<'a> {
    fn next(&mut self) -> Result<Option<&'a [u8]>, String> {
        let is_separator = |byte: &u8| byte.is_ascii_whitespace() || b",;".contains(byte);
        loop {
            let length = match self.0 {
                [] => return Ok(None),
                [byte, rest @ ..] if is_separator(byte) => {
                    self.0 = rest;
                    continue;
                }
                [b'/', b'*', rest @ ..] => {
                    self.until(rest, "*/")?;
                    continue;
                }
                [b'"', rest @ ..] => return self.until(rest, "\"").map(Some),
                [b'(' | b')', ..] => 1,
                word => word.iter().take_while(|byte| !is_separator(byte) && !b"()".contains(byte)).count(),
            };
            return Ok(self.0.split_off(..length));
        }
    }

    /// Moves past `end`, and returns what came before it in `text`.
    fn until(&mut self, text: &'a [u8], end: &str) -> Result<&'a [u8], String> {
        let length = memchr::memmem::find(text, end.as_bytes()).ok_or_else(|| missing(end))?;
        self.0 = &text[length + end.len()..];
        Ok(&text[..length])
    }

    /// The words in a pair of parentheses. `AS_NEEDED ( ... )` matters only to shared libraries, and is flattened.
    fn list(&mut self) -> Result<Vec<&'a [u8]>, String> {
        self.next()?.filter(|&token| token == b"(").ok_or_else(|| missing("("))?;
        let (mut words, mut depth) = (Vec::new(), 1usize);
        while depth > 0 {
            match self.next()?.ok_or_else(|| missing(")"))? {
                b"(" => depth += 1,
                b")" => depth -= 1,
                b"AS_NEEDED" => {}
                word => words.push(word),
            }
        }
        Ok(words)
    }
}

fn missing(token: &str) -> String {
    format!("is a linker script in which `{token}' is missing")
}
