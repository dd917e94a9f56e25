//! Finds and opens the inputs that the command line names, and reads its scripts.

mod dependencies;

use std::fs::{self, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use memmap2::Mmap;
use object::elf;
use object::read::archive::ArchiveFile;

use super::arguments::{Arguments, Operand, TextKind};
use super::{as_path, shown};
use crate::dynamic::Symbolic;
use crate::error::Error;
use crate::input::archive::is_archive;
use crate::input::{Defect, File, Item, Mode, file_header};
use crate::name::printable;
use crate::options::OutputKind;
use crate::script::without_byte_order_mark;
use crate::write::object::of_raw_data;

const DEFAULT_FOLDERS: [&str; 9] = [
    "=/usr/local/lib/x86_64-linux-gnu",
    "=/lib/x86_64-linux-gnu",
    "=/usr/lib/x86_64-linux-gnu",
    "=/usr/local/lib64",
    "=/usr/lib64",
    "=/usr/local/lib",
    "=/lib",
    "=/usr/lib",
    "=/usr/x86_64-linux-gnu/lib",
];

/// The open inputs. A failure does not stop the opening, for the output must not be removed until every input is known.
#[derive(Default)]
pub struct Files {
    entries: Vec<Entry>,
    /// Every file that was read.
    pub paths: Vec<PathBuf>,
    /// An input that the link would write over.
    pub endangered: Option<PathBuf>,
    pub errors: Vec<Error>,
}

/// What stays the same across all the names of a file.
type Identity = (u64, u64);

fn identity(metadata: &Metadata) -> Identity {
    (metadata.dev(), metadata.ino())
}

type Bytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

enum Entry {
    File { path: PathBuf, bytes: Bytes, mode: Mode, was_searched_for: bool, thin_members: Vec<(Vec<u8>, Bytes)> },
    Group(Vec<Entry>),
    Dependency(PathBuf, Bytes),
}

impl Entry {
    fn item(&self) -> Item<'_> {
        match self {
            Self::File { path, bytes, mode, was_searched_for, thin_members } => Item::File(File {
                name: path.as_os_str().as_bytes(),
                bytes: (**bytes).as_ref(),
                mode: *mode,
                was_searched_for: *was_searched_for,
                thin_members: thin_members.iter().map(|(name, bytes)| (&name[..], (**bytes).as_ref())).collect(),
            }),
            Self::Dependency(path, bytes) => {
                let (name, bytes) = (path.as_os_str().as_bytes(), (**bytes).as_ref());
                Item::Dependency(File { name, bytes, was_searched_for: true, ..File::default() })
            }
            Self::Group(entries) => Item::Group(entries.iter().map(Self::item).collect()),
        }
    }
}

impl Files {
    /// Adds what the scripts say to the options.
    pub fn open(arguments: &mut Arguments) -> Self {
        let identity_of = |path: &PathBuf| fs::metadata(path).ok().filter(Metadata::is_file).as_ref().map(identity);
        let outputs = arguments.outputs().filter_map(|path| Some((identity_of(path)?, path.clone()))).collect();
        let defaults = DEFAULT_FOLDERS.iter().filter(|_| arguments.default_folders).map(|folder| folder.as_bytes());
        let folders = arguments.folders.iter().map(Vec::as_slice).chain(defaults);
        let folders = folders.map(|folder| arguments.in_sysroot(folder)).collect();
        let (operands, response_files) = (arguments.operands.clone(), arguments.response_files.clone());
        let (files, scripts, known) = Default::default();
        let mut opener = Opener { arguments, files, folders, outputs, scripts, known };
        response_files
            .iter()
            .filter_map(|path| Some((path, identity_of(path)?)))
            .for_each(|(path, it)| opener.note(path, it));
        let mut entries = opener.open_all(&operands);
        if matches!(opener.arguments.options.kind, OutputKind::Executable | OutputKind::Pie) {
            entries.extend(opener.open_dependencies(&entries));
        }
        Self { entries, ..opener.files }
    }

    pub fn items(&self) -> Vec<Item<'_>> {
        self.entries.iter().map(Entry::item).collect()
    }
}

struct Opener<'a> {
    arguments: &'a mut Arguments,
    files: Files,
    folders: Vec<PathBuf>,
    outputs: HashMap<Identity, PathBuf>,
    /// The scripts that are being read, outermost first.
    scripts: Vec<Identity>,
    /// A library is often named several times, and is read once.
    known: HashMap<Identity, Bytes>,
}

