//! The choices that shape a link.

use std::num::NonZeroUsize;

use crate::diagnose::warnings::WarningOptions;
use crate::dynamic::{DynamicOptions, Interpreter};
use crate::error::Error;
use crate::properties::PropertyOptions;
use crate::script::{Order, Script};

/// The size of a page on x86-64: the unit in which memory gets its permissions.
pub const PAGE_SIZE: u64 = 4096;

/// The most that a section or segment may ask to be aligned to. It is also the most that gcc allows.
pub const MAX_ALIGNMENT: u64 = 1 << 28;

/// How to link. The default is what `mini64-ld` does when it is given only files.
#[derive(Clone, Debug)]
pub struct Options {
    /// What to make.
    pub kind: OutputKind,
    /// Put the built-in [`RUNTIME`](crate::RUNTIME) after the inputs, unless one of them defines the entry point.
    pub appends_runtime: bool,
    /// The output's file name. A library with versions but no soname records it.
    pub output_name: Vec<u8>,
    /// The symbol at which execution starts, or else its address as a number. By default the script's, or `_start`.
    pub entry: Option<Vec<u8>>,
    /// Symbols to treat as needed from the beginning, so that archives supply them.
    pub undefined: Vec<Vec<u8>>,
    /// Like `undefined`, but it is an error if nothing defines them.
    pub required: Vec<Vec<u8>>,
    /// Symbols whose references are diverted.
    pub wrap: Vec<Wrap>,
    /// Let the first of several definitions win, instead of failing.
    pub allow_multiple_definition: bool,
    /// Whether objects may use symbols that nothing defines. By default only in a shared library.
    pub allow_undefined: Option<bool>,
    /// Place common symbols from the most aligned to the least, so that they need no padding.
    pub sort_common: bool,
    /// Linker scripts, version scripts and symbol definitions.
    pub script: Script,
    /// What concerns the dynamic linker.
    pub dynamic: DynamicOptions,
    /// Where the program starts in memory. By default 0x400000, or 0 if it is position-independent.
    pub image_base: Option<u64>,
    /// Output sections that must start at given addresses.
    pub section_starts: Vec<(Vec<u8>, u64)>,
    /// The alignment of segments, in memory and in the file.
    pub segment_alignment: u64,
    /// Which sections may share a page.
    pub paging: Paging,
    /// Write only the bytes that are loaded, as a boot loader or a ROM wants them, with no ELF headers.
    pub raw_binary: bool,
    /// Symbols whose sections come first in their output sections, in this order.
    pub symbol_order: Vec<Vec<u8>>,
    /// How to sort the other sections of code and data.
    pub section_order: Order,
    /// Leave out the sections that nothing refers to.
    pub gc_sections: bool,
    /// Keep one copy of functions that have the same code.
    pub folding: Option<Folding>,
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
    /// How to compress the debugging information.
    pub compression: Option<Compression>,
    /// The note by which tools match an executable with its debugging information.
    pub build_id: Option<BuildId>,
    /// The protections and the processor that the output claims to be for.
    pub properties: PropertyOptions,
    /// What to warn of.
    pub warnings: WarningOptions,
    /// What to report about the link.
    pub questions: Questions,
    /// How many threads to use. By default one for small links and all for large ones. It never changes the output.
    pub threads: Option<NonZeroUsize>,
}

/// What a link makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputKind {
    /// An executable at a fixed address.
    Executable,
    /// A position-independent executable, which runs wherever it is loaded.
    Pie,
    /// A shared library.
    Shared,
    /// An object, to be the input of another link.
    Relocatable,
}

/// Which sections may share a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Paging {
    /// Only those with the same permissions.
    SeparateCode,
    /// Read-only data may also be with code.
    CodeWithConstants,
    /// Any: sections follow each other without gaps (`-n`).
    Packed,
    /// Any, and code is writable too (`-N`).
    PackedWritable,
}

/// Which functions with the same code become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Folding {
    /// Those that are only called, so that no program can tell.
    Safe,
    /// All, so that pointers to different functions may compare equal.
    All,
}

/// A way to compress debugging information.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// What every debugger reads.
    Zlib,
    /// Quicker to unpack.
    Zstd,
}

/// What to report about a link. The answers are in its [`Report`](crate::Report).
#[derive(Clone, Debug, Default)]
pub struct Questions {
    /// Tell the story of the link.
    pub explain: Option<Focus>,
    /// List where every section and symbol went.
    pub map: bool,
    /// List the archive members taken, each with the reference that took it.
    pub why_extract: bool,
    /// Patterns of symbols for which to show the references that kept them from being collected.
    pub why_live: Vec<Vec<u8>>,
    /// Symbols for which to list the files that use and define them.
    pub traced_symbols: Vec<Vec<u8>>,
    /// List the inputs as they are taken.
    pub trace: bool,
    /// List the sections that garbage collection removed.
    pub collected: bool,
    /// List the sections that were folded into others.
    pub folded: bool,
}

