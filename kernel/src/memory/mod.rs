//! A process's memory: its address space, its heap, and how much of the memory limit it uses.

mod access;
mod file_bytes;
mod mapped_files;
mod past_end;

use std::ops::Range;

use mini64_cpu::{AddressSpace, Contents, MapError, Region, Rights, SharedCopies};
use mini64_loader::STACK_SIZE;

pub(crate) use access::{as_bytes, pair};
pub(crate) use file_bytes::KnownFiles;
pub(crate) use mapped_files::MappedFile;
use past_end::PastEnd;

use crate::Errno;
use crate::errno::{Result, require};
use crate::kernel::Kernel;
use crate::process::{RLIMIT_AS, TOTAL_MEMORY};
use crate::table::Id;

/// Four times Linux's default for a process.
const MAX_MAPPINGS: usize = 1 << 18;

pub(crate) struct Memory {
    pub space: AddressSpace,
    /// From the end of the bss to the program break.
    pub heap: Range<u64>,
    /// The bytes that are mapped with any right, apart from the stack. Reservations without rights cost nothing.
    pub used: u64,
    /// The most that `used` has been.
    pub peak: u64,
    past_end: Vec<PastEnd>,
    /// Reservations that are not counted even where they have rights, because the guest means to use little of them.
    sparse: Vec<Range<u64>>,
}

impl Memory {
    pub fn new(space: AddressSpace, heap_start: u64, used: u64) -> Memory {
        Memory { space, heap: heap_start..heap_start, used, peak: used, past_end: Vec::new(), sparse: Vec::new() }
    }

    pub fn snapshot(&mut self, copies: &mut SharedCopies) -> std::result::Result<Memory, MapError> {
        self.space.snapshot(copies).map(|space| self.with_space(space))
    }

    fn with_space(&self, space: AddressSpace) -> Memory {
        Memory { space, heap: self.heap.clone(), past_end: self.past_end.clone(), sparse: self.sparse.clone(), ..*self }
    }

    fn used_in(&self, range: &Range<u64>) -> u64 {
        let accessible = self.space.regions_in(range.clone()).filter(|region| !region.rights.is_empty());
        let closed = self.past_end.iter().filter(|part| !part.rights.is_empty()).filter_map(|part| part.within(range));
        accessible
            .map(|region| overlap(region, range))
            .chain(closed.map(|part| part.pages))
            .map(|part| self.counted(&part))
            .sum()
    }

    /// How many bytes of `range` count against the limit while they have rights.
    fn counted(&self, range: &Range<u64>) -> u64 {
        let sparse = self.sparse.iter().map(|part| part.end.min(range.end).saturating_sub(part.start.max(range.start)));
        range.end - range.start - sparse.sum::<u64>()
    }

    fn forget_sparse(&mut self, range: &Range<u64>) {
        let sides = |part: &Range<u64>| [part.start..part.end.min(range.start), part.start.max(range.end)..part.end];
        self.sparse = self.sparse.iter().flat_map(sides).filter(|side| !side.is_empty()).collect();
    }
}

/// The part of `range` that lies in `region`.
pub(crate) fn overlap(region: &Region, range: &Range<u64>) -> Range<u64> {
    region.start.max(range.start)..region.end.min(range.end)
}

impl From<MapError> for Errno {
    fn from(error: MapError) -> Errno {
        match error {
            MapError::BadRange | MapError::BadContents => Errno::EINVAL,
            MapError::NotMapped | MapError::OutOfMemory => Errno::ENOMEM,
        }
    }
}

impl Kernel {
    /// A copy of the current process's memory, for its child.
    pub fn fork_memory(&mut self) -> Result<Id<Memory>> {
        self.require_memory(self.memory().used)?;
        let space = self.memory_mut().space.fork();
        Ok(self.memories.insert(self.memory().with_space(space)))
    }

