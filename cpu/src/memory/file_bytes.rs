//! The contents of a file, which any number of address spaces can map without a copy.

use std::fmt;
use std::rc::Rc;

/// Bytes of a file that never change. A clone is another handle to them.
#[derive(Clone)]
pub struct FileBytes {
    owner: Rc<dyn AsRef<[u8]>>,
    start: u64,
    pub(super) version: u64,
}

impl FileBytes {
    /// `owner` holds the file's bytes from the offset `start` on.
    ///
    /// `version` must differ between files whose contents do. Address spaces that map the same versions at the same
    /// addresses share their decoded and compiled code.
    pub fn new(owner: Rc<dyn AsRef<[u8]>>, start: u64, version: u64) -> FileBytes {
        FileBytes { owner, start, version }
    }

    /// All that it holds.
    pub fn bytes(&self) -> &[u8] {
        (*self.owner).as_ref()
    }

    /// As many as it holds of the `length` bytes at `offset` in the file.
    pub(super) fn part(&self, offset: u64, length: u64) -> &[u8] {
        let skipped = offset.checked_sub(self.start).and_then(|skipped| usize::try_from(skipped).ok());
        let rest = skipped.and_then(|skipped| self.bytes().get(skipped..)).unwrap_or_default();
        &rest[..length.min(rest.len() as u64) as usize]
    }
}

impl fmt::Debug for FileBytes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} bytes of version {:#x}", self.bytes().len(), self.version)
    }
}
