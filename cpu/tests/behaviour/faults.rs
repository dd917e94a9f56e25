//! Faults are exact, in code that is already hot too.

use iced_x86::code_asm::*;
use mini64_cpu::Register::{Rax, Rbx, Rcx, Rdi, Rsi, Rsp};
use mini64_cpu::{Access, Engine, Fault, Level, PAGE_SIZE, Processor, Rights, Run, Stop, Violation};

use crate::guest::*;

/// Pushes, and adds one to the word at `rbx`, `rcx` times. It has been run until it is hot.
fn hot_counters() -> [Guest; 4] {
    let mut guests = guests(|a| {
        let mut again = a.create_label();
        a.set_label(&mut again)?;
        a.cmp(rcx, 1)?;
        a.push(rcx)?;
        a.mov(rax, qword_ptr(rbx))?;
        a.lea(rax, ptr(rax + 1))?;
        a.mov(qword_ptr(rbx), rax)?;
        a.pop(rcx)?;
        a.sub(rcx, 1)?;
        a.jnz(again)?;
        a.int3()
    });
    for guest in &mut guests {
        assert_eq!(guest.start(&[(Rbx, DATA), (Rcx, HOT)]), Run { instructions: 8 * HOT + 1, stop: Stop::Breakpoint });
        assert_eq!(guest.word(DATA), HOT);
    }
    guests
}

#[test]
fn a_wild_pointer_faults_with_exact_registers_and_flags() {
    let on_the_host = Box::new(7u64);
    for mut guest in hot_counters() {
        for wild in [0, DATA - 8, DATA_END, &raw const *on_the_host as u64 & 0x7fff_ffff_fff8, u64::MAX - 3] {
            let run = guest.start(&[(Rbx, wild), (Rcx, 1), (Rax, 5), (Rsp, STACK_TOP)]);
            assert_eq!(run, Run { instructions: 2, stop: memory_fault(wild, Access::Read, false) });
            let registers = &guest.registers;
            assert_eq!((registers.rip, registers[Rax], registers[Rsp]), (CODE + 5, 5, STACK_TOP - 8));
            assert_eq!(registers.rflags(), 0x246, "zero and parity, from the comparison");
        }
        let not_canonical = Stop::Fault(Fault::Protection(Violation::NotCanonical(1 << 62)));
        assert_eq!(guest.start(&[(Rbx, 1 << 62)]).stop, not_canonical);
    }
}

#[test]
fn a_wild_stack_pointer_faults_before_it_moves() {
    for mut guest in hot_counters() {
        for (wild, stop) in [
            (STACK_TOP - STACK_SIZE, memory_fault(STACK_TOP - STACK_SIZE - 8, Access::Write, false)),
            (STACK_TOP + 4, memory_fault(STACK_TOP, Access::Write, false)),
            (CODE + 8, memory_fault(CODE, Access::Write, true)),
            (0, memory_fault(u64::MAX - 7, Access::Write, false)),
            (1 << 60, Stop::Fault(Fault::StackSegment((1 << 60) - 8))),
        ] {
            assert_eq!(guest.start(&[(Rsp, wild), (Rcx, HOT)]), Run { instructions: 1, stop });
            assert_eq!(guest.registers[Rsp], wild);
        }
    }
}

