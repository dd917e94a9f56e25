//! An observer hears of every access and branch.

use iced_x86::code_asm::*;
use mini64_cpu::Register::{Rcx, Rdi};
use mini64_cpu::{Branch, Event, Events, Observer};

use crate::guest::*;

#[derive(Default)]
struct Transcript(Vec<String>);

impl Observer for Transcript {
    fn observe(&mut self, events: Events) {
        self.0.extend(events.map(|event| match event {
            Event::Start { address } => format!("Start {}", address - CODE),
            Event::Access { address, size, is_store } => {
                format!("{} {address:x}+{size}", if is_store { "Write" } else { "Read" })
            }
            Event::Branch(Branch { kind, end, target, clock }) => {
                format!("{kind:?} {}>{} at {clock}", end - CODE, target - CODE)
            }
            Event::Stop { address, clock } => format!("Stop {} at {clock}", address - CODE),
        }));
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
        let expected = "Start 0, Write 7ffefffffff8+8, Call 5>6 at 1, Write 600000+1, Write 600001+1, \
                        Read 600002+4, Write 600002+4, Conditional 13>13 at 5, \
                        Read 7ffefffffff8+8, Return 14>5 at 6, Stop 6 at 7";
        assert_eq!(transcript.0.join(", "), expected);
    }
}
