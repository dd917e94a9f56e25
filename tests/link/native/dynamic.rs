//! Shared libraries and the executables that use them, against GNU ld and the host's dynamic linker.

use super::{Scratch, assert_contains};

/// Lists what a file asks of the dynamic linker and offers to it, without addresses.
const INTERFACE: &str = "interface() {
    readelf -d $1 | grep -o -E '\\((NEEDED|SONAME|RPATH|RUNPATH|FLAGS|FLAGS_1|TEXTREL)\\).*' | sort || true
    readelf -W --dyn-syms $1 | awk '$7 != \"ABS\" && NR > 4 { print $4, $5, $6, $7 == \"UND\", $8 }' | sort
}";

fn check_modules(builds: &[(&str, &str)]) {
    let scratch = Scratch::with_glibc();
    let expected = scratch.run("cat fixtures/modules/expected");
    for (library, program) in builds {
        scratch.run(&format!(
            "{library} -fPIC -w -c fixtures/modules/library.c; {program} -w -c fixtures/modules/program.c"
        ));
        let link_library = |flag| format!("{library} {flag} -shared library.o -o libmodule.so");
        let link_program = |flag| format!("{program} {flag} program.o -L. -lmodule -Wl,-rpath,'$ORIGIN'");
        // Each linker's output must also work with the other's.
        for (for_library, for_program) in [("", ""), ("", "-Bours"), ("-Bours", ""), ("-Bours", "-Bours")] {
            let script = format!("{}; {}; ./a.out", link_library(for_library), link_program(for_program));
            assert_eq!(scratch.run_quietly(&script), expected, "{script}");
        }
        ["a.out", "libmodule.so"].iter().for_each(|file| scratch.inspect(file));
        assert_eq!(scratch.run_quietly("strip a.out libmodule.so; LD_BIND_NOW=1 ./a.out"), expected);
    }
}

#[test]
fn modules_share_functions_variables_and_addresses() {
    check_modules(&[
        ("gcc -O2 -g", "gcc -O2 -g"),
        ("gcc -O0 -Wl,--hash-style=sysv", "gcc -O2 -fno-pie -no-pie -Wl,--hash-style=sysv"),
        ("gcc -O2 -fno-plt -Wl,-z,now,--gc-sections", "gcc -O2 -fPIC -fno-plt -Wl,-z,now,--gc-sections,--no-relax"),
        ("gcc -O2 -Wl,-z,pack-relative-relocs", "gcc -O2 -Wl,-z,pack-relative-relocs,-z,noseparate-code,-z,norelro"),
        ("clang -O0 -fsemantic-interposition", "clang -O2"),
    ]);
}

#[test]
fn modules_share_thread_local_variables_in_every_model() {
    check_modules(&[
        ("gcc -O2 -mtls-dialect=gnu2", "gcc -O2 -fPIC -mtls-dialect=gnu2"),
        ("gcc -O2 -ftls-model=initial-exec", "gcc -O2 -fPIC"),
        ("gcc -O2 -mcmodel=large", "gcc -O2 -fPIC -mcmodel=large"),
        ("gcc -O2 -mcmodel=medium", "gcc -O2 -mcmodel=large -fno-pie -no-pie"),
    ]);
}

#[test]
fn options_choose_what_is_exported_and_what_can_be_replaced() {
    // GNU ld lists these although nothing uses them.
    const ONLY_GNU: &str = "_edata|_end|__bss_start|__tls_get_addr|__environ";
    let scratch = Scratch::with_glibc();
    scratch.write("list", "{ replaceable; counter; };");
    scratch.run("gcc -O2 -fPIC -c fixtures/modules/*.c programs/square/sqr.c; ar rc libsqr.a sqr.o");
    for (library, program) in [
        ("", "-rdynamic"),
        ("-Wl,-Bsymbolic", "-Wl,--export-dynamic-symbol=ma*"),
        ("-Wl,-Bsymbolic-functions,-z,nodelete", "-Wl,--disable-new-dtags,-rpath,/first,-rpath,/first"),
        ("-Wl,--dynamic-list=list,-soname,libmodule.so", "-no-pie -Wl,-z,now,-z,origin"),
        ("-u sqr libsqr.a", "-Wl,--no-as-needed -lm"),
        ("-u sqr libsqr.a -Wl,--exclude-libs,ALL", "-lm"),
    ] {
        scratch.both(&format!(
            "{INTERFACE}; gcc $B -shared library.o {library} -o libmodule.so
            gcc $B program.o -L. -lmodule {program} -Wl,-rpath,'$ORIGIN'
            ./a.out; interface libmodule.so; interface a.out | grep -v -w -E '{ONLY_GNU}'"
        ));
    }
}

