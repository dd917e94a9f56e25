//! From a directory entry to an open file.

use super::flags::*;
use super::{FileKind, HostFile, OpenFile};
use crate::Errno;
use crate::errno::Result;
use crate::fs::{Device, Entry, Node, mode};
use crate::host::{Kind, Reply, Request, Stream, ask};
use crate::kernel::Kernel;
use crate::table::Id;

impl Kernel {
    /// Opens `entry`, creating it with `permissions` if the flags ask for that. The file has no user yet.
    pub fn open_entry(&mut self, entry: Entry, flags: u32, permissions: u32) -> Result<Id<OpenFile>> {
        let kept_flags = flags & !(O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC | O_CLOEXEC);
        let (kind, status) = if flags & O_CREAT != 0 && !entry.exists() {
            let (handle, metadata) = self.create_file(&entry.path, reads(flags), writes(flags), permissions)?;
            let file = HostFile { handle, identity: metadata.identity };
            (FileKind::Regular(file), self.fs.host_status(&entry.path, &metadata))
        } else if flags & (O_CREAT | O_EXCL) == O_CREAT | O_EXCL {
            return Err(Errno::EEXIST);
        } else if let Node::Unnamed(original) = entry.node {
            return self.reopen(original, kept_flags);
        } else {
            let status = self.status(&entry)?;
            (self.open_existing(&entry, flags)?, status)
        };
        Ok(self.files.insert(OpenFile::new(kind, kept_flags, Some(entry.path), status)))
    }

    fn open_existing(&mut self, entry: &Entry, flags: u32) -> Result<FileKind> {
        let (read, write) = (reads(flags), writes(flags) || flags & O_TRUNC != 0);
        match &entry.node {
            _ if flags & O_DIRECTORY != 0 && !entry.is_directory() => return Err(Errno::ENOTDIR),
            _ if flags & O_PATH != 0 => return Ok(FileKind::Place),
            _ if entry.is_link() => return Err(Errno::ELOOP),
            _ if entry.is_directory() && (write || flags & O_CREAT != 0) => return Err(Errno::EISDIR),
            Node::Host(..) | Node::Text(_) if write => self.require_writable(&entry.path)?,
            _ => {}
        }
        self.status(entry)?.require((u32::from(read) * mode::READ) | (u32::from(write) * mode::WRITE))?;
        match &entry.node {
            _ if entry.is_directory() => Ok(FileKind::Directory([].into())),
            Node::Text(write) => Ok(FileKind::Text(write(self).into())),
            Node::Device(Device::Terminal) if self.has_terminal() => Ok(FileKind::Stream(Stream::Input)),
            Node::Device(Device::Terminal) => Err(Errno::ENXIO),
            Node::Device(device) => Ok(FileKind::Device(*device)),
            Node::Host(path, metadata) if metadata.kind == Kind::File => {
                let request = Request::Open { path, read, write, create: None };
                let (handle, found) = ask!(self.host, request, Reply::Opened(handle, found) => (handle, found))?;
                let file = HostFile { handle, identity: found.identity };
                if flags & O_TRUNC != 0
                    && let Err(error) = self.resize(file, 0)
                {
                    return self.host.perform(Request::Close(file.handle)).and(Err(error));
                }
                Ok(FileKind::Regular(file))
            }
            _ => Err(Errno::EACCES),
        }
    }

    /// Opens a file through `/proc/self/fd`, as `/dev/stdout` does.
    fn reopen(&mut self, original: Id<OpenFile>, flags: u32) -> Result<Id<OpenFile>> {
        let OpenFile { kind, status, .. } = self.files[original].clone();
        match kind {
            _ if flags & O_DIRECTORY != 0 => return Err(Errno::ENOTDIR),
            FileKind::Stream(_) => {}
            FileKind::Pipe(pipe) => self.pipes[pipe].join(flags),
            _ => return Err(Errno::ENOENT),
        }
        Ok(self.files.insert(OpenFile::new(kind, flags, None, status)))
    }
}
