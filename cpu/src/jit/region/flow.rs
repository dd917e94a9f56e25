//! Estimates of how control flows through a region. They shape its code, and never change what that does.

use super::{Node, Region};
use crate::jit::cell::{Cell, RegisterSet};
use crate::x86::instruction::{Instruction, Mnemonic, Place};
use crate::{BranchKind, Register};

/// A loop counts as going round at most this often.
const ROUNDS: usize = 16;
/// How many nodes ahead a register is looked for.
const LOOKAHEAD: usize = 6;
/// The search ends where the chance of getting any further is less.
const LEAST_CHANCE: f32 = 0.6;

impl Region {
    /// A depth-first walk counts predecessors, and finishes nodes in the reverse of `order`.
    pub(super) fn sort(&mut self) {
        let (mut stack, mut is_finished) = (vec![(0, 0)], vec![false; self.nodes.len()]);
        self.nodes[0].predecessors = 1;
        while let Some((node, visited)) = stack.pop() {
            let Some(&(next, _)) = self.nodes[node].successors.get(visited) else {
                is_finished[node] = true;
                self.order.push(node);
                continue;
            };
            stack.push((node, visited + 1));
            self.nodes[next].predecessors += 1;
            match self.nodes[next].predecessors {
                1 => stack.push((next, 0)),
                _ => self.nodes[next].starts_loop |= !is_finished[next],
            }
        }
        self.order.reverse();
    }

    /// Pours one run in at the entry, and lets it divide at each branch.
    pub(super) fn weigh(&mut self) {
        let mut arriving = vec![0.0; self.nodes.len()];
        arriving[0] = 1.0;
        for &index in self.order.iter().cycle().take(ROUNDS * self.order.len()) {
            let (node, runs) = (&mut self.nodes[index], std::mem::take(&mut arriving[index]));
            node.weight += runs;
            node.successors.iter().for_each(|&(next, share)| arriving[next] += runs * share);
        }
    }

    /// The registers that will probably be written again before they must be stored, from a node's instruction on.
    pub fn overwritten(&self, mut node: usize, mut first: usize) -> RegisterSet {
        let (mut set, mut chance) =
            (if self.is_observed { Cell::NextAccess.bit() | Cell::NextTurn.bit() } else { 0 }, 1.0);
        for _ in 0..LOOKAHEAD {
            let current = &self.nodes[node];
            set = current.ops[first..].iter().fold(set, |set, op| set | written_by(&op.instruction));
            let Some((next, share)) = current.likeliest() else { break };
            (node, first, chance) = (next, 0, chance * share);
            if chance < LEAST_CHANCE {
                break;
            }
        }
        set
    }

    /// If the likeliest way from a node soon comes back to it, the registers that are written on the way.
    pub fn written_round(&self, head: usize) -> Option<RegisterSet> {
        let (mut node, mut set) = (head, 0);
        for _ in 0..LOOKAHEAD {
            set = self.nodes[node].ops.iter().fold(set, |set, op| set | written_by(&op.instruction));
            node = self.nodes[node].likeliest()?.0;
            if node == head {
                return Some(set);
            }
        }
        None
    }
}

impl Node {
    /// Its likeliest successor, and that one's share. There is none after a call.
    fn likeliest(&self) -> Option<(usize, f32)> {
        self.successors.iter().copied().max_by(|a, b| a.1.total_cmp(&b.1)).filter(|_| !self.calls_out())
    }
}

/// Only the usual ones.
fn written_by(i: &Instruction) -> RegisterSet {
    use Mnemonic::*;
    let moves_stack =
        matches!(i.mnemonic, Push | Pop) || matches!(i.branch, Some(BranchKind::Call | BranchKind::Return));
    let target = match i.operands[0].place {
        _ if i.branch.is_some() || matches!(i.mnemonic, Cmp | Test | Push | Bt | Nop | Mul | Div | Idiv) => 0,
        _ if matches!(i.mnemonic, Comiss | Comisd | Ucomiss | Ucomisd | Ptest | Vptest) => 0,
        Place::Register => Cell::Register(i.operands[0].register).bit(),
        Place::Vector => Cell::Vector(i.operands[0].number(), 0).bit(),
        _ => 0,
    };
    target | if moves_stack { Cell::Register(Register::Rsp).bit() } else { 0 }
}
