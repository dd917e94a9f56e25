//! What is counted, and how the counts add up to one estimate.

use std::ops::{AddAssign, Index, IndexMut};

macro_rules! counters {
    ($($variant:ident $name:literal $weight:literal $meaning:literal,)*) => {
        /// Something that happens so many times.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Counter {
            $(#[doc = $meaning] $variant,)*
        }

        impl Counter {
            /// All of them.
            pub const ALL: &[Counter] = &[$(Counter::$variant),*];

            /// Its name in reports.
            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            /// How many cycles each one is taken to cost.
            pub fn weight(self) -> u64 {
                [$($weight),*][self as usize]
            }
        }
    };
}

counters! {
    Instructions "instructions" 1 "Instructions. Each iteration of `rep` is one.",
    Loads "loads" 1 "Reads of memory by instructions.",
    Stores "stores" 0 "Writes to memory by instructions.",
    TakenBranches "taken_branches" 1 "Jumps, calls and returns, but for conditional jumps that fell through.",
    GotLoads "got_loads" 0 "Loads from a global offset table.",
    PltCalls "plt_calls" 0 "Calls and jumps to a procedure linkage table.",
    CodeMisses "l1i_misses" 10 "Misses in the first-level cache of instructions.",
    DataMisses "l1d_misses" 10 "Misses in the first-level cache of data.",
    SecondLevelMisses "l2_misses" 100 "Misses in the second-level cache, which holds both.",
    CodeTlbMisses "itlb_misses" 10 "Misses in the cache of code's page translations.",
    DataTlbMisses "dtlb_misses" 10 "Misses in the cache of data's page translations.",
    Mispredictions "branch_misses" 15 "Branches whose direction or target was guessed wrongly.",
    CodePages "code_pages" 1000 "Pages from which an instruction ran, each counted at its first.",
    DataPages "data_pages" 1000 "Pages that were loaded from or stored to, each counted at its first use.",
    SystemCalls "system_calls" 500 "System calls.",
}

/// A number for each [`Counter`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts([u64; Counter::ALL.len()]);

impl Counts {
    /// The estimate: the sum of each count times its [`weight`](Counter::weight).
    pub fn cycles(&self) -> u64 {
        Counter::ALL.iter().map(|&counter| self[counter] * counter.weight()).sum()
    }

    /// Each count with its name, and then the cycles.
    pub fn named(self) -> impl Iterator<Item = (&'static str, u64)> {
        Counter::ALL.iter().map(move |&counter| (counter.name(), self[counter])).chain([("cycles", self.cycles())])
    }

    /// The figure with this name.
    pub fn get(&self, name: &str) -> Option<u64> {
        self.named().find(|(own, _)| *own == name).map(|(_, count)| count)
    }

    /// Such as "instructions + 10 × l1i_misses".
    pub fn formula() -> String {
        let terms = Counter::ALL.iter().filter_map(|counter| match counter.weight() {
            0 => None,
            1 => Some(counter.name().into()),
            weight => Some(format!("{weight} × {}", counter.name())),
        });
        Vec::from_iter(terms).join(" + ")
    }
}

impl Index<Counter> for Counts {
    type Output = u64;

    #[inline(always)]
    fn index(&self, counter: Counter) -> &u64 {
        &self.0[counter as usize]
    }
}

impl IndexMut<Counter> for Counts {
    #[inline(always)]
    fn index_mut(&mut self, counter: Counter) -> &mut u64 {
        &mut self.0[counter as usize]
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Counts) {
        self.0.iter_mut().zip(other.0).for_each(|(own, more)| *own += more);
    }
}

impl serde::Serialize for Counts {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.named())
    }
}
