//! Each guest prints what its calls return, and Linux itself says what that should be.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use super::{BUSYBOX, build};
use crate::support::{ENGINES, finish, mini64, run};

fn matches_linux(source: &str, compilers: &[&str]) {
    matches_linux_with(source, compilers, &ENGINES.map(|engine| ["--engine", engine]));
}

/// Runs the guest once with each of the `options`.
pub fn matches_linux_with(source: &str, compilers: &[&str], options: &[[&str; 2]]) {
    for compiler in compilers {
        let folder = build(source, compiler);
        let expected = finish(Command::new("./guest").current_dir(&folder), &[]).succeeded();
        for [option, value] in options {
            let found = run(&folder, &[option, value, "./guest"]).succeeded();
            expected
                .lines()
                .zip(found.lines())
                .for_each(|(linux, ours)| assert_eq!(ours, linux, "{compiler}, {option} {value}"));
            assert_eq!(found, expected);
        }
    }
}

const BOTH_LIBRARIES: [&str; 2] = ["gcc -static", "musl-gcc -static"];

#[test]
fn files() {
    matches_linux("files.c", &BOTH_LIBRARIES);
}

#[test]
fn memory() {
    matches_linux("memory.c", &BOTH_LIBRARIES);
}

#[test]
fn mappings_of_large_files() {
    matches_linux("mappings.c", &BOTH_LIBRARIES);
}

#[test]
fn the_overlay_behaves_like_real_files() {
    for source in ["files.c", "memory.c", "mappings.c", "past_end.c"] {
        matches_linux_with(source, &["gcc -static"], &[["--hermetic", "--engine=auto"]]);
    }
}

#[test]
fn calls_do_their_job() {
    matches_linux("effects.c", &["gcc -static -pthread"]);
}

#[test]
fn pages_past_the_end_of_a_file() {
    matches_linux("past_end.c", &BOTH_LIBRARIES);
}

#[test]
fn less_common_calls() {
    matches_linux("uncommon.c", &BOTH_LIBRARIES);
}

#[test]
fn calls_through_int_0x80() {
    let folder = build("legacy.s", "gcc -static -nostdlib");
    let outcome = run(&folder, &["--strace", "./guest"]);
    outcome.failed(38, "write(1, \"hi\\n\", 3) = 3\n");
    outcome.failed(38, "does not have: number 88 of int $0x80");
    assert_eq!(outcome.stdout, "hi\n");
}

#[test]
fn signals_pipes_and_timers() {
    matches_linux("signals.c", &BOTH_LIBRARIES);
}

#[test]
fn endings_have_a_status_and_a_reason() {
    let folder = build("endings.c", "gcc -static");
    for (how, status, message) in [
        ("abort", 134, "Aborted (SIGABRT)"),
        ("divide", 136, "division by zero"),
        ("illegal", 132, "`ud2` (bytes 0f 0b)"),
        ("recurse", 139, "stack overflow"),
        ("alarm", 142, "Alarm clock"),
        ("deadlock", 124, "(guest) waits in read"),
        ("unknown", 38, "does not have: reboot"),
        ("allocate", 12, "--max-memory"),
    ] {
        let outcome = run(&folder, &["--max-memory", "64M", "./guest", how]);
        outcome.failed(status, message);
        assert_eq!(outcome.stderr.matches("mini64: ").count(), 1, "{outcome:#?}");
    }
    // A store into a shared mapping reaches the file even if the guest then crashes.
    run(&folder, &["./guest", "map"]).failed(134, "Aborted");
    assert_eq!(std::fs::read(folder.path().join("mapped")).unwrap(), b"kept");
}

#[test]
fn a_dialogue_through_pipes_ends_with_a_signal_from_outside() {
    let mut child = mini64("/usr", &[BUSYBOX, "cat"]).spawn().unwrap();
    let (mut input, mut output) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    for word in ["one", "two"] {
        writeln!(input, "{word}").unwrap();
        assert_eq!(output.next().unwrap().unwrap(), word);
    }
    finish(Command::new(BUSYBOX).args(["kill", &child.id().to_string()]), &[]).succeeded();
    assert_eq!(child.wait().unwrap().signal(), Some(15));
}

#[test]
fn the_reader_sees_the_end_when_the_guest_closes_its_output() {
    // The guest goes on only after the end has been seen, or when its minute is up.
    let mut child =
        mini64("/usr", &[BUSYBOX, "sh", "-c", "echo one; exec >&-; read status; exit $status"]).spawn().unwrap();
    let (sender, receiver) = std::sync::mpsc::channel();
    let output = child.stdout.take().unwrap();
    std::thread::spawn(move || sender.send(std::io::read_to_string(output).unwrap()));
    let text = receiver.recv_timeout(std::time::Duration::from_secs(60));
    writeln!(child.stdin.take().unwrap(), "7").unwrap();
    assert_eq!((child.wait().unwrap().code(), text), (Some(7), Ok("one\n".into())));

    let figures = run("/usr", &["--stats-json", "/dev/stdout", BUSYBOX, "sh", "-c", "exec >&-"]).succeeded();
    assert!(figures.contains("digest"), "{figures}");
}

#[test]
fn a_mapping_follows_a_file_that_another_program_extends() {
    let folder = build("past_end.c", "gcc -static");
    let mut child = mini64(&folder, &["./guest", "wait"]).spawn().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
    assert_eq!(output.next().unwrap().unwrap(), "mapped");
    std::fs::write(folder.path().join("data"), [9; 5000]).unwrap();
    drop(child.stdin.take());
    assert_eq!(child.wait().unwrap().code(), Some(9));
}

#[test]
fn a_closed_pipe_ends_the_guest_quietly() {
    let mut child = mini64("/usr", &[BUSYBOX, "yes"]).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.signal(), output.stderr), (Some(13), Vec::new()));
}

#[test]
fn a_terminal_has_its_size_and_gets_its_settings_back() {
    let guest = format!("'{}' run {BUSYBOX} stty", env!("CARGO_BIN_EXE_mini64"));
    let line =
        format!("stty rows 31 cols 97; before=$(stty -g); {guest} size; {guest} raw -echo; [ $before = $(stty -g) ]");
    let output =
        finish(Command::new("script").args(["-qec", &line, "/dev/null"]).env("SHELL", "/bin/sh"), &[]).succeeded();
    assert!(output.contains("31 97"), "{output}");
}
