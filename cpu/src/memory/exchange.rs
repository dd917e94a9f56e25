//! Makes a load and the store after it atomic, against other programs that have mapped the same file.

use super::{Access, AddressSpace, MemoryFault};

#[derive(Debug, Default)]
pub(super) struct Exchange {
    address: u64,
    loaded: Vec<u8>,
    has_failed: bool,
}

impl AddressSpace {
    /// Until [`end_exchange`](Self::end_exchange), a store to the bytes that were last loaded is a compare-and-swap.
    pub(crate) fn begin_exchange(&mut self) {
        self.exchange = Some(Exchange::default());
    }

    /// Returns false if another program came between the load and the store, which then did not happen.
    pub(crate) fn end_exchange(&mut self) -> bool {
        self.exchange.take().is_none_or(|exchange| !exchange.has_failed)
    }

    /// If so, accesses must not go round the address space by cached ranges.
    pub(crate) fn is_exchanging(&self) -> bool {
        self.exchange.is_some()
    }

    /// Loads for an instruction, which watchpoints notice.
    pub(crate) fn load_watched(&mut self, address: u64, buffer: &mut [u8]) -> Result<(), MemoryFault> {
        self.load(address, buffer)?;
        self.note_access(address, buffer.len() as u64, Access::Read);
        if let Some(exchange) = &mut self.exchange {
            exchange.address = address;
            exchange.loaded = buffer.to_vec();
        }
        Ok(())
    }

    /// Makes the store of an exchange, if that is what this is. Returns whether it was.
    pub(super) fn store_exchanging(&mut self, address: u64, bytes: &[u8]) -> bool {
        let is_match = |exchange: &&Exchange| exchange.address == address && exchange.loaded.len() == bytes.len();
        let Some(exchange) = self.exchange.as_ref().filter(is_match) else { return false };
        let region = self.region_at(address).filter(|region| bytes.len() as u64 <= region.end - address);
        let offset = region.and_then(|region| Some(region.offset? + (address - region.start)));
        let file = self.shared_file_at(address).filter(|file| file.is_public() && file.pages().is_writable());
        let (Some(file), Some(offset)) = (file, offset) else { return false };
        let has_failed = !file.compare_and_swap(offset, &exchange.loaded, bytes);
        self.exchange = Some(Exchange { has_failed, ..Exchange::default() });
        true
    }
}
