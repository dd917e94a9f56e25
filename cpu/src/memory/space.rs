//! The layout of an address space: mapping, unmapping, protecting and copying.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::rc::Rc;

use super::backing::{Backing, Pages, SharedCopies, SharedMemory};
use super::change_log::ChangeLog;
use super::code_history::{Code, CodeHistory};
use super::exchange::Exchange;
use super::host_pages::HostPages;
use super::region::{HUGE_SIZES, Region, overlap};
use super::{ADDRESS_LIMIT, FileBytes, MapError, PAGE_SIZE, Rights, Touch, Watch, page_of};

/// How many writes to a page of code are each recorded on their own.
const MOST_PATCHES: u8 = 200;
/// Untouched host memory kept on both sides of a new block. Mappings made next to it move in, so a
/// growing heap stays contiguous on the host and one cached range covers it.
/// Without `mmap` it would cost real memory.
const HEADROOM: Range<u64> = if cfg!(unix) { (64 << 20)..(4 << 30) } else { 1 << 18..1 << 24 };

/// A writable private mapping of up to so much of a file is copied at once. That keeps a program's data contiguous
/// on the host, which is worth more than the copy costs.
const COPIED_AT_ONCE: u64 = 1 << 20;
/// A larger one is copied in pieces of this size, each before the first write to it.
const COPIED_ON_WRITE: u64 = 64 << 10;

/// What a new mapping holds.
#[derive(Clone, Copy, Debug)]
pub enum Contents<'a> {
    /// Private zeros.
    Zeros,
    /// A private copy of part of a file, followed by zeros.
    Bytes {
        /// What to copy; at most as long as the mapping.
        bytes: &'a [u8],
        /// Where the bytes lie in their file. Only [`Region::offset`] uses it.
        offset: u64,
    },
    /// The same, but pages are copied only when they are written.
    File {
        /// The file.
        file: &'a FileBytes,
        /// Where the part starts in it.
        offset: u64,
        /// At most how many bytes to take; no more than the mapping has.
        length: u64,
    },
    /// A window onto shared memory.
    Shared {
        /// The memory.
        memory: &'a SharedMemory,
        /// Where the window starts in it.
        offset: u64,
    },
}

/// The memory of one guest process.
#[derive(Debug, Default)]
pub struct AddressSpace {
    /// By start address.
    pub(super) regions: BTreeMap<u64, Region>,
    mapped_size: u64,
    /// For a ceiling and a power of two, the address down to which no gap is that large. Searches start there.
    crowded: RefCell<BTreeMap<(u64, u32), u64>>,
    /// How much memory has been offered huge pages so far.
    pub(super) huge_bytes: u64,
    /// Writable pages from which instructions were decoded. A store there must be noticed, and how often each has been patched.
    pub(super) code_pages: BTreeMap<u64, u8>,
    /// Addresses whose instructions may have changed.
    pub(crate) code_changes: CodeHistory,
    /// Addresses that lost a right or moved on the host.
    pub(crate) revocations: ChangeLog,
    /// Whether it has ever shared a writable file with other programs, so that locked instructions need care.
    pub(crate) has_public_file: bool,
    pub(super) exchange: Option<Exchange>,
    pub(super) watches: Vec<Watch>,
    pub(super) touch: Option<Touch>,
}

impl AddressSpace {
    /// An address space with nothing mapped.
    pub fn new() -> Self {
        Self::default()
    }

    /// All regions from low to high. Neighbours that a guest cannot tell apart are joined.
    pub fn regions(&self) -> impl Iterator<Item = Region> {
        let mut pieces = self.regions.values().peekable();
        std::iter::from_fn(move || {
            let mut region = pieces.next()?.clone();
            while let Some(next) = pieces.next_if(|next| region.looks_continued_by(next)) {
                region.absorb(next);
            }
            Some(region)
        })
    }

    /// The region that holds `address`. It may be just a piece of one of the [`regions`](Self::regions).
    pub fn region_at(&self, address: u64) -> Option<&Region> {
        self.regions.range(..=address).next_back().map(|(_, region)| region).filter(|region| address < region.end)
    }

