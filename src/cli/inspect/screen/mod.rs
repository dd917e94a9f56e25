//! The debugger's full-screen interface: reading keys, and running what is typed.

mod layout;
mod panes;

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Context;
use mini64::inspect::debugger::{Answer, Debugger, View};
use mini64::inspect::text::{Line, Tone};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

use super::debug::PROMPT;
use super::streams::{Input, Output};
use crate::cli::Failure;
use panes::Pane;

/// How much of the guest's output, and how many lines of the console, are kept.
const OUTPUT_CAPACITY: usize = 1 << 20;
const CONSOLE_CAPACITY: usize = 10_000;

/// What is on the screen.
#[derive(Default)]
struct Contents {
    program: String,
    view: Option<View>,
    source: Option<Rc<[String]>>,
    /// The latest of the guest's output, and how much came before that.
    output: Vec<u8>,
    output_dropped: u64,
    console: Vec<Line>,
    /// How many of the console's lines are the latest answer, and how far the user has scrolled back.
    answer_length: usize,
    scrolled: usize,
    /// Which pane a small screen shows on the right.
    chosen: Pane,
    mode: Mode,
    typed: String,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Mode {
    #[default]
    Command,
    Running,
    GuestInput,
}

/// The guest's streams share it with the main loop, since the guest may ask for input in the middle of a command.
struct Screen {
    terminal: DefaultTerminal,
    contents: Contents,
    commands: Vec<String>,
    /// Keys that were pressed while the guest ran.
    typed_ahead: std::collections::VecDeque<KeyEvent>,
}

/// Shows the debugger that `open` makes, until the user quits.
pub fn run(
    program: &str,
    input: Option<Input>,
    open: impl FnOnce(Option<Input>, Output) -> Result<Debugger, Failure>,
) -> Result<Debugger, Failure> {
    let terminal = ratatui::try_init().context("cannot use the terminal")?;
    let contents = Contents { program: program.into(), ..Contents::default() };
    let screen =
        Rc::new(RefCell::new(Screen { terminal, contents, commands: Vec::new(), typed_ahead: Default::default() }));
    let shared = screen.clone();
    let output = Output::Captured(Box::new(move |bytes| shared.borrow_mut().contents.add_output(bytes)));
    let debugger = open(input.or_else(|| Some(ask_for_input(screen.clone()))), output).and_then(|mut debugger| {
        let shared = screen.clone();
        debugger.session.history.should_stop = Box::new(move || shared.borrow_mut().was_interrupted());
        converse(&screen, &mut debugger).context("cannot use the terminal")?;
        Ok(debugger)
    });
    _ = screen.borrow_mut().terminal.show_cursor();
    ratatui::restore();
    debugger
}

fn ask_for_input(screen: Rc<RefCell<Screen>>) -> Input {
    let mut unread = Vec::new();
    Box::new(move |length| {
        let screen = &mut *screen.borrow_mut();
        if unread.is_empty() {
            unread = screen
                .read_line(Mode::GuestInput)
                .ok()
                .flatten()
                .map(|line| (line + "\n").into_bytes())
                .unwrap_or_default();
            screen.contents.mode = Mode::Running;
        }
        unread.drain(..length.min(unread.len())).collect()
    })
}

fn converse(screen: &RefCell<Screen>, debugger: &mut Debugger) -> io::Result<()> {
    let mut answer = debugger.start();
    while !debugger.has_quit {
        let command = {
            let screen = &mut *screen.borrow_mut();
            screen.contents.update(debugger, answer);
            let Some(line) = screen.read_line(Mode::Command)? else { break };
            // As in gdb, an empty line repeats the last command.
            if !line.trim().is_empty() && screen.commands.last() != Some(&line) {
                screen.commands.push(line);
            }
            let command = screen.commands.last().cloned().unwrap_or_default();
            screen.contents.console.push(Line::new(Tone::Dim, PROMPT).with(Tone::Plain, &command));
            (screen.contents.mode, screen.contents.answer_length) = (Mode::Running, 0);
            screen.draw()?;
            command
        };
        answer = debugger.execute(&command);
    }
    Ok(())
}

impl Contents {
    fn update(&mut self, debugger: &mut Debugger, answer: Answer) {
        let lines = answer.unwrap_or_else(|error| vec![Line::new(Tone::Warning, error)]);
        (self.answer_length, self.scrolled) = (lines.len(), 0);
        self.console.extend(lines);
        self.console.drain(..self.console.len().saturating_sub(CONSOLE_CAPACITY));
        let view = debugger.view(self.view.as_ref());
        if self.view.as_ref().is_some_and(|earlier| {
            earlier.memory_start != view.memory_start && earlier.instructions == view.instructions
        }) {
            self.chosen = Pane::Memory;
        }
        self.source = view.source.as_ref().and_then(|line| debugger.source(&line.file));
        self.view = Some(view);
    }

