//! From the text of a path to what it names.

use super::mounts::Source;
use super::status::mode;
use super::{Entry, Node};
use crate::errno::Result;
use crate::host::{Kind, Request, Target};
use crate::kernel::Kernel;
use crate::path::names;
use crate::{Errno, Path};

const MAX_LINKS_FOLLOWED: u32 = 40;
const MAX_NAME_LENGTH: usize = 255;

/// Which symbolic links a walk follows.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Follow {
    All,
    /// A link at the end is itself what is meant, unless a slash comes after it.
    AllButLast,
    /// The last name is to be created or removed, so a link there is never followed.
    Parents,
}

/// How far a walk got.
pub(super) struct Walk {
    pub entry: Entry,
    /// The rest of the path, if it stopped early at a missing directory.
    pub unfollowed: Option<Vec<u8>>,
}

impl Kernel {
    /// Follows `text` from the directory `start`. Only the last name may be missing.
    pub fn resolve(&mut self, start: &Path, text: &[u8], follow: Follow) -> Result<Entry> {
        if text.is_empty() {
            return Err(Errno::ENOENT);
        }
        let Walk { entry, unfollowed } = self.walk(start, text, follow)?;
        self.note_lookup(start, text, &entry, unfollowed.as_deref());
        if unfollowed.is_some() { Err(Errno::ENOENT) } else { Ok(entry) }
    }

    pub(super) fn walk(&mut self, start: &Path, text: &[u8], follow: Follow) -> Result<Walk> {
        let mut path = if text.starts_with(b"/") { Path::ROOT } else { start.clone() };
        // The names still to be walked, with the next one last.
        let mut ahead: Vec<Vec<u8>> = names(text).rev().map(<[u8]>::to_vec).collect();
        let mut wants_directory = text.ends_with(b"/");
        let follows_last = follow == Follow::All || follow == Follow::AllButLast && wants_directory;
        let mut links_followed = 0;
        loop {
            let name = ahead.pop().unwrap_or_else(|| b".".to_vec());
            if name.len() > MAX_NAME_LENGTH {
                return Err(Errno::ENAMETOOLONG);
            }
            path.push(&name);
            let is_last = ahead.is_empty();
            if !is_last && self.fs.searchable.contains(&path) {
                continue;
            }
            let mut entry = self.entry_at(path.clone())?;
            if let Some(spelling) = self.mounted_spelling(&entry) {
                path = spelling;
                entry = self.entry_at(path.clone())?;
            }
            if entry.is_link() && (follows_last || !is_last) {
                links_followed += 1;
                if links_followed > MAX_LINKS_FOLLOWED {
                    return Err(Errno::ELOOP);
                }
                let target = self.link_text(&entry)?;
                wants_directory |= is_last && target.ends_with(b"/");
                path = if target.starts_with(b"/") { Path::ROOT } else { path.parent() };
                ahead.extend(names(&target).rev().map(<[u8]>::to_vec));
            } else if matches!(entry.node, Node::Missing) {
                ahead.reverse();
                return Ok(Walk { entry, unfollowed: (!is_last).then(|| ahead.join(&b'/')) });
            } else if (wants_directory || !is_last) && !entry.is_directory() {
                return Err(Errno::ENOTDIR);
            } else if is_last {
                return Ok(Walk { entry, unfollowed: None });
            } else {
                self.status(&entry)?.require(mode::EXECUTE)?;
                self.fs.searchable.insert(entry.path);
            }
        }
    }

    /// A host may ignore letter case, or how accents are encoded. Then another spelling of a mount point, or of a
    /// folder on the way to one, would lead to what the mount covers. This finds the spelling that the mount has.
    fn mounted_spelling(&mut self, entry: &Entry) -> Option<Path> {
        let Node::Host(host, found) = &entry.node else { return None };
        let pinned = self.fs.mounts.pinned_in(&entry.path.parent());
        if pinned.contains(&entry.path) {
            return None;
        }
        let lowercase = |path: &Path| String::from_utf8_lossy(path.name()).to_lowercase();
        // A hard link is the same file too, but by a name of its own.
        let has_one_name = found.kind == Kind::Directory || found.links == 1;
        let mut candidates =
            pinned.into_iter().filter(|path| has_one_name || lowercase(path) == lowercase(&entry.path));
        candidates.find(|path| {
            let covered = self.host.metadata(Target::Path(&host.parent().join(path.name())));
            covered.is_ok_and(|covered| covered.identity == found.identity)
        })
    }

    /// What is at a path whose directories are already resolved.
    pub fn node_at(&mut self, path: &Path) -> Result<Node> {
        let node = match self.fs.mounts.find(path) {
            (_, Source::Simulated) => self.simulated_node(path),
            (point, Source::Temporary) if point == path => Node::Folder,
            _ => match self.host_path(path).map(|host| (self.host.metadata(Target::Path(&host)), host)) {
                Some((Ok(metadata), host)) => Node::Host(host, metadata),
                Some((Err(Errno::ENOENT | Errno::ENOTDIR), _)) | None => Node::Missing,
                Some((Err(error), _)) => return Err(error),
            },
        };
        Ok(if matches!(node, Node::Missing) && self.fs.mounts.is_passage(path) { Node::Folder } else { node })
    }

    /// Where `path` is, or would be, on the host.
    pub fn host_path(&self, path: &Path) -> Option<Path> {
        let (point, source) = self.fs.mounts.find(path);
        let folder = match source {
            Source::Simulated => return None,
            Source::Temporary => self.fs.temporary.as_ref()?,
            Source::System(folder) | Source::ReadOnly(folder) | Source::Writable(folder) => folder,
        };
        Some(folder.join(path.within(point)?))
    }

    pub fn link_text(&mut self, entry: &Entry) -> Result<Vec<u8>> {
        match &entry.node {
            Node::Host(host, _) if entry.is_link() => Ok(self.host.bytes(Request::ReadLink(host))?.to_vec()),
            Node::Link(text) => Ok(text.clone()),
            Node::Unnamed(file) => Ok(self.unnamed_link_text(*file)),
            Node::Missing => Err(Errno::ENOENT),
            _ => Err(Errno::EINVAL),
        }
    }
}

impl Entry {
    pub fn is_link(&self) -> bool {
        matches!(self.node, Node::Link(_)) || self.host_kind() == Some(Kind::Symlink)
    }

    pub fn is_directory(&self) -> bool {
        matches!(self.node, Node::Folder) || self.host_kind() == Some(Kind::Directory)
    }

    pub fn exists(&self) -> bool {
        !matches!(self.node, Node::Missing)
    }

    /// Itself, or `ENOENT`.
    pub fn existing(self) -> Result<Entry> {
        if self.exists() { Ok(self) } else { Err(Errno::ENOENT) }
    }

    fn host_kind(&self) -> Option<Kind> {
        if let Node::Host(_, metadata) = &self.node { Some(metadata.kind) } else { None }
    }
}
