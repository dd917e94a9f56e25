//! Chooses what to compile together: the blocks that were seen to follow a hot one, likeliest first,
//! without going into calls. That is mostly the warm part of one function.

use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::sites::Habit;
use super::translations::Translations;
use crate::BranchKind;
use crate::instruction::Instruction;
use crate::interpreter::{BlockId, Interpreter, Op};

/// The most instructions in a region. It bounds the time to compile one.
const MAX_SIZE: usize = 2000;
/// The same when code is compiled before it has ever run.
const MAX_UNSEEN_SIZE: usize = 48;
/// How many instructions that are compiled already a frugal region may take.
const MAX_REPEATED: usize = 100;
/// An indirect jump with more targets than this goes through the switch.
const MAX_COMPARED_TARGETS: usize = 2;
/// How far the switch's targets may lie from the middle one.
const SWITCH_REACH: u64 = 1 << 16;

/// How far a region may grow.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// Over all that was seen to run.
    Whole,
    /// Hardly into what other regions have, because more work is waiting.
    Frugal,
    /// A little way, even into blocks that have not run yet.
    Unseen,
}

pub struct Node {
    pub block: BlockId,
    pub start: u64,
    /// Only the switch has none.
    pub ops: Vec<Op>,
    /// The chance of getting here from the entry by the likeliest way.
    pub weight: f32,
    pub taken_share: f32,
    pub successors: Vec<usize>,
    pub predecessors: usize,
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

/// Everything that the compiler needs, so that it can work on another thread.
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
    by_start: FxHashMap<u64, usize>,
    habits: FxHashMap<u64, Habit>,
}

impl Region {
    pub fn grow(
        entry: BlockId,
        interpreter: &mut Interpreter,
        translations: &mut Translations,
        scope: Scope,
    ) -> Region {
        let (unseen, mut repeated) = (scope == Scope::Unseen, 0);
        let mut region = Region {
            entry,
            nodes: Vec::new(),
            order: Vec::new(),
            switch: None,
            size: 0,
            links: FxHashMap::default(),
            jump_table: translations.jump_table_address(),
            by_start: FxHashMap::default(),
            habits: FxHashMap::default(),
        };
        // Positive floats are ordered like their bits.
        let mut waiting = BinaryHeap::from([(1f32.to_bits(), interpreter.blocks[entry].start)]);
        while let Some((weight, start)) = waiting.pop()
            && region.size < if unseen { MAX_UNSEEN_SIZE } else { MAX_SIZE }
        {
            let Interpreter { core, blocks, .. } = interpreter;
            let found = if unseen { blocks.get_or_decode(core, start) } else { blocks.get(start) };
            let Some(id) = found.filter(|_| !region.by_start.contains_key(&start)) else { continue };
            let (profile, weight) = (translations.profile(id), f32::from_bits(weight));
            if scope == Scope::Frugal && !profile.dependents.is_empty() && id != entry {
                if repeated >= MAX_REPEATED {
                    continue;
                }
                repeated += blocks[id].ops.len();
            }
            let [fell_through, taken] = profile.exits.map(|count| count as f32 + f32::from(unseen));
            let taken_share = taken / (fell_through + taken).max(1.0);
            let last = blocks[id].ops[blocks[id].ops.len() - 1].instruction;
            let targets = targets(&last, &profile.targets);
            let shares = match last.branch {
                Some(BranchKind::Conditional) => vec![taken_share, 1.0 - taken_share],
                _ => translations.shares_of(&targets, blocks),
            };
            let followers = targets.into_iter().zip(shares).filter(|&(_, share)| share > 0.0);
            waiting.extend(followers.map(|(address, share)| ((weight * share).to_bits(), address)));
            region.size += blocks[id].ops.len();
            region.by_start.insert(start, region.nodes.len());
            region.nodes.push(Node {
                block: id,
                start,
                ops: blocks[id].ops.to_vec(),
                weight,
                taken_share,
                ..Node::EMPTY
            });
        }
        region.cut_overlaps();
        region.connect(translations);
        region.sort();
        region
    }

    pub fn node_at(&self, address: u64) -> Option<usize> {
        self.by_start.get(&address).copied()
    }

    pub fn habit(&self, instruction: u64) -> Habit {
        self.habits.get(&instruction).copied().unwrap_or_default()
    }

