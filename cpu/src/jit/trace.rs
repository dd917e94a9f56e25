//! Trace selection. A trace is a path through blocks, which takes the likelier way at each conditional jump. It is
//! entered only at its start, and ends at a call, a return or a computed jump.

use iced_x86::Mnemonic;

use super::translations::Translations;
use crate::BranchKind;
use crate::interpreter::{BlockId, Decoded, Interpreter};

/// In instructions.
pub const LONGEST_TRACE: usize = 128;
/// A loop is unrolled until it has this many, so that its overhead is small.
const SHORTEST_LOOP: usize = 16;
/// A block that is in this many traces already gets one of its own instead.
const MOST_COPIES: usize = 2;
/// A block that has run less often than this says too little about where it goes.
const FEWEST_RUNS: u32 = 4;

#[derive(Default)]
pub struct Trace {
    pub blocks: Vec<BlockId>,
    pub instructions: Vec<Decoded>,
    /// Where it goes on, unless that is computed or up to the kernel.
    pub end: Option<u64>,
}

impl Trace {
    /// Starts afresh at `head`. One that `is_eager` goes into code that has never run, as far as the budget reaches.
    pub fn select(
        &mut self,
        head: BlockId,
        interpreter: &mut Interpreter,
        translations: &Translations,
        is_eager: bool,
    ) {
        let Interpreter { core, blocks, .. } = interpreter;
        let longest = if is_eager { LONGEST_TRACE.min(core.budget as usize) } else { LONGEST_TRACE };
        self.blocks.clear();
        self.instructions.clear();
        let mut id = head;
        loop {
            self.blocks.push(id);
            self.instructions.extend_from_slice(blocks.instructions(id, core));
            let last = self.instructions.last().expect("no block is empty");
            let [fall_throughs, jumps] = blocks[id].exits.each_ref().map(|count| count.get());
            let target = last.instruction.immediate;
            let is_jump_likelier = jumps > fall_throughs || jumps == fall_throughs && target < last.instruction.next;
            self.end = match blocks[id].branch {
                None if last.instruction.mnemonic == Mnemonic::Syscall => None,
                None => Some(last.instruction.next),
                Some(_) if !last.is_common => None,
                Some(BranchKind::Conditional) if !is_jump_likelier => Some(last.instruction.next),
                Some(BranchKind::Conditional | BranchKind::Jump) => Some(target),
                Some(_) => None,
            };
            let next =
                self.end.and_then(|end| if is_eager { blocks.get_or_decode(core, end) } else { blocks.get(end) });
            let Some(next) = next else { return };
            let block = &blocks[next];
            let is_wanted = match self.blocks.iter().rposition(|&known| known == next) {
                Some(_) if next == head => self.instructions.len() < SHORTEST_LOOP,
                // Only a loop that is being unrolled may come to a block again.
                Some(index) => self.blocks[index + 1..].contains(&head),
                None => {
                    let is_known = is_eager || block.runs() >= FEWEST_RUNS;
                    is_known && !block.is_diverted() && translations.traces_through(next).count() < MOST_COPIES
                }
            };
            if !is_wanted || self.instructions.len() + usize::from(block.length()) > longest {
                return;
            }
            id = next;
        }
    }
}
