//! A processor that really runs instructions, as opposed to one that translates them.

use super::float::sse::{self, Operation};
use super::instruction::{Instruction, Operand, Place};
use super::ops::{Condition, FlagUpdate, Helper, Int, Machine, Step, Width};
use super::semantics::rare::strings;
use crate::memory::is_canonical;
use crate::{Access, Fault, Level, Register, Registers, Stop, Violation};

/// What differs between the engines that compute with plain numbers. Everything else that a [`Machine`] does follows.
pub trait Cpu: Sized {
    fn registers(&mut self) -> &mut Registers;
    fn level(&self) -> Level;
    /// What `rdtsc` reads.
    fn clock(&self) -> u64;
    /// The floating-point exceptions that the running instruction has raised so far.
    fn raised(&mut self) -> &mut u8;

    /// Reads at most a page. With an `intent` to write, this faults where the later write would.
    fn read(&mut self, address: u64, buffer: &mut [u8], intent: Access) -> Step;
    /// Writes at most a page: all of it, or nothing.
    fn write(&mut self, address: u64, bytes: &[u8]) -> Step;
    /// Faults unless the guest may access the bytes.
    fn check(&mut self, address: u64, size: usize, access: Access) -> Step;

    /// Whether `condition` holds for the status flags.
    fn holds(&mut self, condition: Condition) -> Int<u64>;
    fn change_flags(&mut self, update: FlagUpdate<u64>);

    /// Ends the run. Unless this is a fault, the instruction has completed.
    fn stop<T>(&mut self, stop: Stop) -> Step<T>;
    /// Why the running instruction has ended the run, if it has.
    fn stopped(&self) -> Option<&Stop>;

    #[inline(always)]
    fn fault<T>(&mut self, fault: impl Into<Fault>) -> Step<T> {
        self.stop(Stop::Fault(fault.into()))
    }

    // An engine may replace the methods below with faster ones that have the same effect.

    fn load_bytes<const N: usize>(&mut self, address: u64, intent: Access) -> Step<[u8; N]> {
        let mut bytes = [0; N];
        self.read(address, &mut bytes, intent).map(|()| bytes)
    }

    /// The bytes, if loading them could have no other effect, so that they may be loaded again.
    fn load_if_cached<const N: usize>(&mut self, _address: u64) -> Option<[u8; N]> {
        None
    }

    fn store_bytes<const N: usize>(&mut self, address: u64, bytes: [u8; N]) -> Step {
        self.write(address, &bytes)
    }

    fn evaluate_float(&mut self, operation: Operation, inputs: [u128; 3]) -> u128 {
        operation.evaluate(inputs, self.registers().mxcsr, self.raised())
    }

    /// Adds `raised` to the flags in `mxcsr`. Returns whether one of them traps.
    fn record_exceptions(&mut self, raised: u8) -> bool {
        sse::record(&mut self.registers().mxcsr, raised)
    }

    fn take_branch(&mut self, target: u64) {
        self.registers().rip = target;
    }

    /// Runs a string instruction that has a `rep` prefix, for one iteration or more.
    fn repeat_string(&mut self, i: &Instruction, kind: strings::Kind) -> Step {
        strings::iterate(self, i, kind)
    }

    /// The instruction has set the trap flag, so the run must stop after the next one.
    fn note_trap_flag(&mut self) -> Step {
        Ok(())
    }
}

impl<C: Cpu> Machine for C {
    type Bits = u64;
    type Vector = u128;

    #[inline(always)]
    fn constant(&self, width: Width, value: u64) -> Int<u64> {
        Int { bits: value & width.mask(), width }
    }

    #[inline(always)]
    fn vector_constant(&self, value: u128) -> u128 {
        value
    }

    #[inline(always)]
    fn vector_from(&self, value: Int<u64>) -> u128 {
        value.bits.into()
    }

    #[inline(always)]
    fn register(&mut self, register: Register) -> Int<u64> {
        Int { bits: self.registers()[register], width: Width::Qword }
    }

    #[inline(always)]
    fn set_register(&mut self, register: Register, value: Int<u64>) {
        self.registers()[register] = value.bits;
    }

    #[inline(always)]
    fn vector_register(&mut self, operand: Operand, half: usize) -> u128 {
        match operand.place {
            Place::Mmx => (self.registers().x87.physical[operand.number() % 8] as u64).into(),
            _ => self.registers().vector[operand.number()][half],
        }
    }

    #[inline(always)]
    fn set_vector_register(&mut self, operand: Operand, half: usize, value: u128) {
        match operand.place {
            // An MMX register is the significand of an x87 register, whose exponent becomes all ones.
            Place::Mmx => self.registers().x87.physical[operand.number() % 8] = 0xffff << 64 | u128::from(value as u64),
            _ => self.registers().vector[operand.number()][half] = value,
        }
    }

    fn mxcsr(&mut self) -> Int<u64> {
        Int { bits: self.registers().mxcsr.into(), width: Width::Dword }
    }

