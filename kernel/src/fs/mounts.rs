//! Which parts of the host a guest can reach, and where they appear.

use std::collections::{BTreeMap, BTreeSet};

use super::{Follow, Node};
use crate::errno::Result;
use crate::host::{Kind, Request, Target};
use crate::kernel::Kernel;
use crate::path::names;
use crate::{Config, Errno, Path};

/// Where the guest finds the user's current folder.
pub const PROJECT: &str = "/project";

/// What is taken from an x86-64 system: programs, libraries, and the files that lead to them.
const SYSTEM_PATHS: [&str; 12] = [
    "usr",
    "bin",
    "sbin",
    "lib",
    "lib32",
    "lib64",
    "libx32",
    "etc/alternatives",
    "etc/ld.so.cache",
    "etc/ld.so.conf",
    "etc/ld.so.conf.d",
    "etc/ld-musl-x86_64.path",
];

/// What a program needs in order to look up names and check certificates.
const NETWORK_PATHS: [&str; 6] =
    ["/etc/hosts", "/etc/resolv.conf", "/etc/services", "/etc/protocols", "/etc/ssl/certs", "/etc/ssl/cert.pem"];

/// What supplies a part of the guest's tree.
#[derive(Clone, PartialEq)]
pub(crate) enum Source {
    Simulated,
    /// A fresh host folder.
    Temporary,
    /// Read-only, and owned by root.
    System(Path),
    ReadOnly(Path),
    Writable(Path),
}

#[derive(Clone)]
pub(crate) struct Mounts {
    sources: BTreeMap<Path, Source>,
    /// Directories that exist only so that a path can lead through them to a mount.
    passages: BTreeSet<Path>,
}

impl Mounts {
    /// The default tree. The host is not asked yet: a system path that it lacks simply turns out to be missing.
    pub fn new(config: &Config) -> Mounts {
        let mut sources = BTreeMap::from(["/dev", "/proc"].map(|path| (Path::new(path), Source::Simulated)));
        let mut root = config.root.as_ref();
        if config.live {
            sources.insert(Path::ROOT, Source::Writable(Path::ROOT));
            root = root.filter(|root| **root != Path::ROOT);
        } else {
            sources.extend(["/", "/etc"].map(|path| (Path::new(path), Source::Simulated)));
            sources.insert(Path::new("/tmp"), Source::Temporary);
            sources.insert(Path::new(PROJECT), config.project.clone().map_or(Source::Simulated, Source::Writable));
        }
        if let Some(root) = root {
            sources.extend(SYSTEM_PATHS.map(|path| (Path::new(path), Source::System(root.join(path)))));
        }
        Mounts { sources, passages: BTreeSet::new() }
    }

    /// The innermost mount point that holds `path`, and its source.
    pub fn find(&self, path: &Path) -> (&Path, &Source) {
        let mut point = path.clone();
        loop {
            match self.sources.get_key_value(&point) {
                Some(mount) => return mount,
                None => point.push(b".."),
            }
        }
    }

    pub fn is_system(&self, path: &Path) -> bool {
        matches!(self.find(path).1, Source::System(_))
    }

    pub fn is_temporary(&self, path: &Path) -> bool {
        matches!(self.find(path).1, Source::Temporary)
    }

    pub fn is_passage(&self, path: &Path) -> bool {
        self.passages.contains(path)
    }

    /// Whether `path` is, or holds, a mount point. Such a path cannot be moved or removed.
    pub fn is_pinned(&self, path: &Path) -> bool {
        self.sources.keys().any(|point| point.within(path).is_some())
    }

    /// The [pinned](Self::is_pinned) paths that are directly in `folder`.
    pub fn pinned_in(&self, folder: &Path) -> BTreeSet<Path> {
        let below = self.sources.keys().filter_map(|point| point.within(folder));
        below.filter_map(|rest| names(rest).next()).map(|name| folder.join(name)).collect()
    }

    /// The names that mounts add to `folder`.
    pub fn names_in(&self, folder: &Path) -> Vec<Vec<u8>> {
        let paths = self.sources.keys().chain(&self.passages);
        paths.filter(|path| *path != folder && path.parent() == *folder).map(|path| path.name().to_vec()).collect()
    }

    /// Every mount point, and whether the guest may write there.
    pub fn points(&self) -> impl Iterator<Item = (&Path, bool)> {
        self.sources.iter().map(|(point, source)| (point, matches!(source, Source::Temporary | Source::Writable(_))))
    }
}

impl Kernel {
    /// Makes `host` appear wherever the guest ends up when it follows `guest`.
    pub fn mount(&mut self, host: &Path, guest: &[u8], writable: bool) -> Result<()> {
        let start = self.fs.start.clone();
        let point = loop {
            let walk = self.walk(&start, guest, Follow::All)?;
            match walk.unfollowed {
                Some(_) => self.fs.mounts.passages.insert(walk.entry.path),
                None => break walk.entry.path,
            };
        };
        let source = if writable { Source::Writable(host.clone()) } else { Source::ReadOnly(host.clone()) };
        self.fs.mounts.sources.insert(point, source);
        self.fs.searchable.clear();
        Ok(())
    }

    /// Mounts those of the host's network settings that it has and the guest does not see already.
    pub fn mount_network_files(&mut self) {
        for path in NETWORK_PATHS {
            if self.host_path(&Path::new(path)).is_none()
                && let Ok(host) = self.host.path(Request::RealPath(path.as_bytes()))
            {
                // Nothing is in the way in the simulated `/etc`.
                let _ = self.mount(&host, path.as_bytes(), false);
            }
        }
    }

    /// If the user typed the name of a regular host file, lets the guest read that file under that name.
    pub fn expose(&mut self, typed: &[u8]) -> Result<()> {
        let host = self.host.path(Request::RealPath(typed))?;
        let metadata = self.host.metadata(Target::Path(&host))?;
        if metadata.kind != Kind::File || ["/proc", "/sys"].iter().any(|path| host.within(&Path::new(path)).is_some()) {
            return Err(Errno::EACCES);
        }
        match self.walk(&self.fs.start.clone(), typed, Follow::All)?.entry.node {
            // An absolute path that the guest already has means the guest's own file, such as one from `--root`.
            Node::Host(_, found) if found.identity == metadata.identity || typed.starts_with(b"/") => Ok(()),
            Node::Host(_, found) if found.kind != Kind::File => Ok(()),
            Node::Host(..) | Node::Missing | Node::Text(_) => self.mount(&host, typed, false),
            _ => Ok(()),
        }
    }
}
