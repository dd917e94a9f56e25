//! Walks up the stack, recovering each caller's registers from its callee's.

use std::rc::Rc;

use gimli::{EvaluationResult, Expression, Location};
use mini64_cpu::{Access, Registers};

use super::layout::{Cfa, Layout, Saved};
use super::registers::{self, RETURN_ADDRESS, RSP};
use crate::dwarf::Reader;
use crate::{Scene, code};

/// The stack space of one call, and the registers as its function sees them.
#[derive(Clone)]
pub struct Frame {
    /// The instruction that runs next in this frame.
    pub rip: u64,
    /// Whether the function was stopped there, as opposed to waiting for a call to return there.
    pub is_interrupted: bool,
    /// `rsp` as it was before the call that made this frame.
    pub cfa: Option<u64>,
    pub layout: Rc<Layout>,
    values: [u64; 16],
    /// A bit for each of `values` that could be recovered.
    known: u16,
}

impl Frame {
    pub fn register(&self, number: u16) -> Option<u64> {
        match number {
            RETURN_ADDRESS => Some(self.rip),
            _ => self.values.get(usize::from(number)).copied().filter(|_| self.known >> number & 1 == 1),
        }
    }

    /// What a register would hold if no function that is running has changed it.
    pub fn register_if_unchanged(&self, number: u16) -> Option<u64> {
        self.values.get(usize::from(number)).copied()
    }

    pub fn rsp(&self) -> u64 {
        self.values[usize::from(RSP)]
    }

    /// An address in the instruction that the frame is at. A return address may already be in another function.
    pub fn address(&self) -> u64 {
        self.rip.wrapping_sub(u64::from(!self.is_interrupted && !self.layout.is_signal))
    }

    /// The frame of a function that jumped to this one's from the instruction before `rip`, and left nothing behind.
    pub fn replaced(&self, rip: u64) -> Frame {
        Frame { rip, is_interrupted: false, known: 0, ..self.clone() }
    }
}

impl Scene<'_> {
    /// A thread's frames, innermost first.
    pub(crate) fn frames(&self, registers: &Registers) -> impl Iterator<Item = Frame> {
        let values = registers::GENERAL.map(|register| registers[register]);
        std::iter::successors(Some(self.frame(registers.rip, true, values, u16::MAX)), |frame| self.caller(frame))
    }

    fn frame(&self, rip: u64, is_interrupted: bool, values: [u64; 16], known: u16) -> Frame {
        let layout = if self.returns_from_signal(rip) {
            Rc::new(Layout::of_signal())
        } else if !self.is_code(rip) {
            // A call through a bad pointer got as far as pushing the return address.
            Rc::new(Layout::at_entry())
        } else {
            self.layout(rip - u64::from(!is_interrupted)).unwrap_or_else(|| Rc::new(Layout::with_frame_pointer()))
        };
        let frame = Frame { rip, is_interrupted, cfa: None, layout, values, known };
        let cfa = match &frame.layout.cfa {
            // Nothing called the program's first function.
            _ if self.is_start(frame.address()) => None,
            Cfa::Offset(register, offset) => frame.register(*register).map(|base| base.wrapping_add_signed(*offset)),
            Cfa::Computed(expression) => self.compute(&frame, expression),
        };
        Frame { cfa: cfa.filter(|&cfa| cfa >= frame.rsp()), ..frame }
    }

    fn is_start(&self, address: u64) -> bool {
        let module = self
            .program
            .module_at(address)
            .filter(|module| (0..1024).contains(&module.linked(address).wrapping_sub(module.file.entry)));
        module.zip(module.and_then(|_| self.program.function_range(address))).is_some_and(|(module, function)| {
            function.start == module.loaded(module.file.entry)
                && self.program.symbol_at(address).is_none_or(|(_, symbol)| &**symbol.name() != "main")
        })
    }

    pub(crate) fn is_code(&self, address: u64) -> bool {
        self.memory.check(address, 1, Access::Execute).is_ok()
    }

    /// Whether the code is `mov $15,%rax; syscall`, which is `rt_sigreturn`.
    fn returns_from_signal(&self, rip: u64) -> bool {
        let mut bytes = [0; 9];
        self.memory.peek(rip, &mut bytes).is_ok()
            && (bytes == *b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05" || bytes.starts_with(b"\xb8\x0f\0\0\0\x0f\x05"))
    }

    /// Where in memory `frame` keeps one of its caller's registers.
    pub(crate) fn saved_at(&self, frame: &Frame, number: u16) -> Option<u64> {
        match &frame.layout.saved.iter().find(|(saved, _)| *saved == number)?.1 {
            Saved::At(offset) => Some(frame.cfa?.wrapping_add_signed(*offset)),
            Saved::AtComputed(expression) => self.compute(frame, expression),
            Saved::InRegister(_) => None,
        }
    }

    fn caller(&self, frame: &Frame) -> Option<Frame> {
        let (mut values, mut rip) = (frame.values, None);
        let mut known =
            (0..16).filter(|&number| registers::is_preserved(number)).fold(0, |all, number| all | 1 << number)
                & frame.known;
        (values[usize::from(RSP)], known) = (frame.cfa?, known | 1 << RSP);
        for (number, saved) in &frame.layout.saved {
            let value = match saved {
                Saved::InRegister(other) => frame.register(*other),
                _ => self.saved_at(frame, *number).and_then(|address| self.word(address)),
            };
            match (*number, value) {
                (RETURN_ADDRESS, _) => rip = value,
                (_, Some(value)) => (values[usize::from(*number)], known) = (value, known | 1 << number),
                (_, None) => known &= !(1 << number),
            }
        }
        let (rip, is_signal) = (rip?, frame.layout.is_signal);
        // Only a signal can lead to another stack. Its frame must not lead back to itself.
        let makes_progress = if is_signal {
            !self.returns_from_signal(rip)
        } else {
            values[usize::from(RSP)] > frame.rsp() || frame.is_interrupted
        };
        let is_plausible = is_signal
            || self.is_code(rip) && (self.is_code(frame.rip) || code::call_before(self.memory, rip).is_some());
        (makes_progress && is_plausible).then(|| self.frame(rip, is_signal, values, known))
    }

    /// Runs one of the little programs in call frame information.
    fn compute(&self, frame: &Frame, expression: &Expression<Reader>) -> Option<u64> {
        let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
        let mut evaluation = expression.clone().evaluation(encoding);
        frame.cfa.into_iter().for_each(|cfa| evaluation.set_initial_value(cfa));
        let mut state = evaluation.evaluate().ok()?;
        loop {
            state = match state {
                EvaluationResult::RequiresMemory { address, .. } => {
                    evaluation.resume_with_memory(gimli::Value::Generic(self.word(address)?))
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(gimli::Value::Generic(frame.register(register.0)?))
                }
                EvaluationResult::Complete => break,
                _ => return None,
            }
            .ok()?;
        }
        if let Location::Address { address } = evaluation.result().first()?.location { Some(address) } else { None }
    }
}
