//! The table of commands, and those that move or set traps.

use mini64_cpu::Watch;

use super::breakpoints::{Point, Watched};
use super::stepping::Journey;
use super::{Answer, Debugger};
use crate::history::Halt;
use crate::ranges::span;
use crate::text::{Line, Tone, counted};
use crate::{Error, Place};

struct Command {
    /// The full name, and then the short ones. Any start of the name will do if it is no other's.
    names: &'static [&'static str],
    arguments: &'static str,
    help: &'static str,
    run: fn(&mut Debugger, &str) -> Answer,
}

macro_rules! commands {
    ($($($name:literal)|+, $arguments:literal, $help:literal, $run:expr;)*) => {
        &[$(Command { names: &[$($name),+], arguments: $arguments, help: $help, run: $run }),*]
    };
}

#[rustfmt::skip]
const COMMANDS: &[Command] = commands! {
    "continue" | "c", "[N]", "run to a breakpoint, a watchpoint or the end", |it, count| it.forwards(count, |it| it.advance(u64::MAX, &[]));
    "step" | "s", "[N]", "run to the next line, entering calls", |it, count| it.forwards(count, |it| it.step_line(false));
    "next" | "n", "[N]", "run to the next line of this function", |it, count| it.forwards(count, |it| it.step_line(true));
    "stepi" | "si", "[N]", "run one instruction", |it, count| it.forwards(count, |it| it.step_instruction(false));
    "nexti" | "ni", "[N]", "run one instruction, or a whole call", |it, count| it.forwards(count, |it| it.step_instruction(true));
    "finish" | "fin", "", "run until this function returns", Debugger::finish;
    "reverse-continue" | "rc", "[N]", "continue, backwards", |it, count| it.repeat(count, |it| it.retreat(0));
    "reverse-step" | "rs", "[N]", "step, backwards", |it, count| it.repeat(count, |it| it.step_line_back(false));
    "reverse-next" | "rn", "[N]", "next, backwards", |it, count| it.repeat(count, |it| it.step_line_back(true));
    "reverse-stepi" | "rsi", "[N]", "stepi, backwards", |it, count| it.repeat(count, |it| it.step_instruction_back(false));
    "reverse-nexti" | "rni", "[N]", "nexti, backwards", |it, count| it.repeat(count, |it| it.step_instruction_back(true));
    "reverse-finish" | "rf", "", "go back to the call of this function", |it, _| it.repeat("", Debugger::finish_call_back);
    "goto", "N", "go to the moment when N instructions have run", Debugger::go_to;
    "until" | "u" | "advance", "WHERE", "run to a function, a line or an address", Debugger::until;
    "start", "", "go back to the start of main", |it, _| it.start();
    "run" | "r", "", "go back to the start, and continue", Debugger::run;
    "break" | "b", "[WHERE] [if TEST]", "stop at a function, [FILE:]LINE or *ADDRESS", |it, place| it.add_breakpoint(place, false);
    "tbreak", "[WHERE] [if TEST]", "the same, once", |it, place| it.add_breakpoint(place, true);
    "watch", "VALUE", "stop when a value in memory changes", |it, value| it.add_watchpoint(value, false, true);
    "rwatch", "VALUE", "stop when it is read", |it, value| it.add_watchpoint(value, true, false);
    "awatch", "VALUE", "stop when it is read or written", |it, value| it.add_watchpoint(value, true, true);
    "delete" | "d", "[N...]", "remove these breakpoints and watchpoints, or all", Debugger::delete;
    "clear", "[WHERE]", "remove the breakpoints at a place", Debugger::clear;
    "who-wrote", "VALUE | ADDRESS", "find the instruction that last wrote there", Debugger::who_wrote;
    "print" | "p", "[/x] VALUE", "show a variable, a $register or a C expression", Debugger::print;
    "x", "[/NFU] ADDRESS", "show N units (b h w g) of memory as x d u c s or i", Debugger::examine;
    "backtrace" | "bt" | "where", "", "list the unfinished calls", Debugger::list_calls;
    "frame" | "f", "[N]", "select call N", Debugger::select_frame;
    "up", "[N]", "select the caller", |it, count| it.move_frame(count, 1);
    "down", "[N]", "select the callee", |it, count| it.move_frame(count, -1);
    "thread" | "t", "ID", "select a thread", Debugger::select_thread;
    "info" | "i", "WHAT", "args, breakpoints, locals, registers or threads", Debugger::info;
    "list" | "l", "[LINE]", "show the source", Debugger::list_source;
    "disassemble", "[WHERE]", "show a function's instructions", Debugger::disassemble;
    "stack", "", "draw the frames", Debugger::draw_stack;
    "map", "", "draw the address space", Debugger::draw_map;
    "help" | "h", "", "show this list", |_, _| Ok(help());
    "quit" | "q" | "exit", "", "leave", |it, _| { it.has_quit = true; Ok(Vec::new()) };
};

