//! Finds and opens the inputs that the command line names.

use std::fs::{self, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use object::read::archive::ArchiveFile;

use super::arguments::{Arguments, Mode, Operand};
use super::{as_path, script, shown};
use crate::error::Error;
use crate::input::archive::is_archive;
use crate::input::{File, Item};
use crate::name::printable;

const DEFAULT_FOLDERS: [&str; 8] = [
    "=/usr/local/lib/x86_64-linux-gnu",
    "=/lib/x86_64-linux-gnu",
    "=/usr/lib/x86_64-linux-gnu",
    "=/usr/lib64",
    "=/usr/local/lib",
    "=/lib",
    "=/usr/lib",
    "=/usr/x86_64-linux-gnu/lib",
];

/// The open inputs. A failure does not stop the opening, for the output must not be removed until every input is known.
pub struct Files<'a> {
    arguments: &'a Arguments,
    folders: Vec<PathBuf>,
    output: Option<Identity>,
    /// The scripts that are being read, outermost first.
    scripts: Vec<Identity>,
    entries: Vec<Entry>,
    pub includes_output: bool,
    pub errors: Vec<Error>,
}

/// What stays the same across all the names of a file.
type Identity = (u64, u64);

fn identity(metadata: &Metadata) -> Identity {
    (metadata.dev(), metadata.ino())
}

type Bytes = Box<dyn AsRef<[u8]>>;

enum Entry {
    File { path: PathBuf, bytes: Bytes, whole_archive: bool, thin_members: Vec<(Vec<u8>, Bytes)> },
    Group(Vec<Entry>),
}

impl Entry {
    fn item(&self) -> Item<'_> {
        match self {
            Self::File { path, bytes, whole_archive, thin_members } => Item::File(File {
                whole_archive: *whole_archive,
                thin_members: thin_members.iter().map(|(name, bytes)| (&name[..], (**bytes).as_ref())).collect(),
                ..File::new(path.as_os_str().as_bytes(), (**bytes).as_ref())
            }),
            Self::Group(entries) => Item::Group(entries.iter().map(Self::item).collect()),
        }
    }
}

impl<'a> Files<'a> {
    pub fn open(arguments: &'a Arguments) -> Self {
        let identity_of = |path: &PathBuf| fs::metadata(path).ok().filter(Metadata::is_file).as_ref().map(identity);
        let output = identity_of(&arguments.output);
        let defaults = DEFAULT_FOLDERS.iter().filter(|_| arguments.default_folders).map(|folder| folder.as_bytes());
        let folders = arguments.folders.iter().map(Vec::as_slice).chain(defaults);
        let mut files = Self {
            arguments,
            folders: folders.map(|folder| arguments.in_sysroot(folder)).collect(),
            output,
            scripts: Vec::new(),
            entries: Vec::new(),
            includes_output: output.is_some()
                && arguments.response_files.iter().any(|path| identity_of(path) == output),
            errors: Vec::new(),
        };
        files.entries = files.open_all(&arguments.operands);
        files
    }

