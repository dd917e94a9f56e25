//! The modelled memory system. All addresses are the guest's virtual ones, and nothing is fetched ahead.

use std::collections::BTreeSet;
use std::ops::Range;

use mini64_cpu::{AddressSpace, PAGE_SIZE};

use super::cache::Cache;
use super::counts::{Counter, Counts};

const LINE_SIZE: u64 = 64;
const LINES_IN_PAGE: u64 = PAGE_SIZE / LINE_SIZE;
const RECENT_PAGES: usize = 1 << 15;

/// The caches for one of code and data.
struct Side {
    /// 32 KiB.
    lines: Cache<512, 8>,
    translations: Cache<64, 8>,
    /// The pages that have been used and are still mapped.
    pages: BTreeSet<u64>,
    /// Some of those, which are quicker to find.
    recent_pages: Vec<u64>,
    /// What a miss in each of those counts as.
    counters: [Counter; 3],
}

pub struct Hardware {
    sides: [Side; 2],
    /// 1 MiB.
    second_level: Cache<16384, 8>,
    now: u64,
    /// The most pages that have been in use at once.
    pub peak_pages: u64,
}

const CODE: usize = 0;
const DATA: usize = 1;

impl Hardware {
    pub fn new() -> Box<Hardware> {
        use Counter::*;
        let side = |counters| Side {
            lines: Cache::new(),
            translations: Cache::new(),
            pages: BTreeSet::new(),
            recent_pages: vec![0; RECENT_PAGES],
            counters,
        };
        let sides = [side([CodeMisses, CodeTlbMisses, CodePages]), side([DataMisses, DataTlbMisses, DataPages])];
        Box::new(Hardware { sides, second_level: Cache::new(), now: 0, peak_pages: 0 })
    }

    #[inline(always)]
    pub fn fetch(&mut self, bytes: Range<u64>, counts: &mut Counts) {
        self.touch::<CODE>(bytes, counts);
    }

    #[inline(always)]
    pub fn access(&mut self, bytes: Range<u64>, counts: &mut Counts) {
        self.touch::<DATA>(bytes, counts);
    }

    #[inline(always)]
    fn touch<const SIDE: usize>(&mut self, bytes: Range<u64>, counts: &mut Counts) {
        let mut line = bytes.start / LINE_SIZE;
        loop {
            self.now += 1;
            if !self.sides[SIDE].lines.hits_quickly(line, self.now) {
                self.find_line(SIDE, line, counts);
            }
            if !self.sides[SIDE].translations.hits_quickly(line / LINES_IN_PAGE, self.now) {
                self.find_page(SIDE, line / LINES_IN_PAGE, counts);
            }
            line += 1;
            if line * LINE_SIZE >= bytes.end {
                break;
            }
        }
    }

    #[inline(never)]
    fn find_line(&mut self, side: usize, line: u64, counts: &mut Counts) {
        if self.sides[side].lines.misses(line, self.now) {
            counts[self.sides[side].counters[0]] += 1;
            counts[Counter::SecondLevelMisses] += u64::from(self.second_level.misses(line, self.now));
        }
    }

    #[inline(never)]
    fn find_page(&mut self, side: usize, page: u64, counts: &mut Counts) {
        let Side { translations, pages, recent_pages, counters, .. } = &mut self.sides[side];
        if !translations.misses(page, self.now) {
            return;
        }
        counts[counters[1]] += 1;
        if std::mem::replace(&mut recent_pages[page as usize % RECENT_PAGES], page) != page && pages.insert(page) {
            counts[counters[2]] += 1;
            self.peak_pages = self.peak_pages.max(self.sides.iter().map(|side| side.pages.len() as u64).sum());
        }
    }

    /// A page that has been unmapped counts again if it comes back.
    pub fn forget_unmapped(&mut self, memory: &AddressSpace) {
        let mut gap_start = 0;
        for region in memory.regions_in(0..u64::MAX) {
            let gap = gap_start / PAGE_SIZE..region.start / PAGE_SIZE;
            for side in
                self.sides.iter_mut().filter(|side| !gap.is_empty() && side.pages.range(gap.clone()).next().is_some())
            {
                side.pages
                    .extract_if(gap.clone(), |_| true)
                    .for_each(|page| side.recent_pages[page as usize % RECENT_PAGES] = 0);
                side.translations.forget(|page| gap.contains(&page));
            }
            gap_start = region.end;
        }
    }
}
