//! A profile in the formats that other tools read.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::counts::{Counter, Counts};
use super::functions::Function;
use super::profile::Profile;
use super::tree::ROOT;
use crate::text::Line;

impl Profile {
    fn function(&self, node: u32) -> &Function {
        &self.all_functions[self.tree.nodes[node as usize].function as usize]
    }

    /// A line for each path of calls, with the figure called `figure`: what flame graph tools take.
    pub fn folded_stacks(&self, figure: &str) -> String {
        let mut stacks = BTreeMap::<String, u64>::new();
        for (node, count) in
            self.tree.nodes.iter().zip(0..).filter_map(|(node, index)| Some((index, node.counts.get(figure)?)))
        {
            let mut names = Vec::from_iter(self.tree.path(node).map(|node| self.function(node).name.replace(';', ",")));
            names.reverse();
            *stacks.entry(Line::plain(names.join(";")).to_string()).or_default() += count;
        }
        stacks.iter().filter(|(_, count)| **count > 0).map(|(stack, count)| format!("{stack} {count}\n")).collect()
    }

    /// What `callgrind_annotate` and KCachegrind take. Object files stand in for source files.
    pub fn callgrind(&self, command: &str) -> String {
        let nodes = &self.tree.nodes;
        // A node comes after its parent.
        let mut inclusive = Vec::from_iter(nodes.iter().map(|node| node.counts));
        for (index, node) in nodes.iter().enumerate().skip(1).rev() {
            let counts = inclusive[index];
            inclusive[node.parent as usize] += counts;
        }
        let key = |node: u32| {
            [&self.function(node).origin.object, &self.function(node).name]
                .map(|name| Line::plain(name.replace('(', "[").replace(')', "]")).to_string())
        };
        let mut functions = BTreeMap::<_, (Counts, BTreeMap<_, (u64, Counts)>)>::new();
        for (node, index) in
            nodes.iter().zip(0..).filter(|&(_, index)| index != ROOT && inclusive[index as usize] != Counts::default())
        {
            functions.entry(key(index)).or_default().0 += node.counts;
            if node.parent != ROOT {
                let (calls, counts) = functions.entry(key(node.parent)).or_default().1.entry(key(index)).or_default();
                *calls += node.calls;
                *counts += inclusive[index as usize];
            }
        }
        let row = |counts: &Counts| Vec::from_iter(counts.named().map(|(_, count)| count.to_string())).join(" ");
        let events = Vec::from_iter(self.total.named().map(|(name, _)| name)).join(" ");
        let mut text = format!(
            "# callgrind format\nversion: 1\ncreator: mini64\ncmd: {}\nevents: {events}\nsummary: {}\n",
            Line::plain(command),
            row(&self.total)
        );
        for ([file, name], (own, callees)) in &functions {
            _ = write!(text, "\nfl={file}\nfn={name}\n0 {}\n", row(own));
            for ([file, name], (calls, counts)) in callees {
                _ = write!(text, "cfi={file}\ncfn={name}\ncalls={} 0\n0 {}\n", calls.max(&1), row(counts));
            }
        }
        text
    }

    /// The symbols of the executable's functions that ran, those with the most instructions for their size first.
    pub fn symbol_order(&self) -> Vec<&str> {
        let mut instructions = vec![0; self.all_functions.len()];
        self.tree
            .nodes
            .iter()
            .for_each(|node| instructions[node.function as usize] += node.counts[Counter::Instructions]);
        let mut functions = Vec::from_iter(self.all_functions.iter().zip(instructions));
        functions.sort_by_key(|(function, instructions)| {
            std::cmp::Reverse(instructions / (function.range.end - function.range.start).max(1))
        });
        // Static functions of different files can share a name, which a linker takes to mean them all.
        let mut seen = rustc_hash::FxHashSet::default();
        functions
            .into_iter()
            .filter_map(|(function, _)| function.symbol.as_deref())
            .filter(|symbol| seen.insert(*symbol))
            .collect()
    }
}
