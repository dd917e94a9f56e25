//! A node of DWARF's tree, which describes a function, a block, a variable or a type.

use std::ops::Range;
use std::rc::Rc;

use gimli::{AttributeValue, DwAt, DwTag, Expression, UnitOffset, constants as dw};

use super::{Dwarf, Reader, SourceLine, live_ranges, text};
use crate::program::demangle;

/// Damaged files can make entries refer to each other in a circle.
const LONGEST_CHAIN: usize = 8;

#[derive(Clone)]
pub struct Entry {
    dwarf: Rc<Dwarf>,
    unit: usize,
    parsed: Rc<gimli::DebuggingInformationEntry<Reader>>,
}

impl PartialEq for Entry {
    fn eq(&self, other: &Entry) -> bool {
        (self.unit, self.parsed.offset()) == (other.unit, other.parsed.offset())
    }
}

impl Dwarf {
    pub(super) fn entry(self: &Rc<Self>, unit: usize, offset: UnitOffset) -> Option<Entry> {
        let parsed = self.units[unit].parsed.entry(offset).ok()?;
        Some(Entry { dwarf: self.clone(), unit, parsed: Rc::new(parsed) })
    }
}

impl Entry {
    pub fn unit(&self) -> gimli::UnitRef<'_, Reader> {
        self.dwarf.units[self.unit].parsed.unit_ref(&self.dwarf.sections)
    }

    pub fn unit_name(&self) -> Rc<str> {
        self.dwarf.units[self.unit].name.clone()
    }

    pub fn is_from_gcc(&self) -> bool {
        let root = self.neighbour(self.unit().header.root_offset());
        root.and_then(|root| root.string(dw::DW_AT_producer)).is_some_and(|producer| producer.starts_with("GNU"))
    }

    /// Another entry of the same unit.
    pub fn neighbour(&self, offset: UnitOffset) -> Option<Entry> {
        self.dwarf.entry(self.unit, offset)
    }

    pub fn tag(&self) -> DwTag {
        self.parsed.tag()
    }

    pub fn children(&self) -> Vec<Entry> {
        let (unit, mut children) = (self.unit(), Vec::new());
        let Ok(mut tree) = unit.entries_tree(Some(self.parsed.offset())) else { return children };
        let Ok(mut nodes) = tree.root().map(|root| root.children()) else { return children };
        while let Ok(Some(node)) = nodes.next() {
            children.push(Entry { parsed: Rc::new(node.entry().clone()), ..self.clone() });
        }
        children
    }

    pub fn children_tagged(&self, tag: DwTag) -> impl Iterator<Item = Entry> + use<> {
        self.children().into_iter().filter(move |child| child.tag() == tag)
    }

    /// The entry that holds what this one shares with other copies, or its declaration.
    pub fn origin(&self) -> Option<Entry> {
        let value = self.parsed.attr_value(dw::DW_AT_abstract_origin);
        self.follow(value.or_else(|| self.parsed.attr_value(dw::DW_AT_specification))?)
    }

    pub fn follow(&self, value: AttributeValue<Reader>) -> Option<Entry> {
        match value {
            AttributeValue::UnitRef(offset) => self.neighbour(offset),
            AttributeValue::DebugInfoRef(offset) => {
                let units = &self.dwarf.units;
                let unit = units.partition_point(|unit| unit.parsed.header.offset().0 <= offset.0).checked_sub(1)?;
                self.dwarf.entry(unit, offset.to_unit_offset(&units[unit].parsed.header)?)
            }
            _ => None,
        }
    }

    /// An attribute of this entry or of its origin, and which of them has it.
    pub fn attribute(&self, name: DwAt) -> Option<(Entry, AttributeValue<Reader>)> {
        let mut entry = self.clone();
        for _ in 0..LONGEST_CHAIN {
            match entry.parsed.attr_value(name) {
                Some(value) => return Some((entry, value)),
                None => entry = entry.origin()?,
            }
        }
        None
    }

    pub fn has_own(&self, name: DwAt) -> bool {
        self.parsed.has_attr(name)
    }

    pub fn reference(&self, name: DwAt) -> Option<Entry> {
        let (owner, value) = self.attribute(name)?;
        owner.follow(value)
    }

    /// A negative number comes in two's complement.
    pub fn number(&self, name: DwAt) -> Option<u64> {
        match self.attribute(name)?.1 {
            AttributeValue::Encoding(encoding) => Some(encoding.0.into()),
            value => value.udata_value().or_else(|| value.sdata_value().map(|number| number as u64)),
        }
    }

    pub fn address(&self, name: DwAt) -> Option<u64> {
        self.unit().attr_address(self.parsed.attr_value(name)?).ok()?
    }

    fn string(&self, name: DwAt) -> Option<String> {
        let (owner, value) = self.attribute(name)?;
        text(owner.unit().attr_string(value).ok()?)
    }

    pub fn name(&self) -> Option<String> {
        self.string(dw::DW_AT_name)
    }

    /// The name with its namespaces and class, in languages that have them.
    pub fn qualified_name(&self) -> Option<String> {
        self.string(dw::DW_AT_linkage_name).map(|name| demangle(&name)).filter(|name| name.contains("::"))
    }

    /// The code that belongs to it.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        live_ranges(self.unit().die_ranges(&self.parsed))
    }

    /// Where an inlined function was called.
    pub fn call_line(&self) -> Option<SourceLine> {
        let AttributeValue::FileIndex(file) = self.parsed.attr_value(dw::DW_AT_call_file)? else { return None };
        self.dwarf.lines(self.unit).source_line(file, self.number(dw::DW_AT_call_line)? as u32)
    }

    /// The little program in an attribute, or the one for `address` if the attribute has a list of them.
    pub fn expression(&self, name: DwAt, address: u64) -> Option<Expression<Reader>> {
        let (owner, value) = self.attribute(name)?;
        if let Some(expression) = value.exprloc_value() {
            return Some(expression);
        }
        let mut list = owner.unit().attr_locations(value).ok()??;
        let mut entries = std::iter::from_fn(|| list.next().ok()?);
        entries.find(|entry| (entry.range.begin..entry.range.end).contains(&address)).map(|entry| entry.data)
    }
}
