//! What is compiled together: a graph of blocks, mostly the warm part of one function.

mod flow;
mod grow;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

pub use self::grow::Scope;
use super::sites::Habit;
use super::translations::Translations;
use crate::BranchKind;
use crate::interpreter::{BlockId, Decoded};
use crate::x86::instruction::Instruction;

/// An indirect jump with more targets than this goes through the switch.
const MAX_COMPARED_TARGETS: usize = 2;
/// How far the switch's targets may lie from the middle one.
const SWITCH_REACH: u64 = 1 << 16;

/// An address in one copy of a function. Frame 0 is the region's own function, and the others are inlined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Position {
    pub frame: usize,
    pub address: u64,
}

#[derive(Default)]
pub struct Node {
    pub block: BlockId,
    pub start: Position,
    /// The start of the function that it calls, if that is inlined. For an indirect call, it is the usual one.
    pub callee: Option<Position>,
    /// Only the switch has none.
    pub ops: Vec<Decoded>,
    /// About how often it runs each time that the region is entered.
    pub weight: f32,
    pub taken_share: f32,
    /// Each with its share of this node's runs.
    pub successors: Vec<(usize, f32)>,
    pub predecessors: usize,
    pub starts_loop: bool,
    pub uses_switch: bool,
}

/// The one node through which all indirect jumps with many targets go. A bytecode interpreter has such
/// a jump after each opcode, and connecting each to each would take far longer to compile.
pub struct Switch {
    pub node: usize,
    /// The node that new targets are credited to.
    pub origin: usize,
    pub lowest: u64,
    /// For each address from `lowest` on, its position among the node's successors.
    pub cases: Box<[u16]>,
}

/// What a region expects of floating point. It leaves the rest to the interpreter.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Floats {
    /// The plain mode, and numbers that are neither huge nor tiny.
    #[default]
    Moderate,
    PlainMode,
    Any,
}

/// Everything that the compiler needs, so that it can work on another thread.
#[derive(Default)]
pub struct Region {
    pub entry: BlockId,
    /// The entry comes first.
    pub nodes: Vec<Node>,
    /// The nodes, each after those that lead to it other than around a loop.
    pub order: Vec<usize>,
    pub switch: Option<Switch>,
    /// The number of instructions.
    pub size: usize,
    /// For each fixed target outside, the host address of the word that points to its code.
    pub links: FxHashMap<u64, u64>,
    pub jump_table: u64,
    /// Whether its code records events.
    pub is_observed: bool,
    pub floats: Floats,
    /// For each frame but the first, where it returns to.
    returns: Vec<Position>,
    by_start: FxHashMap<Position, usize>,
    habits: FxHashMap<u64, Habit>,
}

impl Region {
    pub fn node_at(&self, frame: usize, address: u64) -> Option<usize> {
        self.by_start.get(&Position { frame, address }).copied()
    }

    /// Where an inlined function is expected to return to.
    pub fn return_from(&self, frame: usize) -> Option<Position> {
        Some(self.returns[frame.checked_sub(1)?])
    }

    /// Where a node can go on and with what chance, if its indirect jump has been `seen` to go there so often.
    fn targets(&self, node: &Node, seen: &[(u64, u32)]) -> Vec<(Position, f32)> {
        let (last, frame) = (node.last(), node.start.frame);
        let here = |address, share| (Position { frame, address }, share);
        match (last.branch, node.callee) {
            (Some(BranchKind::Call), Some(callee)) => vec![(callee, 1.0)],
            (_, Some(callee)) => vec![(callee, node.taken_share), here(last.next, 1.0 - node.taken_share)],
            (None | Some(BranchKind::Call | BranchKind::IndirectCall), _) => vec![here(last.next, 1.0)],
            (Some(BranchKind::Jump), _) => vec![here(last.immediate, 1.0)],
            (Some(BranchKind::Conditional), _) => {
                vec![here(last.immediate, node.taken_share), here(last.next, 1.0 - node.taken_share)]
            }
            (Some(BranchKind::IndirectJump), _) => {
                let total: f32 = seen.iter().map(|&(_, count)| count as f32).sum();
                seen.iter().map(|&(address, count)| here(address, count as f32 / total)).collect()
            }
            (Some(BranchKind::Return), _) => self.return_from(frame).map(|caller| (caller, 1.0)).into_iter().collect(),
        }
    }

