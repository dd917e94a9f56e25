//! Running backwards. Each command first finds the moment that it wants, and then looks for traps on the way there.

use mini64_cpu::Register;
use mini64_kernel::{Event, Traps};

use super::Debugger;
use super::stepping::Journey;
use crate::history::{Footprint, Halt, Trail};
use crate::ranges::span;
use crate::{Error, Scene, code};

impl Debugger {
    /// Back to the moment `floor`, or to the latest of the user's traps on the way.
    pub(super) fn retreat(&mut self, floor: u64) -> Journey {
        let traps = Traps { system_calls: false, ..self.breakpoints.traps() };
        let (crate::Session { history, program, .. }, breakpoints) = (&mut self.session, &mut self.breakpoints);
        let halt = history.run_back(floor, &traps, &mut |machine, event| {
            let scene = Scene::new(machine, program);
            let Some((thread, event)) = event else {
                breakpoints.look(&scene);
                return false;
            };
            breakpoints.wants(&scene, thread, event)
        })?;
        if let Halt::Event(_, Event::Touch(_)) = halt {
            // So that the report can say what the value was a moment later.
            history.excursion(|history| {
                history.go_to(history.now() + 1)?;
                breakpoints.look(&Scene::new(history.machine(), program));
                Ok(())
            })?;
            breakpoints.look(&Scene::new(history.machine(), program));
        }
        Ok(halt)
    }

    /// Back to the moment that `search` finds. It may move through history as it likes.
    fn retreat_to(&mut self, search: impl FnOnce(&mut Debugger, &mut Trail) -> Result<Option<u64>, Error>) -> Journey {
        let mut trail = Trail::new(self.thread);
        let mut present = self.session.history.bookmark()?;
        let found = search(self, &mut trail);
        self.session.history.return_to(&mut present)?;
        match found? {
            Some(moment) => self.retreat(moment).map(|halt| if halt == Halt::Start { Halt::Arrived } else { halt }),
            None => self.retreat(0),
        }
    }

    pub(super) fn step_instruction_back(&mut self, over_calls: bool) -> Journey {
        if !over_calls {
            let moment = self.session.history.previous_moment(self.thread)?;
            return self.retreat_to(|_, _| Ok(moment));
        }
        let now = self.session.history.now();
        self.retreat_to(|debugger, trail| {
            Ok(debugger.previous(trail, now, over_calls)?.map(|previous| previous.moment))
        })
    }

    /// The instruction before `moment`. If that is the end of a call that is skipped, the call.
    fn previous(&mut self, trail: &mut Trail, moment: u64, skips_calls: bool) -> Result<Option<Footprint>, Error> {
        match trail.before(&mut self.session.history, moment)? {
            Some(last) if skips_calls && code::is_return(&self.instruction_at(last.rip)) => {
                Ok(self.call_of(trail, last.moment, last.rsp)?.or(Some(last)))
            }
            other => Ok(other),
        }
    }

    /// The call that pushed the return address which is at `slot` at `moment`.
    fn call_of(&mut self, trail: &mut Trail, moment: u64, slot: u64) -> Result<Option<Footprint>, Error> {
        if let Some(call) = trail
            .recent(moment)
            .find(|each| each.rsp == slot.wrapping_add(8) && code::is_call(&self.instruction_at(each.rip)))
        {
            return Ok(Some(*call));
        }
        let (history, thread) = (&mut self.session.history, self.thread);
        history.go_to(moment)?.unless_interrupted()?;
        // Unlike a stray write, a call leaves `rsp` pointing at what it wrote.
        let is_push = &mut |machine: &mini64_kernel::Machine, event: Option<(i32, Event)>| {
            event.is_some_and(|(writer, _)| writer == thread)
                && machine.threads().iter().any(|each| each.id == thread && each.registers[Register::Rsp] == slot)
        };
        let found = history.back_to_write(span(slot, 8), is_push)?;
        let (rip, rsp) = self.position();
        Ok(found.map(|_| Footprint { moment: self.session.history.now(), rip, rsp }))
    }

    /// Back to the last moment at which stepping forwards would have stopped.
    pub(super) fn step_line_back(&mut self, over_calls: bool) -> Journey {
        let has_ended = self.session.history.ending().is_some();
        if !has_ended && !self.has_lines() {
            return self.step_instruction_back(over_calls);
        }
        let (mut moment, mut inlining) = (self.session.history.now(), self.inlining_at(self.position().0));
        let is_users = self.is_users_function(self.position().0);
        self.retreat_to(|debugger, trail| {
            // From the end of the run or from a library, the way leads into the user's function that last returned.
            let mut over_calls_now = over_calls && is_users;
            let mut candidate = None;
            while let Some(last) = trail.before(&mut debugger.session.history, moment)? {
                let skips = over_calls_now || !debugger.is_users_function(last.rip);
                let Some(here) = debugger.previous(trail, moment, skips && (is_users || !has_ended))? else { break };
                let instruction = debugger.instruction_at(here.rip);
                let has_left = code::is_call(&instruction) && here.moment == last.moment;
                // Whether the instruction after this one was a stop depends on this one's line.
                if let Some(Footprint { moment, rip, .. }) = candidate {
                    let line = debugger.line_at(here.rip).filter(|_| !has_left && !code::is_return(&instruction));
                    if debugger.starts_line(rip, line.as_ref()) {
                        return Ok(Some(moment));
                    }
                }
                if has_left || !over_calls_now {
                    inlining = debugger.inlining_at(here.rip);
                }
                over_calls_now |= over_calls && debugger.is_users_function(here.rip);
                candidate = Some(here).filter(|_| !over_calls || debugger.inlining_at(here.rip) <= inlining);
                moment = here.moment;
            }
            Ok(None)
        })
    }

    /// Back to the instruction that made the selected call.
    pub(super) fn finish_call_back(&mut self) -> Journey {
        let scene = self.session.scene();
        let backtrace = scene.backtrace(scene.registers(self.thread));
        let (call, now) = (&backtrace.calls[self.frame], scene.machine.instructions());
        let slot = scene
            .saved_at(&call.frame, crate::stack::registers::RETURN_ADDRESS)
            .filter(|_| self.frame + 1 < backtrace.calls.len());
        let slot = slot.ok_or_else(|| Error::Usage("nothing called the outermost frame".into()))?;
        let depth = backtrace.calls[self.frame..].iter().take_while(|call| call.site().is_inlined).count();
        let callee =
            backtrace.calls[..self.frame].iter().rfind(|callee| callee.has_frame()).and_then(|callee| callee.frame.cfa);
        self.retreat_to(|debugger, trail| {
            if depth == 0 {
                return Ok(debugger.call_of(trail, now, slot)?.map(|call| call.moment));
            }
            let mut here = match callee {
                Some(cfa) => debugger.call_of(trail, now, cfa.wrapping_sub(8))?,
                None => debugger.previous(trail, now, true)?,
            };
            while let Some(inside) = here.filter(|here| debugger.inlining_at(here.rip) >= depth) {
                here = debugger.previous(trail, inside.moment, true)?;
            }
            Ok(here.map(|outside| outside.moment))
        })
    }
}
