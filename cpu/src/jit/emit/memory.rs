//! Checked access to guest memory.
//!
//! Each check remembers the range that it last found the address in. One check serves all later
//! accesses near the same base value, so its extent is settled only when the region is complete.

use std::mem::offset_of;
use std::ops::Range;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Block, InstBuilder, Value};
use cranelift_codegen::isa::CallConv;

use super::Emitter;
use super::ir::{MEMORY, emit};
use super::state::Path;
use super::symbol::Symbol;
use crate::jit::Context;
use crate::jit::prefetch::{CAN_PREFETCH, prefetch};
use crate::jit::sites::{Habit, Lookup, Reach, Site};
use crate::jit::stubs::signature;
use crate::memory::{CachedRange, PAGE_TABLE_SIZE, REACHES, TableEntry};
use crate::x86::ops::Int;
use crate::{Access, PAGE_SIZE, page_of};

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
    /// How far that is from the base that the site has seen.
    distance: i64,
    /// The index of its site.
    site: usize,
    /// Where the base is on the host.
    host: Value,
}

/// The constants of a table lookup, which depend on its final extent.
pub struct Extent {
    site: usize,
    start: Value,
    /// Where the right one is among the entry's limits.
    limit: Value,
}

impl<'a> Emitter<'a> {
    /// Checks an access, and returns the host address to add the returned offset to.
    pub fn reach(&mut self, address: Int<Symbol<'a>>, size: usize, access: Access) -> (Value, i32) {
        let (ir, term) = (self.ir, address.bits.term);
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
        for index in (0..self.path.checks.len()).rev() {
            let Check { base: checked, distance, site, host } = self.path.checks[index];
            if checked == base && self.widen(site, distance, &wanted, access) {
                return (host, offset as i32);
            }
        }
        if let Some(&(value, pointer)) = self.path.pointers.iter().find(|known| Base::Value(known.0) == base)
            && self.widen(pointer.site, pointer.distance, &wanted, access)
        {
            self.rely_on(pointer);
            let host = self.on_host(value, self.first_site + pointer.site);
            self.path.checks.push(Check { base, distance: pointer.distance, site: pointer.site, host });
            return (host, offset as i32);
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
                self.check(ir.int(value), site);
                self.on_host(value, site)
            }
        };
        self.path.checks.push(Check { base, distance: 0, site: site - self.first_site, host });
        (host, offset as i32)
    }

    /// Makes an earlier check cover some more offsets from `distance` beyond its base, if it can.
    fn widen(&mut self, site: usize, distance: i64, wanted: &Range<i64>, access: Access) -> bool {
        let Site::Memory(reach) = &mut self.sites[site] else { return false };
        let [start, end] = [wanted.start, wanted.end].map(|offset| offset.saturating_add(distance));
        let widened = reach.offsets.start.min(start)..reach.offsets.end.max(end);
        let widest = if reach.lookup == Lookup::Table { REACHES[1] } else { PAGE_SIZE };
        let may_grow = reach.habit != Habit::Refused;
        let may_widen = reach.lookup == Lookup::Constant || widened.end.abs_diff(widened.start) <= widest;
        // A load checks for writing if a store may follow. Where that turns out to be refused, it stops.
        let has_right = access == Access::Read || reach.access == Access::Write;
        let may_upgrade = may_grow && reach.lookup != Lookup::Table;
        let can = (widened == reach.offsets || may_widen && may_grow) && (has_right || may_upgrade);
        if can {
            (reach.offsets, reach.access) = (widened, if has_right { reach.access } else { access });
        }
        can
    }

    /// The latest site with a slot of its own that has checked a value on this path.
    pub fn slot_checked_for(&self, path: &Path, value: Value) -> Option<usize> {
        let site = path.checks.iter().rev().find(|check| check.base == Base::Value(value))?.site;
        matches!(self.sites[site], Site::Memory(Reach { lookup: Lookup::Slot, .. })).then_some(site)
    }

    fn slot(&self, site: usize, field: usize) -> Value {
        self.ir.field(I64, offset_of!(Context, slots) + site * size_of::<CachedRange>() + field)
    }

    /// Goes on once the site's slot holds `base`.
    pub fn check(&mut self, base: Int<Symbol<'a>>, site: usize) {
        let retreat = self.retreat();
        self.refill_unless(self.is_in_slot(base, site), || base.value(), site, retreat);
    }

    fn is_in_slot(&self, base: Int<Symbol<'a>>, site: usize) -> Value {
        let field = |offset| self.ir.int(self.slot(site, offset));
        let distance = (field(offset_of!(CachedRange, start)) + base).value();
        self.ir.int(distance).below(field(offset_of!(CachedRange, length))).value()
    }

    /// An address that cannot be read is simply passed over.
    pub fn touch(&mut self, address: Value) {
        let (ir, instruction) = (self.ir, self.address.expect("only instructions access memory"));
        if !CAN_PREFETCH || self.region.habit(instruction) != Habit::Steady {
            return;
        }
        let reach = Reach::new(instruction, self.region.entry, 0..1, Access::Read, Lookup::Slot, Habit::Steady);
        let (site, done, context) = (self.add_site(Site::Memory(reach)), ir.next_block(), ir.context());
        self.refill_unless(self.is_in_slot(ir.int(address), site), || address, site, done);
        let arguments = [self.on_host(address, site)];
        ir.call(signature(CallConv::PreserveAll, 1, 0), ir.number(prefetch as *const () as u64), &arguments);
        ir.jump(done, &[]);
        ir.continue_in(done, Some(context));
    }

    /// Where `base` is on the host, after that.
    pub fn on_host(&self, base: Value, site: usize) -> Value {
        emit!(self.ir, iadd(base, self.slot(site, offset_of!(CachedRange, offset))))
    }

    fn check_page(&mut self, page: u64, site: usize) -> Value {
        let (ir, retreat) = (self.ir, self.retreat());
        let host = || self.slot(site, offset_of!(CachedRange, offset));
        let (known, hit, miss) = (host(), ir.next_block(), ir.cold_block());
        ir.branch(known, (hit, &[known]), (miss, &[]));
        let context = ir.context_at_hand();
        ir.block.set(miss);
        let is_found = self.refill(ir.number(page), site);
        ir.rejoin(is_found, (hit, &[host()]), retreat);
        ir.continue_in(hit, context);
        ir.parameter(hit, I64)
    }

    fn check_in_table(&mut self, base: Value, site: usize, access: Access) -> Value {
        let (ir, retreat) = (self.ir, self.retreat());
        let extent = Extent { site: site - self.first_site, start: ir.number(0), limit: ir.number(0) };
        let first = ir.int(emit!(ir, iadd(base, extent.start)));
        let distance = first.index_in(PAGE_SIZE, PAGE_TABLE_SIZE, size_of::<TableEntry>()).value();
        let entries = match self.region.is_observed {
            true => offset_of!(Context, interpreter.core.recorder.ranges.entries.value),
            false => offset_of!(Context, interpreter.core.ranges.entries.value),
        };
        let entry = emit!(ir, iadd(distance, ir.field(I64, entries)));
        let half = usize::from(access == Access::Write) * PAGE_TABLE_SIZE * size_of::<TableEntry>();
        let field = |entry, offset: usize| emit!(ir, load(I64, MEMORY, entry, (half + offset) as i32));
        let distance = emit!(ir, isub(first.value(), field(entry, offset_of!(TableEntry, start))));
        let limit = field(emit!(ir, iadd(entry, extent.limit)), offset_of!(TableEntry, limits));
        self.extents.push(extent);
        self.refill_unless(emit!(ir, icmp(IntCC::UnsignedLessThan, distance, limit)), || base, site, retreat);
        emit!(ir, iadd(base, field(entry, offset_of!(TableEntry, offset))))
    }

    fn refill_unless(&mut self, is_inside: Value, base: impl FnOnce() -> Value, site: usize, retreat: Block) {
        let ir = self.ir;
        let (hit, miss) = (ir.next_block(), ir.cold_block());
        ir.branch(is_inside, (hit, &[]), (miss, &[]));
        let (context, sums) = (ir.context_at_hand(), ir.sums.borrow().len());
        ir.block.set(miss);
        ir.rejoin(self.refill(base(), site), (hit, &[]), retreat);
        ir.sums.borrow_mut().truncate(sums);
        ir.continue_in(hit, context);
    }

    fn refill(&self, base: Value, site: usize) -> Value {
        self.ir.set_field(offset_of!(Context, exchange.values), base);
        self.call_assistant(site)
    }

    /// Fills in the constants of the table lookups, once no check can grow any more.
    pub fn settle_extents(&mut self) {
        let mut function = self.ir.function.borrow_mut();
        for Extent { site, start, limit } in self.extents.drain(..) {
            let Site::Memory(Reach { offsets, .. }) = &self.sites[site] else { continue };
            let is_wide = offsets.end - offsets.start > REACHES[0] as i64;
            for (value, number) in [(start, offsets.start), (limit, i64::from(is_wide) * size_of::<u64>() as i64)] {
                let instruction = function.dfg.value_def(value).unwrap_inst();
                function.replace(instruction).iconst(I64, number);
            }
        }
    }
}
