//! Finds what an address belongs to.

use std::ops::Range;

/// Values with address ranges that do not overlap.
pub struct Ranges<T>(Vec<(Range<u64>, T)>);

impl<T> Ranges<T> {
    pub fn find(&self, address: u64) -> Option<&(Range<u64>, T)> {
        let after = self.0.partition_point(|(range, _)| range.start <= address);
        self.0[..after].last().filter(|(range, _)| address < range.end)
    }

    pub fn get(&self, address: u64) -> Option<&T> {
        self.find(address).map(|(_, value)| value)
    }

    /// From low to high.
    pub fn iter(&self) -> impl Iterator<Item = &(Range<u64>, T)> {
        self.0.iter()
    }
}

impl<T> FromIterator<(Range<u64>, T)> for Ranges<T> {
    /// Of several that start together, the first one stays.
    fn from_iter<I: IntoIterator<Item = (Range<u64>, T)>>(items: I) -> Self {
        let mut items = Vec::from_iter(items);
        items.sort_by_key(|(range, _)| range.start);
        items.dedup_by_key(|(range, _)| range.start);
        Ranges(items)
    }
}

impl<T> Default for Ranges<T> {
    fn default() -> Self {
        Ranges(Vec::new())
    }
}

/// How many addresses are in both.
pub fn overlap(a: &Range<u64>, b: &Range<u64>) -> u64 {
    a.end.min(b.end).saturating_sub(a.start.max(b.start))
}

/// The `size` addresses from `start` on.
pub fn span(start: u64, size: u64) -> Range<u64> {
    start..start.saturating_add(size)
}
