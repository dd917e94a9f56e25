//! The ways out of a region: calls, returns, jumps to other regions, and help from the interpreter.
//!
//! A guest call is a host call, so the host predicts returns. Each region returns the address that the
//! guest's `ret` went to, and a caller that expected another one passes it up.

use std::mem::offset_of;

use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{Block, Value};

use rustc_hash::FxHashMap;

use super::ir::{MEMORY, emit};
use super::symbol::Symbol;
use super::{Emitter, LONGEST_UNCHECKED};
use crate::interpreter::Decoded;
use crate::jit::Context;
use crate::jit::cell::Cell;
use crate::jit::sites::{Site, interpret_some};
use crate::jit::stubs::{BUDGET, assistant_signature, region_signature, signature};
use crate::jit::translations::{JUMP_TABLE_SIZE, JumpEntry};
use crate::x86::ops::{Comparison, Int, Width};

/// Blocks that all exits of a kind share, since each epilogue is long.
#[derive(Default)]
pub struct SharedExits {
    /// For each frame. Takes the code to run, the guest address, and the budget.
    leave: FxHashMap<usize, Block>,
    /// For each frame. Takes the guest address and the budget.
    resume: FxHashMap<usize, Block>,
    /// Takes the values to return.
    pass_up: Option<Block>,
}

impl<'a> Emitter<'a> {
    pub fn add_site(&mut self, site: Site) -> usize {
        self.sites.push(site);
        self.first_site + self.sites.len() - 1
    }

    /// Has the runtime do a site's work. No host register changes. Returns its one-bit answer.
    pub fn assist(&mut self, site: Site) -> Value {
        let site = self.add_site(site);
        self.call_assistant(site)
    }

    /// Arguments would tie values to certain registers, so everything goes through the exchange.
    pub fn call_assistant(&self, site: usize) -> Value {
        self.ir.set_field(offset_of!(Context, exchange.site), self.ir.number(site as u64));
        let assistant = self.ir.field(I64, offset_of!(Context, exchange.stubs.assist));
        self.ir.call(assistant_signature(), assistant, &[]);
        self.ir.field(I8, offset_of!(Context, exchange.answer))
    }

    fn publish(&mut self) {
        self.write_back();
        self.store_flags();
    }

    /// Has the interpreter run instructions that are not compiled.
    pub fn interpret(&mut self, ops: &[Decoded]) {
        self.publish();
        let (ir, site) = (self.ir, self.add_site(Site::Interpret(ops.into())));
        self.ir.set_field(BUDGET, self.path.budget.value());
        let helper = ir.number(interpret_some as *const () as u64);
        let result =
            ir.call(signature(self.host.convention, 2, 1), helper, &[ir.address_of(0), ir.number(site as u64)])[0];
        let budget = self.ir.field(I64, BUDGET);
        self.pass_up_unless(ir.int(result).equals(0), [result, budget]);
        self.path = self.path.after_call(ir.int(budget), self.stack_depth().unwrap_or(0));
    }

    pub fn call(&mut self, target: Int<Symbol<'a>>, return_address: u64) {
        self.publish();
        let code = self.code_at(target, offset_of!(Context, exchange.stubs.arrive));
        self.call_code(code, target.value(), return_address);
    }

    fn call_code(&mut self, code: Value, address: Value, return_address: u64) {
        let ir = self.ir;
        let results = ir.call(region_signature(), code, &[address, self.path.budget.value()]);
        self.pass_up_unless(ir.int(results[0]).equals(return_address), [results[0], results[1]]);
        self.path = self.path.after_call(ir.int(results[1]), self.stack_depth().map_or(0, |depth| depth + 8));
    }

    fn pass_up_unless(&mut self, is_expected: Int<Symbol<'a>>, results: [Value; 2]) {
        let ir = self.ir;
        let block =
            self.exits.pass_up.unwrap_or_else(|| self.share(|_, results: [_; 2]| _ = emit!(ir, return_(&results))));
        self.exits.pass_up = Some(block);
        ir.guard(is_expected.value(), block, &results);
    }

    /// A cold block with parameters, for many exits to jump to.
    fn share<const N: usize>(&mut self, fill: impl FnOnce(&mut Self, [Value; N])) -> Block {
        let block = self.ir.cold_block();
        let parameters = [I64; N].map(|kind| self.ir.parameter(block, kind));
        self.aside(block, self.path.blank(), |emitter| fill(emitter, parameters));
        block
    }

