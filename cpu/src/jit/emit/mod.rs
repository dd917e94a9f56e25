//! Turns a region into a Cranelift function, by running the shared semantics on symbols.
//!
//! A node with one predecessor simply continues that one's path, knowing all that it knew.

mod events;
mod exits;
mod flags;
mod float;
pub mod ir;
mod lanes;
mod machine;
mod magnitudes;
mod memory;
mod merges;
mod pointers;
mod stack;
mod state;

use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Block, Function, JumpTableData, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use self::ir::{Ir, MEMORY, Symbol, emit};
use self::machine::is_lower_half;
use self::state::{Content, Path};
use super::cell::{Cell, RegisterSet};
use super::compiler::Host;
use super::region::{Floats, Node, Position, Region};
use super::sites::Site;
use super::stubs::region_signature;
use crate::BranchKind;
use crate::instruction::{Instruction, Mnemonic};
use crate::ops::{Int, Step, Width};
use crate::semantics::{self, Meaning, Tier};

/// The most instructions that run between two checks of the budget. Every check asks for this many, so that each is as
/// likely as another to be the one that finds the budget low.
pub const LONGEST_UNCHECKED: usize = 256;
/// A side of a branch that is taken less often than this is laid out away from the rest.
const COLD_SHARE: f32 = 0.1;

pub struct Emitter<'a> {
    ir: &'a Ir,
    host: &'a Host,
    region: &'a Region,

    node: usize,
    /// That of the current instruction. The switch has none.
    address: Option<u64>,
    /// The registers that will probably be written again soon.
    overwritten: RegisterSet,
    /// How often the current path runs, compared with others.
    weight: f32,
    path: Path<'a>,
    /// The target or the condition of the branch that was just emitted.
    branch_operand: Option<Int<Symbol<'a>>>,
    /// Where the current instruction should go, if it returns from an inlined function.
    expected_return: Option<Position>,
    /// Whether it is an indirect jump that has yet to compare its target with the usual ones.
    checks_target_later: bool,
    /// How many accesses the current instruction has recorded.
    recorded_accesses: usize,
    /// Sides of branches that are still to be emitted.
    forks: Vec<Fork<'a>>,

    heads: Vec<merges::Head>,
    edges: Vec<merges::Edge<'a>>,
    exits: exits::SharedExits,
    first_site: usize,
    sites: Vec<Site>,
    stack_site: Option<usize>,
    extents: Vec<memory::Extent>,
    /// Results of floating-point operations, which retreat rather than give a denormal.
    never_denormal: FxHashSet<Value>,
    /// The flags that comparisons of floats have given, and their operands, which were not NaNs.
    orders: FxHashMap<Value, [Value; 2]>,
    /// By the retreat that they lead to.
    surprises: FxHashMap<(Block, Floats), Block>,
    /// The results of `test` instructions.
    tested: FxHashSet<Value>,
}

struct Fork<'a> {
    context: Option<Value>,
    block: Block,
    path: Path<'a>,
    target: Int<Symbol<'a>>,
    node: usize,
    weight: f32,
    sums: usize,
}

/// The function, and its sites, which are numbered from `first_site`.
pub fn translate(region: &Region, host: &Host, first_site: usize) -> (Function, Vec<Site>) {
    let (ir, parameters) = Ir::new(host, region_signature());
    let mut emitter = Emitter {
        ir: &ir,
        host,
        region,
        node: 0,
        address: None,
        overwritten: 0,
        weight: 1.0,
        path: Path::new(0, ir.int(parameters[1])),
        branch_operand: None,
        expected_return: None,
        checks_target_later: false,
        recorded_accesses: 0,
        forks: Vec::new(),
        heads: region.nodes.iter().map(|_| merges::Head::default()).collect(),
        edges: Vec::new(),
        exits: exits::SharedExits::default(),
        first_site,
        sites: Vec::new(),
        stack_site: None,
        extents: Vec::new(),
        never_denormal: FxHashSet::default(),
        orders: FxHashMap::default(),
        surprises: FxHashMap::default(),
        tested: FxHashSet::default(),
    };
    emitter.emit_region();
    let sites = emitter.sites;
    (ir.function.into_inner(), sites)
}

impl<'a> Emitter<'a> {
    fn emit_region(&mut self) {
        self.check_budget(0);
        if self.region.makes_calls() {
            self.check_stack();
        }
        let next = self.go_to_node(0);
        self.emit_paths(next);
        for &node in &self.region.order {
            if self.open_merge(node) {
                self.emit_paths(Some(node));
            }
        }
        self.finish_edges();
        self.settle_extents();
    }

    /// Emits `next` and everything after it, up to merges and exits.
    fn emit_paths(&mut self, mut next: Option<usize>) {
        loop {
            while let Some(node) = next {
                next = self.emit_node(node);
            }
            let Some(fork) = self.forks.pop() else { return };
            self.ir.continue_in(fork.block, fork.context);
            self.ir.sums.borrow_mut().truncate(fork.sums);
            (self.path, self.node, self.weight) = (fork.path, fork.node, fork.weight);
            let last = self.region.nodes[fork.node].last();
            if last.branch == Some(BranchKind::Conditional) {
                self.record_turn(last, fork.target);
            }
            next = self.go_to(fork.target);
        }
    }

