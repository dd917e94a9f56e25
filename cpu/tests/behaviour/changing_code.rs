//! Whatever changes code is seen by the next instruction.

use iced_x86::code_asm::*;
use mini64_cpu::Register::{Rax, Rbx, Rcx, Rdx};
use mini64_cpu::{Contents, PAGE_SIZE, Rights, SharedMemory, Stop};

use crate::guest::*;

const FUNCTION: u64 = CODE + 16 * PAGE_SIZE;

/// `add $amount, %rax; ret`, with the amount in its fourth byte.
fn adder(amount: u8) -> [u8; 5] {
    [0x48, 0x83, 0xc0, amount, 0xc3]
}

/// Calls the function `rcx` times, directly and through a register. Then stores `dl` at `rbx` and calls it again.
fn callers() -> [Guest; 4] {
    guests(|a| {
        a.call(FUNCTION)?;
        a.mov(esi, FUNCTION as u32)?;
        a.call(rsi)?;
        a.loop_(CODE)?;
        a.mov(byte_ptr(rbx), dl)?;
        a.call(FUNCTION)?;
        a.int3()
    })
}

fn sum(guest: &mut Guest, turns: u64, patched: u64) -> u64 {
    assert_eq!(guest.start(&[(Rax, 0), (Rcx, turns), (Rbx, patched), (Rdx, 100)]).stop, Stop::Breakpoint);
    guest.registers[Rax]
}

#[test]
fn code_that_is_unmapped_and_replaced() {
    for mut guest in callers() {
        guest.map_code(FUNCTION, &adder(1));
        assert_eq!(sum(&mut guest, HOT, DATA), 2 * HOT + 1);
        guest.memory.unmap(FUNCTION..FUNCTION + PAGE_SIZE).unwrap();
        guest.map_code(FUNCTION, &adder(2));
        assert_eq!(sum(&mut guest, HOT, DATA), 4 * HOT + 2);
        guest.memory.poke(FUNCTION, &adder(3)).unwrap();
        assert_eq!(sum(&mut guest, 1, DATA), 9);
    }
}

#[test]
fn hot_code_that_patches_a_hot_function() {
    for mut guest in callers() {
        guest.map_code(FUNCTION, &adder(1));
        guest.memory.protect(FUNCTION..FUNCTION + PAGE_SIZE, Rights::all()).unwrap();
        assert_eq!(sum(&mut guest, HOT, FUNCTION + 3), 2 * HOT + 100);
    }
}

#[test]
fn code_that_is_changed_through_another_mapping() {
    for mut guest in callers() {
        let memory = SharedMemory::new(PAGE_SIZE).unwrap();
        for (start, rights) in [(FUNCTION, Rights::EXECUTE), (DATA, Rights::WRITE)] {
            guest
                .memory
                .map(start..start + PAGE_SIZE, rights, Contents::Shared { memory: &memory, offset: 0 }, "")
                .unwrap();
        }
        guest.memory.write(DATA, &adder(1)).unwrap();
        assert_eq!(sum(&mut guest, 2000, DATA + 3), 4100);
    }
}

#[test]
fn code_that_rewrites_its_own_block() {
    for mut guest in guests(|a| {
        a.mov(byte_ptr(rbx), cl)?;
        a.db(&adder(0)[..4])?;
        a.loop_(CODE)?;
        a.int3()
    }) {
        guest.memory.protect(CODE..CODE + PAGE_SIZE, Rights::all()).unwrap();
        assert_eq!(guest.start(&[(Rbx, CODE + 5), (Rcx, 100)]).instructions, 301);
        assert_eq!(guest.registers[Rax], 5050);
        // So many writes that the whole page is let go. The amounts are signed bytes, and each 256 add up to -128.
        assert_eq!(guest.start(&[(Rax, 0), (Rcx, 1024)]).instructions, 3073);
        assert_eq!(guest.registers[Rax] as i64, -512);
    }
}

#[test]
fn forked_address_spaces_share_code_only_while_it_is_the_same() {
    for mut guest in callers() {
        guest.map_code(FUNCTION, &adder(1));
        assert_eq!(sum(&mut guest, HOT, DATA), 2 * HOT + 1);
        let mut other = guest.memory.fork();
        other.poke(FUNCTION, &adder(2)).unwrap();
        for expected in [3, 6, 3, 6] {
            assert_eq!(sum(&mut guest, 1, DATA), expected);
            std::mem::swap(&mut guest.memory, &mut other);
        }
    }
}
