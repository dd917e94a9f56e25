//! Turns what the processor reports into counts.
//!
//! The instructions between two branches are fetched together, when the second has run. So the counts do not depend on
//! which tier ran them, or on where the run was paused.

use std::ops::Range;

use mini64_cpu::{BranchKind, Turn, TurnKind};
use rustc_hash::FxHashMap;

use super::counts::{Counter, Counts};
use super::coverage::Coverage;
use super::data::Finding;
use super::hardware::{Hardware, LINE_SIZE, Side, lines};
use super::predictor::{Predictor, TAKEN, Tally, WRONG};
use super::relay::{Batch, Step};
use super::tree::{Ask, Cursor, OTHER_PROCESSES, ROOT, Tree};

pub struct Model {
    pub tree: Tree,
    pub hardware: Hardware,
    pub coverage: Coverage,
    predictor: Predictor,
    thread: i32,
    cursor: Cursor,
    /// The other threads' places.
    parked: FxHashMap<i32, Cursor>,
    /// Where the instructions that have not been fetched yet start.
    start: u64,
    /// Where the processor has stopped.
    stopped: Option<u64>,
    /// The time, for the cache of code.
    now: u64,
    /// How far the current function has been charged with instructions.
    countdown: u32,
}

/// What the accesses of one step did that has not been charged yet.
#[derive(Default)]
struct Accesses<'a> {
    origin: u32,
    charged: usize,
    stores: &'a [u16],
    findings: &'a [(usize, Finding)],
}

impl Model {
    pub fn new(thread: i32, outsiders: [u32; 2], ask: Ask) -> Model {
        Model {
            tree: Tree::new(outsiders, ask),
            hardware: Hardware::new(),
            coverage: Coverage::new(),
            predictor: Predictor::new(),
            thread,
            cursor: Cursor::default(),
            parked: FxHashMap::default(),
            start: 0,
            stopped: None,
            now: 0,
            countdown: 0,
        }
    }

