//! The interpreter's side of [`Machine`]: each operation simply happens.

use std::ops::{Deref, DerefMut};

use super::Core;
use crate::float::exception;
use crate::float::sse::{self, Operation};
use crate::instruction::{Operand, Place};
use crate::memory::is_canonical;
use crate::ops::{Condition, FlagUpdate, Helper, Int, Interrupted, Machine, Step, Width};
use crate::{Access, Fault, Register, Violation};

/// A `HASTY` executor gives up wherever it would have to call out, so that its handlers need no stack
/// frame. Nothing has changed at that point, and the instruction starts again with a thorough one.
pub struct Executor<'a, const HASTY: bool>(pub &'a mut Core);

/// The executor that can do everything.
pub type Cpu<'a> = Executor<'a, false>;

impl<const HASTY: bool> Deref for Executor<'_, HASTY> {
    type Target = Core;

    #[inline(always)]
    fn deref(&self) -> &Core {
        self.0
    }
}

impl<const HASTY: bool> DerefMut for Executor<'_, HASTY> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Core {
        self.0
    }
}

impl<const HASTY: bool> Executor<'_, HASTY> {
    #[inline(always)]
    pub fn load_bytes<const N: usize>(&mut self, address: u64, intent: Access) -> Step<[u8; N]> {
        match self.ranges.host::<N>(address, intent) {
            // SAFETY: cached ranges follow the current mappings, and this one holds all the bytes.
            Some(host) => Ok(unsafe { host.read() }),
            None if HASTY => Err(Interrupted),
            None => {
                let mut bytes = [0; N];
                self.read(address, &mut bytes, intent).map(|()| bytes)
            }
        }
    }

    #[inline(always)]
    pub fn store_bytes<const N: usize>(&mut self, address: u64, bytes: [u8; N]) -> Step {
        match self.ranges.host(address, Access::Write) {
            // SAFETY: as in `load_bytes`.
            Some(host) => unsafe { host.write(bytes) },
            None if HASTY => return Err(Interrupted),
            None => self.write(address, &bytes)?,
        }
        Ok(())
    }
}

impl<const HASTY: bool> Machine for Executor<'_, HASTY> {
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
        self.constant(Width::Qword, self.registers[register])
    }

    #[inline(always)]
    fn set_register(&mut self, register: Register, value: Int<u64>) {
        self.registers[register] = value.bits;
    }

    #[inline(always)]
    fn vector_register(&mut self, operand: Operand, half: usize) -> u128 {
        match operand.place {
            Place::Mmx => (self.registers.x87.physical[operand.number() % 8] as u64).into(),
            _ => self.registers.vector[operand.number()][half],
        }
    }

    #[inline(always)]
    fn set_vector_register(&mut self, operand: Operand, half: usize, value: u128) {
        match operand.place {
            // An MMX register is the significand of an x87 register, whose exponent becomes all ones.
            Place::Mmx => self.registers.x87.physical[operand.number() % 8] = 0xffff << 64 | u128::from(value as u64),
            _ => self.registers.vector[operand.number()][half] = value,
        }
    }

    fn mxcsr(&mut self) -> Int<u64> {
        self.constant(Width::Dword, self.registers.mxcsr.into())
    }

    #[inline(always)]
    fn condition(&mut self, condition: Condition) -> Int<u64> {
        self.registers.flags.condition(condition)
    }

    #[inline(always)]
    fn update_flags(&mut self, update: FlagUpdate<u64>) {
        self.registers.flags.update(update);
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
            0 if HASTY => Err(Interrupted),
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
        if self.direct(address.bits, size, Access::Write).is_some() {
            Ok(())
        } else {
            self.check(address.bits, size, Access::Write)
        }
    }

    #[inline(always)]
    fn divide(&mut self, signed: bool, high: Int<u64>, low: Int<u64>, divisor: Int<u64>) -> Step<Int<u64>> {
        let quotient = quotient(signed, high.bits, low.bits, divisor.bits);
        self.require(low.like(quotient.is_some().into()), low, |_| Fault::Divide)?;
        Ok(low.like(quotient.unwrap_or(0)))
    }

    #[inline(always)]
    fn float(&mut self, operation: Operation, inputs: [u128; 3]) -> u128 {
        if !HASTY {
            return operation.evaluate(inputs, self.0.registers.mxcsr, &mut self.0.raised);
        }
        operation.on_host(inputs, self.registers.mxcsr).unwrap_or_else(|| {
            self.raised = exception::ALL;
            0
        })
    }

    #[inline(always)]
    fn compute(&mut self, helper: Helper, state: u128, operand: u128) -> u128 {
        let mut state = state.to_le_bytes();
        helper(&mut state, &operand.to_le_bytes());
        u128::from_le_bytes(state)
    }

    #[inline(always)]
    fn finish_float(&mut self) -> Step {
        match std::mem::take(&mut self.raised) {
            0 => Ok(()),
            _ if HASTY => Err(Interrupted),
            raised if sse::record(&mut self.registers.mxcsr, raised) => self.fault(Fault::SimdFloat),
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn jump(&mut self, target: Int<u64>) {
        self.registers.rip = target.bits;
    }

    #[inline(always)]
    fn jump_if(&mut self, condition: Int<u64>, target: u64) {
        if condition.bits != 0 {
            (self.registers.rip, self.chain.has_jumped) = (target, true);
        }
    }
}

/// `high:low / divisor`, if that fits 64 bits.
#[inline(always)]
pub fn quotient(signed: bool, high: u64, low: u64, divisor: u64) -> Option<u64> {
    let dividend = u128::from(high) << 64 | u128::from(low);
    match (signed, i64::try_from(dividend as i128)) {
        (false, _) if high == 0 => low.checked_div(divisor),
        (false, _) => dividend.checked_div(divisor.into())?.try_into().ok(),
        (true, Ok(small)) => Some(small.checked_div(divisor as i64)? as u64),
        (true, Err(_)) => Some(i64::try_from((dividend as i128).checked_div((divisor as i64).into())?).ok()? as u64),
    }
}
