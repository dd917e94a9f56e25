//! A file system in memory that lies over the real one.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use mini64_cpu::HostMapping;

use super::Below;
use super::contents::{Contents, Mapping};
use crate::errno::{Result, require};
use crate::host::{Bytes, Handle, Identity, Kind, Metadata, Reply, Request, Target, ask};
use crate::{Errno, Path, Timestamp};

/// No real file is on this device.
const DEVICE: u64 = u64::MAX;
/// No real handle has this bit.
const OWN_HANDLE: u32 = 1 << 31;
const LARGEST_FILE: u64 = 1 << 44;
const TEMPORARY_FOLDER: &str = "/mini64-overlay";

/// A file, link or directory that has been made or used.
struct Inode {
    metadata: Metadata,
    /// Where it is in the real file system, if it came from there.
    origin: Option<Path>,
    /// The contents, once they may no longer be the real file's.
    contents: Option<Rc<Contents>>,
}

pub(super) struct Files {
    pub below: Below,
    /// Whether the guest has touched a mapped page that could not be read.
    pub has_failed_mapping: Rc<Cell<bool>>,
    /// The names that have been added, or with `None`, removed.
    names: BTreeMap<Path, Option<Identity>>,
    inodes: BTreeMap<Identity, Inode>,
    /// By handle: the file, and the real host's handle for it.
    open: Vec<Option<(Identity, Option<Handle>)>>,
}

fn slot_of(handle: Handle) -> usize {
    (handle.0 & !OWN_HANDLE) as usize
}

impl Files {
    pub fn new(below: Below) -> Files {
        Files {
            below,
            has_failed_mapping: Rc::default(),
            names: BTreeMap::new(),
            inodes: BTreeMap::new(),
            open: Vec::new(),
        }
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
        Ok(self.inodes.entry(metadata.identity).or_insert(Inode { metadata, origin: Some(real), contents: None }))
    }

    fn inode(&mut self, identity: Identity) -> Result<&mut Inode> {
        self.inodes.get_mut(&identity).ok_or(Errno::ENOENT)
    }

    pub fn is_own(&self, handle: Handle) -> bool {
        handle.0 & OWN_HANDLE != 0
    }

    fn opened(&self, handle: Handle) -> Result<(Identity, Option<Handle>)> {
        self.open.get(slot_of(handle)).copied().flatten().ok_or(Errno::EBADF)
    }

    fn target(&mut self, target: Target) -> Result<&mut Inode> {
        match target {
            Target::Path(path) => self.find(path),
            Target::Open(handle) => self.inode(self.opened(handle)?.0),
        }
    }

    fn new_inode(&mut self, kind: Kind, mode: u32) -> Metadata {
        let identity = Identity(DEVICE, self.inodes.len() as u64);
        let metadata = Metadata { kind, identity, mode, size: 0, links: 0, modified: Timestamp::LONG_AGO };
        self.inodes.insert(identity, Inode { metadata, origin: None, contents: None });
        metadata
    }

    fn contents(&mut self, identity: Identity) -> Result<Rc<Contents>> {
        let below = self.below.clone();
        let Inode { metadata, origin, contents } = self.inode(identity)?;
        Ok(contents.get_or_insert_with(|| Rc::new(Contents::new(below, origin.clone(), metadata.size))).clone())
    }

    fn add_name(&mut self, path: &Path, identity: Identity) -> Result<()> {
        require(self.find(path).is_err(), Errno::EEXIST)?;
        self.names.insert(path.clone(), Some(identity));
        self.inode(identity).map(|inode| inode.metadata.links += 1)
    }

    fn create(&mut self, path: &Path, kind: Kind, mode: u32) -> Result<Identity> {
        let identity = self.new_inode(kind, mode).identity;
        self.add_name(path, identity).and(Ok(identity))
    }

    fn new_handle(&mut self, metadata: Metadata, real: Option<Handle>) -> Reply {
        let index = self.open.iter().position(Option::is_none).unwrap_or(self.open.len());
        self.open.resize(self.open.len().max(index + 1), None);
        self.open[index] = Some((metadata.identity, real));
        Reply::Opened(Handle(OWN_HANDLE | index as u32), metadata)
    }

    pub fn metadata(&mut self, target: Target) -> Result<Metadata> {
        self.target(target).map(|inode| inode.metadata)
    }

    pub fn set_mode(&mut self, target: Target, mode: u32) -> Result<()> {
        self.target(target).map(|inode| inode.metadata.mode = mode)
    }

