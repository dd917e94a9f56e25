//! Host files and directories, reached without ever following a symbolic link.

use std::fs::File;
use std::io::{Seek, Write};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;

use rustc_hash::FxHashMap;
use rustix::fs::{self, AtFlags, FallocateFlags, FileType, Mode, OFlags, Timespec, Timestamps};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::errno::{Result, require};
use crate::host::{Bytes, Handle, Identity, Kind, Metadata, NewTime, Redirection, Reply, Target};
use crate::path::names;
use crate::{Errno, Path, Timestamp};

const LARGE_READ: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Files {
    open: FxHashMap<Handle, OpenFile>,
}

struct OpenFile {
    file: File,
    appending: bool,
    /// The standard stream that it is a duplicate of. Then its flags and offset are other programs' too.
    stream: Option<i32>,
}

impl Files {
    pub fn get(&self, handle: Handle) -> Result<&File> {
        self.open.get(&handle).map(|open| &open.file).ok_or(Errno::EBADF)
    }

    pub fn open(&mut self, path: &Path, read: bool, write: bool, create: Option<u32>) -> Result<Reply> {
        // Linux's /proc looks like regular files, but /proc/self/mem would be this very process's memory.
        if path.within(&Path::new("/proc")).is_some() {
            return Err(Errno::EACCES);
        }
        if self.open.len() == 200 {
            allow_many_files();
        }
        let access = match (read, write) {
            (true, true) => OFlags::RDWR,
            (false, true) => OFlags::WRONLY,
            (_, false) => OFlags::RDONLY,
        };
        let creation = if create.is_some() { OFlags::CREATE | OFlags::EXCL } else { OFlags::empty() };
        let flags = access | creation | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = in_parent(path, |folder, name| {
            fs::openat(folder, name, flags, host_mode(create.unwrap_or(0), Kind::File))
        })?;
        self.adopt(file)
    }

    pub fn adopt(&mut self, file: OwnedFd) -> Result<Reply> {
        let metadata = describe(&fs::fstat(&file)?);
        if metadata.kind != Kind::File {
            return Err(Errno::EACCES);
        }
        Ok(Reply::Opened(self.insert(file, None), metadata))
    }

    fn insert(&mut self, file: OwnedFd, stream: Option<i32>) -> Handle {
        let handle = Handle(file.as_raw_fd() as u32);
        self.open.insert(handle, OpenFile { file: file.into(), appending: false, stream });
        handle
    }

    pub fn open_folder(&mut self, path: &Path) -> Result<Reply> {
        let folder = in_parent(path, |parent, name| fs::openat(parent, name, FOLDER, Mode::empty()))?;
        let metadata = describe(&fs::fstat(&folder)?);
        Ok(Reply::Opened(self.insert(folder, None), metadata))
    }

    pub fn open_stream(&mut self, stream: BorrowedFd) -> Result<Redirection> {
        let metadata = describe(&fs::fstat(stream)?);
        require(metadata.kind == Kind::File, Errno::ESPIPE)?;
        let number = Some(stream.as_raw_fd());
        let file = match self.open.iter().find(|(_, open)| open.stream == number) {
            Some((&handle, _)) => handle,
            None => self.insert(stream.try_clone_to_owned()?, number),
        };
        let flags = fs::fcntl_getfl(stream)?;
        let access = flags & OFlags::RWMODE;
        let append = flags.contains(OFlags::APPEND);
        Ok(Redirection { file, metadata, read: access != OFlags::WRONLY, write: access != OFlags::RDONLY, append })
    }

    /// A stream's file stays open, for the next guest that this host serves.
    pub fn close(&mut self, handle: Handle) -> Result<()> {
        if self.open.get(&handle).ok_or(Errno::EBADF)?.stream.is_none() {
            self.open.remove(&handle);
        }
        Ok(())
    }

    pub fn allocate(&self, handle: Handle, offset: u64, length: u64, keep_size: bool) -> Result<()> {
        let flags = match keep_size {
            false => FallocateFlags::empty(),
            #[cfg(target_os = "linux")]
            true => FallocateFlags::KEEP_SIZE,
            #[cfg(not(target_os = "linux"))]
            true => return Err(Errno::EOPNOTSUPP),
        };
        let file = self.get(handle)?;
        // On macOS the call also sets the length, so it must not be given less than the file has.
        let least = if cfg!(target_os = "linux") { 0 } else { file.metadata()?.len().saturating_sub(offset) };
        Ok(fs::fallocate(file, flags, offset, length.max(least))?)
    }

