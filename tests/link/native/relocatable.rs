//! `-r`: what it makes must link, with either linker, into the program that its inputs would have made.

use super::Scratch;

#[test]
fn a_combined_object_makes_the_same_program() {
    for (fixture, compiler) in [
        ("exceptions", "g++ -std=c++17 -O1 -g3 -ffunction-sections"),
        ("exceptions", "clang++ -std=c++17 -O0 -g"),
        ("constructors", "gcc -O2"),
        ("symbols", "gcc -O2 -g -Wl,-x"),
        ("strings", "gcc -O2 -g -gz"),
        ("sections", "gcc -O2 -fpatchable-function-entry=2"),
        ("tls", "gcc -O2 -fPIC"),
        ("ifunc", "gcc -O2"),
        ("stack", "gcc -O2"),
    ] {
        let scratch = Scratch::new();
        let expected = scratch.run(&format!("cat fixtures/{fixture}/expected"));
        scratch
            .run(&format!("{compiler} -Bours -r fixtures/{fixture}/*.[cs]* -o once.o; mini64-ld -r once.o -o twice.o"));
        scratch.run_quietly("readelf -a -W twice.o >/dev/null");
        for link in ["once.o", "twice.o -static -Wl,--gc-sections"] {
            assert_eq!(
                scratch.both(&format!("{compiler} $B {link}; ./a.out")),
                expected,
                "{fixture} {compiler} {link}"
            );
        }
    }
}

#[test]
fn symbols_are_resolved_but_what_is_open_stays_open() {
    let scratch = Scratch::new();
    scratch.compile(
        "a.s",
        ".comm shared, 4, 4\n.weak maybe\n.hidden private\ncall maybe; call private; call bar; call open\n",
    );
    scratch.compile("b.s", ".comm shared, 16, 8\n.globl private\nprivate: ret\n");
    scratch.both(
        "$LD -r a.o b.o programs/archive-quiz/libbar.a -o both.o
        readelf -sW both.o | awk '$5 != \"LOCAL\" && NR > 3 { print $2, $3, $5, $6, $7 ~ /^[0-9]/, $8 }' | sort",
    );
    scratch.both_refuse("$LD -r b.o b.o", &["multiple definition of `private'"]);
}

#[test]
fn any_file_can_become_data() {
    let scratch = Scratch::new();
    scratch.write("a-note.txt", "GROUP(");
    scratch.write(
        "main.c",
        "extern char _binary_a_note_txt_start[], _binary_a_note_txt_end[]; int printf(const char *, ...);
        char *start = _binary_a_note_txt_start, *end = _binary_a_note_txt_end;
        int main(void) { printf(\"%.*s\", (int)(end - start), start); }",
    );
    let script = "$LD -r -b binary a-note.txt -o note.o; gcc $B main.c note.o; ./a.out; nm note.o | grep size";
    assert_eq!(scratch.both(script), "GROUP(0000000000000006 A _binary_a_note_txt_size\n");
}

#[test]
fn groups_and_debugging_information_survive() {
    let scratch = Scratch::new();
    scratch.run("g++ -std=c++17 -g -c fixtures/exceptions/*.cc; for x in a b; do mini64-ld -r $x.o -o r$x.o; done");
    scratch.both("g++ $B ra.o rb.o; ./a.out; addr2line -s -e a.out $(nm a.out | awk '/fail_elsewhere/ { print $1 }')");
}
