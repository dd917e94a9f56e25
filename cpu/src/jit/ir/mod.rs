//! The intermediate representation (IR): a trace as a straight list of operations that both hosts have.
//!
//! It is in static single assignment form: each [`Node`] makes at most one [`Value`], which never changes. Integers
//! narrower than 64 bits may have anything in their upper bits, and arithmetic is only ever 32 or 64 bits wide.

mod integer;
mod vector;

use std::ops::{Index, Range};

use super::quirks::Quirks;
use super::sites::Task;
use crate::Register;
use crate::x86::float::Rounding;
use crate::x86::ops::{Binary, Comparison, Lanewise, Unary, Width};

/// The result of the node with this index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value(pub u16);

/// Stands for an operand that is absent.
pub const NONE: Value = Value(0);

/// One of the guest's integer registers, or one half of a vector register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guest(pub u8);

impl Guest {
    pub const COUNT: usize = Register::COUNT + 32;

    pub fn integer(register: Register) -> Guest {
        Guest(register as u8)
    }

    pub fn vector(number: usize, half: usize) -> Guest {
        Guest((Register::COUNT + 2 * number + half) as u8)
    }

    pub fn index(self) -> usize {
        self.0.into()
    }

    pub fn is_vector(self) -> bool {
        self.index() >= Register::COUNT
    }

    /// The vector register's number, and which half of it this is.
    pub fn as_vector(self) -> Option<(usize, usize)> {
        self.index().checked_sub(Register::COUNT).map(|index| (index / 2, index % 2))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Integer(Comparison),
    /// The two have no set bit in common.
    Disjoint,
    /// Between the lowest lanes of two vectors, neither of which is a NaN. Only the unsigned comparisons are used.
    Float(Comparison),
}

/// A question about a node's first two operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Test {
    pub relation: Relation,
    pub width: Width,
    pub is_inverted: bool,
}

impl Test {
    pub fn inverted(self) -> Test {
        Test { is_inverted: !self.is_inverted, ..self }
    }
}

/// Arithmetic on floats that are known to need no special treatment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatOperation {
    Add,
    Subtract,
    Multiply,
    Divide,
    SquareRoot,
    /// The product of the first two operands, plus the third.
    MultiplyAdd,
    /// If the operands are equal, as two zeros are, these give the second.
    Minimum,
    Maximum,
    /// All ones where it holds.
    Compare(Comparison),
    Round(Rounding),
    /// From the other width of float.
    Convert,
    /// From and to lanes of 32-bit integers. The latter truncates.
    FromIntegers,
    ToIntegers,
}

/// An index into [`Graph::exits`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExitId(pub u16);

/// A [`RangeSlot`](super::slots::RangeSlot) in the context, through which some accesses find their memory on the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(pub u32);

/// Guest memory at the first operand plus `displacement`, which a [`Kind::Check`] has allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub slot: Slot,
    pub displacement: i32,
    /// In bytes.
    pub size: u8,
}

