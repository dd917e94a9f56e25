//! Watching a guest run.

use crate::memory::Access;

/// Hears of everything that a guest does, in order, and cannot change it.
///
/// An observed run takes a separate, slower path through the interpreter, so a run without an observer
/// pays nothing for the possibility.
pub trait Observer {
    /// The instruction of `length` bytes at `address` is about to run. It may yet fault.
    fn instruction(&mut self, _address: u64, _length: u8) {}

    /// That instruction read or wrote `size` bytes at `address`.
    fn access(&mut self, _address: u64, _size: usize, _access: Access) {}

    /// That instruction was a branch, and has run.
    fn branch(&mut self, _branch: Branch) {}
}

/// A branch instruction that has run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    /// What sort of instruction it was.
    pub kind: BranchKind,
    /// Its address.
    pub from: u64,
    /// The address of the instruction that runs next.
    pub to: u64,
    /// False only for a conditional jump that fell through.
    pub taken: bool,
}

/// The sorts of branch instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BranchKind {
    /// A jump that depends on the flags or on `rcx`.
    Conditional,
    /// A jump to a fixed address.
    Jump,
    /// A jump to a computed address.
    IndirectJump,
    /// A call of a fixed address.
    Call,
    /// A call of a computed address.
    IndirectCall,
    /// A return.
    Return,
}
