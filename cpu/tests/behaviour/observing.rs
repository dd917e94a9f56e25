//! An observer hears of every instruction, access and branch.

use iced_x86::code_asm::*;
use mini64_cpu::Register::{Rcx, Rdi};
use mini64_cpu::{Access, Branch, Observer};

use crate::guest::*;

#[derive(Default)]
struct Transcript(Vec<String>);

impl Observer for Transcript {
    fn instruction(&mut self, address: u64, length: u8) {
        self.0.push(format!("{}+{length}", address - CODE));
    }

    fn access(&mut self, address: u64, size: usize, access: Access) {
        self.0.push(format!("{access:?} {address:x}+{size}"));
    }

    fn branch(&mut self, Branch { kind, to, taken, .. }: Branch) {
        self.0.push(format!("{kind:?} {} {taken}", to - CODE));
    }
}

#[test]
fn the_observer_hears_everything_in_order() {
    for mut guest in guests(|a| {
        let mut function = a.create_label();
        a.call(function)?;
        a.int3()?;
        a.set_label(&mut function)?;
        a.rep().stosb()?;
        a.or(dword_ptr(rdi), -1)?;
        a.jz(function)?;
        a.ret()
    }) {
        // An unobserved run first fills every cache that could hide an access.
        let unobserved = (guest.start(&[(Rdi, DATA), (Rcx, 2)]), guest.registers.clone());
        (guest.registers.rip, guest.registers[Rdi], guest.registers[Rcx]) = (CODE, DATA, 2);
        let mut transcript = Transcript::default();
        let run = guest.processor.run(&mut guest.registers, &mut guest.memory, 0, 100, Some(&mut transcript));
        assert_eq!((run, guest.registers), unobserved);
        let expected = "0+5, Write 7ffefffffff8+8, Call 6 true, 6+2, Write 600000+1, 6+2, Write 600001+1, \
                        8+3, Read 600002+4, Write 600002+4, 11+2, Conditional 13 false, \
                        13+1, Read 7ffefffffff8+8, Return 5 true, 5+1";
        assert_eq!(transcript.0.join(", "), expected);
    }
}
