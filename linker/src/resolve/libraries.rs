//! What shared libraries add to resolution: definitions for D, and needs of their own for U.

use object::elf;

use super::Resolver;
use super::commons::overrides_common;
use crate::input::shared::{SharedLibrary, SharedSymbol};
use crate::program::{GlobalId, LibraryId, Program, Source, State, Visit};

impl<'a> Resolver<'a> {
    /// Whether a shared library defines something in U, other than for a library that will load it anyway.
    pub(super) fn needs(&self, library: &SharedLibrary) -> bool {
        let program = &self.program;
        let is_loaded_anyway = program.libraries.iter().any(|taken| taken.dependencies.contains(&library.soname));
        let is_needed = |id: GlobalId, symbol: &SharedSymbol| {
            let global = &program[id];
            let is_for_library = matches!(global.first_user, Some(Source::Library(_))) && !global.is_required;
            match global.state {
                State::Undefined => !(is_for_library && is_loaded_anyway),
                State::Common => global.visibility == elf::STV_DEFAULT && overrides_common(library, symbol.entry),
                _ => false,
            }
        };
        library.symbols.iter().filter(|symbol| symbol.is_defined()).any(|symbol| {
            (symbol.has_plain_name() && program.find_wanted(symbol.name).is_some_and(|id| is_needed(id, symbol)))
                || find_versioned(program, symbol).is_some_and(|id| is_needed(id, symbol))
        })
    }

    pub(super) fn take_library(&mut self, library: &'a SharedLibrary<'a>) {
        if self.program.libraries.iter().any(|taken| taken.soname == library.soname) {
            return;
        }
        let library_id = LibraryId(self.program.libraries.len() as u32);
        self.program.libraries.push(library);
        self.begin(Visit::Library(library_id));
        for (index, symbol) in library.symbols.iter().enumerate() {
            if symbol.has_plain_name() {
                let id = self.program.intern(symbol.name);
                self.take_shared_symbol(library_id, index, id);
            }
            if let Some(id) = find_versioned(&self.program, symbol) {
                self.take_shared_symbol(library_id, index, id);
            }
        }
    }

    /// The libraries' symbols are entered under their plain names only. So when `name@VERSION` is first mentioned, the
    /// libraries that came before have to be asked for it.
    pub(super) fn ask_earlier_libraries(&mut self, id: GlobalId) {
        let wanted = self.program[id].split_name();
        for (library_id, library) in (0..).map(LibraryId).zip(self.program.libraries.clone()) {
            if let Some(index) = library.symbols.iter().position(|it| (it.name.bytes, it.spelled_version()) == wanted) {
                self.take_shared_symbol(library_id, index, id);
            }
        }
    }

    #[inline]
    fn take_shared_symbol(&mut self, library: LibraryId, index: usize, id: GlobalId) {
        let symbol = &self.program[library].symbols[index];
        let id = self.program.follow(id);
        let is_set_apart = || symbol.is_defined() && symbol.version.is_some_and(|it| self.script_sets_apart(id, it));
        if !symbol.can_mean(&self.program[id]) || is_set_apart() {
            return;
        }
        let global = &mut self.program[id];
        global.is_in_libraries = true;
        let state = match symbol.is_defined() {
            true if global.visibility != elf::STV_DEFAULT => return,
            true if global.state == State::Common => return self.meet_common_in_library(id, library, index),
            true => State::Shared,
            // A reference with a version has already been matched with one of the library's own dependencies.
            false if symbol.version.is_some() || symbol.entry.st_bind() == elf::STB_WEAK => return,
            false => State::Undefined,
        };
        self.advance(id, state, Source::Library(library), index);
    }

    /// The libraries that are loaded only for other libraries define nothing for the output, but may use its symbols.
    pub(super) fn note_dependencies(&mut self) {
        let program = &mut self.program;
        let mut loaded = program.libraries.clone();
        let mut next = 0;
        while let Some(&library) = loaded.get(next) {
            for &name in &library.dependencies {
                if loaded.iter().all(|it| !it.is_called(name)) {
                    let found = program
                        .turns
                        .iter()
                        .find_map(|turn| turn.visit.unused_library().filter(|it| it.is_called(name)));
                    if found.is_none() && program.missing_dependencies.iter().all(|&(it, _)| it != name) {
                        program.missing_dependencies.push((name, library.origin));
                    }
                    loaded.extend(found);
                }
            }
            next += 1;
        }
        program.dependencies = loaded[program.libraries.len()..].into();
        for symbol in program.dependencies.clone().into_iter().flat_map(|library| &library.symbols) {
            let plain = program.find_hashed(symbol.name).filter(|_| symbol.has_plain_name());
            for id in plain.into_iter().chain(find_versioned(program, symbol)) {
                program[id].is_in_libraries |= symbol.can_mean(&program[id]);
            }
        }
        // A version that is asked of a library that was not found may be its default, which the output can replace.
        if !program.missing_dependencies.is_empty() {
            for symbol in loaded.iter().flat_map(|library| &library.symbols).filter(|it| !it.is_defined()) {
                program.find_hashed(symbol.name).inspect(|&id| program[id].is_in_libraries = true);
            }
        }
    }
}

/// The program's symbol of the form `name@VERSION` that a library's symbol matches.
#[inline]
fn find_versioned(program: &Program, symbol: &SharedSymbol) -> Option<GlobalId> {
    program.find_version(symbol.name, symbol.spelled_version()?)
}
