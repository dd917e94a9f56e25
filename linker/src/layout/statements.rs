//! Works out a script's expressions, and does its assignments and assertions.
//!
//! An expression may use something that comes later, so a script is run again and again until nothing changes. Only
//! what goes wrong in the last round counts.

use super::Layout;
use crate::error::Error;
use crate::markers::Marker;
use crate::name::{demangled, printable};
use crate::program::{Place, Source};
use crate::script::expression::{Expr, Question};
use crate::script::{Assignment, Statement};

/// The state of one round.
#[derive(Default)]
pub struct Round {
    /// The location counter.
    pub dot: u64,
    /// The start of the output section that is being filled.
    pub section_start: Option<u64>,
    /// The symbols assigned so far.
    assigned: Vec<Place>,
    problem: Option<String>,
}

/// Runs `round` until the addresses have settled.
pub fn repeat<'a>(
    layout: &mut Layout<'a>,
    mut round: impl FnMut(&mut Layout<'a>, &mut Round) -> Result<(), Error>,
) -> Result<(), Error> {
    const MAX_ROUNDS: usize = 32;
    let state = |layout: &Layout| {
        let places: Vec<_> = layout.sections.iter().map(|it| (it.address, it.load_address, it.size)).collect();
        (places, layout.markers.clone())
    };
    for _ in 0..MAX_ROUNDS {
        let (before, mut this) = (state(layout), Round::default());
        let result = round(layout, &mut this);
        if state(layout) == before {
            return this.problem.map_or(result, |problem| Err(Error::Script(problem)));
        }
    }
    Err(Error::Script("the script's addresses never settle, because some depend on themselves".into()))
}

/// Runs the statements of a script that leaves the layout to the linker.
pub fn run_all(layout: &mut Layout) -> Result<(), Error> {
    let statements = &layout.contents.program.options.script.statements;
    if statements.is_empty() {
        return Ok(());
    }
    repeat(layout, |layout, round| {
        statements.iter().for_each(|statement| round.run(layout, statement));
        Ok(())
    })
}

impl Round {
    pub fn complain(&mut self, problem: String) {
        self.problem.get_or_insert(problem);
    }

    pub fn evaluate(&mut self, layout: &Layout, expression: &Expr) -> u64 {
        expression.evaluate(self.dot, &|question, name| self.answer(layout, question, name)).unwrap_or_else(|problem| {
            self.complain(problem);
            0
        })
    }

    /// Like `evaluate`, but within an output section a plain number counts from the section's start.
    fn evaluate_address(&mut self, layout: &Layout, expression: &Expr) -> u64 {
        let program = layout.contents.program;
        let moves = |name: &[u8]| program.find_defined(name).is_some_and(|symbol| symbol.place.moves());
        let start = self.section_start.filter(|_| !expression.is_address(&moves));
        self.evaluate(layout, expression).wrapping_add(start.unwrap_or(0))
    }

    pub fn run(&mut self, layout: &mut Layout, statement: &Statement) {
        match statement {
            Statement::Move(target) => {
                let target = self.evaluate_address(layout, target);
                if self.section_start.is_some() && target < self.dot {
                    return self.complain(format!(
                        "the location counter cannot move back, from {:#x} to {target:#x}",
                        self.dot
                    ));
                }
                self.dot = target;
            }
            Statement::Assign(assignment) => self.assign(layout, assignment),
            Statement::Assert(condition, message) if self.evaluate(layout, condition) == 0 => {
                self.complain(printable(message));
            }
            Statement::Assert(..) | Statement::Data(..) | Statement::Fill(_) => {}
        }
    }

    fn assign(&mut self, layout: &mut Layout, assignment: &Assignment) {
        let program = layout.contents.program;
        if let Some(symbol) = program.find_defined(&assignment.name)
            && let Place::Marker(marker) | Place::Computed(marker) = symbol.place
            && matches!(program[marker], Marker::Assigned)
            && (assignment.condition.is_always() || !self.assigned.contains(&symbol.place))
        {
            layout.markers[marker.0 as usize] = self.evaluate_address(layout, &assignment.value);
            self.assigned.push(symbol.place);
        }
    }

    fn answer(&self, layout: &Layout, question: Question, name: &[u8]) -> Result<u64, String> {
        let program = layout.contents.program;
        let section = || {
            let found = layout.section(name).or_else(|| layout.sections.iter().find(|section| section.name == name));
            found.ok_or_else(|| format!("an expression uses the section {}, which does not exist", printable(name)))
        };
        match question {
            Question::Symbol => program
                .find_defined(name)
                .and_then(|it| layout.address(it.place))
                .ok_or_else(|| format!("an expression uses the symbol `{}', which is not defined", demangled(name))),
            Question::IsDefined => Ok(u64::from(program.find_defined(name).is_some_and(|symbol| {
                let is_assigned = matches!(program.source(symbol.id), Some((Source::Linker, _)));
                !is_assigned || self.assigned.contains(&symbol.place)
            }))),
            Question::Address => section().map(|section| section.address),
            Question::LoadAddress => section().map(|section| section.load_address),
            Question::Size => section().map(|section| section.size),
            Question::Alignment => section().map(|section| section.form.alignment.into()),
            Question::Origin => Ok(program.options.script.region(name)?.1.origin),
            Question::Length => Ok(program.options.script.region(name)?.1.length),
            Question::HeadersSize => Ok(layout.sections[0].size),
            Question::MaxPageSize => Ok(program.options.segment_alignment),
        }
    }
}
