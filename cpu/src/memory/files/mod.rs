//! Files in guest memory.
//!
//! A private mapping shows [`FileBytes`], which never change. A shared mapping shows a [`SharedFile`]: the host's own
//! mapping of the file, so that other programs on the host see each store, and the guest sees theirs.

mod file_bytes;
mod host_mapping;
mod lazy_copy;
mod recording;
mod shared_file;

pub use file_bytes::FileBytes;
pub use host_mapping::{FilePages, HostMapping, Window};
pub use recording::RecordingBudget;
pub use shared_file::SharedFile;
