//! Finds functions and global variables in DWARF's tree, which has to be read from start to end to find anything.

use std::rc::Rc;

use gimli::{Operation, UnitOffset, constants as dw};

use super::{Dwarf, Entry, Reader, is_live, live_ranges};
use crate::ranges::Ranges;

#[derive(Default)]
pub(super) struct Index {
    functions: Ranges<UnitOffset>,
    inlined_calls: Vec<UnitOffset>,
    /// Variables with a fixed address.
    globals: Vec<(u64, UnitOffset)>,
    thread_locals: Vec<UnitOffset>,
}

impl Index {
    fn build(unit: gimli::UnitRef<Reader>) -> Index {
        let (mut index, mut functions) = (Index::default(), Vec::new());
        let mut entries = unit.entries();
        while let Ok(Some(entry)) = entries.next_dfs() {
            let offset = entry.offset();
            match entry.tag() {
                dw::DW_TAG_subprogram => {
                    functions.extend(live_ranges(unit.die_ranges(entry)).into_iter().map(|range| (range, offset)));
                }
                dw::DW_TAG_inlined_subroutine => index.inlined_calls.push(offset),
                dw::DW_TAG_variable => {
                    let location = entry.attr_value(dw::DW_AT_location).and_then(|value| value.exprloc_value());
                    let operations = location.into_iter().flat_map(|location| location.operations(unit.encoding()));
                    match Vec::from_iter(operations.map_while(Result::ok))[..] {
                        [Operation::Address { address }] => index.globals.push((address, offset)),
                        [Operation::AddressIndex { index: number }] => {
                            index.globals.extend(unit.address(number).ok().map(|address| (address, offset)));
                        }
                        [_, Operation::TLS] => index.thread_locals.push(offset),
                        _ => {}
                    }
                }
                _ => {}
            }
        }
        index.globals.retain(|&(address, _)| is_live(address));
        Index { functions: functions.into_iter().collect(), ..index }
    }
}

impl Dwarf {
    fn index(&self, unit: usize) -> &Index {
        self.units[unit].index.get_or_init(|| Index::build(self.units[unit].parsed.unit_ref(&self.sections)))
    }

    /// The function whose code includes `address`.
    pub fn function(self: &Rc<Self>, address: u64) -> Option<Entry> {
        let unit = *self.unit_ranges.get(address)?;
        self.entry(unit, *self.index(unit).functions.get(address)?)
    }

    /// Every place where the user's code has a function inlined.
    pub fn inlined_calls(self: &Rc<Self>) -> impl Iterator<Item = Entry> {
        self.users_entries(|index| &index.inlined_calls)
    }

    pub fn thread_locals(self: &Rc<Self>) -> impl Iterator<Item = Entry> {
        self.users_entries(|index| &index.thread_locals)
    }

    fn users_entries(self: &Rc<Self>, list: fn(&Index) -> &Vec<UnitOffset>) -> impl Iterator<Item = Entry> {
        let of_unit = move |unit| list(self.index(unit)).iter().filter_map(move |&offset| self.entry(unit, offset));
        self.users_units().flat_map(of_unit)
    }

    /// The user's global and static variables, and their addresses.
    pub fn globals(self: &Rc<Self>) -> impl Iterator<Item = (u64, Entry)> {
        self.users_units().flat_map(move |unit| {
            self.index(unit)
                .globals
                .iter()
                .filter_map(move |&(address, offset)| Some((address, self.entry(unit, offset)?)))
        })
    }
}
