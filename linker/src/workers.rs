//! Runs the inside of a pass on several threads, when there is enough work to pay for starting them.

use std::num::NonZeroUsize;
use std::sync::OnceLock;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

const BYTES_WORTH_THREADS: usize = 4 << 20;

pub struct Workers {
    threads: Option<NonZeroUsize>,
    /// Started on first use. It holds `None` on a host without threads.
    pool: OnceLock<Option<ThreadPool>>,
}

impl Workers {
    pub fn new(threads: Option<NonZeroUsize>) -> Self {
        Self { threads, pool: OnceLock::new() }
    }

    /// Applies `work` to `items`, which stand for about `bytes` of input. The results keep the order of the items,
    /// which is why the output of a link does not depend on threads.
    pub fn map<Item: Send, Output: Send>(
        &self,
        bytes: usize,
        items: impl IntoIterator<Item = Item>,
        work: impl Fn(Item) -> Output + Send + Sync,
    ) -> Vec<Output> {
        let Some(pool) = self.pool(bytes) else { return items.into_iter().map(work).collect() };
        let items: Vec<_> = items.into_iter().collect();
        pool.install(|| items.into_par_iter().map(work).collect())
    }

    fn pool(&self, bytes: usize) -> Option<&ThreadPool> {
        if !self.threads.map_or(bytes >= BYTES_WORTH_THREADS, |threads| threads.get() > 1) {
            return None;
        }
        let start = || ThreadPoolBuilder::new().num_threads(self.threads.map_or(0, NonZeroUsize::get)).build().ok();
        self.pool.get_or_init(start).as_ref()
    }
}
