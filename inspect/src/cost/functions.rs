//! The functions that have run, and which of their bytes did.

use std::ops::Range;
use std::rc::Rc;

use mini64_cpu::{PAGE_SIZE, page_of};
use rustc_hash::FxHashMap;

use crate::program::{Module, is_stub_section};
use crate::ranges::span;
use crate::text::file_name;
use crate::{Origin, Program};

/// A larger function is treated a page at a time.
const LARGEST: u64 = 1 << 22;

/// One stretch of code with one name.
pub struct Function {
    pub name: Rc<str>,
    /// As the linker knew it, if it is a function of the executable.
    pub symbol: Option<Rc<str>>,
    pub range: Range<u64>,
    pub origin: Origin,
    pub is_stub: bool,
    /// Where its part of [`Functions::reach`] starts.
    pub first_byte: usize,
}

#[derive(Default)]
pub struct Functions {
    /// In the order of their first use.
    pub all: Vec<Function>,
    by_range: FxHashMap<Range<u64>, u32>,
    /// For each byte of each function, how many bytes have run straight on from it.
    pub reach: Vec<u32>,
}

impl Functions {
    /// Forgets which addresses are whose.
    pub fn detach(&mut self) {
        self.by_range.clear();
    }

    /// Something that code is charged to although it is no function.
    pub fn add_pseudo(&mut self, name: &str) -> u32 {
        let origin = Origin { object: name.into(), archive: None };
        self.add(Function { name: name.into(), symbol: None, range: 0..0, origin, is_stub: false, first_byte: 0 })
    }

    fn add(&mut self, function: Function) -> u32 {
        let first_byte = self.reach.len();
        self.reach.resize(first_byte + (function.range.end - function.range.start) as usize, 0);
        self.all.push(Function { first_byte, ..function });
        self.all.len() as u32 - 1
    }

    pub fn at(&mut self, address: u64, program: &Program) -> u32 {
        let module = program.module_at(address);
        let section = module.and_then(|module| module.file.section_at(module.linked(address)));
        let is_stub = section.is_some_and(|section| is_stub_section(&section.name));
        let symbol = program.symbol_at(address).map(|(_, symbol)| symbol);
        let known = program.function_range(address).filter(|range| range.end - range.start <= LARGEST);
        let range = match known {
            _ if is_stub && symbol.is_none() => span(address & !7, 8),
            Some(range) => range,
            None => span(page_of(address), PAGE_SIZE),
        };
        if let Some(&found) = self.by_range.get(&range) {
            return found;
        }
        let name = match (symbol, module) {
            (Some(symbol), _) => symbol.name().clone(),
            _ if is_stub => "(plt)".into(),
            (_, Some(module)) => format!("{}+{:#x}", module.file.name(), module.linked(range.start)).into(),
            _ => "(generated code)".into(),
        };
        let origin =
            module.map_or(Origin { object: name.clone(), archive: None }, |module| origin(module, address, program));
        let symbol = symbol.filter(|_| !is_stub && module.is_some_and(|module| module.is_executable));
        let symbol = symbol.map(|symbol| symbol.raw_name.clone());
        let added = self.add(Function { name, symbol, range: range.clone(), origin, is_stub, first_byte: 0 });
        self.by_range.insert(range, added);
        added
    }

    /// The stretches of addresses that have run, from low to high.
    pub fn covered(&self) -> Vec<Range<u64>> {
        let mut stretches = Vec::from_iter(self.all.iter().flat_map(|function| {
            let reaches = function.range.clone().zip(&self.reach[function.first_byte..]);
            reaches.filter(|(_, length)| **length > 0).map(|(start, length)| span(start, (*length).into()))
        }));
        stretches.sort_by_key(|stretch| stretch.start);
        stretches.dedup_by(|next, joined| {
            next.start <= joined.end && {
                joined.end = joined.end.max(next.end);
                true
            }
        });
        stretches
    }
}

/// From the linker's map if there is one, and otherwise from what the file says.
fn origin(module: &Module, address: u64, program: &Program) -> Origin {
    let (file, linked) = (&module.file, module.linked(address));
    let source = || file.dwarf()?.unit_name(linked);
    let local = || program.symbol_at(address)?.1.file.clone();
    match file.origins.get(linked) {
        Some(origin) => origin.clone(),
        None if !module.is_executable => Origin { object: file.name().into(), archive: Some(file.name().into()) },
        None => Origin {
            object: source()
                .or_else(local)
                .map_or("(unknown)".into(), |path| file_name(path.split("/@/").next().unwrap_or(&path)).into()),
            archive: program.is_library_code(module, address).then(|| "(libraries)".into()),
        },
    }
}
