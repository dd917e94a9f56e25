//! What is known about the code in an address space: the executable and each shared object, where they were loaded.

mod debug_file;
mod file;
pub(crate) mod library;
mod place;
mod site;
mod symbols;

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use mini64_cpu::{Placement, Region, Rights, page_of};
use mini64_kernel::Machine;
use mini64_kernel::host::Bytes;
use rustc_hash::FxHashMap;
use serde::Serialize;

pub(crate) use file::{Elf, ElfFile, UsersSymbol};
pub use place::Place;
pub use site::Site;
pub(crate) use symbols::{Symbol, demangle, is_called, is_stub_section};

use crate::ranges::span;
use crate::stack::Layout;
use crate::text::{Line, file_name};

/// The input of the link that some code or data came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Origin {
    /// The object file, or the archive's member.
    pub object: Rc<str>,
    /// The archive, if it was in one.
    pub archive: Option<Rc<str>>,
}

impl Origin {
    /// From a row of a linker's map. `input` is such as `main.o` or `/usr/lib/libc.a(printf.o)`.
    pub fn of_range(address: u64, size: u64, input: &str) -> (Range<u64>, Origin) {
        let member = input.strip_suffix(')').and_then(|input| input.rsplit_once('('));
        let object = file_name(member.map_or(input, |(_, member)| member)).into();
        (span(address, size), Origin { object, archive: member.map(|(archive, _)| file_name(archive).into()) })
    }
}

/// The symbols and debugging information of a running program.
#[derive(Default)]
pub struct Program {
    /// The executable, if it is in no file.
    linked: Option<Bytes>,
    origins: Vec<(Range<u64>, Origin)>,
    /// Every file that has been mapped as code, by its path.
    files: FxHashMap<Rc<str>, Option<Rc<ElfFile>>>,
    /// The executable is first.
    modules: Vec<Module>,
    warnings: Vec<String>,
    sites: RefCell<FxHashMap<u64, Rc<[Site]>>>,
    pub(crate) layouts: RefCell<FxHashMap<u64, Option<Rc<Layout>>>>,
}

/// A file at its place in memory.
#[derive(Clone)]
pub(crate) struct Module {
    pub file: Rc<ElfFile>,
    /// What the loader added to each of the linker's addresses.
    pub bias: u64,
    pub is_executable: bool,
}

/// A file's path, the address at which some of it is mapped, and where in the file that starts.
type MappedCode = (Rc<str>, u64, u64);

fn as_mapped_code(region: &Region) -> Option<MappedCode> {
    let is_code = region.rights.contains(Rights::EXECUTE) && region.label.starts_with('/');
    Some((region.label.clone(), region.start, region.offset.filter(|_| is_code)?))
}

/// The files that the followed process can execute.
pub(crate) fn mapped_code(machine: &Machine) -> Vec<MappedCode> {
    machine.followed_memory().regions_in(0..u64::MAX).filter_map(as_mapped_code).collect()
}

impl Program {
    /// `linked` is the executable if it was linked in memory. `origins` is what the linker said about it, if anything.
    pub fn new(linked: Option<Bytes>, origins: Vec<(Range<u64>, Origin)>) -> Program {
        Program { linked, origins, ..Program::default() }
    }

    /// Notices the files that have been mapped or unmapped. Returns whether there were any.
    pub fn refresh(&mut self, machine: &mut Machine) -> bool {
        let executable = machine.followed_program().to_string();
        let mut modules: Vec<Module> = Vec::new();
        for (path, start, offset) in mapped_code(machine) {
            let is_executable = *path == *executable;
            let Some(module) = self.module(machine, (path, start, offset), is_executable) else { continue };
            if !modules.iter().any(|module| module.range().contains(&start)) {
                modules.push(module);
            }
        }
        modules.sort_by_key(|module| !module.is_executable);
        let identity = |module: &Module| (Rc::as_ptr(&module.file), module.bias);
        let has_changed = !modules.iter().map(identity).eq(self.modules.iter().map(identity));
        if has_changed {
            (self.modules, self.sites, self.layouts) = (modules, RefCell::default(), RefCell::default());
        }
        has_changed
    }

    fn module(
        &mut self,
        machine: &mut Machine,
        (path, start, offset): MappedCode,
        is_executable: bool,
    ) -> Option<Module> {
        let file = self.load(machine, path, is_executable)?;
        let segment =
            file.segments.iter().rfind(|segment| segment.is_executable && page_of(segment.offset) <= offset)?;
        let bias = start.wrapping_sub(offset).wrapping_add(segment.offset).wrapping_sub(segment.range.start);
        Some(Module { file, bias, is_executable })
    }

