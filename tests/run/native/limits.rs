//! Guests that want too much get Linux's error, or the user a clear refusal.

use std::process::Command;

use super::build;
use crate::support::{Outcome, finish, run};

#[test]
fn each_limit_ends_with_its_error() {
    let folder = build("greedy.c", "gcc -static");
    for (kind, least, most, error) in [
        ("threads", 4095, 4095, "EAGAIN"),
        ("processes", 4095, 4095, "EAGAIN"),
        ("memory", 63, 63, "ENOMEM"),
        ("mappings", 262_000, 262_144, "ENOMEM"),
        ("descriptors", 1021, 1021, "EMFILE"),
        ("files", 16_300, 16_384, "ENFILE"),
        ("timers", 1024, 1024, "EAGAIN"),
        ("signals", 1024, 1024, "EAGAIN"),
    ] {
        let printed = run(&folder, &["./guest", kind]).succeeded();
        let (count, found) = printed.trim().split_once(' ').unwrap();
        assert!((least..=most).contains(&count.parse().unwrap()) && found == error, "{kind}: {printed}");
    }
}

/// Test builds have room for 65,536 checks, and this compiles 70,000.
#[test]
fn compiled_code_is_dropped_when_there_is_too_much() {
    assert_eq!(
        run(build("greedy.c", "gcc -static"), &["--engine", "jit", "./guest", "code"]).succeeded(),
        "69 and no error\n"
    );
}

fn shell(folder: &tempfile::TempDir, line: &str) -> Outcome {
    let mut command = Command::new("sh");
    command
        .args(["-c", line])
        .env("MINI64", env!("CARGO_BIN_EXE_mini64"))
        .env("LINKER", env!("CARGO_BIN_EXE_mini64-ld"));
    finish(command.env("REPOSITORY", env!("CARGO_MANIFEST_DIR")).current_dir(folder), &[])
}

#[test]
fn a_terabyte_of_bss_and_endless_recursion_are_refused() {
    let folder = build("greedy.c", "gcc -static");
    let line = r#"echo '.globl _start; _start: ret; .lcomm huge, 1 << 40' | as -o huge.o && "$MINI64" run huge.o"#;
    shell(&folder, line).failed(124, "--max-memory");
    shell(&folder, r#""$MINI64" run "$REPOSITORY/programs/crashes/recursion.o""#).failed(139, "stack overflow");
}

#[test]
fn it_works_with_four_gigabytes_of_addresses() {
    let folder = build("greedy.c", "gcc -static");
    let limited = |line: &str| shell(&folder, &format!("ulimit -v 4000000; {line}")).succeeded();
    let pipeline = r#""$MINI64" run sh -c 'for i in $(seq 100); do sleep 1 & done; wait; python3 -c "print(sum(range(10**6)))" | cat'"#;
    assert_eq!(limited(pipeline), "499999500000\n");
    assert!(limited(r#""$MINI64" run ./guest memory"#).ends_with(" ENOMEM\n"));
    assert_eq!(limited(r#""$MINI64" run ./guest threads"#), "4095 EAGAIN\n");
    let tools = r#"cd "$REPOSITORY"; "$MINI64" bench programs/square/*.o && "$MINI64" debug -e next -e rn programs/square/*.o &&
                   "$LINKER" -o /dev/null linker/runtime/start.o programs/square/*.o linker/runtime/libc.a"#;
    assert!(limited(tools).contains("l1d_misses"));
}

#[test]
fn scripts_cannot_nest_for_ever_and_endless_input_is_refused() {
    let folder = build("greedy.c", "gcc -static");
    shell(&folder, r#"echo '#!/project/self' > self; chmod +x self; "$MINI64" run ./self"#).failed(126, "self");
    shell(&folder, r#"echo @self > self; "$LINKER" @self"#).failed(2, "includes itself");
    shell(&folder, r#"echo 'INCLUDE self' > self; "$LINKER" -T self guest"#).failed(1, "self");
    shell(&folder, r#"echo 'INPUT(self)' > self; "$LINKER" self"#).failed(1, "self");
    shell(&folder, r#""$LINKER" $(yes -- --start-group | head -200) guest"#).failed(2, "deep");
    shell(&folder, r#""$LINKER" @/dev/zero"#).failed(2, "too large");
    shell(&folder, r#""$LINKER" /dev/zero"#).failed(1, "too large");
    shell(&folder, r#""$MINI64" debug --script /dev/zero ./guest"#).failed(125, "too large");
    let script = "SECTIONS { .text : { *(.text) . += 20 * 1024M; BYTE(1) } }";
    shell(
        &folder,
        &format!(r#"echo '{script}' > big; echo '.globl _start; _start: ret' | as -o a.o; "$LINKER" -T big a.o"#),
    )
    .failed(1, "too large");
}

#[test]
fn output_that_is_kept_has_a_limit() {
    let folder = tempfile::tempdir().unwrap();
    let line = r#""$MINI64" run --explore 0 dd if=/dev/zero bs=1M count=1100 >/dev/null"#;
    shell(&folder, line).failed(1, "No space left on device");
    shell(&folder, r#""$MINI64" run --explore 0 dd if=/dev/zero of=large bs=1M count=2100"#)
        .failed(1, "File too large");
}