    pub fn read(&self, handle: Handle, offset: u64, length: usize) -> Result<Bytes> {
        let file = self.get(handle)?;
        if length >= LARGE_READ && offset.saturating_add(length as u64) <= file.metadata()?.len() {
            // Getting all the pages at once costs far less than a fault for each.
            let mut pages = memmap2::MmapOptions::new().len(length).populate().map_anon()?;
            if file.read_exact_at(&mut pages, offset).is_ok() {
                return Ok(Bytes::new(pages));
            }
        }
        let (mut bytes, mut filled) = (vec![0; length], 0);
        while filled < length {
            match file.read_at(&mut bytes[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        bytes.truncate(filled);
        bytes.shrink_to_fit();
        Ok(Bytes::new(bytes))
    }

    pub fn contents(&self, handle: Handle) -> Result<Bytes> {
        // SAFETY: the mapping is read-only and is treated as plain bytes. The kernel asks only for the system's
        // programs and libraries, and keeps the guest from writing to them. Like any running program, mini64 relies
        // on others replacing such a file instead of overwriting it.
        Ok(Bytes::new(unsafe { memmap2::Mmap::map(self.get(handle)?) }?))
    }

    pub fn write(&mut self, handle: Handle, offset: Option<u64>, bytes: &[u8]) -> Result<u64> {
        let OpenFile { file, appending, stream } = self.open.get_mut(&handle).ok_or(Errno::EBADF)?;
        let offset = if stream.is_some() && offset.is_none() { Some(file.metadata()?.len()) } else { offset };
        // Only the host's own append mode keeps two programs that share a log from overwriting each other.
        if *appending != offset.is_none() {
            fs::fcntl_setfl(&*file, if *appending { OFlags::empty() } else { OFlags::APPEND })?;
            *appending = !*appending;
        }
        match offset {
            Some(offset) => Ok(file.write_all_at(bytes, offset).map(|()| offset + bytes.len() as u64)?),
            None => Ok(file.write_all(bytes).and_then(|()| file.stream_position())?),
        }
    }

    pub fn metadata(&self, target: Target) -> Result<Metadata> {
        Ok(describe(&match target {
            Target::Open(handle) => fs::fstat(self.get(handle)?)?,
            Target::Path(path) => in_parent(path, |folder, name| fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW))?,
        }))
    }

    pub fn set_mode(&self, target: Target, mode: u32) -> Result<()> {
        let mode = host_mode(mode, self.metadata(target)?.kind);
        match target {
            Target::Open(handle) => Ok(fs::fchmod(self.get(handle)?, mode)?),
            Target::Path(path) => in_parent(path, |folder, name| {
                // `chmodat` would follow a link, so it is kept for files that their owner may not open.
                match fs::openat(folder, name, OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()) {
                    Err(rustix::io::Errno::ACCESS) => fs::chmodat(folder, name, mode, AtFlags::empty()),
                    file => fs::fchmod(file?, mode),
                }
            }),
        }
    }

    pub fn set_times(&self, target: Target, accessed: NewTime, modified: NewTime) -> Result<()> {
        let convert = |time| match time {
            NewTime::Keep => Timespec { tv_sec: 0, tv_nsec: fs::UTIME_OMIT },
            NewTime::Now => Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW },
            NewTime::At(time) => Timespec { tv_sec: time.seconds, tv_nsec: time.nanoseconds.into() },
        };
        let times = Timestamps { last_access: convert(accessed), last_modification: convert(modified) };
        match target {
            Target::Open(handle) => Ok(fs::futimens(self.get(handle)?, &times)?),
            Target::Path(path) => {
                in_parent(path, |folder, name| fs::utimensat(folder, name, &times, AtFlags::SYMLINK_NOFOLLOW))
            }
        }
    }
}

pub(super) fn read_link(path: &Path) -> Result<Bytes> {
    in_parent(path, |folder, name| fs::readlinkat(folder, name, Vec::new())).map(|text| Bytes::new(text.into_bytes()))
}

pub(super) fn list(path: &Path) -> Result<Vec<(Vec<u8>, Metadata)>> {
    let folder = in_parent(path, |parent, name| fs::openat(parent, name, FOLDER, Mode::empty()))?;
    let mut entries = Vec::new();
    for entry in fs::Dir::read_from(&folder)? {
        let name = entry?.file_name().to_bytes().to_vec();
        if name != b"." && name != b".." {
            match fs::statat(&folder, &name, AtFlags::SYMLINK_NOFOLLOW) {
                Err(rustix::io::Errno::NOENT) => {} // Another program has just removed it.
                stat => entries.push((name, describe(&stat?))),
            }
        }
    }
    Ok(entries)
}

pub(super) fn make_directory(path: &Path, mode: u32) -> Result<()> {
    in_parent(path, |folder, name| fs::mkdirat(folder, name, host_mode(mode, Kind::Directory)))
}

pub(super) fn make_symlink(path: &Path, text: &[u8]) -> Result<()> {
    in_parent(path, |folder, name| fs::symlinkat(text, folder, name))
}

pub(super) fn link(from: &Path, to: &Path) -> Result<()> {
    let source = open_folder(&from.parent())?;
    in_parent(to, |folder, name| fs::linkat(source, from.name(), folder, name, AtFlags::empty()))
}

pub(super) fn rename(from: &Path, to: &Path) -> Result<()> {
    let source = open_folder(&from.parent())?;
    in_parent(to, |folder, name| fs::renameat(source, from.name(), folder, name)).map_err(not_empty)
}

pub(super) fn remove(path: &Path, directory: bool) -> Result<()> {
    let flags = if directory { AtFlags::REMOVEDIR } else { AtFlags::empty() };
    in_parent(path, |folder, name| fs::unlinkat(folder, name, flags)).map_err(not_empty)
}

/// POSIX allows two errors for a directory that is not empty. The guest always gets Linux's.
fn not_empty(error: Errno) -> Errno {
    if error == Errno::EEXIST { Errno::ENOTEMPTY } else { error }
}

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// Opens a folder only to name things in it, which on Linux takes no right to list it.
#[cfg(target_os = "linux")]
const PASSAGE: OFlags = FOLDER.union(OFlags::PATH);
#[cfg(not(target_os = "linux"))]
const PASSAGE: OFlags = FOLDER;

/// Acts on the last name of `path`, relative to the folder that holds it.
fn in_parent<T>(path: &Path, action: impl FnOnce(&OwnedFd, &[u8]) -> rustix::io::Result<T>) -> Result<T> {
    let name = if path.name().is_empty() { b"." } else { path.name() };
    Ok(action(&open_folder(&path.parent())?, name)?)
}

fn open_folder(path: &Path) -> rustix::io::Result<OwnedFd> {
    // Recent Linux does the walk below in one call.
    #[cfg(target_os = "linux")]
    match fs::openat2(fs::CWD, path.as_bytes(), PASSAGE, Mode::empty(), fs::ResolveFlags::NO_SYMLINKS) {
        Err(rustix::io::Errno::NOSYS | rustix::io::Errno::PERM | rustix::io::Errno::NAMETOOLONG) => {}
        result => return result,
    }
    // The first name is opened together with the root, because QEMU's `-L` would redirect the root alone.
    let mut names = names(path.as_bytes());
    let top = fs::open([b"/", names.next().unwrap_or_default()].concat(), PASSAGE, Mode::empty())?;
    names.try_fold(top, |folder, name| fs::openat(folder, name, PASSAGE, Mode::empty()))
}

/// Hosts start a process with room for as few as 256 files, which is less than a guest is promised.
fn allow_many_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(8192);
    if current.is_some_and(|current| current < wanted) {
        // If this is refused, the guest merely meets EMFILE sooner.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}

/// A guest must not leave behind a program that runs with the user's rights. On a folder those bits grant nothing.
fn host_mode(mode: u32, kind: Kind) -> Mode {
    Mode::from_bits_truncate((mode & if kind == Kind::Directory { 0o7777 } else { 0o777 }) as _)
}

#[allow(clippy::unnecessary_cast, clippy::useless_conversion, reason = "the fields' types differ between hosts")]
fn describe(stat: &fs::Stat) -> Metadata {
    Metadata {
        kind: match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => Kind::File,
            FileType::Directory => Kind::Directory,
            FileType::Symlink => Kind::Symlink,
            _ => Kind::Special,
        },
        identity: Identity(stat.st_dev as u64, stat.st_ino as u64),
        mode: u32::from(stat.st_mode) & 0o7777,
        size: stat.st_size as u64,
        links: stat.st_nlink as u64,
        modified: Timestamp { seconds: stat.st_mtime as i64, nanoseconds: stat.st_mtime_nsec as u32 },
    }
}