#[test]
fn symbols_have_versions() {
    let scratch = Scratch::with_glibc();
    scratch.run("gcc -O2 -fPIC -c fixtures/versions/*.c fixtures/versions/*.cc; cp fixtures/versions/library.map .");
    let link = "gcc $B -shared library.o names.o -Wl,--version-script=library.map -o libanswer.so";
    let described = scratch.both(&format!(
        "{INTERFACE}; {link}; gcc $B program.o -L. -lanswer; LD_LIBRARY_PATH=. ./a.out
        interface libanswer.so; interface a.out; readelf -V libanswer.so | grep -o -E '(Name|Parent 1): .*' | sort"
    ));
    assert_contains(&described, &["2 1 2 4\n", "answer@ONE", "answer@@TWO", "overloadedEi@@TWO", "Parent 1: ONE"]);
    assert!(!described.contains("unlisted") && !described.contains("overloadedEc"), "{described}");
    scratch.inspect("libanswer.so");

    // A program that needs a newer library than it finds does not start.
    scratch.write("old.map", "ONE { *; };");
    scratch.run("gcc -Bours -shared names.o -Wl,--version-script=old.map -o libanswer.so");
    scratch.says(1, "LD_LIBRARY_PATH=. ./a.out", &["version `TWO' not found"]);
    scratch.both_refuse("gcc $B -shared library.o", &["no version script defines"]);
    scratch.both_refuse("touch empty.map; $LD -shared names.o --version-script empty.map", &["empty.map: it is empty"]);
    scratch.write("absent.map", "{ global: absent; };");
    scratch.both_refuse("gcc $B -shared names.o -Wl,--version-script=absent.map,--no-undefined-version", &["`absent'"]);
    scratch.write("many.map", String::from_iter((0..=16_384).map(|number| format!("V{number} {{}};\n"))));
    scratch.says(1, "mini64-ld -shared names.o --version-script many.map", &["more than 16384 versions"]);
}

#[test]
fn a_library_is_needed_only_if_it_defines_something_undefined() {
    let scratch = Scratch::with_glibc();
    scratch.write("first.c", "int second(void); int first(void) { return second(); }");
    scratch.write("second.c", "int second(void) { return 0; }");
    scratch.write(
        "main.c",
        "int first(void), sqr(void) __attribute__((weak)); int main(void) { return first() + !!sqr; }",
    );
    scratch.run(
        "gcc -fPIC -c *.c programs/square/sqr.c; ar rc second.a second.o
        for name in first second sqr; do gcc -shared $name.o -o lib$name.so; done
        gcc -shared first.o -L. -lsecond -o libwhole.so",
    );
    for inputs in [
        "main.o -lfirst -lsecond -lsqr",
        "main.o -lwhole -lsecond",
        "main.o -lfirst second.a",
        "main.o ./libfirst.so -l:libsecond.so -lsecond",
        "-Wl,--start-group -lsecond -lfirst main.o -Wl,--end-group",
        "-Wl,--no-as-needed -lsecond -lfirst -lsqr main.o",
    ] {
        scratch.both(&format!(
            "export LD_LIBRARY_PATH=.; gcc $B -L. -Wl,--as-needed {inputs}
            readelf -d a.out | grep -o 'Shared library.*' | sort; ./a.out || echo weak is defined"
        ));
    }
    scratch.both_refuse(
        "gcc $B -L. -Wl,--as-needed -lwhole main.o",
        &["libwhole.so defines `first', but comes too early"],
    );
    scratch.both_refuse("gcc $B -L. main.o -lfirst", &["libfirst.so: undefined reference to `second'"]);
    scratch.both("gcc $B -L. main.o -lfirst -Wl,--allow-shlib-undefined");
    scratch.both_refuse("gcc $B -shared first.o -Wl,-z,defs", &["undefined reference to `second'"]);
}

#[test]
fn a_library_that_is_needed_only_indirectly_can_use_the_executable() {
    let scratch = Scratch::with_glibc();
    scratch.write("inner.c", "int hook(void); int inner(void) { return hook(); }");
    scratch.write("outer.c", "int inner(void); int outer(void) { return inner(); }");
    scratch.write("main.c", "int outer(void); int hook(void) { return 7; } int main(void) { return outer(); }");
    scratch.run(
        "mkdir lib; gcc -shared -fPIC inner.c -o lib/libinner.so
        gcc -shared -fPIC outer.c -Llib -linner -o libouter.so",
    );
    let run = "gcc $B main.c -L. -louter -Wl,-rpath-link,lib,--gc-sections; LD_LIBRARY_PATH=.:lib ./a.out || echo $?";
    assert_eq!(scratch.both(run), "7\n");
    scratch.write("direct.c", "int outer(void), inner(void), hook; int main(void) { return outer() + inner(); }");
    scratch
        .both_refuse("gcc $B direct.c -L. -louter -Wl,-rpath-link,lib", &["lib/libinner.so defines `inner'", "add it"]);
}

