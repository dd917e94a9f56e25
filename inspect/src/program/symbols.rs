//! The symbol table: names for the addresses of functions and variables.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use iced_x86::{Instruction, Mnemonic, OpKind, Register};
use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget, SectionKind, SymbolKind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Elf, library};
use crate::code;
use crate::ranges::{Ranges, span};

/// What the names of procedure linkage table stubs end in.
const STUB_SUFFIX: &str = "@plt";
/// How far from a label the code that uses it is looked for.
const REACH: u64 = 1 << 15;

#[derive(Clone)]
pub struct Symbol {
    pub range: Range<u64>,
    /// As the linker knew it.
    pub raw_name: Rc<str>,
    pub is_code: bool,
    /// The source file or object. The table gives it only for local symbols.
    pub file: Option<Rc<str>>,
    is_weak: bool,
    is_local: bool,
    name: OnceCell<Rc<str>>,
}

impl Symbol {
    fn new(range: Range<u64>, name: &str, is_code: bool) -> Symbol {
        Symbol {
            range,
            raw_name: name.into(),
            is_code,
            file: None,
            is_weak: false,
            is_local: false,
            name: OnceCell::new(),
        }
    }

    /// As the programmer knew it.
    pub fn name(&self) -> &Rc<str> {
        self.name.get_or_init(|| demangle(&self.raw_name).into())
    }

    /// The function that it leads to, if it is a stub in the procedure linkage table.
    pub fn stub_for(&self) -> Option<&str> {
        self.name().strip_suffix(STUB_SUFFIX)
    }

    /// Whether it is the rarely run part of a function, which the compiler has put elsewhere.
    pub fn is_cold_part(&self) -> bool {
        self.raw_name.contains(".cold")
    }
}

#[derive(Default)]
pub struct Symbols {
    /// By address. Of several names for one thing, the most familiar is first.
    all: Vec<Symbol>,
    by_address: Ranges<usize>,
    /// In a static executable, where the C library's code starts. A linker puts it after the user's.
    library_start: Option<u64>,
    has_other_main: OnceCell<bool>,
}

impl Symbols {
    /// `tables` are the program and, if there is one, its separate file of debugging information.
    pub fn read(tables: &[&Elf]) -> Symbols {
        let mut all = Vec::from_iter(tables.iter().flat_map(|elf| defined_symbols(elf)).chain(stubs(tables[0])));
        if !all.iter().any(|symbol| &*symbol.raw_name == "main") {
            all.extend(find_main(tables[0]).map(|address| Symbol::new(address..address, "main", true)));
        }
        let underscores = |symbol: &Symbol| symbol.raw_name.bytes().take_while(|&byte| byte == b'_').count();
        all.sort_by_cached_key(|symbol| {
            (symbol.range.start, symbol.range.is_empty(), underscores(symbol), symbol.raw_name.len(), symbol.is_weak)
        });
        let ranges = extents(tables[0], &all);
        let library_start =
            all.iter().find(|symbol| &*symbol.raw_name == "__libc_start_main").map(|symbol| symbol.range.start);
        Symbols { all, by_address: ranges.into_iter().collect(), library_start, has_other_main: OnceCell::new() }
    }

    /// The symbol that covers `address`, and how far it reaches.
    pub fn at(&self, address: u64) -> Option<(Range<u64>, &Symbol)> {
        self.by_address.find(address).map(|(range, index)| (range.clone(), &self.all[*index]))
    }

