//! Warnings about the link as a whole, which GNU ld gives too.

use foldhash::HashSet;
use object::elf;

use crate::layout::Layout;
use crate::name::printable;
use crate::program::{GlobalId, Object, Program, Source};

/// Which of the optional warnings to give. The default is GNU ld's.
#[derive(Clone, Debug)]
pub struct WarningOptions {
    /// When a common symbol meets another definition.
    pub common: bool,
    /// When the stack is executable. By default only if an object, and not an option, made it so.
    pub executable_stack: Option<bool>,
    /// When one object does not say whether it needs an executable stack, although others do.
    pub missing_stack_note: bool,
    /// When a segment is both writable and executable.
    pub writable_code: bool,
    /// When a read-only section needs dynamic relocations.
    pub text_relocations: bool,
}

impl Default for WarningOptions {
    fn default() -> Self {
        Self {
            common: false,
            executable_stack: None,
            missing_stack_note: true,
            writable_code: true,
            text_relocations: true,
        }
    }
}

pub fn about_stack(program: &Program) -> Option<String> {
    let (options, notes) = (program.options, &program.stack_notes);
    if options.is_raw_binary() || options.warnings.executable_stack == Some(false) {
        return None;
    } else if let Some(is_executable) = options.executable_stack {
        let warns = is_executable && options.warnings.executable_stack == Some(true);
        return warns.then(|| "enabling an executable stack because of -z execstack".into());
    } else if let Some(object) = notes.executable {
        let origin = program[object].file.origin;
        return Some(format!(
            "{origin}: requires executable stack (because the .note.GNU-stack section is executable)"
        ));
    }
    let is_expected = options.warnings.missing_stack_note && (notes.any_present || options.stack_size > 0);
    let origin = program[notes.missing.filter(|_| is_expected)?].file.origin;
    Some(format!(
        "{origin}: missing .note.GNU-stack section; the stack is not executable, although GNU ld would make it so\n  \
        note: add the section, or link with -z noexecstack or -z execstack"
    ))
}

/// Only an executable's link looks for the libraries that its libraries need.
pub fn about_dependencies(program: &Program) -> impl Iterator<Item = String> {
    let missing = program.missing_dependencies.iter().filter(|_| !program.options.is_shared());
    missing.map(|(name, user)| {
        format!("{}, needed by {user}, not found (try using -rpath or -rpath-link)", printable(name))
    })
}

pub fn about_segments(layout: &Layout) -> Option<String> {
    let options = layout.contents.program.options;
    let mut segments = layout.segments.iter().filter(|segment| segment.memory_size > 0);
    let complaint = segments.find_map(|segment| match segment.kind {
        elf::PT_LOAD if segment.flags.contains(elf::PF_R | elf::PF_W | elf::PF_X) => {
            Some("a LOAD segment with RWX permissions")
        }
        elf::PT_TLS if segment.sections.iter().any(|&index| layout.sections[index].is_code()) => {
            Some("a TLS segment with execute permission")
        }
        _ => None,
    })?;
    let warns = options.warnings.writable_code && !options.is_raw_binary();
    warns.then(|| format!("{} has {complaint}", printable(&options.output_name)))
}

/// A symbol's warning is due even if no relocation in the output uses it. Those that are `reported` have had theirs.
pub fn about_other_uses(program: &Program, reported: &HashSet<GlobalId>) -> Vec<String> {
    let mut pending = Vec::from_iter(program.symbol_warnings.iter().filter(|(id, _)| !reported.contains(id)));
    pending.sort_unstable();
    let warnings = pending.into_iter().filter_map(|(&id, text)| {
        let refers = |object: &&Object| {
            let mut indices = (object.file.symbols.first_global..).zip(&object.globals);
            indices.any(|(index, &global)| global == id && !object.file.symbols.is_defined(index))
        };
        let user = match program[id].first_user {
            Some(user @ (Source::Object(_) | Source::Library(_))) => program.origin(user),
            _ if program[id].is_required => program.objects.iter().find(refers)?.file.origin,
            _ => return None,
        };
        Some(format!("{user}: {}", printable(text)))
    });
    warnings.collect()
}
