//! Calls that change the address space.

use std::cmp::Ordering;
use std::ops::Range;

use mini64_cpu::{Contents, PAGE_SIZE, Region, Rights, SharedMemory, page_of};
use mini64_loader::{MAPPING_AREA, STACK_LABEL, STACK_TOP};

use super::{require, zero};
use crate::Errno;
use crate::errno::Result;
use crate::file::flags::{reads, writes};
use crate::file::{FileKind, OpenFile};
use crate::fs::Device;
use crate::host::Request;
use crate::kernel::Kernel;
use crate::memory::overlap;
use crate::table::Id;
use crate::wait::Outcome;

pub(super) const PROT_READ: u32 = 1;
pub(super) const PROT_WRITE: u32 = 2;
pub(super) const PROT_EXEC: u32 = 4;
const PROT_GROWSDOWN: u32 = 0x100_0000;

pub(super) const MAP_SHARED: u32 = 1;
pub(super) const MAP_PRIVATE: u32 = 2;
pub(super) const MAP_FIXED: u32 = 0x10;
pub(super) const MAP_ANONYMOUS: u32 = 0x20;
const MAP_32BIT: u32 = 0x40;
const MAP_NORESERVE: u32 = 0x4000;
const MAP_HUGETLB: u32 = 0x4_0000;
const MAP_SYNC: u32 = 0x8_0000;
pub(super) const MAP_FIXED_NOREPLACE: u32 = 0x10_0000;

const HEAP_LABEL: &str = "[heap]";

/// Where `MAP_32BIT` puts things: the second gibibyte.
const LOW_AREA: Range<u64> = 1 << 30..1 << 31;

/// The processor numbers the three rights as Linux does.
fn rights(protection: u32) -> Rights {
    const { assert!(Rights::WRITE.bits() as u32 == PROT_WRITE && Rights::EXECUTE.bits() as u32 == PROT_EXEC) };
    Rights::from_bits_truncate(protection as u8)
}

/// The whole pages from `address` that hold `size` bytes, or `too_large`.
pub(super) fn pages(address: u64, size: u64, too_large: Errno) -> Result<Range<u64>> {
    require(address.is_multiple_of(PAGE_SIZE), Errno::EINVAL)?;
    let end = address.checked_add(size).filter(|&end| end <= STACK_TOP).ok_or(too_large)?;
    Ok(address..end.next_multiple_of(PAGE_SIZE))
}

impl Kernel {
    /// Moves the end of the heap. The only sign of failure is that it has not moved.
    pub(super) fn brk(&mut self, end: u64) -> u64 {
        let heap = self.memory().heap.clone();
        if !(heap.start..STACK_TOP).contains(&end) {
            return heap.end;
        }
        let (old, new) = (heap.end.next_multiple_of(PAGE_SIZE), end.next_multiple_of(PAGE_SIZE));
        let result = match new.cmp(&old) {
            Ordering::Less => self.unmap(new..old),
            Ordering::Equal => Ok(()),
            _ if !self.memory().space.is_free(old..new + PAGE_SIZE) => Err(Errno::ENOMEM),
            _ => self.map(old..new, Rights::READ | Rights::WRITE, Contents::Zeros, HEAP_LABEL),
        };
        if result.is_ok() {
            self.memory_mut().heap.end = end;
        }
        self.memory().heap.end
    }

    pub(super) fn mmap(
        &mut self,
        address: u64,
        size: u64,
        protection: u32,
        flags: u32,
        fd: i32,
        offset: u64,
    ) -> Outcome {
        require(offset.is_multiple_of(PAGE_SIZE), Errno::EINVAL)?;
        let file = (flags & MAP_ANONYMOUS == 0).then(|| self.file(fd)).transpose()?;
        require(size > 0 && flags & (MAP_SHARED | MAP_PRIVATE) != 0, Errno::EINVAL)?;
        require(flags & MAP_HUGETLB == 0, Errno::ENOMEM)?;
        // With both types set, which is `MAP_SHARED_VALIDATE`, a flag that cannot be honoured is an error.
        let wants_sync = MAP_SHARED | MAP_PRIVATE | MAP_SYNC;
        require(flags & wants_sync != wants_sync, Errno::EOPNOTSUPP)?;
        let (range, rights, shared) = (self.place(address, size, flags)?, rights(protection), flags & MAP_SHARED != 0);
        match file.filter(|&id| !matches!(self.files[id].kind, FileKind::Device(Device::Zero))) {
            Some(id) => self.map_file(id, offset, range.clone(), rights, shared)?,
            None if shared => {
                let memory = SharedMemory::new(range.end - range.start).map_err(Errno::from)?;
                self.map(range.clone(), rights, Contents::Shared { memory: &memory, offset: 0 }, "")?;
            }
            None if flags & MAP_NORESERVE != 0 => self.map_sparse(range.clone(), rights)?,
            None => self.map(range.clone(), rights, Contents::Zeros, "")?,
        }
        Ok(range.start)
    }

