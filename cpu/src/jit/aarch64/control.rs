//! Leaving a trace's main path: for the runtime, or for another trace.

use std::mem::offset_of;

use super::encoding::{Condition, encode};
use super::operands::{Address, field};
use super::{ADDRESS, Aarch64, LEFT, RATION, RIGHT};
use crate::jit::assembly::{Link, Section};
use crate::jit::backend::Location;
use crate::jit::ir::Transfer;
use crate::jit::sites::SiteId;
use crate::jit::{Context, jump_table};
use crate::x86::ops::Binary;
use crate::x86::ops::Width::{Dword, Qword};

/// Where a transfer is going, as a guest address and on the host.
pub const TARGET: u8 = RIGHT;
pub const CODE: u8 = LEFT;
/// The number of the site that wants to be assisted.
pub const SITE: u8 = LEFT;

impl Aarch64 {
    pub(super) fn jump(&mut self, target: u64) {
        let distance = self.distance_to(target);
        self.emit(encode!(b distance));
    }

    /// This reaches the trace's own sections, but not the stubs.
    pub(super) fn jump_if(&mut self, condition: Condition, target: u64) {
        self.emit(condition.branch(self.distance_to(target)));
    }

    /// Jumps to what is next added to the cold section.
    pub(super) fn jump_to_cold(&mut self, condition: Condition) {
        self.jump_if(condition, self.assembly.end_of(Section::Cold));
    }

    pub(super) fn skip_if(&mut self, condition: Condition, emit: impl FnOnce(&mut Self)) {
        let start = self.assembly.bytes().len();
        self.emit(condition.branch(0));
        emit(self);
        let code = &mut self.assembly.bytes()[start..];
        let branch = condition.branch(code.len() as i32);
        code[..4].copy_from_slice(&branch.to_le_bytes());
    }

    /// Emits to the cold section. `emit` is given the address at which the present section goes on.
    pub(super) fn in_cold(&mut self, emit: impl FnOnce(&mut Self, u64)) {
        let continuation = self.assembly.here();
        let section = std::mem::replace(&mut self.assembly.current, Section::Cold);
        emit(self, continuation);
        self.assembly.current = section;
    }

    pub(super) fn call_runtime(&mut self, site: SiteId) {
        self.load_constant(SITE, site.0.into());
        let distance = self.distance_to(self.stubs.assist);
        self.emit(encode!(bl distance));
    }

    pub(super) fn assist_in_cold(&mut self, site: SiteId, resumes: bool) {
        self.in_cold(|this, continuation| {
            this.call_runtime(site);
            if resumes {
                this.jump(continuation);
            }
        });
    }

    pub(super) fn emit_transfer(&mut self, transfer: Transfer, target: Location, count: u16) {
        self.emit(encode!(subs X(RATION), XSP(RATION), u32::from(count)));
        let unlinked = self.assembly.end_of(Section::Cold);
        self.jump_to_cold(Condition::MINUS);
        self.in_cold(|this, _| {
            this.load(TARGET, target);
            this.jump(this.stubs.leave);
        });
        match (transfer, target) {
            (Transfer::Return, _) => self.load(TARGET, target),
            (_, Location::Constant(target)) => self.load_link(target, unlinked),
            _ => {
                self.load(TARGET, target);
                self.look_up();
            }
        }
        match transfer {
            Transfer::Jump => self.emit(encode!(br X(CODE))),
            Transfer::Return => self.pop_and_return(),
            Transfer::Call { returns_to } => {
                self.call_code();
                // A guest may return anywhere, so the host's return is only a guess.
                self.load_constant(LEFT, returns_to);
                self.emit(encode!(cmp X(TARGET), X(LEFT)));
                self.jump_to_cold(Condition::NOT_EQUAL);
                self.in_cold(|this, _| this.jump(this.stubs.look_up));
                self.load_link(returns_to, self.stubs.leave);
                self.emit(encode!(br X(CODE)));
            }
        }
    }

    /// Calls [`CODE`]. A trace cannot know whether it was called or jumped to, so the caller stacks the return address.
    pub(super) fn call_code(&mut self) {
        self.emit(encode!(adr x30, 12));
        self.push_return_address();
        self.emit(encode!(blr X(CODE)));
    }

    pub(super) fn push_return_address(&mut self) {
        self.emit(encode!(str x30, [sp, -16]!));
    }

    pub(super) fn pop_and_return(&mut self) {
        self.emit(encode!(ldr x30, [sp], 16));
        self.emit(encode!(ret));
    }

    /// Loads [`CODE`] from a new link.
    fn load_link(&mut self, target: u64, unlinked: u64) {
        let end = self.assembly.end_of(Section::Cold);
        let place = end.next_multiple_of(8);
        let cold = &mut self.assembly.sections[Section::Cold as usize];
        cold.extend((end..place).map(|_| 0).chain(unlinked.to_le_bytes()));
        self.assembly.links.push(Link { target, place, unlinked });
        let distance = self.distance_to(place);
        self.emit(encode!(ldr X(CODE), distance));
    }

    /// Loads [`CODE`] for [`TARGET`] from the jump table, or else leaves.
    pub(super) fn look_up(&mut self) {
        const ENTRY: u64 = size_of::<jump_table::Entry>() as u64;
        const ENTRY_BITS: u32 = ENTRY.ilog2();
        let entry = Location::Register(CODE);
        let compare_entry = |this: &mut Self| {
            let guest = Address::Offset(CODE, offset_of!(jump_table::Entry, guest) as i32);
            this.read(Location::Register(ADDRESS), 8, guest);
            this.emit(encode!(cmp X(ADDRESS), X(TARGET)));
        };
        self.load_constant(CODE, jump_table::MULTIPLIER.into());
        self.binary(Binary::Multiply, Dword, CODE, entry, Location::Register(TARGET));
        self.binary(Binary::ShiftRight, Dword, CODE, entry, Location::Constant((32 - jump_table::INDEX_BITS).into()));
        self.read(Location::Register(ADDRESS), 8, field(offset_of!(Context, jump_table)));
        self.emit(encode!(add X(CODE), X(ADDRESS), X(CODE), lsl ENTRY_BITS));
        compare_entry(self);
        self.jump_to_cold(Condition::NOT_EQUAL);
        self.in_cold(|this, continuation| {
            this.binary(Binary::Xor, Qword, CODE, entry, Location::Constant(ENTRY));
            compare_entry(this);
            this.jump_if(Condition::EQUAL, continuation);
            this.jump(this.stubs.leave);
        });
        self.read(entry, 8, Address::Offset(CODE, offset_of!(jump_table::Entry, code) as i32));
    }
}
