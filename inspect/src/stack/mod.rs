//! The stack: which calls are unfinished, and what each byte of their frames is for.

mod backtrace;
mod draw;
mod layout;
pub(crate) mod registers;
mod slots;
mod unwind;
mod usage;
mod variables;

use serde::Serialize;

pub use backtrace::Backtrace;
pub(crate) use backtrace::{Call, Stretch};
pub(crate) use layout::{CallFrames, Layout};
pub(crate) use slots::declaration;
pub(crate) use variables::Activation;

use crate::{Error, Session, SourceLine};

/// A picture of one thread's stack.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Stack {
    /// The thread's id.
    pub thread: i32,
    /// The stack pointer.
    pub rsp: u64,
    /// The frame pointer, if it is used as one.
    pub rbp: u64,
    /// Innermost first.
    pub frames: Vec<StackFrame>,
}

/// One unfinished call.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StackFrame {
    /// 0 for the innermost.
    pub number: usize,
    /// The function's name.
    pub function: String,
    /// Where in it the thread is.
    #[serde(flatten)]
    pub source: Option<SourceLine>,
    /// The instruction that runs next in it.
    pub address: u64,
    /// Whether the compiler copied it into its caller, whose frame it uses.
    pub inlined: bool,
    /// Whether it jumped to its callee, which took over its frame.
    pub tail_call: bool,
    /// Whether it came with the toolchain. Such frames are not taken apart, unless they are innermost.
    pub library: bool,
    /// Its arguments and locals, wherever they are.
    pub variables: Vec<Variable>,
    /// Its part of the stack, from low to high.
    pub slots: Vec<Slot>,
    /// The frames between this one and the next that are left out, such as the middle of a deep recursion.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub omitted_after: Option<String>,
}

/// An argument or a local variable.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Variable {
    /// Its name.
    pub name: String,
    /// Its type.
    #[serde(rename = "type")]
    pub type_name: String,
    /// Both together, such as `char *name`.
    pub declaration: String,
    /// Whether it is an argument.
    pub argument: bool,
    /// Its value, as gdb would write it.
    pub value: String,
    /// Where it is, if it is in memory.
    pub address: Option<u64>,
    /// Where it is, if it is in a register.
    pub register: Option<String>,
    /// What it points into.
    pub points_to: Option<Pointee>,
    /// Whether it was different at the last stop.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub changed: bool,
}

/// Some bytes of a frame that have one purpose.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Slot {
    /// The first byte.
    pub address: u64,
    /// How many there are.
    pub size: u64,
    /// What they are for.
    pub role: Role,
    /// Such as `int sum` or `saved rbp`.
    pub name: String,
    /// What they hold.
    pub value: String,
    /// What that points into.
    pub points_to: Option<Pointee>,
    /// Such as `argument, came in rdi`.
    pub note: Option<String>,
    /// Whether they were different at the last stop.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub changed: bool,
}

/// The target of a pointer.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Pointee {
    /// The pointer's value.
    pub address: u64,
    /// What is there.
    pub name: String,
}

/// What a slot is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// An argument.
    Argument,
    /// A local variable.
    Local,
    /// Where the function returns to.
    ReturnAddress,
    /// A register that the caller expects to get back.
    SavedRegister,
    /// A secret that shows whether an overflow has come this way.
    Canary,
    /// Used by the function's code, for something that has no name.
    Unnamed,
    /// Not used by it.
    Padding,
    /// The unused part of the 128 bytes below `rsp`, which no signal handler will touch.
    RedZone,
}

impl Session {
    /// The picture of a thread's stack. If anything in it points into the heap, finding the block replays the run.
    pub fn stack(&mut self, thread: i32) -> Result<Stack, Error> {
        let threads = Vec::from_iter(self.scene().machine.threads().iter().map(|thread| thread.id));
        if !threads.contains(&thread) {
            return Err(Error::Unknown(format!("there is no thread {thread}; the threads are {threads:?}")));
        }
        let stack = self.scene().stack(thread, &[]);
        let targets = |frame: &StackFrame| {
            let mut targets = frame
                .slots
                .iter()
                .map(|slot| &slot.points_to)
                .chain(frame.variables.iter().map(|variable| &variable.points_to));
            targets.any(|target| target.as_ref().is_some_and(|target| ["heap", "anonymous"].contains(&&*target.name)))
        };
        let blocks = stack.frames.iter().any(targets).then(|| self.heap_blocks().ok()).flatten();
        Ok(blocks.map_or(stack, |blocks| self.scene().stack(thread, &blocks)))
    }
}

impl Stack {
    /// Marks what differs from `earlier`.
    pub fn compare(&mut self, earlier: &Stack) {
        let slots = || earlier.frames.iter().flat_map(|frame| &frame.slots);
        for (frame, old) in self
            .frames
            .iter_mut()
            .rev()
            .zip(earlier.frames.iter().rev())
            .filter(|(new, old)| new.function == old.function)
        {
            for variable in &mut frame.variables {
                variable.changed = old
                    .variables
                    .iter()
                    .rfind(|old| old.name == variable.name)
                    .is_some_and(|old| old.value != variable.value);
            }
        }
        for slot in self.frames.iter_mut().flat_map(|frame| &mut frame.slots) {
            slot.changed =
                slots().any(|old| (old.address, &old.name) == (slot.address, &slot.name) && old.value != slot.value);
        }
    }
}
