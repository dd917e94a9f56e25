//! The instruction count is exact, and so is the state wherever a run stops.

use iced_x86::code_asm::*;
use mini64_cpu::Register::{R11, Rax, Rcx, Rdi, Rdx, Rsp};
use mini64_cpu::{Run, Stop};

use crate::guest::*;

#[test]
fn each_iteration_of_rep_is_one_instruction() {
    for mut guest in guests(|a| a.rep().stosd().and_then(|()| a.syscall())) {
        assert_eq!(guest.start(&[(Rdi, DATA), (Rcx, 0)]), Run { instructions: 2, stop: Stop::Syscall });
        assert_eq!((guest.registers[Rcx], guest.registers[R11]), (CODE + 4, 0x202));
        assert_eq!(guest.start(&[(Rdi, DATA), (Rcx, 5000)]).instructions, 5001);

        (guest.registers.rip, guest.registers[Rcx], guest.registers[Rdi], guest.registers[Rax]) = (CODE, 5000, DATA, 9);
        assert_eq!(guest.resume(1235), Run { instructions: 1235, stop: Stop::BudgetSpent });
        assert_eq!((guest.registers.rip, guest.registers[Rcx], guest.word(DATA + 4 * 1234)), (CODE, 5000 - 1235, 9));
    }
}

#[test]
fn a_hot_loop_stops_at_any_count() {
    for mut guest in guests(|a| a.inc(rax).and_then(|()| a.jmp(CODE))) {
        guest.registers.rip = CODE;
        let mut total = 0;
        for budget in [4 * HOT + 1, 0, 1, 2, 3, 1000, 1001] {
            assert_eq!(guest.resume(budget), Run { instructions: budget, stop: Stop::BudgetSpent });
            total += budget;
            assert_eq!((guest.registers[Rax], guest.registers.rip), (total.div_ceil(2), CODE + 3 * (total % 2)));
        }
    }
}

#[test]
fn the_time_stamp_is_the_instruction_count() {
    for mut guest in guests(|a| {
        a.loop_(CODE)?;
        a.rdtsc()?;
        a.int3()
    }) {
        (guest.registers.rip, guest.registers[Rcx]) = (CODE, HOT);
        guest.processor.run(&mut guest.registers, &mut guest.memory, 7 << 32, 2 * HOT, None);
        assert_eq!((guest.registers[Rdx], guest.registers[Rax]), (7, HOT));
    }
}

#[test]
fn recursion_is_limited_only_by_the_guest_stack() {
    for mut guest in guests(|a| {
        let (mut descend, mut bottom) = (a.create_label(), a.create_label());
        a.call(descend)?;
        a.int3()?;
        a.set_label(&mut descend)?;
        a.sub(rcx, 1)?;
        a.jz(bottom)?;
        a.call(descend)?;
        a.set_label(&mut bottom)?;
        a.add(rax, 1)?;
        a.ret()
    }) {
        assert_eq!(guest.start(&[(Rcx, HOT)]), Run { instructions: 5 * HOT + 1, stop: Stop::Breakpoint });
        assert_eq!((guest.registers[Rax], guest.registers[Rsp]), (HOT, STACK_TOP));
    }
}

#[test]
fn the_trap_flag_stops_after_each_instruction() {
    for mut guest in guests(|a| {
        a.push(0x100)?;
        a.popfq()?;
        a.nop()?;
        a.jmp(CODE)
    }) {
        assert_eq!(guest.start(&[]), Run { instructions: 3, stop: Stop::SingleStep });
        assert_eq!((guest.resume(9), guest.registers.rip), (Run { instructions: 1, stop: Stop::SingleStep }, CODE));
    }
}