    /// The regions, or pieces of them, that have any address in `range`.
    pub fn regions_in(&self, range: Range<u64>) -> impl Iterator<Item = &Region> {
        let first = self.region_at(range.start).map_or(range.start, |region| region.start);
        self.regions.range(first..if range.is_empty() { first } else { range.end }).map(|(_, region)| region)
    }

    /// The number of mapped bytes, whatever their rights.
    pub fn mapped_size(&self) -> u64 {
        self.mapped_size
    }

    /// Whether nothing is mapped in `range`.
    pub fn is_free(&self, range: Range<u64>) -> bool {
        self.regions_in(range).next().is_none()
    }

    /// Whether every address in `range` is mapped.
    pub fn is_mapped(&self, range: Range<u64>) -> bool {
        let mut regions = self.regions_in(range.clone());
        let reached = regions.try_fold(range.start, |at, region| (region.start <= at).then_some(region.end));
        reached.is_some_and(|end| end >= range.end)
    }

    /// The highest address at which `size` free bytes lie inside `within`.
    pub fn find_free(&self, size: u64, within: Range<u64>) -> Option<u64> {
        let class = size.checked_ilog2()?;
        let mut known = self.crowded.borrow_mut();
        let crowded = known.entry((within.end, class)).or_insert(within.end);
        let mut ceiling = *crowded;
        for region in self.regions.range(..ceiling).rev().map(|(_, region)| region) {
            let gap = ceiling.saturating_sub(region.end);
            if gap >= size {
                break;
            } else if gap >> class == 0 && ceiling == *crowded {
                *crowded = region.start;
            }
            ceiling = region.start;
        }
        ceiling.checked_sub(size).filter(|&start| start >= within.start)
    }

    /// Whether there are this many [`regions`](Self::regions).
    pub fn has_regions(&self, count: usize) -> bool {
        self.regions.len() >= count && self.regions().nth(count - 1).is_some()
    }

    /// Maps whole pages, replacing what was there.
    pub fn map(&mut self, range: Range<u64>, rights: Rights, contents: Contents, label: &str) -> Result<(), MapError> {
        check_pages(&range)?;
        let (Range { start, end }, size) = (range.clone(), range.end - range.start);
        let blank = Region {
            start,
            end,
            rights,
            label: label.into(),
            offset: None,
            backing: None,
            written: start..start,
            file: None,
        };
        let (mut code, mut copied) = (None, (start, &[][..]));
        let regions = match contents {
            Contents::Zeros if rights.is_empty() => vec![blank],
            Contents::Zeros => vec![Region { backing: Some(self.roomy_backing(&range)?), ..blank }],
            Contents::Bytes { bytes, offset } => {
                copied.1 = bytes;
                vec![self.room_for_copy(Region { offset: Some(offset), ..blank }, bytes)?]
            }
            Contents::File { file, offset, length } => {
                let existing = file.existing(offset, length);
                let available = existing.end - existing.start;
                let is_writable = rights.contains(Rights::WRITE);
                code = (!is_writable).then_some(Code::File { version: file.version(), offset, length: available });
                let length = if is_writable && available <= COPIED_AT_ONCE { 0 } else { page_of(size.min(available)) };
                let mut lent = Region { offset: Some(offset), file: Some(file.clone()), ..blank };
                let rest = lent.split_off(start + length);
                let backing = Backing::new(start, Pages::File { file: file.clone(), offset, length }, false, false);
                copied = (rest.start, file.part(offset + length, available - length));
                vec![
                    Region { backing: Some(backing), written: start..lent.end, ..lent },
                    self.room_for_copy(rest, copied.1)?,
                ]
            }
            Contents::Shared { memory, offset } if offset.saturating_add(size) > memory.size() => {
                return Err(MapError::BadContents);
            }
            Contents::Shared { memory, offset } => {
                let backing = Backing::new(start.wrapping_sub(offset), memory.0.clone(), true, false);
                vec![Region { backing: Some(backing), offset: Some(offset), written: range.clone(), ..blank }]
            }
        };
        self.unmap(range.clone())?;
        if let Some(backing) = regions.last().and_then(|last| last.backing.as_ref()).filter(|_| !copied.1.is_empty()) {
            backing.write(copied.0, copied.1);
        }
        self.regions.extend(
            regions.into_iter().filter(|region| region.start < region.end).map(|region| (region.start, region)),
        );
        self.mapped_size += size;
        if rights.contains(Rights::EXECUTE) {
            self.note_code_change(range.clone(), code.unwrap_or_else(Code::unique));
        }
        let file = self.shared_file_at(start);
        if !self.has_public_file && file.is_some_and(|file| file.is_public() && file.pages().is_writable()) {
            // Locked instructions must be decoded again.
            self.has_public_file = true;
            self.note_code_change(0..ADDRESS_LIMIT, Code::unique());
        }
        self.join_around(range);
        Ok(())
    }

