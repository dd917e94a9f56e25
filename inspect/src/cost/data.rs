//! The first pass over a batch: its loads and stores, and the first-level cache of data.

use std::ops::Range;

use mini64_cpu::{MemoryUse, PAGE_SIZE};

use super::hardware::{FirstLevel, LINE_SIZE, lines};

const PAGE_FLAGS: usize = 1 << 14;

/// Something out of the ordinary that an access did.
#[derive(Clone, Copy)]
pub enum Finding {
    MissedLine(u64),
    TableLoad,
}

pub struct DataPass {
    /// With the index of each one's access. The last is beyond them all.
    pub findings: Vec<(usize, Finding)>,
    /// For each number of the batch's accesses, how many of those were stores.
    pub stores: Vec<u32>,
    /// Each module's global offset table.
    tables: Vec<Range<u64>>,
    /// Whether a table may lie in a page, by the low bits of its number.
    may_hold_table: Box<[bool; PAGE_FLAGS]>,
    now: u64,
}

impl DataPass {
    pub fn new() -> DataPass {
        DataPass {
            findings: Vec::new(),
            stores: Vec::new(),
            tables: Vec::new(),
            may_hold_table: Box::new([false; PAGE_FLAGS]),
            now: 0,
        }
    }

    /// Returns whether any of the old ones is gone.
    pub fn set_tables(&mut self, tables: Vec<Range<u64>>) -> bool {
        let pages = tables.iter().flat_map(|table| (table.start / PAGE_SIZE..=table.end / PAGE_SIZE).take(PAGE_FLAGS));
        pages.for_each(|page| self.may_hold_table[page as usize % PAGE_FLAGS] = true);
        std::mem::replace(&mut self.tables, tables).iter().any(|old| !self.tables.contains(old))
    }

    #[inline(never)]
    pub fn run(&mut self, accesses: &[MemoryUse], cache: &mut FirstLevel) {
        let (mut sums, mut stores, mut now) = (std::mem::take(&mut self.stores), 0, self.now);
        self.findings.clear();
        sums.resize(sums.len().max(accesses.len() + 1), 0);
        for (index, (access, sum)) in accesses.iter().zip(&mut sums[1..]).enumerate() {
            stores += u32::from(access.is_store());
            (*sum, now) = (stores, now + 1);
            let bytes = access.bytes();
            let is_plain = (bytes.start ^ (bytes.end - 1)) < LINE_SIZE
                && !self.may_hold_table[(bytes.start / PAGE_SIZE) as usize % PAGE_FLAGS];
            if !(is_plain && cache.hits_quickly(bytes.start / LINE_SIZE, now)) {
                self.look_closely(index, *access, cache, now);
            }
        }
        self.findings.push((usize::MAX, Finding::TableLoad));
        (self.stores, self.now) = (sums, now);
    }

    #[inline(never)]
    fn look_closely(&mut self, index: usize, access: MemoryUse, cache: &mut FirstLevel, now: u64) {
        // An access's lines are in different sets, so they can share one time.
        let missed = lines(access.bytes()).filter(|&line| cache.misses(line, now));
        self.findings.extend(missed.map(|line| (index, Finding::MissedLine(line))));
        let address = access.bytes().start;
        if self.may_hold_table[(address / PAGE_SIZE) as usize % PAGE_FLAGS]
            && !access.is_store()
            && self.tables.iter().any(|table| table.contains(&address))
        {
            self.findings.push((index, Finding::TableLoad));
        }
    }
}
