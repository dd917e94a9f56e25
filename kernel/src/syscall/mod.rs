//! System calls. The number is in `rax`, the arguments in six other registers, and the result goes back in `rax`.

mod argument;
mod attributes;
mod control;
mod copying;
mod epoll;
mod events;
mod identity;
mod io;
mod legacy;
mod locks;
mod memory;
mod messages;
mod names;
mod paths;
mod poll;
mod processes;
mod remap;
mod signals;
mod sockets;
mod table;
mod terminals;
mod time;
mod timers;
mod trace;

use mini64_cpu::Register::{self, *};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub use names::system_call_name;

use crate::Errno;
use crate::errno::require;
use crate::kernel::Kernel;
use crate::process::{FIRST_PID, State, Thread};
use crate::signal::Action;
use crate::wait::{Call, Outcome, Unfinished};

/// A function's order, but for `r10`: the `syscall` instruction itself overwrites `rcx`.
const ARGUMENT_REGISTERS: [Register; 6] = [Rdi, Rsi, Rdx, R10, R8, R9];

const SYSCALL_LENGTH: u64 = 2;

/// A guest that mostly makes slow calls runs few instructions, and must still notice Ctrl-C.
const CALLS_BETWEEN_SIGNAL_CHECKS: u64 = 64;

/// How many names of missing calls are worth telling the user.
const MISSING_CALLS_KEPT: usize = 8;

impl Kernel {
    /// Serves the `syscall` instruction, or the `int $0x80`, that the current thread has just run.
    pub fn system_call(&mut self, is_legacy: bool) {
        self.system_calls += 1;
        if self.system_calls.is_multiple_of(CALLS_BETWEEN_SIGNAL_CHECKS) {
            self.look_outside();
        }
        self.read_real_clock();
        self.scheduler.note_system_call(self.clock.instructions);
        let record = [self.thread().call_number(), self.clock.instructions].map(u64::to_le_bytes);
        self.digest = xxh3_64_with_seed(record.as_flattened(), self.digest);
        self.thread_mut().call = Call { started: self.clock.now(), is_legacy, ..Call::default() };
        self.thread_mut().is_woken = false;
        self.attempt_call();
    }

    /// Tries the thread's call, for the first time or again after it was blocked.
    pub fn attempt_call(&mut self) {
        let (asked, call) = (self.thread().call_number(), self.thread().decode_call());
        // A new program replaces the memory that the arguments are in.
        let line_of_exec = call.filter(|(number, _)| self.tracer.is_some() && table::EXECUTING.contains(number));
        let line_of_exec = line_of_exec.map(|(number, arguments)| trace::line(self, number, arguments, Ok(0)));
        let outcome = call.and_then(|(number, arguments)| table::dispatch(self, number, arguments));
        let outcome = outcome.unwrap_or_else(|| self.missing_call());
        self.thread_mut().call.blocked = if let Err(Unfinished::Blocked(wait)) = outcome { Some(wait) } else { None };
        match outcome {
            Err(Unfinished::Blocked(_)) => return self.hold_call_files(),
            _ if self.thread().state == State::Exited => {}
            Ok(value) => self.registers_mut()[Rax] = value,
            Err(Unfinished::Failed(error)) => self.registers_mut()[Rax] = error.negated(),
            // With `rax` untouched, the handler returns to the same `syscall` and makes it anew.
            Err(Unfinished::Interrupted) if self.next_handler_restarts() => self.registers_mut().rip -= SYSCALL_LENGTH,
            Err(Unfinished::Interrupted) => self.registers_mut()[Rax] = Errno::EINTR.negated(),
        }
        self.abandon_call(self.current);
        match (call, line_of_exec) {
            (_, Some(line)) if outcome.is_ok() => self.trace(|_| line),
            (Some((number, arguments)), _) => self.trace(|kernel| trace::line(kernel, number, arguments, outcome)),
            (None, _) => self.trace(|_| format!("{} = -1 ENOSYS", legacy::name(asked))),
        }
    }

    /// Gives the tracer a line, which is only written if there is a tracer.
    pub fn trace(&self, line: impl FnOnce(&Kernel) -> String) {
        if let Some(tracer) = &self.tracer {
            match self.thread().tid {
                FIRST_PID => tracer(&line(self)),
                tid => tracer(&format!("[{tid}] {}", line(self))),
            }
        }
    }

    fn missing_call(&mut self) -> Outcome {
        if self.clues.missing_calls.len() < MISSING_CALLS_KEPT {
            self.clues.missing_calls.insert(self.thread().call_name());
        }
        Err(Errno::ENOSYS.into())
    }

    fn next_handler_restarts(&self) -> bool {
        self.next_handled_signal()
            .is_some_and(|signal| self.process().actions[signal.index()].flags & Action::SA_RESTART != 0)
    }
}

impl Thread {
    pub fn call_name(&self) -> String {
        self.decode_call().map_or_else(|| legacy::name(self.call_number()), |(number, _)| names::name(number))
    }

    /// The number and arguments of the thread's call, in 64-bit terms.
    fn decode_call(&self) -> Option<(u64, [u64; 6])> {
        let Thread { registers, call, .. } = self;
        match call.is_legacy {
            true => legacy::translate(registers),
            false => Some((self.call_number(), ARGUMENT_REGISTERS.map(|register| registers[register]))),
        }
    }

    fn call_number(&self) -> u64 {
        (self.registers[Rax] as u32).into()
    }
}

/// The outcome of a call that returns zero when it succeeds.
fn zero(result: Result<(), Errno>) -> Outcome {
    Ok(result.map(|()| 0)?)
}

/// The outcome of a call that cannot fail and returns zero.
fn done(action: impl FnOnce()) -> Outcome {
    action();
    Ok(0)
}