impl Opener<'_> {
    fn open_all(&mut self, operands: &[Operand]) -> Vec<Entry> {
        let mut entries = Vec::new();
        for operand in operands {
            let opened = match operand {
                Operand::File(path, mode) => self.read(path).and_then(|file| self.add_file(path, file, *mode, false)),
                Operand::Data(path) => self.read(path).and_then(|(data, identity)| {
                    let object = of_raw_data(path.as_os_str().as_bytes(), (*data).as_ref());
                    self.add_file(path, (Arc::new(object), identity), Mode::default(), false)
                }),
                Operand::Library(name, mode) => self.open_library(name, *mode),
                Operand::Group(operands) => Ok(vec![Entry::Group(self.open_all(operands))]),
                Operand::Text(kind, path, mode) => self.open_text(*kind, &self.search(None, path), *mode),
            };
            match opened {
                Ok(opened) => entries.extend(opened),
                Err(error) => self.files.errors.push(error),
            }
        }
        entries
    }

    /// Looks for `-lNAME`. In each folder a shared library comes before an archive.
    fn open_library(&mut self, name: &[u8], mode: Mode) -> Result<Vec<Entry>, Error> {
        let file_name = |extension: &[u8]| [b"lib", name, extension].concat();
        let candidates = match name.strip_prefix(b":") {
            Some(exact) => vec![exact.to_vec()],
            None if mode.archives_only || self.arguments.options.is_relocatable() => vec![file_name(b".a")],
            None => vec![file_name(b".so"), file_name(b".a")],
        };
        let mut skipped = String::new();
        for folder in 0..self.folders.len() {
            for candidate in &candidates {
                let path = self.folders[folder].join(as_path(candidate));
                if let Some(metadata) = fs::metadata(&path).ok().filter(Metadata::is_file) {
                    let file = self.read_found(&path, Ok(metadata))?;
                    if !is_for_another_machine((*file.0).as_ref()) {
                        return self.add_file(&path, file, mode, true);
                    }
                    skipped = format!("\n  note: {} is not for x86-64", shown(&path));
                }
            }
        }
        let mut shared = self.folders.iter().map(|folder| folder.join(as_path(&file_name(b".so"))));
        if let Some(shared) = shared.find(|path| mode.archives_only && path.is_file()) {
            skipped = format!("\n  note: {} is a shared library, and this link is -static", shown(&shared));
        }
        let wanted = printable(&candidates.join(&b" or "[..]));
        let reason = format!("no folder on the search path has {wanted}; -L adds a folder{skipped}");
        Err(Error::file(format!("cannot find -l{}", printable(name)), reason))
    }

    fn add_file(
        &mut self,
        path: &Path,
        file: (Bytes, Identity),
        mode: Mode,
        was_searched_for: bool,
    ) -> Result<Vec<Entry>, Error> {
        let (bytes, identity) = file;
        let contents = (*bytes).as_ref();
        if !is_archive(contents) && is_text(contents) {
            return self.add_script(path, identity, contents, mode).map_err(|reason| {
                Error::file(
                    shown(path),
                    format!("is not an object, a library or a linker script that can be used: {reason}"),
                )
            });
        }
        let thin_members = self.read_thin_members(path, contents);
        Ok(vec![Entry::File { path: path.into(), bytes, mode, was_searched_for, thin_members }])
    }

    fn open_text(&mut self, kind: TextKind, path: &Path, mode: Mode) -> Result<Vec<Entry>, Error> {
        let (bytes, identity) = self.read(path)?;
        let (text, options) = ((*bytes).as_ref(), &mut self.arguments.options);
        let result = match kind {
            _ if text.contains(&0) => Err("is not plain text; if it is in UTF-16, save it as UTF-8".into()),
            TextKind::Script => self.add_script(path, identity, text, mode),
            TextKind::VersionScript => options.script.add_versions(text).map(|()| Vec::new()),
            TextKind::DynamicList => {
                if options.dynamic.symbolic == Symbolic::Nothing {
                    options.dynamic.symbolic = Symbolic::Unlisted;
                }
                options.script.add_dynamic_list(text).map(|()| Vec::new())
            }
            TextKind::SymbolOrder => {
                let lines = without_byte_order_mark(text).split(|byte| b"\r\n".contains(byte));
                let names = lines.filter_map(|line| Some(line.split(|&byte| byte == b'#').next()?.trim_ascii()));
                options.symbol_order.extend(names.filter(|name| !name.is_empty()).map(Vec::from));
                Ok(Vec::new())
            }
        };
        result.map_err(|reason| Error::file(shown(path), reason))
    }

    fn add_script(&mut self, path: &Path, identity: Identity, text: &[u8], mode: Mode) -> Result<Vec<Entry>, String> {
        const MAX_DEPTH: usize = 16;
        if self.scripts.contains(&identity) || self.scripts.len() == MAX_DEPTH {
            return Err("it includes itself, or is nested too deeply".into());
        }
        let mut script = std::mem::take(&mut self.arguments.options.script);
        let requests = script.add(text, &mut |name| {
            let (bytes, _) = self.read(&self.named_by_script(path, name)).map_err(|error| error.to_string())?;
            Ok((*bytes).as_ref().into())
        });
        self.arguments.options.script = script;
        let requests = requests?;
        self.folders.extend(requests.folders.iter().map(|folder| self.arguments.in_sysroot(folder)));
        let mut operands = Vec::new();
        for list in requests.lists {
            let named = list.names.iter().map(|(name, as_needed)| {
                let mode = Mode { as_needed: mode.as_needed || *as_needed, ..mode };
                match name.strip_prefix(b"-l") {
                    Some(library) => Operand::Library(library.into(), mode),
                    None => Operand::File(self.named_by_script(path, name), mode),
                }
            });
            if list.is_group { operands.push(Operand::Group(named.collect())) } else { operands.extend(named) }
        }
        self.scripts.push(identity);
        let entries = self.open_all(&operands);
        self.scripts.pop();
        Ok(entries)
    }

    /// In a script that lies in the sysroot, `/` is the sysroot.
    fn named_by_script(&self, script: &Path, name: &[u8]) -> PathBuf {
        let path = self.arguments.in_sysroot(name);
        if !name.starts_with(b"/") {
            return self.search(script.parent(), &path);
        }
        let real = |path: &Path| fs::canonicalize(path).ok();
        let sysroot = real(as_path(&self.arguments.sysroot));
        let is_inside = sysroot.is_some_and(|root| real(script).is_some_and(|script| script.starts_with(root)));
        if is_inside { self.arguments.in_sysroot(&[b"=", name].concat()) } else { path }
    }

    /// Looks in the folder given, in the current one and on the search path.
    fn search(&self, first: Option<&Path>, path: &Path) -> PathBuf {
        let folders = first.into_iter().chain([Path::new("")]).chain(self.folders.iter().map(PathBuf::as_path));
        folders.map(|folder| folder.join(path)).find(|candidate| candidate.is_file()).unwrap_or_else(|| path.into())
    }

    /// Damage to the archive itself is left for the link to report.
    fn read_thin_members(&mut self, path: &Path, contents: &[u8]) -> Vec<(Vec<u8>, Bytes)> {
        let mut members = Vec::new();
        let archive = contents.starts_with(&object::archive::THIN_MAGIC).then(|| ArchiveFile::parse(contents).ok());
        for member in archive.flatten().iter().flat_map(|archive| archive.members().map_while(Result::ok)) {
            match self.read(&path.with_file_name(as_path(member.name()))) {
                Ok((bytes, _)) => members.push((member.name().to_vec(), bytes)),
                Err(error) => self.files.errors.push(error),
            }
        }
        members.sort_by(|a, b| a.0.cmp(&b.0));
        members
    }

    fn note(&mut self, path: &Path, identity: Identity) {
        self.files.endangered = self.files.endangered.take().or_else(|| self.outputs.get(&identity).cloned());
        self.files.paths.push(path.into());
    }

    fn read(&mut self, path: &Path) -> Result<(Bytes, Identity), Error> {
        self.read_found(path, fs::metadata(path))
    }

    fn read_found(&mut self, path: &Path, metadata: io::Result<Metadata>) -> Result<(Bytes, Identity), Error> {
        let unreadable = |error| Error::file(shown(path), format!("cannot be read: {error}"));
        let metadata = metadata.map_err(unreadable)?;
        let identity = identity(&metadata);
        if !self.known.contains_key(&identity) {
            self.note(path, identity);
            self.known.insert(identity, contents(path, &metadata).map_err(unreadable)?);
        }
        Ok((self.known[&identity].clone(), identity))
    }
}

