//! Crashes in programs that use the real C library. `docs/crashes.md` has those of the examples.

use super::build;
use crate::{assert_in_order, shell};

const LONG: &str = "AAAAAAAABBBBBBBBCCCCCCCCDDDDDDDD";

#[test]
fn each_crash_names_its_cause_and_its_line() {
    let cases: [(&str, &[&str]); 12] = [
        (
            "strcpy",
            &["return address of copy_name", "(\"CCCCCCCC\")", "strcpy", "called from copy_name at trouble.c:17"],
        ),
        ("read", &["return address of read_name", "the system call read", "read_name at trouble.c:23"]),
        (
            "loop",
            &["return address of count_over", "with 0x1234 by `mov", "count_over at trouble.c:30", "#0 count_over"],
        ),
        ("mutual", &["Stack overflow", "32 bytes a frame", "more frames of p", "main at"]),
        ("thread", &["Stack overflow", "more frames of p", "dive at"]),
        ("hoard", &["the frame of hoard takes 16 MiB"]),
        ("call", &["a function pointer is NULL", "#1 main at"]),
        ("strlen", &["Null pointer", "strlen", "main at"]),
        ("const", &["the constant `limit`"]),
        ("quotient", &["the most negative integer divided by -1"]),
        ("handler", &["#0 on_signal", "<signal handler called>", "main at"]),
        ("assert", &["SIGABRT", "abort", "main at"]),
    ];
    for compiler in ["gcc -g -fno-builtin", "gcc -g -fno-builtin -static"] {
        let folder = build("trouble.c", compiler);
        for (how, pieces) in cases {
            let outcome = shell(&folder, &format!("echo {LONG} | mini64 run ./guest {LONG} {how}"));
            assert_in_order(&outcome.stderr, pieces);
            assert!(
                outcome.status > 128 && outcome.stderr.lines().count() < 14 && outcome.stdout.lines().count() < 2,
                "{outcome:#?}"
            );
        }
    }
}

#[test]
fn a_changed_canary_has_a_writer_too() {
    let folder = build("trouble.c", "gcc -g -fno-builtin -fstack-protector-all");
    shell(&folder, "mini64 run ./guest AAAAAAAABB strcpy").failed(134, "the canary of copy_name");
}

#[test]
fn the_writer_is_unknown_once_the_journal_has_overflowed() {
    let folder = build("trouble.c", "gcc -g -fno-builtin");
    let outcome = shell(&folder, &format!("head -c 80000000 /dev/zero | mini64 run ./guest {LONG} flood"));
    assert_in_order(
        &outcome.stderr,
        &["return address of copy_name", "The writer is unknown: the journal", "#0 copy_name"],
    );
}

#[test]
fn names_cannot_send_commands_to_the_terminal() {
    let folder = build("trouble.c", "gcc -fno-builtin");
    let outcome =
        shell(&folder, r#"objcopy --redefine-sym "hoard=$(printf 'a\033[2Jb')" guest && mini64 run ./guest hoard"#);
    assert!(outcome.stderr.contains(r"a\u{1b}[2Jb") && !outcome.stderr.contains('\x1b'), "{outcome:#?}");
}
