//! Deciding what to compile next, and putting the results to use.

use std::collections::VecDeque;
use std::rc::Weak;
use std::sync::mpsc::Receiver;

use super::arena::Arena;
use super::compiler::{Compiled, Compiler, Job};
use super::region::{Region, Scope};
use super::sites::Site;
use super::stubs::Stubs;
use super::{Context, MAX_SITES};
use crate::Placement;
use crate::interpreter::{BlockId, Pause};

/// A block is worth compiling after this many arrivals, if nothing hotter is waiting.
const HOT: u32 = 512;
/// With one core, the guest waits while the compiler works. That pays only after this many.
const HOT_ON_ONE_CORE: u32 = 4 * HOT;
/// Once it is, the compiler is looked after at every so many more.
const POLL_INTERVAL: u32 = 64;
/// Four samples make a region hot again. Each further version takes twice as many.
const SAMPLE_HEAT: u32 = HOT / 2;
/// With a second job waiting, the compiler never idles.
const MAX_JOBS: usize = 2;

/// Everything that exists only once there is something to compile.
pub struct Workshop {
    compiler: Compiler,
    arena: Arena,
    /// Zero until they are installed. Nothing is compiled before that.
    stubs_size: usize,
    least_heat: u32,
    /// The block caches that the jobs under way belong to.
    owners: VecDeque<Weak<()>>,
    epoch: u64,
}

impl Workshop {
    fn open(context: u64) -> Option<Workshop> {
        let least_heat =
            if std::thread::available_parallelism().is_ok_and(|cores| cores.get() == 1) { HOT_ON_ONE_CORE } else { 0 };
        let (arena, compiler) = (Arena::new()?, Compiler::spawn(context)?);
        Some(Workshop { compiler, arena, stubs_size: 0, least_heat, owners: VecDeque::new(), epoch: 0 })
    }

    /// Installs the stubs if they have just been compiled, or if `waiting`, as soon as they are.
    fn receive_stubs(&mut self, waiting: bool) -> Option<Stubs> {
        let stubs = Stubs::install(&receive(&self.compiler.stubs, waiting)?, &mut self.arena)?;
        self.stubs_size = self.arena.used();
        Some(stubs)
    }

    /// Gives up all regions, and those that are under way.
    pub fn evict(&mut self) {
        self.arena.truncate(self.stubs_size);
        self.epoch += 1;
    }
}

fn receive<T>(messages: &Receiver<T>, waiting: bool) -> Option<T> {
    if waiting { messages.recv().ok() } else { messages.try_recv().ok() }
}

impl Context {
    /// Adds to what would be gained by compiling a region that starts with a block.
    #[inline(always)]
    pub(super) fn warm(&mut self, id: BlockId, gain: u32) {
        let heat = &self.interpreter.blocks[id].heat;
        let (old, new) = (heat.get(), heat.get().saturating_add(gain));
        heat.set(new);
        if self.jit.is_eager || new >= HOT && old / POLL_INTERVAL != new / POLL_INTERVAL {
            // It moves up among the candidates whenever its leading three bits change.
            self.propose(id, self.jit.is_eager || old ^ new > new >> 3);
        }
    }

    /// Counts a sample towards compiling a region again, with more care and all that has been learnt since.
    pub(super) fn credit(&mut self, entry: BlockId) {
        self.collect(false);
        if !self.jit.is_eager {
            let versions = self.jit.translations.profile(entry).versions;
            self.warm(entry, SAMPLE_HEAT >> versions.min(8));
        }
    }

    /// Counts misses of a site against its region. Returns whether that region has been replaced.
    pub(super) fn blame(&mut self, entry: BlockId, site: usize, misses: u32) -> bool {
        let profile = self.jit.translations.profile(entry);
        if profile.code == 0 || profile.first_site as usize > site {
            return true;
        }
        profile.has_bad_habits = true;
        // A miss costs about as much as interpreting eight instructions, of the region's many.
        let gain = (8 * misses).div_ceil(profile.size.into());
        self.warm(entry, gain);
        false
    }

