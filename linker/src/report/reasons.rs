//! Why something is in the program: `--why-extract`, `--why-live` and `--trace-symbol`.

use std::collections::VecDeque;

use object::elf;

use super::describe;
use crate::eh_frame::Frames;
use crate::gc::{Graph, Root};
use crate::name::{demangled, printable, without_parameters};
use crate::program::{ObjectId, PerSection, Place, Program, SectionId, Source};
use crate::script::claims::Claims;
use crate::script::pattern::matches;
use crate::workers::Workers;

/// One file's need for a symbol.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// The file, `ARCHIVE(MEMBER)`, or "the command line".
    pub file: String,
    /// The symbol, demangled.
    pub symbol: String,
}

/// An archive member that was taken.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Extraction {
    /// `ARCHIVE(MEMBER)`
    pub member: String,
    /// The reference that it was taken for. There is none under `--whole-archive`.
    pub cause: Option<Reference>,
}

pub fn cause(program: &Program, object: ObjectId) -> Option<Reference> {
    let id = program[object].cause?;
    // Nothing need refer to a common symbol for a member to be taken for it.
    let first_mention = || program.object_ids().find(|&it| program[it].globals.contains(&id)).map(Source::Object);
    let user = program[id].first_user.or_else(first_mention)?;
    Some(Reference { file: program.origin(user).to_string(), symbol: demangled(program[id].name) })
}

pub fn extractions(program: &Program) -> Vec<Extraction> {
    let members = program.object_ids().filter(|&id| program[id].file.origin.member.is_some());
    members.map(|id| Extraction { member: program[id].file.origin.to_string(), cause: cause(program, id) }).collect()
}

pub fn mentions(program: &Program, name: &[u8]) -> Vec<String> {
    let in_objects = program.objects.iter().flat_map(|object| {
        let found = object.file.globals().filter(|(_, it)| it.bytes == name);
        found.map(|(index, _)| (object.file.origin, object.file.symbols.is_defined(index)))
    });
    let in_libraries = program.libraries.iter().flat_map(|library| {
        library.symbols.iter().filter(|it| it.name.bytes == name).map(|symbol| (library.origin, symbol.is_defined()))
    });
    let line = |(file, defines)| {
        format!("{file}: {} {}", if defines { "definition of" } else { "reference to" }, demangled(name))
    };
    in_objects.chain(in_libraries).map(line).collect()
}

/// Whether a symbol's name fits a pattern, as it is, demangled, or demangled without its parameters.
pub fn is_called(name: &[u8], pattern: &[u8]) -> bool {
    let fits = |text: &[u8]| text == pattern || matches(pattern, text);
    let is_mangled = name.starts_with(b"_Z") || name.starts_with(b"_R");
    let fits_demangled = |readable: String| fits(readable.as_bytes()) || fits(without_parameters(&readable).as_bytes());
    fits(name) || (is_mangled && fits_demangled(demangled(name)))
}

#[derive(Clone, Copy)]
enum Reason {
    Root(Root),
    UsedBy(SectionId),
}

/// For each symbol asked about, a shortest chain of references that leads to it from a root.
pub fn why_live(program: &Program, (frames, claims): (&Frames, &Claims), workers: &Workers) -> Vec<String> {
    let graph = Graph::new(program, frames, claims, workers);
    let mut reasons = PerSection::new(program, None);
    let mut pending: VecDeque<_> = graph.roots.iter().map(|&(id, root)| (id, Reason::Root(root))).collect();
    while let Some((id, reason)) = pending.pop_front() {
        if reasons[id].is_none() && !claims.discards(id) {
            reasons[id] = Some(reason);
            graph.for_each_target(id, |target| pending.push_back((target, Reason::UsedBy(id))));
        }
    }
    let mut lines = Vec::new();
    for pattern in &program.options.questions.why_live {
        let before = lines.len();
        for (id, name) in defined_symbols(program).filter(|(_, name)| is_called(name, pattern)) {
            let (name, section) = (demangled(name), describe(program, id));
            lines.push(match (reasons[id], program.options.gc_sections) {
                (_, false) => format!("`{name}' is live: it is in {section}, and there is no --gc-sections"),
                (Some(_), true) => format!("`{name}' is live: it is in {section}"),
                (None, true) => format!("`{name}' was removed: nothing that is live refers to {section}"),
            });
            let mut next = reasons[id].filter(|_| program.options.gc_sections);
            while let Some(reason) = next.take() {
                lines.push(match reason {
                    Reason::UsedBy(user) => {
                        next = reasons[user];
                        format!("  which is used by {}", describe(program, user))
                    }
                    Reason::Root(Root::Named) => {
                        "  which holds the entry point, or a symbol that an option names".into()
                    }
                    Reason::Root(Root::Exported) => "  which holds an exported symbol".into(),
                    Reason::Root(Root::Kept) => "  which the script marks with KEEP".into(),
                    Reason::Root(Root::Special) => "  which is of a kind that is always kept".into(),
                });
            }
        }
        if lines.len() == before {
            lines.push(format!("no object defines a symbol that matches `{}'", printable(pattern)));
        }
    }
    lines
}

fn defined_symbols<'a>(program: &'a Program) -> impl Iterator<Item = (SectionId, &'a [u8])> {
    program.objects.iter().flat_map(|object| {
        let symbols = object.file.symbols;
        (0..symbols.all.len()).filter_map(move |index| match object.place(index) {
            Place::Section(id, _) if symbols.all[index].st_type() != elf::STT_SECTION => {
                Some((id, symbols.name(index)))
            }
            _ => None,
        })
    })
}