    pub fn makes_calls(&self) -> bool {
        let mut branches = self.nodes.iter().filter_map(|node| node.ops.last()?.instruction.branch);
        branches.any(|kind| matches!(kind, BranchKind::Call | BranchKind::IndirectCall))
    }

    /// A block that runs into the start of another ends there, so that nothing is compiled twice.
    fn cut_overlaps(&mut self) {
        for node in &mut self.nodes {
            if let Some(last) = node.ops.iter().position(|op| self.by_start.contains_key(&op.instruction.next)) {
                self.size -= node.ops.drain(last + 1..).count();
            }
        }
    }

    fn connect(&mut self, translations: &mut Translations) {
        let mut switch_targets = Vec::new();
        for index in 0..self.nodes.len() {
            let node = &self.nodes[index];
            let last = node.ops[node.ops.len() - 1].instruction;
            let addresses = node.ops.iter().map(|op| op.instruction.address());
            self.habits.extend(addresses.filter_map(|address| Some((address, *translations.habits.get(&address)?))));
            let mut targets = targets(&last, &translations.profile(node.block).targets);
            let outside = targets.iter().copied().filter(|&target| self.node_at(target).is_none());
            let callee = (last.branch == Some(BranchKind::Call)).then_some(last.immediate);
            let links: Vec<_> =
                outside.chain(callee).map(|target| (target, translations.link_address(target))).collect();
            self.links.extend(links);
            targets.retain(|&target| self.node_at(target).is_some());
            if targets.len() > MAX_COMPARED_TARGETS {
                switch_targets.append(&mut targets);
                self.nodes[index].uses_switch = true;
            }
            self.nodes[index].successors = targets.into_iter().filter_map(|target| self.node_at(target)).collect();
        }
        self.add_switch(switch_targets);
    }

    fn add_switch(&mut self, mut targets: Vec<u64>) {
        let Some(origin) = self.nodes.iter().position(|node| node.uses_switch) else { return };
        targets.sort_unstable();
        targets.dedup();
        let middle = targets[targets.len() / 2];
        targets.retain(|target| target.abs_diff(middle) < SWITCH_REACH);
        let lowest = targets[0];
        let mut cases = vec![u16::MAX; (targets[targets.len() - 1] - lowest) as usize + 1].into_boxed_slice();
        for (case, target) in targets.iter().enumerate() {
            cases[(target - lowest) as usize] = case as u16;
        }
        let node = self.nodes.len();
        self.nodes.iter_mut().filter(|user| user.uses_switch).for_each(|user| user.successors = vec![node]);
        let successors = targets.into_iter().filter_map(|target| self.node_at(target)).collect();
        self.nodes.push(Node {
            block: self.nodes[origin].block,
            weight: self.nodes[origin].weight,
            successors,
            ..Node::EMPTY
        });
        self.switch = Some(Switch { node, origin, lowest, cases });
    }

    /// A depth-first walk counts predecessors, and finishes nodes in the reverse of `order`.
    fn sort(&mut self) {
        let mut stack = vec![(0, 0)];
        self.nodes[0].predecessors = 1;
        while let Some((node, visited)) = stack.pop() {
            let Some(&next) = self.nodes[node].successors.get(visited) else {
                self.order.push(node);
                continue;
            };
            stack.push((node, visited + 1));
            self.nodes[next].predecessors += 1;
            if self.nodes[next].predecessors == 1 {
                stack.push((next, 0));
            }
        }
        self.order.reverse();
    }
}

/// Where a block that ends with `last` can go on, within its function. A branch's target comes first.
fn targets(last: &Instruction, seen: &[u64]) -> Vec<u64> {
    match last.branch {
        None | Some(BranchKind::Call | BranchKind::IndirectCall) => vec![last.next],
        Some(BranchKind::Jump) => vec![last.immediate],
        Some(BranchKind::Conditional) => vec![last.immediate, last.next],
        Some(BranchKind::IndirectJump) => seen.to_vec(),
        Some(BranchKind::Return) => Vec::new(),
    }
}

impl Node {
    const EMPTY: Node = Node {
        block: BlockId(0),
        start: 0,
        ops: Vec::new(),
        weight: 0.0,
        taken_share: 0.0,
        successors: Vec::new(),
        predecessors: 0,
        uses_switch: false,
    };
}
