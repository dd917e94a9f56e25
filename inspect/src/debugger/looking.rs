//! The commands that only look.

use mini64_cpu::{Register, Registers};

use super::breakpoints::Point;
use super::commands::parse_count;
use super::expression::Evaluator;
use super::{Answer, Debugger, view};
use crate::pointers::Atlas;
use crate::stack::{Activation, Backtrace};
use crate::text::{Line, Order, Tone, grouped};
use crate::value::{Encoding, Shape, Storage, Type, Value, quoted_string};
use crate::{Error, SourceLine, code};

/// About how many characters `print` may use.
const ROOM: usize = 400;
const MOST_UNITS: u64 = 4096;

impl Debugger {
    /// The selected thread's calls and registers.
    pub(super) fn selected(&mut self) -> (Backtrace, Registers) {
        let scene = self.quick_scene();
        let registers = scene.registers(self.thread).clone();
        let backtrace = scene.backtrace(&registers);
        self.frame = self.frame.min(backtrace.calls.len() - 1);
        (backtrace, registers)
    }

    pub(super) fn evaluate<T>(
        &mut self,
        text: &str,
        then: impl FnOnce(&Evaluator, Value) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let ((backtrace, registers), scene) = (self.selected(), self.quick_scene());
        let evaluator = Evaluator::new(&scene, &backtrace, self.frame, &registers);
        then(&evaluator, evaluator.evaluate(text)?)
    }

    /// A variable, or what an address points at.
    pub(super) fn value_in_memory(&mut self, text: &str) -> Result<Value, Error> {
        self.evaluate(text, |evaluator, value| match (&value.storage, value.of_type.shape()) {
            (Storage::Memory(_), _) => Ok(value),
            (Storage::Register(..), _) => Err(Error::Unknown(format!("{text} is in a register, not in memory"))),
            (_, Shape::Pointer(target)) if target.size().is_some() => {
                Ok(Value::at(target, evaluator.integer(&value)? as u64))
            }
            _ => Ok(Value::at(Type::LONG, evaluator.integer(&value)? as u64)),
        })
    }

    pub(super) fn current_line(&mut self) -> Result<SourceLine, Error> {
        let line = self.selected().0.calls[self.frame].site().line.clone();
        line.ok_or_else(|| Error::Unknown("this function has no line numbers".into()))
    }

    /// Where the selected call is, with its source line or else its instruction.
    pub(super) fn describe_frame(&mut self) -> Vec<Line> {
        let (backtrace, _) = self.selected();
        let call = &backtrace.calls[self.frame];
        let thread = if self.quick_scene().machine.threads().len() > 1 {
            format!(" in thread {}", self.thread)
        } else {
            String::new()
        };
        let title = call
            .title(self.frame)
            .with(Tone::Dim, format_args!("{thread}, after {} instructions", grouped(self.session.history.now())));
        let source =
            call.site().line.as_ref().and_then(|line| self.source_lines(line, line.line..line.line + 1)?.pop());
        let is_mid_line =
            self.frame == 0 && self.session.program.users_line(call.frame.rip).is_none_or(|(_, starts)| !starts);
        let instruction =
            (is_mid_line || source.is_none()).then(|| self.code_line(call.frame.rip, call.frame.rip)).flatten();
        [title].into_iter().chain(source).chain(instruction).collect()
    }

    fn source_lines(&mut self, current: &SourceLine, numbers: std::ops::Range<u32>) -> Option<Vec<Line>> {
        let text = self.source(&current.file)?;
        let line = |number: u32| {
            let tone = if number == current.line { Tone::Current } else { Tone::Plain };
            Some(
                Line::new(Tone::Dim, format_args!("{number:<5} "))
                    .with(tone, text.get(number.checked_sub(1)? as usize)?),
            )
        };
        Some(numbers.filter_map(line).collect())
    }

    fn code_line(&self, address: u64, current: u64) -> Option<Line> {
        let (tone, mark) = if address == current { (Tone::Current, "=>") } else { (Tone::Plain, "  ") };
        Some(
            Line::new(Tone::Dim, format_args!("{mark} {address:#x}  "))
                .with(tone, self.quick_scene().disassemble(address, self.syntax)?),
        )
    }