#[test]
fn an_executable_cannot_keep_to_itself_what_a_library_needs() {
    let scratch = Scratch::with_glibc();
    scratch.write("user.c", "int hook(void) WEAK; int use(void) { return hook ? hook() : 0; }");
    scratch.write("hook.c", "int hook(void) { return 0; }");
    scratch.write("main.c", "int use(void); int main(void) { return use(); }");
    scratch.write("map", "{ local: *; };");
    scratch.run(
        "gcc -shared -fPIC -DWEAK= user.c -o user.so; gcc -shared -fPIC '-DWEAK=__attribute__((weak))' user.c -o weak.so
        gcc -shared hook.c -o hook.so; gcc -shared -fPIC -Dmain=outer main.c ./user.so -o outer.so
        gcc -c hook.c; ar rc hook.a hook.o",
    );
    for (private, kind) in [
        ("-fvisibility=hidden hook.c", "hidden"),
        ("-fvisibility=internal hook.c", "internal"),
        ("hook.c -Wl,--version-script=map", "local"),
        ("-u hook hook.a -Wl,--exclude-libs,ALL", "local"),
    ] {
        let link = |rest| format!("gcc $B main.c {private} -Wl,--no-as-needed {rest}");
        for rest in ["./user.so", "./user.so -Wl,--allow-shlib-undefined", "-Duse=outer ./outer.so"] {
            scratch.both_refuse(&link(rest), &[&format!("{kind} symbol `hook' is referenced by"), "user.so"]);
        }
        for rest in ["./weak.so; ./a.out", "./user.so ./hook.so; ./a.out", "./user.so -shared"] {
            scratch.both(&link(rest));
        }
    }
}

#[test]
fn programs_get_the_version_that_gnu_ld_gives_them() {
    let scratch = Scratch::with_glibc();
    scratch.write("main.c", "int get(void); int main(void) { return get(); }");
    for (directives, script) in [
        (".symver old, get@; .symver new, get@@V2", "V2 { get; };"),
        (".symver new, get@@", "V1 { local: *; };"),
        (".symver old, get@V1, remove; .symver new, get@@@V2", "V1 { local: n*; }; V2 {} V1;"),
        (".globl get; get = new", "V1 { global: g*; local: *; }; V2 { ge*; } V1;"),
    ] {
        let functions = "int old(void) { return 1; } int new(void) { return 2; }";
        scratch.write("get.c", format!("{functions} __asm__(\"{directives}\");"));
        scratch.write("map", script);
        let described = scratch.both(
            "gcc $B -shared -fPIC get.c -Wl,--version-script=map -o get.so; nm -Dj get.so | grep get | sort
            for flag in '' $B -Bours; do gcc $flag main.c ./get.so; ./a.out || echo $?; done | uniq",
        );
        assert!(described.ends_with("\n2\n"), "{described}");
    }
}

#[test]
fn a_script_names_cpp_symbols_as_gnu_tools_print_them() {
    let scratch = Scratch::with_glibc();
    scratch.write(
        "names.cc",
        "#include <array>\n#include <istream>\n#include <vector>
        struct Shape { virtual ~Shape(); void scale(long); }; Shape::~Shape() {} void Shape::scale(long) {}
        void read(std::istream &, std::vector<std::iostream> *, std::array<int, 3>) {}
        template <long N, unsigned U> int number() { return N; } template int number<-2, 4>();",
    );
    let exported = scratch.both(
        r#"g++ -fPIC -c names.cc; nm -gjC --defined-only names.o | sort -u | sed 's/.*/"&";/' >list
        echo "{ global: extern \"C++\" { $(cat list) }; local: *; };" >map
        $LD -shared names.o --version-script map --no-undefined-version; nm -DjC --defined-only a.out"#,
    );
    assert_contains(&exported, &["vtable for Shape", "std::istream&", "3ul", "<-2l, 4u>"]);
}

#[test]
fn binding_is_lazy_unless_it_is_now() {
    let scratch = Scratch::with_glibc();
    scratch.write("main.c", "void gone(void); int main(int count) { if (count > 1) gone(); }");
    scratch.write("gone.c", "void gone(void) {}");
    for (keyword, status) in [("lazy", "0\n"), ("now", "127\n")] {
        let script = format!(
            "gcc -shared gone.c -o libgone.so; gcc $B main.c ./libgone.so -z {keyword}
            gcc -shared gone.c -Dgone=other -o libgone.so; ./a.out && echo 0 || echo $?"
        );
        assert_eq!(scratch.both(&script), status);
    }
}

