//! The frame that Linux builds on the stack to call a signal handler, and takes down in `rt_sigreturn`:
//!
//! ```text
//!         the interrupted code's stack, and its red zone of 128 bytes
//!         the floating-point and vector registers, at a multiple of 64
//! rsi ->  siginfo_t
//! rdx ->  ucontext_t: flags, link, alternate stack, registers, signal mask
//! rsp ->  the return address, which leads to `rt_sigreturn`
//! ```

use mini64_cpu::Register::{self, *};
use mini64_cpu::{EXTENDED_STATE_SIZE, LEGACY_STATE_SIZE, Level, Registers};

use super::{Action, Info, Signal, SignalSet};
use crate::Errno;
use crate::errno::Result;
use crate::kernel::Kernel;
use crate::memory::{as_bytes, pair};

const RED_ZONE: u64 = 128;

/// The order of `struct sigcontext`. `rip` and the flags follow.
const SAVED: [Register; 16] = [R8, R9, R10, R11, R12, R13, R14, R15, Rdi, Rsi, Rbp, Rbx, Rdx, Rax, Rcx, Rsp];

// Places in `ucontext_t`, in words.
const STACK_AT: usize = 2;
const REGISTERS_AT: usize = 5;
const RIP_AT: usize = REGISTERS_AT + SAVED.len();
const FLOAT_POINTER_AT: usize = 28;
const MASK_AT: usize = 37;
const CONTEXT_WORDS: usize = 38;

/// The return address, the context and the `siginfo_t`.
const FRAME_SIZE: u64 = 8 + 8 * CONTEXT_WORDS as u64 + 128;

// The flags of a `ucontext_t`.
const HAS_XSAVE_IMAGE: u64 = 1;
const HAS_STACK_SEGMENT: u64 = 6;
/// The user's `cs` and `ss`, around a zero `gs` and `fs`.
const SEGMENTS: u64 = 0x33 | 0x2b << 48;

/// Marks in the spare end of an `fxsave` image, and after the whole, say which parts of the state are there.
const MARKS_AT: usize = 464;
const FIRST_MARK: u32 = 0x4650_5853;
const SECOND_MARK: u32 = 0x4650_5845;
/// The x87 and SSE parts, which are all that `fxsave` stores.
const LEGACY_PARTS: u8 = 0b11;

const TRAP_FLAG: u64 = 0x100;
const DIRECTION_FLAG: u64 = 0x400;

/// The exception behind a signal, if there is one.
#[derive(Clone, Copy, Default)]
pub(super) struct Trap {
    pub number: u64,
    pub error: u64,
    pub address: u64,
}

/// Where handlers can run when the ordinary stack is full. It is disabled while its size is zero.
#[derive(Clone, Copy, Default)]
pub(crate) struct AlternateStack {
    base: u64,
    size: u64,
}

impl AlternateStack {
    const SS_ONSTACK: u64 = 1;
    const SS_DISABLE: u64 = 2;
    const MINIMUM_SIZE: u64 = 2048;

    fn holds(&self, pointer: u64) -> bool {
        pointer > self.base && pointer - self.base <= self.size
    }

    /// As a `stack_t`, for a thread whose stack pointer is `pointer`.
    pub fn words(&self, pointer: u64) -> [u64; 3] {
        let flags = if self.size == 0 { Self::SS_DISABLE } else { u64::from(self.holds(pointer)) * Self::SS_ONSTACK };
        [self.base, flags, self.size]
    }

    pub fn set(&mut self, [base, flags, size]: [u64; 3], pointer: u64) -> Result<()> {
        *self = match flags & u64::from(u32::MAX) {
            _ if self.holds(pointer) => return Err(Errno::EPERM),
            Self::SS_DISABLE => AlternateStack::default(),
            0 | Self::SS_ONSTACK if size < Self::MINIMUM_SIZE => return Err(Errno::ENOMEM),
            0 | Self::SS_ONSTACK => AlternateStack { base, size },
            _ => return Err(Errno::EINVAL),
        };
        Ok(())
    }
}

impl Kernel {
    fn has_xsave(&self) -> bool {
        self.level >= Level::V3
    }

