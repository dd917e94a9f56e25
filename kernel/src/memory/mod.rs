//! A process's memory: its address space, its heap, and how much of the memory limit it uses.

mod access;
mod file_bytes;
mod mapped_files;
mod past_end;
mod ranges;

use std::ops::Range;

use mini64_cpu::{AddressSpace, Contents, FileBytes, MapError, Region, Rights, SharedCopies};
use mini64_loader::STACK_SIZE;

pub(crate) use access::Reader;
pub(crate) use access::{as_bytes, pair};
pub(crate) use file_bytes::KnownFiles;
pub(crate) use mapped_files::MappedFile;
use past_end::PastEnd;
use ranges::Ranges;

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
    sparse: Ranges,
    /// What a child does not get, after `MADV_DONTFORK`.
    pub dropped_on_fork: Ranges,
    /// What a child gets as zeros, after `MADV_WIPEONFORK`.
    pub wiped_on_fork: Ranges,
}

impl Memory {
    pub fn new(space: AddressSpace, heap_start: u64, used: u64) -> Memory {
        Memory {
            space,
            heap: heap_start..heap_start,
            used,
            peak: used,
            past_end: Vec::new(),
            sparse: Ranges::default(),
            dropped_on_fork: Ranges::default(),
            wiped_on_fork: Ranges::default(),
        }
    }

    pub fn snapshot(&mut self, copies: &mut SharedCopies) -> std::result::Result<Memory, MapError> {
        self.space.snapshot(copies).map(|space| self.with_space(space))
    }

    fn with_space(&self, space: AddressSpace) -> Memory {
        Memory {
            space,
            heap: self.heap.clone(),
            past_end: self.past_end.clone(),
            sparse: self.sparse.clone(),
            dropped_on_fork: self.dropped_on_fork.clone(),
            wiped_on_fork: self.wiped_on_fork.clone(),
            ..*self
        }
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
        range.end - range.start - self.sparse.within(range).map(|part| part.end - part.start).sum::<u64>()
    }

    /// Gives `range` the advice about `fork` that holds at `model`.
    pub fn copy_fork_advice(&mut self, model: u64, range: Range<u64>) {
        for advised in [&mut self.dropped_on_fork, &mut self.wiped_on_fork] {
            if advised.within(&(model..model + 1)).count() > 0 {
                advised.insert(range.clone());
            }
        }
    }

    fn forget_fork_advice(&mut self, range: &Range<u64>) {
        self.dropped_on_fork.remove(range);
        self.wiped_on_fork.remove(range);
    }

    fn fork(&mut self) -> std::result::Result<Memory, MapError> {
        const EVERYTHING: Range<u64> = 0..u64::MAX;
        let space = self.space.fork();
        let mut child = self.with_space(space);
        for range in self.wiped_on_fork.within(&EVERYTHING) {
            for region in self.space.regions_in(range.clone()) {
                child.space.map(overlap(region, &range), region.rights, Contents::Zeros, &region.label)?;
            }
        }
        for range in self.dropped_on_fork.within(&EVERYTHING) {
            child.used = child.used.saturating_sub(child.used_in(&range));
            child.space.unmap(range.clone())?;
            child.take_past_end(&range);
            child.sparse.remove(&range);
            child.forget_fork_advice(&range);
        }
        Ok(child)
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
        let child = self.memory_mut().fork()?;
        Ok(self.memories.insert(child))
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
        self.rearrange(&range, rights, |space| space.map(range.clone(), rights, contents, label))?;
        self.memory_mut().forget_fork_advice(&range);
        Ok(())
    }

    pub fn map_private_file(
        &mut self,
        file: &FileBytes,
        offset: u64,
        range: Range<u64>,
        rights: Rights,
        label: &str,
    ) -> Result<()> {
        let length = range.end - range.start;
        self.map(range.clone(), rights, Contents::File { file, offset, length }, label)?;
        match self.fs.known_files.identity_of(file) {
            Some(identity) => self.memory_mut().close_past_end(range, identity, file.size()),
            None => Ok(()),
        }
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
        self.memory_mut().sparse.remove(&range);
        self.memory_mut().forget_fork_advice(&range);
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
        self.memory_mut().sparse.insert(range.clone());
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