fn help() -> Vec<Line> {
    let line = |command: &Command| {
        let usage = format!("{} {}", command.names[..command.names.len().min(2)].join(", "), command.arguments);
        Line::new(Tone::Heading, format_args!("{usage:27}")).with(Tone::Plain, command.help)
    };
    COMMANDS.iter().map(line).collect()
}

pub fn parse_count(text: &str) -> Result<u64, Error> {
    if text.is_empty() {
        Ok(1)
    } else {
        text.replace([',', '_'], "").parse().map_err(|_| Error::Usage(format!("`{text}` is not a count")))
    }
}

impl Debugger {
    /// Carries out one line. An empty one, or a comment that starts with `#`, does nothing.
    pub fn execute(&mut self, line: &str) -> Answer {
        let line = line.trim();
        let (name, arguments) =
            line.split_at(line.find(|next: char| !next.is_alphanumeric() && next != '-').unwrap_or(line.len()));
        if line.is_empty() || line.starts_with('#') {
            return Ok(Vec::new());
        }
        let candidates =
            Vec::from_iter(COMMANDS.iter().filter(|command| !name.is_empty() && command.names[0].starts_with(name)));
        let command = match (COMMANDS.iter().find(|command| command.names.contains(&name)), &candidates[..]) {
            (Some(command), _) | (None, &[command]) => command,
            (None, []) => {
                return Err(Error::Usage(format!(
                    "there is no command `{}`; `help` lists them",
                    line.split(' ').next().unwrap_or(line)
                )));
            }
            (None, _) => {
                let names = Vec::from_iter(candidates.iter().map(|command| command.names[0])).join(", ");
                return Err(Error::Usage(format!("`{name}` could be {names}")));
            }
        };
        if command.arguments.is_empty() && !arguments.is_empty() {
            return Err(Error::Usage(format!("`{}` takes no arguments", command.names[0])));
        }
        self.session.scene();
        (command.run)(self, arguments.trim())
    }

    fn forwards(&mut self, count: &str, journey: fn(&mut Debugger) -> Journey) -> Answer {
        self.repeat(count, |debugger| {
            debugger.depart();
            journey(debugger)
        })
    }

    fn repeat(&mut self, count: &str, journey: impl Fn(&mut Debugger) -> Journey) -> Answer {
        let mut halt = Halt::Arrived;
        for turn in 0..parse_count(count)? {
            halt = if turn > 0 && (self.session.history.should_stop)() { Halt::Interrupted } else { journey(self)? };
            match halt {
                Halt::Arrived => {}
                Halt::Event(thread, _) => self.thread = thread,
                _ => break,
            }
        }
        self.report(halt)
    }

    fn finish(&mut self, _: &str) -> Answer {
        let result_type = self.result_type();
        self.depart();
        let halt = self.finish_call()?;
        let result = result_type.filter(|_| halt == Halt::Arrived).and_then(|of_type| self.describe_result(of_type));
        Ok(self.report(halt)?.into_iter().chain(result).collect())
    }

    fn go_to(&mut self, moment: &str) -> Answer {
        if moment.is_empty() {
            return Err(Error::Usage("`goto` needs a number of instructions".into()));
        }
        let halt = self.session.history.go_to(parse_count(moment.trim_start_matches('#'))?)?;
        self.follow_current_thread();
        self.report(halt)
    }

    fn run(&mut self, _: &str) -> Answer {
        self.session.history.go_to(0)?.unless_interrupted()?;
        self.breakpoints.look(&self.session.scene());
        self.repeat("", |debugger| debugger.advance(u64::MAX, &[]))
    }

    fn until(&mut self, place: &str) -> Answer {
        let place = self.place(place)?;
        let scene = self.session.scene();
        let goals = Vec::from_iter(scene.addresses(&place).into_iter().map(|address| (address, 0)));
        if goals.is_empty() {
            return Err(scene.unknown_place(&place));
        }
        self.depart();
        self.repeat("", |debugger| debugger.advance(u64::MAX, &goals))
    }