/// What a node does. The comments name its operands in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Nothing,
    Constant(u64),
    /// Reads a guest register, before the trace has changed it.
    Get(Guest),
    /// value
    Set(Guest),
    /// Reads the context at this offset.
    Field(u32, Width),
    /// value, and a condition without which nothing is stored
    SetField(u32, Width),
    /// pointer, value: stores to the host's memory at this offset from the pointer.
    StoreOnHost(u32, Width),

    Unary(Unary, Width),
    Binary(Binary, Width),
    /// base, index: either may be absent.
    Sum {
        width: Width,
        shift: u8,
        displacement: i32,
    },
    /// value
    Extend {
        from: Width,
        to: Width,
        signed: bool,
    },
    /// old, new: replaces the low bits of a 64-bit value.
    Insert(Width),
    /// left, right: one if the test holds, else zero.
    Truth(Test),
    /// left, right, if true, if false
    Select(Test),
    /// dividend, divisor: both of 64 bits, and the quotient must exist.
    Divide {
        signed: bool,
    },

    /// base
    Load(Place),
    /// base, value
    Store(Place),
    /// base: a load of less than 16 bytes is padded with zeros.
    LoadVector(Place),
    /// base, value
    StoreVector(Place),

    /// base: a hint, so the place need not be valid.
    Prefetch(Place),

    /// A vector in the context, at this offset.
    VectorField(u32),
    /// value
    SetVectorField(u32),
    VectorConstant([u8; 16]),
    /// A 64-bit integer, padded with zeros.
    VectorFrom,
    Lanewise(Lanewise, Width),
    /// left, right: the full products of their two lowest 32-bit lanes.
    MultiplyLong {
        signed: bool,
    },
    /// value, count: the count is less than the width.
    ShiftLanes(Binary, Width),
    /// first, second: each index picks one of their 32 bytes. An absent second is zeros.
    Shuffle([u8; 16]),
    /// table, indices
    Swizzle,
    Widen {
        width: Width,
        signed: bool,
    },
    Narrow {
        width: Width,
        signed: bool,
    },
    Signs(Width),
    Lane(Width, u8),
    /// vector, integer
    WithLane(Width, u8),

    /// Up to three inputs. A scalar result takes its other lanes from a fourth operand, if there is one.
    Float {
        operation: FloatOperation,
        width: Width,
        is_scalar: bool,
    },
    /// integer, and fourth the other lanes
    FloatFromInteger {
        from: Width,
        width: Width,
    },
    /// Truncates the lowest lane, which must fit.
    FloatToInteger {
        width: Width,
        to: Width,
    },
    /// left, right: stands for the flags of comparing two floats. It is never emitted.
    Order(Width),

    /// base: makes the accesses of this entry in [`Graph::checks`] possible, or takes a side exit.
    Check(u16),
    /// left, right: takes the side exit unless the test holds.
    Guard(Test, ExitId),
    /// float: takes the side exit unless the lowest lane is zero, or its exponent field is in `lowest..=highest`.
    GuardFloat {
        width: Width,
        lowest: u16,
        highest: u16,
        allows_zero: bool,
        exit: ExitId,
    },
    /// left, right: unless the test holds, calls the runtime to do the next of [`Graph::tasks`]. Without
    /// operands it always does.
    Assist(Test, ExitId),
    /// left, right: if the test holds, goes on at the exit's address.
    Branch(Test, ExitId),
    /// target: ends the trace. Without the operand, the target is the exit's address.
    End(Transfer, ExitId),
}

/// How a trace passes control on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    Jump,
    Call { returns_to: u64 },
    Return,
}

impl Kind {
    /// Whether it must be emitted even if nothing uses its value.
    pub fn has_effect(self) -> bool {
        use Kind::*;
        matches!(
            self,
            Set(_) | SetField(..) | SetVectorField(_) | StoreOnHost(..) | Store(_) | StoreVector(_) | Prefetch(_)
        ) || matches!(self, Check(_) | Guard(..) | GuardFloat { .. } | Assist(..) | Branch(..) | End(..))
    }