    /// A profiler's name for compiled code, from whichever process. It is such as `main+0x1c` or `libc.so.6+0x29d10`.
    pub fn name_of(&mut self, machine: &mut Machine, Placement { guest, mapping, .. }: &Placement) -> String {
        let module = mapping.as_ref().and_then(as_mapped_code).and_then(|code| {
            let is_executable = *code.0 == *machine.followed_program().to_string();
            self.module(machine, code, is_executable)
        });
        let Some(module) = module else { return format!("{guest:#x}") };
        let fallback = format!("{}+{:#x}", module.file.name(), module.linked(*guest));
        let name = Program { modules: vec![module], ..Program::default() }.label(*guest).unwrap_or(fallback);
        Line::plain(name).to_string()
    }

    fn load(&mut self, machine: &mut Machine, path: Rc<str>, is_executable: bool) -> Option<Rc<ElfFile>> {
        let is_first = is_executable && !self.files.values().flatten().any(|file| !file.is_library);
        let file = self.files.entry(path.clone()).or_insert_with(|| {
            let real = if is_executable { machine.followed_program().as_bytes() } else { path.as_bytes() }.to_vec();
            let bytes = self.linked.take_if(|_| is_first).or_else(|| machine.read_file(&real).ok())?;
            let read = |path: &str| machine.read_file(path.as_bytes()).ok();
            let mut file = ElfFile::parse(path, bytes, read, &mut self.warnings)?;
            if is_first {
                file.origins = self.origins.drain(..).filter(|(range, _)| !range.is_empty()).collect();
            }
            Some(Rc::new(file))
        });
        file.clone()
    }

    /// What the user should know about the files read since the last call, such as that a debug file was refused.
    pub fn take_warnings(&mut self) -> Vec<Line> {
        self.warnings.drain(..).map(Line::plain).collect()
    }

    /// A file that has been mapped as code, by the guest's path.
    pub fn file(&self, path: &str) -> Option<&Bytes> {
        Some(&self.files.get(path)?.as_ref()?.bytes)
    }

    pub(crate) fn modules(&self) -> &[Module] {
        &self.modules
    }

    pub(crate) fn module_at(&self, address: u64) -> Option<&Module> {
        self.modules.iter().find(|module| module.range().contains(&address))
    }

    /// Whether more code may be loaded later.
    pub(crate) fn is_dynamic(&self) -> bool {
        self.modules.iter().any(|module| module.file.is_dynamic)
    }

    /// The function or variable at `address`, and where it lies.
    pub(crate) fn symbol_at(&self, address: u64) -> Option<(Range<u64>, &Symbol)> {
        let module = self.module_at(address)?;
        let (range, symbol) = module.file.symbols().at(module.linked(address))?;
        let range = module.loaded_range(&range);
        // A symbol without a size would otherwise swallow the stripped functions after it.
        let described = || self.described_function(address).is_none_or(|function| function.start <= range.start);
        (!symbol.range.is_empty() || described()).then_some((range, symbol))
    }

    fn described_function(&self, address: u64) -> Option<Range<u64>> {
        let module = self.module_at(address)?;
        Some(module.loaded_range(&module.file.call_frames().function(module.linked(address))?))
    }

    /// The code of the function at `address`. Even stripped programs tell that, for the sake of exceptions.
    pub(crate) fn function_range(&self, address: u64) -> Option<Range<u64>> {
        match self.symbol_at(address) {
            Some((range, symbol)) if !symbol.range.is_empty() => Some(range),
            label => self.described_function(address).or(label.map(|(range, _)| range)),
        }
    }

    /// Such as `main+0x1c`.
    pub(crate) fn label(&self, address: u64) -> Option<String> {
        let (range, symbol) = self.symbol_at(address)?;
        Some(match address - range.start {
            0 => symbol.name().to_string(),
            offset => format!("{}+{offset:#x}", symbol.name()),
        })
    }
}

impl Module {
    pub fn range(&self) -> Range<u64> {
        self.loaded_range(&self.file.span())
    }

    /// The linker's address for one in memory.
    pub fn linked(&self, address: u64) -> u64 {
        address.wrapping_sub(self.bias)
    }

    /// The address in memory for one of the linker's.
    pub fn loaded(&self, address: u64) -> u64 {
        address.wrapping_add(self.bias)
    }

    pub fn loaded_range(&self, range: &Range<u64>) -> Range<u64> {
        self.loaded(range.start)..self.loaded(range.end)
    }
}
