//! The result of a measurement: its figures, and how they break down.

use std::collections::BTreeMap;
use std::rc::Rc;

use mini64_cpu::PAGE_SIZE;
use serde::Serialize;

use super::counts::{Counter, Counts};
use super::files;
use super::functions::Function;
use super::model::Model;
use super::tree::{OTHER_PROCESSES, Tree};
use crate::Program;
use crate::ranges::{overlap, span};

const OTHER_FIGURES: [&str; 5] = ["relocations", "peak_memory", "file_bytes", "code_bytes", "unused_code_bytes"];

/// What a run cost.
#[derive(Serialize)]
pub struct Profile {
    /// For the whole run.
    #[serde(flatten)]
    pub total: Counts,
    /// Those applied at load, in the executable and its libraries.
    pub relocations: u64,
    /// The most bytes of used pages that were mapped at one time.
    pub peak_memory: u64,
    /// The executable's size.
    pub file_bytes: u64,
    /// How many of those are code.
    pub code_bytes: u64,
    /// How many of those never ran.
    pub unused_code_bytes: u64,
    /// The part of the total that came before `main`. Nothing, if there was no `main`.
    pub startup: Option<Counts>,
    /// The executable's size by section.
    pub sections: Vec<Section>,
    /// For each page of the executable's code, how many of its bytes ran.
    pub pages: Vec<u64>,
    /// The total by function, the costliest first.
    pub functions: Vec<Part>,
    /// By object file.
    pub objects: Vec<Part>,
    /// By archive or shared object.
    pub archives: Vec<Part>,
    #[serde(skip)]
    pub(super) tree: Tree,
    #[serde(skip)]
    pub(super) all_functions: Vec<Function>,
}

/// A section of the executable.
#[derive(Serialize)]
pub struct Section {
    /// Its name.
    pub name: String,
    /// Its size in the file.
    pub bytes: u64,
}

/// A share of the total.
#[derive(Serialize)]
pub struct Part {
    /// Whose it is.
    pub name: Rc<str>,
    /// Other names for the same code, such as those of identical functions that the linker folded into it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<Rc<str>>,
    /// What it cost, without what it called.
    #[serde(flatten)]
    pub counts: Counts,
}

impl Profile {
    pub(super) fn new(program: &Program, all: Vec<Function>, model: Box<Model>, system_calls: u64) -> Profile {
        let (mut tree, covered, peak_pages) = (model.tree, model.coverage.stretches(), model.hardware.peak_pages);
        let unseen = system_calls.saturating_sub(tree.total()[Counter::SystemCalls]);
        tree.nodes[OTHER_PROCESSES as usize].counts[Counter::SystemCalls] += unseen;
        let executable = program.modules().first().filter(|module| module.is_executable);
        let code = executable.iter().flat_map(|module| {
            module
                .file
                .sections
                .iter()
                .filter(|section| section.is_code)
                .map(|section| module.loaded_range(&section.range))
        });
        let code = Vec::from_iter(code);
        let ran_in = |range: &std::ops::Range<u64>| {
            let near = covered[covered.partition_point(|stretch| stretch.end <= range.start)..]
                .iter()
                .take_while(|stretch| stretch.start < range.end);
            near.map(|stretch| overlap(stretch, range)).sum::<u64>()
        };
        let pages = std::collections::BTreeSet::from_iter(
            code.iter().flat_map(|range| range.start / PAGE_SIZE..range.end.div_ceil(PAGE_SIZE)),
        );
        let code_bytes = code.iter().map(|range| range.end - range.start).sum();

        let mut functions = parts(&tree, &all, |function| function.name.clone());
        let mut aliases = BTreeMap::<&str, Vec<Rc<str>>>::new();
        for function in &all {
            let Some(module) = program.module_at(function.range.start) else { continue };
            let others = module
                .file
                .symbols()
                .starting_at(module.linked(function.range.start))
                .map(|symbol| symbol.name().clone());
            aliases.entry(&function.name).or_default().extend(others.filter(|other| *other != function.name));
        }
        functions.iter_mut().for_each(|part| part.aliases = aliases.remove(&*part.name).unwrap_or_default());
        Profile {
            total: tree.total(),
            relocations: program.modules().iter().map(|module| files::relocations(&module.file)).sum(),
            peak_memory: peak_pages * PAGE_SIZE,
            file_bytes: executable.map_or(0, |module| module.file.bytes.len() as u64),
            code_bytes,
            unused_code_bytes: code_bytes - code.iter().map(ran_in).sum::<u64>(),
            startup: tree.before_main,
            sections: executable
                .iter()
                .flat_map(|module| files::sections(&module.file))
                .map(|(name, bytes)| Section { name, bytes })
                .collect(),
            pages: pages.into_iter().map(|page| ran_in(&span(page * PAGE_SIZE, PAGE_SIZE))).collect(),
            functions,
            objects: parts(&tree, &all, |Function { origin, .. }| match &origin.archive {
                Some(archive) if *archive != origin.object => format!("{archive}({})", origin.object).into(),
                _ => origin.object.clone(),
            }),
            archives: parts(&tree, &all, |function| {
                function.origin.archive.clone().unwrap_or_else(|| "(no archive)".into())
            }),
            tree,
            all_functions: all,
        }
    }

    /// Every single number with its name, and the part of it that came before `main` where that makes sense.
    pub fn figures(&self) -> Vec<(&'static str, u64, Option<u64>)> {
        let counted =
            self.total.named().map(|(name, count)| (name, count, self.startup.and_then(|startup| startup.get(name))));
        let others = [self.relocations, self.peak_memory, self.file_bytes, self.code_bytes, self.unused_code_bytes];
        counted.chain(OTHER_FIGURES.into_iter().zip(others).map(|(name, count)| (name, count, None))).collect()
    }

    /// The names of those.
    pub fn figure_names() -> impl Iterator<Item = &'static str> {
        Counts::default().named().map(|(name, _)| name).chain(OTHER_FIGURES)
    }
}

fn parts(tree: &Tree, functions: &[Function], name: impl Fn(&Function) -> Rc<str>) -> Vec<Part> {
    let names = Vec::from_iter(functions.iter().map(name));
    let mut sums = BTreeMap::<Rc<str>, Counts>::new();
    for node in tree.nodes.iter().filter(|node| node.counts != Counts::default()) {
        *sums.entry(names[node.function as usize].clone()).or_default() += node.counts;
    }
    let mut parts = Vec::from_iter(sums.into_iter().map(|(name, counts)| Part { name, aliases: Vec::new(), counts }));
    parts.sort_by_key(|part| std::cmp::Reverse(part.counts.cycles()));
    parts
}
