//! Moving between the tiers. To compiled code the interpreter looks like one more region: it can be
//! called or jumped to, and it returns when the guest's function does.

use super::translations::Code;
use super::{Context, PAUSED};
use crate::BranchKind;
use crate::interpreter::{BlockId, Pause};

/// How much of the host's stack guest calls may use. Beyond that, all of them return and start afresh.
const STACK_ALLOWANCE: usize = 256 << 10;

/// How compiled code came to need the interpreter.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u64)]
pub enum Arrival {
    Direct,
    /// By an indirect jump, from the block in [`Exchange::jump_origin`](super::Exchange).
    ByJump,
    /// It could not go on, so at least one block must be interpreted.
    Retreat,
}

/// Returns a guest address to go on at with the exchange's `next_code`; or, if that is zero, to return.
pub extern "C" fn interpret(context: &mut Context, address: u64, arrival: Arrival) -> u64 {
    context.interpreter.core.registers.rip = address;
    if arrival == Arrival::ByJump {
        context.jit.translations.note_target(context.exchange.jump_origin, address);
    }
    if stack_position() <= context.exchange.stack_limit {
        context.interpreter.core.pause = Some(Pause::Check);
    }
    let code = if context.interpreter.core.pause.is_none() {
        context.interpret_function(arrival != Arrival::Retreat)
    } else {
        None
    };
    context.revoke_slots();
    context.exchange.next_code = code.unwrap_or(0);
    if context.interpreter.core.pause.is_some() { PAUSED } else { context.interpreter.core.registers.rip }
}

#[inline(always)]
fn stack_position() -> u64 {
    let marker = 0u8;
    std::hint::black_box(&raw const marker).addr() as u64
}

impl Context {
    /// Runs until the core pauses.
    pub fn run(&mut self) {
        self.exchange.stack_limit = stack_position().saturating_sub(STACK_ALLOWANCE as u64);
        while self.interpreter.core.pause.is_none() {
            if let Some(code) = self.interpret_function(true) {
                self.enter(code);
            }
        }
    }

    /// Runs compiled code until the guest's function returns or the core pauses.
    fn enter(&mut self, code: Code) {
        self.revoke_slots();
        let stub = std::ptr::with_exposed_provenance::<()>(self.exchange.stubs.enter as usize);
        // SAFETY: code exists only after the stubs do, and this stub has this signature. The region touches
        // only this context, tables that it owns, and guest memory through ranges that are current.
        let enter = unsafe { std::mem::transmute::<*const (), extern "C" fn(&mut Context, u64, Code) -> u64>(stub) };
        let address = self.interpreter.core.registers.rip;
        match enter(self, address, code) {
            PAUSED => {}
            address => self.interpreter.core.registers.rip = address,
        }
    }

    /// Interprets until the guest's current function returns, the core pauses, or the function comes to
    /// compiled code, which is then returned.
    fn interpret_function(&mut self, mut may_enter: bool) -> Option<Code> {
        let mut id = self.interpreter.blocks.find(&mut self.interpreter.core)?;
        // Calls made since then that have not returned.
        let mut depth = 0u64;
        // Regions start where a function or a loop does, or where compiled code left off.
        let mut is_start = may_enter;
        loop {
            if may_enter && let Some(code) = self.code_for(id, is_start) {
                if depth == 0 {
                    self.jit.translations.set_jump_entry(self.interpreter.core.registers.rip, code);
                    return Some(code);
                }
                self.enter(code);
                (depth, is_start) = (depth - 1, false);
                if self.interpreter.core.pause.is_some() {
                    return None;
                }
                id = self.interpreter.blocks.find(&mut self.interpreter.core)?;
                continue;
            }
            let (core, block) = (&mut self.interpreter.core, &self.interpreter.blocks[id]);
            if core.pause.is_some() || !core.run_block(block) {
                return None;
            }
            let address = core.registers.rip;
            let exits = &mut self.jit.translations.profile(id).exits[usize::from(address != block.end)];
            *exits = exits.saturating_add(1);
            is_start = address < block.end || !may_enter;
            may_enter = true;
            match block.branch {
                Some(BranchKind::Call | BranchKind::IndirectCall) => (depth, is_start) = (depth + 1, true),
                Some(BranchKind::Return) => (depth, is_start) = (depth.checked_sub(1)?, false),
                Some(BranchKind::IndirectJump) => self.jit.translations.note_target(id, address),
                _ => {}
            }
            id = self.interpreter.blocks.successor(id, core)?;
        }
    }

    /// The region that starts with a block, if there is one and the budget allows it.
    #[inline(always)]
    fn code_for(&mut self, id: BlockId, is_start: bool) -> Option<Code> {
        let profile = self.jit.translations.profile(id);
        if profile.code == 0 {
            if !is_start && !self.jit.is_eager {
                return None;
            }
            self.warm(id);
        }
        let (profile, core) = (self.jit.translations.profile(id), &self.interpreter.core);
        (profile.code != 0 && core.budget >= profile.size.into()).then_some(profile.code)
    }
}
