//! The real gdb and lldb, attached to mini64.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::build;
use crate::{REPOSITORY, assert_in_order, shell, shell_command};

fn gdb(folder: impl AsRef<std::path::Path>, commands: &str, program: &str) -> String {
    let options = String::from_iter(commands.split("; ").map(|command| format!("-e '{command}' ")));
    shell(&folder, &format!("timeout 120 mini64 gdb --gdb-option=-nx --gdb-option=-batch {options} {program} 2>&1"))
        .stdout
}

#[test]
fn gdb_runs_both_ways_through_a_dynamic_program_with_threads() {
    let commands = "break square; continue; backtrace; info sharedlibrary; info proc mappings; delete; watch total; continue; continue; \
        reverse-continue; delete; reverse-step; reverse-step; reverse-finish; break work; continue; info threads; next; print total; \
        monitor who-wrote total; delete; continue; break main; run again; print argv[1]";
    assert_in_order(
        &gdb(build("walk.c", "gcc -g"), commands, "./guest"),
        &[
            "square (number=3)",
            "in main (argc=1",
            "libc.so.6",
            "[stack]",
            "New value = 9",
            "New value = 10",
            "Old value = 10\nNew value = 9",
            "square (number=1)",
            "in main",
            "work (argument=",
            "2    Thread",
            "$1 = 17",
            "in work at walk.c:24",
            "exited with code 03",
            "main (argc=2",
            "\"again\"",
        ],
    );
}

#[test]
fn gdb_sees_vector_registers_and_system_calls_and_can_change_the_present() {
    let commands = "tbreak func2; continue; set $ymm3.v8_int32[7] = 42; stepi; print $ymm3.v8_int32; print $st0; print $eflags; \
        print func1(1, 1, 1, 1, 1, 1, 1, 1); print func2(5, 6); delete; set var b = 100; catch syscall write; continue; continue; \
        reverse-continue; set var $rax = 1; delete; continue";
    assert_in_order(
        &gdb(REPOSITORY, commands, "programs/frames/frames.o"),
        &[
            "{0, 0, 0, 0, 0, 0, 0, 42}",
            "$2 = 0",
            "IF",
            "$4 = 7",
            "$5 = 30",
            "call to syscall write",
            "returned from syscall write",
            "call to syscall write",
            "exited normally",
        ],
    );
}

#[test]
fn gdb_stops_at_a_crash_and_can_go_back_from_it() {
    let printed = gdb(
        REPOSITORY,
        "continue; print list; watch list; reverse-continue; delete; continue; continue",
        "programs/crashes/null.o",
    );
    assert_in_order(
        &printed,
        &[
            "received signal SIGSEGV",
            "0x0",
            "New value = (const struct node *) 0x7",
            "received signal SIGSEGV",
            "terminated with signal SIGSEGV",
        ],
    );
}

#[test]
fn gdb_interrupts_an_endless_loop_over_standard_streams() {
    let folder = build("walk.c", "gcc -g -static");
    let interrupt = "python import os, threading; threading.Timer(1, os.kill, (os.getpid(), 2)).start()";
    let line = format!(
        "timeout 120 gdb -nx -batch -ex 'target remote | mini64 gdbserver - ./guest spin' -ex 'tbreak walk.c:41' -ex c -ex '{interrupt}' -ex c ./guest"
    );
    assert_in_order(&shell(&folder, &line).succeeded(), &["received signal SIGINT", "main (argc=2"]);
}

#[test]
fn lldb_attaches_to_a_port() {
    let folder = build("walk.c", "gcc -g");
    let mut server = shell_command(&folder, "exec timeout 120 mini64 gdbserver 0 ./guest")
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let announcement = BufReader::new(server.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    let address =
        announcement.strip_prefix("mini64: listening on ").filter(|address| address.starts_with("127.0.0.1:")).unwrap();
    let commands = "b square; c; bt; register read rdi; next; frame variable result; breakpoint disable; watchpoint set variable total; c; watchpoint disable; c";
    let options = String::from_iter(commands.split("; ").map(|command| format!("-o '{command}' ")));
    let printed = shell(&folder, &format!("timeout 120 lldb -x -b -o 'gdb-remote {address}' {options} ./guest")).stdout;
    assert_in_order(
        &printed,
        &[
            "square(number=3)",
            "main(argc=1",
            "rdi = 0x0000000000000003",
            "result = 9",
            "new value: 9",
            "exited with status = 3",
        ],
    );
    assert!(server.wait().unwrap().success());
}
