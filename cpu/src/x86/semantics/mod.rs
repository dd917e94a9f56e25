//! What each common instruction means, written once in terms of [`Machine`].
//!
//! `table.rs` and `vector/table.rs` say which function serves which mnemonic. Instructions that are in
//! neither are in `rare/mod.rs`.

mod arithmetic;
mod bits;
mod control;
mod moves;
pub mod operands;
pub mod rare;
mod shifts;
mod table;
pub mod vector;

use std::marker::PhantomData;

pub use shifts::count as shift_count;
pub use table::rows;

use crate::x86::Cpu;
use crate::x86::instruction::Instruction;
use crate::x86::ops::{Machine, Step};

const SIGNED: bool = true;
const UNSIGNED: bool = false;

/// One row of the tables.
pub trait Meaning {
    /// Tells it from the other rows. A mnemonic would too, but constants of that long enum take minutes to compile.
    const ID: u16;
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
    /// Any, since they mean nothing.
    Ignored,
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
    /// Those of [`Source`](Forms::Source), with or without an immediate.
    Product,
    /// Two registers, and a third or a count.
    Triple,
    /// A target, on each condition.
    JumpIf,
    /// A byte register, on each condition.
    SetIf,
    /// Two registers, on each condition.
    MoveIf,
    /// A vector register, and another or memory.
    VectorMove,
    /// A vector register, and another, or so many bytes anywhere else.
    LaneMove(u8),
    /// A vector register, and another or so many bytes of memory.
    Scalar(u8),
    /// Whole vectors, as SSE and AVX2 combine them.
    Lanes,
    /// Two vector registers, and an immediate.
    Shuffle,
    /// A register, and a vector register.
    Signs,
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

/// Runs `i`, if there is such an instruction.
pub fn execute<C: Cpu>(cpu: &mut C, i: &Instruction) -> Option<Step> {
    struct Function<C>(PhantomData<C>);
    impl<C: Cpu> Tier for Function<C> {
        type Output = fn(&mut C, &Instruction) -> Step;

        fn accept<R: Meaning>(self, _: &Instruction) -> Self::Output {
            R::apply
        }
    }
    impl<C: Cpu> rare::Tier for Function<C> {
        type Output = fn(&mut C, &Instruction) -> Step;

        fn accept<R: rare::Rare>(self) -> Self::Output {
            R::apply
        }
    }
    let apply = rare::look_up(i, Function(PhantomData)).or_else(|| look_up(i, Function(PhantomData)))?;
    Some(if i.uses_mmx { rare::x87::in_mmx_mode(cpu, i, apply) } else { apply(cpu, i) })
}

/// Defines `look_up` from rows of the form `Mnemonics [Forms] => function(extra arguments);`.
macro_rules! meanings {
    ($($row:ident $(| $other:ident)* $([$($forms:tt)+])? => $($function:ident)::+ $(($($argument:expr),*))?;)*) => {
        /// A type for each row, named after its first mnemonic.
        pub mod rows {
            $(pub struct $row;)*
        }

        $(impl Meaning for rows::$row {
            const ID: u16 = Mnemonic::$row as u16;
            const FORMS: Forms = [$(Forms::$($forms)+,)? Forms::Any][0];

            #[inline(always)]
            fn apply<M: Machine>(m: &mut M, i: &Instruction) -> Step {
                $($function)::+(m, i $($(, $argument)*)?)
            }
        })*

        #[inline]
        pub fn look_up<T: Tier>(i: &Instruction, tier: T) -> Result<T::Output, T> {
            match i.mnemonic {
                $(Mnemonic::$row $(| Mnemonic::$other)* => Ok(tier.accept::<rows::$row>(i)),)*
                _ => Err(tier),
            }
        }
    };
}
use meanings;
