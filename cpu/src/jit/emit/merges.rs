//! Joining paths. The code after a merge is emitted first, and only then does each edge into it learn what to provide:
//! which registers as values, which conditions, whether the flags must be stored, and whether the stack be checked.

use cranelift_codegen::ir::{Block, Type, Value};

use super::Emitter;
use super::state::{Cell, Demand, Path};
use crate::jit::region::RegisterSet;

/// Passing more integers than a host has spare registers only makes it spill them.
const MAX_INTEGERS_PASSED: usize = 8;
const MAX_INTEGERS_CARRIED: u32 = 6;

/// A node as the place where paths merge.
#[derive(Default)]
pub struct Head {
    block: Option<Block>,
    is_open: bool,
    /// The sum of the edges' weights.
    weight: f32,
    /// What the hottest edge before it was opened brings, which then has nothing to change.
    hottest: Arrival,
    /// The registers that are passed without being stored.
    carried: RegisterSet,
    demands: Vec<(Demand, Value)>,
    pub needs_stored_flags: bool,
    pub needs_checked_stack: bool,
}

#[derive(Clone, Copy, Default)]
struct Arrival {
    weight: f32,
    unpaid: i64,
    stack_depth: i64,
    dirty: RegisterSet,
}

/// An unfinished block that will jump to a merge.
pub struct Edge<'a> {
    block: Block,
    path: Path<'a>,
    head: usize,
    /// Whether it may close a loop.
    is_backward: bool,
    arguments: Vec<Value>,
    has_stored_flags: bool,
    has_checked_stack: bool,
}

impl<'a> Emitter<'a> {
    /// Ends the path at a merge.
    pub fn merge_into(&mut self, node: usize) {
        let (stack_depth, dirty) = (self.stack_depth().unwrap_or(0), self.dirty_registers());
        let head = &mut self.heads[node];
        if !head.is_open && (head.block.is_none() || self.weight > head.hottest.weight) {
            head.hottest = Arrival { weight: self.weight, unpaid: self.path.unpaid, stack_depth, dirty };
        }
        head.weight += self.weight;
        head.block.get_or_insert_with(|| self.ir.new_block());
        self.edges.push(Edge {
            block: self.ir.block.get(),
            path: std::mem::take(&mut self.path),
            head: node,
            is_backward: head.is_open,
            arguments: Vec::new(),
            has_stored_flags: false,
            has_checked_stack: false,
        });
    }

    /// Starts a path at a merge, unless no edge leads there.
    pub fn open_merge(&mut self, index: usize) -> bool {
        let (head, node) = (&mut self.heads[index], &self.region.nodes[index]);
        let Some(block) = head.block.filter(|_| !head.is_open) else { return false };
        head.is_open = true;
        self.weight = if node.starts_loop { node.weight } else { head.weight };
        if self.weight < node.weight * super::COLD_SHARE {
            self.ir.function.borrow_mut().layout.set_cold(block);
        }
        let candidates = self.region.overwritten(index, 0) & if node.starts_loop { !0 } else { head.hottest.dirty };
        let general = RegisterSet::from(u16::MAX);
        head.carried =
            candidates & if (candidates & general).count_ones() <= MAX_INTEGERS_CARRIED { !0 } else { !general };
        let (Arrival { unpaid, stack_depth, .. }, carried) = (head.hottest, head.carried);
        self.path = Path::starting(Some(index), node.start.frame, unpaid, stack_depth);
        self.ir.block.set(block);
        self.ir.sums.borrow_mut().clear();
        Cell::all_in(carried).for_each(|cell| self.take_unstored(cell));
        true
    }

    pub fn is_worth_passing(&self, head: usize, cell: Cell) -> bool {
        let demands = &self.heads[head].demands;
        let integers = demands.iter().filter(|(demand, _)| matches!(demand, Demand::Cell(Cell::Register(_)))).count();
        let has_room = !matches!(cell, Cell::Register(_)) || integers < MAX_INTEGERS_PASSED;
        let is_passed = demands.iter().any(|(demand, _)| *demand == Demand::Cell(cell));
        let is_required = cell == Cell::Target || self.heads[head].carried & cell.bit() != 0;
        is_required || self.path.share >= 0.5 && (is_passed || has_room)
    }

    /// A value that every edge into the merge will provide.
    pub fn demand(&mut self, head: usize, demand: Demand, kind: Type) -> Value {
        let Head { block: Some(block), demands, .. } = &mut self.heads[head] else {
            unreachable!("paths start at open merges")
        };
        demands.iter().find(|(known, _)| *known == demand).map(|&(_, value)| value).unwrap_or_else(|| {
            demands.push((demand, self.ir.parameter(*block, kind)));
            demands[demands.len() - 1].1
        })
    }

    pub fn finish_edges(&mut self) {
        let mut edges = std::mem::take(&mut self.edges);
        for edge in &mut edges {
            self.along(edge, |emitter, edge| {
                let Head { hottest, carried, .. } = emitter.heads[edge.head];
                emitter.pay(hottest.unpaid);
                if edge.is_backward {
                    emitter.check_budget(edge.head);
                }
                emitter.write_back_except(carried);
            });
        }
        // Providing something may in turn demand something of the merge where the edge's path began.
        let is_wanting = |emitter: &Self, edge: &Edge| {
            let head = &emitter.heads[edge.head];
            edge.arguments.len() < head.demands.len()
                || head.needs_stored_flags && !edge.has_stored_flags
                || head.needs_checked_stack && !edge.has_checked_stack
        };
        while edges.iter().any(|edge| is_wanting(self, edge)) {
            edges.iter_mut().rev().for_each(|edge| self.along(edge, Self::provide));
        }
        for edge in edges {
            self.ir.block.set(edge.block);
            self.ir.jump(self.heads[edge.head].block.unwrap_or(edge.block), &edge.arguments);
        }
    }

    /// Adds to the end of an edge.
    fn along(&mut self, edge: &mut Edge<'a>, extend: impl FnOnce(&mut Self, &mut Edge<'a>)) {
        self.ir.sums.borrow_mut().clear();
        self.ir.block.set(edge.block);
        (self.address, self.overwritten) = (self.region.nodes[edge.head].address(), !0);
        std::mem::swap(&mut self.path, &mut edge.path);
        extend(self, edge);
        std::mem::swap(&mut self.path, &mut edge.path);
        edge.block = self.ir.block.get();
    }

    fn provide(&mut self, edge: &mut Edge<'a>) {
        if self.heads[edge.head].needs_checked_stack && !std::mem::replace(&mut edge.has_checked_stack, true) {
            self.provide_stack(self.heads[edge.head].hottest.stack_depth);
        }
        let share = std::mem::replace(&mut self.path.share, 0.0);
        while let Some(&(demand, _)) = self.heads[edge.head].demands.get(edge.arguments.len()) {
            edge.arguments.push(match demand {
                Demand::Cell(cell) => self.argument(cell),
                Demand::Condition(condition) => self.evaluate(condition).value(),
            });
        }
        self.path.share = share;
        if self.heads[edge.head].needs_stored_flags && !std::mem::replace(&mut edge.has_stored_flags, true) {
            self.store_flags();
        }
    }
}
