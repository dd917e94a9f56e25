//! The contents of a file, which any number of address spaces can map privately without a copy.

use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use super::lazy_copy::LazyCopy;
use super::{FilePages, Window};
use crate::MapError;

/// Bytes of a file that never change. A clone is another handle to them.
#[derive(Clone)]
pub struct FileBytes {
    source: Source,
    version: u64,
}

#[derive(Clone)]
enum Source {
    Whole(Rc<dyn AsRef<[u8]>>),
    Lazy(Rc<LazyCopy>),
}

impl FileBytes {
    /// `version` must differ between files whose contents do. Address spaces that map the same versions at the same
    /// addresses share their decoded and compiled code.
    pub fn new(owner: Rc<dyn AsRef<[u8]>>, version: u64) -> FileBytes {
        FileBytes { source: Source::Whole(owner), version }
    }

    pub(super) fn lazy(pages: Rc<dyn FilePages>, version: u64) -> Result<FileBytes, MapError> {
        Ok(FileBytes { source: Source::Lazy(Rc::new(LazyCopy::new(pages)?)), version })
    }

    /// As given to [`new`](Self::new).
    pub fn version(&self) -> u64 {
        self.version
    }

    /// The file's length.
    pub fn size(&self) -> u64 {
        match &self.source {
            Source::Whole(owner) => (**owner).as_ref().len() as u64,
            Source::Lazy(copy) => copy.length(),
        }
    }

    /// The whole file.
    pub fn bytes(&self) -> &[u8] {
        self.part(0, u64::MAX)
    }

    /// As many as the file has of the `length` bytes at `offset`. Any that were still to be copied are copied now.
    pub fn part(&self, offset: u64, length: u64) -> &[u8] {
        let range = self.existing(offset, length);
        match &self.source {
            Source::Whole(owner) => &(**owner).as_ref()[range.start as usize..range.end as usize],
            Source::Lazy(copy) => copy.get(range),
        }
    }

    /// The offsets that [`part`](Self::part) would give.
    pub(crate) fn existing(&self, offset: u64, length: u64) -> Range<u64> {
        offset.min(self.size())..offset.saturating_add(length).min(self.size())
    }

    /// Fills `buffer` with bytes that the file has, and leaves those that are still to be copied as they are.
    pub(crate) fn peek(&self, offset: u64, buffer: &mut [u8]) {
        match &self.source {
            Source::Whole(_) => buffer.copy_from_slice(self.part(offset, buffer.len() as u64)),
            Source::Lazy(copy) => copy.peek(offset, buffer),
        }
    }

    /// As much around `offset` as is ready to be read. It must not be written.
    pub(crate) fn window(&self, offset: u64) -> Window {
        let offsets = match &self.source {
            Source::Whole(_) => 0..self.size(),
            Source::Lazy(copy) => copy.copied_run_at(offset),
        };
        let bytes = self.part(offsets.start, offsets.end - offsets.start);
        Window { offsets: offsets.start..offsets.start + bytes.len() as u64, start: bytes.as_ptr().cast_mut() }
    }

    /// Whether both are handles to the same bytes.
    pub(crate) fn is_same(&self, other: &FileBytes) -> bool {
        match (&self.source, &other.source) {
            (Source::Whole(own), Source::Whole(other)) => Rc::ptr_eq(own, other),
            (Source::Lazy(own), Source::Lazy(other)) => Rc::ptr_eq(own, other),
            _ => false,
        }
    }
}

impl fmt::Debug for FileBytes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} bytes of version {:#x}", self.size(), self.version)
    }
}
