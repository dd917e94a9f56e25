//! Handlers: the functions that run decoded instructions.

use std::marker::PhantomData;

use super::Core;
use super::chain::leave;
use super::executor::{Executor, SlowPath};
use super::forms::Form;
use super::pairs::Roles;
use super::threaded::{Block, Code, Cursor, Handler};
use crate::x86::instruction::Instruction;
use crate::x86::ops::Step;
use crate::x86::semantics::rare::{self, Rare};
use crate::x86::semantics::{self, Forms, Meaning, Tier, rows};
use crate::{BranchKind, Register};

/// Does what an instruction means, whatever its form and whatever happens.
pub type Apply = fn(&mut SlowPath, &Instruction) -> Step;

/// An instruction that is ready to run.
#[derive(Clone, Copy)]
pub struct Decoded {
    pub instruction: Instruction,
    pub apply: Apply,
    /// Whether the JIT can compile it.
    pub is_common: bool,
}

/// The handler for one form of an instruction.
#[derive(Clone, Copy)]
pub struct Quick {
    pub handler: Handler,
    pub roles: Roles,
}

impl Decoded {
    pub const BLANK: Decoded =
        Decoded { instruction: Instruction::BLANK, apply: slow_path::<rows::Nop>, is_common: true };

    /// Finds the meaning of its instruction, and perhaps a handler for it. `None` if nothing implements it.
    #[inline]
    pub fn look_up(&mut self) -> Option<Option<Quick>> {
        let instruction = &self.instruction;
        let common = || semantics::look_up(instruction, Handlers);
        let rare = || Some((rare::look_up(instruction, Handlers)?, None));
        let compiled = instruction.is_ordinary().then(common).flatten();
        let (apply, quick) = compiled.or_else(rare).or_else(common)?;
        (self.apply, self.is_common) = (apply, compiled.is_some());
        Some(quick)
    }
}

struct Handlers;

impl Tier for Handlers {
    type Output = (Apply, Option<Quick>);

    fn accept<R: Meaning>(self, i: &Instruction) -> Self::Output {
        let key = match R::FORMS {
            Forms::Any => None,
            Forms::Ignored => Some(const { Special::<R, 0, true>::KEY }),
            _ => Form::of_instruction(i).map(Form::key),
        };
        let is_indexed = Form::is_indexed(i);
        macro_rules! try_forms {
            ($($n:literal)*) => {$(
                if const { Form::nth(R::FORMS, $n).is_some() } && key == Some(Special::<R, $n, true>::KEY) {
                    let roles = if is_indexed { const { Roles::of(R::ID, $n, true) } } else { const { Roles::of(R::ID, $n, false) } };
                    let handler: Handler = if const { Roles::has_plain_twin(R::ID, $n) } && !is_indexed {
                        Special::<R, $n, false>::run
                    } else {
                        Special::<R, $n, true>::run
                    };
                    return (slow_path::<R>, Some(Quick { handler, roles }));
                }
            )*};
        }
        try_forms!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31);
        (slow_path::<R>, None)
    }
}

impl rare::Tier for Handlers {
    type Output = Apply;

    fn accept<R: Rare>(self) -> Apply {
        |cpu, i| R::apply(cpu, i)
    }
}

#[inline(never)]
fn slow_path<R: Meaning>(cpu: &mut SlowPath, i: &Instruction) -> Step {
    R::apply(cpu, i)
}

/// Row `R` in its form number `N`. Unless it may be `INDEXED`, its address is only a base and a displacement.
pub struct Special<R, const N: usize, const INDEXED: bool>(PhantomData<R>);

/// An instruction whose form is known.
pub trait Specialised {
    /// Runs the usual case. Otherwise it changes nothing, and returns false.
    fn attempt(core: &mut Core, op: Cursor, block: &Block) -> bool;
    /// Goes on after that has succeeded...
    fn go_on<'a>(core: &mut Core, op: Cursor<'a>, block: &'a Block, code: &'a Code) -> &'a Block;
    /// ...or failed.
    fn start_again<'a>(core: &mut Core, op: Cursor<'a>, block: &'a Block, code: &'a Code) -> &'a Block;

    #[inline(always)]
    fn run<'a>(core: &mut Core, op: Cursor<'a>, block: &'a Block, code: &'a Code) -> &'a Block {
        match Self::attempt(core, op, block) {
            true => Self::go_on(core, op, block, code),
            false => Self::start_again(core, op, block, code),
        }
    }
}

