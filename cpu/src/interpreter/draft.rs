//! Decodes the instructions of one block.

use super::handlers::Quick;
use super::{Core, Decoded};
use crate::x86::instruction::{Decoder, MAX_LENGTH};
use crate::{Fault, Violation};

/// No block has more bytes than this.
pub const MAX_SIZE: usize = u8::MAX as usize;

#[derive(Default)]
pub struct Draft {
    pub all: Vec<Decoded>,
    /// For each of those, its own handler if it has one.
    pub quick: Vec<Option<Quick>>,
}

impl Draft {
    /// Starts afresh with at most `limit` instructions, from `address` up to the first branch. Looking ahead never faults:
    /// only a problem with the first instruction is an error, and a later one ends the block before it.
    pub fn decode(&mut self, core: &Core, address: u64, limit: usize) -> Result<(), Fault> {
        self.all.clear();
        self.quick.clear();
        let mut spare = Vec::new();
        let (bytes, beyond) = core.memory.fetch(address, MAX_SIZE.min(limit * MAX_LENGTH), &mut spare);
        let mut decoder = Decoder::new(bytes, address, core.level);
        while self.all.len() < limit && !self.all.last().is_some_and(|last| last.instruction.ends_block()) {
            self.all.push(Decoded::BLANK);
            let decoded = &mut self.all[self.quick.len()];
            let next = decoder.next(&mut decoded.instruction);
            decoded.instruction.is_locked &= core.memory.has_public_file;
            match next.and_then(|()| decoded.look_up().ok_or_else(|| Some(decoder.illegal()))) {
                Ok(quick) => self.quick.push(quick),
                Err(fault) => {
                    self.all.pop();
                    let fault = fault.or(beyond.map(Fault::Memory)).unwrap_or(Fault::Protection(Violation::TooLong));
                    return if self.all.is_empty() { Err(fault) } else { Ok(()) };
                }
            }
        }
        Ok(())
    }

    /// Keeps only the instructions that start before `address`.
    pub fn cut_at(&mut self, address: u64) {
        self.all.retain(|decoded| decoded.instruction.address() < address);
        self.quick.truncate(self.all.len());
    }
}
