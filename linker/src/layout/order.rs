//! Which output section each input section joins, and in what order things come. It follows GNU ld's default script.

use std::cmp::Reverse;

use foldhash::HashMap;
use object::elf;

use super::{Chunk, OutputSection, Table};
use crate::input::section::{Family, SHF_LARGE};
use crate::options::Options;
use crate::program::{Place, Program, SectionId};
use crate::script::Order;

/// `.text.foo` joins `.text`, and so on. A section of any other name makes an output section of that name.
pub fn output_name<'a>(program: &Program<'a>, id: SectionId) -> &'a [u8] {
    program[id].family.output_name().unwrap_or_else(|| program.section_name(id))
}

/// Orders the inputs of an output section. Those with equal positions stay in the order of the command line.
pub struct Positions {
    /// The sections that `--symbol-ordering-file` puts first.
    chosen: HashMap<SectionId, u32>,
}

impl Positions {
    /// Lower positions are the numbers of a script's rules.
    const FIRST_CHOSEN: u32 = 1 << 30;
    const FIRST_USUAL: u32 = 1 << 31;

    pub fn new(program: &Program) -> Self {
        let wanted = program.options.symbol_order.iter().map(Vec::as_slice).enumerate().rev();
        let wanted: HashMap<_, _> =
            wanted.map(|(position, name)| (name, Self::FIRST_CHOSEN + position as u32)).collect();
        let mut chosen = HashMap::default();
        for id in program.object_ids().take_while(|_| !wanted.is_empty()) {
            for (index, symbol) in program.symbols_of(id).iter().enumerate() {
                if let Place::Section(section, _) = symbol.place
                    && program[section].family <= Family::Bss
                    && let Some(&position) = wanted.get(program[id].file.symbols.name(index))
                {
                    chosen
                        .entry(section)
                        .and_modify(|first: &mut u32| *first = position.min(*first))
                        .or_insert(position);
                }
            }
        }
        Self { chosen }
    }

    #[inline]
    pub fn of(&self, program: &Program, id: SectionId) -> u32 {
        use Family::*;
        match program[id].family {
            InitArray | FiniArray | Ctors | Dtors => Self::FIRST_USUAL + priority(program.section_name(id)),
            // The families of code are listed so that what runs rarely, or only once, is kept away from the rest.
            family => self.chosen.get(&id).copied().unwrap_or(Self::FIRST_USUAL + family as u32),
        }
    }

    /// Sorts by position, and then as a script's rule or an option asks.
    pub fn sort(&self, program: &Program, chunks: &mut [Chunk]) {
        if !chunks.is_sorted_by_key(|chunk| chunk.position) {
            chunks.sort_by_key(|chunk| chunk.position);
        }
        let options = program.options;
        for equals in chunks.chunk_by_mut(|a, b| a.position == b.position) {
            let rule = options.script.rules.get(equals[0].position as usize);
            // Elsewhere the order of the command line may mean something, as in `.init`.
            let is_free = |chunk: &Chunk| chunk.content.input().is_some_and(|id| program[id].family <= Family::Bss);
            let order = match rule.map_or(Order::AsGiven, |rule| rule.order) {
                Order::AsGiven if options.section_order != Order::AsGiven && equals.iter().all(is_free) => {
                    options.section_order
                }
                order => order,
            };
            let name = |chunk: &Chunk| chunk.content.input().map(|id| program.section_name(id)).unwrap_or_default();
            match order {
                Order::AsGiven => {}
                Order::Name => equals.sort_by_cached_key(name),
                Order::Alignment => equals.sort_by_key(|chunk| Reverse(chunk.alignment)),
                Order::Priority => equals.sort_by_key(|chunk| priority(name(chunk))),
            }
            if rule.is_some() && !self.chosen.is_empty() {
                equals.sort_by_key(|chunk| {
                    chunk.content.input().and_then(|id| self.chosen.get(&id)).unwrap_or(&u32::MAX)
                });
            }
        }
    }
}

/// `.init_array.00101` holds constructors of priority 101, and `.ctors` counts backwards. No number means last.
fn priority(name: &[u8]) -> u32 {
    let suffix = name.rsplit(|&byte| byte == b'.').next().unwrap_or_default();
    match str::from_utf8(suffix).ok().and_then(|digits| digits.parse::<u16>().ok()) {
        Some(number) if name.starts_with(b".ctors") || name.starts_with(b".dtors") => (u16::MAX - number).into(),
        Some(number) => number.into(),
        None => 1 << 16,
    }
}

/// The parts of an executable, from the lowest address up. Neighbours with equal permissions share a segment.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    FileHeaders,
    Interpreter,
    Note,
    DynamicTables,
    Init,
    Plt,
    Text,
    OtherCode,
    Fini,
    Rodata,
    OtherReadOnly,
    Unwinding,
    ExceptTable,
    ThreadData,
    ThreadZeros,
    /// Written only while the program starts, and then made read-only.
    Relro,
    /// The slots that are filled when their functions are first called.
    LazySlots,
    Data,
    OtherData,
    Bss,
    OtherZeros,
    WritableCode,
    /// Large sections come last, so that they do not push the others out of each other's 32-bit reach.
    LargeZeros,
    LargeReadOnly,
    LargeData,
    NotLoaded,
    Symbols,
}

pub fn rank(section: &OutputSection, options: &Options) -> Rank {
    use Rank::*;
    let has = |flags| section.form.flags.contains(flags);
    let zeros = section.is_zeros();
    match (section.table, section.name) {
        (Some(Table::FileHeaders), _) => FileHeaders,
        (Some(Table::Stubs | Table::SecondStubs), _) => Plt,
        (Some(Table::FrameIndex | Table::Frames), _) => Unwinding,
        (Some(Table::StubSlots), _) if !options.dynamic.binds_now() && section.size > 0 => LazySlots,
        (Some(Table::Dynamic | Table::Got | Table::StubSlots), _) => Relro,
        (Some(_), _) if !has(elf::SHF_ALLOC) => Symbols,
        _ if !has(elf::SHF_ALLOC) => NotLoaded,
        (_, b".interp") => Interpreter,
        _ if has(elf::SHF_TLS) && zeros => ThreadZeros,
        _ if has(elf::SHF_TLS) => ThreadData,
        _ if has(elf::SHF_EXECINSTR | elf::SHF_WRITE) => WritableCode,
        (_, name) if has(elf::SHF_EXECINSTR) => match name {
            b".init" => Init,
            b".text" => Text,
            b".fini" => Fini,
            _ => OtherCode,
        },
        _ if has(SHF_LARGE) && zeros => LargeZeros,
        _ if has(SHF_LARGE | elf::SHF_WRITE) => LargeData,
        _ if has(SHF_LARGE) => LargeReadOnly,
        (_, b".bss") if zeros => Bss,
        _ if zeros => OtherZeros,
        (_, name) if has(elf::SHF_WRITE) => match name {
            b".preinit_array" | b".init_array" | b".fini_array" | b".data.rel.ro" | b".dynamic" | b".got" => Relro,
            b".data" => Data,
            _ => OtherData,
        },
        _ if section.form.kind == elf::SHT_NOTE => Note,
        (Some(_), _) => DynamicTables,
        (_, b".rodata") => Rodata,
        (_, b".gcc_except_table") => ExceptTable,
        _ => OtherReadOnly,
    }
}

/// Whether a section becomes read-only once the program has been relocated.
pub fn is_relro(section: &OutputSection, options: &Options) -> bool {
    options.has_relro() && section.memory_size() > 0 && matches!(rank(section, options), Rank::ThreadData | Rank::Relro)
}
