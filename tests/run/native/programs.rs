//! Debian's own programs, which must do what they do natively.

use std::fs;
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use super::concurrency::hold_dialogue;
use super::{build, guest_source};
use crate::support::{Outcome, finish, mini64, run};

fn script(name: &str) -> String {
    format!("{}/tests/run/native/scripts/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn natively(folder: &Path, words: &[&str]) -> Outcome {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).current_dir(folder).env_clear().envs([("PATH", "/usr/bin:/bin"), ("TZ", "UTC")]);
    finish(&mut command, &[])
}

fn matches_native_in(folder: &Path, status: i32, words: &[&str]) {
    let expected = natively(folder, words);
    assert!(expected.status == status && !expected.stdout.is_empty(), "{words:?}: {expected:#?}");
    assert_eq!(run(folder, words), expected, "{words:?}");
}

fn matches_native(status: i32, words: &[&str]) {
    matches_native_in(TempDir::new().unwrap().path(), status, words);
}

#[test]
fn shells_run_pipelines_and_jobs() {
    let jobs = script("jobs.sh");
    for words in [&["bash", &jobs][..], &["dash", &jobs], &["busybox", "sh", &jobs], &[&jobs]] {
        matches_native(7, words);
    }
    let script = "coproc cat; echo hi >&${COPROC[1]}; head -1 <&${COPROC[0]}; diff <(seq 3) <(seq 4) | cat";
    matches_native(0, &["bash", "-c", script]);
}

#[test]
fn coreutils_and_busybox() {
    matches_native(0, &["dash", &script("utilities.sh")]);
    matches_native(0, &["busybox", "sh", &script("utilities.sh")]);
}

#[test]
fn the_overlay_acts_like_the_real_files_and_leaves_them_alone() {
    let folder = TempDir::new().unwrap();
    fs::create_dir(folder.path().join("old")).unwrap();
    fs::write(folder.path().join("old/file"), "one\n").unwrap();
    let line = "ln old/file link; mv old new; echo two >>link; cat new/file; ls . new; rm -r new link; . \"$0\"";
    let words = ["dash", "-c", line, &script("utilities.sh")];
    let explored = run(&folder, &[&["--explore", "2"], &words[..]].concat());
    assert_eq!(fs::read(folder.path().join("old/file")).unwrap(), b"one\n");
    assert_eq!(explored.succeeded(), natively(folder.path(), &words).succeeded());
}

#[test]
fn perl() {
    matches_native(0, &["perl", &script("processes.pl")]);
}

#[test]
fn python() {
    matches_native(0, &["python3", &script("concurrency.py")]);
}

#[test]
fn sqlite() {
    matches_native(0, &["sh", &script("database.sh")]);
}

#[test]
fn xz_with_two_threads() {
    matches_native(0, &["sh", "-c", "seq 99999 | xz -T2 -1 --block-size=100k | tee xz | cksum; xz -dT2 <xz | cksum"]);
}

#[test]
fn go_and_rust() {
    let folder = TempDir::new().unwrap();
    for (compiler, source) in [(&["go", "build"][..], "goroutines.go"), (&["rustc", "--edition=2024"], "workers.rs")] {
        let mut command = Command::new(compiler[0]);
        command.args(&compiler[1..]).arg("-o").arg(folder.path().join("guest")).arg(guest_source(source));
        finish(command.env("GOCACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("go")), &[]).succeeded();
        matches_native_in(folder.path(), 0, &["./guest"]);
        if source.ends_with(".go") {
            hold_dialogue(&folder, &["./guest", "answer"]);
        }
    }
}

#[test]
fn make_drives_gcc_and_rebuilds_only_what_was_edited() {
    let folders = [(); 2].map(|()| TempDir::new().unwrap());
    let write = |name, text| folders.iter().for_each(|folder| fs::write(folder.path().join(name), text).unwrap());
    let in_both = |script| {
        let expected = natively(folders[0].path(), &["sh", "-c", script]).succeeded();
        assert_eq!(run(&folders[1], &["sh", "-c", script]).succeeded(), expected);
        // A file's time on the host is coarse.
        std::thread::sleep(Duration::from_millis(50));
        expected
    };
    write("Makefile", "main: main.o answer.o\n");
    write("main.c", "#include <stdio.h>\nint answer(void);\nint main(void) { printf(\"%d\\n\", answer()); }\n");
    write("answer.c", "int answer(void) { return 1; }\n");
    let output = in_both("make -j2 && ./main && sleep 0.1 && sed -i s/1/2/ answer.c && make && ./main && cksum main");
    assert_eq!((output.matches("main.c").count(), output.matches("answer.c").count()), (1, 2));
    assert!(in_both("make").contains("up to date"));
    write("answer.c", "int answer(void) { return 3; }\n");
    let output = in_both("make && ./main");
    assert!(output.ends_with("\n3\n") && !output.contains("main.c"), "{output}");
}

#[test]
fn libraries_load_late_and_a_missing_one_is_named() {
    for compiler in ["musl-gcc", "gcc"] {
        let folder = build("plugins.c", &format!("{compiler} -Wl,-rpath,$ORIGIN"));
        for number in 1..=2 {
            let library = build("plugins.c", &format!("{compiler} -shared -fPIC -DANSWER={number}"));
            fs::copy(library.path().join("guest"), folder.path().join(format!("lib{number}.so"))).unwrap();
        }
        // Each process maps other code at the same address.
        let script = "./guest lib1.so lib2.so; ./guest lib2.so lib1.so; cp lib1.so libx.so; ./guest libx.so; \
                      cat lib2.so >libx.so; ./guest libx.so";
        matches_native_in(folder.path(), 0, &["sh", "-c", script]);
        run(&folder, &["./guest", "lib3.so"]).failed(1, "did not find lib3.so; install the package");
    }
}

#[test]
fn live_runs_have_the_real_surroundings() {
    let folder = TempDir::new().unwrap();
    let words = ["sh", "-c", "pwd; id -u; echo $MINE; ls /var; cksum /etc/passwd; expr $(date +%s) - $NOW '<' 600"];
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs().to_string();
    let mut native = Command::new(words[0]);
    native.args(&words[1..]).current_dir(&folder);
    let [expected, found] = [&mut native, mini64(&folder, &["--live"]).args(words)]
        .map(|command| finish(command.envs([("MINE", "set"), ("NOW", &now), ("LC_ALL", "C")]), &[]).succeeded());
    assert_eq!(found, expected);
}

/// Types each line of `dialogue` at a terminal that runs `line`, after the text that goes before it has appeared.
fn converse(line: &str, dialogue: &[(&str, &str)]) {
    let mut command = Command::new("script");
    command.args(["-qec", &format!("exec {line}"), "/dev/null"]).env("SHELL", "/bin/sh").current_dir("/usr");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut keys, screen) = (child.stdin.take().unwrap(), std::io::BufReader::new(child.stdout.take().unwrap()));
    let (sender, shown) = std::sync::mpsc::channel();
    std::thread::spawn(move || screen.bytes().try_for_each(|byte| sender.send(byte.unwrap())));
    for (awaited, typed) in dialogue {
        let mut text = String::new();
        while !text.ends_with(awaited) {
            let Ok(byte) = shown.recv_timeout(Duration::from_secs(60)) else {
                child.kill().and(child.wait()).unwrap();
                panic!("{awaited:?} did not come after {text:?}");
            };
            text.push(byte.into());
        }
        keys.write_all(typed.as_bytes()).unwrap();
    }
    assert!(child.wait().unwrap().success());
}

#[test]
fn keys_reach_the_foreground_job() {
    let (mini64, shell) = (env!("CARGO_BIN_EXE_mini64"), "env PS1=ready: HISTFILE= bash --norc");
    let job = "sh -c 'echo $((6 * 7)); read line; echo $line$line; exec sleep 600'\n";
    // A shell in the guest controls the job; or the user's own shell does, and mini64 is the job.
    for (line, job) in
        [(format!("'{mini64}' run {shell}"), job.into()), (shell.into(), format!("'{mini64}' run {job}"))]
    {
        let dialogue = [
            ("ready:", job.as_str()),
            ("42\r\n", "\x1a"),
            ("Stopped", ""),
            ("ready:", "fg\n"),
            ("600'\r\n", "ab\n"),
            ("abab", "\x03"),
            ("ready:", "echo status $?\n"),
            ("status 130", "exit\n"),
        ];
        converse(&line, &dialogue);
    }
}

#[test]
fn the_compiler_is_for_x86_64_whatever_the_host_s_is_for() {
    let (folder, tools) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let source = "#include <stdio.h>\n#include <math.h>\nint main(int n) { printf(\"%g\\n\", sqrt(n + 3)); }\n";
    fs::write(folder.path().join("root.c"), source.replace("int n)", "int n, char **v)")).unwrap();
    let compile = || {
        let mut command = Command::new(env!("CARGO_BIN_EXE_mini64"));
        command.args(["cc", "-O1", "-o", "root", "root.c", "-lm"]).current_dir(&folder).env("PATH", tools.path());
        finish(&mut command, &[])
    };
    let install = |tool, name| std::os::unix::fs::symlink(Path::new("/usr/bin").join(tool), tools.path().join(name));
    // This is what an ARM host has.
    install("aarch64-linux-gnu-gcc", "gcc").and(install("as", "as")).unwrap();
    compile().failed(127, "install gcc for x86-64 Linux");
    for (tool, has_glibc) in [("clang", false), ("x86_64-linux-gnu-gcc", true)] {
        install(tool, tool).unwrap();
        compile().succeeded();
        let elf = String::from_utf8_lossy(&fs::read(folder.path().join("root")).unwrap()).into_owned();
        assert_eq!((elf.contains("mini64"), elf.contains("GLIBC_TUNABLES")), (true, has_glibc), "{tool}");
        assert_eq!(run(&folder, &["--root", ".", "./root"]).succeeded(), "2\n");
    }
}
