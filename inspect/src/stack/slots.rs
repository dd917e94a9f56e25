//! Takes frames apart, slot by slot.

use std::ops::Range;

use mini64_cpu::Register;

use super::backtrace::{Backtrace, Stretch};
use super::registers::{self, ARGUMENTS, RED_ZONE, RETURN_ADDRESS};
use super::unwind::Frame;
use super::usage::Use;
use super::{Activation, Pointee, Role, Slot, Stack, StackFrame, Variable, variables};
use crate::map::Block;
use crate::pointers::Atlas;
use crate::ranges::{overlap, span};
use crate::value::{Encoding, Shape, Storage, Value};
use crate::{Scene, code};

/// About how many characters a value gets.
const ROOM: usize = 48;
/// Recursion is folded if it is deeper than this.
const REPEATS: usize = 12;
const MOST_FRAMES: usize = 200;
/// Without debugging information, how far above the return address an argument is looked for.
const ARGUMENT_REACH: u64 = 512;

impl Scene<'_> {
    /// The picture of a thread's stack. `blocks` are the live heap blocks, if they are known.
    pub fn stack(&self, thread: i32, blocks: &[Block]) -> Stack {
        let registers = self.registers(thread);
        let backtrace = self.backtrace(registers);
        let mut shown: Vec<(usize, Vec<variables::Variable>, Option<String>)> = Vec::new();
        for stretch in backtrace.fold(REPEATS, MOST_FRAMES) {
            match (stretch, shown.last_mut()) {
                (Stretch::Call(index), _) => {
                    shown.push((index, Activation::new(self, &backtrace, index).variables(), None))
                }
                (Stretch::Folded(range, period), Some(last)) => last.2 = Some(backtrace.describe_fold(&range, period)),
                (Stretch::Folded(..), None) => {}
            }
        }
        let mut atlas = Atlas::new(self, blocks);
        for (index, variables, _) in &shown {
            let named = |variable: &variables::Variable| {
                Some((extent(&variable.value)?, format!("{} in {}", variable.name, backtrace.calls[*index].function())))
            };
            atlas.on_stack.extend(variables.iter().filter_map(named));
        }
        for call in shown.iter().map(|(index, ..)| &backtrace.calls[*index]).filter(|call| call.has_frame()) {
            atlas
                .on_stack
                .extend(call.frame.cfa.map(|cfa| (call.frame.rsp()..cfa, format!("frame of {}", call.function()))));
        }

        let cutter = Cutter { scene: self, atlas, backtrace: &backtrace };
        let (mut frames, mut floor, mut sharing) = (Vec::new(), 0, Vec::new());
        for (index, variables, omitted_after) in &shown {
            let call = &backtrace.calls[*index];
            let library = call.site().is_library || *index >= backtrace.users_depth();
            sharing.extend(variables.iter().map(|variable| (*index, variable)));
            let mut slots = Vec::new();
            if call.has_frame() && !call.frame.layout.is_signal && (!library || *index == 0) {
                slots = cutter.cut(*index, &sharing, floor);
                floor = slots.last().map_or(0, |top| top.address.saturating_add(top.size));
            }
            if call.has_frame() || omitted_after.is_some() {
                sharing.clear();
            }
            frames.push(StackFrame {
                number: *index,
                function: call.function().into(),
                source: call.site().line.clone(),
                address: call.frame.rip,
                inlined: call.site().is_inlined,
                tail_call: call.is_tail_call,
                library,
                variables: match call.site().scope {
                    None if *index == 0 => cutter.argument_registers(&call.frame),
                    _ => variables.iter().map(|variable| cutter.variable(variable)).collect(),
                },
                slots,
                omitted_after: omitted_after.clone(),
            });
        }
        Stack { thread, rsp: registers[Register::Rsp], rbp: registers[Register::Rbp], frames }
    }
}

fn extent(value: &Value) -> Option<Range<u64>> {
    Some(span(value.address()?, value.of_type.size()?)).filter(|range| !range.is_empty())
}

struct Cutter<'a> {
    scene: &'a Scene<'a>,
    atlas: Atlas<'a>,
    backtrace: &'a Backtrace,
}

