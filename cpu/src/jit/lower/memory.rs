//! Checks of memory accesses. Accesses near the same pointer share one check.

use std::ops::Range;

use super::{Integer, Lowering};
use crate::jit::ir::{Check, Guest, Kind, Lookup, NONE, Place, STACK_WINDOW, Slot, Value};
use crate::jit::quirks::Quirks;
use crate::memory::REACHES;
use crate::x86::ops::Width;
use crate::{Access, Register, page_of};

/// How many bytes one check may come to cover. The wider it is, the likelier to reach past the end of a range.
const WIDEST_CHECK: i64 = 1024;

/// A check that later accesses can join.
pub struct OpenCheck {
    index: usize,
    /// The check's base is `root` plus `distance`. A constant base has no root.
    root: Value,
    distance: i64,
}

fn is_in_stack_window(offsets: &Range<i64>) -> bool {
    i64::from(STACK_WINDOW.start) <= offsets.start && offsets.end <= i64::from(STACK_WINDOW.end)
}

impl<'a> Lowering<'a> {
    /// Checks `size` bytes at `address`, and says how to get at them: from which base, if any, and at what place.
    pub(super) fn reach(
        &mut self,
        address: Integer<'a>,
        size: usize,
        access: Access,
        is_store: bool,
    ) -> (Value, Place) {
        self.note_access(address, size, is_store);
        self.has_accessed = true;
        let mut graph = self.graph.borrow_mut();
        let constant = graph.as_constant(address.bits.value, Width::Qword);
        let (base, displacement) = match constant {
            Some(address) => (graph.constant(page_of(address)), (address - page_of(address)) as i32),
            None => graph.split_address(address.bits.value),
        };
        // The place of a last byte must fit in 32 bits too.
        let (base, displacement) =
            if displacement.unsigned_abs() < 1 << 30 { (base, displacement) } else { (address.bits.value, 0) };
        let (root, distance) = constant.map_or_else(|| graph.root_of(base), |address| (NONE, page_of(address) as i64));
        let used_base = if constant.is_some() { NONE } else { base };

        for open in self.checks.iter().rev().filter(|open| open.root == root) {
            let check = &mut graph.checks[open.index];
            let start = distance.wrapping_sub(open.distance).wrapping_add(displacement.into());
            let hull =
                start.min(check.offsets.start.into())..start.saturating_add(size as i64).max(check.offsets.end.into());
            let fits = match check.lookup {
                _ if check.slot == Slot::STACK => is_in_stack_window(&hull),
                Lookup::Table => hull.end.saturating_sub(hull.start) <= REACHES[1] as i64,
                _ => hull.end.saturating_sub(hull.start) <= WIDEST_CHECK,
            };
            let is_same_page = root != NONE || distance == open.distance;
            if fits && is_same_page {
                if access == Access::Write {
                    check.access = access;
                }
                check.offsets = hull.start as i32..hull.end as i32;
                return (used_base, Place { slot: check.slot, displacement, size: size as u8 });
            }
        }
        let is_stack = graph[root].kind == Kind::Get(Guest::integer(Register::Rsp))
            && is_in_stack_window(&(displacement.into()..i64::from(displacement) + size as i64))
            && !self.quirks.contains(Quirks::STACK_END);
        let index = graph.checks.len();
        let slot = if is_stack { Slot::STACK } else { Slot(self.circumstances.first_slot + index as u32) };
        let access = if is_stack { Access::Write } else { access };
        let lookup = match constant {
            Some(_) => Lookup::Constant,
            None if self.quirks.contains(Quirks::POLYMORPHIC) && !is_stack => Lookup::Table,
            None => Lookup::Slot,
        };
        // The new check may put another range in the slot that they share.
        self.checks.retain(|open| graph.checks[open.index].slot != slot);
        drop(graph);
        let exit = self.exit(self.address, if is_stack { Quirks::STACK_END } else { Quirks::UNMERGED });
        let graph = &mut *self.graph.borrow_mut();
        let offsets = displacement..displacement + size as i32;
        graph.checks.push(Check { slot, offsets, access, lookup, exit });
        graph.push(Kind::Check(index as u16), [base]);
        if !self.quirks.contains(Quirks::UNMERGED) {
            self.checks.push(OpenCheck { index, root, distance });
        }
        (used_base, Place { slot, displacement, size: size as u8 })
    }

    /// A wrong guess at where the bytes are on the host does no harm, so the first range that is found is kept.
    pub(super) fn hint(&mut self, address: Integer<'a>) {
        let (base, displacement) = self.graph.borrow_mut().split_address(address.bits.value);
        if self.quirks.contains(Quirks::UNMERGED) || self.graph.borrow().as_constant(base, Width::Qword).is_some() {
            return;
        }
        let exit = self.exit(self.address, Quirks::UNMERGED);
        let graph = &mut *self.graph.borrow_mut();
        let index = graph.checks.len();
        let slot = Slot(self.circumstances.first_slot + index as u32);
        let offsets = displacement.min(i32::MAX - 1)..displacement.saturating_add(1);
        graph.checks.push(Check { slot, offsets, access: Access::Read, lookup: Lookup::Constant, exit });
        graph.push(Kind::Check(index as u16), [base]);
        graph.push(Kind::Prefetch(Place { slot, displacement, size: 1 }), [base]);
    }

    /// Like [`reach`](Self::reach), for a vector, whose halves are moved one at a time.
    pub(super) fn reach_halves(&mut self, address: Integer<'a>, wide: bool, access: Access) -> (Value, [Place; 2]) {
        let (base, whole) = self.reach(address, if wide { 32 } else { 16 }, access, access == Access::Write);
        (base, [0, 16].map(|offset| Place { displacement: whole.displacement + offset, size: 16, ..whole }))
    }
}
