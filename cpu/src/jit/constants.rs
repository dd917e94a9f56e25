//! The vector constants that traces use. They lie in the context, each only once.

use std::mem::offset_of;

use rustc_hash::FxHashMap;

use super::Context;
use super::backend::Location;

pub const MOST_CONSTANTS: usize = 3072;

#[derive(Default)]
pub struct Constants {
    indices: FxHashMap<[u8; 16], usize>,
    /// Those that are yet to be copied to the context, by their index there.
    pub fresh: Vec<(usize, [u8; 16])>,
}

impl Constants {
    pub fn place(&mut self, bytes: [u8; 16]) -> Location {
        let next = self.indices.len();
        let index = *self.indices.entry(bytes).or_insert_with(|| {
            self.fresh.push((next, bytes));
            next
        });
        Location::Memory((offset_of!(Context, constants) + 16 * index) as u32)
    }

    pub fn have_overflowed(&self) -> bool {
        self.indices.len() > MOST_CONSTANTS
    }
}