    /// Returns the node that continues the path, if any.
    fn emit_node(&mut self, index: usize) -> Option<usize> {
        let node = &self.region.nodes[index];
        let Some(last) = node.ops.last().map(|op| &op.instruction) else { return self.emit_switch() };
        self.node = index;
        if self.path.unchecked + node.ops.len() > LONGEST_UNCHECKED {
            self.check_budget(index);
        }
        self.path.unchecked += node.ops.len();
        let mut position = 0;
        for ops in node.ops.chunk_by(|op, next| !op.is_common && !next.is_common) {
            let instruction = &ops[0].instruction;
            self.limit_flags();
            self.overwritten = self.region.overwritten(index, position);
            self.expected_return =
                self.region.return_from(self.path.frame).filter(|_| instruction.branch == Some(BranchKind::Return));
            self.checks_target_later = instruction.branch == Some(BranchKind::IndirectJump) && !self.region.is_observed;
            self.begin_instruction(Some(instruction.address()));
            if ops[0].is_common {
                semantics::look_up(instruction, &mut *self);
                self.path.budget = self.path.budget - 1;
                self.finish_events(instruction);
                if instruction.mnemonic == Mnemonic::Test && !instruction.has_same_operands() {
                    self.note_test();
                }
            } else {
                self.interpret(ops);
            }
            position += ops.len();
        }
        self.overwritten = self.region.overwritten(index, node.ops.len());
        let next = self.ir.constant(Width::Qword, last.next);
        match last.branch.zip(self.branch_operand.take()) {
            None if last.ends_block() => self.go_on_after_call(last.next),
            None => self.go_to(next),
            Some((BranchKind::Jump, target)) => self.go_to(target),
            Some((BranchKind::Conditional, is_taken)) => {
                self.fork(is_taken, node.taken_share, next.like(last.immediate), next);
                None
            }
            // A target that happens to be constant is treated as unknown, since the graph has no edge for it.
            Some((BranchKind::IndirectJump, target)) => self.emit_indirect_jump(node, self.ir.int(target.value())),
            Some((BranchKind::Call, target)) if node.callee.is_some() => {
                self.path.frame = node.callee?.frame;
                self.go_to(target)
            }
            Some((BranchKind::Call | BranchKind::IndirectCall, target)) => {
                node.callee.inspect(|&callee| self.fork_into(callee, target, node.taken_share));
                self.call(target, last.next);
                self.go_on_after_call(last.next)
            }
            Some((BranchKind::Return, target)) => {
                let Some(caller) = self.expected_return else {
                    self.return_to(target);
                    return None;
                };
                self.path.frame = caller.frame;
                self.go_to(target.like(caller.address))
            }
        }
    }

    /// Whatever was called may have used up most of the budget.
    fn go_on_after_call(&mut self, address: u64) -> Option<usize> {
        if let Some(node) = self.region.node_at(self.path.frame, address) {
            self.check_budget(node);
        }
        self.go_to(self.ir.constant(Width::Qword, address))
    }

    fn go_to(&mut self, target: Int<Symbol<'a>>) -> Option<usize> {
        match target.known().and_then(|address| self.region.node_at(self.path.frame, address)) {
            Some(node) => self.go_to_node(node),
            None => {
                self.leave_for(target);
                None
            }
        }
    }

    fn go_to_node(&mut self, node: usize) -> Option<usize> {
        if self.region.nodes[node].predecessors == 1 {
            return Some(node);
        }
        self.merge_into(node);
        None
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

    fn fork(&mut self, condition: Int<Symbol<'a>>, share: f32, if_true: Int<Symbol<'a>>, if_false: Int<Symbol<'a>>) {
        if share < 0.5 {
            return self.fork(condition.invert(), 1.0 - share, if_false, if_true);
        }
        self.write_back_except(self.overwritten);
        let (other, likely) = (self.defer(if_false, 1.0 - share), self.defer(if_true, share));
        self.ir.fall_through_if(condition, likely, other);
    }

    /// Sends a copy of the path into an inlined function, if that is the `target` of an indirect call.
    fn fork_into(&mut self, callee: Position, target: Int<Symbol<'a>>, share: f32) {
        self.write_back_except(self.overwritten);
        let (caller, other) = (std::mem::replace(&mut self.path.frame, callee.frame), self.ir.cold_block());
        let usual = self.defer(target.like(callee.address), share);
        self.ir.fall_through_if(self.ir.int(target.value()).equals(callee.address), usual, other);
        self.ir.block.set(other);
        (self.path.frame, self.weight) = (caller, self.weight * (1.0 - share));
    }

    /// Only a target that is not one of the region's need be checked for being canonical.
    fn emit_indirect_jump(&mut self, node: &Node, target: Int<Symbol<'a>>) -> Option<usize> {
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
    fn emit_switch(&mut self) -> Option<usize> {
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

impl Tier for &mut Emitter<'_> {
    type Output = Step;

    fn accept<R: Meaning>(self, i: &Instruction) -> Step {
        R::apply(self, i)
    }
}
