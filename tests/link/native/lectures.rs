//! The examples in `programs/`, from their checked-in objects.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget};

use super::{SQUARE, SQUARE_OUTPUT, Scratch, assert_contains};

/// A scratch folder that has the files of one example.
fn example(name: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.run(&format!("cp programs/{name}/* ."));
    scratch
}

#[test]
fn square() {
    let scratch = example("square");
    assert_eq!(scratch.run_quietly(&format!("mini64-ld {SQUARE}; ./a.out")), SQUARE_OUTPUT);
    scratch.inspect("a.out");
    assert_contains(&scratch.run("nm m.o sqr.o"), &["0000000000000000 T main", "0000000000000000 T sqr"]);
    let twice = "cp sqr.o again.o; mini64-ld start.o m.o sqr.o again.o libc.a";
    scratch.says(1, twice, &["again.o: multiple definition of `sqr'; first defined in sqr.o"]);
    assert_eq!(scratch.run("gcc -static -B ours m.o sqr.o; ./a.out"), SQUARE_OUTPUT);
}

#[test]
fn a_library_must_follow_the_object_that_needs_it() {
    let scratch = example("resolution");
    for link in ["mini64-ld start.o root.o libc.a", "gcc -static -B ours root.o -lm"] {
        assert_eq!(scratch.run(&format!("{link}; ./a.out")), "The square root of 2 is 1.414214\n");
    }
    for link in ["mini64-ld start.o libc.a root.o", "gcc -static -B ours -lm root.o"] {
        scratch.says(1, link, &["root.o: in function `main'", "undefined reference to `sqrt'"]);
    }
}

#[test]
fn archive_quiz() {
    let scratch = example("archive-quiz");
    for linker in ["mini64-ld", "ld"] {
        let link = |inputs| format!("{linker} start.o {inputs} libc.a");
        for (inputs, bar) in
            [("foo.o bar.o libex.a", "bar.o"), ("foo.o libex.a libbar.a", "b.o"), ("libbar.a foo.o libex.a", "b.o")]
        {
            assert_eq!(scratch.run(&(link(inputs) + "; ./a.out")), format!("bar from {bar}, fun1 from a.o\n"));
            assert_eq!(scratch.run("nm a.out").contains("fun2"), bar == "b.o", "{linker} {inputs}");
        }
        scratch.says(1, &link("foo.o libex.a bar.o"), &["multiple definition of `bar'", "libex.a(b.o)"]);
        scratch.says(1, &link("libex.a foo.o"), &["undefined reference to `bar'", "undefined reference to `fun1'"]);
    }
}

#[test]
fn relocation() {
    let scratch = example("relocation");
    scratch.expect(100, "mini64-ld start.o main.o a.o b.o libc.a; ./a.out");
    scratch.says(1, "mini64-ld main.o b.o", &["main.o: in function `main'", "undefined reference to `foo'"]);
    scratch.says(0, "mini64-ld main.o a.o b.o", &["warning: cannot find entry symbol _start"]);
    scratch.expect(139, "./a.out");
    assert_contains(&scratch.run("gdb -nx -batch -ex run ./a.out"), &["SIGSEGV", "0x0000000000000001 in"]);

    let (input, output) = (scratch.read("main.o"), scratch.read("a.out"));
    let (input, output) = (object::File::parse(&*input).unwrap(), object::File::parse(&*output).unwrap());
    let address = |name| output.symbol_by_name(name).unwrap().address();
    let (before, after) = (input.section_by_name(".text.startup").unwrap(), output.section_by_name(".text").unwrap());
    assert_eq!([output.entry(), after.address()], [address("main"); 2]);
    assert_eq!(before.relocations().count(), 3);
    for (offset, relocation) in before.relocations() {
        let RelocationTarget::Symbol(symbol) = relocation.target() else { panic!("a relocation has no symbol") };
        let s = address(input.symbol_by_index(symbol).unwrap().name().unwrap());
        let (a, p) = (relocation.addend(), address("main") + offset);
        let hole = |section: &[u8]| i32::from_le_bytes(*section[offset as usize..].first_chunk().unwrap());
        assert_eq!((hole(before.data().unwrap()), a), (0, -4));
        assert_eq!(i64::from(hole(after.data().unwrap())), s as i64 + a - p as i64);
    }
}

