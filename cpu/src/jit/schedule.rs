//! Deciding what to compile next, and putting the results to use.

use std::collections::VecDeque;
use std::rc::Weak;

use super::arena::Arena;
use super::compiler::{Compiled, Compiler, Host, Job};
use super::region::{Region, Scope};
use super::sites::Site;
use super::stubs::Stubs;
use super::{Context, MAX_SITES};
use crate::interpreter::{BlockId, Pause};

/// A block is worth compiling after this many arrivals, if nothing hotter is waiting.
const HOT: u32 = 512;
/// Once it is, the compiler is looked after at every so many more.
const POLL_INTERVAL: u32 = 64;
/// With a second job waiting, the compiler never idles.
const MAX_JOBS: usize = 2;

/// Everything that exists only once there is something to compile.
pub struct Workshop {
    compiler: Compiler,
    arena: Arena,
    stubs_size: usize,
    /// The block caches that the jobs under way belong to.
    owners: VecDeque<Weak<()>>,
    epoch: u64,
}

impl Workshop {
    fn open(context: u64) -> Option<(Workshop, Stubs)> {
        let (host, mut arena, mut context) = (Host::detect(context)?, Arena::new()?, cranelift_codegen::Context::new());
        let stubs = Stubs::build(&host, |function| arena.add(&host.compile(&mut context, function, false)?))?;
        let compiler = Compiler::spawn(host)?;
        Some((Workshop { compiler, stubs_size: arena.used(), arena, owners: VecDeque::new(), epoch: 0 }, stubs))
    }

    /// Gives up all regions, and those that are under way.
    pub fn evict(&mut self) {
        self.arena.truncate(self.stubs_size);
        self.epoch += 1;
    }
}

impl Context {
    /// Counts an arrival at a block that is not compiled.
    #[inline(always)]
    pub(super) fn warm(&mut self, id: BlockId) {
        let profile = self.jit.translations.profile(id);
        profile.heat = profile.heat.saturating_add(1);
        if self.jit.is_eager || profile.heat >= HOT && profile.heat.is_multiple_of(POLL_INTERVAL) {
            self.propose(id);
        }
    }

    /// Counts misses of a site against its region. Returns whether that region has been replaced.
    pub(super) fn blame(&mut self, entry: BlockId, site: usize, misses: u32) -> bool {
        let profile = self.jit.translations.profile(entry);
        if profile.code == 0 || profile.first_site as usize > site {
            return true;
        }
        // A miss costs about as much as interpreting eight instructions, of the region's many.
        profile.heat = profile.heat.saturating_add((8 * misses).div_ceil(profile.size.into()));
        if profile.heat >= HOT {
            self.propose(entry);
        }
        false
    }

    #[cold]
    fn propose(&mut self, id: BlockId) {
        if self.jit.workshop.is_none() && !std::mem::replace(&mut self.jit.has_tried, true) {
            (self.jit.workshop, self.exchange.stubs) =
                Workshop::open(std::ptr::from_mut(self).expose_provenance() as u64)
                    .map_or_else(Default::default, |(shop, stubs)| (Some(shop), stubs));
        }
        let translations = &mut self.jit.translations;
        translations.unlinked = self.exchange.stubs.arrive;
        if !std::mem::replace(&mut translations.profile(id).is_candidate, true) {
            translations.candidates.push(id);
        }
        self.collect(false);
        while self.jit.workshop.as_ref().is_some_and(|shop| shop.owners.len() < MAX_JOBS)
            && let Some(entry) = self.take_hottest()
        {
            self.submit(entry);
        }
        self.collect(self.jit.is_eager);
    }

    /// A block that is part of a job under way must wait: the new region may leave it cold.
    fn take_hottest(&mut self) -> Option<BlockId> {
        let translations = &mut self.jit.translations;
        let mut candidates = std::mem::take(&mut translations.candidates);
        let threshold = if self.jit.is_eager { 0 } else { HOT };
        candidates.retain(|&id| {
            let profile = translations.profile(id);
            profile.is_candidate &=
                profile.heat >= threshold && profile.jobs == 0 && !profile.has_failed && !profile.has_changed;
            profile.is_candidate
        });
        let hottest = candidates.iter().copied().max_by_key(|&id| translations.profile(id).heat);
        translations.candidates = candidates;
        hottest
    }

    fn submit(&mut self, entry: BlockId) {
        let translations = &mut self.jit.translations;
        let is_waiting = translations.candidates.len() > 1 && translations.profile(entry).code == 0;
        let scope = if self.jit.is_eager {
            Scope::Unseen
        } else if is_waiting {
            Scope::Frugal
        } else {
            Scope::Whole
        };
        let region = Region::grow(entry, &mut self.interpreter, translations, scope);
        region.nodes.iter().for_each(|node| translations.profile(node.block).jobs += 1);
        if let Some(shop) = &mut self.jit.workshop {
            shop.owners.push_back(translations.owner().clone());
            shop.compiler.jobs.send(Job { region, epoch: shop.epoch }).expect("the compiler thread is running");
        }
    }

    /// Installs what the compiler has finished, or if `waiting`, all that it was given.
    fn collect(&mut self, waiting: bool) {
        while let Some(shop) = self.jit.workshop.as_mut().filter(|shop| !shop.owners.is_empty()) {
            let results = &shop.compiler.results;
            let result = if waiting {
                Some(results.recv().expect("the compiler thread is running"))
            } else {
                results.try_recv().ok()
            };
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
        let Some((translations, shop)) =
            all.find(|translations| translations.owner().ptr_eq(owner)).zip(jit.workshop.as_mut())
        else {
            return;
        };
        let mut is_stale = false;
        for node in &region.nodes {
            let profile = translations.profile(node.block);
            (profile.jobs, profile.heat) = (profile.jobs - 1, 0);
            is_stale |= profile.has_changed;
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
        translations.set_code(region.entry, region.nodes[0].start.address, address);
        jit.switch_tables.extend(region.switch.map(|switch| switch.cases));
    }
}
