//! From a place that a user names to the addresses where a run should stop.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use gimli::constants as dw;
use iced_x86::{Mnemonic, Register};

use super::{Module, is_called};
use crate::{Error, Scene, code};

/// Where to stop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// In a function, once its frame is set up.
    Function(String),
    /// Before a line of a source file.
    Line(String, u32),
    /// Before the instruction at an address.
    Address(u64),
    /// When so many instructions have run.
    Instruction(u64),
}

impl FromStr for Place {
    type Err = Error;

    fn from_str(text: &str) -> Result<Place, Error> {
        let bad = || Error::Usage(format!("`{text}` is not a function, FILE:LINE, an address or #N"));
        let text = text.trim();
        let line = text.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?)));
        if let Some(count) = text.strip_prefix('#') {
            count.replace([',', '_'], "").parse().map(Place::Instruction).map_err(|_| bad())
        } else if let Some(digits) = text.trim_start_matches('*').strip_prefix("0x") {
            u64::from_str_radix(digits, 16).map(Place::Address).map_err(|_| bad())
        } else if let Some((file, line)) = line {
            Ok(Place::Line(file.into(), line))
        } else if let Ok(address) = text.parse() {
            Ok(Place::Address(address))
        } else if text.is_empty() {
            Err(bad())
        } else {
            Ok(Place::Function(text.trim_end_matches("()").into()))
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Place::Function(name) => write!(f, "{name}"),
            Place::Line(file, line) => write!(f, "{file}:{line}"),
            Place::Address(address) => write!(f, "{address:#x}"),
            Place::Instruction(count) => write!(f, "#{count}"),
        }
    }
}

impl Scene<'_> {
    /// The instructions that `place` means, in the code that is loaded now.
    pub(crate) fn addresses(&self, place: &Place) -> BTreeSet<u64> {
        let modules = self.program.modules().iter();
        match place {
            Place::Address(address) => [*address].into(),
            Place::Instruction(_) => BTreeSet::new(),
            Place::Line(file, line) => modules.flat_map(|module| self.line_starts(module, file, *line)).collect(),
            Place::Function(name) => {
                let (library, own): (Vec<_>, Vec<_>) = modules.partition(|module| module.file.is_library);
                let find = |modules: Vec<&Module>| {
                    BTreeSet::from_iter(modules.iter().flat_map(|module| self.function_starts(module, name)))
                };
                Some(find(own)).filter(|found| !found.is_empty()).unwrap_or_else(|| find(library))
            }
        }
    }

    fn function_starts(&self, module: &Module, name: &str) -> Vec<u64> {
        let symbols = module.file.symbols();
        let functions = symbols.named(name).filter(|symbol| symbol.is_code && !symbol.is_cold_part());
        let functions = functions.filter(|symbol| &*symbol.raw_name != "main" || !symbols.has_other_main());
        let mut starts = Vec::from_iter(functions.map(|symbol| self.after_prologue(module.loaded(symbol.range.start))));
        // Looking through all inlined code takes a while in a large program, and `main` is never inlined.
        for call in module.file.dwarf().filter(|_| name != "main").into_iter().flat_map(|dwarf| dwarf.inlined_calls()) {
            let Some(short) = call.name().filter(|short| name.contains(short.split('<').next().unwrap_or(short)))
            else {
                continue;
            };
            if is_called(&call.qualified_name().unwrap_or(short), name) {
                let ranges = call.ranges();
                let entry =
                    call.address(dw::DW_AT_entry_pc).filter(|entry| ranges.iter().any(|range| range.contains(entry)));
                starts.extend(entry.or(ranges.first().map(|range| range.start)).map(|entry| module.loaded(entry)));
            }
        }
        starts
    }

    /// The first statement of the line in each function and block that has it.
    fn line_starts(&self, module: &Module, file: &str, line: u32) -> Vec<u64> {
        let Some(dwarf) = module.file.dwarf() else { return Vec::new() };
        let (mut seen, mut starts) = (Vec::new(), Vec::new());
        for address in BTreeSet::from_iter(dwarf.statements(file, line)) {
            let function = dwarf.scopes(address).pop().map(|scope| scope.function);
            if function.is_none() || !seen.contains(&function) {
                seen.push(function);
                starts.push(self.after_prologue(module.loaded(address)));
            }
        }
        starts
    }

    /// If a function starts at `address`, the point at which its arguments are in their places.
    pub(crate) fn after_prologue(&self, address: u64) -> u64 {
        let function = self.program.function_range(address).filter(|function| function.start == address);
        let (Some(function), Some(module)) = (function, self.program.module_at(address)) else { return address };
        let linked = module.linked(function.start)..module.linked(function.end);
        if let Some(dwarf) = module.file.dwarf().filter(|dwarf| dwarf.function(linked.start).is_some()) {
            let rows = dwarf.rows(linked);
            let guards_stack =
                |address| code::decode(self.memory, address).is_some_and(|first| code::loads_canary(&first));
            // gcc does not mark the end, but gives the prologue one row, and the canary another.
            let mut later = rows.iter().filter(|row| row.is_statement).skip(1);
            let marked = rows.iter().find(|row| row.ends_prologue);
            let end = marked.or_else(|| later.find(|row| !guards_stack(module.loaded(row.address))));
            return end.map_or(address, |row| module.loaded(row.address));
        }
        let start = code::decode_range(self.memory, function.start..function.end.min(function.start + 8));
        match &start[usize::from(start.first().is_some_and(|first| first.mnemonic() == Mnemonic::Endbr64))..] {
            [push, set, ..]
                if push.mnemonic() == Mnemonic::Push
                    && (set.op0_register(), set.op1_register()) == (Register::RBP, Register::RSP) =>
            {
                set.next_ip()
            }
            _ => address,
        }
    }

    /// Says why `place` means no instruction.
    pub(crate) fn unknown_place(&self, place: &Place) -> Error {
        let own = || self.program.modules().iter().filter(|module| !module.file.is_library).map(|module| &module.file);
        Error::Unknown(match place {
            Place::Line(..) if !own().any(|file| file.dwarf().is_some_and(|dwarf| dwarf.describes_users_code())) => {
                format!("cannot find {place}: the program has no line numbers; compile it with -g")
            }
            Place::Function(name) => {
                let names = own().flat_map(|file| file.symbols().iter()).filter(|symbol| symbol.is_code);
                let near =
                    names.map(|symbol| (strsim::damerau_levenshtein(&symbol.raw_name, name), &symbol.raw_name)).min();
                let hint =
                    near.filter(|(distance, _)| *distance <= 2).map(|(_, near)| format!("; did you mean {near}?"));
                format!("the program has no function called {name}{}", hint.unwrap_or_default())
            }
            _ => format!("the program has no code at or after {place}"),
        })
    }
}
