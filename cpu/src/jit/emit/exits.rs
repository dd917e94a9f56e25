//! The ways out of a region: calls, returns, jumps to other regions, and help from the interpreter.
//!
//! A guest call is a host call, so the host predicts returns. Each region returns the address that the
//! guest's `ret` went to, and a caller that expected another one passes it up.

use std::mem::offset_of;

use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{Block, Value};

use rustc_hash::FxHashMap;

use super::Emitter;
use super::ir::{MEMORY, Symbol, emit};
use super::state::{Cell, Path};
use crate::interpreter::Decoded;
use crate::jit::sites::{Site, interpret_some};
use crate::jit::stubs::{assistant_signature, helper_signature, region_signature};
use crate::jit::translations::{JUMP_TABLE_SIZE, JumpEntry};
use crate::jit::{Context, PAUSED};
use crate::ops::{Comparison, Int, Width};

/// Blocks that all exits of a kind share, since each epilogue is long.
#[derive(Default)]
pub struct SharedExits {
    /// For each frame. Takes the code to run, the guest address, and the unpaid count.
    leave: FxHashMap<usize, Block>,
    /// Takes the value to return.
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
        self.set_field(offset_of!(Context, exchange.site), self.ir.number(site as u64));
        let assistant = self.field(I64, offset_of!(Context, exchange.stubs.assist));
        self.ir.call(assistant_signature(), assistant, &[]);
        self.field(I8, offset_of!(Context, exchange.answer))
    }

    fn publish(&mut self) {
        self.write_back();
        self.store_flags();
    }

    /// Has the interpreter run instructions that are not compiled.
    pub fn interpret(&mut self, ops: &[Decoded]) {
        self.publish();
        let (ir, unpaid) = (self.ir, self.path.unpaid);
        let site = self.add_site(Site::Interpret { ops: ops.into(), unpaid });
        let helper = ir.number(interpret_some as *const () as u64);
        let result =
            ir.call(helper_signature(self.host.convention, 2), helper, &[ir.context(), ir.number(site as u64)]);
        self.pass_up_unless(ir.int(result.unwrap_or(helper)), |result| result.differs(PAUSED));
        self.path = Path::starting(None, self.path.frame, unpaid + ops.len() as i64, self.stack_depth().unwrap_or(0));
    }

    pub fn call(&mut self, target: Int<Symbol<'a>>, return_address: u64) {
        self.pay(0);
        self.publish();
        let code = self.code_at(target, offset_of!(Context, exchange.stubs.arrive));
        self.call_code(code, target.value(), return_address);
    }

    fn call_code(&mut self, code: Value, address: Value, return_address: u64) {
        let result = self.ir.call(region_signature(), code, &[address]);
        self.pass_up_unless(self.ir.int(result.unwrap_or(code)), |result| result.equals(return_address));
        self.path = Path::starting(None, self.path.frame, 0, self.stack_depth().map_or(0, |depth| depth + 8));
    }

    fn pass_up_unless(&mut self, result: Int<Symbol<'a>>, is_expected: impl Fn(Int<Symbol<'a>>) -> Int<Symbol<'a>>) {
        let block = self.exits.pass_up.unwrap_or_else(|| {
            let block = self.ir.cold_block();
            self.aside(block, Path::default(), |emitter| {
                emit!(emitter.ir, return_(&[emitter.ir.parameter(block, I64)]))
            });
            block
        });
        self.exits.pass_up = Some(block);
        self.ir.guard(is_expected(result).value(), block, &[result.value()]);
    }

    pub fn return_to(&mut self, target: Int<Symbol<'a>>) {
        self.pay(0);
        self.publish();
        emit!(self.ir, return_(&[target.value()]));
    }

    /// Jumps to code outside the region.
    pub fn leave_for(&mut self, target: Int<Symbol<'a>>) {
        if target.known().is_none() {
            let origin = self.ir.constant(Width::Dword, self.region.nodes[self.node].block.0.into());
            self.set_field(offset_of!(Context, exchange.jump_origin), origin.value());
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
        self.hand_over(self.field(I64, offset_of!(Context, exchange.stubs.resume)), address);
    }

    /// Has `code` run the rest of the current function. For an inlined one that is a call, after which
    /// the rest of its caller is left in the same way.
    fn hand_over(&mut self, code: Value, address: Value) {
        let (ir, frame) = (self.ir, self.path.frame);
        let block = self.exits.leave.get(&frame).copied().unwrap_or_else(|| {
            let block = ir.cold_block();
            let [code, address, unpaid] = [I64; 3].map(|kind| ir.parameter(block, kind));
            self.aside(block, Path::default(), |emitter| {
                let budget = offset_of!(Context, interpreter.core.budget);
                emitter.set_field(budget, emit!(ir, isub(emitter.field(I64, budget), unpaid)));
                let entry = ir.constant(Width::Dword, emitter.region.entry.0.into());
                emitter.set_field(offset_of!(Context, exchange.region_left), entry.value());
                let Some(caller) = emitter.region.return_from(frame) else { return ir.tail_call(code, &[address]) };
                emitter.call_code(code, address, caller.address);
                emitter.path.frame = caller.frame;
                emitter.leave_for(ir.constant(Width::Qword, caller.address));
            });
            block
        });
        self.exits.leave.insert(frame, block);
        ir.jump(block, &[code, address, ir.number(self.path.unpaid as u64)]);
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
        is_found.select(load(entry, offset_of!(JumpEntry, code)), ir.int(self.field(I64, stub))).value()
    }

    /// Leaves the last instructions before a stop to the interpreter. No path runs more instructions
    /// than the region has without coming to such a check.
    pub fn check_budget(&mut self, node: usize) {
        self.make_room();
        let needed = self.region.size as i64 + self.path.unpaid;
        let is_enough = self.int(Cell::Budget).compare(Comparison::Less, needed as u64).invert();
        self.begin_instruction(self.region.nodes[node].address());
        self.retreat_unless(is_enough);
    }

    /// Keeps guest recursion from exhausting the host's stack.
    pub fn check_stack(&mut self) {
        let limit = self.ir.int(self.field(I64, offset_of!(Context, exchange.stack_limit)));
        self.retreat_unless(limit.below(self.ir.int(emit!(self.ir, get_stack_pointer(I64)))));
    }
}
