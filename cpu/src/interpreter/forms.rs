//! The operand forms that get handlers of their own.
//!
//! Such a handler overwrites the parts of the instruction that it knows with constants. The compiler
//! then folds away every decision that the shared semantics make about them.

use crate::Register;
use crate::instruction::Place::{Immediate, Memory, Vector};
use crate::instruction::{Instruction, Place};
use crate::ops::{Condition, Width};
use crate::semantics::Forms;

/// What is known of an instruction. Its address, if any, has no segment and 64 bits.
#[derive(Clone, Copy)]
pub struct Form {
    /// The place and size of the first two operands.
    operands: [Option<(Place, u8)>; 2],
    condition: Option<Condition>,
    vex: Option<bool>,
}

const REGISTER: Place = Place::Register;

impl Form {
    /// Form number `n` of a family.
    pub const fn nth(family: Forms, n: usize) -> Option<Form> {
        const PAIRS: [(Place, Place); 5] =
            [(REGISTER, REGISTER), (REGISTER, Memory), (Memory, REGISTER), (REGISTER, Immediate), (Memory, Immediate)];
        const PLACES: [Place; 3] = [REGISTER, Memory, Immediate];
        const VECTORS: [(Place, Place); 3] = [(Vector, Memory), (Memory, Vector), (Vector, Vector)];
        let size = [8, 4][n % 2];
        Some(match (family, n) {
            (Forms::Single, ..6) => Form { operands: [Some((PLACES[n / 2], size)), None], ..Form::ANY },
            (Forms::Byte, 0) => Form { operands: [Some((REGISTER, 1)), None], ..Form::ANY },
            (Forms::Bare, 0) => Form { operands: [Some((Place::Absent, 8)), None], ..Form::ANY },
            (Forms::Pair, ..20) => Form::of(PAIRS[n % 5].0, 8 >> (n / 5), PAIRS[n % 5].1, 8 >> (n / 5)),
            (Forms::Source, ..4) => Form::of(REGISTER, size, PLACES[n / 2], size),
            (Forms::Narrower, ..12) => Form::of(REGISTER, size, PLACES[n / 2 % 2], 1 << (n / 4)),
            (Forms::Address, ..2) => Form::of(REGISTER, size, Memory, 0),
            (Forms::Shift, ..4) => Form::of(REGISTER, size, [Immediate, REGISTER][n / 2], 1),
            (Forms::Conditional, ..16) => Form { condition: Some(Condition::ALL[n]), ..Form::ANY },
            (Forms::VectorMove, ..9) => {
                let size = [16, 16, 32][n / 3];
                Form { vex: Some(n >= 3), ..Form::of(VECTORS[n % 3].0, size, VECTORS[n % 3].1, size) }
            }
            _ => return None,
        })
    }

    pub const ANY: Form = Form { operands: [None; 2], condition: None, vex: None };

    const fn of(first: Place, first_size: u8, second: Place, second_size: u8) -> Form {
        Form { operands: [Some((first, first_size)), Some((second, second_size))], ..Form::ANY }
    }

    #[inline(always)]
    pub fn matches(self, i: &Instruction) -> bool {
        let is_known =
            |n: usize| self.operands[n].is_none_or(|known| known == (i.operands[n].place, i.operands[n].size));
        is_known(0)
            && is_known(1)
            && self.condition.is_none_or(|condition| condition == i.condition)
            && self.vex.is_none_or(|vex| vex == i.vex)
            && i.memory.segment == Register::Zero
            && !i.memory.narrow
    }

    /// The same instruction, with everything that this form knows spelled out.
    #[inline(always)]
    pub fn apply(self, mut i: Instruction) -> Instruction {
        if let Some((place, size)) = self.operands[0] {
            (i.operands[0].place, i.operands[0].size, i.operands[0].width) = (place, size, Width::of_size(size.into()));
        }
        if let Some((place, size)) = self.operands[1] {
            (i.operands[1].place, i.operands[1].size, i.operands[1].width) = (place, size, Width::of_size(size.into()));
        }
        i.condition = self.condition.unwrap_or(i.condition);
        i.vex = self.vex.unwrap_or(i.vex);
        (i.memory.segment, i.memory.narrow) = (Register::Zero, false);
        i
    }
}