    #[inline(always)]
    fn condition(&mut self, condition: Condition) -> Int<u64> {
        self.holds(condition)
    }

    #[inline(always)]
    fn update_flags(&mut self, update: FlagUpdate<u64>) {
        self.change_flags(update);
    }

    #[inline(always)]
    fn update_flags_if(&mut self, condition: Int<u64>, update: FlagUpdate<u64>) {
        if condition.bits != 0 {
            self.update_flags(update);
        }
    }

    #[inline(always)]
    fn load(&mut self, address: Int<u64>, width: Width, intent: Access) -> Step<Int<u64>> {
        let bits = match width {
            Width::Byte => u8::from_le_bytes(self.load_bytes(address.bits, intent)?).into(),
            Width::Word => u16::from_le_bytes(self.load_bytes(address.bits, intent)?).into(),
            Width::Dword => u32::from_le_bytes(self.load_bytes(address.bits, intent)?).into(),
            Width::Qword => u64::from_le_bytes(self.load_bytes(address.bits, intent)?),
        };
        Ok(Int { bits, width })
    }

    #[inline(always)]
    fn store(&mut self, address: Int<u64>, value: Int<u64>) -> Step {
        match value.width {
            Width::Byte => self.store_bytes(address.bits, (value.bits as u8).to_le_bytes()),
            Width::Word => self.store_bytes(address.bits, (value.bits as u16).to_le_bytes()),
            Width::Dword => self.store_bytes(address.bits, (value.bits as u32).to_le_bytes()),
            Width::Qword => self.store_bytes(address.bits, value.bits.to_le_bytes()),
        }
    }

    #[inline(always)]
    fn load_vector(&mut self, address: Int<u64>, wide: bool) -> Step<[u128; 2]> {
        match wide {
            true => self.load_bytes::<32>(address.bits, Access::Read).map(bytemuck::cast),
            false => self.load_bytes(address.bits, Access::Read).map(|bytes| [u128::from_le_bytes(bytes); 2]),
        }
    }

    #[inline(always)]
    fn store_vector(&mut self, address: Int<u64>, wide: bool, value: [u128; 2]) -> Step {
        match wide {
            true => self.store_bytes::<32>(address.bits, bytemuck::cast(value)),
            false => self.store_bytes(address.bits, value[0].to_le_bytes()),
        }
    }

    #[inline(always)]
    fn require(&mut self, condition: Int<u64>, detail: Int<u64>, fault: fn(u64) -> Fault) -> Step {
        match condition.bits {
            0 => self.fault(fault(detail.bits)),
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn require_canonical(&mut self, target: Int<u64>) -> Step {
        self.require(target.like(is_canonical(target.bits).into()), target, |at| {
            Fault::Protection(Violation::NotCanonical(at))
        })
    }

    fn require_writable(&mut self, address: Int<u64>, size: usize) -> Step {
        self.check(address.bits, size, Access::Write)
    }

    #[inline(always)]
    fn divide(&mut self, signed: bool, high: Int<u64>, low: Int<u64>, divisor: Int<u64>) -> Step<Int<u64>> {
        let quotient = quotient(signed, high.bits, low.bits, divisor.bits);
        self.require(low.like(quotient.is_some().into()), low, |_| Fault::Divide)?;
        Ok(low.like(quotient.unwrap_or(0)))
    }

    #[inline(always)]
    fn float(&mut self, operation: Operation, inputs: [u128; 3]) -> u128 {
        self.evaluate_float(operation, inputs)
    }

    #[inline(always)]
    fn compute(&mut self, helper: Helper, state: u128, operand: u128) -> u128 {
        let mut state = state.to_le_bytes();
        helper(&mut state, &operand.to_le_bytes());
        u128::from_le_bytes(state)
    }

    #[inline(always)]
    fn finish_float(&mut self) -> Step {
        let raised = std::mem::take(self.raised());
        if raised != 0 && self.record_exceptions(raised) { self.fault(Fault::SimdFloat) } else { Ok(()) }
    }

    #[inline(always)]
    fn jump(&mut self, target: Int<u64>) {
        self.registers().rip = target.bits;
    }

    #[inline(always)]
    fn jump_if(&mut self, condition: Int<u64>, target: u64) {
        if condition.bits != 0 {
            self.take_branch(target);
        }
    }
}

/// `high:low / divisor`, if that fits 64 bits.
#[inline(always)]
fn quotient(signed: bool, high: u64, low: u64, divisor: u64) -> Option<u64> {
    let dividend = u128::from(high) << 64 | u128::from(low);
    match (signed, i64::try_from(dividend as i128)) {
        (false, _) if high == 0 => low.checked_div(divisor),
        (false, _) => dividend.checked_div(divisor.into())?.try_into().ok(),
        (true, Ok(small)) => Some(small.checked_div(divisor as i64)? as u64),
        (true, Err(_)) => Some(i64::try_from((dividend as i128).checked_div((divisor as i64).into())?).ok()? as u64),
    }
}
