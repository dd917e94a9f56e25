//! Watching a guest run. Both tiers write what happens into two buffers, and the observer reads them in batches.

use bytemuck::Zeroable;

use crate::memory::RangeCache;

/// How many of each record are written before the observer is called. Both buffers fit in a host's cache.
const CAPACITY: usize = 1 << 14;
/// The most accesses that a compiled instruction may make.
pub(crate) const ACCESSES_PER_INSTRUCTION: usize = 4;
/// The most iterations of `rep` between two looks at whether a buffer is full.
pub(crate) const ITERATIONS_AT_ONCE: u64 = 4096;
/// Room beyond the capacity, for all that a region and one such run of iterations can write.
const MARGIN: usize = 20_000;
/// A record's first word has an address, and above that a tag.
pub(crate) const TAG_SHIFT: u32 = 48;

/// Hears of everything that a guest does, in order, and cannot change it. Which tier ran the code does not show.
pub trait Observer {
    /// Takes the next batch.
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
    /// How many of the accesses came before `turn`, or from its own instruction.
    #[inline(always)]
    pub fn accesses_until(&self, turn: &Turn) -> usize {
        turn.next_access.wrapping_sub(self.accesses.as_ptr().addr() as u32) as usize / size_of::<MemoryUse>()
    }
}

/// A load or a store by an instruction.
#[derive(Clone, Copy, Zeroable)]
#[repr(transparent)]
pub struct MemoryUse(u64);

impl MemoryUse {
    pub(crate) fn tag(size: usize, is_store: bool) -> u64 {
        2 * size as u64 + u64::from(is_store)
    }

    /// The addresses.
    #[inline(always)]
    pub fn bytes(self) -> std::ops::Range<u64> {
        let address = self.0 % (1 << TAG_SHIFT);
        address..address + (self.0 >> TAG_SHIFT) / 2
    }

    /// Whether they were written.
    #[inline(always)]
    pub fn is_store(self) -> bool {
        (self.0 >> TAG_SHIFT) % 2 == 1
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
    pub limit: u64,
    records: Vec<T>,
}

impl<T> Default for Buffer<T> {
    fn default() -> Self {
        Buffer { next: 0, limit: 0, records: Vec::new() }
    }
}

impl<T: Zeroable> Buffer<T> {
    fn clear(&mut self) {
        if self.records.is_empty() {
            self.records = bytemuck::zeroed_vec(CAPACITY + MARGIN);
        }
        self.next = self.records.as_mut_ptr().expose_provenance() as u64;
        self.limit = self.next + (CAPACITY * size_of::<T>()) as u64;
    }

    fn length(&self) -> usize {
        (self.next as usize - self.records.as_ptr().addr()) / size_of::<T>()
    }

    fn push(&mut self, record: T) {
        let length = self.length();
        self.records[length] = record;
        self.next += size_of::<T>() as u64;
    }
}

#[derive(Default)]
#[repr(C)]
pub(crate) struct Recorder {
    pub is_on: bool,
    pub accesses: Buffer<MemoryUse>,
    pub turns: Buffer<Turn>,
    /// Where the running instruction's accesses begin.
    mark: u64,
    /// While it is on, the interpreter's own cache stays empty. So each access takes the slow path, which records it,
    /// and the quick path need not ask whether anyone is watching.
    pub ranges: RangeCache,
}

impl Recorder {
    pub fn clear(&mut self) {
        self.accesses.clear();
        self.turns.clear();
    }

    pub fn access(&mut self, address: u64, size: usize, is_store: bool) {
        if self.is_on {
            self.accesses.push(MemoryUse(MemoryUse::tag(size, is_store) << TAG_SHIFT | address));
        }
    }

    pub fn turn(&mut self, kind: TurnKind, end: u64, target: u64, budget: i64) {
        let next_access = self.accesses.next as u32;
        self.turns.push(Turn { tagged_end: Turn::tagged(kind, end), target, countdown: budget as u32, next_access });
    }

    pub fn is_full(&self) -> bool {
        self.accesses.next >= self.accesses.limit || self.turns.next >= self.turns.limit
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

    pub fn drain(&mut self, observer: &mut dyn Observer) {
        let accesses = &self.accesses.records[..self.accesses.length()];
        observer.observe(Events { accesses, turns: &self.turns.records[..self.turns.length()] });
        self.clear();
    }
}
