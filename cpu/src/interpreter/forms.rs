//! The operand forms that get handlers of their own.
//!
//! Such a handler knows most of its instruction as constants, and the compiler folds away every decision that the
//! shared semantics make about them. Only the rest is stored, as a [`Brief`].

use crate::Register;
use crate::x86::instruction::Place::{Absent, Immediate, Memory, Vector};
use crate::x86::instruction::{Address, Instruction, Mnemonic, Operand, Place};
use crate::x86::ops::{Condition, Width};
use crate::x86::semantics::Forms;

/// What is known of an instruction. Its address, if any, is one that [`flat_address`] accepts.
#[derive(Clone, Copy)]
pub struct Form {
    /// The place and size of each operand.
    operands: [(Place, u8); 3],
    condition: Condition,
    vex: bool,
}

/// What a [`Form`] leaves open.
#[derive(Clone, Copy)]
pub struct Brief {
    /// The displacement if there is an address, and else the immediate.
    pub value: u64,
    /// The immediate if there is an address.
    small: i32,
    mnemonic: Mnemonic,
    registers: [Register; 3],
    base: Register,
    index: Register,
    scale: u8,
    aligned: bool,
    length: u8,
    /// How many bytes of its block come after it.
    distance: u8,
}

const REGISTER: Place = Place::Register;
const NONE: (Place, u8) = (Absent, 8);
const XMM: (Place, u8) = (Vector, 16);
const YMM: (Place, u8) = (Vector, 32);

/// Of [`Forms::Pair`], in the order of their numbers.
const PAIRS: [(Place, Place); 5] =
    [(REGISTER, REGISTER), (REGISTER, Memory), (Memory, REGISTER), (REGISTER, Immediate), (Memory, Immediate)];

impl Form {
    /// Form number `n` of a family.
    pub const fn nth(family: Forms, n: usize) -> Option<Form> {
        const PLACES: [Place; 3] = [REGISTER, Memory, Immediate];
        let size = [8, 4][n % 2];
        let (register, source) = ((REGISTER, size), (PLACES[n / 2 % 2], size));
        let form = match (family, n) {
            (Forms::Bare | Forms::Ignored, 0) => Form::of([]),
            (Forms::Single, ..6) => Form::of([(PLACES[n / 2], size)]),
            (Forms::Pair, ..20) => Form::of([(PAIRS[n % 5].0, 8 >> (n / 5)), (PAIRS[n % 5].1, 8 >> (n / 5))]),
            (Forms::Source | Forms::Product, ..4) => Form::of([register, source]),
            (Forms::Product, ..8) => Form::of([register, source, (Immediate, size)]),
            (Forms::Narrower, ..12) => Form::of([register, (source.0, 1 << (n / 4))]),
            (Forms::Address, ..2) => Form::of([register, (Memory, 0)]),
            (Forms::Shift, ..4) => Form::of([register, ([Immediate, REGISTER][n / 2], 1)]),
            (Forms::Shift, ..6) => Form::of([(REGISTER, size / 4), (Immediate, 1)]),
            (Forms::Triple, ..4) => Form::of([register, register, [register, (Immediate, 1)][n / 2]]).with_vex(true),
            (Forms::JumpIf, ..16) => Form::of([(Immediate, 8)]).on(n),
            (Forms::SetIf, ..16) => Form::of([(REGISTER, 1)]).on(n),
            (Forms::MoveIf, ..32) => Form::of([register, register]).on(n / 2),
            (Forms::VectorMove, ..9) => {
                let (vector, memory) = if n < 6 { (XMM, (Memory, 16)) } else { (YMM, (Memory, 32)) };
                Form::of([[vector, memory], [memory, vector], [vector, vector]][n % 3]).with_vex(n >= 3)
            }
            (Forms::LaneMove(size), ..5) => {
                let other = (PLACES[n % 2], size);
                Form::of([[XMM, other], [other, XMM], [XMM, XMM]][n / 2])
            }
            (Forms::Scalar(size), ..2) => Form::of([XMM, [XMM, (Memory, size)][n]]),
            (Forms::Lanes, ..2) => Form::of([XMM, [XMM, (Memory, 16)][n]]),
            (Forms::Lanes, ..4) => Form::of([YMM, YMM, [YMM, (Memory, 32)][n - 2]]).with_vex(true),
            (Forms::Shuffle, 0) => Form::of([XMM, XMM, (Immediate, 1)]),
            (Forms::Signs, ..2) => Form::of([(REGISTER, 4), [XMM, YMM][n]]).with_vex(n == 1),
            _ => return None,
        };
        Some(form)
    }

