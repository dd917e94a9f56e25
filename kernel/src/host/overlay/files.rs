//! A file system in memory that lies over the real one. A file is copied up when it is first written.

use std::collections::BTreeMap;

use super::Below;
use crate::errno::{Result, require};
use crate::host::{Bytes, Handle, Identity, Kind, Metadata, Reply, Request, Target, ask};
use crate::{Errno, Path, Timestamp};

/// No real file is on this device.
const DEVICE: u64 = u64::MAX;
const LARGEST_FILE: u64 = 2 << 30;
const TEMPORARY_FOLDER: &str = "/mini64-overlay";

/// A file, link or directory that has been made or used.
struct Inode {
    metadata: Metadata,
    /// Where it is in the real file system, if it came from there.
    origin: Option<Path>,
    /// The contents, once they are no longer the real file's.
    bytes: Option<Vec<u8>>,
}

pub(super) struct Files {
    below: Below,
    /// The names that have been added, or with `None`, removed.
    names: BTreeMap<Path, Option<Identity>>,
    inodes: BTreeMap<Identity, Inode>,
    /// By handle: the file, and the real host's handle for it.
    open: Vec<Option<(Identity, Option<Handle>)>>,
}

impl Files {
    pub fn new(below: Below) -> Files {
        Files { below, names: BTreeMap::new(), inodes: BTreeMap::new(), open: Vec::new() }
    }

    /// What is at `path`. The nearest changed name above it decides where in the real file system to look.
    fn find(&mut self, path: &Path) -> Result<&mut Inode> {
        let mut ancestors =
            std::iter::successors(Some(path.clone()), |path| (*path != Path::ROOT).then(|| path.parent()));
        let real = match ancestors.find_map(|ancestor| self.names.get_key_value(&ancestor)) {
            None => path.clone(),
            Some((_, None)) => return Err(Errno::ENOENT),
            Some((name, &Some(identity))) if name == path => return self.inode(identity),
            Some((folder, Some(identity))) => self.inodes[identity]
                .origin
                .as_ref()
                .ok_or(Errno::ENOENT)?
                .join(path.within(folder).unwrap_or_default()),
        };
        let metadata = ask!(self.below, Request::Metadata(Target::Path(&real)), Reply::Metadata(metadata) => metadata)?;
        Ok(self.inodes.entry(metadata.identity).or_insert(Inode { metadata, origin: Some(real), bytes: None }))
    }

    fn inode(&mut self, identity: Identity) -> Result<&mut Inode> {
        self.inodes.get_mut(&identity).ok_or(Errno::ENOENT)
    }

    fn opened(&self, Handle(index): Handle) -> Result<(Identity, Option<Handle>)> {
        self.open.get(index as usize).copied().flatten().ok_or(Errno::EBADF)
    }

    fn target(&mut self, target: Target) -> Result<&mut Inode> {
        match target {
            Target::Path(path) => self.find(path),
            Target::Open(handle) => self.inode(self.opened(handle)?.0),
        }
    }

    fn new_inode(&mut self, kind: Kind, mode: u32, bytes: &[u8]) -> Metadata {
        let (identity, size) = (Identity(DEVICE, self.inodes.len() as u64), bytes.len() as u64);
        let metadata = Metadata { kind, identity, mode: mode & 0o777, size, links: 0, modified: Timestamp::BOOT };
        self.inodes.insert(identity, Inode { metadata, origin: None, bytes: Some(bytes.into()) });
        metadata
    }

    fn add_name(&mut self, path: &Path, identity: Identity) -> Result<()> {
        require(self.find(path).is_err(), Errno::EEXIST)?;
        self.names.insert(path.clone(), Some(identity));
        self.inode(identity).map(|inode| inode.metadata.links += 1)
    }

    fn create(&mut self, path: &Path, kind: Kind, mode: u32, bytes: &[u8]) -> Result<()> {
        let identity = self.new_inode(kind, mode, bytes).identity;
        self.add_name(path, identity)
    }

