//! Names for the guest state that compiled code keeps in the host's registers.

use std::mem::offset_of;

use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{I8X16, I64};

use super::Context;
use crate::Register;

/// Some cells, each as its [`Cell::bit`].
pub type RegisterSet = u64;

/// A piece of state with a home in the context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell {
    Register(Register),
    /// A vector register's number, and which half.
    Vector(usize, usize),
    /// Carries the target of an indirect jump to the region's switch.
    Target,
    /// Where the next records for an observer go.
    NextAccess,
    NextTurn,
}

impl Cell {
    pub fn offset(self) -> usize {
        match self {
            Cell::Register(register) => offset_of!(Context, interpreter.core.registers.integer) + 8 * register as usize,
            Cell::Vector(number, half) => {
                offset_of!(Context, interpreter.core.registers.vector) + 32 * number + 16 * half
            }
            Cell::NextAccess => offset_of!(Context, interpreter.core.recorder.accesses.next),
            Cell::NextTurn => offset_of!(Context, interpreter.core.recorder.turns.next),
            Cell::Target => offset_of!(Context, interpreter.core.registers.rip),
        }
    }

    /// Its bit in a [`RegisterSet`], if it has one.
    pub fn bit(self) -> RegisterSet {
        match self {
            Cell::Register(register) if (register as usize) < Register::GENERAL.len() => 1 << register as usize,
            Cell::Vector(number, 0) => 1 << (Register::GENERAL.len() + number),
            Cell::NextAccess => 1 << 32,
            Cell::NextTurn => 1 << 33,
            _ => 0,
        }
    }

    pub fn all_in(set: RegisterSet) -> impl Iterator<Item = Cell> {
        let vectors = (0..16).map(|number| Cell::Vector(number, 0));
        Register::GENERAL
            .into_iter()
            .map(Cell::Register)
            .chain(vectors)
            .chain([Cell::NextAccess, Cell::NextTurn])
            .filter(move |cell| cell.bit() & set != 0)
    }

    pub fn kind(self) -> Type {
        if matches!(self, Cell::Vector(..)) { I8X16 } else { I64 }
    }
}
