//! The tables through which code reaches what has no fixed address. `scan.rs` finds out which entries are needed.
//!
//! - The **global offset table** (GOT) holds addresses, for code that loads them instead of containing them.
//! - A call to a function of another module goes to a stub in the **procedure linkage table** (PLT), which jumps
//!   through a slot that the dynamic linker fills.
//! - An **indirect function** (IFUNC), such as glibc's `memcpy`, is chosen for the processor when the program starts.
//!   It too gets a stub, which serves as its address everywhere, so that pointers to it compare equal.
//! - An executable's code may take it for granted that a variable is nearby. If the variable is in a shared library,
//!   the executable gets a **copy** of it, and the library is made to use that.
//! - **Dynamic relocations** tell the dynamic linker, or a static program's start-up code, what is left to fill in.

mod scan;

use foldhash::{HashMap, HashSet};
use object::{LittleEndian as LE, elf};

use self::scan::{Need, Needs};
use crate::diagnose;
use crate::eh_frame::Frames;
use crate::error::Error;
use crate::name::{demangled, printable};
use crate::program::{LibraryId, PerSection, Program, SectionId, Source, Symbol, SymbolId};
use crate::workers::Workers;

/// What a slot of the global offset table holds. The last three take two words.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum SlotKind {
    Address,
    /// A thread-local variable's distance from the thread pointer.
    ThreadOffset,
    /// The argument of `__tls_get_addr`: a module's number, and a variable's offset in that module.
    Variable,
    /// The same for the start of this module's variables.
    Module,
    /// A function that returns a variable's distance from the thread pointer, and its argument.
    Descriptor,
}

impl SlotKind {
    /// One `Module` slot serves all symbols.
    pub fn key(self, symbol: SymbolId) -> (Self, SymbolId) {
        (self, if self == Self::Module { SymbolId::default() } else { symbol })
    }
}

/// What the linker can say about a symbol.
#[derive(Clone, Copy)]
pub enum Value {
    Zero,
    /// The address by which the program knows it, plus an addend.
    Address(i64),
    /// For an indirect function, the address of the code that chooses.
    Chooser,
    FromThreadPointer,
    FromTlsStart,
    /// Nothing: the dynamic linker has to look up its name. Then it adds this.
    Unknown(i64),
}

/// A word of the output.
#[derive(Clone, Copy)]
pub enum Site {
    Section(SectionId, u32),
    Got(u32),
    StubSlot(u32),
    /// An index into `Tables::copies`.
    Copy(u32),
}

#[derive(Clone, Copy)]
pub struct DynamicRelocation {
    pub site: Site,
    pub kind: elf::RelocationType,
    pub symbol: SymbolId,
    pub value: Value,
}

/// Room for a variable of a shared library.
#[derive(Clone, Copy)]
pub struct Copy {
    pub is_read_only: bool,
    /// Where it is among the copies that are, or are not, read-only.
    pub offset: u64,
}

#[derive(Default)]
pub struct Tables {
    pub got: Vec<(SymbolId, Value)>,
    pub slot_numbers: HashMap<(SlotKind, SymbolId), u32>,
    /// The relocation of each stub's slot.
    pub stubs: Vec<DynamicRelocation>,
    pub stub_numbers: HashMap<SymbolId, u32>,
    /// Functions with stubs whose address the code takes directly. Their stubs are their addresses in every module.
    pub known_by_stub: HashSet<SymbolId>,
    pub copies: Vec<Copy>,
    pub copy_numbers: HashMap<SymbolId, u32>,
    /// The size and alignment of all the writable copies, and of all the read-only ones.
    pub copy_areas: [(u64, u64); 2],
    /// The relocations that only add the address at which the output was loaded. Most are.
    pub relative: Vec<DynamicRelocation>,
    pub other: Vec<DynamicRelocation>,
    /// Whether any of them is in memory that is not writable.
    pub patches_code: bool,
}

impl Tables {
    pub fn new(
        program: &Program,
        live: &PerSection<bool>,
        frames: &Frames,
        workers: &Workers,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let of_objects = workers.map(program.object_ids(), |object| Needs::of(program, object, live, frames));
        let mut tables = Self::default();
        tables.relative.reserve(of_objects.iter().map(|needs| needs.relative.len()).sum());
        let (mut problems, mut warned, mut copied) = (Vec::new(), HashSet::default(), HashMap::default());
        for needs in of_objects {
            for need in needs.entries {
                match need {
                    Need::Slot(kind, symbol) => tables.add_slot(program, kind, &program[symbol]),
                    Need::Stub(symbol) => tables.add_stub(&program[symbol]),
                    Need::StubAsAddress(symbol) => {
                        tables.add_stub(&program[symbol]);
                        if tables.known_by_stub.insert(symbol) && program[symbol].kind == elf::STT_NOTYPE {
                            let name = demangled(program.name(symbol));
                            warnings.push(format!("type and size of dynamic symbol `{name}' are not defined"));
                        }
                    }
                    Need::Copy(symbol) => tables.add_copy(program, symbol, &mut copied),
                }
            }
            tables.relative.extend(needs.relative);
            tables.other.extend(needs.by_name);
            problems.extend(needs.problems);
            for (symbol, section, offset) in needs.warnings.into_iter().filter(|&(symbol, ..)| warned.insert(symbol)) {
                let location = diagnose::locate(program, section, offset);
                warnings.push(format!("{location}: {}", printable(program.symbol_warnings[&symbol])));
            }
            if let Some((section, offset)) = needs.patched_code.filter(|_| !tables.patches_code) {
                tables.patches_code = true;
                let location = diagnose::locate(program, section, offset);
                let warning =
                    format!("{location}: a read-only section is patched when it is loaded; compile with -fPIC");
                warnings.extend(program.options.warnings.text_relocations.then_some(warning));
            }
        }
        warnings.extend(diagnose::warnings::about_other_uses(program, &warned));
        diagnose::check_references(program, problems)?;
        tables.number_stubs();
        tables.share_copies(program, &copied);
        Ok(tables)
    }