    pub fn read_link(&mut self, path: &Path) -> Result<Reply> {
        let Inode { origin, metadata, .. } = self.find(path)?;
        let identity = metadata.identity;
        match origin.clone() {
            Some(origin) => self.below.call(Request::ReadLink(&origin)),
            None => self.read_inode(identity, 0, usize::MAX),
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
            self.create(path, Kind::File, mode)?;
        }
        let Inode { metadata, origin, contents } = self.find(path)?;
        let metadata = *metadata;
        let origin = origin.clone().filter(|_| contents.is_none() && metadata.kind == Kind::File);
        let open = |path| {
            let request = Request::Open { path, read: true, write: false, create: None };
            ask!(self.below, request, Reply::Opened(real, _) => real)
        };
        let real = origin.as_ref().map(open).transpose()?;
        Ok(self.new_handle(metadata, real))
    }

    pub fn make_nameless_file(&mut self) -> Reply {
        let metadata = self.new_inode(Kind::File, 0o600);
        self.new_handle(metadata, None)
    }

    pub fn close(&mut self, handle: Handle) -> Result<()> {
        let (identity, real) = self.opened(handle)?;
        self.open[slot_of(handle)] = None;
        self.free_if_unused(identity);
        real.map_or(Ok(()), |real| self.below.call(Request::Close(real)).map(drop))
    }

    fn free_if_unused(&mut self, identity: Identity) {
        let is_open = self.open.iter().flatten().any(|&(open, _)| open == identity);
        if let Some(inode) = self.inodes.get_mut(&identity).filter(|inode| inode.metadata.links == 0 && !is_open) {
            inode.contents = None;
        }
    }

    /// The real host's handle for an open file, if the file is still the real one.
    fn unchanged(&self, handle: Handle) -> Result<Option<Handle>> {
        let (identity, real) = self.opened(handle)?;
        Ok(real.filter(|_| self.inodes[&identity].contents.is_none()))
    }

    pub fn read(&mut self, handle: Handle, offset: u64, length: usize) -> Result<Reply> {
        match self.unchanged(handle)? {
            Some(file) => self.below.call(Request::Read { file, offset, length }),
            None => self.read_inode(self.opened(handle)?.0, offset, length),
        }
    }

    pub fn read_whole(&mut self, handle: Handle) -> Result<Reply> {
        match self.unchanged(handle)? {
            Some(file) => self.below.call(Request::Contents(file)),
            None => self.read(handle, 0, usize::MAX),
        }
    }

    fn read_inode(&mut self, identity: Identity, offset: u64, length: usize) -> Result<Reply> {
        let rest = self.inode(identity)?.metadata.size.saturating_sub(offset);
        let mut bytes = vec![0; rest.min(length as u64) as usize];
        self.contents(identity)?.read(offset, &mut bytes)?;
        Ok(Reply::Bytes(Bytes::new(bytes)))
    }

    pub fn map(&mut self, handle: Handle, length: u64, is_writable: bool) -> Result<HostMapping> {
        let contents = self.contents(self.opened(handle)?.0)?;
        let has_failed = self.has_failed_mapping.clone();
        Ok(HostMapping::new(Rc::new(Mapping { contents, length, is_writable, has_failed })))
    }

    pub fn resize(&mut self, handle: Handle, length: u64) -> Result<()> {
        require(length <= LARGEST_FILE, Errno::EFBIG)?;
        let identity = self.opened(handle)?.0;
        let contents = self.contents(identity)?;
        let old_length = std::mem::replace(&mut self.inode(identity)?.metadata.size, length);
        // The inode has one reference and this function another. Any more are mappings.
        contents.truncate(length.min(old_length), Rc::strong_count(&contents) > 2);
        Ok(())
    }

    pub fn write(&mut self, handle: Handle, offset: Option<u64>, bytes: &[u8]) -> Result<u64> {
        self.write_inode(self.opened(handle)?.0, offset, bytes)
    }

    fn write_inode(&mut self, identity: Identity, offset: Option<u64>, bytes: &[u8]) -> Result<u64> {
        let size = self.inode(identity)?.metadata.size;
        let start = offset.unwrap_or(size);
        let end = start.saturating_add(bytes.len() as u64);
        require(end <= LARGEST_FILE, Errno::EFBIG)?;
        self.contents(identity)?.write(start, bytes)?;
        self.inode(identity)?.metadata.size = size.max(end);
        Ok(end)
    }

    pub fn make_directory(&mut self, path: &Path, mode: u32) -> Result<()> {
        self.create(path, Kind::Directory, mode).map(drop)
    }

    pub fn make_temporary_folder(&mut self) -> Result<Path> {
        let path = Path::new(TEMPORARY_FOLDER);
        self.make_directory(&path, 0o700).and(Ok(path))
    }

    pub fn make_symlink(&mut self, path: &Path, text: &[u8]) -> Result<()> {
        let identity = self.create(path, Kind::Symlink, 0o777)?;
        self.write_inode(identity, None, text).map(drop)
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
