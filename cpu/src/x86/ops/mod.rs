//! The small set of operations in which the meaning of every common instruction is written.
//!
//! The interpreter implements them by computing, the JIT by emitting code that computes. So one
//! function in `semantics` serves both, and the two tiers cannot disagree about an instruction.

mod int;
mod lanes;
mod outcome;

pub use int::{Binary, Bits, Comparison, Int, Unary, Width};
pub use lanes::{Lanes, Lanewise};
pub use outcome::{Cause, Condition, Flag, FlagUpdate, Outcome};

use crate::x86::float::sse::Operation;
use crate::x86::instruction::Operand;
use crate::{Access, Fault, Register};

/// The instruction did not complete. The machine knows why.
#[derive(Debug)]
pub struct Interrupted;

/// The result of anything that can fault.
pub type Step<T = ()> = Result<T, Interrupted>;

/// An integer as machine `M` holds it.
pub type IntOf<M> = Int<<M as Machine>::Bits>;

/// A vector of up to 256 bits, as its low and high halves.
pub type Halves<M> = [<M as Machine>::Vector; 2];

/// Combines a vector with another, in a way that is too long to spell out in the other operations.
pub type Helper = extern "C" fn(&mut [u8; 16], &[u8; 16]);

/// The state that instructions act on.
///
/// Faults are exact because of one rule: an instruction changes no register or flag until its last
/// fallible operation is done, and stores at most once.
pub trait Machine {
    type Bits: Bits;
    type Vector: Lanes<Bits = Self::Bits>;

    fn constant(&self, width: Width, value: u64) -> IntOf<Self>;
    fn vector_constant(&self, value: u128) -> Self::Vector;
    /// A vector with `value` in its lowest bits and zeros above.
    fn vector_from(&self, value: IntOf<Self>) -> Self::Vector;

    fn register(&mut self, register: Register) -> IntOf<Self>;
    fn set_register(&mut self, register: Register, value: IntOf<Self>);
    fn vector_register(&mut self, operand: Operand, half: usize) -> Self::Vector;
    fn set_vector_register(&mut self, operand: Operand, half: usize, value: Self::Vector);
    fn mxcsr(&mut self) -> IntOf<Self>;

    /// One if `condition` holds, else zero.
    fn condition(&mut self, condition: Condition) -> IntOf<Self>;
    fn update_flags(&mut self, update: FlagUpdate<Self::Bits>);
    fn update_flags_if(&mut self, condition: IntOf<Self>, update: FlagUpdate<Self::Bits>);

    /// With an `intent` to write, this faults where the later store would.
    fn load(&mut self, address: IntOf<Self>, width: Width, intent: Access) -> Step<IntOf<Self>>;
    fn store(&mut self, address: IntOf<Self>, value: IntOf<Self>) -> Step;
    /// Loads 256 bits if `wide`, else 128.
    fn load_vector(&mut self, address: IntOf<Self>, wide: bool) -> Step<Halves<Self>>;
    fn store_vector(&mut self, address: IntOf<Self>, wide: bool, value: Halves<Self>) -> Step;

    /// A hint that `address` will be needed soon. It never faults.
    fn prefetch(&mut self, _address: IntOf<Self>) {}

    /// Raises `fault(detail)` unless `condition` holds.
    fn require(&mut self, condition: IntOf<Self>, detail: IntOf<Self>, fault: fn(u64) -> Fault) -> Step;
    /// A branch to an impossible address faults at the branch, not at its target.
    fn require_canonical(&mut self, target: IntOf<Self>) -> Step;
    /// Faults unless `size` bytes could be stored at `address`.
    fn require_writable(&mut self, address: IntOf<Self>, size: usize) -> Step;
    /// The quotient of `high:low` and `divisor`, all of 64 bits.
    fn divide(&mut self, signed: bool, high: IntOf<Self>, low: IntOf<Self>, divisor: IntOf<Self>) -> Step<IntOf<Self>>;
    fn compute(&mut self, helper: Helper, state: Self::Vector, operand: Self::Vector) -> Self::Vector;
    /// Computes without trapping. Bits of the result beyond the operation's lanes must not be used.
    fn float(&mut self, operation: Operation, inputs: [Self::Vector; 3]) -> Self::Vector;
    /// Records the exceptions of this instruction's `float` operations, and traps if one is unmasked.
    fn finish_float(&mut self) -> Step;

    fn jump(&mut self, target: IntOf<Self>);
    fn jump_if(&mut self, condition: IntOf<Self>, target: u64);
}