    /// One symbol for each function and variable, by address.
    pub fn distinct(&self) -> impl Iterator<Item = (Range<u64>, &Symbol)> {
        self.by_address.iter().map(|(range, index)| (range.clone(), &self.all[*index]))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Symbol> {
        self.all.iter()
    }

    /// The symbols that a user might mean by `name`.
    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Symbol> {
        // Demangling is slow, and a mangled name has its identifiers in plain text.
        let word = name.rsplit(|character: char| !character.is_alphanumeric() && character != '_').next();
        let word = word.unwrap_or_default();
        let candidates = self.all.iter().filter(move |symbol| symbol.raw_name.contains(word));
        candidates.filter(move |symbol| *symbol.raw_name == *name || is_called(symbol.name(), name))
    }

    /// Whether `main` only starts the runtime of Rust, which then calls the user's.
    pub fn has_other_main(&self) -> bool {
        let is_rust = |symbol: &Symbol| {
            rustc_demangle::try_demangle(&symbol.raw_name).is_ok() && symbol.name().matches("::").count() == 1
        };
        *self.has_other_main.get_or_init(|| self.named("main").any(is_rust))
    }

    /// All names for what starts at `address`.
    pub fn starting_at(&self, address: u64) -> impl Iterator<Item = &Symbol> {
        let first = self.all.partition_point(|symbol| symbol.range.start < address);
        self.all[first..].iter().take_while(move |symbol| symbol.range.start == address)
    }

    /// Whether `symbol` or another name for the same thing looks like the toolchain's.
    pub fn looks_like_library(&self, symbol: &Symbol) -> bool {
        if &*symbol.raw_name == "_start" {
            // With no `main` to call, it is the user's own.
            return self.named("main").next().is_some();
        }
        let mut aliases = self.starting_at(symbol.range.start).filter(|other| other.range == symbol.range);
        symbol.file.as_deref().is_some_and(library::is_library_object) && !symbol.range.is_empty()
            || symbol.is_code && self.library_start.is_some_and(|start| symbol.range.start >= start)
            || library::is_library_name(symbol.name())
            || aliases.any(|alias| library::is_library_name(alias.name()))
    }
}

/// Whether `typed` is `full`, perhaps without its namespaces or template arguments.
pub fn is_called(full: &str, typed: &str) -> bool {
    let ends_well = |name: &str| name.strip_suffix(typed).is_some_and(|rest| rest.is_empty() || rest.ends_with("::"));
    // Go names a function after its package.
    ends_well(full)
        || full.strip_prefix("main.") == Some(typed)
        || full.split_once('<').is_some_and(|(name, _)| ends_well(name.trim_end_matches("::")) && full.ends_with('>'))
}

/// Undoes the mangling of C++ and Rust, and drops what compilers add to copies of a function, such as `.isra.0`.
pub fn demangle(name: &str) -> String {
    if let Some(function) = name.strip_suffix(STUB_SUFFIX) {
        return demangle(function) + STUB_SUFFIX;
    }
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return format!("{rust:#}");
    }
    let suffixes = ["@", ".cold", ".isra.", ".part.", ".constprop.", ".lto_priv.", ".llvm."];
    let name = &name[..suffixes.iter().filter_map(|suffix| name.find(suffix)).min().unwrap_or(name.len())];
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let cpp = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    cpp.and_then(|symbol| symbol.demangle_with_options(&options).ok()).unwrap_or_else(|| name.into())
}

/// How far each of the sorted symbols reaches. A label in assembly language has no size, so it reaches to the next one.
fn extents(elf: &Elf, all: &[Symbol]) -> Vec<(Range<u64>, usize)> {
    let section_of =
        |address| elf.sections().find(|section| span(section.address(), section.size()).contains(&address));
    let mut covered = 0;
    let mut starts = Vec::from_iter(all.iter().enumerate().filter(|(_, symbol)| {
        let is_inside = symbol.range.is_empty() && symbol.range.start < covered;
        covered = covered.max(symbol.range.end);
        !is_inside && (symbol.is_code || !symbol.range.is_empty() || !library::is_library_name(&symbol.raw_name))
    }));
    // One such as `loop:` looks like a function's. It is one only if something calls it or takes its address.
    let is_doubtful = |symbol: &Symbol| symbol.is_code && symbol.is_local && symbol.range.is_empty();
    let mut used = FxHashMap::<u64, FxHashSet<u64>>::default();
    starts.retain(|(_, symbol)| {
        let Some(section) = is_doubtful(symbol).then(|| section_of(symbol.range.start)).flatten() else { return true };
        let around = symbol.range.start / REACH;
        used.entry(around).or_insert_with(|| entries_near(&section, around * REACH, all)).contains(&symbol.range.start)
    });
    let extent = |(position, &(index, symbol)): (usize, &(usize, &Symbol))| {
        let start = symbol.range.start;
        if !symbol.range.is_empty() {
            return Some((symbol.range.clone(), index));
        }
        let next = starts[position..].iter().map(|(_, next)| next.range.start).find(|&next| next > start);
        let end = section_of(start).map(|section| span(section.address(), section.size()).end)?;
        Some((start..next.map_or(end, |next| next.min(end)), index))
    };
    starts.iter().enumerate().filter_map(extent).collect()
}

/// The addresses that the code within [`REACH`] of a stretch of that size calls or takes, and the section's own.
fn entries_near<'a>(section: &impl ObjectSection<'a>, stretch: u64, all: &[Symbol]) -> FxHashSet<u64> {
    // Decoding must begin where an instruction does.
    let first = all
        .iter()
        .map(|symbol| symbol.range.start)
        .find(|&start| start >= stretch.saturating_sub(REACH).max(section.address()));
    let start = first.unwrap_or(stretch);
    let bytes = section
        .data()
        .ok()
        .and_then(|bytes| bytes.get(start.wrapping_sub(section.address()) as usize..))
        .unwrap_or_default();
    let entries = code::decode_bytes(&bytes[..bytes.len().min(3 * REACH as usize)], start).into_iter().filter_map(
        |instruction| match instruction.mnemonic() {
            Mnemonic::Call => code::target(&instruction),
            _ => loaded_address(&instruction),
        },
    );
    entries.chain([section.address()]).collect()
}

