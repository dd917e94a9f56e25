//! A copy of a file that is made piece by piece, as the pieces are used.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use super::FilePages;
use crate::MapError;
use crate::memory::{HOST_GRANULE, HostPages};

/// How much is copied at a time. Linux too reads this much around a page fault.
const CHUNK: u64 = HOST_GRANULE as u64;

pub(super) struct LazyCopy {
    source: Rc<dyn FilePages>,
    copy: HostPages,
    /// The runs of whole chunks that have been copied, as ends by starts. They are never written again.
    runs: RefCell<BTreeMap<u64, u64>>,
}

impl LazyCopy {
    pub fn new(source: Rc<dyn FilePages>) -> Result<LazyCopy, MapError> {
        Ok(LazyCopy { copy: HostPages::new(source.length())?, source, runs: RefCell::default() })
    }

    pub fn length(&self) -> u64 {
        self.source.length()
    }

    /// The run that holds `offset`, if that has been copied.
    fn run_at(&self, offset: u64) -> Option<Range<u64>> {
        let runs = self.runs.borrow();
        runs.range(..=offset).next_back().map(|(&start, &end)| start..end).filter(|run| offset < run.end)
    }

    /// The run that holds `offset`, after copying its chunk if need be.
    pub fn copied_run_at(&self, offset: u64) -> Range<u64> {
        self.run_at(offset).unwrap_or_else(|| self.copy_chunk(offset / CHUNK * CHUNK))
    }

    /// The bytes in `range`, which must lie inside the file.
    pub fn get(&self, range: Range<u64>) -> &[u8] {
        let mut at = range.start;
        while at < range.end {
            at = self.copied_run_at(at).end;
        }
        let offsets = range.start as usize..range.end as usize;
        // SAFETY: `pointer` checks the bounds, and all these bytes are now in runs, which are never written again.
        unsafe { std::slice::from_raw_parts(self.copy.pointer(offsets.clone()), offsets.len()) }
    }

    /// Reads without copying any chunk, so that looking at a guest does not decide what it will find.
    pub fn peek(&self, mut offset: u64, mut buffer: &mut [u8]) {
        while !buffer.is_empty() {
            let count = (CHUNK - offset % CHUNK).min(buffer.len() as u64) as usize;
            let (part, rest) = buffer.split_at_mut(count);
            match self.run_at(offset) {
                Some(_) => self.copy.read(offset as usize, part),
                None => self.source.peek(offset, part),
            }
            offset += count as u64;
            buffer = rest;
        }
    }

    /// Returns the run that the chunk has become part of.
    fn copy_chunk(&self, start: u64) -> Range<u64> {
        let end = start + CHUNK;
        let offsets = start as usize..end.min(self.length()) as usize;
        // SAFETY: `pointer` checks the bounds. The chunk is in no run, so `get` has lent out none of it.
        let target = unsafe { std::slice::from_raw_parts_mut(self.copy.pointer(offsets.clone()), offsets.len()) };
        self.source.read(start, target);

        let below = start.checked_sub(1).and_then(|before| self.run_at(before));
        let mut runs = self.runs.borrow_mut();
        let run = below.map_or(start, |run| run.start)..runs.remove(&end).unwrap_or(end);
        runs.insert(run.start, run.end);
        run
    }
}
