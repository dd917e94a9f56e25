//! An observer hears of every access and branch.

use iced_x86::code_asm::*;
use mini64_cpu::Register::{Rcx, Rdi};
use mini64_cpu::{Events, Observer};

use crate::guest::*;

#[derive(Default)]
struct Transcript(Vec<String>);

impl Observer for Transcript {
    fn observe(&mut self, events: Events) {
        let mut told = 0;
        for turn in events.turns {
            let accesses = &events.accesses[std::mem::replace(&mut told, turn.accesses_before(events.origin()))..told];
            self.0.extend(
                accesses
                    .iter()
                    .map(|access| format!("{} {:x?}", ["Read", "Write"][usize::from(access.stores())], access.bytes())),
            );
            self.0.push(format!("{:?} to {} at {}", turn.kind(), turn.target - CODE, 100 - turn.countdown));
        }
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
        let expected = "Start to 0 at 0, Write 7ffefffffff8..7fff00000000, Branch(Call) to 6 at 1, \
                        Write 600000..600001, Write 600001..600002, Read 600002..600006, Write 600002..600006, \
                        Branch(Conditional) to 13 at 5, Read 7ffefffffff8..7fff00000000, Branch(Return) to 5 at 6, \
                        Stop to 6 at 7";
        assert_eq!(transcript.0.join(", "), expected);
    }
}
