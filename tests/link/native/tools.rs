//! Other tools read the output.

use super::{Scratch, assert_contains};

#[test]
fn gdb_shows_source_lines_variables_and_macros() {
    for flags in
        ["-static", "-static-pie -ffunction-sections -Wl,--gc-sections", "-gz", "-Wl,--compress-debug-sections=zstd"]
    {
        let scratch = Scratch::new();
        scratch.run(&format!("g++ -std=c++17 -g3 -B ours {flags} fixtures/exceptions/*.cc"));
        let (shown, complaints) = scratch.expect(
            0,
            "gdb -nx -batch -ex 'break fail_elsewhere' -ex run -ex backtrace -ex 'info macro EOF' \
                -ex \"print 'next_ticket()::ticket'\" ./a.out",
        );
        assert_contains(
            &shown,
            &["fail_elsewhere () at", "b.cc:10", "a.cc:7", "in main () at", "#define EOF", "$1 = 1"],
        );
        assert!(!complaints.contains("BFD") && !complaints.contains("DWARF"), "{complaints}");
    }
}

#[test]
fn compressed_debugging_information_gives_the_same_output() {
    let scratch = Scratch::new();
    scratch.run(
        "for format in none zlib zstd; do
            objcopy --compress-debug-sections=$format libc.a $format.a
            mini64-ld start.o programs/square/*.o $format.a -o $format
        done
        if cmp -s none.a zlib.a || cmp -s none.a zstd.a; then exit 1; fi
        cmp none zlib; cmp none zstd",
    );
}

#[test]
fn strip_and_objcopy_keep_it_working() {
    for flags in ["-static", "-static-pie", "-static -s", "-pie", "-no-pie"] {
        let scratch = Scratch::new();
        let expected = scratch.run(&format!("gcc -g -B ours {flags} fixtures/tls/*.[cs]; ./a.out"));
        for tool in ["strip -o copy a.out", "objcopy a.out copy", "objcopy --strip-debug a.out copy"] {
            assert_eq!(scratch.run_quietly(&format!("{tool}; ./copy")), expected);
            scratch.inspect("copy");
        }
        scratch.run_quietly("objcopy --only-keep-debug a.out debug; objdump -d a.out >/dev/null");
    }
}

#[test]
fn the_output_is_the_same_with_any_number_of_threads() {
    let scratch = Scratch::new();
    scratch.run("g++ -std=c++17 -g -ffunction-sections -c fixtures/exceptions/*.cc");
    for flags in ["-static", "-static-pie -Wl,--gc-sections", "-Wl,--icf=all", "-r"] {
        scratch.run(&format!(
            "for threads in 1 2 7; do g++ -B ours {flags} a.o b.o -Wl,--threads=$threads -o $threads; done
            cmp 1 2; cmp 1 7"
        ));
    }
}
