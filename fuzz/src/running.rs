//! What a machine loads, executes and is asked. No guest here can reach anything on the host.

use std::ops::Range;
use std::sync::LazyLock;

use mini64_cpu::{
    AddressSpace, Contents, Engine, Events, Observer, PAGE_SIZE, Processor, Register, Registers, Rights, Turn, TurnKind,
};
use mini64_inspect::debugger::Debugger;
use mini64_inspect::history::History;
use mini64_inspect::text::Order;
use mini64_inspect::{Session, Syntax};
use mini64_kernel::host::{Bytes, Host, Overlay, Reply, Request};
use mini64_kernel::{Config, Errno, Machine, Program};

use crate::example;

static FRAMES: LazyLock<Vec<u8>> = LazyLock::new(|| example("frames/frames.o"));

/// A world with no files and no input, in which no time need be waited out.
struct Nowhere;

impl Host for Nowhere {
    fn call(&mut self, request: Request) -> Result<Reply, Errno> {
        match request {
            Request::ReadInput(_) => Ok(Reply::Bytes(Bytes::copy(b""))),
            Request::Wait { input, nanoseconds, .. } => Ok(Reply::Woken { input, waited: nanoseconds.unwrap_or(0) }),
            _ => Err(Errno::ENOENT),
        }
    }
}

fn start(elf: &[u8]) -> Option<Machine> {
    let (arguments, entropy) = (vec!["guest".into()], Some("0".into()));
    let config =
        Config { arguments, entropy, memory_limit: 64 << 20, engine: Engine::Interpreter, ..Config::default() };
    Machine::start(Program::Bytes(elf), &config, Overlay::new(Box::new(Nowhere)).host().0).ok()
}

fn open(elf: &[u8]) -> Option<Session> {
    let mut history = History::new(start(elf)?).ok()?;
    history.limit = 3000;
    Some(Session::new(history, mini64_inspect::Program::new(Some(Bytes::copy(elf)), Vec::new())))
}

/// An executable, which is run and drawn from its own symbols and debugging information.
pub fn executables(bytes: &[u8]) -> bool {
    let Some(mut session) = open(bytes) else { return false };
    let place = "func2".parse().expect("it is a function's name");
    if let Ok(thread) = session.run_to(&place).or_else(|_| session.run_to_crash_or_main()) {
        session.stack(thread).map(|stack| stack.draw(Order::HighFirst, false)).ok();
        session.map().draw(Order::HighFirst, true);
    }
    session.explain_crash(Syntax::Att);
    true
}

/// Lines for the debugger.
pub fn debugger_commands(bytes: &[u8]) -> bool {
    let mut debugger = Debugger::new(open(&FRAMES).expect("it loads"), Syntax::Att, Box::new(|_| Some("a\nb".into())));
    debugger.start().expect("it has a main");
    let failures =
        String::from_utf8_lossy(bytes).lines().take(8).filter(|line| debugger.execute(line).is_err()).count();
    debugger.view_with_map(None);
    failures == 0
}

/// What an observer has heard, however it was cut into batches.
#[derive(Default)]
struct Transcript {
    accesses: Vec<(Range<u64>, u8)>,
    turns: Vec<(TurnKind, u64, u32, usize)>,
}

impl Observer for Transcript {
    fn observe(&mut self, events: Events) {
        let accesses = |turn: &Turn| self.accesses.len() + turn.accesses_before(events.origin());
        self.turns.extend(events.turns.iter().map(|turn| (turn.kind(), turn.target, turn.countdown, accesses(turn))));
        self.accesses.extend(events.accesses.iter().map(|access| (access.bytes(), access.stores())));
    }
}

