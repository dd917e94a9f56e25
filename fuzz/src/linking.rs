//! The linker's inputs. The first byte of each chooses the options.

use std::ffi::OsString;
use std::sync::LazyLock;

use mini64_linker::{BuildId, Compression, Focus, Folding, Input, Options, OutputKind, Script, link_and_report};

use crate::{Random, read};

static USER: LazyLock<Vec<u8>> = LazyLock::new(|| read("programs/archive-quiz/foo.o"));
static REGIONS: LazyLock<Vec<u8>> = LazyLock::new(|| read("programs/address-space/regions.o"));

/// Links in one of many ways, and prints every answer.
pub fn link_somehow(inputs: &[Input], mut options: Options, random: &mut Random) -> Result<(), String> {
    use OutputKind::*;
    options.kind = [Executable, Executable, Executable, Pie, Shared, Relocatable][random.below(6)];
    let mut sometimes = |odds| random.below(odds) == 0 && options.kind != Relocatable;
    options.gc_sections = sometimes(2);
    options.folding = sometimes(4).then_some(Folding::Safe);
    options.compression = sometimes(30).then_some(Compression::Zlib);
    (options.eh_frame_hdr, options.build_id) = (true, Some(BuildId::Hash128));
    options.dynamic.packs_relocations = sometimes(3);
    options.questions.explain = sometimes(5).then_some(Focus::OwnFiles);
    options.questions.map = sometimes(5);
    options.questions.why_live.extend(sometimes(9).then(|| b"*a*".into()));
    let (elf, report) = link_and_report(inputs, &options);
    assert!(report.explanation.is_none_or(|story| story.to_string().starts_with("1. Resolution")));
    assert!(report.map.is_none_or(|map| !map.to_string().is_empty()));
    let error = elf.err().map(|error| error.to_string());
    assert!(error.as_ref().is_none_or(|error| !error.contains(|c: char| c.is_control() && c != '\n')), "{error:?}");
    error.map_or(Ok(()), Err)
}

fn link(choice: u8, files: &[&[u8]], script: Script) -> bool {
    let inputs = Vec::from_iter(files.iter().map(|bytes| Input { name: "input", bytes }));
    let options = Options { script, allow_undefined: Some(choice.is_multiple_of(2)), ..Options::with_runtime() };
    link_somehow(&inputs, options, &mut Random::new(choice.into())).is_ok()
}

/// An object or a shared library.
pub fn objects(bytes: &[u8]) -> bool {
    bytes.split_first().is_some_and(|(&choice, object)| link(choice, &[object], Script::default()))
}

/// An archive, after an object that needs some of it.
pub fn archives(bytes: &[u8]) -> bool {
    bytes.split_first().is_some_and(|(&choice, archive)| link(choice, &[&USER, archive], Script::default()))
}

/// A linker script, which may include itself.
pub fn scripts(bytes: &[u8]) -> bool {
    let (Some((&choice, text)), mut script) = (bytes.split_first(), Script::default()) else { return false };
    script.add(text, &mut |_| Ok(text.into())).is_ok() && link(choice, &[&REGIONS], script)
}

/// A response file. It is not obeyed, since it could name any file as the output.
pub fn response_files(bytes: &[u8]) -> bool {
    let file = tempfile::NamedTempFile::new().expect("a temporary file");
    std::fs::write(&file, bytes).expect("room for it");
    mini64_linker::check_arguments([OsString::from_iter(["@".as_ref(), file.path().as_os_str()])]).is_ok()
}
