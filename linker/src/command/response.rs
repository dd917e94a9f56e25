//! Response files: `@FILE` stands for the arguments written in FILE.

use std::fs;
use std::path::PathBuf;

use super::files::contents;
use super::{as_path, shown};
use crate::script::without_byte_order_mark;

/// Stops files that name themselves or each other.
const MAX_FILES: usize = 2000;

/// Returns the arguments with every `@FILE` replaced, and the files that were read.
pub fn expand(arguments: impl Iterator<Item = Vec<u8>>) -> Result<(Vec<Vec<u8>>, Vec<PathBuf>), String> {
    let mut pending: Vec<_> = arguments.collect();
    pending.reverse();
    let (mut expanded, mut files) = (Vec::new(), Vec::new());
    while let Some(argument) = pending.pop() {
        let Some(path) = argument.strip_prefix(b"@").map(as_path) else {
            expanded.push(argument);
            continue;
        };
        let failure = |reason: &dyn std::fmt::Display| format!("response file {}: {reason}", shown(path));
        if files.len() == MAX_FILES {
            return Err(failure(&"includes itself, or is one of too many"));
        }
        let text =
            fs::metadata(path).and_then(|metadata| contents(path, &metadata)).map_err(|error| failure(&error))?;
        pending.extend(split((*text).as_ref()).ok_or_else(|| failure(&"a quotation is not closed"))?.into_iter().rev());
        files.push(path.to_owned());
    }
    Ok((expanded, files))
}

/// Splits at white space. Quotes of either kind keep spaces, and a backslash keeps any character, even within quotes.
fn split(text: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut words = Vec::new();
    let mut word: Option<Vec<u8>> = None;
    let mut quote = None;
    let mut bytes = without_byte_order_mark(text).iter().copied();
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'\\', _) => word.get_or_insert_default().extend(bytes.next()),
            (_, Some(open)) if byte == open => quote = None,
            (b'"' | b'\'', None) => {
                quote = Some(byte);
                word.get_or_insert_default();
            }
            (_, None) if byte.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn quotes_and_backslashes_keep_spaces() {
        let words = split(br#"a\ b 'c "d' "e\"f"g '' h"#).unwrap();
        assert_eq!(words, [&b"a b"[..], b"c \"d", b"e\"fg", b"", b"h"]);
        assert_eq!(split(b"'open"), None);
    }
}
