//! Futexes: queues of threads that wait on a word of memory. C libraries build every kind of lock from them.
//!
//! Only one thread runs at a time, so everything here is atomic without any effort. A word in a shared file may also
//! be used by programs on the host: wake-ups are passed on to them, and their changes are looked for from time to time.

use mini64_cpu::{PAGE_SIZE, SharedMemory};

use crate::Errno;
use crate::errno::{Result, require};
use crate::kernel::Kernel;
use crate::memory::Memory;
use crate::process::Thread;
use crate::table::Id;
use crate::wait::{Channel, Outcome, Wait};

// A word that stands for a robust or priority-inheriting lock holds its owner's id and these two flags.
const HAS_WAITERS: u32 = 1 << 31;
const OWNER_DIED: u32 = 1 << 30;
const OWNER: u32 = OWNER_DIED - 1;

pub(crate) const ANY_BITS: u32 = u32::MAX;

/// Ends the walk of a robust list that goes round in a circle.
const LONGEST_ROBUST_LIST: usize = 2048;

#[derive(Clone, Copy)]
struct Waiter {
    thread: Id<Thread>,
    memory: Id<Memory>,
    address: u64,
    /// Only a wake that has one of these bits is for it.
    bits: u32,
    /// What the word held when the wait began, if programs on the host can change it.
    public_value: Option<u32>,
}

/// All waiters, longest-waiting first.
#[derive(Clone, Default)]
pub(crate) struct Futexes(Vec<Waiter>);

impl Futexes {
    pub fn forget(&mut self, thread: Id<Thread>) {
        self.0.retain(|waiter| waiter.thread != thread);
    }
}

impl Kernel {
    pub fn load_futex(&self, address: u64) -> Result<u32> {
        require(address.is_multiple_of(4), Errno::EINVAL)?;
        self.load_bytes(address).map(u32::from_le_bytes)
    }

    /// The shared memory that holds a word, and where.
    fn shared_place(&self, memory: Id<Memory>, address: u64) -> Option<(SharedMemory, u64)> {
        let region = self.memories[memory].space.region_at(address)?;
        Some((region.shared_memory()?, region.offset? + (address - region.start)))
    }

    fn public_place(&self, address: u64) -> Option<(SharedMemory, u64)> {
        let place = self.shared_place(self.process().memory, address);
        place.filter(|(memory, _)| memory.file().is_some_and(|file| file.is_public()))
    }

    pub fn has_public_futex_waiter(&self) -> bool {
        self.futexes.0.iter().any(|waiter| waiter.public_value.is_some())
    }

    /// Wakes the waiters whose words have changed, as whoever changed them would. Returns whether there were any.
    pub fn wake_changed_public_futexes(&mut self) -> bool {
        let has_changed = |waiter: &Waiter| {
            let Some(value) = waiter.public_value else { return false };
            let mut word = [0; 4];
            self.memories[waiter.memory].space.load(waiter.address, &mut word).is_err() || word != value.to_le_bytes()
        };
        let woken =
            Vec::from_iter(self.futexes.0.iter().filter(|waiter| has_changed(waiter)).map(|waiter| waiter.thread));
        for &thread in &woken {
            self.wake_waiter(thread);
        }
        !woken.is_empty()
    }

    fn wake_waiter(&mut self, thread: Id<Thread>) {
        self.futexes.forget(thread);
        let tid = self.threads[thread].tid;
        self.wake_if(|other| other.tid == tid);
    }

    /// Whether `waiter` waits on the word that the current process has at `address`, perhaps in shared memory.
    fn waits_at(&self, waiter: &Waiter, address: u64) -> bool {
        let own = self.process().memory;
        (waiter.memory, waiter.address) == (own, address)
            || waiter.address % PAGE_SIZE == address % PAGE_SIZE
                && self.shared_place(own, address).is_some_and(|(memory, offset)| {
                    self.shared_place(waiter.memory, waiter.address)
                        .is_some_and(|other| other.0.is_same(&memory) && other.1 == offset)
                })
    }

    /// The positions of the first `count` waiters at `address`.
    fn waiters_at(&self, address: u64, bits: u32, count: usize) -> Vec<usize> {
        let waiters = self.futexes.0.iter().enumerate();
        let found = waiters.filter(|(_, waiter)| waiter.bits & bits != 0 && self.waits_at(waiter, address));
        found.map(|(index, _)| index).take(count).collect()
    }

    /// Joins the queue on the first try. Whoever wakes a waiter takes it out again.
    fn wait_in_queue(&mut self, address: u64, bits: u32, expected: Option<u32>, deadline: Option<u64>) -> Outcome {
        if self.thread().call.progress == 0 {
            self.thread_mut().call.progress = 1;
            let public_value = expected.filter(|_| self.public_place(address).is_some());
            let memory = self.process().memory;
            self.futexes.0.push(Waiter { thread: self.current, memory, address, bits, public_value });
        }
        let Some(waiter) = self.futexes.0.iter().rfind(|waiter| waiter.thread == self.current) else { return Ok(0) };
        require(!self.is_past(deadline), Errno::ETIMEDOUT)?;
        Err(self.block(Wait {
            until: deadline,
            restarts: deadline.is_none(),
            ..Wait::on(Channel::Futex(waiter.address))
        }))
    }

