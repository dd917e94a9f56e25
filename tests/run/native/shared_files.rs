//! Files that a guest maps while other programs use them too.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Lines, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use tempfile::TempDir;
use wait4::Wait4;

use super::build;
use crate::support::{ENGINES, finish, mini64, run, status_of};

/// Where `neighbour.c` keeps its counter.
const COUNTER: u64 = 8;

/// A program that answers each line of input with a line.
struct Dialogue {
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Dialogue {
    fn start(command: &mut Command) -> Dialogue {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap()).lines();
        Dialogue { child, answers }
    }

    fn ask(&mut self, line: &str) -> Option<String> {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
        self.answers.next().map(Result::unwrap)
    }
}

fn board(folder: &Path) -> File {
    File::options().read(true).write(true).open(folder.join("board")).unwrap()
}

fn counter(folder: &Path) -> u64 {
    let mut bytes = [0; 8];
    board(folder).read_exact_at(&mut bytes, COUNTER).unwrap();
    u64::from_le_bytes(bytes)
}

#[test]
fn both_sides_see_each_store_and_a_kill_loses_none() {
    let folder = build("neighbour.c", "gcc -static -pthread");
    let mut guest = Dialogue::start(&mut mini64(&folder, &["./guest", "follow"]));
    assert_eq!(guest.ask("").unwrap(), "1");
    assert_eq!(counter(folder.path()), 1);
    board(folder.path()).write_all_at(&41u64.to_le_bytes(), COUNTER).unwrap();
    assert_eq!(guest.ask("").unwrap(), "42");
    guest.child.kill().unwrap();
    guest.child.wait().unwrap();
    assert_eq!(counter(folder.path()), 42);
}

#[test]
fn a_file_that_another_program_cuts_short_faults_in_the_guest() {
    let folder = build("neighbour.c", "gcc -static -pthread");
    let mut guest = Dialogue::start(&mut mini64(&folder, &["./guest", "follow"]));
    guest.ask("").unwrap();
    board(folder.path()).set_len(0).unwrap();
    assert_eq!(guest.ask(""), None);
    let output = guest.child.wait_with_output().unwrap();
    assert_eq!(status_of(output.status), 135);
    assert!(String::from_utf8_lossy(&output.stderr).contains("past the end of the mapped file"));
}

#[test]
fn atomic_instructions_and_mutexes_hold_against_a_native_program() {
    let folder = build("neighbour.c", "gcc -static -pthread");
    for engine in ENGINES.into_iter().chain(["reference"]) {
        finish(Command::new("./guest").arg("prepare").current_dir(&folder), &[]).succeeded();
        let native = Command::new("./guest").arg("count").current_dir(&folder).stdout(Stdio::piped()).spawn().unwrap();
        assert_eq!(run(&folder, &["--engine", engine, "./guest", "count"]).succeeded(), "400000 6000\n", "{engine}");
        assert_eq!(native.wait_with_output().unwrap().stdout, b"400000 6000\n");
        fs::remove_file(folder.path().join("board")).unwrap();
    }
}

#[test]
fn a_database_in_wal_mode_loses_no_commit_on_either_side() {
    let folder = TempDir::new().unwrap();
    let mut native = Dialogue::start(Command::new("sqlite3").arg("db").current_dir(&folder));
    assert_eq!(native.ask("pragma journal_mode = wal; create table t(x);").unwrap(), "wal");
    let mut guest = Dialogue::start(&mut mini64(&folder, &["sqlite3", "db"]));
    for round in 1..=10 {
        let add = "insert into t values (0); select count(*) from t;";
        assert_eq!(native.ask(add).unwrap(), (2 * round - 1).to_string());
        assert_eq!(guest.ask(add).unwrap(), (2 * round).to_string());
    }
    for mut side in [guest.child, native.child] {
        assert!(side.wait().unwrap().success());
    }
    let mut check = Command::new("sqlite3");
    check.current_dir(&folder).args(["db", "pragma integrity_check; select count(*) from t"]);
    assert_eq!(finish(&mut check, &[]).succeeded(), "ok\n20\n");
}

#[test]
fn a_mapping_takes_memory_only_for_the_pages_that_it_touches() {
    let folder = build("sparse.c", "gcc -static");
    File::create(folder.path().join("huge")).unwrap().set_len(3 << 30).unwrap();
    for option in ["--hermetic", "--stats"] {
        let used = mini64(&folder, &[option, "./guest"]).spawn().unwrap().wait4().unwrap();
        assert!(used.status.success() && used.rusage.maxrss < 200 << 20, "{option}: {used:?}");
    }
}

#[test]
fn a_private_mapping_keeps_what_the_file_held_when_the_guest_rewrites_it() {
    let script = "import mmap
with open('text', 'w+b', buffering=0) as file:
    file.write(b'a' * 1000000)
    before = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE)
    file.truncate(0)
    print(before[:].count(b'a'))";
    assert_eq!(run(TempDir::new().unwrap(), &["python3", "-c", script]).succeeded(), "1000000\n");
}