    pub fn items(&self) -> Vec<Item<'_>> {
        self.entries.iter().map(Entry::item).collect()
    }

    fn open_all(&mut self, operands: &[Operand]) -> Vec<Entry> {
        let mut entries = Vec::new();
        for operand in operands {
            let opened = match operand {
                Operand::File(path, mode) => self.open_file(path, *mode),
                Operand::Library(name, mode) => self.find(name, *mode).and_then(|path| self.open_file(&path, *mode)),
                Operand::Group(operands) => Ok(vec![Entry::Group(self.open_all(operands))]),
            };
            match opened {
                Ok(opened) => entries.extend(opened),
                Err(error) => self.errors.push(error),
            }
        }
        entries
    }

    /// Looks for `-lNAME`. Without `-static` a shared library comes first, as in GNU ld, and is then refused.
    fn find(&self, name: &[u8], mode: Mode) -> Result<PathBuf, Error> {
        let file_name = |extension: &[u8]| [b"lib", name, extension].concat();
        let candidates = match name.strip_prefix(b":") {
            Some(exact) => vec![exact.to_vec()],
            None if mode.archives_only => vec![file_name(b".a")],
            None => vec![file_name(b".so"), file_name(b".a")],
        };
        let mut paths = self.folders.iter().flat_map(|folder| candidates.iter().map(|name| folder.join(as_path(name))));
        paths.find(|path| path.is_file()).ok_or_else(|| {
            let wanted = printable(&candidates[candidates.len() - 1]);
            Error::file(
                format!("cannot find -l{}", printable(name)),
                format!("no folder on the search path has {wanted}"),
            )
        })
    }

    fn open_file(&mut self, path: &Path, mode: Mode) -> Result<Vec<Entry>, Error> {
        let (bytes, identity) = self.read(path)?;
        let contents = (*bytes).as_ref();
        if !is_archive(contents) && script::is_text(contents) {
            return self.open_script(path, identity, contents, mode);
        }
        let thin_members = self.read_thin_members(path, contents);
        Ok(vec![Entry::File { path: path.into(), bytes, whole_archive: mode.whole_archive, thin_members }])
    }

    fn open_script(&mut self, path: &Path, identity: Identity, text: &[u8], mode: Mode) -> Result<Vec<Entry>, Error> {
        const MAX_DEPTH: usize = 16;
        if self.scripts.contains(&identity) || self.scripts.len() == MAX_DEPTH {
            return Err(Error::file(shown(path), "is a linker script that includes itself, or is nested too deeply"));
        }
        let mut operands = Vec::new();
        for list in script::parse(text).map_err(|reason| Error::file(shown(path), reason))? {
            let named = list.names.iter().map(|name| match name.strip_prefix(b"-l") {
                Some(library) => Operand::Library(library.into(), mode),
                None => Operand::File(self.named_by_script(path, name), mode),
            });
            if list.is_group { operands.push(Operand::Group(named.collect())) } else { operands.extend(named) }
        }
        self.scripts.push(identity);
        let entries = self.open_all(&operands);
        self.scripts.pop();
        Ok(entries)
    }

    /// A script's files are beside it, in the current folder or on the search path. In a sysroot, `/` is the sysroot.
    fn named_by_script(&self, script: &Path, name: &[u8]) -> PathBuf {
        let path = self.arguments.in_sysroot(name);
        if name.starts_with(b"/") {
            let real = |path: &Path| fs::canonicalize(path).ok();
            let sysroot = real(as_path(&self.arguments.sysroot));
            let is_inside = sysroot.is_some_and(|root| real(script).is_some_and(|script| script.starts_with(root)));
            return if is_inside { self.arguments.in_sysroot(&[b"=", name].concat()) } else { path };
        }
        let folders =
            script.parent().into_iter().chain([Path::new("")]).chain(self.folders.iter().map(PathBuf::as_path));
        folders.map(|folder| folder.join(&path)).find(|candidate| candidate.is_file()).unwrap_or(path)
    }

    /// Damage to the archive itself is left for the link to report.
    fn read_thin_members(&mut self, path: &Path, contents: &[u8]) -> Vec<(Vec<u8>, Bytes)> {
        let mut members = Vec::new();
        let archive = ArchiveFile::parse(contents).ok().filter(ArchiveFile::is_thin);
        for member in archive.iter().flat_map(|archive| archive.members().map_while(Result::ok)) {
            match self.read(&path.with_file_name(as_path(member.name()))) {
                Ok((bytes, _)) => members.push((member.name().to_vec(), bytes)),
                Err(error) => self.errors.push(error),
            }
        }
        members.sort_by(|a, b| a.0.cmp(&b.0));
        members
    }

    fn read(&mut self, path: &Path) -> Result<(Bytes, Identity), Error> {
        let unreadable = |error| Error::file(shown(path), format!("cannot be read: {error}"));
        let metadata = fs::metadata(path).map_err(unreadable)?;
        self.includes_output |= Some(identity(&metadata)) == self.output;
        Ok((contents(path, &metadata).map_err(unreadable)?, identity(&metadata)))
    }
}

/// Maps a large file, so that only the parts that the link touches are read. A small one is quicker to copy.
fn contents(path: &Path, metadata: &Metadata) -> io::Result<Bytes> {
    const WORTH_MAPPING: u64 = 32 << 10;
    const PIPE_LIMIT: u64 = 1 << 30;
    let file = fs::File::open(path)?;
    if metadata.is_file() && metadata.len() >= WORTH_MAPPING {
        // SAFETY: the mapping is only read. It is sound while no other process changes the file during the link,
        // which a build must ensure for any linker.
        return Ok(Box::new(unsafe { Mmap::map(&file) }?));
    }
    let mut bytes = Vec::with_capacity(metadata.len().min(WORTH_MAPPING) as usize);
    if file.take(PIPE_LIMIT).read_to_end(&mut bytes)? as u64 == PIPE_LIMIT {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    Ok(Box::new(bytes))
}
