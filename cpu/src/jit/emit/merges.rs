//! Joining paths. The code after a merge is emitted first, and only then does each edge into it learn
//! what to provide: which registers as values, which conditions, and whether the flags must be stored.

use cranelift_codegen::ir::{Block, Type, Value};

use super::Emitter;
use super::state::{Cell, Demand, Path};

/// Passing more integers than a host has spare registers only makes it spill them.
const MAX_INTEGERS_PASSED: usize = 8;

/// A node as the place where paths merge.
#[derive(Default)]
pub struct Head {
    block: Option<Block>,
    /// Set when the node is emitted. Every edge pays the difference from its own count.
    unpaid: Option<i64>,
    /// The weight and the unpaid count of the hottest edge so far, which then has nothing to pay.
    hottest: (f32, i64),
    demands: Vec<(Demand, Value)>,
    pub needs_stored_flags: bool,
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
}

impl<'a> Emitter<'a> {
    /// Ends the path at a merge.
    pub fn merge_into(&mut self, node: usize) {
        let head = &mut self.heads[node];
        let is_backward = head.unpaid.is_some();
        if head.block.is_none() || self.weight > head.hottest.0 {
            head.hottest = (self.weight, self.path.unpaid);
        }
        head.block.get_or_insert_with(|| self.ir.new_block());
        let path = std::mem::take(&mut self.path);
        self.edges.push(Edge {
            block: self.ir.block.get(),
            path,
            head: node,
            is_backward,
            arguments: Vec::new(),
            has_stored_flags: false,
        });
    }

    /// Starts a path at a merge, unless no edge leads there.
    pub fn open_merge(&mut self, node: usize) -> bool {
        let head = &mut self.heads[node];
        let Some(block) = head.block.filter(|_| head.unpaid.is_none()) else { return false };
        head.unpaid = Some(head.hottest.1);
        self.path = Path::starting(Some(node), self.region.nodes[node].start.frame, head.hottest.1);
        self.ir.block.set(block);
        self.ir.sums.borrow_mut().clear();
        true
    }

    pub fn is_worth_passing(&self, head: usize, cell: Cell) -> bool {
        let demands = &self.heads[head].demands;
        let integers = demands.iter().filter(|(demand, _)| matches!(demand, Demand::Cell(Cell::Register(_)))).count();
        let has_room = !matches!(cell, Cell::Register(_)) || integers < MAX_INTEGERS_PASSED;
        let is_passed = demands.iter().any(|(demand, _)| *demand == Demand::Cell(cell));
        cell == Cell::Target || self.path.share >= 0.5 && (is_passed || has_room)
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
                emitter.pay(emitter.heads[edge.head].unpaid.unwrap_or_default());
                emitter.path.share = 0.0;
                if edge.is_backward {
                    emitter.check_budget(edge.head);
                }
            });
        }
        // Providing something may in turn demand something of the merge where the edge's path began.
        let is_wanting = |emitter: &Self, edge: &Edge| {
            let head = &emitter.heads[edge.head];
            edge.arguments.len() < head.demands.len() || head.needs_stored_flags && !edge.has_stored_flags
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
        std::mem::swap(&mut self.path, &mut edge.path);
        extend(self, edge);
        std::mem::swap(&mut self.path, &mut edge.path);
        edge.block = self.ir.block.get();
    }

    fn provide(&mut self, edge: &mut Edge<'a>) {
        while let Some(&(demand, _)) = self.heads[edge.head].demands.get(edge.arguments.len()) {
            edge.arguments.push(match demand {
                Demand::Cell(cell) => self.argument(cell),
                Demand::Condition(condition) => self.evaluate(condition).value(),
            });
        }
        if self.heads[edge.head].needs_stored_flags && !edge.has_stored_flags {
            edge.has_stored_flags = true;
            self.store_flags();
        }
    }
}