#[test]
fn constants_stay_read_only_when_they_are_copied() {
    let scratch = Scratch::with_glibc();
    scratch.write("main.c", "extern const int constant; int main(void) { *(volatile int *)&constant = 2; }");
    scratch.run("echo 'const int constant = 1;' | gcc -shared -xc - -o libconstant.so");
    assert_eq!(scratch.both("gcc $B main.c ./libconstant.so; ./a.out || echo $?"), "139\n");
    scratch.says(1, "gcc -Bours main.c ./libconstant.so -z nocopyreloc", &["-z nocopyreloc", "compile with -fPIC"]);
}

#[test]
fn code_that_is_not_position_independent_is_patched_or_refused() {
    let scratch = Scratch::with_glibc();
    scratch.compile("far.s", ".globl main\nmain: movabs $x, %rax; mov (%rax), %eax; ret\n.data\nx: .long 3\n");
    assert_eq!(scratch.both("gcc $B far.o; ./a.out || echo $?"), "3\n");
    scratch.says(0, "gcc -Bours far.o", &["warning: far.o", "read-only section is patched"]);
    scratch.both_refuse("gcc $B far.o -z text", &["R_X86_64_64"]);
    scratch.both_refuse(
        "gcc $B -shared programs/square/m.o",
        &["cannot be used in a shared library", "compile with -fPIC"],
    );
}

#[test]
fn exceptions_and_inline_variables_cross_modules() {
    let scratch = Scratch::with_glibc();
    let script = "g++ $B -std=c++17 -O1 -fPIC -shared fixtures/exceptions/b.cc -o libb.so
        g++ $B -std=c++17 -O1 fixtures/exceptions/a.cc ./libb.so; ./a.out";
    assert_eq!(scratch.both(script), scratch.run("cat fixtures/exceptions/expected"));
}

#[test]
fn rustc_links_libraries_and_loads_its_own_macros() {
    let scratch = Scratch::with_glibc();
    scratch
        .write("macros.rs", "#[proc_macro] pub fn same(x: proc_macro::TokenStream) -> proc_macro::TokenStream { x }");
    scratch.write("sqr.rs", "#[no_mangle] pub extern \"C\" fn sqr(x: f64) -> f64 { macros::same!(x * x) }");
    let script = "rustc='rustc --edition 2021 -Clinker-features=-lld -Clink-arg=-Bours'
        $rustc --crate-type proc-macro --extern proc_macro macros.rs
        $rustc --crate-type cdylib --extern macros=libmacros.so sqr.rs
        gcc -Bours programs/square/m.c ./libsqr.so; ./a.out; nm -D --defined-only -j libsqr.so";
    assert_eq!(scratch.run_quietly(script), format!("{}sqr\n", super::SQUARE_OUTPUT));
    ["libmacros.so", "libsqr.so"].iter().for_each(|file| scratch.inspect(file));
}

#[test]
fn python_loads_the_systems_extensions_into_what_it_links() {
    let scratch = Scratch::with_glibc();
    let library = "/usr/lib/python3.11/config-3.11-x86_64-linux-gnu/libpython3.11";
    let rest = "-Wl,--no-whole-archive -lexpat -lz -lm";
    let run = "./a.out -I -S -B -c 'import decimal, ctypes; \
        print(decimal.Decimal(1) / 8, ctypes.pythonapi.Py_IsInitialized())'";
    scratch.run("gcc -c -I/usr/include/python3.11 workloads/python.c");
    for link in [
        format!("gcc $B -no-pie -rdynamic python.o -Wl,--whole-archive {library}.a {rest}"),
        format!("gcc $B -shared -Wl,--whole-archive {library}-pic.a {rest} -o libp.so; gcc $B python.o ./libp.so"),
    ] {
        assert_eq!(scratch.both(&format!("{link}; {run}")), "0.125 1\n");
    }
}

#[test]
fn damaged_libraries_never_cause_a_panic() {
    let scratch = Scratch::with_glibc();
    scratch.run(
        "gcc -O2 -fPIC -c fixtures/modules/library.c
        gcc -O2 -fPIC -c fixtures/versions/library.c -o versions.o; echo 'ONE { *; }; TWO {} ONE;' >map
        mini64-ld -shared -z noseparate-code --defsym printf=function --defsym puts=function \
            -z norelro -s library.o versions.o --version-script map -o library.so
        echo 'extern int counter; extern __thread int per_thread, from_program; int function(void), answer(void);
            __thread int from_program; int callback(void) { return 0; } void __tls_get_addr(void) {}
            int _start(void) { return function() + answer() + counter + per_thread; }' | gcc -O2 -c -xc - -o user.o",
    );
    crate::memory::survives_damage(&[scratch.read("user.o"), scratch.read("library.so")], &[]);
}
