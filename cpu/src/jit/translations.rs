//! The traces that have been made from one cache of blocks, and how they are linked.

use std::hash::Hash;
use std::rc::{Rc, Weak};

use rustc_hash::FxHashMap;

use super::assembly::Link;
use super::backend::Backend;
use super::jump_table::JumpTable;
use super::quirks::Quirks;
use super::trace::Trace;
use super::{Context, Host};
use crate::interpreter::{BlockCache, BlockId};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TraceId(u32);

struct Translation {
    head: BlockId,
    code: u64,
    /// In instructions.
    length: u16,
    is_alive: bool,
}

/// A list of values for each key, all in one allocation.
struct Multimap<K, V> {
    latest: FxHashMap<K, u32>,
    /// Each has the index of the one before it with the same key.
    values: Vec<(V, Option<u32>)>,
}

impl<K: Eq + Hash, V: Copy> Multimap<K, V> {
    fn new() -> Self {
        Multimap { latest: FxHashMap::default(), values: Vec::new() }
    }

    fn insert(&mut self, key: K, value: V) {
        let earlier = self.latest.insert(key, self.values.len() as u32);
        self.values.push((value, earlier));
    }

    fn get(&self, key: K) -> impl Iterator<Item = V> {
        let indices = std::iter::successors(self.latest.get(&key).copied(), |&index| self.values[index as usize].1);
        indices.map(|index| self.values[index as usize].0)
    }

    /// Drops the values for `key` that are not `wanted`, though not their memory.
    fn retain(&mut self, key: K, wanted: impl Fn(&V) -> bool) {
        let mut next = self.latest.remove(&key);
        let mut kept = None;
        while let Some(index) = next {
            let (value, earlier) = &mut self.values[index as usize];
            next = *earlier;
            if wanted(value) {
                *earlier = kept.replace(index);
            }
        }
        self.latest.extend(kept.map(|index| (key, index)));
    }
}

pub struct Translations {
    /// The identity of the cache of blocks.
    owner: Weak<()>,
    traces: Vec<Translation>,
    by_start: FxHashMap<u64, TraceId>,
    by_block: Multimap<BlockId, TraceId>,
    /// By their targets: the trace that each is in, its place, and where it leads when unlinked.
    links: Multimap<u64, (TraceId, u64, u64)>,
    pub jump_table: JumpTable,
    /// By the address of the instruction.
    pub quirks: FxHashMap<u64, Quirks>,
}

impl Translations {
    pub fn new(blocks: &BlockCache) -> Self {
        Translations {
            owner: Rc::downgrade(&blocks.identity),
            traces: Vec::new(),
            by_start: FxHashMap::default(),
            by_block: Multimap::new(),
            links: Multimap::new(),
            jump_table: JumpTable::new(),
            quirks: FxHashMap::default(),
        }
    }

    pub fn belongs_to(&self, blocks: &BlockCache) -> bool {
        self.owner.as_ptr() == Rc::as_ptr(&blocks.identity)
    }

    pub fn has_owner(&self) -> bool {
        self.owner.strong_count() > 0
    }

    pub fn next_id(&self) -> TraceId {
        TraceId(self.traces.len() as u32)
    }

    fn at(&self, address: u64) -> Option<&Translation> {
        Some(&self.traces[self.by_start.get(&address)?.0 as usize])
    }

    /// The code of the trace that starts at `address`. From now on computed jumps find it too.
    #[inline]
    pub fn code_at(&mut self, address: u64) -> Option<u64> {
        self.jump_table.get(address).or_else(|| {
            let code = self.at(address)?.code;
            self.jump_table.insert(address, code);
            Some(code)
        })
    }

    pub fn length_at(&self, address: u64) -> usize {
        self.at(address).map_or(0, |trace| trace.length.into())
    }

    pub fn traces_through(&self, block: BlockId) -> impl Iterator<Item = TraceId> {
        self.by_block.get(block).filter(|id| self.traces[id.0 as usize].is_alive)
    }

    /// Enters a new trace. Calls `link` with the place of each link that changes, and the code that it is to lead to.
    pub fn add(&mut self, trace: &Trace, code: u64, links: &[Link], mut link: impl FnMut(u64, u64)) {
        let id = self.next_id();
        let start = trace.instructions[0].instruction.address();
        self.traces.push(Translation {
            head: trace.blocks[0],
            code,
            length: trace.instructions.len() as u16,
            is_alive: true,
        });
        self.by_start.insert(start, id);
        for (index, &block) in trace.blocks.iter().enumerate() {
            if !trace.blocks[..index].contains(&block) {
                self.by_block.retain(block, |id| self.traces[id.0 as usize].is_alive);
                self.by_block.insert(block, id);
            }
        }
        self.links.retain(start, |(id, ..)| self.traces[id.0 as usize].is_alive);
        self.links.get(start).for_each(|(_, place, _)| link(place, code));
        for &Link { target, place, unlinked } in links {
            self.links.insert(target, (id, place, unlinked));
            if let Some(successor) = self.at(target) {
                link(place, successor.code);
            }
        }
    }
}

impl Context {
    /// Makes a trace unreachable. If one is running, it must return to the runtime next, since its stack may lead there.
    pub(super) fn withdraw(&mut self, id: TraceId) {
        let translations = &mut self.jit.translations;
        let trace = &mut translations.traces[id.0 as usize];
        if !std::mem::take(&mut trace.is_alive) {
            return;
        }
        let head = &self.interpreter.blocks[trace.head];
        head.divert(false);
        translations.by_start.remove(&head.start());
        translations.jump_table.remove(head.start());
        let arena = &self.jit.translator.as_ref().expect("it made the trace").arena;
        for (_, place, unlinked) in translations.links.get(head.start()) {
            arena.write(place, Host::link(place, unlinked).as_ref());
        }
    }
}
