//! Checks of guest addresses, and stores.

use std::mem::offset_of;

use super::encoding::{Condition, encode};
use super::operands::{Address, LEAST_OFFSET, field};
use super::{ADDRESS, Aarch64, CONTEXT, LEFT, OFFSET, RIGHT, VECTOR_LEFT, WINDOW};
use crate::jit::Context;
use crate::jit::assembly::Section;
use crate::jit::backend::{Location, Operands};
use crate::jit::ir::{Check, Kind, Lookup, Place, Slot};
use crate::jit::sites::SiteId;
use crate::jit::slots::RangeSlot;
use crate::memory::{PAGE_TABLE_SIZE, TableEntry};
use crate::x86::ops::Width::{self, Byte, Qword};
use crate::{Access, PAGE_SIZE};

/// The distances from a register at which each of a slot's fields can be loaded, singly or in a pair.
const SLOT_REACH: std::ops::Range<i32> = LEAST_OFFSET..512;

// One `ldp` loads both bounds of a range.
const _: () = assert!(offset_of!(RangeSlot, negated_start) == 0 && offset_of!(RangeSlot, length) == 8);
const _: () = assert!(offset_of!(TableEntry, start) == 0 && offset_of!(TableEntry, limits) == 8);

impl Aarch64 {
    /// A register near a slot, and the slot's distance from it. A trace's slots are neighbours, so the window seldom
    /// moves twice.
    fn reach_slot(&mut self, slot: Slot) -> (u8, i32) {
        let offset = slot.offset() as i32;
        if SLOT_REACH.contains(&offset) {
            return (CONTEXT, offset);
        }
        let window = self.window.filter(|window| SLOT_REACH.contains(&(offset - window))).unwrap_or_else(|| {
            let window = offset - SLOT_REACH.start;
            self.add_constant(Qword, WINDOW, CONTEXT, window.into());
            window
        });
        self.window = Some(window);
        (WINDOW, offset - window)
    }

    fn offset_field(&mut self, slot: Slot) -> Address {
        let (near, distance) = self.reach_slot(slot);
        Address::Offset(near, distance + offset_of!(RangeSlot, offset) as i32)
    }

    fn load_offset(&mut self, slot: Slot) {
        if self.cached_slot.replace(slot) != Some(slot) {
            let address = self.offset_field(slot);
            self.read(Location::Register(OFFSET), 8, address);
        }
    }

    /// Either way, this leaves the slot's offset in [`OFFSET`].
    pub(super) fn emit_check(&mut self, check: &Check, base: Location, site: SiteId) {
        // The window must move before the paths part.
        let (near, distance) = self.reach_slot(check.slot);
        match check.lookup {
            Lookup::Slot => {
                let base = self.in_register(base, LEFT);
                self.emit(encode!(ldp X(RIGHT), X(ADDRESS), [XSP(near), distance]));
                self.emit(encode!(add X(RIGHT), X(RIGHT), X(base)));
                self.emit(encode!(cmp X(RIGHT), X(ADDRESS)));
                self.jump_to_cold(Condition::HIGHER_OR_SAME);
                self.load_offset(check.slot);
            }
            Lookup::Constant => {
                self.load_offset(check.slot);
                let distance = self.distance_to(self.assembly.end_of(Section::Cold));
                self.emit(encode!(cbz X(OFFSET), distance));
            }
            Lookup::Table => self.look_up_range(check, base),
        }
        self.assist_in_cold(site, true);
    }

    fn look_up_range(&mut self, check: &Check, base: Location) {
        const PAGE_BITS: u32 = PAGE_SIZE.ilog2();
        const INDEX_BITS: u32 = PAGE_TABLE_SIZE.ilog2();
        const ENTRY_BITS: u32 = size_of::<TableEntry>().ilog2();
        let entry = |offset: usize| Address::Offset(ADDRESS, offset as i32);
        let mut address = self.in_register(base, LEFT);
        if check.offsets.start != 0 {
            self.add_constant(Qword, LEFT, address, check.offsets.start.into());
            address = LEFT;
        }
        self.read(Location::Register(ADDRESS), 8, field(offset_of!(Context, range_table)));
        self.emit(encode!(ubfx X(RIGHT), X(address), PAGE_BITS, INDEX_BITS));
        if check.access == Access::Write {
            self.add_constant(Qword, RIGHT, RIGHT, PAGE_TABLE_SIZE as i64);
        }
        self.emit(encode!(add X(ADDRESS), X(ADDRESS), X(RIGHT), lsl ENTRY_BITS));
        if check.reach() == 0 {
            self.emit(encode!(ldp X(RIGHT), X(OFFSET), [XSP(ADDRESS)]));
        } else {
            self.read(Location::Register(RIGHT), 8, entry(offset_of!(TableEntry, start)));
            self.read(Location::Register(OFFSET), 8, entry(offset_of!(TableEntry, limits) + 8 * check.reach()));
        }
        self.emit(encode!(sub X(RIGHT), X(address), X(RIGHT)));
        self.emit(encode!(cmp X(RIGHT), X(OFFSET)));
        self.jump_to_cold(Condition::HIGHER_OR_SAME);
        self.read(Location::Register(OFFSET), 8, entry(offset_of!(TableEntry, offset)));
        let in_slot = self.offset_field(check.slot);
        self.write(Location::Register(OFFSET), 8, in_slot);
        self.cached_slot = Some(check.slot);
    }

    /// The address of a place that has been checked. It may use [`RIGHT`] and [`ADDRESS`].
    pub(super) fn guest_memory(&mut self, place: Place, base: Location) -> Address {
        self.load_offset(place.slot);
        if base == Location::Absent {
            return Address::Offset(OFFSET, place.displacement);
        }
        let base = self.in_register(base, RIGHT);
        if place.displacement == 0 {
            return Address::Indexed(OFFSET, base);
        }
        // Adding to the offset instead of the base keeps this off the critical path of a chase through pointers.
        self.add_constant(Qword, ADDRESS, OFFSET, place.displacement.into());
        Address::Indexed(ADDRESS, base)
    }

    pub(super) fn emit_store(&mut self, kind: Kind, [first, second, ..]: Operands) {
        match kind {
            Kind::SetField(offset, width) if second == Location::Absent => self.store_field(offset, first, width),
            Kind::SetField(offset, width) => {
                self.test_bits(Byte, second, Location::Constant(u64::MAX));
                self.skip_if(Condition::EQUAL, |this| this.store_field(offset, first, width));
            }
            Kind::SetVectorField(offset) => self.copy_vector(Location::Memory(offset), first),
            Kind::StoreOnHost(offset, width) => {
                let (pointer, value) = (self.in_register(first, RIGHT), self.in_register_or_zero(second, width, LEFT));
                self.write(Location::Register(value), width.bytes(), Address::Offset(pointer, offset as i32));
            }
            Kind::Store(place) => {
                let value = self.in_register_or_zero(second, Width::of_size(place.size.into()), LEFT);
                let address = self.guest_memory(place, first);
                self.write(Location::Register(value), place.size.into(), address);
            }
            Kind::StoreVector(place) => {
                let value = self.in_vector(second, VECTOR_LEFT);
                let address = self.guest_memory(place, first);
                self.write(Location::Vector(value), place.size.into(), address);
            }
            Kind::Prefetch(place) => {
                // A hint always has a base. Type zero is `pldl1keep`, a load into the nearest cache.
                if let Address::Indexed(base, index) = self.guest_memory(place, first) {
                    self.emit(encode!(prfm 0, [XSP(base), X(index)]));
                }
            }
            _ => unreachable!("{kind:?} is no store"),
        }
    }
}
