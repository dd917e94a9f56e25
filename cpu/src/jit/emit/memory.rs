//! Checked access to guest memory.
//!
//! Each check remembers the range that it last found the address in. One check serves all later
//! accesses near the same base value, so its extent is settled only when the region is complete.

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{Block, InstBuilder, MemFlagsData, Value};

use super::Emitter;
use super::ir::{MEMORY, Symbol, emit};
use crate::jit::Context;
use crate::jit::sites::{Habit, Lookup, Reach, Site};
use crate::memory::{CachedRange, PAGE_TABLE_SIZE, TableEntry};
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
        if let Base::Value(value) = base
            && let Some(host) = self.reach_stack(value, offset, size)
        {
            return (host, offset as i32);
        }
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
        let instruction = self.address.expect("only instructions access memory");
        let habit = self.region.habit(instruction);
        let lookup = match base {
            Base::Page(_) => Lookup::Constant,
            Base::Value(_) if habit == Habit::Steady => Lookup::Slot,
            Base::Value(_) => Lookup::Table,
        };
        let reach = Reach::new(instruction, self.region.entry, wanted, access, lookup, habit);
        let site = self.add_site(Site::Memory(reach));
        let host = match base {
            Base::Page(page) => self.check_page(page, site),
            Base::Value(value) if lookup == Lookup::Table => self.check_in_table(value, site, access),
            Base::Value(value) => {
                self.check(value, site);
                self.on_host(value, site)
            }
        };
        self.path.checks.push(Check { base, site: site - self.first_site, host, node: self.node });
        (host, offset as i32)
    }

    fn slot(&self, site: usize, field: usize) -> Value {
        self.field(I64, offset_of!(Context, slots) + site * size_of::<CachedRange>() + field)
    }

    /// Goes on once the site's slot holds `base`.
    pub fn check(&mut self, base: Value, site: usize) {
        let retreat = self.retreat();
        self.refill_unless(self.is_in_slot(base, site), || base, site, retreat);
    }

    fn is_in_slot(&self, base: Value, site: usize) -> Value {
        let distance = emit!(self.ir, iadd(self.slot(site, offset_of!(CachedRange, start)), base));
        emit!(self.ir, icmp(IntCC::UnsignedLessThan, distance, self.slot(site, offset_of!(CachedRange, length))))
    }

    /// Cranelift cannot prefetch. A load whose result nobody waits for is the next best thing.
    pub fn touch(&mut self, address: Value) {
        let (ir, instruction) = (self.ir, self.address.expect("only instructions access memory"));
        if self.region.habit(instruction) != Habit::Steady {
            return;
        }
        let reach = Reach::new(instruction, self.region.entry, 0..1, Access::Read, Lookup::Slot, Habit::Steady);
        let (site, done) = (self.add_site(Site::Memory(reach)), ir.next_block());
        self.refill_unless(self.is_in_slot(address, site), || address, site, done);
        // Only a load that might trap is kept.
        emit!(ir, load(I8, MemFlagsData::new(), self.on_host(address, site), 0));
        ir.jump(done, &[]);
        ir.block.set(done);
    }

    /// Where `base` is on the host, after that.
    pub fn on_host(&self, base: Value, site: usize) -> Value {
        emit!(self.ir, iadd(base, self.slot(site, offset_of!(CachedRange, offset))))
    }

    fn check_page(&mut self, page: u64, site: usize) -> Value {
        let (ir, retreat) = (self.ir, self.retreat());
        self.refill_unless(self.slot(site, offset_of!(CachedRange, length)), || ir.number(page), site, retreat);
        self.slot(site, offset_of!(CachedRange, offset))
    }

    fn check_in_table(&mut self, base: Value, site: usize, access: Access) -> Value {
        let (ir, retreat) = (self.ir, self.retreat());
        let extent = Extent { site: site - self.first_site, start: ir.number(0), size: ir.number(0) };
        let first = ir.int(emit!(ir, iadd(base, extent.start)));
        let distance = first.index_in(PAGE_SIZE, PAGE_TABLE_SIZE, size_of::<TableEntry>());
        let entry = emit!(ir, iadd(ir.context(), distance.value()));
        let table = match self.region.is_observed {
            true => offset_of!(Context, interpreter.core.recorder.ranges.entries),
            false => offset_of!(Context, interpreter.core.ranges.entries),
        } + usize::from(access == Access::Write) * PAGE_TABLE_SIZE * size_of::<TableEntry>();
        let field = |offset: usize| emit!(ir, load(I64, MEMORY, entry, (table + offset) as i32));
        let distance = emit!(ir, isub(first.value(), field(offset_of!(CachedRange, start))));
        let room = emit!(ir, isub(field(offset_of!(CachedRange, length)), extent.size));
        self.extents.push(extent);
        self.refill_unless(emit!(ir, icmp(IntCC::UnsignedLessThanOrEqual, distance, room)), || base, site, retreat);
        emit!(ir, iadd(base, field(offset_of!(CachedRange, offset))))
    }

    fn refill_unless(&mut self, is_inside: Value, base: impl FnOnce() -> Value, site: usize, retreat: Block) {
        let ir = self.ir;
        let (hit, miss) = (ir.next_block(), ir.cold_block());
        ir.branch(is_inside, (hit, &[]), (miss, &[]));
        let context = ir.context_at_hand();
        ir.block.set(miss);
        self.set_field(offset_of!(Context, exchange.values), base());
        ir.rejoin(self.call_assistant(site), (hit, &[]), retreat);
        ir.continue_in(hit, context);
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