    /// Gives a new region the memory into which `bytes` will be copied.
    fn room_for_copy(&self, region: Region, bytes: &[u8]) -> Result<Region, MapError> {
        let (start, size) = (region.start, region.end - region.start);
        // Text stays apart from data, so that the first write after a fork does not copy it.
        let backing = match region.rights.contains(Rights::WRITE) {
            _ if bytes.len() as u64 > size => return Err(MapError::BadContents),
            _ if size == 0 => return Ok(region),
            true => self.roomy_backing(&(start..region.end))?,
            false => Backing::zeros(start, size, false)?,
        };
        Ok(Region {
            backing: Some(backing),
            written: start..start + (bytes.len() as u64).next_multiple_of(PAGE_SIZE),
            ..region
        })
    }

    /// Unmaps whole pages. Pages that are not mapped are ignored.
    pub fn unmap(&mut self, range: Range<u64>) -> Result<(), MapError> {
        check_pages(&range)?;
        for region in self.take_regions(&range) {
            let gap_end = self.regions.range(region.end..).next().map_or(u64::MAX, |(&start, _)| start);
            self.crowded
                .get_mut()
                .iter_mut()
                .for_each(|((ceiling, _), crowded)| *crowded = gap_end.clamp(*crowded, *ceiling));
            self.mapped_size -= region.end - region.start;
            match region.backing.filter(|backing| backing.has_room.get()) {
                Some(backing) if backing.needs_copy() => backing.has_room.set(false),
                Some(backing) => backing.zero(&region.written),
                None => {}
            }
        }
        Ok(())
    }

    /// Changes the rights of whole pages, which must all be mapped.
    pub fn protect(&mut self, range: Range<u64>, rights: Rights) -> Result<(), MapError> {
        self.check_mapped(&range)?;
        if self.regions_in(range.clone()).all(|region| region.rights == rights) {
            return Ok(());
        }
        let reserved = self.regions_in(range.clone()).any(|region| region.backing.is_none());
        let backing = if reserved && !rights.is_empty() { Some(self.roomy_backing(&range)?) } else { None };
        for region in self.take_regions(&range) {
            let backing = region.backing.or_else(|| backing.clone());
            self.regions.insert(region.start, Region { rights, backing, ..region });
        }
        if rights.contains(Rights::EXECUTE) {
            self.note_code_change(range.clone(), Code::unique());
        }
        self.join_around(range);
        Ok(())
    }

    /// Puts the private pages in `range`, which must all be mapped, back to zeros or to what their file holds. Zeros
    /// give their memory back.
    pub fn discard(&mut self, range: Range<u64>) -> Result<(), MapError> {
        self.check_mapped(&range)?;
        for region in self.regions_in(range.clone()).filter(|region| !region.is_shared()).cloned().collect::<Vec<_>>() {
            let written = overlap(&region.written, &range);
            let Some(backing) = region.backing.filter(|backing| backing.host_pages().is_some() && !written.is_empty())
            else {
                continue;
            };
            self.make_exclusive(&backing)?;
            backing.zero(&written);
            if let (Some(file), Some(offset)) = (&region.file, region.offset) {
                backing.write(
                    written.start,
                    file.part(offset + (written.start - region.start), written.end - written.start),
                );
            }
            self.note_overwrite(written);
        }
        Ok(())
    }

