//! The linker of mini64: x86-64 objects and archives in, a static ELF executable out.
//!
//! [`link`] and [`link_with_runtime`] work on bytes and need no file system. [`run`] is the `mini64-ld` command.
//!
//! To read the source, start at `passes.rs`, which lists the steps of a link. `resolve.rs` decides what goes into the
//! program, `layout/` where it goes, and `relocate.rs` fills in the addresses.

#[cfg(unix)]
mod command;
mod diagnose;
mod eh_frame;
mod error;
mod gc;
mod input;
mod layout;
mod markers;
mod merge;
mod name;
mod options;
mod passes;
mod program;
mod relax;
mod relocate;
mod resolve;
mod symtab;
mod tables;
mod workers;
mod write;

#[cfg(unix)]
pub use command::run;
pub use error::{Error, Location};
pub use input::is_linkable;
pub use options::{BuildId, Options, Strip, Wrap};

use input::{File, Item};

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

/// The built-in start-up code and tiny C library. Their sources are in the repository's `programs/libc`.
pub static RUNTIME: [Input<'static>; 2] = [
    Input { name: "<built-in>/start.o", bytes: include_bytes!("../runtime/start.o") },
    Input { name: "<built-in>/libc.a", bytes: include_bytes!("../runtime/libc.a") },
];

/// Links exactly `inputs`, in order.
pub fn link(inputs: &[Input], options: &Options) -> Result<Linked, Error> {
    link_in_memory(&items(inputs), options)
}

/// Links `inputs`, in order. Unless one of them defines `_start`, the [`RUNTIME`] follows them.
pub fn link_with_runtime(inputs: &[Input]) -> Result<Linked, Error> {
    let mut all = items(inputs);
    all.push(Item::UnlessEntryIsDefined(items(&RUNTIME)));
    // The start-up code comes last, too late to ask an archive for `main`, so ask on its behalf.
    link_in_memory(&all, &Options { undefined: vec![b"main".into()], eh_frame_hdr: true, ..Options::default() })
}

fn items<'a>(inputs: &[Input<'a>]) -> Vec<Item<'a>> {
    inputs.iter().map(|input| Item::File(File::new(input.name.as_bytes(), input.bytes))).collect()
}

fn link_in_memory(items: &[Item], options: &Options) -> Result<Linked, Error> {
    let allocate = |size| {
        let mut elf = Vec::new();
        elf.try_reserve_exact(size).ok()?;
        elf.resize(size, 0);
        Some(elf)
    };
    let (elf, warnings) = passes::link(items, options, allocate)?;
    Ok(Linked { elf, warnings })
}
