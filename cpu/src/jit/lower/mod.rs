//! Lowers a trace to IR, by running the shared semantics on [`Symbol`]s.
//!
//! Translated code handles only the usual case. For anything else it takes a *side exit* to the interpreter, at the
//! start of the guest instruction. That is exact because an instruction changes nothing until it can no longer fail.

mod events;
mod flags;
mod float;
mod machine;
mod memory;
mod symbol;

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use self::flags::PendingFlags;
use self::float::Magnitude;
use self::memory::OpenCheck;
use self::symbol::Symbol;
use super::ir::{Exit, ExitId, Graph, Guest, Kind, NONE, Relation, Test, Transfer, Value};
use super::quirks::Quirks;
use super::sites::Task;
use super::trace::Trace;
use crate::interpreter::Decoded;
use crate::x86::instruction::Instruction;
use crate::x86::ops::{Int, Step, Width};
use crate::x86::registers::flags::Header;
use crate::x86::semantics::{self, Meaning, Tier};
use crate::{BranchKind, Register};

/// A few instructions take hundreds of nodes each. A trace of those ends early, so that its code has a bound.
const MOST_NODES: usize = 1200;

type Integer<'a> = Int<Symbol<'a>>;

/// What holds as a trace is about to run for the first time. It will probably hold again.
#[derive(Clone, Copy)]
pub struct Circumstances<'a> {
    pub flags: Header,
    pub has_plain_floats: bool,
    pub is_observed: bool,
    pub first_slot: u32,
    pub quirks: &'a FxHashMap<u64, Quirks>,
}

/// Fills the graph. Fails with the instructions that it turned out to have no operations for.
pub fn lower(trace: &Trace, graph: &RefCell<Graph>, circumstances: Circumstances) -> Result<(), Vec<(u64, Quirks)>> {
    graph.borrow_mut().clear();
    let mut lowering = Lowering {
        graph,
        circumstances,
        address: 0,
        count: 0,
        quirks: Quirks::empty(),
        registers: [NONE; Guest::COUNT],
        flags: PendingFlags::new(circumstances.flags),
        checks: Vec::new(),
        magnitudes: Vec::new(),
        is_mode_checked: false,
        has_accessed: false,
        accesses: Vec::new(),
        branch: None,
        waiting: Vec::new(),
    };
    let mut unsupported = Vec::new();
    lowering.drain_events_if_full(trace.instructions[0].instruction.address());
    for (index, decoded) in trace.instructions.iter().enumerate() {
        let follower = trace.instructions.get(index + 1).map(|next| next.instruction.address());
        let is_last = follower.is_none() || graph.borrow().nodes.len() > MOST_NODES;
        lowering.lower_instruction(decoded, follower.or(trace.end), is_last);
        if graph.borrow().is_unsupported {
            let lesson = if graph.borrow().needs_plain_mode { Quirks::AWAITS_PLAIN_MODE } else { Quirks::INTERPRETED };
            unsupported.push((decoded.instruction.address(), lesson));
        }
        if is_last {
            break;
        }
    }
    if unsupported.is_empty() { Ok(()) } else { Err(unsupported) }
}

struct Lowering<'a> {
    graph: &'a RefCell<Graph>,
    circumstances: Circumstances<'a>,
    /// The present instruction, how many have come before it, and what is special about it.
    address: u64,
    count: u16,
    quirks: Quirks,
    /// What each guest register holds, if the trace has used it.
    registers: [Value; Guest::COUNT],
    flags: PendingFlags<'a>,
    checks: Vec<OpenCheck>,
    magnitudes: Vec<(Value, Magnitude)>,
    is_mode_checked: bool,
    /// Whether the present instruction has accessed memory.
    has_accessed: bool,
    /// The observer's records for the present instruction.
    accesses: Vec<Integer<'a>>,
    /// Where the present instruction jumps to, and on what condition.
    branch: Option<(Integer<'a>, Option<Integer<'a>>)>,
    /// The latest instructions, if they are to be interpreted. They go to the runtime together.
    waiting: Vec<Decoded>,
}

