//! Handlers: the functions that run decoded instructions.
//!
//! Each handler ends by calling the next one, which the optimiser turns into a jump. Blocks are short,
//! so the stack stays shallow even where it does not.

use super::Core;
use super::executor::{Cpu, Executor};
use super::forms::Form;
use crate::instruction::Instruction;
use crate::ops::Step;
use crate::rare::{self, Rare, x87};
use crate::semantics::{self, Meaning, Tier};

/// Runs all of the ops. Returns zero, or how many were left when the first of those paused.
pub type Handler = fn(&mut Core, &[Op]) -> usize;

/// An instruction that is ready to run.
#[derive(Clone, Copy)]
pub struct Op {
    pub handler: Handler,
    pub instruction: Instruction,
}

impl Op {
    /// `None` if nothing implements the instruction.
    pub fn new(instruction: Instruction) -> Option<Op> {
        let handler = match instruction.is_ordinary() {
            true => semantics::look_up(&instruction, Handlers).or_else(|| rare::look_up(&instruction, Handlers)),
            false => rare::look_up(&instruction, Handlers).or_else(|| semantics::look_up(&instruction, Handlers)),
        };
        Some(Op { handler: handler?, instruction })
    }
}

struct Handlers;

impl Tier for Handlers {
    type Output = Handler;

    fn accept<R: Meaning>(self, i: &Instruction) -> Handler {
        macro_rules! try_forms {
            ($($n:literal)*) => {$(
                if const { Form::nth(R::FORMS, $n).is_some() } && form::<R, $n>().matches(i) {
                    return specialised::<R, $n>;
                }
            )*};
        }
        try_forms!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19);
        general::<R>
    }
}

impl rare::Tier for Handlers {
    type Output = Handler;

    fn accept<R: Rare>(self) -> Handler {
        |core, ops| run_first(core, ops, R::apply)
    }
}

#[inline(always)]
fn form<R: Meaning, const N: usize>() -> Form {
    const { Form::nth(R::FORMS, N) }.unwrap_or(Form::ANY)
}

fn specialised<R: Meaning, const N: usize>(core: &mut Core, ops: &[Op]) -> usize {
    let [op, rest @ ..] = ops else { return 0 };
    match R::apply(&mut Executor::<true>(core), &form::<R, N>().apply(op.instruction)) {
        Ok(()) => run_rest(core, rest),
        Err(_) => start_again::<R>(core, ops),
    }
}

#[cold]
#[inline(never)]
fn start_again<R: Meaning>(core: &mut Core, ops: &[Op]) -> usize {
    general::<R>(core, ops)
}

fn general<R: Meaning>(core: &mut Core, ops: &[Op]) -> usize {
    run_first(core, ops, |cpu, i| R::apply(cpu, i))
}

/// Shared by all handlers that are not specialised, which keeps them small.
#[inline(always)]
fn run_first(core: &mut Core, ops: &[Op], apply: fn(&mut Cpu, &Instruction) -> Step) -> usize {
    let [op, rest @ ..] = ops else { return 0 };
    match run_one(core, &op.instruction, apply) {
        Ok(()) => run_rest(core, rest),
        Err(_) => ops.len(),
    }
}

#[inline(never)]
fn run_one(core: &mut Core, i: &Instruction, apply: fn(&mut Cpu, &Instruction) -> Step) -> Step {
    if i.uses_mmx { x87::in_mmx_mode(&mut Executor(core), i, apply) } else { apply(&mut Executor(core), i) }
}

#[inline(always)]
fn run_rest(core: &mut Core, rest: &[Op]) -> usize {
    match rest {
        [next, ..] => (next.handler)(core, rest),
        [] => 0,
    }
}
