//! Says what an address points into.

use std::ops::Range;

use crate::map::{Block, Kind, Region};
use crate::ranges::span;
use crate::{Scene, code};

/// Names for addresses, from the most specific to the most general.
pub struct Atlas<'a> {
    scene: &'a Scene<'a>,
    pub regions: Vec<Region>,
    blocks: &'a [Block],
    /// Variables on the stack, and then whole frames.
    pub on_stack: Vec<(Range<u64>, String)>,
}

impl<'a> Atlas<'a> {
    pub fn new(scene: &'a Scene<'a>, blocks: &'a [Block]) -> Atlas<'a> {
        Atlas { scene, regions: scene.regions(), blocks, on_stack: Vec::new() }
    }

    pub fn region(&self, address: u64) -> Option<&Region> {
        self.regions.iter().find(|region| region.range().contains(&address))
    }

    /// Nothing, if `address` is not mapped.
    pub fn describe(&self, address: u64) -> Option<String> {
        let region = self.region(address)?;
        let inside = |name: &str, start: u64| match address - start {
            0 => name.to_string(),
            offset => format!("{name} + {offset}"),
        };
        let block = self.blocks[..self.blocks.partition_point(|block| block.address <= address)].last();
        if let Some((range, name)) = self.on_stack.iter().find(|(range, _)| range.contains(&address)) {
            Some(if name.starts_with("frame") { name.clone() } else { inside(name, range.start) })
        } else if let Some(block) = block.filter(|block| span(block.address, block.size.max(1)).contains(&address)) {
            Some(inside(&block.describe(), block.address))
        } else if region.kind == Kind::Text {
            Some(self.describe_code(address))
        } else if let Some((range, symbol)) = self.scene.program.symbol_at(address) {
            Some(format!("{} in {}", inside(symbol.name(), range.start), region.name))
        } else {
            Some(region.name.clone())
        }
    }

    /// A return address is named after the line that made the call.
    pub fn describe_code(&self, address: u64) -> String {
        let is_start = self.scene.program.function_range(address).is_some_and(|function| function.start == address);
        let is_after_call = !is_start && code::call_before(self.scene.memory, address).is_some();
        let sites = self.scene.program.sites(address - u64::from(is_after_call));
        match &sites[0] {
            _ if is_start => sites[sites.len() - 1].function.to_string(),
            site if site.line.is_some() && !site.is_library => site.to_string(),
            site => self.scene.program.label(address).unwrap_or_else(|| site.function.to_string()),
        }
    }
}
