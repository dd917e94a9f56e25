//! The back end for x86-64 hosts.
//!
//! `rbp` points into the context and `rsp` into the traces' stack. `rax`, `rdx`, `xmm14` and `xmm15` are scratch
//! registers, which hold nothing from one node to the next, except that `rdx` may keep a slot's offset.

mod control;
mod float;
mod integer;
mod memory;
mod operands;
mod stubs;
mod vector;

use iced_x86::Encoder;

use self::stubs::Stubs;
use super::assembly::Assembly;
use super::backend::{Backend, Location, Operands};
use super::constants::Constants;
use super::ir::{Check, Kind, Slot, Test, Transfer};
use super::sites::SiteId;
use crate::Register;

const RAX: u8 = 0;
const RDX: u8 = 2;
/// A vector result that is on its way to memory is made in `RESULT`, and an operand from there is loaded to `SPARE`.
const RESULT: u8 = 15;
const SPARE: u8 = 14;

pub struct X86_64 {
    assembly: Assembly,
    encoder: Encoder,
    stubs: Stubs,
    /// The slot whose offset `rdx` holds, now and where the present branch began.
    cached_slot: Option<Slot>,
    slot_at_branch: Option<Slot>,
}

impl Backend for X86_64 {
    const PINNED: &[(Register, u8)] = {
        use Register::*;
        &[(Rax, 3), (Rcx, 8), (Rdx, 6), (Rbx, 9), (Rsp, 10), (Rbp, 11), (Rsi, 12), (Rdi, 7), (R12, 13), (R8, 14)]
    };
    const PINNED_VECTORS: &[u8] = &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10];
    const TEMPORARIES: &[u8] = &[1, 15];
    const VECTOR_TEMPORARIES: &[u8] = &[11, 12, 13];

    fn new() -> Option<Self> {
        use std::arch::is_x86_feature_detected as has;
        (has!("avx2") && has!("fma") && has!("bmi1") && has!("bmi2") && has!("lzcnt")).then(|| X86_64 {
            assembly: Assembly::default(),
            encoder: Encoder::new(64),
            stubs: Stubs::default(),
            cached_slot: None,
            slot_at_branch: None,
        })
    }

    fn assembly(&mut self) -> &mut Assembly {
        &mut self.assembly
    }

    fn stubs(&mut self) -> u64 {
        self.emit_stubs()
    }

    /// A link is the last four bytes of a jump or call, which count from its end.
    fn link(place: u64, code: u64) -> impl AsRef<[u8]> {
        (code.wrapping_sub(place + 4) as u32).to_le_bytes()
    }

    fn begin_trace(&mut self) {
        self.cached_slot = None;
    }

    fn copy(&mut self, to: Location, from: Location, is_vector: bool) {
        if is_vector { self.copy_vector(to, from) } else { self.copy_integer(to, from) }
    }

    fn compute(&mut self, kind: Kind, result: Location, operands: Operands, constants: &mut Constants) {
        if kind.gives_vector() {
            self.compute_vector(kind, result, operands, constants)
        } else {
            self.compute_integer(kind, result, operands)
        }
    }

    fn store(&mut self, kind: Kind, operands: Operands) {
        self.emit_store(kind, operands);
    }

    fn check(&mut self, check: &Check, base: Location, site: SiteId) {
        self.emit_check(check, base, site);
    }

    fn guard_float(&mut self, kind: Kind, operand: Location, site: SiteId) {
        self.guard_exponent(kind, operand, site);
    }

    fn assist(&mut self, site: SiteId) {
        self.call_runtime(site);
        self.cached_slot = None;
    }

    fn assist_unless(&mut self, test: Test, operands: Operands, site: SiteId, resumes: bool) {
        let fails = self.compare(test.inverted(), operands);
        self.jump_to_cold(fails);
        self.assist_in_cold(site, resumes);
        if resumes {
            self.cached_slot = None;
        }
    }

    fn begin_branch(&mut self, test: Test, operands: Operands) {
        self.enter_edge(test, operands);
    }

    fn end_branch(&mut self) {
        self.leave_edge();
    }

    fn transfer(&mut self, transfer: Transfer, target: Location, count: u16) {
        self.emit_transfer(transfer, target, count);
    }
}
