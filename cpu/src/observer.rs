//! Watching a guest run. Both tiers write what happens into two buffers, and the observer reads them in batches.

use std::ops::Range;
use std::ptr::NonNull;

use bytemuck::{Pod, Zeroable};

use crate::memory::RangeCache;

/// How many bytes of records are written before the observer is called. They fit in a host's first-level cache.
const CAPACITY: usize = 16 << 10;
/// The most iterations of `rep` between two looks at whether the buffers are full.
pub(crate) const ITERATIONS_AT_ONCE: u64 = 1024;
/// How many records each buffer has room for: its capacity, and all that a trace and one block can write besides.
const ROOM: usize = 16 << 10;
/// A record's first word has an address, and above that a tag.
const TAG_SHIFT: u32 = 48;

/// Hears of everything that a guest does, in order, and cannot change it. Which tier ran the code does not show.
pub trait Observer {
    /// Takes the next batch. Compiled code calls this, so a panic here aborts the process.
    fn observe(&mut self, events: Events);

    /// A kernel calls this before each run, with the process and thread whose events come next.
    fn switch_to(&mut self, _process: i32, _thread: i32) {}
}

/// What a guest has done lately.
pub struct Events<'a> {
    /// Its loads and stores.
    pub accesses: &'a [MemoryUse],
    /// Its branches, and where runs started and stopped. From one's target to the next, instructions ran in a line.
    pub turns: &'a [Turn],
}

impl Events<'_> {
    /// What [`Turn::accesses_before`] needs to know of this batch.
    pub fn origin(&self) -> u32 {
        self.accesses.as_ptr().addr() as u32
    }
}

/// A load or a store by an instruction.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(8))]
pub struct MemoryUse {
    address: [u8; 6],
    /// One less than the size, up to [`LONGEST_EXACT`]. From there on it counts in steps of 16.
    reach: u8,
    is_store: u8,
}

/// Only instructions that save or restore all registers access more bytes.
const LONGEST_EXACT: u64 = 128;

impl MemoryUse {
    /// The record of an access to address zero. Adding an address gives the record for that one.
    pub(crate) fn at_zero(size: usize, is_store: bool) -> u64 {
        let beyond = (size as u64).saturating_sub(LONGEST_EXACT);
        ((size as u64 - beyond - 1 + beyond.div_ceil(16)) | u64::from(is_store) << 8) << TAG_SHIFT
    }

    /// The addresses.
    #[inline(always)]
    pub fn bytes(&self) -> Range<u64> {
        let size = u64::from(self.reach) + 1;
        self.address()..self.address() + size + 15 * size.saturating_sub(LONGEST_EXACT)
    }

    /// The first of them.
    #[inline(always)]
    pub fn address(&self) -> u64 {
        bytemuck::cast::<_, u64>(*self) % (1 << TAG_SHIFT)
    }

    /// How far the last is from that, or if there are over 128, at least how far. This is quicker.
    #[inline(always)]
    pub fn reach(&self) -> u8 {
        self.reach
    }

    /// One if they were written, and zero if they were read.
    #[inline(always)]
    pub fn stores(&self) -> u8 {
        self.is_store
    }
}

/// A branch that has run, or the start or the end of a run.
#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub struct Turn {
    pub(crate) tagged_end: u64,
    /// The address of the instruction that runs next.
    pub target: u64,
    /// From the start of a run on, each instruction takes one off this. It wraps around.
    pub countdown: u32,
    /// The low half of the host address of the next access's record.
    pub(crate) next_access: u32,
}

/// What a [`Turn`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TurnKind {
    /// A branch instruction.
    Branch(BranchKind),
    /// A run begins at the target.
    Start,
    /// It ends before the target.
    Stop,
}

impl Turn {
    const KINDS: [TurnKind; 8] = {
        use {BranchKind::*, TurnKind::*};
        [
            Branch(Conditional),
            Branch(Jump),
            Branch(IndirectJump),
            Branch(Call),
            Branch(IndirectCall),
            Branch(Return),
            Start,
            Stop,
        ]
    };

    pub(crate) fn tagged(kind: TurnKind, end: u64) -> u64 {
        (Turn::KINDS.iter().take_while(|&&other| other != kind).count() as u64) << TAG_SHIFT | end
    }

    /// What it is.
    #[inline(always)]
    pub fn kind(&self) -> TurnKind {
        Turn::KINDS[(self.tagged_end >> TAG_SHIFT) as usize % Turn::KINDS.len()]
    }

    /// Whether it is a conditional jump.
    #[inline(always)]
    pub fn is_conditional(&self) -> bool {
        self.tagged_end >> TAG_SHIFT == 0
    }

    /// How many accesses of the batch with this [`origin`](Events::origin) came before it, or from its own instruction.
    #[inline(always)]
    pub fn accesses_before(&self, origin: u32) -> usize {
        self.next_access.wrapping_sub(origin) as usize / size_of::<MemoryUse>()
    }

    /// The address after a branch instruction.
    #[inline(always)]
    pub fn end(&self) -> u64 {
        self.tagged_end % (1 << TAG_SHIFT)
    }
}