    /// Sleeps if the word still holds what the caller `expected`.
    pub fn futex_wait(&mut self, address: u64, expected: u32, bits: u32, deadline: Option<u64>) -> Outcome {
        require(self.thread().call.progress != 0 || self.load_futex(address)? == expected, Errno::EAGAIN)?;
        self.wait_in_queue(address, bits, Some(expected), deadline)
    }

    /// Wakes up to `count` waiters, and returns how many there were.
    pub fn futex_wake(&mut self, address: u64, bits: u32, count: usize) -> u64 {
        let chosen = self.waiters_at(address, bits, count);
        for thread in Vec::from_iter(chosen.iter().map(|&index| self.futexes.0[index].thread)) {
            self.wake_waiter(thread);
        }
        if let Some((memory, offset)) = self.public_place(address).filter(|_| chosen.len() < count) {
            let rest = u32::try_from(count - chosen.len()).unwrap_or(u32::MAX);
            memory.file().into_iter().for_each(|file| file.wake(offset, rest));
        }
        chosen.len() as u64
    }

    /// Moves up to `count` waiters to another word's queue, and returns how many there were.
    pub fn futex_requeue(&mut self, from: u64, to: u64, count: usize) -> u64 {
        let (chosen, memory) = (self.waiters_at(from, ANY_BITS, count), self.process().memory);
        for &index in &chosen {
            self.futexes.0[index] = Waiter { memory, address: to, public_value: None, ..self.futexes.0[index] };
        }
        chosen.len() as u64
    }

    /// Takes a priority-inheriting lock. Its owner hands it straight to the first waiter.
    pub fn futex_lock(&mut self, address: u64, may_wait: bool, deadline: Option<u64>) -> Outcome {
        let (word, tid) = (self.load_futex(address)?, self.thread().tid as u32);
        if self.thread().call.progress == 0 {
            if word & OWNER == 0 {
                return Ok(self.store_bytes(address, &(word | tid).to_le_bytes()).and(Ok(0))?);
            }
            require(word & OWNER != tid, Errno::EDEADLK)?;
            require(may_wait, Errno::EAGAIN)?;
            self.find_thread((word & OWNER) as i32)?;
            self.store_bytes(address, &(word | HAS_WAITERS).to_le_bytes())?;
        }
        self.wait_in_queue(address, ANY_BITS, None, deadline)
    }

    pub fn futex_unlock(&mut self, address: u64) -> Result<()> {
        require(self.load_futex(address)? & OWNER == self.thread().tid as u32, Errno::EPERM)?;
        self.hand_over(address, 0)
    }

    fn hand_over(&mut self, address: u64, flags: u32) -> Result<()> {
        let next = self.waiters_at(address, ANY_BITS, 1).first().map(|&index| self.futexes.0[index].thread);
        let owner = next.map_or(0, |thread| self.threads[thread].tid as u32 | HAS_WAITERS);
        self.store_bytes(address, &(owner | flags).to_le_bytes())?;
        self.futex_wake(address, ANY_BITS, 1);
        Ok(())
    }

    /// Marks the robust locks of an ending `thread` of the current process, so that their next owners will know.
    pub fn release_futexes(&mut self, thread: Id<Thread>) {
        let (head, tid) = (std::mem::take(&mut self.threads[thread].robust_list), self.threads[thread].tid as u32);
        let Ok(Some([first, distance, changing])) = self.load_optional(head) else { return };
        // The lowest bit of a link says that its lock inherits priority.
        let next = |&link: &u64| self.load_words(link & !1).ok().map(|[next]| next);
        let links = std::iter::successors(Some(first), next).take(LONGEST_ROBUST_LIST);
        let held: Vec<u64> = links.take_while(|&link| link & !1 != head).chain([changing]).collect();
        for link in held {
            let address = (link & !1).wrapping_add(distance);
            let Some(word) = self.load_futex(address).ok().filter(|word| word & OWNER == tid) else { continue };
            // The list is the guest's, so a lock in read-only memory is its own problem.
            if link & 1 != 0 {
                let _ = self.hand_over(address, OWNER_DIED);
            } else if self.store_bytes(address, &(word & HAS_WAITERS | OWNER_DIED).to_le_bytes()).is_ok() {
                self.futex_wake(address, ANY_BITS, 1);
            }
        }
    }

    /// Tells whoever is joining the current thread that it has ended.
    pub fn clear_thread_id(&mut self) {
        let address = std::mem::take(&mut self.thread_mut().id_to_clear);
        if self.store_bytes(address, &[0; 4]).is_ok() {
            self.futex_wake(address, ANY_BITS, 1);
        }
    }
}
