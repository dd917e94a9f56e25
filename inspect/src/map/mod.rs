//! The address space: its regions, and the user's variables and heap blocks in them.

mod draw;
mod globals;
mod heap;
mod regions;

use std::ops::Range;

use serde::Serialize;

pub use heap::Block;
pub(crate) use heap::HeapLog;

use crate::pointers::Atlas;
use crate::stack::Pointee;
use crate::{Scene, Session};

/// A picture of the address space.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Map {
    /// From low to high.
    pub regions: Vec<Region>,
    /// Why no heap blocks are listed, if they could not be followed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocks_unknown: Option<String>,
}

/// Addresses that have one purpose and the same rights.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Region {
    /// Such as `text`, `heap` or `libc.so.6 data`.
    pub name: String,
    /// What it is for.
    pub kind: Kind,
    /// The first address.
    pub start: u64,
    /// The address after the last.
    pub end: u64,
    /// Such as `r-x`.
    pub permissions: String,
    /// The guest's path of the file that it came from.
    pub file: Option<String>,
    /// How many of its bytes are stored there.
    pub file_bytes: u64,
    /// Whether that file came with the toolchain.
    pub library: bool,
    /// The sections in it.
    pub sections: Vec<String>,
    /// The user's functions and global variables in it.
    pub symbols: Vec<Global>,
    /// How many bytes of other functions and variables are left out of `symbols`.
    pub library_bytes: u64,
    /// The live heap blocks in it.
    pub blocks: Vec<Block>,
    /// How many more symbols and blocks there are, if the lists were cut.
    #[serde(skip_serializing_if = "is_zero")]
    pub omitted: usize,
    /// In a stack, the address of the stack pointer.
    pub rsp: Option<u64>,
}

/// What a region is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// The ELF header, and tables for the loader.
    Headers,
    /// Instructions.
    Text,
    /// Constants.
    Rodata,
    /// Addresses that are filled in at the start, and then made read-only.
    Relro,
    /// Variables with first values.
    Data,
    /// Variables that start as zeros.
    Bss,
    /// What `brk` gave.
    Heap,
    /// What `mmap` gave.
    Mapping,
    /// A thread's stack.
    Stack,
}

/// A function or a variable with a fixed address.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Global {
    /// Its name.
    pub name: String,
    /// With its type, such as `float arr[100]`.
    pub declaration: String,
    /// Its first byte.
    pub address: u64,
    /// How many it has.
    pub size: u64,
    /// A variable's type, if it is described.
    #[serde(rename = "type")]
    pub type_name: Option<String>,
    /// A variable's value.
    pub value: Option<String>,
    /// What that points into.
    pub points_to: Option<Pointee>,
    /// The object file that it came from or, if the executable does not say, the source file.
    pub object: Option<String>,
}

impl Map {
    /// With no more of each region's symbols and the user's blocks than fit a picture.
    pub(crate) fn abridged(mut self) -> Map {
        for region in &mut self.regions {
            let all = region.symbols.len() + region.blocks.len();
            region.blocks.retain(|block| block.function.is_some());
            region.symbols.truncate(draw::MOST_ITEMS);
            region.blocks.truncate(draw::MOST_ITEMS);
            region.omitted = all - region.symbols.len() - region.blocks.len();
        }
        self
    }
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl Region {
    pub(crate) fn range(&self) -> Range<u64> {
        self.start..self.end
    }
}

impl Session {
    /// The picture of the address space. Finding the heap blocks replays the run.
    pub fn map(&mut self) -> Map {
        let blocks = self.heap_blocks();
        self.scene().map(blocks.as_deref().map_err(ToString::to_string))
    }
}

impl Scene<'_> {
    /// The picture of the address space, with the live heap blocks or the reason why they are not known.
    pub fn map(&self, blocks: Result<&[Block], String>) -> Map {
        let atlas = Atlas::new(self, blocks.as_ref().copied().unwrap_or_default());
        let globals = self.globals(&atlas);
        let mut regions = atlas.regions;
        for region in &mut regions {
            let range = region.range();
            region.symbols.extend(globals.iter().filter(|global| range.contains(&global.address)).cloned());
            region
                .blocks
                .extend(blocks.iter().copied().flatten().filter(|block| range.contains(&block.address)).cloned());
            region.library_bytes =
                self.named_bytes(region).saturating_sub(region.symbols.iter().map(|global| global.size).sum());
        }
        Map { regions, blocks_unknown: blocks.err() }
    }
}
