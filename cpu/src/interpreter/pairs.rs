//! Handlers that run two instructions.
//!
//! In a large program the host cannot remember where each jump from handler to handler goes, and a wrong guess takes
//! longer than an instruction does. So the commonest instructions are joined to their neighbours, and a comparison to
//! its conditional jump, which then need not read the flags back either.

use super::Core;
use super::forms::Form;
use super::handlers::{Special, Specialised};
use super::threaded::{Block, Code, Cursor, Handler};
use crate::x86::instruction::Place::{self, Immediate as I, Memory as M, Memory as X};
use crate::x86::ops::Condition;
use crate::x86::semantics::{Meaning, rows};

const R: Place = Place::Register;

/// An instruction's positions in the lists below.
#[derive(Clone, Copy)]
pub struct Roles {
    common: Option<u8>,
    follower: Option<u8>,
    test: Option<u8>,
    jump: Option<u8>,
}

/// The handler for an instruction and the next one, if there is one.
pub fn join(first: Roles, second: Roles) -> Option<Handler> {
    let indices = |row: Option<u8>, column: Option<u8>| Some((usize::from(row?), usize::from(column?)));
    let tested = indices(first.test, second.jump).map(|(row, column)| TESTED_JUMPS[row][column]);
    tested.or_else(|| indices(first.common, second.follower).map(|(row, column)| COMMON_PAIRS[row][column]))
}

fn both<'a, A: Specialised, B: Specialised>(
    core: &mut Core,
    op: Cursor<'a>,
    block: &'a Block,
    code: &'a Code,
) -> &'a Block {
    match A::attempt(core, op, block) {
        true => B::run(core, op.next(), block, code),
        false => A::start_again(core, op, block, code),
    }
}

/// A row's id, the number of its form, and whether an address in it may have an index.
type Entry = (u16, usize, bool);

/// The number of a row's form with these operands, or of the conditional jump on this condition.
macro_rules! number {
    ($row:ident($condition:ident)) => { Condition::$condition as usize };
    ($row:ident($($place:ident $size:literal),*)) => { Form::number(<rows::$row>::FORMS, [$(($place, $size)),*]) };
}

/// In the lists, `M` is memory at a base and a displacement, and `X` is memory at any address.
macro_rules! is_indexed {
    ((M $($rest:tt)*)) => {
        false
    };
    (($place:ident $size:literal, M $($rest:tt)*)) => {
        false
    };
    ($form:tt) => {
        true
    };
}

/// Defines a table of handlers with a row for each first instruction and a column for each second, and lists of both.
macro_rules! pairs {
    ($table:ident: $firsts:ident [$($row:ident $form:tt)*] $seconds:ident $columns:tt) => {
        const $firsts: &[Entry] = pairs!(@list [$($row $form)*]);
        const $seconds: &[Entry] = pairs!(@list $columns);
        static $table: [[Handler; $seconds.len()]; $firsts.len()] = [$(pairs!(@row $row $form $columns)),*];
    };
    (@list [$($row:ident $form:tt)*]) => { &[$((rows::$row::ID, number!($row $form), is_indexed!($form))),*] };
    (@row $first:ident $first_form:tt [$($row:ident $form:tt)*]) => {
        [$(both::<pairs!(@one $first $first_form), pairs!(@one $row $form)>),*]
    };
    (@one $row:ident $form:tt) => { Special<rows::$row, { number!($row $form) }, { is_indexed!($form) }> };
}

macro_rules! common_pairs {
    ([$($common:tt)*] [$($last:tt)*]) => { pairs!(COMMON_PAIRS: COMMON [$($common)*] FOLLOWERS [$($common)* $($last)*]); };
}

common_pairs! {
    [
        Mov(R 8, R 8) Mov(R 8, M 8) Mov(R 8, X 8) Mov(M 8, R 8) Mov(R 4, R 4) Mov(R 4, M 4) Mov(M 4, R 4) Mov(R 4, I 4)
        Movzx(R 4, M 1) Movzx(R 4, X 1) Movzx(R 4, X 2) Movsx(R 8, R 4) Lea(R 8, M 0) Lea(R 8, X 0) Lea(R 4, X 0)
        Push(R 8) Pop(R 8) Add(R 8, I 8) Add(R 8, R 8) Add(R 4, I 4) Sub(R 8, I 8) Sub(R 8, R 8) Xor(R 4, R 4)
        And(R 4, I 4) Shr(R 8, I 1)
    ]
    [Call(I 8) Jmp(I 8) Jmp(R 8) Ret()]
}

pairs! {
    TESTED_JUMPS:
    TESTS [
        Cmp(R 8, R 8) Cmp(R 8, M 8) Cmp(M 8, R 8) Cmp(R 8, I 8) Cmp(M 8, I 8)
        Cmp(R 4, R 4) Cmp(R 4, X 4) Cmp(X 4, R 4) Cmp(R 4, I 4) Cmp(M 4, I 4)
        Cmp(R 2, I 2) Cmp(M 2, I 2) Cmp(R 1, I 1) Cmp(M 1, I 1) Cmp(R 1, R 1)
        Test(R 8, R 8) Test(R 4, R 4) Test(R 1, R 1) Test(R 4, I 4) Test(R 1, I 1) Test(M 1, I 1)
        Sub(M 8, I 8) Sub(R 8, M 8) Sub(R 4, I 4) And(R 4, I 4)
    ]
    JUMPS [
        Jo(Equal) Jo(NotEqual) Jo(Below) Jo(AboveOrEqual) Jo(BelowOrEqual) Jo(Above)
        Jo(Sign) Jo(NoSign) Jo(Less) Jo(GreaterOrEqual) Jo(LessOrEqual) Jo(Greater)
    ]
}

impl Roles {
    /// Those of form number `n` of the row with this id.
    pub const fn of(row: u16, n: usize, is_indexed: bool) -> Roles {
        const fn best(list: &[Entry], (row, n, is_indexed): Entry) -> Option<u8> {
            match position(list, (row, n, is_indexed)) {
                None => position(list, (row, n, true)),
                found => found,
            }
        }
        let entry = (row, n, is_indexed);
        Roles {
            common: best(COMMON, entry),
            follower: best(FOLLOWERS, entry),
            test: best(TESTS, entry),
            jump: best(JUMPS, entry),
        }
    }

    /// Whether the form is common enough to have a second handler, for addresses without an index.
    pub const fn has_plain_twin(row: u16, n: usize) -> bool {
        position(COMMON, (row, n, false)).is_some()
    }
}

const fn position(list: &[Entry], entry: Entry) -> Option<u8> {
    match list {
        [] => None,
        [rest @ .., last] if last.0 == entry.0 && last.1 == entry.1 && last.2 == entry.2 => Some(rest.len() as u8),
        [rest @ .., _] => position(rest, entry),
    }
}
