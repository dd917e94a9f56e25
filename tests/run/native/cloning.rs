//! The library: clones that replay a run, and observers of one.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use mini64::cpu::{Events, Level, Observer, TurnKind};
use mini64::kernel::host::{Bytes, Host, NativeHost, ReplayError, Reply, Request};
use mini64::kernel::{Config, Ending, Errno, Machine, Path, Program, Stop};
use tempfile::TempDir;

use super::build;

pub fn start(journal_capacity: usize) -> (Machine, TempDir) {
    // Not the default, so that a clone that forgot it would run other library code.
    let level = Level::V2;
    let folder = build("diary.c", "gcc -static");
    let project = Some(Path::new(folder.path().canonicalize().unwrap().as_os_str().as_bytes()));
    let config = Config { arguments: vec!["guest".into()], project, journal_capacity, level, ..Config::default() };
    (Machine::start(Program::File(b"./guest"), &config, Box::new(NativeHost::default())).unwrap(), folder)
}

pub fn finish(machine: &mut Machine, observer: Option<&mut dyn Observer>) -> [u64; 3] {
    assert_eq!(machine.run(u64::MAX, observer), Stop::Ended(Ending::Exited(0)));
    [machine.instructions(), machine.digest(), machine.state()]
}

#[test]
fn clones_from_any_point_end_alike_and_write_nothing_twice() {
    let (mut machine, folder) = start(1 << 20);
    let mut clones = vec![machine.snapshot().unwrap()];
    while machine.run(397, None) == Stop::Paused {
        clones.push(machine.snapshot().unwrap());
    }
    let expected = finish(&mut machine, None);
    let diary = folder.path().join("diary");
    assert_eq!(std::fs::read_to_string(&diary).unwrap(), "Day\n".repeat(20));
    std::fs::remove_file(&diary).unwrap();
    assert!(clones.len() > 10);
    clones.iter_mut().for_each(|clone| assert_eq!(finish(clone, None), expected));
    assert!(!diary.exists());
}

/// Runs `neighbour.c` on one line of input at a time, while the test changes the counter in between.
fn follow_a_changing_file(recorded_accesses: u64) -> (Vec<Machine>, [u64; 3], TempDir) {
    struct Meddler(NativeHost, std::path::PathBuf, u8);
    impl Host for Meddler {
        fn call(&mut self, request: Request) -> Result<Reply, Errno> {
            match request {
                Request::OpenStream(_) | Request::Window(_) => Err(Errno::ESPIPE),
                Request::ReadInput(_) if self.2 == 0 => Ok(Reply::Bytes(Bytes::copy(b""))),
                Request::ReadInput(_) => {
                    self.2 -= 1;
                    std::fs::File::options().write(true).open(&self.1).unwrap().write_all_at(&[self.2], 9).unwrap();
                    Ok(Reply::Bytes(Bytes::copy(b"\n")))
                }
                Request::WriteOutput(_, bytes) => Ok(Reply::Number(bytes.len() as u64)),
                _ => self.0.call(request),
            }
        }
    }
    let folder = build("neighbour.c", "gcc -static -pthread");
    let project = Some(Path::new(folder.path().canonicalize().unwrap().as_os_str().as_bytes()));
    let config =
        Config { arguments: vec!["guest".into(), "follow".into()], project, recorded_accesses, ..Config::default() };
    let host = Meddler(NativeHost::default(), folder.path().join("board"), 20);
    let mut machine = Machine::start(Program::File(b"./guest"), &config, Box::new(host)).unwrap();
    let mut clones = Vec::new();
    while machine.run(499, None) == Stop::Paused {
        clones.push(machine.snapshot().unwrap());
    }
    (clones, finish(&mut machine, None), folder)
}

#[test]
fn clones_find_what_another_program_stored_in_a_shared_mapping() {
    let (clones, expected, folder) = follow_a_changing_file(u64::MAX);
    let board = folder.path().join("board");
    assert_eq!(std::fs::read(&board).unwrap()[8], 20);
    std::fs::write(&board, "gone").unwrap();
    assert!(clones.len() > 20);
    clones.into_iter().for_each(|mut clone| assert_eq!(finish(&mut clone, None), expected));
    assert_eq!(std::fs::read(&board).unwrap(), b"gone");
}

#[test]
fn a_clone_says_so_if_a_shared_mapping_was_not_recorded() {
    let (mut clones, expected, folder) = follow_a_changing_file(15);
    assert_eq!(clones[0].run(u64::MAX, None), Stop::CannotReplay(ReplayError::Forgotten));
    assert_eq!(finish(clones.last_mut().unwrap(), None), expected);
    assert_eq!(std::fs::read(folder.path().join("board")).unwrap()[8], 20);
}

#[test]
fn a_clone_says_so_if_the_journal_has_moved_on() {
    let (mut machine, _folder) = start(1000);
    let mut clone = machine.snapshot().unwrap();
    finish(&mut machine, None);
    assert_eq!(clone.run(u64::MAX, None), Stop::CannotReplay(ReplayError::Forgotten));
}

#[test]
fn an_observer_hears_of_every_instruction_and_changes_nothing() {
    struct Counter(u64, u32);
    impl Observer for Counter {
        fn observe(&mut self, events: Events) {
            for turn in events.turns {
                let passed = std::mem::replace(&mut self.1, turn.countdown).wrapping_sub(turn.countdown);
                self.0 += if turn.kind() == TurnKind::Start { 0 } else { passed.into() };
            }
        }
    }
    let (mut machine, _folder) = start(1 << 20);
    let (mut clone, mut counter) = (machine.snapshot().unwrap(), Counter(0, 0));
    assert_eq!(finish(&mut machine, Some(&mut counter)), finish(&mut clone, None));
    assert_eq!(counter.0, machine.instructions());
}
