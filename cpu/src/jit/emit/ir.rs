//! A thin layer over Cranelift's function builder.

use std::cell::{Cell, RefCell};

use cranelift_codegen::ir::types::{I8, I16, I32, I64};
use cranelift_codegen::ir::{
    Block, BlockArg, Endianness, Function, InstructionData, MemFlagsData, Opcode, SigRef, Signature, Type,
    UserFuncName, Value,
};

use super::symbol::{Symbol, Term};
use crate::jit::compiler::Host;
use crate::x86::ops::{Binary, Int, Width};

/// `emit!(ir, iadd(a, b))` appends an instruction to the current block. Its arguments may emit too.
macro_rules! emit {
    ($ir:expr, $opcode:ident($($argument:expr),*)) => { emit!(@ $ir, $opcode, [], $($argument,)*) };
    (@ $ir:expr, $opcode:ident, [$($done:ident)*], $next:expr, $($rest:expr,)*) => {
        match $next { argument => emit!(@ $ir, $opcode, [$($done)* argument], $($rest,)*) }
    };
    (@ $ir:expr, $opcode:ident, [$($done:ident)*],) => {{
        use cranelift_codegen::{cursor::{Cursor, FuncCursor}, ir::InstBuilder};
        FuncCursor::new(&mut $ir.function.borrow_mut()).at_bottom($ir.block.get()).ins().$opcode($($done),*)
    }};
}
pub(in crate::jit) use emit;

/// Compiled code checks each guest access itself, so the host never has to trap.
pub const MEMORY: MemFlagsData = MemFlagsData::new().with_notrap();

/// The reserved register points this far into the context, so that short displacements reach the flags too.
pub const CONTEXT_BIAS: u64 = 128;

/// How many recent sums are searched for a repeat.
const SUMS_SEARCHED: usize = 24;

/// An operation and its operands. Taking the low bits counts as an `And`.
type Sum = (Binary, Term, Term);

/// A function under construction.
pub struct Ir {
    pub function: RefCell<Function>,
    pub block: Cell<Block>,
    fixed_context: Option<u64>,
    /// The latest copy of the context pointer, and the last block in which it may be used.
    context: Cell<Option<(Block, Value)>>,
    /// Address arithmetic on the way to the current block. Computing the same address twice gives the
    /// same value, which is how accesses are found to share a check.
    pub sums: RefCell<Vec<(Sum, Value)>>,
}

impl Ir {
    /// Also returns the function's parameters.
    pub fn new(host: &Host, signature: Signature) -> (Self, Vec<Value>) {
        let mut function = Function::with_name_signature(UserFuncName::default(), signature.clone());
        let entry = function.dfg.make_block();
        function.layout.append_block(entry);
        let parameters =
            signature.params.iter().map(|p| function.dfg.append_block_param(entry, p.value_type)).collect();
        (
            Self {
                function: function.into(),
                block: entry.into(),
                fixed_context: host.fixed_context,
                context: Cell::default(),
                sums: RefCell::default(),
            },
            parameters,
        )
    }

    /// The pointer to the [`Context`](crate::jit::Context), which lives in a reserved register. Taking a
    /// new copy on each path keeps the register allocator from ever spilling it.
    pub fn context(&self) -> Value {
        let value = self.context_at_hand().unwrap_or_else(|| match self.fixed_context {
            Some(address) => self.number(address + CONTEXT_BIAS),
            None => emit!(self, get_pinned_reg(I64)),
        });
        self.context.set(Some((self.block.get(), value)));
        value
    }

    /// A place in the context, as an argument for Rust code.
    pub fn address_of(&self, offset: usize) -> Value {
        emit!(self, iadd(self.context(), self.number(displacement(offset) as u64)))
    }

    pub fn field(&self, kind: Type, offset: usize) -> Value {
        emit!(self, load(kind, MEMORY, self.context(), displacement(offset)))
    }

    pub fn set_field(&self, offset: usize, value: Value) {
        emit!(self, store(MEMORY, value, self.context(), displacement(offset)));
    }

    /// Goes on in a block that can only be reached through the one that had this copy of the `context`.
    pub fn continue_in(&self, block: Block, context: Option<Value>) {
        let is_cold = self.function.borrow().layout.is_cold(block);
        self.resume(block, context.filter(|_| !is_cold));
    }

    /// Adds to a block that had this copy of the `context`.
    pub fn resume(&self, block: Block, context: Option<Value>) {
        self.context.set(context.map(|value| (block, value)));
        self.block.set(block);
    }

    /// The current block's copy of the context pointer, if it has one.
    pub fn context_at_hand(&self) -> Option<Value> {
        self.context.get().filter(|&(block, _)| block == self.block.get()).map(|(_, value)| value)
    }

    pub fn new_block(&self) -> Block {
        let mut function = self.function.borrow_mut();
        let block = function.dfg.make_block();
        function.layout.append_block(block);
        block
    }

    /// A block that is laid out away from the rest.
    pub fn cold_block(&self) -> Block {
        let block = self.new_block();
        self.function.borrow_mut().layout.set_cold(block);
        block
    }

    /// A block that is cold if the current one is.
    pub fn next_block(&self) -> Block {
        let is_cold = self.function.borrow().layout.is_cold(self.block.get());
        if is_cold { self.cold_block() } else { self.new_block() }
    }

    pub fn parameter(&self, block: Block, kind: Type) -> Value {
        self.function.borrow_mut().dfg.append_block_param(block, kind)
    }

