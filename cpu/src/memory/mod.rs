//! Guest memory: an address space of regions, each backed by one contiguous block of host memory.
//!
//! Protection is checked in software, so the host's page size never shows and no guest access can
//! reach host memory.

mod access;
mod backing;
mod change_log;
mod code_history;
mod exchange;
mod files;
mod host_pages;
mod lazy_box;
#[cfg(not(unix))]
mod no_mappings;
mod range_cache;
mod region;
mod space;
mod watch;

pub use backing::{SharedCopies, SharedMemory};
pub(crate) use change_log::Bookmark;
pub(crate) use code_history::CodeVersion;
pub use files::{FileBytes, FilePages, HostMapping, RecordingBudget, SharedFile, Window};
pub(crate) use host_pages::{HOST_GRANULE, HostPages, store_once};
pub(crate) use lazy_box::LazyBox;
pub(crate) use range_cache::{CachedRange, PAGE_TABLE_SIZE, REACHES, RangeCache, TableEntry};
pub use region::Region;
pub use space::{AddressSpace, Contents};
pub use watch::{Touch, Watch};

/// The unit of mapping and protection, whatever the host's page size is.
pub const PAGE_SIZE: u64 = 4096;

/// The end of the lower half of the 48-bit address space. Nothing can be mapped from here on.
pub const ADDRESS_LIMIT: u64 = 1 << 47;

/// The start of the page that holds `address`.
pub const fn page_of(address: u64) -> u64 {
    address & !(PAGE_SIZE - 1)
}

/// Whether the top 17 bits are all equal. Other addresses cannot exist.
#[inline(always)]
pub(crate) fn is_canonical(address: u64) -> bool {
    address.wrapping_add(ADDRESS_LIMIT) < 2 * ADDRESS_LIMIT
}

bitflags::bitflags! {
    /// What the guest may do with a page. As on x86-64, any right implies reading.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct Rights: u8 {
        /// Loads are allowed.
        const READ = 1;
        /// Stores are allowed.
        const WRITE = 2;
        /// Instructions may be fetched.
        const EXECUTE = 4;
    }
}

impl Rights {
    /// Whether a page with these rights permits `access`.
    pub fn allow(self, access: Access) -> bool {
        match access {
            Access::Read => !self.is_empty(),
            Access::Write => self.contains(Rights::WRITE),
            Access::Execute => self.contains(Rights::EXECUTE),
        }
    }
}

/// The ways to touch memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// A load.
    Read,
    /// A store.
    Write,
    /// An instruction fetch.
    Execute,
}

/// An access that the address space does not permit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} {address:#x}, which {}", self.action(), self.reason())]
pub struct MemoryFault {
    /// The first byte that could not be accessed.
    pub address: u64,
    /// What was tried.
    pub access: Access,
    /// Whether the page exists and only lacks the right.
    pub mapped: bool,
}

impl MemoryFault {
    fn action(&self) -> &'static str {
        match self.access {
            Access::Read => "read from",
            Access::Write => "write to",
            Access::Execute => "jump to",
        }
    }

    fn reason(&self) -> &'static str {
        match self.access {
            _ if !self.mapped => "is not mapped",
            Access::Read => "is not readable",
            Access::Write => "is not writable",
            Access::Execute => "is not executable",
        }
    }
}

/// Why the layout of an address space could not be changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MapError {
    /// The range is empty, is not whole pages, or ends above [`ADDRESS_LIMIT`].
    #[error("the range is not whole pages of the address space")]
    BadRange,
    /// The contents do not fit the range, or the range reaches past the end of shared memory.
    #[error("the contents do not match the size of the range")]
    BadContents,
    /// Part of the range is not mapped.
    #[error("part of the range is not mapped")]
    NotMapped,
    /// The host refused to provide the memory.
    #[error("the host is out of memory")]
    OutOfMemory,
}