/// Machine code, which can also read and overwrite itself. Both tiers must end in the same state as the reference.
pub fn instructions(bytes: &[u8]) -> bool {
    const START: u64 = 0x1_0000;
    const SIZE: usize = 2 * PAGE_SIZE as usize;
    let bytes = &bytes[..bytes.len().min(256)];
    let [expected, tiers @ ..] = [Engine::Reference, Engine::Interpreter, Engine::Jit].map(|engine| {
        let (mut memory, mut registers) = (AddressSpace::new(), Registers::default());
        // `int3` follows the code, and its bytes are the data too.
        let mut contents = Vec::from_iter(bytes.iter().copied().chain([0xcc]).cycle().take(SIZE));
        let range = START..START + SIZE as u64;
        memory.map(range, Rights::all(), Contents::Bytes { bytes: &contents, offset: 0 }, "").expect("it is small");
        for (number, register) in (0..).zip(Register::GENERAL) {
            registers[register] = if number % 4 == 1 { number } else { START + PAGE_SIZE + 208 * number };
        }
        let vectors = registers.vector.as_flattened_mut().iter_mut().zip(contents.as_chunks().0);
        vectors.for_each(|(half, bytes)| *half = u128::from_le_bytes(*bytes));
        // With "inexact" raised, compiled code uses the host's floating point.
        (registers.rip, registers.mxcsr) = (START, registers.mxcsr | (0x20 * (bytes.len() as u32 % 2)));
        let mut transcript = Transcript::default();
        let observer = bytes.len().is_multiple_of(3).then_some(&mut transcript as &mut dyn Observer);
        let run = Processor::new(engine).run(&mut registers, &mut memory, 0, 1000, observer);
        memory.peek(START, &mut contents).expect("it is still mapped");
        (run, registers, contents, transcript.accesses, transcript.turns)
    });
    for found in tiers {
        assert!(found == expected, "{:?}\n{:?}", (&found.0, &found.1), (&expected.0, &expected.1));
    }
    expected.0.instructions > 0
}

/// How many bytes of a [`system_calls`] input are data for the calls to point at.
pub(crate) const DATA_SIZE: usize = 256;

/// Data, and then eight bytes for each system call: two for its number, and one to choose each argument.
pub fn system_calls(bytes: &[u8]) -> bool {
    /// `pop` of `rax` and the six arguments, `syscall`, `pop %rcx`, `mov %rax, (%rcx)`, and a jump back.
    const LOOP: &[u8] = b"\x58\x5f\x5e\x5a\x41\x5a\x41\x58\x41\x59\x0f\x05\x59\x48\x89\x01\xeb\xee";
    let Some((data, calls)) = bytes.split_at_checked(DATA_SIZE) else { return false };
    let mut machine = start(&FRAMES).expect("it loads");
    let mut registers = machine.registers().clone();
    let base = mini64_cpu::page_of(registers[Register::Rsp]) - 16 * PAGE_SIZE;
    let (words, table) = (data.as_chunks::<8>().0, base + PAGE_SIZE);
    let argument = |choice: u8| match u64::from(choice) {
        small @ ..64 => small,
        pointer @ ..96 => base + 8 * (pointer - 64),
        word @ ..128 => u64::from_le_bytes(words[word as usize - 96]),
        bit @ ..192 => 1 << (bit - 128),
        mapping @ ..208 => 0x7fff_f7ff_f000 - PAGE_SIZE * (mapping - 192),
        bits @ ..240 => u64::MAX >> (2 * (bits - 208)),
        negative => [1_u64, 2, 8, 22, 100, 4095, 4096, 1 << 31][negative as usize % 8].wrapping_neg(),
    };
    let calls = calls.as_chunks::<8>().0.iter().take(24);
    let rows = calls.flat_map(|&[low, high, ref choices @ ..]| {
        let number = u64::from(u16::from_le_bytes([low, high]) % 464);
        [number].into_iter().chain(choices.map(argument)).chain([base + DATA_SIZE as u64])
    });
    let rows = Vec::from_iter(rows.flat_map(u64::to_le_bytes));
    // A word that ends in 0xfe points into the data, so that structures can nest.
    let data = words.iter().map(|word| match word {
        [offset, .., 0xfe] => base + u64::from(*offset),
        _ => u64::from_le_bytes(*word),
    });
    for (address, bytes) in
        [(base, &*Vec::from_iter(data.flat_map(u64::to_le_bytes))), (table, &rows), (registers.rip, LOOP)]
    {
        machine.set_memory(address, bytes).expect("it is mapped");
    }
    registers[Register::Rsp] = table;
    machine.set_registers(machine.followed_pid(), &registers);
    machine.trace(|line| assert!(!line.contains(char::is_control), "{line:?}"));
    machine.run(600, None);
    machine.halt();
    machine.system_calls() > 0
}
