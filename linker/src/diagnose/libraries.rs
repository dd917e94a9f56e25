//! Finds the symbols that a shared library needs and will not get when the program runs.

use super::cures;
use crate::error::{Error, Notes};
use crate::input::shared::SharedLibrary;
use crate::name::demangled;
use crate::program::{GlobalId, Program, Source, State, Visit};

pub fn unmet_needs<'a>(program: &'a Program) -> impl Iterator<Item = Error> + 'a {
    const ADVISED: usize = 20;
    let options = program.options;
    let is_allowed = options.dynamic.allows_undefined_in_libraries.unwrap_or(options.is_shared());
    let ids = program.global_ids().take_while(move |_| !is_allowed && !program.libraries.is_empty());
    let unmet = ids.filter_map(|id| Some((id, needing_library(program, id)?)));
    unmet.enumerate().map(|(count, (id, library))| {
        let notes = Notes(if count < ADVISED { cures::for_undefined(program, program[id].name) } else { Vec::new() });
        Error::file(library.origin, format!("undefined reference to `{}'{notes}", demangled(program[id].name)))
    })
}

fn needing_library<'a>(program: &Program<'a>, id: GlobalId) -> Option<&'a SharedLibrary<'a>> {
    let global = &program[id];
    let (State::Undefined, Some(Source::Library(user))) = (global.state, global.first_user) else { return None };
    // The library's own dependencies may have the symbol. That can be ruled out only if they are all among the inputs.
    let mut loaded = program.libraries.clone();
    let mut next = 0;
    while let Some(&library) = loaded.get(next) {
        for &name in &library.dependencies {
            if loaded.iter().all(|it| it.soname != name) {
                loaded.push(program.turns.iter().find_map(|turn| match turn.visit {
                    Visit::Unneeded(library) if library.soname == name => Some(library),
                    _ => None,
                })?);
            }
        }
        next += 1;
    }
    let mut symbols = loaded.iter().flat_map(|library| &library.symbols);
    (!symbols.any(|symbol| symbol.name.bytes == global.name && symbol.is_defined())).then(|| program[user])
}
