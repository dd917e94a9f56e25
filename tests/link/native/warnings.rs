//! The linker warns when GNU ld does, so that `--fatal-warnings` fails the same links.

use super::{Scratch, assert_contains};

const START: &str = ".globl _start; _start: ret";

/// Links with both linkers. With a `phrase`, each must warn and fail under `--fatal-warnings`; without, be silent.
#[track_caller]
fn check(scratch: &Scratch, arguments: &str, phrase: Option<&str>) {
    let Some(phrase) = phrase else {
        scratch.run_quietly(&format!("for LD in ld mini64-ld; do $LD --fatal-warnings {arguments}; done"));
        return;
    };
    scratch.says(0, &format!("mini64-ld {arguments}"), &["warning: ", phrase]);
    scratch.both_refuse(&format!("$LD --fatal-warnings {arguments}"), &[phrase, "--fatal-warnings"]);
    scratch.run_quietly(&format!("mini64-ld --fatal-warnings -w {arguments}"));
}

#[test]
fn executable_stacks_and_writable_code() {
    let scratch = Scratch::new();
    scratch.assemble("start", START);
    scratch.assemble("data", ".data; .long 1");
    scratch.assemble("patched", ".text; .quad _start");
    scratch.assemble("mixed", ".section mixed, \"awx\"; ret");
    scratch.run("as --execstack data.s -o asks.o; as data.s -o silent.o; as start.s -o silent_start.o");
    for (arguments, phrase) in [
        ("start.o data.o --warn-execstack", None),
        ("start.o asks.o", Some("asks.o: requires executable stack")),
        ("-r asks.o", Some("asks.o: requires executable stack")),
        ("start.o asks.o --no-warn-execstack", None),
        ("start.o asks.o -z noexecstack", None),
        ("start.o asks.o -z execstack", None),
        ("start.o -z execstack --warn-execstack", Some("-z execstack")),
        ("start.o silent.o", Some("silent.o: missing .note.GNU-stack")),
        ("start.o silent.o --no-warn-execstack", None),
        ("start.o silent.o -z noexecstack", None),
        ("silent_start.o silent.o", None),
        ("start.o data.o -N", Some("a.out has a LOAD segment with RWX permissions")),
        ("start.o mixed.o", Some("RWX permissions")),
        ("start.o mixed.o --no-warn-rwx-segments", None),
        ("start.o data.o -N --oformat binary", None),
        ("-pie start.o patched.o", Some("read-only section")),
        ("-shared patched.o -z notext", None),
        ("-shared patched.o -z notext --warn-textrel", Some("read-only section")),
        ("data.o", Some("cannot find entry symbol _start")),
        ("-shared data.o -e absent", Some("not setting start address")),
    ] {
        check(&scratch, arguments, phrase);
    }
}

#[test]
fn inputs_bring_warnings_of_their_own() {
    let scratch = Scratch::new();
    scratch.assemble("start", START);
    scratch.assemble("whole", ".section .gnu.warning; .string \"this object is old\"");
    scratch
        .assemble("old", ".globl old; .type old, @function; old: ret; .section .gnu.warning.old; .ascii \"use new\"");
    scratch.assemble("user", ".section .text.user, \"ax\"; call old");
    scratch.assemble("label", ".data; .globl label; label: .long 1");
    scratch.assemble("reader", "mov label(%rip), %eax");
    scratch.run(
        "mini64-ld -shared old.o -o old.so; ld -shared user.o -o user.so; ld -shared label.o -o label.so
        mkdir far; ld -shared label.o -soname far.so -o far/far.so; ld -shared label.o far/far.so -o near.so
        mkdir -p root/etc/more; cp -r far root; echo 'include more/*.conf # comment' >root/etc/ld.so.conf
        echo /far >root/etc/more/far.conf",
    );
    for (arguments, phrase) in [
        ("start.o whole.o", Some("whole.o: this object is old")),
        ("start.o old.o", None),
        ("start.o user.o old.o", Some("use new")),
        ("start.o old.o user.o --gc-sections", Some("user.o: use new")),
        ("start.o user.o old.so", Some("use new")),
        ("start.o user.so old.o", Some("user.so: use new")),
        ("-r user.o old.o", Some("use new")),
        ("start.o reader.o label.so", Some("type and size of dynamic symbol `label' are not defined")),
        ("start.o near.so", Some("far.so, needed by near.so, not found")),
        ("start.o near.so -rpath-link far", None),
        ("start.o near.so --sysroot=root", None),
        ("-shared near.so", None),
    ] {
        check(&scratch, arguments, phrase);
    }
}

#[test]
fn a_common_symbol_meets_every_other_kind_of_definition() {
    let scratch = Scratch::new();
    let defined = |section, binding, kind, size| {
        format!("{section}; {binding} x; .type x, @{kind}; .size x, {size}; .balign {size}; x: .zero {size}")
    };
    let mut inputs = Vec::new();
    for (name, source) in [
        ("common4", ".comm x, 4, 4".into()),
        ("common8", ".comm x, 8, 8".into()),
        ("data4", defined(".data", ".globl", "object", 4)),
        ("data8", defined(".data", ".globl", "object", 8)),
        ("zeros", defined(".bss", ".globl", "object", 32)),
        ("weak", defined(".data", ".weak", "object", 8)),
        ("function", defined(".text", ".globl", "function", 4)),
    ] {
        scratch.assemble(name, &source);
        scratch.run(&format!("ld -shared {name}.o -o {name}.so"));
        inputs.extend([format!("{name}.o"), format!("{name}.so")]);
    }
    // The kinds of warning, and then the size and kind of the variable.
    let outcome = "outcome() {
        $LD -e 0 $@ 2>&1 | grep -o -E '(size|type|alignment .*) of symbol|overrid[a-z]*|multiple common' || true
        nm -S a.out | awk '$NF == \"x\" { print $1 == \"U\" ? $1 : $2 $3 }'
    }";
    let mut seen = String::new();
    for other in &inputs {
        seen += &scratch.both(&format!(
            "{outcome}; for common in common4.o common8.o; do for option in '' --warn-common --as-needed; do
                echo $common $option; outcome $option $common {other}; outcome $option {other} $common
            done; done"
        ));
    }
    assert_contains(
        &seen,
        &["size of symbol", "type of symbol", "alignment 4", "overriding", "overridden", "multiple"],
    );
    check(&scratch, "-e 0 --warn-common common4.o common8.o", Some("common of `x' overriding smaller common"));
}
