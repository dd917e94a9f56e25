//! Compiled code is shaped by what a program has done so far. It must stay right when the program does something else.

use iced_x86::code_asm::*;
use mini64_cpu::Register::{Rax, Rbx, Rcx, Rdi, Rdx, Rsi, Rsp};
use mini64_cpu::{Access, Events, Fault, Observer, PAGE_SIZE, Run, Stop, Violation};

use crate::guest::*;

const FUNCTIONS: u64 = CODE + 0x1_0000;

#[test]
fn a_pointer_that_was_checked_on_the_usual_way_is_checked_on_the_other() {
    // One time in sixteen, the second load goes through `rsi` instead.
    for mut guest in guests(|a| {
        let (mut again, mut joined) = (a.create_label(), a.create_label());
        a.set_label(&mut again)?;
        a.mov(rbx, rdi)?;
        a.add(rax, qword_ptr(rbx))?;
        a.test(cl, 15)?;
        a.jnz(joined)?;
        a.mov(rbx, rsi)?;
        a.set_label(&mut joined)?;
        a.add(rax, qword_ptr(rbx + 8))?;
        a.dec(rcx)?;
        a.jnz(again)?;
        a.int3()
    }) {
        guest.memory.write(DATA + 8, &[1]).unwrap();
        guest.memory.write(STACK_TOP - 8, &[3]).unwrap();
        for (other, sum) in [(DATA, HOT), (STACK_TOP - 16, HOT + 2 * HOT / 16)] {
            assert_eq!(guest.start(&[(Rdi, DATA), (Rsi, other), (Rcx, HOT), (Rax, 0)]).stop, Stop::Breakpoint);
            assert_eq!(guest.registers[Rax], sum);
        }
        for wild in [0, DATA_END - 8] {
            let run = guest.start(&[(Rsi, wild), (Rcx, HOT + 1), (Rax, 0)]);
            assert_eq!(run, Run { instructions: 12, stop: memory_fault(wild + 8, Access::Read, false) });
            assert_eq!((guest.registers[Rbx], guest.registers[Rax], guest.registers.rflags()), (wild, 1, 0x246));
        }
    }
}

#[test]
fn an_indirect_call_may_change_its_target() {
    let functions = assemble(FUNCTIONS, |a| {
        (1..=2).try_for_each(|amount| a.add(eax, amount).and_then(|()| a.ret()).and_then(|()| a.db(&[0xcc; 16])))
    });
    let second = FUNCTIONS + functions.len() as u64 / 2;
    for mut guest in guests(|a| {
        let mut again = a.create_label();
        a.set_label(&mut again)?;
        a.call(rbx)?;
        a.dec(rcx)?;
        a.jnz(again)?;
        a.int3()
    }) {
        guest.map_code(FUNCTIONS, &functions);
        for (target, amount) in [(FUNCTIONS, 1), (second, 2), (FUNCTIONS, 1)] {
            let run = guest.start(&[(Rbx, target), (Rcx, HOT), (Rax, 0)]);
            assert_eq!(run, Run { instructions: 5 * HOT + 1, stop: Stop::Breakpoint });
            assert_eq!((guest.registers[Rax], guest.registers[Rsp]), (amount * HOT, STACK_TOP));
        }
        let run = guest.start(&[(Rbx, 0), (Rcx, HOT)]);
        assert_eq!(run, Run { instructions: 1, stop: memory_fault(0, Access::Execute, false) });
    }
}

