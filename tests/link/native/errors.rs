//! Links that fail say why, and leave the files around them as they should.

use super::{SQUARE, SQUARE_OUTPUT, Scratch, assert_contains};

#[test]
fn names_are_demangled_and_escaped() {
    let scratch = Scratch::new();
    scratch.compile("user.cc", "namespace n { int missing(char); int user(int) { return missing('x'); } }");
    let undefined = ["user.o: in function `n::user(int)' (.text+0x", "undefined reference to `n::missing(char)'"];
    scratch.says(1, "mini64-ld user.o", &undefined);
    scratch.says(
        1,
        "cp user.o $'\\e[2J.o'; mini64-ld user.o $'\\e[2J.o'",
        &["\\u{1b}[2J.o: multiple definition of `n::user(int)'"],
    );
}

#[test]
fn one_link_reports_every_function_and_both_kinds_of_error() {
    let scratch = Scratch::new();
    scratch.compile("user.c", "void lost(void); void f(void) { lost(); lost(); } void g(void) { lost(); } int sqr;");
    let (_, errors) = scratch.expect(1, &format!("mini64-ld user.o {SQUARE}"));
    assert_contains(&errors, &["multiple definition of `sqr'", "in function `f'", "in function `g'"]);
    assert_eq!(errors.matches("error: ").count(), 3, "{errors}");
}

#[test]
fn a_flood_of_errors_is_cut_short() {
    let scratch = Scratch::new();
    scratch.compile("calls.s", &(0..150).map(|n| format!("call f{n}\n")).collect::<String>());
    scratch.says(1, "mini64-ld calls.o", &["`f99'", "and 50 more errors"]);
}

#[test]
fn a_reference_from_collected_code_is_no_error() {
    let scratch = Scratch::new();
    scratch.write("dead.c", "void missing(void); void dead(void) { missing(); }");
    scratch.says(1, &format!("gcc -c dead.c; mini64-ld dead.o {SQUARE}"), &["undefined reference to `missing'"]);
    assert_eq!(scratch.run(&format!("mini64-ld --gc-sections dead.o {SQUARE}; ./a.out")), SQUARE_OUTPUT);
    assert!(!scratch.run("nm a.out").contains("dead"));
}

#[test]
fn a_failed_link_leaves_no_output() {
    let scratch = Scratch::new();
    for inputs in ["programs/square/m.o", "absent.o", "-labsent", "--fatal-warnings programs/square/sqr.o"] {
        scratch.expect(1, &format!("mini64-ld {SQUARE}; mini64-ld {inputs}"));
        assert_eq!(scratch.run("ls -A | grep -c -e a.out -e mini64-ld || true"), "0\n", "{inputs}");
    }
    scratch.says(1, &format!("mini64-ld {SQUARE} -o absent/out"), &["absent/out: cannot be written"]);
    scratch.says(1, &format!("mkdir folder; mini64-ld {SQUARE} -o folder"), &["folder: cannot be written"]);
}

#[test]
fn a_link_that_is_killed_while_writing_leaves_the_old_output_whole() {
    let scratch = Scratch::new();
    // The limit on file size kills it with SIGXFSZ after the first kibibyte.
    scratch.expect(128 + 25, &format!("mini64-ld {SQUARE}; ulimit -f 1; mini64-ld -s {SQUARE}"));
    assert_eq!(scratch.run("./a.out"), SQUARE_OUTPUT);
    assert!(!scratch.run("ls -A").contains(".mini64-ld"));
}

#[test]
fn the_output_can_be_run_the_moment_the_linker_has_exited() {
    let scratch = Scratch::new();
    let script = "gcc -c workloads/hello.c; for _ in {1..30}; do gcc -Bours -static hello.o; ./a.out; done | uniq
        gcc -Bours -static hello.o -Wl,--no-fork -o unforked; cmp a.out unforked";
    assert_eq!(scratch.run_quietly(script), "hello\n");
}

#[test]
fn an_output_that_is_also_an_input_is_refused_and_kept() {
    let scratch = Scratch::new();
    scratch.run(
        "cp programs/square/sqr.o .; ln sqr.o hard.o; ln -s sqr.o soft.o; ar rc libsqr.a sqr.o; ar rcT thin.a sqr.o
        echo 'INPUT(sqr.o)' >script; echo sqr.o >response",
    );
    for (output, inputs) in [
        ("sqr.o", "./sqr.o"),
        ("sqr.o", "absent.o -labsent sqr.o"),
        ("hard.o", "soft.o"),
        ("libsqr.a", "-L. -lsqr"),
        ("sqr.o", "thin.a"),
        ("sqr.o", "script"),
        ("script", "script"),
        ("response", "@response"),
    ] {
        let before = scratch.read(output);
        scratch.says(1, &format!("mini64-ld -o {output} {inputs}"), &["is both an input and the output"]);
        assert_eq!(scratch.read(output), before);
    }
}