    /// Saves the thread's state on its stack, and points it at the handler.
    pub(super) fn push_frame(&mut self, info: &Info, trap: Trap, action: &Action) -> Result<()> {
        let thread = self.thread();
        let (registers, alternate) = (&thread.registers, thread.alternate_stack);
        let is_nested = alternate.holds(registers[Rsp]);
        let switches = action.flags & Action::SA_ONSTACK != 0 && alternate.size != 0 && !is_nested;
        let top =
            if switches { alternate.base.wrapping_add(alternate.size) } else { registers[Rsp].wrapping_sub(RED_ZONE) };
        let float_state = float_image(registers, self.has_xsave());
        let float_at = top.wrapping_sub(float_state.len() as u64) & !63;
        // As after a `call`, the stack pointer is 8 short of a multiple of 16.
        let frame = (float_at.wrapping_sub(FRAME_SIZE) & !15).wrapping_sub(8);
        if action.flags & Action::SA_RESTORER == 0 || (switches || is_nested) && !alternate.holds(frame) {
            return Err(Errno::EFAULT);
        }
        let mask = thread.saved_mask.unwrap_or(thread.mask).0;
        let flags = HAS_STACK_SEGMENT | if self.has_xsave() { HAS_XSAVE_IMAGE } else { 0 };
        let words = [
            &[action.restorer, flags, 0][..],
            &alternate.words(registers[Rsp]),
            &SAVED.map(|register| registers[register]),
            &[registers.rip, registers.rflags(), SEGMENTS, trap.error, trap.number, mask, trap.address, float_at],
            &[0; 8],
            &[mask],
            &info.words(),
        ]
        .concat();
        self.store_words(frame, &words)?;
        self.store_bytes(float_at, &float_state)?;

        self.thread_mut().saved_mask = None;
        let registers = self.registers_mut();
        (registers.rip, registers[Rsp], registers[Rax]) = (action.handler, frame, 0);
        (registers[Rdi], registers[Rsi], registers[Rdx]) =
            (info.signal.number().into(), frame + FRAME_SIZE - 128, frame + 8);
        registers.set_rflags(registers.rflags() & !(TRAP_FLAG | DIRECTION_FLAG));
        registers.reset_extended_state();
        Ok(())
    }

    /// `rt_sigreturn`: goes back to the state in the frame, which the handler may have changed. Returns `rax`.
    pub fn return_from_handler(&mut self) -> u64 {
        if self.pop_frame().is_err() {
            let cause = "return from a signal handler through a damaged frame".into();
            self.force(Info::from_kernel(Signal::SIGSEGV), Trap::default(), cause);
        }
        self.thread().registers[Rax]
    }

    fn pop_frame(&mut self) -> Result<()> {
        // The handler's `ret` has already taken the return address.
        let context: [u64; CONTEXT_WORDS] = self.load_words(self.thread().registers[Rsp])?;
        let float_at = context[FLOAT_POINTER_AT];
        let float_state = (float_at != 0).then(|| self.load_float_image(float_at)).transpose()?;
        let thread = self.thread_mut();
        match float_state {
            Some(image) => thread.registers.set_extended_state(&image).then_some(()).ok_or(Errno::EFAULT)?,
            None => thread.registers.reset_extended_state(),
        }
        for (register, &value) in SAVED.into_iter().zip(&context[REGISTERS_AT..]) {
            thread.registers[register] = value;
        }
        thread.registers.rip = context[RIP_AT];
        thread.registers.set_rflags(context[RIP_AT + 1]);
        thread.mask = SignalSet::mask(context[MASK_AT]);
        // Linux ignores a stack that it cannot set here.
        let _ =
            thread.alternate_stack.set(std::array::from_fn(|index| context[STACK_AT + index]), thread.registers[Rsp]);
        Ok(())
    }

    fn load_float_image(&self, address: u64) -> Result<[u8; EXTENDED_STATE_SIZE]> {
        let legacy: [u8; LEGACY_STATE_SIZE] = self.load_bytes(address)?;
        if self.has_xsave() && legacy[MARKS_AT..].starts_with(&FIRST_MARK.to_le_bytes()) {
            return self.load_bytes(address);
        }
        let mut image = [0; EXTENDED_STATE_SIZE];
        image[..LEGACY_STATE_SIZE].copy_from_slice(&legacy);
        image[LEGACY_STATE_SIZE] = LEGACY_PARTS;
        Ok(image)
    }
}

fn float_image(registers: &Registers, has_xsave: bool) -> Vec<u8> {
    let state = registers.extended_state();
    let (parts, size) =
        if has_xsave { (state[LEGACY_STATE_SIZE], EXTENDED_STATE_SIZE) } else { (LEGACY_PARTS, LEGACY_STATE_SIZE) };
    let mut image = [&state[..size], &SECOND_MARK.to_le_bytes()].concat();
    let marks = as_bytes(&[pair(FIRST_MARK, image.len() as u32), parts.into(), size as u64]);
    image[MARKS_AT..][..marks.len()].copy_from_slice(&marks);
    image
}
