//! The calls that a thread is in the middle of. Optimised code has more of them than it has frames.

use std::ops::Range;
use std::rc::Rc;

use mini64_cpu::{Register, Registers};
use rustc_hash::FxHashMap;

use super::unwind::Frame;
use crate::program::Site;
use crate::text::{Line, counted};
use crate::{Scene, code};

/// Damaged signal frames can lead round in a circle. An overflowed stack of 8 MiB has fewer frames than this.
const MOST_FRAMES: usize = 1 << 21;
const LONGEST_TAIL_CHAIN: usize = 4;
const LONGEST_CYCLE: usize = 12;

/// A thread's unfinished calls.
pub struct Backtrace {
    /// Innermost first.
    pub(crate) calls: Vec<Call>,
    pub(crate) vectors: [[u128; 2]; 16],
    pub(crate) thread_pointer: u64,
}

#[derive(Clone)]
pub struct Call {
    /// Inlined calls share it with the function that they are in.
    pub frame: Rc<Frame>,
    sites: Rc<[Site]>,
    inlining: usize,
    /// Whether the function jumped to its callee, which took over its frame.
    pub is_tail_call: bool,
    /// The name that its caller asked a shared object for. The code that answers may have none, or a private one.
    requested: Option<Rc<str>>,
}

impl Call {
    pub fn site(&self) -> &Site {
        &self.sites[self.inlining]
    }

    /// The function that the frame belongs to.
    pub fn real_site(&self) -> &Site {
        &self.sites[self.sites.len() - 1]
    }

    pub fn has_frame(&self) -> bool {
        !self.is_tail_call && !self.site().is_inlined
    }

    pub fn function(&self) -> &str {
        if self.frame.layout.is_signal {
            "<signal handler called>"
        } else {
            self.requested.as_ref().unwrap_or(&self.site().function)
        }
    }

    /// Such as `#1 func1 at frames.c:12`.
    pub fn title(&self, number: usize) -> Line {
        super::draw::title(number, self.function(), &self.site().line, self.site().is_inlined, self.is_tail_call)
    }
}

/// A stretch of a backtrace.
pub enum Stretch {
    Call(usize),
    /// Calls that are left out. If they repeat the ones just before them, how many those are.
    Folded(Range<usize>, Option<usize>),
}

impl Scene<'_> {
    /// What the thread with these registers is in the middle of.
    pub fn backtrace(&self, registers: &Registers) -> Backtrace {
        self.backtrace_of(self.frames(registers).take(MOST_FRAMES), registers)
    }

    pub(crate) fn backtrace_of(&self, frames: impl Iterator<Item = Frame>, registers: &Registers) -> Backtrace {
        let (mut calls, mut chains) = (Vec::<Call>::new(), FxHashMap::default());
        for frame in frames {
            let callee = calls.last().map(|callee| callee.frame.clone()).filter(|_| !frame.is_interrupted);
            if let Some(callee) = calls.last_mut().filter(|callee| callee.site().is_library && !frame.is_interrupted) {
                callee.requested = self.requested_function(frame.rip);
            }
            let mut add = |frame: Frame, is_tail_call| {
                let (sites, frame) = (self.program.sites(frame.address()), Rc::new(frame));
                calls.extend((0..sites.len()).map(|inlining| Call {
                    frame: frame.clone(),
                    sites: sites.clone(),
                    inlining,
                    is_tail_call,
                    requested: None,
                }));
            };
            if let Some(callee) = callee {
                let key = (frame.rip, callee.address());
                let jumps: &Vec<u64> =
                    chains.entry(key).or_insert_with(|| self.tail_calls(key.0, key.1).unwrap_or_default());
                jumps.iter().for_each(|&jump| add(callee.replaced(jump), true));
            }
            add(frame, false);
        }
        Backtrace { calls, vectors: registers.vector, thread_pointer: registers[Register::FsBase] }
    }

    fn requested_function(&self, return_address: u64) -> Option<Rc<str>> {
        let called = code::target(&code::call_before(self.memory, return_address)?)?;
        self.program.symbol_at(called)?.1.stub_for().map(Rc::from)
    }

    /// If the call before `return_address` names another function than the one at `address`, that one must have jumped.
    /// Gives the address after each such jump, the latest first, if there is only one way.
    fn tail_calls(&self, return_address: u64, address: u64) -> Option<Vec<u64>> {
        let called = code::target(&code::call_before(self.memory, return_address)?)?;
        let mut ways = Vec::new();
        self.find_jumps(called, address, &mut Vec::new(), &mut ways);
        ways.pop().filter(|_| ways.is_empty())
    }

    fn find_jumps(&self, from: u64, goal: u64, way: &mut Vec<u64>, ways: &mut Vec<Vec<u64>>) {
        let Some(function) = self.program.function_range(from).filter(|function| function.start == from) else {
            return;
        };
        let name = |address| self.program.sites(address).last().map(|site| (site.function.clone(), site.is_library));
        // A function's cold part lies elsewhere, under the same name.
        if function.contains(&goal) || name(from) == name(goal) {
            return ways.push(way.iter().rev().copied().collect());
        }
        if way.len() == LONGEST_TAIL_CHAIN || ways.len() > 1 || name(from).is_none_or(|(_, is_library)| is_library) {
            return;
        }
        for jump in code::decode_range(self.memory, function.clone()).iter().filter(|jump| !code::is_call(jump)) {
            let Some(target) = code::target(jump).filter(|target| !function.contains(target)) else { continue };
            let has_no_frame = self.layout(jump.ip()).is_some_and(|layout| layout.is_bare());
            if has_no_frame && !way.contains(&jump.next_ip()) && name(target) != name(from) {
                way.push(jump.next_ip());
                self.find_jumps(target, goal, way, ways);
                way.pop();
            }
        }
    }
}

