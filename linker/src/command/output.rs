//! Puts the finished executable under its name, all at once or not at all.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use memmap2::MmapMut;

/// Zeroed memory to build the executable in. Mapping the output file instead would turn a full disk into a crash.
pub fn allocate(size: usize) -> Option<MmapMut> {
    let memory = MmapMut::map_anon(size).ok()?;
    // One fault for 2 MiB instead of 512. It is only a hint, so a refusal does not matter.
    #[cfg(target_os = "linux")]
    let _ = memory.advise(memmap2::Advice::HugePage);
    Some(memory)
}

/// Writes a new file and renames it, so a program that is running keeps its old file and nobody sees half of the new.
pub fn save(path: &Path, image: &[u8]) -> io::Result<()> {
    if is_special(path) {
        return fs::write(path, image);
    }
    let folder = path.parent().unwrap_or(Path::new("."));
    let mut builder = tempfile::Builder::new();
    builder.prefix(".mini64-ld-").permissions(Permissions::from_mode(0o777));
    // Only the cause is of interest, not the temporary name that the error would carry.
    let mut file = builder.tempfile_in(folder).map_err(|error| error.kind())?;
    file.as_file_mut().write_all(image)?;
    // Renaming *over* a file would make ext4 stop and write the new one to the disk.
    remove(path);
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

pub fn remove(path: &Path) {
    if !is_special(path) {
        // Usually there is nothing to remove.
        let _ = fs::remove_file(path);
    }
}

/// Something like `/dev/null` is written to, never replaced.
fn is_special(path: &Path) -> bool {
    path.starts_with("/dev/fd") || path == "/dev/stdout" || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file())
}
