//! Files as people save and name them, and the accidents that end a command.

use tempfile::TempDir;

use crate::shell;

/// A folder with a copy of the examples.
fn folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    shell(
        &folder,
        "mini64 examples && cp programs/square/*.o programs/frames/frames.o \"$REPOSITORY\"/linker/runtime/* .",
    )
    .succeeded();
    folder
}

#[test]
fn text_files_may_be_saved_in_any_usual_way() {
    let (folder, link) = (folder(), "mini64-ld start.o m.o sqr.o libc.a");
    let baseline = shell(&folder, "mini64 bench --json m.o sqr.o").succeeded();
    for (text, command) in [
        ("SECTIONS {\n. = 0x700000;\n.text : { *(.text*) }\n}\n", format!("{link} -T file && cksum a.out")),
        ("start.o\nm.o sqr.o\nlibc.a\n", "mini64-ld @file && cksum a.out".into()),
        ("sqr\nmain\n", format!("{link} --symbol-ordering-file=file && cksum a.out")),
        (
            "V1 {\nglobal: sqr;\n};\n",
            "mini64-ld -shared programs/shared-library/sqr.o --version-script=file && cksum a.out".into(),
        ),
        (&baseline, "mini64 bench --baseline file --limit loads=0 m.o sqr.o".into()),
        ("break func2\ncontinue\nbt\n", "mini64 debug --script file frames.o".into()),
        ("break func2\ncontinue\nbt\n", "mini64 debug frames.o < file".into()),
    ] {
        let forms = [
            text.into(),
            text.replace('\n', "\r\n"),
            format!("\u{feff}{text}"),
            format!("\n{}", text.replace('\n', "\n\n")),
            text.trim_end().into(),
            format!("\u{feff}\r\n{}", text.trim_end().replace('\n', " \r\n")),
        ];
        let [clean, others @ ..] = forms.map(|form| {
            std::fs::write(folder.path().join("file"), &form).unwrap();
            (shell(&folder, &command), form)
        });
        assert!(clean.0.status == 0 && !clean.0.stdout.is_empty(), "{command}: {clean:#?}");
        others.iter().for_each(|(outcome, form)| assert_eq!(*outcome, clean.0, "{command} with {form:?}"));
    }
}

#[test]
fn paths_may_have_spaces_accents_and_any_bytes() {
    let script = r#"set -e
        for name in 'two words' 'café' "$(printf 'caf\351')"; do
            mkdir "$name"; cp *.o libc.a "$name"; cd "$name"; mv m.o "$name.o"
            printf '"%s"\n' start.o "$name.o" sqr.o libc.a > "$name.list"
            mini64-ld "@$name.list" -o "$name" -Map "$name.map"
            mini64 run --stats-json "$name.json" "./$name"
            mini64 run "$name.o" sqr.o
            mini64 run --mount "../$name:/there:ro" cmp "/there/$name" "$name"
            mini64 bench --json --folded "$name.folded" "./$name" > "$name.baseline"
            mini64 bench --baseline "$name.baseline" --limit loads=0 "./$name" > /dev/null
            mini64 order -o "$name.order" "./$name"
            mini64 link "@$name.list" "--symbol-ordering-file=$name.order" -o "$name 2"
            mini64 compare --html "$name.html" "./$name" "./$name 2" > /dev/null
            mini64 trace --html "$name.page" "./$name"
            echo next > "$name.script"
            mini64 debug --script "$name.script" "./$name" | grep -c 'm\.c' > /dev/null
            mini64 stack --at sqr "./$name" | grep -c sqr > /dev/null
            for suffix in json folded order html page; do test -s "$name.$suffix"; done
            cd ..
        done"#;
    assert_eq!(shell(folder(), script).succeeded(), "The square of 1.500000 is 2.250000\n".repeat(6));
}

const REPORTS: [&str; 7] = ["map", "stack", "stack --json", "debug -e bt", "bench", "order", "compare frames.o"];

#[test]
fn a_full_disk_is_an_error_that_leaves_nothing_half_written() {
    let folder = folder();
    for command in REPORTS {
        shell(&folder, &format!("mini64 {command} frames.o > /dev/full")).failed(125, "No space left on device");
    }
    shell(&folder, "mini64-ld start.o frames.o libc.a -o /dev/full").failed(1, "No space left on device");
    // A limit on the size of files stands in for a disk that fills up on the way.
    shell(&folder, "mkdir out; echo old > out/page").succeeded();
    let limited = |line: &str| shell(&folder, &format!("trap '' XFSZ; ulimit -f 2; {line}"));
    limited("mini64 trace --html out/page frames.o").failed(125, "cannot write out/page");
    limited("mini64-ld start.o frames.o libc.a -o out/program").failed(1, "cannot be written");
    limited("mini64 examples out/programs").failed(125, "cannot unpack");
    assert_eq!(shell(&folder, "ls -A out; cat out/page").succeeded(), "page\nold\n");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = folder();
    for command in REPORTS.map(|command| format!("{command} frames.o")).into_iter().chain(["completions bash".into()]) {
        // Its only reader has gone before the command starts.
        let line = format!("rm -f pipe; mkfifo pipe; exec 3<>pipe 4>pipe 3<&-; mini64 {command} >&4");
        let outcome = shell(&folder, &line);
        assert!(outcome.status == 0 && !outcome.stderr.contains("pipe"), "{command}: {outcome:#?}");
    }
}

#[test]
fn ctrl_c_ends_a_command_and_leaves_nothing_half_written() {
    let folder = folder();
    for command in ["run", "bench --folded out/file", "order -o out/file", "run --explore 5"] {
        let line = format!(
            "mkdir -p out; TMPDIR=$PWD/out timeout --preserve-status -s INT 1 mini64 {command} dash -c 'while :; do :; done'"
        );
        let outcome = shell(&folder, &line);
        assert!(outcome.status == 130 && !outcome.stderr.contains("panic"), "{command}: {outcome:#?}");
        // `bench` reports on the part that ran.
        let expected = if command.starts_with("bench") { "file\n" } else { "" };
        assert_eq!(shell(&folder, "ls -A out; rm -r out").succeeded(), expected, "{command}");
    }
}
