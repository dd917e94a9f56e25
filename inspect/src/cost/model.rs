//! Turns what the processor reports into counts.
//!
//! The instructions between two branches are fetched together, when the second has run. So the counts do not depend on
//! which tier ran them, or on where the run was paused.

use std::ops::Range;

use mini64_cpu::{BranchKind, Events, Observer, Turn, TurnKind};
use rustc_hash::FxHashMap;

use super::counts::{Counter, Counts};
use super::data::{DataPass, Finding};
use super::hardware::{Hardware, LINE_SIZE, Side, lines};
use super::predictor::Predictor;
use super::tree::{Cursor, OTHER_PROCESSES, ROOT, Tree};
use crate::Program;

pub struct Model {
    pub program: Program,
    pub tree: Tree,
    pub hardware: Box<Hardware>,
    predictor: Box<Predictor>,
    data: DataPass,
    followed: i32,
    thread: i32,
    cursor: Cursor,
    /// The other threads' places.
    parked: FxHashMap<i32, Cursor>,
    /// Where the instructions that have not been fetched yet start.
    start: u64,
    /// Where the processor has stopped.
    stopped: Option<u64>,
    /// How many lines of code have been fetched.
    fetches: u64,
    /// How far the current function has been charged: in instructions, and in the batch's accesses and findings.
    countdown: u32,
    accesses: usize,
    findings: usize,
}

