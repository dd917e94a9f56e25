//! The small world in which a test instruction runs, and random states of it.

use iced_x86::{Instruction, Mnemonic, OpKind};
use mini64_cpu::{EXTENDED_STATE_SIZE, PAGE_SIZE, Register, Registers};

use crate::random::Random;

/// A page of `int3`, with the code in its middle.
pub const CODE_PAGE: u64 = 0x1000_0000;
pub const CODE: u64 = CODE_PAGE + 0x400;
/// A writable page. The one before it is read-only, and the one after it is not mapped.
pub const DATA: u64 = 0x1001_0000;
pub const PAGE: usize = PAGE_SIZE as usize;

const STATUS_AND_DIRECTION: u64 = 0xcd5;

#[derive(Clone, PartialEq)]
pub struct State {
    pub registers: Registers,
    pub data: Vec<u8>,
}

/// How a run ended, as Linux would report it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Trap,
    PageFault(u64),
    ProtectionFault,
    StackFault,
    Arithmetic,
    Illegal,
}

pub fn code_page(code: &[u8]) -> Vec<u8> {
    let mut page = vec![0xcc; PAGE];
    page[(CODE - CODE_PAGE) as usize..][..code.len()].copy_from_slice(code);
    page
}

pub fn general(register: iced_x86::Register) -> Option<Register> {
    register.is_gpr().then(|| Register::GENERAL[register.full_register().number()])
}

impl State {
    pub fn random(random: &mut Random, style: u64) -> State {
        let mut registers = Registers::default();
        assert!(registers.set_extended_state(&extended_state(random, style)));
        for register in Register::GENERAL {
            registers[register] = random.integer();
        }
        registers.rip = CODE;
        registers.set_rflags(random.bits() & STATUS_AND_DIRECTION);
        State { registers, data: (0..PAGE / 8).flat_map(|_| random.bits().to_le_bytes()).collect() }
    }

    /// A state in which the operands of `instruction` mostly lie in the data page.
    pub fn suiting(instruction: &Instruction, random: &mut Random) -> State {
        use Mnemonic::*;
        let style = if random.one_in(3) { random.below(8) } else { preferred_style(instruction) };
        let mut state = State::random(random, style);
        let registers = &mut state.registers;
        let is_implicit =
            |kind| !matches!(kind, OpKind::Register | OpKind::Memory) && instruction.try_immediate(0).is_err();
        if instruction.is_stack_instruction() || instruction.mnemonic() == Leave {
            (registers[Register::Rsp], registers[Register::Rbp]) = (place(random), place(random));
        } else if instruction.op_count() > 0 && instruction.op_kinds().take(1).all(is_implicit)
            || instruction.is_string_instruction()
        {
            registers[Register::Rsi] = place(random);
            registers[Register::Rdi] =
                if random.one_in(3) { registers[Register::Rsi] + random.below(20) } else { place(random) };
            registers[Register::Rcx] = random.below(40);
        }
        match instruction.mnemonic() {
            Xsave | Xsave64 | Xrstor | Xrstor64 => {
                (registers[Register::Rax], registers[Register::Rdx]) = (random.below(8), 0)
            }
            // Processors disagree on whether bytes that are masked out can fault.
            Maskmovq | Maskmovdqu | Vmaskmovdqu => registers[Register::Rdi] = DATA + random.below(100),
            Div | Idiv if random.one_in(2) => registers[Register::Rdx] = random.pick(&[0, 1, u64::MAX]),
            _ => {}
        }
        if let Some(at) = state.aim(instruction, random) {
            let mut operand: Vec<u8> = (0..2).flat_map(|_| random.vector(style).to_le_bytes()).collect();
            match instruction.mnemonic() {
                Fxrstor | Fxrstor64 | Xrstor | Xrstor64 if !random.one_in(8) => {
                    operand = extended_state(random, style).into()
                }
                Ldmxcsr | Vldmxcsr if !random.one_in(4) => operand[2..4].fill(0),
                Ldmxcsr | Vldmxcsr => operand[3] |= 1,
                Cmpxchg | Cmpxchg8b | Cmpxchg16b if random.one_in(2) => {
                    let size = if instruction.mnemonic() == Cmpxchg8b { 4 } else { 8 };
                    operand = [Register::Rax, Register::Rdx]
                        .map(|r| state.registers[r].to_le_bytes()[..size].to_vec())
                        .concat();
                }
                _ => {}
            }
            state.data[at..].iter_mut().zip(operand).for_each(|(byte, new)| *byte = new);
        }
        state.plant_selectors(instruction, random);
        if instruction.mnemonic() == Popf || instruction.mnemonic() == Popfq {
            // Flags other than status and direction would stay on in the code that runs the test.
            state.data.iter_mut().for_each(|byte| *byte &= !0x65);
        }
        state
    }

