//! Watching a guest run. Both tiers write what happens into a buffer, and the observer reads that in batches.

use crate::memory::RangeCache;

/// How many words are written before the observer is called.
const CAPACITY: usize = 1 << 18;
/// The most words that a compiled instruction may write.
pub(crate) const WORDS_PER_INSTRUCTION: usize = 8;
/// The most iterations of `rep` between two looks at whether the buffer is full.
pub(crate) const ITERATIONS_AT_ONCE: u64 = 4096;
/// Room beyond the capacity, for all that a region and one such run of iterations can write.
const MARGIN: usize = 1 << 15;

/// The first word of an event has an address, and above that a tag.
pub(crate) const TAG_SHIFT: u32 = 48;
/// An access's tag is twice its size, plus one for a store. Tags from here on have an address and a budget after them.
const FIRST_BRANCH_TAG: u16 = 0x8000;
const START_TAG: u16 = FIRST_BRANCH_TAG + 6;
const STOP_TAG: u16 = START_TAG + 1;

/// Hears of everything that a guest does, in order, and cannot change it. Which tier ran the code does not show.
pub trait Observer {
    /// Takes the next events.
    fn observe(&mut self, events: Events);

    /// A kernel calls this before each run, with the process and thread whose events come next.
    fn switch_to(&mut self, _process: i32, _thread: i32) {}
}

/// Something that a guest did. From a start or a branch's target, instructions run in a line to a branch or a stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Event {
    /// A run begins with the instruction at `address`.
    Start { address: u64 },
    /// An instruction loaded or stored `size` bytes at `address`.
    Access { address: u64, size: u64, is_store: bool },
    /// A branch instruction has run.
    Branch(Branch),
    /// The run ends before the instruction at `address`, with the clock at `clock`.
    Stop { address: u64, clock: u64 },
}

/// A branch instruction that has run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    /// What sort of instruction it was.
    pub kind: BranchKind,
    /// The address after it.
    pub end: u64,
    /// The address of the instruction that runs next.
    pub target: u64,
    /// The clock after it, to which each instruction adds one.
    pub clock: u64,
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

/// A batch of events.
pub struct Events<'a> {
    words: &'a [u64],
    final_clock: u64,
}

impl Iterator for Events<'_> {
    type Item = Event;

    #[inline(always)]
    fn next(&mut self) -> Option<Event> {
        use BranchKind::*;
        let first = *self.words.split_off_first()?;
        let (tag, address) = ((first >> TAG_SHIFT) as u16, first % (1 << TAG_SHIFT));
        if tag < FIRST_BRANCH_TAG {
            return Some(Event::Access { address, size: u64::from(tag / 2), is_store: tag % 2 == 1 });
        }
        let (&[target, budget], rest) = self.words.split_first_chunk()?;
        let clock = self.final_clock.wrapping_sub(budget);
        self.words = rest;
        Some(
            match [Conditional, Jump, IndirectJump, Call, IndirectCall, Return].get(usize::from(tag - FIRST_BRANCH_TAG))
            {
                Some(&kind) => Event::Branch(Branch { kind, end: address, target, clock }),
                None if tag == START_TAG => Event::Start { address: target },
                None => Event::Stop { address: target, clock },
            },
        )
    }
}

pub(crate) fn access_tag(size: usize, is_store: bool) -> u16 {
    2 * size as u16 + u16::from(is_store)
}

pub(crate) fn branch_word(kind: BranchKind, end: u64) -> u64 {
    u64::from(FIRST_BRANCH_TAG + kind as u16) << TAG_SHIFT | end
}

/// The buffer. Compiled code writes to it too, so positions in it are host addresses.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Recorder {
    pub is_on: bool,
    pub next: u64,
    pub limit: u64,
    /// Where the running instruction's events begin.
    mark: u64,
    words: Vec<u64>,
    /// While it is on, the interpreter's own cache stays empty. So each access takes the slow path, which records it,
    /// and the quick path need not ask whether anyone is watching.
    pub ranges: RangeCache,
}

impl Recorder {
    pub fn start(&mut self, address: u64) {
        if self.words.is_empty() {
            self.words = vec![0; CAPACITY + MARGIN];
            self.next = self.words.as_mut_ptr().expose_provenance() as u64;
            self.limit = self.next + 8 * CAPACITY as u64;
        }
        self.push(&[u64::from(START_TAG) << TAG_SHIFT, address, 0]);
    }

    pub fn stop(&mut self, address: u64, budget: i64) {
        self.push(&[u64::from(STOP_TAG) << TAG_SHIFT, address, budget as u64]);
    }

    pub fn access(&mut self, address: u64, size: usize, is_store: bool) {
        if self.is_on {
            self.push(&[u64::from(access_tag(size, is_store)) << TAG_SHIFT | address]);
        }
    }

    pub fn branch(&mut self, kind: BranchKind, end: u64, target: u64, budget: i64) {
        self.push(&[branch_word(kind, end), target, budget as u64]);
    }

    #[inline(always)]
    fn push(&mut self, words: &[u64]) {
        let length = self.length();
        self.words[length..length + words.len()].copy_from_slice(words);
        self.next += 8 * words.len() as u64;
    }

    fn length(&self) -> usize {
        (self.next as usize - self.words.as_ptr().addr()) / 8
    }

    pub fn is_full(&self) -> bool {
        self.next >= self.limit
    }

    pub fn begin_instruction(&mut self) {
        self.mark = self.next;
    }

    /// An instruction that did not complete has done nothing.
    pub fn cancel_instruction(&mut self) {
        if self.is_on {
            self.next = self.mark;
        }
    }

    /// Hands over the events. `final_clock` is what the clock will read when the budget is spent.
    pub fn drain(&mut self, observer: &mut dyn Observer, final_clock: u64) {
        let length = self.length();
        observer.observe(Events { words: &self.words[..length], final_clock });
        self.next -= 8 * length as u64;
    }
}
