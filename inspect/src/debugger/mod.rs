//! A debugger with gdb's usual commands, which also run backwards. It knows nothing of terminals.

mod breakpoints;
mod commands;
mod expression;
mod looking;
mod rewinding;
mod stepping;
mod view;

use std::rc::Rc;

use mini64_kernel::{Ending, Event};
use rustc_hash::FxHashMap;

pub use view::{CodeLine, RegisterValue, View};

use crate::history::Halt;
use crate::text::{Line, Tone};
use crate::{Error, Place, Session, Syntax};
use breakpoints::Breakpoints;

/// What a command has to say.
pub type Answer = Result<Vec<Line>, Error>;
/// Gives the text of a source file, by the path that the compiler knew.
pub type ReadSource = Box<dyn Fn(&str) -> Option<String>>;

/// A session, and what the user has set up in it.
pub struct Debugger {
    /// The run.
    pub session: Session,
    /// How instructions are written.
    pub syntax: Syntax,
    /// Whether the user has asked to leave.
    pub has_quit: bool,
    breakpoints: Breakpoints,
    /// The thread and the call that commands are about.
    thread: i32,
    frame: usize,
    /// Where `x` last looked.
    examined: Option<u64>,
    read_source: ReadSource,
    sources: FxHashMap<Rc<str>, Option<Rc<[String]>>>,
}

impl Debugger {
    /// A debugger at the session's present moment.
    pub fn new(mut session: Session, syntax: Syntax, read_source: ReadSource) -> Debugger {
        let (thread, breakpoints, sources) =
            (session.scene().current_thread(), Breakpoints::default(), FxHashMap::default());
        Debugger {
            session,
            syntax,
            has_quit: false,
            breakpoints,
            thread,
            frame: 0,
            examined: None,
            read_source,
            sources,
        }
    }

    /// Goes to the start of `main`, or to the first instruction if there is none.
    pub fn start(&mut self) -> Answer {
        self.session.history.go_to(0)?;
        let main = Place::Function("main".into());
        let has_main = !self.session.scene().addresses(&main).is_empty();
        // A crash on the way is reported like any other.
        let halt = match has_main.then(|| self.session.run_to(&main)) {
            Some(Err(error @ (Error::Replay(_) | Error::Memory(_)))) => return Err(error),
            _ => self.session.history.ending().cloned().map_or(Halt::Arrived, Halt::Ended),
        };
        self.follow_current_thread();
        self.report(halt)
    }

    /// Selects the innermost call of the thread that is running.
    pub fn follow_current_thread(&mut self) {
        (self.thread, self.frame) = (self.session.scene().current_thread(), 0);
    }

    /// The lines of a source file, with tabs expanded.
    pub fn source(&mut self, path: &Rc<str>) -> Option<Rc<[String]>> {
        let read = || Some((self.read_source)(path)?.trim_start_matches('\u{feff}').lines().map(expand_tabs).collect());
        self.sources.entry(path.clone()).or_insert_with(read).clone()
    }

    /// Says why the program stopped, and where.
    fn report(&mut self, halt: Halt) -> Answer {
        self.frame = 0;
        let mut lines = match &halt {
            Halt::Arrived => Vec::new(),
            Halt::Event(thread, event) => {
                self.thread = *thread;
                self.describe_trap(*thread, *event)
            }
            Halt::Start => vec![Line::new(Tone::Warning, "This is the start of the run.")],
            Halt::Limit => vec![Line::new(Tone::Warning, "The run has reached its limit of instructions.")],
            Halt::Interrupted => vec![Line::new(Tone::Warning, "Interrupted.")],
            Halt::Ended(_) => {
                Vec::from_iter(self.session.describe_ending().map(|ending| Line::new(Tone::Warning, ending)))
            }
        };
        let scene = self.session.scene();
        if !matches!(halt, Halt::Arrived | Halt::Event(..))
            || scene.machine.threads().iter().all(|thread| thread.id != self.thread)
        {
            self.thread = scene.current_thread();
        }
        match halt {
            Halt::Ended(Ending::Exited(_)) => {}
            Halt::Ended(_) => lines.extend(self.session.explain_crash(self.syntax)),
            _ => lines.extend(self.describe_frame()),
        }
        Ok(lines)
    }

    fn describe_trap(&mut self, thread: i32, event: Event) -> Vec<Line> {
        self.breakpoints.describe(&self.session.scene(), thread, event)
    }
}

fn expand_tabs(line: &str) -> String {
    let mut pieces = line.split('\t');
    let first = pieces.next().unwrap_or_default().to_string();
    pieces.fold(first, |text, piece| format!("{text}{:1$}{piece}", "", 8 - text.chars().count() % 8))
}
