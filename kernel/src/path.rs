//! Absolute paths as bytes. The standard library's paths follow the host's rules; these follow Linux's everywhere.

use std::fmt::{self, Write};

/// An absolute path with no `.`, `..` or repeated slash.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path(
    /// Each name with a slash before it, so the root is empty.
    Vec<u8>,
);

impl Path {
    /// The path `/`.
    pub const ROOT: Path = Path(Vec::new());

    /// Reads `text` from the root. It knows nothing of symbolic links: `..` just drops a name.
    pub fn new(text: impl AsRef<[u8]>) -> Path {
        Path::ROOT.join(text)
    }

    /// Continues this path with the names in `text`.
    pub fn join(&self, text: impl AsRef<[u8]>) -> Path {
        let mut path = self.clone();
        names(text.as_ref()).for_each(|name| path.push(name));
        path
    }

    pub(crate) fn push(&mut self, name: &[u8]) {
        match name {
            b"." => {}
            b".." => self.0.truncate(self.last_slash()),
            _ => {
                self.0.push(b'/');
                self.0.extend(name);
            }
        }
    }

    /// The folder that holds this path. The root holds itself.
    pub fn parent(&self) -> Path {
        Path(self.0[..self.last_slash()].to_vec())
    }

    /// The last name, which is empty for the root.
    pub fn name(&self) -> &[u8] {
        self.0.get(self.last_slash() + 1..).unwrap_or_default()
    }

    /// What follows `folder` in this path, if it is `folder` or lies inside: empty, or beginning with a slash.
    pub fn within(&self, folder: &Path) -> Option<&[u8]> {
        self.0.strip_prefix(&folder.0[..]).filter(|rest| rest.first().is_none_or(|&byte| byte == b'/'))
    }

    /// The path as a program would write it.
    pub fn as_bytes(&self) -> &[u8] {
        if self.0.is_empty() { b"/" } else { &self.0 }
    }

    fn last_slash(&self) -> usize {
        self.0.iter().rposition(|&byte| byte == b'/').unwrap_or(0)
    }
}

/// The names between the slashes of `text`.
pub(crate) fn names(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    text.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Printable(self.as_bytes()).fmt(f)
    }
}

impl fmt::Debug for Path {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "\"{self}\"")
    }
}

/// Shows a name that anyone may have chosen, with control characters and invalid UTF-8 escaped.
#[derive(Clone, Copy, Debug)]
pub struct Printable<'a>(pub &'a [u8]);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for character in chunk.valid().chars() {
                if character.is_control() {
                    write!(f, "{}", character.escape_default())
                } else {
                    f.write_char(character)
                }?;
            }
            write!(f, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_normalised() {
        assert_eq!(Path::new("//a/./b/../c/").as_bytes(), b"/a/c");
        assert_eq!(Path::new("../..").as_bytes(), b"/");
        assert_eq!(Path::new("/a").parent(), Path::ROOT);
        assert_eq!(Path::new("/a/bc").name(), b"bc");
    }

    #[test]
    fn within_compares_whole_names() {
        assert_eq!(Path::new("/lib/a").within(&Path::new("/lib")), Some(&b"/a"[..]));
        assert_eq!(Path::new("/lib64").within(&Path::new("/lib")), None);
        assert_eq!(Path::new("/lib").within(&Path::ROOT), Some(&b"/lib"[..]));
    }

    #[test]
    fn names_cannot_steer_a_terminal() {
        assert_eq!(Printable(b"caf\xc3\xa9\x1b[2J\n\xff").to_string(), "café\\u{1b}[2J\\n\\xff");
    }
}
