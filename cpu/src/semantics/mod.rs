//! What each common instruction means, written once in terms of [`Machine`].
//!
//! `table.rs` and `vector/table.rs` say which function serves which mnemonic. Instructions that are in
//! neither live in `rare`, and exist only for the interpreter.

mod arithmetic;
mod bits;
mod control;
mod moves;
pub mod operands;
mod shifts;
mod table;
pub mod vector;

pub use shifts::count as shift_count;

use crate::instruction::Instruction;
use crate::ops::{Machine, Step};

const SIGNED: bool = true;
const UNSIGNED: bool = false;

/// One row of the tables.
pub trait Meaning {
    /// The operand forms that are worth an interpreter handler of their own.
    const FORMS: Forms;

    fn apply<M: Machine>(m: &mut M, i: &Instruction) -> Step;
}

/// Families of common operand forms.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Forms {
    /// None stands out.
    Any,
    /// No operands.
    Bare,
    /// One byte register.
    Byte,
    /// One operand of 32 or 64 bits.
    Single,
    /// Two operands of the same width.
    Pair,
    /// A register of 32 or 64 bits, and a source of the same width.
    Source,
    /// A register of 32 or 64 bits, and a narrower source.
    Narrower,
    /// A register of 32 or 64 bits, and an address.
    Address,
    /// A register, and a count in `cl` or in the instruction.
    Shift,
    /// Each condition.
    Conditional,
    /// A vector register, and another or memory.
    VectorMove,
}

/// A use for a row: the interpreter makes a handler from it, and the JIT emits it.
pub trait Tier {
    type Output;

    fn accept<R: Meaning>(self, i: &Instruction) -> Self::Output;
}

/// Hands the meaning of `i` to `tier`, unless the instruction is rare.
pub fn look_up<T: Tier>(i: &Instruction, tier: T) -> Option<T::Output> {
    table::look_up(i, tier).or_else(|tier| vector::table::look_up(i, tier)).ok()
}

/// Defines `look_up` from rows of the form `Mnemonics [Forms] => function(extra arguments);`.
macro_rules! meanings {
    ($($($mnemonic:ident)|+ $([$forms:ident])? => $($function:ident)::+ $(($($argument:expr),*))?;)*) => {
        pub fn look_up<T: Tier>(i: &Instruction, tier: T) -> Result<T::Output, T> {
            match i.mnemonic {
                $($(Mnemonic::$mnemonic)|+ => {
                    struct Row;
                    impl Meaning for Row {
                        const FORMS: Forms = [$(Forms::$forms,)? Forms::Any][0];

                        #[inline(always)]
                        fn apply<M: Machine>(m: &mut M, i: &Instruction) -> Step {
                            $($function)::+(m, i $($(, $argument)*)?)
                        }
                    }
                    Ok(tier.accept::<Row>(i))
                })*
                _ => Err(tier),
            }
        }
    };
}
use meanings;
