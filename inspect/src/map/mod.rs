//! The address space: its regions, and the user's variables and heap blocks in them.

mod draw;
mod globals;
mod heap;
mod regions;

use std::ops::Range;

use serde::Serialize;

pub use heap::Block;
pub(crate) use heap::HeapLog;

use crate::Session;
use crate::pointers::Atlas;
use crate::stack::Pointee;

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
    /// With no more of the user's blocks in each region than fit a picture.
    pub(crate) fn abridged(mut self) -> Map {
        for region in &mut self.regions {
            let all = region.blocks.len();
            region.blocks.retain(|block| block.function.is_some());
            region.blocks.truncate(draw::MOST_ITEMS);
            region.omitted += all - region.blocks.len();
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
        self.map_with(usize::MAX)
    }

    /// The same with no more symbols than fit a picture.
    pub(crate) fn short_map(&mut self) -> Map {
        self.map_with(draw::MOST_ITEMS)
    }

    fn map_with(&mut self, most_symbols: usize) -> Map {
        let (blocks, scene) = (self.heap_blocks(), self.scene());
        let known = blocks.as_deref().unwrap_or_default();
        let atlas = Atlas::new(&scene, known);
        let mut regions = atlas.regions.clone();
        for region in &mut regions {
            let range = region.range();
            region.blocks.extend(known.iter().filter(|block| range.contains(&block.address)).cloned());
            scene.add_globals(region, most_symbols, &atlas);
        }
        Map { regions, blocks_unknown: blocks.err().map(|error| error.to_string()) }
    }
}