    /// As in gdb, a bare number is a line of the current file, and an address comes after a star.
    pub(super) fn place(&mut self, text: &str) -> Result<Place, Error> {
        match (text.strip_prefix('*'), text.parse()) {
            _ if text.is_empty() => Ok(Place::Address(self.selected().0.calls[self.frame].frame.rip)),
            (Some(address), _) => {
                self.evaluate(address, |evaluator, value| Ok(Place::Address(evaluator.integer(&value)? as u64)))
            }
            (_, Ok(line)) => Ok(Place::Line(self.current_line()?.file.to_string(), line)),
            _ => match text.parse()? {
                Place::Instruction(_) => Err(Error::Usage("`goto` goes to an instruction by its number".into())),
                place => Ok(place),
            },
        }
    }

    fn add_breakpoint(&mut self, text: &str, is_temporary: bool) -> Answer {
        let spaced = format!(" {text}");
        let (place, condition) =
            spaced.split_once(" if ").map_or((text, None), |(place, test)| (place.trim(), Some(test.to_string())));
        let place = self.place(place)?;
        let scene = self.session.scene();
        let addresses = scene.addresses(&place);
        let whereabouts = match addresses.first() {
            None if !scene.program.is_dynamic() => return Err(scene.unknown_place(&place)),
            None => format!("waits for a library to be loaded: {}", scene.unknown_place(&place)),
            Some(&first) => {
                let others = Some(addresses.len() as u64 - 1)
                    .filter(|&others| others > 0)
                    .map(|others| format!(", and {}", counted(others, "other place")));
                format!("at {first:#x}: {}{}", scene.program.sites(first)[0], others.unwrap_or_default())
            }
        };
        let place = if let Place::Line(file, line) = &place
            && !addresses.is_empty()
        {
            Place::Line(crate::text::file_name(file).into(), *line)
        } else {
            place
        };
        let number = self.breakpoints.add(Point::Break { place, addresses, condition, is_temporary });
        Ok(vec![Line::plain(format_args!("Breakpoint {number} {whereabouts}"))])
    }

    fn add_watchpoint(&mut self, text: &str, reads: bool, writes: bool) -> Answer {
        const LARGEST: u64 = 1 << 20;
        let text = text.trim_start_matches("-location").trim_start_matches("-l ").trim();
        let value = self.value_in_memory(text)?;
        let (address, size) = (value.address().unwrap_or(0), value.of_type.size().unwrap_or(8).max(1));
        if size > LARGEST {
            return Err(Error::Usage(format!("{text} is larger than 1 MiB; watch a part of it")));
        }
        let (backtrace, _) = self.selected();
        let owner = backtrace.calls.iter().find(|call| {
            call.has_frame()
                && call.frame.cfa.is_some_and(|cfa| (call.frame.rsp().saturating_sub(128)..cfa).contains(&address))
        });
        let is_variable = text.starts_with(|first: char| first.is_alphabetic() || first == '_');
        let frame = owner
            .filter(|_| is_variable)
            .and_then(|call| Some((self.thread, call.frame.cfa?, call.site().function.to_string())));
        let watch = Watch { range: span(address, size), reads, writes };
        let number = self.breakpoints.add(Point::Watch(Watched {
            text: text.into(),
            of_type: value.of_type,
            watch,
            frame,
            bytes: Vec::new(),
            earlier: Vec::new(),
        }));
        Ok(vec![Line::plain(format_args!("Watchpoint {number} on {text}: {} at {address:#x}", counted(size, "byte")))])
    }

    fn delete(&mut self, numbers: &str) -> Answer {
        if numbers.is_empty() {
            self.breakpoints.points.clear();
        }
        for number in numbers.split_whitespace() {
            let removed = number.parse().ok().and_then(|number| self.breakpoints.points.remove(&number));
            removed.ok_or_else(|| Error::Unknown(format!("there is no breakpoint {number}")))?;
        }
        Ok(Vec::new())
    }

    fn clear(&mut self, place: &str) -> Answer {
        let place = self.place(place)?;
        let there = self.session.scene().addresses(&place);
        let is_there = |_: &u32, point: &mut Point| matches!(point, Point::Break { addresses, .. } if !addresses.is_disjoint(&there));
        match self.breakpoints.points.extract_if(.., is_there).count() {
            0 => Err(Error::Unknown(format!("there is no breakpoint at {place}"))),
            _ => Ok(Vec::new()),
        }
    }

    fn who_wrote(&mut self, text: &str) -> Answer {
        let value = self.value_in_memory(text)?;
        let (address, size) = (value.address().unwrap_or(0), value.of_type.size().unwrap_or(1).max(1));
        Ok(vec![Line::plain(match self.session.who_wrote(span(address, size), self.syntax)? {
            Some(writer) => format!("{text} was last written by {writer}."),
            None => format!("Nothing has written to {text} since it was mapped."),
        })])
    }
}
