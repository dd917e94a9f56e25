//! Files that are mapped with `MAP_SHARED`.
//!
//! Every mapping of a file shows one block of shared memory, so they all agree. Stores into it are plain stores that
//! the kernel never sees; it finds the changed pages by their hashes, and writes them back when the file is read,
//! synchronised or unmapped, and when the run ends.

use std::collections::BTreeMap;
use std::ops::Range;

use mini64_cpu::{Contents, MapError, PAGE_SIZE, Region, Rights, SharedCopies, SharedMemory, page_of};
use xxhash_rust::xxh3::xxh3_128;

use crate::Errno;
use crate::errno::Result;
use crate::file::{CHUNK, OpenFile, flags};
use crate::host::{Handle, HostLink, Identity, Request, Target};
use crate::kernel::Kernel;
use crate::table::Id;

const PAGE: usize = PAGE_SIZE as usize;

#[derive(Clone)]
pub(crate) struct MappedFile {
    /// Kept open for as long as any mapping is left.
    pub file: Id<OpenFile>,
    handle: Handle,
    writable: bool,
    /// Byte for byte at the file's offsets.
    memory: SharedMemory,
    size: u64,
    /// For each page that has been read in, the hash of what the host's file holds there.
    clean: BTreeMap<u64, u128>,
}

impl MappedFile {
    pub fn snapshot(&self, copies: &mut SharedCopies) -> std::result::Result<MappedFile, MapError> {
        Ok(MappedFile { memory: copies.copy_of(&self.memory)?, ..self.clone() })
    }

    fn is_shown_by(&self, region: &Region) -> bool {
        region.shared_memory().is_some_and(|memory| memory.is_same(&self.memory))
    }

    fn page(&self, offset: u64) -> [u8; PAGE] {
        let mut page = [0; PAGE];
        self.memory.read(offset, &mut page);
        page
    }

    /// Reads in the pages of `range` that the file has and the memory lacks.
    fn fill(&mut self, host: &mut HostLink, range: Range<u64>) -> Result<()> {
        let end = range.end.min(self.size).min(self.memory.size());
        for start in (page_of(range.start)..end).step_by(CHUNK) {
            let chunk = start..end.min(start + CHUNK as u64).next_multiple_of(PAGE_SIZE);
            let missing: Vec<u64> = chunk.clone().step_by(PAGE).filter(|at| !self.clean.contains_key(at)).collect();
            if missing.is_empty() {
                continue;
            }
            let length = (chunk.end - start) as usize;
            let mut bytes = host.bytes(Request::Read { file: self.handle, offset: start, length })?.to_vec();
            bytes.resize(length, 0);
            for offset in missing {
                let page = &bytes[(offset - start) as usize..][..PAGE];
                // Writing zeros over zeros would only cost the host a page.
                if self.page(offset) != page {
                    self.memory.write(offset, page);
                }
                self.clean.insert(offset, xxh3_128(page));
            }
        }
        Ok(())
    }

    /// Writes the changed pages of `range` to the host, and returns whether there were any.
    fn write_back(&mut self, host: &mut HostLink, range: Range<u64>) -> Result<bool> {
        let (mut page, mut changed) = ([0; PAGE], false);
        for (&offset, clean) in self.clean.range_mut(page_of(range.start)..range.end) {
            self.memory.read(offset, &mut page);
            let hash = xxh3_128(&page);
            if hash != *clean {
                let bytes = &page[..(self.size - offset).min(PAGE_SIZE) as usize];
                host.perform(Request::Write { file: self.handle, offset: Some(offset), bytes })?;
                (*clean, changed) = (hash, true);
            }
        }
        Ok(changed)
    }
}

impl Kernel {
    /// Maps the regular file `id`, from `offset` on, at `range`.
    pub fn map_shared_file(
        &mut self,
        id: Id<OpenFile>,
        offset: u64,
        range: Range<u64>,
        rights: Rights,
        label: &str,
    ) -> Result<()> {
        let (file, writable) = (self.files[id].host_file(Errno::ENODEV)?, flags::writes(self.files[id].flags));
        let part = offset..offset + (range.end - range.start);
        self.reload_length(file.identity)?;
        let mut mapped = match self.mapped_files.remove(&file.identity) {
            Some(mapped) => mapped,
            None => {
                let size = self.host.metadata(Target::Open(file.handle))?.size;
                let memory = SharedMemory::new(part.end)?;
                self.hold(id);
                MappedFile { file: id, handle: file.handle, writable, memory, size, clean: BTreeMap::new() }
            }
        };
        // The file is out of the table meanwhile, or replacing its last mapping would close it.
        let result = (|| {
            if writable && !mapped.writable {
                self.hold(id);
                (mapped.handle, mapped.writable) = (file.handle, true);
                self.release(std::mem::replace(&mut mapped.file, id))?;
            }
            if part.end > mapped.memory.size() {
                self.enlarge(&mut mapped, part.end.saturating_mul(2))?;
            }
            self.map(range.clone(), rights, Contents::Shared { memory: &mapped.memory, offset }, label)?;
            self.memory_mut().close_past_end(range, file.identity, mapped.size)?;
            mapped.fill(&mut self.host, part)
        })();
        self.mapped_files.insert(file.identity, mapped);
        result
    }

