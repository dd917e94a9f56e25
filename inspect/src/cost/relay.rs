//! The guest's side of a measurement. It passes what the processor reports to the [`Model`], which has a thread of
//! its own, and answers that thread's questions about the program.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

use mini64_cpu::{AddressSpace, Events, Observer, Turn};

use super::data::{DataPass, Finding};
use super::functions::{Functions, Outline};
use super::hardware::Gaps;
use super::model::Model;
use crate::Program;

/// A batch is sent once it has this many turns or four times as many accesses,
const BATCH_SIZE: usize = 1 << 14;
/// or this many steps.
const MOST_STEPS: usize = 1 << 10;
/// With several batches under way, each thread can get ahead for a while.
const BATCHES: usize = 8;

#[derive(Default)]
pub struct Batch {
    pub steps: Vec<Step>,
    pub turns: Vec<Turn>,
    /// For each number of a step's accesses from none to all, how many of those were stores.
    pub stores: Vec<u16>,
    /// With the index of each one's access in its step.
    pub findings: Vec<(usize, Finding)>,
}

pub enum Step {
    /// The next so many of each list in the batch.
    Ran {
        origin: u32,
        turns: usize,
        stores: usize,
        findings: usize,
    },
    Switched {
        thread: i32,
        is_followed: bool,
    },
    CalledSystem,
    Unmapped(Gaps),
    /// The addresses of functions have changed.
    Loaded,
}

enum Message {
    /// The model has finished with a batch.
    Spent(Batch),
    /// It asks which function has this address.
    Question(u64),
}

pub struct Relay {
    pub program: Program,
    pub functions: Functions,
    data: Box<DataPass>,
    followed: i32,
    thread: i32,
    batch: Batch,
    spare: Vec<Batch>,
    batches: Sender<Batch>,
    answers: Sender<Outline>,
    messages: Receiver<Message>,
    model: JoinHandle<Box<Model>>,
}

impl Relay {
    pub fn start(program: Program, followed: i32) -> std::io::Result<Relay> {
        let ((batches, inbox), (answers, answered), (outbox, messages)) = (channel(), channel(), channel());
        let mut functions = Functions::default();
        let outsiders = ["(root)", "(other processes)"].map(|name| functions.add_pseudo(name));
        let questions = outbox.clone();
        let ask = move |address| {
            questions.send(Message::Question(address)).ok();
            answered.recv().unwrap_or_default()
        };
        let work = move || {
            let mut model = Box::new(Model::new(followed, outsiders, Box::new(ask)));
            for batch in inbox {
                model.take(&batch);
                outbox.send(Message::Spent(batch)).ok();
            }
            model
        };
        let model = std::thread::Builder::new().name("model".into()).stack_size(8 << 20).spawn(work)?;
        let (data, spare) = (Box::new(DataPass::new()), Vec::from_iter((1..BATCHES).map(|_| Batch::default())));
        let batch = Batch::default();
        Ok(Relay {
            program,
            functions,
            data,
            followed,
            thread: followed,
            batch,
            spare,
            batches,
            answers,
            messages,
            model,
        })
    }

    pub fn add(&mut self, step: Step) {
        self.batch.steps.push(step);
        if self.batch.turns.len().max(self.batch.stores.len() / 4) >= BATCH_SIZE || self.batch.steps.len() >= MOST_STEPS
        {
            self.send();
        }
    }

    pub fn forget_unmapped(&mut self, memory: &AddressSpace) {
        let gaps = Gaps::of(memory);
        self.data.cache.forget(|line| gaps.have_line(line));
        self.add(Step::Unmapped(gaps));
    }

    /// Lets the model catch up. That must precede each change to the program's modules...
    pub fn flush(&mut self) {
        self.send();
        self.serve_until(BATCHES - 1);
    }

    /// ...and this must follow.
    pub fn find_tables(&mut self) {
        let modules = self.program.modules().iter();
        let sections = modules.flat_map(|module| module.file.sections.iter().map(move |section| (module, section)));
        let tables = sections
            .filter(|(_, section)| section.name.starts_with(".got"))
            .map(|(module, section)| module.loaded_range(&section.range));
        if self.data.set_tables(tables.collect()) {
            self.functions.detach();
        }
        self.add(Step::Loaded);
    }

    pub fn finish(mut self) -> (Program, Functions, Box<Model>) {
        self.flush();
        drop(self.batches);
        let mut model = self.model.join().expect("the model does not panic");
        model.settle();
        (self.program, self.functions, model)
    }

    fn send(&mut self) {
        self.batches.send(std::mem::take(&mut self.batch)).expect("the model does not panic");
        self.serve_until(1);
        self.batch = self.spare.remove(0);
        self.batch.steps.clear();
        self.batch.turns.clear();
        self.batch.stores.clear();
        self.batch.findings.clear();
    }

    /// Reads the model's messages, and waits for more until this many batches are spare.
    fn serve_until(&mut self, spare: usize) {
        loop {
            let wait = || self.messages.recv().expect("the model does not panic");
            match self.messages.try_recv().ok().or_else(|| (self.spare.len() < spare).then(wait)) {
                Some(Message::Spent(batch)) => self.spare.push(batch),
                Some(Message::Question(address)) => _ = self.answers.send(self.functions.at(address, &self.program)),
                None => return,
            }
        }
    }
}

impl Observer for Relay {
    fn switch_to(&mut self, process: i32, thread: i32) {
        if std::mem::replace(&mut self.thread, thread) != thread {
            self.add(Step::Switched { thread, is_followed: process == self.followed });
        }
    }

    fn observe(&mut self, events: Events) {
        let Batch { turns, stores, findings, .. } = &mut self.batch;
        let (count, found) = (events.accesses.len() + 1, findings.len());
        stores.extend_from_slice(self.data.run(events.accesses, findings));
        turns.extend_from_slice(events.turns);
        let findings = findings.len() - found;
        self.add(Step::Ran { origin: events.origin(), turns: events.turns.len(), stores: count, findings });
        self.serve_until(0);
    }
}