    pub fn return_to(&mut self, target: Int<Symbol<'a>>) {
        self.publish();
        emit!(self.ir, return_(&[target.value(), self.path.budget.value()]));
    }

    /// Jumps to code outside the region.
    pub fn leave_for(&mut self, target: Int<Symbol<'a>>) {
        if target.known().is_none() {
            let origin = self.ir.constant(Width::Dword, self.region.nodes[self.node].block.0.into());
            self.ir.set_field(offset_of!(Context, exchange.jump_origin), origin.value());
        }
        self.publish();
        let code = self.code_at(target, offset_of!(Context, exchange.stubs.arrive_by_jump));
        self.hand_over(code, target.value());
    }

    pub fn resume_in_interpreter(&mut self, address: Option<u64>) {
        self.publish();
        let address = match address {
            Some(address) => self.ir.number(address),
            None => self.int(Cell::Target).value(),
        };
        let frame = self.path.frame;
        let block = self.exits.resume.get(&frame).copied().unwrap_or_else(|| {
            self.share(|emitter, [address, budget]| {
                let entry = emitter.ir.constant(Width::Dword, emitter.region.entry.0.into());
                emitter.ir.set_field(offset_of!(Context, exchange.region_left), entry.value());
                emitter.path.budget = emitter.ir.int(budget);
                emitter.hand_over(emitter.ir.field(I64, offset_of!(Context, exchange.stubs.resume)), address);
            })
        });
        self.exits.resume.insert(frame, block);
        self.ir.jump(block, &[address, self.path.budget.value()]);
    }

    /// Has `code` run the rest of the current function. For an inlined one that is a call, after which
    /// the rest of its caller is left in the same way.
    fn hand_over(&mut self, code: Value, address: Value) {
        let (ir, frame) = (self.ir, self.path.frame);
        let block = self.exits.leave.get(&frame).copied().unwrap_or_else(|| {
            self.share(|emitter, [code, address, budget]| {
                let Some(caller) = emitter.region.return_from(frame) else {
                    return ir.tail_call(code, &[address, budget]);
                };
                emitter.path.budget = ir.int(budget);
                emitter.call_code(code, address, caller.address);
                emitter.path.frame = caller.frame;
                emitter.leave_for(ir.constant(Width::Qword, caller.address));
            })
        });
        self.exits.leave.insert(frame, block);
        ir.jump(block, &[code, address, self.path.budget.value()]);
    }

    /// The host code for a guest address: through its link if it is fixed, else from the jump table, else
    /// the stub in the given field.
    fn code_at(&self, target: Int<Symbol<'a>>, stub: usize) -> Value {
        let ir = self.ir;
        let load = |address: Value, offset: usize| ir.int(emit!(ir, load(I64, MEMORY, address, offset as i32)));
        if let Some(&link) = target.known().and_then(|address| self.region.links.get(&address)) {
            return load(ir.number(link), 0).value();
        }
        let entry = (target.index_in(JumpEntry::ALIGNMENT, JUMP_TABLE_SIZE, size_of::<JumpEntry>())
            + self.region.jump_table)
            .value();
        let is_found = load(entry, offset_of!(JumpEntry, address)).equals(target);
        is_found.select(load(entry, offset_of!(JumpEntry, code)), ir.int(self.ir.field(I64, stub))).value()
    }

    /// Leaves the last instructions before a stop to the interpreter.
    pub fn check_budget(&mut self, node: usize) {
        self.make_room();
        let unpaid = self.path.budget.bits.term.offset;
        let needed = (LONGEST_UNCHECKED as u64).wrapping_sub(unpaid);
        let is_enough = (self.path.budget - unpaid).compare(Comparison::Less, needed).invert();
        self.path.unchecked = 0;
        self.begin_instruction(self.region.nodes[node].address());
        self.retreat_unless(is_enough);
    }

    /// Keeps guest recursion from exhausting the host's stack.
    pub fn check_stack(&mut self) {
        let limit = self.ir.int(self.ir.field(I64, offset_of!(Context, exchange.stack_limit)));
        self.retreat_unless(limit.below(self.ir.int(emit!(self.ir, get_stack_pointer(I64)))));
    }
}