/// The constant that a `lea` or a `mov` puts in a register, if it could be an address.
fn loaded_address(instruction: &Instruction) -> Option<u64> {
    match (instruction.mnemonic(), instruction.op1_kind()) {
        (Mnemonic::Lea, _) => Some(instruction.memory_displacement64()),
        (Mnemonic::Mov, OpKind::Immediate32 | OpKind::Immediate32to64 | OpKind::Immediate64) => {
            Some(instruction.immediate(1))
        }
        _ => None,
    }
}

fn defined_symbols(elf: &Elf) -> Vec<Symbol> {
    let (mut file, mut symbols) = (None::<Rc<str>>, Vec::new());
    let table = if elf.symbols().next().is_some() { elf.symbols() } else { elf.dynamic_symbols() };
    for symbol in table {
        let name = String::from_utf8_lossy(symbol.name_bytes().unwrap_or_default());
        let section = symbol.section_index().and_then(|index| elf.section_by_index(index).ok());
        match (symbol.kind(), section) {
            (SymbolKind::File, _) => file = Some(name).filter(|name| !name.is_empty()).map(Rc::from),
            (SymbolKind::Section | SymbolKind::Tls, _) | (_, None) => {}
            (_, Some(section)) if name.is_empty() || section.address() == 0 => {}
            (_, Some(section)) => {
                let is_code =
                    section.elf_section_header().sh_flags.get(elf.endian()).contains(object::elf::SHF_EXECINSTR);
                let file = file.clone().filter(|_| symbol.is_local());
                let new = Symbol::new(span(symbol.address(), symbol.size()), &name, is_code);
                symbols.push(Symbol { file, is_weak: symbol.is_weak(), is_local: symbol.is_local(), ..new });
            }
        }
    }
    symbols
}

/// A stub jumps through a slot of the global offset table, and the slot's relocation names the function.
fn stubs(elf: &Elf) -> Vec<Symbol> {
    let name_of = |index| elf.dynamic_symbol_table()?.symbol_by_index(index).ok()?.name().ok();
    let slots: FxHashMap<u64, &str> = (elf.dynamic_relocations().into_iter().flatten())
        .filter_map(|(slot, relocation)| match relocation.target() {
            RelocationTarget::Symbol(index) => Some((slot, name_of(index)?)),
            _ => None,
        })
        .collect();
    let mut stubs = Vec::new();
    for section in elf.sections().filter(|section| section.name().is_ok_and(is_stub_section)) {
        let entry_size = if section.name() == Ok(".plt.got") { section.align().max(8) } else { 16 };
        for jump in code::decode_bytes(section.data().unwrap_or_default(), section.address()) {
            if let Some(name) = slots.get(&jump.ip_rel_memory_address()).filter(|_| jump.is_jmp_near_indirect()) {
                let start = jump.ip() - jump.ip() % entry_size;
                stubs.push(Symbol::new(span(start, entry_size), &format!("{name}{STUB_SUFFIX}"), true));
            }
        }
    }
    stubs
}

/// Whether a section is part of the procedure linkage table.
pub fn is_stub_section(name: &str) -> bool {
    name.starts_with(".plt") || name == ".iplt"
}

fn section_at<'a>(elf: &'a Elf, address: u64) -> Option<impl ObjectSection<'a>> {
    elf.sections().find(|section| {
        section.kind() == SectionKind::Text && span(section.address(), section.size()).contains(&address)
    })
}

/// Even in a stripped program, the start-up code passes `main` to the C library in `rdi`.
fn find_main(elf: &Elf) -> Option<u64> {
    const START_UP_SIZE: u64 = 80;
    let mut address = elf.entry();
    // musl's `_start` leaves that to the function that it calls.
    for _ in 0..2 {
        let section = section_at(elf, address)?;
        let size = START_UP_SIZE.min(section.address() + section.size() - address);
        for instruction in code::decode_bytes(section.data_range(address, size).ok()??, address) {
            let sets_rdi = instruction.op0_register().full_register() == Register::RDI;
            if let Some(value) = loaded_address(&instruction).filter(|_| sets_rdi) {
                return section_at(elf, value).map(|_| value);
            } else if matches!(instruction.mnemonic(), Mnemonic::Call | Mnemonic::Jmp) {
                address = code::target(&instruction)?;
                break;
            }
        }
    }
    None
}