#[test]
fn address_space() {
    let scratch = example("address-space");
    let printed = scratch.run("mini64-ld start.o regions.o libc.a; ./a.out");
    let address = |line: &str| u64::from_str_radix(line.split_once("0x").unwrap().1, 16).unwrap();
    let addresses: Vec<_> = printed.lines().map(address).collect();
    assert!(addresses.len() == 6 && addresses.is_sorted_by(|a, b| a > b), "{printed}");

    let output = scratch.read("a.out");
    let output = object::File::parse(&*output).unwrap();
    for (name, address) in [".bss", ".data", ".rodata", ".text"].into_iter().zip(&addresses[2..]) {
        let section = output.section_by_name(name).unwrap();
        assert!((section.address()..section.address() + section.size()).contains(address), "{name}: {printed}");
        assert_eq!(section.file_range().is_none(), name == ".bss");
    }
    assert_eq!(output.symbol_by_name("arr").unwrap().size(), 400);
}

#[test]
fn frames() {
    let scratch = example("frames");
    assert_eq!(scratch.run("mini64-ld start.o frames.o libc.a; ./a.out"), "77\n");
    let gdb = "gdb -nx -batch -ex 'break func2' -ex run -ex backtrace -ex 'print (long)&product < (long)$rsp' ./a.out";
    assert_contains(
        &scratch.run(gdb),
        &[
            "func2 (a=7, b=8) at programs/frames/frames.c:5",
            "func1 (a=1, b=2, c=3, d=4, e=5, f=6, g=7, h=8) at programs/frames/frames.c:12",
            "main () at programs/frames/frames.c:17",
            "$1 = 1",
        ],
    );
}

#[test]
fn shared_library() {
    let scratch = Scratch::with_glibc();
    scratch.run("cp programs/shared-library/* .");
    scratch.run_quietly("mini64-ld -shared sqr.o -o libsqr.so; gcc -B ours m.o -L. -lsqr -Wl,-rpath,'$ORIGIN'");
    assert_eq!(scratch.run("./a.out"), SQUARE_OUTPUT);
    ["a.out", "libsqr.so"].iter().for_each(|file| scratch.inspect(file));
    assert_contains(
        &scratch.run("nm a.out; readelf -d -l a.out"),
        &["U sqr", "Shared library: [libsqr.so]", "program interpreter: /lib64/ld-linux-x86-64.so.2"],
    );
    assert_contains(&scratch.run("gdb -nx -batch -ex starti -ex 'info symbol $pc' ./a.out"), &["ld-linux-x86-64.so.2"]);
    scratch.both_refuse(
        "gcc $B -static m.o -L. -lsqr -o static",
        &["libsqr.so is a shared library, and this link is -static"],
    );
    scratch.says(127, "mkdir moved; mv libsqr.so moved; ./a.out", &["libsqr.so: cannot open shared object file"]);
    assert_eq!(scratch.run("LD_LIBRARY_PATH=moved ./a.out"), SQUARE_OUTPUT);
}

#[test]
fn soft_modularity() {
    let scratch = example("soft-modularity");
    let stray = scratch.run("mini64-ld start.o main.o faulty.o libc.a; ./a.out stray");
    assert_eq!(stray, "balance before: 100\nbalance after: 0\n");
    assert_eq!(scratch.expect(139, "./a.out null").0, "balance before: 100\n");
    let stuck = "gdb -nx -batch -ex 'break faulty.c:16' -ex 'run loop' -ex 'stepi 500' -ex backtrace ./a.out | tail -2";
    assert_contains(&scratch.run(stuck), &["work (how=", "in main (argc=2"]);
}

#[test]
fn relinking_a_running_program_leaves_it_running() {
    let scratch = example("soft-modularity");
    scratch.run("mini64-ld start.o main.o faulty.o libc.a");
    let mut running = scratch.command("exec ./a.out loop").stdout(Stdio::piped()).spawn().unwrap();
    let started = BufReader::new(running.stdout.take().unwrap()).lines().next();
    let relinked = scratch.command(&format!("mini64-ld {SQUARE}; ./a.out")).output();
    let ended = running.try_wait();
    running.kill().unwrap();
    running.wait().unwrap();
    assert_eq!(started.unwrap().unwrap(), "balance before: 100");
    assert_eq!(relinked.unwrap().stdout, SQUARE_OUTPUT.as_bytes());
    assert_eq!(ended.unwrap(), None);
}

#[test]
fn rebuilding_is_reproducible_and_matches_what_is_checked_in() {
    let scratch = Scratch::new();
    scratch.run(
        "for copy in one 'and another'; do
            mkdir -p \"$copy/linker/runtime\"; cp -rL programs \"$copy\"; \"$copy/programs/rebuild\"
        done
        diff -r one 'and another'",
    );
    let compiler = |object| scratch.run(&format!("readelf -p .comment {object}"));
    if compiler("start.o") == compiler("one/linker/runtime/start.o") {
        scratch.run(
            "diff -r programs/ one/programs
            cmp start.o one/linker/runtime/start.o; cmp libc.a one/linker/runtime/libc.a",
        );
    } else {
        eprintln!("skipped the comparison with the checked-in objects, which another version of gcc built");
    }
}
