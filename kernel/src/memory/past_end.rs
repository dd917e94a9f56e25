//! The pages of a mapping that lie past the end of its file. Touching one raises `SIGBUS`.
//!
//! The processor knows only rights, so these pages have none. The rights that the guest asked for are kept here, and
//! take effect if the file grows.

use std::ops::Range;

use mini64_cpu::{Access, PAGE_SIZE, Region, Rights};

use super::{Memory, overlap};
use crate::errno::Result;
use crate::host::Identity;
use crate::kernel::Kernel;

#[derive(Clone)]
pub(crate) struct PastEnd {
    pub(super) pages: Range<u64>,
    pub(super) rights: Rights,
    file: Identity,
    /// The address at which the file's first byte would lie.
    origin: u64,
}

impl PastEnd {
    /// The part of it that lies in `range`, if any does.
    pub(super) fn within(&self, range: &Range<u64>) -> Option<PastEnd> {
        let pages = self.pages.start.max(range.start)..self.pages.end.min(range.end);
        (!pages.is_empty()).then(|| PastEnd { pages, ..self.clone() })
    }

    /// The first of its pages that a file of `size` bytes does not reach.
    fn boundary(&self, size: u64) -> u64 {
        let reached = size.next_multiple_of(PAGE_SIZE).saturating_sub(self.pages.start.wrapping_sub(self.origin));
        self.pages.start.saturating_add(reached).min(self.pages.end)
    }
}

impl Memory {
    /// The rights that the guest asked for at the start of `region`.
    pub fn asked_rights(&self, region: &Region) -> Rights {
        self.past_end_at(region.start).map_or(region.rights, |part| part.rights)
    }

    fn past_end_at(&self, address: u64) -> Option<&PastEnd> {
        self.past_end.iter().find(|part| part.pages.contains(&address))
    }

    /// Closes the pages of `range`, which shows `file`, that a file of `size` bytes does not reach.
    pub fn close_past_end(&mut self, range: Range<u64>, file: Identity, size: u64) -> Result<()> {
        let regions: Vec<Region> = self.space.regions_in(range.clone()).cloned().collect();
        for region in regions {
            let origin = region.start.wrapping_sub(region.offset.unwrap_or(0));
            let whole = PastEnd { pages: overlap(&region, &range), rights: region.rights, file, origin };
            // Whatever is closed already is the upper end.
            let closed = self.past_end.iter().filter_map(|part| part.within(&whole.pages));
            let end = closed.map(|part| part.pages.start).min().unwrap_or(whole.pages.end);
            whole.within(&(whole.boundary(size)..end)).map_or(Ok(()), |part| self.close(part))?;
        }
        Ok(())
    }

    pub(super) fn close(&mut self, part: PastEnd) -> Result<()> {
        self.space.protect(part.pages.clone(), Rights::empty())?;
        self.past_end.push(part);
        Ok(())
    }

    /// Forgets and returns what was noted about `range`.
    pub(super) fn take_past_end(&mut self, range: &Range<u64>) -> Vec<PastEnd> {
        let parts = std::mem::take(&mut self.past_end);
        let outside =
            parts.iter().flat_map(|part| [0..range.start, range.end..u64::MAX].map(|side| part.within(&side)));
        self.past_end.extend(outside.flatten());
        parts.iter().filter_map(|part| part.within(range)).collect()
    }
}

impl Kernel {
    /// Gives their rights to the pages that `file` reaches now that it has at least `size` bytes.
    pub fn open_reached_pages(&mut self, file: Identity, size: u64) -> Result<()> {
        for memory in self.memories.values_mut() {
            let parts = memory.past_end.iter().filter(|part| part.file == file);
            let reached: Vec<_> = parts.filter_map(|part| part.within(&(0..part.boundary(size)))).collect();
            for part in reached {
                memory.take_past_end(&part.pages);
                memory.space.protect(part.pages, part.rights)?;
            }
        }
        Ok(())
    }

    /// Whether the end of a file is all that forbids `access` at `address`.
    pub fn is_past_end(&self, address: u64, access: Access) -> bool {
        self.memory().past_end_at(address).is_some_and(|part| part.rights.allow(access))
    }

    /// Another program may have made the file longer. Returns whether it now reaches the closed page at `address`.
    pub fn has_grown_to(&mut self, address: u64) -> bool {
        let file = self.memory().past_end_at(address).map(|part| part.file);
        file.is_some_and(|file| self.reload_length(file).is_ok()) && self.memory().past_end_at(address).is_none()
    }
}
