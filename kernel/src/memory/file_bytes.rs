//! The contents of files, for programs and private mappings.
//!
//! A private mapping shows the file as it was when it was mapped. The system's files do not change during a run, so
//! the guest reads the host's mapping of those. Any other file is copied: a small one at once, and a large one piece
//! by piece, as the guest touches it or is about to overwrite it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use mini64_cpu::FileBytes;
use xxhash_rust::xxh3::xxh3_64;

use super::as_bytes;
use crate::errno::{Result, require};
use crate::file::{FileKind, OpenFile, flags};
use crate::host::{Handle, Identity, Metadata, Request, Target};
use crate::kernel::Kernel;
use crate::process::TOTAL_MEMORY;
use crate::{Errno, Path};

/// How many bytes of copies are kept for the next process that runs the same file.
const COPIES_KEPT: u64 = 256 << 20;
/// A mapped file of up to this size is copied at once.
const SMALL_FILE: u64 = 256 << 10;

#[derive(Clone, Default)]
pub(crate) struct KnownFiles {
    /// Whole files that have been read.
    by_version: BTreeMap<u64, FileBytes>,
    copied: u64,
    /// The file that each version belongs to.
    identities: BTreeMap<u64, Identity>,
    ever_mapped: BTreeSet<Identity>,
    /// Files of which some private mapping may still have to copy a part.
    partly_copied: BTreeSet<Identity>,
    /// The host would raise `SIGBUS` in mini64 if one of these were cut short, so the guest may not write to them.
    pub mapped_by_host: BTreeSet<Identity>,
}

impl KnownFiles {
    pub fn identity_of(&self, bytes: &FileBytes) -> Option<Identity> {
        self.identities.get(&bytes.version()).copied()
    }

    /// Whether it has ever been.
    pub fn is_privately_mapped(&self, identity: Identity) -> bool {
        self.ever_mapped.contains(&identity)
    }
}

impl Kernel {
    /// All of an open file, which the guest knows as `path`. Later changes to the file cannot affect the bytes.
    pub fn program_bytes(&mut self, file: Handle, path: &Path) -> Result<FileBytes> {
        let metadata = self.host.metadata(Target::Open(file))?;
        let version = self.version_of(path, &metadata);
        self.whole_file(file, path, &metadata, version)
    }

    /// The same for a private mapping, which may use only a little of a large file.
    pub fn mapped_bytes(&mut self, file: Handle, path: &Path) -> Result<FileBytes> {
        let metadata = self.host.metadata(Target::Open(file))?;
        let version = self.version_of(path, &metadata);
        self.fs.known_files.identities.insert(version, metadata.identity);
        self.fs.known_files.ever_mapped.insert(metadata.identity);
        let is_known = self.fs.known_files.by_version.contains_key(&version);
        if is_known || metadata.size <= SMALL_FILE || self.is_steady(path, metadata.identity) {
            return self.whole_file(file, path, &metadata, version);
        }
        let mapping = self.host.map(file, metadata.size, false)?;
        self.host.charge_latest(metadata.size);
        self.fs.known_files.partly_copied.insert(metadata.identity);
        Ok(mapping.private_copy(version)?)
    }

    /// A number that changes whenever the file does.
    fn version_of(&mut self, path: &Path, metadata: &Metadata) -> u64 {
        self.note_stores(metadata.identity);
        let Identity(device, inode) = metadata.identity;
        let changed = self.fs.host_status(path, metadata).changed;
        let words = [[device, inode], [metadata.size, 0], metadata.modified.words(), changed.words()];
        xxh3_64(&as_bytes(words.as_flattened()))
    }

    /// Whether a file can be counted on not to change during the run.
    pub(super) fn is_steady(&self, path: &Path, identity: Identity) -> bool {
        let is_writer = |open: &OpenFile| {
            flags::writes(open.flags) && matches!(open.kind, FileKind::Regular(file) if file.identity == identity)
        };
        self.fs.mounts.is_system(path) && !self.files.values().any(is_writer)
    }

    fn whole_file(&mut self, file: Handle, path: &Path, metadata: &Metadata, version: u64) -> Result<FileBytes> {
        if let Some(known) = self.fs.known_files.by_version.get(&version) {
            return Ok(known.clone());
        }
        let bytes = if metadata.size > 0 && self.is_steady(path, metadata.identity) {
            self.fs.known_files.mapped_by_host.insert(metadata.identity);
            self.host.bytes(Request::Contents(file))?
        } else {
            require(metadata.size <= self.memory_limit.max(TOTAL_MEMORY), Errno::ENOMEM)?;
            self.fs.known_files.copied += metadata.size;
            self.host.bytes(Request::Read { file, offset: 0, length: metadata.size as usize })?
        };
        let bytes = FileBytes::new(Rc::new(bytes), version);
        let known = &mut self.fs.known_files;
        if known.copied > COPIES_KEPT {
            known.by_version.clear();
            known.copied = 0;
        } else {
            known.by_version.insert(version, bytes.clone());
        }
        Ok(bytes)
    }

    /// Lets the private mappings of a file copy what they still lack of `range`, before the guest changes it.
    pub fn preserve_private_mappings(&mut self, identity: Identity, range: &Range<u64>) {
        let known = &mut self.fs.known_files;
        if !known.partly_copied.contains(&identity) {
            return;
        }
        let regions = self.memories.values().flat_map(|memory| memory.space.regions_in(0..u64::MAX));
        let mut is_mapped = false;
        for bytes in regions.filter_map(|region| region.private_file()) {
            if known.identity_of(bytes) == Some(identity) {
                bytes.part(range.start, range.end - range.start);
                is_mapped = true;
            }
        }
        if !is_mapped {
            known.partly_copied.remove(&identity);
        }
    }
}
