//! Everything that a screen shows of one moment, as data.

use mini64_cpu::{Register, Registers};
use serde::Serialize;

use super::Debugger;
use super::breakpoints::Point;
use crate::map::{Block, Map};
use crate::pointers::Atlas;
use crate::ranges::span;
use crate::stack::{Stack, registers};
use crate::text::{Line, Tone};
use crate::{Scene, SourceLine, code};

/// How many instructions are shown on each side of the current one.
const CODE_REACH: usize = 24;
const MEMORY_SIZE: u64 = 256;

/// One moment of a run.
#[derive(Clone, Debug, Serialize)]
pub struct View {
    /// How many instructions have run.
    pub instructions: u64,
    /// How the run ended, if this is its end.
    pub ending: Option<String>,
    /// The selected call's function.
    pub function: String,
    /// Its line.
    pub source: Option<SourceLine>,
    /// The lines of that file that have breakpoints.
    pub breakpoint_lines: Vec<u32>,
    /// The instructions around it.
    pub code: Vec<CodeLine>,
    /// The thread's registers.
    pub registers: Vec<RegisterValue>,
    /// Its frames.
    pub stack: Stack,
    /// The address space, if it was asked for.
    pub map: Option<Map>,
    /// Where `x` last looked, or else the top of the stack.
    pub memory_start: u64,
    /// The bytes there, and whether each has changed.
    #[serde(skip)]
    pub memory: Vec<(u8, bool)>,
    /// How many bytes the guest has printed.
    pub output_length: u64,
}

/// One instruction.
#[derive(Clone, Debug, Serialize)]
pub struct CodeLine {
    /// Where it is.
    pub address: u64,
    /// In assembly language.
    pub text: String,
    /// Whether it is the selected call's next.
    pub current: bool,
    /// Whether it has a breakpoint.
    pub breakpoint: bool,
}

/// One register.
#[derive(Clone, Debug, Serialize)]
pub struct RegisterValue {
    /// Such as `rax`.
    pub name: String,
    /// In hexadecimal.
    pub value: String,
    /// As a signed number, or what it points into.
    pub meaning: String,
    /// Whether it was different at the last stop.
    pub changed: bool,
}

impl RegisterValue {
    /// As one line.
    pub fn draw(&self) -> Line {
        let value = Line::new(Tone::Dim, format_args!("{:6}", self.name))
            .with(if self.changed { Tone::Changed } else { Tone::Plain }, &self.value);
        if self.meaning.is_empty() { value } else { value.with(Tone::Dim, format_args!("  {}", self.meaning)) }
    }
}

impl Debugger {
    /// The present, with whatever differs from `earlier` marked.
    pub fn view(&mut self, earlier: Option<&View>) -> View {
        self.view_with_blocks(earlier, &[])
    }

    /// The same with the address space. From then on, running forwards keeps track of heap blocks.
    pub fn view_with_map(&mut self, earlier: Option<&View>) -> View {
        let map = self.session.short_map();
        let blocks = Vec::from_iter(map.regions.iter().flat_map(|region| &region.blocks).cloned());
        View { map: Some(map.abridged()), ..self.view_with_blocks(earlier, &blocks) }
    }

    fn view_with_blocks(&mut self, earlier: Option<&View>, blocks: &[Block]) -> View {
        self.session.scene();
        let ((backtrace, registers), scene) = (self.selected(), self.quick_scene());
        let call = &backtrace.calls[self.frame];
        let marked = Vec::from_iter(self.breakpoints.points.values().flat_map(|point| match point {
            Point::Break { addresses, .. } => Vec::from_iter(addresses.iter().copied()),
            Point::Watch(_) => Vec::new(),
        }));
        let source = call.site().line.clone();
        let lines = marked.iter().filter_map(|&address| scene.program.sites(address)[0].line.clone());
        let memory_start = self.examined.unwrap_or(registers[Register::Rsp]) & !15;
        let mut view = View {
            instructions: scene.machine.instructions(),
            ending: self.session.describe_ending(),
            function: call.function().into(),
            breakpoint_lines: lines
                .filter(|line| source.as_ref().is_some_and(|shown| shown.file == line.file))
                .map(|line| line.line)
                .collect(),
            source,
            code: self.code_around(call.frame.rip, &marked),
            registers: register_values(&scene, &registers),
            stack: scene.stack(self.thread, blocks),
            map: None,
            memory_start,
            memory: code::readable_bytes(scene.memory, span(memory_start, MEMORY_SIZE))
                .into_iter()
                .map(|byte| (byte, false))
                .collect(),
            output_length: scene.machine.output_length(),
        };
        earlier.into_iter().for_each(|earlier| view.compare(earlier));
        view
    }