/// What an explanation is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Focus {
    /// The user's own files. The system's libraries get a line each.
    OwnFiles,
    /// One symbol, by its mangled or demangled name, in whatever file.
    Symbol(Vec<u8>),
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
            kind: OutputKind::Executable,
            output_name: b"a.out".into(),
            appends_runtime: false,
            entry: None,
            required: Vec::new(),
            allow_undefined: None,
            script: Script::default(),
            dynamic: DynamicOptions::default(),
            section_starts: Vec::new(),
            paging: Paging::SeparateCode,
            raw_binary: false,
            symbol_order: Vec::new(),
            section_order: Order::AsGiven,
            folding: None,
            compression: None,
            properties: PropertyOptions::default(),
            warnings: WarningOptions::default(),
            questions: Questions::default(),
            undefined: Vec::new(),
            wrap: Vec::new(),
            allow_multiple_definition: false,
            sort_common: false,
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
    /// The options for a static executable that uses the built-in start-up code and tiny C library.
    pub fn with_runtime() -> Self {
        // Assembly written for a course seldom has the note, and it makes no difference to this linker's output.
        let warnings = WarningOptions { missing_stack_note: false, ..WarningOptions::default() };
        // The start-up code comes last, too late to ask an archive for `main`, so ask on its behalf.
        Self { appends_runtime: true, undefined: vec![b"main".into()], eh_frame_hdr: true, warnings, ..Self::default() }
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.kind == OutputKind::Shared
    }

    pub(crate) fn is_relocatable(&self) -> bool {
        self.kind == OutputKind::Relocatable
    }

    /// Whether the output may be loaded at any address.
    pub(crate) fn is_position_independent(&self) -> bool {
        matches!(self.kind, OutputKind::Pie | OutputKind::Shared)
    }

    /// Whether a dynamic linker will finish the output, supposing that it has a `.dynamic` section.
    pub(crate) fn has_dynamic_linker(&self) -> bool {
        self.is_shared() || self.dynamic.interpreter != Interpreter::None
    }

    pub(crate) fn is_paged(&self) -> bool {
        matches!(self.paging, Paging::SeparateCode | Paging::CodeWithConstants)
    }

    /// The unit in which the file's segments can be mapped.
    pub(crate) fn page_size(&self) -> u64 {
        if self.is_paged() { self.segment_alignment } else { PAGE_SIZE }
    }

    /// Under a script, only if the script keeps such data on pages of its own.
    pub(crate) fn has_relro(&self) -> bool {
        self.relro && self.is_paged() && (!self.script.has_sections || self.script.has_relro)
    }

    pub(crate) fn section_start(&self, name: &[u8]) -> Option<u64> {
        self.section_starts.iter().rfind(|(section, _)| section == name).map(|&(_, address)| address)
    }

    pub(crate) fn is_raw_binary(&self) -> bool {
        self.raw_binary || self.script.is_binary
    }

    pub(crate) fn allows_undefined(&self) -> bool {
        self.allow_undefined.unwrap_or(self.is_shared())
    }

    /// The name of the entry point, if there is to be one.
    pub(crate) fn entry(&self) -> Option<&[u8]> {
        let is_executable = matches!(self.kind, OutputKind::Executable | OutputKind::Pie);
        self.entry.as_deref().or(self.script.entry.as_deref()).or(is_executable.then_some(b"_start"))
    }

    /// The symbols that are needed even if no object refers to them.
    pub(crate) fn roots(&self) -> impl Iterator<Item = &[u8]> {
        let named = self.undefined.iter().chain(&self.required).chain(&self.script.externs).map(Vec::as_slice);
        named.chain(self.entry()).chain(self.script.symbols_used())
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let alignment = self.segment_alignment;
        let problem = if !alignment.is_power_of_two() || !(PAGE_SIZE..=MAX_ALIGNMENT).contains(&alignment) {
            "the page size must be a power of two from 4 KiB to 256 MiB"
        } else if self.image_base.is_some_and(|base| base % alignment != 0) {
            "the image base must be a multiple of the page size"
        } else if self.kind == OutputKind::Pie && !self.relax && self.dynamic.interpreter == Interpreter::None {
            "a static position-independent executable cannot start with --no-relax"
        } else if self.is_relocatable() && (self.gc_sections || self.folding.is_some() || self.is_raw_binary()) {
            "-r cannot be combined with --gc-sections, --icf or --oformat=binary"
        } else if self.is_relocatable() && (self.script.has_sections || !self.script.steps.is_empty()) {
            "-r cannot be combined with SECTIONS or with symbol assignments"
        } else if self.is_relocatable() && (self.questions.map || !self.section_starts.is_empty()) {
            "-r gives nothing an address, so it cannot be combined with -Map, -Ttext or --section-start"
        } else if self.image_base.is_some() && self.script.has_sections {
            "-Ttext-segment cannot be combined with SECTIONS, which sets the addresses itself"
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

/// Reads `0x` and pairs of hexadecimal digits.
pub fn parse_hex_bytes(text: &[u8]) -> Option<Vec<u8>> {
    let (pairs @ [_, ..], []) = text.strip_prefix(b"0x")?.as_chunks::<2>() else { return None };
    pairs.iter().map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok()).collect()
}