impl Tier for &mut Lowering<'_> {
    type Output = Step;

    fn accept<R: Meaning>(self, i: &Instruction) -> Step {
        R::apply(self, i)
    }
}

impl<'a> Lowering<'a> {
    /// The trace goes on at `follower`, if that is known. After its last instruction it does so by a jump.
    fn lower_instruction(&mut self, decoded: &Decoded, follower: Option<u64>, is_last: bool) {
        let instruction = &decoded.instruction;
        self.graph.borrow_mut().begin_instruction();
        let quirks = self.circumstances.quirks.get(&instruction.address()).copied().unwrap_or_default();
        if !decoded.is_common || quirks.intersects(Quirks::INTERPRETED | Quirks::AWAITS_PLAIN_MODE) {
            self.waiting.push(*decoded);
            self.count += 1;
            if is_last || instruction.ends_block() {
                self.interpret_waiting();
            }
        } else {
            self.interpret_waiting();
            self.address = instruction.address();
            self.quirks = quirks;
            self.has_accessed = false;
            if quirks.contains(Quirks::MIXED_FLAGS) {
                self.normalise_flags();
            }
            let step = semantics::look_up(instruction, &mut *self);
            assert!(matches!(step, Some(Ok(()))), "a common instruction can only fail when it runs");
            self.count += 1;
            self.record_accesses();
            self.limit_pending_flags();
        }
        self.go_on(instruction, follower, is_last);
    }

    fn go_on(&mut self, instruction: &Instruction, follower: Option<u64>, is_last: bool) {
        let fall_through = self.constant(Width::Qword, instruction.next);
        let (target, condition) = self.branch.take().unwrap_or((fall_through, None));
        let Some(condition) = condition else {
            self.record_turn(instruction, target);
            if is_last {
                self.end(instruction, target);
            }
            return;
        };
        if self.circumstances.is_observed {
            self.record_turn(instruction, condition.select(target, fall_through));
        }
        let follower = follower.expect("a conditional jump has two known targets");
        let is_taken = follower != instruction.next;
        let other = if is_taken { instruction.next } else { instruction.immediate };
        let leaves = if is_taken { condition.invert() } else { condition };
        let exit = self.exit(other, Quirks::empty());
        self.push_test(leaves, |test| Kind::Branch(test, exit));
        if is_last {
            self.end(instruction, self.constant(Width::Qword, follower));
        }
    }

    fn end(&mut self, instruction: &Instruction, target: Integer) {
        let transfer = match instruction.branch {
            Some(BranchKind::Call | BranchKind::IndirectCall) => Transfer::Call { returns_to: instruction.next },
            Some(BranchKind::Return) => Transfer::Return,
            _ => Transfer::Jump,
        };
        let known =
            self.graph.borrow().as_constant(target.bits.value, Width::Qword).filter(|_| transfer != Transfer::Return);
        let exit = self.exit(known.unwrap_or(0), Quirks::empty());
        self.push(Kind::End(transfer, exit), [if known.is_some() { NONE } else { target.bits.value }]);
    }

    fn interpret_waiting(&mut self) {
        if let Some(first) = self.waiting.first() {
            let length = self.waiting.len() as u16;
            self.address = first.instruction.address();
            self.count -= length;
            let instructions = std::mem::take(&mut self.waiting).into();
            self.call_interpreter(instructions);
            self.count += length;
        }
    }

    /// Afterwards nothing is known of the registers, the flags or the mappings.
    fn call_interpreter(&mut self, instructions: Box<[Decoded]>) {
        self.commit_flags();
        let awaits = |decoded: &Decoded| {
            self.circumstances
                .quirks
                .get(&decoded.instruction.address())
                .is_some_and(|quirks| quirks.contains(Quirks::AWAITS_PLAIN_MODE))
        };
        let awaits_plain_mode = instructions.iter().any(awaits);
        let task = self.assist(Task::Interpret { instructions, normalises_flags: false, awaits_plain_mode }, None);
        self.flags.forget_after(task);
        self.registers = [NONE; Guest::COUNT];
        self.checks.clear();
        self.is_mode_checked = false;
    }

