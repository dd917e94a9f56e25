//! Each folder of `fixtures/` is a program that must print its `expected` file, whether GNU ld or mini64-ld linked it.

use super::Scratch;

/// A compiler with its flags, and the flags to link with.
type Build<'a> = (&'a str, &'a str);

const GCC: [Build; 6] = [
    ("gcc -O2 -g -fno-pie", "-static"),
    ("gcc -O2 -g", "-static-pie"),
    ("gcc -O2 -g -fPIC -fno-plt -ffunction-sections -fdata-sections", "-static -Wl,--gc-sections"),
    ("gcc -O1 -fPIC -ffunction-sections -fdata-sections", "-static-pie -Wl,--gc-sections -s"),
    ("gcc -O2 -g", ""),
    ("gcc -O2 -fno-pie -ffunction-sections", "-no-pie -Wl,--gc-sections,-z,now,-z,noseparate-code"),
];
const CLANG: [Build; 2] = [("clang -O2 -g -fPIC", "-static"), ("clang -O2 -g", "")];
const MUSL: [Build; 2] = [("musl-gcc -O2 -g -fPIC", "-static"), ("musl-gcc -O2", "")];

fn check(fixture: &str, builds: &[Build]) {
    for (compiler, link_flags) in builds {
        let scratch = Scratch::new();
        let expected = scratch.run(&format!("cat fixtures/{fixture}/expected"));
        scratch.run(&format!(
            "mkdir objects; cd objects
            for source in ../fixtures/{fixture}/*.*; do
                case $source in *.s) gcc -c $source ;; *.c | *.cc) {compiler} -Wall -Wextra -Werror -c $source ;; esac
            done"
        ));
        let link = format!("{compiler} {link_flags} objects/*.o");
        assert_eq!(scratch.run(&format!("{link} -o gnu; ./gnu")), expected, "GNU ld behind {link}");
        assert_eq!(scratch.run_quietly(&format!("{link} -B ours -o mini; ./mini")), expected, "{link}");
        scratch.inspect("mini");
    }
}

#[test]
fn thread_local_variables() {
    check("tls", &GCC);
    check("tls", &[CLANG, MUSL].concat());
}

#[test]
fn every_way_to_reach_a_thread_local_variable() {
    for flags in ["-mtls-dialect=gnu2", "-ftls-model=initial-exec", "-ftls-model=local-dynamic", "-mcmodel=large"] {
        let compiler = format!("gcc -O2 -fPIC {flags}");
        check("tls", &[(&compiler, "-static"), (&compiler, "-static-pie")]);
    }
}

#[test]
fn indirect_functions() {
    check("ifunc", &GCC);
    check("ifunc", &[("gcc -O2 -fPIC -fno-plt", "-static -Wl,--no-relax")]);
}

#[test]
fn weak_common_absolute_and_versioned_symbols() {
    check("symbols", &GCC);
    check("symbols", &[CLANG, MUSL].concat());
}

#[test]
fn constructors_run_in_order_of_priority() {
    check("constructors", &GCC);
    check("constructors", &CLANG);
}

#[test]
fn exceptions_and_comdat_groups() {
    check(
        "exceptions",
        &[
            ("g++ -std=c++17 -O0 -g3", "-static"),
            ("g++ -std=c++17 -O2 -gdwarf-4 -ffunction-sections", "-static-pie -Wl,--gc-sections"),
            ("g++ -std=c++17 -O2", "-static-libstdc++ -static-libgcc"),
            ("g++ -std=c++17 -O1 -fno-pie", "-no-pie"),
            ("clang++ -std=c++17 -O2 -g", ""),
            ("clang++ -std=c++17 -O2 -fPIC", "-static -Wl,--gc-sections"),
        ],
    );
}

#[test]
fn equal_strings_are_merged() {
    check("strings", &GCC);
    check("strings", &[CLANG, MUSL].concat());
}

#[test]
fn the_linker_marks_the_bounds_of_sections() {
    check("sections", &GCC);
    check("sections", &[CLANG, MUSL].concat());
}

#[test]
fn data_beyond_two_gibibytes() {
    // Not glibc, whose own 32-bit reference to `_end` overflows with any linker.
    for flags in ["-mcmodel=medium -fno-pie", "-mcmodel=medium -fcommon -fPIC"] {
        check("large", &[(&format!("musl-gcc -O2 {flags}"), "-static")]);
    }
}

/// GNU ld refuses this one.
#[test]
fn a_thread_local_access_that_cannot_be_rewritten_gets_a_slot() {
    let scratch = Scratch::new();
    let main = ".globl main\nmain: pushq x@gottpoff(%rip); pop %rax; mov %fs:(%rax), %eax; ret\n";
    scratch.compile("push.s", &format!("{main}.section .tdata,\"awT\"\n.long 1\nx: .long 9\n"));
    scratch.expect(9, "gcc -static-pie -B ours push.o; ./a.out");
}

#[test]
fn an_object_can_ask_for_an_executable_stack() {
    let quietly = "-Wl,--no-warn-execstack";
    check("stack", &[("gcc -O2 -g -fno-pie -static", quietly), ("gcc -O2 -g -fPIE -static-pie", quietly)]);
}

#[test]
fn rustc_links_through_it() {
    let static_flag = "-Ctarget-feature=+crt-static";
    for flags in ["-g", &format!("-g {static_flag}"), &format!("-g -O -Crelocation-model=static {static_flag}")] {
        let scratch = Scratch::new();
        let rustc = "rustc -Clinker-features=-lld -Clink-arg=-Bours";
        assert_eq!(scratch.run(&format!("{rustc} {flags} fixtures/panic.rs; ./panic")), "true 2 1 true\n");
        scratch.inspect("panic");
    }
}

#[test]
fn the_tiny_c_library_prints_what_glibc_prints() {
    let scratch = Scratch::new();
    let compile = "gcc -O1 -fno-builtin -fstack-protector-all -Wall -Wextra -Werror fixtures/libc.c";
    let glibc = scratch.run(&format!("{compile} -lm -o glibc; ./glibc"));
    assert!(glibc.ends_with("damaged: 0, refused: 1 1\nafter\n"), "{glibc}");
    let tiny = scratch.run(&format!("{compile} -c -Iprograms/libc/include; mini64-ld start.o libc.o libc.a; ./a.out"));
    for (tiny, glibc) in tiny.lines().zip(glibc.lines()) {
        assert_eq!(tiny, glibc);
    }
    assert_eq!(tiny.len(), glibc.len());
}
