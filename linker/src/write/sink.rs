//! Where the output goes.

use std::sync::{Mutex, PoisonError};

use crate::error::Error;

/// A file of a known size that starts as zeros, and that threads can fill in any order.
pub trait Sink: Sync {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<(), Error>;
}

pub struct MemorySink(Mutex<Vec<u8>>);

impl MemorySink {
    pub fn new(size: u64) -> Result<Self, Error> {
        // Trying first turns a lack of memory into an error. Zeros that nobody writes over then cost nothing.
        let size = i32::try_from(size).ok().map(|size| size as usize);
        let size = size.filter(|&size| Vec::<u8>::new().try_reserve_exact(size).is_ok());
        Ok(Self(Mutex::new(vec![0; size.ok_or(Error::TooLarge("the memory available"))?])))
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Sink for MemorySink {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        super::put(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner), offset as usize, bytes);
        Ok(())
    }
}
