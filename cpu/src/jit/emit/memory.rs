//! Checked access to guest memory.
//!
//! Each check remembers the range that it last found the address in. One check serves all later
//! accesses near the same base value, so its extent is settled only when the region is complete.

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, Value};

use super::Emitter;
use super::ir::{MEMORY, Symbol, emit};
use crate::jit::Context;
use crate::jit::sites::{Habit, Lookup, Reach, Site};
use crate::memory::{CachedRange, PAGE_TABLE_SIZE};
use crate::ops::Int;
use crate::{Access, PAGE_SIZE, page_of};

/// The most that the accesses of one check may be spread out.
const MAX_EXTENT: i64 = 2048;
/// A larger displacement is the address of an array, and the register its index.
const MAX_DISPLACEMENT: u64 = 1 << 30;

/// What an address is relative to.
#[derive(Clone, Copy, PartialEq)]
enum Base {
    Value(Value),
    Page(u64),
}

/// A check that the current path has passed.
#[derive(Clone, Copy)]
pub struct Check {
    base: Base,
    /// The index of its site.
    site: usize,
    /// Where the base is on the host.
    host: Value,
    /// The node that made it.
    node: usize,
}

/// The constants of a table lookup, which depend on its final extent.
pub struct Extent {
    site: usize,
    start: Value,
    size: Value,
}

impl<'a> Emitter<'a> {
    /// Checks an access, and returns the host address to add the returned offset to.
    pub fn reach(&mut self, address: Int<Symbol<'a>>, size: usize, access: Access) -> (Value, i32) {
        let term = address.bits.term;
        let (base, offset) = match term.value {
            None => (Base::Page(page_of(term.offset)), (term.offset % PAGE_SIZE) as i64),
            Some(value) if term.offset.wrapping_add(MAX_DISPLACEMENT) < 2 * MAX_DISPLACEMENT => {
                (Base::Value(self.ir.cast(value, I64)), term.offset as i64)
            }
            Some(_) => (Base::Value(address.value()), 0),
        };
        let wanted = offset..offset + size as i64;
        for check in self.path.checks.iter().rev().filter(|check| check.base == base) {
            let Site::Memory(reach) = &mut self.sites[check.site] else { continue };
            let widened = reach.offsets.start.min(wanted.start)..reach.offsets.end.max(wanted.end);
            let may_widen = matches!(base, Base::Page(_)) || widened.end - widened.start <= MAX_EXTENT;
            // A load may be made to check for writing only if the store is sure to follow.
            let has_right = access == Access::Read || reach.access == Access::Write;
            let may_grow = reach.habit != Habit::Refused;
            let may_upgrade = may_grow && check.node == self.node && reach.lookup != Lookup::Table;
            if (widened == reach.offsets || may_widen && may_grow) && (has_right || may_upgrade) {
                reach.offsets = widened;
                reach.access = if has_right { reach.access } else { access };
                return (check.host, offset as i32);
            }
        }
        let habit = self.region.habit(self.address);
        let lookup = match base {
            Base::Page(_) => Lookup::Constant,
            Base::Value(_) if habit == Habit::Steady => Lookup::Slot,
            Base::Value(_) => Lookup::Table,
        };
        let reach = Reach {
            instruction: self.address,
            entry: self.region.entry,
            offsets: wanted,
            access,
            lookup,
            habit,
            misses: 0,
        };
        let site = self.sites.len();
        let host = self.check(base, reach);
        self.path.checks.push(Check { base, site, host, node: self.node });
        (host, offset as i32)
    }

    fn check(&mut self, base: Base, reach: Reach) -> Value {
        let (ir, lookup, access) = (self.ir, reach.lookup, reach.access);
        let site = self.add_site(Site::Memory(reach));
        let index = self.sites.len() - 1;
        let retreat = self.retreat();
        let base = match base {
            Base::Value(value) => value,
            Base::Page(page) => ir.number(page),
        };
        let (mut owner, mut range) = (self.ir.context(), offset_of!(Context, slots) + site * size_of::<CachedRange>());
        let field = |owner: Value, offset: usize| emit!(ir, load(I64, MEMORY, owner, offset as i32));
        let is_inside = match lookup {
            Lookup::Constant => field(owner, range + offset_of!(CachedRange, length)),
            Lookup::Slot => {
                let distance = emit!(ir, iadd(field(owner, range + offset_of!(CachedRange, start)), base));
                emit!(
                    ir,
                    icmp(IntCC::UnsignedLessThan, distance, field(owner, range + offset_of!(CachedRange, length)))
                )
            }
            Lookup::Table => {
                let extent = Extent { site: index, start: ir.number(0), size: ir.number(0) };
                let first = ir.int(emit!(ir, iadd(base, extent.start)));
                let entry = ((first >> u64::from(PAGE_SIZE.ilog2())) & (PAGE_TABLE_SIZE as u64 - 1))
                    * size_of::<CachedRange>() as u64;
                owner = emit!(ir, iadd(owner, entry.value()));
                let table = match self.region.is_observed {
                    true => offset_of!(Context, interpreter.core.recorder.ranges.entries),
                    false => offset_of!(Context, interpreter.core.ranges.entries),
                };
                range = table + usize::from(access == Access::Write) * PAGE_TABLE_SIZE * size_of::<CachedRange>();
                let distance = emit!(ir, isub(first.value(), field(owner, range + offset_of!(CachedRange, start))));
                let room = emit!(ir, isub(field(owner, range + offset_of!(CachedRange, length)), extent.size));
                self.extents.push(extent);
                emit!(ir, icmp(IntCC::UnsignedLessThanOrEqual, distance, room))
            }
        };
        let (hit, miss) = (ir.next_block(), ir.cold_block());
        ir.branch(is_inside, (hit, &[]), (miss, &[]));
        let context = ir.context_at_hand();
        ir.block.set(miss);
        self.set_field(offset_of!(Context, exchange.values), base);
        ir.rejoin(self.call_assistant(site), (hit, &[]), retreat);
        ir.continue_in(hit, context);
        let owner = if lookup == Lookup::Table { owner } else { ir.context() };
        let offset = field(owner, range + offset_of!(CachedRange, offset));
        if lookup == Lookup::Constant { offset } else { emit!(ir, iadd(base, offset)) }
    }

    /// Fills in the constants of the table lookups, once no check can grow any more.
    pub fn settle_extents(&mut self) {
        let mut function = self.ir.function.borrow_mut();
        for Extent { site, start, size } in self.extents.drain(..) {
            let Site::Memory(Reach { offsets, .. }) = &self.sites[site] else { continue };
            for (value, number) in [(start, offsets.start), (size, offsets.end - offsets.start)] {
                let instruction = function.dfg.value_def(value).unwrap_inst();
                function.replace(instruction).iconst(I64, number);
            }
        }
    }
}