    pub fn jump(&self, block: Block, arguments: &[Value]) {
        emit!(self, jump(block, &block_arguments(arguments)));
    }

    pub fn branch(&self, condition: Value, likely: (Block, &[Value]), other: (Block, &[Value])) {
        emit!(self, brif(condition, likely.0, &block_arguments(likely.1), other.0, &block_arguments(other.1)));
    }

    /// A branch between two warm blocks. Cranelift lays out a branch's second block first.
    pub fn fall_through_if(&self, condition: Int<Symbol>, next: Block, other: Block) {
        self.branch(condition.invert().value(), (other, &[]), (next, &[]));
    }

    /// Goes on only if `condition` holds.
    pub fn guard(&self, condition: Value, otherwise: Block, arguments: &[Value]) {
        let next = self.next_block();
        self.branch(condition, (next, &[]), (otherwise, arguments));
        self.continue_in(next, self.context_at_hand());
    }

    /// Ends a cold block by going back to `hot` if `condition` holds.
    pub fn rejoin(&self, condition: Value, hot: (Block, &[Value]), otherwise: Block) {
        // Moves on a direct edge would be laid out among the hot code.
        self.guard(condition, otherwise, &[]);
        self.jump(hot.0, hot.1);
    }

    pub fn call(&self, signature: Signature, callee: Value, arguments: &[Value]) -> Vec<Value> {
        self.context.take();
        let call = emit!(self, call_indirect(self.import(signature), callee, arguments));
        self.function.borrow().dfg.inst_results(call).to_vec()
    }

    /// Cranelift works out each imported signature afresh, so equal ones are imported once.
    fn import(&self, signature: Signature) -> SigRef {
        let mut function = self.function.borrow_mut();
        let known = function.dfg.signatures.iter().find(|(_, known)| **known == signature).map(|(known, _)| known);
        known.unwrap_or_else(|| function.import_signature(signature))
    }

    /// Leaves for a function with this one's signature.
    pub fn tail_call(&self, callee: Value, arguments: &[Value]) {
        let signature = self.function.borrow().signature.clone();
        emit!(self, return_call_indirect(self.import(signature), callee, arguments));
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.function.borrow().dfg.value_type(value)
    }

    pub fn definition(&self, value: Value) -> Option<InstructionData> {
        let dfg = &self.function.borrow().dfg;
        dfg.value_def(value).inst().map(|instruction| dfg.insts[instruction])
    }

    /// The same bits as another type.
    pub fn cast(&self, value: Value, kind: Type) -> Value {
        let value = if self.type_of(value) == kind { value } else { self.uncast(value) };
        let flags = MemFlagsData::new().with_endianness(Endianness::Little);
        if self.type_of(value) == kind { value } else { emit!(self, bitcast(kind, flags, value)) }
    }

    /// The value as the type that it was computed in.
    pub fn uncast(&self, value: Value) -> Value {
        match self.definition(value) {
            Some(InstructionData::LoadNoOffset { opcode: Opcode::Bitcast, arg, .. }) => arg,
            _ => value,
        }
    }

    /// Hosts clear the rest of the register for nothing, so that is done at once in case it is wanted.
    pub fn load(&self, width: Width, base: Value, offset: i32) -> Int<Symbol<'_>> {
        let wide = match width {
            Width::Byte => emit!(self, uload8(I64, MEMORY, base, offset)),
            Width::Word => emit!(self, uload16(I64, MEMORY, base, offset)),
            Width::Dword => emit!(self, uload32(MEMORY, base, offset)),
            Width::Qword => emit!(self, load(I64, MEMORY, base, offset)),
        };
        self.int(wide).to(width)
    }

    /// Whether a value is known to have only zeros above `width`.
    pub fn fits(&self, value: Value, width: Width) -> bool {
        match self.definition(value).map(|definition| definition.opcode()) {
            Some(Opcode::Uload8) => true,
            Some(Opcode::Uload16) => width >= Width::Word,
            Some(Opcode::Uload32) => width >= Width::Dword,
            _ => false,
        }
    }

    pub fn remember(&self, key: Sum, compute: impl FnOnce() -> Value) -> Symbol<'_> {
        let earlier = self.sums.borrow().iter().rev().take(SUMS_SEARCHED).find(|sum| sum.0 == key).map(|sum| sum.1);
        self.symbol(earlier.unwrap_or_else(|| {
            let value = compute();
            self.sums.borrow_mut().push((key, value));
            value
        }))
    }

    pub fn number(&self, value: u64) -> Value {
        emit!(self, iconst(I64, value as i64))
    }

    pub fn constant(&self, width: Width, value: u64) -> Int<Symbol<'_>> {
        Int { bits: Symbol { ir: self, term: Term { value: None, offset: value & width.mask() } }, width }
    }

    pub fn symbol(&self, value: Value) -> Symbol<'_> {
        Symbol { ir: self, term: Term { value: Some(value), offset: 0 } }
    }

    pub fn int(&self, value: Value) -> Int<Symbol<'_>> {
        Int { bits: self.symbol(value), width: Width::of_size(self.type_of(value).bytes() as usize) }
    }
}

/// Where a field of the context is from [`Ir::context`].
fn displacement(offset: usize) -> i32 {
    offset as i32 - CONTEXT_BIAS as i32
}

fn block_arguments(values: &[Value]) -> Vec<BlockArg> {
    values.iter().map(|&value| value.into()).collect()
}

pub fn integer_type(width: Width) -> Type {
    [I8, I16, I32, I64][width.bytes().ilog2() as usize]
}