#[test]
fn an_input_of_the_wrong_kind_is_named_for_what_it_is() {
    let scratch = Scratch::new();
    scratch.write("f.c", "int f(void) { return 1; }\n");
    for (make, phrase) in [
        ("gcc -c -flto f.c -o input", "link-time optimisation"),
        ("clang -c -flto f.c -o input", "link-time optimisation"),
        ("clang -c --target=aarch64-linux-gnu f.c -o input", "compiled for AARCH64"),
        ("clang -c --target=arm64-apple-macos f.c -o input", "macOS"),
        ("gcc -c -m32 f.c -o input", "32-bit"),
        ("gcc -shared f.c -o input", "cannot be used with -static"),
        ("gcc -pie workloads/hello.c -o input", "is an executable"),
        (&format!("mini64-ld {SQUARE} -o input"), "is an executable"),
        ("head -c 300 start.o >input", "truncated"),
        ("touch input", "is empty"),
        ("cp f.c input", "is not an object, a library or a linker script"),
        ("echo 'INPUT(input input)' >input", "includes itself"),
        ("echo 'GROUP(start.o' >input", "`)' is missing"),
        ("mkdir input", "cannot be read"),
    ] {
        scratch.says(1, &format!("rm -f input; {make}; mini64-ld -static input"), &["error: input: ", phrase]);
    }
}

#[test]
fn a_relocation_that_cannot_work_is_explained() {
    let scratch = Scratch::new();
    scratch.compile("far.s", "mov $far, %eax\n.bss\n.zero 0x100000000\nfar: .zero 1\n");
    scratch.says(1, "mini64-ld far.o", &["far.o: (.text+0x1): relocation R_X86_64_32", "does not fit in 32 bits"]);
    scratch.says(1, &format!("mini64-ld -static -pie {SQUARE}"), &["in function `main'", "compile with -fPIE"]);
    scratch.compile("plain.c", "extern int x; int get(void) { return x; }");
    scratch.compile("local.c", "_Thread_local int x;");
    scratch.says(1, "mini64-ld plain.o local.o", &["in function `get'", "against `x'", "thread-local"]);
    scratch.compile("vast.s", ".bss\n.zero 0x7fffffffffff0000\n");
    scratch.says(1, "mini64-ld vast.o", &["too large for the address space"]);
}

#[test]
fn a_library_can_warn_about_a_function() {
    let scratch = Scratch::new();
    scratch.write("user.c", "#include <pwd.h>\nint main(void) { return !getpwnam(\"root\"); }");
    scratch.says(
        0,
        "gcc -static -B ours user.c",
        &["warning: ", "in function `main'", "Using 'getpwnam' in statically"],
    );
}

#[test]
fn damage_to_groups_tls_and_exception_tables_never_causes_a_panic() {
    let scratch = Scratch::new();
    scratch.write(
        "rich.cc",
        r#"extern "C" { void _Unwind_Resume() {} void __gxx_personality_v0() {} }
        inline thread_local int counter = 1;
        static thread_local int first, second;
        struct Guard { ~Guard() { counter += first++ + second++; } };
        inline const char *(*volatile hook)();
        inline const char *text() { Guard guard; hook(); return "merged"; }
        static auto choose() { return text; }
        [[gnu::used, gnu::section(".ctors")]] static auto old = choose;
        extern "C" [[gnu::weak]] auto pick() { return text; }
        [[gnu::ifunc("pick")]] static const char *indirect();
        extern "C" [[gnu::weak]] void _start() { hook = indirect; text(); }"#,
    );
    scratch.run(
        "flags='-std=c++17 -c -O1 -fno-inline -fPIC rich.cc'; g++ $flags -o one.o
        g++ $flags -o two.o -g1 -gz -mtls-dialect=gnu2 -D_Unwind_Resume=a -D__gxx_personality_v0=b
        mini64-ld one.o two.o",
    );
    crate::memory::survives_damage(&[scratch.read("one.o"), scratch.read("two.o")], &[]);
}
