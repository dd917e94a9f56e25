//! `--explain`, `-Map`, `--why-extract` and `--why-live` tell the truth about the output.

use mini64_linker::Map;
use object::{Object, ObjectSymbol};

use super::{SQUARE, Scratch, assert_contains};

fn quiz() -> Scratch {
    let scratch = Scratch::new();
    scratch.run("cp programs/archive-quiz/* .");
    scratch
}

#[test]
fn resolution_is_narrated_as_in_the_lecture() {
    let story = quiz().run("gcc -static -Bours -Wl,--explain libbar.a foo.o libex.a");
    assert_contains(
        &story,
        &[
            "libbar.a is an archive, and gives nothing",
            "foo.o joins O, as an object always does\n    D gains foo and main\n    U loses main\n",
            "libex.a(b.o) joins O, because foo.o needs bar\n    D gains fun2 and bar\n    U loses bar\n",
            "U ends empty",
            ".text of libex.a(a.o)",
        ],
    );
    let about_libc: Vec<_> = story.lines().filter(|line| line.contains("libc.a")).collect();
    assert!(matches!(about_libc[..], [line] if line.contains("U loses printf")), "{story}");
}

#[test]
fn a_link_that_fails_is_narrated_as_far_as_it_got() {
    let scratch = quiz();
    let story = |inputs| scratch.expect(1, &format!("mini64-ld --explain start.o {inputs} libc.a")).0;
    assert_contains(&story("libex.a foo.o"), &["libex.a is an archive, and gives nothing", "U ends with fun1 and bar"]);
    assert_contains(&story("foo.o libex.a bar.o"), &["bar.o joins O", "error: D already has bar"]);
}

#[test]
fn the_story_can_be_narrowed_to_a_symbol() {
    let scratch = quiz();
    let story = |symbol| scratch.run(&format!("gcc -static -Bours -Wl,--explain={symbol} libbar.a foo.o libex.a"));
    let bar = story("bar");
    assert_contains(&bar, &["libbar.a offers it, but it is not in U", "libex.a(b.o) joins O", "PLT32 against bar"]);
    assert!(!bar.contains("fun1") && !bar.contains("printf"), "{bar}");
    assert_contains(&story("printf"), &["libc.a(printf.o) joins O, because foo.o needs printf"]);
    assert_contains(&story("absent"), &["No input defines or uses a symbol called absent"]);
}

#[test]
fn the_arithmetic_is_that_of_the_output() {
    let scratch = Scratch::new();
    let story = scratch.run("cd programs/relocation; mini64-ld --explain main.o a.o b.o -o $OLDPWD/a.out");
    let output = scratch.read("a.out");
    let output = object::File::parse(&*output).unwrap();
    let address = |name| output.symbol_by_name(name).unwrap().address();
    let (s, p) = (address("y"), address("main") + 2);
    let bytes = ((s - 4 - p) as u32).to_le_bytes().map(|byte| format!("{byte:02x}")).join(" ");
    let sum = format!("against y\n    S + A - P = {s:#x} + (-4) - {p:#x} = {:#x}\n", s - 4 - p);
    assert_contains(&story, &[&sum, &format!("at {p:#x}, 00 00 00 00 becomes {bytes}")]);
    assert_contains(&scratch.run("objdump -d a.out"), &[&bytes]);
}

#[test]
fn a_map_says_where_each_address_came_from() {
    let scratch = Scratch::new();
    for flag in ["", "-Bours"] {
        scratch.run(&format!("gcc {flag} -static programs/square/*.o -Wl,-Map=map"));
        let text = String::from_utf8(scratch.read("map")).unwrap();
        assert_contains(&text, &["libc.a(printf.o)\n", "programs/square/m.o (printf)"]);
        let (map, output) = (Map::parse(&text).unwrap(), scratch.read("a.out"));
        let output = object::File::parse(&*output).unwrap();
        for (symbol, file) in
            [("sqr", "square/sqr.o"), ("printf", "libc.a(printf.o)"), ("_IO_2_1_stdout_", "(stdfiles.o)")]
        {
            let address = output.symbol_by_name(symbol).unwrap().address();
            let part = map.part_at(address + 1).unwrap();
            assert!(part.file.ends_with(file) && part.symbols.contains(&(address, symbol.into())), "{part:?}");
        }
        assert_eq!(map.part_at(8), None);
    }
    scratch.says(1, "cp start.o copy.o; mini64-ld copy.o -Map copy.o", &["is both an input and the output"]);
}

#[test]
fn it_says_why_things_are_there() {
    let scratch = quiz();
    let extracted = scratch.run("mini64-ld --why-extract=- start.o foo.o libex.a libc.a");
    assert_contains(&extracted, &["reference\textracted\tsymbol\n", "foo.o\tlibex.a(b.o)\tbar\n"]);
    let link =
        "gcc -c -ffunction-sections -fno-pie foo.c a.c b.c; mini64-ld --gc-sections start.o foo.o a.o b.o libc.a";
    assert_contains(
        &scratch.run(&format!("{link} --why-live='fun?' --print-gc-sections -y bar")),
        &[
            "`fun1' is live: it is in .text.fun1 of a.o\n  which is used by .text.foo of foo.o\n",
            "which is used by .text.main",
            "which holds the entry point",
            "`fun2' was removed",
            "removing unused section .text.fun2 of b.o",
            "foo.o: reference to bar\nb.o: definition of bar",
        ],
    );
    scratch.run(&format!("mini64-ld {SQUARE} --dependency-file=rules; make -qf rules"));
    assert_contains(&scratch.run("cat rules"), &["a.out: \\\n  start.o", "\nlibc.a:"]);
}
