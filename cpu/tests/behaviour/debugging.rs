//! Breakpoints and watchpoints stop at the exact instruction, even in code that is already compiled.

use iced_x86::code_asm::*;
use mini64_cpu::{Access, Register, Run, Stop, Touch, Watch};

use crate::guest::{CODE, DATA, Guest, HOT, guests};

const TURN: u64 = 6;

/// Adds each of `rcx` bytes from `rsi` on, modulo 256, to the byte at `rdi` plus the same offset.
fn adders() -> [Guest; 4] {
    let mut guests = guests(|a| {
        let mut again = a.create_label();
        a.set_label(&mut again)?;
        a.movzx(edx, cl)?;
        a.mov(al, byte_ptr(rsi + rdx))?;
        a.add(byte_ptr(rdi + rdx), al)?;
        a.nop()?;
        a.dec(rcx)?;
        a.jnz(again)?;
        a.syscall()
    });
    for guest in &mut guests {
        let warming = guest.start(&[(Register::Rcx, HOT), (Register::Rsi, DATA), (Register::Rdi, DATA + 256)]);
        assert_eq!(warming.stop, Stop::Syscall);
    }
    guests
}

#[test]
fn a_breakpoint_stops_before_its_instruction_until_it_is_passed_or_removed() {
    let second_instruction = CODE + 3;
    for mut guest in adders() {
        guest.processor.set_breakpoints(&[second_instruction].into());
        assert_eq!(guest.start(&[(Register::Rcx, 10)]), Run { instructions: 1, stop: Stop::Marked });
        assert_eq!(guest.resume(u64::MAX), Run { instructions: 0, stop: Stop::Marked });
        guest.processor.pass_breakpoint();
        assert_eq!(guest.resume(u64::MAX), Run { instructions: TURN, stop: Stop::Marked });
        assert_eq!((guest.registers.rip, guest.registers[Register::Rcx]), (second_instruction, 9));
        guest.processor.set_breakpoints(&[].into());
        assert_eq!(guest.resume(u64::MAX), Run { instructions: 9 * TURN, stop: Stop::Syscall });
    }
}

#[test]
fn a_watchpoint_stops_after_each_access_to_its_bytes_and_no_other() {
    for (address, access, before) in [(DATA + 7, Access::Read, 2), (DATA + 256 + 7, Access::Write, 3)] {
        for mut guest in adders() {
            let (reads, writes) = (access == Access::Read, access == Access::Write);
            // The unused one leaves a range that is shorter than a page.
            let watches = [address, DATA + 600].map(|start| Watch { range: start..start + 1, reads, writes });
            guest.memory.set_watches(&watches);
            let first = guest.start(&[(Register::Rcx, 256 * 1000 + 9)]);
            assert_eq!(first, Run { instructions: 2 * TURN + before, stop: Stop::Watched });
            for _ in 0..1000 {
                assert_eq!(guest.memory.take_touch(), Some(Touch { address, access }));
                assert_eq!(guest.resume(u64::MAX), Run { instructions: 256 * TURN, stop: Stop::Watched });
            }
            guest.memory.take_touch();
            assert_eq!(guest.resume(u64::MAX).stop, Stop::Syscall);
        }
    }
}

#[test]
fn a_watchpoint_stops_a_string_instruction_between_iterations() {
    for mut guest in guests(|a| a.rep().stosb().and_then(|()| a.syscall())) {
        guest.memory.set_watches(&[Watch { range: DATA + 5000..DATA + 5008, reads: false, writes: true }]);
        let run = guest.start(&[(Register::Rcx, 9000), (Register::Rdi, DATA), (Register::Rax, 0xff)]);
        assert_eq!((run, guest.word(DATA + 5000)), (Run { instructions: 5001, stop: Stop::Watched }, 0xff));
    }
}
