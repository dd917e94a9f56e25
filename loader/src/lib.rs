//! The loader of mini64: an ELF executable in, an address space out.
//!
//! It does what Linux does in `execve`, at the addresses that Linux uses when it does not randomise them:
//!
//! ```text
//! 0x7ffffffff000  the stack: strings, auxiliary vector, environment, arguments; it grows down from there
//! 0x7ffff7fff000  mappings, growing down: a static PIE or the program interpreter first, then `mmap`'s
//!                 the heap, growing up from the end of the bss
//!                 bss, data, read-only data and text, as the program headers say:
//! 0x555555554000  here for a dynamic PIE,
//!       0x400000  or wherever the linker put them
//! ```

mod executable;
mod identify;
mod segments;
mod stack;

use std::ops::Range;

use mini64_cpu::{AddressSpace, MapError, Register, Registers};

pub use executable::Executable;
pub use stack::{STACK_LABEL, STACK_SIZE, STACK_TOP};

/// Where mappings go if they may go anywhere. Nothing goes lower, so that null pointers always fault.
pub const MAPPING_AREA: Range<u64> = 0x1_0000..0x7fff_f7ff_f000;

/// Why a file cannot be loaded. The message reads well after the file's name and a colon.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The file is something else, which is described.
    #[error("not an x86-64 Linux executable: it is {0}")]
    Foreign(String),
    /// The file ends too early.
    #[error("truncated executable: it has {size} bytes, but its headers describe {needed}")]
    Truncated {
        /// The file's length.
        size: u64,
        /// The least length that would hold what the headers describe.
        needed: u64,
    },
    /// The headers contradict themselves or Linux's rules.
    #[error("damaged executable: {0}")]
    Damaged(&'static str),
    /// The arguments and environment take more than a quarter of the stack.
    #[error("argument list too long")]
    ArgumentsTooLong,
    /// The segments could not be mapped.
    #[error("cannot be loaded: {0}")]
    Map(#[from] MapError),
}

/// An executable, and the name that memory maps show for it.
#[derive(Clone, Copy, Debug)]
pub struct Image<'a> {
    /// The parsed file.
    pub executable: &'a Executable<'a>,
    /// The label of its regions.
    pub name: &'a str,
}

/// What a new process is told, by way of its stack.
#[derive(Clone, Copy, Debug, Default)]
pub struct Invocation<'a> {
    /// The path by which the program was started.
    pub path: &'a [u8],
    /// `argv`, from the program's own name on.
    pub arguments: &'a [Vec<u8>],
    /// Strings of the form `NAME=value`.
    pub environment: &'a [Vec<u8>],
    /// The C library makes its stack canary from these.
    pub random: [u8; 16],
    /// The user id, which is the group id too.
    pub user: u32,
}

/// A process that is ready for its first instruction.
#[derive(Debug)]
pub struct Loaded {
    /// Its segments and stack.
    pub space: AddressSpace,
    /// All zero, but for the instruction pointer and the stack pointer.
    pub registers: Registers,
    /// Where `brk` begins. The heap is empty at first.
    pub heap_start: u64,
    /// A copy of the pairs of type and value that lie on the stack.
    pub auxiliary_vector: Vec<u64>,
}

/// Loads `program`. A dynamic one comes with the file that [`Executable::interpreter`] names, which then runs first.
pub fn load(program: Image, interpreter: Option<Image>, invocation: &Invocation) -> Result<Loaded, Error> {
    let mut space = AddressSpace::new();
    let placed = segments::map(&mut space, program)?;
    let interpreter = interpreter.map(|image| segments::map(&mut space, image)).transpose()?;
    let mut registers = Registers::default();
    let (pointer, auxiliary_vector) =
        stack::build(&mut space, program.executable, &placed, interpreter.as_ref(), invocation)?;
    registers[Register::Rsp] = pointer;
    registers.rip = interpreter.map_or(placed.entry, |interpreter| interpreter.entry);
    Ok(Loaded { space, registers, heap_start: placed.heap_start, auxiliary_vector })
}
