//! Reading and writing an address space, with every byte checked.

use std::ops::Range;
use std::rc::Rc;

use super::backing::Backing;
use super::region::{Region, overlap};
use super::{Access, AddressSpace, MemoryFault, PAGE_SIZE, Rights, SharedFile, page_of};

/// How many neighbours on each side a [`HostRange`] may span.
const NEIGHBOURS_JOINED: usize = 3;

/// Guest addresses that all permit some access and lie contiguously on the host. It holds until the
/// address space records a revocation that overlaps it.
pub(crate) struct HostRange {
    pub guest: Range<u64>,
    /// Where `guest.start` is on the host.
    pub host: *mut u8,
}

impl AddressSpace {
    /// Checks that the guest may access all `size` bytes at `address`.
    pub fn check(&self, address: u64, size: u64, access: Access) -> Result<(), MemoryFault> {
        self.check_with(address, size, access, |rights| rights.allow(access))
    }

    /// Reads what the guest could, without affecting its run.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), MemoryFault> {
        self.check(address, buffer.len() as u64, Access::Read)?;
        self.copy_out(address, buffer, Backing::read);
        Ok(())
    }

    /// Reads on the guest's behalf. Unlike [`read`](Self::read) this is a part of its run, which a clone must repeat.
    pub fn load(&self, address: u64, buffer: &mut [u8]) -> Result<(), MemoryFault> {
        self.check(address, buffer.len() as u64, Access::Read)?;
        self.copy_out(address, buffer, Backing::load);
        Ok(())
    }

    /// Writes as the guest would: all of `bytes`, or nothing.
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), MemoryFault> {
        self.check(address, bytes.len() as u64, Access::Write)?;
        self.note_access(address, bytes.len() as u64, Access::Write);
        if self.store_exchanging(address, bytes) { Ok(()) } else { self.copy_in(address, bytes, SharedFile::store) }
    }

    /// Reads mapped pages whatever their rights, as a debugger does.
    pub fn peek(&self, address: u64, buffer: &mut [u8]) -> Result<(), MemoryFault> {
        self.check_with(address, buffer.len() as u64, Access::Read, |_| true)?;
        self.copy_out(address, buffer, Backing::read);
        Ok(())
    }

    /// Writes to readable pages even if they are not writable, as a loader or a debugger does.
    pub fn poke(&mut self, address: u64, bytes: &[u8]) -> Result<(), MemoryFault> {
        self.check_with(address, bytes.len() as u64, Access::Write, |rights| !rights.is_empty())?;
        self.copy_in(address, bytes, SharedFile::poke)
    }

    pub(crate) fn shared_file_at(&self, address: u64) -> Option<Rc<SharedFile>> {
        self.region_at(address)?.backing.as_ref()?.shared_file()
    }

    /// Whether any of `size` bytes, at most a page, are in a file whose accesses are being counted.
    pub(crate) fn is_recorded(&self, address: u64, size: u64) -> bool {
        let ends = [address, address.wrapping_add(size).wrapping_sub(1)];
        ends.into_iter().filter_map(|end| self.shared_file_at(end)).any(|file| file.is_recorded())
    }

    /// As many of `size` bytes as are executable, and the fault after them. They are copied only if they span regions.
    pub(crate) fn fetch<'a>(
        &'a self,
        address: u64,
        size: usize,
        spare: &'a mut Vec<u8>,
    ) -> (&'a [u8], Option<MemoryFault>) {
        if let Some(Region { end, rights, backing: Some(backing), .. }) = self.region_at(address)
            && rights.allow(Access::Execute)
            && let Some(window) = backing.window(address, Access::Execute)
            && size as u64 <= window.offsets.end.min(*end) - address
        {
            // SAFETY: the bytes lie in the window. Nothing changes it while the one thread decodes them.
            return (unsafe { std::slice::from_raw_parts(window.pointer(address), size) }, None);
        }
        let fault = self.fetch_into(address, size, spare);
        (spare, fault)
    }

    /// The same, always by a copy.
    pub(crate) fn fetch_into(&self, address: u64, size: usize, bytes: &mut Vec<u8>) -> Option<MemoryFault> {
        let fault = self.check(address, size as u64, Access::Execute).err();
        bytes.resize(fault.map_or(size, |fault| (fault.address - address) as usize), 0);
        self.copy_out(address, bytes, Backing::read);
        fault
    }

    /// Arranges that changing the instructions in `code` is recorded in `code_changes`. Returns false
    /// if that is impossible, because they can be changed through another mapping.
    pub(crate) fn watch_code(&mut self, code: Range<u64>) -> bool {
        let is_fixed =
            |region: &Region| code.end <= region.end && !region.rights.contains(Rights::WRITE) && !region.is_shared();
        if self.region_at(code.start).is_some_and(is_fixed) {
            return true;
        }
        if self.regions_in(code.clone()).any(Region::is_shared) {
            return false;
        }
        for page in (page_of(code.start)..code.end).step_by(PAGE_SIZE as usize) {
            let writable = self.region_at(page).is_some_and(|region| region.rights.contains(Rights::WRITE));
            if writable && !self.code_pages.contains_key(&page) {
                self.code_pages.insert(page, 0);
                self.revocations.record(page..page + PAGE_SIZE);
            }
        }
        true
    }

    /// Whether writing `size` bytes at `address` would change watched instructions.
    pub(crate) fn holds_watched_code(&self, address: u64, size: u64) -> bool {
        self.code_pages.range(page_of(address)..address.saturating_add(size)).next().is_some()
    }

    /// A wide range around `address` that can be accessed directly. There is none if the access would
    /// fault, or is a write that needs bookkeeping and so must go through [`write`](Self::write).
    pub(crate) fn host_range(&mut self, address: u64, access: Access) -> Option<HostRange> {
        let region = self.regions.range_mut(..=address).next_back()?.1;
        if address >= region.end || !region.rights.allow(access) {
            return None;
        }
        let writing = access == Access::Write;
        if writing {
            region.note_write(address, &mut self.huge_bytes);
        }
        let (start, backing) = (region.start, region.backing.clone()?);
        let usable = |region: &Region| {
            let range = if writing { region.written.clone() } else { region.start..region.end };
            (region.rights.allow(access) && region.is_backed_by(&backing)).then_some(range)
        };
        let mut guest = usable(region)?;
        for (_, below) in self.regions.range(..start).rev().take(NEIGHBOURS_JOINED) {
            let Some(range) = usable(below).filter(|range| range.end == guest.start) else { break };
            guest.start = range.start;
        }
        for (_, above) in self.regions.range(start + 1..).take(NEIGHBOURS_JOINED) {
            let Some(range) = usable(above).filter(|range| range.start == guest.end) else { break };
            guest.end = range.end;
        }
        if writing {
            let code_below = self.code_pages.range(guest.start..=address).next_back();
            guest.start = code_below.map_or(guest.start, |(page, _)| page + PAGE_SIZE);
            guest.end = self.code_pages.range(address..guest.end).next().map_or(guest.end, |(&page, _)| page);
            if !guest.contains(&address) {
                return None;
            }
        }
        let guest = self.unwatched(guest, address, access)?;
        let window = backing.window(address, access)?;
        let guest = overlap(&guest, &window.offsets);
        Some(HostRange { host: window.pointer(guest.start), guest })
    }

    fn check_with(
        &self,
        address: u64,
        size: u64,
        access: Access,
        allowed: impl Fn(Rights) -> bool,
    ) -> Result<(), MemoryFault> {
        let mut at = address;
        while at - address < size {
            match self.region_at(at) {
                Some(region) if allowed(region.rights) => at = region.end,
                region => return Err(MemoryFault { address: at, access, mapped: region.is_some() }),
            }
        }
        Ok(())
    }

    fn copy_out(&self, address: u64, buffer: &mut [u8], read: fn(&Backing, u64, &mut [u8])) {
        let range = address..address + buffer.len() as u64;
        for region in self.regions_in(range.clone()) {
            let part = overlap(&range, &(region.start..region.end));
            let buffer = &mut buffer[(part.start - address) as usize..(part.end - address) as usize];
            match &region.backing {
                Some(backing) => read(backing, part.start, buffer),
                None => buffer.fill(0),
            }
        }
    }

    fn copy_in(
        &mut self,
        address: u64,
        bytes: &[u8],
        write_file: fn(&SharedFile, u64, &[u8]) -> bool,
    ) -> Result<(), MemoryFault> {
        let range = address..address + bytes.len() as u64;
        let mut at = address;
        while at < range.end {
            let refused = MemoryFault { address: at, access: Access::Write, mapped: true };
            self.copy_file_pages(at).map_err(|_| refused)?;
            let (_, region) = self.regions.range_mut(..=at).next_back().ok_or(refused)?;
            let end = region.end.min(range.end);
            region.note_write(at, &mut self.huge_bytes);
            region.note_write(end - 1, &mut self.huge_bytes);
            let backing = region.backing.clone().ok_or(refused)?;
            self.make_exclusive(&backing).map_err(|_| refused)?;
            let part = &bytes[(at - address) as usize..(end - address) as usize];
            match backing.shared_file() {
                Some(file) => write_file(&file, at.wrapping_sub(backing.origin), part).then_some(()).ok_or(refused)?,
                None => backing.write(at, part),
            }
            at = end;
        }
        if !range.is_empty() {
            self.note_overwrite(range);
        }
        Ok(())
    }
}
