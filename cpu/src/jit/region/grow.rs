//! Chooses a region's blocks: those that were seen to follow a hot one, likeliest first.

use std::collections::BinaryHeap;

use super::{MAX_COMPARED_TARGETS, Node, Position, Region};
use crate::BranchKind;
use crate::interpreter::{BlockCache, BlockId, Interpreter};
use crate::jit::translations::Translations;

/// The most instructions in a region. It bounds the time to compile one.
const MAX_SIZE: usize = 2000;
/// The same when code is compiled before it has ever run.
const MAX_UNSEEN_SIZE: usize = 48;
/// How many instructions that are compiled already a frugal region may take.
const MAX_REPEATED: usize = 100;
/// The most instructions that a function may have been seen to run, with its callees, to be inlined.
const MAX_INLINED_SIZE: usize = 150;
/// A call that is less likely than this is not worth inlining.
const MIN_INLINED_WEIGHT: f32 = 0.1;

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

impl Region {
    pub fn grow(
        entry: BlockId,
        interpreter: &mut Interpreter,
        translations: &mut Translations,
        scope: Scope,
    ) -> Region {
        let Interpreter { core, blocks, .. } = interpreter;
        let (unseen, mut repeated) = (scope == Scope::Unseen, 0);
        let mut region = Region {
            entry,
            jump_table: translations.jump_table_address(),
            is_observed: core.recorder.is_on,
            ..Region::default()
        };
        // Positive floats are ordered like their bits.
        let mut waiting = BinaryHeap::from([(1f32.to_bits(), Position { frame: 0, address: blocks[entry].start })]);
        while let Some((weight, start)) = waiting.pop()
            && region.size < if unseen { MAX_UNSEEN_SIZE } else { MAX_SIZE }
        {
            let found = if unseen { blocks.get_or_decode(core, start.address) } else { blocks.get(start.address) };
            let Some(block) = found.filter(|_| !region.by_start.contains_key(&start)) else { continue };
            let (profile, ops) = (translations.profile(block), &blocks[block].ops);
            if scope == Scope::Frugal && profile.is_covered && block != entry && start.frame == 0 {
                if repeated >= MAX_REPEATED {
                    continue;
                }
                repeated += ops.len();
            }
            let [fell_through, taken] = profile.exits.map(|count| count as f32 + f32::from(unseen));
            let (weight, taken_share) = (f32::from_bits(weight), taken / (fell_through + taken).max(1.0));
            let mut node = Node { block, start, ops: ops.to_vec(), weight, taken_share, ..Node::default() };
            let last = *node.last();
            if last.branch == Some(BranchKind::Call)
                && weight >= MIN_INLINED_WEIGHT
                && is_small(last.immediate, blocks, translations)
            {
                region.returns.push(Position { address: last.next, ..start });
                node.callee = Some(region.returns.len());
            }
            let targets = region.targets(&node, translations.targets(block));
            let shares = match last.branch {
                Some(BranchKind::Conditional) => vec![taken_share, 1.0 - taken_share],
                _ => translations.shares_of(targets.iter().map(|target| target.address), blocks),
            };
            let followers = targets.into_iter().zip(shares).filter(|&(_, share)| share > 0.0);
            waiting.extend(followers.map(|(target, share)| ((weight * share).to_bits(), target)));
            region.size += node.ops.len();
            region.by_start.insert(start, region.nodes.len());
            region.nodes.push(node);
        }
        region.cut_overlaps();
        region.connect(translations);
        region.sort();
        region
    }
}

/// Whether all that a function and its callees were seen to do is short, and not recursive.
fn is_small(function: u64, blocks: &BlockCache, translations: &mut Translations) -> bool {
    let (mut waiting, mut visited, mut size) = (vec![function], Vec::new(), 0);
    while let Some(address) = waiting.pop() {
        let Some(id) = blocks.get(address).filter(|id| !visited.contains(id)) else { continue };
        visited.push(id);
        let (block, exits) = (&blocks[id], translations.profile(id).exits);
        let last = &block.ops[block.ops.len() - 1].instruction;
        size += block.ops.len();
        let is_recursive =
            last.branch == Some(BranchKind::Call) && blocks.get(last.immediate).is_some_and(|id| visited.contains(&id));
        if size > MAX_INLINED_SIZE || is_recursive || translations.targets(id).len() > MAX_COMPARED_TARGETS {
            return false;
        }
        let [falls_through, branches] = exits.map(|count| count > 0);
        let calls = matches!(last.branch, Some(BranchKind::Call | BranchKind::IndirectCall));
        let is_direct = matches!(last.branch, Some(BranchKind::Call | BranchKind::Jump | BranchKind::Conditional));
        waiting.extend((falls_through || calls).then_some(block.end));
        waiting.extend((branches && is_direct).then_some(last.immediate));
        waiting.extend(translations.targets(id));
    }
    !visited.is_empty()
}
