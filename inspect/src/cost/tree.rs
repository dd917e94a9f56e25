//! The tree of calls, whose nodes collect the counts, and each thread's place in it.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::counts::{Counter, Counts};
use super::functions::Outline;

/// Once the tree is this large, new paths all start at the root.
const MOST_NODES: usize = 200_000;
/// A program that calls and never returns must not use up the host's memory.
const DEEPEST: usize = 1 << 20;
/// How many calls a long jump or an exception is followed out of.
const LONGEST_ESCAPE: usize = 4096;

const RECENT: usize = 1 << 11;
const VACANT: ((u32, u64), u32) = ((u32::MAX, 0), ROOT);

pub const ROOT: u32 = 0;
pub const OTHER_PROCESSES: u32 = 1;

/// A function, as called along one path. Recursion leads back to the node that is already on the path.
pub struct Node {
    pub counts: Counts,
    /// Copies of the function's own, to have them at hand.
    pub range: Range<u64>,
    family: u32,
    is_stub: bool,
    pub function: u32,
    pub parent: u32,
    pub calls: u64,
}

/// Tells which function has an address.
pub type Ask = Box<dyn Fn(u64) -> Outline + Send>;

/// Where a thread is.
#[derive(Default)]
pub struct Cursor {
    pub node: u32,
    /// The return address and the caller of each unfinished call.
    callers: Vec<(u64, u32)>,
}

pub struct Tree {
    pub nodes: Vec<Node>,
    ask: Ask,
    answers: FxHashMap<u64, Outline>,
    /// Some of the entries of `by_target`, which are quicker to find.
    recent: Box<[((u32, u64), u32); RECENT]>,
    by_target: FxHashMap<(u32, u64), u32>,
    by_function: FxHashMap<(u32, u32), u32>,
    /// The sum of all counts when `main` was first entered.
    pub before_main: Option<Counts>,
}

impl Tree {
    /// `outsiders` are the functions that stand for the root and for other processes.
    pub fn new(outsiders: [u32; 2], ask: Ask) -> Tree {
        let mut tree = Tree {
            nodes: Vec::new(),
            ask,
            answers: FxHashMap::default(),
            recent: Box::new([VACANT; RECENT]),
            by_target: FxHashMap::default(),
            by_function: FxHashMap::default(),
            before_main: None,
        };
        for (number, range) in outsiders.into_iter().zip([0..0, 0..u64::MAX]) {
            tree.add(ROOT, Outline { number, family: number, range, ..Outline::default() });
        }
        tree
    }

    pub fn total(&self) -> Counts {
        let mut total = Counts::default();
        self.nodes.iter().for_each(|node| total += node.counts);
        total
    }

    /// Forgets which addresses are whose, because the code has changed.
    pub fn detach(&mut self) {
        self.answers.clear();
        self.by_target.clear();
        self.recent.fill(VACANT);
    }

    fn add(&mut self, parent: u32, Outline { number, family, range, is_stub, is_main }: Outline) -> u32 {
        if self.before_main.is_none() && is_main {
            self.before_main = Some(self.total());
        }
        self.nodes.push(Node { counts: Counts::default(), range, family, is_stub, function: number, parent, calls: 0 });
        self.nodes.len() as u32 - 1
    }

    /// The nodes from `node` up to the root, without that.
    pub fn path(&self, node: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(node), |&node| Some(self.nodes[node as usize].parent))
            .take_while(|&node| node != ROOT)
    }

    #[inline(always)]
    fn callee(&mut self, caller: u32, target: u64) -> u32 {
        let index = ((target / 16) ^ (u64::from(caller) * 77)) as usize % RECENT;
        if self.recent[index].0 != (caller, target) {
            self.recent[index] = ((caller, target), self.find_callee(caller, target));
        }
        self.recent[index].1
    }

    #[inline(never)]
    fn find_callee(&mut self, caller: u32, target: u64) -> u32 {
        self.by_target.get(&(caller, target)).copied().unwrap_or_else(|| {
            let outline = self.answers.entry(target).or_insert_with(|| (self.ask)(target)).clone();
            let function = outline.number;
            let parent = if self.nodes.len() < MOST_NODES { caller } else { ROOT };
            let on_path = self.path(caller).find(|&node| self.nodes[node as usize].function == function);
            let known = on_path.or_else(|| {
                [caller, parent].iter().find_map(|&parent| self.by_function.get(&(parent, function)).copied())
            });
            let callee = known.unwrap_or_else(|| self.add(parent, outline));
            self.by_function.insert((caller, function), callee);
            self.by_function.entry((parent, function)).or_insert(callee);
            self.by_target.insert((caller, target), callee);
            callee
        })
    }

    #[inline(always)]
    fn enter(&mut self, cursor: &mut Cursor, callee: u32) {
        if self.nodes[callee as usize].is_stub && !self.nodes[cursor.node as usize].is_stub {
            self.nodes[cursor.node as usize].counts[Counter::PltCalls] += 1;
        }
        self.nodes[callee as usize].calls += 1;
        cursor.node = callee;
    }

    #[inline(always)]
    pub fn call(&mut self, cursor: &mut Cursor, return_address: u64, target: u64) {
        if cursor.callers.len() == DEEPEST {
            cursor.callers.drain(..DEEPEST / 2);
        }
        cursor.callers.push((return_address, cursor.node));
        let callee = self.callee(cursor.node, target);
        self.enter(cursor, callee);
    }

    /// Returns whether `target` is where the latest call was expected to return to.
    #[inline(always)]
    pub fn leave(&mut self, cursor: &mut Cursor, target: u64) -> bool {
        cursor.callers.pop_if(|(expected, _)| *expected == target).map(|(_, caller)| cursor.node = caller).is_some()
    }

    /// For a jump out of the current function: a tail call, or the way out of several calls at once.
    #[inline(never)]
    pub fn jump(&mut self, cursor: &mut Cursor, target: u64) {
        let caller = cursor.callers.last().map_or(ROOT, |(_, caller)| *caller);
        let callee = self.callee(caller, target);
        let [from, to] = [cursor.node, callee].map(|node| &self.nodes[node as usize]);
        if to.range.start == target && to.family != from.family {
            return self.enter(cursor, callee);
        }
        let is_target = |(_, caller): &(u64, u32)| self.nodes[*caller as usize].range.contains(&target);
        match cursor.callers.iter().rev().take(LONGEST_ESCAPE).position(is_target).filter(|_| to.family != from.family)
        {
            Some(depth) => {
                cursor.node =
                    cursor.callers.drain(cursor.callers.len() - 1 - depth..).next().map_or(callee, |(_, caller)| caller)
            }
            // A function's cold part has the same name.
            None => cursor.node = callee,
        }
    }
}
