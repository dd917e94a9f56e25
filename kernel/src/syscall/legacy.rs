//! `int $0x80`, the way into 32-bit Linux. It works in 64-bit programs too, and many lessons in assembly still use it.
//!
//! It has its own numbers and registers. The calls here take only numbers, strings and bytes, so their 64-bit twins
//! can serve them; the others have structures of another layout.

use mini64_cpu::Register::{self, *};
use mini64_cpu::Registers;

const ARGUMENT_REGISTERS: [Register; 6] = [Rbx, Rcx, Rdx, Rsi, Rdi, Rbp];

const LSEEK: u32 = 19;

/// A 32-bit call's number, and its twin's.
#[rustfmt::skip]
const TWINS: [(u32, u64); 30] = [
    (1, 60), (252, 231),                                            // exit, exit_group
    (3, 0), (4, 1), (5, 2), (6, 3), (8, 85), (LSEEK, 8),            // read, write, open, close, creat, lseek
    (41, 32), (63, 33), (42, 22),                                   // dup, dup2, pipe
    (9, 86), (10, 87), (38, 82), (39, 83), (40, 84),                // link, unlink, rename, mkdir, rmdir
    (12, 80), (183, 79), (15, 90), (33, 21),                        // chdir, getcwd, chmod, access
    (20, 39), (64, 110), (24, 102), (47, 104),                      // getpid, getppid, getuid, getgid
    (27, 37), (29, 34), (37, 62),                                   // alarm, pause, kill
    (45, 12), (122, 63), (355, 318),                                // brk, uname, getrandom
];

/// The 64-bit call and arguments that do the same, if there are any.
pub(super) fn translate(registers: &Registers) -> Option<(u64, [u64; 6])> {
    let &(number, twin) = TWINS.iter().find(|(number, _)| *number == registers[Rax] as u32)?;
    let mut arguments = ARGUMENT_REGISTERS.map(|register| u64::from(registers[register] as u32));
    if number == LSEEK {
        arguments[1] = arguments[1] as i32 as u64;
    }
    Some((twin, arguments))
}

/// What to call one that has no twin.
pub(super) fn name(number: u64) -> String {
    format!("number {number} of int $0x80")
}
