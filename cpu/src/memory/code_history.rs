//! Names the executable contents of an address space, so that caches of decoded code can be shared and kept true.
//!
//! The name is a hash of all changes so far. Processes that map the same files in the same order arrive at the same
//! name, whether one is a fork of the other or each was started afresh.

use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

/// A cache that has missed more changes than this is of no more use.
const REMEMBERED: usize = 64;

/// Equal for address spaces that have the same instructions at the same addresses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct CodeVersion(u64);

/// What some addresses hold after a change.
#[derive(Clone, Copy, Hash)]
pub(super) enum Code {
    None,
    /// Part of a file, which cannot be written to.
    File {
        version: u64,
        offset: u64,
        length: u64,
    },
    /// Anything else. The number is never used twice.
    Unique(u64),
}

impl Code {
    pub fn unique() -> Code {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Code::Unique(COUNT.fetch_add(1, Ordering::Relaxed))
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct CodeHistory {
    pub version: CodeVersion,
    /// The latest changes, each with the version before it.
    latest: VecDeque<(CodeVersion, Range<u64>)>,
}

impl CodeHistory {
    /// A history that has no version in common with any other.
    pub(super) fn unrelated() -> CodeHistory {
        CodeHistory { version: hash(Code::unique()), latest: VecDeque::new() }
    }

    pub(super) fn record(&mut self, range: Range<u64>, code: Code) {
        if self.latest.len() == REMEMBERED {
            self.latest.pop_front();
        }
        let next = hash((self.version, &range, code));
        self.latest.push_back((std::mem::replace(&mut self.version, next), range));
    }

    /// How many changes lead from `version` to the present, if it is one of the recent ones.
    pub fn distance_from(&self, version: CodeVersion) -> Option<usize> {
        let earlier = self.latest.iter().rev().map(|&(before, _)| before);
        [self.version].into_iter().chain(earlier).position(|known| known == version)
    }

    /// The addresses that have changed since a recent `version`.
    pub fn since(&self, version: CodeVersion) -> impl Iterator<Item = &Range<u64>> {
        let distance = self.distance_from(version).expect("a cache is chosen for being recent");
        self.latest.iter().rev().take(distance).map(|(_, range)| range)
    }
}

fn hash(value: impl std::hash::Hash) -> CodeVersion {
    CodeVersion(BuildHasherDefault::<DefaultHasher>::default().hash_one(value))
}
