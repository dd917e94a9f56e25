//! Running forwards: by instructions, by lines, and out of a function.

use iced_x86::{FlowControl, Instruction};
use mini64_cpu::Register;
use mini64_kernel::Event;

use super::Debugger;
use crate::history::Halt;
use crate::{Error, Place, SourceLine, code};

pub type Journey = Result<Halt, Error>;

/// These leave functions without returning from them.
const ESCAPES: [&str; 5] = ["longjmp", "siglongjmp", "__longjmp_chk", "_Unwind_RaiseException", "_Unwind_Resume"];

/// Ends the journey unless a part of it got where it was going.
macro_rules! arrive {
    ($journey:expr) => {
        match $journey? {
            Halt::Arrived => {}
            other => return Ok(other),
        }
    };
}

impl Debugger {
    /// Called before each command that runs forwards.
    pub(super) fn depart(&mut self) {
        self.breakpoints.look(&self.session.scene());
        self.session.history.machine_mut().pass_breakpoint();
    }

    /// Runs to the moment `until`, to one of the user's traps, or until the selected thread is at one of `goals` with
    /// `rsp` at or above the number that comes with it.
    pub(super) fn advance(&mut self, until: u64, goals: &[(u64, u64)]) -> Journey {
        loop {
            let mut traps = self.breakpoints.traps();
            traps.breakpoints.extend(goals.iter().map(|(address, _)| address));
            let halt = self.session.run(until, &traps)?;
            let Halt::Event(thread, event) = halt else { return Ok(halt) };
            if matches!(event, Event::CallReturned(_))
                && self.session.program.refresh(self.session.history.machine_mut())
            {
                self.breakpoints.resolve(&self.session.scene());
            }
            let scene = crate::Scene::new(self.session.history.machine(), &self.session.program);
            let registers = scene.registers(thread);
            let is_goal = |&(address, rsp): &(u64, u64)| registers.rip == address && registers[Register::Rsp] >= rsp;
            if self.breakpoints.wants(&scene, thread, event) {
                return Ok(halt);
            } else if event == Event::Breakpoint && thread == self.thread && goals.iter().any(is_goal) {
                return Ok(Halt::Arrived);
            }
        }
    }

    /// The selected thread's `rip` and `rsp`.
    pub(super) fn position(&self) -> (u64, u64) {
        let registers = self.quick_scene().registers(self.thread);
        (registers.rip, registers[Register::Rsp])
    }

