//! Files that are mapped with `MAP_SHARED`.
//!
//! Every mapping of a file is a window onto the host's own mapping of it. So stores, reads and writes all agree at
//! once, whichever program makes them. What is left for the kernel is the file's length, and its time.

use std::ops::Range;

use mini64_cpu::{Contents, MapError, Region, Rights, SharedCopies, SharedFile, SharedMemory};

use crate::Errno;
use crate::errno::Result;
use crate::file::{OpenFile, flags};
use crate::host::{Identity, Target};
use crate::kernel::Kernel;
use crate::table::Id;

/// Of a change that is larger than this, a debugger is shown only the first part at the exact moment.
const LARGEST_CHANGE_SHOWN: u64 = 1 << 20;

#[derive(Clone)]
pub(crate) struct MappedFile {
    /// Kept open for as long as any mapping is left.
    file: Id<OpenFile>,
    /// Byte for byte at the file's offsets.
    memory: SharedMemory,
    size: u64,
}

impl MappedFile {
    pub fn snapshot(&self, copies: &mut SharedCopies) -> std::result::Result<MappedFile, MapError> {
        Ok(MappedFile { memory: copies.copy_of(&self.memory)?, ..*self })
    }

    fn shared(&self) -> &SharedFile {
        self.memory.file().expect("it was made from a file")
    }

    fn is_shown_by(&self, region: &Region) -> bool {
        region.shared_memory().is_some_and(|memory| memory.is_same(&self.memory))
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
        let identity = self.files[id].host_file(Errno::ENODEV)?.identity;
        let end = offset + (range.end - range.start);
        self.reload_length(identity)?;
        // The file is out of the table meanwhile, or replacing its last mapping would close it.
        let mut mapped = match self.mapped_files.remove(&identity) {
            Some(mapped) => mapped,
            None => self.start_mapping(id, end)?,
        };
        let result = self.widen_mapping(&mut mapped, id, end).and_then(|()| {
            self.map(range.clone(), rights, Contents::Shared { memory: &mapped.memory, offset }, label)?;
            self.memory_mut().close_past_end(range, identity, mapped.size)
        });
        self.mapped_files.insert(identity, mapped);
        result.inspect_err(|_| self.close_unmapped_files())
    }

    fn start_mapping(&mut self, id: Id<OpenFile>, length: u64) -> Result<MappedFile> {
        let file = self.files[id].host_file(Errno::ENODEV)?;
        let metadata = self.host.metadata(Target::Open(file.handle))?;
        let mapping = self.host.map(file.handle, length, flags::writes(self.files[id].flags))?;

        let path = self.files[id].path.clone().unwrap_or_default();
        let is_steady = self.is_steady(&path, file.identity);
        if is_steady {
            self.fs.known_files.mapped_by_host.insert(file.identity);
        }
        let is_guests_own = self.is_hermetic || metadata.links == 0 || self.fs.mounts.is_temporary(&path);
        let budget = (!is_steady).then(|| self.host.recording_budget());
        let shared = SharedFile::new(mapping, budget, !is_steady && !is_guests_own);
        self.hold(id);
        Ok(MappedFile { file: id, memory: SharedMemory::of_file(shared), size: metadata.size })
    }

    /// Makes the host's mapping reach to `end`, and allow all that the open file `id` does.
    fn widen_mapping(&mut self, mapped: &mut MappedFile, id: Id<OpenFile>, end: u64) -> Result<()> {
        let old = mapped.shared().pages();
        let gains_writing = flags::writes(self.files[id].flags) && !old.is_writable();
        if end <= old.length() && !gains_writing {
            return Ok(());
        }
        // Doubling keeps a file that grows bit by bit from needing a new mapping each time.
        let length = if end <= old.length() { old.length() } else { end.max(2 * old.length()) };
        let handle = self.files[if gains_writing { id } else { mapped.file }].host_file(Errno::ENODEV)?.handle;
        mapped.shared().replace_mapping(self.host.map(handle, length, gains_writing || old.is_writable())?);
        if gains_writing {
            self.hold(id);
            self.release(std::mem::replace(&mut mapped.file, id))?;
        }
        Ok(())
    }