    /// Frees memory that a process has left, unless another shares it. The first process's stays, to be looked at.
    pub fn release_memory(&mut self, id: Id<Memory>) {
        let mut users = self.processes.iter().filter(|(process, user)| *process == self.first || user.ending.is_none());
        if !users.any(|(_, user)| user.memory == id) {
            drop(users);
            self.memories.remove(id);
            self.close_unmapped_files();
        }
    }

    /// Checks that the limit leaves room for `size` more bytes.
    fn require_memory(&mut self, size: u64) -> Result<()> {
        if size > 0 && self.memories.values().map(|memory| memory.used).sum::<u64>() + size > self.memory_limit {
            self.clues.memory_limit_reached = true;
            return Err(Errno::ENOMEM);
        }
        Ok(())
    }

    pub fn map(&mut self, range: Range<u64>, rights: Rights, contents: Contents, label: &str) -> Result<()> {
        self.require_room_for_mapping()?;
        let space = &self.memory().space;
        let replaced = space.regions_in(range.clone()).map(|region| overlap(region, &range));
        let added = range.end - range.start - replaced.map(|part| part.end - part.start).sum::<u64>();
        // Linux counts only the part of the stack that is in use.
        if added > 0 && (space.mapped_size() + added).saturating_sub(STACK_SIZE) > self.process().limits[RLIMIT_AS].soft
        {
            return Err(Errno::ENOMEM);
        }
        self.rearrange(&range, rights, |space| space.map(range.clone(), rights, contents, label)).map(drop)
    }

    fn require_room_for_mapping(&self) -> Result<()> {
        require(!self.memory().space.has_regions(MAX_MAPPINGS), Errno::ENOMEM)
    }

    pub fn unmap(&mut self, range: Range<u64>) -> Result<()> {
        if self
            .memory()
            .space
            .region_at(range.start)
            .is_some_and(|region| region.start < range.start && range.end < region.end)
        {
            self.require_room_for_mapping()?;
        }
        self.rearrange(&range, Rights::empty(), |space| space.unmap(range.clone()))?;
        self.memory_mut().forget_sparse(&range);
        Ok(())
    }

    /// Maps zeros that the guest has said it will not all use. Like Linux, this lets a huge mapping through
    /// uncounted, unless the user has chosen a limit.
    pub fn map_sparse(&mut self, range: Range<u64>, rights: Rights) -> Result<()> {
        const HUGE: u64 = 1 << 30;
        if range.end - range.start < HUGE || self.memory_limit != TOTAL_MEMORY {
            return self.map(range, rights, Contents::Zeros, "");
        }
        self.map(range.clone(), Rights::empty(), Contents::Zeros, "")?;
        self.memory_mut().forget_sparse(&range);
        self.memory_mut().sparse.push(range.clone());
        self.protect(range.clone(), rights).or_else(|error| self.unmap(range).and(Err(error)))
    }

    pub fn protect(&mut self, range: Range<u64>, rights: Rights) -> Result<()> {
        self.require_room_for_mapping()?;
        for mut part in self.rearrange(&range, rights, |space| space.protect(range.clone(), rights))? {
            part.rights = rights;
            self.memory_mut().close(part)?;
        }
        Ok(())
    }

    /// Makes a `change` that leaves all of `range` with `rights`, if the memory limit allows it.
    /// Returns the parts that lay past the end of a file.
    fn rearrange(
        &mut self,
        range: &Range<u64>,
        rights: Rights,
        change: impl FnOnce(&mut AddressSpace) -> std::result::Result<(), MapError>,
    ) -> Result<Vec<PastEnd>> {
        let memory = self.memory();
        let added = if rights.is_empty() { 0 } else { memory.counted(range) };
        let used = (memory.used + added).saturating_sub(memory.used_in(range));
        let was_shared = memory.space.regions_in(range.clone()).any(|region| region.shared_memory().is_some());
        self.require_memory(used.saturating_sub(memory.used))?;
        let memory = self.memory_mut();
        change(&mut memory.space)?;
        (memory.used, memory.peak) = (used, memory.peak.max(used));
        let past_end = memory.take_past_end(range);
        if was_shared {
            self.close_unmapped_files();
        }
        Ok(past_end)
    }
}