    pub(super) fn list_source(&mut self, line: &str) -> Answer {
        let current = self.current_line()?;
        let middle = if line.is_empty() { current.line } else { parse_count(line)?.min(1 << 30) as u32 };
        let lines = self.source_lines(&current, middle.saturating_sub(5)..middle.saturating_add(5));
        lines.ok_or_else(|| Error::Unknown(format!("cannot find the source file {}", current.file)))
    }

    pub(super) fn disassemble(&mut self, place: &str) -> Answer {
        let (place, rip) = (self.place(place)?, self.selected().0.calls[self.frame].frame.rip);
        let scene = self.quick_scene();
        let address = *scene.addresses(&place).first().ok_or_else(|| scene.unknown_place(&place))?;
        let function = scene.program.function_range(address).unwrap_or(crate::ranges::span(address, 64));
        Ok(code::decode_range(scene.memory, function)
            .iter()
            .filter_map(|instruction| self.code_line(instruction.ip(), rip))
            .collect())
    }

    pub(super) fn print(&mut self, text: &str) -> Answer {
        let (hexadecimal, text) = text.strip_prefix("/x").map_or((false, text), |rest| (true, rest.trim()));
        let value = self.evaluate(text, |_, value| Ok(value))?;
        Ok(vec![self.describe_value(text, &value, hexadecimal)])
    }

    fn describe_value(&self, name: &str, value: &Value, hexadecimal: bool) -> Line {
        let scene = self.quick_scene();
        let line = Line::new(Tone::Variable, name)
            .with(Tone::Plain, format_args!(" = {}", value.show(scene.memory, ROOM, hexadecimal)));
        let pointer = value.integer(scene.memory).ok().filter(|_| matches!(value.of_type.shape(), Shape::Pointer(_)));
        let target = pointer.and_then(|address| Atlas::new(&scene, &[]).describe(address as u64));
        target.iter().fold(line, |line, target| line.with(Tone::Dim, format_args!(" → {target}")))
    }

    pub(super) fn result_type(&mut self) -> Option<Type> {
        let (backtrace, _) = self.selected();
        let site = backtrace.calls[self.frame].site();
        Some(Type::of(&site.scope.as_ref().filter(|_| !site.is_inlined)?.function))
    }

    /// What a function has just returned, if that is a number or a pointer.
    pub(super) fn describe_result(&self, of_type: Type) -> Option<Line> {
        let registers = self.quick_scene().registers(self.thread);
        let bits = match of_type.shape() {
            _ if !(1..=8).contains(&of_type.size()?) => return None,
            Shape::Number(Encoding::Float) => registers.vector[0][0] as u64,
            Shape::Number(_) | Shape::Enumeration(_) | Shape::Pointer(_) | Shape::Reference(_) => {
                registers[Register::Rax]
            }
            _ => return None,
        };
        Some(self.describe_value("result", &Value::number(of_type, bits), false))
    }

    pub(super) fn examine(&mut self, text: &str) -> Answer {
        let (options, text) =
            text.strip_prefix('/').map_or(("", text), |rest| rest.split_once(' ').unwrap_or((rest, "")));
        let (count, letters) =
            options.split_at(options.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(options.len()));
        let (count, mut format, mut unit) = (parse_count(count)?.min(MOST_UNITS), 'x', None);
        for letter in letters.chars() {
            match "bhwg".find(letter) {
                Some(power) => unit = Some(1 << power),
                None if "xducsi".contains(letter) => format = letter,
                None => return Err(Error::Usage(format!("`{letter}` is no format (x d u c s i) or unit (b h w g)"))),
            }
        }
        let mut address = self.evaluate(text, |evaluator, value| evaluator.integer(&value))? as u64;
        self.examined = Some(address);
        let (scene, mut lines) = (self.quick_scene(), Vec::new());
        let unit = unit.unwrap_or(if format == 'c' { 1 } else { 4 });
        let encoding =
            [('d', Encoding::Signed), ('c', Encoding::SignedCharacter)].into_iter().find(|each| each.0 == format);
        let of_type = Type::Number("", encoding.map_or(Encoding::Unsigned, |found| found.1), unit);
        let per_line = if "si".contains(format) { 1 } else { (16 / unit).min(8) };
        for first in (0..count).step_by(per_line as usize) {
            let unmapped = || Error::from(crate::value::Unreadable::Unmapped(address));
            let start = Line::new(Tone::Dim, format_args!("{address:#x}  "));
            let (line, length) = match format {
                'i' => (
                    self.code_line(address, self.position().0),
                    code::decode(scene.memory, address).map_or(0, |instruction| instruction.len() as u64),
                ),
                's' => {
                    let length = code::readable_bytes(scene.memory, crate::ranges::span(address, MOST_UNITS))
                        .iter()
                        .take_while(|&&byte| byte != 0)
                        .count();
                    (
                        quoted_string(scene.memory, address, ROOM).map(|text| start.with(Tone::Plain, text)),
                        length as u64 + 1,
                    )
                }
                _ => {
                    let show = |index| {
                        Value::at(of_type.clone(), address.wrapping_add(index * unit)).show(
                            scene.memory,
                            0,
                            format == 'x',
                        )
                    };
                    let units = (0..per_line.min(count - first))
                        .map(|index| format!("{:>1$}", show(index), 2 * unit as usize + 4));
                    (
                        scene.memory.region_at(address).map(|_| start.with(Tone::Plain, String::from_iter(units))),
                        per_line * unit,
                    )
                }
            };
            lines.push(line.ok_or_else(unmapped)?);
            address = address.wrapping_add(length);
        }
        Ok(lines)
    }

