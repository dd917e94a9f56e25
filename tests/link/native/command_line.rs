//! Options are honoured or refused, and inputs are found however they are named.

use object::{Object, ObjectSection, ObjectSymbol};

use super::{SQUARE, SQUARE_OUTPUT, Scratch, assert_contains};

#[test]
fn what_is_not_supported_is_refused() {
    let scratch = Scratch::new();
    for option in [
        "--cref",
        "--icf=some",
        "--copy-dt-needed-entries",
        "--just-symbols=start.o",
        "--gdb-index",
        "-emit-relocs",
        "-z lam-u48",
        "-m elf_i386",
        "--build-id=uuid",
        "-sx",
        "--end-group",
    ] {
        scratch.says(2, &format!("mini64-ld {SQUARE} {option}"), &[option.split(' ').next().unwrap()]);
    }
    scratch.says(2, "mini64-ld", &["no input files"]);
    scratch.says(2, "mini64-ld start.o -o", &["-o: this option needs a value"]);
    scratch.says(2, "echo @loop >loop; mini64-ld @loop", &["includes itself"]);
    scratch.says(2, "mini64-ld -r --gc-sections start.o", &["-r cannot be combined with --gc-sections"]);
    assert!(!scratch.path("a.out").exists());
}

#[test]
fn a_long_option_with_one_dash_is_never_read_as_a_short_one() {
    // GNU ld too reads these as `-l` or `-o` and a value.
    const SHORT_IN_GNU_LD: [&str; 4] = ["ld-generated-unwind-info", "oformat", "omagic", "output"];
    let help = Scratch::new().run("ld --help | sed '/^i386pep:/,$d' | grep -o -E '(^ +|, )--?[A-Za-z][-A-Za-z_]{2,}'");
    let names = Vec::from_iter(help.lines().map(|line| line.trim_start_matches([' ', ',', '-'])));
    assert!(names.contains(&"unique") && names.contains(&"Trodata-segment"));
    let is_accepted =
        |word: String| mini64_linker::check_arguments([word, "0".into(), "0".into()].map(Into::into)).is_ok();
    for name in names.into_iter().filter(|name| !SHORT_IN_GNU_LD.contains(name)).chain(["uniq", "undef"]) {
        for value in ["", "=x"] {
            assert_eq!(
                is_accepted(format!("-{name}{value}")),
                is_accepted(format!("--{name}{value}")),
                "-{name}{value}"
            );
        }
    }
    assert!(["-umain", "-emain", "-hlib-2", "-Tscript", "-oa"].map(String::from).into_iter().all(is_accepted));
}

#[test]
fn it_describes_itself() {
    let scratch = Scratch::new();
    assert_contains(&scratch.run("mini64-ld --help"), &["Examples:", "--start-group"]);
    for command in ["mini64-ld --version", "mini64-ld -v", "gcc -B ours -Wl,--version"] {
        assert_contains(&scratch.run(command), &["mini64-ld", "GNU ld version 2."]);
    }
}

#[test]
fn the_same_inputs_named_in_other_ways_give_the_same_output() {
    let scratch = Scratch::new();
    scratch.run(&format!(
        "mini64-ld {SQUARE} -o expected; cp programs/square/*.o .
        mkdir -p 'a folder' root/lib; cp sqr.o 'a folder'; cp sqr.o $'caf\\xe9.o'; ar rc root/lib/libsqr.a sqr.o
        ar rcT 'a folder/thin.a' 'a folder/sqr.o'; ar rc empty.a; echo text >note; ar rcS unindexed.a note sqr.o"
    ));
    scratch.write("response", "\u{feff}start.o\r\n\r\n@inner\r\n'a folder/sqr.o' libc.a");
    scratch.write("inner", "m.o\n");
    scratch.write(
        "script",
        "\u{feff}/* text */\r\nOUTPUT_FORMAT(elf64-x86-64)\r\n\r\n\
        INPUT(m.o, \"a folder/sqr.o\")\r\nGROUP(AS_NEEDED(-lc))",
    );
    scratch.write("root/lib/libscript.a", "GROUP ( /lib/libsqr.a )\n");
    for inputs in [
        "@response",
        "start.o script -L.",
        "start.o m.o $'caf\\xe9.o' empty.a -l:libc.a --library-path .",
        "start.o m.o 'a folder/thin.a' libc.a",
        "start.o m.o unindexed.a libc.a",
        "start.o m.o <(cat sqr.o) libc.a",
        "--sysroot=root -L=/lib start.o m.o --library=sqr libc.a",
        "--sysroot root start.o m.o -l script libc.a",
    ] {
        scratch.run_quietly(&format!("mini64-ld -oactual {inputs}; cmp expected actual"));
    }
    scratch.run(&format!("mini64-ld {SQUARE} -o /dev/stdout | cmp expected"));
}

