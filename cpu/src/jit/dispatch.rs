//! Moving between the tiers. To compiled code the interpreter looks like one more region: it can be
//! called or jumped to, and it returns when the guest's function does.

use super::translations::Code;
use super::{Context, PAUSED};
use crate::BranchKind;
use crate::interpreter::{BlockId, Interpreter, Pause, SAMPLE_PERIOD};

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
        context.jit.translations.note_target(context.exchange.jump_origin, address, 1);
    }
    if arrival == Arrival::Retreat {
        context.sample();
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
        self.ration();
        while self.interpreter.core.pause.is_none() {
            if let Some(code) = self.interpret_function(true) {
                self.enter(code);
            }
            self.replenish();
        }
        self.restore_budget();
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
    fn interpret_function(&mut self, may_enter: bool) -> Option<Code> {
        let chain = &mut self.interpreter.core.chain;
        let outer = std::mem::replace(&mut chain.least_depth, chain.depth);
        let code = self.follow_blocks(may_enter);
        let chain = &mut self.interpreter.core.chain;
        chain.depth = std::mem::replace(&mut chain.least_depth, outer);
        code
    }

    #[inline(always)]
    fn follow_blocks(&mut self, mut may_enter: bool) -> Option<Code> {
        let mut id = self.interpreter.blocks.find(&mut self.interpreter.core)?;
        // Regions start where a function or a loop does, or where compiled code left off.
        let mut arrivals = 1;
        loop {
            if may_enter && let Some(code) = self.code_for(id, arrivals) {
                let chain = &mut self.interpreter.core.chain;
                if chain.depth == chain.least_depth {
                    return Some(code);
                }
                chain.depth -= 1;
                self.enter(code);
                let Interpreter { core, blocks, .. } = &mut self.interpreter;
                if core.pause.is_some() {
                    return None;
                }
                (id, arrivals) = (blocks.successor(id, Some(BranchKind::Return), core)?.0, 0);
                continue;
            }
            let Interpreter { core, blocks, .. } = &mut self.interpreter;
            if core.pause.is_some() {
                return None;
            }
            let last = blocks.run(id, core, may_enter && !self.jit.is_eager)?;
            if core.chain.depth < core.chain.least_depth {
                return None;
            }
            let (block, branch, address) = (&blocks[last], blocks[last].branch, core.registers.rip);
            let is_sample = block.exits[block.way_to(address)].get().is_multiple_of(SAMPLE_PERIOD);
            let seen = if is_sample { SAMPLE_PERIOD } else { 0 };
            arrivals = match branch {
                _ if !may_enter => 1,
                Some(BranchKind::Call | BranchKind::IndirectCall) => seen,
                Some(BranchKind::Return) => 0,
                _ => seen * u32::from(address < block.end()),
            };
            let was_guessed;
            ((id, was_guessed), may_enter) = (blocks.successor(last, branch, core)?, true);
            if branch == Some(BranchKind::IndirectJump) && !was_guessed
                || is_sample && matches!(branch, Some(BranchKind::IndirectJump | BranchKind::IndirectCall))
            {
                self.jit.translations.note_target(last, address, seen.max(1));
            }
        }
    }

    /// The region that starts with a block, if there is one.
    #[inline(always)]
    fn code_for(&mut self, id: BlockId, arrivals: u32) -> Option<Code> {
        if !self.interpreter.blocks[id].is_diverted() && (arrivals > 0 || self.jit.is_eager) {
            self.warm(id, arrivals);
        }
        let block = &self.interpreter.blocks[id];
        block.is_diverted().then(|| self.jit.translations.code_at(block.start(), id))
    }
}