    /// The address space of a forked process: private memory is copied on the first write, and shared
    /// memory stays shared.
    pub fn fork(&mut self) -> AddressSpace {
        let Ok(child) = self.duplicate(|memory| Ok::<_, std::convert::Infallible>(memory.clone()));
        child
    }

    /// A copy that shares nothing with the original. Pass the same `copies` for all of a machine.
    pub fn snapshot(&mut self, copies: &mut SharedCopies) -> Result<AddressSpace, MapError> {
        self.duplicate(|memory| copies.copy_of(memory))
    }

    fn duplicate<E>(&mut self, mut share: impl FnMut(&SharedMemory) -> Result<SharedMemory, E>) -> Result<Self, E> {
        let mut regions = self.regions.clone();
        let mut twins = HashMap::new();
        for backing in regions.values_mut().filter_map(|region| region.backing.as_mut()) {
            let original = Rc::as_ptr(backing);
            if let Some(twin) = twins.get(&original) {
                *backing = Rc::clone(twin);
                continue;
            }
            let pages = match backing.pages.borrow().clone() {
                pages if backing.shared => share(&SharedMemory(pages))?.0,
                pages => pages,
            };
            *backing = Backing::new(backing.origin, pages, backing.shared, backing.has_room.get());
            twins.insert(original, backing.clone());
        }
        self.revocations.record(0..ADDRESS_LIMIT);
        // Translations can be shared only while code cannot change without a change of mappings.
        let code_is_fixed = !regions.values().any(|region| region.rights.contains(Rights::WRITE | Rights::EXECUTE));
        let code_changes = if code_is_fixed { self.code_changes.clone() } else { CodeHistory::unrelated() };
        let Self { mapped_size, has_public_file, .. } = *self;
        Ok(Self { regions, code_changes, mapped_size, has_public_file, ..Self::default() })
    }

    /// If `address` still shows a private file's own pages, replaces those around it with a copy that can be written.
    pub(super) fn copy_file_pages(&mut self, address: u64) -> Result<(), MapError> {
        let Some(region) = self.region_at(address) else { return Ok(()) };
        let Some(original) = region.backing.clone().filter(|backing| backing.is_private_file()) else { return Ok(()) };
        let start = address / COPIED_ON_WRITE * COPIED_ON_WRITE;
        let part = overlap(&(start..start + COPIED_ON_WRITE), &(region.start..region.end));
        let copy = self.roomy_backing(&part)?;
        let mut bytes = vec![0; (part.end - part.start) as usize];
        original.load(part.start, &mut bytes);
        copy.write(part.start, &bytes);

        self.split_at_ends(&part);
        self.regions.entry(part.start).and_modify(|piece| piece.backing = Some(copy));
        self.revocations.record(part.clone());
        self.join_around(part);
        Ok(())
    }

    /// Gives this address space its own copy of a block that it still shares after a fork.
    pub(super) fn make_exclusive(&mut self, backing: &Rc<Backing>) -> Result<(), MapError> {
        if backing.needs_copy() {
            let window = backing.origin..backing.origin + backing.size();
            let copy = HostPages::new(backing.size())?;
            for region in self.regions_in(window.clone()).filter(|region| region.is_backed_by(backing)) {
                if HUGE_SIZES.contains(&(region.written.end - region.written.start)) {
                    copy.prefer_huge_pages(backing.offsets(&region.written));
                }
                copy.fill_from(backing.offsets(&region.written), |at, page| {
                    backing.read(backing.origin + at as u64, page)
                });
            }
            backing.pages.replace(Pages::Host(Rc::new(copy)));
            self.revocations.record(window);
        }
        Ok(())
    }

