//! Gives each value a place, and has the back end emit each node that is needed.
//!
//! Each guest register has a fixed home, in a host register or else in the context, so traces can jump to each other
//! without moving anything. Other values go in a few temporary registers, or else in spill slots. A back end takes an
//! operand from any of these, so a value is never reloaded.

use super::backend::{Backend, Location, Operands};
use super::ir::{Deferred, ExitId, Graph, Guest, Kind, NONE, Transfer, Value};
use super::sites::{Fixup, SiteId, Sites, Task};
use super::translations::TraceId;
use super::{Context, constants::Constants};

/// What the backward pass finds out about a value.
#[derive(Clone, Copy, Default)]
struct Usage {
    /// The index of the last node that needs it, or zero if it is dead.
    last: u16,
    /// The same, leaving out the exits that would only store it.
    last_hot: u16,
    /// The guest register that it is about to be put in, if it can as well be made there.
    destination: Option<Guest>,
    /// The index of the node that puts it there.
    set_at: u16,
}

/// It is kept from trace to trace for its memory.
#[derive(Default)]
pub struct Allocator {
    usages: Vec<Usage>,
    locations: Vec<Location>,
}

/// Where the code of a trace goes.
pub struct Output<'a, B> {
    pub backend: &'a mut B,
    pub sites: &'a mut Sites,
    pub constants: &'a mut Constants,
    pub trace: TraceId,
}

struct Pass<'a, B> {
    graph: &'a Graph,
    usages: &'a [Usage],
    locations: &'a mut [Location],
    output: Output<'a, B>,
    now: u16,
    /// The value that each guest register's home holds.
    homes: [Value; Guest::COUNT],
    /// The temporary registers and spill slots that have been used, and what they last held.
    temporaries: Vec<(Location, Value)>,
    spills: Vec<Value>,
}

fn exit_of(graph: &Graph, kind: Kind) -> Option<ExitId> {
    match kind {
        Kind::Guard(_, exit) | Kind::GuardFloat { exit, .. } | Kind::Assist(_, exit) => Some(exit),
        Kind::Branch(_, exit) | Kind::End(_, exit) => Some(exit),
        Kind::Check(index) => Some(graph.checks[usize::from(index)].exit),
        _ => None,
    }
}

fn stores_of(graph: &Graph, exit: ExitId) -> &[Deferred] {
    let stores = &graph.exits[usize::from(exit.0)].stores;
    &graph.deferred[stores.start.into()..stores.end.into()]
}

impl Allocator {
    pub fn run<B: Backend>(&mut self, graph: &mut Graph, output: Output<B>) {
        self.find_usages(graph);
        self.locations.clear();
        self.locations.resize(graph.nodes.len(), Location::Absent);
        let tasks = std::mem::take(&mut graph.tasks);
        let graph = &*graph;
        let integers = B::TEMPORARIES.iter().map(|&number| Location::Register(number));
        let vectors = B::VECTOR_TEMPORARIES.iter().map(|&number| Location::Vector(number));
        let mut pass = Pass {
            graph,
            usages: &self.usages,
            locations: &mut self.locations,
            output,
            now: 0,
            homes: [NONE; Guest::COUNT],
            temporaries: integers.chain(vectors).map(|location| (location, NONE)).collect(),
            spills: Vec::new(),
        };
        let mut tasks = tasks.into_iter();
        for index in (1..graph.nodes.len()).filter(|&index| self.usages[index].last != 0) {
            pass.now = index as u16;
            pass.emit(Value(index as u16), &mut tasks);
        }
    }

    /// Goes backwards, so that a node's users have been seen before it is.
    fn find_usages(&mut self, graph: &Graph) {
        self.usages.clear();
        self.usages.resize(graph.nodes.len(), Usage::default());
        // The registers whose values may be looked at before they are next set.
        let mut observed = u64::MAX;
        // For each register, the node that last needed its home as it was. Nothing before that can be made there.
        let mut barriers = [u16::MAX; Guest::COUNT];
        let mut latest_exit = u16::MAX;
        for (index, node) in graph.nodes.iter().enumerate().rev() {
            let now = index as u16;
            let Usage { last, destination, set_at, .. } = self.usages[index];
            if destination.is_some_and(|guest| latest_exit.min(barriers[guest.index()]) < set_at) {
                self.usages[index].destination = None;
            }
            match node.kind {
                Kind::Set(guest) if observed >> guest.0 & 1 == 0 => continue,
                Kind::Set(guest) => {
                    observed &= !(1 << guest.0);
                    barriers[guest.index()] = now;
                    let usage = &mut self.usages[usize::from(node.operands[0].0)];
                    usage.destination = Some(guest);
                    usage.set_at = now;
                }
                kind if last == 0 && !kind.has_effect() => continue,
                Kind::Get(guest) => barriers[guest.index()] = now,
                _ => {}
            }
            self.usages[index].last = last.max(now);
            for operand in node.operands {
                let usage = &mut self.usages[usize::from(operand.0)];
                usage.last = usage.last.max(now);
                usage.last_hot = usage.last_hot.max(now);
            }
            if let Some(exit) = exit_of(graph, node.kind) {
                observed = u64::MAX;
                latest_exit = now;
                for value in stores_of(graph, exit).iter().flat_map(|store| [store.value, store.condition]) {
                    let usage = &mut self.usages[usize::from(value.0)];
                    usage.last = usage.last.max(now);
                }
            }
        }
    }
}

