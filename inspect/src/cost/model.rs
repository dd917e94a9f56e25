//! Turns what the processor reports into counts.
//!
//! The instructions between two branches are fetched together, when the second has run. So the counts do not depend on
//! which tier ran them, or on where the run was paused.

use std::ops::Range;

use mini64_cpu::{Branch, BranchKind, Event, Events, Observer};
use rustc_hash::FxHashMap;

use super::counts::Counter;
use super::hardware::Hardware;
use super::predictor::Predictor;
use super::tree::{Cursor, OTHER_PROCESSES, ROOT, Tree};
use crate::Program;

pub struct Model {
    pub program: Program,
    pub tree: Tree,
    pub hardware: Box<Hardware>,
    predictor: Box<Predictor>,
    /// Each module's global offset table.
    tables: Vec<Range<u64>>,
    /// Whether a table may lie in a page, by the low bits of its number.
    may_hold_table: Box<[bool; 4096]>,
    followed: i32,
    thread: i32,
    cursor: Cursor,
    /// The other threads' places.
    parked: FxHashMap<i32, Cursor>,
    /// Where the instructions that have not been charged yet start, and how many ran before them.
    start: u64,
    clock: u64,
    /// Where the processor has stopped, and when.
    stopped: Option<(u64, u64)>,
}

impl Model {
    pub fn new(program: Program, followed: i32) -> Model {
        Model {
            program,
            tree: Tree::new(),
            hardware: Hardware::new(),
            predictor: Box::new(Predictor::new()),
            tables: Vec::new(),
            may_hold_table: Box::new([false; 4096]),
            followed,
            thread: followed,
            cursor: Cursor::default(),
            parked: FxHashMap::default(),
            start: 0,
            clock: 0,
            stopped: None,
        }
    }

    /// Must follow each change to the program's modules.
    pub fn find_tables(&mut self) {
        let sections = self
            .program
            .modules()
            .iter()
            .flat_map(|module| module.file.sections.iter().map(move |section| (module, section)));
        let tables = sections
            .filter(|(_, section)| section.name.starts_with(".got"))
            .map(|(module, section)| module.loaded_range(&section.range));
        let old = std::mem::replace(&mut self.tables, tables.collect());
        self.tree.detach(old.iter().any(|table| !self.tables.contains(table)));
        let pages = self.tables.iter().flat_map(|table| (table.start >> 12..=table.end >> 12).take(4096));
        pages.for_each(|page| self.may_hold_table[page as usize % 4096] = true);
    }

    pub fn count_system_call(&mut self) {
        self.tree.nodes[self.cursor.node as usize].counts[Counter::SystemCalls] += 1;
    }

    /// Charges the instructions up to the last stop, when the thread does not go on from there.
    pub fn settle(&mut self) -> Option<u64> {
        let (end, clock) = self.stopped.take()?;
        self.charge(end, clock);
        Some(end)
    }

    #[inline(always)]
    fn charge(&mut self, end: u64, clock: u64) {
        let node = &mut self.tree.nodes[self.cursor.node as usize];
        node.counts[Counter::Instructions] += clock - std::mem::replace(&mut self.clock, clock);
        if self.start < end {
            self.hardware.fetch(self.start..end, &mut node.counts);
        }
        if node.range.contains(&self.start) {
            let reach = &mut self.tree.functions.reach[node.first_byte + (self.start - node.range.start) as usize];
            *reach = end.saturating_sub(self.start).max((*reach).into()) as u32;
        }
    }

    #[inline(always)]
    fn access(&mut self, address: u64, size: u64, is_store: bool) {
        let counts = &mut self.tree.nodes[self.cursor.node as usize].counts;
        counts[if is_store { Counter::Stores } else { Counter::Loads }] += 1;
        self.hardware.access(address..address + size, counts);
        if self.may_hold_table[(address >> 12) as usize % 4096] && !is_store {
            counts[Counter::GotLoads] += u64::from(self.tables.iter().any(|table| table.contains(&address)));
        }
    }

    #[inline(always)]
    fn branch(&mut self, Branch { kind, end, target, clock }: Branch) {
        self.charge(end, clock);
        self.start = target;
        let (tree, cursor) = (&mut self.tree, &mut self.cursor);
        let (node, is_taken) = (cursor.node as usize, kind != BranchKind::Conditional || target != end);
        let is_followed = cursor.node != OTHER_PROCESSES;
        let is_wrong = match kind {
            BranchKind::Conditional => self.predictor.misses_direction(end, is_taken),
            BranchKind::Jump | BranchKind::Call => false,
            BranchKind::IndirectJump | BranchKind::IndirectCall => self.predictor.misses_target(end, target),
            BranchKind::Return => is_followed && !tree.leave(cursor, target),
        };
        tree.nodes[node].counts[Counter::TakenBranches] += u64::from(is_taken);
        tree.nodes[node].counts[Counter::Mispredictions] += u64::from(is_wrong);
        if matches!(kind, BranchKind::Call | BranchKind::IndirectCall) && is_followed {
            tree.call(cursor, end, target, &self.program);
        } else if !tree.nodes[cursor.node as usize].range.contains(&target) && is_followed {
            tree.jump(cursor, target, &self.program);
        }
    }

    #[inline(never)]
    fn resume(&mut self, address: u64) {
        if self.stopped.take_if(|(stop, _)| *stop == address).is_some() {
            return;
        }
        let (interrupted, node) = (self.settle(), self.cursor.node);
        self.start = address;
        // A signal's handler is like a call, and the system call that ends it like a return.
        match interrupted {
            _ if node == OTHER_PROCESSES || self.tree.leave(&mut self.cursor, address) => {}
            Some(end) if node != ROOT => self.tree.call(&mut self.cursor, end, address, &self.program),
            _ if self.tree.nodes[node as usize].range.contains(&address) => {}
            _ => self.tree.jump(&mut self.cursor, address, &self.program),
        }
    }
}

impl Observer for Model {
    fn switch_to(&mut self, process: i32, thread: i32) {
        if thread != self.thread {
            self.settle();
            let mut cursor = self.parked.remove(&thread).unwrap_or_default();
            cursor.node = if process == self.followed { cursor.node } else { OTHER_PROCESSES };
            let old = std::mem::replace(&mut self.cursor, cursor);
            self.parked.extend(
                Some((std::mem::replace(&mut self.thread, thread), old)).filter(|(_, old)| old.node != OTHER_PROCESSES),
            );
        }
    }

    fn observe(&mut self, events: Events) {
        for event in events {
            match event {
                Event::Access { address, size, is_store } => self.access(address, size, is_store),
                Event::Branch(branch) => self.branch(branch),
                Event::Start { address } => self.resume(address),
                Event::Stop { address, clock } => self.stopped = Some((address, clock)),
            }
        }
    }
}
