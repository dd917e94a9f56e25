//! The small functions between Rust and compiled code. Cranelift makes them too, so that no host needs
//! any assembly.

use std::mem::offset_of;

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, Function, Signature};
use cranelift_codegen::isa::CallConv;

use super::Context;
use super::compiler::Host;
use super::dispatch::{self, Arrival};
use super::emit::ir::{Ir, MEMORY, emit};
use super::sites;
use super::translations::Code;

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Stubs {
    /// Lets Rust call a region: `(context, address, code)`.
    pub enter: Code,
    /// Calls [`sites::assist`], preserving every register.
    pub assist: Code,
    /// The interpreter in the shape of a region, once for each [`Arrival`].
    pub arrive: Code,
    pub arrive_by_jump: Code,
    pub resume: Code,
}

fn signature(convention: CallConv, parameters: usize, results: usize) -> Signature {
    let words = |count| vec![AbiParam::new(I64); count];
    Signature { params: words(parameters), returns: words(results), call_conv: convention }
}

/// A region takes its guest address. It returns where the guest's function returned to.
pub fn region_signature() -> Signature {
    signature(CallConv::Tail, 1, 1)
}

pub fn assistant_signature() -> Signature {
    signature(CallConv::PreserveAll, 0, 0)
}

pub fn helper_signature(convention: CallConv, parameters: usize) -> Signature {
    signature(convention, parameters, 1)
}

impl Stubs {
    pub fn build(host: &Host, mut install: impl FnMut(Function) -> Option<Code>) -> Option<Stubs> {
        Some(Stubs {
            enter: install(enter(host))?,
            assist: install(assist(host))?,
            arrive: install(interpret(host, Arrival::Direct))?,
            arrive_by_jump: install(interpret(host, Arrival::ByJump))?,
            resume: install(interpret(host, Arrival::Retreat))?,
        })
    }
}

fn enter(host: &Host) -> Function {
    let (ir, parameters) = Ir::new(host, helper_signature(host.convention, 3));
    // To Rust, the reserved register is one that a callee must preserve.
    let saved = host.fixed_context.is_none().then(|| ir.context());
    saved.map(|_| emit!(ir, set_pinned_reg(parameters[0])));
    let result = ir.call(region_signature(), parameters[2], &[parameters[1]]);
    saved.map(|saved| emit!(ir, set_pinned_reg(saved)));
    emit!(ir, return_(result.as_slice()));
    ir.function.into_inner()
}

fn assist(host: &Host) -> Function {
    let (ir, _) = Ir::new(host, assistant_signature());
    ir.call(signature(host.convention, 1, 0), ir.number(sites::assist as *const () as u64), &[ir.context()]);
    emit!(ir, return_(&[]));
    ir.function.into_inner()
}

/// When the interpreter comes to compiled code, this jumps there, so that the stack does not grow.
fn interpret(host: &Host, arrival: Arrival) -> Function {
    let (ir, parameters) = Ir::new(host, region_signature());
    let helper = ir.number(dispatch::interpret as *const () as u64);
    let arguments = [ir.context(), parameters[0], ir.number(arrival as u64)];
    let address = ir.call(helper_signature(host.convention, 3), helper, &arguments).unwrap_or(helper);
    let code = emit!(ir, load(I64, MEMORY, ir.context(), offset_of!(Context, exchange.next_code) as i32));
    let finished = ir.new_block();
    ir.guard(code, finished, &[]);
    ir.tail_call(code, &[address]);
    ir.block.set(finished);
    emit!(ir, return_(&[address]));
    ir.function.into_inner()
}
