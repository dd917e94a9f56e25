//! Moving between the interpreter and the traces.

use super::Context;
use super::trace::LONGEST_TRACE;
use crate::BranchKind;
use crate::interpreter::{BlockId, Interpreter};

/// A block that has been interpreted this often may start a trace.
pub const HOT: u32 = 64;

/// A trace returns to the runtime at least this often, which empties the traces' stack.
pub const LARGEST_RATION: i64 = 1 << 18;

/// Loads the guest's registers and runs traces, starting with this code, until one returns to the runtime.
pub type Entry = unsafe extern "C" fn(&mut Context, code: u64);

/// How the dispatcher came to a block.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Arrival {
    /// By a way at which traces start: a call, a return, a computed or backward jump, or the end of another trace.
    AtHead,
    InPassing,
    /// A trace could not go on, so the block must be interpreted.
    BySideExit,
}

impl Context {
    /// Runs until the core pauses.
    pub fn run(&mut self) {
        let mut next = self.interpreter.blocks.find(&mut self.interpreter.core).map(|id| (id, Arrival::AtHead));
        while let Some((id, arrival)) = next {
            next = match self.code_for(id, arrival) {
                Some(code) => self.run_traces(code),
                None => self.run_blocks(id, arrival),
            };
        }
    }

    /// The trace that starts with a block, if there is or should be one and it may run now.
    #[inline(always)]
    fn code_for(&mut self, id: BlockId, arrival: Arrival) -> Option<u64> {
        let block = &self.interpreter.blocks[id];
        let start = block.start();
        if arrival == Arrival::BySideExit {
            return None;
        }
        if !block.is_diverted() {
            let is_hot = self.jit.is_eager || arrival == Arrival::AtHead && block.runs() >= HOT;
            if !is_hot || self.jit.is_unavailable {
                return None;
            }
            self.translate(id);
        }
        let budget = self.interpreter.core.budget;
        let translations = &mut self.jit.translations;
        let code = translations.code_at(start);
        if code.is_none() {
            self.interpreter.blocks[id].divert(false);
        }
        code.filter(|_| budget >= LONGEST_TRACE as i64 || translations.length_at(start) as i64 <= budget)
    }

    fn run_blocks(&mut self, id: BlockId, arrival: Arrival) -> Option<(BlockId, Arrival)> {
        let Interpreter { core, blocks, .. } = &mut self.interpreter;
        let last = blocks.run(id, core, arrival != Arrival::BySideExit && !self.jit.is_eager)?;
        let branch = blocks[last].branch;
        let is_head = match branch {
            None | Some(BranchKind::Conditional | BranchKind::Jump) => core.registers.rip < blocks[last].end(),
            Some(_) => true,
        };
        let next = blocks.successor(last, branch, core)?;
        Some((next, if is_head { Arrival::AtHead } else { Arrival::InPassing }))
    }

    fn run_traces(&mut self, code: u64) -> Option<(BlockId, Arrival)> {
        let translator = self.jit.translator.as_ref().expect("it made the code");
        let entry = translator.entry;
        self.trace_stack = translator.stack_top();
        self.revoke_slots();
        self.jump_table = self.jit.translations.jump_table.host_address();
        let core = &mut self.interpreter.core;
        self.range_table = core.current_ranges().host_address();
        let ration = (core.budget - LONGEST_TRACE as i64).min(LARGEST_RATION);
        core.budget -= ration;
        self.ration = ration;
        // SAFETY: the code is a live trace in the translator's arena. Traces touch only this context, the tables and
        // the stack that it points to, and guest memory through ranges that have just been brought up to date.
        unsafe { entry(self, code) };
        self.jit.translated = self.jit.translated.wrapping_add((ration - self.ration) as u64);
        let Interpreter { core, blocks, .. } = &mut self.interpreter;
        core.budget += self.ration;
        let arrival = if std::mem::take(&mut self.jit.has_side_exited) { Arrival::BySideExit } else { Arrival::AtHead };
        if core.pause.is_some() {
            return None;
        }
        Some((blocks.find(core)?, arrival))
    }
}