impl<B: Backend> Pass<'_, B> {
    fn location(&self, value: Value) -> Location {
        self.locations[usize::from(value.0)]
    }

    /// Whether any node after the present one needs `value`.
    fn is_needed(&self, value: Value) -> bool {
        value != NONE && self.usages[usize::from(value.0)].last > self.now
    }

    fn is_at(&self, value: Value, location: Location) -> bool {
        self.is_needed(value) && self.location(value) == location
    }

    fn emit(&mut self, value: Value, tasks: &mut impl Iterator<Item = Task>) {
        let node = self.graph[value];
        let index = usize::from(value.0);
        let gives_value = !node.kind.has_effect();
        match node.kind {
            Kind::Constant(number) => self.locations[index] = Location::Constant(number),
            Kind::VectorConstant(bytes) => self.locations[index] = self.output.constants.place(bytes),
            Kind::Get(guest) => {
                self.locations[index] = B::home(guest);
                self.homes[guest.index()] = value;
            }
            Kind::Set(guest) => self.set(guest, node.operands[0]),
            _ if gives_value => {
                // Making room may move an operand, but leaves a copy where it was until the result is written.
                let operands = node.operands.map(|operand| self.location(operand));
                let result = self.place(value);
                self.locations[index] = result;
                self.output.backend.compute(node.kind, result, operands, self.output.constants);
            }
            kind => self.emit_effect(kind, node.operands.map(|operand| self.location(operand)), tasks),
        }
    }

    fn emit_effect(&mut self, kind: Kind, operands: Operands, tasks: &mut impl Iterator<Item = Task>) {
        match kind {
            Kind::Check(index) => {
                let check = &self.graph.checks[usize::from(index)];
                let site = self.site(check.exit, Task::Check { check: check.clone(), base: B::saved(operands[0]) });
                self.output.backend.check(check, operands[0], site);
            }
            Kind::Guard(test, exit) => {
                let site = self.site(exit, Task::SideExit);
                self.output.backend.assist_unless(test, operands, site, false);
            }
            Kind::GuardFloat { exit, .. } => {
                let site = self.site(exit, Task::SideExit);
                self.output.backend.guard_float(kind, operands[0], site);
            }
            Kind::Assist(test, exit) => {
                let task = tasks.next().expect("tasks are in the order of their nodes");
                let site = self.site(exit, task);
                match operands[0] {
                    Location::Absent => self.output.backend.assist(site),
                    _ => self.output.backend.assist_unless(test, operands, site, true),
                }
            }
            Kind::Branch(test, exit) => {
                self.output.backend.begin_branch(test, operands);
                self.leave(Transfer::Jump, exit, Location::Absent);
                self.output.backend.end_branch();
            }
            Kind::End(transfer, exit) => self.leave(transfer, exit, operands[0]),
            _ => self.output.backend.store(kind, operands),
        }
    }

    fn leave(&mut self, transfer: Transfer, exit: ExitId, target: Location) {
        for store in stores_of(self.graph, exit) {
            let operands = [store.value, store.condition, NONE, NONE].map(|operand| self.location(operand));
            self.output.backend.store(Kind::SetField(store.offset, store.width), operands);
        }
        let exit = &self.graph.exits[usize::from(exit.0)];
        let target = if target == Location::Absent { Location::Constant(exit.address) } else { target };
        self.output.backend.transfer(transfer, target, exit.count);
    }

    /// A side exit has no code of its own to store the flags. The runtime is told where their operands are instead.
    fn site(&mut self, exit: ExitId, task: Task) -> SiteId {
        let saved = |value: Value| B::saved(self.locations[usize::from(value.0)]);
        let fixups = stores_of(self.graph, exit)
            .iter()
            .map(|store| Fixup::new(store, saved(store.value), saved(store.condition)));
        self.output.sites.add(self.output.trace, &self.graph.exits[usize::from(exit.0)], fixups, task)
    }

    fn set(&mut self, guest: Guest, value: Value) {
        let home = B::home(guest);
        let from = self.location(value);
        if from != home {
            self.vacate(guest, from);
            self.output.backend.copy(home, from, guest.is_vector());
            // This frees a temporary, and a register is better than memory.
            let is_home = |location| {
                (0..Guest::COUNT).any(|other| self.homes[other] == value && B::home(Guest(other as u8)) == location)
            };
            if home.is_register() && !matches!(from, Location::Constant(_)) && !(from.is_register() && is_home(from)) {
                self.locations[usize::from(value.0)] = home;
            }
        }
        self.homes[guest.index()] = value;
    }

    /// Saves what a guest register's home holds, if that is still needed. The place `busy` must not be disturbed.
    fn vacate(&mut self, guest: Guest, busy: Location) {
        let old = std::mem::replace(&mut self.homes[guest.index()], NONE);
        if self.is_at(old, B::home(guest)) {
            self.evict(old, Some(busy));
        }
    }

    /// Moves a value to another place. Unless `busy` is absent, that may be a temporary other than `busy`.
    fn evict(&mut self, value: Value, busy: Option<Location>) {
        let index = usize::from(value.0);
        if let Some(twin) = self.homes.iter().position(|&held| held == value) {
            self.locations[index] = B::home(Guest(twin as u8));
            return;
        }
        let is_vector = self.graph[value].kind.gives_vector();
        let operands = self.graph[Value(self.now)].operands.map(|operand| self.location(operand));
        let is_spare = |location: &Location| busy.is_some_and(|busy| busy != *location) && !operands.contains(location);
        let free = self.free_temporaries(is_vector).find(|&free| is_spare(&self.temporaries[free].0));
        let place = match free {
            Some(free) => self.take_temporary(free, value),
            None => self.spill_slot(value, &operands),
        };
        self.output.backend.copy(place, self.locations[index], is_vector);
        self.locations[index] = place;
    }

    fn free_temporaries(&self, is_vector: bool) -> impl Iterator<Item = usize> {
        (0..self.temporaries.len()).filter(move |&index| {
            let (location, held) = self.temporaries[index];
            matches!(location, Location::Vector(_)) == is_vector && !self.is_at(held, location)
        })
    }

    fn take_temporary(&mut self, index: usize, value: Value) -> Location {
        self.temporaries[index].1 = value;
        self.temporaries[index].0
    }

    /// A slot that holds nothing of use, and none of the present node's `operands`.
    fn spill_slot(&mut self, value: Value, operands: &Operands) -> Location {
        let is_vector = self.graph[value].kind.gives_vector();
        let is_free = |&index: &usize| {
            let location = Context::spill_slot(index);
            !self.spills.get(index).is_some_and(|&held| self.is_at(held, location)) && !operands.contains(&location)
        };
        let first = if is_vector { Context::NEAR_SPILLS } else { 0 };
        let index = (first..).find(is_free).expect("there is no end to numbers");
        self.spills.resize(self.spills.len().max(index + 1), NONE);
        self.spills[index] = value;
        Context::spill_slot(index)
    }

    /// Where the present node's result goes. That may be where an operand is, if this node is the last to use it.
    fn place(&mut self, value: Value) -> Location {
        let is_vector = self.graph[value].kind.gives_vector();
        let usage = self.usages[usize::from(value.0)];
        let free = self.free_temporaries(is_vector).next();
        // A result that is used again at once is worth a register, even if it is on its way to a home in memory.
        let wants_register = free.is_some() && usage.last_hot > usage.set_at;
        if let Some(guest) = usage.destination.filter(|&guest| B::home(guest).is_register() || !wants_register) {
            self.vacate(guest, Location::Absent);
            self.homes[guest.index()] = value;
            return B::home(guest);
        }
        if let Some(free) = free {
            return self.take_temporary(free, value);
        }
        let is_cold = |&index: &usize| {
            let (location, held) = self.temporaries[index];
            let is_replaceable = self.usages[usize::from(held.0)].last_hot <= self.now || self.homes.contains(&held);
            matches!(location, Location::Vector(_)) == is_vector && is_replaceable
        };
        match (0..self.temporaries.len()).find(is_cold).filter(|_| usage.last_hot != 0) {
            Some(index) => {
                self.evict(self.temporaries[index].1, None);
                self.take_temporary(index, value)
            }
            None => {
                let operands = self.graph[value].operands.map(|operand| self.location(operand));
                self.spill_slot(value, &operands)
            }
        }
    }
}