    #[cold]
    fn propose(&mut self, id: BlockId, is_hotter: bool) {
        if self.jit.workshop.is_none() && !std::mem::replace(&mut self.jit.has_tried, true) {
            self.jit.workshop = Workshop::open(std::ptr::from_mut(self).expose_provenance() as u64);
        }
        let Some(shop) = &mut self.jit.workshop else { return };
        if shop.stubs_size == 0 {
            self.exchange.stubs = shop.receive_stubs(self.jit.is_eager).unwrap_or_default();
        }
        let (is_ready, least_heat) = (shop.stubs_size > 0, if self.jit.is_eager { 0 } else { shop.least_heat });
        let translations = &mut self.jit.translations;
        translations.unlinked = self.exchange.stubs.arrive;
        let heat = self.interpreter.blocks[id].heat.get();
        if is_hotter && heat >= least_heat {
            translations.candidates.push((heat, id));
        }
        self.collect(false);
        while is_ready
            && self.jit.workshop.as_ref().is_some_and(|shop| shop.owners.len() < MAX_JOBS)
            && let Some(entry) = self.take_hottest()
        {
            self.submit(entry);
        }
        self.collect(self.jit.is_eager);
    }

    /// A block that is part of a job under way must wait: the new region may leave it cold.
    fn take_hottest(&mut self) -> Option<BlockId> {
        let translations = &mut self.jit.translations;
        while let Some((heat, id)) = translations.candidates.pop() {
            let (block, profile) = (&self.interpreter.blocks[id], translations.profile(id));
            if block.is_alive() && block.heat.get() >= heat && profile.jobs == 0 && !profile.has_failed {
                return Some(id);
            }
        }
        None
    }

    fn submit(&mut self, entry: BlockId) {
        let translations = &mut self.jit.translations;
        let old = translations.profile(entry).clone();
        let scope = match old.code {
            _ if self.jit.is_eager => Scope::Unseen,
            0 => Scope::Frugal,
            _ => Scope::Whole,
        };
        let region = Region::grow(entry, &mut self.interpreter, translations, scope);
        let profile = translations.profile(entry);
        (profile.versions, profile.has_bad_habits) = (old.versions.saturating_add(1), false);
        if old.code != 0 && old.versions > 1 && !old.has_bad_habits && region.size <= old.size.into() {
            self.interpreter.blocks[entry].heat.set(0);
            return;
        }
        region.nodes.iter().for_each(|node| translations.profile(node.block).jobs += 1);
        if let Some(shop) = &mut self.jit.workshop {
            shop.owners.push_back(translations.owner().clone());
            shop.compiler.jobs.send(Job { region, epoch: shop.epoch }).expect("the compiler thread is running");
        }
    }

    /// Installs what the compiler has finished, or if `waiting`, all that it was given.
    fn collect(&mut self, waiting: bool) {
        while let Some(shop) = self.jit.workshop.as_mut().filter(|shop| !shop.owners.is_empty()) {
            let result = receive(&shop.compiler.results, waiting);
            assert!(result.is_some() || !waiting, "the compiler thread is running");
            let Some((compiled, owner)) = result.and_then(|compiled| Some((compiled, shop.owners.pop_front()?))) else {
                return;
            };
            if compiled.job.epoch == shop.epoch {
                self.install(compiled, &owner);
            }
        }
    }

    fn install(&mut self, Compiled { job: Job { region, .. }, code, first_site, sites }: Compiled, owner: &Weak<()>) {
        let jit = &mut self.jit;
        let mut all = std::iter::once(&mut jit.translations).chain(&mut jit.parked);
        let translations = all.find(|translations| translations.owner().ptr_eq(owner));
        let (Some(translations), Some(blocks), Some(shop)) =
            (translations, self.interpreter.cache(owner), jit.workshop.as_mut())
        else {
            return;
        };
        let mut is_stale = false;
        for node in &region.nodes {
            translations.profile(node.block).jobs -= 1;
            blocks[node.block].heat.set(0);
            is_stale |= !blocks[node.block].is_alive();
        }
        translations.profile(region.entry).has_failed = code.is_none();
        let Some(code) = code.filter(|_| !is_stale) else { return };
        let Some(address) = shop.arena.add(&code).filter(|_| first_site + sites.len() <= MAX_SITES) else {
            jit.is_full = true;
            self.interpreter.core.pause.get_or_insert(Pause::Check);
            return;
        };
        jit.sites.resize_with(first_site, || Site::Unused);
        jit.sites.extend(sites);
        for node in &region.nodes {
            translations.cover(node.block, region.entry);
        }
        let profile = translations.profile(region.entry);
        (profile.size, profile.first_site) = (region.size as u16, first_site as u32);
        translations.set_code(region.entry, address, blocks);
        if let Some(placements) = &mut jit.placements {
            let guest = region.nodes[0].start.address;
            let mapping = self.interpreter.core.memory.region_at(guest).cloned();
            placements.push(Placement { host: address..address + code.len() as u64, guest, mapping });
        }
        jit.switch_tables.extend(region.switch.map(|switch| switch.cases));
    }
}
