//! Which symbols other modules can see, and which of them another module's definition may replace.
//!
//! The dynamic linker gives every reference the first definition that it finds: the executable's, then each library's
//! in turn. So even a library's use of its own function may be *preempted*, and has to go through the GOT or the PLT.

use object::elf;

use super::Symbolic;
use crate::error::Error;
use crate::name::{demangled, split_version};
use crate::program::{GlobalId, Place, Program, Source, State, Symbol};
use crate::script::version::Matcher;

/// What a version script says about a symbol.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Local,
    /// With the position of its version in the script.
    Global(usize),
}

pub struct Exports<'a> {
    pub scopes: Matcher<'a, Scope>,
    listed: Matcher<'a, ()>,
}

impl<'a> Exports<'a> {
    pub fn new(program: &Program<'a>) -> Result<Self, Error> {
        let script = &program.options.script;
        let versions = script.versions.iter().enumerate();
        let globals = versions.flat_map(|(number, it)| it.globals.iter().map(move |it| (it, Scope::Global(number))));
        let locals = script.versions.iter().flat_map(|version| &version.locals).map(|it| (it, Scope::Local));
        if !program.options.dynamic.allows_undefined_versions {
            let names = globals.clone().map(|(it, _)| it).filter(|it| it.is_exact && !it.is_cpp).map(|it| &it.text);
            let is_missing = |name: &&Vec<u8>| program.find(name).is_none_or(|id| program[id].state <= State::Shared);
            let complain = |name: &Vec<u8>| {
                Error::Script(format!("the version script names `{}', which is not defined", demangled(name)))
            };
            Error::check(names.filter(is_missing).map(complain).collect())?;
        }
        let listed = Matcher::new(script.exported.iter().map(|pattern| (pattern, ())));
        Ok(Self { scopes: Matcher::new(globals.chain(locals)), listed })
    }

    /// Whether a symbol is exported, and whether it is preemptible.
    pub fn reach(&self, program: &Program, id: GlobalId, symbol: &Symbol) -> (bool, bool) {
        let (global, options) = (&program[id], program.options);
        let is_default = global.visibility == elf::STV_DEFAULT;
        match symbol.place {
            Place::Library => return (false, true),
            Place::Nowhere => return (false, is_default && options.has_dynamic_linker()),
            Place::Discarded => return (false, false),
            _ => {}
        }
        let is_listed = || self.listed.find(global.name).is_some();
        let is_exported = (is_default || global.visibility == elf::STV_PROTECTED)
            && (options.is_shared() || options.dynamic.exports_all || global.is_in_libraries || is_listed())
            && !self.is_hidden_by_options(program, id);
        let is_bound_here = match options.dynamic.symbolic {
            Symbolic::Nothing => false,
            Symbolic::Functions => matches!(symbol.kind, elf::STT_FUNC | elf::STT_GNU_IFUNC) && !is_listed(),
            Symbolic::Unlisted | Symbolic::All => !is_listed(),
        };
        // There must be one copy of a unique symbol in the whole process, whatever the options say.
        let is_unique = || program.definition(id.into()).is_some_and(|entry| entry.st_bind() == elf::STB_GNU_UNIQUE);
        (is_exported, is_exported && is_default && options.is_shared() && (!is_bound_here || is_unique()))
    }

    fn is_hidden_by_options(&self, program: &Program, id: GlobalId) -> bool {
        if let Some((Source::Object(object), _)) = program[id].definition {
            let origin = program[object].file.origin;
            let names_it = |name: &Vec<u8>| {
                name == b"ALL" || name == origin.base_name() || origin.base_name().strip_suffix(b".a") == Some(name)
            };
            if origin.member.is_some() && program.options.dynamic.excluded_archives.iter().any(names_it) {
                return true;
            }
        }
        own_version(program, id).is_none() && self.scopes.find(program[id].name) == Some(Scope::Local)
    }
}

/// The version that a definition names for itself, as `name@VERSION` or `name@@VERSION`.
pub fn own_version<'a>(program: &Program<'a>, id: GlobalId) -> Option<&'a [u8]> {
    let (Source::Object(object), index) = program[id].definition? else { return None };
    let file = Some(program[object].file).filter(|file| file.has_versions)?;
    split_version(file.symbols.name(index as usize)).1.filter(|version| !version.is_empty())
}
