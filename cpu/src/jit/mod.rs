//! The JIT: code that the interpreter has run a few dozen times is translated to the host's instructions.
//!
//! A [`trace`] of blocks is [`lower`]ed to the [`ir`], its values are given registers by [`allocate`], and a
//! [`backend`] encodes it. Which tier ran an instruction never shows. A trace handles only the usual case of anything,
//! and for the rest (a fault, the end of the budget, a store into code) hands an exact state to the interpreter.

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod allocate;
mod arena;
mod assembly;
mod assist;
mod backend;
mod constants;
mod dispatch;
mod double_mapping;
mod ir;
mod jump_table;
mod lower;
mod quirks;
mod sites;
mod slots;
mod trace;
mod translations;
mod translator;
#[cfg(target_arch = "x86_64")]
mod x86_64;

use std::mem::offset_of;

#[cfg(target_arch = "aarch64")]
use self::aarch64::Aarch64 as Host;
use self::backend::Location;
use self::constants::MOST_CONSTANTS;
use self::sites::Sites;
use self::slots::{Fillings, MOST_SLOTS, RangeSlot};
use self::translations::Translations;
use self::translator::Translator;
#[cfg(target_arch = "x86_64")]
use self::x86_64::X86_64 as Host;
use crate::Placement;
use crate::interpreter::Interpreter;
use crate::memory::LazyBox;

const FAR_SPILLS: usize = 128;

/// Everything that a trace can reach, at fixed offsets from one pointer. What it uses most comes first, where offsets
/// are short.
#[repr(C, align(64))]
pub struct Context {
    stack_slot: RangeSlot,
    /// The part of the budget that traces may spend. The rest stays in the core, and covers any one trace.
    ration: i64,
    near_spills: [u64; Context::NEAR_SPILLS],
    pub interpreter: Interpreter,
    /// The host addresses of the entries of the interpreter's range cache, and of the jump table.
    range_table: u64,
    jump_table: u64,
    /// A guest's call is a call on the host too, so that returns are predicted. Traces have a stack of their own for it.
    trace_stack: u64,
    /// The stack pointers that are not in use: the runtime's while a trace runs, and the trace's while it is assisted.
    runtime_stack_pointer: u64,
    trace_stack_pointer: u64,
    /// The offset in the slot that was filled last.
    found_offset: u64,
    saved_temporaries: [u128; 32],
    helper_operands: [[u8; 16]; 2],
    far_spills: [u128; FAR_SPILLS],
    constants: [[u8; 16]; MOST_CONSTANTS],
    jit: Jit,
    slots: [RangeSlot; MOST_SLOTS],
}

/// What only the runtime uses.
struct Jit {
    /// Whether everything is translated before it runs.
    is_eager: bool,
    /// It is made when it is first needed.
    translator: Option<Translator>,
    /// Set if that failed, so that this host only interprets.
    is_unavailable: bool,
    translations: Translations,
    /// Those of address spaces that ran earlier.
    parked: Vec<Translations>,
    sites: Sites,
    fillings: Fillings,
    /// Whether the traces record events. They must all go when that changes.
    is_observed: bool,
    has_side_exited: bool,
    /// How many instructions have run in traces.
    translated: u64,
    /// Kept only once someone has asked.
    placements: Option<Vec<Placement>>,
}

impl Context {
    /// Only integers are spilled to the first few slots.
    const NEAR_SPILLS: usize = 4;

    pub fn new(mut interpreter: Interpreter, is_eager: bool) -> LazyBox<Context> {
        interpreter.core.chain.takes_samples = true;
        let jit = Jit {
            is_eager,
            translator: None,
            is_unavailable: false,
            translations: Translations::new(&interpreter.blocks),
            parked: Vec::new(),
            sites: Sites::default(),
            fillings: Fillings::default(),
            is_observed: false,
            has_side_exited: false,
            translated: 0,
            placements: None,
        };
        // SAFETY: these two fields are written here, and all others are integers.
        unsafe {
            LazyBox::new(|place: *mut Context| {
                (&raw mut (*place).interpreter).write(interpreter);
                (&raw mut (*place).jit).write(jit);
            })
        }
    }

    fn spill_slot(index: usize) -> Location {
        assert!(index < Self::NEAR_SPILLS + FAR_SPILLS, "few values outlive their instruction");
        Location::Memory(match index.checked_sub(Self::NEAR_SPILLS) {
            None => offset_of!(Context, near_spills) + 8 * index,
            Some(far) => offset_of!(Context, far_spills) + 16 * far,
        } as u32)
    }

    pub fn take_placements(&mut self) -> Vec<Placement> {
        self.jit.placements.replace(Vec::new()).unwrap_or_default()
    }

    pub fn translated_instructions(&self) -> u64 {
        self.jit.translated
    }

    /// Brings every cache in line with the address space. No trace may be running.
    pub fn catch_up(&mut self) {
        let changed = self.interpreter.catch_up();
        let is_observed = self.interpreter.core.recorder.is_on;
        if std::mem::replace(&mut self.jit.is_observed, is_observed) != is_observed {
            self.start_afresh();
        }
        let jit = &mut self.jit;
        let blocks = &self.interpreter.blocks;
        if !jit.translations.belongs_to(blocks) {
            let known = jit.parked.iter().position(|parked| parked.belongs_to(blocks));
            let wanted = known.map_or_else(|| Translations::new(blocks), |index| jit.parked.swap_remove(index));
            jit.parked.push(std::mem::replace(&mut jit.translations, wanted));
            jit.parked.retain(Translations::has_owner);
        }
        for block in changed {
            for trace in self.jit.translations.traces_through(block).collect::<Vec<_>>() {
                self.withdraw(trace);
            }
            // What was learned of the old instructions says nothing of the new ones.
            let block = &self.interpreter.blocks[block];
            (block.start()..block.end()).for_each(|address| _ = self.jit.translations.quirks.remove(&address));
        }
    }

    /// Gives up all traces. This is what bounds the memory that they take.
    fn start_afresh(&mut self) {
        self.empty_slots(true);
        let jit = &mut self.jit;
        let quirks = std::mem::take(&mut jit.translations.quirks);
        let is_current = jit.translations.belongs_to(&self.interpreter.blocks);
        jit.translations = Translations::new(&self.interpreter.blocks);
        if is_current {
            jit.translations.quirks = quirks;
        }
        jit.parked.clear();
        jit.sites = Sites::default();
        // The slots will serve other checks, and not all that were used are on record.
        let used = jit.translator.take().map_or(0, |translator| translator.slot_count);
        self.slots[..used.min(MOST_SLOTS)].fill(RangeSlot::default());
    }
}
