//! Errors give the source line and the likely cure, and following the cure works.

use super::{Scratch, assert_contains};

const CALLER: &str = "int helper(int);\nint main(void) {\n    return helper(0);\n}\n";

/// Links two sources, which must fail with `phrases`.
#[track_caller]
fn fails(sources: [(&str, &str); 2], phrases: &[&str]) {
    let scratch = Scratch::new();
    sources.iter().for_each(|(name, text)| scratch.write(name, text));
    scratch.both_refuse(&format!("gcc -g -c {} {}; gcc $B caller.o other.o", sources[0].0, sources[1].0), phrases);
}

#[test]
fn an_error_has_its_source_line() {
    let scratch = Scratch::new();
    scratch.write("caller.c", format!("{CALLER}extern int lost;\nint *pointer = &lost;\n"));
    for compiler in ["gcc -g", "gcc -gdwarf-4 -O2 -ffunction-sections -gz", "clang -g -fdata-sections", "gcc -g -s"] {
        scratch.says(1, &format!("{compiler} -Bours caller.c"), &["`main' at caller.c:3 ", "at caller.c:6 (.data"]);
    }
}

#[test]
fn the_definition_is_in_another_language() {
    let definition = "int helper(int x) { return x; }";
    fails([("caller.cc", CALLER), ("other.c", definition)], &["other.o defines `helper' as C", "extern \"C\""]);
    fails([("caller.c", CALLER), ("other.cc", definition)], &["other.o defines `helper(int)' as C++", "extern \"C\""]);
}

#[test]
fn the_definition_is_static() {
    let definition = "static int helper(int x) { return x; } int user(void) { return helper(1); }";
    fails([("caller.c", CALLER), ("other.c", definition)], &["other.o defines `helper', but as `static'"]);
    fails([("caller.cc", CALLER), ("other.cc", definition)], &["other.o defines `helper(int)', but as `static'"]);
}

#[test]
fn the_definition_is_nearly_the_same() {
    for name in ["hleper", "Helper", "helpers"] {
        let definition = format!("int {name}(int x) {{ return x; }}");
        fails([("caller.c", CALLER), ("other.c", &definition)], &[&format!("did you mean `{name}', which other.o")]);
    }
    fails([("caller.cc", CALLER), ("other.cc", "int helper(long) { return 0; }")], &["other.o defines `helper(long)'"]);
    fails([("caller.c", "int prinft(); int main(void) { prinft(); }"), ("other.c", "")], &["did you mean `printf'"]);
}

#[test]
fn a_library_is_missing_or_too_early() {
    let scratch = Scratch::new();
    scratch.run("gcc -g -c programs/resolution/root.c");
    for kind in ["-static", "-Wl,--as-needed"] {
        scratch.both_refuse(&format!("gcc $B {kind} root.o"), &["add -lm"]);
        scratch.both_refuse(
            &format!("gcc $B {kind} -lm root.o"),
            &["defines `sqrt', but comes too early", "after root.o"],
        );
        scratch.both(&format!("gcc $B {kind} root.o -lm; ./a.out"));
    }
    fails([("caller.cc", "int main() { return *new int(0); }"), ("other.c", "")], &["link with g++"]);
    fails([("caller.c", ""), ("other.c", "")], &["needs a function called `main'"]);
}

#[test]
fn an_archive_holds_only_bytecode() {
    let scratch = Scratch::new();
    for archiver in ["gcc-ar rc", "llvm-ar-14 rc"] {
        let make = format!("gcc -flto -c programs/square/sqr.c; rm -f lto.a; {archiver} lto.a sqr.o");
        scratch.says(1, &format!("{make}; mini64-ld start.o programs/square/m.o lto.a libc.a"), &["without -flto"]);
    }
}

#[test]
fn a_member_says_what_pulled_it_in() {
    let scratch = Scratch::new();
    scratch.compile("caller.c", CALLER);
    scratch.compile("first.c", "int second(void); int helper(int x) { return second(); }");
    scratch.compile("second.c", "int lost(void); int second(void) { return lost(); }");
    let chain =
        "both.a(second.o) was pulled in by `second' for both.a(first.o), which was pulled in by `helper' for caller.o";
    scratch.both_refuse("ar rc both.a first.o second.o; gcc $B -no-pie caller.o both.a", &[chain]);
}

#[test]
fn a_definition_in_a_header_is_found() {
    let scratch = Scratch::new();
    scratch.write("shared.h", "int count = 1;\nint next(void) { return count++; }\n");
    let (_, errors) = scratch.expect(1, "echo '#include \"shared.h\"' | tee a.c >b.c; gcc -g -Bours a.c b.c");
    assert_contains(
        &errors,
        &["both come from shared.h:1", "`extern'", "both come from shared.h:2", "`static inline'"],
    );
}

#[test]
fn code_needs_a_fixed_address_or_a_longer_reach() {
    let scratch = Scratch::new();
    scratch.both_refuse("gcc $B -pie programs/square/*.o", &["at programs/square/m.c:", "link with -no-pie"]);
    scratch.both("gcc $B -no-pie programs/square/*.o; ./a.out");
    scratch.compile("far.s", "mov $far, %eax\n");
    scratch.both_refuse("$LD far.o --defsym far=0x100000009", &["overflows by 10 bytes", "-mcmodel=medium"]);
}
