//! Finds the symbols that a shared library needs and will not get when the program runs.

use super::cures;
use crate::error::{Error, Notes};
use crate::input::shared::SharedLibrary;
use crate::name::demangled;
use crate::program::{GlobalId, Program, Source, State};

pub fn unmet_needs<'a>(program: &'a Program) -> impl Iterator<Item = Error> + 'a {
    const ADVISED: usize = 20;
    let options = program.options;
    let is_allowed = options.dynamic.allows_undefined_in_libraries.unwrap_or(options.is_shared());
    let is_certain = !program.libraries.is_empty() && !program.has_unknown_dependencies;
    let ids = program.global_ids().take_while(move |_| !is_allowed && is_certain);
    let unmet = ids.filter_map(|id| Some((id, needing_library(program, id)?)));
    unmet.enumerate().map(|(count, (id, library))| {
        let notes = Notes(if count < ADVISED { cures::for_undefined(program, program[id].name) } else { Vec::new() });
        Error::file(library.origin, format!("undefined reference to `{}'{notes}", demangled(program[id].name)))
    })
}

fn needing_library<'a>(program: &Program<'a>, id: GlobalId) -> Option<&'a SharedLibrary<'a>> {
    let global = &program[id];
    let (State::Undefined, Some(Source::Library(user))) = (global.state, global.first_user) else { return None };
    // An old version of a symbol is good enough for a reference that names none.
    let mut loaded = program.libraries.iter().chain(&program.dependencies);
    (!loaded.any(|library| library.defines(global.name))).then(|| program[user])
}
