//! Shares the inside of a pass among threads, when there is enough work to pay for starting them.
//!
//! Results always keep the order of the work, which is why the output of a link does not depend on threads.

use std::mem::MaybeUninit;
use std::num::NonZeroUsize;
use std::sync::Mutex;

use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

/// Each thread needs this much input to earn its keep.
const BYTES_FOR_A_THREAD: usize = 1 << 20;

pub struct Workers {
    count: usize,
}

impl Workers {
    /// Runs `link`, which has `bytes` of input. On a host without threads it all runs on the caller's.
    /// If it `enlists` the caller's thread, which saves starting one, that thread can never join another pool.
    pub fn run<T: Send>(
        threads: Option<NonZeroUsize>,
        bytes: usize,
        enlists: bool,
        link: impl FnOnce(&Self) -> T + Send,
    ) -> T {
        let count = match (threads, bytes / BYTES_FOR_A_THREAD) {
            (Some(threads), _) => threads.get(),
            (None, 0 | 1) => 1,
            (None, useful) => std::thread::available_parallelism().map_or(1, NonZeroUsize::get).min(useful),
        };
        let builder = ThreadPoolBuilder::new().num_threads(count);
        match (count > 1).then(|| if enlists { builder.use_current_thread() } else { builder }.build()) {
            Some(Ok(pool)) => pool.install(|| link(&Self { count })),
            _ => link(&Self { count: 1 }),
        }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Applies `work` to each item.
    pub fn map<Item: Send, Output: Send>(
        &self,
        items: impl IntoIterator<Item = Item>,
        work: impl Fn(Item) -> Output + Send + Sync,
    ) -> Vec<Output> {
        if self.count == 1 {
            return items.into_iter().map(work).collect();
        }
        let items: Vec<_> = items.into_iter().collect();
        // Items differ a lot in size, so an idle thread must be able to take over a small share.
        let share = items.len().div_ceil(self.count * 32).max(1);
        items.into_par_iter().with_max_len(share).map(work).collect()
    }

    /// The list of `work(0)`, `work(1)` and so on, for work so light that it is handed out in thousands.
    pub fn tabulate<Output: Send>(&self, count: usize, work: impl Fn(usize) -> Output + Send + Sync) -> Vec<Output> {
        if self.count == 1 {
            return (0..count).map(work).collect();
        }
        (0..count).into_par_iter().with_min_len(2048).map(work).collect()
    }

    /// Like `map`, but the items are started in order, and each thread has some `Scratch` to use again and again.
    pub fn map_in_order<Item: Sync, Scratch: Default, Output: Send>(
        &self,
        items: &[Item],
        work: impl Fn(&Item, &mut Scratch) -> Output + Send + Sync,
    ) -> Vec<Output> {
        let queue = Mutex::new(items.iter().enumerate());
        let next = || queue.lock().ok()?.next();
        let lists = self.map(0..self.count.min(items.len()), |_| {
            let mut scratch = Scratch::default();
            std::iter::from_fn(next).map(|(index, item)| (index, work(item, &mut scratch))).collect::<Vec<_>>()
        });
        let mut outputs: Vec<_> = lists.into_iter().flatten().collect();
        outputs.sort_unstable_by_key(|&(index, _)| index);
        outputs.into_iter().map(|(_, output)| output).collect()
    }

    /// Extends `list` by one part for each item, of the given length. `fill` writes its part in place, so that a long
    /// list is neither cleared first nor copied afterwards. A part that `fill` leaves short ends in default values.
    pub fn extend<Item: Send, Value: Copy + Default + Send, Output: Send>(
        &self,
        list: &mut Vec<Value>,
        parts: Vec<(Item, usize)>,
        fill: impl Fn(Item, &mut Part<Value>) -> Output + Send + Sync,
    ) -> Vec<Output> {
        let added = parts.iter().map(|(_, length)| length).sum();
        list.reserve(added);
        let mut rest = list.spare_capacity_mut();
        let mut cut = |length| rest.split_off_mut(..length).expect("there is room for every part");
        let outputs = self.map(parts.into_iter().map(|(item, length)| (item, cut(length))), |(item, room)| {
            let mut part = Part { room, length: 0 };
            let output = fill(item, &mut part);
            part.room[part.length..].fill(MaybeUninit::new(Value::default()));
            output
        });
        // SAFETY: the parts cover the `added` places after the old end, and each was written to its end just above.
        unsafe { list.set_len(list.len() + added) };
        outputs
    }

    /// Does two independent things at once.
    pub fn join<A: Send, B: Send>(&self, a: impl FnOnce() -> A + Send, b: impl FnOnce() -> B + Send) -> (A, B) {
        if self.count == 1 { (a(), b()) } else { rayon::join(a, b) }
    }

    /// Does `work`, while any spare threads run `help`. The result must not depend on whether they do.
    pub fn with_help<T: Send>(&self, help: impl Fn() + Sync, work: impl FnOnce() -> T + Send) -> T {
        const MAX_HELPERS: usize = 3;
        if self.count == 1 {
            return work();
        }
        rayon::in_place_scope(|scope| {
            (0..MAX_HELPERS.min(self.count - 1)).for_each(|_| scope.spawn(|_| help()));
            work()
        })
    }
}

/// A stretch of a list that is being filled from its start.
pub struct Part<'a, Value> {
    room: &'a mut [MaybeUninit<Value>],
    length: usize,
}

impl<Value> Part<'_, Value> {
    #[inline]
    pub fn push(&mut self, value: Value) {
        self.room[self.length].write(value);
        self.length += 1;
    }

    pub fn filled(&mut self) -> &mut [Value] {
        // SAFETY: `length` counts the places that `push` has written.
        unsafe { self.room[..self.length].assume_init_mut() }
    }
}
