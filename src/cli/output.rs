//! Files that the user has asked for. None replaces an input, and none is ever half-written.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use mini64::kernel::Printable;

pub struct OutputFile<'a>(&'a Path);

impl<'a> OutputFile<'a> {
    /// Finds out now, and not after a long run, if the file cannot be written. It is only created afterwards, since
    /// the guest might see it. `words` are the program and its arguments.
    pub fn check(path: &'a Path, words: &[OsString]) -> Result<OutputFile<'a>> {
        let real = path.canonicalize().ok().filter(|real| real.is_file());
        let is_input = real.is_some() && words.iter().any(|word| Path::new(word).canonicalize().ok() == real);
        ensure!(!is_input, "{}: it is one of the program's inputs", cannot_write(path));
        let has_folder = std::path::absolute(path)?.parent().is_some_and(Path::is_dir);
        ensure!(has_folder && !path.is_dir(), "{}: not a file's name in an existing folder", cannot_write(path));
        Ok(OutputFile(path))
    }

    pub fn check_any(path: &'a Option<PathBuf>, words: &[OsString]) -> Result<Option<OutputFile<'a>>> {
        path.as_deref().map(|path| OutputFile::check(path, words)).transpose()
    }

    pub fn write(&self, contents: impl AsRef<[u8]>) -> Result<()> {
        let replace = || {
            // Renaming would replace a link or a device such as `/dev/stdout`, instead of writing to it.
            if self.0.symlink_metadata().is_ok_and(|file| !file.is_file()) {
                return std::fs::write(self.0, &contents);
            }
            let (folder, anyone) =
                (std::path::absolute(self.0)?.with_file_name(""), std::fs::Permissions::from_mode(0o666));
            let permissions = self.0.metadata().map_or(anyone, |old| old.permissions());
            let mut file = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
            file.write_all(contents.as_ref())?;
            file.persist(self.0).map(drop).map_err(|error| error.error)
        };
        replace().with_context(|| cannot_write(self.0))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", Printable(path.as_os_str().as_bytes()))
}
