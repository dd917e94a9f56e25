//! The small functions between Rust and compiled code. Cranelift makes them too, so that no host needs
//! any assembly.

use std::mem::offset_of;

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, Function, Signature};
use cranelift_codegen::isa::CallConv;

use super::Context;
use super::arena::Arena;
use super::compiler::Host;
use super::dispatch::{self, Arrival};
use super::emit::ir::{CONTEXT_BIAS, Ir, emit};
use super::sites;
use super::translations::Code;

/// Compiled code keeps the budget in a register, and puts it here whenever Rust code runs instructions.
pub const BUDGET: usize = offset_of!(Context, interpreter.core.budget);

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

pub fn signature(convention: CallConv, parameters: usize, results: usize) -> Signature {
    let words = |count| vec![AbiParam::new(I64); count];
    Signature { params: words(parameters), returns: words(results), call_conv: convention }
}

/// A region takes its guest address and the budget. It returns where the guest's function returned to, and what is left
/// of the budget.
pub fn region_signature() -> Signature {
    signature(CallConv::Tail, 2, 2)
}

pub fn assistant_signature() -> Signature {
    signature(CallConv::PreserveAll, 0, 0)
}

/// The machine code of each stub, in the order of the fields.
pub type StubCode = Vec<Vec<u8>>;

impl Stubs {
    pub fn functions(host: &Host) -> Vec<Function> {
        let arrivals = [Arrival::Direct, Arrival::ByJump, Arrival::Retreat].map(|arrival| interpret(host, arrival));
        [enter(host), assist(host)].into_iter().chain(arrivals).collect()
    }

    pub fn install(code: &StubCode, arena: &mut Arena) -> Option<Stubs> {
        let placed: Option<Vec<Code>> = code.iter().map(|stub| arena.add(stub)).collect();
        let [enter, assist, arrive, arrive_by_jump, resume] = placed?.try_into().ok()?;
        Some(Stubs { enter, assist, arrive, arrive_by_jump, resume })
    }
}

fn enter(host: &Host) -> Function {
    let (ir, parameters) = Ir::new(host, signature(host.convention, 3, 1));
    // To Rust, the reserved register is one that a callee must preserve.
    let saved = host.fixed_context.is_none().then(|| emit!(ir, get_pinned_reg(I64)));
    saved.map(|_| emit!(ir, set_pinned_reg((ir.int(parameters[0]) + CONTEXT_BIAS).value())));
    let results = ir.call(region_signature(), parameters[2], &[parameters[1], ir.field(I64, BUDGET)]);
    ir.set_field(BUDGET, results[1]);
    saved.map(|saved| emit!(ir, set_pinned_reg(saved)));
    emit!(ir, return_(&results[..1]));
    ir.function.into_inner()
}

fn assist(host: &Host) -> Function {
    let (ir, _) = Ir::new(host, assistant_signature());
    ir.call(signature(host.convention, 1, 0), ir.number(sites::assist as *const () as u64), &[ir.address_of(0)]);
    emit!(ir, return_(&[]));
    ir.function.into_inner()
}

/// When the interpreter comes to compiled code, this jumps there, so that the stack does not grow.
fn interpret(host: &Host, arrival: Arrival) -> Function {
    let (ir, parameters) = Ir::new(host, region_signature());
    let helper = ir.number(dispatch::interpret as *const () as u64);
    let arguments = [ir.address_of(0), parameters[0], ir.number(arrival as u64)];
    ir.set_field(BUDGET, parameters[1]);
    let address = ir.call(signature(host.convention, 3, 1), helper, &arguments)[0];
    let budget = ir.field(I64, BUDGET);
    let code = ir.field(I64, offset_of!(Context, exchange.next_code));
    let finished = ir.new_block();
    ir.guard(code, finished, &[]);
    ir.tail_call(code, &[address, budget]);
    ir.block.set(finished);
    emit!(ir, return_(&[address, budget]));
    ir.function.into_inner()
}