#[test]
fn a_jump_through_a_table_faults_where_it_is_if_the_target_is_impossible() {
    const CASE_SIZE: u64 = 16;
    let cases = assemble(FUNCTIONS, |a| (0..4).try_for_each(|_| a.jmp(CODE).and_then(|()| a.db(&[0xcc; 11]))));
    for count in [1, 4] {
        for mut guest in guests(|a| {
            let mut end = a.create_label();
            a.dec(rcx)?;
            a.jz(end)?;
            a.mov(edx, ecx)?;
            a.and(edx, 3)?;
            a.jmp(qword_ptr(rbx + rdx * 8))?;
            a.set_label(&mut end)?;
            a.int3()
        }) {
            guest.map_code(FUNCTIONS, &cases);
            for case in 0..4 {
                guest.memory.write(DATA + 8 * case, &(FUNCTIONS + case % count * CASE_SIZE).to_le_bytes()).unwrap();
            }
            assert_eq!(guest.start(&[(Rbx, DATA), (Rcx, HOT)]).stop, Stop::Breakpoint);
            guest.memory.write(DATA, &(1u64 << 63).to_le_bytes()).unwrap();
            let stop = Stop::Fault(Fault::Protection(Violation::NotCanonical(1 << 63)));
            assert_eq!(guest.start(&[(Rcx, HOT)]), Run { instructions: 3 * 6 + 4, stop });
            assert_eq!((guest.registers.rip, guest.registers[Rdx], guest.registers.rflags()), (CODE + 10, 0, 0x246));
        }
    }
}

#[test]
fn a_prefetch_never_faults() {
    for mut guest in guests(|a| {
        let mut again = a.create_label();
        a.set_label(&mut again)?;
        a.prefetcht0(ptr(rbx + rcx))?;
        a.add(rax, rcx)?;
        a.dec(rcx)?;
        a.jnz(again)?;
        a.int3()
    }) {
        for start in [STACK_TOP - STACK_SIZE, DATA, 1 << 62] {
            let run = guest.start(&[(Rbx, start), (Rcx, HOT), (Rax, 0)]);
            assert_eq!(run, Run { instructions: 4 * HOT + 1, stop: Stop::Breakpoint });
            assert_eq!(guest.registers[Rax], HOT * (HOT + 1) / 2);
        }
    }
}

#[test]
fn new_traces_know_nothing_of_the_ranges_that_dropped_ones_used() {
    struct Deaf;
    impl Observer for Deaf {
        fn observe(&mut self, _: Events) {}
    }
    const SECOND: u64 = CODE + 16 * PAGE_SIZE;
    let pages = || (0..8).map(|page| DATA + page * PAGE_SIZE);
    let sums = assemble(SECOND, |a| {
        pages().try_for_each(|page| a.add(rax, qword_ptr(page)))?;
        a.loop_(SECOND)?;
        a.int3()
    });
    for mut guest in guests(|a| {
        a.mov(rax, qword_ptr(rsi))?;
        a.xchg(rsi, rdi)?;
        a.loop_(CODE)?;
        a.int3()
    }) {
        guest.map_code(SECOND, &sums);
        pages().for_each(|page| guest.memory.write(page, &[1]).unwrap());
        assert_eq!(guest.start(&[(Rsi, DATA), (Rdi, STACK_TOP - 4096), (Rcx, HOT)]).stop, Stop::Breakpoint);

        // An observer needs traces of another kind.
        let Guest { processor, registers, memory } = &mut guest;
        registers.rip = SECOND;
        registers[Rax] = 0;
        registers[Rcx] = 1000;
        assert_eq!(processor.run(registers, memory, 0, u64::MAX, Some(&mut Deaf)).stop, Stop::Breakpoint);
        assert_eq!(registers[Rax], 8000);
    }
}

#[test]
fn a_loop_that_keeps_clearing_the_inexact_flag_is_not_translated_for_ever() {
    for mut guest in guests(|a| {
        a.cvtsi2sd(xmm0, rcx)?;
        a.sqrtsd(xmm0, xmm0)?;
        a.nop()?;
        a.ldmxcsr(dword_ptr(rbx))?;
        a.loop_(CODE)?;
        a.int3()
    }) {
        guest.memory.write(DATA, &guest.registers.mxcsr.to_le_bytes()).unwrap();
        guest.processor.take_placements();
        assert_eq!(guest.start(&[(Rbx, DATA), (Rcx, HOT)]).stop, Stop::Breakpoint);
        assert!(guest.processor.take_placements().len() < 100);
    }
}
