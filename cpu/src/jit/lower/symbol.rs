//! The numbers and vectors that the semantics compute with during translation. Each operation on one adds a node.

use std::cell::RefCell;

use crate::jit::ir::{Graph, Kind, Value};
use crate::x86::ops::{Binary, Bits, Comparison, Int, Lanes, Lanewise, Unary, Width};

#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    pub graph: &'a RefCell<Graph>,
    pub value: Value,
}

impl<'a> Symbol<'a> {
    pub fn make(self, build: impl FnOnce(&mut Graph) -> Value) -> Symbol<'a> {
        Symbol { value: build(&mut self.graph.borrow_mut()), ..self }
    }
}

impl Bits for Symbol<'_> {
    fn constant(self, width: Width, value: u64) -> Self {
        self.make(|graph| graph.constant(value & width.mask()))
    }

    fn unary(self, operation: Unary, width: Width) -> Self {
        self.make(|graph| graph.unary(operation, width, self.value))
    }

    fn binary(self, operation: Binary, width: Width, other: Self) -> Self {
        self.make(|graph| graph.binary(operation, width, self.value, other.value))
    }

    fn compare(self, comparison: Comparison, width: Width, other: Self) -> Self {
        self.make(|graph| graph.compare(comparison, width, self.value, other.value))
    }

    fn invert(self) -> Self {
        self.make(|graph| graph.invert(self.value))
    }

    fn select(self, _: Width, if_true: Self, if_false: Self) -> Self {
        self.make(|graph| graph.select(self.value, if_true.value, if_false.value))
    }

    fn resize(self, from: Width, to: Width, signed: bool) -> Self {
        self.make(|graph| graph.resize(self.value, from, to, signed))
    }
}

impl Lanes for Symbol<'_> {
    type Bits = Self;

    fn lanewise(self, operation: Lanewise, width: Width, other: Self) -> Self {
        self.make(|graph| graph.lanewise(operation, width, self.value, other.value))
    }

    fn shift(self, direction: Binary, width: Width, count: Int<Self>) -> Self {
        self.make(|graph| graph.shift_lanes(direction, width, self.value, count.bits.value))
    }

    fn shuffle(self, width: Width, other: Self, source: impl Fn(usize) -> usize) -> Self {
        self.make(|graph| graph.shuffle(self.value, other.value, width, source))
    }

    fn swizzle(self, indices: Self) -> Self {
        self.make(|graph| graph.push(Kind::Swizzle, [self.value, indices.value]))
    }

    fn widen(self, width: Width, signed: bool, high: bool) -> Self {
        self.make(|graph| graph.widen(self.value, width, signed, high))
    }

    fn narrow(self, width: Width, signed: bool, other: Self) -> Self {
        self.make(|graph| graph.push(Kind::Narrow { width, signed }, [self.value, other.value]))
    }

    fn signs(self, width: Width) -> Int<Self> {
        Int { bits: self.make(|graph| graph.signs(self.value, width)), width: Width::Dword }
    }

    fn lane(self, width: Width, index: usize) -> Int<Self> {
        Int { bits: self.make(|graph| graph.lane(self.value, width, index)), width }
    }

    fn with_lane(self, index: usize, value: Int<Self>) -> Self {
        self.make(|graph| graph.with_lane(self.value, index, value.bits.value, value.width))
    }
}
