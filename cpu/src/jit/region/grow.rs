//! Chooses a region's blocks: those that were seen to follow a hot one, likeliest first.

use std::cell::Cell;
use std::collections::BinaryHeap;

use super::{Floats, MAX_COMPARED_TARGETS, Node, Position, Region};
use crate::BranchKind;
use crate::interpreter::{Block, BlockCache, BlockId, Interpreter};
use crate::jit::translations::Translations;
use crate::x86::float::sse;
use crate::x86::instruction::Instruction;

/// The most instructions in a region. It bounds the time to compile one.
const MAX_SIZE: usize = 3000;
/// The same when code is compiled before it has ever run.
const MAX_UNSEEN_SIZE: usize = 48;
/// How many instructions that are compiled already a frugal region may take.
const MAX_REPEATED: usize = 100;
/// It takes no block that has run this many times less often than its entry.
const RARITY: u32 = 16;
/// A block that has run this often is worth taking in later, even if the region was not seen to go there...
const LEAST_RUNS: u32 = 64;
/// ...and this is a guess at how often it does.
const LATE_SHARE: f32 = 0.05;

/// An indirect call is treated like a direct one if it goes to one function this often.
const USUAL_SHARE: f32 = 0.8;

/// How far a region may grow.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// At first: over the usual paths, and hardly into what other regions have.
    Frugal,
    /// Once it has proved hot: over all that was seen to run.
    Whole,
    /// A little way, even into blocks that have not run yet.
    Unseen,
}

impl Scope {
    /// The most instructions that a function may have been seen to run, to be inlined at a call that
    /// is reached with this chance.
    fn inlining_limit(self, chance: f32) -> usize {
        match self {
            Scope::Frugal if chance >= 0.1 => 30,
            Scope::Whole | Scope::Unseen if chance >= 0.01 => 120,
            _ => 0,
        }
    }
}

impl Region {
    pub fn grow(
        entry: BlockId,
        interpreter: &mut Interpreter,
        translations: &mut Translations,
        scope: Scope,
    ) -> Region {
        let Interpreter { core, blocks, .. } = interpreter;
        let (unseen, least_runs, mut repeated) = (scope == Scope::Unseen, blocks[entry].heat.get() / RARITY, 0);
        let mut region = Region {
            entry,
            jump_table: translations.jump_table_address(),
            is_observed: core.recorder.is_on,
            floats: if sse::is_plain(core.registers.mxcsr) { translations.profile(entry).floats } else { Floats::Any },
            ..Region::default()
        };
        // Positive floats are ordered like their bits.
        let mut waiting = BinaryHeap::from([(1f32.to_bits(), Position { frame: 0, address: blocks[entry].start() })]);
        while let Some((chance, start)) = waiting.pop()
            && region.size < if unseen { MAX_UNSEEN_SIZE } else { MAX_SIZE }
        {
            let found = if unseen { blocks.get_or_decode(core, start.address) } else { blocks.get(start.address) };
            let Some(block) = found.filter(|_| !region.by_start.contains_key(&start)) else { continue };
            if scope == Scope::Frugal && block != entry {
                let is_repeated = start.frame == 0 && translations.profile(block).is_covered;
                if blocks[block].runs() < least_runs || is_repeated && repeated >= MAX_REPEATED {
                    continue;
                }
                repeated += usize::from(is_repeated) * usize::from(blocks[block].length());
            }
            let mut node = Node { block, start, ops: blocks.instructions(block, core), ..Node::default() };
            let (chance, last) = (f32::from_bits(chance), *node.last());
            node.taken_share = taken_share(&blocks[block], &last, blocks, scope);
            if let Some((address, share)) = usual_callee(&last, translations.targets(block))
                && is_small(address, scope, chance, blocks, translations)
            {
                region.returns.push(Position { address: last.next, ..start });
                (node.callee, node.taken_share) = (Some(Position { frame: region.returns.len(), address }), share);
            }
            let followers =
                region.targets(&node, translations.targets(block)).into_iter().filter(|&(_, share)| share > 0.0);
            waiting.extend(followers.map(|(target, share)| ((chance * share).to_bits(), target)));
            region.size += node.ops.len();
            region.by_start.insert(start, region.nodes.len());
            region.nodes.push(node);
        }
        region.cut_overlaps();
        region.connect(translations);
        region.sort();
        region.weigh();
        region
    }
}

/// The function that an instruction usually calls and its share of the calls, given the targets that were `seen`.
fn usual_callee(call: &Instruction, seen: &[(u64, u32)]) -> Option<(u64, f32)> {
    let total: f32 = seen.iter().map(|&(_, count)| count as f32).sum();
    let mut shares = seen.iter().map(|&(target, count)| (target, count as f32 / (total + 1.0)));
    match call.branch? {
        BranchKind::Call => Some((call.immediate, 1.0)),
        BranchKind::IndirectCall => shares.find(|&(_, share)| share >= USUAL_SHARE),
        _ => None,
    }
}

/// How often a block's `last` instruction branches.
fn taken_share(block: &Block, last: &Instruction, blocks: &BlockCache, scope: Scope) -> f32 {
    // Compiled code counts nothing, so a way that it has found since shows only in the runs of the block there.
    let has_run = |address| blocks.get(address).is_some_and(|id| blocks[id].runs() >= LEAST_RUNS);
    let [fell_through, taken] =
        [(0, last.next), (1, last.immediate)].map(|(way, address)| match (scope, block.exits[way].get()) {
            (Scope::Unseen, count) => count as f32 + 1.0,
            (Scope::Whole, 0) if has_run(address) => block.runs() as f32 * LATE_SHARE + 1.0,
            (_, count) => count as f32,
        });
    taken / (fell_through + taken).max(1.0)
}

/// Whether all that a function was seen to do is short, and not recursive. For a frugal region, its callees count too.
fn is_small(function: u64, scope: Scope, chance: f32, blocks: &BlockCache, translations: &Translations) -> bool {
    let (mut waiting, mut visited, mut size) = (Vec::from_iter(blocks.get(function)), Vec::new(), 0);
    while let Some(id) = waiting.pop() {
        if visited.contains(&id) {
            continue;
        }
        visited.push(id);
        let block = &blocks[id];
        let targets = if block.branch == Some(BranchKind::IndirectJump) { translations.targets(id) } else { &[] };
        // These are the last ways that it went, which for a direct branch are all.
        let followers = block.successors.each_ref().map(Cell::get);
        size += usize::from(block.length());
        let is_recursive = block.branch == Some(BranchKind::Call) && visited.contains(&followers[1]);
        if size > scope.inlining_limit(chance) || is_recursive || targets.len() > MAX_COMPARED_TARGETS {
            return false;
        }
        let is_callee_apart = block.branch == Some(BranchKind::Call) && scope == Scope::Whole;
        waiting
            .extend(followers.into_iter().take(2 - usize::from(is_callee_apart)).filter(|&id| blocks[id].is_alive()));
        waiting.extend(targets.iter().filter_map(|&(target, _)| blocks.get(target)));
    }
    !visited.is_empty()
}