    pub fn gives_vector(self) -> bool {
        use Kind::*;
        match self {
            Get(guest) => guest.is_vector(),
            LoadVector(_) | VectorField(_) | VectorConstant(_) | VectorFrom | Lanewise(..) | MultiplyLong { .. } => {
                true
            }
            ShiftLanes(..) | Shuffle(_) | Swizzle | Widen { .. } | Narrow { .. } | WithLane(..) => true,
            Float { .. } | FloatFromInteger { .. } => true,
            _ => false,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub kind: Kind,
    pub operands: [Value; 4],
    /// All bits of an integer from this one up are zeros.
    pub bits: u8,
    /// Whether a guest register has held it. Then using it is cheaper than using what it was made from.
    pub is_named: bool,
}

/// A store to the context that has been put off, in the hope that it is never needed.
#[derive(Clone, Copy, Debug)]
pub struct Deferred {
    pub offset: u32,
    pub width: Width,
    pub value: Value,
    /// If there is one, the store happens only if its low byte is not zero.
    pub condition: Value,
}

/// A way out of a trace, and what it takes to make the guest's state exact there.
#[derive(Clone, Debug)]
pub struct Exit {
    /// The next guest instruction.
    pub address: u64,
    /// How many of the trace's instructions have completed.
    pub count: u16,
    /// In [`Graph::deferred`].
    pub stores: Range<u16>,
    /// What to do differently at `address` if this is a side exit that is taken often.
    pub lesson: Quirks,
    /// What is being done differently there already.
    pub quirks: Quirks,
}

/// Where a check finds its range of addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup {
    /// Its slot remembers the range that it last used.
    Slot,
    /// The slot only has to have been filled, because the base is a constant or the access is a mere hint.
    Constant,
    /// It moves between ranges, and so looks each address up in the interpreter's table.
    Table,
}

/// One check, and the accesses that it covers.
#[derive(Clone, Debug)]
pub struct Check {
    pub slot: Slot,
    /// Their bytes, from the base.
    pub offsets: Range<i32>,
    pub access: crate::Access,
    pub lookup: Lookup,
    pub exit: ExitId,
}

/// The bytes around a base that [`Slot::STACK`] vouches for. They may all be written.
pub const STACK_WINDOW: Range<i32> = -256..768;

impl Check {
    /// Which of a table entry's limits it must keep to.
    pub fn reach(&self) -> usize {
        usize::from(self.offsets.len() as u64 > crate::memory::REACHES[0])
    }

    /// The bytes, from the base, that must be accessible for it to pass.
    pub fn covered(&self) -> Range<i32> {
        if self.slot == Slot::STACK { STACK_WINDOW } else { self.offsets.clone() }
    }
}

/// One trace.
#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub exits: Vec<Exit>,
    pub deferred: Vec<Deferred>,
    pub checks: Vec<Check>,
    pub tasks: Vec<Task>,
    /// The first node of the present guest instruction.
    instruction_start: usize,
    /// Set if that instruction needs an operation that the IR lacks.
    pub is_unsupported: bool,
    /// Set besides if that is only because floating point is not in its plain mode.
    pub needs_plain_mode: bool,
}

impl Index<Value> for Graph {
    type Output = Node;

    fn index(&self, value: Value) -> &Node {
        &self.nodes[usize::from(value.0)]
    }
}

impl Graph {
    /// Starts a new trace, and keeps the memory.
    pub fn clear(&mut self) {
        self.nodes.clear();
        self.exits.clear();
        self.deferred.clear();
        self.checks.clear();
        self.tasks.clear();
        self.push(Kind::Nothing, []);
        self.begin_instruction();
    }

    pub fn begin_instruction(&mut self) {
        self.instruction_start = self.nodes.len();
        self.is_unsupported = false;
        self.needs_plain_mode = false;
    }

    pub fn push<const N: usize>(&mut self, kind: Kind, given: [Value; N]) -> Value {
        self.push_narrow(kind, given, 64)
    }

    /// For a result that has only so many `bits`.
    pub fn push_narrow<const N: usize>(&mut self, kind: Kind, given: [Value; N], bits: u64) -> Value {
        let mut operands = [NONE; 4];
        operands[..N].copy_from_slice(&given);
        self.nodes.push(Node { kind, operands, bits: bits as u8, is_named: false });
        Value(u16::try_from(self.nodes.len() - 1).expect("traces are short"))
    }

    /// The same, unless this instruction has made such a node already, as one that works out an address twice does.
    fn push_once(&mut self, kind: Kind, left: Value, right: Value, bits: u64) -> Value {
        let recent = &self.nodes[self.instruction_start..];
        match recent.iter().position(|node| node.operands[..2] == [left, right] && node.kind == kind) {
            Some(index) => Value((self.instruction_start + index) as u16),
            None => self.push_narrow(kind, [left, right], bits),
        }
    }

    pub fn name(&mut self, value: Value) {
        self.nodes[usize::from(value.0)].is_named = true;
    }

    /// What made `value`, if it is worth looking through.
    fn anonymous(&self, value: Value) -> (Kind, [Value; 4]) {
        let node = &self[value];
        (if node.is_named { Kind::Nothing } else { node.kind }, node.operands)
    }

    pub fn unsupported(&mut self) -> Value {
        self.is_unsupported = true;
        NONE
    }
}
