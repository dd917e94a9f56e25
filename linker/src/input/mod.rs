//! The files that a link reads. Nothing is trusted, and almost nothing is copied: the results borrow the files' bytes.

pub mod archive;
pub mod object;
pub mod section;

use std::fmt;

use ::object::{LittleEndian as LE, elf};

use crate::error::STATIC_ONLY;
use crate::name::printable;

pub type FileHeader = elf::FileHeader64<LE>;
pub type SectionHeader = elf::SectionHeader64<LE>;
pub type Sym = elf::Sym64<LE>;
pub type Rela = elf::Rela64<LE>;

/// One entry in the left-to-right list of inputs.
pub enum Item<'a> {
    File(File<'a>),
    /// Files whose archives may need each other, and so are searched round and round.
    Group(Vec<Item<'a>>),
    /// Files that count only if nothing before them has defined the entry point.
    UnlessEntryIsDefined(Vec<Item<'a>>),
}

/// An object or an archive.
pub struct File<'a> {
    pub name: &'a [u8],
    pub bytes: &'a [u8],
    /// Take every member of an archive, needed or not.
    pub whole_archive: bool,
    /// A thin archive holds only the names of its members. These are their contents, sorted by name.
    pub thin_members: Vec<(&'a [u8], &'a [u8])>,
}

impl<'a> File<'a> {
    pub fn new(name: &'a [u8], bytes: &'a [u8]) -> Self {
        Self { name, bytes, whole_archive: false, thin_members: Vec::new() }
    }

    pub fn origin(&self) -> Origin<'a> {
        Origin { file: self.name, member: None }
    }
}

/// Where an object came from.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub file: &'a [u8],
    pub member: Option<&'a [u8]>,
}

impl fmt::Display for Origin<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&printable(self.file))?;
        self.member.map_or(Ok(()), |member| write!(formatter, "({})", printable(member)))
    }
}

/// What is wrong with an input.
#[derive(Debug, thiserror::Error)]
pub enum Defect {
    #[error("is truncated or corrupt: {0}")]
    Unreadable(#[from] ::object::Error),
    #[error("is corrupt: {0}")]
    Corrupt(&'static str),
    #[error("is empty")]
    Empty,
    #[error("is not an ELF object file or an archive")]
    NotElf,
    #[error("is a macOS object file, not one for x86-64 Linux")]
    MachO,
    #[error("was compiled for {0}, not for x86-64")]
    WrongMachine(String),
    #[error("is an executable, not an object file: compile with -c")]
    Executable,
    #[error("is a shared library or a position-independent executable, and {STATIC_ONLY}")]
    Shared,
    #[error("holds only link-time optimisation (LTO) bytecode, no machine code: compile it without -flto")]
    Lto,
    #[error("has no symbol index: run ranlib on it")]
    NoIndex,
    #[error("uses {0}, which mini64-ld does not support")]
    Unsupported(&'static str),
}

/// Whether `bytes` begin like an object file or an archive, as opposed to an executable. 64 bytes are enough.
pub fn is_linkable(bytes: &[u8]) -> bool {
    let is_object = bytes.starts_with(&elf::ELFMAG) && bytes.get(16..18) == Some(&elf::ET_REL.0.to_le_bytes());
    is_object || archive::is_archive(bytes)
}
