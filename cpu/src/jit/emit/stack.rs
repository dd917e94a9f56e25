//! One check for all of a region's accesses through `rsp`.
//!
//! They lie at fixed distances from an *anchor*, which is where `rsp` was on entry. So a check of the anchor serves
//! until something else is put in `rsp`, or a call is made. It holds across merges, and is made outside loops.

use cranelift_codegen::ir::Value;

use super::Emitter;
use super::merges::Needs;
use crate::jit::cell::Cell;
use crate::jit::sites::{Habit, Lookup, Reach, Site};
use crate::{Access, Register};

/// An access that is further from the anchor is not part of a frame.
const MAX_DISTANCE: u64 = 1 << 15;

/// What a path knows of the stack.
#[derive(Clone, Copy, Default)]
pub struct Stack {
    /// The value of `rsp` where the path began, once it has been read.
    pub base: Option<Value>,
    /// How far that is from the anchor. A wrong guess only moves the anchor.
    pub depth: i64,
    pub is_checked: bool,
    /// Where `base` is on the host.
    pub host: Option<Value>,
}

impl Emitter<'_> {
    /// Checks `size` bytes at `offset` from `base`, if that is the stack. Returns where `base` is on the host.
    pub fn reach_stack(&mut self, base: Value, offset: i64, size: usize) -> Option<Value> {
        let (Stack { base: known, depth, .. }, entry) = (self.path.stack, self.region.nodes[0].start.address);
        if known != Some(base)
            || (depth + offset).unsigned_abs() > MAX_DISTANCE
            || self.region.habit(entry) == Habit::Refused
        {
            return None;
        }
        let wanted = depth + offset..depth + offset + size as i64;
        let site = self.stack_site.unwrap_or_else(|| {
            let (offsets, entry_block) = (wanted.clone(), self.region.entry);
            self.add_site(Site::Memory(Reach::new(
                entry,
                entry_block,
                offsets,
                Access::Write,
                Lookup::Stack,
                Habit::Steady,
            )))
        });
        self.stack_site = Some(site);
        if let Site::Memory(Reach { offsets, .. }) = &mut self.sites[site - self.first_site] {
            *offsets = offsets.start.min(wanted.start)..offsets.end.max(wanted.end);
        }
        self.require_stack();
        let host = self.path.stack.host.unwrap_or_else(|| self.on_host(base, site));
        Some(*self.path.stack.host.insert(host))
    }

    fn require_stack(&mut self) {
        if !self.path.stack.is_checked && !self.leave_to_edges(Needs::CHECKED_STACK) {
            let Stack { base, depth, .. } = self.path.stack;
            let base = base.unwrap_or_else(|| self.int(Cell::Register(Register::Rsp)).value());
            self.check_anchor(base, depth);
        }
        self.path.stack.is_checked = true;
    }

    fn check_anchor(&mut self, pointer: Value, depth: i64) {
        let (anchor, site) = (self.ir.int(pointer) - depth as u64, self.stack_site);
        self.check(anchor, site.expect("something has needed the check"));
    }

    /// How far `rsp` is from the anchor now, unless it has been replaced.
    pub fn stack_depth(&self) -> Option<i64> {
        let Some(term) = self.path.term_in(Register::Rsp) else { return Some(self.path.stack.depth) };
        let is_near = term.value.is_some()
            && term.value == self.path.stack.base
            && (term.offset as i64).unsigned_abs() <= MAX_DISTANCE;
        is_near.then(|| self.path.stack.depth + term.offset as i64)
    }

    /// Ends an edge into a merge that relies on the check, with `rsp` at this `depth`.
    pub fn provide_stack(&mut self, depth: i64) {
        if self.stack_depth() == Some(depth) {
            return self.require_stack();
        }
        let pointer = self.int(Cell::Register(Register::Rsp)).value();
        self.check_anchor(pointer, depth);
    }
}
