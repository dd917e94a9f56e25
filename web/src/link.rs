//! Links the chosen inputs, and tells how the sets O, D and U changed on the way.

use mini64_inspect::{Origin, Program};
use mini64_kernel::host::Bytes;
use mini64_linker::{Explanation, Focus, Input, Map, Options, StepKind, link_and_report};
use serde::Serialize;

#[derive(Serialize)]
pub struct Link {
    rows: Vec<Row>,
    /// What `--explain` prints.
    story: String,
    warnings: Vec<String>,
    failure: Option<String>,
    #[serde(skip)]
    pub executable: Option<(Bytes, Program)>,
}

/// The sets after one input, with what is new in them marked.
#[derive(Clone, Default, Serialize)]
struct Row {
    input: String,
    /// Such as "a.o for fun1".
    taken: Vec<String>,
    objects: Vec<Member>,
    defined: Vec<Member>,
    undefined: Vec<Member>,
    conflicts: Vec<String>,
}

#[derive(Clone, Serialize)]
struct Member {
    name: String,
    is_new: bool,
}

pub fn link(inputs: &[Input]) -> Link {
    let mut options = Options::with_runtime();
    (options.questions.explain, options.questions.map) = (Some(Focus::OwnFiles), true);
    let (elf, report) = link_and_report(inputs, &options);
    let parts = report.map.iter().flat_map(Map::loaded_parts);
    let origins = parts.map(|part| Origin::of_range(part.address, part.size, &part.file)).collect();
    Link {
        rows: report.explanation.as_ref().map(rows).unwrap_or_default(),
        story: report.explanation.map(|explanation| explanation.to_string()).unwrap_or_default(),
        warnings: report.warnings,
        failure: elf.as_ref().err().map(ToString::to_string),
        executable: elf.ok().map(Bytes::new).map(|elf| (elf.clone(), Program::new(Some(elf), origins))),
    }
}

/// An archive's members share its row. Of the built-in library, only what the user's files asked for is shown.
fn rows(explanation: &Explanation) -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::new();
    let new = |name: &String| Member { name: name.clone(), is_new: true };
    for step in &explanation.steps {
        if step.member.is_none() {
            let old = |set: &[Member]| set.iter().map(|member| Member { is_new: false, ..member.clone() }).collect();
            let last = rows.last().cloned().unwrap_or_default();
            let input = match step.kind {
                StepKind::CommandLine => "(at the start)",
                StepKind::Linker => "(the linker's own)",
                _ => step.file.trim_start_matches("<built-in>/"),
            };
            rows.push(Row {
                input: input.into(),
                objects: old(&last.objects),
                defined: old(&last.defined),
                undefined: old(&last.undefined),
                ..Row::default()
            });
        }
        let Some(row) = rows.last_mut() else { continue };
        let resolved = Vec::from_iter(
            row.undefined.extract_if(.., |wanted| step.resolved.contains(&wanted.name)).map(|wanted| wanted.name),
        );
        if step.kind == StepKind::Object && (!step.is_system || step.member.is_none() || !resolved.is_empty()) {
            row.objects.push(new(step.member.as_ref().unwrap_or(&row.input)));
            row.taken.extend(
                step.member.iter().zip(&step.cause).map(|(member, cause)| format!("{member} for {}", cause.symbol)),
            );
        }
        row.defined.extend(
            if step.is_system || step.kind == StepKind::Linker { &resolved } else { &step.defined }.iter().map(new),
        );
        row.undefined.extend(
            step.undefined.iter().filter(|name| !step.is_system || explanation.undefined.contains(name)).map(new),
        );
        row.conflicts.extend(step.conflicts.iter().cloned());
    }
    rows.retain(|row| !row.input.starts_with("(the") || row.defined.iter().any(|member| member.is_new));
    rows
}