/// Whether a file is text. Every kind of object file has control characters in its first bytes.
fn is_text(bytes: &[u8]) -> bool {
    !bytes.is_empty() && bytes.iter().take(64).all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
}

/// The search path may have libraries for several machines. An archive is judged by its first member.
fn is_for_another_machine(bytes: &[u8]) -> bool {
    let first_member = || ArchiveFile::parse(bytes).ok()?.members().next()?.ok()?.data(bytes).ok();
    matches!(file_header(first_member().unwrap_or(bytes), elf::ET_REL), Err(Defect::WrongMachine(_)))
}

/// Maps a large file, so that only the parts that the link touches are read. A small one is quicker to copy.
pub(super) fn contents(path: &Path, metadata: &Metadata) -> io::Result<Bytes> {
    const WORTH_MAPPING: u64 = 32 << 10;
    const PIPE_LIMIT: u64 = 1 << 30;
    let file = fs::File::open(path)?;
    if metadata.is_file() && metadata.len() >= WORTH_MAPPING {
        // SAFETY: the mapping is only read. It is sound while no other process changes the file during the link,
        // which a build must ensure for any linker.
        if let Ok(mapping) = unsafe { Mmap::map(&file) } {
            return Ok(Arc::new(mapping));
        }
    }
    let mut bytes = Vec::with_capacity(metadata.len().min(WORTH_MAPPING) as usize + 1);
    if file.take(PIPE_LIMIT).read_to_end(&mut bytes)? as u64 == PIPE_LIMIT {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    Ok(Arc::new(bytes))
}