#[test]
fn changed_permissions_take_effect_at_once() {
    for mut guest in hot_counters() {
        let page = DATA..DATA + PAGE_SIZE;
        guest.memory.protect(page.clone(), Rights::READ).unwrap();
        assert_eq!(guest.start(&[(Rcx, HOT)]), Run { instructions: 4, stop: memory_fault(DATA, Access::Write, true) });
        assert_eq!((guest.registers[Rax], guest.word(DATA)), (HOT + 1, HOT));

        guest.memory.protect(page.clone(), READ_WRITE).unwrap();
        assert_eq!((guest.resume(u64::MAX).stop, guest.word(DATA)), (Stop::Breakpoint, 2 * HOT));

        guest.memory.protect(page.clone(), Rights::empty()).unwrap();
        assert_eq!(guest.start(&[(Rcx, HOT)]).stop, memory_fault(DATA, Access::Read, true));
        guest.memory.unmap(page).unwrap();
        assert_eq!(guest.resume(u64::MAX).stop, memory_fault(DATA, Access::Read, false));

        guest.memory.protect(CODE..CODE + PAGE_SIZE, Rights::READ).unwrap();
        assert_eq!(guest.start(&[]), Run { instructions: 0, stop: memory_fault(CODE, Access::Execute, true) });
    }
}

#[test]
fn a_store_that_straddles_into_a_bad_page_writes_nothing() {
    for mut guest in hot_counters() {
        let edge = DATA + PAGE_SIZE;
        guest.memory.protect(edge..DATA_END, Rights::READ).unwrap();
        assert_eq!(guest.start(&[(Rbx, edge - 4), (Rcx, 1)]).stop, memory_fault(edge, Access::Write, true));
        assert_eq!(guest.word(edge - 4), 0);
    }
}

#[test]
fn rep_resumes_after_a_fault() {
    for mut guest in guests(|a| a.rep().movsb().and_then(|()| a.int3())) {
        let edge = DATA + 2 * PAGE_SIZE;
        guest.memory.write(DATA, &[0xab; 300]).unwrap();
        guest.memory.protect(edge..DATA_END, Rights::READ).unwrap();
        let run = guest.start(&[(Rsi, DATA), (Rdi, edge - 100), (Rcx, 300)]);
        assert_eq!(run, Run { instructions: 100, stop: memory_fault(edge, Access::Write, true) });
        assert_eq!((guest.registers.rip, guest.registers[Rcx]), (CODE, 200));
        guest.memory.protect(edge..DATA_END, READ_WRITE).unwrap();
        assert_eq!(guest.resume(u64::MAX), Run { instructions: 201, stop: Stop::Breakpoint });
        assert_eq!(guest.word(edge + 196), 0xabab_abab);
    }
}

#[test]
fn looking_ahead_never_faults() {
    for mut guest in guests(|a| a.db(&[0x90; PAGE_SIZE as usize - 1]).and_then(|()| a.db(&[0x48]))) {
        let end = CODE + PAGE_SIZE;
        assert_eq!(
            guest.start(&[]),
            Run { instructions: PAGE_SIZE - 1, stop: memory_fault(end, Access::Execute, false) }
        );
        assert_eq!(guest.registers.rip, end - 1);
    }
}

#[test]
fn an_unknown_instruction_is_named() {
    let bytes = [0x62, 0xf1, 0x6c, 0x48, 0x58, 0xcb];
    for mut guest in guests(|a| a.nop().and_then(|()| a.db(&bytes))) {
        let fault = Fault::IllegalInstruction { bytes: bytes.into(), text: "vaddps %zmm3,%zmm2,%zmm1".into() };
        assert_eq!(guest.start(&[]), Run { instructions: 1, stop: Stop::Fault(fault) });
        assert_eq!(guest.registers.rip, CODE + 1);
    }
}

#[test]
fn a_lower_level_lacks_what_a_real_one_would() {
    let [mut guest, ..] = guests(|a| {
        a.lzcnt(rax, rbx)?;
        a.popcnt(rcx, rbx)?;
        a.vzeroupper()?;
        a.int3()
    });
    // Without `lzcnt`, its bytes mean `bsr`.
    for (level, instructions, result) in [(Level::V1, 1, 4), (Level::V2, 2, 4), (Level::V3, 4, 59)] {
        guest.processor = Processor::with_level(Engine::Jit, level);
        assert_eq!((guest.start(&[(Rbx, 16)]).instructions, guest.registers[Rax]), (instructions, result));
    }
}