    /// The file that `region` shows, if it is a shared mapping of one.
    pub fn file_behind(&self, region: &Region) -> Option<(Identity, Id<OpenFile>)> {
        let found = self.mapped_files.iter().find(|(_, mapped)| mapped.is_shown_by(region));
        found.map(|(&identity, mapped)| (identity, mapped.file))
    }

    /// Whether the guest shares a mapping with programs on the host, for all that it can know.
    pub fn has_public_mapping(&self) -> bool {
        self.mapped_files.values().any(|mapped| mapped.shared().is_public())
    }

    /// Updates a file's time if the guest has stored to it. The kernel never sees the stores themselves.
    pub fn note_stores(&mut self, identity: Identity) {
        if self.mapped_files.get(&identity).is_some_and(|mapped| mapped.shared().is_dirty()) {
            self.fs.note_written(identity, self.clock.date());
        }
    }

    /// Called before and after a system call changes `range` of a file, for the sake of a debugger that goes back.
    pub fn look_at_mapped(&self, identity: Identity, range: &Range<u64>) {
        if let Some(mapped) = self.mapped_files.get(&identity) {
            let end = range.end.min(mapped.size).min(range.start.saturating_add(LARGEST_CHANGE_SHOWN));
            mapped.shared().look_at(range.start.min(end)..end);
        }
    }

    /// Brings a file's mappings up to date with its length, which the guest or another program may have changed.
    pub fn reload_length(&mut self, identity: Identity) -> Result<()> {
        let Some(mapped) = self.mapped_files.get_mut(&identity) else { return Ok(()) };
        let handle = self.files[mapped.file].host_file(Errno::EIO)?.handle;
        let size = self.host.metadata(Target::Open(handle))?.size;
        if size < std::mem::replace(&mut mapped.size, size) {
            mapped.shared().note_truncation(size);
            for memory in self.memories.values_mut() {
                for region in memory.space.regions().filter(|region| mapped.is_shown_by(region)).collect::<Vec<_>>() {
                    memory.close_past_end(region.start..region.end, identity, size)?;
                }
            }
        }
        self.open_reached_pages(identity, size)
    }

    /// While the guest waited for the host, another program may have cut a mapped file short. Touching the lost pages
    /// must raise `SIGBUS` in the guest, and not in mini64.
    pub fn reload_public_lengths(&mut self) {
        for identity in self.files_in_order(|mapped| mapped.shared().is_public()) {
            // If the host cannot say, the length stays as it was.
            let _ = self.reload_length(identity);
        }
    }

    /// The table's own order is the host's, and must not show.
    fn files_in_order(&self, chosen: impl Fn(&MappedFile) -> bool) -> Vec<Identity> {
        let mut found = Vec::from_iter(self.mapped_files.iter().filter(|(_, mapped)| chosen(mapped)));
        found.sort_by_key(|(_, mapped)| mapped.file.number());
        found.into_iter().map(|(&identity, _)| identity).collect()
    }

    pub(super) fn close_unmapped_files(&mut self) {
        if self.mapped_files.is_empty() {
            return;
        }
        let regions = self.memories.values().flat_map(|memory| memory.space.regions_in(0..u64::MAX));
        let shown = Vec::from_iter(regions.filter_map(Region::shared_memory));
        for identity in self.files_in_order(|mapped| !shown.iter().any(|memory| memory.is_same(&mapped.memory))) {
            self.note_stores(identity);
            if let Some(mapped) = self.mapped_files.remove(&identity) {
                // The stores are in the file already, so an error in closing it loses nothing.
                let _ = self.release(mapped.file);
            }
        }
    }
}
