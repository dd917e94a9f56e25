//! Threads and processes: what Linux does with them, and what only mini64 does.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::time::{Duration, SystemTime};

use mini64::kernel::Path;
use mini64::kernel::host::{NativeHost, Overlay};
use mini64::{Builder, Ending, Machine, Stop};
use tempfile::TempDir;

use super::system_calls::matches_linux_with;
use super::{BUSYBOX, build};
use crate::support::{finish, mini64, run};

/// The corpus runs these guests on the other engines.
fn matches_linux(source: &str) {
    matches_linux_with(source, &["gcc", "musl-gcc"], &[["--seed", "0"], ["--seed", "1"], ["--seed", "10"]]);
}

#[test]
fn threads_and_futexes() {
    matches_linux("threads.c");
}

#[test]
fn processes_and_their_groups() {
    matches_linux("processes.c");
}

#[test]
fn events_and_timers() {
    matches_linux("events.c");
}

#[test]
fn pseudo_terminals_and_job_control() {
    matches_linux("terminals.c");
}

#[test]
fn sockets() {
    matches_linux("sockets.c");
    matches_linux_with("sockets.c", &["gcc -static"], &[["--net", "--"]]);
}

#[test]
fn a_deadlock_says_who_waits_for_what() {
    let folder = build("races.c", "gcc");
    let outcome = run(&folder, &["sh", "-c", "./guest deadlock | cat"]);
    for part in [
        "all 5 threads are blocked for good",
        "process 100 (sh) waits in wait4",
        "for its child 101 or 102",
        "for thread 103 to end",
        "which thread 103 holds",
        "which thread 104 holds",
        "for a pipe that it shares with process 101",
    ] {
        outcome.failed(124, part);
    }
}

#[test]
fn exploring_finds_races_that_their_seeds_repeat() {
    let folder = build("races.c", "gcc -static");
    let with_input = |words: &[&str]| finish(&mut mini64(&folder, words), &["input\n"]);
    let safe = with_input(&["--explore", "20", "./guest", "safe"]);
    safe.failed(0, "all 20 seeds gave the same output and exit status 0");
    assert_eq!(safe.stdout, "3 input\n2000\n");
    for (mistake, finding) in [("unlocked", "not \"2000\""), ("order", ": deadlock")] {
        let explored = with_input(&["--explore", "20", "./guest", mistake]);
        explored.failed(1, finding);
        assert!(!folder.path().join("created").exists());
        let seed = explored.stderr.rsplit_once("--seed ").unwrap().1.split(' ').next().unwrap();
        let [first, second] = ["interpreter", "jit"].map(|engine| {
            let outcome = with_input(&["--seed", seed, "--engine", engine, "--stats", "./guest", mistake]);
            std::fs::remove_file(folder.path().join("created")).unwrap();
            outcome
        });
        assert!(first == second && first.stdout != safe.stdout, "{first:#?} {second:#?}");
    }
}

/// The guest must answer each line with the same in capitals, before it is sent the next.
pub fn hold_dialogue(folder: &TempDir, words: &[&str]) {
    let mut child = mini64(folder, words).spawn().unwrap();
    let (mut input, output) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()));
    let (sender, answers) = std::sync::mpsc::channel();
    std::thread::spawn(move || output.lines().try_for_each(|line| sender.send(line.unwrap())));
    for line in ["one", "a longer line", "three", "four"] {
        writeln!(input, "{line}").unwrap();
        assert_eq!(answers.recv_timeout(Duration::from_secs(60)), Ok(line.to_uppercase()), "{words:?}");
    }
    drop(input);
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_dialogue_goes_on_through_other_threads_and_processes() {
    let folder = build("relay.c", "gcc -static");
    hold_dialogue(&folder, &["./guest"]);
    hold_dialogue(&folder, &["--live", "./guest"]);
    hold_dialogue(&folder, &["bash", "-c", "cat | cat | while read -r line; do sleep 0.1; echo \"${line^^}\"; done"]);
}

#[test]
fn a_run_with_threads_and_processes_can_be_cut_up_and_replayed() {
    for (source, seed) in [("threads.c", 3), ("processes.c", 0), ("sockets.c", 5)] {
        let folder = build(source, "gcc");
        let mut builder = Builder::new("./guest");
        builder.config.project = Some(Path::new(folder.path().canonicalize().unwrap().as_os_str().as_bytes()));
        builder.config.seed = seed;
        let (host, captured) = Overlay::new(Box::new(NativeHost::default())).host();
        let mut machine = builder.start_on(host).unwrap();
        let mut checkpoints = Vec::new();
        for budget in (0..24).map(|power| (1 << power) + power) {
            checkpoints.push(machine.checkpoint().unwrap());
            machine.run(budget, None);
        }
        let finish = |machine: &mut Machine| {
            assert_eq!(machine.run(u64::MAX, None), Stop::Ended(Ending::Exited(0)), "{source}");
            (machine.instructions(), machine.digest(), machine.state(), captured.borrow().clone())
        };
        let expected = finish(&mut machine);
        for checkpoint in checkpoints.iter_mut().step_by(3) {
            machine.restore(checkpoint).unwrap();
            assert_eq!(finish(&mut machine), expected, "{source}");
        }
    }
}

#[test]
fn processes_that_outlive_the_first_may_finish_but_not_stay() {
    let folder = TempDir::new().unwrap();
    let shell = |script| run(&folder, &["sh", "-c", script]);
    assert_eq!(shell("(sleep 60; echo late) & echo early").succeeded(), "early\nlate\n");
    shell("(echo saved >file; while sleep 1; do :; done) >/dev/null 2>&1 & exit 3").failed(3, "left processes running");
    assert_eq!(std::fs::read(folder.path().join("file")).unwrap(), b"saved\n");

    // A signal from outside ends them too, whether it finds the first process alive or not.
    for script in ["(echo ready; while :; do :; done) & wait", "(sleep 1; echo ready; while :; do :; done) &"] {
        let mut child = mini64(&folder, &["sh", "-c", script]).spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0; 6]).unwrap();
        finish(Command::new(BUSYBOX).args(["kill", &child.id().to_string()]), &[]).succeeded();
        let stderr = child.wait_with_output().unwrap().stderr;
        assert!(String::from_utf8_lossy(&stderr).contains("left processes running"));
    }
}

#[test]
fn there_is_a_limit_to_processes_and_to_their_memory() {
    let script = "mkfifo /tmp/fifo; while :; do read line < /tmp/fifo & done";
    let outcome = run("/usr", &[BUSYBOX, "sh", "-c", script]);
    outcome.failed(2, "Resource temporarily unavailable");
    outcome.failed(2, "refused a thread or process");
    run("/usr", &["--max-memory", "64M", BUSYBOX, "sh", "-c", script]).failed(2, "--max-memory");
}

#[test]
fn the_host_s_network_is_closed_until_it_is_opened() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let script = format!("exec 3<>/dev/tcp/127.0.0.1/{}; date +%s >&3; cat <&3", listener.local_addr().unwrap().port());
    run("/usr", &["bash", "-ec", &script]).failed(1, "Connection refused");
    let server = std::thread::spawn(move || {
        let (mut connection, mut date) = (listener.accept().unwrap().0, [0; 11]);
        connection.read_exact(&mut date).and(connection.write_all(b"answer\n")).unwrap();
        str::from_utf8(&date).unwrap().trim().parse::<u64>().unwrap()
    });
    assert_eq!(run("/usr", &["--net", "bash", "-ec", &script]).succeeded(), "answer\n");
    assert!(server.join().unwrap().abs_diff(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()) < 600);
}
