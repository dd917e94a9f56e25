//! Finds the libraries that the shared libraries of a link need in turn, much as the dynamic linker will.
//!
//! An executable has to export what they use. One that cannot be found gets only a warning: it may be there at run time.

use std::cell::LazyCell;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{env, fs};

use foldhash::HashSet;

use super::{Entry, Opener, is_for_another_machine};
use crate::command::as_path;
use crate::input::Item;
use crate::input::shared::SharedLibrary;
use crate::script::pattern;

/// A library's name, and the folders that the library that needs it suggests.
type Need = (Vec<u8>, Vec<PathBuf>);

#[derive(Default)]
struct Search {
    known: HashSet<Vec<u8>>,
    pending: Vec<Need>,
}

impl Search {
    fn add(&mut self, item: &Item) {
        match item {
            Item::File(file) | Item::Dependency(file) => {
                let Ok(library) = SharedLibrary::parse_heading(file) else { return };
                self.known.insert(library.soname.into());
                let folders = split(library.run_path, as_path(file.name));
                self.pending.extend(library.dependencies.iter().map(|name| (name.to_vec(), folders.clone())));
            }
            Item::Group(items) | Item::UnlessEntryIsDefined(items) => items.iter().for_each(|item| self.add(item)),
        }
    }
}

/// The folders in a list that has colons between them. `$ORIGIN` stands for the folder of `owner`.
fn split(list: &[u8], owner: &Path) -> Vec<PathBuf> {
    let origin = owner.with_file_name(".");
    let folder = |name: &[u8]| match name.strip_prefix(b"$ORIGIN").or_else(|| name.strip_prefix(b"${ORIGIN}")) {
        Some(rest) => as_path(&[origin.as_os_str().as_bytes(), rest].concat()).into(),
        None => as_path(name).into(),
    };
    list.split(|&byte| byte == b':').filter(|name| !name.is_empty()).map(folder).collect()
}

/// The folders that `/etc/ld.so.conf`, or a file that it includes, tells the dynamic linker to search.
fn configured_folders(sysroot: &[u8], file: &Path, depth: usize) -> Vec<PathBuf> {
    const MAX_DEPTH: usize = 4;
    let locate = |path: &[u8]| match path {
        [b'/', ..] => PathBuf::from(as_path(&[sysroot, path].concat())),
        _ => file.with_file_name(as_path(path)),
    };
    let mut folders = Vec::new();
    for line in fs::read(file).unwrap_or_default().split(|&byte| byte == b'\n') {
        let line = line.split(|&byte| byte == b'#').next().unwrap_or_default().trim_ascii();
        match line.strip_prefix(b"include ") {
            Some(wanted) if depth < MAX_DEPTH => {
                let included = files_matching(&locate(wanted.trim_ascii()));
                folders.extend(included.iter().flat_map(|file| configured_folders(sysroot, file, depth + 1)));
            }
            None if line.starts_with(b"/") => folders.push(locate(line)),
            _ => {}
        }
    }
    folders
}

/// `wanted` may have wildcards in its last part.
fn files_matching(wanted: &Path) -> Vec<PathBuf> {
    let entries = wanted.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
    let name = wanted.file_name().unwrap_or_default().as_bytes();
    let matching = entries.filter(|entry| pattern::matches(name, entry.file_name().as_bytes()));
    let mut paths = Vec::from_iter(matching.map(|entry| entry.path()));
    paths.sort();
    paths
}

impl Opener<'_> {
    pub(super) fn open_dependencies(&mut self, inputs: &[Entry]) -> Vec<Entry> {
        let mut search = Search::default();
        inputs.iter().for_each(|entry| search.add(&entry.item()));
        let arguments = &*self.arguments;
        let environment = env::var_os("LD_LIBRARY_PATH").map(OsStringExt::into_vec);
        let lists = arguments.dependency_folders.iter().chain(&arguments.options.dynamic.run_paths).chain(&environment);
        let preferred: Vec<_> = lists.flat_map(|list| split(list, &arguments.output)).collect();
        let sysroot = arguments.sysroot.clone();
        let configuration = arguments.in_sysroot(b"=/etc/ld.so.conf");
        let configured = LazyCell::new(|| configured_folders(&sysroot, &configuration, 0));

        let mut found = Vec::new();
        while let Some((name, suggested)) = search.pending.pop() {
            if !search.known.insert(name.clone()) {
                continue;
            }
            let paths = match name.contains(&b'/') {
                true => vec![as_path(&name).into()],
                false => Vec::from_iter(
                    preferred.iter().chain(&suggested).chain(&self.folders).map(|it| it.join(as_path(&name))),
                ),
            };
            let last_resorts = std::iter::once_with(|| &*configured).flatten().map(|it| it.join(as_path(&name)));
            let entry = paths.into_iter().chain(last_resorts).filter(|path| path.is_file()).find_map(|path| {
                let (bytes, _) =
                    self.read(&path).ok().filter(|(bytes, _)| !is_for_another_machine((**bytes).as_ref()))?;
                Some(Entry::Dependency(path, bytes))
            });
            found.extend(entry.inspect(|entry| search.add(&entry.item())));
        }
        found
    }
}
