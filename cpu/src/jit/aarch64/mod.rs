//! The back end for AArch64 hosts. It needs only ARMv8.0 with NEON.
//!
//! `x0` to `x15` and `v0` to `v15` are the guest's registers, and `sp` points into the traces' stack. Traces leave
//! alone `x18`, which macOS reserves, and the frame pointer.

mod compare;
mod control;
mod encoding;
mod float;
mod integer;
mod memory;
mod operands;
mod shuffle;
mod stubs;
mod vector;

use std::mem::offset_of;

use self::stubs::Stubs;
use super::Context;
use super::assembly::{Assembly, Section};
use super::backend::{Backend, Location, Operands};
use super::constants::Constants;
use super::ir::{Check, Kind, Slot, Test, Transfer};
use super::sites::SiteId;
use crate::Register;

/// Scratch registers for operands that are in none. A result that is on its way to memory is made in `LEFT`.
const LEFT: u8 = 16;
const RIGHT: u8 = 17;
/// Scratch for addresses and large addends. It is the link register, which is free as return addresses are stacked.
const ADDRESS: u8 = 30;
/// Points among the trace's range slots, which are too far into the context for an instruction's own offset.
const WINDOW: u8 = 25;
/// The offset from the range slot that was used last.
const OFFSET: u8 = 26;
/// Stands in for the context's field, which is up to date only while the runtime runs.
const RATION: u8 = 27;
const RATION_FIELD: u32 = offset_of!(Context, ration) as u32;
const CONTEXT: u8 = 28;
/// Reads as zero, except as the base of an address or beside an immediate addend, where this number means `sp`.
const ZERO: u8 = 31;

/// Vector scratch registers. A result that is on its way to memory is made in `VECTOR_RESULT`.
const VECTOR_RESULT: u8 = 28;
const VECTOR_SPARE: u8 = 29;
/// These are neighbours, so that together they can be the table of a `tbl`.
const VECTOR_LEFT: u8 = 30;
const VECTOR_RIGHT: u8 = 31;

#[derive(Default)]
pub struct Aarch64 {
    assembly: Assembly,
    stubs: Stubs,
    /// The slot whose offset [`OFFSET`] holds.
    cached_slot: Option<Slot>,
    /// The offset in the context to which [`WINDOW`] points.
    window: Option<i32>,
}

impl Backend for Aarch64 {
    const PINNED: &[(Register, u8)] = &{
        let mut pins = [(Register::Rax, 0); 16];
        let mut number = 0;
        while number < pins.len() {
            pins[number] = (Register::GENERAL[number], number as u8);
            number += 1;
        }
        pins
    };
    const PINNED_VECTORS: &[u8] = &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
    const TEMPORARIES: &[u8] = &[19, 20, 21, 22, 23, 24];
    const VECTOR_TEMPORARIES: &[u8] = &[16, 17, 18, 19, 20, 21, 22, 23];

    fn new() -> Option<Self> {
        Some(Aarch64::default())
    }

    fn assembly(&mut self) -> &mut Assembly {
        &mut self.assembly
    }

    fn stubs(&mut self) -> u64 {
        self.emit_stubs()
    }

    /// A link is a literal that its jump loads. QEMU would miss a change to an instruction through a second mapping.
    fn link(_: u64, code: u64) -> impl AsRef<[u8]> {
        code.to_le_bytes()
    }

    fn begin_trace(&mut self) {
        self.cached_slot = None;
        self.window = None;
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
        self.jump_on_test(test.inverted(), operands, self.assembly.end_of(Section::Cold));
        self.assist_in_cold(site, resumes);
        if resumes {
            self.cached_slot = None;
        }
    }

    fn begin_branch(&mut self, test: Test, operands: Operands) {
        self.jump_on_test(test, operands, self.assembly.end_of(Section::Edges));
        self.assembly.current = Section::Edges;
    }

    fn end_branch(&mut self) {
        self.assembly.current = Section::Main;
    }

    fn transfer(&mut self, transfer: Transfer, target: Location, count: u16) {
        self.emit_transfer(transfer, target, count);
    }
}