#[test]
fn archives_give_members_as_gnu_ld_does() {
    let scratch = Scratch::new();
    let says = |name: &str| {
        format!("int puts(const char *); __attribute__((constructor)) static void say(void) {{ puts(\"{name}\"); }}")
    };
    scratch.compile(
        "main.c",
        "int ping(void), value __attribute__((common)), weak(void) __attribute__((weak));
        int main(void) { return ping() + (weak ? weak() : 0); }",
    );
    for (name, code) in [
        ("ping", "int pong(void); int ping(void) { return pong(); }"),
        ("pong", "int last(void); int pong(void) { return last(); }"),
        ("last", "int last(void) { return 0; }"),
        ("weak", "int weak(void) { return 0; }"),
        ("common", "int value __attribute__((common));"),
        ("value", "int value = 1;"),
    ] {
        scratch.compile(&format!("{name}.c"), &(says(name) + code));
    }
    scratch.run("ar rc one.a last.o weak.o common.o value.o ping.o; ar rc two.a pong.o");
    for linker in ["ld", "mini64-ld"] {
        let link = |inputs| format!("{linker} start.o main.o {inputs} libc.a; ./a.out | xargs");
        scratch.says(1, &link("one.a two.a"), &["undefined reference to `last'"]);
        for (inputs, taken) in [
            ("one.a two.a one.a", "value ping pong last\n"),
            ("--start-group two.a one.a --end-group", "value ping pong last\n"),
            ("-u weak '-(' one.a two.a '-)'", "weak value ping pong last\n"),
            ("--push-state --whole-archive one.a --pop-state two.a", "last weak common value ping pong\n"),
        ] {
            assert_eq!(scratch.run(&link(inputs)), taken, "{linker} {inputs}");
        }
    }
}

#[test]
fn options_change_which_code_runs() {
    let scratch = Scratch::new();
    scratch.compile("wrap.c", "double __real_sqr(double); double __wrap_sqr(double x) { return -__real_sqr(x); }");
    assert_contains(&scratch.run(&format!("mini64-ld --wrap=sqr wrap.o {SQUARE}; ./a.out")), &["is -2.25"]);
    scratch.compile("other.c", "double sqr(double x) { return x; }");
    assert_contains(&scratch.run(&format!("mini64-ld -z muldefs other.o {SQUARE}; ./a.out")), &["is 1.5"]);
    scratch.compile("leave.s", ".globl leave\nleave: mov $60, %eax; mov $7, %edi; syscall\n");
    scratch.expect(7, &format!("mini64-ld --gc-sections -e leave leave.o {SQUARE}; ./a.out"));
    scratch.expect(7, "mini64-ld -Ttext-segment=0x10000000 --entry 0x10001000 leave.o; ./a.out");
}

