//! Builds the stack that `_start` finds, as the System V ABI lays it out:
//!
//! ```text
//! STACK_TOP   8 zero bytes
//!             the program's path
//!             the environment's strings
//!             the arguments' strings
//!             "x86_64" and 16 random bytes
//!             the auxiliary vector: pairs of type and value, ending with AT_NULL
//!             envp[0], envp[1], ..., a null pointer
//!             argv[0], argv[1], ..., a null pointer
//! rsp ->      argc, at a multiple of 16
//! ```
//!
//! There is no return address: a function that is entered directly "returns" to `argc`.

use mini64_cpu::{AddressSpace, Contents, HARDWARE_CAPABILITIES, PAGE_SIZE, Rights};

use crate::executable::PROGRAM_HEADER_SIZE;
use crate::segments::Placed;
use crate::{Error, Executable, Invocation};

/// The address after the stack's last byte.
pub const STACK_TOP: u64 = 0x7fff_ffff_f000;

/// How far the stack may grow.
pub const STACK_SIZE: u64 = 8 << 20;

/// The label of the stack's region.
pub const STACK_LABEL: &str = "[stack]";

// The auxiliary vector is how the kernel tells the C library about the program and the machine.
const AT_NULL: u64 = 0;
const AT_PHDR: u64 = 3;
const AT_PHENT: u64 = 4;
const AT_PHNUM: u64 = 5;
const AT_PAGESZ: u64 = 6;
const AT_BASE: u64 = 7;
const AT_FLAGS: u64 = 8;
const AT_ENTRY: u64 = 9;
const AT_UID: u64 = 11;
const AT_EUID: u64 = 12;
const AT_GID: u64 = 13;
const AT_EGID: u64 = 14;
const AT_PLATFORM: u64 = 15;
const AT_HWCAP: u64 = 16;
const AT_CLKTCK: u64 = 17;
const AT_SECURE: u64 = 23;
const AT_RANDOM: u64 = 25;
const AT_HWCAP2: u64 = 26;
const AT_EXECFN: u64 = 31;
const AT_MINSIGSTKSZ: u64 = 51;

/// Maps and fills the stack, and returns the stack pointer and the auxiliary vector.
pub(crate) fn build(
    space: &mut AddressSpace,
    executable: &Executable,
    program: &Placed,
    interpreter: Option<&Placed>,
    invocation: &Invocation,
) -> Result<(u64, Vec<u64>), Error> {
    let mut rights = Rights::READ | Rights::WRITE;
    rights.set(Rights::EXECUTE, executable.executable_stack);
    space.map(STACK_TOP - STACK_SIZE..STACK_TOP, rights, Contents::Zeros, STACK_LABEL)?;

    let mut stack = Stack { space, pointer: STACK_TOP - 8 };
    let path = stack.push_string(invocation.path)?;
    let environment = stack.push_strings(invocation.environment)?;
    let arguments = stack.push_strings(invocation.arguments)?;
    stack.pointer &= !15;
    let platform = stack.push_string(b"x86_64")?;
    let random = stack.push(&invocation.random)?;

    let user = invocation.user.into();
    let auxiliary_vector = [
        [AT_MINSIGSTKSZ, 2048],
        [AT_HWCAP, HARDWARE_CAPABILITIES.into()],
        [AT_PAGESZ, PAGE_SIZE],
        [AT_CLKTCK, 100],
        [AT_PHDR, program.headers],
        [AT_PHENT, PROGRAM_HEADER_SIZE],
        [AT_PHNUM, executable.header_count],
        [AT_BASE, interpreter.map_or(0, |interpreter| interpreter.bias)],
        [AT_FLAGS, 0],
        [AT_ENTRY, program.entry],
        [AT_UID, user],
        [AT_EUID, user],
        [AT_GID, user],
        [AT_EGID, user],
        [AT_SECURE, 0],
        [AT_RANDOM, random],
        [AT_HWCAP2, 0],
        [AT_EXECFN, path],
        [AT_PLATFORM, platform],
        [AT_NULL, 0],
    ];
    let argc = [arguments.len() as u64];
    let words = [&argc[..], &arguments, &[0], &environment, &[0], auxiliary_vector.as_flattened()].concat();
    let bytes: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
    // Pad first, so that `argc` comes to lie at a multiple of 16.
    stack.pointer -= stack.pointer.wrapping_sub(bytes.len() as u64) % 16;
    Ok((stack.push(&bytes)?, auxiliary_vector.concat()))
}

struct Stack<'a> {
    space: &'a mut AddressSpace,
    pointer: u64,
}

impl Stack<'_> {
    /// Returns the address that `bytes` now have.
    fn push(&mut self, bytes: &[u8]) -> Result<u64, Error> {
        self.pointer = self.pointer.saturating_sub(bytes.len() as u64);
        let fits = STACK_TOP - self.pointer <= STACK_SIZE / 4 && self.space.write(self.pointer, bytes).is_ok();
        if fits { Ok(self.pointer) } else { Err(Error::ArgumentsTooLong) }
    }

    fn push_string(&mut self, string: &[u8]) -> Result<u64, Error> {
        self.push(&[0])?;
        self.push(string)
    }

    /// The last is pushed first, so that they lie in order.
    fn push_strings(&mut self, strings: &[Vec<u8>]) -> Result<Vec<u64>, Error> {
        let mut addresses =
            strings.iter().rev().map(|string| self.push_string(string)).collect::<Result<Vec<_>, _>>()?;
        addresses.reverse();
        Ok(addresses)
    }
}
