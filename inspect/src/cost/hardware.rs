//! The modelled memory system. All addresses are the guest's virtual ones, and nothing is fetched ahead.

use std::collections::BTreeSet;
use std::ops::Range;

use mini64_cpu::{AddressSpace, PAGE_SIZE};

use super::cache::{Cache, QuickCache};
use super::counts::{Counter, Counts};

pub const LINE_SIZE: u64 = 64;
const LINES_IN_PAGE: u64 = PAGE_SIZE / LINE_SIZE;
const RECENT_PAGES: usize = 1 << 15;

/// 32 KiB.
pub type FirstLevel = QuickCache<512, LINE_SIZE>;

#[derive(Clone, Copy)]
pub enum Side {
    Code,
    Data,
}

/// What a first-level cache's misses go to.
struct Pages {
    translations: QuickCache<64, PAGE_SIZE>,
    /// The pages that have been used and are still mapped.
    used: BTreeSet<u64>,
    /// Some of those, which are quicker to find.
    recent: Vec<u64>,
}

/// All of it but the first-level cache of data.
pub struct Hardware {
    pub code: FirstLevel,
    pages: [Pages; 2],
    /// 1 MiB.
    second_level: Cache<16384>,
    misses: u64,
    /// The most pages that have been in use at once.
    pub peak_pages: u64,
}

/// The numbers of the pages that are not mapped, from low to high.
pub struct Gaps(Vec<Range<u64>>);

impl Gaps {
    pub fn of(memory: &AddressSpace) -> Gaps {
        let mut start = 0;
        let gaps = memory.regions_in(0..u64::MAX).map(|region| std::mem::replace(&mut start, region.end)..region.start);
        Gaps(gaps.filter(|gap| !gap.is_empty()).map(|gap| gap.start / PAGE_SIZE..gap.end / PAGE_SIZE).collect())
    }

    fn have_page(&self, page: u64) -> bool {
        self.0.get(self.0.partition_point(|gap| gap.end <= page)).is_some_and(|gap| gap.contains(&page))
    }

    pub fn have_line(&self, line: u64) -> bool {
        self.have_page(line / LINES_IN_PAGE)
    }
}

/// The numbers of the lines that hold some bytes.
#[inline(always)]
pub fn lines(bytes: Range<u64>) -> Range<u64> {
    bytes.start / LINE_SIZE..if bytes.is_empty() { 0 } else { bytes.end.div_ceil(LINE_SIZE) }
}

impl Hardware {
    pub fn new() -> Hardware {
        let pages = std::array::from_fn(|_| Pages {
            translations: QuickCache::new(),
            used: BTreeSet::new(),
            recent: vec![0; RECENT_PAGES],
        });
        Hardware { code: FirstLevel::new(), pages, second_level: Cache::new(), misses: 0, peak_pages: 0 }
    }

    /// Serves a line that the first level did not have.
    #[inline(always)]
    pub fn miss(&mut self, side: Side, line: u64, counts: &mut Counts) {
        use Counter::*;
        let [misses, tlb_misses, new_pages] =
            [[CodeMisses, CodeTlbMisses, CodePages], [DataMisses, DataTlbMisses, DataPages]][side as usize];
        let (Pages { translations, used, recent }, page) = (&mut self.pages[side as usize], line / LINES_IN_PAGE);
        self.misses += 1;
        counts[misses] += 1;
        counts[SecondLevelMisses] += u64::from(self.second_level.place(line, self.misses).1 != line);
        if translations.misses(page, self.misses) {
            counts[tlb_misses] += 1;
            if std::mem::replace(&mut recent[page as usize % RECENT_PAGES], page) != page && used.insert(page) {
                counts[new_pages] += 1;
                self.peak_pages = self.peak_pages.max(self.pages.iter().map(|pages| pages.used.len() as u64).sum());
            }
        }
    }

    /// A page that has been unmapped counts again if it comes back.
    pub fn forget(&mut self, gaps: &Gaps) {
        self.code.forget(|line| gaps.have_line(line));
        for Pages { translations, used, recent } in &mut self.pages {
            translations.forget(|page| gaps.have_page(page));
            for gap in &gaps.0 {
                used.extract_if(gap.clone(), |_| true).for_each(|page| recent[page as usize % RECENT_PAGES] = 0);
            }
        }
    }
}
