//! Finds the libraries that the shared libraries of a link need in turn, much as the dynamic linker will.
//!
//! An executable has to export what they use. One that cannot be found is no error: it may be there at run time.

use std::env;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::{Entry, Opener, is_for_another_machine};
use crate::command::as_path;
use crate::input::Item;
use crate::input::shared::SharedLibrary;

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

impl Opener<'_> {
    pub(super) fn open_dependencies(&mut self, inputs: &[Entry]) -> Vec<Entry> {
        let mut search = Search::default();
        inputs.iter().for_each(|entry| search.add(&entry.item()));
        let arguments = &*self.arguments;
        let environment = env::var_os("LD_LIBRARY_PATH").map(OsStringExt::into_vec);
        let lists = arguments.dependency_folders.iter().chain(&arguments.options.dynamic.run_paths).chain(&environment);
        let preferred: Vec<_> = lists.flat_map(|list| split(list, &arguments.output)).collect();

        let mut found = Vec::new();
        while let Some((name, suggested)) = search.pending.pop() {
            if !search.known.insert(name.clone()) {
                continue;
            }
            let paths: Vec<_> =
                preferred.iter().chain(&suggested).chain(&self.folders).map(|it| it.join(as_path(&name))).collect();
            let entry = paths.into_iter().filter(|path| path.is_file()).find_map(|path| {
                let (bytes, _) =
                    self.read(&path).ok().filter(|(bytes, _)| !is_for_another_machine((**bytes).as_ref()))?;
                Some(Entry::Dependency(path, bytes))
            });
            found.extend(entry.inspect(|entry| search.add(&entry.item())));
        }
        found
    }
}
