//! Puts an [`Explanation`] into words. The user's own files are shown in full, and the system's are folded away.

use std::fmt::{self, Formatter};

use foldhash::HashSet;

use super::{Explanation, Map, Relocation, Step, StepKind};

impl fmt::Display for Explanation {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        if let Some(symbol) = &self.symbol {
            if self.steps.is_empty()
                && self.relocations.is_empty()
                && self.placement.iter().all(|it| it.sections.is_empty())
            {
                return writeln!(out, "No input defines or uses a symbol called {symbol}.");
            }
            writeln!(out, "The story of {symbol}.\n")?;
        }
        self.resolution(out)?;
        let Some(map) = &self.placement else { return Ok(()) };
        self.placement(out, map)?;
        self.relocation(out)
    }
}

/// `a, b and c`, cut short if it is long.
fn list<'a>(names: impl IntoIterator<Item = &'a String>, most: usize) -> String {
    let names: Vec<_> = names.into_iter().map(String::as_str).collect();
    match &names[..] {
        [] => "nothing".into(),
        [only] => (*only).into(),
        _ if names.len() > most => format!("{} and {} more", names[..most].join(", "), names.len() - most),
        [first @ .., last] => format!("{} and {last}", first.join(", ")),
    }
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn hex(value: i64) -> String {
    format!("{}{:#x}", if value < 0 { "-" } else { "" }, value.unsigned_abs())
}

fn bytes(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" ")
}

impl Explanation {
    fn is_folded(&self, step: &Step) -> bool {
        step.is_system && self.symbol.is_none() && step.conflicts.is_empty()
    }

    fn resolution(&self, out: &mut Formatter) -> fmt::Result {
        writeln!(out, "1. Resolution")?;
        writeln!(out, "The inputs are scanned from left to right. O is the set of objects taken, D of the symbols")?;
        writeln!(out, "defined, and U of the symbols still undefined.\n")?;
        let own_steps = self.steps.iter().filter(|step| !self.is_folded(step) && step.kind != StepKind::Linker);
        let own: HashSet<_> = own_steps.flat_map(Step::symbols).collect();
        let mut rest = &self.steps[..];
        for run in self.steps.chunk_by(|a, b| self.is_folded(a) && self.is_folded(b)) {
            rest = &rest[run.len()..];
            match &run[0] {
                step if self.is_folded(step) => system_steps(out, run, &own)?,
                step if step.kind == StepKind::Linker && self.symbol.is_none() => {
                    let defined: Vec<_> = step.defined.iter().filter(|name| own.contains(name)).cloned().collect();
                    self.step(out, &Step { resolved: defined.clone(), defined, ..step.clone() }, None)?;
                }
                step => self.step(out, step, rest.first())?,
            }
        }
        match (&self.undefined[..], &self.symbol) {
            ([], Some(_)) => Ok(()),
            ([], None) => writeln!(out, "U ends empty: every symbol that is needed has a definition."),
            (left, _) => {
                writeln!(out, "U ends with {}: an error, unless unused or left to the dynamic linker.", list(left, 12))
            }
        }
    }

    fn step(&self, out: &mut Formatter, step: &Step, next: Option<&Step>) -> fmt::Result {
        let name = step.name();
        let gives = next.is_some_and(|next| next.file == step.file && next.member.is_some());
        match (step.kind, &step.cause) {
            (StepKind::CommandLine | StepKind::Linker, _) if step.symbols().next().is_none() => return Ok(()),
            (StepKind::CommandLine, _) => writeln!(out, "Before any file come the entry point and the options")?,
            (StepKind::Linker, _) => writeln!(out, "The linker defines what only it can know")?,
            (StepKind::Object, Some(cause)) => {
                writeln!(out, "{name} joins O, because {} needs {}", cause.file, cause.symbol)?
            }
            (StepKind::Object, None) if step.member.is_some() => {
                writeln!(out, "{name} joins O, with its whole archive")?
            }
            (StepKind::Object, None) => writeln!(out, "{name} joins O, as an object always does")?,
            (StepKind::Archive, _) if gives => {
                writeln!(out, "{name} is an archive: it gives the members that define something in U")?
            }
            (StepKind::Archive, _) if self.symbol.is_some() => {
                writeln!(out, "{name} offers it, but it is not in U at this point")?
            }
            (StepKind::Archive, _) => {
                writeln!(out, "{name} is an archive, and gives nothing: no member defines anything in U")?
            }
            (StepKind::Library, _) => {
                writeln!(out, "{name} is a shared library: nothing is copied, and the output keeps its name")?
            }
            (StepKind::UnneededLibrary, _) => {
                writeln!(out, "{name} is passed over: it is --as-needed, and defines nothing in U")?
            }
        }
        let changes = [
            ("D gains", &step.defined),
            ("U loses", &step.resolved),
            ("U gains", &step.undefined),
            ("error: D already has", &step.conflicts),
        ];
        let mut changes = changes.into_iter().filter(|(_, names)| !names.is_empty());
        changes.try_for_each(|(change, names)| writeln!(out, "    {change} {}", list(names, 40)))
    }