    pub fn habit(&self, instruction: u64) -> Habit {
        self.habits.get(&instruction).copied().unwrap_or_default()
    }

    pub fn makes_calls(&self) -> bool {
        self.nodes
            .iter()
            .any(|node| node.calls_out() || node.callee.is_some() && node.last().branch != Some(BranchKind::Call))
    }

    /// A block that runs into the start of another ends there, so that nothing is compiled twice.
    fn cut_overlaps(&mut self) {
        for node in &mut self.nodes {
            let is_followed =
                |op: &Decoded| self.by_start.contains_key(&Position { address: op.instruction.next, ..node.start });
            if let Some(last) = node.ops.iter().position(is_followed) {
                let cut = node.ops.drain(last + 1..).count();
                self.size -= cut;
                node.callee.take_if(|_| cut > 0);
            }
        }
    }

    fn connect(&mut self, translations: &mut Translations) {
        let mut switch_targets = BTreeMap::new();
        for index in 0..self.nodes.len() {
            let node = &self.nodes[index];
            let addresses = node.ops.iter().map(|op| op.instruction.address());
            self.habits.extend(addresses.filter_map(|address| Some((address, *translations.habits.get(&address)?))));
            let targets = self.targets(node, translations.targets(node.block));
            let (inside, outside): (Vec<_>, Vec<_>) =
                targets.into_iter().partition(|(at, _)| self.by_start.contains_key(at));
            let callee = (node.last().branch == Some(BranchKind::Call)).then_some(node.last().immediate);
            let caller = self.return_from(node.start.frame);
            for target in outside.into_iter().map(|(at, _)| at).chain(caller).map(|at| at.address).chain(callee) {
                self.links.insert(target, translations.link_address(target));
            }
            let node = &mut self.nodes[index];
            node.uses_switch = inside.len() > MAX_COMPARED_TARGETS && node.start.frame == 0;
            node.successors = inside.iter().map(|(at, share)| (self.by_start[at], *share)).collect();
            for &(target, count) in translations.targets(node.block).iter().filter(|_| node.uses_switch) {
                *switch_targets.entry(target).or_default() += count as f32;
            }
        }
        self.add_switch(switch_targets);
    }

    /// `targets` are the addresses that its users have gone to, and how often.
    fn add_switch(&mut self, mut targets: BTreeMap<u64, f32>) {
        let Some(origin) = self.nodes.iter().position(|node| node.uses_switch) else { return };
        let total: f32 = targets.values().sum();
        targets.retain(|&target, _| self.node_at(0, target).is_some());
        let mut targets = Vec::from_iter(targets);
        let (middle, _) = targets[targets.len() / 2];
        targets.retain(|(target, _)| target.abs_diff(middle) < SWITCH_REACH);
        let lowest = targets[0].0;
        let mut cases = vec![u16::MAX; (targets[targets.len() - 1].0 - lowest) as usize + 1].into_boxed_slice();
        for (case, (target, _)) in targets.iter().enumerate() {
            cases[(target - lowest) as usize] = case as u16;
        }
        let node = self.nodes.len();
        self.nodes.iter_mut().filter(|user| user.uses_switch).for_each(|user| user.successors = vec![(node, 1.0)]);
        let successors = targets.iter().filter_map(|&(target, count)| Some((self.node_at(0, target)?, count / total)));
        self.nodes.push(Node { block: self.nodes[origin].block, successors: successors.collect(), ..Node::default() });
        self.switch = Some(Switch { node, origin, lowest, cases });
    }
}

impl Node {
    pub fn last(&self) -> &Instruction {
        &self.ops[self.ops.len() - 1].instruction
    }

    /// Only the switch has none.
    pub fn address(&self) -> Option<u64> {
        Some(self.ops.first()?.instruction.address())
    }

    /// Whether it ends with a call that is not inlined.
    fn calls_out(&self) -> bool {
        let branch = self.ops.last().and_then(|op| op.instruction.branch);
        self.callee.is_none() && matches!(branch, Some(BranchKind::Call | BranchKind::IndirectCall))
    }
}
