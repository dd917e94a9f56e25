//! Which parts of its frame a function's instructions use. This needs no debugging information.

use iced_x86::{Instruction, Mnemonic, Register};

use super::layout::Cfa;
use super::registers::{self, RBP, RSP};
use super::unwind::Frame;
use crate::{Scene, code};

/// An instruction's use of the stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Use {
    pub address: u64,
    /// Zero if only the address is taken.
    pub size: u64,
    /// If it stores the canary, where the instruction is.
    pub canary_set_at: Option<u64>,
}

impl Scene<'_> {
    pub(crate) fn uses(&self, frame: &Frame) -> Vec<Use> {
        let Some(function) = self.program.function_range(frame.address()) else { return Vec::new() };
        let (mut uses, mut canary) = (Vec::new(), None);
        for instruction in code::decode_range(self.memory, function) {
            if code::loads_canary(&instruction) {
                canary = Some(instruction.op0_register());
            } else if let Some((address, size)) = self.stack_operand(frame, &instruction) {
                let canary_set_at =
                    canary.take_if(|holder| *holder == instruction.op1_register()).map(|_| instruction.ip());
                uses.push(Use { address, size, canary_set_at });
            }
        }
        uses
    }

    /// What `instruction` would use if it ran in `frame`.
    fn stack_operand(&self, frame: &Frame, instruction: &Instruction) -> Option<(u64, u64)> {
        let (base, offset, size) = match instruction.mnemonic() {
            _ if !code::has_memory_operand(instruction) => return None,
            Mnemonic::Nop => return None,
            // With an index it is an array, whose size does not show.
            _ if instruction.memory_index() != Register::None => {
                (instruction.memory_base(), instruction.memory_displacement64(), 0)
            }
            _ => (
                instruction.memory_base(),
                instruction.memory_displacement64(),
                instruction.memory_size().size() as u64,
            ),
        };
        let base = registers::number(base).filter(|base| [RBP, RSP].contains(base))?;
        let start = match self.layout(instruction.ip())?.cfa {
            Cfa::Offset(register, distance) if register == base => frame.cfa?.wrapping_add_signed(-distance),
            // With a frame pointer, `rsp` hardly moves once the prologue is over.
            Cfa::Offset(RBP, _) if matches!(frame.layout.cfa, Cfa::Offset(RBP, _)) => frame.rsp(),
            _ => return None,
        };
        Some((start.wrapping_add(offset), size))
    }
}
