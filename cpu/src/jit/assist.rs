//! The runtime's side of a call from a trace.

use super::Context;
use super::backend::Location;
use super::quirks::Quirks;
use super::sites::{SiteId, Task};
use super::slots::Refill;
use crate::x86::float::sse;

/// Does a site's task. Returns whether the trace goes on; if not, the guest's state in the context is exact.
pub extern "C" fn assist(context: &mut Context, site: u32) -> bool {
    let id = SiteId(site);
    let site = &context.jit.sites.all[site as usize];
    let lesson = site.lesson;
    match &site.task {
        Task::SideExit => _ = context.note_setback(id, lesson),
        Task::Check { check, base } => match context.refill(&check.clone(), *base) {
            Refill::Filled => return true,
            Refill::Replaced if !context.note_setback(id, Quirks::POLYMORPHIC) => return true,
            Refill::Replaced => {}
            Refill::Refused => _ = context.note_setback(id, lesson),
        },
        Task::Interpret { .. } => return context.interpret(id),
        Task::Compute(helper) => {
            let [state, operand] = &mut context.helper_operands;
            helper(state, operand);
            return true;
        }
        Task::Drain => {
            context.interpreter.core.recorder.drain_if_full();
            return true;
        }
    }
    context.take_side_exit(id);
    false
}

impl Context {
    /// Reads an integer that a trace has left.
    pub(super) fn read(&self, location: Location) -> u64 {
        match location {
            Location::Constant(number) => number,
            // SAFETY: integers are kept only in guest registers, spill slots and saved temporaries. Those are
            // aligned fields of this context, and any bits are valid in them.
            Location::Memory(offset) => unsafe {
                std::ptr::from_ref(self).byte_add(offset as usize).cast::<u64>().read()
            },
            _ => unreachable!("registers are saved in the context"),
        }
    }

    fn take_side_exit(&mut self, id: SiteId) {
        let site = &self.jit.sites.all[id.0 as usize];
        self.ration -= i64::from(site.count);
        self.interpreter.core.registers.rip = site.address;
        self.jit.has_side_exited = true;
        for index in site.fixups.clone() {
            let fixup = self.jit.sites.fixups[index as usize];
            if self.read(fixup.condition()) as u8 != 0 {
                let bytes = self.read(fixup.value()).to_le_bytes();
                let field = std::ptr::from_mut(self).cast::<u8>().wrapping_add(fixup.offset.into());
                // SAFETY: this is a store that `lower::flags` made for a field of the flags, with a value of its type.
                unsafe { field.copy_from_nonoverlapping(bytes.as_ptr(), fixup.width.bytes()) };
            }
        }
    }

    fn interpret(&mut self, id: SiteId) -> bool {
        let site = &self.jit.sites.all[id.0 as usize];
        let Task::Interpret { instructions, normalises_flags, awaits_plain_mode } = &site.task else { return false };
        let core = &mut self.interpreter.core;
        // The interpreter must see the true budget, which is also its clock.
        let reserve = core.budget;
        let before = reserve + self.ration - i64::from(site.count);
        core.budget = before;
        core.registers.rip = site.address;
        let has_completed = core.run_all(instructions);
        let spent = before - std::mem::replace(&mut core.budget, reserve);
        self.jit.translated = self.jit.translated.wrapping_sub(spent as u64);
        if *normalises_flags {
            core.registers.flags.normalise();
        }
        let last = instructions.last().map(|last| &last.instruction);
        let has_fallen_through = last.is_none_or(|last| last.turn().is_none() && core.registers.rip == last.next);
        // A string instruction counts as many.
        let extra = spent - instructions.len() as i64;
        let can_afford_rest = extra == 0 || extra <= self.ration;
        let is_outdated = *awaits_plain_mode && sse::is_plain(core.registers.mxcsr);
        if has_completed && has_fallen_through && can_afford_rest && !is_outdated {
            self.ration -= extra;
            self.revoke_slots();
            return true;
        }
        self.ration -= i64::from(site.count) + spent;
        if is_outdated {
            for quirks in
                self.jit.translations.quirks.values_mut().filter(|quirks| quirks.contains(Quirks::AWAITS_PLAIN_MODE))
            {
                *quirks = quirks.difference(Quirks::AWAITS_PLAIN_MODE) | Quirks::GUESSED_AGAIN;
            }
            self.withdraw(site.trace);
        }
        false
    }
}