impl Cutter<'_> {
    /// The slots of a call's frame. Those below `floor` belong to its callee, as arguments.
    fn cut(&self, index: usize, variables: &[(usize, &variables::Variable)], floor: u64) -> Vec<Slot> {
        let call = &self.backtrace.calls[index];
        let (frame, rsp) = (&*call.frame, call.frame.rsp());
        let Some(cfa) = frame.cfa else { return Vec::new() };
        let bottom = if frame.is_interrupted { rsp.saturating_sub(RED_ZONE) } else { rsp.max(floor.min(cfa)) };
        let uses = self.scene.uses(frame);
        let mut slots = self.linkage(frame, &uses);
        let passed_in =
            argument_registers(variables.iter().filter(|(owner, _)| *owner == index).map(|(_, variable)| *variable));
        for (owner, variable) in variables {
            let arrived = passed_in
                .iter()
                .find(|(name, _)| *owner == index && *name == variable.name)
                .map(|(_, register)| register);
            let note = match (variable.value.address(), arrived) {
                _ if *owner != index => Some(format!("of {}", self.backtrace.calls[*owner].function())),
                (Some(address), _) if variable.is_argument && address >= cfa => {
                    Some("argument, passed on the stack".into())
                }
                (_, Some(register)) => Some(format!("argument, came in {register}")),
                _ => variable.is_argument.then(|| "argument".into()),
            };
            let top = if variable.is_argument { cfa.saturating_add(ARGUMENT_REACH) } else { cfa };
            slots.extend(extent(&variable.value).filter(|range| (bottom..top).contains(&range.start)).map(|range| {
                let Variable { declaration, value, points_to, .. } = self.variable(variable);
                let role = if variable.is_argument { Role::Argument } else { Role::Local };
                Slot { name: declaration, value, points_to, note, ..blank(range, role) }
            }));
        }
        let mut unnamed = Vec::from_iter(uses.iter().filter(|used| used.size > 0 && used.address >= bottom));
        unnamed.sort_by_key(|used| std::cmp::Reverse(used.size));
        for used in unnamed {
            let is_argument =
                call.site().scope.is_none() && (cfa..cfa.saturating_add(ARGUMENT_REACH)).contains(&used.address);
            if is_argument {
                let raw = self.raw(span(used.address, used.size), Role::Argument, "?");
                slots.push(Slot { note: Some("argument, passed on the stack".into()), ..raw });
            } else if used.address < cfa && (used.address >= rsp || !self.makes_calls(frame)) {
                slots.push(self.raw(span(used.address, used.size), Role::Unnamed, "?"));
            }
        }
        // What was found first is known best.
        let mut kept: Vec<Slot> = Vec::new();
        for slot in slots.into_iter().filter(|slot| slot.address >= bottom) {
            if kept.iter().all(|other| overlap(&span(other.address, other.size), &span(slot.address, slot.size)) == 0) {
                kept.push(slot);
            }
        }
        kept.sort_by_key(|slot| slot.address);
        self.fill_gaps(kept, bottom, rsp, &uses)
    }

    /// A function that calls others cannot keep anything in the red zone.
    fn makes_calls(&self, frame: &Frame) -> bool {
        let function = self.scene.program.function_range(frame.address()).unwrap_or_default();
        code::decode_range(self.scene.memory, function).iter().any(code::is_call)
    }

    /// The return address, the saved registers and the canary.
    fn linkage(&self, frame: &Frame, uses: &[Use]) -> Vec<Slot> {
        let saved = frame.layout.saved.iter().filter_map(|&(number, _)| {
            let range = span(self.scene.saved_at(frame, number)?, 8);
            if number != RETURN_ADDRESS {
                return Some(self.raw(range, Role::SavedRegister, &format!("saved {}", registers::name(number))));
            }
            let is_intact = self.scene.word(range.start).is_some_and(|target| self.scene.is_code(target));
            Some(Slot {
                note: (!is_intact).then(|| "not an address of code!".into()),
                ..self.raw(range, Role::ReturnAddress, "return address")
            })
        });
        let canary = uses.iter().find(|used| used.canary_set_at.is_some()).map(|used| {
            let is_intact =
                self.scene.word(used.address) == self.scene.word(self.backtrace.thread_pointer.wrapping_add(0x28));
            let is_set = used.canary_set_at < Some(frame.rip);
            Slot {
                note: (is_set && !is_intact).then(|| "overwritten!".into()),
                ..self.raw(span(used.address, 8), Role::Canary, "canary")
            }
        });
        saved.chain(canary).collect()
    }

    fn fill_gaps(&self, slots: Vec<Slot>, bottom: u64, rsp: u64, uses: &[Use]) -> Vec<Slot> {
        let (mut all, mut next) = (Vec::new(), bottom);
        for slot in slots {
            while next < slot.address {
                // Where an address is taken, an array or a structure begins.
                let starts = uses.iter().map(|used| used.address).chain([rsp]);
                let end = starts.filter(|start| (next + 1..slot.address).contains(start)).min().unwrap_or(slot.address);
                all.push(match uses.iter().any(|used| used.address == next) {
                    _ if next < rsp && all.is_empty() => {
                        Slot { name: "red zone".into(), ..blank(next..end, Role::RedZone) }
                    }
                    false if end - next < 16 || next < rsp => {
                        Slot { name: "padding".into(), ..blank(next..end, Role::Padding) }
                    }
                    _ => self.raw(next..end, Role::Unnamed, "?"),
                });
                next = end;
            }
            next = slot.address.saturating_add(slot.size);
            all.push(slot);
        }
        // An argument on the stack takes a multiple of eight bytes.
        let end = next.checked_next_multiple_of(8).filter(|&end| end > next);
        all.extend(end.map(|end| Slot { name: "padding".into(), ..blank(next..end, Role::Padding) }));
        all
    }

    /// Bytes whose type is not known.
    fn raw(&self, range: Range<u64>, role: Role, name: &str) -> Slot {
        const SHOWN: u64 = 12;
        let size = range.end - range.start;
        let bytes = code::readable_bytes(self.scene.memory, span(range.start, size.min(SHOWN)));
        let number = bytes.iter().rfold(0u128, |number, &byte| number << 8 | u128::from(byte));
        let value = match size {
            1 | 2 | 4 | 8 if number < 10 && role != Role::ReturnAddress => number.to_string(),
            1 | 2 | 4 | 8 => format!("{number:#x}"),
            _ => {
                Vec::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))).join(" ")
                    + if size > SHOWN { " ..." } else { "" }
            }
        };
        let points_to = self.pointee(number as u64).filter(|_| size == 8);
        Slot { name: name.into(), value, points_to, ..blank(range, role) }
    }

    fn pointee(&self, address: u64) -> Option<Pointee> {
        self.atlas.describe(address).map(|name| Pointee { address, name })
    }

    fn variable(&self, variables::Variable { name, is_argument, value, .. }: &variables::Variable) -> Variable {
        let memory = self.scene.memory;
        let pointer = match value.of_type.shape() {
            Shape::Pointer(_) | Shape::Reference(_) => value.integer(memory).ok().map(|address| address as u64),
            _ => value.elements(memory).and_then(|(elements, _)| elements.address()),
        };
        Variable {
            name: name.clone(),
            type_name: value.of_type.name(),
            declaration: declaration(&value.of_type.name(), name),
            argument: *is_argument,
            value: value.show(memory, ROOM, false),
            address: value.address(),
            register: if let Storage::Register(number, _) = value.storage {
                Some(registers::name(number))
            } else {
                None
            },
            points_to: pointer.and_then(|address| self.pointee(address)),
            changed: false,
        }
    }

    /// Without debugging information, the registers that may hold arguments, as long as they still do.
    fn argument_registers(&self, frame: &Frame) -> Vec<Variable> {
        let start = self.scene.program.function_range(frame.rip).map(|function| function.start);
        let is_fresh = start.is_some_and(|start| frame.rip <= self.scene.after_prologue(start));
        let registers =
            ARGUMENTS.into_iter().filter(|_| is_fresh).filter_map(|number| Some((number, frame.register(number)?)));
        let variables = registers.zip(1..).map(|((number, value), position)| Variable {
            name: format!("argument {position}"),
            type_name: String::new(),
            declaration: format!("argument {position}"),
            argument: true,
            value: format!("{value:#x}"),
            address: None,
            register: Some(registers::name(number)),
            points_to: self.pointee(value),
            changed: false,
        });
        variables.collect()
    }
}

