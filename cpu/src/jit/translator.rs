//! The steps from a hot block to an installed trace.

use std::cell::RefCell;

use super::allocate::{Allocator, Output};
use super::arena::Arena;
use super::backend::Backend;
use super::constants::Constants;
use super::dispatch::{Entry, HOT, LARGEST_RATION};
use super::ir::Graph;
use super::lower::{Circumstances, lower};
use super::quirks::Quirks;
use super::slots::MOST_SLOTS;
use super::trace::Trace;
use super::{Context, Host};
use crate::interpreter::BlockId;
use crate::memory::HostPages;
use crate::x86::float::sse;
use crate::{BranchKind, Placement};

/// Each instruction of a ration may be a call, which takes up to 16 bytes. A signal handler may need the rest.
const STACK_SIZE: usize = 16 * LARGEST_RATION as usize + (1 << 20);

pub struct Translator {
    pub arena: Arena,
    pub entry: Entry,
    stack: HostPages,
    backend: Host,
    constants: Constants,
    pub slot_count: usize,
    /// These are kept from trace to trace for their memory.
    trace: Trace,
    graph: RefCell<Graph>,
    allocator: Allocator,
}

impl Translator {
    /// `None` if the host lacks instructions, or forbids executable memory.
    fn new() -> Option<Translator> {
        let mut backend = Host::new()?;
        let mut arena = Arena::new()?;
        backend.assembly().start(arena.origins()?);
        let entry = std::ptr::with_exposed_provenance::<()>(backend.stubs() as usize);
        arena.add(backend.assembly());
        Some(Translator {
            arena,
            // SAFETY: the back end has just put code of this signature there.
            entry: unsafe { std::mem::transmute::<*const (), Entry>(entry) },
            stack: HostPages::new(STACK_SIZE as u64).ok()?,
            backend,
            constants: Constants::default(),
            slot_count: 0,
            trace: Trace::default(),
            graph: RefCell::default(),
            allocator: Allocator::default(),
        })
    }

    pub fn stack_top(&self) -> u64 {
        self.stack.pointer(STACK_SIZE..STACK_SIZE).expose_provenance() as u64
    }
}

impl Context {
    /// Makes a trace that starts at `head`, unless this host cannot run one.
    #[inline(never)]
    pub(super) fn translate(&mut self, head: BlockId) {
        while !self.jit.is_unavailable && self.try_to_translate(head).is_none() {
            self.start_afresh();
        }
        // What usually runs next is translated at once, so that it lies next in the host's caches too.
        while let Some(next) = self.hot_sequel() {
            if self.try_to_translate(next).is_none() {
                return self.start_afresh();
            }
        }
    }

    /// The block that the latest trace ends at or is returned to, if that should start a trace.
    fn hot_sequel(&self) -> Option<BlockId> {
        let trace = &self.jit.translator.as_ref()?.trace;
        let last = &trace.instructions.last()?.instruction;
        let address = match last.branch {
            Some(BranchKind::Call | BranchKind::IndirectCall) => last.next,
            // It may read the same flags, whose form can be guessed only as it is about to run.
            Some(BranchKind::Conditional) => return None,
            _ => trace.end?,
        };
        let blocks = &self.interpreter.blocks;
        let sequel = blocks.get(address)?;
        (!blocks[sequel].is_diverted() && blocks[sequel].runs() >= HOT / 2).then_some(sequel)
    }

    /// `None` if there is no room.
    fn try_to_translate(&mut self, head: BlockId) -> Option<()> {
        let jit = &mut self.jit;
        if jit.translator.is_none() {
            jit.translator = Translator::new();
            jit.is_unavailable = jit.translator.is_none();
        }
        let Translator { arena, backend, constants, slot_count, trace, graph, allocator, .. } =
            jit.translator.as_mut()?;
        let translations = &mut jit.translations;
        trace.select(head, &mut self.interpreter, translations, jit.is_eager);

        let core = &self.interpreter.core;
        loop {
            let circumstances = Circumstances {
                flags: core.registers.flags.header,
                has_plain_floats: sse::is_plain(core.registers.mxcsr),
                is_observed: jit.is_observed,
                first_slot: *slot_count as u32,
                quirks: &translations.quirks,
            };
            let Err(lessons) = lower(trace, graph, circumstances) else { break };
            for (address, lesson) in lessons {
                let known = translations.quirks.entry(address).or_default();
                // Code that keeps leaving the plain mode would otherwise be translated each time that it returns to it.
                *known |= if known.contains(Quirks::GUESSED_AGAIN) { Quirks::INTERPRETED } else { lesson };
            }
        }
        *slot_count += graph.get_mut().checks.len();

        let origins = arena.origins()?;
        backend.assembly().start(origins);
        backend.begin_trace();
        allocator
            .run(graph.get_mut(), Output { backend, sites: &mut jit.sites, constants, trace: translations.next_id() });
        if *slot_count > MOST_SLOTS || constants.have_overflowed() {
            return None;
        }
        constants.fresh.drain(..).for_each(|(index, bytes)| self.constants[index] = bytes);

        let assembly = backend.assembly();
        arena.add(assembly);
        translations.add(trace, origins[0], &assembly.links, |place, code| {
            arena.write(place, Host::link(place, code).as_ref())
        });
        let block = &self.interpreter.blocks[head];
        block.divert(true);
        if let Some(placements) = &mut jit.placements {
            let mapping = core.memory.region_at(block.start()).cloned();
            for (origin, bytes) in origins.into_iter().zip(&assembly.sections).filter(|(_, bytes)| !bytes.is_empty()) {
                placements.push(Placement {
                    host: origin..origin + bytes.len() as u64,
                    guest: block.start(),
                    mapping: mapping.clone(),
                });
            }
        }
        Some(())
    }
}