impl Backtrace {
    /// The innermost call in the user's own code.
    pub(crate) fn first_users_call(&self) -> Option<usize> {
        self.calls.iter().position(|call| !call.site().is_library && &*call.site().function != "??")
    }

    /// Folds cycles of recursion that repeat more than `repeats` times, and then the middle, to leave at most `most` calls.
    pub(crate) fn fold(&self, repeats: usize, most: usize) -> Vec<Stretch> {
        let same =
            |a: usize, b: usize| self.calls.get(b).is_some_and(|call| call.function() == self.calls[a].function());
        let (mut stretches, mut next) = (Vec::new(), 0);
        while next < self.calls.len() {
            let run = |period: usize| (next..).take_while(|&index| same(index, index + period)).count() / period;
            match (1..=LONGEST_CYCLE).map(|period| (period, run(period))).find(|&(_, cycles)| cycles > repeats) {
                Some((period, cycles)) => {
                    stretches.extend((next..next + period).map(Stretch::Call));
                    stretches.push(Stretch::Folded(next + period..next + cycles * period, Some(period)));
                    next += cycles * period;
                }
                None => {
                    stretches.push(Stretch::Call(next));
                    next += 1;
                }
            }
        }
        if stretches.len() > most {
            let start = |stretch: &Stretch| match stretch {
                Stretch::Call(index) => *index,
                Stretch::Folded(range, _) => range.start,
            };
            let middle = most * 2 / 3..stretches.len() - most / 3;
            let folded = Stretch::Folded(start(&stretches[middle.start])..start(&stretches[middle.end]), None);
            stretches.splice(middle, [folded]);
        }
        stretches
    }

    /// Such as "... 998 more frames of count, 48 bytes each".
    pub(crate) fn describe_fold(&self, range: &Range<usize>, period: Option<usize>) -> String {
        let frames = counted(range.len() as u64, "more frame");
        let Some(period) = period else { return format!("... {frames}") };
        let names = Vec::from_iter(self.calls[range.start..][..period].iter().map(Call::function)).join(", ");
        let bytes = self.calls[range.end].frame.rsp().wrapping_sub(self.calls[range.start].frame.rsp())
            / (range.len() / period) as u64;
        format!("... {frames} of {names}, {} {}", counted(bytes, "byte"), if period == 1 { "each" } else { "a round" })
    }

    /// How many calls there are, without the start-up code that called the user's outermost function.
    pub(crate) fn users_depth(&self) -> usize {
        self.calls.iter().rposition(|call| !call.site().is_library).map_or(self.calls.len(), |last| last + 1)
    }
}
