//! The first-level cache of data. It is modelled on the guest's thread, so that only its misses go to the other.

use std::ops::Range;

use mini64_cpu::MemoryUse;

use super::hardware::{FirstLevel, LINE_SIZE, lines};

/// Something out of the ordinary that an access did.
#[derive(Clone, Copy)]
pub enum Finding {
    MissedLine(u64),
    TableLoad,
}

pub struct DataPass {
    pub cache: FirstLevel,
    /// Each module's global offset table, from low to high. Their lines get no shortcuts, so that each load is seen.
    tables: Vec<Range<u64>>,
    now: u64,
    stores: Vec<u16>,
}

impl DataPass {
    pub fn new() -> DataPass {
        DataPass { cache: FirstLevel::new(), tables: Vec::new(), now: 0, stores: vec![0] }
    }

    /// Returns whether any of the old ones is gone.
    pub fn set_tables(&mut self, mut tables: Vec<Range<u64>>) -> bool {
        tables.sort_by_key(|table| table.start);
        self.cache.drop_shortcuts();
        std::mem::replace(&mut self.tables, tables).iter().any(|old| !self.tables.contains(old))
    }

    /// Adds what it finds, with the index of the access. Returns how many stores there are among the first none, one,
    /// two and so on.
    #[inline(never)]
    pub fn run(&mut self, accesses: &[MemoryUse], findings: &mut Vec<(usize, Finding)>) -> &[u16] {
        // Four at a time, or the loop's own counting would take a good part of the time.
        let ((groups, rest), mut now) = (accesses.as_chunks::<4>(), self.now);
        for group in groups {
            for (access, reach) in group.iter().zip(group.each_ref().map(MemoryUse::reach)) {
                now += 1;
                if !self.cache.hits_quickly(access.address(), access.address() + u64::from(reach), now) {
                    self.look_closely(access, now, findings);
                }
            }
        }
        (now + 1..).zip(rest).for_each(|(now, access)| self.look_closely(access, now, findings));
        self.now += accesses.len() as u64;

        let mut count = 0;
        self.stores.truncate(1);
        self.stores.extend(accesses.iter().map(move |access| {
            count += u16::from(access.stores());
            count
        }));
        &self.stores
    }

    #[cold]
    #[inline(never)]
    fn look_closely(&mut self, access: &MemoryUse, now: u64, findings: &mut Vec<(usize, Finding)>) {
        let (index, address) = ((now - self.now - 1) as usize, access.address());
        // An access's lines are in different sets, so they can share one time.
        for line in lines(access.bytes()) {
            if self.cache.misses(line, now) {
                findings.push((index, Finding::MissedLine(line)));
            }
            if self.has_table_in(line * LINE_SIZE..(line + 1) * LINE_SIZE) {
                self.cache.drop_shortcut(line);
                if access.stores() == 0 && address / LINE_SIZE == line && self.has_table_in(address..address + 1) {
                    findings.push((index, Finding::TableLoad));
                }
            }
        }
    }

    #[inline(always)]
    fn has_table_in(&self, bytes: Range<u64>) -> bool {
        let later = self.tables.partition_point(|table| table.start < bytes.end);
        self.tables[..later].last().is_some_and(|table| table.end > bytes.start)
    }
}
