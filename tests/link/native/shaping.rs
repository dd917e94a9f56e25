//! The options that choose which code stays, and in what order.

use super::{Scratch, assert_contains};

#[test]
fn identical_functions_are_folded() {
    let scratch = Scratch::new();
    scratch.write(
        "twins.cc",
        r#"#include <cstdio>
        #define TWINS(x) \
            int odd_##x(int); \
            int even_##x(int n) { return n ? odd_##x(n - 1) : 1; } \
            int odd_##x(int n) { return n ? even_##x(n - 1) : 0; } \
            int pointed_##x() { return 7; } \
            int other_##x() { return std::puts(#x); } \
            int catches_##x() { try { throw 1; } catch (x) { return 1; } catch (...) { return 2; } }
        TWINS(int) TWINS(char)
        int main() {
            int (*volatile pointer)() = pointed_int;
            std::printf("%d %d %d %d %d\n", even_int(4), odd_char(4), catches_int(), catches_char(),
                        pointer == pointed_char);
            other_int(), other_char();
        }"#,
    );
    scratch.run("g++ -g -ffunction-sections -c twins.cc");
    for (folding, are_equal, addresses) in [("none", 0, 10), ("safe", 0, 8), ("all", 1, 7)] {
        let printed = scratch.run(&format!("g++ -Bours twins.o -Wl,--icf={folding}; ./a.out"));
        assert_eq!(printed, format!("1 0 1 2 {are_equal}\nint\nchar\n"));
        let distinct = scratch.run("nm a.out | grep -E ' T _Z.*_(int|char)' | cut -c-16 | sort -u | wc -l");
        assert_eq!(distinct, format!("{addresses}\n"), "{folding}");
        scratch.inspect("a.out");
    }
    let folded = scratch.run("g++ -Bours twins.o -Wl,--icf=safe,--print-icf-sections");
    assert_contains(&folded, &["folding section .text._Z9even_chari of twins.o into .text._Z8even_inti of twins.o"]);
}

#[test]
fn a_file_orders_the_functions() {
    let scratch = Scratch::new();
    scratch.write(
        "f.c",
        "int a(void) { return 1; } static int b(void) { return 2; } int c(void) { return b(); } int main() {}",
    );
    scratch.write("order", "\u{feff}# hottest first\r\nc\r\n\r\n  b \r\nabsent\r\nc\r\nmain");
    let script = "gcc -Bours -ffunction-sections f.c -Wl,--symbol-ordering-file,order; ./a.out
        nm -nj a.out | grep -x -E 'a|b|c|main|_start' | xargs";
    assert_eq!(scratch.run(script), "c b main _start a\n");
    scratch.write("all.ld", "SECTIONS { .text : { *(.text*) } }");
    let scripted =
        "gcc -c -ffunction-sections f.c; mini64-ld -T all.ld f.o --symbol-ordering-file order; nm -nj a.out | xargs";
    assert_eq!(scratch.run(scripted), "c b main a\n");
}

#[test]
fn sections_can_be_sorted() {
    let scratch = Scratch::new();
    let section = |(name, alignment)| format!(".section .data.{name},\"aw\"\n.balign {alignment}\n{name}: .byte 0\n");
    scratch.compile("data.s", &[("b", 2), ("c", 16), ("a", 1)].map(section).concat());
    let order = |key| scratch.both(&format!("$LD --sort-section {key} data.o; nm -nj a.out | grep -v _ | xargs"));
    assert_eq!([order("name"), order("alignment")], ["a b c\n", "c b a\n"]);
}

#[test]
fn debugging_information_can_be_compressed() {
    let scratch = Scratch::new();
    let link = "g++ -Bours a.o b.o -Wl,--build-id=none,--compress-debug-sections";
    scratch.run(&format!("g++ -std=c++17 -g -c fixtures/exceptions/*.cc; {link}=none -o none"));
    for format in ["zlib", "zstd"] {
        scratch.run(&format!("{link}={format}; cmp <(readelf -wi none) <(readelf -wi a.out)"));
        assert!(scratch.read("a.out").len() < scratch.read("none").len() * 3 / 4);
        assert_contains(&scratch.run("readelf -t a.out"), &[&format.to_uppercase()]);
    }
}

#[test]
fn constants_can_share_a_segment_with_code() {
    let scratch = Scratch::new();
    let loads =
        |flags| scratch.both(&format!("gcc $B workloads/hello.c {flags}; ./a.out; readelf -lW a.out | grep -c LOAD"));
    assert_eq!([loads("-z separate-code"), loads("-z noseparate-code")], ["hello\n4\n", "hello\n2\n"]);
}