    fn add_slot(&mut self, program: &Program, kind: SlotKind, symbol: &Symbol) {
        let next = self.got.len() as u32;
        if *self.slot_numbers.entry(kind.key(symbol.id)).or_insert(next) != next {
            return;
        }
        let options = program.options;
        let known = |value| if symbol.is_preemptible { Value::Unknown(0) } else { value };
        let words: &[_] = match kind {
            SlotKind::Address if symbol.is_preemptible => &[(Value::Unknown(0), Some(elf::R_X86_64_GLOB_DAT))],
            SlotKind::Address => {
                let moves = options.is_position_independent() && symbol.place.moves();
                &[(Value::Address(0), moves.then_some(elf::R_X86_64_RELATIVE))]
            }
            SlotKind::ThreadOffset if symbol.is_preemptible || options.is_shared() => {
                &[(known(Value::FromTlsStart), Some(elf::R_X86_64_TPOFF64))]
            }
            SlotKind::ThreadOffset => &[(Value::FromThreadPointer, None)],
            SlotKind::Variable => &[
                (known(Value::Zero), Some(elf::R_X86_64_DTPMOD64)),
                (known(Value::FromTlsStart), symbol.is_preemptible.then_some(elf::R_X86_64_DTPOFF64)),
            ],
            SlotKind::Module => &[(Value::Zero, Some(elf::R_X86_64_DTPMOD64)), (Value::Zero, None)],
            SlotKind::Descriptor => &[(known(Value::FromTlsStart), Some(elf::R_X86_64_TLSDESC)), (Value::Zero, None)],
        };
        for &(value, kind) in words {
            let site = Site::Got(self.got.len() as u32);
            self.got.push((symbol.id, value));
            let list = if kind == Some(elf::R_X86_64_RELATIVE) { &mut self.relative } else { &mut self.other };
            list.extend(kind.map(|kind| DynamicRelocation { site, kind, symbol: symbol.id, value }));
        }
    }

    fn add_stub(&mut self, symbol: &Symbol) {
        if self.stub_numbers.insert(symbol.id, 0).is_none() {
            let (kind, value) = match symbol.is_preemptible {
                true => (elf::R_X86_64_JUMP_SLOT, Value::Unknown(0)),
                false => (elf::R_X86_64_IRELATIVE, Value::Chooser),
            };
            self.stubs.push(DynamicRelocation { site: Site::StubSlot(0), kind, symbol: symbol.id, value });
        }
    }

    fn number_stubs(&mut self) {
        // Indirect functions come last, because choosing runs code that may call the others.
        self.stubs.sort_by_key(|stub| stub.kind == elf::R_X86_64_IRELATIVE);
        for (number, stub) in (0..).zip(&mut self.stubs) {
            stub.site = Site::StubSlot(number);
            self.stub_numbers.insert(stub.symbol, number);
        }
    }

    /// `copied` has the number of the copy of each address in each library.
    fn add_copy(&mut self, program: &Program, symbol: SymbolId, copied: &mut HashMap<(LibraryId, u64), u32>) {
        let Some((library, shared)) = program.shared_definition(symbol) else { return };
        copied.entry((library, shared.entry.st_value.get(LE))).or_insert_with(|| {
            let is_read_only = program.options.relro && program[library].is_read_only(shared.entry);
            let (size, alignment) = &mut self.copy_areas[usize::from(is_read_only)];
            let own_alignment = program[library].alignment_of(shared.entry);
            let offset = size.checked_next_multiple_of(own_alignment).unwrap_or(u64::MAX);
            (*size, *alignment) = (offset.saturating_add(shared.entry.st_size.get(LE)), own_alignment.max(*alignment));
            let number = self.copies.len() as u32;
            self.copies.push(Copy { is_read_only, offset });
            let (site, kind) = (Site::Copy(number), elf::R_X86_64_COPY);
            self.other.push(DynamicRelocation { site, kind, symbol, value: Value::Unknown(0) });
            number
        });
    }

    /// A variable may have several names, like `environ` and `__environ`. All must lead to the copy.
    fn share_copies(&mut self, program: &Program, copied: &HashMap<(LibraryId, u64), u32>) {
        for id in program.global_ids().take_while(|_| !copied.is_empty()) {
            if let Some((Source::Library(library), index)) = program[id].definition
                && let entry = program[library].symbols[index as usize].entry
                && entry.st_type() != elf::STT_TLS
                && let Some(&number) = copied.get(&(library, entry.st_value.get(LE)))
            {
                self.copy_numbers.insert(id.into(), number);
            }
        }
    }
}