    pub(super) fn list_calls(&mut self, _: &str) -> Answer {
        Ok(self.selected().0.draw(12, 200))
    }

    pub(super) fn select_frame(&mut self, number: &str) -> Answer {
        let number = if number.is_empty() { self.frame } else { parse_count(number)? as usize };
        if number >= self.selected().0.calls.len() {
            return Err(Error::Unknown(format!("there is no frame {number}")));
        }
        self.frame = number;
        Ok(self.describe_frame())
    }

    pub(super) fn move_frame(&mut self, count: &str, direction: isize) -> Answer {
        let number = self.frame.checked_add_signed(direction * parse_count(count)?.min(1 << 30) as isize);
        self.select_frame(&number.ok_or_else(|| Error::Unknown("there is no frame below frame 0".into()))?.to_string())
    }

    pub(super) fn select_thread(&mut self, id: &str) -> Answer {
        let thread =
            self.quick_scene().machine.threads().iter().map(|thread| thread.id).find(|thread| thread.to_string() == id);
        self.thread =
            thread.ok_or_else(|| Error::Unknown(format!("there is no thread `{id}`; `info threads` lists them")))?;
        self.select_frame("0")
    }

    pub(super) fn info(&mut self, topic: &str) -> Answer {
        let ((backtrace, registers), scene) = (self.selected(), self.quick_scene());
        let is = |name: &str| !topic.is_empty() && name.starts_with(topic);
        let lines: Vec<Line> = if is("args") || is("locals") {
            let variables = Activation::new(&scene, &backtrace, self.frame).variables();
            let wanted = variables.iter().filter(|variable| variable.is_argument == is("args"));
            wanted.map(|variable| self.describe_value(&variable.name, &variable.value, false)).collect()
        } else if is("registers") {
            view::register_values(&scene, &registers).iter().map(view::RegisterValue::draw).collect()
        } else if is("threads") {
            let line = |thread: &mini64_kernel::ThreadView| {
                let backtrace = scene.backtrace(thread.registers);
                let index = backtrace.first_users_call().unwrap_or(0);
                Line::plain(format_args!("{} {} ", if thread.id == self.thread { '*' } else { ' ' }, thread.id))
                    .then(backtrace.calls[index].title(index))
            };
            scene.machine.threads().iter().map(line).collect()
        } else if is("breakpoints") || is("watchpoints") {
            let line = |(number, point): (_, &Point)| match point {
                Point::Break { place, condition: Some(condition), .. } => {
                    format!("{number}  break {place} if {condition}")
                }
                Point::Break { place, .. } => format!("{number}  break {place}"),
                Point::Watch(watched) => format!("{number}  watch {}", watched.text),
            };
            self.breakpoints.points.iter().map(line).map(Line::plain).collect()
        } else {
            return Err(Error::Usage("`info` knows args, breakpoints, locals, registers and threads".into()));
        };
        Ok(if lines.is_empty() { vec![Line::new(Tone::Dim, "There are none.")] } else { lines })
    }

    pub(super) fn draw_stack(&mut self, _: &str) -> Answer {
        Ok(self.session.stack(self.thread)?.draw(Order::HighFirst, false))
    }

    pub(super) fn draw_map(&mut self, _: &str) -> Answer {
        Ok(self.session.map().draw(Order::HighFirst, false))
    }
}
