//! The hooks that a debugger uses: traps, checkpoints, and looking without being seen.

use mini64::cpu::{Access, Register, Watch};
use mini64::kernel::{Event, Stop, Traps};

use super::cloning::{finish, start};

#[test]
fn traps_and_looking_leave_no_trace_in_the_run() {
    let (mut machine, _folder) = start(1 << 20);
    let mut beginning = machine.checkpoint().unwrap();
    let (entry, stack) = (machine.registers().rip, machine.registers()[Register::Rsp]);
    let watch = Watch { range: stack - 256..stack, reads: true, writes: true };
    machine.set_traps(&Traps { breakpoints: [entry].into(), watches: vec![watch], system_calls: true });
    let mut events = Vec::new();
    while machine.run(u64::MAX, None) == Stop::Paused {
        let (thread, event) = machine.take_event().unwrap();
        assert_eq!([Some(thread), machine.running_thread()], [Some(machine.threads()[0].id); 2]);
        assert!(machine.read_file(b"/proc/self/maps").unwrap().ends_with(b"[stack]\n"));
        events.push(event);
    }
    assert!(machine.read_file(b"guest").unwrap().starts_with(b"\x7fELF"));
    let count = |wanted: fn(&Event) -> bool| events.iter().filter(|event| wanted(event)).count() as u64;
    assert_eq!((events[0], count(|event| *event == Event::Breakpoint)), (Event::Breakpoint, 1));
    assert_eq!(count(|event| matches!(event, Event::CallEntered(_))), machine.system_calls());
    // The last call is `exit_group`.
    assert_eq!(count(|event| matches!(event, Event::CallReturned(_))), machine.system_calls() - 1);
    assert!(count(|event| matches!(event, Event::Touch(touch) if touch.access == Access::Write)) > 0);
    assert!(count(|event| matches!(event, Event::Touch(touch) if touch.access == Access::Read)) > 0);

    let trapped = finish(&mut machine, None);
    machine.restore(&mut beginning).unwrap();
    machine.set_traps(&Traps::default());
    assert_eq!(machine.instructions(), 0);
    assert_eq!(finish(&mut machine, None), trapped);
}
