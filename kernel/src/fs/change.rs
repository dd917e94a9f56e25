//! Changing the tree and its files' attributes. Each change is checked against the mounts before the host hears of it.

use super::mounts::Source;
use super::status::mode;
use super::{Entry, Node};
use crate::errno::Result;
use crate::host::{Handle, Identity, Kind, Metadata, NewTime, Request, Target};
use crate::kernel::Kernel;
use crate::{Errno, Path};

impl Kernel {
    pub fn is_writable(&self, path: &Path) -> bool {
        matches!(self.fs.mounts.find(path).1, Source::Writable(_) | Source::Temporary)
    }

    pub fn require_writable(&mut self, path: &Path) -> Result<()> {
        if self.is_writable(path) { Ok(()) } else { Err(self.refuse_write(path)) }
    }

    /// Lets `change` add or remove the name `path`, whose place on the host it is given.
    fn change_name<T>(&mut self, path: &Path, change: impl FnOnce(&mut Kernel, &Path) -> Result<T>) -> Result<T> {
        self.require_writable(path)?;
        let folder = self.entry_at(path.parent())?;
        if matches!(folder.node, Node::Folder) && self.fs.mounts.is_passage(&folder.path) {
            return Err(self.refuse_write(path));
        }
        self.status(&folder)?.require(mode::WRITE)?;
        if self.host_path(path).is_none() {
            self.fs.temporary = Some(self.host.path(Request::MakeTemporaryFolder)?);
        }
        let result = change(self, &self.host_path(path).ok_or(Errno::EROFS)?)?;
        if let Node::Host(_, metadata) = folder.node {
            self.fs.note_written(metadata.identity, self.clock.date());
        }
        Ok(result)
    }

    /// Starts the record of a new file afresh, because hosts reuse the identities of removed ones.
    pub fn note_created(&mut self, metadata: &Metadata, mode: u32) {
        let now = self.clock.date();
        self.fs.inodes.remove(&metadata.identity);
        self.fs.stand_ins.remove(&metadata.identity);
        self.fs.note_written(metadata.identity, now);
        let inode = self.fs.inode(metadata.identity);
        // The host applies the user's own umask as well, which the guest must not see.
        (inode.mode, inode.accessed) = (Some(mode), Some(now));
    }

    pub fn create_file(&mut self, path: &Path, read: bool, write: bool, mode: u32) -> Result<(Handle, Metadata)> {
        let (handle, metadata) = self.change_name(path, |kernel, path| {
            kernel.host.open(Request::Open { path, read, write, create: Some(mode) })
        })?;
        self.note_created(&metadata, mode);
        Ok((handle, metadata))
    }

    /// Creates a symbolic link that holds `link_text`, or else a directory.
    pub fn create_entry(&mut self, entry: &Entry, link_text: Option<&[u8]>, mode: u32) -> Result<()> {
        if entry.exists() {
            return Err(Errno::EEXIST);
        }
        let metadata = self.change_name(&entry.path, |kernel, path| {
            let directory = Request::MakeDirectory { path, mode };
            kernel.host.perform(link_text.map_or(directory, |text| Request::MakeSymlink { path, text }))?;
            kernel.host.metadata(Target::Path(path))
        })?;
        // A new folder inherits this bit, so that all that is made below it belongs to one group.
        let parent = self.entry_at(entry.path.parent())?;
        let inherited = self.status(&parent)?.mode & mode::SET_GROUP;
        self.note_created(&metadata, mode | inherited);
        Ok(())
    }

    pub fn remove_entry(&mut self, entry: &Entry, directory: bool) -> Result<()> {
        self.require_writable(&entry.path)?;
        match (entry.is_directory(), directory) {
            (true, false) => return Err(Errno::EISDIR),
            (false, true) => return Err(Errno::ENOTDIR),
            _ => self.require_movable(entry)?,
        }
        self.change_name(&entry.path, |kernel, path| kernel.host.perform(Request::Remove { path, directory }))?;
        self.forget_name(entry);
        Ok(())
    }

