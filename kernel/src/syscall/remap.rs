//! `mremap`, which resizes or moves a mapping.

use std::ops::Range;

use mini64_cpu::{Contents, PAGE_SIZE, Region, Rights};
use mini64_loader::MAPPING_AREA;

use super::memory::{MAP_FIXED, pages};
use super::require;
use crate::Errno;
use crate::errno::Result;
use crate::file::CHUNK;
use crate::kernel::Kernel;
use crate::wait::Outcome;

const MREMAP_MAYMOVE: u32 = 1;
const MREMAP_FIXED: u32 = 2;

impl Kernel {
    pub(super) fn mremap(&mut self, address: u64, size: u64, new_size: u64, flags: u32, new_address: u64) -> Outcome {
        const MOVE_TO: u32 = MREMAP_MAYMOVE | MREMAP_FIXED;
        require(matches!(flags, 0 | MREMAP_MAYMOVE | MOVE_TO) && size > 0 && new_size > 0, Errno::EINVAL)?;
        let old = pages(address, size, Errno::EINVAL)?;
        let new_size = pages(0, new_size, Errno::ENOMEM)?.end;
        let (_, regions) = self.mapped_pages(address, size).map_err(|_| Errno::EFAULT)?;
        let first = &regions[0];
        let in_place = address..address + new_size;
        if flags != MOVE_TO && in_place.end <= old.end {
            return Ok(if in_place == old { address } else { self.unmap(in_place.end..old.end).and(Ok(address))? });
        }
        let is_alike = |region: &Region| region.rights == first.rights && region.label == first.label;
        require(regions.iter().all(is_alike), Errno::EFAULT)?;
        let shows_file = first.private_file().is_some() || self.file_behind(first).is_some();
        require(in_place.end <= old.end || first.offset.is_none() || shows_file, Errno::ENOMEM)?;

        if flags != MOVE_TO && in_place.end <= MAPPING_AREA.end && self.memory().space.is_free(old.end..in_place.end) {
            self.map_like(first, old.end, old.end..in_place.end)?;
            self.memory_mut().copy_fork_advice(address, in_place);
            return Ok(address);
        }
        require(flags != 0, Errno::ENOMEM)?;
        let new =
            if flags == MOVE_TO { self.place(new_address, new_size, MAP_FIXED) } else { self.place(0, new_size, 0) }?;
        require(new.end <= old.start || old.end <= new.start, Errno::EINVAL)?;
        self.map_like(first, address, new.clone())?;
        self.memory_mut().copy_fork_advice(address, new.clone());
        if first.shared_memory().is_none() {
            self.move_contents(&regions, old.start..old.end.min(in_place.end), new.start)?;
        }
        Ok(self.unmap(old).and(Ok(new.start))?)
    }

    /// Maps `range` as more of what `model` has, or would have, from the address `from` on.
    fn map_like(&mut self, model: &Region, from: u64, range: Range<u64>) -> Result<()> {
        let Region { rights, ref label, .. } = *model;
        let Some(offset) = model.offset.map(|offset| offset + (from - model.start)) else {
            return self.map(range, rights, Contents::Zeros, label);
        };
        if let Some((_, id)) = self.file_behind(model) {
            self.map_shared_file(id, offset, range, rights, label)
        } else if let Some(memory) = &model.shared_memory() {
            self.map(range, rights, Contents::Shared { memory, offset }, label)
        } else if let Some(file) = model.private_file() {
            self.map_private_file(file, offset, range, rights, label)
        } else {
            self.map(range, rights, Contents::Bytes { bytes: &[], offset }, label)
        }
    }

    /// Copies what the guest has written in `old` to the same places from `new_start` on. Each piece is given back as
    /// soon as it is copied, so that a large block is never in memory twice.
    fn move_contents(&mut self, regions: &[Region], old: Range<u64>, new_start: u64) -> Result<()> {
        const PAGE: usize = PAGE_SIZE as usize;
        let mut buffer = vec![0; CHUNK];
        let space = &mut self.memory_mut().space;
        for region in regions {
            let written = region.written().start.max(old.start)..region.written().end.min(old.end);
            for from in written.clone().step_by(CHUNK) {
                let bytes = &mut buffer[..(written.end - from).min(CHUNK as u64) as usize];
                space.peek(from, bytes)?;
                for (page, to) in bytes.chunks(PAGE).zip((new_start + (from - old.start)..).step_by(PAGE)) {
                    // Anonymous memory starts as zeros, which cost nothing until they are written.
                    if region.private_file().is_none() && *page == [0; PAGE] {
                        continue;
                    }
                    let rights = space.region_at(to).map_or(Rights::empty(), |target| target.rights);
                    let needs_rights = rights.is_empty().then_some(to..to + PAGE_SIZE);
                    needs_rights.iter().try_for_each(|pages| space.protect(pages.clone(), Rights::READ))?;
                    space.poke(to, page)?;
                    needs_rights.iter().try_for_each(|pages| space.protect(pages.clone(), rights))?;
                }
                if region.private_file().is_none() {
                    space.discard(from..from + bytes.len() as u64)?;
                }
            }
        }
        Ok(())
    }
}
