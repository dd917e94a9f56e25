//! The interpreter as a [`Cpu`]: flags are lazy, and memory is reached through cached ranges.

use std::ops::{Deref, DerefMut};

use super::{Core, Pause};
use crate::x86::Cpu;
use crate::x86::float::exception;
use crate::x86::float::sse::{self, Operation};
use crate::x86::instruction::Instruction;
use crate::x86::ops::{Condition, FlagUpdate, Int, Interrupted, Step};
use crate::x86::semantics::rare::strings::Kind;
use crate::{Access, Level, Registers, Stop};

/// A `FAST_PATH` executor gives up wherever it would have to call out, so that its handlers need no stack frame.
/// Nothing has changed at that point, and the instruction starts again on the slow path.
pub struct Executor<'a, const FAST_PATH: bool>(pub &'a mut Core);

/// The executor that can do everything.
pub type SlowPath<'a> = Executor<'a, false>;

impl<const FAST_PATH: bool> Deref for Executor<'_, FAST_PATH> {
    type Target = Core;

    #[inline(always)]
    fn deref(&self) -> &Core {
        self.0
    }
}

impl<const FAST_PATH: bool> DerefMut for Executor<'_, FAST_PATH> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Core {
        self.0
    }
}

impl<const FAST_PATH: bool> Cpu for Executor<'_, FAST_PATH> {
    #[inline(always)]
    fn registers(&mut self) -> &mut Registers {
        &mut self.0.registers
    }

    fn level(&self) -> Level {
        self.0.level
    }

    fn clock(&self) -> u64 {
        // An instruction that asks ends its block, so it is the last that has been paid for.
        self.final_clock.wrapping_sub(self.budget as u64 + 1)
    }

    #[inline(always)]
    fn raised(&mut self) -> &mut u8 {
        &mut self.0.raised
    }

    #[inline(always)]
    fn read(&mut self, address: u64, buffer: &mut [u8], intent: Access) -> Step {
        if FAST_PATH { Err(Interrupted) } else { self.0.read(address, buffer, intent) }
    }

    #[inline(always)]
    fn write(&mut self, address: u64, bytes: &[u8]) -> Step {
        if FAST_PATH { Err(Interrupted) } else { self.0.write(address, bytes) }
    }

    fn check(&mut self, address: u64, size: usize, access: Access) -> Step {
        self.0.check(address, size, access)
    }

    #[inline(always)]
    fn holds(&mut self, condition: Condition) -> Int<u64> {
        self.0.registers.flags.condition(condition)
    }

    #[inline(always)]
    fn change_flags(&mut self, update: FlagUpdate<u64>) {
        self.0.registers.flags.update(update);
    }

    #[inline(always)]
    fn stop<T>(&mut self, stop: Stop) -> Step<T> {
        if FAST_PATH { Err(Interrupted) } else { self.pause(Pause::Stop(stop)) }
    }

    fn stopped(&self) -> Option<&Stop> {
        if let Some(Pause::Stop(stop)) = &self.0.pause { Some(stop) } else { None }
    }

    #[inline(always)]
    fn load_bytes<const N: usize>(&mut self, address: u64, intent: Access) -> Step<[u8; N]> {
        match self.ranges.host::<N>(address, intent) {
            // SAFETY: cached ranges follow the current mappings, and this one holds all the bytes.
            Some(host) => Ok(unsafe { host.read() }),
            None => {
                let mut bytes = [0; N];
                self.read(address, &mut bytes, intent).map(|()| bytes)
            }
        }
    }

    #[inline(always)]
    fn load_if_cached<const N: usize>(&mut self, address: u64) -> Option<[u8; N]> {
        Executor::<true>(self.0).load_bytes(address, Access::Read).ok()
    }

    #[inline(always)]
    fn store_bytes<const N: usize>(&mut self, address: u64, bytes: [u8; N]) -> Step {
        match self.ranges.host(address, Access::Write) {
            // SAFETY: as in `load_bytes`.
            Some(host) => unsafe { host.write(bytes) },
            None => self.write(address, &bytes)?,
        }
        Ok(())
    }

    #[inline(always)]
    fn evaluate_float(&mut self, operation: Operation, inputs: [u128; 3]) -> u128 {
        let mxcsr = self.0.registers.mxcsr;
        if !FAST_PATH {
            return operation.evaluate(inputs, mxcsr, &mut self.0.raised);
        }
        operation.on_host(inputs, mxcsr).unwrap_or_else(|| {
            self.0.raised = exception::ALL;
            0
        })
    }

    #[inline(always)]
    fn record_exceptions(&mut self, raised: u8) -> bool {
        FAST_PATH || sse::record(&mut self.0.registers.mxcsr, raised)
    }

    #[inline(always)]
    fn take_branch(&mut self, target: u64) {
        self.0.registers.rip = target;
        self.chain.has_jumped = true;
    }

    #[inline(always)]
    fn repeat_string(&mut self, i: &Instruction, kind: Kind) -> Step {
        super::strings::repeat(&mut Executor(self.0), i, kind)
    }

    fn note_trap_flag(&mut self) -> Step {
        self.pause(Pause::Check)
    }
}