/// The sorts of branch instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BranchKind {
    /// A jump that depends on the flags or on `rcx`.
    Conditional,
    /// A jump to a fixed address.
    Jump,
    /// A jump to a computed address.
    IndirectJump,
    /// A call of a fixed address.
    Call,
    /// A call of a computed address.
    IndirectCall,
    /// A return.
    Return,
}

/// Compiled code writes to it too, so positions in it are host addresses.
#[repr(C)]
pub(crate) struct Buffer<T> {
    pub next: u64,
    records: Vec<T>,
}

impl<T> Default for Buffer<T> {
    fn default() -> Self {
        Buffer { next: 0, records: Vec::new() }
    }
}

impl<T: Zeroable> Buffer<T> {
    fn clear(&mut self) {
        if self.records.is_empty() {
            self.records = bytemuck::zeroed_vec(ROOM);
        }
        self.next = self.records.as_mut_ptr().expose_provenance() as u64;
    }

    fn length(&self) -> usize {
        (self.next as usize - self.records.as_ptr().addr()) / size_of::<T>()
    }

    /// Adds records, which are still to be filled in.
    #[inline]
    fn append(&mut self, count: usize) -> &mut [T] {
        let length = self.length();
        self.next += (count * size_of::<T>()) as u64;
        &mut self.records[length..length + count]
    }

    fn push(&mut self, record: T) {
        self.append(1)[0] = record;
    }
}

#[derive(Default)]
#[repr(C)]
pub(crate) struct Recorder {
    pub is_on: bool,
    pub accesses: Buffer<MemoryUse>,
    pub turns: Buffer<Turn>,
    /// The buffers are full when their positions add up to this.
    pub limit: u64,
    observer: Option<NonNull<dyn Observer>>,
    /// Where the running instruction's accesses begin.
    mark: u64,
    /// While it is on, the interpreter's own cache stays empty. So each access takes the slow path, which records it,
    /// and the quick path need not ask whether anyone is watching.
    pub ranges: RangeCache,
}

impl Recorder {
    /// # Safety
    ///
    /// Nothing else may use or drop the observer until [`stop`](Self::stop) or the next `start`.
    pub unsafe fn start(&mut self, observer: Option<&mut dyn Observer>) {
        self.is_on = observer.is_some();
        // SAFETY: only the lifetime changes, which the caller answers for.
        self.observer = observer.map(|observer| unsafe { std::mem::transmute(NonNull::from(observer)) });
        if self.is_on {
            self.clear();
        }
    }

    pub fn stop(&mut self) {
        self.drain();
        self.observer = None;
    }

    fn clear(&mut self) {
        self.accesses.clear();
        self.turns.clear();
        self.limit = self.accesses.next + self.turns.next + CAPACITY as u64;
    }

    #[inline]
    pub fn access(&mut self, address: u64, size: usize, is_store: bool) {
        if self.is_on {
            self.accesses.push(bytemuck::cast(MemoryUse::at_zero(size, is_store) + address % (1 << TAG_SHIFT)));
        }
    }

    /// The same for `count` elements in a row, each written to `destination` and perhaps first read from `source`.
    pub fn copy(&mut self, source: Option<u64>, destination: u64, size: usize, count: usize) {
        let [read, written] = [(source.unwrap_or(0), false), (destination, true)]
            .map(|(address, is_store)| MemoryUse::at_zero(size, is_store) + address);
        let records = bytemuck::cast_slice_mut::<_, u64>(self.accesses.append(count << u8::from(source.is_some())));
        let offsets = (0..).map(|index: u64| index * size as u64);
        match source {
            Some(_) => records
                .as_chunks_mut()
                .0
                .iter_mut()
                .zip(offsets)
                .for_each(|(pair, at)| *pair = [read + at, written + at]),
            None => records.iter_mut().zip(offsets).for_each(|(record, at)| *record = written + at),
        }
    }

    pub fn turn(&mut self, kind: TurnKind, end: u64, target: u64, budget: i64) {
        let next_access = self.accesses.next as u32;
        self.turns.push(Turn { tagged_end: Turn::tagged(kind, end), target, countdown: budget as u32, next_access });
    }

    /// Must come between two instructions.
    #[inline]
    pub fn drain_if_full(&mut self) {
        if self.is_on && self.accesses.next + self.turns.next >= self.limit {
            self.drain();
        }
    }

    pub fn begin_instruction(&mut self) {
        self.mark = self.accesses.next;
    }

    /// An instruction that did not complete has done nothing.
    pub fn cancel_instruction(&mut self) {
        if self.is_on {
            self.accesses.next = self.mark;
        }
    }

    fn drain(&mut self) {
        let Some(mut observer) = self.observer else { return };
        let accesses = &self.accesses.records[..self.accesses.length()];
        // SAFETY: whoever called `start` has lent us the observer.
        unsafe { observer.as_mut() }.observe(Events { accesses, turns: &self.turns.records[..self.turns.length()] });
        self.clear();
    }
}
