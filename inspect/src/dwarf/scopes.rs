//! Which functions, inlined functions and blocks surround an instruction.

use std::rc::Rc;

use gimli::constants as dw;

use super::{Dwarf, Entry};

/// One function's part in an instruction.
#[derive(Clone)]
pub struct Scope {
    /// The function, or the inlined copy of it.
    pub function: Entry,
    /// The nested blocks that hold the instruction, outermost first.
    blocks: Vec<Entry>,
}

impl Dwarf {
    /// The function that holds `address`, and then each function that is inlined in the one before.
    pub fn scopes(self: &Rc<Self>, address: u64) -> Vec<Scope> {
        let mut scopes: Vec<Scope> = Vec::new();
        let mut next = self.function(address);
        while let Some(entry) = next {
            next = entry.children().into_iter().find(|child| {
                matches!(child.tag(), dw::DW_TAG_lexical_block | dw::DW_TAG_inlined_subroutine)
                    && child.ranges().iter().any(|range| range.contains(&address))
            });
            match scopes.last_mut() {
                Some(scope) if entry.tag() == dw::DW_TAG_lexical_block => scope.blocks.push(entry),
                _ => scopes.push(Scope { function: entry, blocks: Vec::new() }),
            }
        }
        scopes
    }
}

impl Scope {
    /// The parameters, and then the variables that are in scope, outermost first.
    pub fn variables(&self) -> Vec<Entry> {
        std::iter::once(&self.function).chain(&self.blocks).flat_map(declared_in).collect()
    }

    /// The note on the call that returns to `address`.
    pub fn call_site(&self, address: u64) -> Option<Entry> {
        let mut entries = std::iter::once(&self.function).chain(&self.blocks).flat_map(Entry::children);
        entries.find(|entry| match entry.tag() {
            dw::DW_TAG_call_site => entry.address(dw::DW_AT_call_return_pc) == Some(address),
            dw::DW_TAG_GNU_call_site => entry.address(dw::DW_AT_low_pc) == Some(address),
            _ => false,
        })
    }
}

fn declared_in(block: &Entry) -> Vec<Entry> {
    let mut own = own_variables(block);
    let original = block.origin().filter(|_| block.has_own(dw::DW_AT_abstract_origin));
    // A copy lists its variables in any order, and leaves out those that were optimised away.
    let mut all = Vec::from_iter(original.iter().flat_map(own_variables).map(|original| {
        let copy = own.iter().position(|copy| copy.origin().as_ref() == Some(&original));
        copy.map_or(original, |index| own.remove(index))
    }));
    all.append(&mut own);
    all
}

fn own_variables(block: &Entry) -> Vec<Entry> {
    let is_variable = |entry: &Entry| {
        matches!(entry.tag(), dw::DW_TAG_formal_parameter | dw::DW_TAG_variable)
            && !entry.has_own(dw::DW_AT_declaration)
    };
    block.children().into_iter().filter(is_variable).collect()
}
