//! The JIT: hot code is compiled by Cranelift on a second thread, while the interpreter carries on.
//!
//! Which tier ran an instruction never shows. Compiled code handles only the usual case of anything,
//! and for the rest (a fault, the end of the budget, a store into code) hands an exact state to the
//! interpreter.

mod arena;
mod cell;
mod compiler;
mod dispatch;
mod emit;
mod prefetch;
mod region;
mod sampling;
mod schedule;
mod sites;
mod stubs;
mod translations;

use self::sampling::Sampler;
use self::schedule::Workshop;
use self::sites::Site;
use self::stubs::Stubs;
use self::translations::{Code, Translations};
use crate::Placement;
use crate::interpreter::{BlockId, Interpreter};
use crate::memory::{Bookmark, CachedRange, LazyBox};

/// What a region returns when the core has paused. It is not canonical, so no `ret` can go there.
const PAUSED: u64 = 1 << 63;
/// Test builds have few enough to run out, and so exercise eviction.
const MAX_SITES: usize = if cfg!(debug_assertions) { 1 << 16 } else { 1 << 19 };

/// Everything that compiled code can reach, at fixed offsets from one pointer.
#[repr(C, align(64))]
pub struct Context {
    pub interpreter: Interpreter,
    exchange: Exchange,
    jit: Jit,
    /// One for each site.
    slots: [CachedRange; MAX_SITES],
}

/// The words through which compiled code and the runtime talk.
#[derive(Default)]
#[repr(C)]
struct Exchange {
    stubs: Stubs,
    stack_limit: u64,
    site: u64,
    next_code: Code,
    jump_origin: BlockId,
    /// The entry of the region that was last left by a jump or a retreat.
    region_left: BlockId,
    answer: bool,
    values: [u128; 3],
}

struct Jit {
    /// Whether everything is compiled before it runs.
    is_eager: bool,
    translations: Translations,
    /// Those of address spaces that ran earlier.
    parked: Vec<Translations>,
    /// If it cannot be opened, this host only interprets.
    workshop: Option<Workshop>,
    has_tried: bool,
    /// Whether there was no room for a region, so that all must go.
    is_full: bool,
    /// Whether the regions record events. They must all go when that changes.
    is_observed: bool,
    sampler: Sampler,
    sites: Vec<Site>,
    filled_slots: Vec<usize>,
    revocations: Bookmark,
    switch_tables: Vec<Box<[u16]>>,
    /// Kept only once someone has asked.
    placements: Option<Vec<Placement>>,
}

impl Context {
    pub fn new(mut interpreter: Interpreter, is_eager: bool) -> LazyBox<Context> {
        interpreter.core.chain.takes_samples = true;
        let jit = Jit {
            is_eager,
            translations: Translations::new(&interpreter.blocks),
            parked: Vec::new(),
            workshop: None,
            has_tried: false,
            is_full: false,
            is_observed: false,
            sampler: Sampler::default(),
            sites: Vec::new(),
            filled_slots: Vec::new(),
            revocations: Bookmark::default(),
            switch_tables: Vec::new(),
            placements: None,
        };
        // SAFETY: zeros are valid slots, and every other field is written here.
        unsafe {
            LazyBox::new(|place: *mut Context| {
                (&raw mut (*place).interpreter).write(interpreter);
                (&raw mut (*place).exchange).write(Exchange::default());
                (&raw mut (*place).jit).write(jit);
            })
        }
    }

    pub fn take_placements(&mut self) -> Vec<Placement> {
        self.jit.placements.replace(Vec::new()).unwrap_or_default()
    }

    /// Brings every cache in line with the address space. No compiled code may be running.
    pub fn catch_up(&mut self) {
        let changed = self.interpreter.catch_up();
        let (jit, blocks) = (&mut self.jit, &self.interpreter.blocks);
        let is_observed = self.interpreter.core.recorder.is_on;
        if std::mem::take(&mut jit.is_full) | (std::mem::replace(&mut jit.is_observed, is_observed) != is_observed) {
            jit.workshop.iter_mut().for_each(Workshop::evict);
            for translations in jit.parked.iter().chain([&jit.translations]) {
                self.interpreter
                    .cache(translations.owner())
                    .into_iter()
                    .for_each(|blocks| translations.abandon(blocks));
            }
            jit.filled_slots.drain(..).for_each(|site| self.slots[site] = CachedRange::default());
            (jit.translations, jit.parked, jit.sites, jit.switch_tables) =
                (Translations::new(blocks), Vec::new(), Vec::new(), Vec::new());
        }
        if !jit.translations.belongs_to(blocks) {
            let known = jit.parked.iter().position(|parked| parked.belongs_to(blocks));
            let wanted = known.map_or_else(|| Translations::new(blocks), |index| jit.parked.swap_remove(index));
            jit.parked.push(std::mem::replace(&mut jit.translations, wanted));
            jit.parked.retain(|parked| parked.owner().strong_count() > 0);
        }
        changed.into_iter().for_each(|block| jit.translations.invalidate(block, blocks));
    }
}
