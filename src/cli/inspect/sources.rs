//! Finds the source files that a program's debugging information names.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use mini64::inspect::debugger::ReadSource;

/// A program can name any file, and its text may end up in a page that is handed out.
const EXTENSIONS: &str = "c h cc cp cpp cxx c++ hh hpp hxx tcc inc ipp rs s asm go zig d f f90 pas adb m";
const LARGEST: u64 = 16 << 20;

/// Tries the path as it is, and then ever shorter ends of it, here and beside `program`.
pub fn reader(program: &OsStr) -> ReadSource {
    let folders = [PathBuf::new(), Path::new(program).parent().map(PathBuf::from).unwrap_or_default()];
    Box::new(move |path| {
        let extension = Path::new(path).extension()?.to_str()?.to_lowercase();
        EXTENSIONS.split(' ').find(|&known| known == extension)?;
        let ends = std::iter::once(path).chain(path.match_indices('/').map(|(slash, _)| &path[slash + 1..]));
        let mut candidates = ends.flat_map(|end| folders.iter().map(move |folder| folder.join(end)));
        let found =
            candidates.find(|file| file.metadata().is_ok_and(|file| file.is_file() && file.len() <= LARGEST))?;
        Some(String::from_utf8_lossy(&std::fs::read(found).ok()?).into())
    })
}