    /// The present, without looking for new libraries.
    pub(super) fn quick_scene(&self) -> crate::Scene<'_> {
        crate::Scene::new(self.session.history.machine(), &self.session.program)
    }

    pub(super) fn instruction_at(&self, address: u64) -> Instruction {
        code::decode(self.quick_scene().memory, address).unwrap_or_default()
    }

    /// One instruction of the selected thread. Other threads run if it is their turn.
    pub(super) fn step_instruction(&mut self, over_calls: bool) -> Journey {
        let (rip, rsp) = self.position();
        if self.session.history.machine().running_thread() != Some(self.thread) {
            arrive!(self.advance(u64::MAX, &[(rip, 0)]));
        }
        let instruction = self.instruction_at(rip);
        arrive!(self.advance(self.session.history.now() + 1, &[]));
        if over_calls && code::is_call(&instruction) {
            self.run_out(instruction.next_ip(), rsp, None)
        } else {
            Ok(Halt::Arrived)
        }
    }

    /// Runs until the frame below `cfa` is gone, or until the thread gets to `detour`.
    pub(super) fn run_out(&mut self, return_address: u64, cfa: u64, detour: Option<u64>) -> Journey {
        let scene = self.session.scene();
        let symbols = scene
            .program
            .modules()
            .iter()
            .flat_map(|module| module.file.symbols().iter().map(move |symbol| (module, symbol)));
        let escapes = Vec::from_iter(
            symbols
                .filter(|(_, symbol)| ESCAPES.contains(&&*symbol.raw_name))
                .map(|(module, symbol)| module.loaded(symbol.range.start)),
        );
        let goals = Vec::from_iter(
            escapes.iter().copied().chain(detour).map(|address| (address, 0)).chain([(return_address, cfa)]),
        );
        loop {
            arrive!(self.advance(u64::MAX, &goals));
            let (rip, depth) = self.position();
            // The stack pointer moves a little before the jump that lands.
            let mut has_landed = !escapes.contains(&rip);
            while !has_landed {
                let is_jump = self.instruction_at(self.position().0).flow_control() != FlowControl::Next;
                arrive!(self.step_instruction(false));
                has_landed = is_jump && self.position().1 > depth;
            }
            if self.position().1 >= cfa || Some(rip) == detour {
                return Ok(Halt::Arrived);
            }
        }
    }

    /// Whether stepping stops at `address`, when the function's last instruction was on `previous`.
    pub(super) fn starts_line(&self, address: u64, previous: Option<&SourceLine>) -> bool {
        let scene = self.quick_scene();
        let Some((line, true)) = scene.program.users_line(address) else { return false };
        match scene.program.function_range(address).map(|function| function.start..scene.after_prologue(function.start))
        {
            Some(prologue) if prologue.contains(&address) => false,
            Some(prologue) if prologue.end == address && previous.is_none() => true,
            Some(prologue)
                if prologue.end == address
                    && !prologue.is_empty()
                    && previous == self.line_at(address - 1).as_ref() =>
            {
                true
            }
            _ => previous != Some(&line),
        }
    }

    pub(super) fn line_at(&self, address: u64) -> Option<SourceLine> {
        self.session.program.users_line(address).map(|(line, _)| line)
    }

    /// How many of the user's inlined calls the instruction at `address` is in.
    pub(super) fn inlining_at(&self, address: u64) -> usize {
        self.session.program.sites(address).len() - 1
    }

    /// Whether any unfinished call has source lines. If none has, stepping goes by instructions.
    pub(super) fn has_lines(&mut self) -> bool {
        let scene = self.session.scene();
        scene.frames(scene.registers(self.thread)).any(|frame| {
            scene.program.sites(frame.address()).iter().any(|site| site.line.is_some() && !site.is_library)
        })
    }

    /// To the start of the next line of the user's code.
    pub(super) fn step_line(&mut self, over_calls: bool) -> Journey {
        if !self.has_lines() {
            return self.step_instruction(over_calls);
        }
        let mut inlining = self.inlining_at(self.position().0);
        // Optimised code interleaves lines, and only a statement moves on from one.
        let mut previous = self.line_at(self.position().0);
        loop {
            let (before, _) = self.position();
            let instruction = self.instruction_at(before);
            if !self.is_users_function(before) {
                arrive!(self.return_to_users_code());
                (previous, inlining) = (self.line_at(self.position().0.wrapping_sub(1)), usize::MAX);
            } else {
                arrive!(self.step_instruction(false));
                let (rip, rsp) = self.position();
                let has_entered = code::is_call(&instruction) || self.is_tail_call(before, rip);
                if has_entered && (over_calls || !self.is_users_function(rip)) {
                    let detour = self.behind_stub(rip).filter(|_| !over_calls);
                    let Some(return_address) = self.quick_scene().word(rsp) else { return Ok(Halt::Arrived) };
                    arrive!(self.run_out(return_address, rsp + 8, detour));
                    previous = match self.position().0 {
                        rip if rip == return_address => previous,
                        rip => self.line_at(rip.wrapping_sub(1)).filter(|_| Some(rip) != detour),
                    };
                } else if has_entered {
                    previous = None;
                } else if code::is_return(&instruction) {
                    // As in gdb, a statement that starts right after the call is a stop, even on the call's own line.
                    previous = self.line_at(rip).filter(|_| !self.starts_line(rip, None));
                    inlining = self.inlining_at(rip.wrapping_sub(1));
                }
            }
            let (rip, _) = self.position();
            let is_hidden = over_calls && self.inlining_at(rip) > inlining;
            if self.starts_line(rip, previous.as_ref()) && !is_hidden {
                return Ok(Halt::Arrived);
            }
            if let (Some((line, true)), false) = (self.session.program.users_line(rip), is_hidden) {
                previous = Some(line);
            }
        }
    }

    pub(super) fn is_users_function(&self, address: u64) -> bool {
        self.session
            .program
            .sites(address)
            .last()
            .is_some_and(|site| !site.is_library && (site.line.is_some() || site.scope.is_some()))
    }

    fn is_tail_call(&self, from: u64, to: u64) -> bool {
        let program = &self.session.program;
        let is_entry =
            program.function_range(to).is_some_and(|function| function.start == to && !function.contains(&from));
        is_entry && program.symbol_at(to).is_some_and(|(_, symbol)| !symbol.is_cold_part() && !symbol.range.is_empty())
    }

    /// If `address` is a stub for one of the user's own shared objects, where stepping stops in that.
    fn behind_stub(&self, address: u64) -> Option<u64> {
        let scene = self.quick_scene();
        let name = scene.program.symbol_at(address)?.1.stub_for()?;
        scene.addresses(&Place::Function(name.into())).into_iter().find(|&start| self.is_users_function(start))
    }

    fn return_to_users_code(&mut self) -> Journey {
        let scene = self.quick_scene();
        let users = scene.frames(scene.registers(self.thread)).find(|frame| self.is_users_function(frame.address()));
        match users {
            Some(frame) => self.run_out(frame.rip, frame.rsp(), None),
            None => self.advance(u64::MAX, &[]),
        }
    }

    /// Until the selected call returns.
    pub(super) fn finish_call(&mut self) -> Journey {
        let scene = self.session.scene();
        let backtrace = scene.backtrace(scene.registers(self.thread));
        let call = &backtrace.calls[self.frame];
        let caller = backtrace.calls[self.frame + 1..].iter().find(|caller| !caller.is_tail_call);
        let caller = caller.ok_or_else(|| Error::Usage("the outermost frame has nowhere to return to".into()))?;
        if self.position().1 < caller.frame.rsp() {
            arrive!(self.run_out(caller.frame.rip, caller.frame.rsp(), None));
        }
        let copy = call.site().scope.as_ref().filter(|_| call.site().is_inlined).map(|scope| &scope.function);
        let is_inside = |sites: &[crate::Site]| {
            sites.iter().any(|site| copy.is_some() && site.scope.as_ref().map(|scope| &scope.function) == copy)
        };
        while is_inside(&self.session.program.sites(self.position().0)) {
            arrive!(self.step_instruction(true));
        }
        Ok(Halt::Arrived)
    }
}