    /// Moves a file's pages to a larger block, and all its mappings with them.
    fn enlarge(&mut self, mapped: &mut MappedFile, size: u64) -> Result<()> {
        let larger = SharedMemory::new(size)?;
        mapped.clean.keys().for_each(|&offset| larger.write(offset, &mapped.page(offset)));
        for space in self.memories.values_mut().map(|memory| &mut memory.space) {
            for region in space.regions().filter(|region| mapped.is_shown_by(region)).collect::<Vec<_>>() {
                let contents = Contents::Shared { memory: &larger, offset: region.offset.unwrap_or(0) };
                space.map(region.start..region.end, region.rights, contents, &region.label)?;
            }
        }
        mapped.memory = larger;
        Ok(())
    }

    /// The file that `region` shows, if it is a shared mapping of one.
    pub fn file_behind(&self, region: &Region) -> Option<(Identity, Id<OpenFile>)> {
        let found = self.mapped_files.iter().find(|(_, mapped)| mapped.is_shown_by(region));
        found.map(|(&identity, mapped)| (identity, mapped.file))
    }

    /// Brings `range` of the host's file up to date with its mappings, if it has any.
    pub fn write_back(&mut self, identity: Identity, range: Range<u64>) -> Result<()> {
        if let Some(mapped) = self.mapped_files.get_mut(&identity).filter(|mapped| mapped.writable)
            && mapped.write_back(&mut self.host, range)?
        {
            self.fs.note_written(identity, self.clock.date());
        }
        Ok(())
    }

    /// Brings every mapped file up to date.
    pub fn write_back_all(&mut self) -> Result<()> {
        self.files_in_order(|_| true).into_iter().try_for_each(|(identity, _)| self.write_back(identity, 0..u64::MAX))
    }

    /// The table's own order is the host's, and must not show.
    fn files_in_order(&self, chosen: impl Fn(&MappedFile) -> bool) -> Vec<(Identity, Id<OpenFile>)> {
        let found = self.mapped_files.iter().filter(|(_, mapped)| chosen(mapped));
        let mut files: Vec<_> = found.map(|(&identity, mapped)| (identity, mapped.file)).collect();
        files.sort_by_key(|(_, file)| file.number());
        files
    }

    /// Brings a file's mappings up to date after `changed`, and perhaps its length, were changed on the host.
    pub fn reload_mapped(&mut self, identity: Identity, changed: Range<u64>) -> Result<()> {
        let Some(mapped) = self.mapped_files.get_mut(&identity) else { return Ok(()) };
        let size = self.host.metadata(Target::Open(mapped.handle))?.size;
        let stale = if size == mapped.size { changed } else { changed.start.min(mapped.size).min(size)..u64::MAX };
        if size > mapped.size && mapped.writable {
            // The old last page is about to be read again, and may hold stores that the host has not seen.
            mapped.write_back(&mut self.host, stale.clone())?;
        }
        if size < mapped.size {
            for memory in self.memories.values_mut() {
                for region in memory.space.regions().filter(|region| mapped.is_shown_by(region)).collect::<Vec<_>>() {
                    memory.close_past_end(region.start..region.end, identity, size)?;
                }
            }
        }
        mapped.size = size;
        for (offset, _) in mapped.clean.extract_if(page_of(stale.start)..stale.end, |_, _| true) {
            mapped.memory.write(offset, &[0; PAGE]);
        }
        mapped.fill(&mut self.host, stale)?;
        self.open_reached_pages(identity, size)
    }

    /// Brings a file's mappings up to date with a length that another program may have changed.
    pub(super) fn reload_length(&mut self, identity: Identity) -> Result<()> {
        self.reload_mapped(identity, u64::MAX..u64::MAX)
    }

    pub(super) fn close_unmapped_files(&mut self) {
        if self.mapped_files.is_empty() {
            return;
        }
        let regions: Vec<Region> = self.memories.values().flat_map(|memory| memory.space.regions()).collect();
        self.close_mapped_files(|mapped| !regions.iter().any(|region| mapped.is_shown_by(region)));
    }

    /// Writes back and closes the `chosen` files. The guest cannot be told of a failure, so the user will be.
    pub fn close_mapped_files(&mut self, chosen: impl Fn(&MappedFile) -> bool) {
        for (identity, file) in self.files_in_order(chosen) {
            let (path, written) = (self.files[file].path.clone(), self.write_back(identity, 0..u64::MAX));
            self.mapped_files.remove(&identity);
            if let Err(error) = written.and(self.release(file)) {
                self.clues.lost_writes.push((path.unwrap_or_default(), error));
            }
        }
    }
}
