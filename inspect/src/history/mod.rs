//! A run that can be travelled in both directions.
//!
//! A machine is a function of its start and of the host's replies, which its journal keeps. So to go back, restore an
//! earlier checkpoint and run forwards again. The host hears nothing of a replay, and nothing is written twice.

mod checkpoints;
mod search;
mod trail;

use std::collections::BTreeMap;

use mini64_cpu::Registers;
use mini64_kernel::{Checkpoint, Ending, Event, Machine, Stop, Traps};

use crate::Error;
use checkpoints::Checkpoints;
pub(crate) use trail::{Footprint, Trail};

/// How many instructions run between two looks at whether the user wants to stop.
const SLICE: u64 = 1 << 22;
/// Whoever goes back to a moment will probably want the ones just before it too.
const NEAR: u64 = 1 << 18;

/// Why travelling stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Halt {
    /// It got where it was going.
    Arrived,
    /// A trap sprang in this thread.
    Event(i32, Event),
    /// The run is over.
    Ended(Ending),
    /// There is nothing earlier.
    Start,
    /// The run has reached its limit of instructions.
    Limit,
    /// The user asked it to.
    Interrupted,
}

impl Halt {
    pub(crate) fn unless_interrupted(self) -> Result<Halt, Error> {
        if self == Halt::Interrupted { Err(Error::Interrupted) } else { Ok(self) }
    }
}

/// A debugger's change to the guest.
#[derive(Clone, Debug)]
pub enum Edit {
    /// New registers for a thread.
    Registers(i32, Box<Registers>),
    /// New bytes at an address.
    Memory(u64, Vec<u8>),
}

pub(crate) struct Bookmark(Checkpoint, Halt);

/// A machine and its past. A moment is named by the number of instructions that have run.
pub struct History {
    machine: Machine,
    checkpoints: Checkpoints,
    /// The latest moment that has been reached.
    frontier: u64,
    /// The end of the run, once that has been seen and left again.
    end: Option<Bookmark>,
    /// Why the machine last stopped. A crash is no instruction, so the moments before and after it have one count.
    halt: Halt,
    /// They are made again whenever a replay passes their moment.
    edits: BTreeMap<u64, Vec<Edit>>,
    last_edited: Option<u64>,
    traps: Traps,
    /// No moment after this one is reached.
    pub limit: u64,
    /// Asked now and then during a long journey.
    pub should_stop: Box<dyn FnMut() -> bool>,
}

impl History {
    /// The history of a machine that has not run yet.
    pub fn new(mut machine: Machine) -> Result<History, Error> {
        let start = machine.checkpoint()?;
        Ok(History::resume(machine, Some(start), None))
    }

    /// The history of a machine that has run from `start` without one, and perhaps to its end.
    pub fn resume(machine: Machine, start: Option<Checkpoint>, end: Option<Ending>) -> History {
        let mut checkpoints = Checkpoints::default();
        start.into_iter().for_each(|start| checkpoints.add(start, 0));
        History {
            frontier: machine.instructions(),
            halt: end.map_or(Halt::Arrived, Halt::Ended),
            edits: BTreeMap::new(),
            last_edited: None,
            traps: Traps::default(),
            limit: u64::MAX,
            should_stop: Box::new(|| false),
            machine,
            checkpoints,
            end: None,
        }
    }

    /// The machine at the present moment.
    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    pub(crate) fn machine_mut(&mut self) -> &mut Machine {
        &mut self.machine
    }

    /// The present moment.
    pub fn now(&self) -> u64 {
        self.machine.instructions()
    }

    /// How the run ended, if the present is its end.
    pub fn ending(&self) -> Option<&Ending> {
        if let Halt::Ended(ending) = &self.halt { Some(ending) } else { None }
    }

    /// Runs forwards until the moment `until`, a trap or the end.
    pub fn run(&mut self, until: u64, traps: &Traps) -> Result<Halt, Error> {
        if self.traps != *traps {
            self.traps.clone_from(traps);
            self.machine.set_traps(traps);
        }
        while self.ending().is_none() {
            let now = self.now();
            if now >= self.checkpoints.next_due(now) {
                self.checkpoints.take(&mut self.machine)?;
            }
            let next_edit = self.edits.range(now + 1..).next().map_or(u64::MAX, |(count, _)| *count);
            let goal = until.min(self.limit).min(next_edit).min((now / SLICE + 1) * SLICE);
            self.halt = match self.machine.run(goal.saturating_sub(now), None) {
                Stop::CannotReplay(error) => return Err(error.into()),
                Stop::Ended(ending) => Halt::Ended(ending),
                Stop::Paused => {
                    self.machine.take_event().map_or(Halt::Arrived, |(thread, event)| Halt::Event(thread, event))
                }
            };
            self.frontier = self.frontier.max(self.now());
            self.repeat_edits();
            let is_new_slice = self.now() > now && self.now().is_multiple_of(SLICE);
            match self.halt {
                Halt::Arrived if self.now() >= until => break,
                Halt::Arrived if self.now() >= self.limit => return Ok(Halt::Limit),
                Halt::Arrived if is_new_slice && (self.should_stop)() => return Ok(Halt::Interrupted),
                Halt::Arrived => {}
                _ => break,
            }
        }
        Ok(self.halt.clone())
    }