    /// Notes that the bytes in `range` changed other than through a cached writable range.
    pub(super) fn note_overwrite(&mut self, range: Range<u64>) {
        let pages = page_of(range.start)..range.end;
        // A guest's own JIT patches single instructions, which should not cost it the rest of the page. But each write
        // to a watched page is slow, so one that is being filled is let go.
        if range.end - pages.start <= PAGE_SIZE
            && let Some(patches) = self.code_pages.get_mut(&pages.start).filter(|patches| **patches < MOST_PATCHES)
        {
            *patches += 1;
            return self.code_changes.record(range, Code::unique());
        }
        let is_fixed_code = |region: &Region| region.rights & !Rights::READ == Rights::EXECUTE;
        if self.code_pages.range(pages.clone()).next().is_some() || self.regions_in(range.clone()).any(is_fixed_code) {
            self.note_code_change(pages.start..range.end.next_multiple_of(PAGE_SIZE), Code::unique());
        }
    }

    fn note_code_change(&mut self, pages: Range<u64>, code: Code) {
        while let Some((&page, _)) = self.code_pages.range(pages.clone()).next() {
            self.code_pages.remove(&page);
        }
        self.code_changes.record(pages, code);
    }

    /// A neighbour's block if it has room for `range`, else a new block with room for neighbours.
    fn roomy_backing(&self, range: &Range<u64>) -> Result<Rc<Backing>, MapError> {
        let below = self.regions.range(..range.start).rev().take(4);
        let above = self.regions.range(range.start..).take(4);
        let mut headroom = HEADROOM.start;
        for (_, region) in above.chain(below) {
            let Some(backing) = &region.backing else { continue };
            if backing.has_room_for(range) {
                return Ok(backing.clone());
            }
            if region.end == range.start || region.start == range.end {
                headroom = headroom.max(backing.size().min(HEADROOM.end));
            }
        }
        let block = |headroom| {
            let origin = range.start.saturating_sub(headroom);
            Backing::zeros(origin, range.end + headroom - origin, true)
        };
        // Where the host rations addresses, a fork's copies must not use them up.
        block(if HostPages::are_rationed() { (headroom / 256).min(HEADROOM.start) } else { headroom })
            .or_else(|_: MapError| block(0))
    }

    fn split_at_ends(&mut self, range: &Range<u64>) {
        for address in [range.start, range.end] {
            if let Some((_, region)) = self.regions.range_mut(..address).next_back()
                && address < region.end
            {
                let upper = region.split_off(address);
                self.regions.insert(address, upper);
            }
        }
    }

    /// Cuts `range` out of the map, and withdraws whatever was cached about it.
    fn take_regions(&mut self, range: &Range<u64>) -> Vec<Region> {
        self.split_at_ends(range);
        let taken: Vec<_> = self.regions.extract_if(range.clone(), |_, _| true).map(|(_, region)| region).collect();
        if taken.iter().any(|region| !region.rights.is_empty()) {
            self.revocations.record(range.clone());
        }
        if taken.iter().any(|region| region.rights.contains(Rights::EXECUTE)) {
            self.note_code_change(range.clone(), Code::None);
        }
        taken
    }

    fn join_around(&mut self, range: Range<u64>) {
        let starts: Vec<u64> = self.regions.range(range.start..=range.end).map(|(&start, _)| start).collect();
        for start in starts {
            let mut pair = self.regions.range_mut(..=start).rev().map(|(_, region)| region);
            if let (Some(upper), Some(lower)) = (pair.next(), pair.next())
                && lower.is_continued_by(upper)
            {
                lower.absorb(upper);
                self.regions.remove(&start);
            }
        }
    }

    fn check_mapped(&self, range: &Range<u64>) -> Result<(), MapError> {
        check_pages(range)?;
        if self.is_mapped(range.clone()) { Ok(()) } else { Err(MapError::NotMapped) }
    }
}

fn check_pages(range: &Range<u64>) -> Result<(), MapError> {
    let aligned = (range.start | range.end).is_multiple_of(PAGE_SIZE);
    if aligned && !range.is_empty() && range.end <= ADDRESS_LIMIT { Ok(()) } else { Err(MapError::BadRange) }
}
