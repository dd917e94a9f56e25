//! Random programs with branches, loops, calls and faults, stopped at random instruction counts. The
//! tiers must be in the same state at every stop.

use iced_x86::{Code, FlowControl, InstructionInfoFactory, Mnemonic, OpAccess};
use mini64_cpu::{Engine, Fault, Register, Stop};

use crate::case::{CODE, DATA, State, general, place};
use crate::emulated::Emulated;
use crate::encodings::{self, cannot_run_natively};
use crate::random::Random;

const PROGRAMS: u64 = 600;
const STOPS: usize = 60;
/// Most memory operands go through these, and few instructions change them.
const POINTERS: [Register; 3] = [Register::Rbx, Register::Rsp, Register::R13];

/// One instruction, or a few that belong together.
enum Piece {
    Plain(Vec<u8>),
    /// An opcode, followed by the distance to the piece with this number.
    Relative(Vec<u8>, usize),
}

impl Piece {
    fn len(&self) -> usize {
        match self {
            Piece::Plain(bytes) => bytes.len(),
            Piece::Relative(opcode, _) => opcode.len() + 4,
        }
    }
}

/// The encodings to draw from: one group for each theme, since related instructions interact most.
fn themes() -> [Vec<Code>; 4] {
    use Mnemonic::*;
    let usable = |code: &Code| code.flow_control() == FlowControl::Next && !cannot_run_natively(*code);
    let all: Vec<Code> =
        encodings::all().filter(usable).filter(|code| !matches!(code.mnemonic(), Popf | Popfq)).collect();
    let named = |parts: &[&str], wanted: bool| {
        let is_named = |code: &Code| parts.iter().any(|part| format!("{code:?}").contains(part));
        all.iter().copied().filter(|code| is_named(code) == wanted).collect()
    };
    let flags = [
        "Add_", "Adc_", "Sbb_", "Inc_", "Dec_", "Shl_", "Sar_", "Rol_", "Bt_", "Cmp_", "Test_", "Set", "Cmov", "Mov_r",
    ];
    [
        named(&["mm", "_st", "fp", "int"], false),
        named(&flags, true),
        named(&["sd_", "ss_", "pd_", "ps_", "Cmp_r"], true),
        all.clone(),
    ]
}

fn instruction(codes: &[Code], random: &mut Random) -> Vec<u8> {
    let mut factory = InstructionInfoFactory::new();
    loop {
        let (code, in_memory) = (random.pick(codes), random.one_in(2));
        for _ in 0..30 {
            let Some(encodings::Encoded { bytes, instruction }) = encodings::encode(code, in_memory, random) else {
                break;
            };
            let is_pointer = |register| general(register).is_some_and(|register| POINTERS.contains(&register));
            let info = factory.info(&instruction);
            let spoils =
                info.used_registers().iter().any(|used| used.access() != OpAccess::Read && is_pointer(used.register()));
            let is_tame = |used: &iced_x86::UsedMemory| {
                is_pointer(used.base())
                    && used.index() == iced_x86::Register::None
                    && used.displacement().wrapping_add(128) < 256
            };
            if (!spoils || instruction.is_stack_instruction()) && info.used_memory().iter().all(is_tame)
                || random.one_in(500)
            {
                return bytes;
            }
        }
    }
}

fn program(codes: &[Code], random: &mut Random) -> Vec<u8> {
    let count = 4 + random.below(50) as usize;
    let mut pieces = Vec::new();
    while pieces.len() < count {
        let target = random.below(count as u64) as usize;
        match random.below(40) {
            0..6 => pieces.push(Piece::Relative(vec![0x0f, 0x80 + random.below(16) as u8], target)),
            6 | 12 => pieces.push(Piece::Relative(vec![0xe8], target)),
            7 | 13 => pieces.push(Piece::Plain(vec![0xc3])),
            // `lea target(%rip), %r14`, perhaps in another piece's path, and then `jmp *%r14` or `call *%r14`.
            8 | 9 => {
                pieces.push(Piece::Relative(vec![0x4c, 0x8d, 0x35], target));
                pieces.push(Piece::Plain(vec![0x41, 0xff, random.pick(&[0xe6, 0xe6, 0xd6])]));
            }
            10 => pieces.push(Piece::Relative(vec![0x4c, 0x8d, 0x35], target)),
            // `add $n, %rbx` walks a pointer towards the edge of its page.
            11 => pieces.push(Piece::Plain(vec![0x48, 0x83, 0xc3, random.pick(&[1, 16, 0xf0])])),
            _ => pieces.push(Piece::Plain(instruction(codes, random))),
        }
    }
    pieces.push(Piece::Relative(vec![0xe9], 0));
    let start = |number: usize| pieces[..number].iter().map(Piece::len).sum::<usize>() as i32;
    let assemble = |(number, piece): (usize, &Piece)| match piece {
        Piece::Plain(bytes) => bytes.clone(),
        Piece::Relative(opcode, target) => [&opcode[..], &(start(*target) - start(number + 1)).to_le_bytes()].concat(),
    };
    pieces.iter().enumerate().flat_map(assemble).collect()
}

/// Gives the program another go, with fresh pointers and its exceptions masked.
fn restart(state: &mut State, stop: &Stop, random: &mut Random) {
    for pointer in POINTERS {
        state.registers[pointer] = if random.one_in(4) { place(random) } else { DATA + 2048 };
    }
    state.registers[Register::Rcx] = random.below(100);
    state.registers.rip = CODE;
    if matches!(stop, Stop::Fault(Fault::X87Float | Fault::SimdFloat)) {
        state.registers.reset_extended_state();
    }
}

#[test]
fn the_tiers_agree_at_every_stop() {
    let themes = themes();
    let mut machines = [Engine::Reference, Engine::Interpreter, Engine::Jit, Engine::Auto].map(Emulated::new);
    let mut executed = 0;
    for seed in 0..PROGRAMS * crate::rounds() {
        let mut random = Random(seed);
        let code = program(&themes[seed as usize % themes.len()], &mut random);
        machines.iter_mut().for_each(|machine| machine.load(&code));
        let mut state = State::random(&mut random, seed / 4 % 2);
        restart(&mut state, &Stop::BudgetSpent, &mut random);
        for _ in 0..STOPS {
            let longest = random.pick(&[10, 300, 20_000]);
            let (budget, before) = (random.below(longest), state.clone());
            let [expected, others @ ..] = machines.each_mut().map(|machine| {
                let mut state = before.clone();
                (machine.advance(&mut state, budget), state)
            });
            for (run, found) in others {
                let differences = || found.differences(&expected.1, &before);
                assert!(
                    run == expected.0 && found == expected.1,
                    "seed {seed}: {run:x?}, expected {:x?}\n{}",
                    expected.0,
                    differences()
                );
            }
            assert!(expected.0.stop != Stop::BudgetSpent || expected.0.instructions == budget);
            (executed, state) = (executed + expected.0.instructions, expected.1);
            if expected.0.stop != Stop::BudgetSpent || random.one_in(4) {
                restart(&mut state, &expected.0.stop, &mut random);
            }
        }
    }
    println!("{executed} instructions");
    assert!(executed > 1000 * PROGRAMS, "the programs fault too early to test much");
    machines[2..].iter().for_each(|machine| machine.assert_translated(75));
}