#[test]
fn a_position_independent_executable_stays_where_it_is_put() {
    let scratch = Scratch::with_glibc();
    scratch.write("main.c", "int main(void); int (*self)(void) = main; int main(void) { return (long)self >> 24; }");
    for kind in ["-pie", "-static-pie", "-shared"] {
        scratch.both(&format!(
            "gcc $B -fPIC {kind} main.c -Wl,-Ttext-segment=0x7000000; readelf -h a.out | grep Type:
            [ {kind} = -shared ] || ./a.out || echo $?"
        ));
    }
}

#[test]
fn options_change_what_the_file_holds() {
    let scratch = Scratch::new();
    let describe = |options: &str| {
        assert_eq!(scratch.run(&format!("mini64-ld {options} {SQUARE}; ./a.out")), SQUARE_OUTPUT);
        scratch.inspect("a.out");
        scratch.run("readelf -a -W a.out")
    };
    let plain = describe("");
    for (option, phrase, by_default) in [
        ("-S", ".debug_info", true),
        ("-s", ".symtab", true),
        ("-x", "start_main", true),
        ("--eh-frame-hdr", "GNU_EH_FRAME", false),
        ("--build-id", "NT_GNU_BUILD_ID", false),
        ("--build-id=0xc0ffee0123456789ab", "Build ID: c0ffee0123456789ab", false),
        ("-z execstack", "RWE", false),
        ("-z stack-size=0x123000", "0x123000 RW", false),
        ("-z max-page-size=0x10000", "R E 0x10000", false),
    ] {
        assert_eq!((plain.contains(phrase), describe(option).contains(phrase)), (by_default, !by_default), "{option}");
    }
    let id = |options| describe(options).lines().find(|line| line.contains("Build ID")).unwrap().to_owned();
    assert_ne!(id("--build-id"), id("--build-id -S"));
}

#[test]
fn common_symbols_can_be_sorted_by_alignment() {
    let scratch = Scratch::new();
    scratch.compile("commons.s", ".comm narrow, 1, 1\n.comm wide, 64, 64\n");
    let order = |option| scratch.run(&format!("mini64-ld {option} commons.o; nm -nj a.out | grep -v _start | xargs"));
    assert_eq!([order(""), order("--sort-common")], ["narrow wide\n", "wide narrow\n"]);
}

#[test]
fn relocated_data_becomes_read_only() {
    let scratch = Scratch::new();
    scratch.write("write.c", "int x, *const p = &x; int main(void) { *(int *volatile *)&p = 0; }");
    for kind in ["-static", "-static-pie"] {
        scratch.expect(139, &format!("gcc -fPIE -B ours {kind} write.c; ./a.out"));
        scratch.expect(0, &format!("gcc -fPIE -B ours {kind} -z norelro write.c; ./a.out"));
    }
}

#[test]
fn an_object_may_have_more_sections_than_sixteen_bits_count() {
    let scratch = Scratch::new();
    let link = |n| format!(".section .text.f{n},\"ax\"\n.globl f{n}\nf{n}: inc %eax; jmp f{}\n", n + 1);
    let chain: String = (0..66_000).map(link).collect();
    scratch.compile("many.s", &(chain + "f66000: ret\n.text\n.globl main\nmain: xor %eax, %eax; jmp f0\n"));
    scratch.expect(66_000 % 256, "mini64-ld --gc-sections start.o many.o libc.a; ./a.out");
    // `-r` keeps them apart, and so does an executable if they are of no known family.
    scratch.expect(66_000 % 256, "mini64-ld -r many.o -o again.o; mini64-ld start.o again.o libc.a; ./a.out");
    scratch.run("sed s/.text.f/code/ many.s | as -o apart.o");
    scratch.expect(66_000 % 256, "mini64-ld start.o apart.o libc.a; ./a.out");
    for file in ["again.o", "a.out"] {
        let bytes = scratch.read(file);
        let file = object::File::parse(&*bytes).unwrap();
        let section = file.section_by_index(file.symbol_by_name("f65999").unwrap().section_index().unwrap()).unwrap();
        assert!(section.name().unwrap().ends_with("65999"));
    }
}
