//! The files that a link reads. Nothing is trusted, and almost nothing is copied: the results borrow the files' bytes.

pub mod archive;
pub mod object;
pub mod section;
pub mod shared;
pub mod shelf;

use std::fmt;

use ::object::read::elf::FileHeader as _;
use ::object::{LittleEndian as LE, elf};

use crate::error::Error;
use crate::name::printable;

pub type FileHeader = elf::FileHeader64<LE>;
pub type ProgramHeader = elf::ProgramHeader64<LE>;
pub type SectionHeader = elf::SectionHeader64<LE>;
pub type Sym = elf::Sym64<LE>;
pub type Rela = elf::Rela64<LE>;

/// One entry in the left-to-right list of inputs.
#[cfg_attr(not(unix), expect(dead_code, reason = "only the command makes groups and finds dependencies"))]
pub enum Item<'a> {
    File(File<'a>),
    /// Files whose archives may need each other, and so are searched round and round.
    Group(Vec<Item<'a>>),
    /// Files that count only if nothing before them has defined the entry point.
    UnlessEntryIsDefined(Vec<Item<'a>>),
    /// A shared library that nobody named, but that the dynamic linker would load for one that was named.
    Dependency(File<'a>),
}

/// An object, an archive or a shared library.
#[derive(Default)]
pub struct File<'a> {
    pub name: &'a [u8],
    pub bytes: &'a [u8],
    pub mode: Mode,
    /// Whether `-l` found it, so that the dynamic linker too should search for it instead of getting its path.
    pub was_searched_for: bool,
    /// A thin archive holds only the names of its members. These are their contents, sorted by name.
    pub thin_members: Vec<(&'a [u8], &'a [u8])>,
}

/// The settings of a command line that apply to the inputs after them.
#[derive(Clone, Copy, Default)]
pub struct Mode {
    /// `-static`: no shared libraries.
    pub archives_only: bool,
    /// Take every member of an archive, needed or not.
    pub whole_archive: bool,
    /// Take a shared library only if it defines something that is undefined at that point.
    pub as_needed: bool,
}

impl<'a> File<'a> {
    pub fn origin(&self) -> Origin<'a> {
        Origin { file: self.name, member: None }
    }
}

/// Where an object came from.
#[derive(Clone, Copy, Default)]
pub struct Origin<'a> {
    pub file: &'a [u8],
    pub member: Option<&'a [u8]>,
}

impl<'a> Origin<'a> {
    /// The file's name without its folder.
    pub fn base_name(self) -> &'a [u8] {
        memchr::memrchr(b'/', self.file).map_or(self.file, |slash| &self.file[slash + 1..])
    }

    /// Whether the file came with the compiler or the system, as opposed to being the user's work.
    pub fn is_system(self) -> bool {
        const ROOTS: [&str; 6] = ["/usr/lib", "/usr/local/lib", "/usr/x86_64-", "/lib/", "/lib64/", "<built-in>"];
        const FOLDERS: [&str; 4] = ["/lib/gcc/", "/lib/rustlib/", "/sysroot/", "linker/runtime/"];
        ROOTS.iter().any(|root| self.file.starts_with(root.as_bytes()))
            || FOLDERS.iter().any(|folder| memchr::memmem::find(self.file, folder.as_bytes()).is_some())
            || self.base_name() == b"libc.a"
    }

    pub fn error(self, defect: impl Into<Defect>) -> Error {
        Error::file(self, defect.into())
    }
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
    #[error("is a shared library, which cannot be used {0}")]
    Shared(&'static str),
    #[error("holds only link-time optimisation (LTO) bytecode, no machine code: compile it without -flto")]
    Lto,
    #[error("uses {0}, which mini64-ld does not support")]
    Unsupported(&'static str),
}

fn has_type(bytes: &[u8], kind: elf::FileType) -> bool {
    bytes.starts_with(&elf::ELFMAG) && bytes.get(16..18) == Some(&kind.0.to_le_bytes())
}

/// Whether `bytes` begin like an object file or an archive, as opposed to an executable. 64 bytes are enough.
pub fn is_linkable(bytes: &[u8]) -> bool {
    has_type(bytes, elf::ET_REL) || archive::is_archive(bytes)
}

/// The header of an x86-64 ELF file of the given kind, or what the file is instead.
pub fn file_header(bytes: &[u8], kind: elf::FileType) -> Result<&FileHeader, Defect> {
    match bytes {
        [] => return Err(Defect::Empty),
        [b'B', b'C', 0xc0, 0xde, ..] => return Err(Defect::Lto),
        [0xcf, 0xfa, 0xed, 0xfe, ..] => return Err(Defect::MachO),
        [0x7f, b'E', b'L', b'F', 1, ..] => return Err(Defect::WrongMachine("a 32-bit machine".into())),
        [0x7f, b'E', b'L', b'F', _, 2, ..] => return Err(Defect::WrongMachine("a big-endian machine".into())),
        [0x7f, b'E', b'L', b'F', ..] => {}
        _ => return Err(Defect::NotElf),
    }
    let header = FileHeader::parse(bytes)?;
    match (header.e_machine(LE), header.e_type(LE)) {
        (elf::EM_X86_64, actual) if actual == kind => Ok(header),
        (elf::EM_X86_64, elf::ET_EXEC) => Err(Defect::Executable),
        (elf::EM_X86_64, elf::ET_DYN) => Err(Defect::Shared("as a member of an archive")),
        (elf::EM_X86_64, _) => Err(Defect::NotElf),
        (machine, _) => Err(Defect::WrongMachine(format!("{machine:?}").trim_start_matches("EM_").into())),
    }
}
