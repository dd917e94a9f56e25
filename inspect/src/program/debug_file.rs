//! Finds the separate file that holds the debugging information of a stripped one.
//!
//! A debug file from another build describes other code, and would give frames and lines that were never there. So a
//! candidate has to prove that it belongs: by its build id, and by its checksum if it was found by name.

use mini64_kernel::host::Bytes;
use object::Object;

use super::Elf;

struct Candidate {
    path: String,
    /// The CRC-32 that the whole file must have.
    checksum: Option<u32>,
}

/// The first candidate that belongs to `elf`, which is at `path`. Each one that is refused adds a warning.
pub fn find(
    elf: &Elf,
    path: &str,
    mut read: impl FnMut(&str) -> Option<Bytes>,
    warnings: &mut Vec<String>,
) -> Option<Bytes> {
    if elf.has_debug_symbols() {
        return None;
    }
    candidates(elf, path).into_iter().find_map(|candidate| {
        let bytes = read(&candidate.path)?;
        let Some(reason) = mismatch(elf, &candidate, &bytes) else { return Some(bytes) };
        warnings.push(format!("ignoring the debug file {}, which does not match {path}: {reason}", candidate.path));
        None
    })
}

/// Where gdb looks: by build id, and then by the name that `objcopy --add-gnu-debuglink` left.
fn candidates(elf: &Elf, path: &str) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    if let Ok(Some([first, rest @ ..])) = elf.build_id() {
        let rest = String::from_iter(rest.iter().map(|byte| format!("{byte:02x}")));
        let path = format!("/usr/lib/debug/.build-id/{first:02x}/{rest}.debug");
        candidates.push(Candidate { path, checksum: None });
    }
    if let (Ok(Some((name, checksum))), Some((folder, _))) = (elf.gnu_debuglink(), path.rsplit_once('/')) {
        let name = String::from_utf8_lossy(name);
        let paths =
            [format!("{folder}/{name}"), format!("{folder}/.debug/{name}"), format!("/usr/lib/debug{folder}/{name}")];
        // The debug file may have the stripped file's own name, in another folder.
        let others = paths.into_iter().filter(|other| other != path);
        candidates.extend(others.map(|path| Candidate { path, checksum: Some(checksum) }));
    }
    candidates
}

fn mismatch(elf: &Elf, candidate: &Candidate, bytes: &[u8]) -> Option<&'static str> {
    let Ok(debug) = Elf::parse(bytes) else { return Some("it is not an ELF file") };
    let id = elf.build_id().ok().flatten();
    if candidate.checksum.is_some_and(|checksum| checksum != crc32fast::hash(bytes)) {
        Some("its CRC is wrong")
    } else if id.is_some() && debug.build_id().ok().flatten() != id {
        Some("its build id differs")
    } else {
        None
    }
}