    /// Goes to any moment, or to the end if that comes first. After an error the present is as it was.
    pub fn go_to(&mut self, moment: u64) -> Result<Halt, Error> {
        let now = self.now();
        let is_ahead = moment > now || moment == now && self.ending().is_none();
        let shortcut = self.checkpoints.before(moment).is_some_and(|checkpoint| checkpoint.instructions() > now);
        if is_ahead && !shortcut {
            return self.run(moment, &Traps::default());
        }
        self.attempt(|history| {
            let checkpoint = history.checkpoints.before(moment).ok_or(mini64_kernel::host::ReplayError::Forgotten)?;
            history.machine.restore(checkpoint)?;
            (history.halt, history.last_edited) = (Halt::Arrived, None);
            history.repeat_edits();
            if moment - history.now() > 8 * NEAR && moment <= history.frontier {
                history.run(moment - NEAR, &Traps::default())?.unless_interrupted()?;
                history.checkpoints.take(&mut history.machine)?;
            }
            history.run(moment, &Traps::default())
        })
    }

    /// Travels, and comes back to the present if that fails.
    fn attempt<T>(&mut self, journey: impl FnOnce(&mut History) -> Result<T, Error>) -> Result<T, Error> {
        let mut present = self.bookmark()?;
        journey(self).or_else(|error| self.return_to(&mut present).and(Err(error)))
    }

    /// Travels, and comes back to the present.
    pub fn excursion<T>(&mut self, journey: impl FnOnce(&mut History) -> Result<T, Error>) -> Result<T, Error> {
        let mut present = self.bookmark()?;
        let result = journey(self);
        self.return_to(&mut present).and(result)
    }

    /// The journal may forget how the frontier was reached, but the run must be able to go on from there.
    fn keep_frontier(&mut self) -> Result<(), Error> {
        match (&self.end, self.ending()) {
            (None, Some(_)) => self.end = Some(Bookmark(self.machine.checkpoint()?, self.halt.clone())),
            (None, None) if self.now() == self.frontier => self.checkpoints.take(&mut self.machine)?,
            _ => {}
        }
        Ok(())
    }

    /// The present, to come back to without a replay.
    pub(crate) fn bookmark(&mut self) -> Result<Bookmark, Error> {
        self.keep_frontier()?;
        Ok(Bookmark(self.machine.checkpoint()?, self.halt.clone()))
    }

    pub(crate) fn return_to(&mut self, Bookmark(checkpoint, halt): &mut Bookmark) -> Result<(), Error> {
        self.keep_frontier()?;
        self.machine.restore(checkpoint)?;
        (self.halt, self.last_edited) = (halt.clone(), Some(self.now()));
        Ok(())
    }

    /// Changes the guest. That is possible only at the latest moment, since what came later has reached the host.
    pub fn edit(&mut self, edit: Edit) -> Result<(), Error> {
        if self.now() < self.frontier || self.end.is_some() || self.ending().is_some() || self.is_inside_call() {
            return Err(Error::Usage("the past cannot be changed".into()));
        }
        if !apply(&mut self.machine, &edit) {
            return Err(Error::Usage("there is no such thread or address".into()));
        }
        self.last_edited = Some(self.now());
        self.edits.entry(self.machine.instructions()).or_default().push(edit);
        Ok(())
    }

    fn is_inside_call(&self) -> bool {
        matches!(self.halt, Halt::Event(_, Event::CallEntered(_)))
    }

    fn repeat_edits(&mut self) {
        let now = self.now();
        if !self.is_inside_call() && self.last_edited.replace(now) != Some(now) {
            self.edits.get(&now).into_iter().flatten().for_each(|edit| _ = apply(&mut self.machine, edit));
        }
    }

    /// Goes to the latest moment, and ends the guest if it is still running, so that its files are left in order.
    pub fn finish(&mut self) -> Result<Ending, Error> {
        self.should_stop = Box::new(|| false);
        if let Some(Bookmark(end, _)) = &mut self.end {
            self.machine.restore(end)?;
        } else if self.ending().is_none() {
            self.go_to(self.frontier)?;
        }
        let ending = self.machine.halt();
        self.halt = Halt::Ended(ending.clone());
        Ok(ending)
    }
}

fn apply(machine: &mut Machine, edit: &Edit) -> bool {
    match edit {
        Edit::Registers(thread, registers) => machine.set_registers(*thread, registers),
        Edit::Memory(address, bytes) => machine.set_memory(*address, bytes).is_ok(),
    }
}