    /// Has the runtime do `task`, unless there is a condition that holds. Returns the task's index.
    fn assist(&mut self, task: Task, unless: Option<Integer>) -> usize {
        let exit = self.exit(self.address, Quirks::empty());
        let index = self.graph.borrow().tasks.len();
        self.graph.borrow_mut().tasks.push(task);
        match unless {
            Some(condition) => self.push_test(condition, |test| Kind::Assist(test, exit)),
            None => {
                let unused = Test { relation: Relation::Disjoint, width: Width::Byte, is_inverted: false };
                self.push(Kind::Assist(unused, exit), []);
            }
        }
        index
    }

    fn exit(&mut self, address: u64, lesson: Quirks) -> ExitId {
        let stores = self.deferred_flags();
        // The exit needs it in its register.
        self.graph.borrow_mut().name(self.registers[Guest::integer(Register::Rsp).index()]);
        let exits = &mut self.graph.borrow_mut().exits;
        exits.push(Exit { address, count: self.count, stores, lesson, quirks: self.quirks });
        ExitId(exits.len() as u16 - 1)
    }

    /// Takes a side exit unless `condition` holds.
    fn guard(&mut self, condition: Integer, lesson: Quirks) {
        if self.graph.borrow().as_constant(condition.bits.value, Width::Byte) != Some(1) {
            let exit = self.exit(self.address, lesson);
            self.push_test(condition, |test| Kind::Guard(test, exit));
        }
    }

    fn push_test(&self, condition: Integer, kind: impl FnOnce(Test) -> Kind) {
        let (test, operands) = self.graph.borrow_mut().test_of(condition.bits.value);
        self.push(kind(test), operands);
    }

    fn push<const N: usize>(&self, kind: Kind, operands: [Value; N]) -> Symbol<'a> {
        self.symbol(self.graph.borrow_mut().push(kind, operands))
    }

    fn symbol(&self, value: Value) -> Symbol<'a> {
        Symbol { graph: self.graph, value }
    }

    fn constant(&self, width: Width, value: u64) -> Integer<'a> {
        Int { bits: self.symbol(self.graph.borrow_mut().constant(value & width.mask())), width }
    }

    fn field(&self, offset: usize, width: Width) -> Integer<'a> {
        let value = self.graph.borrow_mut().push_narrow(Kind::Field(offset as u32, width), [], width.bits());
        Int { bits: self.symbol(value), width }
    }

    fn get(&mut self, guest: Guest) -> Symbol<'a> {
        if self.registers[guest.index()] == NONE {
            self.registers[guest.index()] = self.push(Kind::Get(guest), []).value;
        }
        self.symbol(self.registers[guest.index()])
    }

    /// A push or pop only notes how far `rsp` has moved, so that a row of them needs one addition.
    fn move_stack_pointer(&mut self, value: Value) {
        let graph = &mut *self.graph.borrow_mut();
        let node = graph[value];
        // Adding again, after the access, spares keeping both the old pointer and the new.
        let moved = graph.push(node.kind, node.operands);
        let guest = Guest::integer(Register::Rsp);
        self.registers[guest.index()] = moved;
        graph.push(Kind::Set(guest), [moved]);
    }

    fn set(&mut self, guest: Guest, value: Value) {
        let graph = &mut *self.graph.borrow_mut();
        let old = std::mem::replace(&mut self.registers[guest.index()], value);
        // Each AVX instruction clears the upper half of its destination, which often is clear already.
        let is_same_constant =
            matches!(graph[value].kind, Kind::VectorConstant(_)) && graph[value].kind == graph[old].kind;
        if old != value && !is_same_constant {
            graph.name(value);
            graph.push(Kind::Set(guest), [value]);
        }
    }
}
