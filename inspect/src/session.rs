//! A run and its symbols together: what every tool starts from.

use std::ops::Range;

use mini64_cpu::Access;
use mini64_kernel::{Ending, Event, Traps};

use crate::code::Syntax;
use crate::history::{Halt, History};
use crate::map::HeapLog;
use crate::text::grouped;
use crate::{Error, Place, Program, Scene, Site, is_crash};

/// A program under inspection.
pub struct Session {
    /// Its run.
    pub history: History,
    /// Its symbols.
    pub program: Program,
    pub(crate) heap: Box<HeapLog>,
}

/// The instruction or system call that wrote something.
pub struct Writer {
    /// How many instructions had run before it.
    pub moment: u64,
    /// Its text, or the name of the system call.
    pub instruction: String,
    /// Where it is.
    pub site: Site,
    /// If that is in a library, the user's code that called it.
    pub caller: Option<Site>,
    pub(crate) is_call: bool,
    pub(crate) is_push: bool,
}

impl std::fmt::Display for Writer {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.caller {
            Some(caller) => write!(f, "{} in {}, called from {caller}", self.instruction, self.site.function)?,
            None => write!(f, "{} in {}", self.instruction, self.site)?,
        }
        write!(f, " (instruction #{})", self.moment)
    }
}

impl Session {
    /// Puts the two together.
    pub fn new(history: History, program: Program) -> Session {
        Session { history, program, heap: Box::default() }
    }

    /// When `place` is next reached. The present stays as it is.
    pub fn moment_of(&mut self, place: &Place) -> Result<u64, Error> {
        let mut present = self.history.bookmark()?;
        self.history.machine_mut().pass_breakpoint();
        let moment = self.run_to(place).map(|_| self.history.now());
        self.history.return_to(&mut present).and(moment)
    }

    /// The present moment.
    pub fn scene(&mut self) -> Scene<'_> {
        self.program.refresh(self.history.machine_mut());
        Scene::new(self.history.machine(), &self.program)
    }

    /// Runs to the next time that `place` is reached, and returns the thread that reached it.
    pub fn run_to(&mut self, place: &Place) -> Result<i32, Error> {
        let halt = match place {
            Place::Instruction(moment) => self.history.go_to(*moment)?,
            _ => self.run_to_code(place)?,
        };
        let after = format!("after {} instructions", grouped(self.history.now()));
        match halt {
            Halt::Event(thread, _) => Ok(thread),
            _ if *place == Place::Instruction(self.history.now()) => Ok(self.scene().current_thread()),
            Halt::Interrupted => Err(Error::Interrupted),
            Halt::Limit => {
                Err(Error::Limit(format!("the program reached its limit {after}, before it got to {place}")))
            }
            _ => Err(Error::Unknown(format!("the program ended {after}, and never got to {place}"))),
        }
    }

    /// Runs to the end if the program crashes, and otherwise stops in `main`. Returns the thread there.
    pub fn run_to_crash_or_main(&mut self) -> Result<i32, Error> {
        let main = Place::Function("main".into());
        if !self.scene().addresses(&main).is_empty() && self.run_to(&main).is_err() {
            return Ok(self.scene().current_thread());
        }
        let mut in_main = self.history.bookmark()?;
        if !matches!(self.history.run(u64::MAX, &Traps::default())?, Halt::Ended(ending) if is_crash(&ending)) {
            self.history.return_to(&mut in_main)?;
        }
        Ok(self.scene().current_thread())
    }

    /// Such as "The program exited with status 0.", if the present is the end of the run.
    pub fn describe_ending(&self) -> Option<String> {
        Some(match self.history.ending()? {
            Ending::Exited(status) => format!("The program exited with status {status}."),
            Ending::Killed(signal, Some(crash)) => format!("{signal} ({signal:?}): {}.", crash.cause),
            Ending::Killed(signal, None) => format!("{signal} ({signal:?})."),
            Ending::Deadlocked(_) => "The program waits, and nothing can ever wake it.".into(),
            Ending::Halted => "The program was stopped.".into(),
        })
    }

    fn run_to_code(&mut self, place: &Place) -> Result<Halt, Error> {
        let mut traps = Traps { breakpoints: self.scene().addresses(place), ..Traps::default() };
        // Any system call may bring in a library, or a whole new program.
        traps.system_calls = self.program.is_dynamic();
        while traps.system_calls || !traps.breakpoints.is_empty() {
            match self.history.run(u64::MAX, &traps)? {
                Halt::Event(_, Event::CallReturned(_)) if self.program.refresh(self.history.machine_mut()) => {
                    traps.breakpoints = self.scene().addresses(place);
                }
                Halt::Event(_, Event::CallEntered(_) | Event::CallReturned(_)) => {}
                Halt::Ended(_) if traps.breakpoints.is_empty() => break,
                halt => return Ok(halt),
            }
        }
        Err(self.scene().unknown_place(place))
    }

    /// Finds the latest write to any byte of `range`, without leaving the present.
    pub fn who_wrote(&mut self, range: Range<u64>, syntax: Syntax) -> Result<Option<Writer>, Error> {
        let Session { history, program, .. } = self;
        history.excursion(|history| {
            let is_write =
                &mut |_: &_, event| matches!(event, Some((_, Event::Touch(touch))) if touch.access == Access::Write);
            let Some(thread) = history.back_to_write(range, is_write)? else { return Ok(None) };
            program.refresh(history.machine_mut());
            Ok(Some(Scene::new(history.machine(), program).writer(thread, syntax)))
        })
    }
}

impl Scene<'_> {
    /// Describes what `thread` is about to do.
    fn writer(&self, thread: i32, syntax: Syntax) -> Writer {
        let registers = self.registers(thread);
        // A system call that had to wait writes while other threads run.
        let is_waiting = self.machine.running_thread() != Some(thread);
        let instruction = crate::code::decode(self.memory, registers.rip).unwrap_or_default();
        let text = match instruction.mnemonic() {
            _ if is_waiting => "a system call".into(),
            iced_x86::Mnemonic::Syscall => {
                format!(
                    "the system call {}",
                    mini64_kernel::system_call_name(registers[mini64_cpu::Register::Rax]).unwrap_or("?")
                )
            }
            _ => format!("`{}`", self.disassemble(registers.rip, syntax).unwrap_or_default()),
        };
        let backtrace = self.backtrace(registers);
        let users = backtrace.first_users_call().filter(|&index| index > 0);
        let writing = &backtrace.calls[users.map_or(0, |index| index - 1)];
        Writer {
            moment: self.machine.instructions(),
            instruction: text,
            site: Site { function: writing.function().into(), ..writing.site().clone() },
            caller: users.map(|index| backtrace.calls[index].site().clone()),
            is_call: crate::code::is_call(&instruction),
            is_push: instruction.mnemonic() == iced_x86::Mnemonic::Push,
        }
    }
}
