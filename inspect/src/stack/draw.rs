//! Draws a stack as text.

use super::{Pointee, Role, Slot, Stack, StackFrame, Variable};
use crate::SourceLine;
use crate::text::{Line, Order, Tone, counted};

/// The width of the address and the size, to the left of the frames.
const MARGIN: usize = 20;
const WIDEST_NAME: usize = 24;

/// Such as `#1 func1 at frames.c:12`.
pub fn title(number: usize, function: &str, source: &Option<SourceLine>, inlined: bool, tail_call: bool) -> Line {
    let line = Line::new(Tone::Dim, format_args!("#{number} ")).with(Tone::Heading, function);
    let line = source.iter().fold(line, |line, source| line.with(Tone::Plain, format_args!(" at {source}")));
    let marks =
        [(inlined, " (inlined: it uses its caller's frame)"), (tail_call, " (made a tail call: its frame is gone)")];
    marks.iter().filter(|(applies, _)| *applies).fold(line, |line, (_, mark)| line.with(Tone::Dim, mark))
}

impl Stack {
    /// The picture. A `narrow` one has only the ends of addresses, and no notes.
    pub fn draw(&self, order: Order, narrow: bool) -> Vec<Line> {
        let names = self.frames.iter().flat_map(|frame| &frame.slots).map(|slot| slot.name.chars().count());
        let pen = Pen { stack: self, order, narrow, name_width: names.max().unwrap_or(0).min(WIDEST_NAME) };
        let is_folded = |frame: &StackFrame| frame.library && frame.number > 0;
        let groups = self.frames.chunk_by(|a, b| is_folded(a) && is_folded(b)).flat_map(|group| {
            let drawn = if is_folded(&group[0]) { pen.library(group) } else { pen.frame(&group[0]) };
            let omitted = group.iter().filter_map(|frame| frame.omitted_after.as_ref());
            std::iter::once(drawn).chain(omitted.map(|text| vec![pen.edge("┆  ").with(Tone::Dim, text)]))
        });
        order.arrange(groups).into_iter().flatten().chain([pen.edge("└─")]).collect()
    }
}

struct Pen<'a> {
    stack: &'a Stack,
    order: Order,
    narrow: bool,
    name_width: usize,
}

impl Pen<'_> {
    fn edge(&self, edge: &str) -> Line {
        let margin = if self.narrow { 5 } else { MARGIN };
        Line::new(Tone::Dim, format_args!("{:margin$}{edge}", ""))
    }

    fn library(&self, frames: &[StackFrame]) -> Vec<Line> {
        let names = self.order.arrange(frames.iter().map(|frame| &*frame.function));
        let names = match names[..] {
            [first, _, _, .., last] => format!("{first} ... {last}"),
            _ => names.join(", "),
        };
        vec![
            self.edge("├─ ")
                .with(Tone::Dim, format_args!("{} of library code: {names}", counted(frames.len() as u64, "frame"))),
        ]
    }

    fn frame(&self, frame: &StackFrame) -> Vec<Line> {
        let heading =
            self.edge("├─ ").then(title(frame.number, &frame.function, &frame.source, frame.inlined, frame.tail_call));
        let slots = || self.stack.frames.iter().flat_map(|frame| &frame.slots);
        let elsewhere =
            frame.variables.iter().filter(|variable| !slots().any(|slot| Some(slot.address) == variable.address));
        let slots = self.order.arrange(&frame.slots).into_iter().map(|slot| self.slot(slot));
        [heading].into_iter().chain(elsewhere.map(|variable| self.variable(variable))).chain(slots).collect()
    }

    /// One that is not on the stack.
    fn variable(&self, variable: &Variable) -> Line {
        let place = match (&variable.register, variable.address) {
            (Some(register), _) => register,
            (_, Some(_)) if !self.narrow => "not on the stack",
            _ => "",
        };
        let margin = if self.narrow { 4 } else { MARGIN - 1 };
        let line = Line::new(Tone::Dim, format_args!("{place:>margin$} │ "));
        let line = line.with(Tone::Variable, format_args!("{:1$}  ", variable.declaration, self.name_width));
        let line = value(line, &variable.value, variable.changed, &variable.points_to);
        if variable.argument && !self.narrow && !variable.type_name.is_empty() {
            line.with(Tone::Dim, "  (argument)")
        } else {
            line
        }
    }

    fn slot(&self, slot: &Slot) -> Line {
        let mut line = match self.narrow {
            true => Line::new(Tone::Dim, format_args!("{:04x} │ ", slot.address & 0xffff)),
            false => Line::new(Tone::Dim, format_args!("{:#14x}{:5} │ ", slot.address, slot.size)),
        };
        let tone = match slot.role {
            Role::Argument | Role::Local => Tone::Variable,
            Role::ReturnAddress | Role::SavedRegister | Role::Canary => Tone::Linkage,
            Role::Unnamed | Role::Padding | Role::RedZone => Tone::Dim,
        };
        line = match &*slot.value {
            "" => line.with(tone, &slot.name),
            // Where there is little room, what a saved pointer means says more than its digits.
            _ if self.narrow && tone == Tone::Linkage && slot.points_to.is_some() => {
                value(line.with(tone, &slot.name), "", false, &slot.points_to)
            }
            text => value(
                line.with(tone, format_args!("{:1$}  ", slot.name, self.name_width)),
                text,
                slot.changed,
                &slot.points_to,
            ),
        };
        line = match &slot.note {
            Some(note) if note.ends_with('!') => line.with(Tone::Warning, format_args!("  {note}")),
            Some(note) if !self.narrow => line.with(Tone::Dim, format_args!("  ({note})")),
            _ => line,
        };
        let is_frame_pointer = slot.address == self.stack.rbp && slot.role == Role::SavedRegister;
        match (slot.address == self.stack.rsp, is_frame_pointer) {
            (true, true) => line.with(Tone::Current, "  ◀ rsp, rbp"),
            (true, false) => line.with(Tone::Current, "  ◀ rsp"),
            (false, true) => line.with(Tone::Current, "  ◀ rbp"),
            (false, false) => line,
        }
    }
}

fn value(line: Line, text: &str, changed: bool, points_to: &Option<Pointee>) -> Line {
    let line = line.with(if changed { Tone::Changed } else { Tone::Plain }, text);
    points_to.iter().fold(line, |line, target| line.with(Tone::Dim, format_args!(" → {}", target.name)))
}
