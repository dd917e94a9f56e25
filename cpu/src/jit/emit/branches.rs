//! Where a path divides: conditional jumps, and indirect branches whose usual targets are in the region.

use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Block, JumpTableData, Value};

use super::ir::{MEMORY, emit};
use super::machine::is_lower_half;
use super::state::{Content, Path};
use super::symbol::Symbol;
use super::{COLD_SHARE, Emitter};
use crate::BranchKind;
use crate::jit::cell::Cell;
use crate::jit::region::{Node, Position};
use crate::x86::ops::Int;

/// A side of a branch that is still to be emitted.
pub struct Fork<'a> {
    context: Option<Value>,
    block: Block,
    path: Path<'a>,
    target: Int<Symbol<'a>>,
    node: usize,
    weight: f32,
    sums: usize,
}

impl<'a> Emitter<'a> {
    /// Goes on with a side of a branch. Returns the node that continues its path, if any.
    pub fn take_up(&mut self, fork: Fork<'a>) -> Option<usize> {
        self.ir.continue_in(fork.block, fork.context);
        self.ir.sums.borrow_mut().truncate(fork.sums);
        (self.path, self.node, self.weight) = (fork.path, fork.node, fork.weight);
        let last = self.region.nodes[fork.node].last();
        if last.branch == Some(BranchKind::Conditional) {
            self.record_turn(last, fork.target);
        }
        self.go_to(fork.target)
    }

    /// A block from which a copy of the path will go to `target`.
    fn defer(&mut self, target: Int<Symbol<'a>>, share: f32) -> Block {
        let block = if share < COLD_SHARE { self.ir.cold_block() } else { self.ir.next_block() };
        self.defer_to(block, target, share);
        block
    }

    fn defer_to(&mut self, block: Block, target: Int<Symbol<'a>>, share: f32) {
        let mut path = self.path.clone();
        path.share *= share;
        let sums = self.ir.sums.borrow().len();
        self.forks.push(Fork {
            context: self.ir.context_at_hand(),
            block,
            path,
            target,
            node: self.node,
            weight: self.weight * share,
            sums,
        });
    }

    pub fn fork(
        &mut self,
        condition: Int<Symbol<'a>>,
        share: f32,
        if_true: Int<Symbol<'a>>,
        if_false: Int<Symbol<'a>>,
    ) {
        if share < 0.5 {
            return self.fork(condition.invert(), 1.0 - share, if_false, if_true);
        }
        self.write_back_except(self.overwritten);
        let (other, likely) = (self.defer(if_false, 1.0 - share), self.defer(if_true, share));
        self.ir.fall_through_if(condition, likely, other);
    }

    /// Sends a copy of the path into an inlined function, if that is the `target` of an indirect call.
    pub fn fork_into(&mut self, callee: Position, target: Int<Symbol<'a>>, share: f32) {
        self.write_back_except(self.overwritten);
        let (caller, other) = (std::mem::replace(&mut self.path.frame, callee.frame), self.ir.cold_block());
        let usual = self.defer(target.like(callee.address), share);
        self.ir.fall_through_if(self.ir.int(target.value()).equals(callee.address), usual, other);
        self.ir.block.set(other);
        (self.path.frame, self.weight) = (caller, self.weight * (1.0 - share));
    }

    /// Only a target that is not one of the region's need be checked for being canonical.
    pub fn emit_indirect_jump(&mut self, node: &Node, target: Int<Symbol<'a>>) -> Option<usize> {
        let (ir, switch) = (self.ir, self.region.switch.as_ref().filter(|_| node.uses_switch));
        self.write_back_except(self.overwritten);
        if let Some(switch) = switch {
            let (inside, outside) = (ir.next_block(), ir.cold_block());
            ir.branch((target - switch.lowest).below(switch.cases.len() as u64).value(), (inside, &[]), (outside, &[]));
            ir.continue_in(inside, ir.context_at_hand());
            self.aside(outside, self.path.clone(), |emitter| emitter.leave_by_jump(target, switch.origin));
            self.set(Cell::Target, Content::Int(target));
            return self.go_to_node(switch.node);
        }
        for &(expected, share) in &node.successors {
            let expected = target.like(self.region.nodes[expected].start.address);
            let (found, rest) = (self.defer(expected, share), ir.next_block());
            ir.fall_through_if(target.equals(expected), found, rest);
            ir.continue_in(rest, ir.context_at_hand());
        }
        self.leave_by_jump(target, self.node);
        None
    }

    /// A jump changes nothing but the budget, so it is not too late to retreat to it. An observer has heard of it, though.
    fn leave_by_jump(&mut self, target: Int<Symbol<'a>>, origin: usize) {
        if !self.region.is_observed {
            self.path.budget = self.path.budget + 1;
            self.retreat_unless(is_lower_half(target));
            self.path.budget = self.path.budget - 1;
        }
        let node = std::mem::replace(&mut self.node, origin);
        self.leave_for(target);
        self.node = node;
    }

    /// Finds a target among many, by a table of case numbers indexed by address.
    pub fn emit_switch(&mut self) -> Option<usize> {
        let (ir, switch) = (self.ir, self.region.switch.as_ref()?);
        let (target, cases) = (self.int(Cell::Target), &self.region.nodes[switch.node].successors);
        self.write_back();
        self.node = switch.origin;
        let elsewhere = self.defer(target, 0.0);
        let distance = target - switch.lowest;
        let case = emit!(ir, uload16(I32, MEMORY, ((distance << 1) + switch.cases.as_ptr() as u64).value(), 0));
        let blocks = Vec::from_iter(cases.iter().map(|&(case, share)| {
            let block = self.ir.next_block();
            self.defer_to(block, target.like(self.region.nodes[case].start.address), share);
            block
        }));
        let table = {
            let mut function = ir.function.borrow_mut();
            let calls: Vec<_> = blocks.into_iter().map(|block| function.dfg.block_call(block, &[])).collect();
            let table = JumpTableData::new(function.dfg.block_call(elsewhere, &[]), &calls);
            function.create_jump_table(table)
        };
        emit!(ir, br_table(case, table));
        None
    }
}
