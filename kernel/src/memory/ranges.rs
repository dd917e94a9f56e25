//! A set of addresses.

use std::ops::Range;

/// Ranges that do not overlap, in no order.
#[derive(Clone, Default)]
pub(crate) struct Ranges(Vec<Range<u64>>);

impl Ranges {
    pub fn insert(&mut self, range: Range<u64>) {
        self.remove(&range);
        self.0.push(range);
    }

    pub fn remove(&mut self, range: &Range<u64>) {
        let sides = |part: &Range<u64>| [part.start..part.end.min(range.start), part.start.max(range.end)..part.end];
        self.0 = self.0.iter().flat_map(sides).filter(|side| !side.is_empty()).collect();
    }

    /// Its parts that lie in `range`.
    pub fn within(&self, range: &Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let parts = self.0.iter().map(|part| part.start.max(range.start)..part.end.min(range.end));
        parts.filter(|part| !part.is_empty())
    }
}
