//! The linker of mini64: x86-64 objects and archives in, ELF out.

use std::ffi::OsString;

/// An object file or an archive, held in memory.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a> {
    /// What messages call it.
    pub name: &'a str,
    /// The file's contents.
    pub bytes: &'a [u8],
}

/// The result of a link in memory.
#[derive(Clone, Debug)]
pub struct Linked {
    /// The executable.
    pub elf: Vec<u8>,
    /// What was suspicious but did not stop the link, without a `warning:` prefix.
    pub warnings: Vec<String>,
}

/// Why a link failed. It may print as several lines, with control characters escaped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request needs something that this linker does not do.
    #[error("{0}")]
    Unsupported(String),
}

/// Whether `bytes` begin like an object file or an archive, as opposed to an executable. 64 bytes are enough.
pub fn is_linkable(bytes: &[u8]) -> bool {
    let is_object = bytes.starts_with(b"\x7fELF") && bytes.get(16..18) == Some(&[1, 0]);
    is_object || bytes.starts_with(b"!<arch>\n") || bytes.starts_with(b"!<thin>\n")
}

/// Links `inputs`, in order. Unless one of them defines `_start`, the built-in start-up code and C library follow them.
pub fn link_with_runtime(inputs: &[Input]) -> Result<Linked, Error> {
    Err(Error::Unsupported(format!("cannot link {} inputs: this build has no link passes", inputs.len())))
}

/// The whole of `mini64-ld`: takes its arguments, without the program's name, and returns its exit status.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    eprintln!("mini64-ld: cannot act on {} arguments: this build has no link passes", arguments.into_iter().count());
    1
}
