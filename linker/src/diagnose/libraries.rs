//! Finds the symbols that a shared library needs and will not get when the program runs.

use object::elf;

use super::cures;
use crate::error::{Error, Notes};
use crate::input::shared::SharedLibrary;
use crate::name::demangled;
use crate::program::{GlobalId, Program, Source, State};

pub fn unmet_needs<'a>(program: &'a Program) -> impl Iterator<Item = Error> + 'a {
    const ADVISED: usize = 20;
    let options = program.options;
    let is_allowed = options.dynamic.allows_undefined_in_libraries.unwrap_or(options.is_shared());
    let is_certain = !program.libraries.is_empty() && program.missing_dependencies.is_empty();
    let ids = program.global_ids().take_while(move |_| !is_allowed && is_certain);
    let unmet = ids.filter_map(|id| Some((id, needing_library(program, id)?)));
    unmet.enumerate().map(|(count, (id, library))| {
        let notes = Notes(if count < ADVISED { cures::for_undefined(program, program[id].name) } else { Vec::new() });
        Error::file(library.origin, format!("undefined reference to `{}'{notes}", demangled(program[id].name)))
    })
}

/// The symbols that an executable defines but keeps to itself, although a library can get them nowhere else.
pub fn private_needs<'a>(program: &'a Program) -> impl Iterator<Item = Error> + 'a {
    let loaded = || program.libraries.iter().chain(&program.dependencies);
    let users = loaded().filter(|_| !program.options.is_shared());
    let references = users.flat_map(|library| library.symbols.iter().map(move |symbol| (library, symbol)));
    let references = references.filter(|(_, symbol)| !symbol.is_defined() && symbol.entry.st_bind() != elf::STB_WEAK);
    references.filter_map(move |(library, reference)| {
        let id = match reference.version {
            Some(version) => program.find_version(reference.name, version)?,
            None => program.find_hashed(reference.name)?,
        };
        let (symbol, (source, _)) = (program.symbol(id), program[id].definition?);
        let is_offered = symbol.is_exported && reference.can_mean(&program[id]);
        if !symbol.place.is_in_output() || is_offered || loaded().any(|it| it.defines(reference.name.bytes)) {
            return None;
        }
        let (kind, hint) = match program[id].visibility {
            elf::STV_HIDDEN => ("hidden", "give it default visibility"),
            elf::STV_INTERNAL => ("internal", "give it default visibility"),
            _ if !reference.can_mean(&program[id]) => {
                ("versioned", "only a default version, with @@, has the plain name")
            }
            _ => ("local", "a version script or --exclude-libs keeps it from being exported"),
        };
        let (name, notes) = (demangled(program[id].name), Notes(vec![hint.into()]));
        let reason = format!("{kind} symbol `{name}' is referenced by the shared library {}{notes}", library.origin);
        Some(Error::file(program.origin(source), reason))
    })
}

fn needing_library<'a>(program: &Program<'a>, id: GlobalId) -> Option<&'a SharedLibrary<'a>> {
    let global = &program[id];
    let (State::Undefined, Some(Source::Library(user))) = (global.state, global.first_user) else { return None };
    // An old version of a symbol is good enough for a reference that names none.
    let mut loaded = program.libraries.iter().chain(&program.dependencies);
    (!loaded.any(|library| library.defines(global.name))).then(|| program[user])
}