    fn placement(&self, out: &mut Formatter, map: &Map) -> fmt::Result {
        writeln!(out, "\n2. Placement")?;
        writeln!(
            out,
            "In its object every section starts at 0. Those of one kind are put together, and get addresses.\n"
        )?;
        let folded: HashSet<_> = self.steps.iter().filter(|step| self.is_folded(step)).map(Step::name).collect();
        let mut others = Vec::new();
        for section in &map.sections {
            let is_own = |file: &String| !folded.contains(file) && !file.starts_with('<');
            let own: Vec<_> = section.parts.iter().filter(|part| is_own(&part.file) || self.symbol.is_some()).collect();
            if own.is_empty() {
                others.push(section.name.clone());
                continue;
            }
            writeln!(
                out,
                "{} is at {:#x}, and has {}",
                section.name,
                section.address,
                count(section.size as usize, "byte")
            )?;
            for part in &own {
                writeln!(
                    out,
                    "    {:#x}  {} of {}, {}",
                    part.address,
                    part.name,
                    part.file,
                    count(part.size as usize, "byte")
                )?;
                part.symbols.iter().try_for_each(|(address, name)| writeln!(out, "        {address:#x}  {name}"))?;
            }
            let rest =
                section.parts.iter().map(|part| part.size).sum::<u64>() - own.iter().map(|it| it.size).sum::<u64>();
            if rest > 0 {
                writeln!(out, "    and {} from the system's files and the linker", count(rest as usize, "byte"))?;
            }
        }
        match &others[..] {
            [] if map.sections.is_empty() => writeln!(out, "It is in no section of this output."),
            [] => Ok(()),
            _ => writeln!(out, "The system's files and the linker also make {}.", list(&others, 30)),
        }
    }

    fn relocation(&self, out: &mut Formatter) -> fmt::Result {
        writeln!(out, "\n3. Relocation")?;
        if self.relocations.is_empty() {
            return writeln!(out, "There are no holes to fill.");
        }
        writeln!(
            out,
            "Each hole that the compiler left is filled by a formula, and stored with its lowest byte first."
        )?;
        let mut explained = HashSet::default();
        let terms = self.relocations.iter().flat_map(|relocation| [Some(relocation.target), relocation.base]).flatten();
        for term in terms.filter(|term| explained.insert(term.letter)) {
            writeln!(out, "    {} is {}", term.letter, term.meaning)?;
        }
        writeln!(out, "    A is the addend, a constant in the relocation\n")?;
        self.relocations.iter().try_for_each(|it| relocation(out, it))
    }
}

/// One line for a run of the system's files, which mentions only the symbols that are the user's `own` concern.
fn system_steps(out: &mut Formatter, steps: &[Step], own: &HashSet<&String>) -> fmt::Result {
    let used = steps.iter().filter(|step| matches!(step.kind, StepKind::Object | StepKind::Library));
    let mut seen = HashSet::default();
    let base_name = |step: &Step| step.file.rsplit('/').next().unwrap_or_default().to_owned();
    let files: Vec<_> = used.clone().map(base_name).filter(|name| seen.insert(name.clone())).collect();
    if files.is_empty() {
        return Ok(());
    }
    let objects = used.filter(|step| step.kind == StepKind::Object).count();
    write!(out, "From the system, {}: O gains {}", list(&files, 8), count(objects, "object"))?;
    let resolved: Vec<_> = steps.iter().flat_map(|step| &step.resolved).filter(|name| own.contains(name)).collect();
    let wanted: Vec<_> = steps.iter().flat_map(|step| &step.undefined).filter(|name| own.contains(name)).collect();
    for (change, names) in [("U loses", resolved), ("U gains", wanted)].into_iter().filter(|(_, it)| !it.is_empty()) {
        write!(out, "; {change} {}", list(names, 8))?;
    }
    writeln!(out)
}

fn relocation(out: &mut Formatter, relocation: &Relocation) -> fmt::Result {
    let Relocation { location, kind, symbol, target, addend, base, value, address, before, after, remark } = relocation;
    writeln!(out, "{location}: {kind} against {symbol}")?;
    let (letter, number) =
        base.map(|it| (format!(" - {}", it.letter), format!(" - {:#x}", it.value))).unwrap_or_default();
    let addend = if *addend < 0 { format!("({addend})") } else { addend.to_string() };
    writeln!(out, "    {} + A{letter} = {:#x} + {addend}{number} = {}", target.letter, target.value, hex(*value))?;
    writeln!(out, "    at {address:#x}, {} becomes {}", bytes(before), bytes(after))?;
    remark.iter().try_for_each(|remark| writeln!(out, "    ({remark})"))
}