fn blank(range: Range<u64>, role: Role) -> Slot {
    let size = range.end - range.start;
    Slot {
        address: range.start,
        size,
        role,
        name: String::new(),
        value: String::new(),
        points_to: None,
        note: None,
        changed: false,
    }
}

/// Such as `char *name` or `int table[4]`.
pub fn declaration(type_name: &str, name: &str) -> String {
    let (before, after) = type_name.split_at(
        type_name
            .find("(*")
            .map(|at| at + 2)
            .or(type_name.find('[').filter(|&at| at > 1 && !type_name.starts_with('&')))
            .unwrap_or(type_name.len()),
    );
    format!("{before}{}{name}{after}", if before.is_empty() || before.ends_with(['*', '&']) { "" } else { " " })
}

/// Which register each argument came in, up to the first structure: the rules for those are intricate.
fn argument_registers<'a>(variables: impl Iterator<Item = &'a variables::Variable>) -> Vec<(&'a str, String)> {
    let (mut integers, mut floats) = (ARGUMENTS.into_iter(), registers::FIRST_VECTOR..registers::FIRST_VECTOR + 8);
    let registers = variables.filter(|variable| variable.is_argument).map_while(|variable| {
        let register = match variable.value.of_type.shape() {
            _ if !variable.follows_convention || variable.value.of_type.size()? > 8 => return None,
            Shape::Number(Encoding::Float) => floats.next(),
            Shape::Number(_) | Shape::Enumeration(_) | Shape::Pointer(_) | Shape::Reference(_) => integers.next(),
            _ => return None,
        };
        Some(register.map(|register| (&*variable.name, registers::name(register))))
    });
    registers.flatten().collect()
}