    pub fn take(&mut self, batch: &Batch) {
        fn first<'a, T>(list: &mut &'a [T], count: usize) -> &'a [T] {
            list.split_off(..count).unwrap_or_default()
        }
        let (mut all_turns, mut all_stores, mut all_findings) = (&*batch.turns, &*batch.stores, &*batch.findings);
        for step in &batch.steps {
            match *step {
                Step::Ran { origin, turns, stores, findings } => {
                    let (stores, findings) = (first(&mut all_stores, stores), first(&mut all_findings, findings));
                    self.run(first(&mut all_turns, turns), &mut Accesses { origin, charged: 0, stores, findings });
                }
                Step::Switched { thread, is_followed } => self.switch_to(thread, is_followed),
                Step::CalledSystem => self.counts()[Counter::SystemCalls] += 1,
                Step::Unmapped(ref gaps) => self.hardware.forget(gaps),
                Step::Loaded => self.tree.detach(),
            }
        }
    }

    /// The current function's.
    #[inline(always)]
    fn counts(&mut self) -> &mut Counts {
        &mut self.tree.nodes[self.cursor.node as usize].counts
    }

    /// This is where the time goes.
    #[inline(never)]
    fn run(&mut self, turns: &[Turn], accesses: &mut Accesses) {
        let (mut start, mut now, mut history, mut tally) = (self.start, self.now, self.predictor.history, 0);
        let mut function = self.function();
        for turn in turns {
            let (end, target) = (turn.end(), turn.target);
            let mut fetch = |model: &mut Model| {
                now += 1;
                if !model.fetches_quickly(start..end, now) {
                    now = model.fetch(start..end, true, now, turn.accesses_before(accesses.origin), accesses);
                }
                start = target;
            };
            let kind = if turn.is_conditional() {
                fetch(self);
                tally += self.predictor.learn_direction(&mut history, end, target != end);
                BranchKind::Jump
            } else if let TurnKind::Branch(kind) = turn.kind() {
                fetch(self);
                let is_indirect = matches!(kind, BranchKind::IndirectJump | BranchKind::IndirectCall);
                tally += TAKEN + WRONG * Tally::from(is_indirect && self.predictor.misses_target(end, target));
                kind
            } else {
                (self.start, self.now) = (start, now);
                self.pause_or_resume(turn, std::mem::take(&mut tally), accesses);
                (start, now, function) = (self.start, self.now, self.function());
                continue;
            };
            if matches!(kind, BranchKind::Jump | BranchKind::IndirectJump)
                && target.wrapping_sub(function.0) < function.1
            {
                continue;
            }
            self.charge(turn.countdown, turn.accesses_before(accesses.origin), std::mem::take(&mut tally), accesses);
            self.change_function(kind, end, target);
            function = self.function();
        }
        (self.start, self.now, self.predictor.history) = (start, now, history);
        self.charge(
            turns.last().map_or(self.countdown, |last| last.countdown),
            accesses.stores.len() - 1,
            tally,
            accesses,
        );
    }

    /// The start and the size of the current one.
    #[inline(always)]
    fn function(&self) -> (u64, u64) {
        let range = &self.tree.nodes[self.cursor.node as usize].range;
        (range.start, range.end - range.start)
    }

    /// Serves for one or two lines that are at hand, and have run before.
    #[inline(always)]
    fn fetches_quickly(&mut self, Range { start, end }: Range<u64>, now: u64) -> bool {
        (end - 1).wrapping_sub(start / LINE_SIZE * LINE_SIZE) < 2 * LINE_SIZE
            && self.coverage.is_complete_from(start)
            && self.hardware.code.hits_quickly(start, start, now)
            && self.hardware.code.hits_quickly(end - 1, end - 1, now)
    }

    #[cold]
    #[inline(never)]
    fn pause_or_resume(&mut self, turn: &Turn, tally: Tally, accesses: &mut Accesses) {
        let is_start = turn.kind() == TurnKind::Start;
        self.countdown = if is_start { turn.countdown } else { self.countdown };
        self.charge(turn.countdown, turn.accesses_before(accesses.origin), tally, accesses);
        if is_start { self.resume(turn.target) } else { self.stopped = Some(turn.target) }
    }

    /// The step's first `earlier` accesses come first, since they share the second level. Returns the time afterwards.
    #[cold]
    #[inline(never)]
    fn fetch(
        &mut self,
        bytes: Range<u64>,
        ends_with_branch: bool,
        mut now: u64,
        earlier: usize,
        accesses: &mut Accesses,
    ) -> u64 {
        self.take_findings(earlier, accesses);
        for line in lines(bytes.clone()) {
            now += 1;
            if self.hardware.code.misses(line, now) {
                self.hardware.miss(Side::Code, line, &mut self.tree.nodes[self.cursor.node as usize].counts);
            }
        }
        if self.cursor.node != OTHER_PROCESSES && !self.coverage.is_complete_from(bytes.start) {
            self.coverage.add(bytes, ends_with_branch);
        }
        now
    }

    /// Fetches the instructions up to the last stop, when the thread does not go on from there.
    pub fn settle(&mut self) -> Option<u64> {
        let end = self.stopped.take()?;
        self.now = self.fetch(self.start..end, false, self.now, 0, &mut Accesses::default());
        Some(end)
    }

    #[inline(always)]
    fn take_findings(&mut self, until: usize, accesses: &mut Accesses) {
        if accesses.findings.first().is_some_and(|(index, _)| *index < until) {
            self.charge_findings(until, accesses);
        }
    }

    #[inline(never)]
    fn charge_findings(&mut self, until: usize, accesses: &mut Accesses) {
        let counts = &mut self.tree.nodes[self.cursor.node as usize].counts;
        while let Some(((_, finding), rest)) = accesses.findings.split_first().filter(|((index, _), _)| *index < until)
        {
            match *finding {
                Finding::MissedLine(line) => self.hardware.miss(Side::Data, line, counts),
                Finding::TableLoad => counts[Counter::GotLoads] += 1,
            }
            accesses.findings = rest;
        }
    }

    /// Charges the current function with the instructions, accesses and branches up to here.
    #[inline(always)]
    fn charge(&mut self, countdown: u32, until: usize, tally: Tally, accesses: &mut Accesses) {
        self.take_findings(until, accesses);
        let instructions = std::mem::replace(&mut self.countdown, countdown).wrapping_sub(countdown);
        let earlier = std::mem::replace(&mut accesses.charged, until);
        let stores = u64::from(accesses.stores[until] - accesses.stores[earlier]);
        let counts = self.counts();
        counts[Counter::Instructions] += u64::from(instructions);
        counts[Counter::TakenBranches] += u64::from(tally % WRONG);
        counts[Counter::Mispredictions] += u64::from(tally / WRONG);
        counts[Counter::Stores] += stores;
        counts[Counter::Loads] += (until - earlier) as u64 - stores;
    }

    #[inline(always)]
    fn change_function(&mut self, kind: BranchKind, end: u64, target: u64) {
        let (tree, cursor) = (&mut self.tree, &mut self.cursor);
        match kind {
            _ if cursor.node == OTHER_PROCESSES => return,
            BranchKind::Call | BranchKind::IndirectCall => return tree.call(cursor, end, target),
            BranchKind::Return if !tree.leave(cursor, target) => {
                tree.nodes[cursor.node as usize].counts[Counter::Mispredictions] += 1;
            }
            _ => {}
        }
        if !tree.nodes[cursor.node as usize].range.contains(&target) {
            tree.jump(cursor, target);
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
            Some(end) if node != ROOT => self.tree.call(&mut self.cursor, end, address),
            _ if self.tree.nodes[node as usize].range.contains(&address) => {}
            _ => self.tree.jump(&mut self.cursor, address),
        }
    }

    fn switch_to(&mut self, thread: i32, is_followed: bool) {
        self.settle();
        let mut cursor = self.parked.remove(&thread).unwrap_or_default();
        cursor.node = if is_followed { cursor.node } else { OTHER_PROCESSES };
        let old = (std::mem::replace(&mut self.thread, thread), std::mem::replace(&mut self.cursor, cursor));
        self.parked.extend(Some(old).filter(|(_, cursor)| cursor.node != OTHER_PROCESSES));
    }
}
