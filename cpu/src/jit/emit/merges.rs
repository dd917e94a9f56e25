//! Joining paths. The code after a merge is emitted first, and only then does each edge into it learn what to provide:
//! which registers as values, which conditions, whether the flags must be stored, and which checks must have been made.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Block, Type, Value};

use super::Emitter;
use super::pointers::Pointer;
use super::state::{Demand, Path};
use crate::jit::cell::{Cell, RegisterSet};

/// Passing more integers than a host has spare registers only makes it spill them.
const MAX_INTEGERS_PASSED: usize = 8;
const MAX_INTEGERS_CARRIED: u32 = 6;

/// A check is made before a merge if the code after it is this likely to need it.
const LEAST_SHARE_HOISTED: f32 = 0.3;

/// A node as the place where paths merge.
#[derive(Default)]
pub struct Head {
    block: Option<Block>,
    is_open: bool,
    /// The sum of the edges' weights.
    weight: f32,
    /// What the hottest edge before it was opened brings, which then has nothing to change.
    hottest: Arrival,
    /// The greatest [`Path::unchecked`] among those edges.
    unchecked: usize,
    /// The registers that are passed without being stored.
    carried: RegisterSet,
    demands: Vec<(Demand, Value)>,
    pub needs: Needs,
    /// The checks that most edges bring along, and those of them that the code after it has used.
    pub pointers: Vec<Pointer>,
    pub relied_on: Vec<Pointer>,
    /// The indices of the edges that came before it was opened.
    edges: Vec<usize>,
}

bitflags::bitflags! {
    /// What the code after a merge takes for granted.
    #[derive(Clone, Copy, Default)]
    pub struct Needs: u8 {
        const STORED_FLAGS = 1;
        const CHECKED_STACK = 2;
        const PLAIN_MODE = 4;
    }
}

#[derive(Clone, Copy, Default)]
struct Arrival {
    weight: f32,
    /// The offset of the budget's term.
    unpaid: u64,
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
    /// The budget, and then one for each demand.
    arguments: Vec<Value>,
    has_met: Needs,
    pointers_provided: usize,
    weight: f32,
    context: Option<Value>,
}

impl<'a> Emitter<'a> {
    /// Ends the path at a merge.
    pub fn merge_into(&mut self, node: usize) {
        let (stack_depth, dirty) = (self.stack_depth().unwrap_or(0), self.dirty_registers());
        let head = &mut self.heads[node];
        if !head.is_open && (head.block.is_none() || self.weight > head.hottest.weight) {
            head.hottest =
                Arrival { weight: self.weight, unpaid: self.path.budget.bits.term.offset, stack_depth, dirty };
        }
        head.weight += self.weight;
        head.edges.push(self.edges.len());
        head.unchecked = head.unchecked.max(self.path.unchecked);
        let blank = self.path.blank();
        head.block.get_or_insert_with(|| self.ir.new_block());
        self.edges.push(Edge {
            block: self.ir.block.get(),
            path: std::mem::replace(&mut self.path, blank),
            head: node,
            is_backward: head.is_open,
            arguments: Vec::new(),
            has_met: Needs::empty(),
            pointers_provided: 0,
            weight: self.weight,
            context: self.ir.context_at_hand(),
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
        let written_round = node.starts_loop.then(|| self.region.written_round(index)).flatten();
        let candidates = self.region.overwritten(index, 0) & written_round.map_or(head.hottest.dirty, |_| !0);
        let general = RegisterSet::from(u16::MAX);
        head.carried =
            candidates & if (candidates & general).count_ones() <= MAX_INTEGERS_CARRIED { !0 } else { !general };
        let (Arrival { unpaid, stack_depth, .. }, carried) = (head.hottest, head.carried);
        let budget = self.ir.int(self.ir.parameter(block, I64)) + unpaid;
        self.path = Path::at_merge(index, node.start.frame, budget, stack_depth);
        self.path.unchecked = head.unchecked;
        let paths = Vec::from_iter(head.edges.iter().map(|&edge| (&self.edges[edge].path, self.edges[edge].weight)));
        // The edges that close a loop are not known yet, so only what it will probably leave alone is worth keeping.
        let changing = if node.starts_loop { written_round.unwrap_or(!0) } else { 0 };
        self.heads[index].pointers = self.common_pointers(&paths, changing);
        self.ir.block.set(block);
        self.ir.sums.borrow_mut().clear();
        Cell::all_in(carried).for_each(|cell| self.take_unstored(cell));
        true
    }

    /// Leaves a check to the edges into the merge where the path began, if that is likely to pay. Returns whether it did.
    pub fn leave_to_edges(&mut self, check: Needs) -> bool {
        let Some(head) = self.path.head.map(|head| &mut self.heads[head]) else { return false };
        head.needs.set(check, head.needs.contains(check) || self.path.share >= LEAST_SHARE_HOISTED);
        head.needs.contains(check)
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
                let budget = (emitter.path.budget - hottest.unpaid).value();
                emitter.path.budget = emitter.ir.int(budget) + hottest.unpaid;
                edge.arguments.push(budget);
                if edge.is_backward {
                    emitter.check_budget(edge.head);
                }
                emitter.write_back_except(carried);
            });
        }
        // Providing something may in turn demand something of the merge where the edge's path began.
        let is_wanting = |emitter: &Self, edge: &Edge| {
            let head = &emitter.heads[edge.head];
            edge.arguments.len() <= head.demands.len()
                || !edge.has_met.contains(head.needs)
                || edge.pointers_provided < head.relied_on.len()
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
        self.ir.resume(edge.block, edge.context);
        (self.address, self.overwritten) = (self.region.nodes[edge.head].address(), !0);
        std::mem::swap(&mut self.path, &mut edge.path);
        extend(self, edge);
        std::mem::swap(&mut self.path, &mut edge.path);
        (edge.block, edge.context) = (self.ir.block.get(), self.ir.context_at_hand());
    }

    fn provide(&mut self, edge: &mut Edge<'a>) {
        let unmet = self.heads[edge.head].needs - edge.has_met;
        edge.has_met |= unmet;
        if unmet.contains(Needs::PLAIN_MODE) {
            self.require_plain_mode();
        }
        if unmet.contains(Needs::CHECKED_STACK) {
            self.provide_stack(self.heads[edge.head].hottest.stack_depth);
        }
        while let Some(&pointer) = self.heads[edge.head].relied_on.get(edge.pointers_provided) {
            edge.pointers_provided += 1;
            self.provide_pointer(pointer);
        }
        let share = std::mem::replace(&mut self.path.share, 0.0);
        while let Some(&(demand, _)) = self.heads[edge.head].demands.get(edge.arguments.len() - 1) {
            edge.arguments.push(match demand {
                Demand::Cell(cell) => self.argument(cell),
                Demand::Condition(condition) => self.evaluate(condition).value(),
            });
        }
        self.path.share = share;
        if unmet.contains(Needs::STORED_FLAGS) {
            self.store_flags();
        }
    }
}