    fn code_around(&self, rip: u64, marked: &[u64]) -> Vec<CodeLine> {
        let scene = self.quick_scene();
        let function = scene.program.function_range(rip).unwrap_or(rip..rip);
        let mut before = code::decode_range(scene.memory, function.start..rip);
        before.retain(|instruction| instruction.next_ip() <= rip);
        let end = if function.is_empty() { u64::MAX } else { function.end };
        let after = code::decode_range(scene.memory, rip..end.min(rip.saturating_add(8 * CODE_REACH as u64)));
        let shown = before[before.len().saturating_sub(CODE_REACH)..].iter().chain(after.iter().take(CODE_REACH));
        let line = |address| {
            Some(CodeLine {
                address,
                text: scene.disassemble(address, self.syntax)?,
                current: address == rip,
                breakpoint: marked.contains(&address),
            })
        };
        shown.filter_map(|instruction| line(instruction.ip())).collect()
    }
}

impl View {
    fn compare(&mut self, earlier: &View) {
        self.stack.compare(&earlier.stack);
        for register in &mut self.registers {
            register.changed =
                !earlier.registers.iter().any(|old| (&old.name, &old.value) == (&register.name, &register.value));
        }
        for (address, (byte, changed)) in (self.memory_start..).zip(&mut self.memory) {
            *changed = earlier
                .memory
                .get(address.wrapping_sub(earlier.memory_start) as usize)
                .is_some_and(|old| old.0 != *byte);
        }
    }
}

/// The integer registers, the flags, and the vector registers that are in use.
pub fn register_values(scene: &Scene, values: &Registers) -> Vec<RegisterValue> {
    const USUAL_ORDER: [u16; 16] = [0, 3, 2, 1, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
    const FLAGS: [(u32, &str); 7] = [(0, "CF"), (2, "PF"), (4, "AF"), (6, "ZF"), (7, "SF"), (10, "DF"), (11, "OF")];
    let atlas = Atlas::new(scene, &[]);
    let row =
        |name, value: u128, meaning| RegisterValue { name, value: format!("{value:#x}"), meaning, changed: false };
    let integer = |name, value: u64| {
        let number = (value as i64).unsigned_abs() < 1 << 32 && value > 9;
        let meaning =
            atlas.describe(value).map(|target| format!("→ {target}")).or(number.then(|| (value as i64).to_string()));
        row(name, value.into(), meaning.unwrap_or_default())
    };
    let general =
        USUAL_ORDER.map(|number| integer(registers::name(number), values[registers::GENERAL[usize::from(number)]]));
    let flags = Vec::from_iter(FLAGS.iter().filter(|(bit, _)| values.rflags() >> bit & 1 == 1).map(|(_, name)| *name));
    let vectors = values.vector.iter().enumerate().filter(|(_, [low, _])| *low != 0);
    let vectors = vectors.map(|(number, [low, _])| {
        let double = Some(f64::from_bits(*low as u64)).filter(|double| (1e-9..1e15).contains(&double.abs()));
        row(format!("xmm{number}"), *low, double.map(|double| double.to_string()).unwrap_or_default())
    });
    general
        .into_iter()
        .chain([
            row("rip".into(), values.rip.into(), scene.program.label(values.rip).unwrap_or_default()),
            row("flags".into(), values.rflags().into(), flags.join(" ")),
        ])
        .chain(vectors)
        .collect()
}