    pub fn link_entry(&mut self, from: &Entry, to: &Entry) -> Result<()> {
        if to.exists() {
            return Err(Errno::EEXIST);
        }
        self.require_writable(&to.path)?;
        // A link to a file of a read-only mount would be a way to write to it.
        self.require_same_mount(from, to)?;
        match &from.node {
            Node::Host(from, metadata) if metadata.kind != Kind::Directory => {
                self.change_name(&to.path, |kernel, to| kernel.host.perform(Request::Link { from, to }))
            }
            _ => Err(Errno::EPERM),
        }
    }

    pub fn rename_entry(&mut self, from: &Entry, to: &Entry) -> Result<()> {
        self.require_same_mount(from, to)?;
        self.require_writable(&from.path)?;
        if from.path == to.path {
            return Ok(());
        }
        match (from.is_directory(), to.is_directory()) {
            _ if to.path.within(&from.path).is_some() => return Err(Errno::EINVAL),
            _ if from.path.within(&to.path).is_some() => return Err(Errno::ENOTEMPTY),
            (false, true) => return Err(Errno::EISDIR),
            (true, false) if to.exists() => return Err(Errno::ENOTDIR),
            _ => self.require_movable(from).and(self.require_movable(to))?,
        }
        self.change_name(&from.path, |kernel, from| {
            kernel.change_name(&to.path, |kernel, to| kernel.host.perform(Request::Rename { from, to }))
        })?;
        self.forget_name(to);
        if from.is_directory() {
            self.fs.searchable.clear();
        }
        // Open files and working directories move along.
        let files = self.files.values_mut().filter_map(|file| file.path.as_mut());
        let stand_ins = self.fs.stand_ins.values_mut().map(|stand_in| &mut stand_in.path);
        for path in files.chain(stand_ins).chain(self.processes.values_mut().map(|process| &mut process.directory)) {
            if let Some(rest) = path.within(&from.path) {
                *path = to.path.join(rest);
            }
        }
        Ok(())
    }

    fn forget_name(&mut self, entry: &Entry) {
        self.fs.searchable.remove(&entry.path);
        for file in self.files.values_mut().filter(|file| file.path.as_ref() == Some(&entry.path)) {
            file.removed = true;
        }
    }

    fn require_same_mount(&self, a: &Entry, b: &Entry) -> Result<()> {
        if self.fs.mounts.find(&a.path).0 == self.fs.mounts.find(&b.path).0 { Ok(()) } else { Err(Errno::EXDEV) }
    }

    fn require_movable(&self, entry: &Entry) -> Result<()> {
        match &entry.node {
            _ if self.fs.mounts.is_pinned(&entry.path) => Err(Errno::EBUSY),
            Node::Host(_, metadata) if metadata.kind == Kind::Special => Err(Errno::EPERM),
            _ => Ok(()),
        }
    }

    pub fn set_mode(&mut self, target: Target, identity: Identity, mode: u32) -> Result<()> {
        self.host.perform(Request::SetMode(target, mode))?;
        let inode = self.fs.inode(identity);
        (inode.mode, inode.changed) = (Some(mode), Some(self.clock.date()));
        self.fs.searchable.clear();
        Ok(())
    }

    pub fn set_times(&mut self, target: Target, identity: Identity, [accessed, modified]: [NewTime; 2]) -> Result<()> {
        let now = self.clock.date();
        let real_now = self.host.now().unwrap_or(now);
        // The guest's clock can be ahead of the host's. A time read off it must not put the host's file in the future.
        let real = |time| match time {
            NewTime::At(time) if self.clock.has_shown(time) && time > real_now => NewTime::Now,
            _ => time,
        };
        let request = Request::SetTimes { target, accessed: real(accessed), modified: real(modified) };
        self.host.perform(request)?;
        let inode = self.fs.inode(identity);
        for (field, time) in
            [(&mut inode.accessed, accessed), (&mut inode.modified, modified), (&mut inode.changed, NewTime::Now)]
        {
            match time {
                NewTime::Keep => {}
                NewTime::Now => *field = Some(now),
                NewTime::At(time) => *field = Some(time),
            }
        }
        Ok(())
    }
}