    /// Random selectors are nearly all invalid, and one of the valid ones would leave 64-bit mode.
    fn plant_selectors(&mut self, instruction: &Instruction, random: &mut Random) {
        use Mnemonic::*;
        let mut selector = |usual: u64| if random.one_in(5) { 0x1234 } else { usual };
        let (code, stack, flags) = (selector(0x33), selector(0x2b), random.bits() & STATUS_AND_DIRECTION);
        let (target, operand_size) = (CODE_PAGE + random.below(64), instruction.memory_size().size());
        let (start, size, words) = match instruction.mnemonic() {
            Retf | Iret | Iretd | Iretq => {
                let size = (instruction.code().op_code().operand_size() as usize / 8).clamp(2, 8);
                (Some(self.registers[Register::Rsp]), size, vec![target, code, flags, DATA + 64, stack])
            }
            Lss => (self.address(instruction), operand_size - 2, vec![target, stack]),
            _ if instruction.is_call_far_indirect() || instruction.is_jmp_far_indirect() => {
                (self.address(instruction), operand_size - 2, vec![target, code])
            }
            Lar | Lsl | Verr | Verw => {
                let selector = random.pick(&[0, 0x10, 0x23, 0x28, 0x2b, 0x33, 0x1234]);
                let register = general(instruction.op_register(instruction.op_count() - 1));
                register.into_iter().for_each(|register| self.registers[register] = selector);
                (self.address(instruction), 2, vec![selector])
            }
            _ => return,
        };
        let bytes = words.into_iter().flat_map(|word| word.to_le_bytes().into_iter().take(size));
        for (offset, byte) in (0..).zip(bytes) {
            let at = start.map(|start| start.wrapping_add(offset).wrapping_sub(DATA) as usize);
            at.and_then(|at| self.data.get_mut(at)).into_iter().for_each(|place| *place = byte);
        }
    }

    /// Points the memory operand at a random place. Returns where that is in the data page.
    fn aim(&mut self, instruction: &Instruction, random: &mut Random) -> Option<usize> {
        let (base, index) = (general(instruction.memory_base()), instruction.memory_index());
        if instruction.is_vsib() {
            let lane_bits = if instruction.is_vsib64() { 64 } else { 32 };
            let lanes = |random: &mut Random| {
                (0..128 / lane_bits).map(|lane| u128::from(random.below(32)) << (lane * lane_bits)).sum()
            };
            self.registers.vector[index.number()] = [lanes(random), lanes(random)];
        } else if let Some(index) = general(index).filter(|&index| base.is_none_or(|base| base == index)) {
            self.registers[index] = random.below(64);
        }
        if let Some(base) = base {
            let target = if random.one_in(100) { 1 << 60 } else { place(random) };
            self.registers[base] = self.registers[base].wrapping_add(target.wrapping_sub(self.address(instruction)?));
        }
        Some(self.address(instruction)?.wrapping_sub(DATA) as usize).filter(|&at| at < PAGE)
    }

