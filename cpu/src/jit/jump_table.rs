//! The hash table in which a jump to a computed guest address looks for its trace.

use crate::memory::LazyBox;

/// An address's index is the top `INDEX_BITS` of the 32-bit product of its low half and `MULTIPLIER`. It is either in
/// that entry or in its neighbour, whose index differs in the lowest bit.
pub const INDEX_BITS: u32 = 16;
pub const MULTIPLIER: u32 = 0x9e37_79b1;

/// No jump can go there.
const VACANT: u64 = u64::MAX;

#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(C)]
pub struct Entry {
    pub guest: u64,
    pub code: u64,
}

pub struct JumpTable(LazyBox<[Entry; 1 << INDEX_BITS]>);

impl JumpTable {
    pub fn new() -> JumpTable {
        let mut table = JumpTable(LazyBox::default());
        // Entries start as zeros, which would be a match for a jump to address zero.
        table.remove(0);
        table
    }

    fn indices(address: u64) -> [usize; 2] {
        let index = ((address as u32).wrapping_mul(MULTIPLIER) >> (32 - INDEX_BITS)) as usize;
        [index, index ^ 1]
    }

    pub fn host_address(&self) -> u64 {
        self.0.as_ptr().expose_provenance() as u64
    }

    pub fn get(&self, address: u64) -> Option<u64> {
        Self::indices(address)
            .into_iter()
            .map(|index| self.0[index])
            .find(|entry| entry.guest == address)
            .map(|entry| entry.code)
    }

    pub fn insert(&mut self, address: u64, code: u64) {
        let [first, second] = Self::indices(address);
        let displaced = std::mem::replace(&mut self.0[first], Entry { guest: address, code });
        if displaced.code != 0 {
            self.0[second] = displaced;
        }
    }

    pub fn remove(&mut self, address: u64) {
        for index in Self::indices(address) {
            if self.0[index].guest == address {
                self.0[index] = Entry { guest: VACANT, code: 0 };
            }
        }
    }
}
