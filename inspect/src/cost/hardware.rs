//! The modelled memory system. All addresses are the guest's virtual ones, and nothing is fetched ahead.

use std::collections::BTreeSet;
use std::ops::Range;

use mini64_cpu::{AddressSpace, PAGE_SIZE};

use super::cache::Cache;
use super::counts::{Counter, Counts};

pub const LINE_SIZE: u64 = 64;
const LINES_IN_PAGE: u64 = PAGE_SIZE / LINE_SIZE;
const RECENT_PAGES: usize = 1 << 15;

/// 32 KiB.
pub type FirstLevel = Cache<512, 8>;

#[derive(Clone, Copy)]
pub enum Side {
    Code,
    Data,
}

/// What a first-level cache's misses go to.
struct Pages {
    translations: Cache<64, 8>,
    /// The pages that have been used and are still mapped.
    used: BTreeSet<u64>,
    /// Some of those, which are quicker to find.
    recent: Vec<u64>,
}

pub struct Hardware {
    pub first_levels: [FirstLevel; 2],
    pages: [Pages; 2],
    /// 1 MiB.
    second_level: Cache<16384, 8>,
    misses: u64,
    /// The most pages that have been in use at once.
    pub peak_pages: u64,
}

/// The numbers of the lines that hold some bytes.
pub fn lines(bytes: Range<u64>) -> Range<u64> {
    bytes.start / LINE_SIZE..if bytes.is_empty() { 0 } else { bytes.end.div_ceil(LINE_SIZE) }
}

impl Hardware {
    pub fn new() -> Box<Hardware> {
        let pages = std::array::from_fn(|_| Pages {
            translations: Cache::new(),
            used: BTreeSet::new(),
            recent: vec![0; RECENT_PAGES],
        });
        Box::new(Hardware {
            first_levels: [Cache::new(), Cache::new()],
            pages,
            second_level: Cache::new(),
            misses: 0,
            peak_pages: 0,
        })
    }

    /// Serves a line that the first level did not have.
    pub fn miss(&mut self, side: Side, line: u64, counts: &mut Counts) {
        use Counter::*;
        let [misses, tlb_misses, new_pages] =
            [[CodeMisses, CodeTlbMisses, CodePages], [DataMisses, DataTlbMisses, DataPages]][side as usize];
        let (Pages { translations, used, recent }, page) = (&mut self.pages[side as usize], line / LINES_IN_PAGE);
        self.misses += 1;
        counts[misses] += 1;
        counts[SecondLevelMisses] += u64::from(self.second_level.misses(line, self.misses));
        if translations.misses(page, self.misses) {
            counts[tlb_misses] += 1;
            if std::mem::replace(&mut recent[page as usize % RECENT_PAGES], page) != page && used.insert(page) {
                counts[new_pages] += 1;
                self.peak_pages = self.peak_pages.max(self.pages.iter().map(|pages| pages.used.len() as u64).sum());
            }
        }
    }

    /// A page that has been unmapped counts again if it comes back.
    pub fn forget_unmapped(&mut self, memory: &AddressSpace) {
        let mut gap_start = 0;
        for region in memory.regions_in(0..u64::MAX) {
            let gap = gap_start / PAGE_SIZE..region.start / PAGE_SIZE;
            for (pages, lines) in self.pages.iter_mut().zip(&mut self.first_levels) {
                let gone = pages
                    .used
                    .extract_if(gap.clone(), |_| true)
                    .map(|page| pages.recent[page as usize % RECENT_PAGES] = 0);
                if gone.count() > 0 {
                    pages.translations.forget(|page| gap.contains(&page));
                    lines.forget(|line| gap.contains(&(line / LINES_IN_PAGE)));
                }
            }
            gap_start = region.end;
        }
    }
}
