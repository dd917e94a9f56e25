//! The contents of files, for programs and private mappings.
//!
//! A private mapping shows the file as it was when it was mapped. The system's files do not change during a run, so
//! the host maps those and only the pages in use are ever read. Any other file is copied.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use mini64_cpu::FileBytes;
use xxhash_rust::xxh3::xxh3_64;

use super::as_bytes;
use crate::errno::{Result, require};
use crate::file::{FileKind, OpenFile, flags};
use crate::host::{Handle, Identity, Request, Target};
use crate::kernel::Kernel;
use crate::process::TOTAL_MEMORY;
use crate::{Errno, Path};

/// How many bytes of copies are kept for the next process that runs the same file.
const COPIES_KEPT: u64 = 256 << 20;

/// Whole files that have been read, by version.
#[derive(Clone, Default)]
pub(crate) struct KnownFiles {
    by_version: BTreeMap<u64, FileBytes>,
    copied: u64,
    /// The host would raise `SIGBUS` in mini64 if one of these were cut short, so the guest may not write to them.
    pub mapped_by_host: BTreeSet<Identity>,
}

impl Kernel {
    /// At least the `part` of an open file that exists, or else all of it. The guest knows the file as `path`.
    pub fn file_bytes(&mut self, file: Handle, path: &Path, part: Option<Range<u64>>) -> Result<FileBytes> {
        let metadata = self.host.metadata(Target::Open(file))?;
        let (identity, size) = (metadata.identity, metadata.size);
        self.write_back(identity, part.clone().unwrap_or(0..u64::MAX))?;
        let times = [metadata.modified, self.fs.host_status(path, &metadata).changed].map(|time| time.words());
        let version = xxh3_64(&as_bytes([[identity.0, identity.1], [size, 0], times[0], times[1]].as_flattened()));
        if let Some(known) = self.fs.known_files.by_version.get(&version) {
            return Ok(known.clone());
        }
        let is_writer = |open: &OpenFile| {
            flags::writes(open.flags) && matches!(open.kind, FileKind::Regular(file) if file.identity == identity)
        };
        let is_steady = size > 0 && self.fs.mounts.is_system(path) && !self.files.values().any(is_writer);
        // Most of a file is not worth reading twice, as a library's loader would make us.
        let part = part.filter(|part| !is_steady && part.end - part.start < size / 2).unwrap_or(0..size);
        let length = part.end.min(size).saturating_sub(part.start);
        let bytes = if is_steady {
            self.fs.known_files.mapped_by_host.insert(identity);
            self.host.bytes(Request::Contents(file))?
        } else {
            require(length <= self.memory_limit.max(TOTAL_MEMORY), Errno::ENOMEM)?;
            self.host.bytes(Request::Read { file, offset: part.start, length: length as usize })?
        };
        let bytes = FileBytes::new(Rc::new(bytes), part.start, version);
        let known = &mut self.fs.known_files;
        known.copied += if is_steady { 0 } else { length };
        if known.copied > COPIES_KEPT {
            (known.by_version, known.copied) = (BTreeMap::new(), 0);
        } else if length == size {
            known.by_version.insert(version, bytes.clone());
        }
        Ok(bytes)
    }
}