    /// The address of the memory operand, without a gather's index.
    pub fn address(&self, instruction: &Instruction) -> Option<u64> {
        let operand = instruction.op_kinds().position(|kind| kind == OpKind::Memory)?;
        instruction.virtual_address(operand as u32, 0, |register, _, _| {
            Some(
                general(register)
                    .map_or(0, |general| self.registers[general] & (u64::MAX >> (64 - 8 * register.size()))),
            )
        })
    }
}

/// The style of vector whose lanes are what the instruction computes with.
fn preferred_style(instruction: &Instruction) -> u64 {
    use iced_x86::MemorySize::*;
    let size = instruction.code().op_code().memory_size().element_type();
    [Float32, Float64, Float16].iter().position(|&float| float == size).map_or_else(
        || [1, 2, 4, 8].iter().position(|&bytes| bytes == size.size()).map_or(7, |width| width as u64 + 3),
        |style| style as u64,
    )
}

/// Mostly an aligned address in the data page; sometimes one at an edge.
pub fn place(random: &mut Random) -> u64 {
    match random.below(16) {
        0 => DATA + PAGE_SIZE - random.below(34),
        1 => DATA - random.below(34),
        2 | 3 => DATA + 512 + random.below(2048),
        _ => DATA + 512 + 64 * random.below(32),
    }
}

/// An `xsave` image. Most have the default modes, since that is where the fast paths are.
fn extended_state(random: &mut Random, style: u64) -> [u8; EXTENDED_STATE_SIZE] {
    let mut image = Registers::default().extended_state();
    let masks = if random.one_in(5) { random.below(64) } else { 63 };
    let raised = match random.below(4) {
        0 => random.below(64) & if random.one_in(8) { 63 } else { masks },
        1 => 0,
        _ => 32 & masks,
    };
    let modes = if random.one_in(2) { random.bits() } else { 0 };
    let control = 0x0340 ^ modes & 0x0f00 | masks;
    let status = random.bits() & 0x7f00 | raised;
    let occupied = if random.one_in(6) { random.bits() as u8 } else { 0x7fu8.rotate_left(status as u32 >> 11 & 7) };
    image[..5].copy_from_slice(&(control | status << 16 | u64::from(occupied) << 32).to_le_bytes()[..5]);
    image[24..28].copy_from_slice(&((modes & 0xe040 | masks << 7 | raised) as u32).to_le_bytes());
    let mut previous = 0;
    for at in (32..416).chain(576..EXTENDED_STATE_SIZE).step_by(16) {
        let fresh = if at < 160 && (style >= 7 || random.one_in(2)) { random.extended() } else { random.vector(style) };
        previous = if at != 160 && random.one_in(8) { previous ^ u128::from(random.below(2)) } else { fresh };
        image[at..at + 16].copy_from_slice(&previous.to_le_bytes());
    }
    image
}

impl State {
    /// The places where two states differ, with their values here, there and `before`.
    pub fn differences(&self, other: &State, before: &State) -> String {
        let rows = |state: &State| {
            let integers =
                Register::GENERAL.map(|register| (format!("{register:?}"), state.registers[register].into()));
            let special =
                [("rip".into(), state.registers.rip.into()), ("rflags".into(), state.registers.rflags().into())];
            let chunks = |name: &str, bytes: &[u8]| {
                let rows = bytes.as_chunks().0.iter().enumerate();
                rows.map(|(row, bytes)| (format!("{name}+{}", 16 * row), u128::from_le_bytes(*bytes)))
                    .collect::<Vec<_>>()
            };
            [&integers[..], &special, &chunks("xsave", &state.registers.extended_state()), &chunks("data", &state.data)]
                .concat()
        };
        let rows = rows(self).into_iter().zip(rows(other)).zip(rows(before));
        let differing = rows.filter(|((here, there), _)| here != there).take(6);
        differing
            .map(|(((name, here), (_, there)), (_, before))| {
                format!("  {name}: {here:#x}, expected {there:#x}, was {before:#x}\n")
            })
            .collect()
    }
}
