//! Turns a region into a Cranelift function, by running the shared semantics on symbols.
//!
//! A node with one predecessor simply continues that one's path, knowing all that it knew.

mod attempts;
mod branches;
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
mod symbol;

use cranelift_codegen::ir::{Block, Function, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use self::ir::Ir;
use self::state::Path;
use self::symbol::Symbol;
use super::cell::RegisterSet;
use super::compiler::Host;
use super::region::{Floats, Position, Region};
use super::sites::Site;
use super::stubs::region_signature;
use crate::BranchKind;
use crate::x86::instruction::{Instruction, Mnemonic};
use crate::x86::ops::{Int, Step, Width};
use crate::x86::semantics::{self, Meaning, Tier};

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
    forks: Vec<branches::Fork<'a>>,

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
            next = self.take_up(fork);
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
}

impl Tier for &mut Emitter<'_> {
    type Output = Step;

    fn accept<R: Meaning>(self, i: &Instruction) -> Step {
        R::apply(self, i)
    }
}