impl<R: Meaning, const N: usize, const INDEXED: bool> Special<R, N, INDEXED> {
    const FORM: Option<Form> = Form::nth(R::FORMS, N);
    const KEY: u64 = if let Some(form) = Self::FORM { form.key() } else { u64::MAX };
    const BRANCH: Option<BranchKind> = {
        let is_direct = matches!(R::FORMS, Forms::Single) && N >= 4;
        match R::ID {
            rows::Jo::ID => Some(BranchKind::Conditional),
            rows::Jmp::ID => Some(if is_direct { BranchKind::Jump } else { BranchKind::IndirectJump }),
            rows::Call::ID => Some(if is_direct { BranchKind::Call } else { BranchKind::IndirectCall }),
            rows::Ret::ID => Some(BranchKind::Return),
            _ => None,
        }
    };
}

impl<R: Meaning, const N: usize, const INDEXED: bool> Specialised for Special<R, N, INDEXED> {
    #[inline]
    fn attempt(core: &mut Core, op: Cursor, block: &Block) -> bool {
        if Self::BRANCH == Some(BranchKind::Conditional) {
            core.chain.has_jumped = false;
        }
        let mut instruction = rebuild(const { &Self::FORM }, op, block);
        if Self::BRANCH.is_some() {
            instruction.next = block.end();
        }
        if !INDEXED {
            (instruction.memory.index, instruction.memory.scale) = (Register::Zero, 0);
            // SAFETY: nothing ever writes that register. Knowing so, the compiler leaves it out of the sum.
            unsafe { std::hint::assert_unchecked(core.registers[Register::Zero] == 0) };
        }
        R::apply(&mut Executor::<true>(core), &instruction).is_ok()
    }

    #[inline(always)]
    fn go_on<'a>(core: &mut Core, op: Cursor<'a>, block: &'a Block, code: &'a Code) -> &'a Block {
        // Without `const`, each of the many handlers would be compiled with all of `leave` in it, only to drop it again.
        if const { Self::BRANCH.is_some() } {
            leave(Self::BRANCH, core.chain.has_jumped, core, block, code)
        } else {
            op.next().run(core, block, code)
        }
    }

    #[inline(always)]
    fn start_again<'a>(core: &mut Core, op: Cursor<'a>, block: &'a Block, code: &'a Code) -> &'a Block {
        start_again::<R, N>(core, op, block, code)
    }
}

#[inline(always)]
fn rebuild(form: &Option<Form>, op: Cursor, block: &Block) -> Instruction {
    form.expect("it was chosen for its form").complete(&op.op().brief, block.end())
}

#[cold]
#[inline(never)]
fn start_again<'a, R: Meaning, const N: usize>(
    core: &mut Core,
    op: Cursor<'a>,
    block: &'a Block,
    code: &'a Code,
) -> &'a Block {
    let has_completed = complete(core, op, block, const { &Special::<R, N, true>::FORM }, slow_path::<R>);
    if has_completed { Special::<R, N, true>::go_on(core, op, block, code) } else { block }
}

/// Apart from the handlers, so that the instruction on its stack does not keep them from ending in a jump.
#[inline(never)]
fn complete(core: &mut Core, op: Cursor, block: &Block, form: &Option<Form>, apply: Apply) -> bool {
    core.run_paid(&Decoded { instruction: rebuild(form, op, block), apply, is_common: true }, op.remaining(block))
}

/// For an instruction that has no handler of its own.
pub fn general<'a, const IS_LAST: bool>(
    core: &mut Core,
    op: Cursor<'a>,
    block: &'a Block,
    code: &'a Code,
) -> &'a Block {
    match core.run_paid(&code.details[op.op().brief.value as usize], op.remaining(block)) {
        false => block,
        true if IS_LAST => leave(block.branch, core.registers.rip != block.end(), core, block, code),
        true => op.next().run(core, block, code),
    }
}

/// Follows the last instruction of a block that was cut short.
pub fn run_on<'a>(core: &mut Core, _: Cursor<'a>, block: &'a Block, code: &'a Code) -> &'a Block {
    leave(None, false, core, block, code)
}
