//! Standard streams and the exit status. A shell runs each command natively and as a guest, and both must agree.

use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;

use tempfile::TempDir;

use super::{build, shell};
use crate::support::{finish, mini64};

/// `$run` in the script is nothing the first time, and `mini64 run` the second.
#[track_caller]
fn matches_native(script: &str) -> String {
    let [native, guest] = ["", "$mini64 run"].map(|runner| {
        let script = format!("run=\"{runner}\"; seq 5000 >lines; {script}");
        shell(TempDir::new().unwrap(), &script).succeeded()
    });
    assert_eq!(guest, native, "{script}");
    guest
}

#[test]
fn a_redirected_file_is_a_file() {
    assert_eq!(matches_native("{ $run head -n1; wc -l; } <lines"), "1\n4999\n");
    matches_native("{ read first; $run dd bs=2 skip=3 count=1 status=none; head -n2; } <lines");
    matches_native("$run tail -c9 <lines; $run tac <lines | md5sum; $run stat -Lc '%F %s' /dev/stdin <lines");
    matches_native("$run python3 -c 'import mmap; print(mmap.mmap(0, 0, prot=1)[-9:])' <lines");
    matches_native("{ echo first; $run sh -c 'echo out; echo error >&2; echo out'; echo last; } >log 2>&1; cat log");
    matches_native("echo old >log; $run echo new >>log; $run cat lines >>log; md5sum log");
    matches_native(
        r#"$run python3 -c 'import os; os.write(1, b"xxxx"); os.lseek(1, 1, 0); os.write(1, b"y")' >o; cat o"#,
    );
    matches_native("$run sh -c 'echo a long line; echo short >/dev/stdout' >log; cat log");
    matches_native("$run cat lines >>lines 2>/dev/null; echo $?");
}

#[test]
fn a_redirected_file_is_read_in_large_pieces_and_keeps_runs_alike() {
    let script =
        r#"seq 50000 >lines; for i in 1 2; do $mini64 run --stats cat <lines 2>&1 >copy; cmp lines copy; done"#;
    let stats = shell(TempDir::new().unwrap(), script).succeeded();
    let (first, second) = stats.split_at(stats.len() / 2);
    assert_eq!(first, second);
    let calls = first.lines().find_map(|line| line.strip_prefix("system_calls")).unwrap();
    assert!(calls.trim().parse::<u32>().unwrap() < 200, "{stats}");
}

#[test]
fn a_closed_stream_is_closed() {
    assert_eq!(matches_native("$run /bin/echo lost 2>/dev/null >&-; echo $?"), "1\n");
    matches_native("$run cat <&- 2>&1; echo $?");
}

/// Runs a command whose input stays open and idle until it has printed something.
fn with_idle_input(arguments: &[&str]) -> (String, String) {
    let mut child = mini64("/usr", &[&["--stats"], arguments].concat()).spawn().unwrap();
    let mut first = [0];
    child.stdout.as_mut().unwrap().read_exact(&mut first).unwrap();
    child.stdin.take().unwrap().write_all(b"late\n").unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    (String::from_utf8([&first, &output.stdout[..]].concat()).unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn an_idle_pipe_does_not_hold_up_a_guest_that_has_other_things_to_do() {
    for waiting in [
        "assert select.select([0], [], [], 0.1)[0] == []",
        "assert select.select([0], [1], [])[1] == [1]",
        "os.set_blocking(0, False); assert sys.stdin.buffer.read() is None; os.set_blocking(0, True)",
        "threading.Timer(0.5, os.write, [1, b'idle ']).start(); print(input()); sys.exit()",
        "signal.signal(signal.SIGALRM, lambda *_: os.write(1, b'idle ')); signal.alarm(1); print(input()); sys.exit()",
    ] {
        let script =
            format!("import os, select, signal, sys, threading\n{waiting}\nos.write(1, b'idle '); print(input())");
        let (printed, stats) = with_idle_input(&["python3", "-c", &script]);
        assert_eq!(printed, "idle late\n", "{waiting}");
        assert!(stats.contains("late_input    true"), "{stats}");
    }
    let script = "process.stdin.pipe(process.stdout); setTimeout(() => process.stdout.write('idle '), 100)";
    assert_eq!(with_idle_input(&["node", "-e", script]).0, "idle late\n");
}

#[test]
fn late_input_does_not_show_in_a_hermetic_run_or_to_a_guest_that_only_reads() {
    let folder = TempDir::new().unwrap();
    for command in ["--hermetic bash -c 'read -t 0.1 line; echo $line'", "cat"] {
        let [early, late] = ["0", "1"].map(|delay| {
            shell(&folder, &format!("(sleep {delay}; echo x) | $mini64 run --stats {command} 2>&1")).succeeded()
        });
        assert!(early == late && early.starts_with("x\n"), "{early}{late}");
    }
}

#[test]
fn a_background_job_finishes() {
    let folder = TempDir::new().unwrap();
    let script = "(sleep 2; echo x >f; sleep 7200; echo y >>f) >/dev/null 2>&1 &";
    finish(&mut mini64(&folder, &["sh", "-c", script]), &[]).succeeded();
    assert_eq!(std::fs::read_to_string(folder.path().join("f")).unwrap(), "x\ny\n");
}

#[test]
fn mini64_dies_of_the_signal_that_killed_the_guest_but_leaves_no_core() {
    let folder = build("endings.c", "gcc -static");
    for (how, signal) in [("abort", 6), ("divide", 8), ("recurse", 11), ("alarm", 14)] {
        let mut command = std::process::Command::new("sh");
        let script = r#"ulimit -c unlimited; exec "$0" run ./guest "$1""#;
        let output =
            command.args(["-c", script, env!("CARGO_BIN_EXE_mini64"), how]).current_dir(&folder).output().unwrap();
        assert_eq!((output.status.signal(), output.status.core_dumped()), (Some(signal), false), "{output:?}");
        assert!(output.stderr.starts_with(b"mini64: "), "{output:?}");
    }
}
