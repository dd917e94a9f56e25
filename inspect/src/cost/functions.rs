//! The functions that have run.

use std::ops::Range;
use std::rc::Rc;

use mini64_cpu::{PAGE_SIZE, page_of};
use rustc_hash::FxHashMap;

use crate::program::{Module, is_stub_section};
use crate::ranges::span;
use crate::text::unit_file_name;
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
    /// The number of the first function with this name. A function's cold part has the same.
    family: u32,
}

/// What the tree of calls needs to know of a function.
#[derive(Clone, Default)]
pub struct Outline {
    pub number: u32,
    pub family: u32,
    pub range: Range<u64>,
    pub is_stub: bool,
    pub is_main: bool,
}

#[derive(Default)]
pub struct Functions {
    /// In the order of their first use.
    pub all: Vec<Function>,
    by_range: FxHashMap<Range<u64>, u32>,
    by_name: FxHashMap<Rc<str>, u32>,
}

impl Functions {
    /// Forgets which addresses are whose.
    pub fn detach(&mut self) {
        self.by_range.clear();
    }

    /// Something that code is charged to although it is no function.
    pub fn add_pseudo(&mut self, name: &str) -> u32 {
        let origin = Origin { object: name.into(), archive: None };
        self.add(Function { name: name.into(), symbol: None, range: 0..0, origin, is_stub: false, family: 0 })
    }

    fn add(&mut self, function: Function) -> u32 {
        let number = self.all.len() as u32;
        let family = *self.by_name.entry(function.name.clone()).or_insert(number);
        self.all.push(Function { family, ..function });
        number
    }

    pub fn at(&mut self, address: u64, program: &Program) -> Outline {
        let number = self.number_at(address, program);
        let Function { name, range, is_stub, family, .. } = &self.all[number as usize];
        Outline { number, family: *family, range: range.clone(), is_stub: *is_stub, is_main: &**name == "main" }
    }

    fn number_at(&mut self, address: u64, program: &Program) -> u32 {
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
        let added = self.add(Function { name, symbol, range: range.clone(), origin, is_stub, family: 0 });
        self.by_range.insert(range, added);
        added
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
            object: source().or_else(local).map_or("(unknown)".into(), |path| unit_file_name(&path).into()),
            archive: program.is_library_code(module, address).then(|| "(libraries)".into()),
        },
    }
}