    fn new_handle(&mut self, metadata: Metadata, real: Option<Handle>) -> Reply {
        let index = self.open.iter().position(Option::is_none).unwrap_or(self.open.len());
        self.open.resize(self.open.len().max(index + 1), None);
        self.open[index] = Some((metadata.identity, real));
        Reply::Opened(Handle(index as u32), metadata)
    }

    pub fn metadata(&mut self, target: Target) -> Result<Metadata> {
        self.target(target).map(|inode| inode.metadata)
    }

    pub fn set_mode(&mut self, target: Target, mode: u32) -> Result<()> {
        self.target(target).map(|inode| inode.metadata.mode = mode & 0o777)
    }

    pub fn read_link(&mut self, path: &Path) -> Result<Reply> {
        let Inode { origin, bytes, .. } = self.find(path)?;
        match origin.clone() {
            Some(origin) => self.below.call(Request::ReadLink(&origin)),
            None => Ok(Reply::Bytes(Bytes::new(bytes.clone().unwrap_or_default()))),
        }
    }

    pub fn list(&mut self, folder: &Path) -> Result<Vec<(Vec<u8>, Metadata)>> {
        let mut entries = BTreeMap::new();
        if let Some(origin) = self.find(folder)?.origin.clone() {
            entries.extend(ask!(self.below, Request::List(&origin), Reply::Entries(real) => real)?.iter().cloned());
        }
        for (path, identity) in self.names.iter().filter(|(path, _)| *path != folder && path.parent() == *folder) {
            match identity {
                Some(identity) => entries.insert(path.name().to_vec(), self.inodes[identity].metadata),
                None => entries.remove(path.name()),
            };
        }
        let current = |real: Metadata| self.inodes.get(&real.identity).map_or(real, |inode| inode.metadata);
        Ok(entries.into_iter().map(|(name, metadata)| (name, current(metadata))).collect())
    }

    pub fn open(&mut self, path: &Path, create: Option<u32>) -> Result<Reply> {
        if let Some(mode) = create {
            self.create(path, Kind::File, mode, &[])?;
        }
        let Inode { metadata, origin, bytes } = self.find(path)?;
        let (metadata, origin) = (*metadata, origin.clone().filter(|_| bytes.is_none()));
        let open = |path| {
            let request = Request::Open { path, read: true, write: false, create: None };
            ask!(self.below, request, Reply::Opened(real, _) => real)
        };
        let real = origin.as_ref().map(open).transpose()?;
        Ok(self.new_handle(metadata, real))
    }

    pub fn make_nameless_file(&mut self) -> Reply {
        let metadata = self.new_inode(Kind::File, 0o600, &[]);
        self.new_handle(metadata, None)
    }

    pub fn close(&mut self, handle: Handle) -> Result<()> {
        let (identity, real) = self.opened(handle)?;
        self.open[handle.0 as usize] = None;
        self.free_if_unused(identity);
        real.map_or(Ok(()), |real| self.below.call(Request::Close(real)).map(drop))
    }

    fn free_if_unused(&mut self, identity: Identity) {
        let is_open = self.open.iter().flatten().any(|&(open, _)| open == identity);
        if let Some(inode) = self.inodes.get_mut(&identity).filter(|inode| inode.metadata.links == 0 && !is_open) {
            inode.bytes = Some(Vec::new());
        }
    }

    pub fn read(&mut self, handle: Handle, offset: u64, length: usize) -> Result<Reply> {
        let (identity, real) = self.opened(handle)?;
        let Some(bytes) = &self.inodes[&identity].bytes else {
            return self.below.call(Request::Read { file: real.ok_or(Errno::EBADF)?, offset, length });
        };
        let rest = &bytes[offset.min(bytes.len() as u64) as usize..];
        Ok(Reply::Bytes(Bytes::copy(&rest[..length.min(rest.len())])))
    }

