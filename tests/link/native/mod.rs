//! Tests that drive the `mini64-ld` command and run what it makes. A missing tool fails the tests that need it.

mod build_systems;
mod command_line;
mod cures;
mod dynamic;
mod errors;
mod explanations;
mod fixtures;
mod lectures;
mod properties;
mod relocatable;
mod scripts;
mod shaping;
mod tools;
mod unwinding;
mod versions;
mod warnings;
mod workloads;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;

/// A temporary folder in which to run shell commands.
///
/// It has links to parts of the repository and to the tiny C library, and `ours/ld` for a compiler's `-B ours`.
/// `mini64-ld` is on the path.
struct Scratch(TempDir);

impl Scratch {
    fn new() -> Self {
        let scratch = Self(TempDir::new().unwrap());
        let repository = Path::new(env!("CARGO_MANIFEST_DIR"));
        for part in
            ["programs", "benches/workloads", "tests/link/fixtures", "linker/runtime/start.o", "linker/runtime/libc.a"]
        {
            symlink(repository.join(part), scratch.0.path().join(Path::new(part).file_name().unwrap())).unwrap();
        }
        for name in ["ours/ld", "bin/mini64-ld"] {
            fs::create_dir(scratch.path(name).parent().unwrap()).unwrap();
            symlink(env!("CARGO_BIN_EXE_mini64-ld"), scratch.path(name)).unwrap();
        }
        scratch
    }

    /// A folder without the tiny C library, which `-L.` would find instead of the system's.
    fn with_glibc() -> Self {
        let scratch = Self::new();
        fs::remove_file(scratch.path("libc.a")).unwrap();
        scratch
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// Compiles `source` into an object with the same stem as `name`.
    fn compile(&self, name: &str, source: &str) {
        self.write(name, source);
        self.run(&format!("gcc -c -fno-pie {name}"));
    }

    /// Assembles `source` into `NAME.o`, which needs no executable stack.
    fn assemble(&self, name: &str, source: &str) {
        self.write(&format!("{name}.s"), format!("{source}\n"));
        self.run(&format!("as --noexecstack {name}.s -o {name}.o"));
    }

    fn command(&self, script: &str) -> Command {
        let mut command = Command::new("bash");
        let script = format!("ulimit -c 0; PATH=$PWD/bin:$PATH; {script}");
        command.args(["-euo", "pipefail", "-c", &script]).current_dir(self.0.path()).env("LC_ALL", "C");
        command
    }

    /// Runs a script that must end with `status`. Returns its stdout and stderr.
    #[track_caller]
    fn expect(&self, status: i32, script: &str) -> (String, String) {
        // The `exit` keeps the shell alive to turn a signal into a status.
        let Output { status: actual, stdout, stderr } = self.command(&format!("{script}\nexit")).output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        assert_eq!(actual.code(), Some(status), "{script}\n{stdout}\n{stderr}");
        (stdout, stderr)
    }

    #[track_caller]
    fn run(&self, script: &str) -> String {
        self.expect(0, script).0
    }

    /// Runs a script that must succeed without a word on stderr.
    #[track_caller]
    fn run_quietly(&self, script: &str) -> String {
        let (stdout, stderr) = self.expect(0, script);
        assert_eq!(stderr, "", "{script}");
        stdout
    }

    /// Runs a script twice, with GNU ld and then with mini64-ld as `$LD` and behind a compiler's `$B`. It must print
    /// the same both times.
    #[track_caller]
    fn both(&self, script: &str) -> String {
        let gnu = self.run(&format!("LD=ld B=; {script}"));
        assert_eq!(self.run(&format!("LD=mini64-ld B=\"-B$PWD/ours\"; {script}")), gnu, "ours, then GNU's: {script}");
        gnu
    }

    /// Runs a script that must fail with either linker, having said each of `phrases` with mini64-ld.
    #[track_caller]
    fn both_refuse(&self, script: &str, phrases: &[&str]) {
        self.expect(1, &format!("LD=ld B=; {script}"));
        self.says(1, &format!("LD=mini64-ld B=-Bours; {script}"), phrases);
    }

    /// Runs a script that must end with `status`, having said each of `phrases` on stderr.
    #[track_caller]
    fn says(&self, status: i32, script: &str, phrases: &[&str]) {
        assert_contains(&self.expect(status, script).1, phrases);
    }

    /// Checks that it was mini64-ld that linked an executable, and that readelf finds nothing wrong with it.
    #[track_caller]
    fn inspect(&self, executable: &str) {
        let dwarf = "abbrev,info,rawline,aranges,Ranges,loc,macro,frames";
        let (_, complaints) = self.expect(0, &format!("readelf -a -W --debug-dump={dwarf} {executable} >/dev/null"));
        // readelf says this of LLVM's DWARF 4 after GNU ld too.
        assert!(complaints.lines().all(|line| line.contains("in .debug_loc section start at")), "{complaints}");
        assert_contains(&self.run(&format!("readelf -p .comment {executable}")), &["mini64-ld"]);
    }
}

#[track_caller]
fn assert_contains(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "`{phrase}` is not in:\n{text}");
    }
}

/// The inputs of the first lecture example, and what it prints.
const SQUARE: &str = "start.o programs/square/m.o programs/square/sqr.o libc.a";
const SQUARE_OUTPUT: &str = "The square of 1.500000 is 2.250000\n";