    fn add_output(&mut self, bytes: &[u8]) {
        self.output.extend(bytes);
        if self.output.len() > 2 * OUTPUT_CAPACITY {
            self.output_dropped += self.output.drain(..self.output.len() - OUTPUT_CAPACITY).len() as u64;
        }
    }
}

impl Screen {
    fn draw(&mut self) -> io::Result<()> {
        self.terminal.draw(|frame| layout::draw(frame, &mut self.contents)).map(drop)
    }

    /// Nothing, for Ctrl-D.
    fn read_line(&mut self, mode: Mode) -> io::Result<Option<String>> {
        let mut recalled = self.commands.len();
        self.contents.mode = mode;
        loop {
            self.draw()?;
            let event = self.typed_ahead.pop_front().map_or_else(event::read, |key| Ok(Event::Key(key)))?;
            let Event::Key(key @ KeyEvent { kind: KeyEventKind::Press, .. }) = event else { continue };
            let contents = &mut self.contents;
            match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
                (KeyCode::Enter, _) | (KeyCode::Char('j'), true) => {
                    return Ok(Some(std::mem::take(&mut contents.typed)));
                }
                (KeyCode::Char('d'), true) if contents.typed.is_empty() => return Ok(None),
                (KeyCode::Char('c' | 'u'), true) => contents.typed.clear(),
                (KeyCode::Char('l'), true) => self.terminal.clear()?,
                (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => drop(contents.typed.pop()),
                (KeyCode::Char(character), false) => contents.typed.push(character),
                (KeyCode::Tab, _) => (contents.chosen, contents.answer_length) = (contents.chosen.next(), 0),
                (KeyCode::Esc, _) => (contents.answer_length, contents.scrolled) = (0, 0),
                (KeyCode::PageUp, _) => contents.scrolled += 10,
                (KeyCode::PageDown, _) => contents.scrolled = contents.scrolled.saturating_sub(10),
                (KeyCode::Up | KeyCode::Down, _) if mode == Mode::Command => {
                    recalled = if key.code == KeyCode::Up {
                        recalled.saturating_sub(1)
                    } else {
                        self.commands.len().min(recalled + 1)
                    };
                    contents.typed = self.commands.get(recalled).cloned().unwrap_or_default();
                }
                _ => {}
            }
        }
    }

    /// Whether Ctrl-C has been pressed, or the terminal is gone.
    fn was_interrupted(&mut self) -> bool {
        loop {
            match event::poll(Duration::ZERO).and_then(|is_ready| is_ready.then(event::read).transpose()) {
                Ok(None) => return false,
                Ok(Some(Event::Key(key)))
                    if key.code == KeyCode::Char('c') && key.modifiers.contains(KeyModifiers::CONTROL) =>
                {
                    return true;
                }
                Ok(Some(Event::Key(key))) => self.typed_ahead.push_back(key),
                Ok(Some(_)) => {}
                Err(_) => return true,
            }
        }
    }
}
