//! Which symbols other modules can see, and which of them another module's definition may replace.
//!
//! The dynamic linker gives every reference the first definition that it finds: the executable's, then each library's
//! in turn. So even a library's use of its own function may be *preempted*, and has to go through the GOT or the PLT.

use std::cell::LazyCell;

use foldhash::HashMap;
use object::elf;

use super::Symbolic;
use crate::error::Error;
use crate::name::{Name, default_for, demangled, printable};
use crate::program::{GlobalId, Place, Program, Source, State, Symbol};
use crate::script::matcher::{Matcher, VersionMatcher, as_scripts_spell};
use crate::script::version::Pattern;

pub struct Exports<'a> {
    pub version_script: VersionMatcher<'a>,
    listed: Matcher<'a, ()>,
}

impl<'a> Exports<'a> {
    pub fn new(program: &Program<'a>) -> Self {
        let script = &program.options.script;
        let listed = Matcher::new(script.exported.iter().map(|pattern| (pattern, ())));
        Self { version_script: VersionMatcher::new(&script.versions), listed }
    }

    /// Whether a symbol is exported, and whether it is preemptible.
    pub fn reach(&self, program: &Program, id: GlobalId, symbol: &Symbol) -> (bool, bool) {
        let (global, options) = (&program[id], program.options);
        let is_default = global.visibility == elf::STV_DEFAULT;
        match symbol.place {
            Place::Library => return (false, true),
            // A version can be asked only of a library that is known to have it.
            Place::Nowhere => return (false, is_default && options.has_dynamic_linker() && !global.has_version),
            Place::Discarded => return (false, false),
            _ => {}
        }
        let is_listed = || self.listed.fits(global.split_name().0);
        // Here GNU ld matches the version script against the whole of `name@VERSION`.
        let is_vetoed = || global.has_version && self.version_script.find(global.name).is_some_and(|it| it.is_local);
        let is_asked_for = || (options.dynamic.exports_all || is_listed()) && !is_vetoed();
        let is_exported = (is_default || global.visibility == elf::STV_PROTECTED)
            && (options.is_shared() || global.is_in_libraries || is_asked_for())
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
        let versions = &program.options.script.versions;
        match program[id].split_name() {
            (name, None) => self.version_script.find(name).is_some_and(|rule| {
                // The script's mention of the name is about `name@VERSION`, if that exists.
                rule.is_local || (rule.is_literal && defines_version(program, name, &versions[rule.version].name))
            }),
            (_, Some([])) => false,
            (_, Some(_)) if program.options.dynamic.exports_all => false,
            (name, Some(version)) => {
                let position = versions.iter().position(|it| it.name == version);
                position.is_some_and(|position| self.version_script.is_local_in(name, position))
            }
        }
    }
}

fn defines_version(program: &Program, name: &[u8], version: &[u8]) -> bool {
    let found = program.find_version(Name::new(name), version).map(|id| &program[id]);
    found.is_some_and(|global| global.state > State::Shared && global.split_name().1 == Some(version))
}

/// Fails if the objects and the version script disagree on which symbols and versions exist.
pub fn check_versions(program: &Program) -> Result<(), Error> {
    let (options, versions) = (program.options, &program.options.script.versions);
    let mut complaints = Vec::new();
    for global in program.versioned.iter().map(|&id| &program[id]).filter(|_| options.is_shared()) {
        if let (name, Some(version @ [_, ..])) = global.split_name()
            && global.state > State::Shared
            && versions.iter().all(|it| it.name != version)
        {
            let (name, version) = (demangled(name), printable(version));
            complaints.push(format!("`{name}' has the version {version}, which no version script defines"));
        }
    }
    if !options.dynamic.allows_undefined_versions {
        let complain = |it: &Pattern| {
            format!("the version script names `{}', which is not defined, or has another version", demangled(&it.text))
        };
        complaints.extend(idle_patterns(program).into_iter().map(complain));
    }
    Error::check(complaints.into_iter().map(Error::Script).collect())
}

/// The exact global patterns that give no symbol its version.
fn idle_patterns<'a>(program: &Program<'a>) -> Vec<&'a Pattern> {
    let versions = &program.options.script.versions;
    let matcher = VersionMatcher::new(versions);
    // A name that only stands for a default version is no definition of its own.
    let is_plain_definition = |id: &GlobalId| {
        let global = &program[program.follow(*id)];
        global.state > State::Shared && default_for(global.name).is_none()
    };
    let by_cpp_name: LazyCell<HashMap<_, _>, _> = LazyCell::new(|| {
        let names = program.global_ids().filter(is_plain_definition).map(|id| program[id].name);
        names.map(|name| (as_scripts_spell(name), name)).collect()
    });
    let mut idle = Vec::new();
    for (position, version) in versions.iter().enumerate() {
        for pattern in version.globals.iter().filter(|it| it.is_exact) {
            let symbol = match pattern.is_cpp {
                true => by_cpp_name.get(&printable(&pattern.text)).copied(),
                false => program.find(&pattern.text).filter(is_plain_definition).map(|_| &pattern.text[..]),
            };
            let decides = symbol
                .and_then(|symbol| matcher.find(symbol))
                .is_some_and(|rule| rule.version == position && rule.is_literal != pattern.is_cpp);
            if !decides && !defines_version(program, &pattern.text, &version.name) {
                idle.push(pattern);
            }
        }
    }
    idle
}