    const fn of<const N: usize>(given: [(Place, u8); N]) -> Form {
        let mut operands = [NONE; 3];
        operands.split_at_mut(N).0.copy_from_slice(&given);
        Form { operands, condition: Condition::ALL[0], vex: false }
    }

    const fn with_vex(self, vex: bool) -> Form {
        Form { vex, ..self }
    }

    const fn on(self, condition: usize) -> Form {
        Form { condition: Condition::ALL[condition], ..self }
    }

    /// `None` for an instruction that no form could describe.
    pub fn of_instruction(i: &Instruction) -> Option<Form> {
        let operands = [0, 1, 2].map(|n| (i.operands[n].place, i.operands[n].size));
        let is_plain = i.operands[3].place == Absent && flat_address(i).is_some();
        is_plain.then_some(Form { operands, condition: i.condition, vex: i.vex })
    }

    pub fn is_indexed(i: &Instruction) -> bool {
        flat_address(i).is_none_or(|address| address.index != Register::Zero)
    }

    /// All of it as one number, which is quick to compare.
    pub const fn key(self) -> u64 {
        let [(a, a_size), (b, b_size), (c, c_size)] = self.operands;
        u64::from_le_bytes([a as u8, a_size, b as u8, b_size, c as u8, c_size, self.condition as u8, self.vex as u8])
    }

    /// The number in `family` of the form with these operands.
    pub const fn number<const N: usize>(family: Forms, operands: [(Place, u8); N]) -> usize {
        let mut n = 0;
        while Form::nth(family, n).expect("the family has no such form").key() != Form::of(operands).key() {
            n += 1;
        }
        n
    }

    /// The whole instruction again, which lies in a block that ends at `end`.
    #[inline(always)]
    pub fn complete(self, brief: &Brief, end: u64) -> Instruction {
        let operand = |n: usize| {
            let (place, size) = self.operands[n];
            Operand { place, register: brief.registers[n], size, width: Width::of_size(size.into()) }
        };
        let &Brief { value, base, index, scale, aligned, .. } = brief;
        let has_address = self.operands[0].0 == Memory || self.operands[1].0 == Memory || self.operands[2].0 == Memory;
        Instruction {
            next: end - u64::from(brief.distance),
            immediate: if has_address { brief.small as u64 } else { value },
            memory: Address { displacement: value, base, index, scale, aligned, ..Address::NONE },
            mnemonic: brief.mnemonic,
            operands: [operand(0), operand(1), operand(2), Operand::ABSENT],
            length: brief.length,
            condition: self.condition,
            vex: self.vex,
            ..Instruction::BLANK
        }
    }
}

impl Brief {
    /// `i` lies in a block that ends at `end`.
    pub fn of(i: &Instruction, end: u64) -> Brief {
        let has_address = i.operands.iter().any(|operand| operand.place == Memory);
        let Address { base, index, scale, aligned, .. } = flat_address(i).unwrap_or(i.memory);
        Brief {
            value: if has_address { i.memory.displacement } else { i.immediate },
            small: i.immediate as i32,
            mnemonic: i.mnemonic,
            registers: [0, 1, 2].map(|n| i.operands[n].register),
            base,
            index,
            scale,
            aligned,
            length: i.length,
            distance: (end - i.next) as u8,
        }
    }
}

/// The same address with 64 bits and no segment. A segment's base can take the place of a missing register.
fn flat_address(i: &Instruction) -> Option<Address> {
    let Address { segment, base, index, narrow, .. } = i.memory;
    let flat = Address { segment: Register::Zero, base: segment, ..i.memory };
    match (segment, base, index) {
        _ if narrow => None,
        (Register::Zero, ..) => Some(i.memory),
        (_, Register::Zero, _) => Some(flat),
        // Faults through these two are of another kind.
        (_, Register::Rsp | Register::Rbp, _) => None,
        (.., Register::Zero) => Some(Address { index: base, scale: 0, ..flat }),
        _ => None,
    }
}
