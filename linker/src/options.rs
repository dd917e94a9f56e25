//! The choices that shape a link.

use std::num::NonZeroUsize;

use crate::error::Error;

/// The size of a page on x86-64: the unit in which memory gets its permissions.
pub const PAGE_SIZE: u64 = 4096;

/// The most that a section or segment may ask to be aligned to. It is also the most that gcc allows.
pub const MAX_ALIGNMENT: u64 = 1 << 28;

/// How to link. The default is what `mini64-ld` does when it is given only files.
#[derive(Clone, Debug)]
pub struct Options {
    /// The symbol at which execution starts, or else its address as a number.
    pub entry: Vec<u8>,
    /// Symbols to treat as needed from the beginning, so that archives supply them.
    pub undefined: Vec<Vec<u8>>,
    /// Symbols whose references are diverted.
    pub wrap: Vec<Wrap>,
    /// Let the first of several definitions win, instead of failing.
    pub allow_multiple_definition: bool,
    /// Place common symbols from the most aligned to the least, so that they need no padding.
    pub sort_common: bool,
    /// Make a position-independent executable, which relocates itself to wherever it is loaded.
    pub pie: bool,
    /// Where the program starts in memory. By default 0x400000, or 0 if it is position-independent.
    pub image_base: Option<u64>,
    /// The alignment of segments, in memory and in the file.
    pub segment_alignment: u64,
    /// Leave out the sections that nothing refers to.
    pub gc_sections: bool,
    /// Replace loads from the global offset table with direct addressing where possible.
    pub relax: bool,
    /// Add a sorted index of the unwinding information.
    pub eh_frame_hdr: bool,
    /// Ask the start-up code to make data read-only once it has been relocated.
    pub relro: bool,
    /// Whether the stack may hold code. By default only if an object asks for that.
    pub executable_stack: Option<bool>,
    /// The stack size to record in the executable, or 0 for the system's.
    pub stack_size: u64,
    /// How much to leave out of what only debuggers read.
    pub strip: Strip,
    /// Leave local symbols out of the symbol table.
    pub discard_locals: bool,
    /// The note by which tools match an executable with its debugging information.
    pub build_id: Option<BuildId>,
    /// How many threads to use. By default one for small links and all for large ones. It never changes the output.
    pub threads: Option<NonZeroUsize>,
}

/// How much to leave out of what only debuggers read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strip {
    /// Keep everything.
    Nothing,
    /// Leave out debugging information.
    Debug,
    /// Leave out the symbol table too.
    All,
}

/// Sends references to `NAME` to `__wrap_NAME`, and references to `__real_NAME` to `NAME`.
#[derive(Clone, Debug)]
pub struct Wrap(Vec<u8>);

impl Wrap {
    const PREFIX: &[u8] = b"__wrap_";

    /// Wraps the symbol `name`.
    pub fn new(name: &[u8]) -> Self {
        Self([Self::PREFIX, name].concat())
    }

    pub(crate) fn name(&self) -> &[u8] {
        &self.0[Self::PREFIX.len()..]
    }

    pub(crate) fn wrapper(&self) -> &[u8] {
        &self.0
    }
}

/// What identifies a build.
#[derive(Clone, Debug)]
pub enum BuildId {
    /// A 128-bit hash of the executable.
    Hash128,
    /// A 160-bit hash of the executable.
    Hash160,
    /// These bytes.
    Fixed(Vec<u8>),
}

impl Default for Options {
    fn default() -> Self {
        Self {
            entry: b"_start".into(),
            undefined: Vec::new(),
            wrap: Vec::new(),
            allow_multiple_definition: false,
            sort_common: false,
            pie: false,
            image_base: None,
            segment_alignment: PAGE_SIZE,
            gc_sections: false,
            relax: true,
            eh_frame_hdr: false,
            relro: true,
            executable_stack: None,
            stack_size: 0,
            strip: Strip::Nothing,
            discard_locals: false,
            build_id: None,
            threads: None,
        }
    }
}

impl Options {
    /// The symbols that are needed even if no object refers to them.
    pub(crate) fn roots(&self) -> impl Iterator<Item = &[u8]> {
        self.undefined.iter().chain([&self.entry]).map(Vec::as_slice)
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let alignment = self.segment_alignment;
        let problem = if !alignment.is_power_of_two() || !(PAGE_SIZE..=MAX_ALIGNMENT).contains(&alignment) {
            "the page size must be a power of two from 4 KiB to 256 MiB"
        } else if self.image_base.is_some_and(|base| base % alignment != 0) {
            "the image base must be a multiple of the page size"
        } else if self.pie && self.image_base.is_some_and(|base| base != 0) {
            "a position-independent executable cannot have an image base"
        } else if self.pie && !self.relax {
            "a static position-independent executable cannot start with --no-relax"
        } else {
            return Ok(());
        };
        Err(Error::Unsupported(problem.into()))
    }
}

/// Reads a number as C writes it: decimal, hexadecimal after `0x`, or octal after `0`.
pub fn parse_number(text: &[u8]) -> Option<u64> {
    let (digits, radix) = match text {
        [b'0', b'x' | b'X', digits @ ..] => (digits, 16),
        [b'0', ..] => (text, 8),
        _ => (text, 10),
    };
    u64::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}