impl Model {
    pub fn new(program: Program, followed: i32) -> Model {
        Model {
            program,
            tree: Tree::new(),
            hardware: Hardware::new(),
            predictor: Box::new(Predictor::new()),
            data: DataPass::new(),
            followed,
            thread: followed,
            cursor: Cursor::default(),
            parked: FxHashMap::default(),
            start: 0,
            stopped: None,
            fetches: 0,
            countdown: 0,
            accesses: 0,
            findings: 0,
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
        let has_lost_code = self.data.set_tables(tables.collect());
        self.tree.detach(has_lost_code);
    }

    /// The current function's.
    #[inline(always)]
    pub fn counts(&mut self) -> &mut Counts {
        &mut self.tree.nodes[self.cursor.node as usize].counts
    }

    /// Fetches the instructions up to the last stop, when the thread does not go on from there.
    pub fn settle(&mut self) -> Option<u64> {
        let end = self.stopped.take()?;
        self.fetch(self.start..end, 0);
        self.tree.cover(self.cursor.node, self.start..end);
        Some(end)
    }

    /// `accesses` of the batch come first, since they share the second level.
    #[inline(never)]
    fn fetch(&mut self, bytes: Range<u64>, accesses: usize) {
        self.take_findings(accesses);
        for line in lines(bytes) {
            self.fetches += 1;
            if self.hardware.first_levels[Side::Code as usize].misses(line, self.fetches) {
                self.hardware.miss(Side::Code, line, &mut self.tree.nodes[self.cursor.node as usize].counts);
            }
        }
    }

    #[inline(always)]
    fn take_findings(&mut self, accesses: usize) {
        while let Some(&(_, finding)) = self.data.findings.get(self.findings).filter(|(index, _)| *index < accesses) {
            let counts = &mut self.tree.nodes[self.cursor.node as usize].counts;
            match finding {
                Finding::MissedLine(line) => self.hardware.miss(Side::Data, line, counts),
                Finding::TableLoad => counts[Counter::GotLoads] += 1,
            }
            self.findings += 1;
        }
    }

    /// Charges the current function with the instructions and accesses up to here.
    #[inline(always)]
    fn charge(&mut self, countdown: u32, accesses: usize) {
        self.take_findings(accesses);
        let instructions = std::mem::replace(&mut self.countdown, countdown).wrapping_sub(countdown);
        let earlier = std::mem::replace(&mut self.accesses, accesses);
        let stores = u64::from(self.data.stores[accesses] - self.data.stores[earlier]);
        let counts = self.counts();
        counts[Counter::Instructions] += u64::from(instructions);
        counts[Counter::Stores] += stores;
        counts[Counter::Loads] += (accesses - earlier) as u64 - stores;
    }

    /// Follows the thread while it stays in its function. Returns the turn that ends that, which has been fetched if it is a
    /// branch. This is where the time goes, so the usual case has no jump that the host could mispredict.
    #[inline(always)]
    fn follow<'a>(&mut self, events: &Events, turns: &mut std::slice::Iter<'a, Turn>) -> Option<&'a Turn> {
        let (node, mut start) = (self.cursor.node, self.start);
        let function = if node == OTHER_PROCESSES { 0..u64::MAX } else { self.tree.nodes[node as usize].range.clone() };
        let (mut taken, mut wrong) = (0, 0);
        let last = turns.find(|turn| {
            let (TurnKind::Branch(kind), end) = (turn.kind(), turn.end()) else { return true };
            let (cache, first, last) =
                (&mut self.hardware.first_levels[Side::Code as usize], start / LINE_SIZE, (end - 1) / LINE_SIZE);
            self.fetches += 1;
            let now = self.fetches;
            let is_short = last.wrapping_sub(first) < 2;
            if !(is_short && cache.hits_quickly(first, now) && cache.hits_quickly(last, now)) {
                self.fetch(start..end, events.accesses_until(turn));
            }
            self.tree.cover(node, std::mem::replace(&mut start, turn.target)..end);
            let (is_conditional, has_jumped) = (kind == BranchKind::Conditional, turn.target != end);
            taken += u64::from(has_jumped | !is_conditional);
            wrong += u64::from(self.predictor.misses_direction(is_conditional, end, has_jumped));
            !((is_conditional | (kind == BranchKind::Jump)) & function.contains(&turn.target))
        });
        self.start = start;
        self.counts()[Counter::TakenBranches] += taken;
        self.counts()[Counter::Mispredictions] += wrong;
        last
    }

    #[inline(always)]
    fn branch(&mut self, kind: BranchKind, end: u64, target: u64) {
        let (tree, cursor) = (&mut self.tree, &mut self.cursor);
        let (node, is_followed) = (cursor.node as usize, cursor.node != OTHER_PROCESSES);
        let is_wrong = match kind {
            BranchKind::Conditional | BranchKind::Jump | BranchKind::Call => false,
            BranchKind::IndirectJump | BranchKind::IndirectCall => self.predictor.misses_target(end, target),
            BranchKind::Return => is_followed && !tree.leave(cursor, target),
        };
        tree.nodes[node].counts[Counter::Mispredictions] += u64::from(is_wrong);
        if matches!(kind, BranchKind::Call | BranchKind::IndirectCall) && is_followed {
            tree.call(cursor, end, target, &self.program);
        } else if !tree.nodes[cursor.node as usize].range.contains(&target) && is_followed {
            tree.jump(cursor, target, &self.program);
        }
    }

    #[inline(never)]
    fn resume(&mut self, address: u64) {
        if self.stopped.take_if(|stop| *stop == address).is_some() {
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
        self.data.run(events.accesses, &mut self.hardware.first_levels[Side::Data as usize]);
        (self.accesses, self.findings) = (0, 0);
        let mut turns = events.turns.iter();
        while let Some(turn) = self.follow(&events, &mut turns) {
            if turn.kind() == TurnKind::Start {
                self.countdown = turn.countdown;
            }
            self.charge(turn.countdown, events.accesses_until(turn));
            match turn.kind() {
                TurnKind::Branch(kind) => self.branch(kind, turn.end(), turn.target),
                TurnKind::Start => self.resume(turn.target),
                TurnKind::Stop => self.stopped = Some(turn.target),
            }
        }
        self.charge(events.turns.last().map_or(self.countdown, |last| last.countdown), events.accesses.len());
    }
}
