//! Finds the live heap blocks, by listening to the allocator's callers. That works for any
//! allocator, whatever it keeps in memory.

use std::ops::Range;

use mini64_cpu::{Register, Registers};
use mini64_kernel::{Event, Traps};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::history::{Halt, History};
use crate::text::size;
use crate::{Error, Program, Scene, Session, SourceLine};

/// Each call takes some microseconds to follow.
const MOST_CALLS: u64 = 1_000_000;
/// How far up the stack the user's code is looked for.
const MOST_FRAMES: usize = 32;

/// Memory that `malloc` or one of its relatives has given out, and that has not been freed.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Block {
    /// What the allocator returned.
    pub address: u64,
    /// What it was asked for.
    pub size: u64,
    /// The innermost of the user's functions that was running, if any was.
    pub function: Option<String>,
    /// Where in it.
    #[serde(flatten)]
    pub source: Option<SourceLine>,
    /// What that function called, such as `calloc`, `strdup` or `printf`.
    pub through: String,
}

impl Block {
    pub(crate) fn describe(&self) -> String {
        format!("heap block of {}", size(self.size))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Operation {
    /// With the number of the argument that gives the size.
    Allocate(usize),
    AllocateArray,
    AllocateThroughPointer,
    Resize,
    Free,
}

const ALLOCATOR: [(&str, Operation); 8] = [
    ("malloc", Operation::Allocate(0)),
    ("valloc", Operation::Allocate(0)),
    ("aligned_alloc", Operation::Allocate(1)),
    ("memalign", Operation::Allocate(1)),
    ("calloc", Operation::AllocateArray),
    ("posix_memalign", Operation::AllocateThroughPointer),
    ("realloc", Operation::Resize),
    ("free", Operation::Free),
];

/// A call that has not returned yet.
struct Pending {
    operation: Operation,
    first_argument: u64,
    return_address: u64,
    rsp: u64,
    block: Block,
}

/// Every block that the run has had so far.
#[derive(Default)]
pub struct HeapLog {
    entries: FxHashMap<u64, Operation>,
    traps: Traps,
    /// By thread. Whatever the allocator calls meanwhile is its own business.
    pending: FxHashMap<i32, Pending>,
    /// With the moments at which each was there.
    blocks: Vec<(Range<u64>, Block)>,
    /// The indices of those that have not been freed, by address.
    live: FxHashMap<u64, usize>,
    calls: u64,
    /// The moment that it reaches to.
    end: u64,
}

impl Session {
    /// The live heap blocks, by address.
    pub fn heap_blocks(&mut self) -> Result<Vec<Block>, Error> {
        let mut entries = FxHashMap::default();
        for module in self.scene().program.modules() {
            for symbol in module.file.symbols().iter().filter(|symbol| symbol.is_code) {
                let known = ALLOCATOR.iter().find(|(name, _)| **name == *symbol.raw_name);
                entries.extend(known.map(|(_, operation)| (module.loaded(symbol.range.start), *operation)));
            }
        }
        if entries.is_empty() {
            return Err(Error::Unknown("the program has no symbol for malloc".into()));
        }
        if self.heap.entries != entries {
            let traps = Traps { breakpoints: entries.keys().copied().collect(), ..Traps::default() };
            *self.heap = HeapLog { entries, traps, ..HeapLog::default() };
        }
        let now = self.history.now();
        if self.heap.end < now && self.heap.is_open() {
            let mut present = self.history.bookmark()?;
            let replayed = self.history.go_to(self.heap.end).and_then(|_| self.run(now, &Traps::default()));
            self.history.return_to(&mut present).and(replayed)?.unless_interrupted()?;
        }
        if self.heap.end < now {
            return Err(Error::Unknown("the program has called its allocator over a million times".into()));
        }
        let live = self.heap.blocks.iter().filter(|(life, _)| life.contains(&now));
        let mut blocks = Vec::from_iter(live.map(|(_, block)| block.clone()));
        blocks.sort_by_key(|block| block.address);
        Ok(blocks)
    }

    /// Like [`History::run`]. Once heap blocks have been asked for, it follows them on the way, which saves a replay.
    pub(crate) fn run(&mut self, until: u64, traps: &Traps) -> Result<Halt, Error> {
        let Session { history, program, heap: log } = self;
        if log.is_open() && (history.now() + 1..until).contains(&log.end) {
            match history.run(log.end, traps)? {
                Halt::Arrived => {}
                halt => return Ok(halt),
            }
        }
        let mut all = Traps { breakpoints: &traps.breakpoints | &log.traps.breakpoints, ..traps.clone() };
        while log.is_open() && log.end == history.now() {
            // The breakpoint at the present instruction may have been passed.
            log.hear(history, program);
            all.breakpoints.extend(log.pending.values().map(|call| call.return_address));
            let halt = history.run(until, &all)?;
            log.end = history.now();
            if !matches!(halt, Halt::Event(_, Event::Breakpoint))
                || traps.breakpoints.contains(&history.machine().registers().rip)
            {
                log.hear(history, program);
                return Ok(halt);
            }
        }
        history.run(until, traps)
    }
}

impl HeapLog {
    fn is_open(&self) -> bool {
        !self.entries.is_empty() && self.calls <= MOST_CALLS
    }

    fn free(&mut self, address: u64, moment: u64) {
        if let Some(index) = self.live.remove(&address) {
            self.blocks[index].0.end = moment;
        }
    }

    /// Looks at the instruction that is about to run. Doing so twice does no harm.
    fn hear(&mut self, history: &History, program: &Program) {
        let (scene, Some(thread)) = (&Scene::new(history.machine(), program), history.machine().running_thread())
        else {
            return;
        };
        let registers = scene.registers(thread);
        let rsp = registers[Register::Rsp];
        match (self.pending.remove(&thread), self.entries.get(&registers.rip)) {
            (Some(call), _) if rsp <= call.rsp => drop(self.pending.insert(thread, call)),
            (Some(call), _) if registers.rip == call.return_address => {
                self.finish(scene, call, registers[Register::Rax])
            }
            (_, Some(&operation)) => self.begin(scene, thread, registers, operation),
            _ => {}
        }
    }

    fn begin(&mut self, scene: &Scene, thread: i32, registers: &Registers, operation: Operation) {
        self.calls += 1;
        let arguments = [Register::Rdi, Register::Rsi, Register::Rdx].map(|register| registers[register]);
        let size = match operation {
            Operation::Free => return self.free(arguments[0], scene.machine.instructions() + 1),
            Operation::Allocate(argument) => arguments[argument],
            Operation::AllocateArray => arguments[0].wrapping_mul(arguments[1]),
            Operation::AllocateThroughPointer => arguments[2],
            Operation::Resize => arguments[1],
        };
        let rsp = registers[Register::Rsp];
        let Some(return_address) = scene.word(rsp) else { return };
        let mut block = Block { address: 0, size, function: None, source: None, through: String::new() };
        let mut sites =
            scene.frames(registers).take(MOST_FRAMES).flat_map(|frame| scene.program.sites(frame.address()).to_vec());
        let mut callee = sites.next();
        for site in sites {
            if !site.is_library {
                (block.function, block.source) = (Some(site.function.to_string()), site.line);
                break;
            }
            callee = Some(site);
        }
        block.through = callee.map(|callee| without_templates(&callee.function)).unwrap_or_default();
        self.traps.breakpoints.insert(return_address);
        self.pending.insert(thread, Pending { operation, first_argument: arguments[0], return_address, rsp, block });
    }

    fn finish(&mut self, scene: &Scene, call: Pending, result: u64) {
        let address = match call.operation {
            Operation::AllocateThroughPointer => {
                scene.word(call.first_argument).filter(|_| result as u32 == 0).unwrap_or(0)
            }
            _ => result,
        };
        if matches!(call.operation, Operation::Resize) && (address != 0 || call.block.size == 0) {
            self.free(call.first_argument, scene.machine.instructions());
        }
        if address != 0 {
            self.free(address, scene.machine.instructions());
            self.live.insert(address, self.blocks.len());
            self.blocks.push((scene.machine.instructions()..u64::MAX, Block { address, ..call.block }));
        }
    }
}

/// Such as `std::vector::push_back`.
fn without_templates(name: &str) -> String {
    let mut depth = 0u32;
    let is_outside = |character: &char| {
        depth += u32::from(*character == '<');
        let is_outside = depth == 0;
        depth = depth.saturating_sub(u32::from(*character == '>'));
        is_outside
    };
    name.chars().filter(is_outside).collect::<String>().trim_start_matches(':').into()
}
