//! Puts the finished output under its name, all at once or not at all.
//!
//! It is written as a new file that gets the name only at the end. So a program that is running keeps its old file,
//! and nobody sees half of the new one, even if the linker is killed.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;

use tempfile::TempPath;

use super::shown;
use crate::error::Error;
use crate::write::sink::{MemorySink, Sink};

pub struct Output<'a> {
    path: &'a Path,
    draft: Draft,
}

enum Draft {
    /// Where the system allows it, the file has no name at all, and so cannot be left behind.
    #[cfg(target_os = "linux")]
    Nameless(File),
    Temporary(File, TempPath),
    /// For a pipe or a device, which must be written in order.
    InMemory(MemorySink),
}

fn failure(path: &Path, error: io::Error) -> Error {
    Error::file(shown(path), format!("cannot be written: {error}"))
}

impl<'a> Output<'a> {
    pub fn create(path: &'a Path, size: u64, is_executable: bool) -> Result<Self, Error> {
        if is_special(path) {
            return Ok(Self { path, draft: Draft::InMemory(MemorySink::new(size)?) });
        }
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let draft = Draft::create(folder, if is_executable { 0o777 } else { 0o666 });
        let output = Self { path, draft: draft.map_err(|error| failure(path, error))? };
        output.file().map_or(Ok(()), |file| make_room(file, size)).map_err(|error| failure(path, error))?;
        Ok(output)
    }

    fn file(&self) -> Option<&File> {
        match &self.draft {
            #[cfg(target_os = "linux")]
            Draft::Nameless(file) => Some(file),
            Draft::Temporary(file, _) => Some(file),
            Draft::InMemory(_) => None,
        }
    }

    /// The file that this one will replace.
    pub fn open_old(&self) -> Option<File> {
        self.file().and_then(|_| File::open(self.path).ok())
    }

    pub fn publish(self) -> Result<(), Error> {
        // Renaming *over* a file would make ext4 stop and write the new one to the disk.
        remove(self.path);
        let result = match self.draft {
            #[cfg(target_os = "linux")]
            Draft::Nameless(file) => nameless::name(&file, self.path),
            Draft::Temporary(_, temporary) => temporary.persist(self.path).map_err(|failure| failure.error),
            Draft::InMemory(memory) => fs::write(self.path, memory.into_bytes()),
        };
        result.map_err(|error| failure(self.path, error))
    }
}

/// Taking the room all at once is quicker than write by write. But a huge file is mostly gaps, which need none.
fn make_room(file: &File, size: u64) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if size < 1 << 30 && rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, size).is_ok() {
        return Ok(());
    }
    file.set_len(size)
}

impl Draft {
    fn create(folder: &Path, mode: u32) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        if let Some(file) = nameless::create(folder, mode) {
            return Ok(Self::Nameless(file));
        }
        let mut builder = tempfile::Builder::new();
        builder.prefix(".mini64-ld-").permissions(Permissions::from_mode(mode));
        // Only the cause is of interest, not the temporary name that the error would carry.
        let (file, path) = builder.tempfile_in(folder).map_err(|error| error.kind())?.into_parts();
        Ok(Self::Temporary(file, path))
    }
}

impl Sink for Output<'_> {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        if let Draft::InMemory(memory) = &self.draft {
            return memory.write_at(offset, bytes);
        }
        self.file().map_or(Ok(()), |file| file.write_all_at(bytes, offset)).map_err(|error| failure(self.path, error))
    }
}

#[cfg(target_os = "linux")]
mod nameless {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::Path;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    fn link_to(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }

    pub fn create(folder: &Path, mode: u32) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = rustix::fs::open(folder, flags, Mode::from_raw_mode(mode)).ok()?.into();
        Path::new(&link_to(&file)).exists().then_some(file)
    }

    pub fn name(file: &File, path: &Path) -> io::Result<()> {
        loop {
            match rustix::fs::linkat(CWD, link_to(file), CWD, path, AtFlags::SYMLINK_FOLLOW) {
                // Another link to the same name has just finished.
                Err(rustix::io::Errno::EXIST) => std::fs::remove_file(path)?,
                result => return Ok(result?),
            }
        }
    }
}

/// Writes a file that is not the link's main output.
pub fn save(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let output = Output::create(path, bytes.len() as u64, false)?;
    output.write_at(0, bytes)?;
    output.publish()
}

pub fn remove(path: &Path) {
    if !is_special(path) {
        // Usually there is nothing to remove.
        let _ = fs::remove_file(path);
    }
}

/// Something like `/dev/null` is written to, never replaced.
fn is_special(path: &Path) -> bool {
    let is_stream = ["/dev/fd", "/dev/stdout", "/dev/stderr", "/proc/self/fd"].iter().any(|it| path.starts_with(it));
    is_stream || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file())
}