    /// Where a new mapping goes: where the guest asks if it can, else in the highest gap that is large enough.
    pub(super) fn place(&self, address: u64, size: u64, flags: u32) -> Result<Range<u64>> {
        let space = &self.memory().space;
        if flags & (MAP_FIXED | MAP_FIXED_NOREPLACE) != 0 {
            let range = pages(address, size, Errno::ENOMEM)?;
            require(address >= MAPPING_AREA.start, Errno::EPERM)?;
            require(flags & MAP_FIXED_NOREPLACE == 0 || space.is_free(range.clone()), Errno::EEXIST)?;
            return Ok(range);
        }
        let size = pages(0, size, Errno::ENOMEM)?.end;
        let hinted = pages(page_of(address).max(MAPPING_AREA.start), size, Errno::ENOMEM).ok();
        let area = if flags & MAP_32BIT != 0 { LOW_AREA } else { MAPPING_AREA };
        let hinted =
            hinted.filter(|range| address >= PAGE_SIZE && range.end <= area.end && space.is_free(range.clone()));
        hinted.or_else(|| space.find_free(size, area).map(|start| start..start + size)).ok_or(Errno::ENOMEM)
    }

    fn map_file(
        &mut self,
        id: Id<OpenFile>,
        offset: u64,
        range: Range<u64>,
        rights: Rights,
        shared: bool,
    ) -> Result<()> {
        let OpenFile { flags, ref path, ref kind, .. } = self.files[id];
        require(reads(flags) && (!shared || !rights.contains(Rights::WRITE) || writes(flags)), Errno::EACCES)?;
        require(offset.saturating_add(range.end - range.start) <= i64::MAX as u64, Errno::EOVERFLOW)?;
        require(matches!(kind, FileKind::Regular(_) | FileKind::Text(_)), Errno::ENODEV)?;
        let label = path.as_ref().map(ToString::to_string).unwrap_or_default();
        if shared {
            return self.map_shared_file(id, offset, range, rights, &label);
        }
        let length = range.end - range.start;
        let path = path.clone().unwrap_or_default();
        let FileKind::Regular(file) = *kind else {
            let bytes = self.read_chunk(id, Some(offset), length as usize).map_err(|_| Errno::EIO)?;
            return self.map(range, rights, Contents::Bytes { bytes: &bytes, offset }, &label);
        };
        let bytes = self.mapped_bytes(file.handle, &path)?;
        self.map_private_file(&bytes, offset, range, rights, &label)
    }

    pub(super) fn munmap(&mut self, address: u64, size: u64) -> Outcome {
        zero(self.unmap(pages(address, size, Errno::EINVAL)?))
    }

    /// The pages of a range that must all be mapped, and the regions that hold them, with the rights asked for.
    pub(super) fn mapped_pages(&self, address: u64, size: u64) -> Result<(Range<u64>, Vec<Region>)> {
        let (range, space) = (pages(address, size, Errno::ENOMEM)?, &self.memory().space);
        require(space.is_mapped(range.clone()), Errno::ENOMEM)?;
        let mut regions: Vec<Region> = space.regions_in(range.clone()).cloned().collect();
        regions.iter_mut().for_each(|region| region.rights = self.memory().asked_rights(region));
        Ok((range, regions))
    }

    pub(super) fn mprotect(&mut self, address: u64, size: u64, protection: u32) -> Outcome {
        require(protection & !(PROT_READ | PROT_WRITE | PROT_EXEC | PROT_GROWSDOWN) == 0, Errno::EINVAL)?;
        let (mut range, regions) = self.mapped_pages(address, size)?;
        let mut files = regions.iter().filter_map(|region| self.file_behind(region));
        require(protection & PROT_WRITE == 0 || files.all(|(_, id)| writes(self.files[id].flags)), Errno::EACCES)?;
        if protection & PROT_GROWSDOWN != 0 {
            range.start = self.stack_bottom().filter(|&bottom| bottom <= address).ok_or(Errno::EINVAL)?;
        }
        if range.is_empty() { Ok(0) } else { zero(self.protect(range, rights(protection))) }
    }