    pub fn contents(&mut self, handle: Handle) -> Result<Reply> {
        match self.opened(handle)? {
            (identity, Some(real)) if self.inodes[&identity].bytes.is_none() => {
                self.below.call(Request::Contents(real))
            }
            _ => self.read(handle, 0, usize::MAX),
        }
    }

    pub fn resize(&mut self, handle: Handle, length: u64) -> Result<()> {
        require(length <= LARGEST_FILE, Errno::EFBIG)?;
        let identity = self.opened(handle)?.0;
        if self.inodes[&identity].bytes.is_none() {
            let kept = length.min(self.inodes[&identity].metadata.size) as usize;
            let Reply::Bytes(bytes) = self.read(handle, 0, kept)? else { return Err(Errno::EIO) };
            self.inode(identity)?.bytes = Some(bytes.to_vec());
        }
        let inode = self.inode(identity)?;
        inode.bytes.get_or_insert_default().resize(length as usize, 0);
        inode.metadata.size = length;
        Ok(())
    }

    pub fn write(&mut self, handle: Handle, offset: Option<u64>, bytes: &[u8]) -> Result<u64> {
        let size = self.metadata(Target::Open(handle))?.size;
        let (start, end) = (offset.unwrap_or(size), offset.unwrap_or(size).saturating_add(bytes.len() as u64));
        self.resize(handle, size.max(end))?;
        self.target(Target::Open(handle))?.bytes.get_or_insert_default()[start as usize..end as usize]
            .copy_from_slice(bytes);
        Ok(end)
    }

    pub fn make_directory(&mut self, path: &Path, mode: u32) -> Result<()> {
        self.create(path, Kind::Directory, mode, &[])
    }

    pub fn make_temporary_folder(&mut self) -> Result<Path> {
        let path = Path::new(TEMPORARY_FOLDER);
        self.make_directory(&path, 0o700).and(Ok(path))
    }

    pub fn make_symlink(&mut self, path: &Path, text: &[u8]) -> Result<()> {
        self.create(path, Kind::Symlink, 0o777, text)
    }

    pub fn link(&mut self, from: &Path, to: &Path) -> Result<()> {
        let identity = self.find(from)?.metadata.identity;
        self.add_name(to, identity)
    }

    pub fn remove(&mut self, path: &Path) -> Result<()> {
        let Metadata { kind, identity, .. } = self.find(path)?.metadata;
        // The temporary folder is thrown away with everything else, so it never needs keeping.
        let is_removable =
            kind != Kind::Directory || *path == Path::new(TEMPORARY_FOLDER) || self.list(path)?.is_empty();
        require(is_removable, Errno::ENOTEMPTY)?;
        if kind == Kind::Directory {
            self.names.retain(|name, _| name.within(path).is_none());
        }
        self.names.insert(path.clone(), None);
        let links = &mut self.inode(identity)?.metadata.links;
        *links = links.saturating_sub(1);
        self.free_if_unused(identity);
        Ok(())
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> Result<()> {
        let identity = self.find(from)?.metadata.identity;
        match self.find(to).map(|replaced| replaced.metadata.identity) {
            Ok(replaced) if replaced == identity => return Ok(()),
            Ok(_) => self.remove(to)?,
            Err(_) => {}
        }
        let inside: Vec<_> = self.names.extract_if(.., |name, _| name.within(from).is_some()).collect();
        self.names
            .extend(inside.into_iter().map(|(name, moved)| (to.join(name.within(from).unwrap_or_default()), moved)));
        self.names.extend([(from.clone(), None), (to.clone(), Some(identity))]);
        Ok(())
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        for real in self.open.iter().filter_map(|open| open.and_then(|(_, real)| real)) {
            // They were only read, so nothing is lost if this fails.
            let _ = self.below.call(Request::Close(real));
        }
    }
}
