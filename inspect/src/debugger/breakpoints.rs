//! The user's breakpoints and watchpoints, and which of the machine's events are worth stopping for.

use std::collections::{BTreeMap, BTreeSet};

use mini64_cpu::{Access, Watch};
use mini64_kernel::{Event, Traps};

use super::expression::Evaluator;
use crate::code::readable_bytes;
use crate::text::{Line, Tone};
use crate::value::{Storage, Type, Value};
use crate::{Place, Scene};

pub enum Point {
    Break { place: Place, addresses: BTreeSet<u64>, condition: Option<String>, is_temporary: bool },
    Watch(Watched),
}

pub struct Watched {
    pub text: String,
    pub of_type: Type,
    pub watch: Watch,
    /// For a variable on the stack: its thread, and its frame's address and function. It is ignored without them.
    pub frame: Option<(i32, u64, String)>,
    /// The bytes when they were last looked at, and the time before.
    pub bytes: Vec<u8>,
    pub earlier: Vec<u8>,
}

#[derive(Default)]
pub struct Breakpoints {
    pub points: BTreeMap<u32, Point>,
    last_number: u32,
}

impl Breakpoints {
    pub fn add(&mut self, point: Point) -> u32 {
        self.last_number += 1;
        self.points.insert(self.last_number, point);
        self.last_number
    }

    pub fn traps(&self) -> Traps {
        let mut traps = Traps::default();
        for point in self.points.values() {
            match point {
                // Any system call may load the library that has the place.
                Point::Break { addresses, .. } if addresses.is_empty() => traps.system_calls = true,
                Point::Break { addresses, .. } => traps.breakpoints.extend(addresses),
                Point::Watch(watched) => traps.watches.push(watched.watch.clone()),
            }
        }
        traps
    }

    /// Looks again for the places that were not loaded.
    pub fn resolve(&mut self, scene: &Scene) {
        for point in self.points.values_mut() {
            if let Point::Break { place, addresses, .. } = point
                && addresses.is_empty()
            {
                *addresses = scene.addresses(place);
            }
        }
    }

    /// Notes the watched values as they are now.
    pub fn look(&mut self, scene: &Scene) {
        for point in self.points.values_mut() {
            if let Point::Watch(watched) = point {
                watched.earlier =
                    std::mem::replace(&mut watched.bytes, readable_bytes(scene.memory, watched.watch.range.clone()));
            }
        }
    }

    /// Whether the user wants to stop for an event that has just happened.
    pub fn wants(&mut self, scene: &Scene, thread: i32, event: Event) -> bool {
        if matches!(event, Event::Touch(_)) {
            self.look(scene);
        }
        self.points.values().any(|point| point.applies(scene, thread, event))
    }

    /// Says which points have stopped the run, and removes the temporary ones.
    pub fn describe(&mut self, scene: &Scene, thread: i32, event: Event) -> Vec<Line> {
        let mut lines = Vec::new();
        self.points.retain(|number, point| {
            let applies = point.applies(scene, thread, event);
            lines.extend(applies.then(|| match &*point {
                Point::Break { place, .. } => Line::new(Tone::Current, format_args!("Breakpoint {number}, {place}")),
                Point::Watch(watched) => {
                    Line::new(Tone::Current, format_args!("Watchpoint {number}, {}", watched.describe(scene)))
                }
            }));
            !(applies && matches!(point, Point::Break { is_temporary: true, .. }))
        });
        lines
    }
}

impl Point {
    fn applies(&self, scene: &Scene, thread: i32, event: Event) -> bool {
        match (self, event) {
            (Point::Break { addresses, condition, .. }, Event::Breakpoint) => {
                let registers = scene.registers(thread);
                // As in gdb, a condition that cannot be evaluated stops the run.
                let holds = |condition: &String| {
                    let backtrace = scene.backtrace_of(scene.frames(registers).take(4), registers);
                    Evaluator::new(scene, &backtrace, 0, registers).truth(condition).unwrap_or(true)
                };
                addresses.contains(&registers.rip) && condition.as_ref().is_none_or(holds)
            }
            (Point::Watch(watched), Event::Touch(touch)) => {
                let Watch { range, reads, writes } = &watched.watch;
                let is_asked_for = if touch.access == Access::Write { *writes } else { *reads };
                let counts = if *reads {
                    is_asked_for && range.contains(&touch.address)
                } else {
                    watched.bytes != watched.earlier
                };
                counts && watched.is_in_scope(scene)
            }
            _ => false,
        }
    }
}

impl Watched {
    fn is_in_scope(&self, scene: &Scene) -> bool {
        self.frame.as_ref().is_none_or(|(thread, cfa, function)| {
            let frame = scene.frames(scene.registers(*thread)).find(|frame| frame.cfa.is_none_or(|own| own >= *cfa));
            frame.is_some_and(|frame| {
                frame.cfa == Some(*cfa)
                    && scene.program.sites(frame.address()).last().is_some_and(|site| *site.function == **function)
            })
        })
    }

    fn describe(&self, scene: &Scene) -> String {
        let [earlier, now] = [&self.earlier, &self.bytes].map(|bytes| {
            Value { of_type: self.of_type.clone(), storage: Storage::of(bytes) }.show(scene.memory, 60, false)
        });
        if self.earlier == self.bytes {
            format!("{} is {now}", self.text)
        } else {
            format!("{} was {earlier}, and is {now}", self.text)
        }
    }
}