    fn stack_bottom(&self) -> Option<u64> {
        let mut regions = self.memory().space.regions_in(MAPPING_AREA.end..STACK_TOP);
        regions.find(|region| &*region.label == STACK_LABEL).map(|region| region.start)
    }

    /// Extends the stack to `size` bytes, as far as the gap above the mappings allows.
    pub(super) fn grow_stack(&mut self, size: u64) -> Result<()> {
        const GUARD: u64 = 1 << 20;
        let wanted = page_of(STACK_TOP.saturating_sub(size)).max(MAPPING_AREA.end + GUARD);
        let Some(bottom) = self.stack_bottom().filter(|&bottom| bottom > wanted) else { return Ok(()) };
        let space = &mut self.memory_mut().space;
        match space.region_at(bottom).map(|region| region.rights) {
            Some(rights) if space.is_free(wanted..bottom) => {
                Ok(space.map(wanted..bottom, rights, Contents::Zeros, STACK_LABEL)?)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn madvise(&mut self, address: u64, size: u64, advice: i32) -> Outcome {
        const MADV_DONTNEED: i32 = 4;
        const MADV_DONTFORK: i32 = 10;
        const MADV_DOFORK: i32 = 11;
        const MADV_WIPEONFORK: i32 = 18;
        const MADV_KEEPONFORK: i32 = 19;
        const MADV_DONTNEED_LOCKED: i32 = 24;
        require(matches!(advice, 0..=4 | 8 | 10..=24), Errno::EINVAL)?;
        let (range, regions) = self.mapped_pages(address, size)?;
        let memory = self.memory_mut();
        match advice {
            MADV_DONTNEED | MADV_DONTNEED_LOCKED => {
                for region in regions.iter().filter(|region| region.offset.is_none() || region.private_file().is_some())
                {
                    memory.space.discard(overlap(region, &range)).map_err(Errno::from)?;
                }
            }
            MADV_DONTFORK => memory.dropped_on_fork.insert(range),
            MADV_DOFORK => memory.dropped_on_fork.remove(&range),
            MADV_WIPEONFORK => {
                require(regions.iter().all(|region| region.offset.is_none()), Errno::EINVAL)?;
                memory.wiped_on_fork.insert(range);
            }
            MADV_KEEPONFORK => memory.wiped_on_fork.remove(&range),
            // All other advice is only about speed, or core files.
            _ => {}
        }
        Ok(0)
    }

    /// No guest can tell whether its pages are swapped out, so all that is left of locking them is the check.
    pub(super) fn lock_memory(&mut self, address: u64, size: u64) -> Outcome {
        zero(self.mapped_pages(page_of(address), size.saturating_add(address % PAGE_SIZE)).map(drop))
    }

    pub(super) fn msync(&mut self, address: u64, size: u64, flags: u32) -> Outcome {
        const MS_SYNC: u32 = 4;
        require(matches!(flags, 0..=4 | 6), Errno::EINVAL)?;
        let (_, regions) = self.mapped_pages(address, size)?;
        let mut files = Vec::from_iter(regions.iter().filter_map(|region| self.file_behind(region)));
        files.dedup();
        for (identity, id) in files {
            self.note_stores(identity);
            if flags & MS_SYNC != 0 {
                self.host.perform(Request::Sync(self.files[id].host_file(Errno::EIO)?.handle))?;
            }
        }
        Ok(0)
    }

    /// Every mapped page counts as being in memory.
    pub(super) fn mincore(&mut self, address: u64, size: u64, out: u64) -> Outcome {
        let (range, _) = self.mapped_pages(address, size)?;
        let (count, resident) = ((range.end - range.start) / PAGE_SIZE, [1; PAGE_SIZE as usize]);
        for done in (0..count).step_by(resident.len()) {
            self.store_bytes(out.wrapping_add(done), &resident[..(count - done).min(PAGE_SIZE) as usize])?;
        }
        Ok(0)
    }
}
