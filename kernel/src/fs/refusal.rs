//! Remembers what the guest looked for outside its mounts, to explain a failure afterwards.

use std::collections::VecDeque;

use super::mounts::Source;
use super::{Entry, Follow, PROJECT};
use crate::errno::Result;
use crate::host::{Kind, Reply, Request, Target};
use crate::kernel::Kernel;
use crate::path::names;
use crate::{Errno, Mount, Path};

const ATTEMPTS_KEPT: usize = 64;
const REFUSALS_SHOWN: usize = 3;

/// Libraries probe these for optional settings, so a miss there matters only if the guest gave up right after it.
const PROBED: [&str; 4] = ["/etc", "/run", "/var", "/opt"];
const LOOKUPS_BEFORE_GIVING_UP: u64 = 2;

/// No mount would help with these.
const NEVER_MOUNTED: [&str; 3] = ["/dev", "/proc", "/sys"];

/// Something that the guest tried, and that would have worked on the host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The guest's path.
    pub path: Path,
    /// Whether it wanted to change something there.
    pub writing: bool,
    /// The mount that would allow it.
    pub cure: Mount,
}

#[derive(Clone)]
struct Attempt {
    /// The path as the guest wrote it, with its starting directory in front.
    written: Vec<u8>,
    resolved: Path,
    writing: bool,
    lookup: u64,
}

#[derive(Clone, Default)]
pub(super) struct Attempts {
    latest: VecDeque<Attempt>,
    lookups: u64,
    last_written: Vec<u8>,
}

impl Attempts {
    fn add(&mut self, resolved: Path, writing: bool) {
        self.latest.retain(|attempt| attempt.resolved != resolved);
        self.latest.truncate(ATTEMPTS_KEPT - 1);
        self.latest.push_front(Attempt { written: self.last_written.clone(), resolved, writing, lookup: self.lookups });
    }
}

/// Whether a file's name is like `libm.so` or `libm.so.6`.
fn is_library(name: &[u8]) -> bool {
    name.starts_with(b"lib") && name.split(|&byte| byte == b'.').any(|part| part == b"so")
}

impl Kernel {
    pub(super) fn note_lookup(&mut self, start: &Path, text: &[u8], entry: &Entry, unfollowed: Option<&[u8]>) {
        let attempts = &mut self.fs.attempts;
        attempts.lookups += 1;
        attempts.last_written =
            if text.starts_with(b"/") { text.to_vec() } else { [start.as_bytes(), b"/", text].concat() };
        let name = names(text).next_back().unwrap_or_default();
        if is_library(name) && !entry.exists() {
            self.clues.missing_library = Some(name.to_vec());
        } else if self.clues.missing_library.as_deref() == Some(name) {
            self.clues.missing_library = None;
        }
        if !entry.exists() && matches!(self.fs.mounts.find(&entry.path).1, Source::Simulated | Source::Temporary) {
            attempts.add(entry.path.join(unfollowed.unwrap_or_default()), false);
        }
    }

    /// Resolves a path that the guest means to write to.
    pub fn resolve_to_write(&mut self, start: &Path, text: &[u8], follow: Follow) -> Result<Entry> {
        let result = self.resolve(start, text, follow);
        let Attempts { latest, lookups, .. } = &mut self.fs.attempts;
        if latest.front().is_some_and(|attempt| attempt.lookup == *lookups) {
            match result {
                // Whether it may be created is decided later.
                Ok(_) => drop(latest.pop_front()),
                Err(_) => latest[0].writing = true,
            }
        }
        result
    }

    pub(super) fn refuse_write(&mut self, path: &Path) -> Errno {
        self.fs.attempts.add(path.clone(), true);
        Errno::EROFS
    }

    /// The latest attempts that a mount would have let through.
    pub fn refusals(&self) -> Vec<Refusal> {
        let mut refusals: Vec<Refusal> = Vec::new();
        for refusal in self.fs.attempts.latest.iter().filter_map(|attempt| self.explain(attempt)) {
            if refusals.len() < REFUSALS_SHOWN && refusals.iter().all(|earlier| earlier.cure != refusal.cure) {
                refusals.push(refusal);
            }
        }
        refusals.reverse();
        refusals
    }

    fn explain(&self, attempt: &Attempt) -> Option<Refusal> {
        let Attempt { resolved, writing, .. } = attempt.clone();
        let is_in = |folders: &[&str]| folders.iter().any(|folder| resolved.within(&Path::new(folder)).is_some());
        let is_recent = self.fs.attempts.lookups - attempt.lookup <= LOOKUPS_BEFORE_GIVING_UP;
        let is_system = matches!(self.fs.mounts.find(&resolved).1, Source::System(_));
        if is_in(&NEVER_MOUNTED) || (is_in(&PROBED) || is_system) && !is_recent {
            return None;
        }
        // What the same path would have meant to a native program in the user's folder.
        let native = match (self.host_path(&resolved), attempt.written.strip_prefix(PROJECT.as_bytes())) {
            (Some(host), _) if writing && self.fs.mounts.find(&resolved).1 != &Source::Temporary => {
                host.as_bytes().to_vec()
            }
            (_, Some(rest @ [b'/', ..])) => [self.host_path(&Path::new(PROJECT))?.as_bytes(), rest].concat(),
            _ => resolved.as_bytes().to_vec(),
        };
        let cure = match self.find_on_host(&native) {
            Some((host, Kind::File | Kind::Directory)) => Mount { host, guest: resolved.clone(), writable: writing },
            Some(_) => return None,
            // Creating a file takes its directory.
            None if writing => {
                let folder = &native[..native.iter().rposition(|&byte| byte == b'/')?];
                Mount { host: self.find_on_host(folder)?.0, guest: resolved.parent(), writable: true }
            }
            None => return None,
        };
        Some(Refusal { path: resolved, writing, cure })
    }

    fn find_on_host(&self, text: &[u8]) -> Option<(Path, Kind)> {
        let Ok(Reply::Path(path)) = self.host.call_unrecorded(Request::RealPath(text)) else { return None };
        let Ok(Reply::Metadata(metadata)) = self.host.call_unrecorded(Request::Metadata(Target::Path(&path))) else {
            return None;
        };
        Some((path, metadata.kind))
    }
}
